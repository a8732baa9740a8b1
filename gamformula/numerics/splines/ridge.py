"""Smoothers with a dense basis in which every penalty is diagonal: cyclic and tensor splines."""

from dataclasses import dataclass

import numpy as np

from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import (
    Penalised,
    Reduced,
    Remainder,
    Span,
    df_for_errors,
    rougher_dfs,
)

_JITTER = 1e-12
_CLEAR_SIGNAL = 10


@dataclass(frozen=True, eq=False)
class RidgeSmoother:
    """Penalised least squares on ``basis``, whose mapping is dense.

    Attributes
    ----------
    penalties
        One row for each smoothing parameter. Functions that no row penalises are the smoother's
        polynomial.
    largest_df
        The most non-linear df that the data allow.
    df
        The non-linear df, or None if the engine is to choose it.
    """

    basis: Basis
    penalties: Floats
    largest_df: int
    df: float | None

    def weighted(self, weights: Floats, previous: "WeightedRidge | None" = None) -> Penalised:
        """Project out the polynomial, and find the smoothing parameters."""
        gram = self.basis.mapping.T @ (self.basis.gram(weights) @ self.basis.mapping)
        free = self.penalties.sum(axis=0) == 0
        # Rounding in the cross-products must not pass for information.
        jitter = _JITTER * gram.diagonal()
        own, cross = gram[np.ix_(free, free)], gram[np.ix_(free, ~free)]
        slopes = cholesky.solve(cholesky.cholesky(own + np.diag(jitter[free])), cross)
        nonlinear = np.eye(len(gram))[:, ~free]
        nonlinear[free] = -slopes
        half = slopes.T @ (own @ slopes / 2 - cross)
        projected = gram[~free][:, ~free] + half + half.T
        jitter = np.diag(jitter[~free]) + slopes.T * jitter[free] @ slopes
        problem = _Problem(self, gram, nonlinear, projected, self.penalties[:, ~free], jitter)
        return self._started(problem, previous)

    def _started(self, problem: "_Problem", previous: "WeightedRidge | None") -> Penalised:
        start = WeightedRidge(problem, problem.balanced if previous is None else previous.lam)
        return start if self.df is None else start.with_df(self.df)


@dataclass(frozen=True, eq=False)
class SubspaceSmoother(RidgeSmoother):
    """Penalised least squares on some ``directions`` of any basis, with no polynomial."""

    directions: Floats

    def weighted(self, weights: Floats, previous: "WeightedRidge | None" = None) -> Penalised:
        whole = self.basis.gram(weights)
        if (mapping := self.basis.mapping) is not None:
            whole = mapping.T @ (mapping.T @ whole).T
        gram = self.directions.T @ whole @ self.directions
        jitter = np.diag(_JITTER * gram.diagonal())
        return self._started(
            _Problem(self, whole, self.directions, gram, self.penalties, jitter), previous
        )


@dataclass(frozen=True, eq=False)
class _Problem:
    """The penalised functions, each less its weighted projection on the polynomial."""

    smoother: RidgeSmoother
    whole_gram: Floats
    nonlinear: Floats
    gram: Floats
    penalties: Floats
    jitter: Floats

    @property
    def balanced(self) -> Floats:
        """The lam at which each penalty weighs like the data on its third smoothest function."""
        information = np.median(np.diag(self.gram))
        return np.array([information / np.unique(row[row > 0])[:3][-1] for row in self.penalties])


@dataclass(frozen=True, eq=False)
class FactoredRemainder(Remainder):
    """A covariance given by a factor F, as F F'."""

    factor: Floats

    def _covariance(self) -> Floats:
        return self.factor @ self.factor.T


class WeightedRidge(Penalised):
    """A ridge smoother at one set of weights."""

    def __init__(self, problem: _Problem, lam: Floats) -> None:
        self.problem, self.lam = problem, lam
        self.norms = np.sqrt(np.abs(np.diag(problem.whole_gram)))
        self.basis, self.largest_df = problem.smoother.basis, problem.smoother.largest_df
        self.automatic = problem.smoother.df is None
        matrix = problem.gram + problem.jitter
        np.einsum("ii->i", matrix)[:] += lam @ problem.penalties
        self.factor = cholesky.cholesky(matrix)
        trace = float(np.vdot(cholesky.inverse(self.factor), problem.gram))
        self.df = min(max(trace, 0.0), self.largest_df)

    def _smoother_matrix(self) -> tuple[Floats, Floats]:
        """Return the inverse R of the Cholesky factor, and the smoother as the symmetric R G R'."""
        root = cholesky.inverse_factor(self.factor)
        return root, root @ self.problem.gram @ root.T

    def with_df(self, df: float) -> "WeightedRidge":
        """Scale all the smoothing parameters by one factor, to reach ``df``."""
        df, smoother = min(max(df, 1e-9), self.largest_df - 1e-6), self
        for _ in range(6):
            if abs(smoother.df - df) < 1e-6:
                break
            shrinkage = np.linalg.eigvalsh(smoother._smoother_matrix()[1])[-self.largest_df :]
            odds = np.clip(shrinkage, 1e-16, 1) / np.clip(1 - shrinkage, 1e-16, 1)
            smoother = WeightedRidge(self.problem, smoother.lam * _factor_for(odds, df))
        return smoother

    def solve(self, sums: Floats) -> Floats:
        nonlinear = self.problem.nonlinear
        return nonlinear @ cholesky.solve(self.factor, sums @ nonlinear)

    def information(self, directions: Floats) -> Floats:
        return directions.T @ self.problem.whole_gram @ directions

    def at(self, lam: Floats) -> Penalised:
        return WeightedRidge(self.problem, lam)

    def for_errors(self) -> Penalised:
        if (df := df_for_errors(self)) is None:
            return self
        return WeightedRidge(self.problem, self.problem.balanced).with_df(df)

    def subspace(self, size: int) -> Span:
        penalties = self.problem.penalties
        # With one penalty the functions come smoothest first; with two there is no such order.
        kept = slice(size if len(penalties) == 1 else None)
        return Span(self.problem.nonlinear[:, kept], penalties[:, kept])

    def for_tests(self) -> Penalised:
        # With few df, noise may have set the ratio of the penalties, and so the directions' order.
        if len(self.lam) == 1 or self.df > _CLEAR_SIGNAL:
            return self
        return WeightedRidge(self.problem, self.problem.balanced)

    def rougher(self) -> list[Penalised]:
        # The functions are nearly orthogonal, so their own odds show roughly where each df lies.
        odds = np.abs(self.problem.gram.diagonal()) / (self.lam @ self.problem.penalties)
        odds = np.sort(np.maximum(odds, 1e-30 * odds.max() + 1e-200))[-self.largest_df :]
        return [self.at(self.lam * _factor_for(odds, df)) for df in rougher_dfs(self)]

    def reduced(self) -> Reduced:
        root, matrix = self._smoother_matrix()
        shrinkage, vectors = np.linalg.eigh(matrix)
        shrinkage = np.minimum(shrinkage[::-1], 1)
        vectors = self.problem.nonlinear @ root.T @ vectors[:, ::-1]
        count = np.count_nonzero(shrinkage > 5e-4 * shrinkage[0])
        return Reduced(
            vectors[:, :count] / np.sqrt(shrinkage[:count]),
            shrinkage[:count],
            remainder=FactoredRemainder(vectors[:, count:]),
        )


def _factor_for(odds: Floats, df: float) -> float:
    """Return c such that the sum of odds / (c + odds) is ``df``, given increasing ``odds``."""
    # The sum is convex and decreasing in c, so Newton's steps rise to the root.
    factor = odds[0] * (len(odds) - df) / df
    while (miss := (shares := odds / (factor + odds)).sum() - df) > 1e-8:
        factor += miss / (shares / (factor + odds)).sum()
    return float(factor)
