"""One curve of ``s()``: its spline space, plain or cyclic."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.marginal import Marginal
from gamformula.numerics.splines.modes import waves
from gamformula.numerics.splines.space import CROWDED, SplineSpace, knot_count, spread_knots
from gamformula.numerics.ties import TIE_SHARE, distinct_values


@dataclass(frozen=True, eq=False)
class Curve:
    """The spline space of one curve, and the number of distinct x and the mean that it is for."""

    space: SplineSpace
    distinct: int
    mean: float

    @classmethod
    def learn(
        cls,
        x: Marginal,
        df: float,
        period: float | None,
        size: int | None = None,
        most: int | None = None,
    ) -> "Curve":
        """Place knots by R's rule, or more if ``df`` needs them; a cycle's are evenly spaced.

        A ``size`` gives the number of B-splines instead. The rule gives no more than ``most``.
        """
        if period is None:
            distinct, total = x.distinct()
        else:
            distinct = distinct_values((x.values / period + TIE_SHARE / 2) % 1)
            total = len(distinct)
        count = min(knot_count(total), most or total)
        while count < len(distinct) and df > CROWDED * count:
            count = min(2 * count, len(distinct))
        count = min(size - 2, len(distinct)) if size else count
        if period is not None:
            space = SplineSpace(np.linspace(0, period, max(count, 48) + 1), cyclic=True)
        else:
            space = SplineSpace(spread_knots(distinct, max(count, 2)))
        return cls(space, total, x.mean)

    @property
    def exists(self) -> bool:
        """Whether there is a curve at all, which takes two distinct x."""
        return self.distinct > 1

    @cached_property
    def waves(self) -> tuple[Floats, Floats]:
        """The sines and cosines of a cycle, slowest first, and the integral of g''^2 of each."""
        functions, roughness = waves(self.space.size)
        return functions, roughness / float(self.space.widths[0]) ** 3

    def basis(self, x: Floats) -> Basis:
        """Return the basis at x."""
        basis = self.space.basis(x)
        return Basis(basis.rows, self.waves[0]) if self.space.cyclic else basis
