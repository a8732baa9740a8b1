"""Work out the tables of a summary from the training rows."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from gamformula.families.several.base import Parameter
from gamformula.formula.data.columns import Column, Factor, Numeric, level_name
from gamformula.formula.data.frame import Frame
from gamformula.inference.classical import non_linear_squares, sequential_squares
from gamformula.inference.distributions import ratio, upper_tail
from gamformula.models.additive.distribution import parameter_table
from gamformula.models.additive.effects import Effect
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.groups import variance_table
from gamformula.models.additive.remarks import remarks
from gamformula.models.additive.state import FitState
from gamformula.models.additive.summary import CALIBRATED, QUARTILES, Summary
from gamformula.models.additive.survival import concordance
from gamformula.models.prediction import headings
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.groups import is_random
from gamformula.numerics.smoother import is_automatic


def summarise(state: FitState, estimates: Estimates) -> Summary:
    """Return the summary of a fit."""
    model, solution = state.model, state.solution
    rank = state.problem.parametric.rank
    gram = state.system.gram.matrix[:rank, :rank]
    is_plain = not (model.design.groupings or model.errors or isinstance(model.family, Parameter))
    return Summary(
        formula=model.design.reader.formula,
        family=model.family.title,
        link=model.link_name,
        nobs=model.nobs,
        dropped=dict(state.frame.dropped),
        residual_quartiles=quartiles(state.deviance_residuals),
        scale=model.scale,
        null_deviance=state.null_deviance,
        df_null=model.nobs - model.design.intercept,
        deviance=model.deviance,
        df_resid=model.df_resid,
        llf=state.llf,
        aic=model.information_criterion(state.llf, 2),
        iterations=solution.iterations,
        sweeps=solution.sweeps,
        converged=model.converged,
        separation=state.separation,
        coefficients=estimates.coefficient_table(),
        parametric=_parametric(state, gram) if is_plain else None,
        nonparametric=_nonparametric(state, cholesky.cholesky(gram)),
        terms=_terms(state),
        pointwise=_pointwise(state, estimates),
        smoothness=_smoothness(state),
        remarks=remarks(state.sample),
        family_params=parameter_table(state),
        errors=model.errors,
        random_effects=variance_table(state),
        events=model.baseline.events if model.baseline else None,
        concordance=concordance(state),
    )


def quartiles(values: Floats) -> Floats:
    """Return the minimum, the quartiles and the maximum. A sort is quicker than np.quantile."""
    ordered, positions = np.sort(values), np.arange(5) * (len(values) - 1) / 4
    below, above = ordered[positions.astype(int)], ordered[np.ceil(positions).astype(int)]
    return np.asarray(below + positions % 1 * (above - below))


def _frame(columns: dict[str, Any], index: list[str]) -> pd.DataFrame:
    values = np.array(list(columns.values()), dtype=float).T
    return pd.DataFrame(values, index, headings(*columns), copy=False)


def _parametric(state: FitState, gram: Floats) -> pd.DataFrame:
    model, solution = state.model, state.solution
    added = sequential_squares(state.problem.parametric, gram, solution.u)
    labels = [label for label, rank in model.ranks.items() if rank]
    labels.sort(key=lambda label: model.layout.block(label))
    df = np.array([*(model.ranks[label] for label in labels), model.df_resid])
    residual = solution.working_weights @ solution.working_residuals**2
    squares = np.array([*(added[model.layout.block(label)] for label in labels), residual])
    chi_square = np.append(ratio(squares[:-1], model.test_scale), np.nan)
    p_values = upper_tail(chi_square, df, model.test_df)
    columns = {"Df": df, "Sum Sq": squares, "Mean Sq": ratio(squares, np.where(df, df, np.nan))}
    if model.family.known_scale:
        columns |= {"Chisq": chi_square, "Pr(>Chi)": p_values}
    else:
        columns |= {"F value": ratio(chi_square, df), "Pr(>F)": p_values}
    return _frame(columns, [*labels, "Residuals"])


def _nonparametric(state: FitState, factor: Floats) -> pd.DataFrame:
    model, solution = state.model, state.solution
    labels = [label for label, dfs in model.smoother_df.items() if dfs]
    df = np.array([np.maximum(model.smoother_df[label], 0).sum() for label in labels])
    squares = [
        non_linear_squares(
            state.problem.parametric,
            factor,
            solution.working_weights,
            state.curve(label),
            solution.working_residuals,
        )
        for label in labels
    ]
    chi_square = np.where(df > 1e-4, ratio(squares, model.test_scale), 0.0)
    if model.errors or isinstance(model.family, Parameter):  # R's statistic would ignore them
        chi_square *= np.nan
    p_values = upper_tail(chi_square, df, model.test_df)
    columns: dict[str, Any] = {"Npar Df": df}
    if model.family.known_scale:
        columns |= {"Npar Chisq": chi_square, "P(Chi)": p_values}
    else:
        columns |= {"Npar F": chi_square / np.maximum(df, 1e-4), "Pr(F)": p_values}
    tests = [
        state.holding.non_linearity(state.testing, model.design.terms[label]) for label in labels
    ]
    return _frame(columns | {CALIBRATED: [test.p for test in tests]}, labels)


def _terms(state: FitState) -> pd.DataFrame:
    model = state.model
    tests = [state.holding.whole_term(state.testing, term) for term in model.design.terms.values()]
    df, chi_square = [test.df for test in tests], [test.chi_square for test in tests]
    columns: dict[str, Any] = {"edf": list(model.edf.values()), "Test Df": df}
    columns |= {"Chisq": chi_square} if model.family.known_scale else {"F": ratio(chi_square, df)}
    return _frame(columns | {CALIBRATED: [test.p for test in tests]}, list(model.edf))


def _smoothness(state: FitState) -> pd.DataFrame:
    model, rows = state.model, {}
    for label, term in model.design.terms.items():
        for name, at in zip(term.smoother_names, model.layout.smoothers(label), strict=True):
            if is_automatic(smoother := state.solution.smoothers[at]) or is_random(smoother):
                spread = np.nan
                if is_random(smoother) and len(term.variables) == 1:
                    spread = np.sqrt(model.scale * smoother.covariance[0, 0])
                df = term.typed_df(smoother.df, model.edf[label])
                method = "REML" if not is_random(smoother) or smoother.is_restricted else "ML"
                rows[name] = (
                    df,
                    method if term.is_random else state.control.method.upper(),
                    spread,
                )
    columns = headings("df", "method", "Std. Dev.")
    if not rows:
        return pd.DataFrame(np.empty((0, 3), object), columns[:0], columns)
    table = pd.DataFrame(list(rows.values()), list(rows), columns)
    is_mixed = any(term.is_random for term in model.design.terms.values())
    return table if is_mixed else table.iloc[:, :2]


def _pointwise(state: FitState, estimates: Estimates) -> pd.DataFrame:
    terms: list[str] = []
    points: list[str] = []
    values: list[Any] = []
    results = [np.empty((0, 2))]
    for label, term in state.model.design.terms.items():
        if not term.is_curved:
            continue
        effect = Effect(estimates, term)
        names, shown, grid = _quartile_grid(effect, state.frame)
        covered = term.covers(grid)
        rows, centre = effect.rows(grid.take(covered)), effect.centre
        fit = state.model.evaluate(rows, centre)
        results.append(np.column_stack((fit, estimates.errors(rows, centre))))
        terms += [label] * len(fit)
        points += compress(names, covered)
        values += compress(shown, covered)
    fit, se = np.concatenate(results).T
    first, second = (
        {name: code for code, name in enumerate(dict.fromkeys(each))} for each in (terms, points)
    )
    index = pd.MultiIndex(
        [list(first), list(second)],
        [[first[name] for name in terms], [second[name] for name in points]],
        verify_integrity=False,
    )
    return pd.DataFrame({"value": np.array(values), "fit": fit, "se": se}, index)


def _quartile_grid(effect: Effect, frame: Frame) -> tuple[list[str], list[Any], Frame]:
    """Return the quartiles of each predictor, at the medians of any others and in each level.

    They come as the names of the points, their values as users know them, and a frame.
    """
    numeric = [variable for variable in effect.variables if not variable.is_factor]
    by = next((variable for variable in effect.variables if variable.is_factor), None)
    names: list[str] = []
    shown: list[Any] = []
    blocks = []
    for code, level in enumerate(by.levels) if by else [(0, "")]:
        own = (frame.marginal(each.label, by.label if by else "", code) for each in numeric)
        marks = np.array([quartiles(each.values) for each in own])
        for position, variable in enumerate(numeric):
            is_moving = np.arange(len(numeric))[:, None] == position
            blocks.append(np.where(is_moving, marks, marks[:, 2:3]))
            prefix = ", ".join(
                filter(None, (level_name(level), variable.label * (len(numeric) > 1)))
            )
            names += [prefix + ": " * bool(prefix) + name for name in QUARTILES]
            shown += list(variable.unit.show(marks[position]))
    pairs = zip(numeric, np.hstack(blocks), strict=True)
    columns: dict[str, Column] = {each.label: Numeric(values, each.unit) for each, values in pairs}
    if by:
        columns[by.label] = Factor(
            np.arange(len(by.levels)).repeat(len(QUARTILES) * len(numeric)), by.levels
        )
    return names, shown, Frame.of(columns)
