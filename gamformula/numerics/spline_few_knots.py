"""A stand-alone smoothing spline on a few hundred knots at most, at many ``lam`` at once."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from gamformula.numerics.arrays import Bools, Floats, row_blocks
from gamformula.numerics.spline_pool import Pool, Scores
from gamformula.numerics.spline_search import PooledSpline, power_derivatives
from gamformula.numerics.spline_space import SplineSpace, spread_knots
from gamformula.numerics.spline_system import Factored, SplineSystem

_FOUR = np.arange(4)
_FIRST, _SECOND = np.triu_indices(4)
# Z[i, i + d] depends on Z[i + k, i + d], for k = 1, 2, 3: this many unknowns further on.
_REACH = ((1, 2, 3), (3, 4, 5), (3, 6, 7), (3, 6, 9))
# Cholesky factors are trusted while the sum of A[i, i] Z[i, i], for Z = A^-1, is below this.
_TRUSTED = 1e12
_LEAST_SLACK = 1e-12


class FewKnots(PooledSpline[Factored]):
    """The spline on ``count`` knots that are spread evenly by rank.

    Every cell then holds the same number of distinct x, give or take one. With the short cells
    padded, each sum over x is one batched matrix product.
    """

    def __init__(self, pool: Pool, count: int) -> None:
        distinct = len(pool.x)
        firsts = pool.x.searchsorted(spread_knots(pool.x, count))
        self.pool, self.knots, self.enough_df = pool, pool.x[firsts], 0.9 * count
        self._space = space = SplineSpace(self.knots)
        sizes = np.concatenate((firsts[1:], [distinct])) - firsts
        self._used = np.arange(sizes.max()) < sizes[:, None]
        ranks = np.minimum(firsts[:, None] + np.arange(sizes.max()), (firsts + sizes - 1)[:, None])
        self._weights, self._y = pool.weights.take(ranks) * self._used, pool.y.take(ranks)
        self._widths = np.concatenate((space.widths, space.widths[-1:]))
        self._splines = np.minimum(np.arange(count), count - 2)[:, None] + _FOUR

        u = (pool.x.take(ranks) - self.knots[:, None]) / self._widths[:, None]
        square = u * u
        powers = np.stack((np.ones_like(u), u, square, square * u), axis=1)
        self._basis = space.pieces.transpose(0, 2, 1) @ powers
        weighted = self._basis * self._weights[:, None]
        self._system = SplineSystem.of(space, weighted @ self._basis.transpose(0, 2, 1))
        sums = weighted @ self._y[..., None]
        self._sums = np.bincount(self._splines.ravel(), sums.ravel()).astype(float)

    @property
    def equations(self) -> SplineSystem:
        return self._system

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.pool, np.flatnonzero(self._used), self._used.size)

    @property
    def least_lam(self) -> float:
        return self.equations.guess(len(self.knots)) / 30

    @cached_property
    def _products(self) -> Floats:
        """What multiplies each of a cell's ten entries of Z in the leverages."""
        products = np.empty((len(self.knots), len(_FIRST), self._used.shape[1]))
        for pair, (first, second) in enumerate(zip(_FIRST, _SECOND, strict=True)):
            if first == second:
                weighted = self._basis[:, first] * self._weights
            elif second == first + 1:
                weighted *= 2
            np.multiply(weighted, self._basis[:, second], out=products[:, pair])
        return products

    @cached_property
    def _penalty(self) -> Floats:
        """P = E'E, laid out as G is."""
        root, count = self._space.penalty_root, len(self.knots)
        penalty = np.zeros((4, count + 3))
        for first in range(4):
            penalty[: 4 - first, first : first + count] += root[first] * root[first:]
        return penalty[:, :-1]

    def errors(self, lams: Floats) -> tuple[Floats, Floats]:
        coefficients, bands, trusted = self.solve_quickly(lams)
        for fit in np.flatnonzero(~trusted):
            coefficients[fit], bands[fit] = self.solve_stably(float(lams[fit]))
        entries = 4 * self._splines[:, _FIRST] + _SECOND - _FIRST
        errors, slack = np.empty((2, len(lams), *self._used.shape))
        for values, columns, rows, out in (
            (coefficients, self._splines, self._basis, errors),
            (bands.reshape(len(lams), -1), entries, self._products, slack),
        ):
            np.matmul(values.take(columns, 1).swapaxes(0, 1), rows, out=out.swapaxes(0, 1))
        np.subtract(self._y, errors, out=errors)
        np.maximum(np.subtract(1, slack, out=slack), _LEAST_SLACK, out=slack)
        return errors.reshape(len(lams), -1), slack.reshape(len(lams), -1)

    def solve_quickly(self, lams: Floats) -> tuple[Floats, Floats, Bools]:
        """Return, for each ``lam``, the coefficients, Z[i, i + d] and whether to trust them.

        With A = G + lam P = L D L' and Z = A^-1, the band of Z follows from L'Z = D^-1 L^-1
        (Takahashi's equations), which is itself one banded triangular system. This is many
        times as fast as ``solve_stably``, but loses its digits if the knots are very uneven.
        """
        size = self._space.size
        factors = np.empty((len(lams), size, 4))
        factors[:] = self.equations.gram.T + lams[:, None, None] * self._penalty.T
        diagonals = factors[..., 0].copy()
        trusted = np.ones(len(lams), dtype=bool)
        for fit, matrix in enumerate(factors):
            if lapack.dpbtrf(matrix.T, lower=1, overwrite_ab=True)[1]:
                matrix[:], trusted[fit] = (1, 0, 0, 0), False
        stacked = factors.reshape(-1, 4)
        coefficients, _ = lapack.dpbtrs(stacked.T, np.tile(self._sums, len(lams)), lower=1)
        system, right = np.zeros((len(stacked), 4, 10)), np.zeros((len(stacked), 4))
        multipliers = stacked[:, 1:] / stacked[:, :1]
        for distance, reach in enumerate(_REACH):
            system[:, distance, reach] = multipliers
        right[:, 0] = 1 / stacked[:, 0] ** 2
        bands, _ = lapack.dtbtrs(
            system.reshape(-1, 10).T, right.reshape(-1, 1), uplo="L", trans="T", diag="U"
        )
        bands = bands.reshape(len(lams), size, 4)
        trusted &= np.abs(diagonals * bands[..., 0]).sum(axis=1) < _TRUSTED
        return coefficients.reshape(len(lams), size), bands, trusted

    def solve_stably(self, lam: float) -> tuple[Floats, Floats]:
        """Return the coefficients and Z[i, i + d], on any knots."""
        factored = self.equations.factor(lam)
        inverse = np.pad(self._inverse(factored), ((0, 0), (0, 3)))
        rows = np.arange(len(inverse))[:, None]
        return self.equations.solve(factored, self._sums), inverse[rows, rows + _FOUR]

    def _inverse(self, factored: Factored) -> Floats:
        line = self.equations.line[0]
        return self.equations.solve(factored, np.eye(self._space.size)) + line.T @ line

    @cached_property
    def _taylor(self) -> Floats:
        """The four B-splines right of each knot: knot x power of the distance x spline."""
        taylor = np.zeros((len(self.knots), 4, 4))
        taylor[:, 0] = self._space.pieces[:, 0]
        taylor[:, 1] = self._space.pieces[:, 1] / self._widths[:, None]
        # Differences of the pieces would lose the curvature in a narrow cell.
        halves = self._space.curvatures.T / 2
        taylor[:-1, 2, :3], taylor[:-1, 3, 1:] = halves[:-1], halves[1:]
        taylor[:-1, 3] = (taylor[:-1, 3] - taylor[:-1, 2]) / (3 * self._space.widths[:, None])
        return taylor

    def polynomials(self, state: Factored) -> Floats:
        coefficients = self.equations.solve(state, self._sums)[self._splines]
        return np.asarray(np.einsum("kps,ks->pk", self._taylor, coefficients))

    def variance(self, state: Factored, x: Floats, order: int) -> Floats:
        blocks = self._inverse(state)[self._splines[:, :, None], self._splines[:, None]]
        variance = np.empty(len(x))
        for block in row_blocks(len(x), 16):
            cells = self._space.cells(x[block])
            powers = power_derivatives(x[block] - self.knots[cells], order)
            powers[x[block] < self.knots[0], 2:] = 0
            basis = np.einsum("np,nps->ns", powers, self._taylor[cells])
            variance[block] = (np.einsum("ns,nst->nt", basis, blocks[cells]) * basis).sum(axis=1)
        return variance
