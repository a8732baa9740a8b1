"""How much more than their family says the counts of a fit vary.

Noise on the scale of the link gives a count the variance of its family times a + b m, where m is
that variance itself. The negative binomial and the beta-binomial are of nearly this form.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamformula.families.likelihood import Point
from gamformula.numerics.arrays import Floats
from gamformula.numerics.groups import is_random
from gamformula.numerics.smoother import Weighted

# Dispersion is allowed for once it is this many standard errors above that of the family.
_EVIDENT = 2.0


@dataclass(frozen=True, eq=False)
class Overdispersion:
    """Each row's variance over that of its family, and the ``evidence`` in standard errors.

    The ``factors`` are a + b m, and ``line`` holds a and b.
    """

    factors: Floats
    evidence: float
    line: tuple[float, float]

    def scale(self, working_weights: Floats) -> float:
        """Return the dispersion that gives a weighted mean of the rows its true variance."""
        return float(working_weights @ self.factors / working_weights.sum())


def excess_of(point: Point, rank: int, smoothers: Sequence[Weighted]) -> Overdispersion | None:
    """Estimate the excess variance at a fit with ``rank`` parametric columns, if any is evident.

    With an estimated scale, only a dispersion that grows with the counts is an excess.
    """
    likelihood, family = point.likelihood, point.likelihood.family
    sizes, share = likelihood.count_sizes, unfitted_share(len(point.eta), rank, smoothers)
    if sizes is None or not share:
        return None
    variance = family.variance(point.mu)
    squares = sizes * (likelihood.y - point.mu) ** 2 / variance
    return excess_among(sizes * variance, squares, 1.0, share, family.known_scale)


def unfitted_share(rows: int, rank: int, smoothers: Sequence[Weighted]) -> float:
    """Return the share of the df that are left to show an excess, or zero if none can be shown."""
    share = 1 - (rank + sum(each.df for each in smoothers)) / rows
    # Random effects for nearly every row are themselves the model of the excess.
    is_modelled = any(is_random(each) and each.source.levels > rows / 2 for each in smoothers)
    return 0.0 if share * rows < 3 or is_modelled else share


def excess_among(
    m: Floats, squares: Floats, counts: Floats | float, share: float, known_scale: bool
) -> Overdispersion | None:
    """Do as ``excess_of``, given m and the mean squared Pearson residual of ``counts`` rows."""
    # A squared residual has the variance 2 + 1 / m, so small counts say little.
    squares, trust = squares / share, counts * m / (1 + 2 * m)
    level = float(trust @ squares / trust.sum())
    evidence = (level - 1) * np.sqrt(trust.sum() * share)
    if level <= 0 or (known_scale and evidence < _EVIDENT):
        return None
    factors = np.full(len(m), level)
    for _ in range(4):
        weights = trust * (level / factors) ** 2
        mean, centre = (float(weights @ each / weights.sum()) for each in (squares, m))
        information = float(weights @ (m - centre) ** 2) + 1e-12 * centre**2 * weights.sum()
        slope = float(weights @ ((m - centre) * squares)) / information
        least = min(1.0, mean) if known_scale else mean / 10
        slope = min(max(slope, 0.0), (mean - least) / centre)
        factors = mean + slope * (m - centre)
    if not known_scale:
        evidence = slope * np.sqrt(information) / level
    line = mean - slope * centre, slope
    return Overdispersion(factors, float(evidence), line) if evidence >= _EVIDENT else None
