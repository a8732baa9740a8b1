"""What can be asked of a variable: its slope, or a comparison of two of its values."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.formula.data.columns import DURATION, NUMBER, Column, Numeric
from gamformula.inference.effects import Quantity
from gamformula.models.additive.scenarios import (
    Change,
    Population,
    Scenario,
    reads,
    set_to,
    shift_by,
    written,
)
from gamformula.models.options import check_choice, in_unit
from gamformula.numerics.arrays import Floats


def _check_means(means: Quantity, high: float, what: str) -> None:
    if (outside := (means.value <= 0) | (means.value >= high)).any():
        wanted = "positive" if high == np.inf else "between 0 and 1"
        raise DataError(
            f"{what} needs predictions that are {wanted}, but one is "
            f"{means.value[outside][0]:.4g}. Ask for differences or plain slopes."
        )


def _log(means: Quantity) -> Quantity:
    _check_means(means, np.inf, "A ratio or an elasticity")
    return means.through(np.log(means.value), 1 / means.value)


def _logit(means: Quantity) -> Quantity:
    _check_means(means, 1.0, "An odds ratio")
    p = means.value
    return means.through(np.log(p / (1 - p)), 1 / (p * (1 - p)))


class Measure(NamedTuple):
    """A way to compare two means: their difference on a ``scale``, perhaps exponentiated."""

    noun: str
    sign: str
    scale: Callable[[Quantity], Quantity] = lambda means: means
    is_ratio: bool = False


MEASURES = {
    "difference": Measure("difference", "-"),
    "ratio": Measure("ratio", "/", _log, True),
    "odds_ratio": Measure("odds ratio", "/", _logit, True),
    "lnratio": Measure("log ratio", "/", _log),
    "lnor": Measure("log odds ratio", "/", _logit),
}
SLOPES = {"dydx": "dY/dX", "eyex": "eY/eX", "eydx": "eY/dX", "dyex": "dY/eX"}


@dataclass(frozen=True, eq=False)
class Question(ABC):
    """One line of a table of effects: some quantities of each row, and what to make of them."""

    name: str
    label: str

    @abstractmethod
    def sides(self, rows: Scenario, type: str) -> list[Quantity]:
        """Return the quantities of each row, which may then be averaged."""

    def answer(self, sides: list[Quantity]) -> Quantity:
        """Combine the quantities, or their averages."""
        return sides[0]

    def note(self) -> str:
        """Say what a reader of the result should know."""
        return ""

    @property
    def settings(self) -> list[Column]:
        """The values that it gives to the column in every row."""
        return []


@dataclass(frozen=True, eq=False)
class Prediction(Question):
    """The prediction itself."""

    def sides(self, rows: Scenario, type: str) -> list[Quantity]:
        return [rows.predicted(type)]


@dataclass(frozen=True, eq=False)
class Comparison(Question):
    """The prediction after one change of a column, against that after another."""

    measure: Measure

    @property
    @abstractmethod
    def changes(self) -> tuple[Change, Change]:
        """The change to compare with, and then the other."""

    def sides(self, rows: Scenario, type: str) -> list[Quantity]:
        return [rows.changed({self.name: change}).predicted(type) for change in self.changes]

    def answer(self, sides: list[Quantity]) -> Quantity:
        before, after = map(self.measure.scale, sides)
        return after - before


@dataclass(frozen=True, eq=False)
class Pair(Comparison):
    """Every row at one value, against every row at another."""

    first: Column
    second: Column

    @property
    def changes(self) -> tuple[Change, Change]:
        return set_to(self.first), set_to(self.second)

    @property
    def settings(self) -> list[Column]:
        return [self.first, self.second]


@dataclass(frozen=True, eq=False)
class Step(Comparison):
    """Each row a step on from its own value, against the row as it is."""

    step: float
    population: Population

    @property
    def changes(self) -> tuple[Change, Change]:
        return shift_by(0.0), shift_by(self.step)

    def note(self) -> str:
        low, high = _numbers(self.population.typical(self.name)).extent
        moved = _numbers(self.population.column(self.name)).values + self.step
        share = np.mean((moved < low) | (moved > high))
        beyond = f"The step takes {self.name} beyond its data in {share:.0%} of the rows."
        return beyond if share >= 0.01 else ""


@dataclass(frozen=True, eq=False)
class Slope(Question):
    """The derivative in a column, by a central difference that is tiny for a cubic.

    A jump has no slope. Factors made from the column stay as they are, and where a term jumps
    within the difference, as cut() does, the difference is taken beside the jump.
    """

    kind: str
    population: Population

    @cached_property
    def _ends(self) -> tuple[float, float]:
        return _numbers(self.population.typical(self.name)).extent

    def sides(self, rows: Scenario, type: str) -> list[Quantity]:
        x = _numbers(rows.source.column(self.name, self.population.lag(self.name))).values
        below, above = self._bracket(rows, x)
        low, high = (self._shifted(rows, each).predicted(type) for each in (below, above))
        if self.kind.startswith("e"):
            low, high = _log(low), _log(high)
        return [(high - low) * ((x if self.kind.endswith("ex") else 1.0) / (above - below))]

    def _shifted(self, rows: Scenario, steps: Floats) -> Scenario:
        return rows.changed({self.name: shift_by(steps)}, keep_factors=True)

    def _bracket(self, rows: Scenario, x: Floats) -> tuple[Floats, Floats]:
        """Return the two steps from each x between which to take the difference."""
        low, high = self._ends
        if low == high:  # a loaded model was given one row, and knows no more of the column
            low, high = low - (abs(low) or 1.0) / 2, high + (abs(high) or 1.0) / 2
        points = x + np.arange(-2, 3)[:, None] * small_steps(x, low, high)
        # Beyond the data, a square root or a cut() may have no value.
        inside = (x >= low) & (x <= high)
        steps = np.where(inside, points.clip(low, high), points) - x
        rises = np.abs(np.diff([self._shifted(rows, step).moving_part() for step in steps], axis=0))
        left, right = (rises[at] > 100 * np.maximum(rises[at - 1], rises[at + 1]) for at in (1, 2))
        left, right = left & (steps[0] < steps[1]), right & (steps[4] > steps[3])
        first = np.select(
            [left & (steps[3] > 0), left, right & (steps[1] < 0), right], [2, 0, 1, 3], 1
        )
        last = np.where(left | right, first + 1, 3)
        return np.choose(first, steps), np.choose(last, steps)

    def note(self) -> str:
        stepped = {
            part.label: None
            for term in self.population.terms
            for part in term.crossed
            if not part.is_random and not part.sloped
            if any(self.name in reads(variable) for variable in part.variables)
        }
        jumps = f"The slope leaves out the jumps of {', '.join(stepped)}; a comparison has them."
        return jumps if stepped else ""


def small_steps(x: Floats, low: float, high: float) -> Floats:
    """Return the half-width of a central difference at each x, given the range of the data."""
    # A skewed variable has its detail near one end, so the step shrinks towards both.
    room = np.minimum(np.abs(x - low), np.abs(x - high)) + 1e-4 * (high - low)
    if low > 0:  # and a logarithm has its detail near zero
        room = np.minimum(room, np.maximum(np.abs(x), 1e-9 * (high - low)))
    return np.asarray(np.maximum(1e-4 * room, 4 * np.spacing(np.abs(x))))


def slopes_of(population: Population, variables: Any, kind: str) -> list[Question]:
    """Return the slope in each numeric column, and for a factor its levels' differences."""
    check_choice("slope", kind, tuple(SLOPES))
    if isinstance(variables, Mapping):
        raise ValueError("A slope takes names of columns. Give their values in at=, or compare.")
    questions: list[Question] = []
    for name in _requested(population, variables):
        if not population.levels(name) and _has_slope(population, name):
            questions.append(Slope(name, SLOPES[kind], kind, population))
        elif population.levels(name) and kind == "dydx":
            questions += _of_factor(population, name, "reference", MEASURES["difference"])
        elif variables is not None:
            raise ValueError(
                f"The model is constant between the levels or breaks of {name}, so it has no "
                f"{'slope' if kind == 'dydx' else 'elasticity'}. Use avg_comparisons()."
            )
    if not questions:
        raise ValueError("No variable of the model has a slope. Use avg_comparisons().")
    return questions


def comparisons_of(population: Population, variables: Any, measure: Measure) -> list[Question]:
    """Return the comparisons that were asked for, column by column."""
    questions: list[Question] = []
    for name, wanted in _requested(population, variables).items():
        if pd.api.types.is_list_like(wanted):
            if len(wanted) != 2:
                raise ValueError(f"Give two values of {name} to compare, not {len(wanted)}.")
            questions.append(_pair(population, name, *wanted, measure=measure))
        elif population.levels(name):
            questions += _of_factor(population, name, wanted, measure)
        else:
            questions.append(_of_numbers(population, name, wanted, measure))
    return questions


def _requested(population: Population, variables: Any) -> dict[str, Any]:
    """Return what was asked of each column. By default, all but groups and offsets are asked."""
    if variables is None:
        predictors = [each for reader in population.formulas for each in reader.predictors]
        names = [name for each in predictors for name, _ in each.sources]
        variables = [name for name in names if not population.is_grouping(name)]
    if not isinstance(variables, Mapping):
        variables = dict.fromkeys(
            variables if pd.api.types.is_list_like(variables) else [variables]
        )
    if not variables:
        raise ValueError("There is no variable to give the effect of.")
    return {population.name(name, "variables"): wanted for name, wanted in variables.items()}


def _has_slope(population: Population, name: str) -> bool:
    sloped = [each for term in population.terms for p in term.crossed for each in p.sloped]
    offsets = [each for reader in population.formulas for each in reader.offsets]
    return any(name in reads(variable) for variable in (*sloped, *offsets))


def _of_factor(population: Population, name: str, wanted: Any, measure: Measure) -> list[Question]:
    levels = population.levels(name)
    schemes = {
        "reference": itertools.product(levels[:1], levels[1:]),
        "sequential": itertools.pairwise(levels),
        "pairwise": itertools.combinations(levels, 2),
    }
    wanted = "reference" if wanted is None else wanted
    if wanted not in schemes:
        raise ValueError(
            f"{name} has levels. Give two of them, or one of {', '.join(map(repr, schemes))}; "
            f"not {wanted!r}."
        )
    if len(levels) < 2:
        raise DataError(f"{name} has only the level {levels[0]!r} here. Give two to compare.")
    return [_pair(population, name, *pair, measure=measure) for pair in schemes[wanted]]


def _of_numbers(population: Population, name: str, wanted: Any, measure: Measure) -> Question:
    column = _numbers(population.typical(name))
    if wanted in ("sd", "2sd", "iqr", "minmax"):
        x = column.values
        half = np.std(x, ddof=min(1, len(x) - 1)) / (2 if wanted == "sd" else 1)
        ends = x.mean() + np.array([-half, half])
        if wanted in ("iqr", "minmax"):
            ends = np.quantile(x, (0.25, 0.75) if wanted == "iqr" else (0, 1))
        return _pair(population, name, *column.unit.show(ends), measure=measure)
    unit = DURATION if column.unit.is_time else NUMBER
    if isinstance(wanted, str) and not unit.is_time:
        raise ValueError(
            f"{name} is numeric. Give a step, two values, or one of 'sd', '2sd', 'iqr', 'minmax'; "
            f"not {wanted!r}."
        )
    step = in_unit(f"The step of {name}", 1 if wanted is None else wanted, unit)
    if not np.isfinite(step):
        raise ValueError(f"The step of {name} must be finite, not {wanted!r}.")
    return Step(name, f"{step:+g}" + " days" * unit.is_time, measure, step, population)


def _pair(population: Population, name: str, *values: Any, measure: Measure) -> Pair:
    first, second = (population.value(name, value) for value in values)
    return Pair(name, f"{written(second)} {measure.sign} {written(first)}", measure, first, second)


def _numbers(column: Column) -> Numeric:
    return cast(Numeric, column)
