"""The overdispersion of counts, from sums over rows that have about the same variance."""

from collections.abc import Sequence

import numpy as np

from gamformula.engine.additive.dispersion import Overdispersion, excess_among, unfitted_share
from gamformula.families.base import Family
from gamformula.families.likelihood import Point
from gamformula.numerics.arrays import Floats
from gamformula.numerics.smoother import Weighted

# Variances share a bin within an eighth of a doubling, from 2^-32 to 2^32.
_PER_DOUBLING, _BINS = 8, 512


def variances(point: Point) -> tuple[Floats, Floats]:
    """Return what turns each response into a count, and the variance of that count."""
    data = point.likelihood
    # A block may have only all-or-nothing shares, though they are of several trials.
    sizes = data.trials if data.count_sizes is None else data.count_sizes
    return sizes, sizes * data.family.variance(point.mu)


def tally(point: Point, weights: Floats) -> Floats:
    """Return by bin the rows, and the sums of variances, squared residuals and ``weights``."""
    sizes, m = variances(point)
    squares = (sizes * (point.likelihood.y - point.mu)) ** 2 / m
    bins = np.clip(_PER_DOUBLING * np.log2(m) + _BINS // 2, 0, _BINS - 1).astype(np.intp)
    return np.array([np.bincount(bins, each, _BINS) for each in (None, m, squares, weights)], float)


def excess_in(
    sums: Floats | None, family: Family, rank: int, smoothers: Sequence[Weighted]
) -> tuple[Overdispersion, Floats] | None:
    """Return any excess that the ``tally`` of all the rows shows, and the weight of each bin."""
    if sums is None or not (share := unfitted_share(round(sums[0].sum()), rank, smoothers)):
        return None
    counts, m, squares, weights = sums[:, sums[0] > 0]
    found = excess_among(m / counts, squares / counts, counts, share, family.known_scale)
    return (found, weights) if found else None
