"""The one table of kernels.

A row at distance r from the target gets the weight D(r / h). The bandwidth h is the half-width of
a compact kernel and the standard deviation of the Gaussian.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gamformula.numerics.arrays import Floats


@dataclass(frozen=True)
class Kernel:
    """A symmetric probability density on the line.

    Attributes
    ----------
    name
        Its key in ``KERNELS``.
    profile
        D(u), for an array u of either sign.
    support
        D(u) is zero for |u| beyond this; infinite for the Gaussian.
    variance
        The integral of u^2 D(u).
    polynomial
        The coefficients of D(u) / D(0) in |u|, within the support; none for the Gaussian.
    """

    name: str
    profile: Callable[[Floats], Floats]
    support: float
    variance: float
    polynomial: tuple[float, ...]


def _epanechnikov(u: Floats) -> Floats:
    inside = np.minimum(np.abs(u), 1.0)
    return np.asarray(0.75 * (1.0 - inside * inside))


def _tricube(u: Floats) -> Floats:
    # In place, because every loess fit spends much of its time here.
    inside = np.abs(u).clip(0.0, 1.0)
    rest = inside * inside
    rest *= inside
    rest -= 1.0
    weights = rest * rest
    weights *= rest
    weights *= -70 / 81
    return np.asarray(weights)


def _gaussian(u: Floats) -> Floats:
    inside = np.minimum(np.abs(u), 40.0)  # D is zero there already, and the square cannot overflow
    return np.asarray(np.exp(-0.5 * inside * inside) / math.sqrt(2 * math.pi))


def _uniform(u: Floats) -> Floats:
    return np.asarray(0.5 * (np.abs(u) <= 1.0))  # closed, so that the k-th neighbour counts


KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("epanechnikov", _epanechnikov, 1.0, 1 / 5, (1, 0, -1)),
        Kernel("tricube", _tricube, 1.0, 35 / 243, (1, 0, 0, -3, 0, 0, 3, 0, 0, -1)),
        Kernel("gaussian", _gaussian, math.inf, 1.0, ()),
        Kernel("uniform", _uniform, 1.0, 1 / 3, (1,)),
    )
}
