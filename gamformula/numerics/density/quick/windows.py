"""Exact sums of a compact kernel on the line, at a cost that does not grow with the bandwidth."""

from typing import Literal

import numpy as np

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.kernels import Kernel
from gamformula.numerics.ties import TIE_SHARE

EDGE = 1 + TIE_SHARE  # a row on the edge of a window is inside it, whatever the rounding


def polynomial_sums(rows: Floats, weights: Floats, targets: Floats, kernel: Kernel) -> Floats:
    """Return sum_i w_i D(q - x_i) / D(0) at each target q, from running sums of powers of x.

    On either side of its peak the kernel is a polynomial. Powers are taken about the nearest
    integer, which keeps them small: x = cell + t and q = cell + s. A window then has four pieces,
    cut at the target and at the two edges of its cell, and each is a polynomial in s and t.
    """
    order = rows[0].argsort()
    target_order = order if targets is rows else targets[0].argsort()
    x, targets = rows[0].take(order), targets[0].take(target_order)
    pieces = _piece_polynomials(kernel)
    terms, cells = len(kernel.polynomial), np.floor(x + 0.5)
    running = np.zeros((len(x) + 1, terms))
    running[1:, 0], t = weights.take(order), x - cells
    for block in row_blocks(len(x), 4 * terms):
        part = running[1:][block]
        for power in range(1, terms):
            np.multiply(part[:, power - 1], t[block], out=part[:, power])
    running.cumsum(axis=0, out=running)
    sums = np.empty(len(targets))
    for block in row_blocks(len(targets), 8 * terms):
        q = targets[block]
        cell = np.floor(q + 0.5)
        cuts = (
            _ranks(x, q - EDGE, "left"),
            _ranks(cells, cell, "left"),
            _ranks(x, q, "left"),
            _ranks(cells, cell, "right"),
            _ranks(x, q + EDGE, "right"),
        )
        at_cuts = running.take(cuts, axis=0)
        in_s = (pieces @ (at_cuts[1:] - at_cuts[:-1]).mT).sum(axis=0)
        total, s = in_s[-1], q - cell
        for coefficients in in_s[-2::-1]:
            total *= s
            total += coefficients
        sums[target_order[block]] = total
    return sums


def _ranks(ordered: Floats, values: Floats, side: Literal["left", "right"]) -> Ints:
    """Search for sorted values, only in the stretch that they cover."""
    start, stop = ordered.searchsorted((values[0], values[-1]), side)
    return np.asarray(start + ordered[start:stop].searchsorted(values, side))


def _piece_polynomials(kernel: Kernel) -> Floats:
    """Return the coefficients of s^k t^j in D(sign (t - s + shift)) / D(0): piece x k x j."""
    terms = len(kernel.polynomial)
    pieces = np.zeros((4, terms, terms))
    signs, shifts = np.array([[-1, -1, 1, 1], [-1, 0, 0, 1]])[..., None, None]
    for coefficient in reversed(kernel.polynomial):
        product = shifts * pieces
        product[:, :, 1:] += pieces[:, :, :-1]
        product[:, 1:] -= pieces[:, :-1]
        pieces = signs * product
        pieces[:, 0, 0] += coefficient
    return pieces
