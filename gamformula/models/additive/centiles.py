"""Quantiles of the fitted distribution, and centile curves over the data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamformula.errors import collect_warnings
from gamformula.formula.data.columns import Numeric
from gamformula.models.additive.estimates import Estimates, possible
from gamformula.models.additive.prediction_plot import Chart
from gamformula.models.additive.predictions import linear_predictor, rows_of, sizes_of
from gamformula.models.additive.scenarios import Population, shown, written
from gamformula.models.additive.survival import survival_quantiles
from gamformula.models.grids import curve_grid
from gamformula.models.prediction import row_table
from gamformula.models.response import mean_label
from gamformula.report.panels import Curves, Line
from gamformula.report.plots import Where, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def predict_quantiles(estimates: Estimates, newdata: Any, q: Any, weights: Any) -> pd.DataFrame:
    """Return the quantiles ``q`` of each row's response, holding the estimates fixed."""
    shares, training = np.atleast_1d(q), newdata is None
    is_valid = shares.ndim == 1 and len(shares) and shares.dtype.kind in "iuf"
    if not (is_valid and ((shares > 0) & (shares < 1)).all()):
        raise ValueError(f"q must be numbers above 0 and below 1, such as [0.03, 0.97], not {q!r}.")
    family = estimates.model.family
    if estimates.model.baseline:
        frame, values = survival_quantiles(estimates, newdata, shares)
    else:
        family.require_distribution("quantiles to predict")
        frame = rows_of(estimates, newdata, "predict_quantiles() without newdata")
        mu = family.location(possible(family, linear_predictor(estimates, frame, training)))
        size = sizes_of(estimates, frame, training, weights)
        family = estimates.family_at(frame)
        values = np.column_stack([family.quantile(share, mu, size) for share in shares])
    return row_table(frame, values, pd.Index(shares), training)


def plot_quantiles(
    estimates: Estimates, x: str, q: Any, at: Mapping[str, Any] | None, newdata: Any, ax: Where
) -> Figure:
    """Draw a curve for each quantile along a column, over the rows that have the levels ``at``."""
    population = Population.of(estimates, newdata, "plot_quantiles()")
    reader = estimates.model.design.reader
    x, given = population.name(x, "x"), population.values_at(at)
    column = population.column(x)
    if population.levels(x) or not isinstance(column, Numeric) or x in given:
        raise ValueError(f"{x} runs along the axis, so it must be numeric, and not in at.")
    if any(len(values) > 1 for values in given.values()):
        raise ValueError("at takes one value of each column. Draw each setting on its own ax=.")
    if reader.strata:
        raise ValueError("plot_quantiles() cannot choose among strata. Use plot_survival().")
    chart = Chart(population, x, None, given, None, 0.95, None, True)
    grid = Numeric(curve_grid(column.values), column.unit)
    table, used = chart.table(grid, {})
    with collect_warnings():  # a gap in the drawing says it
        curves = predict_quantiles(estimates, table, q, 1.0).iloc[used]
    lines = tuple(
        Line(shown(grid), curve.to_numpy(), label=f"{100 * share:g}%")
        for share, (_, curve) in zip(np.atleast_1d(q), curves.items(), strict=True)
    )
    title = ", ".join(f"{name} = {written(value)}" for name, value in chart.held.items())
    label = reader.times[-1].label if reader.times else mean_label(reader)
    points = chart.scatter(column, chart.rows_in(chart.held))
    return draw([Curves(x, label, lines[::-1], points, title=title, legend_title="Centile")], ax)
