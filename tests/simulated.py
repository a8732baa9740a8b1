"""A small simulated table that the tests of additive models share."""

import numpy as np
import pandas as pd
from scipy import special

# One term of each kind that has a smoother, and a few that have none.
EVERY_TERM = [
    "s(x, 5)",
    's(x, df="auto")',
    "s(x, 3, by=g)",
    "s(x, by=z)",
    "s(x, period=1)",
    "lo(x, span=0.4)",
    "lo(x, z)",
    "te(x, z)",
    "re(site) + x",
    "ns(x, 4) * g",
    "cut(x, 4)",
]


def table(n=200, seed=0, correlation=0.5):
    """Return predictors x, z, v, g and site, weights w, and a response for each family."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    x, z = special.ndtr([a, correlation * a + np.sqrt(1 - correlation**2) * b])
    g, site = rng.choice(["a", "b", "c"], n), rng.integers(12, size=n)
    eta = np.sin(5 * x) + z * z + 0.5 * (g == "b") + rng.normal(0, 0.4, 12)[site] - 0.5
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "v": rng.random(n),
            "g": g,
            "site": site,
            "w": rng.uniform(0.5, 2, n),
            "y": eta + rng.normal(0, 0.3, n),
            "hit": rng.random(n) < special.expit(eta),
            "count": rng.poisson(np.exp(eta + 1)),
            "amount": rng.gamma(8, np.exp(eta) / 8),
        }
    )
