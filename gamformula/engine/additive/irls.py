"""The fit at given smoothness: backfitting inside iteratively reweighted least squares."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gamformula.engine.additive.backfitting import Estimate, Precision
from gamformula.engine.additive.newton import PATIENCE, newton
from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.working import WorkingModel
from gamformula.errors import DataError
from gamformula.families.base import Family
from gamformula.families.likelihood import Point
from gamformula.numerics.arrays import Floats
from gamformula.numerics.mixing import damped_share
from gamformula.numerics.nuisance import Nuisance
from gamformula.numerics.smoother import Weighted

_HALVINGS = 30
_SLACK = 0.04
# Weights that change by under this many times the tolerance count as unchanged.
_NEGLIGIBLE = 5
# A family's parameters have settled when their squared move is this many times the tolerance.
_SETTLED = 0.01


# From the working model, the point and the working response: new smoothers, and if they are final.
Choose: TypeAlias = Callable[[WorkingModel, Point, Floats], tuple[list[Weighted], bool]]


def irls(
    problem: Problem, control: Control, start: Solution | None = None, choose: Choose | None = None
) -> Solution:
    """Form the working response and weights, backfit, and repeat.

    Smoothers of chosen df keep the smoothness that they have in ``start``, unless ``choose``
    revises it between the steps. The family's own parameters are improved after each step.
    """
    family, parametric, bases = problem.likelihood.family, problem.parametric, problem.bases
    working = WorkingModel(parametric, problem.smoothers, _NEGLIGIBLE * control.tolerance)
    estimate, point = constant_fit(problem)
    guide = point if family.is_least_squares or start else _first_guess(problem)
    stepper = _Stepper(problem, control, point, guide)
    curves: list[Floats | float] = [0.0] * len(bases)
    if start:
        estimate, point, guide = Estimate(start.u, start.coefficients), start.point, start.point
        curves = estimate.curves(bases)
        working.resume(start.working_weights, start.smoothers)
    sweeps, exhausted, contraction, settled = 0, 0, 1.0, choose is None
    for iteration in range(1, control.max_iterations + 1):
        residuals, weights = guide.working()
        residuals, weights = working.update(residuals, weights), working.weights
        if guide is not point:
            residuals += guide.eta - point.eta
        if choose and not settled and (family.is_least_squares or start or iteration > 1):
            response = residuals + point.eta - problem.offset
            working.smoothers, settled = choose(working, point, response)
        precision = stepper.precision(point, contraction)
        surplus = point.surplus if guide is point else None
        if iteration > PATIENCE:
            surplus = surplus or point.outlying(weights)
        if surplus:
            fit = newton(problem, working, estimate, curves, residuals, precision, surplus)
        else:
            fit = problem.backfit(working, bases, estimate, curves, residuals, precision)
        sweeps, contraction = sweeps + fit.sweeps, fit.contraction

        move = parametric.dot(fit.estimate.u)
        for addition in (problem.offset, *curves):
            move += addition
        move -= point.eta
        share, point, is_small = stepper.step(
            point, move, weights, residuals, guide is point, surplus
        )
        last_u, guide = estimate.u, point
        estimate = fit.estimate if share == 1 else estimate.towards(fit.estimate, share)
        curves = curves if share == 1 else estimate.curves(bases)
        if not control.holds_family:
            df = parametric.rank + sum(each.df for each in working.smoothers) if bases else 0.0
            guide, change, stretch = point.improved(problem.offset, df)
            if stretch:
                estimate = estimate.times(1 + stretch)
                curves = [(1 + stretch) * curve for curve in curves]
            point, is_small = guide, is_small and change < _SETTLED * control.tolerance
        converged = fit.converged and (family.is_least_squares or (is_small and settled))
        exhausted += working.is_stiff and fit.sweeps == control.max_sweeps
        if converged or share == 0 or exhausted > 2 or family.is_least_squares:
            break
    if point.deviance == np.inf:
        raise no_valid_fit(family)
    return Solution(
        u=estimate.u,
        coefficients=estimate.coefficients,
        point=point,
        smoothers=working.smoothers,
        working_weights=weights,
        working_residuals=fit.residuals if share == 1 else residuals - share * move,
        last_step=estimate.u - last_u,
        iterations=iteration,
        sweeps=sweeps,
        converged=converged,
    )


class _Stepper:
    """Decides how much of each step to take, and whether it was small enough to stop."""

    def __init__(self, problem: Problem, control: Control, constant: Point, guess: Point) -> None:
        self.problem, self.control = problem, control
        self.constant = constant if constant.deviance < np.inf else guess
        self.last: tuple[Floats, float, float] | None = None
        self.is_slow = False

    @property
    def start(self) -> float:
        """The deviance without any term."""
        return self.constant.deviance

    def _scale(self, point: Point) -> float:
        # Under separation the deviance falls to zero, and would never let a step count as small.
        # Nor would that of data without noise.
        share = 0.01 if self.problem.likelihood.family.can_separate else 1e-8
        least = max(share * self.start, 1e-300)
        return max(min(point.deviance, self.start), least) / len(point.eta)

    def precision(self, point: Point, contraction: float) -> Precision:
        """Return how closely to backfit: only loosely while the weights are still to change."""
        limits = self.control.tolerance, self.control.max_sweeps
        if self.problem.likelihood.family.is_least_squares:
            return Precision(*limits)
        if point.likelihood is not self.constant.likelihood:
            self.constant = point.likelihood.at(self.constant.eta)
        # Steps that hardly shrink show a slow direction that the measured contraction missed.
        return Precision(*limits, self._scale(point), _SLACK, 1.0 if self.is_slow else contraction)

    def step(
        self,
        point: Point,
        move: Floats,
        weights: Floats,
        residuals: Floats,
        local: bool,
        surplus: Nuisance | None,
    ) -> tuple[float, Point, bool]:
        """Halve ``move`` until it is valid and lowers the penalised deviance, by Armijo's rule.

        A smoother's step may rightly raise the deviance. Its penalty is taken to have the slope
        that makes the whole step best for the working response. A step that was not worked out at
        ``point`` (not ``local``) only has to be valid and not far worse.
        """
        if self.problem.likelihood.family.is_least_squares:
            return 1.0, point.likelihood.at(point.eta + move), True
        weighted = weights * move
        size, gain = float(weighted @ move), float(weighted @ residuals)
        if surplus:
            size = max(size - float(move @ surplus.times(move[:, None])[:, 0]), 0.0)
        # A step holds the error of two backfits, and the rounding in eta and in a long sum.
        tolerance = self.control.tolerance * (10 if self.problem.smoothers else 1)
        small = self._scale(point) * max(tolerance**2, 1e-4 * tolerance**2 * len(move))
        small += 1e-26 * float(np.multiply(weights, point.eta, out=weighted) @ point.eta)
        slop = 1e-10 * point.deviance + 1e-15 * self.start + small
        self.is_slow = self.last is not None and size > 0.25 * self.last[1]
        share = 1.0
        if self.last is not None and size >= 0.02 * self.last[1]:
            share = damped_share(move, self.last[0], self.last[2], weights)
        share = min(share, point.trusted_share(move))
        for _ in range(_HALVINGS):
            trial = point.likelihood.at(point.eta + (move if share == 1 else share * move))
            allowed = share * (1.9 * size - 2 * gain) if local else point.deviance
            # The constant has no penalty, so a fit that is far worse cannot be on the way.
            highest = min(point.deviance + allowed, max(point.deviance, 2 * self.start))
            if trial.deviance < np.inf and trial.deviance <= highest + slop:
                self.last = (move, size, share) if local else None
                return share, trial, size <= small
            share /= 2
        return 0.0, point, size <= small


def _first_guess(problem: Problem) -> Point:
    """Return a linear predictor near the response, which need not be additive."""
    family = problem.likelihood.family
    start = problem.likelihood.first_guess()
    eta = family.predictor(start)
    usable = np.isfinite(eta) & (eta > family.link.lowest)
    if not usable.any():
        raise no_valid_fit(family)
    if not usable.all():
        eta = np.where(usable, eta, np.median(eta[usable]))
    return problem.likelihood.at(eta)


def constant_fit(problem: Problem) -> tuple[Estimate, Point]:
    """Return the model that is closest to the mean response, for steps to fall back on."""
    likelihood, parametric = problem.likelihood, problem.parametric
    family, weights = likelihood.family, likelihood.weights
    u, eta = np.zeros(parametric.rank), problem.offset
    if not family.is_least_squares:
        mean = np.array([family.centre(likelihood.y, weights)])
        if not family.is_valid(mean):
            mean = family.start(mean)
        level = np.nan_to_num(family.predictor(mean), posinf=0.0, neginf=0.0)
        u = parametric.fit(weights, level - problem.offset)
        eta = eta + parametric.dot(u)
        if problem.offset.any():
            # What is left of a wide offset can take the mean out of its range on one side.
            rise = parametric.fit(weights, np.ones(len(eta)))
            constant, shifts = parametric.dot(rise), [0.0, *(level - (eta.min(), eta.max()))]
            shift = min(shifts, key=lambda by: likelihood.at(eta + by * constant).deviance)
            u, eta = u + shift * rise, eta + shift * constant
    estimate = Estimate(u, [np.zeros(smoother.basis.size) for smoother in problem.smoothers])
    return estimate, problem.likelihood.at(eta)


def no_valid_fit(family: Family) -> DataError:
    """Return the error for a model in which some row always has an impossible mean."""
    return DataError(
        f"No coefficients were found that give valid means for the {family.name} family with the "
        f"{family.link.name} link. Check the sign of the response, or use another link."
    )
