"""Simulated responses of the families with parameters, and mgcv's names for those."""

import numpy as np
from scipy import special

MGCV = {"nb": "nb()", "tweedie": "tw()", "beta": "betar()", "t": "scat()", "ordinal": "ocat(R=5)"}


def respond(rng, family, eta):
    """Draw responses whose linear predictor is ``eta``, up to a constant."""
    if family == "nb":
        return rng.poisson(rng.gamma(2, np.exp(eta + 1) / 2))
    if family == "tweedie":
        return rng.gamma(rng.poisson(np.exp(eta / 2 + 0.5)), np.exp(eta / 2 + 0.5))
    if family == "beta":
        return rng.beta(8 * special.expit(eta), 8 * special.expit(-eta)).clip(1e-12, 1 - 1e-12)
    if family == "t":
        return eta + 0.5 * rng.standard_t(3, len(eta))
    return 1 + np.searchsorted([-1.5, -0.3, 0.5, 2], eta + rng.logistic(size=len(eta)))


def censored(rng, eta):
    """Draw Weibull times with the cumulative hazard t^1.5 exp(eta), and censor a quarter."""
    times, ends = (rng.exponential(np.exp(-eta))) ** (1 / 1.5), rng.exponential(2.5, len(eta))
    return {"y": np.minimum(times, ends), "status": 1.0 * (times <= ends)}


def with_two_predictors(rng, kind, first, second):
    """Draw responses given a predictor of the log scale, of extra zeros, or of a third class."""
    mean, other, rows = np.exp(first), np.exp(second), len(first)
    if kind in ("gaussian", "t"):
        return first + other * (rng.standard_t(5, rows) if kind == "t" else rng.normal(size=rows))
    if kind == "Gamma":
        return rng.gamma(other, mean / other)
    if kind == "beta":
        return rng.beta(other * mean / (1 + mean), other / (1 + mean)).clip(1e-12, 1 - 1e-12)
    if kind == "tweedie":
        return rng.gamma(rng.poisson(2 * mean**0.5 / other), other * mean**0.5 / 2)
    if kind == "nb":
        return rng.poisson(rng.gamma(other, mean / other))
    if kind == "multinomial":
        return np.argmax(np.array([0 * first, first, second]) + rng.gumbel(size=(3, rows)), axis=0)
    counts = rng.poisson(mean if kind == "poisson" else rng.gamma(2, mean / 2))
    return counts * (rng.random(rows) > special.expit(second))
