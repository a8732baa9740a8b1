"""What the mean and the scale of a penalised fit each lose because the other is estimated.

A restricted likelihood lowers the score of a scale by half the mean's leverage h, times the gain of
the mean's log information in that scale.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gamformula.numerics.arrays import Floats

_MOST = 0.99
# Leverages are found anew once their guide has changed by this share.
_STALE = 0.03


@dataclass(frozen=True, eq=False)
class Leverage:
    """The ``values`` of the mean's terms but its random effects, at its working ``weights``.

    The ``guide`` is each row's share of the weights times the df, as when they were found.
    """

    values: Floats
    guide: Floats
    weights: Floats | None = None

    @property
    def left(self) -> Floats:
        """The share of its variance that each residual has, and of the scale's curvature."""
        return np.asarray(1 - np.minimum(self.values, _MOST))

    def at(self, weights: Floats) -> "Leverage":
        """Move it with the weights: the odds of a row that stands alone follow its own weight.

        Otherwise the scale of such a row would gain from falling without end.
        """
        values = self.values
        if self.weights is not None:
            odds = values * (weights / self.weights) ** values
            values = odds / (odds + 1 - values)
        return Leverage(values, self.guide, weights.copy())

    def renewed(self, guide: Floats, exact: Callable[[], Floats] | None) -> "Leverage":
        """Return it up to date: itself if it is so. Without ``exact`` values, the guide serves."""
        if exact is None:
            return replace(self, values=np.minimum(guide, _MOST), guide=0 * guide)
        if self.values @ np.abs(self.guide / guide - 1) < _STALE * self.values.sum():
            return self
        return replace(self, values=np.clip(exact(), 0.0, 1 - 1e-9), guide=guide)

    def kept_by_scale(self, of_groups: Floats | float) -> Floats:
        """Return the share (1 - h)^2 of a scale's information, given the random effects' h.

        It leaves out what rows say together, and so errs on the safe side.
        """
        return np.asarray((1 - np.minimum(self.values + of_groups, _MOST)) ** 2)


def kept_by_mean(variances: Floats) -> Floats:
    """Return the share of its information that a mean keeps, given those of its log weights.

    Estimated weights both add to its variance and hide some of it, each by about that much.
    """
    return np.asarray(1 / (1 + 2 * np.minimum(variances, 1)))
