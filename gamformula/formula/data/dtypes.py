"""Turn a column of any storage type into numbers or a factor."""

import numbers
from decimal import Decimal
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from narwhals.dependencies import get_polars, get_pyarrow, is_polars_series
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
from gamformula.formula.data.zones import column_zone, zone_name

AnySeries: TypeAlias = "pd.Series[Any]"


def is_arrow(column: object) -> bool:
    """Whether a value is a pyarrow array, in one piece or in chunks."""
    arrow = get_pyarrow()
    return arrow is not None and isinstance(column, arrow.Array | arrow.ChunkedArray)


def is_foreign(column: object) -> bool:
    """Whether a value is a column of polars or pyarrow."""
    return is_arrow(column) or is_polars_series(column)


def to_series(column: Any) -> AnySeries:
    """Convert a column of polars or pyarrow.

    A polars Categorical, and an Arrow dictionary that is not marked as ordered, list their values
    as the rows happened to show them. That order must not choose a reference level or an event.
    """
    if is_polars_series(column):
        is_coded = column.dtype == get_polars().Categorical
        return (column.cast(str) if is_coded else column).to_pandas()
    if get_pyarrow().types.is_dictionary(column.type) and not column.type.ordered:
        coded = column.to_pandas()
        if infer_dtype(coded.cat.categories) == "string":
            return cast(AnySeries, coded.astype(object))
        return cast(AnySeries, coded.cat.reorder_categories(coded.cat.categories.sort_values()))
    return cast(AnySeries, column.to_pandas())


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
        codes = stored.codes.astype(np.intp)
        return _merge_namesakes(Factor(codes, levels, ordered=bool(dtype.ordered)))
    if isinstance(dtype, pd.ArrowDtype):
        return clean_column(to_series(stored.__arrow_array__()), name)
    if isinstance(dtype, pd.PeriodDtype):
        return _times(pd.PeriodIndex(series).to_timestamp(), name)
    if dtype.kind in "Mm":
        return _times(pd.Index(series), name)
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


def _times(times: Any, name: str) -> Numeric:
    ticks_per_day = np.timedelta64(1, "D") / np.timedelta64(1, times.unit)
    whole_days, ticks = np.divmod(times.asi8, int(ticks_per_day))
    days = np.where(times.isna(), np.nan, whole_days + ticks / ticks_per_day)
    if isinstance(times, pd.TimedeltaIndex):
        return Numeric(days, DURATION)
    return Numeric(days, Unit("date", column_zone(times, name)))


def _date_objects(series: AnySeries, present: AnySeries, name: str) -> Numeric:
    """Read dates that each carry their own zone. If the zones differ, the column's is UTC."""
    zones = {id(zone := getattr(value, "tzinfo", None)): zone for value in present}.values()
    if all(zone is None for zone in zones):
        return _times(pd.Index(pd.to_datetime(series)), name)
    if any(zone is None for zone in zones):
        raise DataError(f"Column {name!r} mixes dates with and without a time zone.")
    dates = pd.DatetimeIndex(pd.to_datetime(series, utc=True))
    is_shared = len(set(map(zone_name, zones))) == 1
    return _times(dates.tz_convert(next(iter(zones))) if is_shared else dates, name)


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
        return _times(pd.Index(pd.to_timedelta(series)), name)
    if content in ("date", "datetime", "datetime64"):
        return _date_objects(series, present, name)
    for each in types:
        if issubclass(each, (complex, list, tuple, dict, set, np.ndarray)):
            raise DataError(
                f"Column {name!r} holds values of type {each.__name__}. "
                "A column must hold real numbers, dates, text or categories, one to a row."
            )
    return _text(series.map(lambda value: level_name(_level(value)), na_action="ignore"))
