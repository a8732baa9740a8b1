"""Turn a pandas column of any storage type into numbers or a factor."""

import numbers
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gamformula.errors import DataError
from gamformula.formula.data.columns import (
    DURATION,
    LOGICAL,
    NUMBER,
    Column,
    Factor,
    Level,
    Numeric,
    Unit,
    level_name,
)

AnySeries: TypeAlias = "pd.Series[Any]"


def clean_column(series: AnySeries, name: str) -> Column:
    """Return ``series`` as a Column, in which missing values are NaN or -1."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        values = np.ascontiguousarray(series.values, np.float64)
        if dtype == np.float64:
            values = values.view()
            values.flags.writeable = False
        return Numeric(values, LOGICAL if dtype.kind == "b" else NUMBER)
    stored: Any = series.array
    if isinstance(dtype, pd.StringDtype):
        return _text(stored)
    if isinstance(dtype, pd.CategoricalDtype):
        levels = tuple(map(_level, dtype.categories.tolist()))
        return _merge_namesakes(Factor(stored.codes.astype(np.intp), levels))
    if isinstance(dtype, pd.ArrowDtype):
        return clean_column(stored.__arrow_array__().to_pandas(), name)
    if isinstance(dtype, pd.PeriodDtype):
        return _times(pd.PeriodIndex(series).to_timestamp())
    if dtype.kind in "Mm":
        return _times(pd.Index(series))
    if dtype.kind in "fiub":
        return _numbers(series, LOGICAL if dtype.kind == "b" else NUMBER)
    return _objects(series, name)


def _numbers(series: AnySeries, unit: Unit) -> Numeric:
    return Numeric(series.to_numpy(dtype=np.float64, na_value=np.nan, copy=True), unit)


def _text(values: Any) -> Factor:
    codes, found = pd.factorize(values)
    levels = list(map(str, np.asarray(found).tolist()))
    order = sorted(range(len(levels)), key=levels.__getitem__)
    stripped = list(map(str.strip, levels))
    if stripped != levels:
        # Stray spaces must not decide which level is the reference, or the event that is modelled.
        order.sort(key=stripped.__getitem__)
    ranks = np.full(len(levels) + 1, -1)
    ranks[order] = np.arange(len(levels))
    return Factor(ranks.take(codes), tuple(map(levels.__getitem__, order)), from_text=True)


def _level(value: object) -> Level:
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, str | int | float):
        return value
    return str(value).removesuffix(" 00:00:00")


def _merge_namesakes(factor: Factor) -> Factor:
    """Merge levels that are written alike, such as 1 and "1"."""
    named = {level_name(level): level for level in factor.levels}
    return factor if len(named) == len(factor.levels) else factor.recode(tuple(named.values()))


def _times(times: Any) -> Numeric:
    ticks_per_day = np.timedelta64(1, "D") / np.timedelta64(1, times.unit)
    whole_days, ticks = np.divmod(times.asi8, int(ticks_per_day))
    days = np.where(times.isna(), np.nan, whole_days + ticks / ticks_per_day)
    if isinstance(times, pd.TimedeltaIndex):
        return Numeric(days, DURATION)
    return Numeric(days, Unit("date", None if times.tz is None else _zone_name(times.tz)))


def _zone_name(zone: object) -> str:
    """Name a time zone so that pandas finds it again. One without such a name is shown as UTC."""
    try:
        pd.Timestamp(0, tz=str(zone))
    except (KeyError, ValueError, OSError):
        return "UTC"
    return str(zone)


def _objects(series: AnySeries, name: str) -> Column:
    """Read a column of Python objects by what they are."""
    objects = np.asarray(series, dtype=object)
    if infer_dtype(objects, skipna=True) == "string":
        return _text(objects)
    series = series.astype(object)
    present = series[series.notna().to_numpy()]
    content = infer_dtype(present)
    types = set(map(type, present))
    if content == "boolean":
        return _numbers(series, LOGICAL)
    if all(issubclass(each, (numbers.Real, Decimal, np.bool_)) for each in types):
        try:
            return _numbers(series, NUMBER)
        except OverflowError:
            raise DataError(f"Column {name!r} holds numbers too large for float64.") from None
    if content in ("timedelta", "timedelta64"):
        return _times(pd.Index(pd.to_timedelta(series)))
    if content in ("date", "datetime", "datetime64"):
        zoned = {getattr(value, "tzinfo", None) is not None for value in present}
        if len(zoned) > 1:
            raise DataError(f"Column {name!r} mixes dates with and without a time zone.")
        return _times(pd.Index(pd.to_datetime(series, utc=zoned == {True})))
    for each in types:
        if issubclass(each, (complex, list, tuple, dict, set, np.ndarray)):
            raise DataError(
                f"Column {name!r} holds values of type {each.__name__}. "
                "A column must hold real numbers, dates, text or categories, one to a row."
            )
    return _text(series.map(lambda value: level_name(_level(value)), na_action="ignore"))
