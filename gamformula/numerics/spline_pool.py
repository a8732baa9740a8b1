"""The rows of a one-predictor spline, pooled by distinct x, and their cross-validation scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.ties import starts_group

# A row is isolated if its nearest neighbour is this many interquartile ranges away.
ISOLATION = 5.0
_ROUNDING = 1e-14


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

    def spread(self, values: Floats) -> Floats:
        """Give each row, in its original place, the value of its distinct x."""
        spread = np.empty(len(self.order))
        spread[self.order] = values.repeat(self.counts)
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
        row_weights = weights.take(ties.order) / weight_unit
        pooled = ties.sums(row_weights)
        total = pooled.sum()
        center, level = float(pooled @ x / total), float(row_weights @ row_y / total)
        row_y -= level
        centered = x - center
        slope = float(centered @ ties.sums(row_weights * row_y) / (pooled @ centered**2))
        row_y -= slope * centered.repeat(ties.counts)
        if np.abs(row_y).max() < _ROUNDING:
            row_y[:] = 0
        means = ties.sums(row_weights * row_y) / pooled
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
    is 1 less its leverage. Other slots are padding. A row with the share p of the weight at its x
    has 1 - h = (1 - p) + p slack.
    """

    def __init__(self, pool: Pool, slots: Ints, size: int) -> None:
        self.pool, counts = pool, pool.ties.counts
        self._used, self._weights, self._single_weights = np.zeros((3, size))
        self._used[slots], self._weights[slots] = 1, pool.weights
        self._single_weights[slots] = pool.weights * ((counts == 1) & ~pool.isolated)
        self._scored_weight = pool.weights @ ~pool.isolated

        tied = np.flatnonzero(counts > 1)
        groups, rows = tied.repeat(counts[tied]), (counts > 1).repeat(counts)
        weights, offsets = pool.row_weights[rows], pool.row_y[rows] - pool.y[groups]
        self._within = weights @ offsets**2
        shares = weights / pool.weights[groups]
        # Rows of one x and one weight have the same leverage, so each run of them is scored once.
        first = np.ones(len(groups), dtype=bool)
        first[1:] = (groups[1:] != groups[:-1]) | (weights[1:] != weights[:-1])
        runs = first.cumsum() - 1
        self._run_slots, self._run_shares = slots[groups[first]], shares[first]
        self._run_weights = np.bincount(runs, weights)
        self._run_offsets = np.bincount(runs, weights * offsets) / self._run_weights
        spreads = np.bincount(runs, weights * (offsets - self._run_offsets[runs]) ** 2)
        self._run_spreads = spreads / self._run_weights

    def rss(self, errors: Floats) -> Floats:
        """Return the weighted residual sum of squares."""
        return np.asarray(self._within + errors**2 @ self._weights)

    def room(self, slack: Floats) -> Floats:
        """Return the number of distinct x less the trace."""
        return slack @ self._used

    def gcv(self, errors: Floats, slack: Floats) -> Floats:
        """Return the weighted mean of (residual / (1 - trace / n))^2."""
        rows = len(self.pool.row_y)
        left = (rows - len(self.pool.x) + self.room(slack)) / rows
        return np.asarray(self.rss(errors) / self.pool.weights.sum() / left**2)

    def loocv(self, errors: Floats, slack: Floats) -> Floats:
        """Return the weighted mean of (residual / (1 - h))^2, without the isolated rows."""
        ratios = errors / slack
        ratios *= ratios
        total = ratios @ self._single_weights
        if len(self._run_slots):
            squares = (errors.take(self._run_slots, 1) + self._run_offsets) ** 2 + self._run_spreads
            left = 1 - self._run_shares + self._run_shares * slack.take(self._run_slots, 1)
            total += squares / left**2 @ self._run_weights
        return np.asarray(total / self._scored_weight)
