"""The matrix L that takes a response to the value and gradient at each vertex.

The local fits give L = K W, where W holds the weights. With the interpolation H, loess is the
smoother S = H L.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.local.polynomials import LocalFit, Windows


@dataclass(frozen=True)
class VertexOperator:
    """K, whose column for row i belongs to the point ``positions[i]`` of the local fits."""

    fit: LocalFit
    positions: Ints

    @classmethod
    def of(cls, windows: Windows, positions: Ints, weights: Floats) -> "VertexOperator":
        """Solve the local fits for the weights of the rows."""
        return cls(value_and_gradient(windows.weighted(_by_point(positions, weights))), positions)

    @property
    def size(self) -> int:
        """The number of rows of K."""
        return int(self.fit.inverse.shape[0] * self.fit.inverse.shape[1])

    def dot(self, values: Floats) -> Floats:
        """Return K v; for v = w * y these are the values and gradients that fit y."""
        return self.fit.coefficients(_by_point(self.positions, values)).ravel()

    def columns(self, rows: Ints | slice) -> Floats:
        """Return some columns of K."""
        points = self.fit.windows.points.take(self.positions[rows], axis=1)
        return self.fit.operator(points).reshape(self.size, -1)

    def blocks(self) -> Iterator[tuple[slice, Ints, Floats]]:
        """Yield a slice of the points, the rows of K that are not zero there, and that block."""
        numbers = np.arange(self.size).reshape(self.fit.inverse.shape[:2])
        for points, near, block in self.fit.operator_blocks():
            yield points, numbers[near].ravel(), block.reshape(-1, block.shape[2])

    def gram(self, diagonal: Floats) -> Floats:
        """Return K diag(``diagonal``) K'."""
        summed = _by_point(self.positions, diagonal)
        total = np.zeros((self.size, self.size))
        for points, rows, block in self.blocks():
            if 4 * len(rows) < self.size:
                total[rows[:, None], rows] += (block * summed[points]) @ block.T
            else:  # multiplying some zeros is faster than picking out so many entries
                padded = np.zeros((self.size, block.shape[1]))
                padded[rows] = block
                total += (padded * summed[points]) @ padded.T
        return total

    def diagonal(self, interpolation: sparse.csr_array) -> Floats:
        """Return the diagonal of H K, from only the vertices that H uses for each row."""
        windows, starts = self.fit.windows, interpolation.indptr
        inverse = self.fit.inverse.reshape(self.size, -1).T
        count = len(self.positions)
        result = np.empty(count)
        for rows in row_blocks(count, interpolation.nnz // count, 20_000):
            entries = slice(starts[rows.start], starts[rows.stop])
            columns = interpolation.indices[entries].astype(np.intp)
            points = windows.points.take(self.positions[rows], axis=1)
            points = points.repeat(np.diff(starts[rows.start : rows.stop + 1]), axis=1)
            products = windows.products(points, columns // (len(points) + 1), windows.degree)
            shares = np.einsum("pe,pe->e", inverse.take(columns, axis=1), products)
            shares *= interpolation.data[entries]
            result[rows] = np.add.reduceat(shares, starts[rows] - entries.start)
        return result


def value_and_gradient(solved: LocalFit) -> LocalFit:
    """Keep the two parts of each local polynomial that count. A constant has no gradient."""
    count, _, monomials = solved.inverse.shape
    inverse = np.zeros((count, len(solved.windows.points) + 1, monomials))
    inverse[:, : solved.inverse.shape[1]] = solved.inverse[:, : inverse.shape[1]]
    return LocalFit(solved.windows, inverse, solved.ranks)


def _by_point(positions: Ints, values: Floats) -> Floats:
    """Sum the rows' values at each point."""
    return np.asarray(np.bincount(positions, values), dtype=float)
