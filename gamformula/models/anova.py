"""The analysis of deviance between fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.families.cox import Survival
from gamformula.families.several.base import Parameter
from gamformula.families.several.extended import INFLATION
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.inference.calibrated import compare
from gamformula.inference.distributions import boundary_tail, ratio, upper_tail
from gamformula.models.additive.fit import GAM, described
from gamformula.models.additive.frames import one_under_another
from gamformula.models.additive.partitioned.comparing import check_same_rows, side_by_side
from gamformula.models.additive.partitioned.state import Partitioned
from gamformula.models.additive.several.comparing import in_larger, nests
from gamformula.models.additive.several.state import PredictorState
from gamformula.models.additive.state import FitState
from gamformula.models.additive.summary import CALIBRATED, WHY_TWO
from gamformula.models.options import check_choice
from gamformula.models.smoothers.loess import Loess, compare_loess
from gamformula.models.threads import on_one_thread
from gamformula.numerics.arrays import Floats
from gamformula.report.tables import Report, Table
from gamformula.terms.smooth.random import Grouped

_NEW_SHAPES = (
    "Between two sizes of one smoother, it tests for new shapes; AIC says if less shrinkage helps."
)
_NO_LIKELIHOOD = "Without a likelihood, a random term has a test only if it alone is added."
_BY_ML = (
    "Random effects are integrated out, at maximum likelihood. The stars follow Pr(calibrated)."
)


@dataclass(frozen=True, eq=False, repr=False)
class Anova(Report):
    """What ``anova`` returns. It prints like R, and ``table`` holds the unrounded numbers."""

    heading: str
    body: Table

    @property
    def table(self) -> pd.DataFrame:
        """The table, unrounded."""
        return self.body.frame

    def blocks(self) -> Sequence[str | Table]:
        return [self.heading, self.body]


@on_one_thread
def anova(*fits: Any, test: str | None = None) -> Anova:
    """Compare nested fits by an analysis of deviance, or test the terms of one fit.

    Parameters
    ----------
    *fits
        Results of ``gam``, or of ``loess``, on the same rows, response, weights and family. Each
        is tested against the one before. For a single GAM, the table is that of its non-linear
        parts, or the sequential one if it has none.
    test : {"F", "Chisq"}, optional
        By default F where the scale is estimated, and chi-square where it is known.

    Returns
    -------
    Anova
        Its ``table`` has R's columns, and ``Pr(calibrated)`` if the fits differ in a smoother.

    Examples
    --------
    >>> import gamformula as gf
    >>> wages = gf.datasets.wages()
    >>> line, curve = gf.gam("wage ~ age", wages), gf.gam("wage ~ s(age)", wages)
    >>> gf.anova(line, curve).table["Resid. Df"].round(3).tolist()
    [2998.0, 2995.0]
    """
    check_choice("test", test, (None, "F", "Chisq", "Chi", "LRT"))
    if len(fits) > 1 and all(isinstance(fit, Loess) for fit in fits):
        _check_comparable(
            [(fit._frame, fit._response, fit._frame.weights, fit.family) for fit in fits]
        )
        return Anova(_heading("Variance", fits), Table(compare_loess(fits), stars="Pr(>F)"))
    if not fits or not all(isinstance(fit, GAM) for fit in fits):
        raise TypeError("anova() takes one or more results of gam(), or two or more of loess().")
    if len(fits) == 1:
        summary = fits[0].summary()
        if summary.components and not summary.reference:
            tables = {name: each.terms for name, each in summary.components.items()}
            spoiled = [(k, term) for k, e in summary.components.items() for term in e.spoiled]
            whole = one_under_another(tables)
            return Anova("", replace(summary.terms_table(), frame=whole, unreliable=tuple(spoiled)))
        if summary.parametric is None:  # R's tables would ignore the dependence
            return Anova("", summary.terms_table())
        smooth = len(summary.nonparametric)
        return Anova("", summary.nonparametric_table() if smooth else summary.parametric_table())
    states = [fit._evidence.fitted("anova()").at_once for fit in fits]
    for state in states:
        if isinstance(state.model.family, Parameter):
            state.model.family.require_distribution("analysis of deviance")
    rows = states
    if any(isinstance(each, Partitioned) for each in states):
        check_same_rows(states)
        rows = states[:1] * len(states)
    _check_comparable(
        [
            (
                own.frame,
                own.problem.likelihood.y,
                own.problem.likelihood.weights,
                (
                    _widest(fit._model.family.title if not each.components else fit.family, states),
                    fit.link,
                    _errors(each),
                    _risk_sets(each),
                ),
            )
            for own, each, fit in zip(rows, states, fits, strict=True)
        ]
    )
    kinds = [{key: kind for key, (_, kind) in _smoothers(each).items()} for each in states]
    is_mixed = any(map(_groupings, states))
    if states[0].model.errors:
        table = _deviances(states, test).iloc[:, :3]
    elif is_mixed or any(state.model.family.parameters or state.components for state in states):
        table = _likelihoods(states)
    else:
        table = _deviances(states, test)
    is_plain = not (is_mixed or states[0].model.errors)
    if not is_plain or any(first != second for first, second in pairwise(kinds)):
        table[CALIBRATED] = [np.nan, *(_calibrated(*pair) for pair in pairwise(states))]
    doubts = {row: _doubt(*pair) for row, pair in enumerate(pairwise(states), 2)}
    notes = [f"Row {row}: {doubt}" for row, doubt in doubts.items() if doubt]
    if CALIBRATED in table:
        resized = any(a[key] != b[key] for a, b in pairwise(kinds) for key in a.keys() & b.keys())
        is_quasi = states[0].model.family.is_quasi
        notes += (
            [WHY_TWO] * is_plain
            + [_BY_ML] * ("logLik" in table and is_mixed)
            + [_NEW_SHAPES] * resized
            + [_NO_LIKELIHOOD] * bool(is_mixed and is_quasi and table[CALIBRATED][1:].isna().any())
        )
    unreliable: tuple[Any, ...] = tuple(row for row, doubt in doubts.items() if doubt)
    body = Table(table, stars=table.columns[-1], unreliable=unreliable, notes=tuple(notes))
    return Anova(_heading("Deviance", fits), body)


def _heading(measure: str, fits: Sequence[Any]) -> str:
    is_mixed = len({fit.family for fit in fits}) > 1
    formulas = [
        f"Model {at}: {described(fit) if isinstance(fit, GAM) else fit.formula}"
        + f", {fit.family}" * is_mixed
        + (f", span={fit.span:g}, degree={fit.degree}" if isinstance(fit, Loess) else "")
        for at, fit in enumerate(fits, 1)
    ]
    return f"Analysis of {measure} Table\n\n" + "\n".join(formulas)


def _check_comparable(fits: list[tuple[Frame, Floats, Floats, object]]) -> None:
    """Refuse fits whose rows, response, weights or family are not those of the first."""
    first, response, weights, family = fits[0]
    for position, (frame, other_response, other_weights, other_family) in enumerate(fits[1:], 2):
        # Labels that repeat cannot tell rows apart, but positions in tables of one length can.
        by_position = len(first.full_index) == len(frame.full_index) and not first.index.is_unique
        if not first.index.equals(frame.index) or (
            by_position and (first.kept != frame.kept).any()
        ):
            cause = (
                f"their rows ({first.size} and {frame.size}, matched by index). Fit both to one "
                "table, without the rows that are missing for either"
            )
        elif not np.array_equal(response, other_response):
            cause = "the response"
        elif not np.array_equal(weights, other_weights):
            cause = "their weights"
        elif family != other_family:
            cause = "family, link or errors" + ", or times or strata" * (
                "Surv(" in str(list(frame.aside))
            )
        else:
            continue
        raise DataError(f"Models 1 and {position} cannot be compared: they differ in {cause}.")


def _deviances(states: list[FitState], test: str | None) -> pd.DataFrame:
    models = [state.model for state in states]
    largest = min(models, key=lambda model: model.df_resid)
    df_resid, deviance = np.array([(model.df_resid, model.deviance) for model in models]).T
    df, drop = -np.diff(df_resid, prepend=np.nan), -np.diff(deviance, prepend=np.nan)
    chi_square = ratio(drop * np.sign(df), largest.test_scale)
    df[np.abs(df) < 1e-4] = 0
    chi_square[(chi_square < 0) | (df == 0)] = np.nan
    columns = {"Resid. Df": df_resid, "Resid. Dev": deviance, "Df": df, "Deviance": drop}
    if test == "F" or (test is None and not largest.family.known_scale):
        columns["F"] = ratio(chi_square, np.abs(df))
        columns["Pr(>F)"] = upper_tail(chi_square, np.abs(df), largest.test_df)
    else:
        columns["Pr(>Chi)"] = upper_tail(chi_square, np.abs(df), np.inf)
    return pd.DataFrame(columns, pd.RangeIndex(1, len(models) + 1))


def _errors(state: FitState) -> str:
    return "".join(state.assumed.errors.text.split()) if state.assumed.errors else ""


def _risk_sets(state: FitState) -> list[bytes]:
    data = state.problem.likelihood
    return (
        [data.sets.first.tobytes(), data.sets.last.tobytes()] if isinstance(data, Survival) else []
    )


def _predictors(state: FitState) -> dict[str, FitState]:
    """Return each linear predictor by its name, which for the first is empty."""
    names = ["", *list(state.model.components)[1:]]
    return dict(zip(names, state.components or [state], strict=True))


def _groupings(state: FitState) -> dict[object, tuple[FitState, Grouped]]:
    """Map each random term, however it was spelled, to its predictor and itself."""
    return {
        (name, term.group.label, term.shape_key): (own, term)
        for name, own in _predictors(state).items()
        for term in own.model.design.groupings.values()
    }


def _parameter_count(state: FitState) -> float:
    """Count each random term by its variances and correlations, and the others by their df."""
    model, groupings = state.model, _groupings(state).values()
    random = sum(len(term.patterns) - own.model.edf[term.label] for own, term in groupings)
    return model.nobs - model.df_resid + model.family.parameter_count + random


def _ratio_p(first: FitState, second: FitState) -> float:
    """Return the p-value of a likelihood ratio. A variance or a limit is on its boundary."""
    df = _parameter_count(second) - _parameter_count(first)
    statistic = 2 * (second.marginal_llf - first.marginal_llf) * np.sign(df)
    if abs(df) < 1e-4 or statistic < -0.01:
        return np.nan
    variances = {
        (
            sum(len(t.components) for _, t in _groupings(each).values()),
            INFLATION in _predictors(each),
        )
        for each in (first, second)
    }
    if first.model.family_name != second.model.family_name or len(variances) > 1:
        return boundary_tail(statistic, abs(df))
    return float(upper_tail(statistic, abs(df), np.inf))


def _widest(name: str, states: list[FitState]) -> str:
    """Return the family among the fits of which this one is the limit, or else itself."""
    families = (state.model.family for state in states)
    return next((family.name for family in families if family.narrower == name), name)


def _likelihoods(states: list[FitState]) -> pd.DataFrame:
    """Return likelihood ratios: deviances cannot be compared across variances or parameters."""
    models = [state.model for state in states]
    df_resid = np.array([state.model.nobs - _parameter_count(state) for state in states])
    llf = np.array([state.marginal_llf for state in states])
    df, statistic = -np.diff(df_resid, prepend=np.nan), 2 * np.abs(np.diff(llf, prepend=np.nan))
    df[np.abs(df) < 1e-4] = 0
    p_values = [np.nan, *(_ratio_p(*pair) for pair in pairwise(states))]
    names = {
        name: None
        for model in models
        if not model.family.is_ordered
        for name in model.family.parameters
    }
    shown = {
        name: [model.family.parameters.get(name, np.nan) for model in models] for name in names
    }
    columns = {
        "Resid. Df": df_resid,
        "logLik": llf,
        "Df": df,
        "Chisq": statistic,
        "Pr(>Chi)": p_values,
    }
    return pd.DataFrame(shown | columns, pd.RangeIndex(1, len(models) + 1))


def _doubt(first: FitState, second: FitState) -> str:
    """Return why the test between two fits may mean nothing, if there is a reason."""
    ours, theirs = _predictors(first), _predictors(second)
    if first.model.weighted and first.model.family.repeats_rows != second.model.family.repeats_rows:
        is_one_family = first.model.family_name == second.model.family_name
        advice = 'Give the smaller fit dispersion="~ 1"' if is_one_family else "Fit without them"
        return f"weights enter these likelihoods differently. {advice}."
    pairs = [(ours[name], theirs[name]) for name in ours.keys() & theirs.keys()]
    for pair in pairs:
        changed = pair[0].model.design.terms.keys() ^ pair[1].model.design.terms.keys()
        if any(each.separation and changed & set(each.separation.terms) for each in pair):
            return "separation spoils this test."
    if (ours.keys() <= theirs.keys() and all(_is_within(a, b) for a, b in pairs)) or (
        theirs.keys() <= ours.keys() and all(_is_within(b, a) for a, b in pairs)
    ):
        return ""
    return "each fit has a column or an offset that the other lacks, so they may not be nested."


def _is_within(small: FitState, large: FitState) -> bool:
    needed = _columns(small.model.design.reader.predictors)
    if not small.has_offset_of(large):
        needed |= _columns(small.model.design.reader.offsets + large.model.design.reader.offsets)
    return needed <= _columns(large.model.design.reader.predictors)


def _columns(variables: Sequence[Variable]) -> set[tuple[str, int]]:
    return {source for variable in variables for source in variable.sources}


def _smoothers(state: FitState) -> dict[object, tuple[int, object]]:
    """Map what each smoother smooths to its position and its settings, however it was spelled."""
    smoothers: dict[object, tuple[int, object]] = {}
    first = 0
    for predictor, own in _predictors(state).items():
        for label, term in own.model.design.terms.items():
            variables = tuple(variable.label for variable in term.variables)
            settings = (type(term), *(getattr(term, name, None) for name in term.signature.options))
            for name, at in zip(
                term.smoother_names, own.model.layout.smoothers(label), strict=True
            ):
                key = predictor, variables, name.removeprefix(label), term.shape_key
                smoothers[key] = first + at, settings
        first += len(own.solution.smoothers)
    return smoothers


def _calibrated(first: FitState, second: FitState) -> float:
    # A df chosen from the data can be nothing, so order the fits by the directions that are tested.
    small, large = sorted(
        (first, second),
        key=lambda s: (len(s.components), s.testing.tests.size, _parameter_count(s)),
    )
    if large.components and not nests(small, large):
        return _ratio_p(small, large)
    before, after = _groupings(small), _groupings(large)
    if before.keys() != after.keys():
        added = [each for key, each in after.items() if key not in before]
        is_alone = len(after) == len(before) + 1 == len(before) + len(added)
        if is_alone and small.testing.tests.size == large.testing.tests.size:
            own, term = added[0]
            if len(term.effects) == 1:
                return own.testing.whole_term(term).p
        return _ratio_p(small, large)
    known, partners, same = _smoothers(small), {}, set()
    for key, (at, settings) in _smoothers(large).items():
        if key in known:
            partners[at] = known[key][0]
            same |= {at} if settings == known[key][1] else set()
    if isinstance(large, PredictorState):
        tests, response, is_same = in_larger(small, large)
        return compare(tests, large.testing.tests, partners, same, response, is_same).p
    if isinstance(small, Partitioned) and isinstance(large, Partitioned):
        both = side_by_side(small, large)
        return compare(*both[:2], partners, same, both[2], True).p if both else np.nan
    problem, solution = large.regression
    is_same = small.has_offset_of(large)
    response = (
        solution.working_response - (problem if large.solution.whitened else small.problem).offset
    )
    return compare(
        large.testing.alike(small.testing), large.testing.tests, partners, same, response, is_same
    ).p
