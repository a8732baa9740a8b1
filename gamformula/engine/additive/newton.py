"""Newton's step by backfitting, when the information is W - N rather than a diagonal."""

from dataclasses import replace

import numpy as np

from gamformula.engine.additive.backfitting import Backfit, Estimate, Precision
from gamformula.engine.additive.problem import Problem
from gamformula.engine.additive.profiling import Stack
from gamformula.engine.additive.working import WorkingModel
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.mixing import Mixer
from gamformula.numerics.nuisance import Nuisance

#: Fisher scoring that has not ended in so many steps is misled by the expected information.
PATIENCE = 12

_MOST_ROUNDS = 12
# Newton's step is close enough when its squared error is this share of its squared length.
_CLOSE = 1e-3


def newton(
    problem: Problem,
    working: WorkingModel,
    start: Estimate,
    curves: list[Floats | float],
    residuals: Floats,
    precision: Precision,
    nuisance: Nuisance,
) -> Backfit:
    """Backfit under the information W - N, by adding N times the step to the score.

    That is repeated until the step is the one that was assumed. The parametric part of the step,
    on which N bears most, is solved for directly.
    """
    weights, columns = working.weights, Stack(problem.parametric.blocks, len(residuals))
    whole = problem.parametric.factor(weights)
    information = whole @ whole.T - nuisance.form(columns)
    factor = cholesky.cholesky(information + 1e-13 * np.diag(np.diag(whole) ** 2))

    def lost(move: Floats) -> Floats:
        return nuisance.times(move[:, None])[:, 0]

    def solved(score: Floats) -> Floats:
        return columns.dot(cholesky.solve(factor, columns.transpose_dot(score)))

    assumed, move = solved(weights * residuals), np.zeros(len(weights))
    # The equations are linear, so that even a round that went astray tells where the answer is.
    mixer, roots, sweeps = Mixer(_MOST_ROUNDS, np.inf), np.sqrt(weights), 0
    best, least = None, np.inf
    for _ in range(_MOST_ROUNDS):
        adjusted = residuals + lost(assumed) / weights
        fit = problem.backfit(working, problem.bases, start, curves, adjusted - move, precision)
        start, move, sweeps = fit.estimate, adjusted - fit.residuals, sweeps + fit.sweeps
        if not problem.bases:  # the step that was assumed is the whole of it
            return replace(fit, residuals=residuals - move)
        better = move + solved(lost(move - assumed))
        change = roots * (better - assumed)
        error = float(change @ change)
        is_close = error <= _CLOSE * (weights @ move**2) + (0.1 * precision.tolerance) ** 2
        if best is None or is_close or error < least:
            best, least = replace(fit, residuals=residuals - move), error
        if is_close:
            break
        assumed = mixer.next(better, change)
    assert best is not None
    if best.estimate is not start:
        curves[:] = best.estimate.curves(problem.bases)
    return replace(best, sweeps=sweeps)
