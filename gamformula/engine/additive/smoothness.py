"""The choice of smoothing parameters for one working response.

All the terms are reduced to their smoothest directions, in which every penalty is diagonal, and
the criterion of that small regression is minimised over all automatic parameters at once.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gamformula.engine.additive.dispersion import excess_of
from gamformula.engine.additive.gram import (
    check_width,
)
from gamformula.engine.additive.problem import Problem, Solution
from gamformula.engine.additive.reduction import Reduction, Subspace, WorkingData
from gamformula.engine.additive.variances import Aim, Variances, minimise_variances
from gamformula.engine.additive.working import WorkingModel
from gamformula.families.likelihood import Point
from gamformula.numerics.arrays import Floats
from gamformula.numerics.groups import is_random
from gamformula.numerics.smoother import Penalised, Weighted, is_automatic

METHODS = ("reml", "gcv", "loocv")
#: A choice has settled when no ``df_move`` reaches this.
SETTLED_MOVE = 0.003
# It is not made again if its move is foreseen to be under this share of that.
_FORESEEN = 0.3

# A subspace is enlarged once a term uses this share of it.
_CROWDED, _NEARLY_CROWDED = 0.5, 0.45
# How many standard deviations of left-over pattern call for a rougher start.
_PATTERN = 4.0
_MOST_CHOICES = 20
_MOST_CHOSEN_COLUMNS = 2_500
# Chosen curves leave this share of the residual df that they find.
_RESERVED = 0.1


def df_move(new: Weighted, old: Weighted) -> float:
    """Return how far a choice has moved a smoother's df, as a share."""
    return abs(new.df - old.df) / (1 + new.df)


def _rho(smoothers: dict[int, Penalised]) -> Floats:
    return np.concatenate([np.zeros(0), *(np.log(smoother.lam) for smoother in smoothers.values())])


def _restrained(smoothers: list[Weighted], free_rows: int) -> list[Weighted]:
    """Stiffen the chosen curves until they keep their digits and leave rows for the residuals."""
    curves = {at: s for at, s in enumerate(smoothers) if is_automatic(s)}
    room = free_rows - sum(each.df for at, each in enumerate(smoothers) if at not in curves)
    room -= max(1.0, _RESERVED * room)
    for _ in range(200):
        is_crowded = sum(each.df for each in curves.values()) > max(room, 1e-4)
        rough = {
            at: each.at(2 * each.lam)
            for at, each in curves.items()
            if is_crowded or (each.df > 10 and not each.keeps_digits())
        }
        if not rough:
            break
        curves |= rough
    return [curves.get(at, smoother) for at, smoother in enumerate(smoothers)]


def left_over_pattern(
    smoother: Penalised, weights: Floats, residuals: Floats, rows: int
) -> list[tuple[float, Penalised]]:
    """Smooth the residuals with each rougher version of a smoother, and say how much each finds.

    That is e'WSe over the scale, in standard deviations above its mean for pure noise. The trace of
    S^2, which gives its variance, is three quarters of that of S for a cubic spline.
    """
    rougher = smoother.rougher()
    if not rougher:
        return []
    weighted = weights * residuals
    # A row with hardly any information, as an early event has, can have a huge Pearson residual.
    # So the scale compares the squares of the scores with their information.
    scale = max(float(weighted @ weighted / (rows * weights.mean())), 1e-300)
    sums = smoother.basis.transpose_dot(weighted)
    return [
        ((float(rough.solve(sums) @ sums) / scale - rough.df) / (1.5 * rough.df) ** 0.5, rough)
        for rough in rougher
        if rough.df > 0
    ]


def _rough_starts(
    chosen: dict[int, Penalised], weights: Floats, residuals: Floats, rows: int
) -> dict[int, Penalised]:
    """Find the terms that miss fast wiggles, which leave no trace in a smooth subspace."""
    starts = {}
    for position, smoother in chosen.items():
        found = dict(left_over_pattern(smoother, weights, residuals, rows))
        if max(found, default=0) > _PATTERN:
            starts[position] = found[max(found)]
    return starts


def _like(smoother: Penalised, other: Weighted) -> Penalised:
    """Return a smoother with the df of another, and its ratios between the penalties."""
    assert isinstance(other, Penalised)
    low, high = -35.0, 35.0
    for _ in range(18):
        middle = (low + high) / 2
        smoother = smoother.at(other.lam * np.exp(middle))
        low, high = (middle, high) if smoother.df > other.df else (low, middle)
    return smoother


def _first_size(rows: int, terms: int) -> int:
    """Return how many directions each curve starts with.

    The best df grows with the fifth root of the rows. Many terms must share less room: as much as
    makes the search cost half as much as the pass over the rows, which enlarging would repeat.
    """
    balanced = min((30 * rows / terms) ** (1 / 3), 0.7 * _MOST_CHOSEN_COLUMNS / terms)
    return int(min(7 * rows**0.2, max(16, 400 / terms, balanced)))


def _shift(new: tuple[Floats, Floats], old: tuple[Floats, Floats]) -> float:
    """Return how far apart two working regressions are, each given as eta and the weights."""
    return math.hypot(np.linalg.norm(new[0] - old[0]), np.linalg.norm(np.log(new[1] / old[1])))


def _own_scale(point: Point) -> float | None:
    return 1.0 if point.likelihood.family.known_scale else None


class Chooser:
    """Chooses smoothness for one working response after another, until the choice settles.

    It looks for fast wiggles if it ``probes``. Given the smoothers of a ``pilot`` fit, it takes the
    curves' df from those, and chooses only the variances of random effects.
    """

    #: The last working regression, at its best variances.
    variances: Variances
    #: Its REML criterion at the choice.
    value: float

    def __init__(
        self, problem: Problem, method: str, probes: bool = True, pilot: Sequence[Weighted] = ()
    ) -> None:
        self.problem, self.method, self.probes, self.pilot = problem, method, probes, pilot
        self.subspaces: list[Subspace] = []
        self.choices, self.has_settled = 0, False
        self._last: tuple[Floats, Floats] | None = None
        self._shift = self._move = np.inf

    def choose(
        self, working: WorkingModel, point: Point, response: Floats
    ) -> tuple[list[Weighted], bool]:
        """Return the smoothers at the best parameters, and whether to keep them from now on."""
        smoothers = working.smoothers
        if not any(is_automatic(each) or is_random(each) for each in smoothers):
            return smoothers, True
        now = point.eta, working.weights
        shift = _shift(now, self._last) if self._last else np.inf
        # The df follow the working regression, so they will move about as they did for its shift.
        if self.choices > 1 and self._move * shift < _FORESEEN * SETTLED_MOVE * self._shift:
            self.has_settled = True
            return smoothers, True
        self.choices += 1
        chosen = self.revise(working, point, response, Aim(), _own_scale(point))[0]
        self._last, self._shift, self._move = now, shift, max(map(df_move, chosen, smoothers))
        self.has_settled = self.choices > 1 and self._move < SETTLED_MOVE
        return chosen, self.has_settled or self.choices >= _MOST_CHOICES

    def choose_roughly(
        self, working: WorkingModel, point: Point, response: Floats
    ) -> tuple[list[Weighted], bool]:
        """Choose as ``choose`` does, but only twice."""
        smoothers, is_final = self.choose(working, point, response)
        return smoothers, is_final or self.choices > 1

    def revise(
        self, working: WorkingModel, point: Point, response: Floats, aim: Aim, scale: float | None
    ) -> tuple[list[Weighted], float]:
        """Return the best smoothers for one working response, and its scale if that was None.

        ``working`` gets a guess at the solution if sweeps would be slow to find it: at first, and
        with random effects.
        """
        data = self._reduce(
            working.smoothers, working.weights, point, response, scale, working.factor
        )
        smoothers, guess = self._best(data, aim)
        working.guess = guess if self.variances.groups or self.choices == 1 else None
        return smoothers, data.scale or self.variances.scale

    def propose(self, fit: Solution) -> list[Weighted]:
        """Return the smoothers that are best for the working response of a whole fit."""
        self.choices += 1
        return self._best(self._at(fit), Aim())[0]

    def criterion(self, fit: Solution) -> float:
        """Return the criterion of a fit, from its deviance rather than its working response."""
        data = self._at(fit)
        reduction = Reduction(self.problem, self.subspaces, data)
        variances = reduction.at(fit.smoothers, _rho(data.automatic), Aim(), False)
        regression, deviance = variances.trial.regression, max(fit.point.deviance, 1e-300)
        family = fit.point.likelihood.family
        # A dispersion that is estimated differs from fit to fit, so it has to be profiled out.
        regression = replace(regression, known_scale=regression.known_scale and data.scale == 1)
        if self.method != "reml":
            return regression.gcv(deviance, fit.df)
        # At a solution, the penalty is the product of the curves with the weighted residuals.
        curves = fit.point.eta - self.problem.offset - self.problem.parametric.dot(fit.u)
        penalty = max(float(curves * fit.working_weights @ fit.working_residuals), 0.0)
        misfit = regression.misfit(deviance + penalty)
        if family.parameters:  # which change the deviance's meaning, but not the likelihood's
            scale = family.own_scale or 1.0
            misfit = penalty / scale - 2 * fit.point.llf - len(fit.u) * np.log(scale)
        return float(misfit + variances.trial.complexity + variances.elimination.log_determinant)

    def unrestricted(self, fit: Solution) -> float:
        """Return the least criterion over the variances, by maximum likelihood in place of REML."""
        data = self._at(fit)
        reduction = Reduction(self.problem, self.subspaces, data)
        return minimise_variances(
            reduction.at(fit.smoothers, _rho(data.automatic), Aim(False), False)
        ).value

    def dispersion(self, point: Point, smoothers: list[Weighted], weights: Floats) -> float | None:
        """Return the scale of the working response, if its counts are evidently overdispersed."""
        found = excess_of(point, self.problem.parametric.rank, smoothers)
        return found.scale(weights) if found else None

    def _at(self, fit: Solution) -> WorkingData:
        response = fit.working_response - self.problem.offset
        return self._reduce(
            fit.smoothers, fit.working_weights, fit.point, response, _own_scale(fit.point)
        )

    def _reduce(
        self,
        smoothers: list[Weighted],
        weights: Floats,
        point: Point,
        response: Floats,
        scale: float | None,
        factor: Floats | None = None,
    ) -> WorkingData:
        parametric = self.problem.parametric
        if not self.subspaces:
            size = _first_size(parametric.observations, max(len(smoothers), 1))
            columns = sum(min(each.reduced_size, size) for each in smoothers)
            check_width(columns, "Choosing the smoothness", _MOST_CHOSEN_COLUMNS)
            self.subspaces = [Subspace.of(smoother, size) for smoother in smoothers]
        excess = 1.0
        if not self.pilot and (found := self.dispersion(point, smoothers, weights)):
            # The variances of random effects stay those of the family as it was asked for.
            if scale and any(map(is_random, smoothers)):
                excess = found
            else:
                scale = found
        # Without its parametric part, a response with a large mean keeps its digits when squared.
        response = response - parametric.dot(parametric.fit(weights, response, factor))
        response /= np.sqrt(scale or 1.0)
        return WorkingData(smoothers, weights, response, scale, excess, point.nuisance)

    def _best(self, data: WorkingData, aim: Aim) -> tuple[list[Weighted], list[Floats]]:
        """Return the best smoothers, and about what their coefficients will be."""
        smoothers, probe, starts = (
            data.smoothers,
            self.probes and self.choices <= 2,
            [data.automatic],
        )
        rows = self.problem.parametric.observations
        is_profiled = data.excess == 1 and any(map(is_random, smoothers)) and not self.pilot
        scans = self.choices <= 1 and not is_profiled
        if self.pilot:
            starts, probe = (
                [{at: _like(each, self.pilot[at]) for at, each in starts[0].items()}],
                False,
            )
            self._enlarge(starts[0])
        for _ in range(8):
            reduction = Reduction(self.problem, self.subspaces, data)
            tries = (reduction.at(smoothers, _rho(each), aim, is_profiled) for each in starts)
            variances = minimise_variances(min(tries, key=lambda each: each.value))
            rhos = [variances.trial.rho] if is_profiled else list(map(_rho, starts))
            trial = variances.trial
            trial = trial if self.pilot else reduction.best(variances, rhos, self.method, scans)
            chosen = reduction.tuned(trial)
            groups = {at - reduction.first: each for at, each in variances.fitted().items()}
            smoothers = [chosen.get(at, groups.get(at, each)) for at, each in enumerate(smoothers)]
            rough = {}
            if probe and chosen:
                residuals = reduction.residuals(variances, trial)
                rough = _rough_starts(chosen, data.weights, residuals, rows)
            probe = probe and not rough
            if not self._enlarge(chosen | rough) and not rough:
                break
            starts, scans = [chosen, chosen | rough] if rough else [chosen], False
        self.value = trial.reml + variances.elimination.log_determinant
        self.variances, unit = variances, np.sqrt(data.scale or 1.0)
        guess = [unit * each for each in reduction.coefficients(variances, trial)]
        return _restrained(smoothers, rows - self.problem.parametric.rank), guess

    def _enlarge(self, smoothers: dict[int, Penalised]) -> bool:
        """Enlarge the crowded subspaces, and tell whether there were any."""
        used = {
            position: smoother.df / self.subspaces[position].penalties.shape[1]
            for position, smoother in smoothers.items()
            if not self.subspaces[position].complete
        }
        if max(used.values(), default=0) <= _CROWDED:
            return False
        # Those that are nearly crowded would soon cost another pass over the rows.
        for position in (at for at, share in used.items() if share > _NEARLY_CROWDED):
            smoother = smoothers[position]
            self.subspaces[position] = Subspace.of(smoother, int(3 * smoother.df))
        return True
