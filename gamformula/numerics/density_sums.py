"""Sums of kernels, S(q) = sum_i w_i D(|q - x_i|) / D(0), for any spread of rows and targets.

Rows and targets have shape (dimensions, count) and are in units of the bandwidth. The targets are
halved until each box of them is cheap to sum directly or, for the Gaussian, on a grid. So a grid is
as fine on skewed data as on any other, and empty space costs nothing.
"""

import math
from collections.abc import Callable

import numpy as np

from gamformula.numerics.arrays import Bools, Floats, row_blocks
from gamformula.numerics.binning import Grid, convolve
from gamformula.numerics.kernels import Kernel
from gamformula.numerics.ties import TIE_SHARE

GAUSSIAN_REACH = 8.0  # the kernel is 1e-14 of its peak here
_EDGE = 1 + TIE_SHARE  # a row on the edge of a window is inside it, whatever the rounding
_SMALL_PAIRS = 30_000
EXACT_PAIRS = 4_000_000
_MOST_NODES = 6_000_000
# Grid spacing by dimension. The error is at most dimensions * spacing^4 / 120 of the peak.
_SPACING = {1: 1 / 32, 2: 1 / 4, 3: 1 / 5}


def kernel_sums(rows: Floats, weights: Floats, targets: Floats, kernel: Kernel) -> Floats:
    """Return S at each target, to within 1e-4 of its largest value, and exactly for small jobs."""
    dimensions, pairs = len(rows), rows.shape[1] * targets.shape[1]
    if math.isinf(kernel.support):
        # In one dimension the grid is itself exact to 1e-8.
        binned = dimensions == 1 or (dimensions in _SPACING and pairs > EXACT_PAIRS)
        return _boxed_sums(rows, weights, targets, kernel, binned)
    if dimensions > 1 or pairs <= 10 * _SMALL_PAIRS:
        return _boxed_sums(rows, weights, targets, kernel, binned=False)
    sums = _polynomial_sums(rows[0], weights, targets[0], kernel)
    faint = _is_faint(sums, weights)
    sums[faint] = _boxed_sums(rows, weights, targets[:, faint], kernel, binned=False)
    return sums


def log_kernel_sums(rows: Floats, weights: Floats, targets: Floats, kernel: Kernel) -> Floats:
    """Return log S at each target. For the Gaussian it stays accurate however far the target is."""
    sums = kernel_sums(rows, weights, targets, kernel)
    with np.errstate(divide="ignore"):
        logs = np.log(sums)
    if math.isinf(kernel.support) and (faint := _is_faint(sums, weights)).any():
        logs[faint] = _log_tails(rows, weights, targets[:, faint])
    return logs


def _is_faint(sums: Floats, weights: Floats) -> Bools:
    """Mark the sums so far below one row's weight that their leading digits may be wrong."""
    return np.asarray(sums < 0.01 * weights.mean())


def _box(points: Floats) -> tuple[Floats, Floats]:
    return points.min(axis=1), points.max(axis=1)


def _within(points: Floats, low: Floats, high: Floats) -> Bools:
    return np.asarray(((points >= low[:, None]) & (points <= high[:, None])).all(axis=0))


def _by_halves(targets: Floats, summed: Callable[[Floats], Floats]) -> Floats:
    """Split the targets at the median of their widest coordinate, and sum for each half."""
    along = targets[np.ptp(targets, axis=1).argmax()]
    sample = np.sort(along[:: 1 + len(along) // 500])
    middle = sample[len(sample) // 2]
    lower = along < middle if middle > along.min() else along <= middle
    sums = np.empty(len(along))
    for half in (lower, ~lower):
        sums[half] = summed(targets.compress(half, axis=1))
    return sums


def _boxed_sums(
    rows: Floats, weights: Floats, targets: Floats, kernel: Kernel, binned: bool
) -> Floats:
    if rows.shape[1] * targets.shape[1] <= _SMALL_PAIRS:
        return _direct_sums(rows, weights, targets, kernel)
    reach = min(kernel.support * _EDGE, GAUSSIAN_REACH)
    (low, high), (first, last) = _box(targets), _box(rows)
    if (low == high).all():
        return _direct_sums(rows, weights, targets[:, :1], kernel).repeat(targets.shape[1])
    if (first < low - 2 * reach).any() or (last > high + 2 * reach).any():
        near = _within(rows, low - reach, high + reach)
        return _boxed_sums(rows.compress(near, axis=1), weights[near], targets, kernel, binned)
    if binned:
        grid = Grid(np.minimum(low, first), np.maximum(high, last), _SPACING[len(rows)], degree=3)
        # A node costs about ten pairs. On a line, halving is cheap and soon leaves out the gaps.
        most = _MOST_NODES if len(rows) > 1 else 20_000 + len(weights) / 8
        if grid.size <= min(rows.shape[1] * targets.shape[1] / 10, most):
            return _binned_sums(rows, weights, targets, grid)
    if targets.shape[1] <= 16 or (high - low).max() <= reach / 4:
        return _direct_sums(rows, weights, targets, kernel)
    return _by_halves(targets, lambda half: _boxed_sums(rows, weights, half, kernel, binned))


def _squared_distances(rows: Floats, targets: Floats) -> Floats:
    squares = np.square(targets[0, :, None] - rows[0])
    for target, row in zip(targets[1:], rows[1:], strict=True):
        difference = target[:, None] - row
        squares += np.square(difference, out=difference)
    return np.asarray(squares)


def _direct_sums(rows: Floats, weights: Floats, targets: Floats, kernel: Kernel) -> Floats:
    sums, peak = np.empty(targets.shape[1]), kernel.profile(np.zeros(1))[0]
    for block in row_blocks(len(sums), len(weights), _SMALL_PAIRS):
        distances = np.sqrt(_squared_distances(rows, targets[:, block]))
        if math.isfinite(kernel.support):
            distances[(distances > 1) & (distances <= _EDGE)] = 1.0
        sums[block] = kernel.profile(distances) @ weights / peak
    return sums


def _binned_sums(rows: Floats, weights: Floats, targets: Floats, grid: Grid) -> Floats:
    """Convolve with the Gaussian less the cumulants that binning and reading add.

    Each of the two adds a variance of spacing^2 / 3 and a fourth cumulant of -spacing^4 / 30.
    """
    variance, half = 1 - 2 * grid.spacing**2 / 3, round(GAUSSIAN_REACH / grid.spacing)
    squares = (grid.spacing * np.arange(-half, half + 1)) ** 2 / variance
    hermite = squares**2 - 6 * squares + 3
    taps = np.exp(-squares / 2) / math.sqrt(variance)
    taps *= 1 + grid.spacing**4 / 360 * hermite / variance**2
    values = grid.bin(rows, weights)
    for axis in range(len(rows)):
        values = convolve(values, taps, axis)
    return grid.read(values, targets)


def _log_tails(rows: Floats, weights: Floats, targets: Floats) -> Floats:
    """Sum the Gaussian in logs, over only the rows that can matter to some target in the box."""
    if rows.shape[1] * targets.shape[1] > _SMALL_PAIRS:
        low, high = _box(targets)
        radius = math.dist(low, high) / 2
        distances = np.sqrt(_squared_distances(rows, (low + high)[:, None] / 2)[0])
        # All the rows left out add less than 1e-5 of what the nearest row alone does.
        nearest = distances.argmin()
        allowance = 2 * (math.log(weights.sum()) - math.log(1e-5 * weights[nearest]))
        farthest = math.sqrt((distances[nearest] + radius) ** 2 + allowance) + radius
        near = distances <= farthest * _EDGE
        rows, weights = rows.compress(near, axis=1), weights[near]
        if min(len(weights), targets.shape[1]) > 250:
            # Merging rows this close moves a log by 1e-4. It pays for ties and at a sharp edge.
            rows, weights = _merged(rows, weights, 0.03 / (farthest + radius))
        if radius > 0 and targets.shape[1] > 16 and len(weights) * targets.shape[1] > _SMALL_PAIRS:
            return _by_halves(targets, lambda half: _log_tails(rows, weights, half))
    logs = np.empty(targets.shape[1])
    for block in row_blocks(len(logs), len(weights), _SMALL_PAIRS):
        squares = _squared_distances(rows, targets[:, block])
        least = squares.min(axis=1)
        # The bound avoids subnormal numbers, which are slow.
        exponents = np.maximum((least[:, None] - squares) / 2, -600.0)
        logs[block] = np.log(np.exp(exponents) @ weights) - least / 2
    return logs


def _merged(rows: Floats, weights: Floats, spacing: float) -> tuple[Floats, Floats]:
    """Replace the rows in each cell of a grid by their centre of mass."""
    grid = Grid(*_box(rows), spacing)
    if grid.size > 1e15:
        return rows, weights
    cells = ((rows - grid.low[:, None]) / spacing).astype(np.int64)
    cell = np.unique(np.ravel_multi_index(tuple(cells), grid.shape), return_inverse=True)[1]
    totals = np.asarray(np.bincount(cell, weights), dtype=float)
    return np.array([np.bincount(cell, weights * values) / totals for values in rows]), totals


def _polynomial_sums(x: Floats, weights: Floats, targets: Floats, kernel: Kernel) -> Floats:
    """Sum a compact kernel on the line exactly, from running sums of powers of the sorted rows.

    On either side of its peak the kernel is a polynomial. Powers are taken about the nearest
    integer, which keeps them small: x = cell + t and q = cell + s. A window then has four pieces,
    cut at the target and at the two edges of its cell, and each is a polynomial in s and t.
    """
    order, target_order = np.argsort(x), np.argsort(targets)
    x, targets = x[order], targets[target_order]
    pieces = _piece_polynomials(kernel)
    terms, cells = pieces.shape[-1], np.floor(x + 0.5)
    running = np.zeros((len(x) + 1, terms))
    powers = np.vander(x - cells, terms, increasing=True)
    np.cumsum(powers * weights[order, None], axis=0, out=running[1:])
    sums = np.empty(len(targets))
    for block in row_blocks(len(targets), 4 * terms):
        q = targets[block]
        cell = np.floor(q + 0.5)
        start, stop = x.searchsorted(q - _EDGE), x.searchsorted(q + _EDGE, "right")
        inner = cells.searchsorted(cell), x.searchsorted(q), cells.searchsorted(cell, "right")
        at_cuts = running.take([start, *inner, stop], axis=0)
        in_s = (np.diff(at_cuts, axis=0) @ pieces).sum(axis=0)
        s = np.vander(q - cell, terms, increasing=True)
        sums[target_order[block]] = np.einsum("nk,nk->n", in_s, s)
    return sums


def _piece_polynomials(kernel: Kernel) -> Floats:
    """Return the coefficients of t^j s^k in D(sign (t - s + shift)) / D(0), for the four pieces."""
    polynomial = np.polynomial.Polynomial
    u = np.linspace(0, 1, 10)
    fitted = polynomial.fit(u, kernel.profile(u) / kernel.profile(u)[0], 9).convert()
    profile = polynomial(fitted.coef.round(6)).trim()
    pieces = np.zeros((4, len(profile), len(profile)))
    for piece, (sign, shift) in zip(pieces, [(-1, -1), (-1, 0), (1, 0), (1, 1)], strict=True):
        for power, coefficient in enumerate(profile(polynomial([sign * shift, sign])).coef):
            for k in range(power + 1):
                piece[power - k, k] = coefficient * math.comb(power, k) * (-1) ** k
    return pieces
