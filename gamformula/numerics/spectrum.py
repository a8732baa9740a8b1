"""Find at which frequencies residuals still have pattern, in one pass over the rows."""

import numpy as np

from gamformula.numerics.arrays import Floats

# By the number of variables, the bins along each. Half as many frequencies are examined.
_BINS = {1: 256, 2: 64, 3: 24, 4: 12}
#: An excess of this many standard deviations is pattern rather than chance.
PLAIN = 4.0


def binned_scores(places: Floats, scores: Floats) -> Floats:
    """Return the sums of the scores and of their squares on a grid. Those of other rows add.

    ``places`` has a column for each variable, from 0 to 1.
    """
    count = places.shape[1]
    bins = _BINS[count]
    cells = np.ravel_multi_index(
        tuple((places * bins).astype(np.intp).T), (bins,) * count, mode="clip"
    )
    sums = [np.bincount(cells, each, bins**count) for each in (scores, scores**2)]
    return np.array(sums, dtype=float).reshape(2, *(bins,) * count)


def excess_power(binned: Floats) -> Floats:
    """Return z^2 - 1 for each product of cosines, where z standardises its sum with the scores.

    Entry [a, b] is for cos(a pi x) cos(b pi z). With noise alone, the entries have mean 0 and
    variance 2.
    """
    (sums, variances), count, bins = binned, binned.ndim - 1, binned.shape[1]
    cosines = np.cos(np.pi * np.outer(np.arange(bins) + 0.5, np.arange(bins // 2)) / bins)
    for _ in range(count):
        sums = np.tensordot(sums, cosines, (0, 0))
        variances = np.tensordot(variances, cosines**2, (0, 0))
    return np.asarray(sums**2 / np.maximum(variances, 1e-300) - 1)


def evidence(excess: Floats, counted: Floats) -> Floats:
    """Return, in standard deviations, the ``counted`` excess in the box up to each entry."""
    excess = excess * counted
    for axis in range(excess.ndim):
        excess, counted = excess.cumsum(axis), counted.cumsum(axis)
    # A sum of few squares is skewed, so it is taken to vary a little more.
    return np.asarray(excess / np.sqrt(2 * counted + 2))
