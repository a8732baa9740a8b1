"""A model with AR(1) errors: least squares on whitened rows, with rho chosen by REML.

For other families than the Gaussian it is the working response that has the AR(1) errors.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gamformula.engine.additive.irls import irls
from gamformula.engine.additive.problem import Control, Problem, Solution, Whitened
from gamformula.engine.additive.search import solve
from gamformula.engine.additive.smoothness import Chooser
from gamformula.engine.additive.variances import Aim
from gamformula.engine.additive.whitening import Whitening
from gamformula.engine.additive.working import WorkingModel
from gamformula.families.likelihood import Point
from gamformula.numerics.arrays import Floats
from gamformula.numerics.mixing import damped_share
from gamformula.numerics.series import Series
from gamformula.numerics.smoother import Weighted, is_automatic

# The search is on the scale of atanh(rho).
_GRID, _FARTHEST = np.array([-1.0, 0.0, 0.7, 1.5, 2.5]), 4.5
_CROWDED = 0.5
_MOST_CHOICES = 10


def whitened_like(whitened: Whitened, problem: Problem) -> Problem:
    """Whiten another model of the same working response as a fit was."""
    smoothers = [source.weighted(whitened.weights) for source in problem.smoothers]
    response = whitened.response - problem.offset
    return Whitening(problem, smoothers, response).whitened(whitened.whitener)


def _criterion(problem: Problem) -> float:
    """Return minus twice the restricted log-likelihood, at the best smoothness and variances."""
    data, working = problem.likelihood, WorkingModel(problem.parametric, problem.smoothers, 0.0)
    working.update(data.y, data.weights)
    chooser = Chooser(problem, "reml", probes=False)
    chooser.revise(working, data.at(problem.offset), data.y, Aim(), None)
    return chooser.value


def _best_rho(whitening: Whitening, series: Series, weights: Floats, start: float | None) -> float:
    from scipy import optimize

    problem_at = whitening.by_correlation(series, weights)

    def criterion(at: float) -> float:
        return _criterion(problem_at(np.tanh(at))) + series.log_determinant(np.tanh(at))

    low = -_FARTHEST * series.can_alternate
    if start is None:
        # A wiggly curve with no correlation can be a second minimum.
        grid = _GRID[low <= _GRID]
        best = int(np.argmin([criterion(at) for at in grid]))
        bounds = tuple(np.array([low, *grid, _FARTHEST])[[best, best + 2]])
    else:
        bounds = max(np.arctanh(start) - 0.3, low), min(np.arctanh(start) + 0.3, _FARTHEST)
    found = optimize.minimize_scalar(
        criterion, bounds=bounds, method="bounded", options={"xatol": 1e-3}
    )
    return float(np.tanh(found.x))


def solve_serial(problem: Problem, control: Control, series: Series) -> Solution:
    """Fit a model whose errors follow an AR(1) in each series."""
    start = irls(problem, replace(control, tolerance=0.01))
    point, smoothers, rho, is_fixed = start.point, start.smoothers, None, False
    is_linear, iterations, sweeps = point.likelihood.family.is_least_squares, 0, 0
    converged = False
    taken: tuple[Floats, float] | None = None
    pilot: Sequence[Weighted] = ()
    while not converged and (iterations < control.max_iterations or rho is None):
        residuals, weights = point.working()
        # A curve on separated rows would be left without any information.
        weights = np.maximum(weights, 1e-12 * weights.mean() * point.likelihood.family.can_separate)
        response = point.eta - problem.offset + residuals
        pairs = zip(problem.smoothers, smoothers, strict=True)
        smoothers = [source.weighted(weights, each) for source, each in pairs]
        whitening = Whitening(problem, smoothers, response)
        if rho is None or not is_fixed:
            last, rho = rho, _best_rho(whitening, series, weights, rho)
            is_fixed = bool(pilot) or (last is not None and abs(rho - last) < 2e-3)
        whitener = series.whitener(rho, weights)
        inner = whitening.whitened(whitener)
        fit = solve(inner, control, pilot)
        # A choice of smoothness that has not settled by now swings between two, and is kept.
        pilot = pilot or (fit.smoothers if iterations >= _MOST_CHOICES else ())
        iterations, sweeps = iterations + 1, sweeps + fit.sweeps
        if not pilot and (larger := _crowded(fit.smoothers, smoothers)):
            smoothers = [larger.get(at, each) for at, each in enumerate(smoothers)]
            rho, is_fixed = None, False
            continue
        move = problem.offset + problem.parametric.dot(fit.u) - point.eta
        move += sum(basis.dot(t) for basis, t in zip(problem.bases, fit.coefficients, strict=True))
        size = float(np.square(whitener @ move).sum()) / max(fit.point.deviance / len(move), 1e-300)
        converged = fit.converged and (is_linear or size < 10 * control.tolerance)
        # The coefficients are those of the whole step, and only the next one starts short of it.
        reached, share = _towards(point, move, 1.0)
        if taken and not converged:
            point, share = _towards(point, move, damped_share(move, *taken, weights))
        else:
            point = reached
        taken = move, share
        if not share:
            break
        data = point.likelihood
        family = data.family.improved_at(data.y, point.eta, data.weights, fit.df)[0]
        point = replace(data, family=family).at(point.eta)
    assert rho is not None
    is_plain = reached.likelihood.family.link.name == "identity"
    whitened = Whitened(inner, fit, whitener, rho, response + problem.offset, weights)
    return replace(
        fit,
        point=reached,
        working_weights=weights,
        working_residuals=response + problem.offset - reached.eta,
        iterations=iterations,
        sweeps=sweeps,
        # Through a link, a predictor that has no level can leave the means far from the rows.
        converged=converged and (is_plain or not whitened.wanders),
        whitened=whitened,
    )


def _towards(point: Point, move: Floats, share: float) -> tuple[Point, float]:
    """Take a ``share`` of a move, halved while the fit is far worse, and tell what was taken."""
    for halved in share * 0.5 ** np.arange(30):
        trial = point.likelihood.at(point.eta + halved * move)
        if point.likelihood.family.is_least_squares or trial.deviance < 2 * point.deviance + 1:
            return trial, float(halved)
    return point, 0.0


def _crowded(fitted: Sequence[Weighted], smoothers: Sequence[Weighted]) -> dict[int, Weighted]:
    """Return rougher versions of the smoothers whose chosen df come near their directions."""
    return {
        at: own.at(own.lam / 50)
        for at, (each, own) in enumerate(zip(fitted, smoothers, strict=True))
        if is_automatic(each) and is_automatic(own)
        if each.largest_df < own.largest_df and each.df > _CROWDED * each.largest_df
    }
