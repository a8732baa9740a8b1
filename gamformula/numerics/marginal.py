"""The distribution of one variable, which is all that knots and statistics ask of it."""

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.ties import distinct_values


class Marginal:
    """The values of a variable. ``numerics/sketch.py`` has the same for rows that are not at hand.

    Attributes
    ----------
    values
        All of them in any order, or fewer that have the same quantiles and the same ends.
    size
        The number of rows.
    """

    def __init__(self, values: Floats) -> None:
        self.values, self.size = values, len(values)

    @property
    def mean(self) -> float:
        """The mean."""
        return float(self.values.mean())

    @property
    def squares(self) -> float:
        """The sum of squares about the mean."""
        return float(np.sum((self.values - self.mean) ** 2))

    @property
    def seen(self) -> Floats:
        """Values that some row has exactly."""
        return self.values

    def distinct(self) -> tuple[Floats, int]:
        """Return the distinct values in order, or some that are evenly spread, and their number."""
        distinct = distinct_values(self.values)
        return distinct, len(distinct)
