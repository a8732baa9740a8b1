"""Local least squares at a fixed bandwidth by binning, with a check on its own accuracy.

The rows are binned once, on a fine even grid, from which coarser grids follow exactly. The fit is
made on the coarsest, and then on one twice as fine. The error on the finer grid is typically a
third of the difference between the two, so cells in which they disagree are halved again.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gamformula.numerics.arrays import Bools, Floats, Ints, row_blocks
from gamformula.numerics.binning import Grid
from gamformula.numerics.kernels import Kernel
from gamformula.numerics.local.polynomials import invert_in_order, monomials, product_positions
from gamformula.numerics.local.windows import REACH

# Nodes to a bandwidth on the coarsest grid. The uniform kernel's jumps do not suit a grid.
BINS = {"gaussian": 16, "tricube": 48, "epanechnikov": 96}
# Two grids may differ by this share of the range of the curve, and of a leverage.
AGREEMENT, LEVERAGE_AGREEMENT = 8e-5, 2e-3
_HALVINGS, _RUN = 4, 8
# Fitting one row directly costs about as much as this many products on the grid.
_ROW_COST = 10_000


def binned_fit(
    x: Floats, y: Floats, weights: Floats, kernel: Kernel, h: float, degree: int, influence: bool
) -> tuple[list[Floats], Ints] | None:
    """Return the fit at the rows, then its ``influence`` (leverage / weight) if asked for.

    Both are NaN where the grid is too coarse; the rows within reach of such places come second.
    Returns None if the data spans too many bandwidths for a grid.
    """
    points, level = x[None], float(y[0])
    low, high = points.min(axis=1), points.max(axis=1)
    extent = float(high[0] - low[0])
    spacing = min(h, extent / 2) / BINS[kernel.name]
    halvings = min(_HALVINGS, math.floor(math.log2(min(2 * len(x), 1e6) * spacing / extent)))
    if halvings < 1:
        return None
    finest = Grid(low, high, spacing / 2**halvings)
    sums = np.zeros((2, (int(extent / spacing) + 3) * 2**halvings + 1))
    sums[0, : finest.shape[0]] = finest.bin(points, weights)
    sums[1, : finest.shape[0]] = finest.bin(points, (y - level) * weights)
    grids = [sums]
    for _ in range(halvings):
        grids.insert(0, _coarser(grids[0]))
    results, halvings = _refine(grids, spacing / h, kernel, degree, len(x))
    results[0] += level
    grid = Grid(low, high, spacing / 2**halvings)
    found = [grid.read(each[: grid.shape[0]], points) for each in results[: 1 + influence]]
    if not np.isnan(found[0].sum()):
        return found, np.empty(0, dtype=np.intp)
    left = points[:, np.isnan(found[0])]
    reach = _half_length(grid.shape[0], spacing / 2**halvings / h, kernel) + 1
    near = _widened(grid.bin(left, np.ones(left.size)) > 0, reach)
    return found, np.flatnonzero(grid.read(near.astype(float), points))


def _coarser(sums: Floats) -> Floats:
    """Share each odd node between its neighbours, as linear binning on the even ones would."""
    even, halves = sums[:, ::2].copy(), sums[:, 1::2] / 2
    even[:, :-1] += halves
    even[:, 1:] += halves
    return even


def _widened(marks: Bools, reach: int) -> Bools:
    """Mark everything within ``reach`` places of a mark."""
    counts = np.concatenate([np.zeros(reach + 1, bool), marks, np.zeros(reach, bool)]).cumsum()
    return counts[2 * reach + 1 :] > counts[: len(marks)]


def _refine(
    grids: list[Floats], step: float, kernel: Kernel, degree: int, rows: int
) -> tuple[Floats, int]:
    """Return the fit and the influence on the last grid that was needed, and its number."""
    mass = grids[0][0]
    wanted = _widened(mass > 0, 1)
    results = np.full(grids[0].shape, np.nan)
    results[:, wanted] = _solve(grids[0], np.flatnonzero(wanted), step, kernel, degree)
    # The range is that under the middle of the data, which wild fits in the tails cannot widen.
    shares = mass.cumsum() / mass.sum()
    middle = results[0, (shares > 0.01) & (shares < 0.99) & (mass > 0) & ~np.isnan(results[0])]
    allowed = AGREEMENT * np.ptp(middle) if middle.size else 0.0
    # A kink in the kernel makes the error erratic, so that agreement must hold more widely.
    margin, allowed = (12, allowed / 2) if kernel.name == "epanechnikov" else (2, allowed)
    for number, sums in enumerate(grids[1:], 1):
        twice, mass = results.repeat(2, axis=1), sums[0]
        results, marks = (twice[:, :-1] + twice[:, 1:]) / 2, wanted.repeat(2)
        wanted = marks[:-1] & marks[1:] & _widened(mass > 0, 1)
        nodes = np.flatnonzero(wanted)
        exact = _solve(sums, nodes, step / 2**number, kernel, degree)
        errors = np.abs(exact - results[:, nodes])
        results[:, nodes] = exact
        wrong = np.zeros(len(mass), dtype=bool)
        wrong[nodes] = ~((errors[0] <= allowed) & (errors[1] <= LEVERAGE_AGREEMENT * exact[1]))
        wanted &= _widened(wrong & (mass > 0), margin)
        products = wanted.sum() * 8 * _half_length(len(mass), step / 2**number, kernel)
        if products >= rows * (_ROW_COST * (mass @ wanted) / mass.sum() + 100) or not products:
            break
    results[:, wanted] = np.nan
    return results, number


def _half_length(nodes: int, step: float, kernel: Kernel) -> int:
    return math.ceil(min(nodes, min(kernel.support, REACH) / step))


def _solve(sums: Floats, nodes: Ints, step: float, kernel: Kernel, degree: int) -> Floats:
    """Return the fit and the influence at some nodes; NaN if a window is singular."""
    half = _half_length(sums.shape[1], step, kernel)
    steps = np.arange(-half, half + 1.0)
    profile = kernel.profile(steps * step)
    taps = monomials(steps[None] / half, 2 * degree, profile / profile[half])
    moments = _correlate(sums, taps, nodes)
    inverse, ranks = invert_in_order(moments[0][:, product_positions(1, degree)])
    fit = np.einsum("mp,mp->m", inverse[:, 0], moments[1, :, : degree + 1])
    return np.where(ranks > degree, [fit, inverse[:, 0, 0]], np.nan)


def _correlate(sums: Floats, taps: Floats, nodes: Ints) -> Floats:
    """Return channels x nodes x filters. A run of nodes is one product with a banded matrix."""
    filters, length = taps.shape
    band = np.zeros((_RUN, filters, length + _RUN - 1))
    for shift in range(_RUN):
        band[shift, :, shift : shift + length] = taps
    padded = np.zeros((len(sums), sums.shape[1] + length + _RUN))
    padded[:, length // 2 : length // 2 + sums.shape[1]] = sums
    windows = sliding_window_view(padded, band.shape[2], axis=1)
    runs, places = np.divmod(nodes, _RUN)
    first = np.diff(runs, prepend=-1) > 0
    starts = runs[first] * _RUN
    found = np.empty((len(sums), len(starts), _RUN * filters))
    for part in row_blocks(len(starts), length, 60_000):
        for channel, lines in enumerate(windows):
            found[channel, part] = lines[starts[part]] @ band.reshape(_RUN * filters, -1).T
    places += (first.cumsum() - 1) * _RUN
    return np.asarray(found.reshape(len(sums), -1, filters).take(places, axis=1))
