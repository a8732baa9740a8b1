"""Separation: rows that some direction of the coefficients fits ever better without end."""

import numpy as np

from gamformula.engine.additive.problem import Problem, Solution
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Bools
from gamformula.numerics.quadratic import QuadraticForm

_PERFECT = 1e-5


def separated_rows(problem: Problem, solution: Solution) -> Bools | None:
    """Mark the rows whose fitted values run off to the edge of the response's range, if any do.

    A row may be fitted almost perfectly just because its predictors are extreme. It is separated
    only if such rows alone determine some parametric direction, so that their leverages add up to
    one, or if they keep the iterations from ending. A penalty can keep the estimates finite, so
    with smoothers it is enough that the linear predictor tells two classes apart.
    """
    family, y = problem.likelihood.family, problem.likelihood.y
    if family.is_ordered:
        perfect = family.unit_deviance(y, solution.point.mu) < _PERFECT
        return _running_off(problem, solution, perfect)
    if not family.closed:
        return None
    if problem.smoothers and _orders_the_classes(problem, solution):
        return np.ones(len(y), dtype=bool)
    unit = 1.0 if family.is_share else max(float(y.mean()), 1.0 * (not y.any()))
    perfect = np.abs(y - solution.point.mu) < _PERFECT * unit
    # An edge that the link reaches at a finite eta is a boundary, and no estimate runs off there.
    with np.errstate(all="ignore"):
        edges = np.array(family.limits)
        perfect &= np.isin(y, edges[np.isinf(family.link.forward(edges))])
    return _running_off(problem, solution, perfect)


def _running_off(problem: Problem, solution: Solution, perfect: Bools) -> Bools | None:
    if not perfect.any():
        return None
    if not solution.converged or perfect.all():
        return perfect
    weights = solution.working_weights
    inverse = cholesky.inverse(problem.parametric.factor(weights))
    rows, parts = problem.parametric.own_rows()
    variances = QuadraticForm(inverse, tuple(parts)).diagonal(dict(enumerate(rows)))
    if (weights * variances)[perfect].sum() < 0.5:
        return None
    moving = np.abs(problem.parametric.dot(solution.last_step))
    return np.asarray(perfect & (moving > 0.01 * min(moving.max(), 1.0)))


def _orders_the_classes(problem: Problem, solution: Solution) -> bool:
    y, eta = problem.likelihood.y, solution.point.eta
    if not problem.likelihood.family.is_share or y[eta.argmin()] != 0 or y[eta.argmax()] != 1:
        return False
    return all(
        eta[rows].max(where=y[rows] < 1, initial=-np.inf)
        < eta[rows].min(where=y[rows] > 0, initial=np.inf)
        for rows in (slice(1000), slice(None))  # the first rows nearly always settle it
    )
