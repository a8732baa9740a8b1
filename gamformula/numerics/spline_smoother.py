"""The cubic smoothing spline as a smoother for backfitting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.banded import PowerBasis
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Penalised, Reduced, rougher_dfs
from gamformula.numerics.spline_space import SplineSpace
from gamformula.numerics.spline_system import Factored, SplineRemainder, SplineSystem

# Where an automatic smoother starts.
_START_DF = 4.0
_POWER_OF_PRODUCT = np.add.outer(np.arange(4), np.arange(4))


@dataclass(frozen=True, eq=False)
class SplineSmoother:
    """A smoothing spline on the training rows.

    Attributes
    ----------
    basis
        Its ``rows`` are the powers of ``space``, each row perhaps multiplied by a number or empty.
    distinct
        The number of distinct x.
    df
        trace(S) - 2, or None if the engine is to choose it.
    """

    space: SplineSpace
    basis: Basis
    distinct: int
    df: float | None

    @classmethod
    def of(cls, space: SplineSpace, x: Floats, distinct: int, df: float | None) -> "SplineSmoother":
        """Make the smoother of a plain predictor."""
        return cls(space, space.power_basis(x), distinct, df)

    @property
    def largest_df(self) -> int:
        """The df of the least-squares spline, less its line."""
        return min(self.distinct, self.space.size) - 2

    @cached_property
    def _outer_powers(self) -> tuple[Floats | None, Floats]:
        """Each row's first and last entries. The first is None if it is 1 throughout."""
        rows = self.basis.rows
        if isinstance(self.basis, PowerBasis):
            return None, rows.data[3::4].copy()
        first, last = (np.arange(rows.shape[1]) % 4 == power for power in (0, 3))
        return rows @ first.astype(float), rows @ last.astype(float)

    def system(self, weights: Floats) -> SplineSystem:
        """Form G = B'WB from each cell's sums of w u^0 to w u^6, in two passes over the rows."""
        first, last = self._outer_powers
        low = self.basis.sums(weights if first is None else weights * first).reshape(-1, 4)
        high = self.basis.sums(weights * last).reshape(-1, 4)
        moments = np.concatenate((low, high[:, 1:]), axis=1)
        pieces = self.space.pieces
        blocks = pieces.transpose(0, 2, 1) @ moments[:, _POWER_OF_PRODUCT] @ pieces
        return SplineSystem.of(self.space, blocks)

    def weighted(self, weights: Floats, previous: "WeightedSpline | None" = None) -> Penalised:
        """Find the smoothing parameter that gives ``df`` under these weights."""
        system = self.system(weights)
        if self.df is None or self.largest_df == 0:
            lam = system.guess(_START_DF) if previous is None else previous.factored.lam
            return WeightedSpline(self, system, system.factor(lam))
        start = system.guess(self.df)
        if previous is not None:
            start *= previous.factored.lam / previous.system.guess(self.df)
        return WeightedSpline(self, system, system.with_df(self.df, self.largest_df, start))


class WeightedSpline(Penalised):
    """A smoothing spline at one set of weights and one smoothing parameter."""

    def __init__(self, smoother: SplineSmoother, system: SplineSystem, factored: Factored) -> None:
        self.smoother, self.system, self.factored = smoother, system, factored
        self.basis, self.df, self.lam = smoother.basis, factored.df, np.array([factored.lam])
        self.automatic, self.largest_df = (
            smoother.df is None and smoother.largest_df > 0,
            smoother.largest_df,
        )
        self.norms = np.sqrt(np.abs(system.gram[0]))

    def solve(self, sums: Floats) -> Floats:
        return self.system.solve(self.factored, sums)

    def at(self, lam: Floats) -> Penalised:
        return WeightedSpline(self.smoother, self.system, self.system.factor(float(lam[0])))

    def subspace(self, size: int) -> tuple[Floats, Floats]:
        size = min(size, self.largest_df)
        lam = self.system.guess(size / 3)
        directions, shrinkage = self.system.modes(lam, size)
        return directions, np.maximum(1 / shrinkage - 1, 1e-13)[None] / lam

    def rougher(self) -> list[Penalised]:
        return [self.at(np.array([self.system.guess(df)])) for df in rougher_dfs(self)]

    def reduced(self) -> Reduced:
        # Shrinkage falls with the fourth power of the rank: beyond these it is under 0.2%.
        if self.largest_df == 0:
            return Reduced(np.zeros((self.basis.size, 0)), np.zeros(0))
        count = min(int(4 * self.df) + 11, self.largest_df)
        directions, shrinkage = self.system.modes(self.factored.lam, count)
        leading = directions * np.sqrt(shrinkage)
        remainder = SplineRemainder(self.system, self.factored.lam, leading)
        return Reduced(directions, shrinkage, remainder=remainder)
