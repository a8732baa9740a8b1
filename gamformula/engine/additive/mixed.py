"""Maximise the marginal likelihood of a model with random effects and a non-Gaussian response.

Each step solves the working regression of ``marginal``. The steps converge only linearly, since the
variances and the coefficients pull on each other, and Anderson's mixing speeds them up.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gamformula.engine.additive.backfitting import Estimate, Precision
from gamformula.engine.additive.marginal import Modes
from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.smoothness import Chooser
from gamformula.engine.additive.variances import Aim, Variances
from gamformula.engine.additive.working import WorkingModel
from gamformula.families.likelihood import Likelihood
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.groups import WeightedGroups, is_random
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

    @property
    def thresholds(self) -> Floats:
        family = self.likelihood.family
        return np.array([*family.parameters.values()] * family.is_ordered)

    def pieces(self) -> list[Floats]:
        thetas = (each.theta for each in self.groups.values())
        return [self.thresholds, self.estimate.u, *self.estimate.coefficients, *thetas]

    def at(self, vector: Floats) -> "_State":
        """Undo the joining of the ``pieces``."""
        thresholds, u, *rest = (
            vector[span] for span in consecutive([len(p) for p in self.pieces()])
        )
        smoothers, count = list(self.smoothers), len(self.smoothers)
        for (at, each), theta in zip(self.groups.items(), rest[count:], strict=True):
            smoothers[at] = replace(each, theta=theta)
        likelihood = self.likelihood
        if len(thresholds) and (np.diff(thresholds) > 0).all():
            likelihood = replace(
                likelihood, family=likelihood.family.shifted(thresholds - self.thresholds)
            )
        return _State(likelihood, Estimate(u, rest[:count]), smoothers, self.scale)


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

    def _step(self, state: _State, modes: Modes, held: bool) -> tuple[_State, Floats, float]:
        """Return the next state, its difference from this one in standard errors, and more."""
        problem, working, data = self.problem, self.working, modes.integrated
        working.resume(data.weights, _reweighted(problem, state.smoothers, data.weights))
        aim = Aim(len(state.groups) < len(state.smoothers), data.tilts, held)
        family = state.likelihood.family
        known = 1.0 if family.known_scale else family.own_scale
        working.smoothers, scale = self.chooser.revise(
            working, modes.point, data.response - problem.offset, aim, known
        )
        curves = state.estimate.curves(problem.bases)
        residuals = (
            data.response - problem.offset - problem.parametric.dot(state.estimate.u) - sum(curves)
        )
        precision = Precision(self.control.tolerance, self.control.max_sweeps, scale)
        fit = problem.backfit(working, problem.bases, state.estimate, curves, residuals, precision)
        self.iterations, self.sweeps = self.iterations + 1, self.sweeps + fit.sweeps
        likelihood, move = modes.with_better_family(sum(each.df for each in state.groups.values()))
        new = _State(likelihood, fit.estimate, working.smoothers, scale)
        share = data.weights / data.weights.sum()
        error = scale * usual_variance(new.groups, data.weights.sum())
        changes = [
            np.sqrt(share / error) * (new.rest(problem) - modes.rest),
            (new.thresholds - state.thresholds) / np.sqrt(error),
            *(variance_change(state.groups[at], each) for at, each in new.groups.items()),
        ]
        return new, np.concatenate(changes), move

    def climb(self, state: _State, held: bool, settled: float) -> tuple[_State, bool]:
        """Return the state at which the steps end, and whether they did."""
        results: list[Floats] = []
        changes: list[Floats] = []
        last, least = state, np.inf
        for _ in range(self.control.max_iterations):
            modes = self.modes(state)
            if modes.point.deviance == np.inf:  # go back towards the last state that was possible
                middle = (np.concatenate(state.pieces()) + np.concatenate(last.pieces())) / 2
                state, results, changes = state.at(middle), [], []
                continue
            if state.likelihood.family.can_separate and modes.weights.sum() < _NO_INFORMATION:
                break
            last, (state, change, move) = state, self._step(state, modes, held)
            if (size := float(change @ change)) + move < settled:
                return state, True
            if size >= 4 * least:  # the history has led astray
                results, changes, least = [], [], size
            results = [*results[-_MEMORY:], np.concatenate(state.pieces())]
            changes, least = [*changes[-_MEMORY:], change], min(size, least)
            if len(results) > 1:
                mixture = np.linalg.lstsq(np.diff(changes, axis=0).T, change, 1e-6)[0]
                state = state.at(results[-1] - mixture @ np.diff(results, axis=0))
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
