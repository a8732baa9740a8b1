"""From a formula for each predictor to a solved model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamformula.engine.additive.backfitting import Estimate, Precision
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.working import WorkingModel
from gamformula.engine.several.problem import JointProblem, JointSolution
from gamformula.engine.several.scoring import solve_jointly
from gamformula.errors import (
    ConvergenceWarning,
    DataError,
    SeparationWarning,
    each_warning_once,
    warn,
)
from gamformula.families.base import Family
from gamformula.families.likelihood import Likelihood
from gamformula.families.several.base import Parameter, Several, SharedPoint
from gamformula.formula.data.frame import Frame
from gamformula.formula.syntax.algebra import sides
from gamformula.formula.syntax.dependence import read_dependence
from gamformula.inference.covariance import hat_values
from gamformula.inference.sandwich import Clustered, NeweyWest
from gamformula.inference.shapes import ShapedBackfit
from gamformula.models.additive import fitting
from gamformula.models.additive.dependence import Assumed, chooses, with_intercepts
from gamformula.models.additive.holding import Holding, Shaping
from gamformula.models.additive.model import Model
from gamformula.models.additive.posing import pose
from gamformula.models.additive.several.joint import Joint, stacked_sandwich
from gamformula.models.additive.several.limits import (
    at_its_end,
    check_spread,
    running_off,
    why_unfinished,
)
from gamformula.models.additive.several.reading import learn_predictors
from gamformula.models.additive.several.state import PredictorState
from gamformula.numerics.smoother import Weighted
from gamformula.terms.design import Design
from gamformula.terms.smooth.random import check_groupings

# Every step factors the random effects of all predictors, but for the largest term.
_MOST_EFFECTS = 2_500


def estimate_several(formula: str, arguments: dict[str, Any], named: Family) -> PredictorState:
    """Fit ``formula`` and those of the other predictors, given all the arguments of ``gam``."""
    control = fitting.read_control(arguments)
    designs, frames, data = learn_predictors(formula, arguments, named)
    check_groupings([term for each in designs for term in each.groupings.values()], _MOST_EFFECTS)
    assumed = Assumed.of(read_dependence(arguments["errors"]), designs[0], frames[0])
    task = _Task(data, frames, control, assumed)
    conditioning, may_condition = [data.weights] * len(designs), True
    while True:
        triples = zip(designs, frames, conditioning, strict=True)
        problems = [pose(design, frame, data, weights) for design, frame, weights in triples]
        fit, solutions, holdings = task.solve(designs, problems)
        check_spread(fit, frames[0])
        problems = [
            replace(problem, likelihood=solution.point.likelihood)
            for problem, solution in zip(problems, solutions, strict=True)
        ]
        records = zip(designs, problems, solutions, holdings, strict=True)
        models = [fitting.model_of(*each, assumed) for each in records]
        finer = list(map(fitting.refined, models, frames, solutions))
        weights = [each.working_weights for each in solutions]
        if finer != designs:
            designs = finer
        elif may_condition and not fit.solution.converged and _loses_digits(problems, weights):
            conditioning, may_condition = weights, False
        else:
            break
    return task.state(_together(models, frames, problems), fit, solutions, holdings, arguments)


def _loses_digits(problems: Sequence[Problem], weights: Sequence[Any]) -> bool:
    return any(p.parametric.loses_digits(w) for p, w in zip(problems, weights, strict=True))


def constant_predictor(data: Likelihood) -> Problem:
    """Return the problem of a predictor that has only an intercept."""
    parametric = Parametric.of([np.ones((len(data.y), 1))], data.weights)
    return Problem(data, np.zeros(len(data.y)), parametric, [])


@dataclass(frozen=True, eq=False)
class _Task:
    """What stays the same while the terms are refined."""

    data: Likelihood
    frames: list[Frame]
    control: Control
    assumed: Assumed

    def solve(
        self, designs: list[Design], problems: list[Problem]
    ) -> tuple[JointSolution, list[Solution], list[Holding]]:
        """Fit the model. If a free curve lacks its shape, fit again with every step held to it."""
        constants = [constant_predictor(self.data)] * self.data.family.parameter_count
        fit = self._solve(JointProblem(self.data, problems + constants, hat_values))
        solutions = self._solutions(fit)
        shapings = list(map(Shaping.of, designs, self.frames, problems, solutions))
        if all(each.is_met for each in shapings):
            return fit, solutions, [each.unmoved() for each in shapings]
        places, shapes = fit.places, []
        for each, blocks, own in zip(shapings, places.blocks, places.smoothers, strict=False):
            shapes += [
                shape.after(blocks.start, own.start, len(places.parts)) for shape in each.shapes
            ]
        shaped = [each.problem for each in shapings] + constants
        held = self._solve(
            JointProblem(self.data, shaped, hat_values, backfit=ShapedBackfit(shapes))
        )
        pairs = zip(shapings, self._solutions(held), strict=True)
        results = [each.result(own, self._projected(each, own)) for each, own in pairs]
        solutions = [solution for solution, _ in results]
        return held.restyled(problems + constants, solutions), solutions, [h for _, h in results]

    def _projected(self, shaping: Shaping, solution: Solution) -> Any:
        """Return what the shapes do to one predictor's own working regression at the fit."""
        problem, backfit = shaping.problem, ShapedBackfit(shaping.shapes)
        if shaping.shapes:
            working = WorkingModel(problem.parametric, problem.smoothers, 0.0)
            working.resume(solution.working_weights, solution.smoothers)
            start = Estimate(solution.u, solution.coefficients)
            precision = Precision(self.control.tolerance, self.control.max_sweeps, 1.0)
            curves, residuals = start.curves(problem.bases), solution.working_residuals
            backfit(working, problem.bases, start, curves, residuals, precision)
        return backfit.latest

    def _solve(self, problem: JointProblem) -> JointSolution:
        """Fit the model. Smoothness is chosen with random intercepts for any clusters."""
        sandwich, pilot = self.assumed.sandwich, list[Weighted]()
        if isinstance(sandwich, Clustered | NeweyWest) and any(map(chooses, problem.predictors)):
            clusters = (
                sandwich.clusterings
                if isinstance(sandwich, Clustered)
                else (sandwich.periods // (sandwich.lags + 1),)
            )
            first, *others = problem.predictors
            mixed = JointProblem(self.data, [with_intercepts(first, clusters), *others], hat_values)
            rough = solve_jointly(mixed, replace(self.control, tolerance=0.01))
            for at, each in enumerate(problem.predictors):
                pilot += rough.solution.smoothers[rough.places.smoothers[at]][: len(each.smoothers)]
        return solve_jointly(problem, self.control, pilot)

    def _solutions(self, fit: JointSolution) -> list[Solution]:
        """Return each predictor's share of a fit, as the solution of its own working regression."""
        family, etas = fit.surface.family.finished(fit.etas), fit.surface.clipped(fit.etas)
        whole, solutions = replace(self.data, family=family), []
        for at, component in enumerate(family.components.values()):
            weights, where = fit.stacking.factors[at].weights, fit.places.coordinates[at]
            residuals = fit.score[at] / weights
            own = replace(self.data, family=component)
            solutions.append(
                replace(
                    fit.solution,
                    u=fit.solution.u[where],
                    coefficients=fit.solution.coefficients[fit.places.smoothers[at]],
                    point=SharedPoint(own, fit.etas[at], whole, etas, (residuals, weights)),
                    smoothers=fit.smoothers(at),
                    working_weights=weights,
                    working_residuals=residuals,
                    last_step=fit.solution.last_step[where],
                    drift=None,
                )
            )
        return solutions

    def state(
        self,
        models: list[Model],
        fit: JointSolution,
        solutions: list[Solution],
        holdings: list[Holding],
        arguments: dict[str, Any],
    ) -> PredictorState:
        """Record the fit, with a warning for whatever went wrong."""
        point, frames, assumed = solutions[0].point, list(self.frames), self.assumed
        assert isinstance(point, SharedPoint)
        family, frames[0] = point.whole.family, replace(frames[0], others=tuple(frames[1:]))
        assert isinstance(family, Several)
        problems = [
            replace(problem, likelihood=solution.point.likelihood)
            for problem, solution in zip(fit.places.predictors, solutions, strict=False)
        ]
        designs = [each.design for each in models]
        joint = Joint(fit, stacked_sandwich(assumed.sandwich, *fit.etas.shape))
        arguments = fitting.kept_arguments(arguments, designs)
        separations = [
            running_off(fit, at, name, designs[at], frames[at])
            for at, name in enumerate(family.components)
        ]
        for each in filter(None, separations):
            warn(each.message, SeparationWarning)
        views: list[PredictorState] = []
        for at, (name, component) in enumerate(family.components.items()):
            view = PredictorState(
                *(_relabelled(models[at], component), frames[at], problems[at], solutions[at]),
                control=self.control,
                separation=separations[at] or at_its_end(fit, at, name, designs[at]),
                arguments=arguments,
                holding=holdings[at],
                assumed=assumed,
                joint=joint,
                designs=tuple(designs),
                position=at,
                first=views[0] if at else None,
            )
            views.append(view)
        if not (fit.solution.converged or any(separations)):
            warn(why_unfinished(fit), ConvergenceWarning)
        model = replace(
            models[0],
            family_name=family.name,
            link_name=family.link.name,
            family_settings=family.settings,
            components={name: e.model for name, e in zip(family.components, views, strict=True)},
        )
        return replace(
            views[0],
            model=model,
            problem=replace(problems[0], likelihood=point.whole),
            solution=replace(solutions[0], point=replace(point, likelihood=point.whole)),
            first=views[0],
            views=tuple(views),
        )


def _together(models: list[Model], frames: list[Frame], problems: list[Problem]) -> list[Model]:
    """Return each predictor's model with its aliases, and with the residual df of them all."""
    with each_warning_once():  # classes have the same columns
        models = list(map(fitting.with_aliases, models, frames, problems))
    rows = models[0].nobs
    df = sum(rows - each.df_resid for each in models)
    if df > rows - 1e-3:
        raise DataError(
            f"The predictors have {df:.1f} df together, but there are only {rows} rows. Lower the "
            "df, or leave terms out."
        )
    return [replace(each, df_resid=rows - df) for each in models]


def _relabelled(model: Model, component: Parameter) -> Model:
    """Put what a predictor stands for on the left of its formula."""
    if not component.label:
        return model
    reader = model.design.reader
    formula, expanded = (
        f"{component.label} ~ {sides(text)[1].label}" for text in (reader.formula, reader.expanded)
    )
    reader = replace(reader, formula=formula, expanded=expanded, response=None, failures=None)
    return replace(model, design=replace(model.design, reader=reader))
