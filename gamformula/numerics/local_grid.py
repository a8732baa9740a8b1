"""Local least squares at a fixed bandwidth by binning, with a check on its own accuracy.

The rows are binned on an even grid, and the normal equations at all nodes are convolutions. The
same is done on every second node. The error on the fine grid is at most the difference between
the two, and typically a third of it; nodes at which they disagree are not used.
"""

import math

import numpy as np

from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.binning import Grid, convolve
from gamformula.numerics.kernels import Kernel
from gamformula.numerics.local_fit import invert_in_order, monomials, product_positions
from gamformula.numerics.local_windows import REACH

# Nodes to a bandwidth at the first try. The uniform kernel's jumps do not suit a grid.
BINS = {"gaussian": 32, "tricube": 96, "epanechnikov": 192}
# The grids may differ by this share of the range of the curve, and of a leverage.
AGREEMENT, LEVERAGE_AGREEMENT = 9e-5, 2e-3
# A finer grid is tried if more than this share of the weight is at nodes that cannot be used.
_MOST_LEFT = 0.02


def binned_fit(
    x: Floats, y: Floats, weights: Floats, kernel: Kernel, h: float, degree: int, influence: bool
) -> tuple[list[Floats], Ints] | None:
    """Return the fit at the rows, then its ``influence`` (leverage / weight) if asked for.

    Both are NaN where the grid is too coarse; the rows within reach of such places come second.
    Returns None if no grid with fewer nodes than rows will serve.
    """
    points, level = x[None], float(y[0])
    low, high = points.min(axis=1), points.max(axis=1)
    weighted = y - level
    weighted *= weights
    for finer in (1, 4):
        step = min(1.0, float(high[0] - low[0]) / (2 * h)) / (finer * BINS[kernel.name])
        grid = Grid(low, high, step * h)
        if grid.size > min(len(x), 200_000):
            return None
        sums = np.array([grid.bin(points, weights), grid.bin(points, weighted)])
        results = _checked(sums, step, kernel, degree)
        unusable = np.isnan(results[0]) & (sums[0] > 0)
        if sums[0] @ unusable <= _MOST_LEFT * sums[0].sum():
            break
    results[0] += level
    found = [grid.read(each, points) for each in results[: 1 + influence]]
    if not np.isnan(found[0].sum()):
        return found, np.empty(0, dtype=np.intp)
    reach = _half_length(len(unusable), step, kernel) + 2
    near = convolve(np.isnan(results[0]) * (sums[0] > 0) * 1.0, np.ones(2 * reach + 1))
    return found, np.flatnonzero((grid.read(near, points) > 0) | np.isnan(found[0]))


def _half_length(nodes: int, step: float, kernel: Kernel) -> int:
    return math.ceil(min(nodes, min(kernel.support, REACH) / step))


def _checked(sums: Floats, step: float, kernel: Kernel, degree: int) -> Floats:
    """Return the fit and the influence at the nodes, with NaN where the two grids disagree."""
    count = sums.shape[1]
    padded = np.zeros((2, count // 2 * 2 + 3))
    padded[:, 1 : count + 1] = sums
    halved = padded[:, 1::2] + (padded[:, :-1:2] + padded[:, 2::2]) / 2
    fine, coarse = _solve(sums, step, kernel, degree), _solve(halved, 2 * step, kernel, degree)
    between = coarse.repeat(2, axis=1)
    errors = np.abs(fine - (between[:, :count] + between[:, 1 : count + 1]) / 2)
    # The range is that under the middle of the data, which wild fits in the tails cannot widen.
    shares = sums[0].cumsum() / sums[0].sum()
    middle = fine[0, (shares > 0.01) & (shares < 0.99) & (sums[0] > 0) & ~np.isnan(errors[0])]
    allowed = AGREEMENT * np.ptp(middle) if middle.size else 0.0
    return np.where(
        (errors[0] <= allowed) & (errors[1] <= LEVERAGE_AGREEMENT * fine[1]), fine, np.nan
    )


def _solve(sums: Floats, step: float, kernel: Kernel, degree: int) -> Floats:
    half = _half_length(sums.shape[1], step, kernel)
    steps = np.arange(-half, half + 1.0)
    profile = kernel.profile(steps * step)
    taps = monomials(steps[None] / half, 2 * degree, profile / profile[half])
    both = np.array([convolve(sums, each) for each in taps[: degree + 1]])
    moments = np.array([*both[:, 0], *(convolve(sums[0], each) for each in taps[degree + 1 :])])
    inverse, ranks = invert_in_order(moments[product_positions(1, degree)].transpose(2, 0, 1))
    results = np.array([np.einsum("mp,pm->m", inverse[:, 0], both[:, 1]), inverse[:, 0, 0]])
    return np.where(ranks > degree, results, np.nan)
