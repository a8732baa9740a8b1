"""What the two forms of a stand-alone spline share, and the search for its best smoothness."""

import math
from abc import ABC, abstractmethod
from typing import Generic

import numpy as np

from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.spline_pool import Pool, Scores
from gamformula.numerics.spline_system import SplineEquations, State

# Steps in log lam. Each eigenvalue of the smoother is a logistic function of log lam, which takes
# 4.4 to go from 0.9 to 0.1. Where many are changing at once, the criterion is smoother still;
# with very few rows, each of them can make a dip of its own, and the steps are shortened.
_STEP, _WIDE_STEP, _FINE_STEP = 1.5, 3.0, 0.2
_MANY_DF = 30
# The scan ends within this many df of the straight line; the limit is this much further in log lam.
NEARLY, _LIMIT = 0.02, 16.0
_MOST_ROUNDS, _BISECTIONS = 50, 24
_ORDERS = np.arange(4)
_FALLING = np.array([[math.perm(power, order) for power in range(4)] for order in range(4)])


def power_derivatives(t: Floats, order: int) -> Floats:
    """Return a derivative of 1, t, t^2, t^3 for each t."""
    return np.asarray(_FALLING[order] * t[:, None] ** np.maximum(_ORDERS - order, 0))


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
    def errors(self, lams: Floats) -> tuple[Floats, Floats]:
        """Return the residual and 1 - leverage, for each ``lam`` in each slot."""

    @abstractmethod
    def polynomials(self, state: State) -> Floats:
        """Return the fit right of each knot, in powers of the distance from it: 4 x knots."""

    @abstractmethod
    def variance(self, state: State, x: Floats, order: int) -> Floats:
        """Return the posterior variance of a derivative of the fit, at unit scale."""

    def variance_at_data(self, state: State) -> Floats:
        """Return the variance of the fit at each distinct x: its leverage over its weight."""
        return self.variance(state, self.pool.x, 0)

    def measure(self, log_lams: Floats, *methods: str) -> Floats:
        """Return a row of ``log_lams``, one of traces, and one for each criterion."""
        table = np.empty((2 + len(methods), len(log_lams)))
        table[0] = log_lams
        for block in row_blocks(len(log_lams), len(self.pool.x), 400_000):
            errors, slack = self.errors(np.exp(log_lams[block]))
            table[1, block] = len(self.pool.x) - self.scores.room(slack)
            for row, method in enumerate(methods, 2):
                table[row, block] = getattr(self.scores, method)(errors, slack)
        return table

    def scan(self, *methods: str) -> Floats:
        """Measure a grid of ``lam`` that covers every df, from the roughest fit to the line."""
        top = math.log(self.equations.guess(1)) + 5.5
        bottom = math.log(self.least_lam)
        middle = max(math.log(self.equations.guess(_MANY_DF)), bottom)
        step, wide = (_STEP, _WIDE_STEP) if len(self.pool.x) > _MANY_DF else (_STEP / 3, _STEP / 2)
        smooth = np.arange(top, middle - step, -step)
        rough = np.arange(smooth[-1] - wide, bottom - wide, -wide)
        table = self.measure(np.concatenate((smooth, rough))[::-1], *methods)
        for _ in range(_MOST_ROUNDS):
            if table[1, -1] > 2 + NEARLY:
                more = table[0, -1] + _STEP * _ORDERS[1:]
            elif table[1, 0] < self.enough_df:
                more = table[0, 0] - _WIDE_STEP * _ORDERS[1:3]
            else:
                break
            table = _merge(table, self.measure(more, *methods))
        return table

    def curve(self, lam: float, *methods: str) -> Floats:
        """Return the scan, with enough more points to draw it, and with ``lam`` unless it is 0."""
        table = self.scan(*methods)
        at = table[0]
        more = (at[:-1, None] + np.outer(at[1:] - at[:-1], (1 / 3, 2 / 3))).ravel()
        return _merge(
            table, self.measure(np.append(more, [math.log(lam)] if lam else []), *methods)
        )

    def best_lam(self, method: str) -> float:
        """Return the ``lam`` with the least criterion of all.

        Each dip of the scan is examined more closely for as long as it could be the deepest.
        """
        table = self.scan(method)
        for _ in range(_MOST_ROUNDS):
            at, _, score = table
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
            table = _merge(table, self.measure(more, method))
        at, _, score = table
        best = int(score.argmin())
        if score[-1] <= score[best]:
            return math.exp(at[-1] + _LIMIT)
        return math.exp(_vertex(at, score, best) if best else at[0] - _LIMIT)


def _merge(table: Floats, more: Floats) -> Floats:
    both = np.concatenate((table, more), axis=1)
    return both[:, np.unique(both[0], return_index=True)[1]]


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
    for _ in range(_BISECTIONS):
        value = slope = 0.0
        for node, difference in zip(reversed(nodes), reversed(differences), strict=True):
            slope = slope * (position - node) + value
            value = value * (position - node) + difference
        low, high = (low, position) if slope > 0 else (position, high)
        position = (low + high) / 2
    return float(position)
