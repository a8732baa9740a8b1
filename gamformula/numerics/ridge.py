"""Smoothers with a dense basis in which every penalty is diagonal: cyclic and tensor splines."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.banded import BandedBasis
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Penalised, Reduced, Remainder, rougher_dfs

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
        rows, mapping = self.basis.rows, self.basis.mapping
        if isinstance(self.basis, BandedBasis):
            local = self.basis.banded().gram(weights)
        else:
            local = rows.T @ (sparse.diags_array(weights) @ rows)
        gram = mapping.T @ (local @ mapping)
        free = self.penalties.sum(axis=0) == 0
        # Rounding in the cross-products must not pass for information.
        safe = gram + np.diag(_JITTER * np.diag(gram))
        polynomial = cholesky.cholesky(safe[free][:, free])
        nonlinear = np.eye(len(gram))[:, ~free]
        nonlinear[free] = -cholesky.solve(polynomial, safe[free][:, ~free])
        projected = nonlinear.T @ gram @ nonlinear
        jitter = nonlinear.T * (_JITTER * np.diag(gram)) @ nonlinear
        problem = _Problem(self, gram, nonlinear, projected, self.penalties[:, ~free], jitter)
        start = WeightedRidge(problem, problem.balanced if previous is None else previous.lam)
        return start if self.df is None else start.with_df(self.df)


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
    """A ridge smoother at one set of weights: t = R R' B'W r, for the k x r ``root`` R."""

    def __init__(self, problem: _Problem, lam: Floats) -> None:
        self.problem, self.lam = problem, lam
        self.norms = np.sqrt(np.abs(np.diag(problem.whole_gram)))
        self.basis, self.automatic = problem.smoother.basis, problem.smoother.df is None
        self.largest_df = problem.smoother.largest_df
        penalty = np.diag(lam @ problem.penalties) + problem.jitter
        inverse = cholesky.inverse_factor(cholesky.cholesky(problem.gram + penalty))
        self.root = problem.nonlinear @ inverse.T
        self.smoother_matrix = inverse @ problem.gram @ inverse.T
        self.df = float(np.clip(np.trace(self.smoother_matrix), 0, self.largest_df))

    def with_df(self, df: float) -> "WeightedRidge":
        """Scale all the smoothing parameters by one factor, to reach ``df``."""
        df, smoother = min(max(df, 1e-9), self.largest_df - 1e-6), self
        for _ in range(6):
            if abs(smoother.df - df) < 1e-6:
                break
            shrinkage = np.linalg.eigvalsh(smoother.smoother_matrix)[-self.largest_df :]
            odds = np.clip(shrinkage, 1e-16, 1) / np.clip(1 - shrinkage, 1e-16, 1)
            # The df is convex and decreasing in the factor, so Newton's steps rise to the root.
            factor = odds[0] * (self.largest_df - df) / df
            while (miss := (odds / (factor + odds)).sum() - df) > 1e-8:
                factor += miss / (odds / (factor + odds) ** 2).sum()
            smoother = WeightedRidge(self.problem, smoother.lam * factor)
        return smoother

    def solve(self, sums: Floats) -> Floats:
        return self.root @ (sums @ self.root)

    def information(self, directions: Floats) -> Floats:
        return directions.T @ self.problem.whole_gram @ directions

    def at(self, lam: Floats) -> Penalised:
        return WeightedRidge(self.problem, lam)

    def subspace(self, size: int) -> tuple[Floats, Floats]:
        penalties = self.problem.penalties
        # With one penalty the functions come smoothest first; with two there is no such order.
        kept = slice(size if len(penalties) == 1 else None)
        return self.problem.nonlinear[:, kept], penalties[:, kept]

    def for_tests(self) -> Penalised:
        # With few df, noise may have set the ratio of the penalties, and so the directions' order.
        if len(self.lam) == 1 or self.df > _CLEAR_SIGNAL:
            return self
        return WeightedRidge(self.problem, self.problem.balanced)

    def rougher(self) -> list[Penalised]:
        return [self.with_df(df) for df in rougher_dfs(self)]

    def reduced(self) -> Reduced:
        shrinkage, vectors = np.linalg.eigh(self.smoother_matrix)
        shrinkage, vectors = np.minimum(shrinkage[::-1], 1), self.root @ vectors[:, ::-1]
        count = np.count_nonzero(shrinkage > 5e-4 * shrinkage[0])
        return Reduced(
            vectors[:, :count] / np.sqrt(shrinkage[:count]),
            shrinkage[:count],
            remainder=FactoredRemainder(vectors[:, count:]),
        )
