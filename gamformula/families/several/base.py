"""A likelihood of K linear predictors, and what each of them stands for."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gamformula.families.base import Family, Partial
from gamformula.families.likelihood import Likelihood, Point
from gamformula.families.links import get_link
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.symbols import Expression


class Derivatives(NamedTuple):
    """Each row's score in the predictors, K x n, and its expected information, K x K x n."""

    score: Floats
    information: Floats


@dataclass(frozen=True)
class Parameter(Partial):
    """What one of several predictors gives by itself, such as sigma or the odds of a class.

    ``ratio`` names the exponential of a difference in it, and ``constants`` counts the parameters
    that the whole model estimates beside its predictors.
    """

    label: str = ""
    ratio: str = ""
    constants: int = 0

    name = "component"
    refusal = "One component has no {}. Ask the whole fit."

    @classmethod
    def of(cls, link: str, label: str, ratio: str, constants: int = 0) -> "Parameter":
        """Make it from the name of its link."""
        return cls(get_link(link), label, ratio, constants)

    @property
    def ratio_name(self) -> str:
        return self.ratio

    @property
    def parameter_count(self) -> int:
        return self.constants


@dataclass(frozen=True)
class Several(Family):
    """A distribution whose first predictor is eta. Those after it are ``others``, K - 1 x n.

    The methods of a family need ``others`` at the same rows, which ``at`` sets. While it is fitted,
    each constant that it estimates is one more predictor, after those that have formulas.
    """

    others: Floats | None = field(default=None, compare=False, kw_only=True)

    known_scale = True
    is_exponential = is_integrable = False

    @property
    @abstractmethod
    def components(self) -> dict[str, Parameter]:
        """The predictors that have formulas, by name."""

    @abstractmethod
    def log_densities(self, data: Likelihood, etas: Floats) -> Floats:
        """Return each row's share of the log-likelihood."""

    @abstractmethod
    def derivatives(self, data: Likelihood, etas: Floats) -> Derivatives:
        """Return those of ``log_densities``."""

    @abstractmethod
    def levels(self, data: Likelihood, pilot: Point | None) -> Floats:
        """Return a first value of each predictor, given a fit of ``single`` if there is one."""

    @abstractmethod
    def residuals(self, kind: str, data: Likelihood, etas: Floats) -> Floats:
        """Return the "response", "pearson" or "deviance" residuals."""

    @abstractmethod
    def outcome(self, etas: Floats, which: int) -> tuple[Floats, Floats]:
        """Return the mean, or the probability of a class, with its derivative in each predictor."""

    @abstractmethod
    def written_outcome(self, etas: Sequence[Expression], which: int) -> Expression:
        """Return the value of ``outcome`` as an expression."""

    @property
    def single(self) -> Family | None:
        """The family of the first predictor alone, if it has one."""
        return None

    @property
    def mixes(self) -> bool:
        return True

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings.items() if name != "others"}

    def at(self, others: Floats) -> Self:
        """Return the family at rows that have these values of the other predictors."""
        return replace(self, others=others)

    def take(self, rows: Any) -> Self:
        return self if self.others is None else self.at(self.others[:, rows])

    def other_starts(self, data: Likelihood) -> dict[int, Likelihood]:
        """Return a likelihood for each predictor that should also start from a fit of its own."""
        return {}

    def bounds(self, levels: Floats) -> Floats:
        """Return K x 2 values of the predictors, beyond which the likelihood is taken as flat."""
        return np.tile([-np.inf, np.inf], (len(levels), 1))

    def collapsed(self, data: Likelihood, etas: Floats, bounds: Floats) -> Bools:
        """Mark the rows in which the spread of a continuous response has fallen to nothing."""
        return np.zeros(etas.shape[1], dtype=bool)

    def gains(self, etas: Floats) -> Floats:
        """Return the derivatives of the log of the first predictor's information, K x n."""
        return np.zeros_like(etas)

    def finished(self, etas: Floats) -> Self:
        """Return the family with the constants of a fit, at its rows."""
        return self.at(etas[1 : len(self.components)])

    def constants(self, etas: Floats) -> dict[str, float]:
        """Return the constants that are estimated, given one value of each of their predictors."""
        return {}

    def with_first(self, first: Floats) -> Floats:
        """Return all the predictors, given the first."""
        if self.others is None:
            raise ValueError(
                f"The mean of this {self.title} model rests on all its predictors, and not on one "
                "term. Use avg_predictions(at=) or plot_predictions(), or one of fit.components."
            )
        return np.array(np.broadcast_arrays(first, *self.others))

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        raise NotImplementedError("The deviance of a row is that of residuals().")

    def log_likelihood(
        self, y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float
    ) -> float:
        etas = self.with_first(self.predictor(mu))
        return float(self.log_densities(Likelihood(self, y, weights, trials), etas).sum())


@dataclass(frozen=True, eq=False)
class SharedPoint(Point):
    """One predictor of a fit that has several, with the others as they were fitted.

    Attributes
    ----------
    whole, etas
        The likelihood of them all, whose family is at the training rows, and their values.
    own
        This predictor's working residuals and weights.
    """

    whole: Likelihood
    etas: Floats
    own: tuple[Floats, Floats]

    @property
    def _family(self) -> Several:
        assert isinstance(self.whole.family, Several)
        return self.whole.family

    @cached_property
    def llf(self) -> float:
        return float(self._family.log_densities(self.whole, self.etas).sum())

    @cached_property
    def deviance(self) -> float:
        return -2 * self.llf

    def working(self) -> tuple[Floats, Floats]:
        return self.own[0].copy(), self.own[1]

    def residuals(self, kind: str, rng: np.random.Generator | None = None) -> Floats | None:
        family, data = self._family, self.whole
        if rng is not None:
            mu, size = family.location(self.etas[0]), family.sizes(data.trials, 1.0)
            return family.quantile_residuals(data.y, mu, size, rng)
        return self.working()[0] if kind == "working" else family.residuals(kind, data, self.etas)
