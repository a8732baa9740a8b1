"""One random effect for each level, integrated out by Gauss and Hermite's rule about its mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from gamformula.families.likelihood import Point
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.groups import WeightedGroups

# Fewer nodes are needed as the groups grow and their posteriors become normal.
_NODES = {10: 21, 50: 9, np.inf: 5}


@dataclass(frozen=True, eq=False)
class Quadrature:
    """The ``effects`` at nodes x levels, and the ``logs`` of their weights under the prior.

    ``prior`` is the variance of the effects at unit ``scale``. A row adds z times the effect of its
    code to the rest of its linear predictor.
    """

    effects: Floats
    logs: Floats
    prior: float
    scale: float

    @classmethod
    def around(cls, modes: Floats, groups: WeightedGroups, scale: float, rows: int) -> "Quadrature":
        """Place the nodes by each level's mode and information."""
        prior = float(groups.root[0, 0] ** 2)
        count = next(count for size, count in _NODES.items() if rows / len(modes) <= size)
        nodes, masses = np.polynomial.hermite_e.hermegauss(count)
        spread = np.sqrt(scale / (groups.totals.ravel() + 1 / prior))
        effects = modes + np.outer(nodes, spread)
        logs = (np.log(masses) + nodes**2 / 2)[:, None] - effects**2 / (2 * prior * scale)
        return cls(
            effects, logs + np.log(spread / np.sqrt(2 * np.pi * prior * scale)), prior, scale
        )

    def points(
        self, mode: Point, rest: Floats, codes: Ints, z: Floats
    ) -> tuple[list[Point], Floats]:
        """Return the likelihood of some rows at each node, and their deviance by node and level."""
        data, points, losses = mode.likelihood, [], np.zeros(self.effects.shape)
        for effects, loss in zip(self.effects, losses, strict=True):
            point = data.at(rest + z * effects[codes])
            if not point.is_valid:
                # Beyond a link's edge there is no likelihood, and the mode stands in at no weight.
                inside = data.family.is_possible(point.eta)
                point = data.at(np.where(inside, point.eta, mode.eta))
                loss[codes[~inside]] = np.inf
            loss += np.bincount(codes, point.row_deviances, len(loss))
            points.append(point)
        return points, losses

    def posterior(self, losses: Floats) -> "Posterior":
        """Weigh the nodes, given the deviance of all the rows by node and level."""
        logs = self.logs - losses / (2 * self.scale)
        totals = special.logsumexp(logs, axis=0)
        return Posterior(self, np.exp(logs - totals), -2 * float(totals.sum()))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The ``chances`` of the nodes, and the ``cost``: minus twice the log of the integral."""

    rule: Quadrature
    chances: Floats
    cost: float

    @cached_property
    def mean(self) -> Floats:
        """Each level's mean effect."""
        return np.asarray(np.vecdot(self.chances.T, self.rule.effects.T))

    def regression(
        self, points: Sequence[Point], rest: Floats, codes: Ints, z: Floats
    ) -> tuple[Floats, Floats]:
        """Return the working response and weights whose score is the mean over the nodes."""
        score, weights = np.zeros((2, len(z)))
        for point, chance in zip(points, self.chances, strict=True):
            residuals, information = point.working()
            information = information * chance[codes]
            weights += information
            score += information * residuals
        return rest + z * self.mean[codes] + score / weights, weights

    def tilt(self, information: Floats) -> Floats:
        """Return the tilt of that regression, given each level's information in it."""
        rule = self.rule
        variance = np.vecdot(self.chances.T, (rule.effects - self.mean).T ** 2) / rule.scale
        return np.array([[(1 / (information + 1 / rule.prior) - variance).sum() / rule.prior**2]])
