"""The likelihoods that a local fit can maximise: a family of gam(), or several classes.

There are c linear predictors, and arrays have them first. A row enters by its weight w and its
total w y alone, and linearly, so rows may be merged or condensed.

A row's information is one number in a family. With classes it is the sum over pairs j < k of
w p_j p_k (e_j - e_k)(e_j - e_k)', and only those factors are kept, which no rounding can cancel.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gamformula.families.base import Family
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.classes import class_information, pair_information, shares_of

# A mean at the limit of its range, which no linear predictor reaches, is moved in by this share.
_INSIDE = 1e-14
# Against a class with a smaller share, the log odds of all others would be nearly collinear.
_COMMON = 1e-3


@dataclass(frozen=True)
class FamilyLikelihood:
    """An exponential family.

    Attributes
    ----------
    centre
        A possible mean, near that of all rows.
    spread
        The variance of all rows over V(centre): the unit in which changes of deviance are judged.
    """

    family: Family
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, family: Family, y: Floats, weights: Floats) -> "FamilyLikelihood":
        """Learn the size of the response, if the fit iterates."""
        if family.is_least_squares:
            return cls(family)
        mean = np.average(np.abs(y), weights=weights)
        centre = mean if 0 < mean < family.limits[1] else 0.5
        variance = np.average((y - centre) ** 2, weights=weights)
        spread = variance / family.variance(np.array([centre]))[0]
        return cls(family, float(centre), float(spread) or 1.0)

    @property
    def is_least_squares(self) -> bool:
        """Whether one step solves the problem."""
        return self.family.is_least_squares

    @property
    def can_separate(self) -> bool:
        """Whether the maximum can be at infinity."""
        return self.family.closed

    @property
    def is_canonical(self) -> bool:
        """Whether the response enters the score only as w y x."""
        return self.family.closed and self.family.link.name == self.family.links[0]

    @property
    def absorbs_offset(self) -> bool:
        """Whether an offset can be moved into the rows' weights and totals."""
        return self.is_least_squares or (self.is_canonical and self.family.link.name == "log")

    def start(self, means: Floats) -> tuple[Floats, Bools, Bools]:
        """From the windows' means, return eta, which of it is free, and which windows are pure.

        In a pure window every response is at one limit of the range, and so is the fit.
        """
        low, high = self.family.limits
        pure = ((means <= low) | (means >= high))[0]
        if self.family.closed:
            means = np.clip(means, _INSIDE * self.centre, high * (1 - _INSIDE))
        elif self.family.link.name != "identity":
            means = np.where(means > 0, means, self.centre)
        return self.family.link.forward(means), np.ones(means.shape, dtype=bool), pure

    def mean(self, eta: Floats) -> Floats:
        """Return the inverse link, with NaN where that is not a possible mean."""
        if self.is_least_squares or self.is_canonical:
            return self.family.mean(eta)
        mu, (low, high) = self.family.mean(eta), self.family.limits
        return mu if not mu.size or self.family.is_valid(mu) else _between(mu, low, high)

    def derivatives(self, eta: Floats, weights: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """Return each row's score (c x ...) and the factors of its expected information."""
        if self.is_least_squares:
            return totals - weights * eta, weights[None]
        mu = self.mean(eta)
        slope = self.family.link.slope(eta, mu)
        if self.is_canonical:  # the slope is the variance
            return totals - weights * mu, weights * slope
        gain = slope / self.family.variance(mu)
        return (totals - weights * mu) * gain, weights * slope * gain

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        """Return each row's deviance at weight 1."""
        return self.family.unit_deviance(y[0], self.mean(eta[0]))


def _between(mu: Floats, low: float, high: float) -> Floats:
    return np.where((mu > low) & (mu < high), mu, np.nan)


@dataclass(frozen=True)
class Multinomial:
    """Classes with probabilities proportional to exp(eta); y holds an indicator of each.

    In each window the eta of the first class that is not rare is held at zero. That of a class
    which does not occur is held fixed too.
    """

    spread: float = 1.0
    is_least_squares: bool = False
    can_separate: bool = True
    is_canonical: bool = True
    absorbs_offset: bool = False

    def start(self, means: Floats) -> tuple[Floats, Bools, Bools]:
        """As ``FamilyLikelihood.start``."""
        free, eta = means > _INSIDE, np.log(np.maximum(means, _INSIDE**3))
        held = (means > _COMMON).argmax(axis=0), np.arange(means.shape[1])
        free[held] = False
        return eta - eta[held], free, free.sum(axis=0) == 0

    def mean(self, eta: Floats) -> Floats:
        """Return the probabilities."""
        return shares_of(eta)

    def derivatives(self, eta: Floats, weights: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """As ``FamilyLikelihood.derivatives``."""
        shares = self.mean(eta)
        expected = weights * shares
        return totals - expected, pair_information(shares, expected)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        """Return each row's deviance at weight 1."""
        return np.asarray(-2 * np.log((y * self.mean(eta)).sum(axis=0)))


Likelihood: TypeAlias = FamilyLikelihood | Multinomial


def information_matrix(factors: Floats, responses: int) -> Floats:
    """Turn the factors of the information, or any sums of them, into c x c x ...."""
    return factors[None] if responses == 1 else class_information(factors, responses)
