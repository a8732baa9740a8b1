"""Find the earlier row that lag() reads, in the whole table or within each subject."""

from typing import NamedTuple

import numpy as np

from gamformula.numerics.arrays import Ints


class Lag(NamedTuple):
    """A number of rows back, counted among those that agree in the columns ``by``."""

    steps: int = 0
    by: tuple[str, ...] = ()


NO_LAG = Lag()


def earlier_rows(subjects: Ints, steps: int) -> Ints:
    """Return the row of the same subject ``steps`` before each, or -1 if there is none.

    Examples
    --------
    >>> earlier_rows(np.array([0, 1, 0, 0, 1]), 1).tolist()
    [-1, -1, 0, 2, 1]
    """
    order = np.argsort(subjects, kind="stable")
    rows, before = order[steps:], order[: max(0, len(order) - steps)]
    earlier = np.full(len(order), -1)
    earlier[rows] = np.where(
        (subjects[rows] == subjects[before]) & (subjects[rows] >= 0), before, -1
    )
    return earlier
