"""Notice what plainly spoils a fit's inference, for the summary to name with its remedy."""

import numpy as np

from gamformula.formula.data.frame import Frame
from gamformula.inference.diagnostics import pattern_test
from gamformula.models.additive.diagnostics import probes, remedy
from gamformula.models.additive.groups import boundary_remarks
from gamformula.models.additive.state import FitState
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.smoother import is_automatic
from gamformula.terms.design import Design

# Each finding must be both this many standard errors from nothing, and large enough to matter.
_PLAIN = 4.0
_LEAST_DISPERSION, _LEAST_CORRELATION, _PLAIN_P = 1.25, 0.15, 1e-4


def remarks(state: FitState) -> tuple[str, ...]:
    """Return a line each on a parameter's limit, too few df, overdispersion and serial noise."""
    limits = (*filter(None, [state.model.family.limit]), *state.holding.remarks(state.model.design))
    limits += tuple(boundary_remarks(state))
    model = state.model
    if not model.scale or state.separation or model.df_resid < 10 or state.assumed.is_dependent:
        return limits
    residuals = state.residuals("working")
    lines, missed, dfs = _stiff_terms(state, residuals)
    # What a stiff term misses would pass for either of the other two, and serial noise for pattern.
    serial = [] if model.baseline else _serial(state, residuals - missed, dfs)
    return (*limits, *(serial or lines), *_dispersion(state, missed))


def _stiff_terms(state: FitState, residuals: Floats) -> tuple[list[str], Floats, dict[str, float]]:
    """Name the curves of fixed df that leave pattern, and return it and the df with it."""
    weights, lines, missed = state.residual_weights, [], np.zeros(len(residuals))
    dfs = dict(state.model.edf)
    for label, term in state.model.design.terms.items():
        own = [state.solution.smoothers[at] for at in state.model.layout.smoothers(label)]
        if not (term.is_curved and term.sloped) or any(map(is_automatic, own)):
            continue
        if state.holding.binds(state.model.layout.smoothers(label)):  # more df might not help
            continue
        tests = [pattern_test(each, weights, residuals - missed) for each in probes(state, term)]
        if plain := [test for test in tests if test and test.p * len(tests) < _PLAIN_P]:
            lines.append(f"{label} has too few df for its pattern: {remedy(state, term)}.")
            for test in plain:
                sums = test.smoother.coefficients(weights * (residuals - missed))
                missed += test.smoother.basis.dot(sums)
                dfs[label] += test.smoother.df
    return lines, missed, dfs


def _dispersion(state: FitState, missed: Floats) -> list[str]:
    family, solution = state.model.family, state.solution
    if not family.known_scale or state.overdispersion is None:
        return []
    point = state.problem.likelihood.at(solution.point.eta + missed)
    point = min(solution.point, point, key=lambda each: each.deviance)
    excess = state.excess_at(point)
    if excess is None or excess.evidence < _PLAIN or excess.factors.mean() < _LEAST_DISPERSION:
        return []
    return [
        f"The counts are overdispersed ({excess.factors.mean():.3g} times the {family.name} "
        f"variance), which only Pr(calibrated) and chosen df allow for: use "
        f'family="{family.wider}".'
    ]


def _serial(state: FitState, residuals: Floats, dfs: dict[str, float]) -> list[str]:
    scaled, y = residuals * np.sqrt(state.residual_weights), state.problem.likelihood.y
    for name, order in _orders(state.model.design, state.frame).items():
        series, steps = scaled[order], np.diff(y[order])
        # Rows that are sorted by the response, in whole or within groups, have like neighbours.
        rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
        if min(rises, falls) < 0.1 * max(rises + falls, 30):
            continue
        left = state.model.df_resid * len(series) / state.model.nobs  # the rows may be a sample
        products, variance = series[1:] * series[:-1], series @ series / left
        # Each df that follows the series takes the slow noise with it, and leaves the opposite
        # sign.
        excess = products.sum() + variance * _df_along(state, order, dfs)
        correlation = excess / (variance * len(series))
        if correlation > _LEAST_CORRELATION and excess > _PLAIN * np.linalg.norm(products):
            return [
                f"The residuals are autocorrelated in the order of {name} ({correlation:.2f} at "
                "lag 1), so errors are too small and chosen df too high: use "
                'errors="ar1(time)", or (1 | g) for groups.'
            ]
    return []


def _df_along(state: FitState, order: Ints | slice, dfs: dict[str, float]) -> float:
    """Return the df of the curves whose variable only rises or falls in this order."""
    total = 0.0
    for label, term in state.model.design.terms.items():
        if term.is_curved and len(term.variables) == 1:
            steps = np.diff(state.frame.numbers(term.variables[0].label)[order])
            total += dfs[label] * (steps.min() >= 0 or steps.max() <= 0)
    return total


def _orders(design: Design, frame: Frame) -> dict[str, Ints | slice]:
    """Return the orders in which the rows may be a series: by a date or a counter, or as given."""
    orders: dict[str, Ints | slice] = {}
    for variable in design.reader.predictors:
        if variable.unit.is_time or variable.range[1] - variable.range[0] + 1 == frame.size:
            times = frame.numbers(variable.label)
            order = np.argsort(times, kind="stable")
            if np.diff(times[order]).all():
                orders[variable.label] = order
    return orders | {"the rows": slice(None)}
