"""The normal distribution."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gamformula.families.base import TINY, Family
from gamformula.numerics.arrays import Floats


@dataclass(frozen=True)
class Gaussian(Family):
    """A constant variance."""

    name = "gaussian"
    links = ("identity", "log", "inverse", "sqrt")
    is_additive = True

    @property
    def is_least_squares(self) -> bool:
        return self.link.name == "identity"

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2

    def deviance_units(self, weights: Floats) -> float:
        return len(weights)

    def log_likelihood(
        self, y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float
    ) -> float:
        spread = np.log(2 * np.pi * max(deviance / len(y), TINY)) + 1
        return float(np.log(weights).sum() - len(y) * spread) / 2

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        return np.asarray(special.ndtr((y - mu) * np.sqrt(size)))

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        return mu + rng.standard_normal(shape) * size**-0.5

    def quantile(self, probability: float, mu: Floats, size: Floats) -> Floats:
        return np.asarray(mu + special.ndtri(probability) * size**-0.5)

    def quantile_residuals(
        self, y: Floats, mu: Floats, size: Floats, rng: np.random.Generator
    ) -> Floats:
        return np.asarray((y - mu) * np.sqrt(size))

    def prediction_limits(
        self, eta: Floats, se: Floats, size: Floats, level: float, multiple: float
    ) -> tuple[Floats, Floats]:
        mean = self.mean(eta)
        half = multiple * np.hypot(se * self.link.slope(eta, mean), size**-0.5)
        return mean - half, mean + half
