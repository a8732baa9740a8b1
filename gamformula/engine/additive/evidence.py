"""The log-likelihood of a fit with its random effects integrated out, as anova compares it."""

import numpy as np

from gamformula.engine.additive.marginal import Modes
from gamformula.engine.additive.problem import Problem, Solution
from gamformula.engine.additive.smoothness import Chooser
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
        value = Chooser(problem, "reml").unrestricted(fit)
        return float(np.log(data.weights).sum() - value - rows * (np.log(2 * np.pi) + 1)) / 2
    if not data.family.is_integrable:
        # Laplace's approximation, with each grouping's information taken by itself.
        spreads = (np.linalg.slogdet(g.posterior_roots)[1].sum() for g in groups.values())
        penalty = sum(each.penalty(fit.coefficients[at]) for at, each in groups.items())
        return float(fit.point.llf - penalty / 2 + sum(spreads))
    effects = {at: fit.coefficients[at] for at in groups}
    rest = fit.point.eta - sum(problem.bases[at].dot(own) for at, own in effects.items())
    modes = Modes(data, rest, groups, effects, scale)
    llf = modes.point.llf - modes.integrated.cost / 2
    if not (data.family.known_scale or data.family.own_scale):
        # The family's own figure is at the scale that suits the deviance alone.
        share = modes.point.deviance / (rows * scale)
        llf -= rows * (share - 1 - np.log(share)) / 2
    return float(llf)
