"""Reduce many rows to the few marks that a plot can show."""

import numpy as np

from gamformula.numerics.arrays import Bools, Floats, Ints

MOST_POINTS = 4000


def _cells(values: Floats, low: float, high: float, count: int) -> Ints:
    """Return the nearest of ``count`` even positions from low to high."""
    share = (values - low) / (high - low or 1.0)
    return np.rint(np.clip(share, 0, 1) * (count - 1)).astype(np.intp)


def thin_rug(x: Floats) -> Ints:
    """Choose one row at each position that the eye can tell from the next."""
    rows = np.full(1000, -1)
    rows[_cells(x, x.min(), x.max(), len(rows))] = np.arange(len(x))
    return rows[rows >= 0]


def thin_scatter(x: Floats, y: Floats) -> Ints:
    """Choose a fixed random sample, and one row of each region that it misses: outliers stay."""
    if len(x) <= MOST_POINTS:
        return np.arange(len(x))
    side = 40
    region = _cells(x, x.min(), x.max(), side) * side + _cells(y, y.min(), y.max(), side)
    sample = np.random.default_rng(0).choice(len(x), MOST_POINTS, replace=False)
    missed = np.full(side**2, -1)
    missed[region] = np.arange(len(x))
    missed[region[sample]] = -1
    return np.concatenate([sample, missed[missed >= 0]])


def far_from_data(grid_x: Floats, grid_y: Floats, x: Floats, y: Floats) -> Bools:
    """Mark the grid nodes that are over a tenth of the plot's side from every row."""
    from scipy.ndimage import distance_transform_edt

    empty = np.ones((len(grid_x), len(grid_y)), dtype=bool)
    across = _cells(x, grid_x[0], grid_x[-1], len(grid_x))
    empty[across, _cells(y, grid_y[0], grid_y[-1], len(grid_y))] = False
    distance = distance_transform_edt(empty, sampling=[1 / (side - 1) for side in empty.shape])
    return np.asarray(distance) > 0.1
