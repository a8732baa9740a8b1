"""One formula on the rows of a study, refitted without each fold. It can travel to a worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from gamformula.errors import DataError, FormulaError, Note, collect_warnings
from gamformula.families.base import Family
from gamformula.families.likelihood import Likelihood
from gamformula.families.several.base import Several
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.syntax.update import update_formula
from gamformula.models.additive.dispatch import fit_state
from gamformula.models.additive.state import FitState
from gamformula.models.response import read_likelihood, read_response
from gamformula.models.selection.held_out import (
    family_at,
    linear_predictor,
    read_held_out,
    warn_of_unseen,
)
from gamformula.models.threads import on_one_thread
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.terms.design import Design

Refusal = DataError | FormulaError


class FoldScore(NamedTuple):
    """The predicted means and the deviance of a fold, and the df and warnings of its fit."""

    mean: Floats
    deviance: float
    df: float
    notes: list[Note]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A design that was learned on all rows, and the arguments of ``gam`` to refit it with.

    In ``arguments``, the subset is a mask, any weights are an array, and the variables are all
    that the formula needs, so that nothing depends on the caller's frame.
    """

    design: Design
    arguments: dict[str, Any]

    @cached_property
    def _source(self) -> Source:
        return Source(self.arguments["data"])

    def fit(self, rows: Bools) -> FitState:
        """Fit some rows of the table. Knots, breaks and levels are learned from them alone."""
        formula, arguments = self.design.reader.expanded, self.arguments | {"subset": rows}
        try:
            return fit_state(formula, arguments)
        except DataError:
            if not (empty := self._without_columns(rows)):
                raise
        warn_of_unseen(empty)
        return fit_state(update_formula(formula, " - ".join([". ~ .", *empty])), arguments)

    def _without_columns(self, rows: Bools) -> list[str]:
        """List the terms that are contrasts of a factor which has one level in ``rows``."""
        frame = read_held_out(
            self.design.reader, self._source, np.flatnonzero(rows), response=False
        )
        return [
            label
            for label, term in self.design.terms.items()
            if any(
                part.compares_levels and np.ptp(part.factors(frame)[0].codes) == 0
                for part in term.crossed
            )
        ]

    @on_one_thread
    def score(self, folds: Sequence[Ints]) -> list[FoldScore] | Refusal:
        """Score each fold, given by its positions in the table; or return why one cannot be."""
        try:
            return [self._score(fold) for fold in folds]
        except (DataError, FormulaError) as error:
            return type(error)(f"With a fold held out: {error}")

    def _score(self, fold: Ints) -> FoldScore:
        rows, weights = self.arguments["subset"].copy(), self.arguments["weights"]
        rows[fold] = False
        with collect_warnings() as notes:
            state = self.fit(rows)
            model, family = state.model, state.model.family
            reader = model.design.reader
            _check_outcomes(state)
            if model.baseline:
                return FoldScore(*self._partial_score(state, fold), notes)
            frame = read_held_out(reader, self._source, fold, response=True, weights=weights)
            response = read_response(reader, frame, family)
            mu = family.location(linear_predictor(state, frame))
            family = family_at(state, self._source, fold)
        deviance = _deviance(family, response, mu)
        # Unordered classes have no mean, and give the probability of the class that was seen.
        is_unordered = family.classes and not family.is_ordered
        mean = family.mass(response.y, mu, response.trials) if is_unordered else family.expected(mu)
        return FoldScore(mean, deviance, model.nobs - model.df_resid, notes)

    def _partial_score(self, state: FitState, fold: Ints) -> tuple[Floats, float, float]:
        """Score a fold by what it adds to the partial likelihood of the other rows."""
        model, rows = state.model, np.flatnonzero(self.arguments["subset"])
        reader = model.design.reader
        frame = read_held_out(reader, self._source, rows, True, self.arguments["weights"])
        point = read_likelihood(reader, frame, model.family).at(linear_predictor(state, frame))
        risks = point.mu[rows.searchsorted(fold)]
        return risks, 2 * (state.llf - point.llf), model.nobs - model.df_resid - 1


def _check_outcomes(state: FitState) -> None:
    y, response = (
        state.problem.likelihood.y,
        cast(Variable, state.model.design.reader.response),
    )
    if state.model.family.is_share and (y.max() == 0 or y.min() == 1):
        raise DataError(
            f"{response.label} has the same outcome in all the other rows. There are too few "
            "events to cross-validate: both outcomes must occur in at least two folds."
        )


def _deviance(family: Family, data: Likelihood, mean: Floats) -> float:
    with np.errstate(all="ignore"):
        if isinstance(family, Several):
            deviance = -2 * family.log_likelihood(data.y, mean, data.weights, data.trials, np.nan)
        else:
            deviance = family.loss(data.y, mean, data.weights)
    if not (family.is_valid(mean) and np.isfinite(deviance)):
        raise DataError(
            f"Some predictions are means that the {family.name} family does not allow. "
            "Lower the df, or use another link."
        )
    return deviance
