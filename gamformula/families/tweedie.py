"""The Tweedie distribution of amounts that can be zero: a Poisson sum of gamma variables.

With alpha = (2 - p) / (p - 1), the number of summands has the mean mu^(2 - p) / (phi (2 - p)), and
each has the shape alpha and the scale phi (p - 1) mu^(p - 1).
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gamformula.families.parameters import (
    Coordinate,
    Parameterised,
    log_coordinate,
)
from gamformula.numerics.arrays import Floats, row_blocks

_LEAST_POWER, _MOST_POWER = 1.01, 1.99
_OFFSETS = np.arange(-24, 25)
_NODES = 401


@dataclass(frozen=True)
class Tweedie(Parameterised):
    """The variance ``phi`` mu^``p`` / weight, for p between 1 and 2."""

    p: float = 1.5
    phi: float = 1.0

    name, aliases = "tweedie", ("tw",)
    links = ("log", "identity", "sqrt", "inverse")
    limits, closed, support = (0.0, np.inf), True, "0 or more"
    deviance_share = 0.5
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"p": (1, 2), "phi": (0, np.inf)}

    @property
    def own_scale(self) -> float:
        return self.phi

    @property
    def limit(self) -> str:
        if "p" in self.given or _LEAST_POWER + 1e-9 < self.p < _MOST_POWER - 1e-9:
            return ""
        like = "Gamma" if self.p > 1.5 else "quasipoisson"
        return f"p is at the end of its range, where this is in effect the {like} family."

    def guesses(self, y: Floats, weights: Floats) -> dict[str, Any]:
        p, mean = (
            self.p if "p" in self.given else 1.5,
            np.full(len(y), self.centre(y, weights) or 1),
        )
        return {"p": p, "phi": replace(self, p=p).deviance(y, mean, weights) / len(y) or 1.0}

    def coordinates(self, y: Floats) -> list[Coordinate]:
        return [
            Coordinate("p", lambda p: 4 * p, lambda at: at / 4, 4 * _LEAST_POWER, 4 * _MOST_POWER),
            log_coordinate("phi", 1e-150, 1e150),
        ]

    def start(self, y: Floats) -> Floats:
        return y + 0.1 * (y.mean() or 1.0)

    def variance(self, mu: Floats) -> Floats:
        return np.asarray(mu**self.p)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        p, ratio = self.p, y / mu
        own = (ratio ** (2 - p) - 1) / (2 - p)
        return np.asarray(2 * mu ** (2 - p) * (ratio - 1 - own) / (p - 1))

    def log_density(self, y: Floats, mu: Floats, weights: Floats) -> Floats:
        size, p = weights / self.phi, self.p
        density, positive = -size * self.unit_deviance(y, mu) / 2, y > 0
        logs = np.log(y[positive])
        peaks = np.log(size[positive] / (2 - p)) + (2 - p) * logs
        density[positive] += _saturated(peaks, (2 - p) / (p - 1)) - logs
        return density

    def _summands(self, mu: Floats, size: Floats) -> tuple[Floats, float, Floats]:
        """Return the mean number of summands, and the shape and scale of each."""
        p = self.p
        return size * mu ** (2 - p) / (2 - p), (2 - p) / (p - 1), (p - 1) * mu ** (p - 1) / size

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        rate, alpha, scale = self._summands(mu, size)
        stride, reach = _stride(rate, alpha), 7 * np.sqrt(rate) + 7
        count, total = np.maximum(np.floor(rate - reach), 1), np.exp(-rate) + 0 * y
        for _ in range(int(np.nanmax((rate + reach - count) / stride, initial=0)) + 1):
            chance = stride * np.exp(count * np.log(rate) - rate - special.gammaln(count + 1))
            total += chance * special.gammainc(count * alpha, y / scale)
            count = count + stride
        return np.asarray(total)

    def mass(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        return np.where(y == 0, np.exp(-self._summands(mu, size)[0]), 0.0)

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        rate, alpha, scale = self._summands(mu, size)
        return rng.gamma(rng.poisson(rate, shape) * alpha, scale)

    def prediction_limits(
        self, eta: Floats, se: Floats, size: Floats, level: float, multiple: float
    ) -> tuple[Floats, Floats]:
        # The distribution is costly, so the error of the mean joins its variance.
        mean = self.mean(eta)
        size = 1 / (1 / size + (se * self.link.slope(eta, mean)) ** 2 / self.variance(mean))
        return self.quantile((1 - level) / 2, mean, size), self.quantile(
            (1 + level) / 2, mean, size
        )


def _stride(centre: Floats, alpha: float) -> Floats:
    """Return a step at which a sum over the number of summands loses nothing, for its width."""
    return np.where(centre < 16, 1, np.maximum(np.floor(np.sqrt(centre / (1 + alpha)) / 1.3), 1))


def _saturated(peaks: Floats, alpha: float) -> Floats:
    """Return log(y f(y)) at mu = y, given the log of the likeliest number of summands.

    For many rows it is interpolated, if half of the nodes foretell the others.
    """
    if len(peaks) > 3 * _NODES and np.ptp(peaks) > 1e-6:
        from scipy.interpolate import CubicSpline

        nodes = np.linspace(peaks.min(), peaks.max(), _NODES)
        values = _series(nodes, alpha)
        spline = CubicSpline(nodes[::2], values[::2])
        if np.abs(spline(nodes) - values).max() < 1e-5:
            pieces, places = (
                CubicSpline(nodes, values).c,
                (peaks - nodes[0]) / (nodes[1] - nodes[0]),
            )
            cells = np.minimum(places.astype(np.intp), _NODES - 2)
            return np.asarray(np.polyval(pieces.take(cells, axis=1), peaks - nodes.take(cells)))
    distinct, places = np.unique(peaks, return_inverse=True)
    blocks = [_series(distinct[at], alpha) for at in row_blocks(len(distinct), len(_OFFSETS))]
    return np.concatenate([np.zeros(0), *blocks])[places]


def _series(peaks: Floats, alpha: float) -> Floats:
    """Sum Dunn and Smyth's series in logs, over the terms around the largest."""
    # Beyond this the terms lose their digits, and the saddle-point approximation has them all.
    capped = np.minimum(peaks, 13.0)[:, None]
    centre = np.exp(capped)
    stride = _stride(centre, alpha)
    counts = np.maximum(np.rint(centre), 25) + stride * _OFFSETS
    exists, counts = counts >= 1, np.maximum(counts, 1)
    terms = counts * ((1 + alpha) * capped + alpha * np.log(alpha)) - (1 + alpha) * centre
    terms -= special.gammaln(counts + 1) + special.gammaln(counts * alpha)
    terms[~exists] = -np.inf
    largest = terms.max(axis=1)
    total = np.exp(terms - largest[:, None]).sum(axis=1) * stride[:, 0]
    return np.asarray(largest + np.log(total) + (peaks - capped[:, 0]) / 2)
