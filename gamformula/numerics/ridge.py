"""Smoothers with a dense basis in which every penalty is diagonal: cyclic and tensor splines."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Penalised, Reduced, Remainder, rougher_dfs
from gamformula.numerics.spline_smoother import START_DF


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
        gram = mapping.T @ ((rows.T @ (sparse.diags_array(weights) @ rows)) @ mapping)
        free = self.penalties.sum(axis=0) == 0
        nonlinear = np.eye(len(gram))[:, ~free]
        nonlinear[free] = -np.linalg.lstsq(gram[free][:, free], gram[free][:, ~free])[0]
        problem = _Problem(
            self, np.sqrt(np.diag(gram)), nonlinear, nonlinear.T @ gram @ nonlinear, ~free
        )
        if self.df is None and previous is not None:
            return WeightedRidge(problem, previous.lam)
        # Start with penalties that weigh alike on the smoothest function that each touches.
        balanced = np.array([1 / row[row > 0].min() for row in self.penalties])
        wanted = START_DF * len(balanced) ** 2 if self.df is None else self.df
        return WeightedRidge(problem, balanced).with_df(wanted)


@dataclass(frozen=True, eq=False)
class _Problem:
    """The penalised functions, each less its weighted projection on the polynomial."""

    smoother: RidgeSmoother
    norms: Floats
    nonlinear: Floats
    gram: Floats
    penalised: Bools

    @property
    def penalties(self) -> Floats:
        return np.asarray(self.smoother.penalties[:, self.penalised])


@dataclass(frozen=True, eq=False)
class FactoredRemainder(Remainder):
    """A covariance given by a factor F, as F F'."""

    factor: Floats

    def _covariance(self) -> Floats:
        return self.factor @ self.factor.T


class WeightedRidge(Penalised):
    """A ridge smoother at one set of weights.

    ``vectors`` have unit penalty and are orthogonal under the weights, with squared lengths
    ``signal``. The smoother shrinks each by signal / (1 + signal).
    """

    def __init__(
        self, problem: _Problem, lam: Floats, spectrum: tuple[Floats, Floats] | None = None
    ) -> None:
        self.problem, self.lam, self.norms = problem, lam, problem.norms
        self.automatic = problem.smoother.df is None
        self.largest_df = problem.smoother.largest_df
        if spectrum is None:
            scale = (lam @ problem.penalties) ** -0.5
            # The matrix is graded, and its small eigenvalues survive only with the large end first.
            order = np.argsort(-scale * np.sqrt(np.abs(np.diag(problem.gram))))
            scaled = (problem.gram * scale * scale[:, None])[order][:, order]
            signal, vectors = np.linalg.eigh(scaled)
            vectors = (problem.nonlinear * scale)[:, order] @ vectors
            spectrum = np.maximum(signal[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])
        self.signal, self.vectors = spectrum
        self.df = float((self.signal / (1 + self.signal)).sum())

    def with_df(self, df: float) -> "WeightedRidge":
        """Scale all the smoothing parameters by one factor, to reach ``df``."""
        df = min(max(df, 1e-9), self.largest_df - 1e-6)
        signal = self.signal[: self.largest_df]
        # The df is convex and decreasing in the factor, so Newton's steps rise to the root.
        factor = max(float(signal[-1]) * (self.largest_df - df) / df, 1e-30 * float(signal[0]))
        for _ in range(200):
            shrinkage = signal / (factor + signal)
            miss = float(shrinkage.sum()) - df
            if miss < 1e-8 * df:
                break
            factor += miss / float((shrinkage / (factor + signal)).sum())
        spectrum = self.signal / factor, self.vectors / np.sqrt(factor)
        return WeightedRidge(self.problem, self.lam * factor, spectrum)

    def coefficients(self, weighted_residuals: Floats) -> Floats:
        sums = self.problem.smoother.basis.transpose_dot(weighted_residuals)
        return self.vectors @ (sums @ self.vectors / (1 + self.signal))

    def at(self, lam: Floats) -> Penalised:
        return WeightedRidge(self.problem, lam)

    def subspace(self, size: int) -> tuple[Floats, Floats]:
        penalties = self.problem.penalties
        # With one penalty the functions come smoothest first; with two there is no such order.
        kept = slice(size if len(penalties) == 1 else None)
        return self.problem.nonlinear[:, kept], penalties[:, kept]

    def rougher(self) -> list[Penalised]:
        return [self.with_df(df) for df in rougher_dfs(self)]

    def reduced(self) -> Reduced:
        count = np.count_nonzero(self.signal > 5e-4 * min(self.signal[0], 1))
        signal = self.signal[:count]
        rest = self.vectors[:, count:] / np.sqrt(1 + self.signal[count:])
        return Reduced(
            self.vectors[:, :count] / np.sqrt(signal),
            signal / (1 + signal),
            remainder=FactoredRemainder(rest),
        )
