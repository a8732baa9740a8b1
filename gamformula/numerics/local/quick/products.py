"""The moments of windows among scattered rows in the Euclidean norm, by matrix products.

Nearby targets share a box and its monomials. One product gives their squared distances from the
rows, a few passes turn those into kernel weights, and a second product gives the sums.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gamformula.numerics.arrays import Bools, Floats, Ints, row_blocks
from gamformula.numerics.local.polynomials import monomials
from gamformula.numerics.local.quick.sums import Channels, Moments
from gamformula.numerics.local.space import ScatteredRows
from gamformula.numerics.local.windows import REACH, Width

Digits: TypeAlias = type[np.floating[Any]]

# The kernel must not jump, or the rounding of a distance could move a row across its edge.
CONTINUOUS = ("tricube", "epanechnikov", "gaussian")
# The most targets in a group, if they lie close together and if they do not.
_GROUP = (200, 100)
# The bytes of kernel weights, the monomials and the moments that are held at a time.
_TILE, _STRIP, _BATCH = 300_000, 1_000_000, 30_000
# Every row that is summed may be given this weight in error, as those past a Gaussian's end are.
_FLOOR = 2e-14


def product_moments(
    rows: ScatteredRows, channels: Channels, width: Width, x: Floats, radii: Floats, dtype: Digits
) -> Iterator[Moments]:
    """Yield the moments of the windows that have any width, summed in the precision ``dtype``."""
    usable = np.flatnonzero(radii > 0)
    places, batch = rows.place(x[:, usable]), []
    summer = _Summer(rows.places.T.copy(), rows.points, channels, width.kernel.name, dtype)
    for group, near in rows.groups(places, radii[usable], width, _GROUP):
        which = usable[group]
        with np.errstate(all="ignore"):  # an overflow spoils the noise too, so the fit is refused
            batch += summer.moments(which, x[:, which], places[group].T, radii[which], near)
        if sum(each.sums[0].size for each in batch) > _BATCH:
            yield Moments.joined(batch)
            batch = []
    if batch:
        yield Moments.joined(batch)


@dataclass(frozen=True)
class _Summer:
    """The rows, as they are placed for distances and as they are given, and what to sum."""

    places: Floats
    points: Floats
    channels: Channels
    kernel: str
    dtype: Digits

    def moments(self, which: Ints, x: Floats, v: Floats, h: Floats, near: Ints) -> list[Moments]:
        """Sum over the ``near`` rows for the targets x, which are placed at v."""
        middle, scale = (v.max(axis=1, keepdims=True) + v.min(axis=1, keepdims=True)) / 2, h.max()
        v, h, p = (v - middle) / scale, h / scale, (self.places.take(near, axis=1) - middle) / scale
        reached = _reached(v, h * REACH if self.kernel == "gaussian" else h, p)
        if not len(near := near.compress(reached)):
            return []
        # The squares of u are the products of (-2 v, v'v, 1) / h^2 and (p, 1, p'p).
        left = (np.vstack([-2 * v, _squares(v), np.ones(len(h))]) / h**2).T.astype(self.dtype)
        right: NDArray[Any] = np.ones((len(p) + 2, len(near)), self.dtype)
        right[:-2] = p.compress(reached, axis=1)
        right[-1] = _squares(right[:-2])
        t, values = self.points.take(near, axis=1), self.channels.values.take(near, axis=1)
        low, high = t.min(axis=1, keepdims=True), t.max(axis=1, keepdims=True)
        centre, halves = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
        t = ((t - centre) / halves).astype(self.dtype)
        # A channel is summed less a multiple of the first, so that its level costs no digits.
        levels = np.append(0.0, values[1:].sum(axis=1) / values[0].sum())
        values -= levels[:, None] * values[0]
        sizes = np.abs(values).sum(axis=1, keepdims=True).clip(1e-300)
        sums, squared, weights = self._sums(left, right, t, (values / sizes).astype(self.dtype))
        for each in (sums, squared):
            each *= sizes[: len(each), None]
            each += levels[: len(each), None, None] * each[:1]
        # Near its edge the tricube is out by about the error of u^2 times D^(2/3).
        power = 0 if self.kernel == "epanechnikov" else 2 / 3
        noise = sizes * (np.finfo(self.dtype).eps / 2 * weights**power + _FLOOR) * (1 + left[:, -2])
        return [
            Moments(which, sums, squared, noise, (x - centre) / halves, halves.repeat(len(h), 1))
        ]

    def _sums(
        self, left: Floats, right: Floats, t: Floats, values: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the moments with D and with D^2, and sum_i |values_i| D for each channel."""
        channels, counts = self.channels, self.channels.counts(len(t))
        starts = np.cumsum([0, *counts])
        total = np.zeros((len(left), starts[-1] + len(counts)))
        second = np.zeros((len(left), starts[channels.squared]))
        for strip in row_blocks(t.shape[1], total.shape[1], _STRIP):
            own = values[:, strip]
            columns = np.empty((total.shape[1], own.shape[1]), self.dtype)
            for k, order in enumerate(channels.orders):
                monomials(t[:, strip], order, own[k], columns[starts[k] : starts[k + 1]])
            np.abs(own, out=columns[starts[-1] :])
            for tile in row_blocks(own.shape[1], len(left) * t.itemsize, _TILE):
                weights = _weights(left @ right[:, strip][:, tile], self.kernel)
                total += weights @ columns[:, tile].T
                if channels.squared:
                    second += np.square(weights, out=weights) @ columns[: second.shape[1], tile].T
        wanted = np.arange(counts[0]) < np.array(counts)[:, None]
        sums, squared = np.zeros((2, *wanted.shape, len(left)))
        sums[wanted] = total.T[: starts[-1]]
        squared[: channels.squared][wanted[: channels.squared]] = second.T
        return sums, squared[: channels.squared], total.T[starts[-1] :]


def _squares(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("dn,dn->n", vectors, vectors))


def _reached(v: Floats, reach: Floats, p: Floats) -> Bools:
    """Mark the rows p that may be within reach of some target v, whose box is centred on zero.

    For any g, |p - v|^2 - reach^2 = p'p - 2 (p - g)'v + (v'v - reach^2 - 2 g'v). The g that nearly
    levels the last term gives a close bound even in a tail, where the reach grows as v moves away.
    """
    rest, centred = _squares(v) - reach**2, v - v.mean(axis=1, keepdims=True)
    g = centred @ rest / (2 * np.vecdot(centred, centred) + 1e-9)
    bounds = 2 * v.max(axis=1) @ np.abs(p - g[:, None]) - (rest - 2 * g @ v).min()
    return np.asarray(_squares(p) <= bounds)


def _weights(squares: Floats, kernel: str) -> Floats:
    """Turn u^2 into D(u) / D(0), in place and with no more roots than the kernel needs."""
    if kernel == "gaussian":
        squares.clip(0, REACH**2, out=squares)
        squares *= -0.5
        return np.exp(squares, out=squares)
    squares.clip(0, 1, out=squares)
    if kernel == "epanechnikov":
        return np.subtract(1, squares, out=squares)
    rest = np.sqrt(squares)
    rest *= squares
    np.subtract(1, rest, out=rest)
    np.square(rest, out=squares)
    squares *= rest
    return squares
