"""Forecasts of a local autoregression: run its formula forward, one row at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError, collect_warnings
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import Reader
from gamformula.formula.syntax.algebra import sides
from gamformula.models.prediction import Prediction
from gamformula.numerics.arrays import Floats

if TYPE_CHECKING:
    from gamformula.models.local.fit import LocalRegression

PATHS = 1_000


def _lags(reader: Reader) -> dict[str, set[int]]:
    """Return the lags at which the right side reads each column."""
    lags: dict[str, set[int]] = {}
    for variable in reader.variables + reader.offsets:
        for name, lag in variable.sources:
            lags.setdefault(name, set()).add(lag)
    return lags


def last_rows(reader: Reader, source: Source) -> pd.DataFrame | None:
    """Copy as much of the end of the table as the lags reach; None if there are no lags."""
    lags = _lags(reader)
    if not (depth := max(map(max, lags.values()))):
        return None
    return source.table.iloc[-depth:].rename(columns=str)[list(lags)].reset_index(drop=True).copy()


def forecast(
    fit: LocalRegression, steps: int, newdata: Any, level: float | None, seed: int
) -> Prediction:
    """Return the iterated forecasts, and with a ``level`` the limits of simulated paths."""
    reader, left = fit._reader, sides(fit.formula)[0]
    if fit._history is None or left is None:
        raise FormulaError('A forecast needs lags in the formula, as in "y ~ lag(y, 1)".')
    if left.kind != "name" or cast(Variable, reader.response).is_factor:
        raise left.error(
            fit.formula,
            "A forecast is fed back as the response, which must therefore be a numeric column. "
            f"Compute {left.label} as one, and take the lags of that.",
        )
    table = _timeline(fit._history, _lags(reader), left.value, steps, newdata)
    index = pd.RangeIndex(1, steps + 1, name="step")
    point = _run(fit, table, left.value, steps, 1, lambda mean: mean)[0]
    if level is None:
        return pd.Series(point, index, name="fit")
    noise = _noise(fit, np.random.default_rng(seed))
    with collect_warnings():  # of paths that stray from the data
        paths = _run(fit, table, left.value, steps, PATHS, noise)
    lower, upper = np.quantile(paths, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return pd.DataFrame({"fit": point, "se": _spread(paths), "lower": lower, "upper": upper}, index)


def _spread(paths: Floats) -> Floats:
    """Return the standard deviation at each step, after pulling in the paths that ran away."""
    low, high = np.quantile(paths, [0.025, 0.975], axis=0)
    reach = np.where(high > low, high - low, np.inf)
    return np.asarray(paths.clip(low - reach, high + reach).std(axis=0))


def _timeline(
    history: pd.DataFrame, lags: dict[str, set[int]], response: str, steps: int, newdata: Any
) -> pd.DataFrame:
    """Return the history and then one row for each step, with what is known of it."""
    future = Source({} if newdata is None else newdata)
    columns = {}
    for name, past in history.items():
        needed = 0 if name == response else max(steps - min(lags[str(name)]), 0)
        if needed and (name not in future.names or future.size < needed):
            raise DataError(
                f"This forecast needs the next {needed} values of {name}. Pass them in newdata, "
                "one row for each step."
            )
        coming = [future.table[future.names[str(name)]].iloc[:needed]] if needed else []
        columns[name] = pd.concat([past, *coming], ignore_index=True)
    return pd.DataFrame(columns).reindex(range(len(history) + steps))


def _run(
    fit: LocalRegression,
    table: pd.DataFrame,
    response: str,
    steps: int,
    count: int,
    noise: Callable[[Floats], Floats],
) -> Floats:
    """Return ``count`` paths. At each step, their recent rows are read as one table."""
    depth = len(table) - steps
    paths = np.full((count, len(table)), np.nan)
    if response in table:
        paths[:, :depth] = table[response].iloc[:depth].to_numpy(float, na_value=np.nan)
    last = np.arange(count) * (depth + 1) + depth
    for step in range(steps):
        recent = table.iloc[np.tile(np.arange(step, step + depth + 1), count)]
        recent = recent.assign(**{response: paths[:, step : step + depth + 1].ravel()})
        frame = fit._reader.read(recent, warn=count == 1)
        frame = frame.take(np.isin(frame.kept, last))
        if frame.size < count:
            raise DataError(
                f"Step {step + 1} of the forecast needs a value that is missing, at the end of "
                "the data or in newdata."
            )
        paths[:, depth + step] = noise(fit._evaluate(frame))
    return paths[:, depth:]


def _noise(fit: LocalRegression, rng: np.random.Generator) -> Callable[[Floats], Floats]:
    """Return a draw around given means: a resampled residual, or one from the family."""
    if fit.family == "gaussian":
        residuals = fit.residuals("pearson").to_numpy()
        residuals = (residuals - residuals.mean()) * np.sqrt(fit.nobs / max(fit.df_resid, 1.0))
        return lambda mean: mean + rng.choice(residuals, len(mean))
    fit._family.require_distribution("prediction intervals")
    return lambda mean: fit._family.draw(rng, mean, np.full(len(mean), 1 / fit.scale), mean.shape)
