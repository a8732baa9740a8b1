"""The summary of a fit that has several predictors: that of each, under figures for the whole."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gamformula.families.several.base import Several
from gamformula.families.several.extended import Extended
from gamformula.inference.distributions import critical_value
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.several.state import PredictorState
from gamformula.models.additive.summary import CALIBRATED, Summary
from gamformula.models.additive.tabulation import summarise

_PLAIN, _LEAST_DISPERSION = 4.0, 1.25


def summarise_several(state: PredictorState) -> Summary:
    """Return the summary of the whole fit, whose tables are its first predictor's."""
    model, family = state.model, state.model.family
    assert isinstance(family, Several)
    own = {
        name: summarise(view, Estimates(view))
        for name, view in zip(model.components, state.views, strict=True)
    }
    first = next(iter(own.values()))
    return replace(
        first,
        formula=model.design.reader.formula,
        family=family.title,
        link=model.link_name,
        null_deviance=state.null_deviance,
        remarks=(*filter(None, [family.limit]), *_overdispersion(state)),
        family_params=_parameters(state, family),
        terms=_terms_in_all_classes(state) if family.classes else first.terms,
        components=own,
        reference=str(family.classes[0]) if family.classes else "",
    )


def _parameters(state: PredictorState, family: Several) -> pd.DataFrame | None:
    """Return the family's constants, with Wald's 95% intervals on the scale of their fit."""
    if not (values := family.parameters):
        return None
    table = pd.DataFrame({"Estimate": values, "lower": np.nan, "upper": np.nan})
    if family.parameter_count and not family.limit:
        form, etas = state.covariance, state.joint.fit.etas[:, 0]
        error = np.sqrt(form.diagonal({len(form.parts) - 1: np.ones((1, 1))}))
        ends = [
            family.constants(etas + by * critical_value(0.95, np.inf) * error) for by in (-1, 1)
        ]
        for name in ends[0]:
            table.loc[name, ["lower", "upper"]] = [each[name] for each in ends]
    return table


def _terms_in_all_classes(state: PredictorState) -> pd.DataFrame:
    """Test that a term has no effect on the odds of any class."""
    rows = {}
    for label, term in state.model.design.terms.items():
        edf = sum(each.edf[label] for each in state.model.predictors)
        test = state.testing.in_all_predictors(term)
        rows[label] = edf, test.df, test.chi_square, test.p
    columns = ["edf", "Test Df", "Chisq", CALIBRATED]
    return pd.DataFrame(list(rows.values()), list(rows), columns, dtype=float)


def _overdispersion(state: PredictorState) -> list[str]:
    """Say if counts without a scale vary more than their extra zeros explain."""
    model = state.model
    if model.family_name not in ("poisson", "binomial") or model.errors or model.df_resid < 10:
        return []
    assert isinstance(model.family, Extended)
    data, base = state.problem.likelihood, model.family.base
    rows = data.y > 0
    y, mu, size = data.y[rows], state.solution.point.mu[rows], state.sizes[rows]
    # Extra zeros leave the other counts their family's distribution, given that they are positive.
    positive = np.maximum(1 - base.cdf(0 * y, mu, size), 1e-12)
    variance = (base.variance(mu) / size + mu**2) / positive - (mu / positive) ** 2
    weights = data.weights[rows] / size * positive
    squares = (y - mu / positive) ** 2 / np.maximum(variance, 1e-12)
    level = float(weights @ squares / weights.sum())
    error = np.linalg.norm(weights * (squares - level)) / weights.sum()
    if level < _LEAST_DISPERSION or level - 1 < _PLAIN * error:
        return []
    remedy = 'errors="robust"' if model.family.is_share else 'family="nb"'
    return [
        f"The counts are overdispersed beyond their extra zeros ({level:.3g} times the model's "
        f"variance), so errors are too small: use {remedy}."
    ]
