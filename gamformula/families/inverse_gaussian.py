"""The inverse Gaussian distribution of positive amounts."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gamformula.families.base import TINY
from gamformula.families.gamma import Gamma
from gamformula.numerics.arrays import Floats


@dataclass(frozen=True)
class InverseGaussian(Gamma):
    """A variance in proportion to the cube of the mean."""

    name = "inverse.gaussian"
    links = ("1/mu^2", *Gamma.links)
    deviance_share = 1.0  # its deviance is exactly chi-square

    def variance(self, mu: Floats) -> Floats:
        return mu**3

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return ((y - mu) / mu) ** 2 / y

    def log_likelihood(
        self, y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float
    ) -> float:
        total = weights.sum()
        spread = 1 + np.log(2 * np.pi * max(deviance / total, TINY))
        return -float(total * spread + 3 * weights @ np.log(y)) / 2

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        root = np.sqrt(size / y)
        mirrored = np.exp(2 * size / mu + special.log_ndtr(-root * (y / mu + 1)))
        return np.asarray(special.ndtr(root * (y / mu - 1)) + mirrored)

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        return rng.wald(mu, size, shape)
