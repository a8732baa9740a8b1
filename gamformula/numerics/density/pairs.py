"""Sums of kernels over every pair of a row and a target, each of shape (dimensions, count)."""

import math
from collections.abc import Callable

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.density.quick.windows import EDGE
from gamformula.numerics.kernels import Kernel

BLOCK_PAIRS = 40_000
# For points this many bandwidths from their middle, inner products give squared distances to 1e-12.
_CENTRAL = 50.0
_LEAST_EXPONENT = -600.0  # much lower, numbers are subnormal, and slow


def standardised(points: Floats, centre: Floats, scale: Floats) -> Floats:
    """Return (points - centre) / scale, held within a size whose square is finite."""
    with np.errstate(over="ignore"):
        scaled = points - centre[:, None]
        scaled /= scale[:, None]
    return np.asarray(scaled.clip(-1e100, 1e100, out=scaled))


def middle_row(rows: Floats) -> Floats:
    """Return a point amid the rows, about which positions keep their digits."""
    sample = np.sort(rows[:, :: 1 + rows.shape[1] // 100])
    return sample[:, sample.shape[1] // 2]


def in_bandwidths(rows: Floats, targets: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """Measure both from a point amid the rows. If they are one array, they remain so."""
    middle = middle_row(rows)
    scaled = standardised(rows, middle, widths)
    return scaled, scaled if targets is rows else standardised(targets, middle, widths)


def squared_distances(rows: Floats, targets: Floats) -> Floats:
    """Return a matrix with a row for each target."""
    squares = targets[0, :, None] - rows[0]
    squares *= squares
    for target, row in zip(targets[1:], rows[1:], strict=True):
        difference = target[:, None] - row
        squares += np.square(difference, out=difference)
    return np.asarray(squares)


def exponentials(exponents: Floats) -> Floats:
    """Overwrite exponents with their exponentials, or with zero where those are below 1e-260."""
    if exponents.min() >= _LEAST_EXPONENT:
        return np.exp(exponents, out=exponents)
    kept = exponents >= _LEAST_EXPONENT
    np.exp(exponents.clip(_LEAST_EXPONENT, 1.0, out=exponents), out=exponents)
    return np.multiply(exponents, kept, out=exponents)


def direct_sums(
    rows: Floats, weights: Floats, targets: Floats, widths: Floats, kernel: Kernel
) -> Floats:
    """Return sum_i w_i D(|(q - x_i) / h|) / D(0) at each target q."""
    sums, symmetric = np.zeros(targets.shape[1]), targets is rows
    if len(weights) == 0 or len(sums) == 0:
        return sums
    exponents = _exponents(*in_bandwidths(rows, targets, widths))
    weights, start = np.ascontiguousarray(weights), 0
    while start < len(sums):
        first = start if symmetric else 0
        stop = start + max(BLOCK_PAIRS // (len(weights) - first), 4)
        heights = _heights(exponents(slice(first, None), slice(start, stop)), kernel)
        sums[start:stop] += heights @ weights[first:]
        if symmetric:
            sums[stop:] += weights[start:stop] @ heights[:, stop - start :]
        start = stop
    return sums if math.isinf(kernel.support) else sums / kernel.profile(np.zeros(1))


def _exponents(rows: Floats, targets: Floats) -> Callable[[slice, slice], Floats]:
    """Return the function that gives -|q - x|^2 / 2 for some of the rows and some targets.

    It is q'x - |q|^2 / 2 - |x|^2 / 2, one matrix product, unless that would lose its digits.
    """
    x, q = np.ones((len(rows) + 2, rows.shape[1])), np.ones((len(rows) + 2, targets.shape[1]))
    x[2:], x[0] = rows, np.einsum("dn,dn->n", rows, rows) / -2
    q[2:], q[1] = targets, np.einsum("dn,dn->n", targets, targets) / -2
    if min(x[0].min(), q[1].min()) >= -(_CENTRAL**2) / 2:
        return lambda some, at: q[:, at].T @ x[:, some]
    return lambda some, at: -0.5 * squared_distances(rows[:, some], targets[:, at])


def _heights(exponents: Floats, kernel: Kernel) -> Floats:
    """Return the Gaussian over its peak, or else D itself. The exponents are overwritten."""
    if math.isinf(kernel.support):
        return exponentials(exponents)
    drops_at_edge = sum(kernel.polynomial) > 0
    exponents *= -2 / EDGE**2 if drops_at_edge else -2
    return kernel.profile(np.sqrt(np.abs(exponents, out=exponents), out=exponents))
