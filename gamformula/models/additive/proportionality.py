"""Whether a Cox model's hazards are proportional, by Grambsch and Therneau's test and plot."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.families.cox import Hazards, Survival
from gamformula.inference.distributions import upper_tail
from gamformula.models.additive.baseline import require_cox
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.residual_plots import trend
from gamformula.models.options import check_choice
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.basis import as_dense
from gamformula.numerics.risk_sets import RiskSets
from gamformula.report.panels import Curves, Panel, Points
from gamformula.report.plots import Where, draw
from gamformula.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AXES = {
    "km": "Share with an event by then",
    "rank": "Rank of {}",
    "identity": "{}",
    "log": "log({})",
}
_SUSPECT = 0.01


def _clock(data: Survival, transform: str) -> Floats:
    """Return each event time on the scale of a ``transform``."""
    check_choice("transform", transform, tuple(_AXES))
    times = data.sets.times
    if transform == "km":  # Kaplan and Meier's estimate just before each time, over all strata
        pooled = data.sets
        if np.ptp(data.strata):
            pooled = RiskSets.of(data.start, data.stop, data.y > 0, 0 * data.strata)
        left = 1 - pooled.tied(data.y) / pooled.at_risk(np.ones(len(data.y)))
        before = np.append(1, left[::-1].cumprod())
        return np.asarray(1 - before[pooled.times[::-1].searchsorted(times)])
    if transform == "rank":
        stops = np.sort(data.stop)
        return np.asarray((stops.searchsorted(times) + stops.searchsorted(times, "right") + 1) / 2)
    if transform == "log" and times.min() <= 0:
        raise DataError('An event is at time 0, which has no logarithm. Use transform="km".')
    return np.log(times) if transform == "log" else times


def _columns(estimates: Estimates, purpose: str, whole: bool) -> tuple[Hazards, dict[str, Floats]]:
    """Return each term's centred columns if they are wanted ``whole``, or else its effect."""
    require_cox(estimates, purpose)
    state, model, columns = estimates.evidence.state(purpose), estimates.model, {}
    for label, term in model.design.terms.items():
        if term.is_random:
            continue
        if term.is_smoother or (model.ranks[label] > 1 and not whole):
            own = estimates.on(state.frame, label, False)[0][:, None]
        else:
            own = as_dense(term.columns(state.frame))[
                :, model.estimable[model.design.slices[label]]
            ]
        if own.size and np.ptp(own):
            columns[label] = own - own.mean(axis=0)
    if not columns:
        raise ValueError("The model has no term whose hazards could fail to be proportional.")
    return cast(Hazards, state.solution.point), columns


def check_hazards(estimates: Estimates, transform: str) -> Table:
    """Return the score test for adding each term's product with a function of time."""
    point, terms = _columns(estimates, "check_hazards()", True)
    data, columns = point.likelihood, np.hstack(list(terms.values()))
    clock = _clock(data, transform)
    clock = clock - clock[data.sets.event_times].mean()
    residuals = point.nuisance.schoenfeld(columns) * data.weights[data.sets.events, None]
    plain, mixed, square = point.nuisance.information(columns, [1.0, clock, clock**2])
    slopes = cholesky.solve(cholesky.cholesky(plain), mixed).T
    score = clock[data.sets.event_times] @ residuals - slopes @ residuals.sum(axis=0)
    variance, rows = square - slopes @ mixed, []
    for span in (*consecutive([each.shape[1] for each in terms.values()]), slice(None)):
        floors = 1e-9 * np.diag(square)[span]
        kept, factor = cholesky.sequential_cholesky(variance[span, span], floors)
        statistic = float(np.square(cholesky.forward_solve(factor, score[span][kept])).sum())
        rows.append((statistic, kept.sum(), float(upper_tail(statistic, kept.sum(), np.inf))))
    table = pd.DataFrame(rows, [*terms, "GLOBAL"], ["Chisq", "Df", "Pr(>Chi)"])
    notes = [
        f"The effect of {label} changes over time: see plot_hazards()."
        for label, row in zip(terms, rows, strict=False)
        if row[-1] < _SUSPECT
    ]
    if estimates.model.errors:
        weights = ", and a weight for that many rows" * estimates.model.weighted
        notes.append(f"These tests take the rows to be independent{weights}.")
    return Table(table, "Tests of Proportional Hazards", "Pr(>Chi)", notes=tuple(notes))


def plot_hazards(estimates: Estimates, transform: str, ax: Where) -> Figure:
    """Draw each term's coefficient over time; for several columns, a multiple of their effect."""
    point, terms = _columns(estimates, "plot_hazards()", False)
    model, data, columns = estimates.model, point.likelihood, np.hstack(list(terms.values()))
    clock = _clock(data, transform)[data.sets.event_times]
    factor = cholesky.cholesky(point.nuisance.information(columns, [1.0])[0])
    scaled = cholesky.solve(factor, point.nuisance.schoenfeld(columns).T) * (data.weights @ data.y)
    across = _AXES[transform].format(model.design.reader.times[-1].label)
    panels: list[Panel] = []
    for label, residuals in zip(terms, scaled, strict=True):
        level, name = 1.0, f"Multiple of the effect of {label}"
        if model.ranks[label] == 1 and not model.design.terms[label].is_smoother:
            level = float(model.coefficients[model.layout.block(label)].sum())
            name = f"Coefficient of {label}"
        y = level + residuals
        panels.append(Curves(across, name, trend(clock, y), Points(clock, y), horizontal=(level,)))
    return draw(panels, ax)
