"""Sums of Gaussian kernels on an even grid: the ways to do it, and the cost of each.

Costs count pairs of a row and a target, as if summed directly.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.binning import Grid, convolve

GAUSSIAN_REACH = 8.0  # the kernel is 1e-14 of its peak here
# With more rows than this to a node, it pays to sum moments in each cell.
_CROWDED = 3


class _Scheme(NamedTuple):
    """B-splines of some ``degree``, at a ``spacing`` in bandwidths, and the kernel to suit them."""

    degree: int
    spacing: float
    taps: Floats

    @classmethod
    def of(cls, degree: int, spacing: float) -> "_Scheme":
        """Take from the Gaussian the cumulants that binning and reading add.

        Together they act as 2 (degree + 1) uniform variables, each a spacing wide.
        """
        second, fourth, sixth = 2 * (degree + 1) * spacing ** np.array([2, 4, 6]) / [12, -120, 252]
        variance, half = 1 - second, round(GAUSSIAN_REACH / spacing)
        z2 = (spacing * np.arange(-half, half + 1)) ** 2 / variance
        hermite = fourth / 24 / variance**2 * np.polyval([1, -6, 3], z2)
        hermite += sixth / 720 / variance**3 * np.polyval([1, -15, 45, -15], z2)
        return cls(degree, spacing, np.exp(-z2 / 2) * (1 - hermite) / math.sqrt(variance))


# A higher degree costs more for each point, and needs fewer nodes. At worst, with all rows tied,
# the error is 1e-8 of the peak on a line, and otherwise 7e-5, or 8e-5 if they are binned roughly.
SCHEMES = {
    1: [_Scheme.of(3, 1 / 32), _Scheme.of(5, 1 / 8)],
    2: [_Scheme.of(3, 1 / 4), _Scheme.of(5, 0.42)],
    3: [_Scheme.of(3, 1 / 5), _Scheme.of(5, 0.4)],
}


class Plan(NamedTuple):
    """A grid, with the kernel on it and the costs of its points and of its nodes."""

    grid: Grid
    taps: Floats
    point_cost: float
    node_cost: float

    @property
    def cost(self) -> float:
        """The cost of the sums."""
        return self.point_cost + self.node_cost

    def sums(self, rows: Floats, weights: Floats, targets: Floats, tails: bool = True) -> Floats:
        """Return the weighted sum of the rows' kernels at each target.

        Without ``tails``, a sum far below the peak may have a relative error over twice as large.
        """
        grid = self.grid
        if len(rows) == 1:
            return grid.read(convolve(grid.bin(rows, weights), self.taps), targets)
        crowded = len(rows) == 2 and grid.degree == 3 and len(weights) > _CROWDED * grid.size
        totals = (grid.bin_roughly if crowded and not tails else grid.bin)(rows, weights)
        # Short sums of positive terms keep six digits in single precision, which is more than
        # these grids have. The unit keeps the kernel's tails clear of underflow.
        unit = max(totals.max() * 1e-30, sys.float_info.min)
        singles = np.divide(totals, unit, out=np.empty(totals.shape, np.float32))
        sums = grid.read(convolve(singles, self.taps), targets)
        sums *= unit
        return np.maximum(sums, 0.0, out=sums)


def cheapest_plan(low: Floats, high: Floats, widths: Floats, points: int) -> Plan:
    """Choose the grid for a box that holds this many rows and targets."""
    dimensions, plans = len(widths), []
    for degree, spacing, taps in SCHEMES[dimensions]:
        grid = Grid(low, high, spacing * widths, degree)
        point_cost = (points + 1000) * 1.5 * (degree + 1) ** dimensions
        node_cost = grid.size * (6 + (len(taps) / 10 if dimensions == 1 else 3 * dimensions))
        plans.append(Plan(grid, taps, point_cost, node_cost))
    return min(plans, key=lambda plan: plan.cost)
