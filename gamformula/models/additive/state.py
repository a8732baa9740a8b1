"""A fit together with its training rows, from which all inference is worked out on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamformula.engine.additive.dispersion import Overdispersion, excess_of
from gamformula.engine.additive.evidence import marginal_llf
from gamformula.engine.additive.irls import irls
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.system import System
from gamformula.errors import DataError
from gamformula.families.likelihood import Point
from gamformula.families.quantile import Checked
from gamformula.formula.data.frame import Frame
from gamformula.inference.covariance import Errors, Independent, Observed, covariance, hat_values
from gamformula.inference.effects import Quantity
from gamformula.inference.parameters import Coupled
from gamformula.inference.ratios import is_too_skewed
from gamformula.inference.sandwich import Empirical
from gamformula.models.additive.dependence import Assumed
from gamformula.models.additive.hazards import about_centres
from gamformula.models.additive.holding import Holding
from gamformula.models.additive.model import Centres, Model
from gamformula.models.additive.separation import Separation
from gamformula.models.additive.testing import Testing, for_errors
from gamformula.models.additive.uncertainty import Share, shares_of
from gamformula.models.residuals import residuals_of
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.nuisance import Nuisance
from gamformula.numerics.quadratic import QuadraticForm
from gamformula.numerics.smoother import Weighted, is_automatic
from gamformula.terms.base import INTERCEPT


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
    holding: Holding
    assumed: Assumed

    def bases_at(self, frame: Frame) -> list[Basis]:
        """Return the smoothers' bases, if ``frame`` holds the training rows."""
        return self.problem.bases if frame is self.frame else []

    def curve(self, label: str) -> Floats:
        """Return a term's non-linear part on the training rows."""
        curve = np.zeros(len(self.problem.offset))
        for at in self.model.layout.smoothers(label):
            curve += self.problem.smoothers[at].basis.dot(self.solution.coefficients[at])
        return curve

    def state(self, purpose: str) -> "FitState":
        """Return itself, where a loaded model would refuse the ``purpose``."""
        return self

    def fitted(self, purpose: str) -> "FitState":
        """Do as ``state``, for a ``purpose`` that needs the fit but not all its rows at once."""
        return self

    def summed(self, purpose: str, work: Callable[[Any, Frame], Quantity]) -> Quantity:
        """Return the sum over the training rows that ``work`` makes of the fit and some of them."""
        return work(self, self.frame)

    @property
    def components(self) -> Sequence["FitState"]:
        """The state of each linear predictor, if there are several."""
        return ()

    @property
    def sample(self) -> "FitState":
        """The rows for plots and diagnostics, which are all of them."""
        return self

    @property
    def at_once(self) -> "FitState":
        """The fit with the bases of all its rows at hand, if the table is in memory."""
        return self

    @property
    def regression(self) -> tuple[Problem, Solution]:
        """The weighted least squares that the fit solves: whitened, if its errors are an AR(1)."""
        whitened = self.solution.whitened
        return (whitened.problem, whitened.solution) if whitened else (self.problem, self.solution)

    @cached_property
    def system(self) -> System:
        """The backfitting equations at the final weights, from which standard errors come."""
        smoothers = [for_errors(each) for each in self.solution.smoothers]
        return self._system(smoothers, nuisance=self.solution.point.nuisance)

    def _system(
        self,
        smoothers: list[Weighted],
        coupled: Coupled | None = None,
        nuisance: Nuisance | None = None,
    ) -> System:
        problem, solution = self.regression
        bases = problem.bases
        if coupled:
            bases, smoothers = [*bases, coupled.basis], [*smoothers, coupled]
        response = solution.working_response - problem.offset - problem.parametric.dot(solution.u)
        weights = solution.working_weights
        return System(problem.parametric, bases, smoothers, weights, response, nuisance)

    def _coupled(self) -> Coupled | None:
        return Coupled.at(self.solution.point)

    def _observed(self) -> Errors | None:
        point, data = self.solution.point, self.problem.likelihood
        observed = data.family.observed_information(data.y, point.eta, point.mu, data.weights)
        return Observed.of(self.system.parametric, *observed) if observed else None

    @cached_property
    def _joint_system(self) -> System:
        """The ``system`` with any parameters of the family that are tied to the coefficients."""
        coupled = self._coupled()
        if coupled and (whitened := self.solution.whitened):
            coupled.basis = Basis(whitened.whitener @ coupled.basis.rows)
        return self._system(self.system.smoothers, coupled) if coupled else self.system

    @cached_property
    def covariance(self) -> QuadraticForm:
        """The covariance of all coefficients at unit scale."""
        system = self._joint_system
        errors: Errors = Independent()
        if self.assumed.sandwich:
            errors = Empirical(
                self.assumed.sandwich, self.solution.working_residuals, self.model.scale
            )
        elif not (system.smoothers or self.solution.whitened):
            errors = self._observed() or errors
        form = covariance(system, errors, None if self.assumed.sandwich else self.solution.drift)
        return about_centres(form, self.centres) if self.model.baseline else form

    @cached_property
    def shares(self) -> tuple[Share, ...]:
        """The parts of the covariance that rest on each grouping, if the errors are the model's."""
        return () if self.assumed.sandwich else shares_of(self._joint_system)

    @cached_property
    def marginal_llf(self) -> float:
        """The log-likelihood with the random effects integrated out."""
        return marginal_llf(self.problem, self.solution, self.model.scale)

    @cached_property
    def hat_values(self) -> Floats:
        """The diagonal of the map from the working response to the linear predictor."""
        if self.holding.refit:
            problem, solution = self.holding.refit
            shaped = replace(self, problem=problem, solution=solution, holding=Holding())
            return shaped.hat_values - self.holding.lost_leverage
        fitted = self.solution.smoothers
        is_same = fitted == self.system.smoothers and not self.system.nuisance
        return hat_values(self.system if is_same else self._system(fitted))

    @cached_property
    def overdispersion(self) -> Overdispersion | None:
        """The excess variance of counts, if it is evident and the tests are to allow for it."""
        if self.assumed.errors:
            return None
        # With fixed df, a quasi-family is taken at its word, as in R.
        if self.model.family.is_quasi and not any(map(is_automatic, self.solution.smoothers)):
            return None
        return self.excess_at(self.solution.point)

    def has_offset_of(self, other: "FitState") -> bool:
        """Tell whether another fit to the same rows has the same offset."""
        return np.array_equal(self.problem.offset, other.problem.offset)

    def excess_at(self, point: Point) -> Overdispersion | None:
        """Return the excess variance of the counts around some means."""
        return excess_of(point, len(self.solution.u), self.solution.smoothers)

    @cached_property
    def testing(self) -> Testing:
        """The calibrated tests."""
        excess = self.overdispersion.factors if self.overdispersion else None
        point, scale = self.solution.point, self.model.scale
        is_plain = not (self.separation or self.assumed.errors or self.model.design.groupings)
        is_skewed = is_plain and scale > 0 and is_too_skewed(point, scale, lambda: self.hat_values)
        return Testing(
            self.model,
            self.frame,
            *self.regression,
            self.system,
            excess,
            is_skewed,
            self.assumed.sandwich and self.assumed.sandwich.for_tests(),
            self.solution.whitened,
            self.problem,
        )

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
                for part, at in zip(parts[1:], self.model.layout.smoothers(label), strict=True):
                    centres[part] = self.problem.smoothers[at].basis.transpose_dot(share)
        return centres

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the offset and, if the model has one, the intercept."""
        problem = self.problem
        if (own := problem.likelihood.null_deviance(problem.offset)) is not None:
            return own
        family, y, weights = (
            problem.likelihood.family,
            problem.likelihood.y,
            problem.likelihood.weights,
        )
        if not self.model.design.intercept:
            mean = family.location(problem.offset)
            return family.deviance(y, mean, weights) if family.is_valid(mean) else np.nan
        if problem.offset.any() or not family.is_exponential:
            constant = Parametric.of([np.ones((len(y), 1))], weights)
            null = replace(problem, parametric=constant, smoothers=[])
            if family.is_ordered:  # thresholds belong to the mean, and the null model has its own
                null = replace(
                    null, likelihood=replace(null.likelihood, family=family.started(y, weights))
                )
            try:
                return irls(null, Control(holds_family=not family.is_ordered)).point.deviance
            except DataError:  # the offset is wider than the range of the link
                return np.nan
        return (
            family.deviance(y, np.full(len(y), weights @ y / weights.sum()), weights)
            if np.ptp(y)
            else 0.0
        )

    @property
    def llf(self) -> float:
        """The log-likelihood, as R's glm defines it; NaN for a quasi-family."""
        return self.solution.point.llf

    def parameter_limits(self, multiple: float) -> dict[str, tuple[float, float]]:
        """Return an interval for each parameter of the family that was estimated."""
        point, data = self.solution.point, self.problem.likelihood
        df = self.solution.df * bool(self.solution.smoothers)
        return data.family.parameter_limits(data.y, point.eta, point.mu, data.weights, df, multiple)

    @property
    def deviance_residuals(self) -> Floats:
        """Values that have the quantiles of the deviance residuals."""
        return self.residuals("deviance")

    @property
    def mean(self) -> Floats:
        """The fitted mean of each row."""
        return self.model.family.mean(self.solution.point.eta)

    @property
    def has_trials(self) -> bool:
        """Whether the responses are counts of several trials, if they are shares at all."""
        return self.problem.likelihood.count_sizes is not None

    @property
    def sizes(self) -> Floats:
        """What sets the spread of each response. The weights of 0/1 rows are not trials."""
        likelihood, family = self.problem.likelihood, self.model.family
        is_binary = family.is_share and self.frame.failures is None
        if is_binary and not self.has_trials:
            return np.ones(self.frame.size)
        return family.sizes(likelihood.trials, self.model.scale)

    @property
    def residual_weights(self) -> Floats:
        """The inverse variances of the working residuals, up to a factor."""
        point = self.solution.point
        return point.modelled if isinstance(point, Checked) else self.regression[1].working_weights

    def residuals(self, kind: str) -> Floats:
        """Return the "response", "working", "pearson", "deviance" or "whitened" residuals."""
        if kind == "whitened":
            whitened = self.solution.whitened
            return (
                whitened.solution.working_residuals.copy()
                if whitened
                else self.residuals("pearson")
            )
        if (own := self.solution.point.residuals(kind)) is not None:
            return own
        problem, eta, mean = self.problem, self.solution.point.eta, self.solution.point.mu
        return residuals_of(
            kind,
            problem.likelihood.family,
            problem.likelihood.y,
            eta,
            mean,
            problem.likelihood.weights,
        )
