"""The marginal likelihood of a non-Gaussian response, with its random effects integrated out.

One random intercept is integrated by adaptive quadrature, and anything else by Laplace's method.
Either way the result is a working regression with the usual weights, whose response is adjusted so
that its equations are those of the marginal likelihood.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.engine.additive.elimination import Elimination
from gamformula.engine.additive.gram import Columns, DenseBlock, cross_products, widest_sparse
from gamformula.engine.additive.quadrature import Quadrature
from gamformula.families.likelihood import Likelihood, Point
from gamformula.numerics.arrays import Floats
from gamformula.numerics.groups import WeightedGroups
from gamformula.numerics.quadratic import QuadraticForm

_NOTHING = np.zeros(0)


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
        is_normal = self.point.likelihood.family.is_least_squares
        return (
            self._quadrature()
            if is_single(self.groups.values()) and not is_normal
            else self.laplace()
        )

    @property
    def misfit(self) -> float:
        """Minus twice the marginal log-likelihood: infinite if some row has no distribution."""
        if self.point.deviance == np.inf:
            return np.inf
        return self.integrated.cost - 2 * self.point.llf

    @property
    def variances(self) -> QuadraticForm:
        """The covariance of the effects given the rest, at unit scale."""
        return self._elimination.form(None, {})

    @property
    def laplace_cost(self) -> float:
        """The ``cost`` of Laplace's approximation."""
        return self._penalty(self.effects) / self.scale + self._elimination.log_determinant

    def tilted(self, pull: Floats) -> tuple[dict[int, Floats], tuple[Floats, ...]]:
        """Return how a ``pull`` on the working response shifts the effects, and their tilts."""
        shifts, tilts = self._regress(pull)[1], []
        for at, each in self.groups.items():
            inverse = np.linalg.inv(each.root)
            scores = shifts[at].reshape(each.source.levels, -1) @ inverse.T @ inverse
            tilts.append(scores.T @ scores / self.scale)
        return shifts, tuple(tilts)

    def laplace(self) -> Integrated:
        """Return Laplace's approximation."""
        point, rows = self.point, dict(enumerate(g.source.basis for g in self.groups.values()))
        variances = self.scale * self.variances.diagonal(rows)
        pull = laplace_pull(point, variances, self.weights)
        shifts, tilts = self.tilted(pull)
        nodes = two_nodes(point.eta + self._predictor(shifts) - self.rest, variances)
        response = point.eta + self.residuals + pull
        return Integrated(response, self.weights, tilts, self.laplace_cost, *nodes)

    def _quadrature(self) -> Integrated:
        ((at, groups),) = self.groups.items()
        codes, z, levels = groups.source.codes, groups.source.values[:, 0], groups.source.levels
        rule = Quadrature.around(self.effects[at], groups, self.scale, len(z))
        points, losses = rule.points(self.point, self.rest, codes, z)
        posterior = rule.posterior(losses)
        response, weights = posterior.regression(points, self.rest, codes, z)
        tilt = posterior.tilt(np.bincount(codes, weights * z * z, levels).astype(float))
        cost = posterior.cost - self.point.deviance / self.scale
        predictors = np.array([point.eta for point in points])
        return Integrated(response, weights, (tilt,), cost, predictors, posterior.chances[:, codes])

    def with_better_family(self, df: float) -> tuple[Likelihood, float]:
        """Return the likelihood after a step of EM in its family's parameters, and that move."""
        data = self.point.likelihood
        if not data.family.parameters:
            return data, 0.0
        nodes = self.integrated.predictors, self.integrated.chances
        family, move = data.family.improved_at(*expected_rows(self.point, *nodes, df))
        return replace(data, family=family), move


def is_single(groups: Collection[WeightedGroups]) -> bool:
    """Tell whether there is one effect for each level of one grouping, as quadrature needs."""
    return [len(each.root) for each in groups] == [1]


def laplace_pull(point: Point, variances: Floats, weights: Floats) -> Floats:
    """Return what Laplace's log determinant adds to each working response: -v w' / 2w."""
    step = 1e-4 * np.sqrt(variances) + 1e-12 * np.abs(point.eta) + 1e-100
    up, down = (point.likelihood.at(point.eta + side).working()[1] for side in (step, -step))
    return np.asarray(-variances * (up - down) / (4 * step * weights))


def two_nodes(mean: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return predictors and chances that have each row's mean and variance."""
    spread = np.sqrt(variances)
    return np.array([mean - spread, mean + spread]), np.full((2, 1), 0.5)


def expected_rows(
    point: Point, predictors: Floats, chances: Floats, df: float
) -> tuple[Floats, Floats, Floats, float]:
    """Return the y, eta, weights and df on which EM improves a family's parameters.

    ``df`` are those of the random effects, and stand in for the nodes where weights cannot.
    """
    data, family = point.likelihood, point.likelihood.family
    if family.weights_set_spread or not family.is_possible(predictors).all():
        return data.y, point.eta, data.weights, df
    shares = chances * data.weights
    used = shares > 1e-6 * data.weights
    return np.broadcast_to(data.y, used.shape)[used], predictors[used], shares[used], 0.0
