"""From ``errors=`` and the training rows to the fit and the covariance that it asks for."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.search import solve, solve_roughly
from gamformula.engine.additive.serial import solve_serial
from gamformula.errors import DataError, DataWarning, warn
from gamformula.families.base import Family
from gamformula.families.cox import Cox
from gamformula.families.quantile import Quantile
from gamformula.formula.data.columns import Factor, Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.syntax.dependence import Dependence
from gamformula.inference.sandwich import Clustered, Even, NeweyWest, Robust, Sandwich
from gamformula.inference.scores import is_nested
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.groups import Groups
from gamformula.numerics.series import Series
from gamformula.numerics.smoother import is_automatic
from gamformula.terms.design import Design
from gamformula.terms.smooth.random import MOST_DENSE_EFFECTS

_FEW_CLUSTERS = 10


def clusterings(errors: Dependence, frame: Frame) -> tuple[Ints, ...]:
    """Return the codes of the clusters, or of the series."""
    return tuple(cast(Factor, frame.aside[n.label]).codes.astype(np.intp) for n in errors.groups)


def times(errors: Dependence, frame: Frame) -> Numeric:
    """Return each row's time. Without one named, it is the row's place in its series."""
    if errors.time:
        return cast(Numeric, frame.aside[errors.time.label])
    places = frame.kept.astype(float)
    for codes in clusterings(errors, frame):
        # A row that was left out stays a gap, if it lay between two rows of one series.
        left_out = np.append(0, (np.diff(frame.kept) - 1) * (codes[1:] == codes[:-1]))
        order = np.argsort(codes, kind="stable")
        places[order] = np.cumsum(1 + left_out[order])
    return Numeric(places)


@dataclass(frozen=True, eq=False)
class Assumed:
    """What ``errors=`` means on the training rows: a ``sandwich``, or ``series`` to whiten."""

    errors: Dependence | None = None
    sandwich: Sandwich | None = None
    series: Series | None = None

    @classmethod
    def of(cls, errors: Dependence | None, design: Design, frame: Frame) -> "Assumed":
        """Read the clusters and times, and refuse those that cannot serve."""
        if errors is None:
            return cls()
        if errors.kind == "robust":
            return cls(errors, Robust(errors.type))
        if errors.kind == "cluster":
            return cls(errors, _clustered(errors, frame))
        if errors.kind == "hac":
            periods = np.unique(times(errors, frame).values, return_inverse=True)[1]
            if not 0 <= errors.lags < periods.max():
                raise DataError(
                    f"errors={errors.text!r} needs more times than lags, but has "
                    f"{periods.max() + 1}."
                )
            has_curves = any(
                each.is_smoother and not each.is_random for each in design.terms.values()
            )
            return cls(errors, NeweyWest(periods, errors.lags, has_curves))
        return cls(errors, series=_series(errors, design, frame))

    @classmethod
    def under(
        cls, family: Family, errors: Dependence | None, design: Design, frame: Frame
    ) -> "Assumed":
        """Return ``of``, but with the errors that a family without its own distribution allows."""
        if isinstance(family, Quantile) and errors is None:
            return cls(Dependence("", "robust", "by the spread of each row"), Even(frame.weights))
        if errors and isinstance(family, Cox) and errors.type != "HC1":
            errors = replace(errors, type="HC0")
        return cls.of(errors, design, frame)

    @property
    def is_dependent(self) -> bool:
        """Whether rows are taken to be correlated, and not only uneven in variance."""
        return self.errors is not None and self.errors.kind != "robust"

    @property
    def order(self) -> Series | None:
        """The rows as series in time, if they are any."""
        if isinstance(self.sandwich, NeweyWest):
            periods = self.sandwich.periods
            is_single = periods.max() + 1 == len(periods)
            return Series.of(periods.astype(float), 0 * periods, False) if is_single else None
        return self.series

    def solve(self, problem: Problem, control: Control) -> Solution:
        """Fit the model. Smoothness is chosen under a working model of the dependence."""
        if self.series:
            return solve_serial(problem, control, self.series)
        pilot, sandwich = None, self.sandwich
        if isinstance(sandwich, Clustered | NeweyWest) and chooses(problem):
            if isinstance(sandwich, Clustered):
                pilot = solve_roughly(with_intercepts(problem, sandwich.clusterings), control)
            elif self.order is None:
                pilot = solve_roughly(with_intercepts(problem, (sandwich.periods,)), control)
            elif not any(isinstance(each, Groups) for each in problem.smoothers):
                pilot = solve_serial(problem, control, self.order)
        return solve(problem, control, pilot.smoothers if pilot else ())

    def df(self, solution: Solution, df_resid: float) -> float | None:
        """Return the df of t and F distributions, if the dependence sets them."""
        if self.series and solution.whitened:
            # An estimated rho leaves the variance of slow contrasts this uncertain.
            link = float(self.series.correlations(solution.whitened.correlation).clip(0).mean())
            return max(df_resid / (1 + 4 * link / (1 - link)), min(df_resid, 2.0))
        return self.sandwich.df if self.sandwich else None

    def rho(self, solution: Solution) -> float | None:
        """Return the correlation at one step."""
        if not (self.series and solution.whitened):
            return None
        return float(solution.whitened.correlation ** (1 / self.series.usual_gap))

    def description(self, solution: Solution) -> str:
        """Say in a line which errors these are."""
        errors, sandwich = self.errors, self.sandwich
        if errors is None:
            return ""
        order = f"in the order of {errors.time.label if errors.time else 'the rows'}"
        if isinstance(sandwich, Clustered):
            pairs = zip(errors.groups, sandwich.clusterings, strict=True)
            counts = " and ".join(
                f"{node.label} ({codes.max() + 1:,} clusters)" for node, codes in pairs
            )
            return f"clustered by {counts}, {errors.type}"
        if self.series:
            within = "".join(
                f" within {node.label} ({np.sum(self.series.previous < 0):,} series)"
                for node in errors.groups
            )
            return f"AR(1) {order}{within}, rho = {self.rho(solution):.4g}"
        return (
            f"Newey-West with {errors.lags} lags, {order}"
            if errors.kind == "hac"
            else f"robust, {errors.type}"
        )


def chooses(problem: Problem) -> bool:
    """Tell whether any smoothness is to be chosen."""
    weights: Floats = problem.likelihood.weights
    return any(is_automatic(each.weighted(weights)) for each in problem.smoothers)


def with_intercepts(problem: Problem, clusters: tuple[Ints, ...]) -> Problem:
    """Give random intercepts to the clusters that lack them."""
    rows, groups = len(problem.offset), [s for s in problem.smoothers if isinstance(s, Groups)]
    added = [
        Groups(clusters[at], np.ones((rows, 1)), int(clusters[at].max()) + 1, np.ones((1, 1, 1)))
        for at in lacking_intercepts(clusters, groups, rows)
    ]
    return replace(problem, smoothers=[*problem.smoothers, *added])


def lacking_intercepts(clusters: tuple[Ints, ...], groups: list[Groups], rows: int) -> list[int]:
    """List the clusterings that have no random intercepts, and are not too small or too many."""
    levels = [int(codes.max()) + 1 for codes in clusters]
    added: list[int] = []
    for at, codes in sorted(enumerate(clusters), key=lambda each: -levels[each[0]]):
        counts = [levels[at], *(each.levels for each in groups), *(levels[each] for each in added)]
        is_there = any(is_nested(codes, g.codes) and is_nested(g.codes, codes) for g in groups)
        if (
            not is_there
            and counts[0] < 0.9 * rows
            and sum(counts) - max(counts) < MOST_DENSE_EFFECTS / 5
        ):
            added.append(at)
    return added


def _clustered(errors: Dependence, frame: Frame) -> Clustered:
    codes = clusterings(errors, frame)
    for node, each in zip(errors.groups, codes, strict=True):
        if (count := int(each.max()) + 1) < 2:
            raise DataError(
                f"The rows used are all in one cluster of {node.label}, and errors need two."
            )
        if count < _FEW_CLUSTERS:
            warn(
                f"{node.label} has only {count} clusters, so the errors are themselves uncertain, "
                f"and no test can have more than {count - 1} df. Random effects, (1 | "
                f"{node.label}), assume more.",
                DataWarning,
            )
    return Clustered(codes, errors.type)


def _series(errors: Dependence, design: Design, frame: Frame) -> Series:
    time, codes = times(errors, frame), clusterings(errors, frame)
    groups = codes[0] if codes else np.zeros(frame.size, np.intp)
    series = Series.of(time.values, groups, time.unit.is_time)
    if len(twice := np.flatnonzero(series.gaps == 0)):
        advice = (
            "Leave such rows out" if errors.groups else 'Name the series, as in "ar1(time | id)"'
        )
        raise DataError(
            f"In errors={errors.text!r}, the time {time.unit.format(time.values[twice[0]])} occurs "
            f"twice in one series, at index {frame.index[twice[0]]}. {advice}."
        )
    if np.count_nonzero(series.previous >= 0) < 3:
        raise DataError(f"errors={errors.text!r} needs series of several rows.")
    for label, term in design.groupings.items():
        if not is_nested(groups, frame.codes(term.group.label)):
            raise DataError(
                f"With AR(1) errors each series must lie within one level of {label}. Write "
                f'errors="ar1(... | {term.group.label})", or use clustered errors.'
            )
    return series
