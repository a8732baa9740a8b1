"""A fit together with its training rows, from which all inference is worked out on demand."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamformula.engine.additive.irls import Control, Problem, Solution, irls
from gamformula.engine.additive.parametric import Parametric
from gamformula.formula.data.frame import Frame
from gamformula.inference.calibrated import TermTests
from gamformula.inference.system import System
from gamformula.models.additive.model import Centres, Model
from gamformula.models.additive.separation import Separation
from gamformula.models.residuals import residuals_of
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import QuadraticForm
from gamformula.numerics.smoother import Penalised, Weighted
from gamformula.terms.design import INTERCEPT


@dataclass(frozen=True, eq=False)
class FitState:
    """The rows, the problem and the solution behind a model.

    Attributes
    ----------
    arguments
        Those of the call but the formula, with private copies of the data, for refitting.
    """

    model: Model
    frame: Frame
    problem: Problem
    solution: Solution
    control: Control
    separation: Separation | None
    arguments: dict[str, Any]

    def bases_at(self, frame: Frame) -> list[Basis]:
        """Return the smoothers' bases, if ``frame`` holds the training rows."""
        return [each.basis for each in self.problem.smoothers] if frame is self.frame else []

    def curve(self, label: str) -> Floats:
        """Return a term's non-linear part on the training rows."""
        curve = np.zeros(self.frame.size)
        for at in self.model.smoothers_of(label):
            curve += self.problem.smoothers[at].basis.dot(self.solution.coefficients[at])
        return curve

    @property
    def working_response(self) -> Floats:
        """The last working response, without the offset."""
        solution = self.solution
        return solution.point.eta - self.problem.offset + solution.working_residuals

    @cached_property
    def _for_errors(self) -> list[Weighted]:
        fitted = self.solution.smoothers
        return [each.for_errors() if isinstance(each, Penalised) else each for each in fitted]

    @cached_property
    def system(self) -> System:
        """The backfitting equations at the final weights, from which standard errors come."""
        return self._system(self._for_errors)

    def _system_of(self, smoothers: list[Weighted]) -> System:
        return self.system if smoothers == self._for_errors else self._system(smoothers)

    def _system(self, smoothers: list[Weighted]) -> System:
        problem, solution = self.problem, self.solution
        return System(
            problem.parametric,
            self.bases_at(self.frame),
            smoothers,
            solution.working_weights,
            self.working_response - problem.parametric.dot(solution.u),
        )

    @cached_property
    def covariance(self) -> QuadraticForm:
        """The covariance of all coefficients at unit scale."""
        return self.system.covariance()

    @cached_property
    def hat_values(self) -> Floats:
        """The diagonal of the map from the working response to the linear predictor."""
        return self._system_of(self.solution.smoothers).hat_values()

    @cached_property
    def tests(self) -> TermTests:
        """The calibrated tests."""
        # A scale that is known, or NaN for an exact fit, is not estimated anew.
        estimated = not self.model.family.known_scale and self.model.scale
        scale = None if estimated else self.model.test_scale
        fair = [
            each.for_tests() if isinstance(each, Penalised) else each for each in self._for_errors
        ]
        return TermTests(self._system_of(fair), self.solution.smoothers, self.solution.u, scale)

    @cached_property
    def centres(self) -> Centres:
        """The mean row of the intercept and of each term but random intercepts."""
        model, count = self.model, self.frame.size
        share, centres = np.full(count, 1 / count), {}
        for label, parts in model.parts.items():
            if label == INTERCEPT:
                centres[parts[0]] = np.ones(1)
            elif not (term := model.design.terms[label]).is_random:
                centres[parts[0]] = np.asarray(share @ term.columns(self.frame))
                for part, at in zip(parts[1:], self.model.smoothers_of(label), strict=True):
                    centres[part] = self.problem.smoothers[at].basis.transpose_dot(share)
        return centres

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the offset and, if the model has one, the intercept."""
        problem = self.problem
        family, y, weights = (
            problem.likelihood.family,
            problem.likelihood.y,
            problem.likelihood.weights,
        )
        if not self.model.design.intercept:
            mean = family.mean(problem.offset)
            return family.deviance(y, mean, weights) if family.is_valid(mean) else np.nan
        if problem.offset.any():
            constant = Parametric.of([np.ones((len(y), 1))], weights)
            null = replace(problem, parametric=constant, smoothers=[])
            return irls(null, Control()).point.deviance
        return (
            family.deviance(y, np.full(len(y), weights @ y / weights.sum()), weights)
            if np.ptp(y)
            else 0.0
        )

    @property
    def llf(self) -> float:
        """The log-likelihood, as R's glm defines it; NaN for a quasi-family."""
        return self.solution.point.llf

    @property
    def mean(self) -> Floats:
        """The fitted mean of each row."""
        return self.model.family.mean(self.solution.point.eta)

    @property
    def sizes(self) -> Floats:
        """What sets the spread of each response. The weights of 0/1 rows are not trials."""
        likelihood, family = self.problem.likelihood, self.model.family
        is_binary = family.is_share and self.frame.failures is None
        if is_binary and not likelihood.can_overdisperse:
            return np.ones(self.frame.size)
        return family.sizes(likelihood.trials, self.model.scale)

    def residuals(self, kind: str) -> Floats:
        """Return the "response", "working", "pearson" or "deviance" residuals."""
        problem, eta, mean = self.problem, self.solution.point.eta, self.solution.point.mu
        return residuals_of(
            kind,
            problem.likelihood.family,
            problem.likelihood.y,
            eta,
            mean,
            problem.likelihood.weights,
        )
