"""The one rule for when two values of a predictor are the same."""

import numpy as np

from gamformula.numerics.arrays import Bools, Floats

TIE_SHARE = 1e-9


def starts_group(ordered: Floats) -> Bools:
    """Mark the sorted values that do not tie with the one before.

    Values tie when they are closer than ``TIE_SHARE`` of the spread. The spread is the range
    without the outer 5% on each side, so that a far outlier does not merge the rest; if the
    middle is itself one tie, as with a predictor that is nearly all zeros, it is the whole range.
    """
    trim = max(len(ordered) // 20, int(len(ordered) > 4))
    whole, middle = ordered[-1] - ordered[0], ordered[-1 - trim] - ordered[trim]
    gaps = ordered[1:] - ordered[:-1]
    spread = middle
    if middle <= TIE_SHARE * whole and np.count_nonzero(gaps > TIE_SHARE * whole) > max(
        trim // 2, 2
    ):
        spread = whole
    first = np.ones(len(ordered), dtype=bool)
    np.greater(gaps, TIE_SHARE * spread, out=first[1:])
    return first


def distinct_values(x: Floats) -> Floats:
    """Return the smallest value of each group of ties, in order."""
    ordered = np.sort(x)
    return ordered[starts_group(ordered)]
