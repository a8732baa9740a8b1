"""The one form in which every model returns predictions."""

import functools
from typing import TypeAlias

import numpy as np
import pandas as pd

from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Floats

Prediction: TypeAlias = "pd.Series[float] | pd.DataFrame"
_COLUMNS = ("fit", "se", "lower", "upper")


def prediction_frame(
    frame: Frame,
    fit: Floats,
    se: Floats | None = None,
    limits: tuple[Floats, Floats] | None = None,
    *,
    training: bool = False,
) -> Prediction:
    """Return ``fit`` as a Series, or with ``se`` as a DataFrame of fit, se, lower and upper.

    New data gets all its rows back, with NaN where an input was missing. The ``training`` data
    gets the rows that were used.
    """
    values = np.column_stack((fit, se, *(limits or ()))) if se is not None else fit.copy()
    if se is None:
        return pd.Series(*_placed(frame, values, training), name="fit", copy=False)
    return row_table(frame, values, headings(*_COLUMNS[: values.shape[1]]), training)


def row_table(frame: Frame, values: Floats, columns: pd.Index, training: bool) -> pd.DataFrame:
    """Return fresh ``values`` with a row for each training row used, or each row of new data."""
    return pd.DataFrame(*_placed(frame, values, training), columns, copy=False)


def _placed(frame: Frame, values: Floats, training: bool) -> tuple[Floats, pd.Index]:
    return (values, frame.index) if training else (frame.spread(values), frame.full_index)


def headings(*names: str) -> "pd.Index[str]":
    """Return an index of fixed column names, which pandas is slow to make from text."""
    return _headings(names).view()


@functools.cache
def _headings(names: tuple[str, ...]) -> "pd.Index[str]":
    return pd.Index(names)
