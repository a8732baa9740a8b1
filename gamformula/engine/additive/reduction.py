"""A working regression with every term reduced to its smoothest directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gamformula.engine.additive import profiling
from gamformula.engine.additive.criteria import Regression, Trial, minimise, minimise_reml
from gamformula.engine.additive.gram import DenseBlock, cross_products, reduced_basis
from gamformula.engine.additive.problem import Problem
from gamformula.engine.additive.variances import Aim, Variances
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.groups import is_random
from gamformula.numerics.nuisance import Nuisance
from gamformula.numerics.quadratic import Part
from gamformula.numerics.smoother import Penalised, Shortcut, Weighted, is_automatic


@dataclass(frozen=True, eq=False)
class Subspace:
    """The directions of one smoother, with a penalty for each of its parameters.

    For a smoother of fixed df there is one row instead: the penalty per unit of information.
    Random effects are not reduced, and have no directions.
    """

    directions: Any
    penalties: Floats
    shortcut: Shortcut | None = None
    complete: bool = True

    @classmethod
    def of(cls, smoother: Weighted, size: int) -> "Subspace":
        """Reduce a smoother; one of chosen df to about ``size`` directions."""
        if is_random(smoother):
            return cls(None, np.zeros((0, 0)))
        if is_automatic(smoother):
            span = smoother.subspace(size)
            return cls(*span, complete=span.penalties.shape[1] != size)
        reduced = smoother.reduced()
        shrinkage = np.clip(reduced.shrinkage[: int(2 * smoother.rounded_df) + 4], 1e-12, 1 - 1e-12)
        return cls(
            reduced.directions[:, : len(shrinkage)], 1 / shrinkage[None] - 1, reduced.shortcut
        )


@dataclass(frozen=True, eq=False)
class WorkingData:
    """A working regression.

    Attributes
    ----------
    scale
        None if it is to be estimated. Otherwise the response is in units of its root.
    excess
        The factor by which overdispersion raises the scale for curves, beside random effects.
    """

    smoothers: list[Weighted]
    weights: Floats
    response: Floats
    scale: float | None
    excess: float = 1.0
    nuisance: Nuisance | None = None

    @property
    def automatic(self) -> dict[int, Penalised]:
        """The smoothers whose smoothness is to be chosen, by position."""
        return {at: each for at, each in enumerate(self.smoothers) if is_automatic(each)}


class Reduction:
    """The small regression at one set of subspaces and weights, and the way back to the rows."""

    def __init__(self, problem: Problem, spaces: Sequence[Subspace], data: WorkingData) -> None:
        self.problem, self.spaces, self.data = problem, list(spaces), data
        blocks = problem.parametric.blocks
        self.first = first = len(blocks)
        for basis, space, smoother in zip(problem.bases, spaces, data.smoothers, strict=True):
            blocks.append(reduced_basis(basis, space.directions, smoother, space.shortcut))
        response = DenseBlock.of(data.response[:, None])
        gram = cross_products(
            [*blocks, response], data.weights, profiling.to_absorb(blocks, first, data.nuisance)
        )
        self.gram = profiling.profiled(gram, [*blocks, response], data.nuisance)
        rank, automatic = problem.parametric.rank, data.automatic
        # Where each curve is once the random effects are gone, and its parameters among all.
        widths = [space.penalties.shape[1] for space in spaces]
        self.slices = consecutive([rank, *widths])[1:]
        sizes = [len(spaces[position].penalties) for position in automatic]
        self.rows = dict(zip(automatic, consecutive(sizes), strict=True))
        self.fixed, self.penalties = (
            np.zeros(rank + sum(widths)),
            np.zeros((sum(sizes), rank + sum(widths))),
        )
        for position, (space, where) in enumerate(zip(spaces, self.slices, strict=True)):
            if position in self.rows:
                self.penalties[self.rows[position], where] = space.penalties
            elif space.directions is not None:
                self.fixed[where] = (
                    space.penalties[0] * np.diag(gram.matrix)[gram.slices[first + position]]
                )

    def _regression(self, matrix: Floats, excess: float = 1.0) -> Regression:
        units = np.append(np.ones(len(self.fixed)), excess**-0.5)
        data = self.data
        return Regression(
            matrix * units * units[:, None],
            self.fixed,
            self.penalties,
            self.problem.parametric.observations,
            data.scale is not None,
        )

    def at(self, smoothers: Sequence[Weighted], rho: Floats, aim: Aim, profiled: bool) -> Variances:
        """Return the regression at the variances of ``smoothers``, and at ``rho`` or the best."""

        def profile(matrix: Floats, start: Floats) -> Trial:
            trial = Trial(self._regression(matrix), start)
            return minimise_reml(trial) if profiled and len(start) else trial

        groups = {self.first + at: each for at, each in enumerate(smoothers) if is_random(each)}
        return Variances(self.gram, groups, profile, rho, aim)

    def best(self, variances: Variances, starts: list[Floats], method: str, scans: bool) -> Trial:
        """Return the best minimum of a criterion in the curves' smoothness, from any start."""
        known = variances.trial
        if not len(starts[0]):
            return known
        if self.data.excess != 1:
            known = Trial(
                self._regression(variances.elimination.schur, self.data.excess), starts[0]
            )
        minima = (minimise_reml(known.at(rho), scans) for rho in starts)
        best = min(minima, key=lambda trial: trial.reml)
        if method != "reml":
            # These have spurious minima near interpolation, which REML's choice is clear of.
            def criterion(trial: Trial) -> float:
                return self._loocv(variances, trial) if method == "loocv" else trial.gcv

            best = minimise(best.regression, best.rho, criterion)
        return best

    def tuned(self, trial: Trial) -> dict[int, Penalised]:
        """Return the automatic smoothers at the parameters of ``trial``."""
        return {
            at: each.at(np.exp(trial.rho[self.rows[at]]))
            for at, each in self.data.automatic.items()
        }

    def coefficients(self, variances: Variances, trial: Trial) -> list[Floats]:
        """Return each smoother's own coefficients, for the response as the data has it."""
        values = trial.coefficients * np.sqrt(self.data.excess if len(trial.rho) else 1)
        effects = variances.elimination.effects(values)
        return [
            effects[self.first + at]
            if space.directions is None
            else space.directions @ values[where]
            for at, (space, where) in enumerate(zip(self.spaces, self.slices, strict=True))
        ]

    def residuals(self, variances: Variances, trial: Trial) -> Floats:
        """Return the residuals of the small regression on the rows."""
        parametric = self.problem.parametric
        u = trial.coefficients[: parametric.rank] * np.sqrt(self.data.excess)
        residuals = self.data.response - parametric.dot(u)
        for basis, own in zip(self.problem.bases, self.coefficients(variances, trial), strict=True):
            residuals -= basis.dot(own)
        return residuals

    def _loocv(self, variances: Variances, trial: Trial) -> float:
        """Return the leave-one-out error from the hat values, on the scale of a deviance."""
        rows, parts = self.problem.parametric.own_rows()
        others, everything = dict(enumerate(parts)), np.arange(len(self.gram.matrix))
        for at, space in enumerate(self.spaces, self.first):
            if space.directions is not None:
                others[at] = Part(everything[self.gram.slices[at]], space.directions)
        form, weights = variances.elimination.form(trial.inverse, others), self.data.weights
        leverage = weights * form.diagonal(dict(enumerate([*rows, *self.problem.bases])))
        # A row that is fitted exactly whatever the smoothness says nothing about it.
        errors = self.residuals(variances, trial) / np.maximum(1 - leverage, 1e-6)
        total = max(float((weights * errors) @ errors) / self.data.excess, 1e-300)
        return total if trial.regression.known_scale else len(errors) * float(np.log(total))
