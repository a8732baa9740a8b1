"""Weighted polynomial fits around many targets at once.

At a target v with radius h, point i has the offset u = (x_i - v) / h and the weight w_i D(|u|).
With m(u) the monomials of u, the coefficients solve the normal equations

    (sum_i w_i D m m') b = sum_i w_i D m y_i.

Every local fit, loess included, takes its monomials and its solve from here. Only the rule for a
singular window differs. Points and targets are stored one predictor to a row, d x n.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.kernels import Kernel

# An eigenvalue of equilibrated normal equations below this is rounding error.
SINGULAR = 1e-13
# A column is aliased if those before it leave less than this share of its sum of squares.
ALIASED = 1e-10
# With this share left of every column, normal equations lose few digits.
WELL_POSED = 1e-5


@cache
def monomial_factors(dimensions: int, degree: int) -> tuple[tuple[int, ...], ...]:
    """List the predictors that each monomial multiplies: (), (0,), (1,), (0, 0), (0, 1), ..."""
    return tuple(
        factors
        for power in range(degree + 1)
        for factors in itertools.combinations_with_replacement(range(dimensions), power)
    )


@cache
def product_positions(dimensions: int, degree: int) -> Ints:
    """Find the product of each pair of monomials among those of twice the degree."""
    low, high = monomial_factors(dimensions, degree), monomial_factors(dimensions, 2 * degree)
    return np.array([[high.index(tuple(sorted(a + b))) for b in low] for a in low])


@cache
def _last_factors(dimensions: int, degree: int) -> list[tuple[int, int]]:
    """For each monomial but 1, find the earlier one and the predictor whose product it is."""
    listed = monomial_factors(dimensions, degree)
    return [(listed.index(factors[:-1]), factors[-1]) for factors in listed[1:]]


def monomials(
    offsets: Floats, degree: int, factor: Floats | float = 1.0, out: Floats | None = None
) -> Floats:
    """Return ``factor`` times each monomial of ``offsets``: d x ... gives p x ...."""
    steps = _last_factors(len(offsets), degree)
    result = np.empty((1 + len(steps), *offsets.shape[1:])) if out is None else out
    result[0] = factor
    for position, (earlier, axis) in enumerate(steps, 1):
        np.multiply(result[earlier], offsets[axis], out=result[position])
    return result


@cache
def _binomial_table(dimensions: int, degree: int) -> tuple[Floats, Ints]:
    """For each pair of monomials, the ways to take the first from the second, and what is left."""
    listed = monomial_factors(dimensions, degree)
    ways, rest = np.zeros((len(listed),) * 2), np.zeros((len(listed),) * 2, dtype=np.intp)
    for (i, part), (j, whole) in itertools.product(enumerate(listed), repeat=2):
        ways[i, j] = math.prod(math.comb(whole.count(a), part.count(a)) for a in set(part))
        if ways[i, j]:
            left = (a for a in sorted(set(whole)) for _ in range(whole.count(a) - part.count(a)))
            rest[i, j] = listed.index(tuple(left))
    return ways, rest


def recentring(centres: Floats, degree: int) -> Floats:
    """Return m x p x p maps from the coefficients of m(u - centre) to those of m(u)."""
    ways, rest = _binomial_table(len(centres), degree)
    return np.asarray(monomials(-centres, degree).T[:, rest] * ways)


def invert_in_order(gram: Floats, aliased: float = ALIASED) -> tuple[Floats, Ints]:
    """Return the inverse and the rank of a stack of X'X, leaving out aliased columns as lm does.

    Those get zeros, so that a polynomial which its window cannot determine loses its highest terms.
    """
    swept = gram.transpose(1, 2, 0).copy()  # so that each step works along the whole stack
    squares = np.abs(np.einsum("iim->im", swept))
    ranks = np.zeros(len(gram), dtype=np.intp)
    for k in range(len(swept)):
        kept = swept[k, k] > aliased * squares[k] + 1e-290
        reciprocal = kept / np.where(kept, swept[k, k], 1.0)
        scaled = swept[k] * reciprocal
        swept -= swept[k][:, None] * scaled
        swept[k] = swept[:, k] = scaled
        swept[k, k] = -reciprocal
        ranks += kept
    return -swept.transpose(2, 0, 1), ranks


def invert_least_norm(gram: Floats) -> tuple[Floats, Ints]:
    """Do as ``invert_in_order``, but by loess's rule for a singular X'X.

    Its inverse gives the solution of least norm for columns of unit length.
    """
    inverse, ranks = invert_in_order(gram, WELL_POSED)
    if (doubtful := ranks < gram.shape[1]).any():
        lengths, values, vectors = equilibrated_eigen(gram[doubtful])
        kept, scaled = values > 0, vectors / lengths[:, :, None]
        reciprocals = kept / np.where(kept, values, 1.0)
        inverse[doubtful] = (scaled * reciprocals[:, None]) @ scaled.swapaxes(1, 2)
        ranks[doubtful] = kept.sum(axis=1)
    return np.ascontiguousarray(inverse), ranks


def equilibrated_eigen(gram: Floats) -> tuple[Floats, Floats, Floats]:
    """Decompose one or a stack of X'X, after scaling the columns of X to unit length.

    Returns the lengths, the eigenvalues (zero where they are rounding error) and the eigenvectors.
    """
    lengths = np.sqrt(np.einsum("...ii->...i", gram))
    lengths[lengths == 0] = 1.0
    values, vectors = np.linalg.eigh(gram / lengths[..., :, None] / lengths[..., None, :])
    return lengths, values * (values > SINGULAR * values[..., -1:]), vectors


@dataclass
class Windows:
    """The kernel windows around some targets: all of a local fit that the weights do not change.

    The points are visited in blocks, each with only the targets that reach its bounding box. Any
    order of the points is right, but one that keeps neighbours together is much faster.

    Attributes
    ----------
    points, targets
        d x n and d x m, in coordinates in which distance is Euclidean.
    radii
        The positive bandwidth h of each target.
    memory
        How many numbers may be kept from one pass over the points for the next.
    """

    points: Floats
    targets: Floats
    radii: Floats
    degree: int
    kernel: Kernel
    memory: int = 0
    _blocks: list[tuple[slice, Ints]] = field(init=False, repr=False)
    _kept: dict[int, Floats] = field(init=False, repr=False, default_factory=dict)

    def __post_init__(self) -> None:
        width = min(max(len(self.radii), 16), 256)
        self._blocks = []
        for rows in row_blocks(self.points.shape[1], width, 32_000):
            block = self.points[:, rows]
            low, high = block.min(axis=1, keepdims=True), block.max(axis=1, keepdims=True)
            gaps = (self.targets - np.minimum(np.maximum(self.targets, low), high)) / self.radii
            self._blocks.append((rows, np.flatnonzero(_norm(gaps) <= self.kernel.support)))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": {}}

    def products(self, points: Floats, targets: Ints, degree: int) -> Floats:
        """Return D m(u) for ``points`` (d x ...) and the numbered ``targets``, which broadcast."""
        offsets = points - self.targets.take(targets, axis=1)
        offsets /= self.radii.take(targets)
        distances = offsets[0] if len(offsets) == 1 else _norm(offsets)
        return monomials(offsets, degree, self.kernel.profile(distances))

    def blocks(self, degree: int) -> Iterator[tuple[slice, Ints, Floats]]:
        """Yield points, the targets that reach them, and D m(u) as monomials x targets x points."""
        count = len(monomial_factors(len(self.points), degree))
        room = self.memory
        for rows, near in self._blocks:
            products = self._kept.get(rows.start)
            if products is None or len(products) < count:
                products = self.products(self.points[:, None, rows], near[:, None], degree)
                if products.size <= room:
                    self._kept[rows.start] = products
            room -= self._kept.get(rows.start, products).size
            yield rows, near, products[:count]

    def sums(self, values: Floats, degree: int) -> Floats:
        """Return sum_i values_i D m(u), as targets x monomials."""
        total = np.zeros((len(self.radii), len(monomial_factors(len(self.points), degree))))
        for rows, near, products in self.blocks(degree):
            total[near] += (products @ values[rows]).T
        return total

    def weighted(self, weights: Floats) -> "LocalFit":
        """Solve every target's normal equations for these weights of the points."""
        return self.solved(self.sums(weights, 2 * self.degree))

    def solved(self, moments: Floats) -> "LocalFit":
        """Solve them given the ``sums`` of the weights, at twice the degree."""
        dimensions = len(self.points)
        gram = moments[:, product_positions(dimensions, self.degree)]
        inverse, ranks = invert_least_norm(gram)
        powers = [len(factors) for factors in monomial_factors(dimensions, self.degree)]
        return LocalFit(self, inverse / (self.radii[:, None] ** powers)[:, :, None], ranks)


@dataclass(frozen=True)
class LocalFit:
    """The local polynomials at one set of weights, as a linear map of the weighted response.

    Attributes
    ----------
    inverse
        Targets x coefficients x monomials. It takes the right side of the normal equations to the
        coefficients of the monomials of x - v: the value first, then the gradient.
    ranks
        The rank of each target's normal equations; zero if its window is empty.
    """

    windows: Windows
    inverse: Floats
    ranks: Ints

    @property
    def singular(self) -> bool:
        """Whether some window has too few distinct points to determine its polynomial."""
        return bool((self.ranks < self.inverse.shape[2]).any())

    def coefficients(self, weighted_response: Floats) -> Floats:
        """Return targets x coefficients for the response y, given as w * y."""
        sums = self.windows.sums(weighted_response, self.windows.degree)
        return (self.inverse @ sums[:, :, None])[:, :, 0]

    def operator_blocks(self) -> Iterator[tuple[slice, Ints, Floats]]:
        """Yield points, targets, and the map of w * y as targets x coefficients x points."""
        for rows, near, products in self.windows.blocks(self.windows.degree):
            yield rows, near, self.inverse[near] @ products.swapaxes(0, 1)

    def operator(self, points: Floats) -> Floats:
        """Return the map of w * y at any ``points``, as targets x coefficients x points."""
        everywhere = np.arange(len(self.inverse))[:, None]
        products = self.windows.products(points[:, None], everywhere, self.windows.degree)
        return self.inverse @ products.swapaxes(0, 1)


def _norm(offsets: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("d...,d...->...", offsets, offsets)))
