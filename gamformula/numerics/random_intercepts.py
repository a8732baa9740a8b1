"""Random intercepts as a smoother: each level's mean, shrunk towards zero."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Penalised, Reduced


@dataclass(frozen=True, eq=False)
class RandomIntercepts:
    """The smoother on a ``basis`` of level indicators."""

    basis: Basis

    def weighted(self, weights: Floats, previous: Penalised | None = None) -> Penalised:
        """Total the weights of each level; start where the average level shrinks by half."""
        totals = self.basis.transpose_dot(weights)
        if previous is None:
            return WeightedIntercepts(self.basis, totals, np.array([totals.mean()]))
        return WeightedIntercepts(self.basis, totals, previous.lam, previous.df)


class WeightedIntercepts(Penalised):
    """Random intercepts whose variance is the scale divided by ``lam``.

    The levels overlap the intercept and any term that is constant within them, so their ``df`` is
    not their own trace but the one that they have in the model.
    """

    automatic = is_random = True

    def __init__(self, basis: Basis, totals: Floats, lam: Floats, df: float | None = None) -> None:
        self.basis, self.totals, self.lam = basis, totals, lam
        self.norms, self.largest_df = np.sqrt(totals), len(totals)
        self.shrinkage = totals / (totals + lam)
        self.df = float(self.shrinkage.sum()) if df is None else df

    def in_model(self, df: Callable[[], float]) -> Penalised:
        return WeightedIntercepts(self.basis, self.totals, self.lam, max(df(), 0.0))

    def solve(self, sums: Floats) -> Floats:
        return sums / (self.totals + self.lam)

    def at(self, lam: Floats) -> Penalised:
        return WeightedIntercepts(self.basis, self.totals, lam)

    def subspace(self, size: int) -> tuple[None, Floats]:
        return None, np.ones((1, len(self.totals)))

    def reduced(self) -> Reduced:
        return Reduced(None, self.shrinkage)
