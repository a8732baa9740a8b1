"""Exact sums of a compact kernel on the line, at a cost that does not grow with the bandwidth."""

import math

import numpy as np

from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.kernels import Kernel
from gamformula.numerics.ties import TIE_SHARE

EDGE = 1 + TIE_SHARE  # a row on the edge of a window is inside it, whatever the rounding


def polynomial_sums(x: Floats, weights: Floats, targets: Floats, kernel: Kernel) -> Floats:
    """Return sum_i w_i D(q - x_i) / D(0) at each target q, from running sums of powers of x.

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
        start, stop = x.searchsorted(q - EDGE), x.searchsorted(q + EDGE, "right")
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
        shifted = np.asarray(profile(polynomial([sign * shift, sign])).coef, dtype=float)
        for power, coefficient in enumerate(shifted):
            for k in range(power + 1):
                piece[power - k, k] = coefficient * math.comb(power, k) * (-1) ** k
    return pieces
