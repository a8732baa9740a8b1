"""Interpolate a local curve between a few exact ones, wherever that is seen to be accurate.

The targets are cut into pieces no wider than a bandwidth. On each, the fit is made at
Chebyshev points and expanded in Chebyshev polynomials. If the last coefficients are not negligible,
the piece is halved; targets that end up in small pieces are fitted one by one.

A nearest-neighbour bandwidth h(x) is jagged, but the fit is smooth in x and h separately. So it is
also expanded in the departure of h from its trend across the piece.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.local.polynomials import monomials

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
        """Make room for ``count`` targets, which have the value NaN until they are fitted."""
        values, flags = np.full((count, size), np.nan), np.zeros(count, dtype=np.int8)
        return cls(values, np.zeros((count, matrices, size, size)), flags)

    @property
    def unfitted(self) -> Ints:
        """The targets that have no value yet."""
        return np.flatnonzero(np.isnan(self.values[:, 0]))

    def spread(self) -> Floats | None:
        """Return the range of the middle 80% of each value in the plain windows, if any."""
        plain = np.sort(self.values[(self.flags == 0) & ~np.isnan(self.values[:, 0])], axis=0)
        trim = len(plain) // 10
        return np.asarray(plain[-1 - trim] - plain[trim]) if len(plain) else None

    def columns(self) -> Floats:
        """Lay the values and the matrices side by side."""
        return np.concatenate([self.values, self.matrices.reshape(len(self.flags), -1)], axis=1)

    def put_columns(self, targets: Ints | slice, columns: Floats) -> None:
        """Store results that are laid out as by ``columns``."""
        size = self.values.shape[1]
        self.values[targets] = columns[:, :size]
        self.matrices[targets] = columns[:, size:].reshape(len(columns), *self.matrices.shape[1:])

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
    """When fits may be interpolated.

    An error must be within ``tolerance`` of the spread of the estimates, which counts as no more
    than ``largest``; if the accuracy ``is_joint``, of the widest spread. The exact fits must share
    their flags, and have none but ``calm``.
    """

    tolerance: float
    largest: float
    calm: int
    is_joint: bool = False

    def allowed(self, exact: Estimates, spread: Floats | None) -> Floats:
        """Return the error that each of the ``columns`` may have; NaN for other flags."""
        scale = 0.0 if spread is None else np.minimum(spread, self.largest)
        scale = np.max(scale) if self.is_joint else scale
        roots = np.sqrt(np.abs(np.einsum("mkii->mki", exact.matrices)))
        allowed = Estimates(
            self.tolerance * scale + 1e-12 * np.abs(exact.values),
            5 * self.tolerance * roots[..., :, None] * roots[..., None, :],
            exact.flags,
        ).columns()
        allowed[exact.flags & ~self.calm != 0] = np.nan
        return allowed


class _Piece:
    """The targets ``rows`` of some that are sorted, with their bandwidths."""

    def __init__(self, rows: slice, x: Floats, radii: Floats) -> None:
        self.rows, self.x, self.radii, self.side = rows, x, radii, x[-1] - x[0]

    def halves(self) -> list["_Piece"]:
        start, cut = self.rows.start, max(int(self.x.searchsorted(self.x[0] + self.side / 2)), 1)
        return [
            _Piece(slice(start + a, start + b), self.x[a:b], self.radii[a:b])
            for a, b in ((0, cut), (cut, len(self.x)))
        ]

    def nodes(self, across: Floats) -> Floats:
        """Return x and h as 2 x across x along, and find the targets' places among them."""
        self._along = self.x - self.x[0]
        self._along *= 2 / self.side
        self._along -= 1
        nodes = np.empty((2, len(across), len(_ALONG)))
        nodes[0], nodes[1] = self.x[0] + self.side * (_ALONG + 1) / 2, self.radii[0]
        if len(across) > 1:
            terms, some = monomials(self._along[None], 2), slice(None, None, len(self.x) // 200 + 1)
            trend = np.linalg.lstsq(terms[:, some].T, self.radii[some], rcond=1e-4)[0]
            self._across = self.radii - trend @ terms
            largest = max(self._across.max(), -self._across.min(), 1e-9 * self.radii[0])
            self._across /= largest
            bandwidths = trend @ monomials(_ALONG[None], 2) + largest * across[:, None]
            nodes[1] = np.maximum(bandwidths, self.radii.min() / 2)
        return nodes

    def expand(self, table: Floats) -> Floats:
        """Evaluate at the targets the polynomial through ``table``, across x along x columns."""
        layers, _, columns = table.shape
        if layers > 1:
            table = (_ACROSS_TO_POWERS @ table.reshape(layers, -1)).reshape(table.shape)
        powers = (_TO_POWERS @ table).swapaxes(1, 2).reshape(-1, len(_ALONG))
        found = np.empty((len(self.x), columns))
        for rows in row_blocks(len(found), max(powers.shape), 60_000):
            terms = powers @ monomials(self._along[None, rows], len(_ALONG) - 1)
            terms = terms.reshape(layers, columns, -1)
            if layers > 1:
                terms[0] += self._across[rows] * (terms[1] + self._across[rows] * terms[2])
            found[rows] = terms[0].T
        return found


def interpolate(
    fit: Callable[[Floats, Floats], Estimates],
    x: Floats,
    radii: Floats,
    scale: float,
    into: Estimates,
    accuracy: Accuracy,
) -> None:
    """Fill what can be of ``into`` with ``fit(x, radii)``. A step of 1 in x is ``scale`` long."""
    across = _ACROSS if radii.min() < radii.max() else np.zeros(1)
    pieces, spread = [_Piece(slice(0, len(x)), x, radii)], None
    while pieces := _narrow(pieces, scale, fewest := 2 * len(_ALONG) * len(across)):
        nodes = np.stack([piece.nodes(across) for piece in pieces], axis=1)
        exact, shape = fit(nodes[0].reshape(1, -1), nodes[1].ravel()), nodes.shape[1:]
        spread = exact.spread() if spread is None else spread
        table, flags = exact.columns().reshape(*shape, -1), exact.flags.reshape(len(pieces), -1)
        allowed = accuracy.allowed(exact, spread).reshape(table.shape).min(axis=(1, 2))
        # In a piece of few targets a single row makes a kink, which the nodes can miss.
        counts, errors = np.array([[len(each.x)] for each in pieces]), _last_terms(table)
        allowed[:, : exact.values.shape[1]] *= np.minimum(counts / 500, 1.0)
        good = (errors <= allowed).all(axis=1) & (flags == flags[:, :1]).all(axis=1)
        for number in np.flatnonzero(good):
            piece = pieces[number]
            into.put_columns(piece.rows, piece.expand(table[number]))
            into.flags[piece.rows] = flags[number, 0]
        # At a kink a halving gains a factor of about 4, and a small piece has few halvings left.
        hopeless = (counts < 16 * fewest) & (errors > allowed * (counts / fewest) ** 2)
        again = np.flatnonzero(~good & ~hopeless.any(axis=1))
        pieces = [half for number in again for half in pieces[number].halves()]


def _narrow(pieces: list[_Piece], scale: float, fewest: int) -> list[_Piece]:
    """Halve pieces until none is wider than h, and drop the small ones."""
    narrow = []
    while pieces:
        if len((piece := pieces.pop()).x) < fewest:
            continue
        if piece.side * scale > piece.radii.min():
            pieces += piece.halves()
        else:
            narrow.append(piece)
    return narrow


def _last_terms(table: Floats) -> Floats:
    """Estimate the error of pieces x across x along x columns, as pieces x columns."""
    error = np.abs(_TO_LAST_TERMS @ table).sum(axis=2).max(axis=1)
    if table.shape[1] > 1:
        error += np.abs(table[:, 0] - 2 * table[:, 1] + table[:, 2]).max(axis=1) / 4
    return np.asarray(error)
