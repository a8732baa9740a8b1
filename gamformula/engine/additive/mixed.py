"""Maximise the marginal likelihood of a model with random effects and a non-Gaussian response.

Each step solves the working regression of ``marginal``. The steps converge only linearly, since the
variances and the coefficients pull on each other, and Anderson's mixing speeds them up.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.engine.additive.backfitting import Estimate, Precision
from gamformula.engine.additive.marginal import Modes
from gamformula.engine.additive.newton import PATIENCE, newton
from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.smoothness import Chooser
from gamformula.engine.additive.variances import Aim, Variances
from gamformula.engine.additive.working import WorkingModel
from gamformula.families.likelihood import Likelihood
from gamformula.families.steps import Parameters, parameters_of
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.groups import WeightedGroups, is_random
from gamformula.numerics.mixing import Mixer
from gamformula.numerics.smoother import Weighted

_MEMORY = 4
# Steps end when their squared length, in standard errors, is this many times the tolerance.
_SETTLED = 0.1
# All variances grow by this share, to find how the coefficients follow.
_NUDGE = 0.05
# Under separation every row's weight falls to zero, and the steps would never end.
_NO_INFORMATION = 1e-2


@dataclass(frozen=True, eq=False)
class _State:
    """All that is being estimated."""

    likelihood: Likelihood
    estimate: Estimate
    smoothers: list[Weighted]
    scale: float

    @property
    def groups(self) -> dict[int, WeightedGroups]:
        return {at: each for at, each in enumerate(self.smoothers) if is_random(each)}

    def rest(self, problem: Problem) -> Floats:
        """Return the linear predictor without the random effects."""
        rest, coefficients = (
            problem.offset + problem.parametric.dot(self.estimate.u),
            self.estimate.coefficients,
        )
        for at, basis in enumerate(problem.bases):
            rest += 0.0 if at in self.groups else basis.dot(coefficients[at])
        return rest

    @cached_property
    def _parameters(self) -> Parameters:
        return parameters_of(self.likelihood.family, self.likelihood.y)

    @cached_property
    def places(self) -> Floats:
        """The family's free parameters, on the scales of their search."""
        return self._parameters.places(self.likelihood.family)

    def pieces(self) -> list[Floats]:
        thetas = (each.theta for each in self.groups.values())
        return [self.places, self.estimate.u, *self.estimate.coefficients, *thetas]

    @property
    def vector(self) -> Floats:
        return np.concatenate(self.pieces())

    def at(self, vector: Floats) -> "_State":
        """Return the state that has this ``vector``."""
        places, u, *rest = (vector[span] for span in consecutive([len(p) for p in self.pieces()]))
        smoothers, count = list(self.smoothers), len(self.smoothers)
        for (at, each), theta in zip(self.groups.items(), rest[count:], strict=True):
            smoothers[at] = replace(each, theta=theta)
        family = self._parameters.family_at(self.likelihood.family, places)
        likelihood, scale = replace(self.likelihood, family=family), family.own_scale or self.scale
        return _State(likelihood, Estimate(u, rest[:count]), smoothers, scale)


def _reweighted(problem: Problem, smoothers: list[Weighted], weights: Floats) -> list[Weighted]:
    pairs = zip(problem.smoothers, smoothers, strict=True)
    return [source.weighted(weights, previous) for source, previous in pairs]


def usual_variance(groups: Mapping[int, WeightedGroups], information: float) -> float:
    """Return about the variance of a mean of the other terms, given the sum of the weights."""
    # Random effects leave the other terms about as much information as they have levels.
    df = min(each.df for each in groups.values()) + 1
    return float(1 / information + sum(np.trace(each.covariance) for each in groups.values()) / df)


def variance_change(old: WeightedGroups, new: WeightedGroups) -> Floats:
    """Return the change in a grouping's covariance, roughly in standard errors."""
    noise = new.source.levels / np.einsum("gii", new.totals).sum()
    change = (new.covariance - old.covariance).ravel()
    return np.asarray(change * np.sqrt(new.source.levels / 2) / (np.trace(new.covariance) + noise))


class _Ascent:
    """The steps from one state to the best, with the variances free or held."""

    def __init__(self, problem: Problem, control: Control, chooser: Chooser) -> None:
        self.problem, self.control, self.chooser = problem, control, chooser
        self.working = WorkingModel(problem.parametric, problem.smoothers, 0.0)
        self.iterations = self.sweeps = 0

    def modes(self, state: _State) -> Modes:
        effects = {at: state.estimate.coefficients[at] for at in state.groups}
        return Modes(state.likelihood, state.rest(self.problem), state.groups, effects, state.scale)

    def _step(self, state: _State, modes: Modes, held: bool) -> tuple[_State, float]:
        """Return the next state, and the squared move of its family's parameters."""
        problem, working, data = self.problem, self.working, modes.integrated
        working.resume(data.weights, _reweighted(problem, state.smoothers, data.weights))
        aim = Aim(len(state.groups) < len(state.smoothers), data.tilts, held)
        family = state.likelihood.family
        known = 1.0 if family.known_scale else family.own_scale
        working.smoothers, scale = self.chooser.revise(
            working, modes.point, data.response - problem.offset, aim, known
        )
        own = state.estimate.coefficients
        start = Estimate(state.estimate.u, [modes.effects.get(at, t) for at, t in enumerate(own)])
        curves, residuals = start.curves(problem.bases), data.response - modes.point.eta
        precision = Precision(self.control.tolerance, self.control.max_sweeps, scale)
        if self.iterations >= PATIENCE and (surplus := modes.point.outlying(data.weights)):
            fit = newton(problem, working, start, curves, residuals, precision, surplus)
        else:
            fit = problem.backfit(working, problem.bases, start, curves, residuals, precision)
        self.iterations, self.sweeps = self.iterations + 1, self.sweeps + fit.sweeps
        likelihood, move = modes.with_better_family(sum(each.df for each in state.groups.values()))
        scale = likelihood.family.own_scale or scale
        return _State(likelihood, fit.estimate, working.smoothers, scale), move

    def _change(self, old: _State, new: _State, weights: Floats) -> Floats:
        """Return the difference between two states, in standard errors."""
        error = new.scale * usual_variance(new.groups, weights.sum())
        rest = new.rest(self.problem) - old.rest(self.problem)
        changes = [
            np.sqrt(weights / weights.sum() / error) * rest,
            (new.places - old.places) * new.likelihood.family.is_ordered / np.sqrt(error),
            *(variance_change(old.groups[at], each) for at, each in new.groups.items()),
        ]
        return np.concatenate(changes)

    def climb(self, state: _State, held: bool, settled: float) -> tuple[_State, bool]:
        """Return the state at which the steps end, and whether they did."""
        last, mixer, highest = state, Mixer(_MEMORY), np.inf
        for _ in range(self.control.max_iterations):
            modes = self.modes(state)
            if (misfit := modes.misfit) == np.inf or misfit > highest:  # the step went too far
                state = state.at((state.vector + last.vector) / 2)
                mixer.forget()
                continue
            if state.likelihood.family.can_separate and modes.weights.sum() < _NO_INFORMATION:
                break
            highest = misfit + max(abs(misfit), len(modes.rest)) / 2
            last, (state, move) = state, self._step(state, modes, held)
            change = self._change(last, state, weights := modes.integrated.weights)
            if change @ change + move < settled:
                return state, True
            mixed = state.at(mixer.next(state.vector, change))
            # Mixing finds a saddle as readily as a peak, by going back against the step.
            if self._change(last, mixed, weights) @ change > 0:
                state = mixed
            else:
                mixer.forget()
        return last, False


def maximise(problem: Problem, control: Control, chooser: Chooser, start: Solution) -> Solution:
    """Return the fit that maximises the marginal likelihood, from a penalised one."""
    likelihood, ascent = start.point.likelihood, _Ascent(problem, control, chooser)
    scale = float(start.working_weights @ start.working_residuals**2) / max(
        len(likelihood.y) - start.df, 1
    )
    scale = 1.0 if likelihood.family.known_scale else likelihood.family.own_scale or scale
    state = _State(likelihood, Estimate(start.u, start.coefficients), start.smoothers, scale)
    state, converged = ascent.climb(state, False, _SETTLED * control.tolerance)
    modes = ascent.modes(state)
    if modes.point.deviance == np.inf:
        return replace(start, converged=False)
    data, iterations, sweeps = modes.integrated, ascent.iterations, ascent.sweeps
    smoothers = _reweighted(problem, state.smoothers, data.weights)
    drift = _drift(ascent, state, smoothers) if converged else None
    return replace(
        start,
        u=state.estimate.u,
        coefficients=[modes.effects.get(at, t) for at, t in enumerate(state.estimate.coefficients)],
        point=modes.point,
        smoothers=smoothers,
        working_weights=data.weights,
        working_residuals=data.response - modes.point.eta,
        iterations=start.iterations + iterations,
        sweeps=start.sweeps + sweeps,
        converged=converged,
        drift=drift,
    )


def _drift(ascent: _Ascent, state: _State, smoothers: list[Weighted]) -> Estimate | None:
    """Return how the coefficients move when all variances rise by one standard error."""
    moved, converged = ascent.climb(replace(state, smoothers=nudged(state.smoothers)), True, 1e-4)
    if not converged or not (count := nudges(ascent.chooser.variances, smoothers)):
        return None
    return moved.estimate.less(state.estimate).times(count)


def nudged(smoothers: Sequence[Weighted]) -> list[Weighted]:
    """Return the smoothers with all variances a little larger."""
    return [replace(s, theta=s.theta * (1 + _NUDGE)) if is_random(s) else s for s in smoothers]


def nudges(variances: Variances, smoothers: list[Weighted]) -> float | None:
    """Return how many nudges make a standard error, given the regression after one.

    The working regression takes its weights as known, and so overstates what is known of the
    variances: the ``uncertainty`` of the groupings among ``smoothers`` grows to match.
    """
    gradient, hessian = variances.derivatives()
    slope, assumed = gradient @ variances.theta, variances.theta @ hessian @ variances.theta
    if assumed < 1 or slope <= 0:
        return None
    curvature = min(slope / (_NUDGE * (1 + _NUDGE)), assumed)
    for at, each in enumerate(smoothers):
        if is_random(each) and each.uncertainty is not None:
            smoothers[at] = replace(each, uncertainty=each.uncertainty * assumed / curvature)
    return float(np.sqrt(2 / curvature)) / _NUDGE
