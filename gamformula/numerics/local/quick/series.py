"""The moments of all windows on a line, in a time that does not depend on their length.

Nearby targets share a box, with the coordinate t. On each side of a target, a compact kernel is a
polynomial in t, so its moments follow from running sums of the powers of t. The Gaussian is one
Gaussian for the whole box times a power series in t, if its bandwidth is fixed.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.local.polynomials import monomials
from gamformula.numerics.local.quick.sums import GAUSSIAN_BOX, ROUNDING, Channels, Moments
from gamformula.numerics.local.windows import Width

# Boxes are worked on together until they have about this many rows and targets.
_BLOCK = 10_000
# Setting up costs as much as going through so many pairs of a target and a row; and so does a row.
_SETUP, _PER_ROW = 25_000, 3
# In a box two bandwidths wide, the rest of the Gaussian's series is below this at every row.
_GAUSSIAN_TERMS, _GAUSSIAN_ERROR = 24, 1e-13
_FACTORIALS = np.arange(_GAUSSIAN_TERMS).clip(1).cumprod(dtype=float)[:, None]
_RUN = 16
_BEFORE = np.triu(np.ones((_RUN, _RUN)), 1)


@dataclass(frozen=True)
class _Boxes:
    """Some boxes, whose rows lie end to end, and their targets.

    Attributes
    ----------
    t, starts
        The position of each row in its box, and the first row of each box.
    counts
        The number of targets in each box.
    places, scales
        Each target's t, and the bandwidths in a unit of t.
    bounds
        The first row of each window, the first from its target on, and the first beyond itself.
    """

    t: Floats
    starts: Ints
    counts: Ints
    places: Floats
    scales: Floats
    bounds: Ints

    def sums(
        self, values: Floats, orders: Sequence[int], polynomial: tuple[float, ...], power: int
    ) -> tuple[Floats, Floats]:
        """Return each channel's moments under a power of the kernel, and their noise."""
        sums = np.zeros((len(values), orders[0] + 1, len(self.places)))
        wanted = [each[: order + 1] for each, order in zip(sums, orders, strict=False)]
        if polynomial:
            return sums, self._compact(values, _shift_table(polynomial, power), wanted)
        return sums, self._gaussian(values, power * GAUSSIAN_BOX**2, wanted)

    def _compact(self, values: Floats, table: Floats, wanted: list[Floats]) -> Floats:
        terms, lines = table.shape[1], np.array([[-self.places * self.scales, self.scales]])
        shifts, scales = monomials(lines, terms - 1).swapaxes(0, 1)
        coefficients = table @ shifts
        coefficients *= scales
        padded = np.zeros((1 + len(values), (len(self.t) // _RUN + 1) * _RUN))
        padded[0, : len(self.t)], padded[1:, : len(self.t)] = self.t, values
        for each, moments in zip(padded[1:], wanted, strict=True):
            powers = monomials(padded[:1], terms + len(moments) - 2, each)
            running = _sums_before(powers, self.bounds)
            _combine(coefficients, running[:, 1:] - running[:, :-1], moments)
        sizes = _sums_before(np.abs(padded[1:]), self.bounds[2])
        return np.asarray(sizes * (ROUNDING * np.abs(coefficients[1]).sum(axis=0)))

    def _gaussian(self, values: Floats, precision: float, wanted: list[Floats]) -> Floats:
        slopes = precision * self.places
        series = monomials(slopes[None], _GAUSSIAN_TERMS - 1, np.exp(-slopes * self.places / 2))
        series /= _FACTORIALS
        for each, moments in zip(values * np.exp(-precision / 2 * self.t**2), wanted, strict=True):
            powers = monomials(self.t[None], _GAUSSIAN_TERMS + len(moments) - 2, each)
            totals = np.add.reduceat(powers, self.starts, axis=1).repeat(self.counts, axis=1)
            _combine(series[None], totals[:, None], moments)
        sizes = np.add.reduceat(np.abs(values), self.starts, axis=1)
        return np.asarray(_GAUSSIAN_ERROR * sizes.repeat(self.counts, axis=1))


def line_moments(
    x: Floats, channels: Channels, targets: Floats, radii: Floats, width: Width, longest: float
) -> Iterator[Moments]:
    """Yield the moments at sorted targets whose windows hold from two to ``longest`` of ``x``.

    Nothing is yielded if it would be quicker to go through the windows' rows.
    """
    polynomial, (values, orders, squared) = width.kernel.polynomial, channels
    if len(x) * len(targets) < _SETUP:
        return
    sample = _window_ends(x, targets[::64], radii[::64], width)
    if (sample[2] - sample[0]).min() > longest:
        return
    ends = _window_ends(x, targets, radii, width)
    varied = x.take(ends[0], mode="clip") < x.take(ends[2] - 1, mode="clip")
    if not len(usable := np.flatnonzero(varied & (ends[2] - ends[0] <= longest))):
        return
    v, h, ends = targets.take(usable), radii.take(usable), ends.take(usable, axis=1)
    # The higher the powers, the more a wide box costs in digits.
    low_order = orders[0] <= 2
    side = (
        (1.0 if low_order else 0.75) if polynomial else (2.0 if low_order and not squared else 1.0)
    )
    edges = _box_edges(v, h * side)
    heads, counts = edges[:-1], edges[1:] - edges[:-1]
    low, high = np.minimum.reduceat(ends[0], heads), np.maximum.reduceat(ends[2], heads)
    if (ends[2] - ends[0]).sum() < _SETUP + _PER_ROW * (3 if squared else 1) * (high - low).sum():
        return
    if polynomial:
        centres, halves = (x[high - 1] + x[low]) / 2, (x[high - 1] - x[low]) / 2
        h = width.edge(h)
    else:
        centres, halves = (v[heads] + v[edges[1:] - 1]) / 2, GAUSSIAN_BOX * h[heads]
    cuts = _changes((high - low + 2 * counts).cumsum() // _BLOCK)
    for first, last in itertools.pairwise(cuts):
        some, part = slice(first, last), slice(edges[first], edges[last])
        lengths, half = high[some] - low[some], halves[some].repeat(counts[some])
        starts = lengths.cumsum() - lengths
        rows = np.arange(starts[-1] + lengths[-1]) + (low[some] - starts).repeat(lengths)
        t = (x.take(rows) - centres[some].repeat(lengths)) / halves[some].repeat(lengths)
        places = (v[part] - centres[some].repeat(counts[some])) / half
        bounds = ends[:, part] + (starts - low[some]).repeat(counts[some])
        boxes = _Boxes(t, starts, counts[some], places, half / h[part], bounds)
        inside = values.take(rows, axis=1)
        sums, noise = boxes.sums(inside, orders, polynomial, 1)
        squares = sums[:0]
        if squared:
            squares, more = boxes.sums(inside[:squared], orders, polynomial, 2)
            noise[:squared] += more
        yield Moments(usable[part], sums, squares, noise, places[None], half[None])


def _window_ends(x: Floats, targets: Floats, radii: Floats, width: Width) -> Ints:
    reach = width.reach(radii, 0 * radii)
    first, middle = x.searchsorted([targets - reach, targets])
    return np.array([first, middle, x.searchsorted(targets + reach, "right")])


def _box_edges(targets: Floats, sides: Floats) -> Ints:
    """Split sorted targets into boxes about as wide as their ``sides``."""
    steps = np.zeros(len(targets))
    steps[1:] = (targets[1:] - targets[:-1]) / np.minimum(sides[1:], sides[:-1])
    return _changes(steps.clip(0.0, 2.0).cumsum().astype(np.intp))


def _changes(labels: Ints) -> Ints:
    """Return the start of each run of one label, and the end of the last."""
    marks = np.ones(len(labels) + 1, dtype=bool)
    marks[1:-1] = labels[1:] != labels[:-1]
    return np.flatnonzero(marks)


@cache
def _shift_table(polynomial: tuple[float, ...], power: int) -> Floats:
    """Map the powers of a to the coefficients in s of D(|s + a|)^power, left and right of -a."""
    right = np.polynomial.polynomial.polypow(polynomial, power)
    table = np.zeros((2, len(right), len(right)))
    for n, coefficient in enumerate(right):
        for k in range(n + 1):
            table[:, k, n - k] = coefficient * math.comb(n, k) * np.array([(-1) ** n, 1])
    return table


def _sums_before(terms: Floats, positions: Ints) -> Floats:
    """Sum each line of ``terms`` up to some positions. By runs, this is quicker than cumsum."""
    runs = terms.reshape(-1, _RUN)
    within = runs @ _BEFORE
    totals = (within[:, -1] + runs[:, -1]).reshape(len(terms), -1)
    found = within.reshape(terms.shape).take(positions, axis=1)
    found += (totals.cumsum(axis=1) - totals).take(positions // _RUN, axis=1)
    return np.asarray(found)


def _combine(coefficients: Floats, powers: Floats, moments: Floats) -> None:
    """Make moment j the sum of coefficients[side, k] powers[j + k, side]."""
    for j, moment in enumerate(moments):
        np.einsum("skm,ksm->m", coefficients, powers[j : j + coefficients.shape[1]], out=moment)
