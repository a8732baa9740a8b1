"""A family whose scale or shape has a predictor, or whose counts have extra zeros, or both."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from gamformula.families.base import TINY, Family
from gamformula.families.binomial import Binomial
from gamformula.families.likelihood import Likelihood, Point
from gamformula.families.links import get_link
from gamformula.families.parameters import Coordinate
from gamformula.families.several.base import Derivatives, Parameter, Several
from gamformula.families.several.scales import MOST_THETA, SCALES, Scale
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.symbols import Expression, call

MEAN, DISPERSION, INFLATION = "mean", "dispersion", "zero_inflation"

_SHARED = (
    *("name", "limits", "closed", "support", "is_share", "is_count", "is_additive", "narrower"),
    "weights_set_spread",
)
_SUREST = 20.0
# The information on the mean stays within this log factor of that under a constant scale. For a
# standard deviation that is 1e-7 of the usual one, whatever the units.
_WIDEST = 32.0
_THETA = Coordinate("theta", np.log, np.exp, -np.log(MOST_THETA), np.log(MOST_THETA))


@dataclass(frozen=True)
class Extended(Several):
    """The ``base`` family, with predictors for its log scale and the logit of extra zeros."""

    base: Family = field(kw_only=True)
    has_dispersion: bool = False
    has_inflation: bool = False

    def __post_init__(self) -> None:
        for name in _SHARED:
            object.__setattr__(self, name, getattr(self.base, name))

    @classmethod
    def of(cls, base: Family, names: Sequence[str]) -> "Extended":
        """Extend a family by the components that are named."""
        return cls(base.link, DISPERSION in names, INFLATION in names, base=base)

    @property
    def _kind(self) -> type[Scale]:
        return SCALES[self.name]

    @cached_property
    def _constant(self) -> Coordinate | None:
        """The parameter that is estimated without a formula, if there is one."""
        own = self._kind.constant if self.has_dispersion else _THETA if self._kind.name else None
        return None if own is None or own.name in getattr(self.base, "given", ()) else own

    @cached_property
    def components(self) -> dict[str, Parameter]:
        count, scale = self.parameter_count, self._kind.name
        # With extra zeros, the first predictor no longer gives the mean of the response.
        label = ("mean_share" if self.is_share else "mean_count") * self.has_inflation
        found = {MEAN: Parameter(self.link, label, self.base.ratio_name, count)}
        if self.has_dispersion:
            found[DISPERSION] = Parameter.of("log", scale, f"Ratio of {scale}", count)
        if self.has_inflation:
            found[INFLATION] = Parameter.of("logit", "extra_zeros", "Odds ratio", count)
        return found

    @property
    def single(self) -> Family:
        return self.base

    @property
    def mixes(self) -> bool:
        return self.has_inflation

    @property
    def title(self) -> str:
        return "zero-inflated " * self.has_inflation + self.name

    @property
    def settings(self) -> dict[str, Any]:
        return self.base.settings

    @property
    def parameters(self) -> dict[str, float]:
        modelled = self._kind.name * self.has_dispersion
        return {name: value for name, value in self.base.parameters.items() if name != modelled}

    @property
    def parameter_count(self) -> int:
        return int(self._constant is not None)

    @property
    def limit(self) -> str:
        return self.base.limit if self.parameters else ""

    def admits(self, y: Floats) -> Bools:
        return self.base.admits(y)

    def constants(self, etas: Floats) -> dict[str, float]:
        if (own := self._constant) is None:
            return {}
        return {own.name: float(own.inverse(np.clip(etas[-1], own.low, own.high)))}

    def finished(self, etas: Floats) -> Self:
        values: dict[str, Any] = self.constants(etas[:, 0])
        if (own := self._constant) and not own.low + 1 < (at := float(etas[-1, 0])) < own.high - 1:
            # Near a bound it takes its limit, unless that is a theta of zero.
            values[own.name] = float(own.inverse(at * np.inf)) or values[own.name]
        return replace(super().finished(etas), base=replace(self.base, **values))

    def levels(self, data: Likelihood, pilot: Point | None) -> Floats:
        assert pilot is not None
        levels, family = [0.0], pilot.likelihood.family
        if self.has_dispersion:
            levels.append(np.log(self._kind.guess(pilot)))
        if self.has_inflation:
            zeros, expected = (data.y == 0).mean(), 0.0
            if not family.is_share:
                expected = family.cdf(0 * data.y, pilot.mu, data.trials).mean()
            levels.append(special.logit(np.clip(zeros - expected, zeros / 4, 0.8)))
        if own := self._constant:
            value = self._kind.guess(pilot) if own is _THETA else family.parameters[own.name]
            levels.append(own.forward(value))
        return np.array(levels)

    def other_starts(self, data: Likelihood) -> dict[int, Likelihood]:
        # Zeros may come from a small theta or be extra ones, and each account can have its peak.
        if not (self.has_inflation and self._kind.name):
            return {}
        zeros = replace(data, family=Binomial(get_link("logit")), y=1.0 * (data.y == 0))
        return {1 + self.has_dispersion: zeros}

    def bounds(self, levels: Floats) -> Floats:
        bounds: list[Any] = [(-np.inf, np.inf)]
        if self.has_dispersion:
            reach = _WIDEST / abs(self._kind.power)
            around = levels[1] - reach, levels[1] + reach
            bounds.append((_THETA.low, _THETA.high) if self.is_count else around)
        bounds += [(-_SUREST, _SUREST)] * self.has_inflation
        return np.array(bounds + ([(own.low, own.high)] if (own := self._constant) else []))

    def collapsed(self, data: Likelihood, etas: Floats, bounds: Floats) -> Bools:
        if not self.has_dispersion or self.is_count:
            return super().collapsed(data, etas, bounds)
        rows = etas[1] >= bounds[1, 1] if self._kind.power > 0 else etas[1] <= bounds[1, 0]
        if self.is_additive:
            rows |= _on_ties(data.y, self.location(etas[0]), etas[1])
        return np.asarray(rows)

    def _scale(self, others: Floats, size: Floats) -> Scale:
        """Return the base family at some rows, given the predictors after the first."""
        base, value = self.base, self.base.parameters.get(self._kind.name, 1.0)
        if len(others) >= len(self.components):
            values: dict[str, Any] = self.constants(others[:, 0])
            base, value = replace(base, **values), values.get(self._kind.name, value)
        scale: Any = np.exp(np.clip(others[0], -150, 150)) if self.has_dispersion else value
        return self._kind(base, np.minimum(scale, MOST_THETA) if self.is_count else scale, size)

    def _logit(self, others: Floats) -> Floats:
        return np.asarray(others[int(self.has_dispersion)])

    def _rows(self, data: Likelihood, etas: Floats) -> tuple[Scale, Floats, Floats]:
        """Return the base family at the training rows, their means, and how often each counts."""
        size = self.sizes(data.trials, 1.0)
        return self._scale(etas[1:], size), self.location(etas[0]), data.weights / size

    def log_densities(self, data: Likelihood, etas: Floats) -> Floats:
        scale, mu, counts = self._rows(data, etas)
        logs = scale.log_density(data.y, mu)
        if self.has_inflation:
            logit = self._logit(etas[1:])
            logs = np.where(data.y == 0, np.logaddexp(logit, logs), logs) - np.logaddexp(0, logit)
        return np.asarray(counts * logs)

    def derivatives(self, data: Likelihood, etas: Floats) -> Derivatives:
        scale, mu, counts = self._rows(data, etas)
        # Where the base family's mean, scale and constant are among the predictors.
        places = {0: 0} | ({1: 1} if self.has_dispersion else {})
        places |= {len(places): len(etas) - 1} if self._constant else {}
        scores, entries = scale.derivatives(data.y, mu)
        score, information = np.zeros_like(etas), np.zeros((len(etas), *etas.shape))
        for own, at in places.items():
            score[at] = scores[own]
        for (a, b), entry in entries.items():
            if a in places and b in places:
                information[places[a], places[b]] = information[places[b], places[a]] = entry
        if self.has_inflation:
            at_zero = np.zeros_like(etas)
            scores = scale.at_zero(mu)
            for own, at in places.items():
                at_zero[at] = scores[own]
            empty = scale.log_density(0 * mu, mu)
            self._inflate(score, information, data.y == 0, at_zero, empty, self._logit(etas[1:]))
        slope = self.link.slope(etas[0], mu)
        score[0] *= slope
        information[0] *= slope
        information[:, 0] *= slope
        return Derivatives(counts * score, counts * information)

    def _inflate(
        self,
        score: Floats,
        information: Floats,
        is_zero: Bools,
        at_zero: Floats,
        empty: Floats,
        logit: Floats,
    ) -> None:
        """Mix in the extra zeros, given the base family's score and log probability at zero."""
        at, extra, rest = 1 + self.has_dispersion, special.expit(logit), special.expit(-logit)
        # The chances that a zero is an extra one, and that it is not.
        is_extra, is_own = special.expit(logit - empty), special.expit(empty - logit)
        own_zeros, positive = rest * np.exp(empty), -rest * np.expm1(empty)
        surprise = is_extra * positive
        information *= rest
        information -= own_zeros * is_extra * at_zero * at_zero[:, None]
        information[at] = information[:, at] = own_zeros * is_extra * at_zero
        information[at, at] = (extra + own_zeros) * surprise**2 + positive * extra**2
        score *= np.where(is_zero, is_own, 1.0)
        score[at] = np.where(is_zero, surprise, -extra)

    def gains(self, etas: Floats) -> Floats:
        slopes = np.zeros_like(etas)
        if self.has_dispersion or self._constant:
            gain = self._scale(etas[1:], np.ones(1)).gain(self.location(etas[0]))
            slopes[1 if self.has_dispersion else -1] = gain
        return slopes

    def residuals(self, kind: str, data: Likelihood, etas: Floats) -> Floats:
        scale, mu, counts = self._rows(data, etas)
        mean = self.outcome(etas, 0)[0]
        if kind == "response":
            return np.asarray(data.y - mean)
        if kind == "pearson":
            kept = mean / mu if self.has_inflation else 1.0
            variance = kept * (scale.variance(mu) + (1 - kept) * mu**2)
            return np.asarray((data.y - mean) * np.sqrt(counts / np.maximum(variance, TINY)))
        best = scale.log_density(data.y, np.where(self.closed & (data.y == 0), 1e-150, data.y))
        squares = 2 * (counts * best - self.log_densities(data, etas))
        return np.asarray(np.copysign(np.sqrt(np.maximum(squares, 0)), data.y - mean))

    def outcome(self, etas: Floats, which: int) -> tuple[Floats, Floats]:
        mean, slopes = self.location(etas[0]), np.zeros_like(etas)
        slopes[0] = self.link.slope(etas[0], mean)
        if self.has_inflation:
            logit = self._logit(etas[1:])
            mean, slopes = special.expit(-logit) * mean, special.expit(-logit) * slopes
            slopes[1 + self.has_dispersion] = -special.expit(logit) * mean
        return mean, slopes

    def written_outcome(self, etas: Sequence[Expression], which: int) -> Expression:
        mean = self.base.written_mean(etas[0])
        return call("plogis", -etas[-1]) * mean if self.has_inflation else mean

    def _at_rows(self, size: Floats) -> tuple[Any, Floats, Floats | float]:
        """Return the base family and its sizes at the rows of ``others``, and their extra zeros."""
        others = self.with_first(np.zeros(1))[1:]
        extra = special.expit(self._logit(others)) if self.has_inflation else 0.0
        return *self._scale(others, size).rowwise, extra

    def sizes(self, weights: Floats, scale: float) -> Floats:
        return self.base.sizes(weights, 1.0)

    def expected(self, mu: Floats) -> Floats:
        return mu * (1 - self._at_rows(np.ones(1))[2]) if self.has_inflation else mu

    def variance(self, mu: Floats) -> Floats:
        return self.base.variance(mu)

    def location_limits(self, eta: Floats, half_width: Floats) -> tuple[Floats, Floats]:
        return self.base.location_limits(eta, half_width)

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        family, size, extra = self._at_rows(size)
        return np.asarray(extra * (y >= 0) + (1 - extra) * family.cdf(y, mu, size))

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        family, size, extra = self._at_rows(size)
        draws: Floats = family.draw(rng, mu, size, shape)
        return draws * (rng.random(shape) >= extra) if self.has_inflation else draws

    def quantile(self, probability: float, mu: Floats, size: Floats) -> Floats:
        if self.has_inflation:
            return super().quantile(probability, mu, size)
        family, size, _ = self._at_rows(size)
        return np.asarray(family.quantile(probability, mu, size))

    def quantile_residuals(
        self, y: Floats, mu: Floats, size: Floats, rng: np.random.Generator
    ) -> Floats:
        if self.has_inflation:
            return super().quantile_residuals(y, mu, size, rng)
        family, size, _ = self._at_rows(size)
        return np.asarray(family.quantile_residuals(y, mu, size, rng))

    def prediction_limits(
        self, eta: Floats, se: Floats, size: Floats, level: float, multiple: float
    ) -> tuple[Floats, Floats]:
        if self.has_inflation and not self.is_share:
            return super().prediction_limits(eta, se, size, level, multiple)
        family, size, _ = self._at_rows(size)
        lower, upper = family.prediction_limits(eta, se, size, level, multiple)
        return lower, upper


def _on_ties(y: Floats, mu: Floats, log_sigma: Floats) -> Bools:
    """Mark the tied responses whose sigma is far under the usual residual and the unit of y.

    The likelihood rises without end there, until a penalty or rounding holds it up.
    """
    rows = np.asarray(log_sigma < np.log(1e-5 * np.abs(y - mu).mean() + TINY))
    if rows.any():
        values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        rows &= (counts[codes] > 1) & (
            log_sigma < np.log(0.01 * np.diff(values).min(initial=np.inf))
        )
    return rows
