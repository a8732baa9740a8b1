"""The choice of smoothing parameters for one working response.

All the terms are reduced to their smoothest directions, in which every penalty is diagonal, and
the criterion of that small regression is minimised over all automatic parameters at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gamformula.engine.additive.criteria import Regression, Trial, minimise, minimise_reml
from gamformula.engine.additive.gram import DenseBlock, cross_products, reduced_basis, widest_sparse
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.working import WorkingModel
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import Part, QuadraticForm
from gamformula.numerics.smoother import Penalised, Weighted

METHODS = ("reml", "gcv", "loocv")

# A subspace is enlarged once a term uses this share of it.
_CROWDED = 0.5
# How many standard deviations of left-over pattern call for a rougher start.
_PATTERN = 4.0
_MOST_CHOICES = 20


@dataclass(frozen=True, eq=False)
class _Subspace:
    """The directions of one smoother, with a penalty for each of its parameters.

    For a smoother of fixed df there is one row instead: the penalty per unit of information.
    """

    directions: Any
    penalties: Floats
    complete: bool = True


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
    """Chooses smoothness anew at each step of local scoring, until the choice settles."""

    def __init__(
        self, parametric: Parametric, bases: Sequence[Basis], method: str, known_scale: bool
    ) -> None:
        self.parametric, self.bases = parametric, bases
        self.method, self.known_scale = method, known_scale
        self.subspaces: list[_Subspace] = []
        self.choices = 0

    def choose(self, working: WorkingModel, response: Floats) -> tuple[list[Weighted], bool]:
        """Return the smoothers at the best parameters, and whether these have stopped moving."""
        smoothers, weights = working.smoothers, working.weights
        automatic = {
            position: smoother
            for position, smoother in enumerate(smoothers)
            if isinstance(smoother, Penalised) and smoother.automatic
        }
        if not automatic:
            return smoothers, True
        self.choices += 1
        if not self.subspaces:
            # The best df grows with the fifth root of the rows; many terms must share less room.
            size = int(min(7 * len(weights) ** 0.2, max(16, 400 / len(smoothers))))
            self.subspaces = [_subspace(smoother, size) for smoother in smoothers]
        # Without its parametric part, a response with a large mean keeps its digits when squared.
        u = self.parametric.fit(weights, response, working.factor)
        response = response - self.parametric.dot(u)

        chosen, starts = automatic, [automatic]
        probe = self.choices <= 2
        for _ in range(8):
            search = _Search(self, smoothers, list(automatic), weights, response)
            trial = search.best(
                [np.log(np.concatenate([s.lam for s in each.values()])) for each in starts]
            )
            chosen = {at: search.tuned(at, smoother, trial) for at, smoother in automatic.items()}
            rough = _rough_starts(chosen, weights, search.residuals(trial)) if probe else {}
            probe = probe and not rough
            if not self._enlarge(chosen | rough) and not rough:
                break
            starts = [chosen, chosen | rough] if rough else [chosen]
        moves = [abs(chosen[at].df - automatic[at].df) / (1 + chosen[at].df) for at in chosen]
        settled = (self.choices > 1 and max(moves) < 0.003) or self.choices >= _MOST_CHOICES
        return [chosen.get(at, smoother) for at, smoother in enumerate(smoothers)], settled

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
    if isinstance(smoother, Penalised) and smoother.automatic:
        directions, penalties = smoother.subspace(size)
        return _Subspace(directions, penalties, penalties.shape[1] != size)
    reduced = smoother.reduced()
    shrinkage = np.clip(reduced.shrinkage[: int(2 * smoother.rounded_df) + 4], 1e-12, 1 - 1e-12)
    return _Subspace(reduced.directions[:, : len(shrinkage)], 1 / shrinkage[None] - 1)


class _Search:
    """The small regression at one set of subspaces and weights, and the way back to the rows."""

    def __init__(
        self,
        chooser: Chooser,
        smoothers: list[Weighted],
        automatic: list[int],
        weights: Floats,
        response: Floats,
    ) -> None:
        self.chooser, self.weights, self.response = chooser, weights, response
        spaces, blocks = chooser.subspaces, chooser.parametric.blocks
        first = len(blocks)
        blocks += map(
            reduced_basis, chooser.bases, (space.directions for space in spaces), smoothers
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
        self.regression = Regression(gram, fixed, penalties, len(weights), chooser.known_scale)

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
        residuals = self.response - chooser.parametric.dot(coefficients[: chooser.parametric.rank])
        for basis, space, where in zip(chooser.bases, chooser.subspaces, self.slices, strict=True):
            own = coefficients[where]
            residuals -= basis.dot(own if space.directions is None else space.directions @ own)
        return residuals

    def loocv(self, trial: Trial) -> float:
        """Return the leave-one-out error from the hat values, on the scale of a deviance."""
        chooser, everything = self.chooser, np.arange(trial.count)
        rows, parts = chooser.parametric.own_rows()
        for basis, space, where in zip(chooser.bases, chooser.subspaces, self.slices, strict=True):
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
        return total if self.chooser.known_scale else len(errors) * float(np.log(total))
