"""One curve of ``s()``: its spline space, plain or cyclic."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.splines.space import CROWDED, SplineSpace, knot_count, spread_knots
from gamformula.numerics.ties import TIE_SHARE, distinct_values


@dataclass(frozen=True, eq=False)
class Curve:
    """The spline space of one curve, and the number of distinct x and the mean that it is for."""

    space: SplineSpace
    distinct: int
    mean: float

    @classmethod
    def learn(cls, x: Floats, df: float, period: float | None) -> "Curve":
        """Place knots by R's rule, or more if ``df`` needs them; a cycle's are evenly spaced."""
        if period is None:
            distinct = distinct_values(x)
        else:
            distinct = distinct_values((x / period + TIE_SHARE / 2) % 1)
        count = knot_count(len(distinct))
        while count < len(distinct) and df > CROWDED * count:
            count = min(2 * count, len(distinct))
        if period is not None:
            space = SplineSpace(np.linspace(0, period, max(count, 48) + 1), cyclic=True)
        else:
            space = SplineSpace(spread_knots(distinct, max(count, 2)))
        return cls(space, len(distinct), float(x.mean()))

    @property
    def exists(self) -> bool:
        """Whether there is a curve at all, which takes two distinct x."""
        return self.distinct > 1

    @cached_property
    def waves(self) -> tuple[Floats, Floats]:
        """The sines and cosines of a cycle, slowest first, and the integral of g''^2 of each."""
        size, width = self.space.size, float(self.space.widths[0])
        order = np.arange(size)
        angles = 2 * np.pi / size * ((order + 1) // 2)
        phases = np.outer(order, angles)
        waves = np.where((order % 2 == 1) | (order == 0), np.cos(phases), np.sin(phases))
        roughness = (2 - 2 * np.cos(angles)) ** 2 * (2 + np.cos(angles)) / (3 * width**3)
        return waves / np.linalg.norm(waves, axis=0), roughness

    def basis(self, x: Floats) -> Basis:
        """Return the basis at x."""
        basis = self.space.basis(x)
        return Basis(basis.rows, self.waves[0]) if self.space.cyclic else basis
