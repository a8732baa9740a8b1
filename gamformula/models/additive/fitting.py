"""From a formula and a table to a solved model, with a warning for whatever went wrong."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.quantiles import with_smoothed_loss
from gamformula.engine.additive.smoothness import METHODS
from gamformula.errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    RankWarning,
    SeparationWarning,
    warn,
)
from gamformula.families.base import Family
from gamformula.families.cox import Hazards
from gamformula.families.likelihood import Likelihood, Point
from gamformula.families.quantile import Checked
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import private_copy
from gamformula.formula.reader import Reader
from gamformula.formula.syntax.blame import listing
from gamformula.formula.syntax.dependence import read_dependence
from gamformula.models.additive.aliases import find_aliases
from gamformula.models.additive.dependence import Assumed
from gamformula.models.additive.hazards import centred, check_hazards
from gamformula.models.additive.holding import Holding, solve_with_shapes
from gamformula.models.additive.layout import Layout
from gamformula.models.additive.model import Model
from gamformula.models.additive.posing import pose
from gamformula.models.additive.refusals import Asked, refuse
from gamformula.models.additive.separation import Separation, find_separation
from gamformula.models.additive.state import FitState
from gamformula.models.options import check_choice, whole_number
from gamformula.models.response import family_of, read_likelihood
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.groups import is_random
from gamformula.terms.base import INTERCEPT
from gamformula.terms.design import DESIGN_OPTIONS, Design, learn_design
from gamformula.terms.smooth.random import Grouped


class Learned(NamedTuple):
    """A model that has been checked against its rows, and is ready to be fitted."""

    design: Design
    frame: Frame
    response: Likelihood
    assumed: Assumed
    control: Control
    arguments: dict[str, Any]

    @classmethod
    def of(cls, formula: str, arguments: dict[str, Any]) -> "Learned":
        """Read ``formula``, given all the other arguments of ``gam`` by name."""
        family = family_of(formula, arguments["family"], arguments["link"])
        control = read_control(arguments)
        options = {name: arguments[name] for name in DESIGN_OPTIONS}
        design, frame = learn_design(formula, arguments["data"], **options)
        errors = read_dependence(arguments["errors"])
        refuse(Asked(family, design, errors))
        response = read_likelihood(design.reader, frame, family)
        response = replace(response, family=response.family.started(response.y, response.weights))
        check_groups(design, response)
        check_noise(design, frame, response)
        assumed = Assumed.under(family, errors, design, frame)
        return cls(design, frame, response, assumed, control, arguments)


UNSETTLED_VARIANCES = (
    "The variances of the random effects do not settle if the levels are few, or if many have one "
    "outcome only. Simplify the random terms, or raise max_iterations."
)


def estimate(learned: Learned) -> FitState:
    """Fit a model to all its rows at once."""
    design, frame, response, assumed, control, arguments = learned
    conditioning = response.weights
    while True:
        problem = with_smoothed_loss(pose(design, frame, response, conditioning), control)
        check_hazards(design, problem)
        solution, holding = solve_with_shapes(design, frame, problem, control, assumed.solve)
        solution = centred(problem, _without_intercept(problem, solution))
        problem = replace(problem, likelihood=solution.point.likelihood)
        model = model_of(design, problem, solution, holding, assumed)
        separation = find_separation(model, frame, problem, solution)
        if (finer := refined(model, frame, solution)) is not design:
            design = finer
        elif (
            conditioning is response.weights
            and separation is None
            and problem.parametric.loses_digits(solution.working_weights)
        ):
            # A far x that is fitted perfectly has no weight left, and must not shape the columns.
            conditioning = solution.working_weights
        else:
            break
    if separation is None:
        check_digits(model, problem, solution)
    model = with_aliases(model, frame, problem)
    warn_if_unfinished(solution, separation)
    warn_of_heap(solution.point)
    arguments = kept_arguments(arguments, [design])
    return FitState(
        model, frame, problem, solution, control, separation, arguments, holding, assumed
    )


def warn_if_unfinished(solution: Solution, separation: Separation | None) -> None:
    """Warn of separation, or else of iterations that did not end."""
    if separation is not None:
        warn(separation.message, SeparationWarning)
    elif not solution.converged:
        warn(_why_unfinished(solution), ConvergenceWarning)


def warn_of_heap(point: Point) -> None:
    """Warn if a quantile rests on tied responses, which have no density."""
    if isinstance(point, Checked) and (value := point.heap()) is not None:
        warn(
            f"Most rows near the fitted quantile have the same response, {value:g}. The fit needs "
            "a continuous response there, so its estimates and errors are not to be trusted. Model "
            "the distribution, and use predict_quantiles().",
            DataWarning,
        )


def refined(model: Model, frame: Frame, solution: Solution) -> Design:
    """Return the model's design, or another if some terms need larger bases."""
    binned = {}
    if growing := [term for term in model.design.terms.values() if term.may_grow]:
        scores = solution.working_weights * solution.working_residuals
        scores /= max(np.abs(scores).max(), 1e-300)
        binned = {term.label: term.binned(frame, scores) for term in growing}
    return refined_by(model, frame, binned)


def refined_by(model: Model, frame: Frame, binned: dict[str, Floats]) -> Design:
    """Do as ``refined``, given the ``binned`` residuals of the terms that may grow."""
    design = model.design
    larger = {label: design.terms[label].enlarged(frame, own) for label, own in binned.items()}
    terms = {
        label: term.refined(frame, model.smoother_df[label])
        for label, term in (design.terms | larger).items()
    }
    return design if terms == design.terms else replace(design, terms=terms)


def with_aliases(
    model: Model, frame: Frame, problem: Problem, columns: dict[str, Any] | None = None
) -> Model:
    """Record the columns that get no coefficient, and warn of them.

    If the problem's rows are not the frame's, pass the ``columns`` of each block on them.
    """
    design = model.design
    aliased = list(compress(design.names, model.shown & ~model.estimable))
    if aliased:
        marks = {label: (model.shown & ~model.estimable)[at] for label, at in design.slices.items()}
        marks = {label: own for label, own in marks.items() if own.any()}
        columns = columns or design.columns(frame) | {INTERCEPT: np.ones((frame.size, 1))}
        model = replace(model, aliases=find_aliases(design, columns, problem, marks))
        warn(
            "These parametric columns are linear combinations of earlier ones, and get no "
            f"coefficient: {listing(aliased, 10)}.",
            RankWarning,
        )
    return model


def kept_arguments(arguments: dict[str, Any], designs: list[Design]) -> dict[str, Any]:
    """Return the arguments with private copies of the data, and the constants that were read."""
    kept = {name: private_copy(arguments[name]) for name in ("data", "weights", "subset")}
    constants = {name: value for each in designs for name, value in each.reader.constants.items()}
    return (
        arguments | kept | {"variables": constants, "functions": dict(arguments["functions"] or {})}
    )


def _without_intercept(problem: Problem, solution: Solution) -> Solution:
    """Move the intercept of an ordinal fit into its thresholds, as R's polr has them."""
    likelihood, parametric = solution.point.likelihood, problem.parametric
    if not likelihood.family.is_ordered:
        return solution
    intercept, u = float(parametric.coefficients(solution.u)[0][0]), solution.u.copy()
    u[0] -= intercept / parametric.dense[0, 0]
    likelihood = replace(likelihood, family=likelihood.family.shifted(-intercept))
    return replace(solution, u=u, point=likelihood.at(solution.point.eta - intercept))


def check_groups(design: Design, response: Likelihood, size: int | None = None) -> None:
    """Refuse an effect for every row, unless the family says how much of the noise is its own."""
    if response.family.known_scale and response.count_sizes is not None:
        return
    for label, term in design.groupings.items():
        count = len(term.effects) if term.is_correlated else 1
        if len(term.levels) * count >= (size or len(response.y)):
            rows = "one row for each level" if count == 1 else "no more rows than effects"
            raise DataError(
                f"{label} has {rows}, so its variance cannot be told from that of the "
                f"{response.family.name} family's own noise. Leave out the term, or an effect."
            )


def check_noise(
    design: Design, frame: Frame, data: Likelihood, total: Callable[..., int] | None = None
) -> None:
    """Refuse a response of unknown spread that is a property of the groups, and not of the rows.

    If the frame has only some rows of each level, ``total`` sums a function of frames over all.
    """
    family = data.family
    if not design.groupings or (family.known_scale and family.can_separate) or not np.ptp(data.y):
        return
    for label, term in design.groupings.items():
        by_level = np.zeros(len(term.levels))
        by_level[frame.codes(term.group.label)] = data.y
        if np.ptp(term.values(frame)[:, 0]) or _count_noisy(term, by_level, frame, data.y):
            continue
        if not (total and total(partial(_read_noisy, design.reader, family, term, by_level))):
            raise DataError(
                f"The response is the same in all the rows of each level of {label}, so there is "
                "no noise within the levels. Keep one row of each, and leave out the term."
            )


def _count_noisy(term: Grouped, by_level: Floats, frame: Frame, y: Floats) -> int:
    """Count the rows that have an offset, or another response than their level's."""
    is_other = y != by_level[frame.codes(term.group.label)]
    return int(np.count_nonzero(is_other | (frame.offset != 0)))


def _read_noisy(
    reader: Reader, family: Family, term: Grouped, by_level: Floats, frame: Frame
) -> int:
    return _count_noisy(term, by_level, frame, read_likelihood(reader, frame, family).y)


def _why_unfinished(solution: Solution) -> str:
    family, mu = solution.point.likelihood.family, solution.point.mu
    room = np.minimum(mu - family.limits[0], family.limits[1] - mu)
    advice = "Raise max_iterations or max_sweeps, lower the df, or try another link."
    if solution.whitened and solution.whitened.wanders:
        advice = (
            "The errors have a correlation of 1, as a random walk has, so the mean has no level. "
            "Model the trend in time, or the changes in the response."
        )
    elif not family.is_possible(np.array([-1e3, 1e3])).all() and room.min() < 1e-5 * np.median(
        room
    ):
        advice = (
            f"Under the {family.link.name} link its best fit lies on the edge of the possible "
            "means, where standard errors do not hold. Try another link."
        )
    elif family.limit and np.inf not in family.parameters.values():
        advice = (
            f"{family.limit} The likelihood may then have many peaks. Transform the response, try "
            "another family, or give the parameter a value."
        )
    elif any(map(is_random, solution.smoothers)) and not family.is_least_squares:
        advice = UNSETTLED_VARIANCES
    return (
        f"The fit did not converge in {solution.iterations} iteration(s) and {solution.sweeps} "
        f"sweep(s). {advice}"
    )


def check_digits(model: Model, problem: Problem, solution: Solution) -> None:
    """Refuse a fit in which rounding has swamped a smoother."""
    for label in model.parts:
        if all(solution.smoothers[at].keeps_digits() for at in model.layout.smoothers(label)):
            continue
        gains = solution.working_weights / problem.likelihood.weights
        if gains.max() > 1e10 * np.median(gains):
            raise DataError(
                f"The fit failed: under the {model.link_name} link, some means come so near the "
                "edge of their range that those rows swamp the others. Use another link, such as "
                "log."
            )
        raise DataError(
            f"{label} cannot be computed: a few rows lie so far out, or weigh so much, that "
            "rounding loses the others. Look for codes such as 999999999 that stand for "
            "missing values, or transform the predictor."
        )


def read_control(arguments: dict[str, Any]) -> Control:
    """Check the arguments that say how hard to try."""
    method = str(arguments["method"]).lower()
    check_choice("method", method, METHODS)
    if not 0 < arguments["tolerance"] < np.inf:
        raise ValueError(f"tolerance must be a positive number, not {arguments['tolerance']!r}.")
    limits = [
        whole_number(name, arguments[name], 1, 10**9) for name in ("max_iterations", "max_sweeps")
    ]
    return Control(method, arguments["tolerance"], limits[0], limits[1])


class Misfit(NamedTuple):
    """What a model records of its rows. ``pearson`` has the squares of residuals and responses."""

    family: Family
    deviance: float
    pearson: Floats
    weighted: bool

    @classmethod
    def at(cls, point: Point) -> "Misfit":
        """Sum up a likelihood at one linear predictor."""
        data, family, pearson = point.likelihood, point.likelihood.family, np.zeros(2)
        if family.own_scale is None and not family.known_scale:
            precision = data.weights / family.variance(point.mu)
            pearson[:] = precision @ (data.y - point.mu) ** 2, precision @ data.y**2
        return cls(family, point.reported_deviance, pearson, bool((data.weights != 1).any()))


def model_of(
    design: Design,
    problem: Problem,
    solution: Solution,
    holding: Holding,
    assumed: Assumed,
    misfit: Misfit | None = None,
) -> Model:
    """Return the terms and their coefficients as plain data. The ``misfit`` is the solution's."""
    misfit = misfit or Misfit.at(solution.point)
    layout, family, parametric = Layout.of(design), misfit.family, problem.parametric
    count = parametric.observations
    dfs = [holding.df(at, max(each.df, 0.0)) for at, each in enumerate(solution.smoothers)]
    df_resid = count - parametric.rank - sum(dfs, 0.0)
    if df_resid < -1e-3:
        raise DataError(
            f"The terms have {count - df_resid:.1f} df together, but there are only {count} rows. "
            "Lower the df, or leave terms out."
        )
    scale = 1.0
    if solution.whitened:  # the scale of the working response, whatever the family
        scale = solution.whitened.solution.point.deviance / df_resid if df_resid > 1e-3 else np.nan
    elif family.own_scale is not None:
        # At its limit the fit is the narrower family's, whose scale allows for the df.
        is_narrower = bool(family.narrower and np.inf in family.parameters.values())
        scale = family.own_scale * (count / df_resid if is_narrower and df_resid and not dfs else 1)
    elif not family.known_scale:
        pearson, whole = misfit.pearson.tolist()
        # Residuals that are only rounding would make every tiny coefficient significant.
        pearson *= pearson > 1e-26 * whole
        scale = pearson / df_resid if df_resid > 1e-3 else np.nan
    coefficients = parametric.coefficients(solution.u)
    kept = [parametric.kept[span] for span in consecutive([len(each) for each in coefficients])]
    return Model(
        design=design,
        family_name=family.name,
        link_name=family.link.name,
        parts=layout.parts,
        coefficients=(*coefficients, *solution.coefficients),
        estimable=np.concatenate([kept[layout.block(label)] for label in layout.parts]),
        smoother_df={
            label: tuple(dfs[at] for at in layout.smoothers(label)) for label in design.terms
        },
        nobs=count,
        deviance=misfit.deviance,
        df_resid=df_resid if df_resid > 1e-3 else 0.0,
        scale=scale,
        weighted=misfit.weighted,
        converged=solution.converged,
        family_settings=family.settings,
        group_covariances={
            label: each.covariance
            for label in design.groupings
            if is_random(each := solution.smoothers[layout.smoothers(label)[0]])
        },
        errors=assumed.description(solution),
        error_df=assumed.df(solution, df_resid),
        rho=assumed.rho(solution),
        baseline=solution.point.baseline() if isinstance(solution.point, Hazards) else None,
    )
