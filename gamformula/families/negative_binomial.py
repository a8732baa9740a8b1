"""The negative binomial distribution of overdispersed counts."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gamformula.families.base import y_log_ratio
from gamformula.families.parameters import Coordinate, Parameterised, inverse_coordinate
from gamformula.families.poisson import Poisson
from gamformula.numerics.arrays import Floats
from gamformula.numerics.gamma_functions import log_rising


@dataclass(frozen=True)
class NegativeBinomial(Parameterised, Poisson):
    """The variance mu + mu^2 / ``theta``. An infinite theta is the Poisson distribution."""

    theta: float = 1.0

    name, aliases = "nb", ("negative.binomial", "negbin", "nbinom2")
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"theta": (0, np.inf)}
    wider, narrower = "", "poisson"
    deviance_share = 0.5

    @property
    def limit(self) -> str:
        return "theta is infinite: the counts vary no more than Poisson counts." * (
            self.theta == np.inf
        )

    @property
    def _is_poisson(self) -> bool:
        # Under a formula for its dispersion, theta holds a finite value for each row.
        return not isinstance(self.theta, np.ndarray) and self.theta == np.inf

    def guesses(self, y: Floats, weights: Floats) -> dict[str, Any]:
        return {"theta": 2.0}

    def coordinates(self, y: Floats) -> list[Coordinate]:
        # The variance changes once theta comes down to the size of the counts.
        return [inverse_coordinate("theta", 5 * (1 + float(y.mean())), 1e-5)]

    def observed_information(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> None:
        return None  # theta is orthogonal to the mean, and R's glm.nb takes it as known

    def count_sizes(self, y: Floats, trials: Floats) -> Floats | None:
        return None

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 + mu / self.theta)

    def _log_ratio(self, y: Floats, mu: Floats) -> Floats:
        """Return (y + theta) log((y + theta) / (mu + theta))."""
        if self._is_poisson:
            return y - mu
        change = (y - mu) / (mu + self.theta)
        with np.errstate(divide="ignore"):
            logs = np.where(
                change > -0.5, np.log1p(change), np.log((y + self.theta) / (mu + self.theta))
            )
        return np.asarray((y + self.theta) * logs)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (y_log_ratio(y, mu) - self._log_ratio(y, mu))

    def log_density(self, y: Floats, mu: Floats, weights: Floats) -> Floats:
        tail = mu if self._is_poisson else (y + self.theta) * np.log1p(mu / self.theta)
        rising = log_rising(y, 1 / self.theta)
        return np.asarray(weights * (y * np.log(mu) - tail + rising - special.gammaln(y + 1)))

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        if self._is_poisson:
            return Poisson.cdf(self, y, mu, size)
        below = special.betainc(self.theta, np.floor(np.abs(y)) + 1, self.theta / (mu + self.theta))
        return np.where(y < 0, 0.0, below)

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        frailty = 1.0 if self._is_poisson else rng.gamma(self.theta, 1 / self.theta, shape)
        return Poisson.draw(self, rng, mu * frailty, size, shape)
