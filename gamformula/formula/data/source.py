"""The caller's table, read one column at a time."""

import copy
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, cast

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import (
    get_polars,
    is_polars_dataframe,
    is_polars_series,
    is_pyarrow_table,
)

from gamformula.errors import DataError
from gamformula.formula.data.columns import Column, Factor, Numeric
from gamformula.formula.data.dtypes import AnySeries, clean_column
from gamformula.formula.syntax.blame import listing, suggestion
from gamformula.formula.syntax.parser import quote_name


def as_dataframe(data: Any, copy: bool = True) -> pd.DataFrame:
    """Return a pandas, polars or pyarrow table, or a dict of columns, as a DataFrame.

    A dict of single values is one row. Without ``copy``, the result shares a dict's arrays.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        one_row = all(pd.api.types.is_scalar(value) for value in data.values())
        try:
            return pd.DataFrame(dict(data), index=[0] if one_row else None, copy=copy)
        except (ValueError, TypeError) as error:
            raise DataError(f"The dict of columns is not a table: {error}.") from None
    table = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        raise DataError(
            "The data must be a table with named columns (pandas, polars, pyarrow, or a dict of "
            f"columns), not {type(data).__name__}."
        )
    if table.implementation.is_polars():
        return pd.DataFrame({name: _converted(data[name]) for name in table.columns}, copy=False)
    return table.to_pandas()


def _converted(column: Any) -> AnySeries:
    """Convert one column of a polars or pyarrow table."""
    # Unlike an Enum, a polars Categorical has no order of its own, only that of its rows.
    if is_polars_series(column) and column.dtype == get_polars().Categorical:
        column = column.cast(str)
    return cast(AnySeries, column.to_pandas())


def _arrow_labels(table: Any) -> tuple[list[str], "pd.Index[Any]"]:
    """Return the columns of a pyarrow table, and the index that pandas may have stored in it."""
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = table.column_names
    index = table.select([name for name in names if name in stored]).to_pandas().index
    return [name for name in names if name not in stored], index


class Source:
    """A table whose columns are found by name, cleaned once when read, and never changed."""

    def __init__(self, data: Any) -> None:
        self._data = self._columns = data
        self.index: pd.Index[Any]
        if is_polars_dataframe(data):
            keys, self.index = data.columns, pd.RangeIndex(len(data))
        elif is_pyarrow_table(data):
            keys, self.index = _arrow_labels(data)
        else:
            self._columns = as_dataframe(data, copy=False)
            keys, self.index = self._columns.columns.tolist(), self._columns.index.view()
        self.size = len(self.index)
        self.names = {str(key): key for key in keys}
        counts = Counter(map(str, keys)) if len(keys) > len(self.names) else {}
        self._repeated = {name for name, count in counts.items() if count > 1}
        self._cleaned: dict[str, Column] = {}

    @cached_property
    def table(self) -> pd.DataFrame:
        """The whole table in pandas."""
        return as_dataframe(self._data)

    def column(self, name: str, lag: int = 0) -> Column:
        """Return a whole column, moved down by ``lag`` rows."""
        if name not in self._cleaned:
            if name not in self.names:
                raise DataError(self.unknown(name))
            if name in self._repeated:
                raise DataError(
                    f"The data has several columns named {name!r}. Rename or drop some."
                )
            stored = self._columns[self.names[name]]
            series = stored if isinstance(stored, pd.Series) else _converted(stored)
            self._cleaned[name] = clean_column(series, name)
        return _shift(self._cleaned[name], lag) if lag else self._cleaned[name]

    def unknown(self, name: str) -> str:
        """Say that there is no column ``name``, and what may have been meant."""
        message = f"The data has no column {name!r}."
        names = list(self.names)
        if name in self.index.names:
            return f"{message} It is in the index: use data.reset_index()."
        if len(names) <= 2 and any(mark in each for each in names for mark in ";\t,|"):
            return f"{message} It has only {listing(names)}: check sep= in pd.read_csv."
        if near := suggestion(name, names):
            return message + near
        for each in names:
            if name in re.findall(r"[\w.]+", each):
                return f"{message} Did you mean {quote_name(each)}, in backticks?"
        return f"{message} Its columns are {listing(names) or 'none'}."


def _shift(column: Column, lag: int) -> Column:
    earlier = column.take(slice(max(0, len(column) - lag)))
    gap = len(column) - len(earlier)
    if isinstance(earlier, Numeric):
        return Numeric(np.concatenate([np.full(gap, np.nan), earlier.values]), earlier.unit)
    codes = np.concatenate([np.full(gap, -1), earlier.codes])
    return Factor(codes, earlier.levels, earlier.from_text)


def private_copy(value: Any) -> Any:
    """Return a copy that later edits by the caller cannot reach."""
    if isinstance(value, pd.DataFrame):
        return value.copy(deep=True)
    return copy.deepcopy(value)
