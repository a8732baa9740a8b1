"""What the two forms of a stand-alone spline share, and the search for its best smoothness."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, TypeAlias

import numpy as np

from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.splines.alone.pool import CRITERIA, Pool, Scores
from gamformula.numerics.splines.system import SplineEquations, State

# Steps in log lam. Each eigenvalue of the smoother is a logistic function of log lam, which takes
# 4.4 to go from 0.9 to 0.1. Where many are changing at once, the criterion is smoother still;
# with very few rows, each of them can make a dip of its own, and the steps are shortened.
_STEP, _WIDE_STEP, _FINE_STEP = 1.5, 3.0, 0.2
_MANY_DF = 30
# The scan ends within this many df of the straight line; the limit is this much further in log lam.
NEARLY, _LIMIT = 0.02, 16.0
_MOST_ROUNDS = 50
_ORDERS = np.arange(4)

# A first slot, and from there on the residuals and 1 - leverage, with a row for each lam.
Errors: TypeAlias = tuple[int, Floats, Floats]


def power_derivatives(t: Floats, order: int) -> Floats:
    """Return a derivative of 1, t, t^2, t^3 for each t."""
    derivatives = np.zeros((len(t), 4))
    derivatives[:, order] = math.factorial(order)
    for power in range(order + 1, 4):
        derivatives[:, power] = derivatives[:, power - 1] * (power / (power - order) * t)
    return derivatives


class PooledSpline(ABC, Generic[State]):
    """A smoothing spline of a pool's y on its x, in the pool's units, at any ``lam``.

    Attributes
    ----------
    enough_df
        The trace at which a scan towards interpolation may stop.
    """

    pool: Pool
    knots: Floats
    enough_df: float

    @property
    @abstractmethod
    def equations(self) -> SplineEquations[State]:
        """What turns a ``lam`` or a df into the state that the other methods take."""

    @property
    @abstractmethod
    def scores(self) -> Scores:
        """The criteria, for the slots of ``errors``."""

    @property
    @abstractmethod
    def least_lam(self) -> float:
        """About the ``lam`` at which a scan stops."""

    @abstractmethod
    def errors(self, lams: Floats) -> Iterator[Errors]:
        """Yield the residual and 1 - leverage, for each ``lam``, in blocks of slots."""

    @abstractmethod
    def polynomials(self, state: State) -> Floats:
        """Return the fit right of each knot, in powers of the distance from it: 4 x knots."""

    @abstractmethod
    def variance(self, state: State, x: Floats, order: int) -> Floats:
        """Return the posterior variance of a derivative of the fit, at unit scale."""

    def variance_at_data(self, state: State) -> Floats:
        """Return the variance of the fit at each distinct x: its leverage over its weight."""
        return self.variance(state, self.pool.x, 0)

    def criteria(self, lams: Floats) -> Floats:
        """Return a row of traces, and one for each of ``CRITERIA``."""
        sums = np.zeros((3, len(lams)))
        for fits in row_blocks(len(lams), len(self.knots), 20_000):
            for block in self.errors(lams[fits]):
                sums[:, fits] += self.scores.sums(*block)
        return self.scores.criteria(sums)

    def measure(self, log_lams: Floats) -> Floats:
        """Return a row of ``log_lams`` above their ``criteria``."""
        return np.concatenate((log_lams[None], self.criteria(np.exp(log_lams))))

    def scan(self) -> Floats:
        """Measure a grid of ``lam`` that covers every df, from the roughest fit to the line."""
        top = math.log(self.equations.guess(1)) + 5.5
        bottom = math.log(self.least_lam)
        middle = max(math.log(self.equations.guess(_MANY_DF)), bottom)
        step, wide = (_STEP, _WIDE_STEP) if len(self.pool.x) > _MANY_DF else (_STEP / 3, _STEP / 2)
        smooth = np.arange(top, middle - step, -step)
        rough = np.arange(smooth[-1] - wide, bottom - wide, -wide)
        table = self.measure(np.concatenate((smooth, rough))[::-1])
        for _ in range(_MOST_ROUNDS):
            if table[1, -1] > 2 + NEARLY:
                more = table[0, -1] + _STEP * _ORDERS[1:]
            elif table[1, 0] < self.enough_df:
                more = table[0, 0] - _WIDE_STEP * _ORDERS[1:3]
            else:
                break
            table = _merge(table, self.measure(more))
        return table

    def curve(self, lam: float) -> Floats:
        """Return the scan, with enough more points to draw it, and with ``lam`` unless it is 0."""
        table = self.scan()
        at = table[0]
        more = (at[:-1, None] + np.outer(at[1:] - at[:-1], (1 / 3, 2 / 3))).ravel()
        return _merge(table, self.measure(np.append(more, [math.log(lam)] if lam else [])))

    def best_lam(self, method: str) -> float:
        """Return the ``lam`` with the least criterion of all.

        Each dip of the scan is examined more closely for as long as it could be the deepest.
        """
        table, row = self.scan(), 2 + CRITERIA.index(method)
        for _ in range(_MOST_ROUNDS):
            at, score = table[0], table[row]
            centers = [
                _vertex(at, score, dip)
                for dip in _promising_dips(score)
                if at[dip + 1] - at[dip - 1] > 3 * _FINE_STEP
            ]
            if not centers:
                break
            more = np.add.outer(centers, _FINE_STEP * np.array([-1, 0, 1])).ravel()
            more = more[np.abs(more[:, None] - at).min(axis=1) > _FINE_STEP / 3]
            if not len(more):
                break
            table = _merge(table, self.measure(more))
        at, score = table[0], table[row]
        best = int(score.argmin())
        if score[-1] <= score[best]:
            return math.exp(at[-1] + _LIMIT)
        return math.exp(_vertex(at, score, best) if best else at[0] - _LIMIT)


def _merge(table: Floats, more: Floats) -> Floats:
    both = np.concatenate((table, more), axis=1)
    return both.take(np.unique(both[0], return_index=True)[1], axis=1)


def _promising_dips(score: Floats) -> list[int]:
    """Find the local minima that would be lowest if they fell again as far as they have fallen."""
    before, here, after = score[:-2], score[1:-1], score[2:]
    promising = 2 * here - np.maximum(before, after) <= score.min()
    return [int(dip) + 1 for dip in np.flatnonzero((here <= before) & (here < after) & promising)]


def _vertex(at: Floats, score: Floats, dip: int) -> float:
    """Locate a local minimum by the polynomial through it and two points on each side."""
    near = slice(max(dip - 2, 0), dip + 3)
    nodes, differences = at[near].tolist(), score[near].tolist()
    for order in range(1, len(nodes)):
        for last in range(len(nodes) - 1, order - 1, -1):
            differences[last] -= differences[last - 1]
            differences[last] /= nodes[last] - nodes[last - order]
    low, position, high = at[dip - 1 : dip + 2].tolist()
    for _ in range(_MOST_ROUNDS):
        value = slope = curvature = 0.0
        for node, difference in zip(reversed(nodes), reversed(differences), strict=True):
            curvature = curvature * (position - node) + 2 * slope
            slope = slope * (position - node) + value
            value = value * (position - node) + difference
        low, high = (low, position) if slope > 0 else (position, high)
        step = -slope / curvature if curvature > 0 else math.inf
        if abs(step) < 1e-7:
            break
        position = position + step if low < position + step < high else (low + high) / 2
    return float(position)
