"""Newton's steps for a family's own parameters, from derivatives that are summed over the rows."""

from dataclasses import dataclass, replace

import numpy as np

from gamformula.families.base import Family
from gamformula.families.ordinal import Ordinal
from gamformula.families.parameters import Parameterised, Search
from gamformula.numerics import ascent
from gamformula.numerics.arrays import Floats

# The gradient of the log-likelihood in the parameters, and their information.
Slopes = tuple[Floats, Floats]
# A quadratic is trusted this far, on the scales of the search.
_REACH = 1.0


@dataclass(frozen=True, eq=False)
class Parameters:
    """None that are free. ``like`` are some responses, which set the scales of the search."""

    like: Floats

    def places(self, family: Family) -> Floats:
        """Return the parameters on the scales of the search."""
        return np.zeros(0)

    def family_at(self, family: Family, places: Floats) -> Family:
        """Undo ``places``."""
        return family

    def slopes(self, family: Family, y: Floats, eta: Floats, weights: Floats, df: float) -> Slopes:
        """Return the derivatives for some rows, whose share of the model's df is ``df``."""
        return np.zeros(0), np.zeros((0, 0))

    def step(self, family: Family, slopes: Slopes) -> Floats:
        """Return the change in the ``places``, given the derivatives for all the rows."""
        return np.zeros(0)

    def limits(
        self, family: Family, slopes: Slopes, multiple: float
    ) -> dict[str, tuple[float, float]]:
        """Return an interval for each parameter."""
        return {}


def parameters_of(family: Family, y: Floats) -> Parameters:
    """Return the steps that suit a family, given a sample of its responses."""
    like = y[:: 1 + len(y) // 2000]
    if isinstance(family, Ordinal):
        return _Thresholds(like)
    return (
        Free(like)
        if isinstance(family, Parameterised) and family.parameter_count
        else Parameters(like)
    )


class Free(Parameters):
    """Those of a ``Search``."""

    def search(self, family: Family, y: Floats, eta: Floats, weights: Floats, df: float) -> Search:
        """Return the criterion on some rows."""
        assert isinstance(family, Parameterised)
        return Search(family, y, eta, family.location(eta), weights, df, self.like)

    def scales(self, family: Family) -> Search:
        """Return the search without any rows."""
        return self.search(family, *[self.like[:0]] * 3, 0.0)  # type: ignore[call-arg, arg-type]

    def places(self, family: Family) -> Floats:
        return self.scales(family).start

    def family_at(self, family: Family, places: Floats) -> Family:
        search = self.scales(family)
        return search.family_at(np.clip(places, search.low, search.high))  # type: ignore[no-any-return]

    def slopes(self, family: Family, y: Floats, eta: Floats, weights: Floats, df: float) -> Slopes:
        search = self.search(family, y, eta, weights, df)
        return ascent.derivatives(search.value, search.start, search.low, search.high)

    def step(self, family: Family, slopes: Slopes) -> Floats:
        search = self.scales(family)
        start = np.clip(search.start, search.low, search.high)
        bounds = np.maximum(search.low, start - _REACH), np.minimum(search.high, start + _REACH)
        return np.asarray(
            ascent.climb(_quadratic(search, slopes), start, *bounds)[0] - search.start
        )

    def limits(
        self, family: Family, slopes: Slopes, multiple: float
    ) -> dict[str, tuple[float, float]]:
        search = self.scales(family)
        return search.limits(_quadratic(search, slopes), multiple)


def _quadratic(search: Search, slopes: Slopes) -> ascent.Objective:
    def value(at: Floats) -> float:
        step = at - search.start
        return float(step @ (slopes[0] - slopes[1] @ step / 2))

    return value


class _Thresholds(Parameters):
    """Those of ordered classes. Their common shift is left to the intercept."""

    def places(self, family: Family) -> Floats:
        return np.array([*family.parameters.values()])

    def family_at(self, family: Family, places: Floats) -> Family:
        assert isinstance(family, Ordinal)
        is_rising = (np.diff(places) > 0).all()
        return replace(family, thresholds=tuple(places.tolist())) if is_rising else family

    def slopes(self, family: Family, y: Floats, eta: Floats, weights: Floats, df: float) -> Slopes:
        assert isinstance(family, Ordinal)
        return family.threshold_score(y, eta, weights)

    def step(self, family: Family, slopes: Slopes) -> Floats:
        score, information = slopes
        step = np.linalg.lstsq(information, score)[0] - score.sum() / information.sum()
        shrinks = np.abs(np.diff(step) / np.diff(self.places(family)))
        return np.asarray(step / max(1.0, 2 * shrinks.max(initial=0)))
