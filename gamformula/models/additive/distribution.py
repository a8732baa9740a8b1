"""The fitted distribution of the response: its parameters, classes and counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamformula.families.several.base import Several
from gamformula.formula.data.columns import level_name
from gamformula.formula.data.frame import Frame
from gamformula.inference.distributions import critical_value
from gamformula.models.additive.effects import Effect
from gamformula.models.additive.estimates import Estimates, possible
from gamformula.models.additive.predictions import linear_predictor, rows_of
from gamformula.models.additive.state import FitState
from gamformula.models.options import whole_number
from gamformula.models.prediction import row_table
from gamformula.models.response import mean_label
from gamformula.numerics.arrays import Floats
from gamformula.report.panels import Curves, Levels, Line, Panel
from gamformula.report.plots import Where, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COUNTS = 200
# Expected frequencies are summed over at most about this many rows.
_SAMPLE = 20_000


def parameter_table(state: FitState) -> pd.DataFrame | None:
    """Return a family's parameters with 95% intervals, blank for those that were given."""
    family = state.model.family
    if not (values := family.parameters):
        return None
    multiple = critical_value(0.95, np.inf)
    if family.is_ordered:
        # The thresholds have taken over the intercept, and their gaps are the covariance's last
        # part.
        form, count = state.covariance, len(values)
        rows = {0: np.full((count, 1), -1.0), len(form.parts) - 1: np.eye(count)}
        margins = multiple * np.sqrt(form.diagonal(rows))
        limits = {k: (v - by, v + by) for (k, v), by in zip(values.items(), margins, strict=True)}
    else:
        limits = state.parameter_limits(multiple)
    table = [(value, *limits.get(name, (np.nan, np.nan))) for name, value in values.items()]
    return pd.DataFrame(table, list(values), ["Estimate", "lower", "upper"])


def _classes(estimates: Estimates) -> tuple[Any, ...]:
    family, response = estimates.model.family, estimates.model.design.reader.response
    if family.is_share and not family.mixes:
        return response.levels if response and len(response.levels) == 2 else (0, 1)
    if not family.classes:
        raise ValueError(f"The {family.name} family has no classes. Use predict() for its mean.")
    return family.classes


def predict_proba(estimates: Estimates, newdata: Any) -> pd.DataFrame:
    """Return the probability of each class, for each row."""
    family, classes = estimates.model.family, _classes(estimates)
    frame = rows_of(estimates, newdata, "predict_proba() without newdata")
    family = estimates.family_at(frame)
    mu = family.location(possible(family, linear_predictor(estimates, frame, newdata is None)))
    return row_table(frame, family.probabilities(mu), pd.Index(classes), newdata is None)


def plot_proba(estimates: Estimates, term: str, ax: Where) -> Figure:
    """Draw the class probabilities along one term, with the others at their averages."""
    model, names = estimates.model, [level_name(each) for each in _classes(estimates)]
    own = model.design.term(term)
    if len(own.variables) > 1:
        raise ValueError(f"{own.label} has several variables. Name a term of one.")
    grid, variable, family = Effect(estimates, own).grid(), own.variables[0], model.family
    etas = np.array([_along(each, own.label, grid) for each in estimates.components or [estimates]])
    family = family.at(etas[1:]) if isinstance(family, Several) else family
    shares = family.probabilities(family.location(etas[0])).T
    response = model.design.reader.response
    title = response.sources[0][0] if response else ""
    panel: Panel
    if variable.is_factor:
        levels = tuple(map(level_name, variable.levels))
        panel = Levels(
            variable.label, "Probability", levels, shares, groups=tuple(names), legend_title=title
        )
    else:
        x = variable.unit.show(grid.numbers(variable.label))
        lines = tuple(Line(x, share, label=name) for share, name in zip(shares, names, strict=True))
        panel = Curves(variable.label, "Probability", lines, legend_title=title)
    return draw([panel], ax)


def _along(estimates: Estimates, label: str, grid: Frame) -> Floats:
    """Return a linear predictor along one term, with the others at their averages."""
    model = estimates.model
    effect = Effect(estimates, model.design.terms[label])
    average = sum(row @ model.coefficients[at] for at, row in estimates.evidence.centres.items())
    return np.asarray(average + model.evaluate(effect.rows(grid), effect.centre))


def rootogram(estimates: Estimates, largest: int | None) -> pd.DataFrame:
    """Return how often each count was observed, and how often the fit expects it."""
    state, family = estimates.evidence.state("rootogram()"), estimates.model.family
    family.require_distribution("expected frequencies")
    if not family.is_count:
        raise ValueError(
            f"A rootogram is for counts, which the {family.name} family does not have."
        )
    data, sizes = state.problem.likelihood, state.sizes
    counts, weights = np.rint(data.y * sizes).astype(np.int64), data.weights / sizes
    if largest is None:
        largest = int(np.clip(np.quantile(counts, 0.99), 1, _MOST_COUNTS))
    values = np.arange(whole_number("largest", largest, 1, _MOST_COUNTS) + 1)
    observed = np.bincount(np.minimum(counts, largest + 1), weights, largest + 2)[:-1]
    rows = np.argsort(state.solution.point.mu)[:: 1 + len(counts) // _SAMPLE]
    mu, sizes, shares = (
        state.solution.point.mu[rows],
        sizes[rows],
        weights[rows] / weights[rows].sum(),
    )
    family = data.family.take(rows)
    below: Floats = np.array([shares @ family.cdf(value / sizes, mu, sizes) for value in values])
    expected = weights.sum() * np.maximum(np.diff(below, prepend=0), 0)
    return pd.DataFrame(
        {"observed": observed, "expected": expected}, pd.Index(values, name="count")
    )


def plot_rootogram(estimates: Estimates, largest: int | None, ax: Where) -> Figure:
    """Hang the roots of the observed frequencies from those of the expected."""
    table = rootogram(estimates, largest)
    observed, expected = np.sqrt(table.to_numpy().T)
    line = Line(table.index.to_numpy(), expected, expected - observed, expected, style="points")
    label = mean_label(estimates.model.design.reader)
    panel = Curves(label, "√Frequency", (line,), horizontal=(0,), title="Hanging rootogram")
    return draw([panel], ax)
