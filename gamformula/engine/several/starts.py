"""Where the steps of a fit with several predictors start."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gamformula.engine.additive.backfitting import Estimate
from gamformula.engine.additive.problem import Control, Solution
from gamformula.engine.additive.search import solve_roughly
from gamformula.engine.several.stacking import Places
from gamformula.errors import DataError
from gamformula.families.likelihood import Likelihood
from gamformula.families.several.base import Several
from gamformula.numerics.arrays import Floats

# A pilot fit that separates the rows is drawn back to this, so that they keep some information.
_FARTHEST = 6.0


def starts(
    family: Several, data: Likelihood, places: Places, control: Control
) -> Iterator[tuple[Estimate, Floats]]:
    """Yield estimates to climb from, each with a typical value of every predictor.

    In the first, the first predictor is fitted alone and the others are constant. A likelihood that
    can have several peaks also starts from a fit of each predictor that has a response of its own.
    """
    predictors, pilots = places.predictors, dict[int, Solution]()
    if family.single:
        single = replace(data, family=family.single)
        pilots[0] = solve_roughly(replace(predictors[0], likelihood=single), control)
        rounding = data.weights @ (1e-26 * data.y**2 + 1e-16 * (data.y - data.y.mean()) ** 2)
        if pilots[0].point.deviance <= rounding * family.is_additive:
            raise DataError("The terms fit the response exactly, so it has no spread to model.")
    levels = family.levels(data, pilots[0].point if pilots else None)
    estimates = [
        Estimate(pilots[at].u, pilots[at].coefficients)
        if at in pilots
        else Estimate(
            each.parametric.fit(data.weights, level - each.offset),
            [np.zeros(basis.size) for basis in each.bases],
        )
        for at, (each, level) in enumerate(zip(predictors, levels, strict=True))
    ]
    yield _joined(places, estimates), levels
    for at, own in family.other_starts(data).items():
        if predictors[at].parametric.rank > 1 or predictors[at].smoothers:
            fit = solve_roughly(replace(predictors[at], likelihood=own), control)
            share = _FARTHEST / max(np.quantile(np.abs(fit.point.eta), 0.99), _FARTHEST)
            estimates[at] = Estimate(fit.u, fit.coefficients).times(share)
            yield _joined(places, estimates), levels


def _joined(places: Places, estimates: list[Estimate]) -> Estimate:
    coefficients = [own for each in estimates for own in each.coefficients]
    return Estimate(places.joined([each.u for each in estimates]), coefficients)
