"""The Kalman filter of a smoothing spline, as banded triangular solves.

The spline is the posterior mean of a process whose slope is a Brownian motion, seen with the
precisions w / lam (Wahba). Its state is the value and the slope. Their covariance is kept as five
numbers of which only the ratios matter:

    P = [[a, b], [b, c]] / n,    det P = d / n.

In these the filter's recursion is linear, so LAPACK can run it, and has no subtraction, so that
gaps of any size lose no digits. Knowing nothing, as at the start, is d = 1 and the others 0.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gamformula.numerics.arrays import Floats, row_blocks

# The number of steps solved at once; their band stays in the cache.
_STRETCH = 2048
_SAFE = 1e100


@dataclass(frozen=True, eq=False)
class Belief:
    """The covariance of the state at each x, given the rows on one side. It is scaled to d = 1."""

    a: Floats
    b: Floats
    c: Floats
    n: Floats

    def __getitem__(self, index: Any) -> "Belief":
        return Belief(*(part[index] for part in (self.a, self.b, self.c, self.n)))

    def seeing(self, precisions: Floats) -> "Belief":
        """Add the rows at x itself."""
        return Belief(self.a, self.b, self.c + precisions, self.n + precisions * self.a)


def predict_covariances(gaps: Floats, precisions: Floats) -> Belief:
    """Filter along the last axis; return the belief at each x before its own rows are seen.

    ``gaps`` is the distance from the x before, and 0 at the first.
    """
    shape = precisions.shape
    h, w = np.broadcast_to(gaps, shape).ravel(), precisions.ravel()
    states = np.empty((5, len(h)))
    states[:, 0] = 1, 0, 0, 0, 0
    done = 1
    while done < len(h):
        steps = slice(done - 1, done + _STRETCH)
        stretch = _run(states[:, done - 1], h[steps], w[steps])
        # Keep what was reached before the common factor drifted out of range.
        safe = (stretch[0] < _SAFE) & (stretch[0] > 1 / _SAFE)
        count = len(safe) if safe.all() else max(int(safe.argmin()), 1)
        np.divide(stretch[:, :count], stretch[0, :count], out=states[:, done : done + count])
        done += count
    return Belief(*states[1:].reshape(4, *shape))


def _run(start: Floats, gaps: Floats, precisions: Floats) -> Floats:
    """Return (d, a, b, c, n) at each x after the first, from their values at the first.

    Seeing a row adds w d to c and w a to n. A step of h then gives

        d + h a + h^2 b + h^3 c / 3 + h^4 n / 12,    a + 2 h b + h^2 c + h^3 n / 3,
        b + h c + h^2 n / 2,    c + h n,    n.

    Each step is divided by about its growth, which depends on w h^3.
    """
    h, w = gaps[1:], precisions[:-1]
    roughness = w * h * h * (h + gaps[:-1]) / 2
    root = np.sqrt(roughness)
    fresh = h == 0
    h0 = (fresh - 1.0) / (1 + np.sqrt(2 * root) + root + 0.6 * roughness)
    h1 = h0 * h
    h2 = h1 * h
    h3 = h2 * h / 3
    h4 = h3 * h / 4
    # band[step, j, 5 + i - j] is minus the weight of part j in the next step's part i.
    band = np.zeros((len(gaps), 5, 9))
    d, a, b, c, n = band[:-1].transpose(1, 2, 0)
    n[1], n[2], n[3], n[4], n[5] = h4, h3, h2 / 2, h1, h0
    c[2], c[3], c[4], c[5] = h3, h2, h1, h0
    b[3], b[4], b[5] = h2, 2 * h1, h0
    a[4], a[5], a[6], a[7], a[8] = h1 + w * h4, h0 + w * h3, w * h2 / 2, w * h1, w * h0
    d[5], d[6], d[7], d[8] = h0 + w * h3, w * h2, a[7], a[8]
    right = np.zeros((len(gaps), 5))
    right[0], right[1:, 0] = start, fresh
    return _substitute(band, right)[1:].T


def predict_means(gaps: Floats, precisions: Floats, belief: Belief, y: Floats) -> Floats:
    """Return the value and the slope that each x expects before its own rows are seen."""
    shape = precisions.shape
    total = belief.n + precisions * belief.a
    first = total == 0
    total[first] = 1
    parts = (belief.n / total, precisions * belief.a / total + first, precisions * belief.b / total)
    keep, value_gain, slope_gain, ys, hs = (
        np.broadcast_to(part, shape).ravel() for part in (*parts, y, gaps)
    )
    means = np.zeros((len(ys), 2))
    for block in row_blocks(len(ys) - 1, 1, 4 * _STRETCH):
        both = slice(block.start, block.stop + 1)
        h = hs[both][1:]
        carry = h != 0
        slope = slope_gain[block] * carry
        band, right = np.zeros((len(h) + 1, 2, 4)), means[both]
        band[:-1, 0, 2], band[:-1, 0, 3] = h * slope - keep[block] * carry, slope
        band[:-1, 1, 1], band[:-1, 1, 2] = -h, -1.0 * carry
        right[1:, 0] = (value_gain[block] * carry + h * slope) * ys[block]
        right[1:, 1] = slope * ys[block]
        right[:] = _substitute(band, right)
    return means.T.reshape(2, *shape)


def _substitute(band: Floats, right: Floats) -> Floats:
    """Solve a lower triangular system with a unit diagonal, whose columns are the band's rows."""
    columns = band.reshape(right.size, -1).T
    solution, _ = lapack.dtbtrs(columns, right.reshape(-1, 1), uplo="L", diag="U", overwrite_b=True)
    return np.asarray(solution.reshape(right.shape))
