"""The equations (G + lam P) t = b of a smoothing spline: its df, its solution and its modes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from scipy.linalg import blas

from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.smoother import Remainder
from gamformula.numerics.splines.factors import AtLam, Factored, SaddlePoint, factorise
from gamformula.numerics.splines.nested import Nested
from gamformula.numerics.splines.space import SplineSpace

# A coarser space has this many more cells than the modes that it is to hold.
_SPARE_CELLS = 6
# One that would spare only this many B-splines saves no time, and so is not worth its error.
_FEW_SPARED = 30

State = TypeVar("State", bound=AtLam)


class SplineEquations(ABC, Generic[State]):
    """Equations of a smoothing spline that can be solved at any ``lam``, and so at any df."""

    @abstractmethod
    def factor(self, lam: float) -> State:
        """Do the work that depends on ``lam`` but not on the response."""

    @property
    @abstractmethod
    def _flexibility(self) -> Floats:
        """Each cell's share of trace(S) - 1 at lam = 1."""

    def guess(self, df: float) -> float:
        """Return a ``lam`` that gives roughly ``df``, without solving anything."""
        shares = self._flexibility
        df = min(df + 1, 0.8 * len(shares))
        root = shares.sum() / df
        # No cell can use more than one degree of freedom, however wide it is.
        if shares.max() > root:
            remaining = np.sort(shares).cumsum()[::-1][: int(np.ceil(df))]
            root = (remaining / (df - np.arange(len(remaining)))).min()
        return float(root**4)

    def with_df(self, df: float, largest: int, start: float) -> State:
        """Find the ``lam`` that gives ``df``, by secant steps from ``start``.

        (df + 1)^4 is nearly proportional to 1 / lam. So is df near 0, and 1 / (largest - df) near
        the other end. The search is on a scale that joins the three, where the slope is about -1.
        """

        def odds(value: float) -> float:
            flexibility = math.expm1(4 * math.log1p(max(value, 1e-300)))
            return math.log(flexibility / max(1 - (value / largest) ** 3, 1e-13))

        df = min(max(df, 1e-9), largest - 1e-7)
        target, slope = odds(df), -1.0
        low, high = -np.inf, np.inf
        at, best = math.log(start), self.factor(start)
        for _ in range(60):
            if abs(best.df - df) < 1e-6 * min(1.0, 100 * df) or high - low < 1e-9:
                break
            miss = odds(best.df) - target
            low, high = (at, high) if miss > 0 else (low, at)
            step = min(max(-miss / slope, -12.0), 12.0)
            if not low < at + step < high:
                step = (low + high) / 2 - at
            at += step
            best = self.factor(math.exp(at))
            slope = min((odds(best.df) - target - miss) / step, -3e-3)
        return best


@dataclass(frozen=True, eq=False)
class SplineSystem(SplineEquations[Factored]):
    """A spline space under one set of weights; ``gram[d, i]`` is G[i + d, i]."""

    space: SplineSpace
    gram: Floats

    @classmethod
    def of(cls, space: SplineSpace, blocks: Floats) -> "SplineSystem":
        """Add up G from the 4 x 4 block of each cell. ``blocks`` is overwritten."""
        blocks[-2] += blocks[-1]
        gram = np.zeros((4, space.size), order="F")
        for first in range(4):
            gram[: 4 - first, first : first + len(blocks) - 1] += blocks[:-1, first, first:].T
        return cls(space, gram)

    @classmethod
    def of_whole(cls, space: SplineSpace, whole: Floats) -> "SplineSystem":
        """Take the band of a dense G."""
        gram = np.zeros((4, space.size), order="F")
        for distance in range(4):
            gram[distance, : len(whole) - distance] = np.diag(whole, distance)
        return cls(space, gram)

    @cached_property
    def _total(self) -> float:
        """The total weight, which is the sum of all of G."""
        return float(2 * self.gram.sum() - self.gram[0].sum())

    def factor(self, lam: float) -> Factored:
        return factorise(self.gram, self.space.penalty, self.space.penalty_root, lam)

    @cached_property
    def line(self) -> tuple[Floats, Floats]:
        """N and G N, where N (2 x k) spans the straight lines and N G N' = I."""
        line, sums = np.empty((2, 2, self.space.size))
        line[0] = 1 / math.sqrt(self._total)
        sums[0] = blas.dsbmv(3, 1.0, self.gram, line[0], lower=1)
        slope = self.space.linear - self.space.linear.dot(sums[0]) * line[0, 0]
        slope_sums = blas.dsbmv(3, 1.0, self.gram, slope, lower=1)
        length = np.sqrt(slope.dot(slope_sums))
        line[1], sums[1] = slope / length, slope_sums / length
        return line, sums

    def solve(self, factored: Factored, sums: Floats) -> Floats:
        """Return the coefficients of the non-linear part from b = B'Wr, a vector or a matrix."""
        line, line_sums = self.line
        return factored.solve(sums - line_sums.T.dot(line.dot(sums)))

    def magnification(self, factored: Factored) -> float:
        """Return about how many times the rounding in G is magnified: the sum of G[i, i] Z[i, i].

        It is large if a few rows swamp the rest of their cell, by their weight or their distance.
        That involves four adjacent B-splines, so probes of every fourth find the sum's size.
        """
        diagonal = np.abs(self.gram[0])
        probes = np.sqrt(diagonal)[:, None] * np.eye(4)[np.arange(len(diagonal)) % 4]
        return float(np.abs(probes * factored.solve(probes)).sum())

    def times_gram(self, vectors: Floats) -> Floats:
        """Return G V."""
        product = self.gram[0, :, None] * vectors
        for distance in (1, 2, 3):
            entries = self.gram[distance, :-distance, None]
            product[distance:] += entries * vectors[:-distance]
            product[:-distance] += entries * vectors[distance:]
        return product

    @cached_property
    def _flexibility(self) -> Floats:
        """Each cell's share of trace(S) - 1 at lam = 1, by the spline's equivalent kernel.

        The share is (weight * width^3 / lam)^(1/4) / sqrt(8), and the weight in a cell is about
        twice the diagonal of G.
        """
        diagonal, widths = self.gram[0], self.space.widths
        weight = np.abs(diagonal[1:-2] + diagonal[2:-1]) + 1e-9 * self._total / len(diagonal)
        return np.asarray(widths * np.sqrt(np.sqrt(weight / widths) / 8))

    def modes(self, lam: float, count: int) -> tuple[Floats, Floats, Nested | None]:
        """Return ``count`` leading eigenvectors U of the non-linear part, and their eigenvalues.

        U'GU = I. They are found in a coarser space, which comes third, whose cells are even on the
        scale where the smoother's width is.
        """
        cells = count + _SPARE_CELLS
        if self.space.size - cells <= _FEW_SPARED:
            return *self._all_modes(lam, count), None
        totals = np.append(0, np.minimum(self._flexibility, self.guess(cells) ** 0.25).cumsum())
        nearest = np.interp(np.linspace(0, totals[-1], cells + 1), totals, np.arange(len(totals)))
        knots = self.space.knots[np.unique(nearest.round().astype(int))]
        nested = Nested(SplineSpace(knots), self.space)
        whole = nested.refinement.T @ self.times_gram(nested.refinement)
        directions, shrinkage = SplineSystem.of_whole(nested.coarse, whole)._all_modes(lam, count)
        return nested.refinement @ directions, shrinkage, nested

    def _all_modes(self, lam: float, count: int) -> tuple[Floats, Floats]:
        """Smooth every B-spline, and take a Rayleigh-Ritz step among the results."""
        sums = self.times_gram(np.eye(self.space.size))
        smoothed = self.solve(self.factor(lam), sums)
        smoothed -= self.line[0].T @ (self.line[1] @ smoothed)  # what rounding left of the lines
        # With Y = A^-1 G V, Y'AY is Y'GV: the penalty itself is never needed.
        energy = smoothed.T @ sums
        order, factor = cholesky.pivoted_cholesky(energy, 1e-12 * energy.max())
        rank = factor.shape[1]
        smoothed = smoothed[:, order[:rank]] @ cholesky.inverse_factor(factor[:rank]).T
        shrinkage, vectors = np.linalg.eigh(smoothed.T @ sums @ smoothed)
        leading = np.flatnonzero(shrinkage > 1e-10 * shrinkage.max(initial=0))[::-1][:count]
        shrinkage = shrinkage[leading]
        directions = smoothed @ (vectors[:, leading] / np.sqrt(shrinkage))
        return directions, np.minimum(shrinkage, 1)


@dataclass(frozen=True, eq=False)
class SplineRemainder(Remainder):
    """A spline's own covariance, less ``leading`` @ ``leading``'."""

    system: SplineSystem
    lam: float
    leading: Floats

    @cached_property
    def _factored(self) -> Factored:
        return self.system.factor(self.lam)

    def _covariance(self) -> Floats:
        return self.times(np.eye(self.system.space.size))

    def times(self, vector: Floats) -> Floats:
        return self.system.solve(self._factored, vector) - self.leading @ (self.leading.T @ vector)

    @cached_property
    def band(self) -> Floats | None:
        if isinstance(self._factored, SaddlePoint):
            return None  # the lines may swamp the rest, and must never enter
        # Rounding in A falls mostly on the lines, so they are taken out as the factor sees them.
        size, line_sums = self.system.space.size, self.system.line[1]
        lines = self._factored.solve(line_sums.T)
        lines = cholesky.forward_solve(cholesky.cholesky(line_sums @ lines), lines.T)
        known, band = np.concatenate((lines.T, self.leading), axis=1), self._factored.band().copy()
        for distance in range(4):
            end = size - distance
            band[distance, :end] -= np.vecdot(known[:end], known[distance:])
        return band
