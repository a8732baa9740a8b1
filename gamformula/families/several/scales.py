"""Each family's likelihood as a function of its mean and of the log of its scale or shape."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gamformula.families.likelihood import Point
from gamformula.families.parameters import Coordinate
from gamformula.families.tweedie import Tweedie
from gamformula.numerics.arrays import Floats
from gamformula.numerics.gamma_functions import trigamma

# Beyond this, the differences of gamma functions have fewer digits than their series.
_LARGE = 1e3
MOST_THETA = 1e8

# The scores in mu, in the log scale and in any constant; and their information, by pair.
Scored = tuple[list[Any], dict[tuple[int, int], Any]]


@dataclass(frozen=True, eq=False)
class Scale(ABC):
    """A ``family`` at rows whose scale or shape has the ``value``, and whose trials are ``size``.

    A size is a prior weight where that sets the spread, and otherwise 1.
    """

    family: Any
    value: Any
    size: Floats

    # What the parameter is called, which is also the family's own name for it if it has one.
    name: ClassVar[str] = ""
    # The information on the mean is about the value to this power.
    power: ClassVar[float] = 0.0
    # Another parameter of the family, and the scale on which it is estimated.
    constant: ClassVar[Coordinate | None] = None

    @property
    def rowwise(self) -> tuple[Any, Floats]:
        """A family, and the sizes at which its distribution is that of these rows."""
        return self.family, self.size * self.value**self.power

    def variance(self, mu: Floats) -> Floats:
        """Return that of each response."""
        family, size = self.rowwise
        return np.asarray(family.variance(mu) / size)

    def gain(self, mu: Floats) -> Any:
        """Return the derivative of the log of the mean's information in the log of the value."""
        return self.power

    @classmethod
    def guess(cls, pilot: Point) -> float:
        """Return a first value, from a fit in which it is constant."""
        data = pilot.likelihood
        squares = data.weights * (data.y - pilot.mu) ** 2 / data.family.variance(pilot.mu)
        return float(max(squares.mean(), 1e-300) ** (-1 / cls.power))

    @abstractmethod
    def log_density(self, y: Floats, mu: Floats) -> Floats:
        """Return that of each response."""

    @abstractmethod
    def derivatives(self, y: Floats, mu: Floats) -> Scored:
        """Return the scores, and the entries of the expected information that are not zero."""

    def at_zero(self, mu: Floats) -> list[Any]:
        """Return the scores of a count of zero."""
        return self.derivatives(0 * mu, mu)[0]

    def _in_mean(self, y: Floats, mu: Floats) -> tuple[Floats, Floats]:
        information = 1 / self.variance(mu)
        return (y - mu) * information, information


class _Counts(Scale):
    """Poisson and binomial counts, which have no scale."""

    def log_density(self, y: Floats, mu: Floats) -> Floats:
        if not self.family.is_share:
            return np.asarray(special.xlogy(y, mu) - mu - special.gammaln(y + 1))
        hits, misses = self.size * y, self.size * (1 - y)
        ways = -np.log1p(self.size) - special.betaln(hits + 1, misses + 1)
        return np.asarray(special.xlogy(hits, mu) + special.xlog1py(misses, -mu) + ways)

    def derivatives(self, y: Floats, mu: Floats) -> Scored:
        score, information = self._in_mean(y, mu)
        return [score], {(0, 0): information}


class _Sigma(Scale):
    """The standard deviation of a normal response."""

    name, power = "sigma", -2.0

    def log_density(self, y: Floats, mu: Floats) -> Floats:
        size = self.rowwise[1]
        return np.asarray(
            (np.log(size / (2 * np.pi)) - size * self.family.unit_deviance(y, mu)) / 2
        )

    def derivatives(self, y: Floats, mu: Floats) -> Scored:
        score, information = self._in_mean(y, mu)
        own = self.power * (1 - self.rowwise[1] * self.family.unit_deviance(y, mu)) / 2
        return [score, own], {(0, 0): information, (1, 1): self.power**2 / 2}


class _InverseGaussianPhi(_Sigma):
    """The variance of an inverse Gaussian response, over the cube of its mean."""

    name, power = "phi", -1.0

    def log_density(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(super().log_density(y, mu) - 1.5 * np.log(y))


class _Shape(Scale):
    """The shape of a gamma response."""

    name, power = "shape", 1.0

    def log_density(self, y: Floats, mu: Floats) -> Floats:
        shape = self.rowwise[1]
        constant = np.where(
            shape > _LARGE,
            np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape),
            shape * (np.log(shape) - 1) - special.gammaln(shape),
        )
        return np.asarray(constant - shape * self.family.unit_deviance(y, mu) / 2 - np.log(y))

    def derivatives(self, y: Floats, mu: Floats) -> Scored:
        (score, information), shape = self._in_mean(y, mu), self.rowwise[1]
        is_large = shape > _LARGE
        usual = shape * (np.log(shape) - special.digamma(shape))
        own = np.where(is_large, 0.5 + 1 / (12 * shape), usual)
        own -= shape * self.family.unit_deviance(y, mu) / 2
        curvature = np.where(is_large, 0.5 + 1 / (6 * shape), shape * (shape * trigamma(shape) - 1))
        return [score, own], {(0, 0): information, (1, 1): curvature}


class _Field(Scale):
    """A shape that the family has as a field, which then holds a value for each row."""

    power = 1.0

    @property
    def rowwise(self) -> tuple[Any, Floats]:
        return replace(self.family, **{self.name: self.value}), self.size

    def log_density(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(self.rowwise[0].log_density(y, mu, self.size))

    @classmethod
    def guess(cls, pilot: Point) -> float:
        return pilot.likelihood.family.parameters[cls.name]


class _Theta(_Field):
    """The theta of negative binomial counts."""

    name = "theta"

    @classmethod
    def guess(cls, pilot: Point) -> float:
        return min(super().guess(pilot), 10 * (1 + float(pilot.mu.mean())))

    def gain(self, mu: Floats) -> Any:
        return mu / (mu + self.value)

    def at_zero(self, mu: Floats) -> list[Any]:
        theta = self.value
        return [-theta / (theta + mu), theta * (mu / (theta + mu) - np.log1p(mu / theta))]

    def derivatives(self, y: Floats, mu: Floats) -> Scored:
        (score, information), theta = self._in_mean(y, mu), self.value + 0 * mu
        change, after = (y - mu) / (theta + mu), theta + y
        # This is what the difference of two digammas has beyond that of two logarithms.
        rest = np.where(
            theta > _LARGE,
            y / (2 * theta * after) + (theta**-2.0 - after**-2.0) / 12,
            special.digamma(after) - special.digamma(theta) - np.log1p(y / theta),
        )
        logs = np.where(change > -0.5, np.log1p(change.clip(-0.5)), np.log(after / (theta + mu)))
        own = theta * (rest + logs - change)
        return [score, own], {(0, 0): information, (1, 1): _theta_information(mu, theta)}


def _theta_information(mu: Floats, theta: Floats) -> Floats:
    """Return the expected information on log(theta), in a time that does not grow with the counts.

    With the generating function G, it is theta^2 times the integral over t > 0 of
    exp(-theta t) (t (1 - G(exp(-t))) / (1 - exp(-t)) - 1 + exp(-mu t)). The trapezoid rule in
    log t converges fast.
    """
    limit, is_large = (mu / (theta + mu)) ** 2 / 2, theta > _LARGE
    theta = np.minimum(theta, _LARGE)
    low, high = np.log(0.03 / (1 + theta + mu)), np.log(24 / theta)
    count = int(np.max(high - low) / 0.6) + 2
    step, total = (high - low) / (count - 1), np.zeros(len(mu))
    for node in range(count):
        t = np.exp(low + node * step)
        gap = -np.expm1(-t)
        above = -np.expm1(-theta * np.log1p(mu / theta * gap))
        total += t * np.exp(-theta * t) * (t / gap * above + np.expm1(-mu * t))
    return np.where(is_large, limit, theta**2 * step * total)


class _BetaPhi(_Field):
    """The precision of a beta response."""

    name = "phi"

    def gain(self, mu: Floats) -> Any:
        return self.value / (1 + self.value)

    def derivatives(self, y: Floats, mu: Floats) -> Scored:
        phi = self.value
        a, b = mu * phi, (1 - mu) * phi
        whole = special.digamma(phi)
        first = np.log(y) - special.digamma(a) + whole
        second = np.log1p(-y) - special.digamma(b) + whole
        of_a, of_b = trigamma(a), trigamma(b)
        return [phi * (first - second), a * first + b * second], {
            (0, 0): phi**2 * (of_a + of_b),
            (0, 1): phi * (a * of_a - b * of_b),
            (1, 1): a * a * of_a + b * b * of_b - phi**2 * trigamma(phi),
        }


class _StudentSigma(Scale):
    """The scale of a t response."""

    name, power = "sigma", -2.0
    constant = Coordinate(
        "df", lambda df: np.log(np.clip(df, 2, 30) - 1), lambda at: 1 + np.exp(at), -14.0, 14.0
    )

    @classmethod
    def guess(cls, pilot: Point) -> float:
        return pilot.likelihood.family.parameters[cls.name]

    def log_density(self, y: Floats, mu: Floats) -> Floats:
        standard = replace(self.family, sigma=1.0)
        logs = standard.log_density((y - mu) / self.value, 0 * mu, self.size)
        return np.asarray(logs - np.log(self.value))

    def derivatives(self, y: Floats, mu: Floats) -> Scored:
        df, z = min(self.family.df, 1e15), (y - mu) / self.value
        pull, halves = (df + 1) / (df + z * z), np.array([df, df + 1]) / 2
        own = pull * z * z - 1
        tails = (np.diff(special.digamma(halves)) - np.log1p(z * z / df) + own / df) / 2
        among = -np.diff(special.polygamma(1, halves)) / 4 - (df + 5) / (
            2 * df * (df + 1) * (df + 3)
        )
        return [pull * z / self.value, own, (df - 1) * tails], {
            (0, 0): (df + 1) / (df + 3) / self.value**2,
            (1, 1): 2 * df / (df + 3),
            (1, 2): -2 * (df - 1) / ((df + 1) * (df + 3)),
            (2, 2): (df - 1) ** 2 * (among if df < _LARGE else 3.5 / df**4),
        }


class _TweediePhi(Scale):
    """The variance of a Tweedie response, over a power of its mean."""

    name, power = "phi", -1.0
    constant = Coordinate(
        "p",
        lambda p: special.logit(np.clip((p - 1.01) / 0.98, 0.1, 0.9)),
        lambda at: 1.01 + 0.98 * special.expit(at),
        -14.0,
        14.0,
    )

    @classmethod
    def guess(cls, pilot: Point) -> float:
        return pilot.likelihood.family.parameters[cls.name]

    def log_density(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(replace(self.family, phi=1.0).log_density(y, mu, self.rowwise[1]))

    def derivatives(self, y: Floats, mu: Floats) -> Scored:
        (score, information), p = self._in_mean(y, mu), self.family.p
        # Over its mean, a response has a distribution that depends only on p and on this size.
        size = self.rowwise[1] * mu ** (2 - p)
        in_size, in_p = _tweedie_scores(self.family, y / mu, size)
        logs, table = _tweedie_information(self.family.link, round(p, 3))
        own, cross, of_p = (np.interp(np.log(size), logs, each) for each in table)
        rare = np.minimum(size / np.exp(logs[0]), 1.0)
        own, cross, of_p = rare * own, rare * cross, rare * of_p
        tilt, slope = np.log(mu), (p - 1.01) * (1.99 - p) / 0.98
        return [score, -in_size, slope * (in_p - tilt * in_size)], {
            (0, 0): information,
            (1, 1): own,
            (1, 2): slope * (tilt * own - cross),
            (2, 2): slope**2 * (of_p - 2 * tilt * cross + tilt**2 * own),
        }


def _tweedie_scores(family: Tweedie, y: Floats, size: Floats) -> Floats:
    """Return the derivatives of the log density at mean 1 in log(size) and in p."""
    ones, step = np.ones(len(y)), 1e-4 * min(family.p - 1, 2 - family.p)

    def density(by_size: float, by_p: float) -> Floats:
        moved = replace(family, p=family.p + by_p, phi=1.0)
        return moved.log_density(y, ones, size * np.exp(by_size))

    in_size = (density(1e-4, 0) - density(-1e-4, 0)) / 2e-4
    return np.array([in_size, (density(0, step) - density(0, -step)) / (2 * step)])


@lru_cache(maxsize=8)
def _tweedie_information(link: Any, p: float) -> tuple[Floats, Floats]:
    """Tabulate the expected products of ``_tweedie_scores`` against log(size), by quadrature."""
    p = min(max(p, 1.001), 1.999)
    family, alpha = Tweedie(link, p=p), (2 - p) / (p - 1)
    rates = np.geomspace(0.01, 300 / min(alpha, 1), 24)[:, None]
    # A positive response is like a gamma variable, whose quantiles say where its mass lies.
    counts = rates / -np.expm1(-rates)
    shapes = np.minimum(counts * alpha, counts / (1 / alpha + 1 - np.exp(-rates)))
    ends = special.gammaincinv(shapes, [1e-5, 1 - 1e-7]) / shapes * counts / rates
    low, high = np.maximum(ends.T * [[1], [2]], 1e-250) ** 0.1
    places = np.linspace(low, high, 300).T
    y = np.column_stack((0 * rates, places**10))
    sizes = np.broadcast_to(rates * (2 - p), y.shape).ravel()
    chances = np.exp(family.log_density(y.ravel(), np.ones(y.size), sizes)).reshape(y.shape)
    chances[:, 1:] *= 10 * places**9 * (places[:, 1:2] - places[:, :1])
    a, b = _tweedie_scores(family, y.ravel(), sizes).reshape(2, *y.shape)
    table = np.vecdot([a * a, a * b, b * b], chances) / chances.sum(axis=1)
    return np.log(rates[:, 0] * (2 - p)), table


SCALES: dict[str, type[Scale]] = {
    "gaussian": _Sigma,
    "Gamma": _Shape,
    "inverse.gaussian": _InverseGaussianPhi,
    "nb": _Theta,
    "beta": _BetaPhi,
    "t": _StudentSigma,
    "tweedie": _TweediePhi,
    "poisson": _Counts,
    "binomial": _Counts,
}
