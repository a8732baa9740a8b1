"""Cox's proportional hazards, by the partial likelihood with Efron's rule for tied events.

Given the baseline hazard, each row's status is like a Poisson count. Its expected number of events
is therefore its working weight, and the baseline is the nuisance that takes some of that away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from gamformula.families.base import TINY, Partial, y_log_ratio
from gamformula.families.likelihood import Likelihood, Point
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.nuisance import Nuisance, Stacked
from gamformula.numerics.risk_sets import RiskSets

# In simulations, each coefficient uses up about this much of an event.
_OVERFIT = 0.75
# The first step changes no log hazard ratio by more than this.
_LONGEST = 10.0


@dataclass(frozen=True)
class Cox(Partial):
    """A hazard that is the baseline's times exp(eta). The "mean" is that relative risk."""

    name, aliases = "cox", ("cox.ph", "coxph")
    links = ("log",)
    limits, closed, support = (0.0, np.inf), True, "0 or 1"
    drops_intercept = True
    refusal = "A Cox model gives relative hazards, so it has no {}. Use survival()."

    @property
    def parameter_count(self) -> int:
        # The baseline takes over the intercept, which is counted among the coefficients.
        return -1

    @property
    def ratio_name(self) -> str:
        return "Hazard ratio"

    def centre(self, y: Floats, weights: Floats) -> float:
        return 1.0

    def start(self, y: Floats) -> Floats:
        return np.ones(len(y))


@dataclass(frozen=True, eq=False)
class Baseline:
    """The ``cumulative`` hazard where eta is 0, at the event ``times`` of ``RiskSets``.

    ``ends`` has the last time at which any row was observed, for each of the ``known`` strata.
    """

    times: Floats
    strata: Ints
    cumulative: Floats
    known: Ints
    ends: Floats
    events: int

    def of(self, stratum: int) -> tuple[Floats, Floats]:
        """Return a stratum's event times in rising order, and the cumulative hazard at each."""
        own = slice(*self.strata.searchsorted([stratum, stratum + 1]))
        return self.times[own][::-1], self.cumulative[own][::-1]


@dataclass(frozen=True, eq=False)
class Survival(Likelihood):
    """Rows of the ``strata`` that are at risk from ``start`` to ``stop``; y is 1 for an event."""

    start: Floats | None
    stop: Floats
    strata: Ints

    def at(self, eta: Floats) -> "Hazards":
        return Hazards(self, eta)

    @cached_property
    def sets(self) -> RiskSets:
        """Who is at risk at each event time."""
        return RiskSets.of(self.start, self.stop, self.y > 0, self.strata)

    @cached_property
    def event_weights(self) -> Floats:
        """For each event, the mean weight of the events at its time."""
        totals, counts = self.sets.tied(self.weights), self.sets.tied(self.y)
        return np.asarray((totals / counts)[self.sets.event_times])

    @cached_property
    def saturated(self) -> float:
        """The partial log-likelihood if the rows with events had all the risk."""
        totals = self.sets.tied(self.weights)[self.sets.event_times]
        return -float(self.event_weights @ np.log(totals * (1 - self.sets.fractions)))

    def null_deviance(self, offset: Floats) -> float:
        return self.at(offset).deviance


@dataclass(frozen=True, eq=False)
class Hazards(Point):
    """The partial likelihood at one linear predictor."""

    likelihood: Survival

    @cached_property
    def _logs(self) -> Floats:
        """eta from its largest value, so that no risk overflows."""
        return np.asarray(self.eta - self.eta.max())

    @cached_property
    def risks(self) -> Floats:
        """Each row's weight times its relative hazard."""
        return np.asarray(self.likelihood.weights * np.exp(np.maximum(self._logs, -300)))

    @cached_property
    def _totals(self) -> Floats:
        """For each event, the risk of all the rows, less Efron's share of those tied with it."""
        sets = self.likelihood.sets
        tied = sets.tied(self.risks)
        totals = np.maximum(sets.at_risk(self.risks), tied)
        return np.asarray(totals[sets.event_times] - sets.fractions * tied[sets.event_times])

    def moments(self, power: int) -> list[Floats]:
        """Return, at each time, sums over its events of weight * fraction^j / total^power."""
        sets, shares = self.likelihood.sets, self.likelihood.event_weights / self._totals**power
        return [
            np.asarray(np.bincount(sets.event_times, shares * sets.fractions**j), float)
            for j in range(power + 1)
        ]

    def spread(self, for_all: Floats, less_for_events: Floats) -> Floats:
        """Return each row's risk times a sum over its times, less something at its own event."""
        sets = self.likelihood.sets
        sums = sets.while_at_risk(for_all)
        sums[sets.events] -= less_for_events[sets.event_times]
        sums.T[...] *= self.risks
        return sums

    @cached_property
    def expected(self) -> Floats:
        """Each row's weight times its expected number of events."""
        return self.spread(*self.moments(1))

    @cached_property
    def llf(self) -> float:
        data = self.likelihood
        own = (data.weights * data.y) @ self._logs
        return float(own - data.event_weights @ np.log(self._totals))

    @property
    def is_valid(self) -> bool:
        return bool(np.isfinite(self.eta).all())

    @cached_property
    def deviance(self) -> float:
        return max(2 * (self.likelihood.saturated - self.llf), 0.0) if self.is_valid else np.inf

    def working(self) -> tuple[Floats, Floats]:
        data = self.likelihood
        # A row that is at risk at no event time has no information, but needs a positive weight.
        weights = np.maximum(self.expected, 1e-12 * data.weights)
        return (data.weights * data.y - self.expected) / weights, weights

    def trusted_share(self, move: Floats) -> float:
        # An event whose hazard falls far has a huge working residual, though it costs little.
        longest = _LONGEST + np.ptp(self.eta) / 2
        return float(longest / max(np.ptp(move), longest))

    @cached_property
    def nuisance(self) -> "RiskMeans":
        return RiskMeans(self)

    def residuals(self, kind: str, rng: np.random.Generator | None = None) -> Floats:
        y, weights = self.likelihood.y, self.likelihood.weights
        expected = np.maximum(self.expected / weights, TINY)
        if kind == "working":
            return self.working()[0]
        if rng is not None:  # a censored row would have had its event at some later time
            later = np.where(y > 0, 1.0, rng.random(len(y)))
            return np.asarray(-special.ndtri(np.clip(np.exp(-expected) * later, 1e-16, 1 - 1e-16)))
        if kind == "deviance":
            squares = 2 * weights * (y_log_ratio(y, expected) - (y - expected))
            return np.asarray(np.copysign(np.sqrt(np.maximum(squares, 0)), y - expected))
        return (y - expected) * (np.sqrt(weights / expected) if kind == "pearson" else 1.0)

    def baseline(self) -> Baseline:
        """Return the cumulative hazard of a row whose eta is 0."""
        data, sets = self.likelihood, self.likelihood.sets
        cumulative = sets.accumulated(self.moments(1)[0]) * np.exp(-min(self.eta.max(), 700))
        known, codes = np.unique(data.strata, return_inverse=True)
        ends = np.zeros(len(known))
        np.maximum.at(ends, codes, data.stop)
        return Baseline(sets.times, sets.strata, cumulative, known, ends, len(sets.events))


class RiskMeans(Nuisance):
    """The information in the means of the risk sets, which the baseline hazard takes.

    The overall level of the hazard is left to the intercept.
    """

    def __init__(self, point: Hazards) -> None:
        self.point, self.sets = point, point.likelihood.sets
        self.residuals, self._weights = point.working()
        self._squares = [each[:, None] for each in point.moments(2)]

    def _sums(self, columns: Floats) -> tuple[Floats, Floats]:
        weighted = np.multiply(self.point.risks[:, None], columns, order="C")
        return self.sets.at_risk(weighted), self.sets.tied(weighted)

    def whole(self, columns: Floats) -> Floats:
        """Return N X with the overall level in the baseline too."""
        (risk, tied), (plain, mixed, square) = self._sums(columns), self._squares
        return self.point.spread(plain * risk - mixed * tied, mixed * risk - square * tied)

    def times(self, columns: Floats) -> Floats:
        # The whole of N gives W for a constant, so centring takes the level out.
        return self.whole(columns - self._weights @ columns / self._weights.sum())

    def form(self, columns: Stacked) -> Floats:
        risks, (plain, mixed, square) = self.point.risks, self._squares
        level = columns.transpose_dot(self._weights)
        form = -np.outer(level, level) / self._weights.sum()
        for times, sums in self.sets.in_blocks(risks, columns):
            if (ties := np.flatnonzero(mixed[times])).size:
                tied = self.sets.tied_at(at := ties + times.start, risks, columns)
                half = tied.T @ (square[at] / 2 * tied - mixed[at] * sums[ties])
                form += half + half.T
            sums *= np.sqrt(plain[times])
            form += sums.T @ sums
        return np.asarray(form)

    def information(self, columns: Floats, factors: Sequence[Floats | float]) -> list[Floats]:
        """Return that of the columns, with each event time's share times each of some factors."""
        (risk, tied), hazards, found = self._sums(columns), self.point.moments(1), []
        for own in factors:
            plain, mixed, square = (own * each[:, 0] for each in self._squares)
            expected = self.point.spread(*(own * each for each in hazards))
            half = tied.T * square @ tied / 2 - tied.T * mixed @ risk
            found.append(columns.T * expected @ columns - risk.T * plain @ risk - half - half.T)
        return found

    def inflation(self, columns: int) -> float:
        data = self.point.likelihood
        return 1 / max(1 - _OVERFIT * columns / float(data.weights @ data.y), 0.25)

    def schoenfeld(self, columns: Floats) -> Floats:
        """Return each event's row less the mean of the rows that were at risk."""
        (risk, tied), (plain, mixed) = self._sums(columns), self.point.moments(1)
        totals = self.sets.tied(self.point.likelihood.weights)
        means = (plain[:, None] * risk - mixed[:, None] * tied) / totals[:, None]
        return np.asarray(columns[self.sets.events] - means[self.sets.event_times])

    def scores(self, columns: Floats) -> Floats:
        events, weights = self.sets.events, self.point.likelihood.weights
        scores = self.whole(columns) - self.point.expected[:, None] * columns
        scores[events] += weights[events, None] * self.schoenfeld(columns)
        return scores
