"""From a formula and a table to a solved model, with a warning for whatever went wrong."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from gamformula.engine.additive.irls import Control, Problem, Solution, irls
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.smoothness import METHODS
from gamformula.errors import ConvergenceWarning, DataError, RankWarning, SeparationWarning, warn
from gamformula.families.registry import get_family
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import private_copy
from gamformula.formula.syntax.blame import listing
from gamformula.models.additive.model import Model
from gamformula.models.additive.separation import find_separation
from gamformula.models.additive.state import FitState
from gamformula.models.options import check_choice
from gamformula.models.response import Response, read_response
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.terms.design import INTERCEPT, Design, learn_design

_READING = ("weights", "subset", "missing", "functions", "variables")


def estimate(formula: str, arguments: dict[str, Any]) -> FitState:
    """Fit ``formula``, given all the other arguments of ``gam`` by name."""
    family = get_family(arguments["family"], arguments["link"])
    control = _control(arguments)
    design, frame = learn_design(formula, arguments["data"], **{k: arguments[k] for k in _READING})
    response = read_response(design.reader, frame, family)
    conditioning = response.weights
    while True:
        problem, parts = _pose(design, frame, response, conditioning)
        solution = irls(problem, control)
        model = _model(design, parts, problem, solution)
        separation = find_separation(model, frame, problem, solution)
        dfs = model.smoother_df
        terms = {label: term.refined(frame, dfs[label]) for label, term in design.terms.items()}
        if terms != design.terms:
            design = replace(design, terms=terms)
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
        _check_digits(model, solution)
    aliased = list(compress(design.names, model.shown & ~model.estimable))
    if aliased:
        warn(
            "These parametric columns are linear combinations of earlier ones, and get no "
            f"coefficient: {listing(aliased, 10)}.",
            RankWarning,
        )
    if separation is not None:
        warn(separation.message, SeparationWarning)
    elif not solution.converged:
        warn(
            f"The fit did not converge in {solution.iterations} iteration(s) and {solution.sweeps} "
            "sweep(s). Raise max_iterations or max_sweeps, lower the df, or try another link.",
            ConvergenceWarning,
        )
    kept = {name: private_copy(arguments[name]) for name in ("data", "weights", "subset")}
    kept |= {"variables": design.reader.constants, "functions": dict(arguments["functions"] or {})}
    return FitState(model, frame, problem, solution, control, separation, arguments | kept)


def _check_digits(model: Model, solution: Solution) -> None:
    for label in model.parts:
        if not all(solution.smoothers[at].keeps_digits() for at in model.smoothers_of(label)):
            raise DataError(
                f"{label} cannot be computed: a few rows lie so far out, or weigh so much, that "
                "rounding loses the others. Look for codes such as 999999999 that stand for "
                "missing values, or transform the predictor."
            )


def _control(arguments: dict[str, Any]) -> Control:
    method = str(arguments["method"]).lower()
    check_choice("method", method, METHODS)
    if not 0 < arguments["tolerance"] < np.inf:
        raise ValueError(f"tolerance must be a positive number, not {arguments['tolerance']!r}.")
    for name in ("max_iterations", "max_sweeps"):
        if not isinstance(arguments[name], int | np.integer) or arguments[name] < 1:
            raise ValueError(f"{name} must be a whole number from 1 up, not {arguments[name]!r}.")
    return Control(
        method, arguments["tolerance"], arguments["max_iterations"], arguments["max_sweeps"]
    )


def _pose(
    design: Design, frame: Frame, response: Response, conditioning: Floats
) -> tuple[Problem, dict[str, tuple[int, ...]]]:
    """Return the arrays for the engine, and where each term's parts are among them."""
    terms = design.terms
    blocks: dict[str, Any] = {INTERCEPT: np.ones((frame.size, 1))} if design.intercept else {}
    # The columns that only fill gaps come last, so that they are the ones found to be aliased.
    for label in sorted(terms, key=lambda label: terms[label].fills_gaps):
        blocks[label] = terms[label].columns(frame)
    parts: dict[str, tuple[int, ...]] = {label: (at,) for at, label in enumerate(blocks)}
    smoothers: list[Any] = []
    for label, term in terms.items():
        first = len(blocks) + len(smoothers)
        smoothers += term.smoothers(frame)
        parts[label] += tuple(range(first, len(blocks) + len(smoothers)))
    parametric = Parametric.of(list(blocks.values()), conditioning)
    return Problem(response, frame.offset, parametric, smoothers), parts


def _model(
    design: Design, parts: dict[str, tuple[int, ...]], problem: Problem, solution: Solution
) -> Model:
    family, parametric, count = (
        problem.likelihood.family,
        problem.parametric,
        len(problem.likelihood.y),
    )
    dfs = [max(smoother.df, 0.0) for smoother in solution.smoothers]
    df_resid = count - parametric.rank - sum(dfs, 0.0)
    if df_resid < -1e-3:
        raise DataError(
            f"The terms have {count - df_resid:.1f} df together, but there are only {count} rows. "
            "Lower the df, or leave terms out."
        )
    scale = 1.0
    if not family.known_scale:
        precision = problem.likelihood.weights / family.variance(solution.point.mu)
        pearson = float(precision @ (problem.likelihood.y - solution.point.mu) ** 2)
        # Residuals that are only rounding would make every tiny coefficient significant.
        pearson *= pearson > 1e-26 * float(precision @ problem.likelihood.y**2)
        scale = pearson / df_resid if df_resid > 1e-3 else np.nan
    coefficients = parametric.coefficients(solution.u)
    kept = [parametric.kept[span] for span in consecutive([len(each) for each in coefficients])]
    labels = [INTERCEPT] * design.intercept + list(design.terms)
    return Model(
        design=design,
        family_name=family.name,
        link_name=family.link.name,
        parts={label: parts[label] for label in labels},
        coefficients=(*coefficients, *solution.coefficients),
        estimable=np.concatenate([kept[parts[label][0]] for label in labels]),
        smoother_df={
            label: tuple(dfs[at - len(parts)] for at in parts[label][1:]) for label in design.terms
        },
        nobs=count,
        deviance=solution.point.deviance,
        df_resid=df_resid if df_resid > 1e-3 else 0.0,
        scale=scale,
        weighted=bool((problem.likelihood.weights != 1).any()),
        converged=solution.converged,
    )
