"""Likelihood ratios for small samples of a skewed response.

The calibrated tests linearise the likelihood at the fit. That fails where skewed rows have high
leverage, and there the two nested regressions are fitted as the family's own models instead.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from scipy import linalg

from gamformula.engine.additive.irls import irls
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.problem import Control, Problem
from gamformula.families.likelihood import Likelihood, Point
from gamformula.inference.distributions import ratio
from gamformula.numerics.arrays import Floats

# The mean over the df of leverage times squared skewness, above which the linear test is too
# liberal.
_TOO_SKEWED = 0.3
_MOST_ROWS = 3_000
_CONTROL = Control(tolerance=1e-3, max_iterations=40, holds_family=True)


def is_too_skewed(point: Point, scale: float, hat: Callable[[], Floats]) -> bool:
    """Tell whether a fit's linearised tests would reject too often, given its ``hat`` values."""
    data, mu = point.likelihood, point.mu
    if not data.family.deviance_share or len(mu) > _MOST_ROWS:
        return False
    leverages = hat()
    # An exponential family has the skewness V'(mu) sqrt(scale / (weight V(mu))).
    slopes = (data.family.variance(1.001 * mu) - data.family.variance(mu)) / (0.001 * mu)
    squares = slopes**2 * scale / (data.weights * data.family.variance(mu))
    return bool(squares @ leverages**2 > _TOO_SKEWED * leverages.sum())


@dataclass(frozen=True, eq=False)
class Refits:
    """The models whose predictors are combinations of these orthonormal ``columns``."""

    likelihood: Likelihood
    offset: Floats
    columns: Floats

    def without(self, contrasts: Floats) -> Point:
        """Fit the model in which the ``contrasts`` of the columns' coefficients are zero."""
        if not len(contrasts):
            return self._whole
        return self._fit(self.columns @ linalg.null_space(contrasts))

    @cached_property
    def _whole(self) -> Point:
        return self._fit(self.columns)

    def _fit(self, columns: Floats) -> Point:
        parametric = Parametric.of([columns], self.likelihood.weights)
        return irls(Problem(self.likelihood, self.offset, parametric, []), _CONTROL).point

    @cached_property
    def noise(self) -> tuple[float, float]:
        """The scale and its df. Here Pearson's estimate is too small, and the deviance's large."""
        data, point = self.likelihood, self._whole
        df, share = len(data.y) - self.columns.shape[1], data.family.deviance_share
        pearson = float(data.weights @ ((data.y - point.mu) ** 2 / data.family.variance(point.mu)))
        return float(ratio(share * point.deviance + (1 - share) * pearson, df)), df
