"""What follows from a Cox model's baseline hazard: survival curves, their quantiles, and draws."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.families.cox import Baseline, Survival
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.inference.distributions import critical_value
from gamformula.models.additive.baseline import Drifts, as_times, less, require_cox
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.predictions import linear_predictor, with_new_levels
from gamformula.models.additive.state import FitState
from gamformula.models.options import check_choice, whole_number
from gamformula.models.prediction import row_table
from gamformula.models.survival_times import rounded, strata_of, with_strata
from gamformula.numerics.arrays import Floats, Ints
from gamformula.report.effects import MOST_BANDS
from gamformula.report.formats import format_number
from gamformula.report.panels import Curves, Line
from gamformula.report.plots import Where, draw
from gamformula.terms.design import MAX_DENSE_ENTRIES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CURVES = 30
_MOST_STEPS = 150


class _Subjects(NamedTuple):
    """Some rows, with the linear predictor and the stratum of each."""

    baseline: Baseline
    frame: Frame
    eta: Floats
    strata: Ints

    @classmethod
    def of(cls, estimates: Estimates, newdata: Any, purpose: str) -> _Subjects:
        baseline, reader = require_cox(estimates, purpose), estimates.model.design.reader
        if newdata is None:
            state = estimates.evidence.state(f"{purpose} without newdata")
            strata = cast(Survival, state.problem.likelihood).strata
            return cls(baseline, state.frame, state.solution.point.eta, strata)
        frame = with_strata(reader, source := Source(newdata), reader.read(newdata))
        strata = strata_of(reader, source, frame.kept)
        if (unknown := ~np.isin(strata, baseline.known)).any():
            raise DataError(f"No training row has the strata that are {frame.where(unknown)}.")
        return cls(baseline, frame, linear_predictor(estimates, frame, False), strata)

    def by_stratum(self) -> Iterator[tuple[int, Ints, float]]:
        """Yield each stratum, its rows, and the last time at which it was observed."""
        order = np.argsort(self.strata, kind="stable")
        strata, starts = np.unique(self.strata[order], return_index=True)
        ends = self.baseline.ends[self.baseline.known.searchsorted(strata)]
        yield from zip(strata.tolist(), np.split(order, starts[1:]), ends.tolist(), strict=False)

    def reaching(self, hazards: Floats, never: float) -> Floats:
        """Return the first time at which the baseline reaches each of a row's ``hazards``."""
        reached = np.empty(hazards.shape)
        for stratum, rows, _ in self.by_stratum():
            times, cumulative = self.baseline.of(stratum)
            reached[rows] = np.append(times, never)[cumulative.searchsorted(hazards[rows])]
        return np.where(np.isnan(hazards), np.nan, reached)


def concordance(state: FitState) -> float | None:
    """Return Harrell's C, if the fit is a Cox model."""
    data = state.problem.likelihood
    if not isinstance(data, Survival):
        return None
    # Rows that are alike must tie, whatever the rounding in their predictors.
    eta = state.model.evaluate(state.model.rows(state.frame, None, state.problem.bases))
    return data.sets.concordance((eta + state.frame.offset).round(11), data.weights)


def survival(
    estimates: Estimates, newdata: Any, times: Any, interval: str | None, level: float
) -> pd.DataFrame:
    """Return each row's probability of no event up to each time."""
    check_choice("interval", interval, (None, "confidence"))
    subjects = _Subjects.of(estimates, newdata, "survival()")
    given = np.unique(subjects.baseline.times) if times is None else as_times(times)
    if len(given) * subjects.frame.size > MAX_DENSE_ENTRIES // 10:
        raise DataError(
            f"The result would have {subjects.frame.size:,} rows and {len(given):,} times. "
            "Pass fewer of either."
        )
    values, columns = _curves(estimates, subjects, rounded(given), interval, level), pd.Index(given)
    if interval:
        columns = pd.MultiIndex.from_product([["fit", "se", "lower", "upper"], given])
    return row_table(subjects.frame, np.hstack(values), columns, newdata is None)


def _curves(
    estimates: Estimates, subjects: _Subjects, times: Floats, interval: str | None, level: float
) -> list[Floats]:
    """Return rows x times of the survival, and with an interval its error and limits."""
    hazards, errors = np.zeros((2, subjects.frame.size, len(times)))
    drifts = Drifts(estimates)
    for stratum, rows, end in subjects.by_stratum():
        steps, cumulative = subjects.baseline.of(stratum)
        own = np.append(0, cumulative)[steps.searchsorted(times, "right")]
        risks = np.exp(np.minimum(subjects.eta[rows], 300))
        hazards[rows] = np.outer(risks, np.where(times > end, np.nan, own))
        if interval:
            errors[rows] = _log_errors(drifts, subjects.frame.take(rows), stratum, times)
    fit = np.exp(-hazards)
    if not interval:
        return [fit]
    factors = np.exp(np.minimum(critical_value(level, estimates.model.test_df) * errors, 300))
    return [fit, fit * hazards * errors, np.exp(-hazards * factors), np.exp(-hazards / factors)]


def _log_errors(drifts: Drifts, frame: Frame, stratum: int, times: Floats) -> Floats:
    """Return the standard errors of the log cumulative hazard of some rows of one stratum."""
    estimates = drifts.estimates
    model, own = estimates.model, 1.0 * (require_cox(estimates, "").known == stratum)
    rows, errors = model.rows(frame), []
    unseen = sum(model.unseen_variances(frame, model.parts).values())
    for time in times:
        means, variance = drifts.at(time, own)
        total = variance + estimates.errors(less(rows, means)) ** 2 + unseen
        errors.append(np.sqrt(total) * (variance > 0))
    return np.array(errors).reshape(len(times), frame.size).T


def plot_survival(
    estimates: Estimates, newdata: Any, interval: str | None, level: float, ax: Where
) -> Figure:
    """Draw a curve for each row, named by the columns in which the rows differ."""
    check_choice("interval", interval, (None, "confidence"))
    subjects = _Subjects.of(estimates, newdata, "plot_survival()")
    reader = estimates.model.design.reader
    if newdata is None or not 0 < subjects.frame.size <= _MOST_CURVES:
        raise ValueError(f"plot_survival() takes newdata of 1 to {_MOST_CURVES} complete rows.")
    source = Source(newdata)
    read = {name: None for v in (*reader.variables, *reader.strata) for name, _ in v.sources}
    table = source.table.iloc[subjects.frame.kept][[source.names[name] for name in read]]
    table = table.loc[:, table.nunique() > 1]
    has_band = subjects.frame.size <= MOST_BANDS and isinstance(estimates.evidence, FitState)
    lines: dict[int, Line] = {}
    for stratum, rows, end in subjects.by_stratum():
        times = subjects.baseline.of(stratum)[0]
        times = np.unique(np.concatenate(([0], times[:: -1 - len(times) // _MOST_STEPS])))
        own = _Subjects(
            subjects.baseline, subjects.frame.take(rows), subjects.eta[rows], subjects.strata[rows]
        )
        fit, *band = _curves(estimates, own, times, interval if has_band else None, level)
        for at, row in enumerate(rows.tolist()):
            lower, upper = (each[at] for each in band[1:]) if band else (None, None)
            values = (column.iloc[row] for _, column in table.items())
            name = ", ".join(format_number(v) if isinstance(v, float) else str(v) for v in values)
            lines[row] = Line(np.append(times, end), fit[at], lower, upper, name, "steps")
    ordered, title = tuple(lines[row] for row in sorted(lines)), ", ".join(map(str, table))
    return draw([Curves(reader.times[-1].label, "Survival", ordered, legend_title=title)], ax)


def survival_quantiles(estimates: Estimates, newdata: Any, q: Floats) -> tuple[Frame, Floats]:
    """Return the times by which the shares ``q`` of rows like each have had the event."""
    subjects = _Subjects.of(estimates, newdata, "predict_quantiles()")
    hazards = np.outer(np.exp(np.minimum(-subjects.eta, 300)), -np.log1p(-q))
    return subjects.frame, subjects.reaching(hazards, np.nan)


def simulate(estimates: Estimates, nsim: int, newdata: Any, seed: int) -> pd.DataFrame:
    """Draw event times from time 0, without censoring; infinity is beyond the last event."""
    nsim = whole_number("nsim", nsim, 1, 10**9)
    subjects, rng = _Subjects.of(estimates, newdata, "simulate()"), np.random.default_rng(seed)
    frame = subjects.frame
    eta = with_new_levels(estimates, subjects.eta, newdata, frame, nsim, rng)
    hazards = rng.exponential(size=(nsim, frame.size)) * np.exp(np.minimum(-eta, 300))
    names = pd.Index([f"sim_{draw + 1}" for draw in range(nsim)])
    return row_table(frame, subjects.reaching(hazards.T, np.inf), names, newdata is None)
