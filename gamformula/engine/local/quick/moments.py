"""Fit many windows at once from their moments, and say which of the fits can be trusted.

Least squares needs the moments up to twice the degree. Any other likelihood needs sums of smooth
functions of t, which higher moments give by quadrature: the weights at a few fixed nodes that have
the same moments as the window. Only plain windows are fitted here. One that is nearly singular,
pure, steep or slow to converge is left to ``newton``.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg

from gamformula.engine.local.likelihood import information_matrix
from gamformula.engine.local.newton import LocalModel
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.local.polynomials import (
    invert_in_order,
    monomial_factors,
    monomials,
    product_positions,
    recentring,
)
from gamformula.numerics.local.quick.pieces import Estimates
from gamformula.numerics.local.quick.sums import Channels, Moments

# The orders of quadrature that usually gain a digit.
_ORDERS_PER_DIGIT = 2.4
# What an order adds to the quadrature is taken to be this many times what all later ones would.
_AHEAD = 3.0
_STEPS = 12


def suits_moments(model: LocalModel) -> bool:
    """Tell whether moments can fit the model. Only in least squares can covariates be summed."""
    if model.covariates:
        return model.likelihood.is_least_squares
    return not model.has_offset or model.likelihood.absorbs_offset


@dataclass(frozen=True)
class MomentPlan:
    """A model, how many ``matrices`` are wanted, and the relative error that a fit may have.

    A box that is wider than its windows needs some ``spare`` orders of quadrature.
    """

    model: LocalModel
    matrices: int
    tolerance: float
    spare: int = 0

    @property
    def order(self) -> int:
        """The highest power that is needed."""
        model = self.model
        if model.likelihood.is_least_squares or not model.degree:
            return 2 * model.degree
        digits = -math.log10(self.tolerance)
        return round(digits * _ORDERS_PER_DIGIT) + 2 * (model.degree - 1) + self.spare

    def channels(self, values: Floats) -> Channels:
        """Return w times each product of two covariates, and then w y times each covariate.

        The intercept counts as a covariate.
        """
        model, likelihood = self.model, self.model.likelihood
        if not model.is_additive:
            weights, totals, others = values[0], values[1], values[2 : 2 + model.covariates]
            if model.has_offset and likelihood.is_least_squares:
                totals = totals - weights * values[-1]
            elif model.has_offset:
                weights = weights * likelihood.mean(values[-1])
            values = np.vstack([monomials(others, 2, weights), monomials(others, 1, totals)])
        products = math.comb(model.covariates + 2, 2)
        low = model.degree if likelihood.is_least_squares or likelihood.is_canonical else self.order
        orders = [self.order] * products + [low] * (len(values) - products)
        return Channels(values, orders, products if self.matrices > 1 else 0)


@cache
def _quadrature(dimensions: int, order: int) -> tuple[Floats, Floats]:
    """Return the monomials at the nodes, and three maps from moments to weights at the nodes.

    The first is the rule. The others are what its last two orders each added to it.
    """
    line = np.cos(np.pi * (np.arange(order + 1) + 0.5) / (order + 1))
    candidates = monomials(np.array(list(itertools.product(line, repeat=dimensions))).T, order)
    # Pivoting picks as many well-spread nodes as there are monomials.
    pivots = linalg.qr(np.linalg.qr(candidates.T)[0].T, mode="r", pivoting=True)[1]
    at_nodes = candidates[:, pivots[: len(candidates)]]
    rules = np.zeros((3, *at_nodes.shape))
    for fewer, rule in enumerate(rules):
        count = len(monomial_factors(dimensions, max(order - fewer, 0)))
        rule[:, :count] = np.linalg.pinv(at_nodes[:count])
    rules[1:] = rules[:-1] - rules[1:]
    return at_nodes, rules


class MomentFits:
    """The fits in one block of windows, with the coefficients by response or covariate."""

    def __init__(self, plan: MomentPlan, moments: Moments) -> None:
        self._plan, self._moments, model = plan, moments, plan.model
        self._pairs = product_positions(len(model.units), model.degree)
        size, products = len(self._pairs), product_positions(model.covariates, 1)
        self._inverse, ranks = invert_in_order(self._gram(moments.sums[products]))
        variances = np.einsum("mpp->pm", self._inverse).reshape(len(products), size, -1)
        errors = np.einsum("am,apm->m", moments.noise[products.diagonal()], variances)
        self._good = (ranks == len(products) * size) & (errors <= plan.tolerance)
        if model.likelihood.is_least_squares:
            totals = moments.sums[-len(products) :, :size].reshape(-1, len(ranks))
            self._coefficients = np.einsum("mpq,qm->pm", self._inverse, totals)
            # Far larger responses among the rows that were summed can drown those of a window.
            errors = np.einsum("am,apm->apm", moments.noise[-len(products) :], variances)
            sizes = np.abs(self._coefficients).reshape(errors.shape).sum(axis=1)
            self._good &= (errors.sum(axis=1) <= plan.tolerance * sizes).any(axis=0)
            if plan.matrices > 1:
                self._middle = self._gram(moments.squared[products])
        else:
            with np.errstate(all="ignore"):  # a window in which anything fails is not good
                self._maximise()

    def _gram(self, information: Floats) -> Floats:
        """Arrange the moments of the information, c x c x monomials x m, as m matrices."""
        blocks = information.take(self._pairs, axis=2).swapaxes(1, 2)
        size = len(information) * len(self._pairs)
        return blocks.reshape(size, size, -1).transpose(2, 0, 1)

    def _start(self) -> tuple[Floats, Bools]:
        """Return the coefficients of each window's mean, and which entries of J are free."""
        sums, noise, size = self._moments.sums[:, 0], self._moments.noise, len(self._pairs)
        means = sums[1:] / sums[0]
        # Noise must not pass for the few rows that keep a mean from 0 or 1.
        margins = self._plan.tolerance * np.minimum(means, np.abs(1 - means)) * sums[0]
        self._good &= (noise[0] * means + noise[1:] < margins).all(axis=0)
        level, free, _ = self._plan.model.likelihood.start(means)
        coefficients, free = np.zeros((len(level), size, len(self._good))), free.repeat(size, 0)
        coefficients[:, 0] = level
        return coefficients, (free[:, None] & free).transpose(2, 0, 1)

    def _maximise(self) -> None:
        """Take full scoring steps while they make progress, and then judge the quadrature."""
        plan, moments, likelihood = self._plan, self._moments, self._plan.model.likelihood
        at_nodes, rules = _quadrature(len(plan.model.units), plan.order)
        design, products = at_nodes[: len(self._pairs)], at_nodes[: self._pairs.max() + 1]

        def sums(eta: Floats, values: Floats) -> tuple[Floats, Floats]:
            score, factors = likelihood.derivatives(eta, values[0], values[1:])
            information = information_matrix(products @ factors, len(eta))
            return (design @ score).reshape(-1, eta.shape[2]), self._gram(information)

        (coefficients, free), (values, *additions) = self._start(), rules[:, None] @ moments.sums
        # Newton's last step squares the error of the estimates, though not that of the matrices.
        squares = likelihood.is_canonical and not plan.matrices
        last = plan.tolerance * (0.01 if squares else plan.tolerance)
        gain = np.full(len(free), np.inf)
        for _ in range(_STEPS):
            score, gram = sums(eta := design.T @ coefficients, values)
            self._inverse, ranks = invert_in_order(gram * free)
            step = np.einsum("mpq,qm->pm", self._inverse, score)
            coefficients += step.reshape(coefficients.shape)
            previous, gain = gain, np.einsum("pm,pm->m", step, score)
            # The gain from a change of 1 in eta, or else of one standard deviation in the mean.
            unit = (
                gram[:, 0, 0] if likelihood.can_separate else likelihood.spread * moments.sums[0, 0]
            )
            moving = ~(gain <= last * unit)
            self._good &= ~moving | (gain < previous / 2)
            if not (moving & self._good).any():
                break
        self._good &= ~moving & (ranks == np.einsum("mpp->m", free, dtype=np.intp))
        for addition in additions if plan.model.degree else ():
            (score, gram), allowed = sums(eta, addition), _AHEAD * plan.tolerance
            self._good &= (
                np.einsum("pm,mpq,qm->m", score, self._inverse, score) <= allowed**2 * unit
            )
            if plan.matrices:
                self._good &= np.abs(np.einsum("mpq,mpq->m", self._inverse, gram)) <= 3 * allowed
        self._coefficients = coefficients.reshape(-1, len(free))
        if plan.matrices > 1:
            self._middle = sums(eta, rules[0] @ moments.squared[[0, 0]])[1]

    def estimates(self, terms: int) -> Estimates:
        """Do as ``WindowFits.estimates``, with NaN where a fit cannot be trusted."""
        model, matrices = self._plan.model, self._plan.matrices
        readout = recentring(-self._moments.places, model.degree)[:, :terms]
        if terms > 1:
            scales = monomials(model.units[:, None] / self._moments.halves, model.degree)
            readout = readout * scales.T[:, :terms, None]
        if model.size > 1:
            classes, columns = np.eye(model.responses), np.eye(1 + model.covariates)
            readout = np.einsum("cd,mtp,ab->mctadbp", classes, readout, columns)
            readout = readout.reshape(len(readout), -1, len(self._coefficients))
        found = Estimates.blank(len(readout), readout.shape[1], matrices)
        found.values[:] = np.einsum("mrp,pm->mr", readout, self._coefficients)
        found.values[~self._good] = np.nan
        if matrices:
            solved = np.einsum("mrp,mpq->mrq", readout, self._inverse)
            found.matrices[:, 0] = np.einsum("mrp,msp->mrs", solved, readout)
            if matrices > 1:
                half = np.einsum("mrp,mpq->mrq", solved, self._middle)
                found.matrices[:, 1] = np.einsum("mrp,msp->mrs", half, solved)
        return found
