"""The binomial distribution of a share of successes."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gamformula.errors import DataError
from gamformula.families.base import TINY, Family, are_whole, y_log_ratio
from gamformula.numerics.arrays import Floats

_CERTAIN = 3e-16


@dataclass(frozen=True)
class Binomial(Family):
    """The response is the share of successes, and its size the number of trials."""

    name = "binomial"
    links = ("logit", "probit", "cloglog", "log", "identity")
    limits, closed, support = (0.0, 1.0), True, "between 0 and 1"
    known_scale = is_share = is_count = True
    wider = "quasibinomial"

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        failures = 1 - y
        if (y * failures).any():
            return 2 * (y_log_ratio(y, mu) + y_log_ratio(failures, 1 - mu))
        return -2 * np.log(np.maximum(np.abs(failures - mu), TINY))

    def start(self, y: Floats) -> Floats:
        # R lets the weights pull the start towards y, which diverges with large survey weights.
        return (y + 0.5) / 2

    def alternative(self, outside: Floats) -> str:
        return (
            "Write cbind(successes, failures) for counts, factor() around two classes, or "
            'family="ordinal" for more.'
        )

    def doubt(self, y: Floats, trials: Floats) -> str:
        mixed = (y > 0) & (y < 1)
        if self.is_quasi or are_whole(y[mixed] * trials[mixed]):
            return ""
        return (
            "gives counts that are not whole numbers. For proportions, pass the numbers of trials "
            'as weights, or use family="beta" or "quasibinomial".'
        )

    def count_sizes(self, y: Floats, trials: Floats) -> Floats | None:
        # One trial has no variance but that of its mean, whatever its weight.
        return trials if (y * (1 - y)).any() else None

    def working(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> tuple[Floats, Floats]:
        residuals, weights = super().working(y, eta, mu, weights)
        if mu.min() < _CERTAIN or mu.max() > 1 - _CERTAIN:
            # The mean is clipped there, and the weight that it leaves would let a far x dominate.
            weights[np.abs(y - mu) < _CERTAIN] *= 1e-30
        return residuals, weights

    def log_likelihood(
        self, y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float
    ) -> float:
        total = float(weights @ (special.xlogy(y, mu) + special.xlog1py(1 - y, -mu)))
        mixed = (y > 0) & (y < 1)
        size = trials[mixed]
        hits = size * y[mixed]
        log_choose = -np.log1p(size) - special.betaln(hits + 1, size - hits + 1)
        return total + float(weights[mixed] / size @ log_choose)

    def sizes(self, weights: Floats, scale: float) -> Floats:
        if not are_whole(weights):
            raise DataError("The binomial weights are not whole numbers, so they are not trials.")
        return weights

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        hits = np.floor(y * size + 1e-6)
        below = special.betainc(np.maximum(size - hits, 1), np.maximum(hits, 0) + 1, 1 - mu)
        return np.where(hits < 0, 0.0, np.where(hits >= size, 1.0, below))

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        return rng.binomial(np.rint(size).astype(np.int64), mu, shape) / size

    def prediction_limits(
        self, eta: Floats, se: Floats, size: Floats, level: float, multiple: float
    ) -> tuple[Floats, Floats]:
        self.require_distribution("prediction intervals")
        raise ValueError(
            "A binomial response has no useful prediction interval. "
            'Use interval="confidence" for its probability, or simulate().'
        )


@dataclass(frozen=True)
class QuasiBinomial(Binomial):
    """The binomial mean and variance, with an estimated scale."""

    name = "quasibinomial"
    known_scale, is_quasi = False, True
