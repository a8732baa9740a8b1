"""The Poisson distribution of counts."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gamformula.families.base import Family, are_whole, y_log_ratio
from gamformula.numerics.arrays import Floats


@dataclass(frozen=True)
class Poisson(Family):
    """A variance equal to the mean."""

    name = "poisson"
    links = ("log", "identity", "sqrt")
    limits, closed, support = (0.0, np.inf), True, "0 or more"
    known_scale = is_count = True
    weights_set_spread, wider = False, "nb"

    def variance(self, mu: Floats) -> Floats:
        return mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (y_log_ratio(y, mu) - (y - mu))

    def start(self, y: Floats) -> Floats:
        return y + 0.1 * (y.mean() or 1.0)

    def doubt(self, y: Floats, trials: Floats) -> str:
        if self.is_quasi or are_whole(y):
            return ""
        return (
            "gives counts that are not whole numbers. For a rate, model the count with "
            'offset(log(exposure)), or use family="quasipoisson".'
        )

    def count_sizes(self, y: Floats, trials: Floats) -> Floats | None:
        # The weights of whole counts are frequencies, and those of rates are exposures.
        return np.ones(len(y)) if self.known_scale and are_whole(y) else trials

    def log_likelihood(
        self, y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float
    ) -> float:
        return float(weights @ (y * np.log(mu) - mu - special.gammaln(y + 1)))

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        return np.where(y < 0, 0.0, special.gammaincc(np.floor(np.abs(y)) + 1, mu))

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        return rng.poisson(mu, shape).astype(float)


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    """A variance in proportion to the mean."""

    name = "quasipoisson"
    known_scale, is_quasi = False, True
