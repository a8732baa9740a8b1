"""Interpolate a local fit between a few exact ones, wherever that is seen to be accurate.

Sorted targets are cut into pieces no wider than a bandwidth. On each, the fit is made at Chebyshev
points and expanded in Chebyshev polynomials. If the last coefficients are not negligible, the
piece is halved; targets that end up in small pieces are fitted one by one.

A nearest-neighbour bandwidth h(x) is jagged, but the fit is smooth in x and h separately. So it is
also expanded in the departure of h from a straight line across the piece.
"""

from collections.abc import Callable
from dataclasses import dataclass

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
_TO_LAST_TERMS = np.linalg.inv(chebyshev.chebvander(_ALONG, len(_ALONG) - 1))[-2:]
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
        """Mark the good pieces, given the fits at their nodes, which are of this ``shape``.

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


def interpolate(
    fit: Callable[[Floats, Floats], Estimates],
    x: Floats,
    radii: Floats,
    into: Estimates,
    accuracy: Accuracy,
) -> None:
    """Fill ``into`` with ``fit(x, radii)`` for sorted x."""
    across = _ACROSS if radii.min() < radii.max() else np.zeros(1)
    fewest = 2 * len(_ALONG) * len(across)
    pending, spread = np.ones(len(x), dtype=bool), None
    pieces = _narrow(np.array([[0], [len(x)]]), x, radii, fewest)
    while pieces.size:
        nodes, bandwidths, departures = _nodes(pieces, x, radii, across)
        exact = fit(nodes.ravel(), bandwidths.ravel())
        flags = exact.flags.reshape(len(nodes), -1)
        if spread is None and not flags.all():
            low, high = np.quantile(exact.values[exact.flags == 0], [0.1, 0.9], axis=0)
            spread = high - low
        good = accuracy.met(
            exact, nodes.shape, 0.0 if spread is None else spread, pieces[1] - pieces[0]
        )
        for piece in np.flatnonzero(good):
            rows = slice(*pieces[:, piece])
            along = (2 * x[rows] - (x[rows][0] + x[rows][-1])) / (x[rows][-1] - x[rows][0])
            for known, wanted in ((exact.values, into.values), (exact.matrices, into.matrices)):
                if known.size:
                    table = known.reshape(*nodes.shape, -1)[piece]
                    _expand(table, along, departures[piece], wanted.reshape(len(x), -1)[rows])
            into.flags[rows], pending[rows] = flags[piece, 0], False
        pieces = _narrow(_halves(pieces[:, ~good], x), x, radii, fewest)
    if len(rest := np.flatnonzero(pending)):
        into.put(rest, fit(x[rest], radii[rest]))


def _halves(pieces: Ints, x: Floats) -> Ints:
    start, stop = pieces
    middle = np.maximum(x.searchsorted((x[start] + x[stop - 1]) / 2), start + 1)
    return np.array([np.append(start, middle), np.append(middle, stop)])


def _narrow(pieces: Ints, x: Floats, radii: Floats, fewest: int) -> Ints:
    """Halve pieces (starts and stops) until none is wider than h, and drop the small ones."""
    done = [pieces[:, :0]]
    while (pieces := pieces[:, pieces[1] - pieces[0] >= fewest]).size:
        first, last = pieces[0], pieces[1] - 1
        widths = x[last] - x[first]
        wide = widths > np.minimum(radii[first], radii[last])
        done.append(pieces[:, ~wide & (widths > 0)])
        pieces = _halves(pieces[:, wide], x)
    return np.concatenate(done, axis=1)


def _nodes(
    pieces: Ints, x: Floats, radii: Floats, across: Floats
) -> tuple[Floats, Floats, list[Floats | None]]:
    """Return x and h as pieces x across x along, and each target's place across its piece."""
    first, last = pieces[0], pieces[1] - 1
    shares = (_ALONG + 1) / 2 + np.zeros((len(across), 1))
    nodes, bandwidths = (
        each[first, None, None] + (each[last] - each[first])[:, None, None] * shares
        for each in (x, radii)
    )
    departures: list[Floats | None] = [None] * len(first)
    if len(across) > 1:
        for piece, (start, end) in enumerate(zip(first, last, strict=True)):
            slope = (radii[end] - radii[start]) / (x[end] - x[start])
            gaps = radii[start : end + 1] - radii[start] - slope * (x[start : end + 1] - x[start])
            largest = max(np.abs(gaps).max(), 1e-9 * radii[start])
            bandwidths[piece] += largest * across[:, None]
            departures[piece] = gaps / largest
    return nodes, bandwidths, departures


def _last_terms(table: Floats) -> Floats:
    error = np.abs(_TO_LAST_TERMS @ table).sum(axis=2).max(axis=1)
    if table.shape[1] > 1:
        error += np.abs(table[:, 0] - 2 * table[:, 1] + table[:, 2]).max(axis=1) / 4
    return np.asarray(error)


def _expand(table: Floats, along: Floats, across: Floats | None, out: Floats) -> None:
    """Evaluate the polynomial through ``table``, which is across x along x columns."""
    powers = _TO_POWERS @ table
    if across is not None:
        powers = np.tensordot(_ACROSS_TO_POWERS, powers, 1)
    for rows in row_blocks(len(along), len(_ALONG), 60_000):
        terms = powers.swapaxes(1, 2) @ monomials(along[None, rows], len(_ALONG) - 1)
        if across is not None:
            terms[0] += across[rows] * (terms[1] + across[rows] * terms[2])
        out[rows] = terms[0].T
