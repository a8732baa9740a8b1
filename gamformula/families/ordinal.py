"""Ordered classes, by the cumulative model P(class k or lower) = F(threshold k - eta)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse, special

from gamformula.errors import DataError
from gamformula.families.base import TINY
from gamformula.families.parameters import (
    Parameterised,
)
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.basis import sparse_rows
from gamformula.numerics.symbols import Expression, estimate, number, total

MOST_CLASSES = 100
_FAR = 1e4


class _Latent(NamedTuple):
    """A distribution by the logs of F, 1 - F and its density f, and by f' / f."""

    below: Callable[[Floats], Floats]
    above: Callable[[Floats], Floats]
    density: Callable[[Floats], Floats]
    bend: Callable[[Floats], Floats]


def _exp(z: Floats) -> Floats:
    return np.exp(np.clip(z, -300, 30))


def _log_expit(z: Floats) -> Floats:
    return np.asarray(np.minimum(z, 0) - np.log1p(_exp(-np.abs(z))))


_LATENT = {
    "logit": _Latent(
        _log_expit,
        lambda z: _log_expit(-z),
        lambda z: 2 * _log_expit(z) - z,
        lambda z: -np.tanh(z / 2),
    ),
    "probit": _Latent(
        special.log_ndtr,
        lambda z: special.log_ndtr(-z),
        lambda z: -(z * z + np.log(2 * np.pi)) / 2,
        np.negative,
    ),
    "cloglog": _Latent(
        lambda z: np.log(-np.expm1(-_exp(z))),
        lambda z: -_exp(z),
        lambda z: z - _exp(z),
        lambda z: 1 - _exp(z),
    ),
}


class _Derivatives(NamedTuple):
    """Each row's score and observed information in the thresholds below and above its class."""

    codes: Ints
    scores: Floats
    own: Floats
    cross: Floats

    @property
    def with_eta(self) -> Floats:
        """The information between each of the two thresholds and eta."""
        return np.asarray(-(self.own + self.cross))


@dataclass(frozen=True)
class Ordinal(Parameterised):
    """Classes with these ``labels``, whose responses are their ``scores``. mu is eta itself."""

    labels: tuple[Any, ...] = ()
    scores: tuple[float, ...] = ()
    thresholds: tuple[float, ...] = ()

    name, aliases = "ordinal", ("ocat", "polr", "cumulative")
    links = ("logit", "probit", "cloglog")
    support = "a whole number, and one of the classes in training"
    known_scale = is_ordered = True
    weights_set_spread = is_exponential = False

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.labels

    @property
    def parameters(self) -> dict[str, float]:
        names = (f"{low}|{high}" for low, high in pairwise(self.labels))
        return dict(zip(names, self.thresholds, strict=True))

    @property
    def parameter_count(self) -> int:
        # The intercept, which the thresholds take over, is counted among the coefficients.
        return len(self.thresholds) - 1

    def admits(self, y: Floats) -> Bools:
        return np.isin(y, self.scores) if self.scores else np.asarray(y == np.rint(y))

    def alternative(self, outside: Floats) -> str:
        return "Give the classes as whole numbers or an ordered categorical, and merge rare ones."

    def guesses(self, y: Floats, weights: Floats) -> dict[str, Any]:
        scores, codes = np.unique(y, return_inverse=True)
        if len(scores) > MOST_CLASSES:
            raise DataError(
                f"An ordinal response can have {MOST_CLASSES} classes, but has {len(scores):,}."
            )
        shares = np.bincount(codes, weights).cumsum() / weights.sum()
        return {
            "labels": self.labels or tuple(map(int, scores)),
            "scores": tuple(scores.tolist()),
            "thresholds": tuple(self.link.forward(shares[:-1]).tolist()),
        }

    def labelled(self, labels: Sequence[Any]) -> Self:
        return replace(self, labels=tuple(labels))

    def shifted(self, by: float | Floats) -> Self:
        return replace(self, thresholds=tuple(np.add(self.thresholds, by).tolist()))

    def centre(self, y: Floats, weights: Floats) -> float:
        return 0.0

    def start(self, y: Floats) -> Floats:
        return np.zeros(len(y))

    def location(self, eta: Floats) -> Floats:
        return eta

    def predictor(self, mu: Floats) -> Floats:
        return mu

    @cached_property
    def _edges(self) -> Floats:
        return np.array([-np.inf, *self.thresholds, np.inf])

    def _ends(self, codes: Ints, eta: Floats) -> Floats:
        """Return the thresholds below and above each class, less eta."""
        return np.clip(self._edges[[codes, codes + 1]] - eta, -_FAR, _FAR)

    def _log_probability(self, low: Floats, high: Floats) -> Floats:
        latent, is_upper = _LATENT[self.link.name], low + high > 0
        larger = np.where(is_upper, latent.above(low), latent.below(high))
        smaller = np.where(is_upper, latent.above(high), latent.below(low))
        return np.asarray(larger + np.log(np.maximum(-np.expm1(smaller - larger), TINY)))

    def probabilities(self, mu: Floats) -> Floats:
        ends = np.clip(self._edges - mu[..., None], -_FAR, _FAR)
        return np.asarray(np.exp(self._log_probability(ends[..., :-1], ends[..., 1:])))

    def expected(self, mu: Floats) -> Floats:
        steps = zip(np.diff(self.scores), self.thresholds, strict=True)
        above = _LATENT[self.link.name].above
        return np.asarray(self.scores[0] + sum(rise * np.exp(above(at - mu)) for rise, at in steps))

    def mean_slope(self, eta: Floats, mean: Floats) -> Floats:
        steps = zip(np.diff(self.scores), self.thresholds, strict=True)
        density = _LATENT[self.link.name].density
        return np.asarray(sum(rise * np.exp(density(at - eta)) for rise, at in steps))

    def mean_in_thresholds(self, eta: Floats) -> Floats:
        gaps = np.array(self.thresholds) - eta[:, None]
        return np.asarray(-np.diff(self.scores) * np.exp(_LATENT[self.link.name].density(gaps)))

    def written_mean(self, eta: Expression) -> Expression:
        steps = zip(np.diff(self.scores).tolist(), self.thresholds, strict=True)
        below = (number(-rise) * self.link.written(estimate(at) - eta) for rise, at in steps)
        return total([self.scores[-1], *below])

    def variance(self, mu: Floats) -> Floats:
        squares = (np.array(self.scores) - self.expected(mu)[:, None]) ** 2
        return np.asarray(np.maximum(np.vecdot(self.probabilities(mu), squares), TINY))

    def _codes(self, y: Floats) -> Ints:
        return np.searchsorted(self.scores, y)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return -2 * self._log_probability(*self._ends(self._codes(y), mu))

    def log_density(self, y: Floats, mu: Floats, weights: Floats) -> Floats:
        return weights * self.unit_deviance(y, mu) / -2

    def _derivatives(self, y: Floats, eta: Floats, weights: Floats) -> _Derivatives:
        latent, codes = _LATENT[self.link.name], self._codes(y)
        ends = self._ends(codes, eta)
        scores = _exp(latent.density(ends) - self._log_probability(*ends)) * [[-1], [1]]
        scores *= np.abs(ends) < _FAR
        own = weights * scores * (scores - latent.bend(ends))
        return _Derivatives(codes, weights * scores, own, weights * scores[0] * scores[1])

    def working(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> tuple[Floats, Floats]:
        rows = self._derivatives(y, eta, weights)
        information = np.maximum(-rows.with_eta.sum(axis=0), 1e-16 * weights)
        return -rows.scores.sum(axis=0) / information, information

    def _by_threshold(self, codes: Ints, values: Floats) -> sparse.csr_array:
        """Place each row's two values in the columns of its thresholds."""
        columns = np.clip(np.add.outer(codes, [-1, 0]), 0, len(self.thresholds) - 1).astype(np.intp)
        return sparse_rows(columns, np.ascontiguousarray(values.T), len(self.thresholds))

    def _information(self, rows: _Derivatives) -> Floats:
        """Return the information among the thresholds, which is tridiagonal."""
        own = np.ones(len(rows.codes)) @ self._by_threshold(rows.codes, rows.own)
        cross = np.bincount(rows.codes, rows.cross, len(self.scores))[1:-1]
        return np.asarray(np.diag(own) + np.diag(cross, 1) + np.diag(cross, -1))

    def observed_information(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> None:
        return None  # the working weights are observed, and ``coupling`` has the rest

    def coupling(
        self, y: Floats, eta: Floats, weights: Floats
    ) -> tuple[sparse.csr_array, Floats] | None:
        rows = self._derivatives(y, eta, weights)
        return self._by_threshold(rows.codes, rows.with_eta), self._information(rows)

    def threshold_score(self, y: Floats, eta: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return the score of the thresholds, and their information."""
        return self._score(rows := self._derivatives(y, eta, weights)), self._information(rows)

    def _score(self, rows: _Derivatives) -> Floats:
        return np.asarray(np.ones(len(rows.codes)) @ self._by_threshold(rows.codes, rows.scores))

    def improved(
        self, y: Floats, eta: Floats, offset: Floats, weights: Floats, df: float
    ) -> tuple[Self, float, float]:
        rows, thresholds = self._derivatives(y, eta, weights), np.array(self.thresholds)
        score = self._score(rows)
        information, working = self._information(rows), -rows.with_eta.sum(axis=0)
        # Thresholds that spread take eta with them, and a step that moves both saves many.
        mean = float(working @ (eta - offset) / working.sum())
        centred = eta - offset - mean
        link = centred @ self._by_threshold(rows.codes, rows.with_eta)
        slope = link / (float(working @ centred**2) + 1e-3)
        step = np.linalg.lstsq(information - np.outer(link, slope), score)[0]
        step /= max(1.0, 2 * np.max(np.abs(np.diff(step) / np.diff(thresholds)), initial=0))
        stretch = float(np.clip(-slope @ step, -0.5, 0.5))
        moved = replace(self, thresholds=tuple((thresholds + step + stretch * mean).tolist()))
        return moved, abs(float(step @ score)), stretch

    def improved_at(self, y: Floats, eta: Floats, weights: Floats, df: float) -> tuple[Self, float]:
        # A common shift is the intercept's to make: the two would chase each other for ever.
        moved = self.improved(y, eta, eta, weights, df)[0]
        return moved.shifted(float(np.mean(self.thresholds) - np.mean(moved.thresholds))), 0.0

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        ends = np.clip(self._edges[np.searchsorted(self.scores, y, "right")] - mu, -_FAR, _FAR)
        return np.exp(_LATENT[self.link.name].below(ends))

    def mass(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        return np.exp(self.unit_deviance(y, mu) / -2)

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        latent = mu + self.link.forward(np.maximum(rng.random(shape), TINY))
        return np.array(self.scores)[np.searchsorted(self.thresholds, latent)]

    def location_limits(self, eta: Floats, half_width: Floats) -> tuple[Floats, Floats]:
        return eta - half_width, eta + half_width

    def mixture_quantile(
        self, probability: float, locations: Floats, weights: Floats, size: Floats
    ) -> Floats:
        cumulative = np.tensordot(weights, self.probabilities(locations), 1).cumsum(axis=1)
        scores = np.array(self.scores)[(cumulative[:, :-1] < probability).sum(axis=1)]
        return np.where(np.isnan(cumulative[:, 0]), np.nan, scores)
