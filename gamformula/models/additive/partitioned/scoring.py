"""Local scoring by passes: each condenses the working regression, which is solved in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamformula.engine.additive.irls import constant_fit, irls, no_valid_fit
from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.smoothness import SETTLED_MOVE, Chooser, df_move
from gamformula.engine.additive.variances import Aim, Variances
from gamformula.engine.additive.working import WorkingModel
from gamformula.families.likelihood import Likelihood, Point
from gamformula.families.steps import Parameters, parameters_of
from gamformula.models.additive.holding import Holding, solve_with_shapes
from gamformula.models.additive.partitioned.columns import Matrices, matrices_of
from gamformula.models.additive.partitioned.condensing import (
    Condensed,
    CondensedProblem,
    Working,
    plain,
)
from gamformula.models.additive.partitioned.excess import excess_in
from gamformula.models.additive.partitioned.predictor import Loss, Predictor, by_term
from gamformula.models.additive.partitioned.study import Study
from gamformula.models.additive.posing import pose
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.groups import is_random
from gamformula.numerics.mixing import Mixer
from gamformula.numerics.quadratic import QuadraticForm
from gamformula.numerics.smoother import Weighted, is_automatic
from gamformula.terms.design import Design

_START = Control(tolerance=0.05, max_iterations=12)
# Where rows can separate, no step moves a linear predictor further than this.
_LONGEST = 5.0
# Steps end when their squared length, in standard errors, is this many times the tolerance.
_SETTLED = 10
_MOST_CHOICES = 20


@dataclass(frozen=True, eq=False)
class Guess:
    """All that is being estimated. There are no ``smoothers`` until a step has chosen them."""

    predictor: Predictor
    smoothers: Sequence[Weighted] = ()
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Step:
    """One solved working regression, from ``start`` to ``end``.

    Attributes
    ----------
    size, shift
        The squared length of the step in standard errors: in the terms, and in the family.
    change
        The step on a scale that is the same for every step.
    gain
        By how much the deviance is expected to fall.
    highest
        A deviance beyond this at the next pass shows that the step was too long.
    """

    start: Guess
    end: Guess
    problem: CondensedProblem
    solution: Solution
    holding: Holding
    size: float
    shift: float
    change: Floats
    gain: float
    highest: float

    @property
    def sums(self) -> dict[Any, Any]:
        """The sums of its pass."""
        return self.problem.source.sums

    @property
    def predictor(self) -> Predictor:
        """The result, if it is the last step. The family stays that of the pass."""
        return replace(self.end.predictor, family=self.start.predictor.family)


def first_guesses(
    study: Study, design: Design, data: Likelihood, control: Control, loss: Loss | None = None
) -> tuple[Guess, Guess]:
    """Return a rough fit to the sample, and a constant to fall back on."""
    problem = pose(design, study.sample, data, data.weights)
    if data.family.closed:
        problem = replace(problem, likelihood=_tempered(problem))
    rough = replace(_START, holds_family=control.holds_family)
    fit = irls(problem, rough, choose=Chooser(problem, "reml", probes=False).choose_roughly)
    family, constant = fit.point.likelihood.family, constant_fit(problem)[0]
    own, flat = (by_term(design, problem.parametric, e.u, e.coefficients) for e in (fit, constant))
    return Guess(Predictor(design, own, family, loss)), Guess(
        Predictor(design, flat, data.family, loss)
    )


def _tempered(problem: Problem) -> Likelihood:
    """Draw each response towards the mean by its leverage, so that no level can separate.

    A level with a few rows often does so in a sample, and would then start far from its estimate.
    """
    data, (rows, parts) = problem.likelihood, problem.parametric.own_rows()
    inverse = cholesky.inverse(problem.parametric.factor(data.weights))
    shares = data.weights * QuadraticForm(inverse, tuple(parts)).diagonal(dict(enumerate(rows)))
    mean = data.family.centre(data.y, data.weights)
    return replace(data, y=(data.y + shares * mean) / (1 + shares))


class _Chooser(Chooser):
    """Takes the overdispersion as given, since condensed rows cannot show it."""

    excess: float | None = None

    def dispersion(self, point: Point, smoothers: list[Weighted], weights: Floats) -> float | None:
        return self.excess


class Scoring:
    """The steps to the fit of a design. Curves take their df from any ``pilot`` smoothers."""

    #: The last working regression in which something was chosen.
    variances: Variances
    #: As in ``Integrated``, if random effects are integrated out.
    cost = 0.0

    def __init__(
        self, study: Study, design: Design, control: Control, pilot: Sequence[Weighted] = ()
    ) -> None:
        self.study, self.design, self.control, self.pilot = study, design, control, pilot
        self.catalogue, self.sample = (
            study.catalogue(design),
            matrices_of(design.terms, study.sample),
        )
        self.parameters = Parameters(np.zeros(0))
        self.passes = self.sweeps = self.choices = 0
        self.has_settled = self.has_counts = False

    def climb(
        self,
        guess: Guess,
        fallback: Guess | None = None,
        settled: float | None = None,
        first: Condensed | None = None,
    ) -> tuple[Step, bool]:
        """Return the last step, and whether it was small. The ``first`` pass may have been made."""
        family, mixer, last = guess.predictor.family, Mixer(), None
        settled = settled or _SETTLED * self.control.tolerance
        sample = guess.predictor.point(self.study.sample, self._matrices(guess)).likelihood
        self.has_counts = sample.count_sizes is not None
        if not self.control.holds_family:
            self.parameters = parameters_of(family, sample.y)
        for _ in range(self.control.max_iterations):
            condensed, first = first or self.condense(guess), None
            self.passes += 1
            deviance = condensed.sums["deviance"]
            if deviance == np.inf or (last and deviance > last.highest):
                if fallback is None:
                    break
                guess = self._between(fallback, guess, 0.3)
                mixer.forget()
                continue
            step = self.step(guess, condensed)
            # Once steps shrink quickly, the next is as much smaller again.
            rate = min(1.0, 10 * step.size / last.size) if last and 0 < step.size < 0.05 else 1.0
            if family.is_least_squares or step.size * rate + step.shift < settled:
                return step, step.solution.converged
            guess, fallback = step.end, None
            if step.start.predictor.design is self.design:
                is_slow = last and step.size + step.shift > 0.01 * (last.size + last.shift)
                if not is_slow:
                    mixer.forget()
                guess = self._at(guess, mixer.next(self._vector(guess), step.change))
                guess, fallback = self._restrained(step.start, guess), step.start
            last = step
        if last is None:
            raise no_valid_fit(family)
        return last, False

    def condense(self, guess: Guess) -> Condensed:
        """Make the pass for a step."""
        df = sum((each.df for each in guess.smoothers), len(self.design.names))
        return Condensed.of(self.study, self._working(guess, df * bool(guess.smoothers)))

    def _working(self, guess: Guess, df: float) -> Working:
        """Return the family's own regression, whose parameters allow for some ``df``."""
        share = df / self.study.rows.count
        return Working(
            guess.predictor, self.catalogue, plain, self.parameters, share, self.has_counts
        )

    def step(self, guess: Guess, condensed: Condensed) -> Step:
        """Solve the working regression of a pass."""
        problem, family = condensed.problem(self.design), guess.predictor.family
        known = 1.0 if family.known_scale else None
        solution, holding, _ = self._solve(guess, problem, Aim(), known)
        before, after = condensed.residuals, solution.working_residuals
        move, y, rows = before - after, problem.likelihood.y, self.study.rows.count
        scale = known or max(float(after @ after + 1e-10 * y @ y) / rows, 1e-300)
        end, shift, steps = self._end(guess, problem, solution, scale)
        size, gain = float(move @ move), float(condensed.sums["squares"] - after @ after)
        # A penalty may rightly raise the deviance, and a family's parameters change its meaning.
        highest = (1 + 1e-9) * condensed.sums["deviance"] + max(size - gain, 0) + scale
        if len(steps) or guess.predictor.design is not self.design:
            highest = np.inf
        moves = end.predictor.terms(self.sample) - self._terms(guess)
        weight = condensed.sums["information"] / scale / self.study.sample.size
        change = np.append(np.sqrt(weight) * moves, steps)
        return Step(
            guess, end, problem, solution, holding, size / scale, shift, change, gain, highest
        )

    def _end(
        self, guess: Guess, problem: CondensedProblem, solution: Solution, scale: float
    ) -> tuple[Guess, float, Floats]:
        """Return the guess after a step, and the ``shift`` and the ``change`` of its family."""
        family, slopes = guess.predictor.family, problem.source.sums["slopes"]
        steps = self.parameters.step(family, slopes)
        family = self.parameters.family_at(family, self.parameters.places(family) + steps)
        own = by_term(self.design, problem.parametric, solution.u, solution.coefficients)
        predictor = Predictor(self.design, own, family, guess.predictor.loss)
        shift = abs(float(steps @ slopes[1] @ steps))
        return (
            Guess(predictor, solution.smoothers, scale),
            shift,
            steps * np.sqrt(np.abs(np.diag(slopes[1]))),
        )

    def _solve(
        self, guess: Guess, problem: CondensedProblem, aim: Aim, known: float | None
    ) -> tuple[Solution, Holding, float]:
        """Fit a condensed problem at the best smoothness, and return the scale of that choice."""
        family, tally = guess.predictor.family, problem.source.sums.get("excess")
        found = excess_in(tally, family, problem.parametric.rank, guess.smoothers)
        scale, excess = known or 1.0, found[0].scale(found[1]) if found else None
        self.choices += 1

        def solve(own: Problem, control: Control) -> Solution:
            chooser = _Chooser(own, control.method, pilot=self.pilot)
            chooser.choices, chooser.excess = self.choices, excess

            def choose(working: WorkingModel, at: Point, response: Floats) -> Any:
                nonlocal scale
                # Shapes bring penalties of their own, which are chosen afresh.
                for place, each in enumerate(guess.smoothers):
                    if own.smoothers[place] is problem.smoothers[place]:
                        working.smoothers[place] = own.smoothers[place].weighted(
                            working.weights, each
                        )
                is_free = any(is_automatic(each) or is_random(each) for each in working.smoothers)
                if not is_free or (self.has_settled and own is problem):
                    return working.smoothers, True
                chosen, scale = chooser.revise(working, at, response, aim, known)
                self.variances = chooser.variances
                return chosen, True

            return irls(own, control, choose=choose)

        # Backfitting takes its standard errors from the mean square of the rows that it has.
        share = np.sqrt(min(len(problem.offset) / self.study.rows.count, 1))
        control = replace(self.control, tolerance=self.control.tolerance * share)
        solution, holding = solve_with_shapes(self.design, self.study.kept, problem, control, solve)
        self.sweeps += solution.sweeps
        moves = map(df_move, solution.smoothers, guess.smoothers)
        is_still = max(moves, default=1) < SETTLED_MOVE or self.choices >= _MOST_CHOICES
        self.has_settled = is_still and not (self.design.groupings or holding.refit)
        return solution, holding, scale

    def _matrices(self, guess: Guess) -> Matrices:
        is_same = guess.predictor.design is self.design
        return self.sample if is_same else guess.predictor.matrices(self.study.sample)

    def _terms(self, guess: Guess) -> Floats:
        return guess.predictor.terms(self._matrices(guess))

    def _pieces(self, guess: Guess) -> list[Floats]:
        own = [each for parts in guess.predictor.coefficients.values() for each in parts]
        return [*own, self.parameters.places(guess.predictor.family)]

    def _vector(self, guess: Guess) -> Floats:
        return np.concatenate(self._pieces(guess))

    def _at(self, guess: Guess, vector: Floats) -> Guess:
        """Undo ``_vector``."""
        spans = consecutive([len(each) for each in self._pieces(guess)])
        pieces, predictor = (vector[span] for span in spans), guess.predictor
        own = {at: [next(pieces) for _ in parts] for at, parts in predictor.coefficients.items()}
        family = self.parameters.family_at(predictor.family, next(pieces))
        return replace(guess, predictor=replace(predictor, coefficients=own, family=family))

    def _between(self, start: Guess, end: Guess, share: float) -> Guess:
        return self._at(end, (1 - share) * self._vector(start) + share * self._vector(end))

    def _restrained(self, start: Guess, end: Guess) -> Guess:
        family = start.predictor.family
        if not family.can_separate or family.link.name in ("identity", "sqrt", "inverse"):
            return end
        longest = np.abs(
            end.predictor.terms(self.sample) - start.predictor.terms(self.sample)
        ).max()
        return end if longest <= _LONGEST else self._between(start, end, _LONGEST / longest)
