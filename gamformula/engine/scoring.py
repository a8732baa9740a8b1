"""Local scoring: backfitting inside iteratively reweighted least squares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamformula.engine.backfitting import Estimate, Precision, backfit
from gamformula.engine.families import Family
from gamformula.engine.parametric import Parametric
from gamformula.engine.smoothness import Chooser
from gamformula.errors import DataError
from gamformula.numerics.arrays import Floats
from gamformula.numerics.smoother import Smoother, Weighted

_HALVINGS = 30


@dataclass(frozen=True)
class Control:
    """How hard to try, and by which criterion to choose smoothness."""

    method: str = "reml"
    tolerance: float = 1e-5
    max_iterations: int = 100
    max_sweeps: int = 500


@dataclass(frozen=True, eq=False)
class Problem:
    """A model on its training rows, as arrays. The weights are the prior weights."""

    family: Family
    y: Floats
    weights: Floats
    offset: Floats
    parametric: Parametric
    smoothers: Sequence[Smoother]


@dataclass(frozen=True, eq=False)
class Solution:
    """The fit, and the weighted problem of which it is the solution.

    Attributes
    ----------
    smoothers, working_weights
        As in the last iteration.
    working_residuals
        The last working response, less the linear predictor.
    last_step
        The change in u during the last iteration.
    """

    u: Floats
    coefficients: list[Floats]
    linear_predictor: Floats
    mean: Floats
    deviance: float
    smoothers: list[Weighted]
    working_weights: Floats
    working_residuals: Floats
    last_step: Floats
    iterations: int
    sweeps: int
    converged: bool


@dataclass(frozen=True, eq=False)
class _Point:
    """A linear predictor, with its mean and its deviance, which is inf if it is not valid."""

    eta: Floats
    mu: Floats
    deviance: float

    @classmethod
    def at(cls, problem: Problem, eta: Floats) -> "_Point":
        mu = problem.family.mean(eta)
        if not problem.family.is_valid(mu):
            return cls(eta, mu, np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            deviance = problem.family.deviance(problem.y, mu, problem.weights)
        return cls(eta, mu, deviance if np.isfinite(deviance) else np.inf)


def local_scoring(problem: Problem, control: Control) -> Solution:
    """Fit the model: form the working response and weights, backfit, and repeat."""
    family, y, count = problem.family, problem.y, len(problem.y)
    bases = [smoother.basis for smoother in problem.smoothers]
    estimate, point = _constant_fit(problem)
    # Under separation the deviance falls to zero, and would never let a step count as small.
    least_deviance = 0.01 * point.deviance if family.closed and point.deviance < np.inf else 0.0
    guide = point if family.is_least_squares else _first_guess(problem)
    chooser = Chooser(problem.parametric, bases, control.method, family.known_scale)
    smoothers: list[Weighted] = []
    sweeps, converged, settled, step = 0, False, False, np.inf
    for iteration in range(1, control.max_iterations + 1):
        residuals, weights = family.working(y, guide.eta, guide.mu, problem.weights)
        if guide is not point:
            residuals += guide.eta - point.eta
        smoothers = [
            smoother.weighted(weights, smoothers[position] if smoothers else None)
            for position, smoother in enumerate(problem.smoothers)
        ]
        if not settled and (family.is_least_squares or iteration > 1):
            response = residuals + point.eta - problem.offset
            smoothers, settled = chooser.choose(smoothers, weights, response)

        if family.is_least_squares:
            precision = Precision(control.tolerance, control.max_sweeps)
        else:
            scale = max(min(point.deviance, step * 1e30), least_deviance, 1e-300) / count
            scale = scale if scale < np.inf else guide.deviance / count
            precision = Precision(control.tolerance, control.max_sweeps, scale, slack=0.03)
        fit = backfit(problem.parametric, bases, smoothers, weights, estimate, residuals, precision)
        sweeps += fit.sweeps
        move = residuals - fit.residuals
        step = float((weights * move) @ move)
        share, point = _line_search(problem, point, move, weights, residuals, guide is point)
        last_u = estimate.u
        estimate = fit.estimate if share == 1 else estimate.towards(fit.estimate, share)
        guide = point
        if precision.scale is None:
            converged = fit.converged
            break
        # A step of ten tolerances, with room for the rounding in a sum over many rows.
        limit = 100 * control.tolerance**2 * precision.scale * max(1.0, count / 1e4)
        limit += 1e-26 * float((weights * point.eta) @ point.eta)
        converged = step <= limit and fit.converged and settled
        if converged or share == 0:
            break
    if point.deviance == np.inf:
        raise _no_valid_fit(family)
    return Solution(
        estimate.u,
        estimate.coefficients,
        point.eta,
        point.mu,
        point.deviance,
        smoothers,
        weights,
        residuals - share * move,
        estimate.u - last_u,
        iteration,
        sweeps,
        converged,
    )


def _first_guess(problem: Problem) -> _Point:
    """Return a linear predictor near the response, which need not be additive."""
    family = problem.family
    start = family.start(problem.y, problem.weights)
    with np.errstate(all="ignore"):
        eta = family.link.forward(start)
        usable = np.isfinite(eta) & (eta > family.link.lowest)
    if not usable.any():
        raise _no_valid_fit(family)
    if not usable.all():
        eta = np.where(usable, eta, np.median(eta[usable]))
    return _Point.at(problem, eta)


def _constant_fit(problem: Problem) -> tuple[Estimate, _Point]:
    """Return the model that is closest to the mean response, for steps to fall back on."""
    family, parametric, weights = problem.family, problem.parametric, problem.weights
    u, eta = np.zeros(parametric.rank), problem.offset
    if not family.is_least_squares:
        mean = np.array([weights @ problem.y / weights.sum()])
        if not family.is_valid(mean):
            mean = family.start(mean, mean)
        with np.errstate(all="ignore"):
            level = np.nan_to_num(family.link.forward(mean), posinf=0.0, neginf=0.0)
        u = parametric.fit(weights, level - problem.offset)
        eta = eta + parametric.dot(u)
    sizes = [smoother.basis.size for smoother in problem.smoothers]
    estimate = Estimate(u, [np.zeros(size) for size in sizes], [0.0] * len(sizes))
    return estimate, _Point.at(problem, eta)


def _line_search(
    problem: Problem, point: _Point, move: Floats, weights: Floats, residuals: Floats, local: bool
) -> tuple[float, _Point]:
    """Halve the step until it is valid and the deviance does about as well as predicted.

    A smoother's step may rightly raise the deviance, so the test is against the change in the
    working sum of squares. Without smoothers it is Armijo's rule. A step that was not worked out
    at ``point`` (not ``local``) only has to be valid and not far worse.
    """
    weighted = weights * move
    gain, curvature = float(weighted @ residuals), float(weighted @ move)
    for halvings in range(_HALVINGS):
        share = 0.5**halvings
        trial = _Point.at(problem, point.eta + share * move)
        allowed = 1.9 * share**2 * curvature - 2 * share * gain if local else point.deviance
        slop = 1e-10 * point.deviance + 1e-13 * float(weights.sum()) * (trial.deviance < np.inf)
        if trial.deviance < np.inf and (
            problem.family.is_least_squares or trial.deviance <= point.deviance + allowed + slop
        ):
            return share, trial
    return 0.0, point


def _no_valid_fit(family: Family) -> DataError:
    return DataError(
        f"No coefficients were found that give valid means for the {family.name} family with the "
        f"{family.link.name} link. Check the sign of the response, or use another link."
    )
