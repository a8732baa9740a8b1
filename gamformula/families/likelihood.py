"""A family together with its responses: all that the engine knows of the data's distribution."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.families.base import Family
from gamformula.numerics.arrays import Floats, in_blocks
from gamformula.numerics.nuisance import Diagonal, Nuisance


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The likelihood of the training rows, as a function of their linear predictor.

    Attributes
    ----------
    y, weights
        For a binomial family, the share of successes, and the prior weights times the trials.
    trials
        The totals of cbind(successes, failures); otherwise the prior weights, as in R.
    """

    family: Family
    y: Floats
    weights: Floats
    trials: Floats

    def at(self, eta: Floats) -> "Point":
        """Return the likelihood at one linear predictor."""
        return Point(self, eta)

    def first_guess(self) -> Floats:
        """Return a first mu for each row."""
        return self.family.start(self.y)

    def null_deviance(self, offset: Floats) -> float | None:
        """Return the deviance without any term, if the family's formulas do not give it."""
        return None

    @cached_property
    def count_sizes(self) -> Floats | None:
        """What turns each response into a count, if counts can vary more than the family says."""
        return self.family.count_sizes(self.y, self.trials)


@dataclass(frozen=True, eq=False)
class Point:
    """A likelihood at one linear predictor: its value, and its derivatives in that predictor."""

    likelihood: Likelihood
    eta: Floats

    @cached_property
    def mu(self) -> Floats:
        """The location of each row's distribution."""
        family = self.likelihood.family
        return self.eta if family.link.name == "identity" else in_blocks(family.location, self.eta)

    @property
    def is_valid(self) -> bool:
        """Whether every row has a distribution."""
        family = self.likelihood.family
        return family.is_valid(self.mu) and bool(self.eta.min() > family.link.lowest)

    @property
    def row_deviances(self) -> Floats:
        """Each row's share of the deviance."""
        data = self.likelihood
        return data.weights * in_blocks(data.family.unit_deviance, data.y, self.mu)

    @cached_property
    def deviance(self) -> float:
        """The deviance, which is infinite if some row has no distribution."""
        likelihood, family = self.likelihood, self.likelihood.family
        if not self.is_valid:
            return np.inf
        with np.errstate(over="ignore", invalid="ignore"):
            deviance = family.deviance(likelihood.y, self.mu, likelihood.weights)
        return deviance if math.isfinite(deviance) else np.inf

    @cached_property
    def llf(self) -> float:
        """The log-likelihood; NaN for a quasi-family."""
        data, family = self.likelihood, self.likelihood.family
        if family.is_quasi:
            return np.nan
        return family.log_likelihood(data.y, self.mu, data.weights, data.trials, self.deviance)

    @property
    def reported_deviance(self) -> float:
        """The deviance that users see, where that of the engine is scaled or smoothed."""
        return self.deviance

    @property
    def nuisance(self) -> Nuisance | None:
        """What the information lacks of the working weights, if it is not diagonal."""
        return None

    @property
    def surplus(self) -> Nuisance | None:
        """What the curvature here lacks of the working weights, if a step must allow for it."""
        return self.nuisance

    def trusted_share(self, move: Floats) -> float:
        """Return how much of a move leads to a point whose working regression is still of use."""
        return 1.0

    def outlying(self, weights: Floats) -> Nuisance | None:
        """Return what outliers take from the working ``weights``, if the family discounts them."""
        shares = self.likelihood.family.influence(self.likelihood.y, self.mu)
        return None if shares is None else Diagonal(weights * (1 - shares))

    def residuals(self, kind: str, rng: np.random.Generator | None = None) -> Floats | None:
        """Return residuals that the family's formulas do not give. Quantile ones take ``rng``."""
        return None

    def improved(self, offset: Floats, df: float) -> tuple["Point", float, float]:
        """Return the point under better parameters of its family: see ``Family.improved``."""
        data = self.likelihood
        family, move, stretch = data.family.improved(data.y, self.eta, offset, data.weights, df)
        if not move:
            return self, 0.0, 0.0
        eta = self.eta + stretch * (self.eta - offset) if stretch else self.eta
        return replace(data, family=family).at(eta), move, stretch

    def working(self) -> tuple[Floats, Floats]:
        """Return each row's score over its information, and that information."""
        data = self.likelihood
        return data.family.working(data.y, self.eta, self.mu, data.weights)
