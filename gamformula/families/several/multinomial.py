"""Unordered classes: each predictor is the log odds of a class against the first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from gamformula.families.likelihood import Likelihood, Point
from gamformula.families.several.base import Derivatives, Parameter, Several
from gamformula.formula.data.columns import level_name
from gamformula.numerics.arrays import Floats
from gamformula.numerics.classes import class_information, pair_information, shares_of
from gamformula.numerics.symbols import Expression, call, number, total


def _with_base(etas: Floats) -> Floats:
    return np.concatenate((np.zeros_like(etas[:1]), etas))


def _log_shares(etas: Floats) -> Floats:
    """Return the log probability of every class, the first among them."""
    logs = _with_base(etas)
    logs -= logs.max(axis=0)
    return np.asarray(logs - np.log(np.exp(logs).sum(axis=0)))


@dataclass(frozen=True)
class Multinomial(Several):
    """Classes with these ``labels``. A response numbers its class from 1, and mu is eta."""

    labels: tuple[Any, ...] = ()

    name, aliases = "multinomial", ("multinom",)
    links = ("logit",)
    weights_set_spread = False

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.labels

    def labelled(self, labels: Sequence[Any]) -> Self:
        return replace(self, labels=tuple(labels))

    @property
    def components(self) -> dict[str, Parameter]:
        return {
            level_name(label): Parameter.of("log", "odds", "Odds ratio")
            for label in self.labels[1:]
        }

    def location(self, eta: Floats) -> Floats:
        return eta

    def predictor(self, mu: Floats) -> Floats:
        return mu

    def log_densities(self, data: Likelihood, etas: Floats) -> Floats:
        own = _log_shares(etas)[data.y.astype(np.intp) - 1, np.arange(len(data.y))]
        return np.asarray(data.weights * own)

    def derivatives(self, data: Likelihood, etas: Floats) -> Derivatives:
        shares = shares_of(_with_base(etas))
        pairs = pair_information(shares, data.weights * shares)
        is_own = data.y == np.arange(1, len(shares) + 1)[:, None]
        # The others' probabilities keep their digits where one less a row's own would not.
        score = np.where(is_own, (shares * ~is_own).sum(axis=0), -shares)
        return Derivatives(data.weights * score[1:], class_information(pairs, len(shares))[1:, 1:])

    def levels(self, data: Likelihood, pilot: Point | None) -> Floats:
        totals = np.bincount(data.y.astype(np.intp), data.weights)
        return np.asarray(np.log(totals[2:] / totals[1]))

    def residuals(self, kind: str, data: Likelihood, etas: Floats) -> Floats:
        logs = self.log_densities(data, etas) / data.weights
        if kind == "response":
            return np.asarray(-np.expm1(logs))
        squares = -2 * logs if kind == "deviance" else np.expm1(np.minimum(-logs, 700))
        return np.asarray(np.sqrt(data.weights * np.abs(squares)))

    def outcome(self, etas: Floats, which: int) -> tuple[Floats, Floats]:
        logs = _log_shares(etas)
        share = np.exp(logs[which])
        slopes = -share * np.exp(logs)
        slopes[which] = -share * np.expm1(logs[which])
        return share, slopes[1:]

    def written_outcome(self, etas: Sequence[Expression], which: int) -> Expression:
        logs = [number(0), *etas]
        odds = (call("exp", each - logs[which]) for at, each in enumerate(logs) if at != which)
        return call("/", 1, total([1, *odds]))

    def probabilities(self, mu: Floats) -> Floats:
        return np.moveaxis(shares_of(_with_base(self.with_first(mu))), 0, -1)

    def _no_order(self, purpose: str) -> NoReturn:
        raise ValueError(
            f"The classes of a multinomial model have no order, and so no {purpose}. Use "
            "predict_proba(), plot_proba() or avg_predictions()."
        )

    def expected(self, mu: Floats) -> Floats:
        self._no_order("mean")

    def variance(self, mu: Floats) -> Floats:
        self._no_order("variance")

    def quantile(self, probability: float, mu: Floats, size: Floats) -> Floats:
        self._no_order("quantiles")

    def prediction_limits(
        self, eta: Floats, se: Floats, size: Floats, level: float, multiple: float
    ) -> tuple[Floats, Floats]:
        self._no_order("prediction intervals")

    def cdf(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        is_counted = np.arange(len(self.labels)) < y[:, None]
        return np.asarray(np.vecdot(self.probabilities(mu), is_counted))

    def mass(self, y: Floats, mu: Floats, size: Floats) -> Floats:
        return self.cdf(y, mu, size) - self.cdf(y - 1, mu, size)

    def draw(
        self, rng: np.random.Generator, mu: Floats, size: Floats, shape: tuple[int, ...]
    ) -> Floats:
        below = self.probabilities(mu).cumsum(axis=-1)[..., :-1]
        return np.asarray(1.0 + (below < rng.random((*shape, 1))).sum(axis=-1))
