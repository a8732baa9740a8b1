"""REML, GCV and leave-one-out criteria of a small penalised regression, and their minima."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats

# The log distance from a penalty that leaves about one df to one that leaves none that shows.
_OUT_OF_PLAY = 14.0
# Noise of this share of the sum of squares is always assumed, so that data without any get a fit.
_NUGGET = 1e-10
_SCAN_STEP = 0.15


@dataclass(frozen=True, eq=False)
class Regression:
    """Least squares with the diagonal penalty ``fixed`` + exp(rho) @ ``penalties``.

    ``matrix`` holds the cross-products, and its last column is the response.
    """

    matrix: Floats
    fixed: Floats
    penalties: Floats
    rows: int
    known_scale: bool

    @cached_property
    def free_rows(self) -> float:
        """The number of rows, less the number of coefficients without a penalty."""
        free = np.count_nonzero(self.fixed + self.penalties.sum(axis=0) == 0)
        return max(self.rows - int(free), 1)

    def misfit(self, penalised_rss: float) -> float:
        """Return the share of the data in minus twice the log restricted likelihood."""
        return float(penalised_rss if self.known_scale else self.free_rows * np.log(penalised_rss))

    def gcv(self, rss: float, trace: float) -> float:
        """Return GCV on the scale of a deviance; with a known scale, Mallows' Cp (UBRE)."""
        if self.known_scale:
            return float(rss + 2 * trace)
        return float(self.rows * (np.log(rss) - 2 * np.log(max(self.rows - trace, 1e-3))))

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The rho at which a penalty has no effect, and at which it leaves nothing."""
        information = np.diag(self.matrix)[:-1]
        ratios = [np.maximum(information[row > 0], 1e-300) / row[row > 0] for row in self.penalties]
        return (
            np.log([max(ratio.min(), 1e-40 * ratio.max()) for ratio in ratios]) - _OUT_OF_PLAY,
            np.log([ratio.sum() for ratio in ratios]) + _OUT_OF_PLAY,
        )


class Trial:
    """The regression, solved at one rho. V is the inverse of the penalised cross-products."""

    def __init__(self, regression: Regression, rho: Floats) -> None:
        self.regression, self.rho = regression, rho
        self.each = np.exp(rho)[:, None] * regression.penalties
        self.penalty = regression.fixed + self.each.sum(axis=0)
        matrix = regression.matrix
        penalised = matrix[:-1, :-1].copy()
        np.einsum("ii->i", penalised)[:] += self.penalty
        self.factor = cholesky.cholesky(penalised.T)  # which LAPACK takes as it is stored
        self.coefficients = cholesky.solve(self.factor, matrix[:-1, -1])
        rss = max(float(matrix[-1, -1] - self.coefficients @ matrix[:-1, -1]), 0.0)
        self.penalised_rss = rss + _NUGGET * matrix[-1, -1] + 1e-300

    def at(self, rho: Floats) -> "Trial":
        """Return the regression solved at ``rho``, which may be this one's."""
        return self if np.array_equal(rho, self.rho) else Trial(self.regression, rho)

    @cached_property
    def inverse(self) -> Floats:
        """V."""
        return cholesky.inverse(self.factor)

    @property
    def variances(self) -> Floats:
        """The diagonal of V."""
        return np.diag(self.inverse)

    @cached_property
    def reml(self) -> float:
        """Minus twice the log restricted likelihood, up to a constant."""
        return self.regression.misfit(self.penalised_rss) + self.complexity

    @property
    def complexity(self) -> float:
        """The log determinants in ``reml``."""
        determinant = 2 * np.log(np.diag(self.factor)).sum()
        return float(determinant - np.log(self.penalty[self.penalty > 0]).sum())

    @property
    def gcv(self) -> float:
        """The regression's ``gcv`` here."""
        rss = max(self.penalised_rss - self.penalty @ self.coefficients**2, 1e-300)
        return self.regression.gcv(rss, len(self.penalty) - self.penalty @ self.variances)

    def reml_derivatives(self) -> "Derivatives":
        """Return the derivatives of ``reml`` in rho."""
        regression, each = self.regression, self.each
        scale = 1.0 if regression.known_scale else self.penalised_rss / regression.free_rows
        shares = each / np.maximum(self.penalty, 1e-300)
        pulls = each * self.coefficients
        roughness = pulls @ self.coefficients / scale
        left = shares.sum(axis=1) - each @ self.variances
        pulled, squares = pulls @ self.inverse @ pulls.T, each @ self.inverse**2 @ each.T
        slopes = np.diag(roughness) - 2 * pulled / scale
        if not regression.known_scale:
            slopes -= np.outer(roughness, roughness) / regression.free_rows
        return Derivatives(roughness, left, slopes, np.diag(left) + squares - shares @ shares.T)


@dataclass(frozen=True, eq=False)
class Derivatives:
    """REML's gradient is each penalty's ``roughness`` less the df that it has ``left``."""

    roughness: Floats
    left: Floats
    roughness_slopes: Floats
    left_slopes: Floats

    @property
    def gradient(self) -> Floats:
        """The first derivatives."""
        return self.roughness - self.left

    @property
    def hessian(self) -> Floats:
        """The second derivatives."""
        return self.roughness_slopes - self.left_slopes

    def stretches(self) -> Floats:
        """Return how far to lengthen Newton's step for each term that is too smooth.

        Its roughness falls exponentially, which Newton's method follows by one unit of rho a step.
        The root of log(roughness / left) is the same, and that is nearly linear.
        """
        with np.errstate(all="ignore"):
            slope = self.roughness_slopes.diagonal() / self.roughness
            slope -= self.left_slopes.diagonal() / self.left
            ratios = np.log(self.roughness / self.left) / slope * self.hessian.diagonal()
            ratios /= self.gradient
        return np.where((self.gradient > 0) & (slope > 0) & (ratios > 1), ratios, 1.0)


def _scanned(trial: Trial, highest: Floats) -> Floats:
    """Return each rho that would be best if the columns were orthogonal, as most nearly are.

    REML is then a sum over the columns. Penalties that share columns keep their rho.
    """
    regression, rho = trial.regression, trial.rho.copy()
    acts = regression.penalties > 0
    alone = [at for at, own in enumerate(acts) if (acts[:, own].sum(axis=0) == 1).all()]
    information = np.diag(regression.matrix)[:-1]
    precisions = information + trial.penalty
    squares = (precisions * trial.coefficients) ** 2
    rss = trial.penalised_rss
    for at in alone:
        own = acts[at]
        grid = np.arange(highest[at], regression.bounds[0][at] + _OUT_OF_PLAY - 3, -_SCAN_STEP)
        penalties = np.exp(grid)[:, None] * regression.penalties[at, own]
        gains = (1 / (information[own] + penalties) - 1 / precisions[own]) @ squares[own]
        left = np.maximum(rss - gains, _NUGGET * rss)
        misfits = left if regression.known_scale else regression.free_rows * np.log(left)
        best = np.argmin(misfits + np.log1p(information[own] / penalties).sum(axis=1))
        rho[at], rss = grid[best], left[best]
    return rho


def minimise_reml(start: Trial, scans: bool = False) -> Trial:
    """Minimise REML by Newton's method within the bounds.

    If the ``start`` is only a rough one, the search first ``scans`` for a better.
    """
    regression = start.regression
    low, high = regression.bounds
    # Far out the criterion is flat, so that a term which was straight could never bend again.
    highest = high - _OUT_OF_PLAY + 3
    trial = start.at(np.clip(start.rho, low, highest))
    if scans:
        trial = min(trial, trial.at(_scanned(trial, highest)), key=lambda each: each.reml)
    for _ in range(100):
        derivatives = trial.reml_derivatives()
        gradient, hessian, left = derivatives.gradient, derivatives.hessian, derivatives.left
        rising = gradient < 0
        # Newton's steps creep towards a minimum at infinity, by one unit each.
        vanishing = rising & (left < 0.06) & (np.diag(hessian) < -1.5 * gradient)
        free = ~vanishing & np.where(rising, trial.rho < high, trial.rho > low)
        step = np.where(vanishing, high - trial.rho, 0.0)
        values, vectors = np.linalg.eigh(hessian[np.ix_(free, free)])
        newton = -vectors @ (gradient[free] @ vectors / np.maximum(np.abs(values), 1e-5))
        newton /= max(1.0, np.abs(newton).max(initial=0) / 4)
        step[free] = np.maximum(newton * np.where(newton < 0, derivatives.stretches()[free], 1), -5)
        last = -gradient[free] @ step[free] < 1e-3 and not step[vanishing].any()
        for halvings in range(1 if last else 8):
            candidate = trial.at(np.clip(trial.rho + step / 2**halvings, low, high))
            if candidate.reml <= trial.reml + 1e-9:
                break
        else:
            return trial
        trial, gain = candidate, trial.reml - candidate.reml
        if last or gain < 1e-6:
            break
    return trial


def minimise(regression: Regression, rho: Floats, criterion: Callable[[Trial], float]) -> Trial:
    """Minimise any criterion on the scale of a deviance, from ``rho``."""
    from scipy import optimize

    low, high = regression.bounds
    start = np.clip(rho, low, high - _OUT_OF_PLAY)
    base = criterion(Trial(regression, start))
    options: Any = {"eps": 1e-4, "ftol": 1e-7, "gtol": 2e-3}

    def change(rho: Floats) -> float:
        return criterion(Trial(regression, rho)) - base

    rho = optimize.minimize(
        change,
        start,
        method="L-BFGS-B",
        bounds=optimize.Bounds(low, high),
        options=options,
    ).x
    # Finish the way to any minimum at infinity.
    best = Trial(regression, rho)
    for position in np.flatnonzero(rho > high - _OUT_OF_PLAY):
        candidate = Trial(regression, np.where(np.arange(len(rho)) == position, high, best.rho))
        best = min(best, candidate, key=criterion)
    return best
