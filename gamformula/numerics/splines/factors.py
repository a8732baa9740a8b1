"""Factorisations of a smoothing spline's matrix A = G + lam P, with its trace.

G = B'WB and P are bands: entry [d, i] is the matrix's [i + d, i]. A Cholesky factor serves most
data. But P = E'E grows with the inverse cube of the knot spacing, and where spacings span orders of
magnitude, adding it to G loses every digit of G. The equivalent saddle-point system

    [ G            sqrt(lam) E' ] [t]   [b]
    [ sqrt(lam) E  -I           ] [v] = [0]

does not, and is banded once t and v are interleaved.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from gamformula.numerics.arrays import Floats, Ints

# Rounding in A changes the trace by at most the sum of A[i, i] Z[i, i], for Z = A^-1, times 1e-16.
_TRUSTED = 1e9
# Z[i, i + d] depends on Z[i + k, i + d], for k = 1, 2, 3: this many unknowns further on.
_REACH = np.array([[1, 2, 3], [3, 4, 5], [3, 6, 7], [3, 6, 9]])
_TAKAHASHI = np.eye(10)[_REACH].transpose(1, 0, 2).reshape(3, 40)
_BAND = 6
_DIAGONAL = 2 * _BAND
_COMPLEX_STEP = 1e-30


@dataclass(frozen=True, eq=False)
class AtLam:
    """Work done at one ``lam``, and the trace of the smoother less that of its line."""

    lam: float
    df: float


class Factored(AtLam, ABC):
    """A, ready for solving."""

    @abstractmethod
    def solve(self, right: Floats) -> Floats:
        """Return A^-1 b, for a vector or a matrix b."""

    @abstractmethod
    def band(self) -> Floats:
        """Return the band of A^-1."""


def factorise(gram: Floats, penalty: Floats, root: Floats, lam: float) -> Factored:
    """Factorise A in the quickest way that keeps its digits; ``root`` is E."""
    matrix = gram + lam * penalty
    factor, failed = lapack.dpbtrf(matrix, lower=True)
    if not failed:
        band = inverse_band(factor)
        diagonal = band[0]
        if 0 < matrix[0].dot(diagonal) < _TRUSTED:
            trace = 2 * np.vdot(gram.T, band.T) - gram[0].dot(diagonal)
            return _Cholesky(lam, min(max(float(trace) - 2, 0.0), len(diagonal) - 2), factor, band)
    return SaddlePoint.of(gram, root, lam)


def inverse_band(factor: Floats) -> Floats:
    """Return the band of Z = A^-1 from that of A's Cholesky factor.

    With A = L D L', the band follows from L'Z = D^-1 L^-1 (Takahashi's equations), which is itself
    one banded triangular system.
    """
    reciprocals = 1 / factor[0]
    system = (factor[1:] * reciprocals).T.dot(_TAKAHASHI).reshape(-1, 10)
    right = np.zeros(len(system))
    right[::4] = reciprocals * reciprocals
    solution = blas.dtbsv(9, system.T, right, lower=1, trans=1, diag=1, overwrite_x=1)
    return np.asarray(solution).reshape(-1, 4).T


@dataclass(frozen=True, eq=False)
class _Cholesky(Factored):
    factor: Floats
    inverse: Floats

    def solve(self, right: Floats) -> Floats:
        return np.asarray(lapack.dpbtrs(self.factor, right, True)[0])

    def band(self) -> Floats:
        return self.inverse


@dataclass(frozen=True, eq=False)
class SaddlePoint(Factored):
    """The LU factors of the saddle-point system, with G divided by ``unit``."""

    lu: Floats
    pivots: Ints
    unit: float

    @classmethod
    def of(cls, gram: Floats, root: Floats, lam: float) -> "SaddlePoint":
        """Factorise, with t[i] at 2i and v[j] at 2j + 3.

        The derivative of the log determinant in the scale of the identity block is trace(S) - 2.
        A tiny imaginary step gives it to full precision from the same factorisation.
        """
        size = gram.shape[1]
        unit = float(gram[0].sum()) / size
        gram, root = gram / unit, root * np.sqrt(lam / unit)
        band = np.zeros((3 * _BAND + 1, 2 * size), complex, order="F")
        band[_DIAGONAL::2, ::2] = gram
        for distance in (1, 2, 3):
            band[_DIAGONAL - 2 * distance, 2 * distance :: 2] = gram[distance, :-distance]
        band[_DIAGONAL, 1::2] = -1
        band[_DIAGONAL - 3 : _DIAGONAL + 4 : 2, 3:-1:2] = root
        for a, entries in enumerate(root):
            row = band[_DIAGONAL + 3 - 2 * a, 2 * a :: 2]
            row[: len(entries)] = entries[: len(row)]
        band[_DIAGONAL, 3:-1:2] = -1 - _COMPLEX_STEP * 1j
        lu, pivots, _ = lapack.zgbtrf(band, _BAND, _BAND, overwrite_ab=True)
        diagonal = lu[_DIAGONAL]
        pivoted = diagonal[diagonal.real != 0]
        df = float((pivoted.imag / pivoted.real).sum()) / _COMPLEX_STEP
        return cls(lam, min(max(df, 0.0), size - 2), np.asfortranarray(lu.real), pivots, unit)

    def solve(self, right: Floats) -> Floats:
        padded = np.zeros((2 * len(right), *right.shape[1:]), order="F")
        padded[::2] = right
        # scipy renumbers the pivots in place, which read-only memory and other threads cannot bear.
        pivots = self.pivots.copy()
        solution, _ = lapack.dgbtrs(self.lu, _BAND, _BAND, padded, pivots, overwrite_b=True)
        return np.asarray(solution[::2] / self.unit)

    def band(self) -> Floats:
        columns = np.arange(len(self.pivots) // 2)
        inverse = self.solve(np.eye(len(columns)))
        # The rounding errors of a column cancel in b'Zb only if both triangles count.
        inverse = np.pad((inverse + inverse.T) / 2, ((0, 3), (0, 0)))
        return np.asarray(inverse[columns + np.arange(4)[:, None], columns])
