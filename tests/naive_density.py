"""Kernel density estimates straight from their definition, and R's recorded results."""

import json
import math
from pathlib import Path

import numpy as np
from scipy.integrate import quad
from scipy.special import logsumexp

R = json.loads((Path(__file__).parent / "reference" / "densities.json").read_text())

LOG_PROFILES = {
    "gaussian": lambda u: -u * u / 2,
    "epanechnikov": lambda u: np.log(np.maximum(1 - u**2, 0)),
    "tricube": lambda u: 3 * np.log(np.maximum(1 - u**3, 0)),
    "uniform": lambda u: np.log(1.0 * (u <= 1)),
}


def log_density(rows, targets, widths, kernel="gaussian", weights=None):
    """Rows and targets have a column for each variable."""
    rows, targets = (np.asarray(x, dtype=float).reshape(len(x), -1) for x in (rows, targets))
    d, profile = rows.shape[1], LOG_PROFILES[kernel]
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights)
    radial = quad(lambda u: u ** (d - 1) * np.exp(profile(u)), 0, 12 if kernel == "gaussian" else 1)
    volume = radial[0] * 2 * math.pi ** (d / 2) / math.gamma(d / 2) * np.prod(np.ones(d) * widths)
    distances = (np.linalg.norm((rows - target) / widths, axis=1) for target in targets)
    with np.errstate(divide="ignore"):
        logs = [logsumexp(profile(u) + np.log(weights)) for u in distances]
    return np.array(logs) - np.log(weights.sum() * volume)
