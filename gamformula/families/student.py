"""Student's t distribution, for responses with outliers."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import DataError
from gamformula.families.parameters import (
    Coordinate,
    Parameterised,
    inverse_coordinate,
    log_coordinate,
)
from gamformula.numerics.arrays import Floats
from gamformula.numerics.gamma_functions import log_rising

_COLLAPSED = 1e-5


@dataclass(frozen=True)
class Student(Parameterised):
    """mu plus ``sigma`` times a t variable of ``df``. An infinite df is the normal distribution."""

    df: float = 4.0
    sigma: float = 1.0

    name, aliases = "t", ("scat", "student", "t.family")
    links = ("identity", "log", "inverse", "sqrt")
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"df": (0, np.inf), "sigma": (0, np.inf)}
    weights_set_spread = is_exponential = False
    narrower, is_additive = "gaussian", True

    @property
    def own_scale(self) -> float:
        return self.sigma**2

    @property
    def limit(self) -> str:
        if self.df == np.inf:
            return "df is infinite: the tails are no heavier than those of Gaussian errors."
        is_least = self.df < 1 + 1e-9 and "df" not in self.given
        return "df is at its least, 1: the tails are as heavy as Cauchy's, or more." * is_least

    def guesses(self, y: Floats, weights: Floats) -> dict[str, Any]:
        return {"df": 4.0, "sigma": _spread(y)}

    def coordinates(self, y: Floats) -> list[Coordinate]:
        spread = _spread(y[:: 1 + len(y) // 2000])
        return [
            inverse_coordinate("df", 10, 1),
            log_coordinate("sigma", 1e-9 * spread, 1e9 * spread),
        ]

    def improved(
        self, y: Floats, eta: Floats, offset: Floats, weights: Floats, df: float
    ) -> tuple[Self, float, float]:
        better, move, stretch = super().improved(y, eta, offset, weights, df)
        if better.df < 2 and better.sigma < min(
            self.sigma, _COLLAPSED * _spread(y[:: 1 + len(y) // 2000])
        ):
            raise DataError(
                "The model fits over half of the responses exactly, as it can when many are tied, "
                "so the t family's sigma falls to zero. Use a family for counts or for amounts "
                'with zeros, or fix a larger df, as in "t(df=10)".'
            )
        return better, move, stretch

    def centre(self, y: Floats, weights: Floats) -> float:
        return float(np.median(y))

    def start(self, y: Floats) -> Floats:
        return np.asarray(np.clip(y, *(np.median(y) + 5 * _spread(y) * np.array([-1, 1]))))

    def sizes(self, weights: Floats, scale: float) -> Floats:
        return np.full(len(weights), 1 / max(scale, 1e-200))

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        squares = (y - mu) ** 2
        if self.df == np.inf:
            return squares
        return np.asarray(
            self.own_scale * (self.df + 1) * np.log1p(squares / (self.df * self.own_scale))
        )

    def influence(self, y: Floats, mu: Floats) -> Floats:
        tails = 1 / self.df
        return np.asarray((1 + 3 * tails) / (1 + tails * ((y - mu) / self.sigma) ** 2))

    def working(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> tuple[Floats, Floats]:
        tails, slope = 1 / self.df, self.link.slope(eta, mu)
        residuals = self.influence(y, mu) * (y - mu) / slope
        return residuals, weights * slope**2 * ((1 + tails) / (1 + 3 * tails))

    def log_density(self, y: Floats, mu: Floats, weights: Floats) -> Floats:
        constant = log_rising(np.array(0.5), 2 / self.df) - np.log(2 * np.pi * self.own_scale) / 2
        return np.asarray(weights * (constant - self.unit_deviance(y, mu) / (2 * self.own_scale)))

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        return np.asarray(special.stdtr(min(self.df, 1e15), (y - mu) * np.sqrt(size)))

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        return mu + rng.standard_t(min(self.df, 1e15), shape) * size**-0.5

    def response_at(self, place: Floats, centre: Floats, size: Floats) -> Floats:
        return np.asarray(centre + np.sinh(place) * size**-0.5)

    def prediction_limits(
        self, eta: Floats, se: Floats, size: Floats, level: float, multiple: float
    ) -> tuple[Floats, Floats]:
        # The share by which an estimated scale widens a normal interval.
        wider, mean = multiple / special.ndtri((1 + level) / 2), self.mean(eta)
        lower, upper = super().prediction_limits(eta, se, size, level, multiple)
        return mean + wider * (lower - mean), mean + wider * (upper - mean)


def _spread(y: Floats) -> float:
    """Return a standard deviation that outliers do not move, unless most responses are tied."""
    distances = np.abs(y - np.median(y))
    return float(1.5 * np.median(distances) or distances.mean() or 1.0)
