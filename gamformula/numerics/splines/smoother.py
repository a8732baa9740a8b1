"""The cubic smoothing spline as a smoother for backfitting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Penalised, Reduced, Span, df_for_errors, rougher_dfs
from gamformula.numerics.splines.factors import Factored, SaddlePoint
from gamformula.numerics.splines.rows import SplineRows, spline_rows
from gamformula.numerics.splines.space import SplineSpace
from gamformula.numerics.splines.system import SplineRemainder, SplineSystem

# Where an automatic smoother starts.
_START_DF = 4.0
# Rounding that is magnified this much reaches a hundredth of a df.
_MOST_MAGNIFIED = 1e14


@dataclass(frozen=True, eq=False)
class SplineSmoother:
    """A smoothing spline on the training rows.

    Attributes
    ----------
    distinct
        The number of distinct x.
    df
        trace(S) - 2, or None if the engine is to choose it.
    """

    rows: SplineRows
    distinct: int
    df: float | None

    @classmethod
    def of(cls, space: SplineSpace, x: Floats, distinct: int, df: float | None) -> "SplineSmoother":
        """Make the smoother of a plain predictor."""
        return cls(spline_rows(space, x, distinct), distinct, df)

    @property
    def basis(self) -> Basis:
        """B, at the training rows."""
        return self.rows.basis

    @cached_property
    def largest_df(self) -> int:
        """The df of the least-squares spline, less its line."""
        return min(self.distinct, self.rows.space.size) - 2

    def weighted(
        self, weights: Floats, previous: "WeightedSpline | None" = None
    ) -> "WeightedSpline":
        """Find the smoothing parameter that gives ``df`` under these weights."""
        system = self.rows.system(weights)
        if self.df is None or self.largest_df == 0:
            lam = system.guess(_START_DF) if previous is None else previous.factored.lam
            return WeightedSpline(self, system, system.factor(lam))
        guess = system.guess(self.df)
        start = guess if previous is None else guess * previous.correction
        factored = system.with_df(self.df, self.largest_df, start)
        return WeightedSpline(self, system, factored, factored.lam / guess)


class WeightedSpline(Penalised):
    """A smoothing spline at one set of weights and one smoothing parameter.

    ``correction`` is the factor by which the guess at that parameter was off.
    """

    def __init__(
        self,
        smoother: SplineSmoother,
        system: SplineSystem,
        factored: Factored,
        correction: float = 1.0,
    ) -> None:
        self.correction = correction
        self.smoother, self.system, self.factored = smoother, system, factored
        self.basis, self.df, self.lam = smoother.basis, factored.df, np.array([factored.lam])
        self.automatic, self.largest_df = (
            smoother.df is None and smoother.largest_df > 0,
            smoother.largest_df,
        )
        self.norms = np.sqrt(np.abs(system.gram[0]))

    def solve(self, sums: Floats) -> Floats:
        return self.system.solve(self.factored, sums)

    def keeps_digits(self) -> bool:
        # A Cholesky factor is used only after a stricter test.
        is_uneven = isinstance(self.factored, SaddlePoint)
        return not is_uneven or self.system.magnification(self.factored) < _MOST_MAGNIFIED

    def information(self, directions: Floats) -> Floats:
        return directions.T @ self.system.times_gram(directions)

    def at(self, lam: Floats) -> Penalised:
        return WeightedSpline(self.smoother, self.system, self.system.factor(float(lam[0])))

    def for_errors(self) -> Penalised:
        if (df := df_for_errors(self)) is None:
            return self
        factored = self.system.with_df(df, self.largest_df, self.system.guess(df))
        return WeightedSpline(self.smoother, self.system, factored)

    def subspace(self, size: int) -> Span:
        size = min(size, self.largest_df)
        lam = self.system.guess(size / 3)
        directions, shrinkage, nested = self.system.modes(lam, size)
        return Span(directions, np.maximum(1 / shrinkage - 1, 1e-13)[None] / lam, nested)

    def rougher(self) -> list[Penalised]:
        return [self.at(np.array([self.system.guess(df)])) for df in rougher_dfs(self)]

    def reduced(self) -> Reduced:
        # Shrinkage falls with the fourth power of the rank: beyond these it is under 0.2%.
        if self.largest_df == 0:
            return Reduced(np.zeros((self.basis.size, 0)), np.zeros(0))
        directions, shrinkage, nested = self.system.modes(self.factored.lam, self.reduced_size)
        leading = directions * np.sqrt(shrinkage)
        remainder = SplineRemainder(self.system, self.factored.lam, leading)
        return Reduced(directions, shrinkage, remainder=remainder, shortcut=nested)
