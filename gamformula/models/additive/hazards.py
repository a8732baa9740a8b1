"""What fitting a Cox model needs beyond any other: its checks, and the level of its predictor."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from gamformula.engine.additive.problem import Problem, Solution
from gamformula.engine.additive.profiling import Stack
from gamformula.errors import DataError
from gamformula.families.cox import Survival
from gamformula.families.likelihood import Point
from gamformula.models.additive.layout import Layout
from gamformula.models.additive.model import Centres
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.groups import is_random
from gamformula.numerics.quadratic import Part, QuadraticForm
from gamformula.terms.design import Design

# An estimate is running off if its information is this share of what it was with no effects.
_FLAT = 1e-5
# Close or tied times keep some information while the log hazard ratios run off past this.
_ENDLESS = 100.0


def _information(problem: Problem, point: Point) -> Floats:
    columns, nuisance = Stack(problem.parametric.blocks, len(point.eta)), point.nuisance
    assert nuisance is not None
    factor = problem.parametric.factor(point.working()[1])
    return np.asarray(factor @ factor.T - nuisance.form(columns))


def check_hazards(design: Design, problem: Problem) -> None:
    """Refuse a Cox model that has no events, or a term that the baseline hazard can stand for."""
    data = problem.likelihood
    if not isinstance(data, Survival):
        return
    if not data.y.any():
        label = getattr(design.reader.response, "label", "")
        raise DataError(f"There are no events: {label} marks every row as censored.")
    point = data.at(np.zeros(len(data.y)))
    floors = 1e-9 * np.square(problem.parametric.factor(data.weights)).sum(axis=1)
    floors *= data.weights @ data.y / data.weights.sum()
    kept = cholesky.sequential_cholesky(_information(problem, point), floors)[0]
    if not kept.all():
        label = Layout.of(design).blocks[problem.parametric.owners[kept.argmin()]]
        raise DataError(
            f"{label} has no hazard ratio: some part of it never varies among the rows that are at "
            "risk together. It may follow the strata or the time, or have a level with no row at "
            "risk at any event. Leave it out, or merge that level."
        )


def centred(problem: Problem, solution: Solution) -> Solution:
    """Set the intercept so that the predictor, but for random effects, averages zero."""
    if not isinstance(problem.likelihood, Survival):
        return solution
    parts = zip(problem.bases, solution.coefficients, solution.smoothers, strict=True)
    level = problem.parametric.dot(solution.u).mean() + problem.offset.mean()
    level += sum(basis.dot(own).mean() for basis, own, each in parts if not is_random(each))
    u = solution.u.copy()
    u[0] -= level / problem.parametric.dense[0, 0]
    return replace(solution, u=u, point=problem.likelihood.at(solution.point.eta - level))


def about_centres(form: QuadraticForm, centres: Centres) -> QuadraticForm:
    """Return a covariance in which the intercept is minus the mean of the other terms."""
    row = np.zeros(len(form.core) + 1)
    for at, centre in centres.items():
        part = form.parts[at]
        if at:
            row[part.where] -= centre if part.directions is None else centre @ part.directions
    return replace(form, parts=(Part(np.arange(len(form.core)), row[None, :-1]), *form.parts[1:]))


def running_off(problem: Problem, solution: Solution) -> Floats | None:
    """Return a direction of u along which the partial likelihood rises without end, if any."""
    if np.ptp(solution.point.eta) < -np.log(_FLAT):  # which bounds the loss of information
        return None
    start = problem.likelihood.at(np.zeros(len(problem.offset)))
    values, vectors = linalg.eigh(*(_information(problem, at) for at in (solution.point, start)))
    flat = vectors[:, values < _FLAT]
    if flat.size:
        direction = flat @ np.linalg.lstsq(flat, solution.u)[0]
    elif not solution.converged and np.ptp(problem.parametric.dot(solution.u)) > _ENDLESS:
        direction = solution.u
    else:
        return None
    return np.asarray(direction / np.ptp(problem.parametric.dot(direction)))
