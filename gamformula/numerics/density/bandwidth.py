"""Choose the standard deviation of a Gaussian kernel for a density estimate.

Weights are relative and sum to one. With them, n is the effective size 1 / sum w^2.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.binning import Grid
from gamformula.numerics.density.pairs import middle_row, standardised
from gamformula.numerics.density.sums import kernel_sums
from gamformula.numerics.kernels import KERNELS
from gamformula.numerics.ties import TIE_SHARE


def effective_size(weights: Floats) -> float:
    """Return the number of equally weighted rows that would be as informative."""
    return float(1 / (weights @ weights))


def standard_deviations(points: Floats, weights: Floats) -> Floats:
    """Return the unbiased spread along the last axis: R's ``sd`` for equal weights."""
    centred = points - points[..., :1]  # exactly zero for a constant
    centred -= (centred @ weights)[..., None]
    variance = np.square(centred, out=centred) @ weights
    return np.asarray(np.sqrt(variance / max(1 - float(weights @ weights), TIE_SHARE)))


def row_order(*keys: Floats) -> Ints:
    """Return the order by the first key, and within its ties by the next; faster than lexsort."""
    combined: Floats | Ints = keys[0]
    order = combined.argsort()
    for key in keys[1:]:
        ordered = combined.take(order)
        rises = ordered[1:] != ordered[:-1]
        if rises.all():
            break
        if key.min() < key.max():
            combined = np.unique(key, return_inverse=True)[1]
            combined[order[1:]] += len(key) * rises.cumsum()
            order = combined.argsort()
    return order


def sort_rows(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return a copy of x in order, with its weights."""
    if weights.min() == weights.max():
        return np.sort(x), weights
    order = row_order(x, weights)
    return x[order], weights[order]


def robust_spread(x: Floats, weights: Floats, normal_iqr: float = 1.349) -> float:
    """Return min(sd, IQR / normal_iqr) of sorted x, or the sd if the quartiles tie."""
    if weights.min() == weights.max():
        rank = np.array([0.25, 0.75]) * (len(x) - 1)
        below = rank.astype(int)
        first, third = x[below] + (rank - below) * (x[np.ceil(rank).astype(int)] - x[below])
    else:
        middles = np.cumsum(weights) - weights / 2
        first, third = np.interp(middles[0] + np.ptp(middles) * np.array([0.25, 0.75]), middles, x)
    deviation = float(standard_deviations(x, weights))
    trim = len(x) // 20  # so that a far outlier does not make the quartiles look tied
    if third - first <= max(TIE_SHARE * (x[-1 - trim] - x[trim]), 1e-15 * abs(third)):
        return deviation
    return min(deviation, float(third - first) / normal_iqr)


def guarded_deviations(points: Floats, weights: Floats) -> Floats:
    """Return each standard deviation; or IQR / 1.349, where far rows make it over 3 times that."""
    deviations = standard_deviations(points, weights)
    robust = np.array([robust_spread(*sort_rows(x, weights)) for x in points])
    return np.where(deviations > 3 * robust, robust, deviations)


def normal_reference(points: Floats, weights: Floats) -> Floats:
    """Return Silverman's rule of thumb for one variable, and the normal scale rule for several."""
    dimensions, n = len(points), effective_size(weights)
    if dimensions == 1:
        return np.array([0.9 * robust_spread(*sort_rows(points[0], weights), 1.34) * n**-0.2])
    factor = math.pow(4 / ((dimensions + 2) * n), 1 / (dimensions + 4))
    return factor * guarded_deviations(points, weights)


class _PairSums:
    """Sums over all pairs of rows of a derivative of the Gaussian density, through the spectrum.

    sum_ij w_i w_j |phi_h^(r)|(x_i - x_j) = (1 / pi) int_0^inf f^r exp(-f^2 h^2 / 2) P(f) df up to
    sign, where P is the squared modulus of the Fourier transform of the weights. One P serves a
    range of h. Gaps too wide to matter for that range are closed first, so skew costs little.
    """

    def __init__(self, ordered: Floats, weights: Floats) -> None:
        self.x, self.weights = ordered, weights
        self.narrowest = self.widest = 0.0

    def __call__(self, derivative: int, h: float) -> float:
        if not self.narrowest <= h <= self.widest:
            self._transform(h)
        count = int(10 / (h * self.step))
        terms = np.exp(self.squares[:count] * (-h * h / 2))
        return float(terms.dot(self.moments[derivative][:count]))

    def _transform(self, h: float) -> None:
        from scipy import fft

        self.widest = 1.5 * h
        reach = 9 * self.widest
        x = self.x
        if x[-1] - x[0] > 200 * h:
            x = np.concatenate(([0.0], (x[1:] - x[:-1]).clip(0.0, reach).cumsum()))
        spacing = min(h / 16, (x[-1] - x[0] + reach) / max(1000, len(x) / 25))
        self.narrowest = 10 * spacing
        grid = Grid(x[:1], x[-1:], spacing, degree=3)
        size = fft.next_fast_len(int(grid.size + reach / spacing), real=True)
        # The narrowest kernel has no part in the higher frequencies.
        transform = fft.rfft(grid.bin(x[None], self.weights), size)[: size // 6]
        self.step = 2 * math.pi / (size * spacing)
        frequencies = self.step * np.arange(len(transform))
        self.squares = frequencies * frequencies
        # Cubic binning multiplies the transform by (sin(a) / a)^4, where a = f spacing / 2.
        angles = frequencies[1:] * (spacing / 2)
        power = np.abs(transform) ** 2 * (self.step / math.pi)
        power[1:] *= (angles / np.sin(angles)) ** 8
        power[0] /= 2
        fourth = power * self.squares**2
        self.moments = {0: power, 4: fourth, 6: fourth * self.squares}


def sheather_jones(points: Floats, weights: Floats) -> Floats:
    """Return the solve-the-equation plug-in bandwidth of Sheather and Jones, for one variable.

    It solves h^5 = 1 / (2 sqrt(pi) n R(h)), where R estimates the integral of f''^2 with a pilot
    bandwidth proportional to h^(5/7). The root is the first one met from the oversmoothed
    bandwidth, since rounded data can have smaller, spurious ones.
    """
    from scipy.optimize import brentq

    x, weights = sort_rows(points[0], weights)
    n, spread = effective_size(weights), robust_spread(x, weights)
    x -= x[len(x) // 2]
    x /= spread
    pairs = _PairSums(x, weights)
    third = pairs(6, 1.23 * n ** (-1 / 9))
    pilot = 1.357 * (pairs(4, 1.24 * n ** (-1 / 7)) / third) ** (1 / 7)

    def excess(log_h: float) -> float:
        roughness = pairs(4, pilot * math.exp(5 / 7 * log_h)) * n / (n - 1)
        return log_h + math.log(2 * math.sqrt(math.pi) * n * roughness) / 5

    start = math.log(1.144 * n**-0.2)
    step = -math.copysign(0.35, excess(start))
    while excess(start + step) * step < 0:
        start += step
    return np.array([spread * math.exp(brentq(excess, start, start + step, xtol=1e-9))])


def cross_validated(points: Floats, weights: Floats) -> Floats:
    """Return the multiple of the normal reference that minimises least-squares cross-validation.

    The criterion is the integral of f^2 less twice the mean of f at rows left out in turn. Ties
    send it to minus infinity at zero, so its lowest local minimum is taken when it has one.
    """
    from scipy.optimize import minimize_scalar

    reference, own = normal_reference(points, weights), 1 / effective_size(weights)
    overlap = _overlap(standardised(points, middle_row(points), reference), weights)

    def score(h: Any, at_h: Any, at_wider: Any) -> Any:
        """Return the criterion from the overlaps at h and at sqrt(2) h."""
        return at_wider - 2 * (at_h - own / (h * math.sqrt(2 * math.pi)) ** len(points)) / (1 - own)

    def criterion(log_h: float) -> float:
        h = math.exp(log_h)
        return float(score(h, overlap(h), overlap(h * math.sqrt(2))))

    logs = math.log(2) * np.arange(2.5, -7.5 if len(points) == 1 else -4.5, -0.25)
    overlaps, logs = np.array([overlap(h) for h in np.exp(logs)]), logs[2:]
    scores = score(np.exp(logs), overlaps[2:], overlaps[:-2])
    dips = 1 + np.flatnonzero((scores[1:-1] <= scores[:-2]) & (scores[1:-1] <= scores[2:]))
    if len(dips) == 0:
        return reference * math.exp(logs[scores.argmin()])
    best = dips[scores[dips].argmin()]
    bounds = logs[best + 1], logs[best - 1]
    found = minimize_scalar(criterion, bounds=bounds, method="bounded", options={"xatol": 1e-6})
    return reference * math.exp(found.x)


def _overlap(points: Floats, weights: Floats) -> Callable[[float], float]:
    """Return the function h -> sum_ij w_i w_j phi_h(x_i - x_j)."""
    if len(points) == 1:
        pairs = _PairSums(*sort_rows(points[0], weights))
        return lambda h: pairs(0, h)

    def overlap(h: float) -> float:
        sums = kernel_sums(points, weights, points, np.full(len(points), h), KERNELS["gaussian"])
        return float(weights @ sums) / (h * math.sqrt(2 * math.pi)) ** len(points)

    return overlap
