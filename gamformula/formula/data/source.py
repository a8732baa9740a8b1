"""The caller's table, read one column at a time."""

import copy
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import (
    get_polars,
    get_pyarrow,
    is_dask_dataframe,
    is_polars_dataframe,
    is_polars_series,
    is_pyarrow_table,
)

from gamformula.errors import DataError
from gamformula.formula.data.columns import Column
from gamformula.formula.data.dtypes import AnySeries, clean_column, is_arrow, is_foreign, to_series
from gamformula.formula.data.factors import cells
from gamformula.formula.data.lags import NO_LAG, Lag, earlier_rows
from gamformula.formula.syntax.blame import listing, suggestion
from gamformula.formula.syntax.parser import quote_name
from gamformula.numerics.arrays import Ints


def as_dataframe(data: Any, copy: bool = True) -> pd.DataFrame:
    """Return a pandas, polars or pyarrow table, or a dict of columns, as a DataFrame.

    A dict of single values is one row. Without ``copy``, the result shares a dict's arrays.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        one_row = all(pd.api.types.is_scalar(value) for value in data.values())
        columns = {
            name: to_series(column).array if is_foreign(column) else column
            for name, column in data.items()
        }
        try:
            return pd.DataFrame(columns, index=[0] if one_row else None, copy=copy)
        except (ValueError, TypeError) as error:
            raise DataError(f"The dict of columns is not a table: {error}.") from None
    if is_polars_dataframe(data) or is_pyarrow_table(data):
        names, index = _labels(data)
        arrays = {name: _series(data, name).array for name in names if names.count(name) == 1}
        return pd.DataFrame(arrays, index, copy=False)
    if is_dask_dataframe(data):
        raise DataError(
            "This needs a table in memory. Only gam() and the predictions of its fit take a Dask "
            "table, so pass data.compute(), or a sample such as data.sample(frac=0.01).compute()."
        )
    table = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        raise DataError(
            "The data must be a table with named columns (pandas, polars, pyarrow, or a dict of "
            f"columns), not {type(data).__name__}."
        )
    return table.to_pandas()


def _labels(table: Any) -> tuple[list[str], "pd.Index[Any]"]:
    """Return the columns of a polars or pyarrow table, and any index that pandas stored in it."""
    if is_polars_dataframe(table):
        return table.columns, pd.RangeIndex(len(table))
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = table.column_names
    index = table.select([name for name in names if name in stored]).to_pandas().index
    return [name for name in names if name not in stored], index


def _series(table: Any, key: Any) -> AnySeries:
    """Return one column of a pandas, polars or pyarrow table."""
    column: AnySeries = table[key]
    if isinstance(column, pd.Series):
        return column
    if is_pyarrow_table(table) and get_pyarrow().types.is_dictionary(table[key].type):
        # A dictionary that was a pandas categorical has the order that it was given there.
        stored = (table.schema.pandas_metadata or {}).get("columns", [])
        if any(each["name"] == key and each["pandas_type"] == "categorical" for each in stored):
            return pd.Series(table[key].to_pandas())
    return to_series(column)


class Source:
    """A table whose columns are found by name, cleaned once when read, and never changed."""

    def __init__(self, data: Any) -> None:
        self._data = self._columns = data
        self.index: pd.Index[Any]
        if is_polars_dataframe(data) or is_pyarrow_table(data):
            keys, self.index = _labels(data)
        else:
            self._columns = as_dataframe(data, copy=False)
            keys, self.index = self._columns.columns.tolist(), self._columns.index.view()
        self.size = len(self.index)
        self.names = {str(key): key for key in keys}
        counts = Counter(map(str, keys)) if len(keys) > len(self.names) else {}
        self._repeated = {name for name, count in counts.items() if count > 1}
        self._cleaned: dict[str, Column] = {}
        self._earlier: dict[Lag, Ints] = {}

    @cached_property
    def table(self) -> pd.DataFrame:
        """The whole table in pandas."""
        return as_dataframe(self._data)

    def column(self, name: str, lag: Lag = NO_LAG) -> Column:
        """Return a whole column, with the values of earlier rows if there is a ``lag``."""
        if name not in self._cleaned:
            if name not in self.names:
                raise DataError(self.unknown(name))
            if name in self._repeated:
                raise DataError(
                    f"The data has several columns named {name!r}. Rename or drop some."
                )
            self._cleaned[name] = clean_column(_series(self._columns, self.names[name]), name)
        return (
            self._cleaned[name].pick(self._earlier_rows(lag)) if lag.steps else self._cleaned[name]
        )

    def _earlier_rows(self, lag: Lag) -> Ints:
        if lag not in self._earlier:
            by = [self.column(name) for name in lag.by]
            subjects = cells(by).codes if by else np.zeros(self.size, dtype=np.intp)
            self._earlier[lag] = earlier_rows(subjects, lag.steps)
        return self._earlier[lag]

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


def private_copy(value: Any) -> Any:
    """Return a copy that later edits by the caller cannot reach.

    polars and pyarrow take their arrays to be immutable, so their own copies share memory. But
    they wrap a numpy array without copying it, and the caller can still write to that.
    """
    if isinstance(value, pd.DataFrame):
        table = value.copy(deep=True)
        for at, dtype in enumerate(table.dtypes.tolist()):
            if isinstance(dtype, pd.ArrowDtype):
                table.isetitem(at, private_copy(table.iloc[:, at].array))
        table.index = private_copy(table.index)
        return table
    if isinstance(value, pd.Series):
        index = private_copy(value.index)
        return pd.Series(private_copy(value.array), index, value.dtype, value.name, copy=False)
    if isinstance(value, pd.arrays.ArrowExtensionArray) and isinstance(value.dtype, pd.ArrowDtype):
        return pd.arrays.ArrowExtensionArray(private_copy(get_pyarrow().array(value)))
    if isinstance(value, Mapping):
        return {name: private_copy(column) for name, column in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return copy.copy(value)  # their entries are single values, which cannot be edited
    if is_polars_dataframe(value):
        return type(value)(list(map(private_copy, value.get_columns())))
    if is_polars_series(value) and value.dtype != get_polars().String:
        # Joining two pieces is what makes polars write new memory. Text is its own already.
        return get_polars().concat([value[:1], value[1:]], rechunk=True)
    if is_pyarrow_table(value):
        return value.from_arrays(list(map(private_copy, value.columns)), schema=value.schema)
    if is_arrow(value):
        arrow = get_pyarrow()
        chunks = [arrow.concat_arrays([chunk]) for chunk in getattr(value, "chunks", [value])]
        return arrow.chunked_array(chunks, value.type)
    return copy.deepcopy(value)
