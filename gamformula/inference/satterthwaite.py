"""The df of an estimate whose variance rests partly on a few groups, by Satterthwaite's rule.

An estimate is a weighted sum of the rows. The share of its variance that passes through the means
of a grouping's levels is known only as well as those levels tell it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gamformula.engine.additive.gram import Gram
from gamformula.inference.distributions import ratio
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.groups import WeightedGroups


@dataclass(frozen=True, eq=False)
class Grouping:
    """Random effects in a system.

    Attributes
    ----------
    columns
        Those of its modes; none if it is absorbed.
    information
        Of each mode, whose penalty is 1.
    df
        The levels, less what the other terms take from them.
    inflation
        The factor by which maximum likelihood understates the variance of the levels' means.
    """

    columns: Ints
    information: Floats
    df: float
    inflation: float

    @classmethod
    def of(cls, groups: WeightedGroups, columns: Ints) -> "Grouping":
        """Describe a fitted grouping."""
        information, levels = groups.information_by_mode, groups.source.levels
        df = float(np.clip(levels * groups.df / (information / (1 + information)).sum(), 1, levels))
        return cls(columns, information, df, 1.0 if groups.is_restricted else levels / df)

    def through_levels(self, gram: Gram, pulls: Floats) -> Floats:
        """Return F, such that F'F is the covariance that passes through the levels.

        ``pulls`` are the covariances of the system's columns with the estimates.
        """
        own = self.information
        if len(self.columns):
            return np.asarray(
                np.sqrt(ratio(1 + own, np.where(own, own, np.inf)))[:, None] * pulls[self.columns]
            )
        return np.asarray(
            (gram.lean_cross @ pulls) / np.sqrt(np.where(own, own * (1 + own), np.inf))[:, None]
        )


def reference(
    shares: Sequence[tuple[ArrayLike, float, float]], residual_df: float
) -> tuple[Any, Any]:
    """Return the df of estimates, and the factor to apply to their variances.

    ``shares`` has, for each grouping, its share in each variance, its df and its inflation.
    """
    if not shares or not residual_df > 0:
        return residual_df, 1.0
    left: Any = 1.0
    spread, factor = 1e-12, 1.0
    # What passes through an outer grouping passes through an inner one too, and counts once.
    for share, df, inflation in sorted(shares, key=lambda each: each[1]):
        own = np.clip(np.nan_to_num(share), 0, left)
        left, spread, factor = left - own, spread + own**2 / df, factor + own * (inflation - 1)
    return np.clip(1 / (spread + left**2 / residual_df), 1, residual_df), factor
