"""Long strides for Fisher scoring that creeps, by the method of parallel tangents.

The expected information can be thousands of times the curvature: where every row is an outlier, or
where a predictor runs off to a limit. Steps then zigzag down a valley, and two of them together
point along it. A search on that line finds how far to go.
"""

from typing import NamedTuple

import numpy as np

from gamformula.engine.additive.backfitting import Estimate
from gamformula.engine.several.surface import Surface
from gamformula.numerics.arrays import Floats

_LENGTHS = 0.25 * 2.0 ** np.arange(14)


class Place(NamedTuple):
    """An estimate with its predictors, and the ``slope`` in those of half its penalty.

    At the end of a backfit, that slope is the score that the working regression has left.
    """

    estimate: Estimate
    etas: Floats
    slope: Floats

    def towards(self, other: "Place", share: float) -> "Place":
        """Return the place that lies a ``share`` of the way to ``other``."""
        return Place(
            self.estimate.towards(other.estimate, share),
            self.etas + share * (other.etas - self.etas),
            self.slope + share * (other.slope - self.slope),
        )


class Strides:
    """Remembers where the last two steps began."""

    def __init__(self) -> None:
        self._places: list[Place] = []

    def after(self, reached: Place, share: float, surface: Surface) -> Place:
        """Return where to go on from, after a ``share`` of a step.

        The slope of the place that it ``reached`` is that at the end of the whole step.
        """
        if self._places:
            last = self._places[-1].slope
            reached = reached._replace(slope=last + share * (reached.slope - last))
        if len(self._places) == 2:
            reached = reached.towards(self._places[0], -_length(self._places[0], reached, surface))
        self._places = [*self._places[-1:], reached]
        return reached


def _length(start: Place, end: Place, surface: Surface) -> float:
    """Return how many more times to go the way from ``start`` to ``end``.

    The penalty is quadratic, so its slopes at both ends give it on the whole line.
    """
    way = end.etas - start.etas
    slope = float(np.vdot(way, end.slope))
    bend = max(slope - float(np.vdot(way, start.slope)), 0.0)
    before = surface.value(end.etas)
    best, most = 0.0, 1e-13 * abs(before)
    for length in _LENGTHS:
        rise = surface.value(end.etas + length * way) - before
        gain = rise - length * (slope + length * bend / 2)
        # The penalty changes with each choice of smoothness, and cannot vouch for a worse fit.
        if not (gain > most and rise > -0.5):
            break
        best, most = float(length), gain
    return best
