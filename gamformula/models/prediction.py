"""The one form in which every model returns predictions."""

import functools
from typing import TypeAlias

import numpy as np
import pandas as pd

from gamformula.families.base import Family
from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Floats

Prediction: TypeAlias = "pd.Series[float] | pd.DataFrame"
_COLUMNS = ("fit", "se", "lower", "upper")


def on_response_scale(
    family: Family,
    eta: Floats,
    mean: Floats,
    se: Floats,
    multiple: float | None,
    new_rows: tuple[Floats, float] | None = None,
) -> tuple[Floats, tuple[Floats, Floats] | None]:
    """Turn the error ``se`` of eta into that of the mean, and with a ``multiple`` into limits.

    The limits are for the mean; or, given the sizes of ``new_rows`` and a level, for a response.
    Where there is no mean or no error, there are no limits.
    """
    error = se * np.abs(family.mean_slope(eta, mean))
    error[np.isnan(mean)] = np.nan
    if multiple is None:
        return error, None
    if new_rows:
        lower, upper = family.prediction_limits(eta, se, *new_rows, multiple)
    else:
        lower, upper = family.mean_limits(eta, multiple * se)
    unknown = np.isnan(error)
    return error, (np.where(unknown, np.nan, lower), np.where(unknown, np.nan, upper))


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
