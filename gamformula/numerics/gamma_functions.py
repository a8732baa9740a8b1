"""Relatives of the gamma function that scipy gives too slowly, or without their digits."""

import numpy as np
from scipy import special

from gamformula.numerics.arrays import Floats

_STIRLING = 30.0


def log_rising(count: Floats, step: Floats | float) -> Floats:
    """Return the log of 1 (1 + step) (1 + 2 step) ..., with ``count`` factors, whole or not."""
    if isinstance(step, np.ndarray):
        return np.where(step * _STIRLING > 1, _by_gamma(count, step), _by_series(count, step))
    if step == 0:
        return np.zeros(np.shape(count))
    return (_by_gamma if step * _STIRLING > 1 else _by_series)(count, step)


def _by_gamma(count: Floats, step: Floats | float) -> Floats:
    base = 1 / step
    return np.asarray(special.gammaln(count + base) - special.gammaln(base) + count * np.log(step))


def _by_series(count: Floats, step: Floats | float) -> Floats:
    base = 1 / step
    rest = _stirling(count + base) - _stirling(np.asarray(base))
    return np.asarray((count + base - 0.5) * np.log1p(count * step) - count + rest)


def _stirling(x: Floats) -> Floats:
    """Return what Stirling's formula leaves of log Gamma(x)."""
    square = 1 / (x * x)
    return np.asarray((1 / 12 - square * (1 / 360 - square / 1260)) / x)


def trigamma(x: Floats) -> Floats:
    """Return the second derivative of log Gamma to eight digits, for positive x."""
    far = 1 / (x + 4)
    square = far * far
    total = far * (
        1 + far / 2 + square * (1 / 6 - square * (1 / 30 - square * (1 / 42 - square / 30)))
    )
    for shift in range(4):
        total += 1 / np.square(x + shift)
    return np.asarray(total)
