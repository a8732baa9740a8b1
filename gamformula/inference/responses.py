"""The distribution of a response given its mean: draws, probabilities and prediction limits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from gamformula.families.base import Family
from gamformula.numerics.arrays import Floats


@dataclass(frozen=True)
class Distribution:
    """A family's distribution, in terms of the mean and a ``size``.

    The size is weight / scale, or for counts the number of trials, of which y is the share.
    """

    cdf: Callable[[Floats, Floats, Floats], Floats]
    draw: Callable[[np.random.Generator, Floats, Floats, tuple[int, ...]], Floats]
    is_count: bool = False


def _inverse_gaussian_cdf(y: Floats, mu: Floats, size: Floats) -> Floats:
    root = np.sqrt(size / y)
    mirrored = np.exp(2 * size / mu + special.log_ndtr(-root * (y / mu + 1)))
    return np.asarray(special.ndtr(root * (y / mu - 1)) + mirrored)


def _binomial_cdf(y: Floats, mu: Floats, size: Floats) -> Floats:
    hits = np.rint(y * size)
    below = special.betainc(np.maximum(size - hits, 1), np.maximum(hits, 0) + 1, 1 - mu)
    return np.where(hits < 0, 0.0, np.where(hits >= size, 1.0, below))


_DISTRIBUTIONS = {
    "gaussian": Distribution(
        lambda y, mu, size: special.ndtr((y - mu) * np.sqrt(size)),
        lambda rng, mu, size, shape: mu + rng.standard_normal(shape) * size**-0.5,
    ),
    "binomial": Distribution(
        _binomial_cdf,
        lambda rng, mu, size, shape: rng.binomial(np.rint(size).astype(np.int64), mu, shape) / size,
        is_count=True,
    ),
    "poisson": Distribution(
        lambda y, mu, size: np.where(y < 0, 0.0, special.gammaincc(np.floor(np.abs(y)) + 1, mu)),
        lambda rng, mu, size, shape: rng.poisson(mu, shape).astype(float),
        is_count=True,
    ),
    "Gamma": Distribution(
        lambda y, mu, size: special.gammainc(size, y * size / mu),
        lambda rng, mu, size, shape: rng.gamma(size, mu / size, shape),
    ),
    "inverse.gaussian": Distribution(
        _inverse_gaussian_cdf, lambda rng, mu, size, shape: rng.wald(mu, size, shape)
    ),
}


def distribution(family: Family, purpose: str) -> Distribution:
    """Return the family's distribution, or refuse the ``purpose`` if it has none."""
    if family.name not in _DISTRIBUTIONS:
        raise ValueError(
            f"The {family.name} family gives only a mean and a variance, so it has no {purpose}."
        )
    return _DISTRIBUTIONS[family.name]


def quantile_residuals(
    family: Family, y: Floats, mu: Floats, size: Floats, rng: np.random.Generator
) -> Floats:
    """Return Dunn and Smyth's residuals, which are standard normal if the model is right."""
    law = distribution(family, "quantile residuals")
    if family.name == "gaussian":
        return np.asarray((y - mu) * np.sqrt(size))
    probability = law.cdf(y, mu, size)
    if law.is_count:
        probability -= rng.random(len(y)) * (probability - law.cdf(y - 1 / size, mu, size))
    return np.asarray(special.ndtri(np.clip(probability, 1e-16, 1 - 1e-16)))


def prediction_limits(
    family: Family, eta: Floats, se: Floats, size: Floats, level: float
) -> tuple[Floats, Floats]:
    """Return quantiles of a positive response, averaged over the normal error of eta."""
    law = distribution(family, "prediction intervals")
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    low, high = zip(*(family.mean_limits(eta, node * se) for node in nodes[7:]), strict=True)
    means = np.clip([*low[:0:-1], *high], 1e-150, 1e150)
    weights /= weights.sum()

    def quantile(probability: float) -> Floats:
        # Bisect on the log scale. A count is the least whole number that reaches the probability.
        below, above = np.log(means[7]) - 60, np.log(means[7] + law.is_count) + 30
        for _ in range(45):
            middle = (below + above) / 2
            reached = weights @ law.cdf(np.exp(middle), means, size) >= probability
            below, above = np.where(reached, below, middle), np.where(reached, middle, above)
        return np.asarray(np.floor(np.exp(above)) if law.is_count else np.exp(above))

    return quantile((1 - level) / 2), quantile((1 + level) / 2)
