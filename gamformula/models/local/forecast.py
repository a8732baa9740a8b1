"""Forecasts of a local autoregression: run its formula forward, one row at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError, collect_warnings
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import Reader
from gamformula.formula.syntax.algebra import sides
from gamformula.numerics.arrays import Floats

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


@dataclass(frozen=True, eq=False)
class Autoregression:
    """A fitted ``mean`` of lagged rows, and a ``table`` of the history and the ``steps``."""

    reader: Reader
    mean: Callable[[Frame], Floats]
    table: pd.DataFrame
    response: str
    steps: int

    @classmethod
    def of(
        cls,
        reader: Reader,
        history: pd.DataFrame | None,
        mean: Callable[[Frame], Floats],
        steps: int,
        newdata: Any,
    ) -> Autoregression:
        """Check that the formula can run forward, and lay out what is known of the steps."""
        left = sides(reader.formula)[0]
        if history is None or left is None:
            raise FormulaError('A forecast needs lags in the formula, as in "y ~ lag(y, 1)".')
        if left.kind != "name" or cast(Variable, reader.response).is_factor:
            raise left.error(
                reader.formula,
                "A forecast is fed back as the response, which must therefore be a numeric "
                f"column. Compute {left.label} as one, and take the lags of that.",
            )
        table = _timeline(history, _lags(reader), left.value, steps, newdata)
        return cls(reader, mean, table, left.value, steps)

    def forecast(self) -> pd.Series[float]:
        """Return the forecasts, each made from those before it."""
        index = pd.RangeIndex(1, self.steps + 1, name="step")
        return pd.Series(self._run(1, lambda mean: mean)[0], index, name="fit")

    def spread(self, noise: Callable[[Floats], Floats] | None, level: float) -> pd.DataFrame:
        """Add the spread and the limits of paths with ``noise``; NaN if the noise is unknown."""
        table, paths = self.forecast().to_frame(), np.full((1, self.steps), np.nan)
        if noise:
            with collect_warnings():  # of paths that stray from the data
                paths = self._run(PATHS, noise)
        lower, upper = np.quantile(paths, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return table.assign(se=_spread(paths), lower=lower, upper=upper)

    def _run(self, count: int, noise: Callable[[Floats], Floats]) -> Floats:
        """Return ``count`` paths. At each step, their recent rows are read as one table."""
        table, response, steps = self.table, self.response, self.steps
        depth = len(table) - steps
        paths = np.full((count, len(table)), np.nan)
        if response in table:
            paths[:, :depth] = table[response].iloc[:depth].to_numpy(float, na_value=np.nan)
        last = np.arange(count) * (depth + 1) + depth
        for step in range(steps):
            recent = table.iloc[np.tile(np.arange(step, step + depth + 1), count)]
            recent = recent.assign(**{response: paths[:, step : step + depth + 1].ravel()})
            frame = self.reader.read(recent, warn=count == 1)
            frame = frame.take(np.isin(frame.kept, last))
            if frame.size < count:
                raise DataError(
                    f"Step {step + 1} of the forecast needs a value that is missing, at the end of "
                    "the data or in newdata."
                )
            paths[:, depth + step] = noise(self.mean(frame))
        return paths[:, depth:]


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
