"""Refuse rows that outweigh all the others by more than a smoother's arithmetic can bear."""

import numpy as np

from gamformula.errors import DataError
from gamformula.numerics.arrays import Floats

# Some rows may weigh this many times the rest together. Dense bases spread the rounding further.
_MOST_BANDED, _MOST_DENSE = 1e13, 1e10


def check_balance(weights: Floats, what: str, is_dense: bool) -> None:
    """Refuse ``weights`` of which a minority swamps the rest; ``what`` names their source."""
    most = _MOST_DENSE if is_dense else _MOST_BANDED
    used = weights[weights > 0]
    if used.max() < most * used.min():
        return
    used.sort()
    half = len(used) // 2
    if len(jumps := np.flatnonzero(used[half + 1 :] > most * used.cumsum()[half:-1])):
        count = len(used) - half - 1 - jumps[0]
        raise DataError(
            f"{count} of the {what} are so far beyond all the others that rounding would lose "
            "those. Look for codes such as 999999999 that stand for missing values, or transform."
        )
