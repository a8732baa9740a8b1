"""bs() and ns(): regression splines with R's knots and columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.errors import DataError, FormulaError
from gamformula.formula import writing
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats
from gamformula.numerics.splines.bsplines import (
    bspline_basis,
    natural_basis,
    natural_mapping,
    padded_knots,
)
from gamformula.numerics.symbols import Expression
from gamformula.numerics.ties import starts_group
from gamformula.terms.base import Term, numbered
from gamformula.terms.call import Call, Signature, check_distinct
from gamformula.terms.pieces import Axis, as_pieces

MAX_DF = 500
MAX_DEGREE = 10

# Two knots coincide within this share of the gap to the next distinct value.
_SAME_KNOT = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class _RegressionSpline(Term):
    """A spline basis on interior and boundary knots."""

    knots: Floats
    boundary_knots: Floats

    is_basis = uses_range = True

    @property
    def names(self) -> tuple[str, ...]:
        return numbered(self.label, self.width)

    def has_fixed_span(self, typed: Collection[str]) -> bool:
        return not len(self.knots) or ("knots" in typed and "df" not in typed)

    def _pieces(self, coefficients: Sequence[Floats], degree: int, straight: bool) -> Expression:
        (x,), edges = self.variables, np.append(self.boundary_knots, self.knots)
        axis = Axis(x, writing.argument(x), edges, degree, (straight, straight))
        return as_pieces(self, coefficients, [axis])


@dataclass(frozen=True, eq=False, repr=False)
class BSpline(_RegressionSpline):
    """B-splines on the interior ``knots``. Beyond ``boundary_knots`` the outer pieces continue.

    The first B-spline is left out unless ``intercept``.
    """

    degree: int
    intercept: bool

    signature = Signature(
        {"df": None, "knots": None, "degree": 3, "intercept": False, "boundary_knots": None}
    )
    shown = ("knots", "boundary_knots", "degree")

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "BSpline":
        degree, intercept = call.integer("degree", 1, MAX_DEGREE), call.flag("intercept")
        knots, boundary = _choose_knots(call, frame, degree + intercept, degree)
        return cls(call.label, call.variables, knots, boundary, degree, intercept)

    @property
    def width(self) -> int:
        return len(self.knots) + self.degree + self.intercept

    def columns(self, frame: Frame) -> Floats:
        knots = padded_knots(self.knots, self.boundary_knots, self.degree)
        basis = bspline_basis(frame.numbers(self.variables[0].label), knots, self.degree)
        return basis if self.intercept else basis[:, 1:]

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        return self._pieces(coefficients, self.degree, straight=False)


@dataclass(frozen=True, eq=False, repr=False)
class NaturalSpline(_RegressionSpline):
    """Cubic splines on the interior ``knots`` that are straight beyond ``boundary_knots``."""

    intercept: bool

    signature = Signature({"df": None, "knots": None, "intercept": False, "boundary_knots": None})
    shown = ("knots", "boundary_knots")

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "NaturalSpline":
        intercept = call.flag("intercept")
        knots, boundary = _choose_knots(call, frame, 1 + intercept, 3)
        return cls(call.label, call.variables, knots, boundary, intercept)

    @property
    def width(self) -> int:
        return len(self.knots) + 1 + self.intercept

    def columns(self, frame: Frame) -> Floats:
        return natural_basis(frame.numbers(self.variables[0].label), *self._knots_and_mapping)

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        return self._pieces(coefficients, 3, straight=True)

    @cached_property
    def _knots_and_mapping(self) -> tuple[Floats, Floats]:
        knots = padded_knots(self.knots, self.boundary_knots, 3)
        return knots, natural_mapping(knots, self.intercept)


def given_knots(call: Call, variable: Variable, low: float, high: float) -> Floats:
    """Return the ``knots`` option in order. They must lie between ``low`` and ``high``."""
    knots = np.sort(call.numbers("knots", variable.unit))
    if len(knots) > MAX_DF:
        raise FormulaError(f"There are {len(knots):,} knots; the limit is {MAX_DF}.")
    if len(outside := knots[(knots <= low) | (knots >= high)]):
        knot, start, end = map(variable.unit.format, (outside[0], low, high))
        raise DataError(
            f"The knot {knot} is not strictly between the ends of {variable.label}, {start} and "
            f"{end}. Give interior knots only."
        )
    return knots


def _choose_knots(call: Call, frame: Frame, least_df: int, degree: int) -> tuple[Floats, Floats]:
    """Return interior and boundary knots; a basis without interior knots has ``least_df``."""
    variable = call.variables[0]
    x = np.sort(frame.marginal(variable.label).values)
    distinct = x[starts_group(x)]
    available = len(distinct) + (call.flag("intercept") and len(distinct) > 1)
    df = None if call.options["df"] is None else call.integer("df", least_df, MAX_DF)
    check_distinct(variable, available, df or least_df)
    boundary = _boundary(call, variable)
    if call.options["knots"] is None:
        return _quantile_knots(x, distinct, boundary, (df or least_df) - least_df), boundary
    knots = given_knots(call, variable, *boundary)
    if df not in (None, len(knots) + least_df):
        raise FormulaError(f"These knots make df={len(knots) + least_df}. Give df or knots alone.")
    if (knots[degree + 1 :] == knots[: -degree - 1]).any():
        raise FormulaError(f"A knot can be repeated at most {degree + 1} times.")
    check_distinct(variable, available, len(knots) + least_df)
    return knots, boundary


def _boundary(call: Call, variable: Variable) -> Floats:
    if call.options["boundary_knots"] is None:
        return np.array(variable.range)
    boundary = np.sort(call.numbers("boundary_knots", variable.unit))
    if len(boundary) != 2 or boundary[0] == boundary[1]:
        raise FormulaError("Boundary.knots must be two distinct values.")
    return boundary


def _quantile_knots(x: Floats, distinct: Floats, boundary: Floats, count: int) -> Floats:
    """Place knots at quantiles of sorted x, or of its distinct values if those would coincide."""
    if count == 0:
        return np.empty(0)
    low, high = boundary.tolist()
    for values in (x, distinct):
        inside = values[values.searchsorted(low) : values.searchsorted(high, "right")]
        if len(inside) < 2:
            break
        ranks = (divmod((j + 1) * (len(inside) - 1) / (count + 1), 1) for j in range(count))
        pairs = ((inside.item(int(at)), inside.item(int(at) + 1), share) for at, share in ranks)
        knots = [below + share * (above - below) for below, above, share in pairs]
        if not _any_coincide([low, *knots, high], distinct):
            return np.array(knots)
    raise DataError("Too few values lie between the Boundary.knots to place the knots.")


def _any_coincide(knots: list[float], distinct: Floats) -> bool:
    """Tell whether two knots in order fall on the same group of ties."""
    groups = distinct.searchsorted(knots, "right").tolist()
    for j, group in enumerate(groups[1:]):
        if group == groups[j]:
            above = min(max(group, 1), len(distinct) - 1)
            if knots[j + 1] - knots[j] <= _SAME_KNOT * (distinct[above] - distinct[above - 1]):
                return True
    return False
