"""The rows of a one-predictor spline, pooled by distinct x, and their cross-validation scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics.arrays import Bools, Floats, Ints, row_blocks
from gamformula.numerics.ties import starts_group

# A row is isolated if its nearest neighbour is this many interquartile ranges away.
ISOLATION = 5.0
_ROUNDING = 1e-14
CRITERIA = ("loocv", "gcv")


def quartile_range(ordered: Floats) -> float:
    """Return about the distance between the quartiles of sorted values."""
    quarter = len(ordered) // 4
    return float(ordered[-1 - quarter] - ordered[quarter])


@dataclass(frozen=True, eq=False)
class Ties:
    """The ``order`` that sorts the rows, and where in it each distinct ``x`` starts."""

    order: Ints
    starts: Ints
    x: Floats

    @classmethod
    def of(cls, x: Floats) -> "Ties":
        """Group the rows by the package's tie rule."""
        order = x.argsort()
        ordered = x.take(order)
        starts = np.flatnonzero(starts_group(ordered))
        return cls(order, starts, ordered.take(starts))

    @cached_property
    def counts(self) -> Ints:
        """The number of rows at each distinct x."""
        return np.concatenate((self.starts[1:], [len(self.order)])) - self.starts

    def sums(self, ordered: Floats) -> Floats:
        """Add up the sorted rows' values at each distinct x."""
        if len(self.starts) == len(ordered):
            return ordered
        return np.add.reduceat(ordered, self.starts)

    def repeat(self, values: Floats) -> Floats:
        """Give each sorted row the value of its distinct x."""
        return values if len(values) == len(self.order) else values.repeat(self.counts)

    def spread(self, values: Floats) -> Floats:
        """Give each row, in its original place, the value of its distinct x."""
        spread = np.empty(len(self.order))
        spread[self.order] = self.repeat(values)
        return spread


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows in units that keep powers of x, y and the weights within floating point.

    The least-squares line is taken out of y: every spline reproduces it.

    Attributes
    ----------
    x, weights, y
        Each distinct x, the sum of its weights, and the weighted mean of its responses.
    row_weights, row_y
        The same for each row, sorted by x.
    x_unit, y_unit, weight_unit
        What the caller's numbers were divided by.
    center, level, slope
        The line, in the caller's units of y: level + slope (x - center).
    """

    ties: Ties
    x: Floats
    weights: Floats
    y: Floats
    row_weights: Floats
    row_y: Floats
    x_unit: float
    y_unit: float
    weight_unit: float
    center: float
    level: float
    slope: float

    @classmethod
    def of(cls, ties: Ties, y: Floats, weights: Floats) -> "Pool":
        """Pool the rows."""
        # Dividing by a power of two changes no gap, however small.
        x_unit = float(2.0 ** np.frexp(quartile_range(ties.x))[1])
        y_unit, weight_unit = float(np.abs(y).max()) or 1.0, float(weights.max())
        x, row_y = ties.x / x_unit, y.take(ties.order) / y_unit
        equal = weights.min() == weight_unit
        row_weights = np.ones(len(y)) if equal else weights.take(ties.order) / weight_unit
        pooled = ties.counts.astype(float) if equal else ties.sums(row_weights)
        total = pooled.sum()
        center, level = float(pooled @ x / total), float(row_weights @ row_y / total)
        row_y -= level
        centered = x - center
        sums = ties.sums(row_weights * row_y)
        slope = float(centered @ sums / (pooled @ centered**2))
        centered *= slope
        row_y -= ties.repeat(centered)
        means = sums / pooled - centered
        if max(row_y.max(), -row_y.min()) < _ROUNDING:
            row_y[:] = means[:] = 0
        units, line = (x_unit, y_unit, weight_unit), (center, level * y_unit, slope * y_unit)
        return cls(ties, x, pooled, means, row_weights, row_y, *units, *line)

    def restore(self, polynomials: Floats, knots: Floats) -> Floats:
        """Put the line and the caller's units of y back into polynomials about ``knots``."""
        restored = polynomials * self.y_unit
        restored[0] += self.level + self.slope * (knots - self.center)
        restored[1] += self.slope
        return restored

    @cached_property
    def isolated(self) -> Bools:
        """Mark each x with one row that is too far from all others to be predicted by them."""
        far = np.ones(len(self.x) + 1, dtype=bool)
        far[1:-1] = self.x[1:] - self.x[:-1] > ISOLATION * quartile_range(self.x)
        return np.asarray(far[1:] & far[:-1] & (self.ties.counts == 1))


class Scores:
    """The criteria of a pool's rows, from two arrays with a row for each fit and a column per slot.

    Each distinct x has a slot, in which ``errors`` is its mean response less the fit, and ``slack``
    is 1 less its leverage. Other slots are padding, and have no weight.
    """

    def __init__(self, pool: Pool, weights: Floats) -> None:
        self.pool, self._weights, self._used = pool, weights, weights > 0
        self._single_weights, self._scored_weight = weights, pool.weights @ ~pool.isolated
        self._runs = None
        if len(pool.x) < len(pool.row_y) or pool.isolated.any():
            slots = self._used.nonzero()[0]
            self._single_weights = weights.copy()
            self._single_weights[slots[pool.isolated | (pool.ties.counts > 1)]] = 0
            self._runs = _Runs(pool, slots)

    def sums(self, first: int, errors: Floats, slack: Floats) -> Floats:
        """Add up the slack, the squared errors and the squared errors of leaving rows out.

        The arrays hold the slots from ``first`` on.
        """
        slots = slice(first, first + errors.shape[1])
        squares = errors / slack
        squares *= squares
        left_out = squares @ self._single_weights[slots]
        if self._runs:
            left_out += self._runs.left_out(first, errors, slack)
        rss = np.square(errors, out=squares) @ self._weights[slots]
        return np.array((slack @ self._used[slots], rss, left_out))

    def criteria(self, sums: Floats) -> Floats:
        """Return the trace and ``CRITERIA`` from the sums over all slots.

        These are the weighted means of (residual / (1 - h))^2, without the isolated rows, and of
        (residual / (1 - trace / n))^2.
        """
        room, rss, left_out = sums
        rows, distinct = len(self.pool.row_y), len(self.pool.x)
        rss = rss + self._runs.within if self._runs else rss
        gcv = rss / self.pool.weights.sum() / ((rows - distinct + room) / rows) ** 2
        return np.array((distinct - room, left_out / self._scored_weight, gcv))


class _Runs:
    """The tied rows. Those of one x and one weight have the same leverage, and are scored at once.

    A row with the share p of the weight at its x has 1 - h = (1 - p) + p slack.
    """

    def __init__(self, pool: Pool, slots: Ints) -> None:
        tied = np.flatnonzero(pool.ties.counts > 1)
        counts = pool.ties.counts[tied]
        groups = tied.repeat(counts)
        skipped = pool.ties.starts[tied] - (counts.cumsum() - counts)
        rows = np.arange(len(groups)) + skipped.repeat(counts)
        weights, offsets = pool.row_weights.take(rows), pool.row_y.take(rows) - pool.y.take(groups)
        self.within = weights @ offsets**2
        first = np.ones(len(groups) + 1, dtype=bool)
        first[1:-1] = (groups[1:] != groups[:-1]) | (weights[1:] != weights[:-1])
        edges = first.nonzero()[0]
        starts, sizes = edges[:-1], edges[1:] - edges[:-1]
        groups, weights = groups.take(starts), weights.take(starts)
        self._slots, self._shares = slots.take(groups), weights / pool.weights.take(groups)
        self._weights, self._offsets = weights * sizes, np.add.reduceat(offsets, starts) / sizes
        offsets -= self._offsets.repeat(sizes)
        self._spreads = np.add.reduceat(offsets * offsets, starts) / sizes

    def left_out(self, first: int, errors: Floats, slack: Floats) -> Floats:
        """Return the weighted sum of (residual / (1 - h))^2 over the runs in some slots."""
        start, stop = self._slots.searchsorted((first, first + errors.shape[1]))
        total = np.zeros(len(errors))
        for block in row_blocks(stop - start, len(errors), 40_000):
            runs = slice(start + block.start, start + block.stop)
            slots, shares = self._slots[runs] - first, self._shares[runs]
            squares = (errors.take(slots, axis=1) + self._offsets[runs]) ** 2 + self._spreads[runs]
            squares /= (1 - shares + shares * slack.take(slots, axis=1)) ** 2
            total += squares @ self._weights[runs]
        return total
