"""Quantiles of many distribution functions at once, by guarded secant steps."""

from collections.abc import Callable

import numpy as np
from scipy import special

from gamformula.numerics.arrays import Floats

_MOST_STEPS = 200
_CLOSE = 1e-12
_TAILS = 1e-300, 1 - 2e-16


def first_reaching(
    cdf: Callable[[Floats], Floats],
    probability: float,
    start: Floats,
    spread: Floats | float,
    limits: tuple[float, Floats | float],
    whole: bool,
) -> Floats:
    """Return each row's least x within the ``limits`` at which ``cdf`` reaches ``probability``.

    The steps are on the scale of normal scores, where most distributions are nearly straight. The
    first takes the standard deviation to be ``spread``. If x is ``whole``, only whole numbers are
    tried. Rows that are finished, or whose ``start`` is NaN, are passed to ``cdf`` as NaN.
    """
    target = special.ndtri(probability)
    x = np.clip(np.rint(start) if whole else start, *limits)
    found, last, last_miss = np.full((3, len(x)), np.nan)
    below, above, step, earlier = np.full((4, len(x)), [[-np.inf], [np.inf], [np.inf], [np.inf]])
    for _ in range(_MOST_STEPS):
        shares = cdf(x)
        miss = special.ndtri(np.clip(shares, *_TAILS)) - target
        is_reached = shares >= probability
        below, above = np.where(is_reached, below, x), np.where(is_reached, x, above)
        gap = np.maximum(1.0 if whole else _CLOSE, 1e-14 * np.abs(x))
        is_narrow = (above - below <= gap) | (above == limits[0])
        is_here = (below == limits[1]) | (not whole) & (np.abs(miss) < _CLOSE)
        found = np.where(is_here, x, np.where(is_narrow & ~np.isnan(x), above, found))
        x = np.where(np.isnan(found) & ~np.isnan(shares), x, np.nan)
        if np.isnan(x).all():
            break
        with np.errstate(divide="ignore", invalid="ignore"):
            secant = (x - last) / (miss - last_miss)
            # Where the function is flat, the steps grow until they leave that stretch.
            spread = np.where(
                np.isnan(last), spread, np.fmin(np.where(secant > 0, secant, np.inf), 4 * spread)
            )
            move = np.maximum(np.minimum(np.abs(miss), 8) * spread, gap)
            new = np.where(is_reached, x - move, x + move)
            is_slow = (new <= below) | (new >= above) | (move > earlier / 2)
            # Counts can be hundreds of digits apart, which plain halving would be slow to close.
            is_vast = whole & (above > 1e3 * (below + 1))
            middle = np.where(is_vast, np.sqrt(below + 1) * np.sqrt(above), (below + above) / 2)
            new = np.where(is_slow & (above - below < np.inf), middle, new)
        new = np.clip(np.rint(new), below + 1, above - 1) if whole else new
        last, last_miss, x = x, miss, np.clip(new, *limits)
        earlier, step = step, np.abs(x - last)
    return np.asarray(found)
