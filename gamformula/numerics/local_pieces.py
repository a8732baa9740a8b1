"""Interpolate a local fit between a few exact ones, wherever that is seen to be accurate.

The targets are cut into pieces: boxes no wider than a bandwidth. On each, the fit is made at
Chebyshev points and expanded in Chebyshev polynomials. If the last coefficients are not negligible,
the piece is halved; targets that end up in small pieces are fitted one by one.

A nearest-neighbour bandwidth h(x) is jagged, but the fit is smooth in x and h separately. So it is
also expanded in the departure of h from its trend across the piece.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from gamformula.numerics.arrays import Bools, Floats, Ints, row_blocks
from gamformula.numerics.local_fit import monomials

# The last coefficients may reach this share of the spread of an estimate, or of a variance.
# The less smooth the kernel, the more they understate the error. The uniform kernel's fit jumps.
TOLERANCES = {"gaussian": 2e-5, "tricube": 2e-5, "epanechnikov": 2e-6}
_ALONG = -np.cos(np.pi * np.arange(9) / 8)
_ACROSS = np.array([-1.0, 0.0, 1.0])
_TO_POWERS = np.linalg.inv(np.vander(_ALONG, increasing=True))
# At a kink the terms fall slowly, and two can be small by chance; so two more count a little.
_TO_LAST_TERMS = np.linalg.inv(chebyshev.chebvander(_ALONG, len(_ALONG) - 1))[-4:]
_TO_LAST_TERMS *= np.array([[1 / 16], [1 / 4], [1], [1]])
_ACROSS_TO_POWERS = np.linalg.inv(np.vander(_ACROSS, increasing=True))


@dataclass(frozen=True)
class Estimates:
    """The results of local fits at m targets, with r coefficients each.

    Attributes
    ----------
    values
        m x r.
    matrices
        m x k x r x r. As far as asked for: the inverse information, and the covariance.
    flags
        Bits that say what was unusual about each window.
    """

    values: Floats
    matrices: Floats
    flags: Ints

    @classmethod
    def blank(cls, count: int, size: int, matrices: int) -> "Estimates":
        """Make room for ``count`` targets."""
        shapes = (count, size), (count, matrices, size, size)
        return cls(np.empty(shapes[0]), np.empty(shapes[1]), np.zeros(count, dtype=np.int8))

    def take(self, targets: Ints) -> "Estimates":
        """Return the results at some targets."""
        values, matrices = self.values.take(targets, axis=0), self.matrices.take(targets, axis=0)
        return Estimates(values, matrices, self.flags.take(targets))

    def put(self, targets: Ints, other: "Estimates") -> None:
        """Store the results at some targets."""
        self.values[targets], self.matrices[targets] = other.values, other.matrices
        self.flags[targets] = other.flags


@dataclass(frozen=True)
class Accuracy:
    """When a piece may be interpolated.

    Its last terms must be within ``tolerance`` of the spread of the estimates, which counts as no
    more than ``largest``. Its exact fits must share their flags, and have none but ``calm``.
    """

    tolerance: float
    largest: float
    calm: int

    def met(
        self, exact: Estimates, shape: tuple[int, ...], spread: Floats | float, sizes: Ints
    ) -> Bools:
        """Mark the good pieces, given the fits at their nodes: pieces x across x along.

        In a piece of few targets (``sizes``) a single row makes a kink, which the nodes can miss.
        """
        flags, values = exact.flags.reshape(shape[0], -1), exact.values.reshape(*shape, -1)
        good = (flags == flags[:, :1]).all(axis=1) & (flags[:, 0] & ~self.calm == 0)
        caution = np.minimum(sizes / 500, 1.0)[:, None]
        rounding = 1e-13 * np.abs(values).max(axis=(1, 2))
        allowed = self.tolerance * np.minimum(spread, self.largest) * caution + rounding
        good &= (_last_terms(values) <= allowed).all(axis=1)
        if exact.matrices.size:
            roots = np.sqrt(np.abs(np.einsum("mkii->mki", exact.matrices)))
            scales = (
                (roots[..., :, None] * roots[..., None, :]).reshape(*shape, -1).min(axis=(1, 2))
            )
            errors = _last_terms(exact.matrices.reshape(*shape, -1))
            good &= (errors <= 5 * self.tolerance * scales).all(axis=1)
        return np.asarray(good)


@cache
def _tensor(dimensions: int) -> Floats:
    """Return the nodes of the cube from -1 to 1, dimensions x nodes."""
    return np.reshape(np.meshgrid(*[_ALONG] * dimensions, indexing="ij"), (dimensions, -1))


class _Piece:
    """Some targets (d x m), with their bandwidths and their box. On a line they are sorted."""

    def __init__(self, rows: Ints | slice, x: Floats, radii: Floats) -> None:
        self.rows, self.x, self.radii = rows, x, radii
        low, high = (x[:, 0], x[:, -1]) if len(x) == 1 else (x.min(axis=1), x.max(axis=1))
        self.low, self.sides = low, high - low

    def halves(self, scales: Floats) -> list["_Piece"]:
        axis = (self.sides * scales).argmax()
        x, middle = self.x[axis], self.low[axis] + self.sides[axis] / 2
        if isinstance(self.rows, slice):
            start, cut = self.rows.start, max(int(x.searchsorted(middle)), 1)
            ends = ((0, cut), (cut, len(x)))
            return [
                _Piece(slice(start + a, start + b), self.x[:, a:b], self.radii[a:b])
                for a, b in ends
            ]
        lower = (x < middle) | (x == self.low[axis])
        return [
            _Piece(self.rows[half], self.x.compress(half, axis=1), self.radii[half])
            for half in (lower, ~lower)
        ]

    def nodes(self, across: Floats) -> Floats:
        """Return x and h as (d + 1) x across x along, and find the targets' places among them."""
        cube, sides = _tensor(len(self.x)), self.sides[:, None]
        self._along = self.x - self.low[:, None]
        self._along *= 2 / np.where(sides > 0, sides, 1.0)
        self._along -= 1
        nodes = np.empty((len(cube) + 1, len(across), cube.shape[1]))
        nodes[:-1], nodes[-1] = (self.low[:, None] + sides * (cube + 1) / 2)[:, None], self.radii[0]
        if len(across) > 1:
            degree = len(cube) + 1  # of the trend in h
            terms, some = (
                monomials(self._along, degree),
                slice(None, None, len(self.radii) // 200 + 1),
            )
            trend = np.linalg.lstsq(terms[:, some].T, self.radii[some], rcond=1e-4)[0]
            self._across = self.radii - trend @ terms
            largest = max(self._across.max(), -self._across.min(), 1e-9 * self.radii[0])
            self._across /= largest
            bandwidths = trend @ monomials(cube, degree) + largest * across[:, None]
            nodes[-1] = np.maximum(bandwidths, self.radii.min() / 2)
        return nodes

    def expand(self, table: Floats) -> Floats:
        """Evaluate at the targets the polynomial through ``table``, across x along x columns."""
        (dimensions, count), (layers, _, columns) = self.x.shape, table.shape
        if layers > 1:
            table = (_ACROSS_TO_POWERS @ table.reshape(layers, -1)).reshape(table.shape)
        powers = table.swapaxes(1, 2)
        for axis in range(dimensions):
            powers = _TO_POWERS @ powers.reshape(-1, len(_ALONG), len(_ALONG) ** axis)
        powers, found = powers.reshape(-1, len(_ALONG)), np.empty((count, columns))
        for rows in row_blocks(count, max(len(powers), len(_ALONG)), 60_000):
            last, *others = (monomials(u[None, rows], len(_ALONG) - 1) for u in self._along[::-1])
            terms = powers @ last
            for each in others:
                terms = np.einsum("kpm,pm->km", terms.reshape(-1, *each.shape), each)
            terms = terms.reshape(layers, columns, -1)
            if layers > 1:
                terms[0] += self._across[rows] * (terms[1] + self._across[rows] * terms[2])
            found[rows] = terms[0].T
        return found


def interpolate(
    fit: Callable[[Floats, Floats], Estimates],
    x: Floats,
    radii: Floats,
    scales: Floats,
    into: Estimates,
    accuracy: Accuracy,
) -> None:
    """Fill ``into`` with ``fit(x, radii)``. A step of 1 along each axis is ``scales`` long."""
    across = _ACROSS if radii.min() < radii.max() else np.zeros(1)
    fewest = 2 * len(_ALONG) ** len(x) * len(across)
    pending, spread = np.ones(len(radii), dtype=bool), None
    pieces = [_Piece(slice(0, len(radii)) if len(x) == 1 else np.arange(len(radii)), x, radii)]
    while pieces := _narrow(pieces, scales, fewest):
        nodes = np.stack([piece.nodes(across) for piece in pieces], axis=1)
        exact, shape = fit(nodes[:-1].reshape(len(x), -1), nodes[-1].ravel()), nodes.shape[1:]
        if spread is None and not exact.flags.all():
            low, high = np.quantile(exact.values[exact.flags == 0], [0.1, 0.9], axis=0)
            spread = high - low
        sizes = np.array([len(piece.radii) for piece in pieces])
        good = accuracy.met(exact, shape, 0.0 if spread is None else spread, sizes)
        for number in np.flatnonzero(good):
            piece = pieces[number]
            for known, wanted in ((exact.values, into.values), (exact.matrices, into.matrices)):
                if known.size:
                    table = known.reshape(*shape, -1)[number]
                    wanted.reshape(len(radii), -1)[piece.rows] = piece.expand(table)
            into.flags[piece.rows] = exact.flags.reshape(shape)[number, 0, 0]
            pending[piece.rows] = False
        pieces = [half for bad in np.flatnonzero(~good) for half in pieces[bad].halves(scales)]
    if len(rest := np.flatnonzero(pending)):
        into.put(rest, fit(x[:, rest], radii[rest]))


def _narrow(pieces: list[_Piece], scales: Floats, fewest: int) -> list[_Piece]:
    """Halve pieces until none is wider than h, and drop the small ones."""
    narrow = []
    while pieces:
        piece = pieces.pop()
        if len(piece.radii) < fewest or not (width := (piece.sides * scales).max()):
            continue
        if width > piece.radii.min():
            pieces += piece.halves(scales)
        else:
            narrow.append(piece)
    return narrow


def _last_terms(table: Floats) -> Floats:
    """Estimate the error of pieces x across x along x columns, as pieces x columns."""
    (count, layers, nodes, columns), error, after = table.shape, np.zeros(1), 1
    while after < nodes:
        last = np.abs(_TO_LAST_TERMS @ table.reshape(-1, len(_ALONG), after * columns)).sum(axis=1)
        error, after = error + last.reshape(count, -1, columns).max(axis=1), after * len(_ALONG)
    if layers > 1:
        error += np.abs(table[:, 0] - 2 * table[:, 1] + table[:, 2]).max(axis=1) / 4
    return error
