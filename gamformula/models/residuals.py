"""The kinds of residual that every regression gives."""

import numpy as np

from gamformula.families.base import Family
from gamformula.numerics.arrays import Floats

RESIDUALS = ("deviance", "pearson", "working", "response")


def residuals_of(
    kind: str, family: Family, y: Floats, eta: Floats, mean: Floats, weights: Floats
) -> Floats:
    """Return one of the ``RESIDUALS``, as R's glm defines them."""
    if kind == "working":
        return family.working(y, eta, mean, weights)[0]
    raw = y - family.expected(mean)
    if kind == "pearson":
        return np.asarray(raw * np.sqrt(weights / family.variance(mean)))
    if kind == "deviance":
        squares = np.maximum(weights * family.unit_deviance(y, mean), 0)
        return np.asarray(np.copysign(np.sqrt(squares), raw))
    return raw
