"""The log-likelihood of a fit with its random effects integrated out, as anova compares it."""

import numpy as np

from gamformula.engine.additive.marginal import Modes
from gamformula.engine.additive.problem import Problem, Solution
from gamformula.engine.additive.smoothness import Chooser
from gamformula.families.base import TINY, Family
from gamformula.numerics.groups import is_random


def marginal_llf(problem: Problem, fit: Solution, scale: float) -> float:
    """Return it at the fitted curves. For Gaussian data, variances are refitted without REML."""
    if whitened := fit.whitened:
        jacobian = float(np.log(whitened.whitener.diagonal()).sum())
        return marginal_llf(whitened.problem, whitened.solution, scale) + jacobian
    data, rows = fit.point.likelihood, len(fit.point.eta)
    groups = {at: each for at, each in enumerate(fit.smoothers) if is_random(each)}
    if not groups:
        return fit.point.llf
    if data.family.is_least_squares:
        return gaussian_llf(problem, fit, fit.point.llf, fit.point.deviance)
    if not data.family.is_integrable:
        # Laplace's approximation, with each grouping's information taken by itself.
        spreads = (np.linalg.slogdet(g.posterior_roots)[1].sum() for g in groups.values())
        penalty = sum(each.penalty(fit.coefficients[at]) for at, each in groups.items())
        return float(fit.point.llf - penalty / 2 + sum(spreads))
    effects = {at: fit.coefficients[at] for at in groups}
    rest = fit.point.eta - sum(problem.bases[at].dot(own) for at, own in effects.items())
    modes = Modes(data, rest, groups, effects, scale)
    point = modes.point
    return integrated_llf(
        data.family, point.llf, modes.integrated.cost, point.deviance / scale, rows
    )


def gaussian_llf(problem: Problem, fit: Solution, llf: float, deviance: float) -> float:
    """Return it for least squares, given the ``llf`` and the ``deviance`` at the effects."""
    rows, value = problem.parametric.observations, Chooser(problem, "reml").unrestricted(fit)
    return float(llf + (rows * np.log(max(deviance / rows, TINY)) - value) / 2)


def integrated_llf(family: Family, llf: float, cost: float, scaled: float, rows: int) -> float:
    """Return it from the ``cost`` of the integral, and the llf and scaled deviance at the modes."""
    llf -= cost / 2
    if not (family.known_scale or family.own_scale):
        # The family's own figure is at the scale that suits the deviance alone.
        share = scaled / rows
        llf -= rows * (share - 1 - np.log(share)) / 2
    return float(llf)
