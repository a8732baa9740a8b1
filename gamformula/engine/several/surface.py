"""The log-likelihood that the steps climb: held within bounds, and averaged over random effects.

Averaging over the normal posterior of the random effects makes the working regression that of their
Gaussian variational approximation. It is exact for a normal response.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from gamformula.engine.several.stacking import Places, lower_roots
from gamformula.families.likelihood import Likelihood
from gamformula.families.several.base import Derivatives, Several
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.groups import Groups
from gamformula.numerics.quadratic import QuadraticForm

_NEAR = 4.0


@dataclass(frozen=True, eq=False)
class Surface:
    """A likelihood of several predictors.

    Attributes
    ----------
    bounds
        K x 2 values of the predictors, beyond which it is flat.
    spread
        The K x K x n covariance that random effects leave in the predictors, if there are any.
    nodes
        Shifts of the predictors that stand for that spread, each with its chance.
    """

    family: Several
    data: Likelihood
    bounds: Floats
    spread: Floats | None = None
    nodes: tuple[tuple[float, Floats | float], ...] = ((1.0, 0.0),)

    def clipped(self, etas: Floats) -> Floats:
        """Return the predictors within their bounds."""
        return np.asarray(np.clip(etas, self.bounds[:, :1], self.bounds[:, 1:]))

    def is_tied(self, etas: Floats) -> Bools:
        """Mark the values that are far enough from their bounds to bear on the other predictors."""
        return np.asarray((etas > self.bounds[:, :1] + _NEAR) & (etas < self.bounds[:, 1:] - _NEAR))

    def collapsed(self, etas: Floats) -> Bools:
        """Mark the rows whose spread has fallen to nothing, so that the surface has no peak."""
        return self.family.collapsed(self.data, etas, self.bounds)

    def _moved(self, etas: Floats, shift: Floats | float) -> Floats:
        moved = self.clipped(etas + shift)
        if isinstance(shift, np.ndarray):  # beyond the edge of a link, the centre stands in
            moved[0] = np.where(self.family.is_possible(moved[0]), moved[0], etas[0])
        return moved

    def value(self, etas: Floats) -> float:
        """Return the log-likelihood, which is minus infinity if some row has no distribution."""
        if not self.family.is_possible(etas[0]).all():
            return -np.inf
        with np.errstate(all="ignore"):
            total = sum(
                chance * self.family.log_densities(self.data, self._moved(etas, shift)).sum()
                for chance, shift in self.nodes
            )
        return float(total) if np.isfinite(total) else -np.inf

    def derivatives(self, etas: Floats) -> Derivatives:
        """Return its derivatives. A predictor that is at a bound has no score."""
        score, information = np.zeros_like(etas), np.zeros((len(etas), *etas.shape))
        for chance, shift in self.nodes:
            own = self.family.derivatives(self.data, self._moved(etas, shift))
            score += chance * own.score
            information += chance * own.information
        diagonal = np.einsum("kkn->kn", information)
        kept = np.maximum(diagonal, 1e-18 * diagonal.max(axis=1, keepdims=True) + 1e-200)
        if not (is_tied := self.is_tied(etas)).all():
            score *= self.clipped(etas) == etas
            information *= is_tied * is_tied[:, None]
        diagonal[:] = kept
        return Derivatives(score, information)

    def gains(self, etas: Floats) -> Floats:
        """Return the derivatives of the log of the first predictor's information."""
        clipped = self.clipped(etas)
        return np.asarray(self.family.gains(clipped) * (clipped == etas))

    def observed(self, etas: Floats) -> Floats:
        """Return minus the derivatives of each row's score, by central differences."""
        information = self.derivatives(etas).information
        observed = np.empty_like(information)
        for at, unit in enumerate(np.eye(len(etas))[:, :, None]):
            # Only the first predictor has units. A constant must move alike in every row.
            step = 1e-4 * (
                np.median(information[0, 0]) ** -0.5 if self.family.single and not at else 1
            )
            below, above = (self.derivatives(etas + side * step * unit).score for side in (-1, 1))
            observed[at] = (below - above) / (2 * step)
        is_tied = self.is_tied(etas)
        observed = (observed + observed.transpose(1, 0, 2)) / 2
        return np.where(is_tied * is_tied[:, None], observed, information)

    def averaged(self, places: Places, posterior: QuadraticForm, kept: float) -> "Surface":
        """Return it averaged over the ``posterior`` of all the groupings, in their order.

        The share ``kept`` of the spread stays as it was.
        """
        positions, count = itertools.count(), len(places.predictors)
        rows = [
            {next(positions): each.basis for each in problem.smoothers if isinstance(each, Groups)}
            for problem in places.predictors
        ]
        live = [at for at in range(count) if rows[at]]
        spread = np.zeros((count, count, len(self.data.y)))
        for at in live:
            spread[at, at] = posterior.diagonal(rows[at])
        for a, b in itertools.combinations(live, 2):
            both = posterior.diagonal(rows[a] | rows[b])
            spread[a, b] = spread[b, a] = (both - spread[a, a] - spread[b, b]) / 2
        if self.spread is not None:
            spread += kept * (self.spread - spread)
        # These nodes have the normal's moments up to the third, or for few axes the fifth on each.
        square, lower = max(len(live), 3), lower_roots(spread)
        shifts = [side * np.sqrt(square) * lower[:, at] for at in live for side in (-1, 1)]
        nodes: list[tuple[float, Floats | float]] = [(0.5 / square, each) for each in shifts]
        nodes += [(1 - len(live) / square, 0.0)] * (len(live) < square)
        return replace(self, spread=spread, nodes=tuple(nodes))
