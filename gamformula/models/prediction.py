"""The one form in which every model returns predictions."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from gamformula.formula.frame import Frame
from gamformula.numerics.arrays import Floats

Prediction: TypeAlias = "pd.Series[float] | pd.DataFrame"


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
    index = frame.index if training else frame.full_index
    values = values if training else frame.spread(values)
    if se is None:
        return pd.Series(values, index, name="fit", copy=False)
    return pd.DataFrame(values, index, _COLUMNS[values.shape[1]].view(), copy=False)


_COLUMNS = {size: pd.Index(["fit", "se", "lower", "upper"][:size]) for size in (2, 4)}
