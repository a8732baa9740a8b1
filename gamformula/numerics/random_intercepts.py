"""Random intercepts as a smoother: each level's mean, shrunk towards zero."""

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
        lam = np.array([totals.mean()]) if previous is None else previous.lam
        return WeightedIntercepts(self.basis, totals, lam)


class WeightedIntercepts(Penalised):
    """Random intercepts whose variance is the scale divided by ``lam``."""

    automatic = True

    def __init__(self, basis: Basis, totals: Floats, lam: Floats) -> None:
        self.basis, self.totals, self.lam = basis, totals, lam
        self.norms, self.largest_df = np.sqrt(totals), len(totals) - 1
        self.shrinkage = totals / (totals + lam)
        # The trace of the one-way model, less 1 for the intercept that it shares with the model.
        trace = self.shrinkage.sum()
        self.df = float(trace - self.shrinkage @ self.shrinkage / trace)

    def solve(self, sums: Floats) -> Floats:
        return sums / (self.totals + self.lam)

    def at(self, lam: Floats) -> Penalised:
        return WeightedIntercepts(self.basis, self.totals, lam)

    def subspace(self, size: int) -> tuple[None, Floats]:
        return None, np.ones((1, len(self.totals)))

    def reduced(self) -> Reduced:
        return Reduced(None, self.shrinkage)
