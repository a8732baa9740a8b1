"""The uncertainty of a Cox model's baseline hazard, in every quantity that rests on it.

The log of the cumulative baseline moves against the coefficients, by the mean row of those at risk
so far, and has a variance of its own besides.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.errors import DataError
from gamformula.families.cox import Baseline, Hazards
from gamformula.inference.effects import Quantity
from gamformula.inference.sandwich import Clustered
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.state import FitState
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.basis import Basis, as_dense, sparse_rows
from gamformula.numerics.quadratic import Rows

# The position, in a gradient, of the log cumulative baseline of each known stratum.
_BASELINES = -1


def require_cox(estimates: Estimates, purpose: str) -> Baseline:
    """Return the baseline hazard, or refuse a ``purpose`` that needs one."""
    if estimates.model.baseline is None:
        raise ValueError(f"{purpose} is for Cox models, whose response is Surv(time, status).")
    return estimates.model.baseline


def as_times(times: Any) -> Floats:
    """Check the times at which survival is wanted."""
    given = pd.Index(np.atleast_1d(np.asarray(times)).ravel())
    given = np.asarray(given / pd.Timedelta(days=1) if given.dtype.kind == "m" else given)
    if np.ndim(times) > 1 or given.dtype.kind not in "iuf" or not (given >= 0).all():
        raise ValueError("times must be numbers or durations that are not negative.")
    return given


@dataclass(frozen=True, eq=False)
class Drifts:
    """How a fit's baselines move with its coefficients, and apart from them."""

    estimates: Estimates

    @cached_property
    def _state(self) -> FitState:
        return self.estimates.evidence.state("an interval for survival")

    @cached_property
    def _training(self) -> Rows:
        return self._state.model.rows(self._state.frame, None, self._state.problem.bases)

    @cached_property
    def _steps(self) -> tuple[Ints, Floats, Floats, Floats]:
        """For each event time, its stratum's place, the baseline's jump, and two second moments."""
        point = cast(Hazards, self._state.solution.point)
        places = require_cox(self.estimates, "").known.searchsorted(point.likelihood.sets.strata)
        plain, mixed = point.moments(2)[:2]
        return places, point.moments(1)[0], plain, mixed

    def at(self, time: float, factors: Floats) -> tuple[dict[int, Floats], float]:
        """Return the mean row and the own variance of a sum of the strata's log baselines."""
        point = cast(Hazards, self._state.solution.point)
        sets, data = point.likelihood.sets, point.likelihood
        places, steps, plain, mixed = self._steps
        past = sets.times <= time
        totals = np.bincount(places, steps * past, len(factors))
        scales = past * (factors / np.where(totals > 0, totals, np.inf))[places]
        shares = point.spread(plain * scales, mixed * scales)
        means = {
            at: each.transpose_dot(shares) if isinstance(each, Basis) else shares @ each
            for at, each in self._training.items()
        }
        sandwich = self._state.assumed.sandwich
        if sandwich is None:
            return means, float(plain @ scales**2)
        jumps = scales * steps / sets.tied(data.weights)
        shares[sets.events] -= data.weights[sets.events] * jumps[sets.event_times]
        if not isinstance(sandwich, Clustered):
            return means, float(shares @ shares)
        sums = (np.bincount(codes, shares) for codes in sandwich.clusterings)
        return means, max(float(each.var(ddof=1)) * len(each) for each in sums)


@dataclass(frozen=True, eq=False)
class Horizon:
    """A Cox model at one ``time``."""

    drifts: Drifts
    time: float

    @cached_property
    def _baseline(self) -> Baseline:
        return require_cox(self.drifts.estimates, "times=")

    @cached_property
    def _cumulative(self) -> Floats:
        """That of each known stratum; NaN beyond its last time."""
        baseline = self._baseline
        past, totals = baseline.times <= self.time, np.zeros(len(baseline.known))
        places = baseline.known.searchsorted(baseline.strata[past])
        np.maximum.at(totals, places, baseline.cumulative[past])
        return np.where(self.time > baseline.ends, np.nan, totals)

    def survival(self, link: Quantity, strata: Ints) -> Quantity:
        """Return the probability of no event so far, given rows' predictors and ``strata``."""
        known = self._baseline.known
        if not np.isin(strata, known).all():
            raise DataError("Some rows have strata that no training row has.")
        places, rows = known.searchsorted(strata), len(strata)
        own = Basis(sparse_rows(places[:, None], np.ones((rows, 1)), len(known)))
        hazards = self._cumulative[places] * np.exp(np.minimum(link.value, 300))
        logs = link + Quantity.linear(np.zeros(rows), {_BASELINES: own})
        return logs.through(np.exp(-hazards), -hazards * np.exp(-hazards))

    def resolved(self, quantity: Quantity) -> tuple[Quantity, Floats]:
        """Return a quantity in the coefficients alone, and the variance that it has besides."""
        gradient = dict(quantity.gradient)
        factors = np.nan_to_num(as_dense(cast(Basis, gradient.pop(_BASELINES)).rows))
        means, variances = zip(*(self.drifts.at(self.time, each) for each in factors), strict=True)
        drifts = {at: np.array([each[at] for each in means]) for at in gradient}
        return Quantity.linear(quantity.value, less(gradient, drifts)), np.array(variances)


def less(rows: Rows, means: dict[int, Floats]) -> Rows:
    """Return some rows less a dense row for each, or one for all."""
    return {
        at: Basis(sparse.csr_array(each.tocsr().toarray() - means[at]))
        if isinstance(each, Basis)
        else each - means[at]
        for at, each in rows.items()
    }
