"""Choose the width of a local fit by cross-validation.

With A the inverse information of eta at a row, and s and I the row's own score and information,
leaving the row out of its window moves eta by -(1 - A I)^-1 A s. That is exact for least squares,
and one scoring step otherwise. The row's leverage is tr(A I).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gamformula.engine.local.likelihood import information_matrix
from gamformula.engine.local.newton import SEPARATED, UNFINISHED
from gamformula.engine.local.smoother import EXACT_ROWS, LocalSmoother, Precision
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.kernels import Kernel
from gamformula.numerics.local.polynomials import monomial_factors
from gamformula.numerics.local.quick.pieces import Estimates
from gamformula.numerics.local.windows import Width

# Candidates need only be ranked, so they are approximated sooner and more loosely than a fit.
_ROUGH, _ROUGH_REACH = Precision(300, 50.0), 4.0
# Several predictors are scored at this many rows; or, if every window must be fitted from its own
# rows, at enough to make about so many pairs of a target and a row.
_SCORED, _SCORED_PAIRS, _FEWEST_SCORED = 6_000, 10_000_000, 500
# The search narrows by this factor, and ends once so many candidates in a row are no better.
_STEP, _PATIENCE, _REFINEMENTS = 1.6, 3, 3


@dataclass(frozen=True)
class Assessment:
    """How well a fit does at some of its rows.

    Attributes
    ----------
    loocv, gcv
        Mean deviances for a row of the weight it has. A row whose window can say nothing without
        it, or has no finite maximum, is predicted by the mean of all rows.
    stranded
        Whether there are such rows.
    """

    eta: Floats
    leverages: Floats
    loocv: float
    gcv: float
    stranded: bool


def assess(smoother: LocalSmoother, found: Estimates, rows: Ints | slice) -> Assessment:
    """Assess the estimates at ``rows``, which must hold their inverse information."""
    likelihood, y, weights = smoother.model.likelihood, smoother.y[:, rows], smoother.weights[rows]
    eta, matrices = smoother.combine(found, smoother.covariates[:, rows])
    if smoother.model.has_offset:
        eta = eta + smoother.offset[rows]
    with np.errstate(all="ignore"):  # rows at which this fails are stranded
        score, factors = likelihood.derivatives(eta, weights, weights * y)
        information = information_matrix(factors, len(score))
        leverages, moves = _leave_out(matrices[:, 0], score, information)
        left_out = likelihood.unit_deviance(y, eta - moves)
        deviances = likelihood.unit_deviance(y, eta)
    stranded = ~np.isfinite(left_out + deviances) | (found.flags & (SEPARATED | UNFINISHED) > 0)
    if stranded.any():
        left_out[stranded] = deviances[stranded] = _null_deviances(smoother, y, stranded)
    count, kept = len(weights), 1 - float(np.nan_to_num(leverages, nan=1.0).mean())
    gcv = float(weights @ deviances) / count / kept**2 if kept > 1e-8 else math.inf
    return Assessment(eta, leverages, float(weights @ left_out) / count, gcv, bool(stranded.any()))


def _leave_out(inverse: Floats, score: Floats, information: Floats) -> tuple[Floats, Floats]:
    """Return the leverages, and the fall in eta without each row; NaN if it cannot be spared."""
    if len(score) == 1:
        leverages = inverse[:, 0, 0] * information[0, 0]
        rest = 1 - leverages
        rest[rest < 1e-8] = np.nan
        return leverages, score * inverse[:, 0, 0] / rest
    own = inverse @ information.transpose(2, 0, 1)
    rest = np.eye(len(score)) - own
    lost = ~(np.linalg.det(rest) > 1e-8)
    rest[lost] = np.eye(len(score))
    moves = np.linalg.solve(rest, inverse @ score.T[:, :, None])[:, :, 0].T
    return np.einsum("mcc->m", own), np.where(lost, np.nan, moves)


def _null_deviances(smoother: LocalSmoother, y: Floats, rows: Bools) -> Floats:
    likelihood = smoother.model.likelihood
    level = likelihood.start((smoother.y @ smoother.weights / smoother.weights.sum())[:, None])[0]
    return likelihood.unit_deviance(y[:, rows], level)


@dataclass(frozen=True)
class Choice:
    """The best width, and every width that was tried with its criterion."""

    width: Width
    tried: dict[float, float]
    limited: bool

    @property
    def criterion(self) -> float:
        """The least criterion."""
        return min(self.tried.values())


def choose_width(smoother: LocalSmoother, kernel: Kernel, method: str, kind: str | None) -> Choice:
    """Minimise "loocv" or "gcv" over a "bandwidth" or a number of "neighbors".

    With no ``kind``, choose a bandwidth; but if sparse rows keep that from getting narrower, and a
    number of neighbours does better, choose that.
    """
    points, model = smoother.points, smoother.model
    rows = None
    if not (quick := smoother.is_quick(Width(kernel))) or smoother.distance:
        count = _SCORED if quick else max(_FEWEST_SCORED, _SCORED_PAIRS // smoother.size)
        count = min(count, smoother.size)
        ranks = ((np.arange(count) + 0.5) * (smoother.size / count)).astype(np.intp)
        rows = np.lexsort([*smoother.y, *points])[ranks]

    def criterion(width: Width) -> tuple[float, bool]:
        if rows is not None:
            if smoother.size > EXACT_ROWS:
                width = replace(width, gaussian_reach=_ROUGH_REACH)
            found = smoother.at(points[:, rows], width, matrices=1, precision=_ROUGH)
            result = assess(smoother, found, rows)
        else:
            found = smoother.at_rows(width, matrices=1, precision=_ROUGH)
            result = assess(smoother, found, slice(None))
        return result.loocv if method == "loocv" else result.gcv, result.stranded

    def by_neighbors() -> Choice:
        size = len(monomial_factors(len(points), model.degree)) * (1 + model.covariates)
        fewest = min(smoother.size, size + 1)
        return _search(criterion, lambda k: Width(kernel, 0.0, round(k)), smoother.size, fewest)

    if kind == "neighbors":
        return by_neighbors()
    extent = float(np.ptp(points))
    if smoother.distance:
        places = smoother.distance.place(points, points.mean(axis=1, keepdims=True))
        extent = 2 * float(smoother.distance.between(np.zeros((1, len(points))), places).max())
    widest = extent * math.sqrt(1 / kernel.variance) / 2
    choice = _search(criterion, lambda h: Width(kernel, h), widest, widest * 1e-12)
    if kind is None and choice.limited:
        return min(choice, by_neighbors(), key=lambda each: each.criterion)
    return choice


def _search(
    criterion: Callable[[Width], tuple[float, bool]],
    make: Callable[[float], Width],
    widest: float,
    narrowest: float,
) -> Choice:
    """Narrow the width until the criterion has clearly turned, then refine around the best."""
    tried: dict[Width, tuple[float, bool]] = {}

    def score(size: float) -> float:
        if (width := make(size)) not in tried:
            tried[width] = criterion(width)
        return tried[width][0]

    def better(size: float, best: float) -> bool:
        return score(size) < score(best) * (1 - 1e-9) - floor

    floor = 1e-24 * float(score(widest))
    best, size, misses = widest, widest, 0
    while size > narrowest and misses < _PATIENCE:
        size = max(size / _STEP, narrowest)
        if better(size, best):
            best, misses = size, 0
        # Until windows are narrower than the finest feature the criterion is flat, so go on.
        elif score(size) > score(best) * 1.005 or size < widest / 300:
            misses += 1
    limited = tried[make(max(best / _STEP, size))][1]
    for level in range(1, _REFINEMENTS + 1):
        factor = _STEP ** (0.5**level)
        for size in (min(best * factor, widest), max(best / factor, narrowest)):
            if better(size, best):
                best = size
                break
    scores = {width.neighbors or width.bandwidth: value for width, (value, _) in tried.items()}
    return Choice(make(best), dict(sorted(scores.items())), limited)
