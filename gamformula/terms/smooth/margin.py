"""The functions of one variable that make up tensor products, and curves of a given size."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.errors import DataError
from gamformula.formula import writing
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.marginal import Marginal
from gamformula.numerics.splines.modes import modes
from gamformula.numerics.splines.space import SplineSpace, spread_knots
from gamformula.numerics.symbols import call
from gamformula.numerics.ties import TIE_SHARE, distinct_values
from gamformula.terms.pieces import Axis
from gamformula.terms.smooth.options import Recipe

# The smoothest functions are taken from a spline with this many times as many knots.
_FINER, _FINE_ENOUGH = 5, 200
# A value strays if it lies beyond the central 90% by this many times their range.
_STRAY = 3


@dataclass(frozen=True, eq=False)
class Margin:
    """The functions of one variable: a constant, any free polynomials, then ever rougher ones.

    Attributes
    ----------
    functions, roughness
        Their B-spline coefficients, by column, and the penalty of each. They are orthonormal over
        the training rows or, if ``on_knots``, the knots. Their roughnesses add.
    mean
        The variable's mean over the training rows.
    own_curve
        Whether a surface includes the main effect, which it does unless another term has it.
    has_constant
        Whether a surface uses the constant, and so has effects that leave this variable out.
    basis, order
        How the knots were placed, by mgcv's name, and which derivative is penalised.
    """

    space: SplineSpace
    functions: Floats
    roughness: Floats
    mean: float
    own_curve: bool = True
    has_constant: bool = True
    basis: str = "cr"
    order: int = 2
    on_knots: bool = False

    @classmethod
    def learn(
        cls, label: str, x: Marginal, recipe: Recipe, size: int, on_knots: bool = False
    ) -> "Margin":
        """Find ``size`` functions, or as many as the distinct values allow."""
        distinct, order = x.distinct()[0], recipe.order
        low, high = distinct[0], distinct[-1]
        period = recipe.period or high - low
        if recipe.basis == "cc" and period:
            distinct = distinct_values(((x.values - low) / period + TIE_SHARE / 2) % 1)
        if len(distinct) < (least := max(3, order + 1)):
            raise DataError(
                f"{label} has only {len(distinct)} distinct value(s), and this term needs "
                f"{least}. For a curve at each value, use s(..., by=factor({label}))."
            )
        is_natural = order == 2 and recipe.basis in ("cr", "tp")
        if recipe.basis == "cc":
            knots = np.linspace(low, low + period, size)
        elif recipe.basis == "ps":
            knots = np.linspace(low, high, max(size - 2, 2))
        elif recipe.basis == "cr" and is_natural:
            bulk = distinct if recipe.size else _without_strays(distinct)
            knots = np.quantile(bulk, np.linspace(0, 1, min(size, len(bulk))))
            knots = np.union1d(knots, (low, high))
            # A stray value has a knot of its own, which must not count like the others.
            size, on_knots = len(knots), on_knots and len(bulk) == len(distinct)
        else:
            finer = max(min(_FINER * size, _FINE_ENOUGH), 2 * size)
            knots = spread_knots(distinct, min(finer, len(distinct)))
        space = SplineSpace(knots, cyclic=recipe.basis == "cc")
        on_knots = on_knots and is_natural and recipe.basis == "cr"
        points = knots if on_knots else x.values
        functions, roughness = modes(space, points, order, is_natural)
        kept = slice(min(size, len(distinct)))
        return cls(
            space,
            functions[:, kept],
            roughness[kept],
            x.mean,
            basis=recipe.basis,
            order=order,
            on_knots=on_knots,
        )

    def resized(self, label: str, x: Marginal, size: int) -> "Margin":
        """Return the same margin at another size."""
        recipe = Recipe(self.basis, None, self.order, self.period)
        margin = Margin.learn(label, x, recipe, size, self.on_knots)
        return replace(margin, own_curve=self.own_curve, has_constant=self.has_constant)

    def places(self, x: Floats) -> Floats:
        """Return x from 0 to 1, on the scale on which the knots are evenly spaced."""
        knots = self.space.knots
        x = (x - knots[0]) % self.period + knots[0] if self.period else x
        widths = self.space.widths
        cells = np.minimum(self.space.cells(x), len(widths) - 1)
        return np.clip((cells + (x - knots[cells]) / widths[cells]) / len(widths), 0, 1)

    @property
    def period(self) -> float | None:
        """The length of its cycle, if it repeats."""
        return float(np.ptp(self.space.knots)) if self.space.cyclic else None

    @property
    def size(self) -> int:
        """The size as mgcv's k counts it, in which the two ends of a cycle are two."""
        return len(self.roughness) + self.space.cyclic

    @property
    def free(self) -> int:
        """The number of powers of x that have no penalty, with the constant."""
        return int(np.count_nonzero(self.roughness == 0))

    @cached_property
    def unrolled(self) -> Floats:
        """``functions``, with the first B-splines of a cycle repeated after its last."""
        return np.vstack((self.functions, self.functions[: 3 * self.space.cyclic]))

    def splines(self, x: Floats) -> tuple[Ints, Floats]:
        """Return the first of the four rows of ``unrolled`` that each x meets, and the weights."""
        columns, values = self.space.values(x)
        return columns[:, 0], values

    def power(self, centred: Floats, degree: int) -> Floats:
        """Return a power of x less its mean, which is straight beyond the knots as the rest are."""
        if degree < 2:
            return centred if degree else np.ones_like(centred)
        inside = np.clip(centred, *(self.space.knots[[0, -1]] - self.mean))
        return np.asarray(inside ** (degree - 1) * (inside + degree * (centred - inside)))

    def axis(self, variable: Variable) -> Axis:
        """Return the cells in which the functions are cubic, for writing them."""
        x, knots = writing.written(variable), self.space.knots
        if self.period:
            x = call("%%", x - knots[0], self.period) + knots[0]
        return Axis(variable, writing.brief(x), knots, straight=(not self.period, not self.period))

    def values(self, x: Floats) -> Floats:
        """Return the functions at x."""
        return self.space.basis(x).dot(self.functions)


def _without_strays(distinct: Floats) -> Floats:
    trim = len(distinct) // 20
    low, high = distinct[trim], distinct[-1 - trim]
    reach = _STRAY * (high - low)
    return np.asarray(distinct[(distinct >= low - reach) & (distinct <= high + reach)])
