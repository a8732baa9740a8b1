"""Scale the check loss to the data: its width, and the density of each row at its quantile.

Pilot fits with the model's own terms give each row's location and spread. The residuals over that
spread are taken to have one distribution, from which the rest follows.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from gamformula.engine.additive.problem import Control, Problem
from gamformula.engine.additive.search import solve_roughly
from gamformula.errors import DataError, DataWarning, warn
from gamformula.families.gamma import Gamma
from gamformula.families.gaussian import Gaussian
from gamformula.families.likelihood import Likelihood
from gamformula.families.links import get_link
from gamformula.families.quantile import Quantile, Smoothed
from gamformula.numerics.arrays import Floats

# The kernel's scale, in standard deviations of a normal response, is this times (df / rows)^(1/3).
_WIDTH = 0.8
_FEWEST_BEYOND = 2.0


def with_smoothed_loss(problem: Problem, control: Control) -> Problem:
    """Return a quantile's problem with the loss that is to be minimised, and any other as it is."""
    data, family = problem.likelihood, problem.likelihood.family
    if not isinstance(family, Quantile):
        return problem
    y, shares = data.y - problem.offset, data.weights / data.weights.mean()
    if not np.ptp(y):
        raise DataError(f"The response is {y[0]:g} in every row, so it has no quantiles to fit.")
    low, high = np.quantile(y, (0.02, 0.98))
    tamed = np.clip(y, 1.5 * low - high / 2, 1.5 * high - low / 2) if high > low else y
    plain = replace(problem, offset=np.zeros(len(y)))
    normal = Likelihood(Gaussian(get_link("identity")), tamed, shares, shares)
    centre = solve_roughly(replace(plain, likelihood=normal), control)
    gaps = y - centre.point.eta
    sizes = np.abs(gaps)
    usual = float(np.quantile(sizes, 0.9)) or float(sizes.max())
    if usual < 1e-12 * np.abs(y).max():
        raise DataError("The terms fit the response exactly, so it has no quantiles to fit.")
    # Outliers and exact fits would decide the spread by themselves.
    sizes = np.minimum(sizes / usual, 5) + 0.02
    amounts = Likelihood(Gamma(get_link("log")), sizes, shares, shares)
    spreads = usual * solve_roughly(replace(plain, likelihood=amounts), control).point.mu
    loss = _loss(data, family.q, gaps, spreads, centre.df)
    rough = solve_roughly(replace(problem, likelihood=loss), control)
    # The fit draws each row towards itself, which would pass for a higher density.
    gaps = data.y - rough.point.eta + rough.df / len(y) * rough.working_residuals
    if (beyond := len(y) * min(family.q, 1 - family.q)) < _FEWEST_BEYOND * rough.df:
        warn(
            f"Only about {beyond:.1f} rows lie beyond the {family.q:g} quantile, for "
            f"{rough.df:.1f} df, so its errors are not to be trusted. Model the distribution "
            "with dispersion= and use predict_quantiles().",
            DataWarning,
        )
    loss = _loss(data, family.q, gaps, spreads, rough.df)
    return replace(problem, likelihood=replace(loss, guide=rough.point.eta))


def _loss(data: Likelihood, q: float, gaps: Floats, spreads: Floats, df: float) -> Smoothed:
    """Return the loss, given how far each response lies above a pilot fit."""
    rows, shares, scaled = len(gaps), data.weights / data.weights.sum(), gaps / spreads
    share = min((df + np.log(rows)) / rows, 0.5) ** (1 / 3)
    # The distance between two quantiles near q says how wide the distribution is there.
    places = special.ndtri(q) + np.array([-0.5, 0.0, 0.5])
    below, at, above = np.quantile(
        scaled, special.ndtr(places), weights=shares, method="inverted_cdf"
    )
    width = _WIDTH * share * max(float(above - below), 0.01)
    under = special.expit((at - scaled) / width)
    level, density = float(shares @ under), float(shares @ (under * (1 - under))) / width
    densities = density / spreads
    variance = float(shares @ (under - level) ** 2)
    gain = float(data.weights @ densities) / (variance * float(data.weights @ data.weights))
    guide, own = data.y - gaps + at * spreads, (data.family, data.y, data.weights, data.trials)
    return Smoothed(*own, width * spreads, level, densities, gain, guide)
