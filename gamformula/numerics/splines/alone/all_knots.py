"""The natural smoothing spline with a knot at every distinct x, in linear time and memory.

One filter runs from the left and one from the right. Together they predict each x from all the
others, which gives the residuals and 1 - leverage without subtracting from 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.splines.alone.filter import Belief, predict_covariances, predict_means
from gamformula.numerics.splines.alone.pool import Pool, Scores
from gamformula.numerics.splines.alone.search import NEARLY, Errors, PooledSpline, power_derivatives
from gamformula.numerics.splines.factors import AtLam
from gamformula.numerics.splines.space import SplineSpace
from gamformula.numerics.splines.system import SplineEquations

# As shares of the least weight * gap^3: the lam that interpolates to rounding error, and the one
# below which variances no longer change but would lose their digits.
_INTERPOLATING, _LEAST_FOR_VARIANCE = 1e-20, 1e-8
_LEFT, _RIGHT = np.s_[..., 0, :], np.s_[..., 1, ::-1]


@dataclass(frozen=True, eq=False)
class Filtered(AtLam):
    """Both filters' precisions and beliefs: direction x position along that direction."""

    precisions: Floats
    belief: Belief


def _joint(left: Belief, right: Belief) -> tuple[Floats, Floats]:
    """Return the weights of the two sides' values in the value that they expect together."""
    cross = left.b * right.b
    return left.n + right.a * left.c + cross, right.n + left.a * right.c + cross


def _odds(belief: Belief, precisions: Floats) -> Floats:
    """Return leverage / (1 - leverage): the precision times the variance given all other x."""
    left, right = belief[_LEFT], belief[_RIGHT]
    return np.asarray(precisions[_LEFT] * (left.a + right.a) / np.add(*_joint(left, right)))


def _leverages(belief: Belief, precisions: Floats) -> Floats:
    odds = _odds(belief, precisions)
    return odds / (1 + odds)


class AllKnots(PooledSpline[Filtered], SplineEquations[Filtered]):
    """The exact minimiser of RSS + lam * integral of g''^2."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.knots, self.enough_df = pool, pool.x, len(pool.x) - NEARLY
        self._space = SplineSpace(pool.x)
        widths = self._space.widths
        self._gaps = np.zeros((2, len(pool.x)))
        self._gaps[:, 1:] = widths, widths[::-1]
        self._weights, self._y = (np.array((part, part[::-1])) for part in (pool.weights, pool.y))
        self._finest = float((np.minimum(pool.weights[1:], pool.weights[:-1]) * widths**3).min())

    @property
    def equations(self) -> "AllKnots":
        return self

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.pool, self.pool.weights)

    @cached_property
    def least_lam(self) -> float:
        # Near interpolation, each x loses the df lam (g'' at x, per unit of y)^2 width / weight.
        before, after = self._space.widths[:-1], self._space.widths[1:]
        losses = 18 * (before + after) / (before * after) ** 2 / self.pool.weights[1:-1]
        return float(NEARLY / losses.sum())

    @cached_property
    def _flexibility(self) -> Floats:
        weights = (self.pool.weights[1:] + self.pool.weights[:-1]) / 2
        return np.asarray(weights**0.25 * self._space.widths**0.75 / np.sqrt(8))

    def factor(self, lam: float) -> Filtered:
        precisions = self._weights / max(lam, _INTERPOLATING * self._finest)
        belief = predict_covariances(self._gaps, precisions)
        df = float(_leverages(belief, precisions).sum()) - 2
        return Filtered(lam, df, precisions, belief)

    def errors(self, lams: Floats) -> Iterator[Errors]:
        precisions = self._weights / np.maximum(lams, _INTERPOLATING * self._finest)[:, None, None]
        belief = predict_covariances(self._gaps, precisions)
        means = predict_means(self._gaps, precisions, belief, self._y)
        slack = 1 / (1 + _odds(belief, precisions))
        yield 0, self._surprises(belief, means) * slack, slack

    def _surprises(self, belief: Belief, means: Floats) -> Floats:
        """Return each y less its prediction from all other x."""
        left, right = belief[_LEFT], belief[_RIGHT]
        (left_value, left_slope), (right_value, right_slope) = means[_LEFT], means[_RIGHT]
        of_left, of_right = _joint(left, right)
        # Seen from the right, slopes have the opposite sign.
        bend = (left.a * right.b + left.b * right.a) * (left_slope + right_slope)
        expected = (of_left * left_value + of_right * right_value - bend) / (of_left + of_right)
        return np.asarray(self.pool.y - expected)

    def polynomials(self, state: Filtered) -> Floats:
        """Reconcile the belief from the left with that from the right, which has seen x too.

        With covariances P and Q and the difference m of their means, r = (P + Q)^-1 m holds minus
        the third derivative left of x, and the second. The state is the left mean plus P r.
        """
        belief, precisions, y = state.belief, state.precisions[_LEFT], self.pool.y
        means = predict_means(self._gaps, state.precisions, belief, self._y)
        left, right = belief[_LEFT], belief[_RIGHT].seeing(precisions)
        (left_value, left_slope), (right_value, right_slope) = means[_LEFT], means[_RIGHT]
        # The last x, seen from the right, has no slope yet: there n is 0, and the gain is all.
        gain = precisions * (y - right_value) / np.where(right.n == 0, 1, right.n)
        right_value = np.where(right.n == 0, y, right_value + right.a * gain)
        right_slope = -right_slope - right.b * gain
        jump, turn = right_value - left_value, right_slope - left_slope
        total = np.add(*_joint(left, right))
        a, b, c = (
            left.a * right.n + right.a * left.n,
            left.b * right.n - right.b * left.n,
            left.c * right.n + right.c * left.n,
        )
        cross = left.b * right.b
        slopes = (left.n + left.a * right.c + cross) * left_slope
        slopes += (right.n + right.a * left.c + cross) * right_slope
        slopes += (left.b * right.c + left.c * right.b) * jump
        polynomials = np.zeros((4, len(y)))
        polynomials[0] = y - self._surprises(belief, means) / (1 + _odds(belief, state.precisions))
        polynomials[1] = slopes / total
        polynomials[2] = (a * turn - b * jump) / total / 2
        polynomials[3, :-1] = ((b * turn - c * jump) / total)[1:] / 6
        return polynomials

    def variance_at_data(self, state: Filtered) -> Floats:
        return np.asarray(_leverages(state.belief, state.precisions) / self.pool.weights)

    def variance(self, state: Filtered, x: Floats, order: int) -> Floats:
        """Take from the variance of the cubic through a cell's two states what is not a spline.

        The process is the natural spline through its values at the knots plus an independent
        part that is 0 at them. That part's slopes have a tridiagonal precision.
        """
        least = _LEAST_FOR_VARIANCE * self._finest
        state = self.factor(least) if state.lam < least else state
        variance = np.empty(len(x))
        for block in row_blocks(len(x), 24):
            cells = self._space.cells(x[block])
            t = x[block] - self.knots[cells]
            powers = power_derivatives(t, order)
            powers[(t < 0) | (cells == len(self.knots) - 1), 2:] = 0
            distinct, place = np.unique(cells, return_inverse=True)
            whole, rest = (
                (np.einsum("np,nps->ns", powers, roots[place]) ** 2).sum(axis=1)
                for roots in (self._cell_roots(state, distinct), self._rest_roots(distinct))
            )
            variance[block] = np.maximum(whole - rest, 1e-15 * whole)
        return variance / max(state.lam, least)

    def _cell_roots(self, state: Filtered, cells: Ints) -> Floats:
        """Return square roots of the covariances of some cells' four polynomial coefficients.

        The unknowns are the state at the left knot, and two independent standard normals for the
        mean and the tilt of g''. Six rows say what each side and the prior know about them.
        """
        inner = cells < len(self.knots) - 1
        following, precisions = cells + inner, state.precisions[_LEFT]
        h = self._gaps[0, following]
        polynomials = np.zeros((len(cells), 4, 4))
        polynomials[:, 0, 0] = polynomials[:, 1, 1] = 1
        polynomials[:, 2, 2], polynomials[:, 2, 3] = 0.5 / np.sqrt(h), -np.sqrt(0.75 / h)
        polynomials[:, 3, 3] = 1 / np.sqrt(3 * h**3)
        far_end = np.stack((power_derivatives(h, 0), -power_derivatives(h, 1)), axis=1)
        left = state.belief[_LEFT][cells].seeing(precisions[cells])
        right = state.belief[_RIGHT][following].seeing(precisions[following])
        rows = np.zeros((len(cells), 6, 4))
        rows[:, :2, :2] = _information_roots(left)
        rows[:, 2:4] = _information_roots(right) @ far_end @ polynomials * inner[:, None, None]
        rows[:, 4, 2] = rows[:, 5, 3] = 1
        return np.asarray(polynomials @ np.linalg.inv(np.linalg.qr(rows, mode="r")))

    @cached_property
    def _rest_slopes(self) -> tuple[Floats, Floats, Floats]:
        """The slopes of the part that is 0 at the knots, as a Markov chain.

        These are each slope's variance, and the coefficient and the residual variance of the next
        one's regression on it.
        """
        inverse = 1 / self._space.widths
        diagonal = 4 * (np.append(inverse, 0) + np.append(0, inverse))
        forward, _, _ = lapack.dpttrf(diagonal, 2 * inverse)
        backward = lapack.dpttrf(diagonal[::-1], 2 * inverse[::-1])[0][::-1]
        return (
            1 / (forward + backward - diagonal),
            np.append(-2 * inverse / backward[1:], 0),
            np.append(1 / backward[1:], 0),
        )

    def _rest_roots(self, cells: Ints) -> Floats:
        variance, regression, residual = (part[cells] for part in self._rest_slopes)
        h = self._gaps[0, np.minimum(cells + 1, len(self.knots) - 1)]
        zero = np.zeros(len(cells))
        near = np.stack((zero, zero + 1, -2 / h, 1 / h**2), axis=1)
        far = np.stack((zero, zero, -1 / h, 1 / h**2), axis=1)
        shared = (near + regression[:, None] * far) * np.sqrt(variance)[:, None]
        return np.stack((shared, far * np.sqrt(residual)[:, None]), axis=2)


def _information_roots(belief: Belief) -> Floats:
    """Return R with R'R = [[c, -b], [-b, a]], the inverse covariance, whose determinant is n."""
    roots = np.zeros((len(belief.c), 2, 2))
    roots[:, 0, 0] = np.sqrt(belief.c)
    roots[:, 0, 1] = -belief.b / roots[:, 0, 0]
    roots[:, 1, 1] = np.sqrt(belief.n / belief.c)
    return roots
