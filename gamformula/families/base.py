"""What every family of response distributions is and does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from scipy import sparse, special

from gamformula.families.links import Link
from gamformula.numerics.arrays import CACHED_ROWS, Bools, Floats, in_blocks, row_blocks
from gamformula.numerics.inversion import first_reaching
from gamformula.numerics.symbols import Cases, Expression, between

_PLACES = -60.0, 36.0
TINY = 1e-300
# A family that changes any of these steps from eta to the mean must write its mean itself.
_TO_MEAN = ("location", "expected", "mean")


@dataclass(frozen=True)
class Family(ABC):
    """A distribution of the response given its linear predictor eta.

    A family is a subclass, declared as ``@dataclass(frozen=True)``, and a line in
    ``families/registry.py``. Its methods take mu, the ``location`` that eta gives, and some a
    ``size``, which is what ``sizes`` makes of a row's weight.
    """

    link: Link

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    # The names of the links that suit it, the default first.
    links: ClassVar[tuple[str, ...]]
    # mu lies strictly between these. The response can reach them if they are ``closed``.
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    closed: ClassVar[bool] = False
    # The responses that it admits, in words.
    support: ClassVar[str] = "any number"
    # Whether the dispersion is 1 rather than estimated.
    known_scale: ClassVar[bool] = False
    # Whether it gives only a mean and a variance, and so has no likelihood.
    is_quasi: ClassVar[bool] = False
    # Whether the response is a share of successes, which two classes or cbind() can give.
    is_share: ClassVar[bool] = False
    # Whether the response is a whole number of 1 / size.
    is_count: ClassVar[bool] = False
    # The family to use in its place when the counts are overdispersed.
    wider: ClassVar[str] = ""
    # The family that it becomes when a parameter is at its limit.
    narrower: ClassVar[str] = ""
    # Whether the response is its mean plus an error whose distribution does not depend on that.
    is_additive: ClassVar[bool] = False
    # For a skewed family, the deviance's share beside Pearson's in the scale of small-sample tests.
    deviance_share: ClassVar[float] = 0.0
    # Whether it is an exponential family, whose score is linear in the response.
    is_exponential: ClassVar[bool] = True
    # Whether the response is one of several ordered classes, whose thresholds replace the
    # intercept.
    is_ordered: ClassVar[bool] = False
    # The open range of each parameter that a call may give, in the order of its arguments.
    ranges: ClassVar[dict[str, tuple[float, float]]] = {}
    # Whether the spread of a response depends on its prior weight.
    weights_set_spread: ClassVar[bool] = True
    # Whether tables leave out the intercept, because a baseline hazard stands for it.
    drops_intercept: ClassVar[bool] = False
    # Whether random effects can be integrated out of its likelihood, group by group.
    is_integrable: ClassVar[bool] = True

    @abstractmethod
    def variance(self, mu: Floats) -> Floats:
        """Return V(mu), at weight 1 and scale 1."""

    @abstractmethod
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """Return the deviance of each row, at weight 1."""

    @abstractmethod
    def log_likelihood(
        self, y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float
    ) -> float:
        """Return the log-likelihood, as R's glm defines it."""

    @abstractmethod
    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        """Return the probability of a response of y or less."""

    @abstractmethod
    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        """Return random responses."""

    @property
    def title(self) -> str:
        """The name, with any setting that changes what is estimated."""
        return self.name

    @property
    def is_least_squares(self) -> bool:
        """Whether the working response and weights never change."""
        return False

    @property
    def mixes(self) -> bool:
        """Whether the mean of the response depends on other predictors beside eta."""
        return False

    @property
    def can_separate(self) -> bool:
        """Whether some rows can be fitted ever better without end."""
        return self.closed or self.is_ordered

    @property
    def parameters(self) -> dict[str, float]:
        """The family's own parameters, by name. See ``families/parameters.py``."""
        return {}

    @property
    def parameter_count(self) -> int:
        """The number of parameters that a fit estimates beside its coefficients."""
        return int(not self.known_scale)

    @property
    def settings(self) -> dict[str, Any]:
        """The fields that rebuild the family, beside its link."""
        return {each.name: getattr(self, each.name) for each in fields(self)[1:]}

    @property
    def own_scale(self) -> float | None:
        """The dispersion, if it is one of the parameters."""
        return None

    @property
    def limit(self) -> str:
        """A sentence on any parameter that is at the end of its range."""
        return ""

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the classes, if the family has its own."""
        return ()

    @property
    def outcomes(self) -> tuple[Any, ...]:
        """The classes that each have a probability in place of one mean, if there are any."""
        return self.classes if self.mixes else ()

    def probabilities(self, mu: Floats) -> Floats:
        """Return the probability of each class along a last axis; of two, mu is the second's."""
        return np.stack((1 - mu, mu), axis=-1)

    def labelled(self, labels: Sequence[Any]) -> Self:
        """Return the family with these names for its classes."""
        return self

    def take(self, rows: Any) -> Self:
        """Return the family at some of its rows, if it has anything for each."""
        return self

    def shifted(self, by: float | Floats) -> Self:
        """Return the family with its thresholds moved."""
        return self

    def started(self, y: Floats, weights: Floats) -> Self:
        """Return the family with first values of its parameters."""
        return self

    def improved(
        self, y: Floats, eta: Floats, offset: Floats, weights: Floats, df: float
    ) -> tuple[Self, float, float]:
        """Return a family with better parameters, their squared move in errors, and a stretch.

        That is the share by which eta less its offset should grow with them. ``df`` are those of a
        penalised fit, which the estimates allow for.
        """
        return self, 0.0, 0.0

    def improved_at(self, y: Floats, eta: Floats, weights: Floats, df: float) -> tuple[Self, float]:
        """Return ``improved`` for a predictor that other equations hold, intercept and all."""
        return self.improved(y, eta, eta, weights, df)[:2]

    def parameter_limits(
        self, y: Floats, eta: Floats, mu: Floats, weights: Floats, df: float, multiple: float
    ) -> dict[str, tuple[float, float]]:
        """Return an interval for each parameter that was estimated, with the means held fixed."""
        return {}

    def observed_information(
        self, y: Floats, eta: Floats, mu: Floats, weights: Floats
    ) -> tuple[Floats, Floats] | None:
        """Return w and C such that diag(w) - C C' is eta's information, the parameters unknown.

        It is at unit scale. None says that standard errors rest on the working weights.
        """
        return None

    def coupling(
        self, y: Floats, eta: Floats, weights: Floats
    ) -> tuple[sparse.csr_array, Floats] | None:
        """Return the information of any thresholds with each row's eta, and among themselves."""
        return None

    @property
    def repeats_rows(self) -> bool:
        """Whether ``log_likelihood`` takes a weight for copies of a row, or for its precision."""
        return self.is_share or not self.weights_set_spread

    def deviance_units(self, weights: Floats) -> float:
        """Return what ``log_likelihood`` divides the deviance by, where that gives the scale."""
        return float(weights.sum())

    def centre(self, y: Floats, weights: Floats) -> float:
        """Return one mu that suits all the rows."""
        return float(weights @ y / weights.sum())

    def start(self, y: Floats) -> Floats:
        """Return a first mu for each row."""
        return y

    def admits(self, y: Floats) -> Bools:
        """Mark the responses that the distribution can produce."""
        low, high = self.limits
        return (y >= low) & (y <= high) if self.closed else (y > low) & (y < high)

    def alternative(self, outside: Floats) -> str:
        """Say what to do about these responses, which the family does not admit."""
        return 'Correct or leave out those rows, or use family="gaussian", which takes any number.'

    def doubt(self, y: Floats, trials: Floats) -> str:
        """Say why responses that the family admits may still not suit it, if there is a reason."""
        return ""

    def count_sizes(self, y: Floats, trials: Floats) -> Floats | None:
        """Return what turns each response into a count, if counts can be overdispersed."""
        return None

    def location(self, eta: Floats) -> Floats:
        """Return mu, the inverse link of eta, with NaN where there is none."""
        with np.errstate(all="ignore"):
            return self.link.inverse(eta)

    def predictor(self, mu: Floats) -> Floats:
        """Undo ``location``."""
        with np.errstate(all="ignore"):
            return self.link.forward(mu)

    def expected(self, mu: Floats) -> Floats:
        """Return the mean of the response, which in most families is mu."""
        return mu

    def mean(self, eta: Floats) -> Floats:
        """Return the mean of the response at eta."""
        return self.expected(self.location(eta))

    def mean_slope(self, eta: Floats, mean: Floats) -> Floats:
        """Return the derivative of the ``mean`` in eta."""
        return self.link.slope(eta, mean)

    def mean_in_thresholds(self, eta: Floats) -> Floats | None:
        """Return the derivative of each row's mean in the parameters of ``coupling``, if any."""
        return None

    def written_mean(self, eta: Expression) -> Expression:
        """Return ``mean`` as an expression, which has no value where no distribution is."""
        if any(getattr(type(self), each) is not getattr(Family, each) for each in _TO_MEAN):
            raise ValueError(
                f'The mean of the {self.name} family cannot be written. Use type="link".'
            )
        # Every link that has an edge has it at 0 or 1.
        below, inside, above = self.is_possible(np.array([-0.5, 0.5, 1.5]))
        low, high = None if below else 0, None if above else float(inside)
        mean = self.link.written(eta)
        return mean if below and above else Cases(((between(eta, low, high, "()"), mean),))

    @property
    def ratio_name(self) -> str:
        """What the exponential of a difference in eta is called, if it has a meaning."""
        of_means = "Rate ratio" if self.is_count else "Ratio of means"
        return {"log": of_means, "logit": "Odds ratio", "cloglog": "Hazard ratio"}.get(
            self.link.name, ""
        )

    @property
    def in_r_gam(self) -> bool:
        """Whether R's gam package can fit it, so that its anova tables have a meaning."""
        return self.is_exponential and not self.parameters

    def is_valid(self, mu: Floats) -> bool:
        """Tell whether all of mu is possible."""
        return bool(mu.min() > self.limits[0] and mu.max() < self.limits[1])

    def is_possible(self, eta: Floats) -> Bools:
        """Mark the linear predictors that give a distribution."""
        mu = self.location(eta)
        return (mu > self.limits[0]) & (mu < self.limits[1]) & (eta > self.link.lowest)

    def deviance(self, y: Floats, mu: Floats, weights: Floats) -> float:
        """Return the total deviance."""
        blocks = row_blocks(len(y), 1, CACHED_ROWS)
        total = sum(weights[rows].dot(self.unit_deviance(y[rows], mu[rows])) for rows in blocks)
        return max(float(total), 0.0)

    def loss(self, y: Floats, mu: Floats, weights: Floats) -> float:
        """Return a score of predictions that holds between fits, as the deviance here does."""
        return self.deviance(y, mu, weights)

    def information_criterion(self, llf: float, df: float, per_parameter: float) -> float:
        """Return AIC or BIC, counting the model's effective ``df`` and the family's parameters."""
        return -2 * llf + per_parameter * (df + self.parameter_count)

    def working(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return the working residuals and weights: the score over the information, and that."""
        if self.is_least_squares:
            return y - mu, weights
        slope = in_blocks(self.link.slope, eta, mu)
        return (y - mu) / slope, in_blocks(self._working_weights, weights, slope, mu)

    def influence(self, y: Floats, mu: Floats) -> Floats | None:
        """Return each row's weight in EM over its working weight, if outliers lose theirs.

        Steps at EM's weights never overshoot, and are long where all the rows are outliers.
        """
        return None

    def _working_weights(self, weights: Floats, slope: Floats, mu: Floats) -> Floats:
        return weights * slope * (slope / self.variance(mu))

    def mean_limits(self, eta: Floats, half_width: Floats) -> tuple[Floats, Floats]:
        """Map the interval eta +- half_width to the mean, stopping at the edge of its range."""
        low, high = eta - half_width, eta + half_width
        if self.link.lowest == 0 or self.link.name == "inverse":
            low = np.where(eta > 0, np.maximum(low, 5e-324), low)
            high = np.where(eta < 0, np.minimum(high, -5e-324), high)
        low, high = (np.clip(self.mean(each), *self.limits) for each in (low, high))
        return np.minimum(low, high), np.maximum(low, high)

    def require_distribution(self, purpose: str) -> None:
        """Refuse a ``purpose`` that needs more than a mean and a variance, if that is all."""
        if self.is_quasi:
            raise ValueError(
                f"The {self.name} family gives only a mean and a variance, so it has no {purpose}."
            )

    def sizes(self, weights: Floats, scale: float) -> Floats:
        """Return what sets the spread of new responses that have these prior weights."""
        return weights / max(scale, 1e-200) if self.weights_set_spread else np.ones(len(weights))

    def quantile_residuals(
        self, y: Floats, mu: Floats, size: Floats, rng: np.random.Generator
    ) -> Floats:
        """Return Dunn and Smyth's residuals, which are standard normal if the model is right."""
        self.require_distribution("quantile residuals")
        probability = self.cdf(y, mu, size)
        probability -= rng.random(len(y)) * self.mass(y, mu, size)
        return np.asarray(special.ndtri(np.clip(probability, 1e-16, 1 - 1e-16)))

    def mass(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        """Return the probability of exactly y."""
        if not self.is_count:
            return np.zeros(np.broadcast(y, mu).shape)
        return self.cdf(y, mu, size) - self.cdf(y - 1 / size, mu, size)

    def prediction_limits(
        self, eta: Floats, se: Floats, size: Floats, level: float, multiple: float
    ) -> tuple[Floats, Floats]:
        """Return quantiles of a new response, averaged over the normal error ``se`` of eta.

        ``multiple`` is the t quantile of ``level``, for the families that have an exact interval.
        """
        self.require_distribution("prediction intervals")
        nodes, weights = np.polynomial.hermite_e.hermegauss(15)
        low, high = zip(*(self.location_limits(eta, node * se) for node in nodes[7:]), strict=True)
        locations, weights = np.array([*low[:0:-1], *high]), weights / weights.sum()
        tails = (1 - level) / 2, (1 + level) / 2
        lower, upper = (self.mixture_quantile(tail, locations, weights, size) for tail in tails)
        return lower, upper

    def location_limits(self, eta: Floats, half_width: Floats) -> tuple[Floats, Floats]:
        """Map the interval eta +- half_width to mu."""
        return self.mean_limits(eta, half_width)

    def quantile(self, probability: float, mu: Floats, size: Floats) -> Floats:
        """Return a quantile of each row's response."""
        return self.mixture_quantile(probability, mu[None], np.ones(1), size)

    def mixture_quantile(
        self, probability: float, locations: Floats, weights: Floats, size: Floats
    ) -> Floats:
        """Return a quantile of a mixture over the rows of ``locations``."""
        low, high = self.limits
        locations = np.clip(locations, max(low + 1e-150, -1e150), min(high - 1e-16, 1e150))
        centre = locations[len(locations) // 2]

        def response(place: Floats) -> Floats:
            return place / size if self.is_count else self.response_at(place, centre, size)

        def cdf(place: Floats) -> Floats:
            return np.asarray(weights @ self.cdf(response(place), locations, size))

        if self.is_count:
            spread = np.sqrt(np.maximum(self.variance(centre) * size, 0.1))
            start = centre * size + special.ndtri(probability) * spread
            limits = 0.0, np.minimum(high * size, 1e300)
            return response(first_reaching(cdf, probability, start, spread, limits, True))
        place = first_reaching(cdf, probability, 0 * centre, 0.5, _PLACES, False)
        return np.where(self.closed & (place == _PLACES[0]), low, response(place))

    def response_at(self, place: Floats, centre: Floats, size: Floats) -> Floats:
        """Map the places of a search, from -60 to 36, to responses around mu = ``centre``."""
        return np.asarray(centre * np.exp(place))


@dataclass(frozen=True)
class Partial(Family):
    """A predictor that does not give a distribution by itself, and has a ``Likelihood`` of its own.

    Whatever needs a distribution gets the ``refusal``.
    """

    known_scale = True
    is_exponential = weights_set_spread = is_integrable = False
    refusal: ClassVar[str]

    def require_distribution(self, purpose: str) -> NoReturn:
        raise ValueError(self.refusal.format(purpose))

    def variance(self, mu: Floats) -> Floats:
        self.require_distribution("variance")

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        self.require_distribution("deviance of a row by itself")

    def log_likelihood(
        self, y: Floats, mu: Floats, weights: Floats, trials: Floats, deviance: float
    ) -> float:
        self.require_distribution("likelihood of a row by itself")

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        self.require_distribution("distribution function")

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        self.require_distribution("responses to simulate")


def y_log_ratio(y: Floats, mu: Floats) -> Floats:
    """Return y log(y / mu), which is zero where y is."""
    ratio = y / mu
    np.log(np.maximum(ratio, TINY, out=ratio), out=ratio)
    return np.multiply(y, ratio, out=ratio)


def are_whole(counts: Floats) -> bool:
    """Tell whether all the counts are whole numbers."""
    return bool((np.abs(counts - np.rint(counts)) <= 1e-3).all())
