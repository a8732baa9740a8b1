"""A fitted additive model as plain data, and the linear combinations of its coefficients."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np

from gamformula.errors import each_warning_once
from gamformula.families.base import Family
from gamformula.families.cox import Baseline
from gamformula.families.links import get_link
from gamformula.families.registry import get_family
from gamformula.families.several.base import Parameter, Several
from gamformula.families.several.extended import Extended
from gamformula.formula.data.frame import Frame
from gamformula.models.additive.aliases import Alias
from gamformula.models.additive.layout import Layout
from gamformula.numerics.arrays import Bools, Floats, consecutive
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import Rows
from gamformula.terms.base import INTERCEPT
from gamformula.terms.design import Design

# The mean row of each part over the training data, by the part's position.
Centres: TypeAlias = dict[int, Floats]


@dataclass(frozen=True, eq=False)
class Model:
    """The terms and their coefficients, with the figures that come with every fit.

    Attributes
    ----------
    parts
        Those of its ``Layout``, which are positions in ``coefficients``.
    coefficients
        Zero for the parametric columns that are not ``estimable``.
    estimable
        Which of the design's columns are not aliased.
    smoother_df
        The non-linear df of each term's smoothers.
    weighted
        Whether any prior weight is not 1.
    aliases
        The changes in the coefficients that the training rows cannot see.
    group_covariances
        That of a level's coefficients in each random term, at unit scale.
    errors, error_df
        Any dependence that was declared, in words, and the df that it leaves to tests.
    baseline
        The cumulative hazard of a Cox model.
    components
        The model of each linear predictor, if there are several. The terms here are the first's.
    """

    design: Design
    family_name: str
    link_name: str
    parts: dict[str, tuple[int, ...]]
    coefficients: tuple[Floats, ...]
    estimable: Bools
    smoother_df: dict[str, tuple[float, ...]]
    nobs: int
    deviance: float
    df_resid: float
    scale: float
    weighted: bool
    converged: bool
    aliases: tuple[Alias, ...] = ()
    family_settings: dict[str, Any] = field(default_factory=dict)
    group_covariances: dict[str, Floats] = field(default_factory=dict)
    errors: str = ""
    error_df: float | None = None
    rho: float | None = None
    baseline: Baseline | None = None
    components: dict[str, "Model"] = field(default_factory=dict)

    @cached_property
    def layout(self) -> Layout:
        """Where each term's coefficients are."""
        return Layout(self.parts)

    @cached_property
    def family(self) -> Family:
        """The family with its link and parameters."""
        if self.family_name == Parameter.name:
            return Parameter(get_link(self.link_name), **self.family_settings)
        family = replace(get_family(self.family_name, self.link_name), **self.family_settings)
        is_extended = self.components and not isinstance(family, Several)
        return Extended.of(family, list(self.components)) if is_extended else family

    @property
    def predictors(self) -> list["Model"]:
        """The model of each linear predictor."""
        return list(self.components.values()) or [self]

    @property
    def starts(self) -> list[int]:
        """Where each predictor's parts begin in the covariance."""
        return [span.start for span in consecutive([len(e.coefficients) for e in self.predictors])]

    def labels_of(self, names: str | Iterable[str] | None) -> list[list[str]]:
        """Return for each predictor the labels of those of the named terms that it has."""
        labels: list[list[str]] = [[] for _ in self.predictors]
        for name in [names] if isinstance(names, str) else names or ():
            absent = []
            for own, each in zip(labels, self.predictors, strict=True):
                try:
                    own.append(each.design.term(name).label)
                except KeyError as error:
                    absent.append(error)
            if len(absent) == len(labels):
                raise absent[0]
        return labels

    def read(self, newdata: Any, without: Sequence[Sequence[str]] = ()) -> Frame:
        """Return the rows of new data that every predictor can use, ``without`` some terms."""
        pairs = zip(self.predictors, without or self.labels_of(None), strict=True)
        with each_warning_once():
            frames = [e.design.reader_without(own).read(newdata, copy=False) for e, own in pairs]
        if len(frames) == 1:
            return frames[0]
        if any(each.rows is not None for each in frames):
            shared = reduce(np.intersect1d, (each.kept for each in frames))
            frames = [each.take(np.isin(each.kept, shared)) for each in frames]
        return replace(frames[0], others=tuple(frames[1:]))

    @property
    def test_df(self) -> float:
        """The df of t and F distributions, which is infinite if the scale is known."""
        return self.error_df or (np.inf if self.family.known_scale else self.df_resid)

    @property
    def test_scale(self) -> float:
        """The scale, or NaN for an exact fit, which leaves nothing to test against."""
        return self.scale or np.nan

    @cached_property
    def ranks(self) -> dict[str, int]:
        """The number of each term's parametric columns that are not aliased."""
        spans = self.design.slices
        return {label: int(np.count_nonzero(self.estimable[spans[label]])) for label in spans}

    @cached_property
    def edf(self) -> dict[str, float]:
        """Each term's effective df, linear and non-linear together."""
        return {
            label: rank + sum(self.smoother_df[label], 0.0) for label, rank in self.ranks.items()
        }

    @cached_property
    def shown(self) -> Bools:
        """Mark the columns that tables show: not those that smoothers or thresholds replace."""
        shown = self.estimable.copy()
        shown[:1] &= not (self.family.is_ordered or self.family.drops_intercept)
        for label, term in self.design.terms.items():
            shown[self.design.slices[label]] |= not term.fills_gaps
        return shown

    def rows(
        self, frame: Frame, labels: Iterable[str] | None = None, bases: Sequence[Basis] = ()
    ) -> Rows:
        """Return the rows that multiply the coefficients of some terms, or of the whole model.

        ``bases`` are those of all the smoothers at these rows, if they exist already.
        """
        rows: dict[int, Floats | Basis] = {}
        for label in self.parts if labels is None else labels:
            first, *others = self.parts[label]
            if label == INTERCEPT:
                rows[first] = np.ones((frame.size, 1))
                continue
            term = self.design.terms[label]
            columns = term.columns(frame)
            rows[first] = columns if isinstance(columns, np.ndarray) else Basis(columns)
            own = [bases[at] for at in self.layout.smoothers(label)] if bases else term.bases(frame)
            rows.update(zip(others, own, strict=True))
        return rows

    def evaluate(self, rows: Rows, centre: Centres | None = None) -> Floats:
        """Return the value of each row, less that of the row ``centre``."""
        values = sum(matrix.dot(self.coefficients[at]) for at, matrix in rows.items())
        return np.asarray(
            values - sum(row @ self.coefficients[at] for at, row in (centre or {}).items())
        )

    def unseen_variances(self, frame: Frame, labels: Iterable[str]) -> dict[int, Floats]:
        """Return the variance of each row's effect where its level is new, by the term's part."""
        variances = {}
        for label in self.group_covariances.keys() & labels:
            term = self.design.groupings[label]
            if (new := frame.codes(term.group.label) < 0).any():
                values = term.values(frame) * new[:, None]
                spread = np.vecdot(values @ self.group_covariances[label], values)
                variances[self.parts[label][1]] = self.scale * spread
        return variances

    def information_criterion(self, llf: float, per_parameter: float) -> float:
        """Return AIC or BIC."""
        return self.family.information_criterion(llf, self.nobs - self.df_resid, per_parameter)
