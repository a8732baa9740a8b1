"""Response distributions, by R's names."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gamformula.families.links import Link, get_link
from gamformula.numerics.arrays import CACHED_ROWS, Bools, Floats, in_blocks, row_blocks

_TINY = 1e-300
_CERTAIN = 3e-16


@dataclass(frozen=True)
class Family:
    """An exponential family with its link.

    Attributes
    ----------
    links
        The names of the links that suit it.
    limits
        The mean lies strictly between these.
    closed
        Whether the response itself can reach the limits.
    support
        The responses that it admits, in words.
    known_scale
        Whether the dispersion is 1 rather than estimated.
    variance, unit_deviance
        V(mu), and the deviance of each row from (y, mu), both at weight 1.
    start
        A first mean, from (y, weights).
    log_likelihood
        From (y, mu, weights, trials, deviance), as R's glm defines it. None for a quasi-family.
    """

    name: str
    link: Link
    links: tuple[str, ...]
    limits: tuple[float, float]
    closed: bool
    support: str
    known_scale: bool
    variance: Callable[[Floats], Floats]
    unit_deviance: Callable[[Floats, Floats], Floats]
    start: Callable[[Floats, Floats], Floats]
    log_likelihood: Callable[[Floats, Floats, Floats, Floats, float], float] | None

    def __reduce__(self) -> tuple[object, ...]:
        return get_family, (self.name, self.link.name)

    @property
    def is_least_squares(self) -> bool:
        """Whether the working response and weights never change."""
        return self.name == "gaussian" and self.link.name == "identity"

    def admits(self, y: Floats) -> Bools:
        """Mark the responses that the distribution can produce."""
        low, high = self.limits
        return (y >= low) & (y <= high) if self.closed else (y > low) & (y < high)

    def mean(self, eta: Floats) -> Floats:
        """Return the inverse link of eta, with NaN where there is none."""
        with np.errstate(all="ignore"):
            return self.link.inverse(eta)

    def is_valid(self, mu: Floats) -> bool:
        """Tell whether all means are possible."""
        return bool(mu.min() > self.limits[0] and mu.max() < self.limits[1])

    def deviance(self, y: Floats, mu: Floats, weights: Floats) -> float:
        """Return the total deviance."""
        blocks = row_blocks(len(y), 1, CACHED_ROWS)
        total = sum(weights[rows].dot(self.unit_deviance(y[rows], mu[rows])) for rows in blocks)
        return max(float(total), 0.0)

    def information_criterion(self, llf: float, df: float, per_parameter: float) -> float:
        """Return AIC or BIC, counting the model's effective ``df`` and an estimated scale."""
        return -2 * llf + per_parameter * (df + (not self.known_scale))

    def working(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return the working residuals and working weights of Fisher scoring."""
        if self.is_least_squares:
            return y - mu, weights
        slope = in_blocks(self.link.slope, eta, mu)
        weights = in_blocks(self._working_weights, weights, slope, mu)
        if self.limits[1] == 1 and (mu.min() < _CERTAIN or mu.max() > 1 - _CERTAIN):
            # The mean is clipped there, and the weight that it leaves would let a far x dominate.
            weights[np.abs(y - mu) < _CERTAIN] *= 1e-30
        return (y - mu) / slope, weights

    def _working_weights(self, weights: Floats, slope: Floats, mu: Floats) -> Floats:
        return weights * slope * (slope / self.variance(mu))

    def mean_limits(self, eta: Floats, half_width: Floats) -> tuple[Floats, Floats]:
        """Map the interval eta +- half_width to the mean, stopping at the edge of the link."""
        low, high = eta - half_width, eta + half_width
        if self.link.lowest == 0 or self.link.name == "inverse":
            low = np.where(eta > 0, np.maximum(low, 5e-324), low)
            high = np.where(eta < 0, np.minimum(high, -5e-324), high)
        low, high = self.mean(low), self.mean(high)
        return np.minimum(low, high), np.maximum(low, high)


def _y_log_ratio(y: Floats, mu: Floats) -> Floats:
    ratio = y / mu
    np.log(np.maximum(ratio, _TINY, out=ratio), out=ratio)
    return np.multiply(y, ratio, out=ratio)


def _binomial_deviance(y: Floats, mu: Floats) -> Floats:
    failures = 1 - y
    if (y * failures).any():
        return 2 * (_y_log_ratio(y, mu) + _y_log_ratio(failures, 1 - mu))
    return -2 * np.log(np.maximum(np.abs(failures - mu), _TINY))


def _gaussian_llf(y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float) -> float:
    n = len(y)
    return float(np.log(weights).sum() - n * (np.log(2 * np.pi * max(deviance / n, _TINY)) + 1)) / 2


def _binomial_llf(y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float) -> float:
    total = float(weights @ (special.xlogy(y, mu) + special.xlog1py(1 - y, -mu)))
    mixed = (y > 0) & (y < 1)
    size = trials[mixed]
    hits = size * y[mixed]
    log_choose = -np.log1p(size) - special.betaln(hits + 1, size - hits + 1)
    return total + float(weights[mixed] / size @ log_choose)


def _poisson_llf(y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float) -> float:
    return float(weights @ (y * np.log(mu) - mu - special.gammaln(y + 1)))


def _gamma_llf(y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float) -> float:
    shape = 1 / max(deviance / weights.sum(), 1e-30)
    ratio = shape * y / mu
    return float(weights @ (shape * np.log(ratio) - ratio - np.log(y) - special.gammaln(shape)))


def _inverse_gaussian_llf(
    y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float
) -> float:
    total = weights.sum()
    spread = 1 + np.log(2 * np.pi * max(deviance / total, _TINY))
    return -float(total * spread + 3 * weights @ np.log(y)) / 2


_GAUSSIAN = Family(
    name="gaussian",
    link=get_link("identity"),
    links=("identity", "log", "inverse", "sqrt"),
    limits=(-np.inf, np.inf),
    closed=False,
    support="any number",
    known_scale=False,
    variance=np.ones_like,
    unit_deviance=lambda y, mu: (y - mu) ** 2,
    start=lambda y, weights: y,
    log_likelihood=_gaussian_llf,
)
_BINOMIAL = Family(
    name="binomial",
    link=get_link("logit"),
    links=("logit", "probit", "cloglog", "log", "identity"),
    limits=(0.0, 1.0),
    closed=True,
    support="between 0 and 1",
    known_scale=True,
    variance=lambda mu: mu * (1 - mu),
    unit_deviance=_binomial_deviance,
    # R lets the weights pull the start towards y, which diverges with large survey weights.
    start=lambda y, weights: (y + 0.5) / 2,
    log_likelihood=_binomial_llf,
)
_POISSON = Family(
    name="poisson",
    link=get_link("log"),
    links=("log", "identity", "sqrt"),
    limits=(0.0, np.inf),
    closed=True,
    support="0 or more",
    known_scale=True,
    variance=lambda mu: mu,
    unit_deviance=lambda y, mu: 2 * (_y_log_ratio(y, mu) - (y - mu)),
    start=lambda y, weights: y + 0.1 * (y.mean() or 1.0),
    log_likelihood=_poisson_llf,
)
_GAMMA = Family(
    name="Gamma",
    link=get_link("inverse"),
    links=("inverse", "log", "identity", "sqrt"),
    limits=(0.0, np.inf),
    closed=False,
    support="above 0",
    known_scale=False,
    variance=np.square,
    unit_deviance=lambda y, mu: 2 * ((y - mu) / mu - np.log(y / mu)),
    start=lambda y, weights: y + 0.1 * (np.median(y) - y),
    log_likelihood=_gamma_llf,
)
FAMILIES = {
    family.name.lower(): family
    for family in (
        _GAUSSIAN,
        _BINOMIAL,
        _POISSON,
        _GAMMA,
        replace(
            _GAMMA,
            name="inverse.gaussian",
            link=get_link("1/mu^2"),
            links=("1/mu^2", *_GAMMA.links),
            variance=lambda mu: mu**3,
            unit_deviance=lambda y, mu: ((y - mu) / mu) ** 2 / y,
            log_likelihood=_inverse_gaussian_llf,
        ),
        replace(_BINOMIAL, name="quasibinomial", known_scale=False, log_likelihood=None),
        replace(_POISSON, name="quasipoisson", known_scale=False, log_likelihood=None),
    )
}


def get_family(name: str, link: str | None = None) -> Family:
    """Look a family up by R's name, in any letter case, with its default or the given link."""
    family = FAMILIES.get(str(name).lower().replace("_", "."))
    if family is None:
        names = ", ".join(known.name for known in FAMILIES.values())
        raise ValueError(f"Unknown family {name!r}. Choose from: {names}.")
    if link is None:
        return family
    chosen = get_link(link)
    if chosen.name not in family.links:
        raise ValueError(
            f"The {family.name} family cannot take the {chosen.name} link. "
            f"Choose from: {', '.join(family.links)}."
        )
    return replace(family, link=chosen)
