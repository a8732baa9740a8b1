"""Families with parameters of their own, and the estimation of those at given means."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gamformula.errors import DataError
from gamformula.families.base import Family
from gamformula.numerics import ascent, cholesky
from gamformula.numerics.arrays import CACHED_ROWS, Floats, row_blocks

# The allowance for the model's df is a mean over at most about this many rows.
_SAMPLE = 2_000


class Coordinate(NamedTuple):
    """A scale, from ``low`` to ``high``, on which a parameter's likelihood is nearly quadratic."""

    name: str
    forward: Callable[[float], float]
    inverse: Callable[[float], float]
    low: float
    high: float


def log_coordinate(name: str, low: float, high: float) -> Coordinate:
    """Return the logarithm of a parameter that lies between ``low`` and ``high``."""
    return Coordinate(name, np.log, np.exp, np.log(low), np.log(high))


def inverse_coordinate(name: str, unit: float, least: float) -> Coordinate:
    """Return log(1 + ``unit`` / value), which is 0 where the parameter is infinite."""
    return Coordinate(
        name,
        lambda value: np.log1p(unit / value),
        lambda at: unit / np.expm1(at) if at > 0 else np.inf,
        0.0,
        np.log1p(unit / least),
    )


@dataclass(frozen=True)
class Parameterised(Family):
    """A family whose further fields are parameters. Those that are not ``given`` are estimated."""

    given: tuple[str, ...] = ()

    @abstractmethod
    def log_density(self, y: Floats, mu: Floats, weights: Floats) -> Floats:
        """Return each row's share of the log-likelihood."""

    @abstractmethod
    def guesses(self, y: Floats, weights: Floats) -> dict[str, Any]:
        """Return first values of the parameters, from the responses alone."""

    def coordinates(self, y: Floats) -> list[Coordinate]:
        """Return the scale on which to search for each parameter."""
        return []

    @property
    def parameters(self) -> dict[str, float]:
        return {name: float(getattr(self, name)) for name in self.ranges}

    @property
    def parameter_count(self) -> int:
        return len(self.ranges) - len(self.given)

    def started(self, y: Floats, weights: Floats) -> Self:
        if y.min() == y.max():
            raise DataError(
                f"The response is {y[0]:g} in every row, so it has no spread to estimate."
            )
        guesses = self.guesses(y, weights)
        return replace(self, **{k: v for k, v in guesses.items() if k not in self.given})

    def log_likelihood(
        self, y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float
    ) -> float:
        blocks = row_blocks(len(y), 1, 4 * CACHED_ROWS)
        return float(sum(self.log_density(y[at], mu[at], weights[at]).sum() for at in blocks))

    def loss(self, y: Floats, mu: Floats, weights: Floats) -> float:
        return -2 * self.log_likelihood(y, mu, weights, weights, np.nan)

    def improved(
        self, y: Floats, eta: Floats, offset: Floats, weights: Floats, df: float
    ) -> tuple[Self, float, float]:
        search = Search(self, y, eta, self.location(eta), weights, df)
        if not search.free:
            return self, 0.0, 0.0
        at, gain = ascent.climb(search.value, search.start, search.low, search.high)
        return search.family_at(at), gain, 0.0

    def parameter_limits(
        self, y: Floats, eta: Floats, mu: Floats, weights: Floats, df: float, multiple: float
    ) -> dict[str, tuple[float, float]]:
        search = Search(self, y, eta, mu, weights, df)
        return search.limits(search.value, multiple)

    def observed_information(
        self, y: Floats, eta: Floats, mu: Floats, weights: Floats
    ) -> tuple[Floats, Floats] | None:
        search = Search(self, y, eta, mu, weights, 0.0)
        own, cross = search.curvatures()
        if search.inside.any():
            among = ascent.derivatives(search.value, search.start, search.low, search.high)[1]
            cross = search.standardised(cross, among)
        return own, cross


class Search:
    """The log-likelihood of the free parameters, less Laplace's allowance for ``df`` coefficients.

    That is half the log of the mean information for each df, and makes the estimates those of
    restricted likelihood. The scales of the search suit the responses ``like``, by default y.
    """

    def __init__(
        self,
        family: Parameterised,
        y: Floats,
        eta: Floats,
        mu: Floats,
        weights: Floats,
        df: float,
        like: Floats | None = None,
    ) -> None:
        self.family, self.rows, self.df = family, (y, eta, mu, weights), df
        scales = family.coordinates(y if like is None else like)
        self.free = [each for each in scales if each.name not in family.given]
        self.low, self.high = (
            np.array([[each.low, each.high] for each in self.free]).reshape(-1, 2).T
        )
        self.start = np.array([each.forward(getattr(family, each.name)) for each in self.free])
        self.inside = (self.start > self.low + 0.01) & (self.start < self.high - 0.01)

    def family_at(self, at: Floats) -> Any:
        """Return the family at a place on the scales of the search."""
        pairs = zip(self.free, at, strict=True)
        values: dict[str, Any] = {each.name: float(each.inverse(place)) for each, place in pairs}
        return replace(self.family, **values)

    def value(self, at: Floats) -> float:
        """Return the criterion at a place."""
        family, (y, _, mu, weights) = self.family_at(at), self.rows
        value: float = family.log_likelihood(y, mu, weights, weights, np.nan)
        if self.df:
            sample = (each[:: 1 + len(y) // _SAMPLE] for each in self.rows)
            information = family.working(*sample)[1] / (family.own_scale or 1.0)
            value -= self.df / 2 * float(np.log(np.maximum(information, 1e-300)).mean())
        return value

    def limits(self, value: ascent.Objective, multiple: float) -> dict[str, tuple[float, float]]:
        """Return an interval for each free parameter, from a criterion whose peak is the start."""
        if not self.free:
            return {}
        ends = ascent.interval(value, self.start, self.low, self.high, multiple)
        return {
            each.name: (min(values := list(map(each.inverse, pair))), max(values))
            for each, pair in zip(self.free, ends, strict=True)
        }

    def curvatures(self) -> tuple[Floats, Floats]:
        """Return each row's observed information on eta, and with the parameters ``inside``."""
        family, (y, eta, mu, weights) = self.family, self.rows

        def score(family: Family, at: Floats) -> Floats:
            residuals, information = family.working(y, at, family.location(at), weights)
            return residuals * information / (family.own_scale or 1.0)

        scale = family.own_scale or 1.0
        step = 1e-3 * np.sqrt(scale * weights / family.working(y, eta, mu, weights)[1])
        while (
            not (family.is_possible(eta - step) & family.is_possible(eta + step)).all()
            and step.any()
        ):
            step /= 16
        own = (score(family, eta - step) - score(family, eta + step)) / (2 * step)
        cross = np.empty((len(y), np.count_nonzero(self.inside)))
        for column, move in zip(cross.T, 1e-4 * np.eye(len(self.free))[self.inside], strict=True):
            below, above = (self.family_at(self.start + side * move) for side in (-1, 1))
            column[:] = (score(below, eta) - score(above, eta)) / 2e-4
        return scale * own, np.sqrt(scale) * cross

    def standardised(self, cross: Floats, among: Floats) -> Floats:
        """Return columns for the parameters ``inside`` in units of their information ``among``."""
        factor = cholesky.cholesky(among[self.inside][:, self.inside])
        return cholesky.forward_solve(factor, cross.T).T
