"""Scale the check loss to the data: its width, and the density of each row at its quantile.

Pilot fits with the model's own terms give each row's location and spread. The residuals over that
spread are taken to have one distribution. Little rests on that: the kernel is narrow where it would
shift the fit, and a model without smoothers uses the densities that it sees.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.search import solve_roughly
from gamformula.errors import DataError, DataWarning, warn
from gamformula.families.gamma import Gamma
from gamformula.families.gaussian import Gaussian
from gamformula.families.likelihood import Likelihood, Point
from gamformula.families.links import get_link
from gamformula.families.quantile import Quantile, Smoothed
from gamformula.numerics.arrays import Floats

# The kernel's scale, in standard deviations of a normal response, is this times (df / rows)^(1/3).
_WIDTH = 0.8
_FEWEST_BEYOND = 2.0
# The shift of the level that smoothing may cause, in standard errors of the fit.
_SHIFT = 0.15
# The modelled density counts as this many rows near the fit for each df, in a kernel so much wider.
_DOUBT, _WIDER = 1.5, 1.25


def with_smoothed_loss(problem: Problem, control: Control) -> Problem:
    """Return a quantile's problem with the loss that is to be minimised, and any other as it is."""
    data, family = problem.likelihood, problem.likelihood.family
    if not isinstance(family, Quantile):
        return problem
    pilots, centre, spread = Pilots.of(problem, control)
    gaps, spreads, rows = (
        data.y - problem.offset - centre.point.eta,
        pilots.unit * spread.point.mu,
        len(data.y),
    )
    kernel = kernel_for(data, family.q, gaps, spreads, centre.df, rows)
    loss = kernel._replace(trust=0.0).loss(data, spreads, data.y - gaps + kernel.at * spreads)
    rough = solve_roughly(replace(problem, likelihood=loss), control)
    warn_of_few_beyond(family.q, rows, rough.df)
    gaps = left_out_gaps(rough.point, rough.working_residuals, rough.df / rows)
    kernel = kernel_for(data, family.q, gaps, spreads, rough.df, rows).for_terms(problem)
    return replace(problem, likelihood=kernel.loss(data, spreads, rough.point.eta))


class Pilots(NamedTuple):
    """The likelihoods of the pilot fits, which have no offset.

    For the location, responses are clipped to ``low`` and ``high``. Spreads are in a ``unit``, and
    weights are divided by their ``mean_weight``.
    """

    low: float
    high: float
    mean_weight: float
    unit: float = 1.0

    @classmethod
    def of(cls, problem: Problem, control: Control) -> tuple["Pilots", Solution, Solution]:
        """Return them for a problem, with the fits of each row's location and of its spread."""
        data, y = problem.likelihood, problem.likelihood.y - problem.offset
        if not np.ptp(y):
            raise DataError(
                f"The response is {y[0]:g} in every row, so it has no quantiles to fit."
            )
        low, high = np.quantile(y, (0.02, 0.98))
        low, high = (
            (1.5 * low - high / 2, 1.5 * high - low / 2) if high > low else (-np.inf, np.inf)
        )
        pilots, plain = cls(low, high, data.weights.mean()), replace(problem, offset=0 * y)
        normal = pilots.location(data, problem.offset)
        centre = solve_roughly(replace(plain, likelihood=normal), control)
        sizes = np.abs(y - centre.point.eta)
        pilots = pilots._replace(unit=float(np.quantile(sizes, 0.9)) or float(sizes.max()))
        if pilots.unit < 1e-12 * np.abs(y).max() + 1e-8 * np.ptp(normal.y):
            raise DataError("The terms fit the response exactly, so it has no quantiles to fit.")
        amounts = pilots.spread(data, problem.offset + centre.point.eta)
        return pilots, centre, solve_roughly(replace(plain, likelihood=amounts), control)

    def location(self, data: Likelihood, offset: Floats) -> Likelihood:
        """Return the likelihood for the location of some rows."""
        tamed, shares = (
            np.clip(data.y - offset, self.low, self.high),
            data.weights / self.mean_weight,
        )
        return Likelihood(Gaussian(get_link("identity")), tamed, shares, shares)

    def spread(self, data: Likelihood, location: Floats) -> Likelihood:
        """Return the likelihood for their spread, given their ``location`` with its offset."""
        # Outliers and exact fits would decide the spread by themselves.
        sizes = np.minimum(np.abs(data.y - location) / self.unit, 5) + 0.02
        shares = data.weights / self.mean_weight
        return Likelihood(Gamma(get_link("log")), sizes, shares, shares)


def left_out_gaps(point: Point, working_residuals: Floats, leverage: float) -> Floats:
    """Return how far each response lies above a fit, allowing for the rows' mean ``leverage``."""
    # The fit draws each row towards itself, which would pass for a higher density.
    return point.likelihood.y - point.eta + leverage * working_residuals


def warn_of_few_beyond(q: float, rows: int, df: float) -> None:
    """Warn if too few rows lie beyond a quantile for its df."""
    if (beyond := rows * min(q, 1 - q)) < _FEWEST_BEYOND * df:
        warn(
            f"Only about {beyond:.1f} rows lie beyond the {q:g} quantile, for "
            f"{df:.1f} df, so its errors are not to be trusted. Model the distribution "
            "with dispersion= and use predict_quantiles().",
            DataWarning,
        )


class Kernel(NamedTuple):
    """The smoothing of the loss in units of each row's spread, where the quantile is ``at``.

    A row's density is the modelled one, but for the share ``trust``, which is that seen at the row.
    """

    at: float
    width: float
    level: float
    density: float
    gain: float
    trust: float

    @classmethod
    def of(
        cls, q: float, scaled: Floats, shares: Floats, df: float, rows: int, precision: float
    ) -> "Kernel":
        """Choose it for gaps that are ``scaled`` by the spreads, with these ``shares`` of weight.

        ``precision`` is the sum of the weights over the spreads, divided by that of their squares.
        """
        share = min((df + np.log(rows)) / rows, 0.5) ** (1 / 3)
        # The distance between two quantiles near q says how wide the distribution is there.
        places = special.ndtri(q) + np.array([-0.5, 0.0, 0.5])
        below, at, above = np.quantile(
            scaled, special.ndtr(places), weights=shares, method="inverted_cdf"
        )
        unit = max(float(above - below), 0.01)
        # Smoothing shifts the level by this times the squared width. That is undone only as far as
        # the spreads are right, so it must be small beside the error of the fit.
        slope = abs(places[1] + 4 * (above + below - 2 * at) / unit)
        shift = np.pi**2 / 6 * np.exp(-(places[1] ** 2) / 2) / np.sqrt(2 * np.pi) * slope
        allowed = _SHIFT * np.sqrt(q * (1 - q) * df / rows)
        width = unit * min(_WIDTH * share, float(np.sqrt(allowed / max(shift, 1e-9))))
        under = special.expit((at - scaled) / width)
        level, density = float(shares @ under), float(shares @ (under * (1 - under))) / width
        gain = density * precision / float(shares @ (under - level) ** 2)
        level = float(np.clip(level, q - 2 * allowed, q + 2 * allowed))  # ties can move it far
        near = 6 * rows * density * width / df
        return cls(at, width, level, density, gain, near / (near + _DOUBT))

    def for_terms(self, problem: Problem) -> "Kernel":
        """Trust the model if it has smoothers: its spread can bend, and they have few rows each."""
        return self._replace(trust=0.0) if problem.smoothers else self

    def loss(self, data: Likelihood, spreads: Floats, guide: Floats) -> Smoothed:
        """Return the loss of some rows, given a ``guide`` to their quantile."""
        own, widths = (data.family, data.y, data.weights, data.trials), self.width * spreads
        under = special.expit((guide - data.y) / (_WIDER * widths))
        seen = under * (1 - under) / (_WIDER * widths)
        modelled = self.density / spreads
        densities = modelled + self.trust * (seen - modelled)
        return Smoothed(*own, widths, self.level, densities, modelled, self.gain, guide)


def kernel_for(
    data: Likelihood, q: float, gaps: Floats, spreads: Floats, df: float, rows: int
) -> Kernel:
    """Return the kernel for so many ``rows``, given how far some lie above a pilot fit."""
    weights = data.weights
    precision = float(weights @ (1 / spreads) / (weights @ weights))
    return Kernel.of(q, gaps / spreads, weights / weights.sum(), df, rows, precision)
