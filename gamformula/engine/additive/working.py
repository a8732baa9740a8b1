"""The working weights of local scoring, with all that is prepared for them."""

from collections.abc import Sequence

import numpy as np

from gamformula.engine.additive.parametric import Parametric
from gamformula.numerics.arrays import Floats
from gamformula.numerics.smoother import Smoother, Weighted

# Among sweeps, a factor of X'WX that is this far out of date slows nothing and changes no solution.
_STALE = 3e-3


class WorkingModel:
    """The weights, the smoothers under them, and the Cholesky ``factor`` of X'WX.

    Smoothers are costly to prepare, so weights that move by under ``negligible`` stay as they are.
    """

    weights: Floats
    factor: Floats

    def __init__(
        self, parametric: Parametric, sources: Sequence[Smoother], negligible: float
    ) -> None:
        self.parametric, self._sources, self._negligible = parametric, sources, negligible
        self.smoothers: list[Weighted] = []
        self._staleness = 0.0
        #: Whether sweeps alone have proved too slow for this model.
        self.is_stiff = False
        #: Coefficients of the smoothers that the next backfit had better start from.
        self.guess: list[Floats] | None = None

    def resume(self, weights: Floats, smoothers: list[Weighted]) -> None:
        """Take up smoothers that were prepared for ``weights``."""
        self.weights, self.smoothers = weights, smoothers
        self.factor = self.parametric.factor(weights)

    def update(self, residuals: Floats, weights: Floats) -> Floats:
        """Take up new weights, and return the residuals that have the same score under its own."""
        change = np.inf
        if self.smoothers:
            with np.errstate(all="ignore"):
                ratios = weights / self.weights
            change = max(ratios.max() - 1, 1 - ratios.min())
            if change < self._negligible:
                return np.multiply(residuals, ratios, out=ratios)
        previous: Sequence[Weighted | None] = self.smoothers or [None] * len(self._sources)
        self.weights, self._staleness = weights, self._staleness + change
        self.smoothers = [
            source.weighted(weights, last)
            for source, last in zip(self._sources, previous, strict=True)
        ]
        if not self._staleness < _STALE:
            self.factor, self._staleness = self.parametric.factor(weights), 0.0
        return residuals
