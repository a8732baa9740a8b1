"""The gamma distribution of positive amounts."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from gamformula.families.base import Family
from gamformula.numerics.arrays import Floats


@dataclass(frozen=True)
class Gamma(Family):
    """A standard deviation in proportion to the mean. The size is the shape."""

    name = "Gamma"
    links: ClassVar[tuple[str, ...]] = ("inverse", "log", "identity", "sqrt")
    limits, support = (0.0, np.inf), "above 0"
    deviance_share = 0.5
    repeats_rows = True  # as R's logLik does

    def alternative(self, outside: Floats) -> str:
        if outside.any():
            return super().alternative(outside)
        return 'For amounts that can be zero, use family="tweedie".'

    def variance(self, mu: Floats) -> Floats:
        return np.square(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * ((y - mu) / mu - np.log(y / mu))

    def start(self, y: Floats) -> Floats:
        return y + 0.1 * (np.median(y) - y)

    def log_likelihood(
        self, y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float
    ) -> float:
        shape = 1 / max(deviance / weights.sum(), 1e-30)
        ratio = shape * y / mu
        return float(weights @ (shape * np.log(ratio) - ratio - np.log(y) - special.gammaln(shape)))

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        return np.asarray(special.gammainc(size, y * size / mu))

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        return rng.gamma(size, mu / size, shape)
