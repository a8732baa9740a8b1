"""From a formula and a Dask table to a solved model."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from gamformula.engine.additive.problem import Control, Solution
from gamformula.errors import collect_warnings
from gamformula.families.base import Family
from gamformula.families.likelihood import Point
from gamformula.families.quantile import Quantile
from gamformula.formula.syntax.dependence import read_dependence
from gamformula.inference.sandwich import Clustered
from gamformula.models.additive import fitting
from gamformula.models.additive.dependence import Assumed, lacking_intercepts
from gamformula.models.additive.model import Model
from gamformula.models.additive.partitioned.mixing import maximise
from gamformula.models.additive.partitioned.opening import open_table
from gamformula.models.additive.partitioned.predictor import Predictor
from gamformula.models.additive.partitioned.quantiles import smoothed_guesses
from gamformula.models.additive.partitioned.sandwiches import by_passes
from gamformula.models.additive.partitioned.scoring import Guess, Scoring, Step, first_guesses
from gamformula.models.additive.partitioned.state import Partitioned, Summed
from gamformula.models.additive.partitioned.study import Study
from gamformula.models.additive.partitioned.totals import Totals
from gamformula.models.additive.posing import pose
from gamformula.models.additive.refusals import Asked, refuse
from gamformula.models.additive.separation import Separation, find_separation
from gamformula.models.response import read_likelihood
from gamformula.numerics.groups import Groups
from gamformula.numerics.smoother import is_automatic
from gamformula.terms.base import INTERCEPT
from gamformula.terms.design import Design
from gamformula.terms.smooth.random import Random

State = TypeVar("State", bound=Summed)

# A last step that is small in standard errors, and yet moves a row this far, shows separation.
_RUNNING_OFF = 0.3


def estimate_partitioned(formula: str, arguments: dict[str, Any], family: Family) -> Partitioned:
    """Fit ``formula``, given all the other arguments of ``gam`` by name."""
    control = fitting.read_control(arguments)
    arguments = arguments | {"data": arguments["data"].copy()}
    opened = open_table(formula, arguments, family)
    with opened.partitions.watched():
        study, design = Study.of(opened, arguments, family)
        refuse(Asked(family, design, read_dependence(arguments["errors"])))
        kept = read_likelihood(design.reader, study.kept, family)
        fitting.check_groups(design, kept, study.rows.count)
        fitting.check_noise(design, study.kept, kept, study.rows.total)
        arguments |= {"variables": opened.rule.variables, "functions": opened.rule.functions}
        return fit_study(Partitioned, study, design, kept.family, control, arguments)


def fit_study(
    kind: type[State],
    study: Study,
    design: Design,
    family: Family,
    control: Control,
    arguments: dict[str, Any],
) -> State:
    """Fit a design by passes over the rows, with a ``family`` that has read their response."""
    errors = read_dependence(arguments["errors"])
    assumed = Assumed.under(family, errors, design, study.kept)
    with collect_warnings():
        data = read_likelihood(design.reader, study.sample, family)
    data = replace(data, family=family.started(data.y, data.weights))
    guesses: tuple[Guess, Guess | None] = (
        smoothed_guesses if isinstance(family, Quantile) else first_guesses
    )(study, design, data, control)
    while True:
        step, converged, scoring = _solve(study, design, control, assumed, *guesses)
        counts: dict[str, Any] = {"iterations": scoring.passes, "sweeps": scoring.sweeps}
        solution = replace(step.solution, converged=converged, **counts)
        predictor = _without_intercept(step.predictor)
        point = predictor.point(study.sample)
        totals = study.rows.total(_totals(scoring, step, predictor, point).sums)
        model = _model(step, solution, predictor, assumed, totals)
        if (finer := fitting.refined_by(model, study.kept, totals.get("binned", {}))) is design:
            break
        design, guesses = finer, (Guess(step.end.predictor), None)
    residuals, weights = point.working()
    shown = replace(solution, point=point, working_weights=weights, working_residuals=residuals)
    if (separation := _separation(study, model, step, shown)) is None:
        fitting.check_digits(model, step.problem, solution)
    columns = {label: own[0] for label, own in step.problem.source.matrices.items()}
    model = fitting.with_aliases(model, study.kept, step.problem, columns)
    fitting.warn_if_unfinished(shown, separation)
    fitting.warn_of_heap(point)
    return kind(
        model=model,
        frame=study.sample,
        problem=step.problem,
        solution=solution,
        control=control,
        separation=separation,
        arguments=arguments,
        holding=step.holding,
        assumed=replace(assumed, sandwich=by_passes(assumed.sandwich, step.problem.source)),
        predictor=predictor,
        parameters=scoring.parameters,
        totals=totals,
        cost=scoring.cost,
    )


def _solve(
    study: Study,
    design: Design,
    control: Control,
    assumed: Assumed,
    guess: Guess,
    fallback: Guess | None,
) -> tuple[Step, bool, Scoring]:
    """Fit a design. With clusters, smoothness is first chosen beside an intercept for each."""
    scoring, first, family = Scoring(study, design, control), None, guess.predictor.family
    if (wider := _with_clusters(study, design, assumed)) is not None:
        pilot = Scoring(study, wider, control)
        fallback = fallback and _widened(fallback, design, wider)
        step = pilot.climb(_widened(guess, design, wider), fallback, 1.0)[0]
        scoring.pilot, scoring.passes = step.solution.smoothers, pilot.passes - 1
        guess, fallback, first = Guess(step.start.predictor), None, step.problem.source
    if not (design.groupings and family.is_integrable) or family.is_least_squares:
        return *scoring.climb(guess, fallback, first=first), scoring
    levels = sum(len(term.levels) for term in design.groupings.values())
    return maximise(scoring, scoring.climb(guess, fallback, 0.1 * levels, first)[0])


def _with_clusters(study: Study, design: Design, assumed: Assumed) -> Design | None:
    """Return the design in which to choose smoothness, if clustered errors call for one."""
    if not isinstance(assumed.sandwich, Clustered):
        return None
    smoothers = [each for term in design.terms.values() for each in study.smoothers(term)]
    if not any(is_automatic(each.weighted(study.kept.weights)) for each in smoothers):
        return None
    groups = [each for each in smoothers if isinstance(each, Groups)]
    places = lacking_intercepts(assumed.sandwich.clusterings, groups, study.rows.count)
    clusters = [study.partitioned.reading.clusters[at] for at in places]
    added = {
        f"cluster({each.label})": Random(f"cluster({each.label})", (each,)) for each in clusters
    }
    return replace(design, terms=design.terms | added) if added else None


def _widened(guess: Guess, design: Design, wider: Design) -> Guess:
    """Return a guess with zeros for the further random effects, if it is of the same design."""
    if guess.predictor.design is not design:
        return guess
    added = {
        label: [np.zeros(0), np.zeros(len(term.levels))] for label, term in wider.groupings.items()
    }
    own = guess.predictor.coefficients
    own = own | {label: zeros for label, zeros in added.items() if label not in own}
    return Guess(replace(guess.predictor, design=wider, coefficients=own))


def _without_intercept(predictor: Predictor) -> Predictor:
    """Move the intercept of an ordinal fit into its thresholds."""
    if not predictor.family.is_ordered:
        return predictor
    family = predictor.family.shifted(-float(predictor.coefficients[INTERCEPT][0][0]))
    own = predictor.coefficients | {INTERCEPT: [np.zeros(1)]}
    return replace(predictor, coefficients=own, family=family)


def _model(
    step: Step, solution: Solution, predictor: Predictor, assumed: Assumed, totals: dict[str, Any]
) -> Model:
    deviance, pearson, weighted = totals["misfit"]
    misfit = fitting.Misfit(predictor.family, deviance, pearson, bool(weighted))
    model = fitting.model_of(
        predictor.design, step.problem, solution, step.holding, assumed, misfit
    )
    if not model.family.is_ordered:
        return model
    return replace(model, coefficients=(np.zeros(1), *model.coefficients[1:]))


def _totals(scoring: Scoring, step: Step, predictor: Predictor, sample: Point) -> Totals:
    sums, family, smoothers = step.sums, predictor.family, step.solution.smoothers
    rows = sample.likelihood.y, sample.eta, sample.mu, sample.likelihood.weights
    is_observed = not smoothers and family.observed_information(*rows) is not None
    return Totals(
        predictor,
        max(sums["deviance"] - step.gain, 0.0) / sums["units"],
        sums["response"][0] / sums["response"][1],
        scoring.parameters,
        step.solution.df * bool(smoothers) / scoring.study.rows.count,
        step.problem.source.working.catalogue if is_observed else None,
        max(np.abs(np.multiply(*sample.working())).max(), 1e-300),
    )


def _separation(study: Study, model: Model, step: Step, shown: Solution) -> Separation | None:
    """Describe on the sample the separation that the last step shows in the whole table."""
    before, after = (each.predictor.point(study.sample).eta for each in (step.start, step.end))
    if not model.family.can_separate or np.abs(after - before).max() < _RUNNING_OFF:
        return None
    data = shown.point.likelihood
    problem = pose(model.design, study.sample, data, data.weights)
    last = problem.parametric.fit(data.weights, after - before)
    return find_separation(model, study.sample, problem, replace(shown, last_step=last))
