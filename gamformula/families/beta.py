"""The beta distribution of continuous proportions."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gamformula.families.base import TINY
from gamformula.families.parameters import Coordinate, Parameterised, log_coordinate
from gamformula.numerics.arrays import Floats
from gamformula.numerics.gamma_functions import trigamma

_LOGITS = np.sinh(np.linspace(-4, 4, 801))


@dataclass(frozen=True)
class Beta(Parameterised):
    """The shapes mu ``phi`` and (1 - mu) ``phi``, and so the variance mu (1 - mu) / (1 + phi)."""

    phi: float = 1.0

    name, aliases = "beta", ("betar", "beta.family")
    links = ("logit", "probit", "cloglog", "log")
    limits, support = (0.0, 1.0), "strictly between 0 and 1"
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"phi": (0, np.inf)}
    known_scale = True
    weights_set_spread = is_exponential = False

    def guesses(self, y: Floats, weights: Floats) -> dict[str, Any]:
        return {"phi": float(np.clip(y.mean() * (1 - y.mean()) / (y.var() + TINY) - 1, 0.5, 1e6))}

    def coordinates(self, y: Floats) -> list[Coordinate]:
        return [log_coordinate("phi", 1e-3, 1e9)]

    def alternative(self, outside: Floats) -> str:
        if outside.min() < 0 or outside.max() > 1:
            return "Divide percentages by 100, or choose another family."
        return 'For shares that can be exactly 0 or 1, use family="quasibinomial".'

    def start(self, y: Floats) -> Floats:
        return np.asarray(y + 0.3 * (y.mean() - y))

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu) / (1 + self.phi)

    def _mean_logit(self, mu: Floats) -> Floats:
        return np.asarray(special.digamma(mu * self.phi) - special.digamma((1 - mu) * self.phi))

    def _kernel(self, logits: Floats, mu: Floats) -> Floats:
        """Return the part of the log density that depends on mu."""
        return np.asarray(
            mu * self.phi * logits
            - special.gammaln(mu * self.phi)
            - special.gammaln((1 - mu) * self.phi)
        )

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        # The saturated mean is the one under which logit(y) is the expected logit.
        logits, table = np.log(y / (1 - y)), self._mean_logit(special.expit(_LOGITS))
        best = special.expit(np.interp(logits, table, _LOGITS))
        return 2 * (self._kernel(logits, best) - self._kernel(logits, mu))

    def working(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> tuple[Floats, Floats]:
        variance = trigamma(mu * self.phi) + trigamma((1 - mu) * self.phi)
        gain = self.phi * self.link.slope(eta, mu)
        return (np.log(y / (1 - y)) - self._mean_logit(mu)) / (
            gain * variance
        ), weights * gain**2 * variance

    def log_density(self, y: Floats, mu: Floats, weights: Floats) -> Floats:
        logs, others = np.log(y), np.log1p(-y)
        rest = special.gammaln(self.phi) + (self.phi - 1) * others - logs
        return np.asarray(weights * (self._kernel(logs - others, mu) + rest))

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        return np.asarray(special.betainc(mu * self.phi, (1 - mu) * self.phi, y))

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        # A draw can round to an end of the range, which the distribution does not reach.
        return np.clip(rng.beta(mu * self.phi, (1 - mu) * self.phi, shape), TINY, 1 - 2.0**-53)

    def response_at(self, place: Floats, centre: Floats, size: Floats) -> Floats:
        return np.asarray(special.expit(place))
