"""The choice of smoothing parameters for one working response.

All the terms are reduced to their smoothest directions, in which every penalty is diagonal, and
the criterion of that small regression is minimised over all automatic parameters at once.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamformula.engine.additive.criteria import Regression, Trial, minimise, minimise_reml
from gamformula.engine.additive.dispersion import excess_of
from gamformula.engine.additive.gram import (
    DenseBlock,
    check_width,
    cross_products,
    reduced_basis,
    widest_sparse,
)
from gamformula.engine.additive.problem import Problem, Solution
from gamformula.engine.additive.working import WorkingModel
from gamformula.families.likelihood import Point
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.quadratic import Part, QuadraticForm
from gamformula.numerics.smoother import Penalised, Weighted, is_automatic

METHODS = ("reml", "gcv", "loocv")

# A subspace is enlarged once a term uses this share of it.
_CROWDED = 0.5
# How many standard deviations of left-over pattern call for a rougher start.
_PATTERN = 4.0
_MOST_CHOICES = 20
_MOST_CHOSEN_COLUMNS = 2_500
# Chosen curves leave this share of the residual df that they find.
_RESERVED = 0.1


@dataclass(frozen=True, eq=False)
class _Subspace:
    """The directions of one smoother, with a penalty for each of its parameters.

    For a smoother of fixed df there is one row instead: the penalty per unit of information.
    """

    directions: Any
    penalties: Floats
    complete: bool = True


@dataclass(frozen=True, eq=False)
class _WorkingData:
    """A working regression. A ``scale`` of None is estimated; else it is the response's unit."""

    smoothers: list[Weighted]
    weights: Floats
    response: Floats
    scale: float | None

    @property
    def automatic(self) -> dict[int, Penalised]:
        return {at: each for at, each in enumerate(self.smoothers) if is_automatic(each)}


def _rho(smoothers: dict[int, Penalised]) -> Floats:
    return np.concatenate([np.log(smoother.lam) for smoother in smoothers.values()])


def _restrained(smoothers: list[Weighted], free_rows: int) -> list[Weighted]:
    """Stiffen the chosen curves until they keep their digits and leave rows for the residuals."""
    curves = {at: s for at, s in enumerate(smoothers) if is_automatic(s) and not s.is_random}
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
    smoother: Penalised, weights: Floats, residuals: Floats
) -> list[tuple[float, Penalised]]:
    """Smooth the residuals with each rougher version of a smoother, and say how much each finds.

    That is e'WSe over the scale, in standard deviations above its mean for pure noise. The trace of
    S^2, which gives its variance, is three quarters of that of S for a cubic spline.
    """
    rougher = smoother.rougher()
    if not rougher:
        return []
    weighted = weights * residuals
    scale = max(float(weighted @ residuals) / len(weights), 1e-300)
    sums = smoother.basis.transpose_dot(weighted)
    return [
        ((float(rough.solve(sums) @ sums) / scale - rough.df) / (1.5 * rough.df) ** 0.5, rough)
        for rough in rougher
        if rough.df > 0
    ]


def _rough_starts(
    chosen: dict[int, Penalised], weights: Floats, residuals: Floats
) -> dict[int, Penalised]:
    """Find the terms that miss fast wiggles, which leave no trace in a smooth subspace."""
    starts = {}
    for position, smoother in chosen.items():
        found = dict(left_over_pattern(smoother, weights, residuals))
        if max(found, default=0) > _PATTERN:
            starts[position] = found[max(found)]
    return starts


class Chooser:
    """Chooses smoothness for one working response after another, until the choice settles."""

    def __init__(self, problem: Problem, method: str) -> None:
        self.problem, self.method = problem, method
        self.subspaces: list[_Subspace] = []
        self.choices, self.has_settled = 0, False

    def choose(
        self, working: WorkingModel, point: Point, response: Floats
    ) -> tuple[list[Weighted], bool]:
        """Return the smoothers at the best parameters, and whether to keep them from now on."""
        smoothers = working.smoothers
        if not any(map(is_automatic, smoothers)):
            return smoothers, True
        self.choices += 1
        chosen = self._best(
            self._reduce(smoothers, working.weights, point, response, working.factor)
        )
        moves = [
            abs(new.df - old.df) / (1 + new.df) for new, old in zip(chosen, smoothers, strict=True)
        ]
        self.has_settled = self.choices > 1 and max(moves) < 0.003
        return chosen, self.has_settled or self.choices >= _MOST_CHOICES

    def propose(self, fit: Solution) -> list[Weighted]:
        """Return the smoothers that are best for the working response of a whole fit."""
        self.choices += 1
        return self._best(self._at(fit))

    def criterion(self, fit: Solution) -> float:
        """Return the criterion of a fit, from its deviance rather than its working response."""
        data = self._at(fit)
        search = _Search(self, data)
        regression, deviance = search.regression, max(fit.point.deviance, 1e-300)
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
        return float(misfit + Trial(regression, _rho(data.automatic)).complexity)

    def _at(self, fit: Solution) -> _WorkingData:
        response = fit.working_response - self.problem.offset
        return self._reduce(fit.smoothers, fit.working_weights, fit.point, response)

    def _reduce(
        self,
        smoothers: list[Weighted],
        weights: Floats,
        point: Point,
        response: Floats,
        factor: Floats | None = None,
    ) -> _WorkingData:
        parametric = self.problem.parametric
        if not self.subspaces:
            # The best df grows with the fifth root of the rows; many terms must share less room.
            size = int(min(7 * len(weights) ** 0.2, max(16, 400 / len(smoothers))))
            columns = sum(min(each.reduced_size, size) for each in smoothers)
            check_width(columns, "Choosing the smoothness", _MOST_CHOSEN_COLUMNS)
            self.subspaces = [_subspace(smoother, size) for smoother in smoothers]
        scale = 1.0 if point.likelihood.family.known_scale else None
        if excess := excess_of(point, parametric.rank, smoothers):
            scale = excess.scale(weights)
        # Without its parametric part, a response with a large mean keeps its digits when squared.
        response = response - parametric.dot(parametric.fit(weights, response, factor))
        return _WorkingData(smoothers, weights, response / np.sqrt(scale or 1.0), scale)

    def _best(self, data: _WorkingData) -> list[Weighted]:
        automatic, probe = data.automatic, self.choices <= 2
        chosen, starts = automatic, [automatic]
        for _ in range(8):
            search = _Search(self, data)
            trial = search.best(list(map(_rho, starts)))
            chosen = {at: search.tuned(at, smoother, trial) for at, smoother in automatic.items()}
            rough = _rough_starts(chosen, data.weights, search.residuals(trial)) if probe else {}
            probe = probe and not rough
            if not self._enlarge(chosen | rough) and not rough:
                break
            starts = [chosen, chosen | rough] if rough else [chosen]
        smoothers = [chosen.get(at, smoother) for at, smoother in enumerate(data.smoothers)]
        return _restrained(smoothers, len(data.weights) - self.problem.parametric.rank)

    def _enlarge(self, smoothers: dict[int, Penalised]) -> bool:
        crowded = {
            position: smoother
            for position, smoother in smoothers.items()
            if not self.subspaces[position].complete
            and smoother.df > _CROWDED * self.subspaces[position].penalties.shape[1]
        }
        for position, smoother in crowded.items():
            self.subspaces[position] = _subspace(smoother, int(3 * smoother.df))
        return bool(crowded)


def _subspace(smoother: Weighted, size: int) -> _Subspace:
    if is_automatic(smoother):
        directions, penalties = smoother.subspace(size)
        return _Subspace(directions, penalties, penalties.shape[1] != size)
    reduced = smoother.reduced()
    shrinkage = np.clip(reduced.shrinkage[: int(2 * smoother.rounded_df) + 4], 1e-12, 1 - 1e-12)
    return _Subspace(reduced.directions[:, : len(shrinkage)], 1 / shrinkage[None] - 1)


class _Search:
    """The small regression at one set of subspaces and weights, and the way back to the rows."""

    def __init__(self, chooser: Chooser, data: _WorkingData) -> None:
        smoothers, automatic, weights, response = (
            data.smoothers,
            data.automatic,
            data.weights,
            data.response,
        )
        self.chooser, self.weights, self.response = chooser, weights, response
        spaces, blocks = chooser.subspaces, chooser.problem.parametric.blocks
        first = len(blocks)
        blocks += map(
            reduced_basis, chooser.problem.bases, (space.directions for space in spaces), smoothers
        )
        absorbed = widest_sparse(blocks, first)
        gram = cross_products([*blocks, DenseBlock.of(response[:, None])], weights, absorbed)
        count = len(gram.matrix) - 1
        total = count + len(gram.totals)
        self.slices = [
            slice(count, total) if position == absorbed else gram.slices[position]
            for position in range(first, len(blocks))
        ]
        sizes = [len(spaces[position].penalties) for position in automatic]
        self.rows = dict(zip(automatic, consecutive(sizes), strict=True))
        fixed, penalties = np.zeros(total), np.zeros((sum(sizes), total))
        for position, (space, where) in enumerate(zip(spaces, self.slices, strict=True)):
            if position in self.rows:
                penalties[self.rows[position], where] = space.penalties
            else:
                fixed[where] = space.penalties[0] * np.diag(gram.matrix)[where]
        self.regression = Regression(gram, fixed, penalties, len(weights), data.scale is not None)

    def best(self, starts: list[Floats]) -> Trial:
        """Return the best minimum of the chosen criterion from any of the starts."""
        trials = [minimise_reml(self.regression, rho) for rho in starts]
        best = min(trials, key=lambda trial: trial.reml)
        if self.chooser.method == "reml":
            return best
        # These criteria have spurious minima near interpolation, which REML's choice is clear of.
        criterion = self.loocv if self.chooser.method == "loocv" else lambda trial: trial.gcv
        return minimise(self.regression, best.rho, criterion)

    def tuned(self, position: int, smoother: Penalised, trial: Trial) -> Penalised:
        """Return an automatic smoother at the parameters of ``trial``."""
        where, tuned = self.slices[position], smoother.at(np.exp(trial.rho[self.rows[position]]))
        return tuned.in_model(lambda: float((1 - trial.penalty * trial.variances)[where].sum()))

    def residuals(self, trial: Trial) -> Floats:
        """Return the residuals of the small regression on the rows."""
        chooser, coefficients = self.chooser, trial.coefficients
        residuals = self.response - chooser.problem.parametric.dot(
            coefficients[: chooser.problem.parametric.rank]
        )
        for basis, space, where in zip(
            chooser.problem.bases, chooser.subspaces, self.slices, strict=True
        ):
            own = coefficients[where]
            residuals -= basis.dot(own if space.directions is None else space.directions @ own)
        return residuals

    def loocv(self, trial: Trial) -> float:
        """Return the leave-one-out error from the hat values, on the scale of a deviance."""
        chooser, everything = self.chooser, np.arange(trial.count)
        rows, parts = chooser.problem.parametric.own_rows()
        for basis, space, where in zip(
            chooser.problem.bases, chooser.subspaces, self.slices, strict=True
        ):
            rows.append(basis)
            if where.start >= trial.count:
                parts.append(Part(everything, -trial.level_slopes, variances=trial.level_variances))
            else:
                parts.append(Part(everything[where], space.directions))
        form = QuadraticForm(trial.inverse, tuple(parts))
        leverage = self.weights * form.diagonal(dict(enumerate(rows)))
        # A row that is fitted exactly whatever the smoothness says nothing about it.
        errors = self.residuals(trial) / np.maximum(1 - leverage, 1e-6)
        total = max(float((self.weights * errors) @ errors), 1e-300)
        return total if self.regression.known_scale else len(errors) * float(np.log(total))
