"""The one rule for when two values of a predictor are the same."""

import numpy as np

from gamformula.numerics.arrays import Bools, Floats, Ints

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


def arrange(x: Floats, merge: bool) -> tuple[Floats, Ints]:
    """Make near ties exact, and sort the points by their first predictor.

    Returns the points, and the position among them of each column of ``x``. With ``merge``, which
    is for one predictor, each group of ties becomes one point.
    """
    order, ordered, first = _sort(x[0])
    positions = np.empty_like(order)
    if merge:
        positions[order] = first.cumsum() - 1
        return ordered[first][None], positions
    positions[order] = np.arange(len(order))
    points = np.empty(x.shape)
    points[0] = _exact_ties(ordered, first)
    for values, row in zip(x[1:], points[1:], strict=True):
        order, ordered, first = _sort(values)
        row[positions.take(order)] = _exact_ties(ordered, first)
    return points, positions


def _sort(values: Floats) -> tuple[Ints, Floats, Bools]:
    order = np.argsort(values)
    return order, (ordered := values.take(order)), starts_group(ordered)


def _exact_ties(ordered: Floats, first: Bools) -> Floats:
    """Let the largest stand for its group, which a cut at that value then leaves on one side."""
    if first.all():
        return ordered
    return np.asarray(ordered[np.append(first[1:], True)].take(first.cumsum() - 1))
