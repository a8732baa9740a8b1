"""Python's and pandas's values as JSON values and arrays, and back."""

import contextlib
import datetime
import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from gamformula.formula.data.dtypes import clean_column


def encode(value: Any, other: Any) -> Any:
    """Return the stored form of a value. ``other`` gives that of any object not known here."""
    match value:
        case None | bool() | int() | str() | np.ndarray():
            return value
        case float():
            return value if math.isfinite(value) else {"float": str(value)}
        case tuple() | list():
            return [encode(item, other) for item in value]
        case dict():
            return {"mapping": encode(list(value.items()), other)}
        case _ if value is pd.NaT or value is pd.NA:
            return {"missing": str(value)}
        case pd.Timedelta() | pd.Timestamp(tzinfo=None):  # whose unit pandas 2 loses in a list
            return {"time": _encode_labels(pd.Index(np.array([value.to_numpy()])))}
        case datetime.datetime() | np.datetime64() | datetime.timedelta() | np.timedelta64():
            return {"time": _encode_labels(pd.Index([value]))}
        case datetime.date():
            return {"day": value.isoformat()}
        case np.generic():
            return encode(value.item(), other)
        case pd.Index():
            return {"index": _encode_labels(value), "names": encode(list(value.names), str)}
        case pd.DataFrame():
            columns = [_encode_labels(pd.Index(c, dtype=c.dtype)) for _, c in value.items()]
            labels = {"rows": encode(value.index, str), "columns": encode(value.columns, str)}
            return {"table": columns, **labels}
    return other(value)


def decode(stored: Any, other: Any) -> Any:
    """Undo ``encode``. Sequences come back as tuples."""
    match stored:
        case list():
            return tuple(decode(item, other) for item in stored)
        case {"float": text}:
            return float(text)
        case {"mapping": pairs}:
            return dict(decode(pairs, other))
        case {"missing": name}:
            return {"NaT": pd.NaT, "<NA>": pd.NA}[name]
        case {"time": labels}:
            return _decode_labels(labels)[0]
        case {"day": text}:
            return datetime.date.fromisoformat(text)
        case {"index": labels, "names": names}:
            return _decode_labels(labels).set_names(list(decode(names, other)))
        case {"table": columns, "rows": rows, "columns": names}:
            index = decode(rows, other)
            series = [pd.Series(each, dtype=each.dtype) for each in map(_decode_labels, columns)]
            table = pd.DataFrame(dict(enumerate(series)), pd.RangeIndex(len(index)))
            return table.set_axis(index).set_axis(decode(names, other), axis=1)
        case dict():
            return other(stored)
    return stored


def _encode_labels(index: Any) -> dict[str, Any]:
    """Store an index or a column. Objects of other types become floats or text."""
    match index:
        case pd.RangeIndex():
            return {"range": [index.start, index.stop, index.step]}
        case pd.MultiIndex():
            return {"levels": list(map(_encode_labels, index.levels)), "codes": list(index.codes)}
        case pd.CategoricalIndex():
            categories = _encode_labels(index.categories)
            return {"categories": categories, "codes": index.codes, "ordered": index.ordered}
        case pd.IntervalIndex():
            ends = [_encode_labels(index.left), _encode_labels(index.right)]
            return {"intervals": ends, "closed": index.closed}
        case pd.PeriodIndex():
            return {"periods": index.asi8, "frequency": index.freqstr}
        case pd.DatetimeIndex():
            return {"dates": index.asi8, "zone": _zone(index), **_ticks(index)}
        case pd.TimedeltaIndex():
            return {"durations": index.asi8, **_ticks(index)}
    if isinstance(index.dtype, pd.ArrowDtype):
        return _encode_labels(pd.Index(index.array.__arrow_array__().to_pandas()))
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "fiub":
        return {"numbers": index.to_numpy()}
    values = encode(index.tolist(), _plain)
    if getattr(index.dtype, "na_value", None) is pd.NA:
        return {"nullable": values}
    return {"values": values, "objects": index.dtype == object}


def _plain(label: object) -> Any:
    return encode(float(label), None) if isinstance(label, Decimal | Fraction) else str(label)


def _decode_labels(stored: dict[str, Any]) -> Any:
    match stored:
        case {"range": limits}:
            return pd.RangeIndex(*limits)
        case {"levels": levels, "codes": codes}:
            return pd.MultiIndex(list(map(_decode_labels, levels)), codes)
        case {"categories": categories, "codes": codes, "ordered": ordered}:
            return pd.Index(pd.Categorical.from_codes(codes, _decode_labels(categories), ordered))
        case {"intervals": [left, right], "closed": closed}:
            return pd.IntervalIndex.from_arrays(_decode_labels(left), _decode_labels(right), closed)
        case {"periods": ordinals, "frequency": frequency}:
            return pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)
        case {"dates": ticks, "unit": unit, "zone": zone}:
            dates = pd.DatetimeIndex(ticks.astype(f"datetime64[{unit}]"))
            return _regular(dates.tz_localize("UTC").tz_convert(zone) if zone else dates, stored)
        case {"durations": ticks, "unit": unit}:
            return _regular(pd.TimedeltaIndex(ticks.astype(f"timedelta64[{unit}]")), stored)
        case {"numbers": numbers}:
            return pd.Index(numbers)
        case {"nullable": entries}:
            return pd.Index(pd.array(list(decode(entries, None))))
    values = list(decode(stored["values"], None))
    dtype: Any = object if stored["objects"] else None
    return pd.Index(values, dtype, tupleize_cols=False)


def _ticks(times: Any) -> dict[str, str | None]:
    return {"unit": times.unit, "frequency": times.freqstr}


def _regular(times: Any, stored: dict[str, Any]) -> Any:
    """Give times their frequency back, unless its name does not say all, as with holidays."""
    with contextlib.suppress(ValueError):
        times.freq = stored.get("frequency")
    return times


def _zone(dates: pd.DatetimeIndex) -> str | None:
    """Name the time zone of some dates as a fit's own variables do."""
    return clean_column(pd.Series(dates[:1]), "dates").unit.timezone  # type: ignore[union-attr]
