"""The moments of kernel windows, as ``series``, ``plane`` and ``products`` find them."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from gamformula.numerics.arrays import Floats, Ints

# The error of a sum, as a share of the sizes of its terms.
ROUNDING = 2e-16
# The box of a Gaussian window ends at this many bandwidths, though its rows do not.
GAUSSIAN_BOX = 4.0


class Channels(NamedTuple):
    """Values of the rows that are to be summed over windows. The first is the prior weight.

    Attributes
    ----------
    values
        Channels x rows.
    orders
        The highest power that each channel needs. None needs more than the first.
    squared
        How many of the first channels are also summed with the square of the kernel.
    """

    values: Floats
    orders: list[int]
    squared: int

    def counts(self, predictors: int) -> list[int]:
        """Return the number of monomials of each channel."""
        return [math.comb(predictors + order, order) for order in self.orders]


@dataclass(frozen=True)
class Moments:
    """The sums of some windows, which are the last axis of every array.

    Each window has a box, perhaps wider than itself, in which t runs from -1 to 1.

    Attributes
    ----------
    targets
        Which of the targets these are.
    sums, squared
        sum_i values_i D m(t_i), and the same with D^2, as channels x monomials. They are zero
        beyond the order of their channel.
    noise
        For each channel, about the largest error of any of its sums.
    places, halves
        For each predictor, the target's t, and half the side of the box.
    """

    targets: Ints
    sums: Floats
    squared: Floats
    noise: Floats
    places: Floats
    halves: Floats

    @classmethod
    def joined(cls, blocks: list["Moments"]) -> "Moments":
        """Put the windows of several blocks in one."""
        arrays = ([getattr(block, each.name) for block in blocks] for each in fields(cls))
        return cls(*(np.concatenate(each, axis=-1) for each in arrays))
