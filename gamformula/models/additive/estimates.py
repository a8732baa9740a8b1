"""A model with its covariance: estimates, standard errors and intervals of linear combinations."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from gamformula.formula.data.frame import Frame
from gamformula.inference.bands import largest_errors
from gamformula.inference.distributions import critical_value, ratio, upper_tail
from gamformula.models.additive.model import Centres, Model
from gamformula.models.prediction import headings
from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import QuadraticForm, Rows

_BLOCK_ROWS = 100_000
# The largest deviation over this many rows is taken for that over all of them.
_BAND_ROWS = 4_000


class Evidence(Protocol):
    """What inference needs beside the model: worked out from training rows, or read from a file."""

    @property
    def model(self) -> Model:
        """The terms and their coefficients."""

    @property
    def covariance(self) -> QuadraticForm:
        """The covariance of all coefficients at unit scale."""

    @property
    def centres(self) -> Centres:
        """The mean row of each part."""

    def bases_at(self, frame: Frame) -> list[Basis]:
        """Return the smoothers' bases if ``frame`` is the one that they were made for."""


@dataclass(frozen=True, eq=False)
class Estimates:
    """The values of rows of a model, and their uncertainty."""

    evidence: Evidence

    @property
    def model(self) -> Model:
        """The terms and their coefficients."""
        return self.evidence.model

    def centre(self, labels: Sequence[str]) -> Centres:
        """Return the mean rows of some terms."""
        centres, parts = self.evidence.centres, self.model.parts
        return {at: centres[at] for label in labels for at in parts[label] if at in centres}

    def errors(self, rows: Rows, centre: Centres | None = None) -> Floats:
        """Return the standard error of each row's value, less that of the row ``centre``."""
        return np.sqrt(self.model.scale * self.evidence.covariance.diagonal(rows, centre))

    def on(self, frame: Frame, label: str | None, with_errors: bool) -> tuple[Floats, Floats]:
        """Return the linear predictor, or one centred term, a block of rows at a time.

        The standard errors are NaN unless asked for. The offset is not included.
        """
        labels = None if label is None else [label]
        centre = None if labels is None else self.centre(labels)
        bases = self.evidence.bases_at(frame)
        values, errors = np.empty(frame.size), np.full(frame.size, np.nan)
        for block in row_blocks(frame.size, 1, _BLOCK_ROWS):
            part = frame if frame.size <= _BLOCK_ROWS else frame.take(block)
            rows = self.model.rows(part, labels, [basis.take(block) for basis in bases])
            values[block] = self.model.evaluate(rows, centre)
            if with_errors:
                errors[block] = self.errors(rows, centre)
        return values, errors

    def multiple(
        self,
        frame: Frame,
        label: str | None,
        errors: Floats,
        interval: str,
        level: float,
        seed: int,
    ) -> float:
        """Return the multiple of the standard errors that gives an interval for ``on``."""
        if interval != "simultaneous" or not frame.size:
            return critical_value(level, self.model.test_df)
        if frame.size > _BAND_ROWS:
            # The rows with large errors are few, but are the ones that vary independently.
            ranks = (1 - np.linspace(0, 1, _BAND_ROWS) ** 2) * (frame.size - 1)
            frame = frame.take(np.argsort(errors)[np.unique(ranks.astype(int))])
        labels = None if label is None else [label]
        return self.simultaneous(
            self.model.rows(frame, labels), self.centre(labels or ()), level, seed
        )

    def simultaneous(self, rows: Rows, centre: Centres | None, level: float, seed: int) -> float:
        """Return the multiple of the standard errors that covers all the rows at once."""
        least = critical_value(level, self.model.test_df)
        dense, levels = self.evidence.covariance.root(rows, centre or {})
        largest = largest_errors(dense, levels, self.model.test_df, np.random.default_rng(seed))
        return max(least, float(np.quantile(largest, level)))

    @cached_property
    def names(self) -> "pd.Index[str]":
        """The names of the parametric coefficients."""
        return pd.Index(list(itertools.compress(self.model.design.names, self.model.shown)))

    @cached_property
    def params(self) -> Floats:
        """The parametric coefficients, with NaN for those that are aliased."""
        model = self.model
        values = np.concatenate([model.coefficients[parts[0]] for parts in model.parts.values()])
        return np.where(model.estimable, values, np.nan)[model.shown]

    @cached_property
    def cov_params(self) -> Floats:
        """Their covariance matrix."""
        model = self.model
        matrix = self.evidence.covariance.matrix([parts[0] for parts in model.parts.values()])
        matrix[~model.estimable] = matrix[:, ~model.estimable] = np.nan
        return model.scale * matrix[np.ix_(model.shown, model.shown)]

    def coefficient_table(self) -> pd.DataFrame:
        """Return the table of R's summary.glm."""
        errors = np.sqrt(np.abs(np.diag(self.cov_params)))
        statistics = ratio(self.params, errors if self.model.scale else np.nan)
        p_values = upper_tail(np.minimum(np.abs(statistics), 1e150) ** 2, 1, self.model.test_df)
        letter = "z" if self.model.family.known_scale else "t"
        columns = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
        values = np.column_stack((self.params, errors, statistics, p_values))
        return pd.DataFrame(values, self.names, headings(*columns))
