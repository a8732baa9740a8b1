"""A stand-alone smoothing spline on a few hundred knots at most, at many ``lam`` at once."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.banded import ENTRIES, FIRST, SECOND, TIMES
from gamformula.numerics.basis import sparse_rows
from gamformula.numerics.splines.alone.pool import Pool, Scores
from gamformula.numerics.splines.alone.search import Errors, PooledSpline, power_derivatives
from gamformula.numerics.splines.factors import Factored, inverse_band
from gamformula.numerics.splines.space import SplineSpace, spread_knots
from gamformula.numerics.splines.system import SplineSystem

_FOUR = np.arange(4)
_LEAST_SLACK = 1e-12
_MOST_MAGNIFIED = 1e10
# A factor by reflections keeps four digits while the sum of A[i, i] Z[i, i] is below this.
_MOST_REFLECTED = 1e18
_CHUNK = 16
_ROWS = np.arange(_CHUNK)[:, None]
_COLUMNS = _ROWS + _FOUR
_CACHED = 70_000  # entries in a block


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
        lasts = np.concatenate((firsts[1:], [distinct])) - 1
        places = np.arange((lasts - firsts).max() + 1)
        self._used = places <= (lasts - firsts)[:, None]
        self._widths = np.concatenate((space.widths, space.widths[-1:]))
        self._splines = np.minimum(np.arange(count), count - 2)[:, None] + _FOUR

        # Each cell's four B-splines, and then y; and the weighted cross-products of the five.
        self._columns, self._weights = np.empty((count, 5, len(places))), np.empty(self._used.shape)
        products = np.empty((count, 4, 5))
        for cells in row_blocks(count, 4 * len(places), _CACHED):
            ranks = np.minimum(firsts[cells, None] + places, lasts[cells, None])
            powers, columns = np.ones((4, *ranks.shape)), self._columns[cells]
            powers[1] = (pool.x.take(ranks) - self.knots[cells, None]) / self._widths[cells, None]
            powers[2] = powers[1] * powers[1]
            powers[3] = powers[2] * powers[1]
            np.matmul(space.pieces[cells].mT, powers.swapaxes(0, 1), out=columns[:, :4])
            columns[:, 4] = pool.y.take(ranks)
            self._weights[cells] = pool.weights.take(ranks) * self._used[cells]
            products[cells] = (columns[:, :4] * self._weights[cells, None]) @ columns.mT
        self._sums = np.asarray(np.bincount(self._splines.ravel(), products[..., 4].ravel()), float)
        self._system = SplineSystem.of(space, products[..., :4])

    @property
    def equations(self) -> SplineSystem:
        return self._system

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.pool, self._weights.ravel())

    @property
    def least_lam(self) -> float:
        return self.equations.guess(len(self.knots)) / 30

    def keeps_digits(self, state: Factored) -> bool:
        """Tell whether six digits of the fit survive the rounding in G = B'WB."""
        return self._system.magnification(state) < _MOST_MAGNIFIED

    def solutions(self, lams: Floats) -> tuple[Floats, Floats]:
        """Return t and the band of Z, the inverse of A = G + lam P, as lam x i x d."""
        system, size = self._system, self._space.size
        gram_root, failed = lapack.dpbtrf(system.gram, lower=1)
        coefficients, bands = np.empty((len(lams), size)), np.full((len(lams), size, 4), np.nan)
        if not failed:
            # The factors lie end to end, as one band.
            factors = _reflect(gram_root.T, self._space.penalty_root.T, lams).reshape(-1, 4).T
            coefficients.ravel()[:] = lapack.dpbtrs(
                factors, np.tile(self._sums, len(lams)), lower=1
            )[0]
            bands = inverse_band(factors).T.reshape(bands.shape)
        diagonals = system.gram[0] + np.outer(lams, self._space.penalty[0])
        for fit in np.flatnonzero(~(np.abs(diagonals * bands[..., 0]).sum(1) < _MOST_REFLECTED)):
            factored = system.factor(float(lams[fit]))
            coefficients[fit], bands[fit] = factored.solve(self._sums), factored.band().T
        return coefficients, bands

    def errors(self, lams: Floats) -> Iterator[Errors]:
        coefficients, bands = self.solutions(lams)
        count, width = self._used.shape
        of_columns = np.ones((count, len(lams), 5))
        of_columns[..., :4] = -coefficients.take(self._splines, axis=1).swapaxes(0, 1)
        inverse = bands.reshape(len(lams), -1).take(4 * self._splines[:, :1] + ENTRIES, axis=1)
        for cells in row_blocks(count, len(lams) * width, _CACHED):
            for part in row_blocks(width, len(lams), _CACHED):  # more than one only for one cell
                columns, weights = self._columns[cells, :, part], self._weights[cells, None, part]
                products = columns.take(FIRST, axis=1)
                products *= (columns * weights).take(SECOND, axis=1)
                errors, slack = np.empty((2, len(lams), len(columns), columns.shape[2]))
                np.matmul(of_columns[cells], columns, out=errors.swapaxes(0, 1))
                of_products = (inverse[:, cells] * TIMES).swapaxes(0, 1)
                np.matmul(of_products, products, out=slack.swapaxes(0, 1))
                np.subtract(1, slack, out=slack).clip(_LEAST_SLACK, np.inf, out=slack)
                first = cells.start * width + part.start
                yield first, errors.reshape(len(lams), -1), slack.reshape(len(lams), -1)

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
        coefficients = state.solve(self._sums).take(self._splines)
        return np.asarray(np.einsum("kps,ks->pk", self._taylor, coefficients))

    def _covariances(self, state: Factored, order: int) -> Floats:
        """Return the 4 x 4 block of Z for each cell."""
        rows, columns = self._splines[:, :, None], self._splines[:, None]
        if order == 0:
            return np.asarray(state.band()[np.abs(rows - columns), np.minimum(rows, columns)])
        # A derivative is a difference, in which the rounding errors of a whole column cancel.
        line, identity = self._system.line[0], np.eye(self._space.size)
        return np.asarray((self._system.solve(state, identity) + line.T @ line)[rows, columns])

    def variance(self, state: Factored, x: Floats, order: int) -> Floats:
        blocks = self._covariances(state, order).reshape(-1, 4)
        places, variance = np.arange(len(blocks)).reshape(-1, 4), np.empty(len(x))
        for block in row_blocks(len(x), 16):
            cells = self._space.cells(x[block])
            powers = power_derivatives(x[block] - self.knots.take(cells), order)
            powers[x[block] < self.knots[0], 2:] = 0
            own = places.take(cells, axis=0)
            basis = sparse_rows(own, powers, len(blocks)) @ self._taylor.reshape(-1, 4)
            variance[block] = (basis * (sparse_rows(own, basis, len(blocks)) @ blocks)) @ np.ones(4)
        return variance


def _reflect(gram_root: Floats, penalty_root: Floats, lams: Floats) -> Floats:
    """Return the factors of A without forming it, which saves half of the digits that it loses.

    With G = C'C and P = E'E, the factor is the R of the QR decomposition of the rows of C and of
    sqrt(lam) E. It is found a chunk of columns at a time; each leaves three rows to the next.
    """
    size = len(gram_root)
    chunks = -(-size // _CHUNK)
    roots = np.zeros((2, chunks * _CHUNK, 4))
    roots[0, :size], roots[1, : size - 2] = gram_root, penalty_root
    dense = np.zeros((2, chunks, _CHUNK, _CHUNK + 3))
    dense[..., _ROWS, _COLUMNS] = roots.reshape(2, chunks, _CHUNK, 4)
    rows = np.zeros((len(lams), 3 + 2 * _CHUNK, _CHUNK + 3))
    factors, scales = np.empty((len(lams), chunks, _CHUNK, 4)), np.sqrt(lams)[:, None, None]
    for chunk in range(chunks):
        rows[:, 3::2], rows[:, 4::2] = dense[0, chunk], scales * dense[1, chunk]
        triangles = np.asarray(np.linalg.qr(rows, mode="r"))
        factors[:, chunk] = triangles[:, _ROWS, _COLUMNS]
        rows[:, :3, :3] = triangles[:, _CHUNK:, _CHUNK:]
    return factors.reshape(len(lams), -1, 4)[:, :size]
