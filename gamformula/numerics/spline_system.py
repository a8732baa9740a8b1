"""The equations (G + lam P) t = b of a smoothing spline, solved without forming P.

P = E'E grows with the inverse cube of the knot spacing. Where spacings span orders of magnitude,
adding it to G = B'WB loses every digit of G. The equivalent system

    [ G            sqrt(lam) E' ] [t]   [b]
    [ sqrt(lam) E  -I           ] [v] = [0]

does not, and is banded once t and v are interleaved.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from scipy.linalg import blas, lapack

from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.smoother import Remainder
from gamformula.numerics.spline_space import SplineSpace

_BAND = 6
_DIAGONAL = 2 * _BAND
_COMPLEX_STEP = 1e-30


@dataclass(frozen=True, eq=False)
class AtLam:
    """Work done at one ``lam``, and the trace of the smoother less that of its line."""

    lam: float
    df: float


@dataclass(frozen=True, eq=False)
class Factored(AtLam):
    """The LU factors."""

    lu: Floats
    pivots: Ints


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

        log(df / (largest - df)) is nearly linear in log(lam), with slope -1 at both ends.
        """

        def odds(value: float) -> float:
            return float(np.log(max(value, 1e-300) / max(largest - value, 1e-12)))

        df = min(max(df, 1e-9), largest - 1e-7)
        target, slope = odds(df), -min(1.0, 0.27 + 0.27 / df + 0.7 * (df / largest) ** 3)
        low, high = -np.inf, np.inf
        at, best = float(np.log(start)), self.factor(start)
        for _ in range(60):
            if abs(best.df - df) < 1e-6 * min(1.0, 100 * df) or high - low < 1e-9:
                break
            miss = odds(best.df) - target
            low, high = (at, high) if miss > 0 else (low, at)
            step = min(max(-miss / slope, -12.0), 12.0)
            if not low < at + step < high:
                step = (low + high) / 2 - at
            at += step
            best = self.factor(float(np.exp(at)))
            slope = min((odds(best.df) - target - miss) / step, -1e-3)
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

    @cached_property
    def _unit(self) -> float:
        return float(self.gram[0].sum()) / self.space.size

    @cached_property
    def _template(self) -> Floats:
        """The system without E, in LAPACK's layout: t[i] is at 2i, and v[j] at 2j + 3."""
        band = np.zeros((3 * _BAND + 1, 2 * self.space.size), order="F")
        gram = self.gram / self._unit
        band[_DIAGONAL::2, ::2] = gram
        for distance in (1, 2, 3):
            band[_DIAGONAL - 2 * distance, 2 * distance :: 2] = gram[distance, :-distance]
        band[_DIAGONAL, 1::2] = -1
        return band

    def factor(self, lam: float) -> Factored:
        """Factorise at ``lam``.

        The derivative of the log determinant in the scale of the identity block is trace(S) - 2.
        A tiny imaginary step gives it to full precision from the same factorisation.
        """
        band = self._template.astype(complex, order="F")
        root = self.space.penalty_root * np.sqrt(lam / self._unit)
        band[_DIAGONAL - 3 : _DIAGONAL + 4 : 2, 3:-1:2] = root
        for a, entries in enumerate(root):
            row = band[_DIAGONAL + 3 - 2 * a, 2 * a :: 2]
            row[: len(entries)] = entries[: len(row)]
        band[_DIAGONAL, 3:-1:2] = -1 - _COMPLEX_STEP * 1j
        lu, pivots, _ = lapack.zgbtrf(band, _BAND, _BAND, overwrite_ab=True)
        diagonal = lu[_DIAGONAL]
        df = float((diagonal.imag / diagonal.real).sum()) / _COMPLEX_STEP
        return Factored(
            lam, min(max(df, 0.0), self.space.size - 2), np.asfortranarray(lu.real), pivots
        )

    @cached_property
    def line(self) -> tuple[Floats, Floats]:
        """N and G N, where N (2 x k) spans the straight lines and N G N' = I."""
        constant, slope = np.ones(self.space.size), self.space.linear
        constant_sums = blas.dsbmv(3, 1.0, self.gram, constant, lower=1)
        total = constant_sums.sum()
        slope = slope - slope @ constant_sums / total
        slope_sums = blas.dsbmv(3, 1.0, self.gram, slope, lower=1)
        lengths = np.sqrt([[total], [slope @ slope_sums]])
        line, sums = np.array([[constant, slope], [constant_sums, slope_sums]]) / lengths
        return line, sums

    def solve(self, factored: Factored, sums: Floats) -> Floats:
        """Return the coefficients of the non-linear part from b = B'Wr, a vector or a matrix."""
        line, line_sums = self.line
        right = np.zeros((2 * len(sums), *sums.shape[1:]), order="F")
        right[::2] = sums - line_sums.T @ (line @ sums)
        solution, _ = lapack.dgbtrs(
            factored.lu, _BAND, _BAND, right, factored.pivots, overwrite_b=True
        )
        return np.asarray(solution[::2] / self._unit)

    def solve_many(self, lam: float, sums: Floats) -> Floats:
        """Do as ``solve`` for many columns, three times faster where G + lam P keeps its digits.

        That it does shows in its getting a straight line back.
        """
        line, line_sums = self.line
        factor, failed = lapack.dpbtrf(self.gram + lam * self.space.penalty, lower=True)
        if not failed:
            again = lapack.dpbtrs(factor, line_sums.T, lower=True)[0]
            if np.abs(line_sums @ again - np.eye(2)).max() < 1e-9:
                sums = sums - line_sums.T @ (line @ sums)
                return np.asarray(lapack.dpbtrs(factor, sums, lower=True)[0])
        return self.solve(self.factor(lam), sums)

    def _times_gram(self, vectors: Floats) -> Floats:
        product = self.gram[0, :, None] * vectors
        for distance in (1, 2, 3):
            entries = self.gram[distance, :-distance, None]
            product[distance:] += entries * vectors[:-distance]
            product[:-distance] += entries * vectors[distance:]
        return np.asarray(product)

    @cached_property
    def _flexibility(self) -> Floats:
        """Each cell's share of trace(S) - 1 at lam = 1, by the spline's equivalent kernel.

        The share is (weight * width^3 / lam)^(1/4) / sqrt(8), and the weight in a cell is about
        twice the diagonal of G.
        """
        weight = np.abs(self.gram[0, 1:-2] + self.gram[0, 2:-1]) + 1e-9 * self._unit
        return np.asarray(weight**0.25 * self.space.widths**0.75 / np.sqrt(8))

    def modes(self, lam: float, count: int) -> tuple[Floats, Floats]:
        """Return the ``count`` leading eigenvectors U of the non-linear part, and its eigenvalues.

        U'GU = I. Cosines on the scale where the smoother's width is even are close to the
        eigenvectors; smoothing them and a Rayleigh-Ritz step do the rest.
        """
        size = self.space.size
        if count + 12 >= size:
            directions = np.eye(size)
        else:
            shares = np.minimum(self._flexibility, self.guess(count) ** 0.25)
            position = np.concatenate(((0, shares[0] / 3), shares[:-1].cumsum(), (0, 0)))
            position[-2:] = shares.sum() - shares[-1] / 3, shares.sum()
            directions = np.cos(np.outer(position / position[-1], np.pi * np.arange(1, count + 2)))
        sums = self._times_gram(directions)
        smoothed = self.solve_many(lam, sums)
        # With Y = A^-1 G V, Y'AY is Y'GV: the penalty itself is never needed.
        energy = smoothed.T @ sums
        values, vectors = np.linalg.eigh(energy)
        keep = values > 1e-12 * values[-1]
        smoothed = smoothed @ (vectors[:, keep] / np.sqrt(values[keep]))
        shrinkage, vectors = np.linalg.eigh(smoothed.T @ self._times_gram(smoothed))
        leading = np.flatnonzero(shrinkage > 1e-10 * shrinkage[-1])[::-1][:count]
        shrinkage = shrinkage[leading]
        directions = smoothed @ (vectors[:, leading] / np.sqrt(shrinkage))
        return directions, np.minimum(shrinkage, 1)


@dataclass(frozen=True, eq=False)
class SplineRemainder(Remainder):
    """A spline's own covariance, less ``leading`` @ ``leading``'."""

    system: SplineSystem
    lam: float
    leading: Floats

    def _covariance(self) -> Floats:
        whole = self.system.solve_many(self.lam, np.eye(self.system.space.size))
        return whole - self.leading @ self.leading.T
