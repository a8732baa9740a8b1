"""The marginal likelihood of a non-Gaussian response, with its random effects integrated out.

One random intercept is integrated by adaptive quadrature, and anything else by Laplace's method.
Either way the result is a working regression with the usual weights, whose response is adjusted so
that its equations are those of the marginal likelihood.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from gamformula.engine.additive.elimination import Elimination
from gamformula.engine.additive.gram import Columns, DenseBlock, cross_products, widest_sparse
from gamformula.families.likelihood import Likelihood
from gamformula.numerics.arrays import Floats
from gamformula.numerics.groups import WeightedGroups

_NOTHING = np.zeros(0)
# Quadrature needs fewer nodes as the groups grow and their posteriors become normal.
_NODES = {10: 21, 50: 9, np.inf: 5}


@dataclass(frozen=True, eq=False)
class Integrated:
    """The marginal likelihood at one value of the other terms.

    Attributes
    ----------
    response, weights
        The working regression, whose response includes the offset.
    tilts
        For each grouping, what that regression's derivative in Sigma lacks of the true one.
    cost
        Minus twice the log of the integral, less that of the likelihood at the modes.
    predictors, chances
        Nodes x rows: values of each row's eta, and their posterior probabilities.
    """

    response: Floats
    weights: Floats
    tilts: tuple[Floats, ...]
    cost: float
    predictors: Floats
    chances: Floats


class Modes:
    """The likeliest random ``effects``, given the ``rest`` of the linear predictor."""

    def __init__(
        self,
        likelihood: Likelihood,
        rest: Floats,
        groups: Mapping[int, WeightedGroups],
        effects: Mapping[int, Floats],
        scale: float,
    ) -> None:
        self.rest, self.groups, self.effects, self.scale = rest, dict(groups), dict(effects), scale
        self.point = likelihood.at(self._predictor(self.effects))
        if self.point.deviance == np.inf:
            self.effects, self.point = {at: 0 * b for at, b in effects.items()}, likelihood.at(rest)
        for _ in range(50 * (self.point.deviance < np.inf)):
            self.residuals, self.weights = self.point.working()
            self.groups = {at: g.source.weighted(self.weights, g) for at, g in self.groups.items()}
            self._elimination, wanted = self._regress(self.point.eta - rest + self.residuals)
            move = self._predictor(wanted) - self.point.eta
            if self.weights @ move**2 < 1e-10 * scale or not self._step(wanted, move):
                break

    def _predictor(self, effects: Mapping[int, Floats]) -> Floats:
        return self.rest + sum(self.groups[at].source.basis.dot(b) for at, b in effects.items())

    def _penalty(self, effects: Mapping[int, Floats]) -> float:
        return sum(self.groups[at].penalty(b) for at, b in effects.items())

    def _regress(self, response: Floats) -> tuple[Elimination, dict[int, Floats]]:
        blocks: list[Columns] = [each.source.basis.rows for each in self.groups.values()]
        gram = cross_products(
            [*blocks, DenseBlock.of(response[:, None])], self.weights, widest_sparse(blocks, 0)
        )
        elimination = Elimination(gram, dict(enumerate(self.groups.values())))
        return elimination, dict(
            zip(self.groups, elimination.effects(_NOTHING).values(), strict=True)
        )

    def _step(self, wanted: Mapping[int, Floats], move: Floats) -> bool:
        before = self.point.deviance + self._penalty(self.effects)
        for share in 0.5 ** np.arange(20):
            effects = {at: b + share * (wanted[at] - b) for at, b in self.effects.items()}
            point = self.point.likelihood.at(self.point.eta + share * move)
            if point.deviance + self._penalty(effects) <= before * (1 + 1e-13):
                self.point, self.effects = point, effects
                return True
        return False

    @cached_property
    def integrated(self) -> Integrated:
        """The marginal likelihood, by the better of the two methods that applies."""
        (first, *others), family = self.groups.values(), self.point.likelihood.family
        is_single = not others and len(first.root) == 1 and not family.is_least_squares
        return self._quadrature() if is_single else self.laplace()

    def laplace(self) -> Integrated:
        """Return Laplace's approximation, whose log determinant adds -v w' / 2 to a row's score."""
        point, rows = self.point, dict(enumerate(g.source.basis for g in self.groups.values()))
        variances = self.scale * self._elimination.form(None, {}).diagonal(rows)
        step = 1e-4 * np.sqrt(variances) + 1e-12 * np.abs(point.eta) + 1e-100
        up, down = (point.likelihood.at(point.eta + side).working()[1] for side in (step, -step))
        pull = -variances * (up - down) / (4 * step * self.weights)
        shifts, tilts = self._regress(pull)[1], []
        for at, each in self.groups.items():
            inverse = np.linalg.inv(each.root)
            scores = shifts[at].reshape(each.source.levels, -1) @ inverse.T @ inverse
            tilts.append(scores.T @ scores / self.scale)
        cost = self._penalty(self.effects) / self.scale + self._elimination.log_determinant
        mean, spread = point.eta + self._predictor(shifts) - self.rest, np.sqrt(variances)
        predictors = np.array([mean - spread, mean + spread])
        response = point.eta + self.residuals + pull
        return Integrated(
            response, self.weights, tuple(tilts), cost, predictors, np.full((2, 1), 0.5)
        )

    def _quadrature(self) -> Integrated:
        """Return the integral by Gauss and Hermite's rule. Its score is the posterior mean."""
        ((at, groups),), data = self.groups.items(), self.point.likelihood
        codes, z, levels = groups.source.codes, groups.source.values[:, 0], groups.source.levels
        prior = float(groups.root[0, 0] ** 2)
        count = next(count for size, count in _NODES.items() if len(z) / levels <= size)
        nodes, masses = np.polynomial.hermite_e.hermegauss(count)
        spread = np.sqrt(self.scale / (groups.totals.ravel() + 1 / prior))
        effects = self.effects[at] + np.outer(nodes, spread)
        logs = (np.log(masses) + nodes**2 / 2)[:, None] - effects**2 / (2 * prior * self.scale)
        predictors, points = self.rest + z * effects[:, codes], []
        for node, eta in enumerate(predictors):
            # Beyond the edge of a link there is no likelihood, and the mode stands in at no weight.
            point, inside = data.at(eta), None
            if not point.is_valid:
                inside = data.family.is_possible(eta)
                predictors[node] = np.where(inside, eta, self.point.eta)
                point = data.at(predictors[node])
                logs[node, codes[~inside]] = -np.inf
            logs[node] -= np.bincount(codes, point.row_deviances, levels) / (2 * self.scale)
            points.append(point)
        totals = special.logsumexp(logs, axis=0)
        chances, (score, weights) = np.exp(logs - totals), np.zeros((2, len(z)))
        for point, chance in zip(points, chances, strict=True):
            residuals, information = point.working()
            information = information * chance[codes]
            weights += information
            score += information * residuals
        mean = np.vecdot(chances.T, effects.T)
        variance = np.vecdot(chances.T, (effects - mean).T ** 2) / self.scale
        assumed = 1 / (np.bincount(codes, weights * z * z, levels) + 1 / prior)
        tilt = np.array([[(assumed - variance).sum() / prior**2]])
        integral = (totals + np.log(spread / np.sqrt(2 * np.pi * prior * self.scale))).sum()
        cost = -2 * float(integral) - self.point.deviance / self.scale
        response = self.rest + z * mean[codes] + score / weights
        return Integrated(response, weights, (tilt,), cost, predictors, chances[:, codes])

    def with_better_family(self, df: float) -> tuple[Likelihood, float]:
        """Return the likelihood after a step of EM in its family's parameters, and that move.

        ``df`` are those of the random effects, and stand in for the nodes where weights cannot.
        """
        data, family = self.point.likelihood, self.point.likelihood.family
        if not family.parameters:
            return data, 0.0
        y, eta, weights = data.y, self.point.eta, data.weights
        nodes = self.integrated
        if not family.weights_set_spread and family.is_possible(nodes.predictors).all():
            shares = nodes.chances * weights
            used = shares > 1e-6 * weights
            y, eta, weights, df = (
                np.broadcast_to(y, used.shape)[used],
                nodes.predictors[used],
                shares[used],
                0.0,
            )
        family, move = family.improved_at(y, eta, weights, df)
        return replace(data, family=family), move
