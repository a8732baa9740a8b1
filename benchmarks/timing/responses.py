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
    """Draw Weibull times with the cumulative hazard t^1.5 exp(eta); about a third are censored."""
    times, ends = (rng.exponential(np.exp(-eta))) ** (1 / 1.5), rng.exponential(2.5, len(eta))
    return {"y": np.minimum(times, ends), "status": 1.0 * (times <= ends)}
