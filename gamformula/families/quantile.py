"""One quantile of the response, by a smoothed check loss that is scaled to act as a deviance."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from gamformula.families.base import Partial
from gamformula.families.likelihood import Likelihood, Point
from gamformula.numerics.arrays import Floats
from gamformula.numerics.nuisance import Diagonal, Nuisance

# The share of the mean curvature that every row has in a step, so that a gap has a finite one.
_STEADY = 0.03
# Fewer equal responses than this are a coincidence of a small sample.
_HEAP = 10


@dataclass(frozen=True)
class Quantile(Partial):
    """The value below which the share ``q`` of the responses lies."""

    q: float = 0.5
    given: tuple[str, ...] = ()

    name, aliases = "quantile", ("qgam", "rq")
    links = ("identity",)
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"q": (0, 1)}
    is_quasi = True
    refusal = "The quantile family gives one quantile and no distribution, so it has no {}."

    @property
    def title(self) -> str:
        return f"quantile({self.q:g})"

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(2 * (y - mu) * (self.q - (y < mu)))

    def centre(self, y: Floats, weights: Floats) -> float:
        return float(np.quantile(y, self.q, weights=weights, method="inverted_cdf"))

    def start(self, y: Floats) -> Floats:
        return np.full(len(y), np.quantile(y, self.q))


@dataclass(frozen=True, eq=False)
class Smoothed(Likelihood):
    """The check loss, smoothed by a logistic kernel of each row's ``widths``.

    Attributes
    ----------
    level
        Takes the place of q, so that the smoothing does not move the quantile.
    densities, modelled
        The curvature of each row's loss, and its mean if the row's spread is as modelled.
    gain
        The factor that makes the variance of the scores equal to their information, on average.
    guide
        A fit to start from.
    """

    widths: Floats
    level: float
    densities: Floats
    modelled: Floats
    gain: float
    guide: Floats

    def at(self, eta: Floats) -> "Checked":
        return Checked(self, eta)

    def first_guess(self) -> Floats:
        return self.guide

    def null_deviance(self, offset: Floats) -> float:
        fit = offset + self.family.centre(self.y - offset, self.weights)
        return self.family.deviance(self.y, fit, self.weights)


@dataclass(frozen=True, eq=False)
class Checked(Point):
    """The smoothed loss at one linear predictor."""

    likelihood: Smoothed

    @cached_property
    def _below(self) -> Floats:
        """How far each response counts as lying below the fit, from 0 to 1."""
        return np.asarray(special.expit((self.eta - self.likelihood.y) / self.likelihood.widths))

    def heap(self) -> float | None:
        """Return the value of the response that most rows at the fit share, if there is one."""
        data = self.likelihood
        values, codes, counts = np.unique(data.y, return_inverse=True, return_counts=True)
        near = np.bincount(codes, data.weights * self._below * (1 - self._below))
        at = near.argmax()
        return float(values[at]) if near[at] > near.sum() / 2 and counts[at] >= _HEAP else None

    @property
    def row_deviances(self) -> Floats:
        data = self.likelihood
        gaps = data.y - self.eta
        loss = data.level * gaps + data.widths * np.logaddexp(0, -gaps / data.widths)
        return np.asarray(2 * data.gain * data.weights * loss)

    @cached_property
    def deviance(self) -> float:
        return float(self.row_deviances.sum()) if self.is_valid else np.inf

    @property
    def reported_deviance(self) -> float:
        data = self.likelihood
        return data.family.deviance(data.y, self.eta, data.weights)

    def working(self) -> tuple[Floats, Floats]:
        data = self.likelihood
        residuals = (data.level - self._below) / data.densities
        return residuals, data.gain * data.weights * data.densities

    @property
    def modelled(self) -> Floats:
        """The working weights if the spreads are as modelled, which suit the residuals."""
        data = self.likelihood
        return data.gain * data.weights * data.modelled

    @cached_property
    def surplus(self) -> Nuisance:
        data = self.likelihood
        excess = data.densities - self._below * (1 - self._below) / data.widths
        return Diagonal((1 - _STEADY) * data.gain * data.weights * excess)

    def residuals(self, kind: str, rng: np.random.Generator | None = None) -> Floats | None:
        if rng is not None or kind == "response":
            return None
        data = self.likelihood
        if kind == "deviance":
            squares = data.weights * data.family.unit_deviance(data.y, self.eta)
            return np.asarray(np.copysign(np.sqrt(squares), data.y - self.eta))
        working = (data.level - self._below) / data.modelled
        return working if kind == "working" else working * np.sqrt(self.modelled)
