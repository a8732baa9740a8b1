"""A small summary of a variable's distribution, which can be merged with those of other rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.marginal import Marginal
from gamformula.numerics.ties import distinct_values

# No more values than this are made to stand for the rows.
_MOST_VALUES = 2**19 + 1


def scrambled(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return a number for each, whose order has nothing to do with theirs."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0xD6E8FEB86659FD93)
    return bits ^ (bits >> np.uint64(32))


def hashes(values: Floats) -> NDArray[np.uint64]:
    """Return a number that looks random for each value, and is the same for equal values."""
    return scrambled((values + 0.0).view(np.uint64))


def least(keys: NDArray[np.uint64], count: int) -> Ints:
    """Return the positions of the ``count`` least keys and of any that tie with them, in order."""
    if len(keys) <= count:
        return np.arange(len(keys))
    return np.flatnonzero(keys <= np.partition(keys, count - 1)[count - 1])


@dataclass(frozen=True, eq=False)
class Sketch(Marginal):
    """The exact counts of up to ``room`` distinct values, and beyond that close quantiles.

    Attributes
    ----------
    points, below, up_to
        Values that occur, with the number of rows below each, and at or below it. The rows between
        two points are taken to be evenly spread. Points lie closest in the tails.
    drawn, repeats
        The distinct values with the least hashes, and how many rows have each. They are a random
        sample of the distinct values.
    moments
        The mean, and the sum of squares about it.

    Examples
    --------
    >>> halves = np.arange(100_001.0)[::2], np.arange(100_001.0)[1::2]
    >>> sketch = Sketch.merged([Sketch.of(half, 1000) for half in halves])
    >>> sketch.size, round(np.quantile(sketch.values, 0.25))
    (100001, 25000)
    """

    room: int
    points: Floats
    below: Floats
    up_to: Floats
    drawn: Floats
    repeats: Floats
    moments: tuple[float, float]

    @classmethod
    def of(cls, x: Floats, room: int) -> "Sketch":
        """Summarise one or more values."""
        ordered, whole = np.sort(x), Marginal(x)
        edges = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1], [True])))
        points, ranks = ordered[edges[:-1]], edges.astype(float)
        counts, moments = np.diff(ranks), (whole.mean, whole.squares)
        return cls(room, points, ranks[:-1], ranks[1:], points, counts, moments)._trimmed()

    @classmethod
    def merged(cls, sketches: Sequence["Sketch"]) -> "Sketch":
        """Summarise the rows of several sketches together."""
        points = np.unique(np.concatenate([each.points for each in sketches]))
        below, up_to = np.sum([each._ranks(points) for each in sketches], axis=0)
        drawn, places = np.unique(
            np.concatenate([each.drawn for each in sketches]), return_inverse=True
        )
        repeats = np.bincount(places, np.concatenate([each.repeats for each in sketches]))
        sizes, means, squares = np.array([(each.size, *each.moments) for each in sketches]).T
        mean = float(means[0] + sizes @ (means - means[0]) / sizes.sum())
        moments = mean, float(squares.sum() + sizes @ (means - mean) ** 2)
        room = sketches[0].room
        return cls(room, points, below, up_to, drawn, repeats.astype(float), moments)._trimmed()

    def _ranks(self, at: Floats) -> tuple[Floats, Floats]:
        """Return the number of rows below each value, and at or below it."""
        passed = np.append(0.0, self.up_to)[self.points.searchsorted(at)]
        gaps = np.append(0.0, self.below[1:] - self.up_to[:-1]).cumsum()
        within = (
            np.interp(at, self.points, gaps) - np.append(0.0, gaps)[self.points.searchsorted(at)]
        )
        below, own = passed + within, np.zeros(len(at))
        own[at.searchsorted(self.points)] = self.up_to - self.below
        return below, below + own

    def _trimmed(self) -> "Sketch":
        kept = np.arange(len(self.points))
        if len(kept) > self.room:
            ranks = (1 - np.cos(np.linspace(0, np.pi, self.room))) / 2 * self.up_to[-1]
            # A value that many rows share may well stand apart, so its neighbours are kept too.
            heavy = np.flatnonzero(self.up_to - self.below > 4 * self.up_to[-1] / self.room)
            near = np.concatenate((heavy - 1, heavy + 1)).clip(0, len(kept) - 1)
            kept = np.union1d(self.up_to.searchsorted(ranks), near)
        drawn = least(hashes(self.drawn), self.room)
        ranked = self.points[kept], self.below[kept], self.up_to[kept]
        return Sketch(self.room, *ranked, self.drawn[drawn], self.repeats[drawn], self.moments)

    @property
    def size(self) -> int:  # type: ignore[override]
        return round(float(self.up_to[-1]))

    @property
    def values(self) -> Floats:  # type: ignore[override]
        ranks = np.linspace(0, self.size - 1, min(self.size, _MOST_VALUES))
        ends = np.column_stack((self.below, self.up_to - 1)).ravel()
        values = np.interp(ranks, np.maximum.accumulate(ends), self.points.repeat(2))
        values[[0, -1]] = self.points[[0, -1]]
        return np.asarray(values)

    @property
    def mean(self) -> float:
        return self.moments[0]

    @property
    def squares(self) -> float:
        return self.moments[1]

    @property
    def seen(self) -> Floats:
        return self.points

    def distinct(self) -> tuple[Floats, int]:
        if self.repeats.sum() == self.size:
            return Marginal(self.points).distinct()
        # Quantiles of the rows are far more exact than a sample, if ties hardly bear on them.
        if np.mean(self.repeats > 1) < 0.02:
            distinct = distinct_values(values := self.values)
            return distinct, round(len(distinct) * self.size / len(values))
        count = (len(self.drawn) - 1) * 2.0**64 / float(hashes(self.drawn).max())
        return distinct_values(np.append(self.drawn, self.points[[0, -1]])), round(count)
