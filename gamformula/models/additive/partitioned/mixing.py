"""Steps by passes towards the marginal likelihood of a non-Gaussian model with random effects.

They are those of ``engine/additive/mixed.py``, except that the modes take one Newton step for each
step of the rest. Quadrature needs a pass of its own, to weigh its nodes.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gamformula.engine.additive.backfitting import Estimate
from gamformula.engine.additive.marginal import Modes, is_single, laplace_pull, two_nodes
from gamformula.engine.additive.mixed import nudged, nudges, usual_variance, variance_change
from gamformula.engine.additive.quadrature import Posterior, Quadrature
from gamformula.engine.additive.variances import Aim
from gamformula.families.likelihood import Point
from gamformula.formula.data.frame import Frame
from gamformula.models.additive.layout import Layout
from gamformula.models.additive.partitioned.columns import Matrices
from gamformula.models.additive.partitioned.condensing import Condensed, CondensedProblem, Scored
from gamformula.models.additive.partitioned.predictor import Predictor, combined
from gamformula.models.additive.partitioned.scoring import Guess, Scoring, Step
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.groups import WeightedGroups, is_random
from gamformula.numerics.quadratic import QuadraticForm

_PULL = "(pull)"


def maximise(rough: Scoring, start: Step) -> tuple[Step, bool, Scoring]:
    """Return the last step from a penalised fit, whether it was small, and what took the steps."""
    scoring = _Marginal(rough, start.problem)
    family, solution = start.end.predictor.family, start.solution
    scale = 1.0 if family.known_scale else family.own_scale or start.end.scale
    step, converged = scoring.climb(
        replace(start.end, scale=scale), settled=rough.control.tolerance * 10
    )
    if not converged:
        return step, False, scoring
    solution, cost, scoring.held = step.solution, scoring.cost, True
    moved, has_moved = scoring.climb(
        replace(step.end, smoothers=nudged(step.end.smoothers)),
        settled=1e-6 * sum(each.source.levels for each in _groups(step.end).values()),
    )
    smoothers, scoring.cost = list(solution.smoothers), cost
    if has_moved and (count := nudges(scoring.variances, smoothers)):
        # The two steps have their own rows, and so their own coordinates.
        source, own = step.problem.source, moved.end.predictor.coefficients
        lines = sum(source.matrices[label][0] @ parts[0] for label, parts in own.items())
        u = step.problem.parametric.fit(np.ones(source.root.size), np.asarray(lines))
        before = Estimate(solution.u, solution.coefficients)
        drift = Estimate(u, moved.solution.coefficients).less(before).times(count)
        step = replace(step, solution=replace(solution, smoothers=smoothers, drift=drift))
    return step, True, scoring


def _groups(guess: Guess) -> dict[int, WeightedGroups]:
    return {at: each for at, each in enumerate(guess.smoothers) if is_random(each)}


class _Marginal(Scoring):
    """It keeps from each pass what the next needs: its ``problem``, and the effects' shifts."""

    def __init__(self, rough: Scoring, problem: CondensedProblem) -> None:
        vars(self).update(vars(rough))
        self.problem, self.held, self.has_settled = problem, False, False
        layout = Layout.of(self.design)
        self.labels = {layout.smoothers(label)[0]: label for label in self.design.groupings}
        self.shifts: dict[str, Floats] = {}
        self.posterior: Posterior | None = None

    def _effects(self, guess: Guess) -> dict[int, Floats]:
        return {at: guess.predictor.coefficients[label][1] for at, label in self.labels.items()}

    def _modes(self, guess: Guess, problem: CondensedProblem, pull: Floats | float = 0.0) -> Modes:
        """Return the modes in a condensed regression, from whose response a ``pull`` is taken."""
        data, own = problem.likelihood, guess.predictor.coefficients
        fixed = [label for label in own if label not in self.design.groupings]
        groups = {
            at: problem.smoothers[at].weighted(data.weights, each)
            for at, each in _groups(guess).items()
        }
        rest, effects = combined(problem.source.matrices, own, fixed), self._effects(guess)
        return Modes(replace(data, y=data.y - pull), rest, groups, effects, guess.scale)  # type: ignore[arg-type]

    def condense(self, guess: Guess) -> Condensed:
        groups, rows = _groups(guess), self.study.rows
        working = self._working(guess, sum(each.df for each in groups.values()))
        if not is_single(groups.values()):
            variances = self._modes(guess, self.problem).variances
            score = _Laplace(list(self.labels.values()), variances, guess.scale, self.shifts)
            return Condensed.of(self.study, replace(working, score=score))
        ((at, label),) = self.labels.items()
        modes = self._effects(guess)[at]
        nodes = _Nodes(
            guess.predictor, label, Quadrature.around(modes, groups[at], guess.scale, rows.count)
        )
        found = rows.total(nodes.sums)
        if found["deviance"] == np.inf:
            return Condensed(self.study, working, found)
        self.posterior, prior = nodes.rule.posterior(found["losses"]), nodes.rule.prior
        precision = found["information"] + 1 / prior
        reach = 3 * np.sqrt(guess.scale / precision)
        self.closer = modes + np.clip((found["score"] - modes / prior) / precision, -reach, reach)
        return Condensed.of(
            self.study, replace(working, score=partial(nodes.scored, self.posterior))
        )

    def step(self, guess: Guess, condensed: Condensed) -> Step:
        problem, family = condensed.problem(self.design), guess.predictor.family
        self.problem, posterior = problem, self.posterior
        tilts: tuple[Floats, ...]
        if posterior:
            tilts = (posterior.tilt(condensed.sums[*self.labels.values(), 1].ravel()),)
            self.cost = posterior.cost - condensed.sums["deviance"] / guess.scale
        else:
            pull = condensed.block((_PULL, 0))[:, 0]
            modes = self._modes(guess, problem, pull)
            (shifts, tilts), self.cost = modes.tilted(pull), modes.laplace_cost
            self.shifts = {self.labels[at]: each for at, each in shifts.items()}
        aim = Aim(len(self.labels) < len(guess.smoothers), tilts, self.held)
        known = 1.0 if family.known_scale else family.own_scale
        solution, holding, scale = self._solve(guess, problem, aim, known)
        end = self._end(guess, problem, solution, scale)[0]
        if posterior:
            effects = {at: b + self.closer - posterior.mean for at, b in self._effects(end).items()}
        else:
            effects = self._modes(end, problem, pull).effects
        moved = sum(
            problem.bases[at].dot(b - solution.coefficients[at]) for at, b in effects.items()
        )
        solution = replace(
            solution,
            coefficients=[effects.get(at, t) for at, t in enumerate(solution.coefficients)],
            point=problem.likelihood.at(solution.point.eta + moved),
            working_residuals=solution.working_residuals - moved,
        )
        end, shift, steps = self._end(guess, problem, solution, scale)
        change = self._change(guess, end, condensed.sums["information"])
        size = float(change @ change)
        return Step(
            guess,
            end,
            problem,
            solution,
            holding,
            size,
            shift,
            np.append(change, steps),
            0.0,
            np.inf,
        )

    def _change(self, start: Guess, end: Guess, information: float) -> Floats:
        """Return a step in standard errors. The modes count by their mean square."""
        own, groups = end.predictor.coefficients, _groups(end)
        fixed = [label for label in own if label not in self.design.groupings]
        moves = combined(self.sample, own, fixed) - combined(
            self.sample, start.predictor.coefficients, fixed
        )
        changes = [moves / np.sqrt(len(moves) * end.scale * usual_variance(groups, information))]
        for (at, each), before in zip(groups.items(), self._effects(start).values(), strict=True):
            changes.append(variance_change(_groups(start)[at], each))
            changes.append(
                (self._effects(end)[at] - before) * each.norms / np.sqrt(len(before) * end.scale)
            )
        return np.concatenate(changes)

    def _pieces(self, guess: Guess) -> list[Floats]:
        return [*super()._pieces(guess), *(each.theta for each in _groups(guess).values())]

    def _at(self, guess: Guess, vector: Floats) -> Guess:
        smoothers, end = list(guess.smoothers), len(vector)
        for at, each in reversed(_groups(guess).items()):
            smoothers[at], end = (
                replace(each, theta=vector[end - len(each.theta) : end]),
                end - len(each.theta),
            )
        return replace(super()._at(guess, vector), smoothers=smoothers)


@dataclass(frozen=True, eq=False)
class _Laplace:
    """The regression of Laplace's method, given the effects' covariance and their last shifts."""

    labels: list[str]
    variances: QuadraticForm
    scale: float
    shifts: dict[str, Floats]

    def __call__(self, point: Point, frame: Frame, matrices: Matrices) -> Scored:
        bases = {at: matrices[label][1] for at, label in enumerate(self.labels)}
        (residuals, weights), variances = (
            point.working(),
            self.scale * self.variances.diagonal(bases),
        )
        pull = laplace_pull(point, variances, weights)
        mean = point.eta + sum(matrices[label][1].dot(b) for label, b in self.shifts.items())
        return Scored(residuals + pull, weights, {_PULL: pull[:, None]}, two_nodes(mean, variances))


@dataclass(frozen=True, eq=False)
class _Nodes:
    """A quadrature ``rule`` for the random term ``label``, whose modes the ``predictor`` has."""

    predictor: Predictor
    label: str
    rule: Quadrature

    def _rows(self, point: Point, frame: Frame) -> tuple[Floats, Ints, Floats]:
        """Return the linear predictor without the effects, and each row's code and multiplier."""
        term = self.predictor.design.groupings[self.label]
        codes, z = frame.codes(term.group.label), term.values(frame)[:, 0]
        return point.eta - z * self.predictor.coefficients[self.label][1][codes], codes, z

    def sums(self, frame: Frame) -> dict[str, Any]:
        """Return each level's deviance at the nodes, and its score and information at the mode."""
        if (point := self.predictor.point(frame)).deviance == np.inf:
            return {"deviance": np.inf}
        (rest, codes, z), (residuals, weights) = self._rows(point, frame), point.working()
        losses = self.rule.points(point, rest, codes, z)[1]
        score, information = (
            np.bincount(codes, weights * z * v, losses.shape[1]) for v in (residuals, z)
        )
        return {
            "deviance": point.deviance,
            "losses": losses,
            "score": score,
            "information": information,
        }

    def scored(
        self, posterior: Posterior, point: Point, frame: Frame, matrices: Matrices
    ) -> Scored:
        """Return the regression whose score is the mean over the nodes."""
        rows = self._rows(point, frame)
        points = self.rule.points(point, *rows)[0]
        response, weights = posterior.regression(points, *rows)
        nodes = np.array([each.eta for each in points]), posterior.chances[:, rows[1]]
        return Scored(response - point.eta, weights, {}, nodes)
