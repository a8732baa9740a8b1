"""One predictor of a fit that has several, with its training rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.problem import Control
from gamformula.engine.several.problem import JointProblem
from gamformula.engine.several.scoring import solve_jointly
from gamformula.families.several.base import Several
from gamformula.inference.covariance import hat_values
from gamformula.models.additive.several.joint import Joint, JointTesting
from gamformula.models.additive.state import FitState
from gamformula.models.additive.uncertainty import Share
from gamformula.numerics.arrays import Floats
from gamformula.numerics.quadratic import QuadraticForm
from gamformula.terms.design import Design


@dataclass(frozen=True, eq=False)
class PredictorState(FitState):
    """The predictor at ``position``, whose errors and tests come from the ``joint`` information.

    The state of the whole fit is that of its first predictor, with the model of the whole and with
    every predictor's own state in ``views``.
    """

    joint: Joint
    designs: tuple[Design, ...]
    position: int
    first: "PredictorState | None" = None
    views: tuple["PredictorState", ...] = ()

    @property
    def components(self) -> tuple["PredictorState", ...]:
        return self.views

    @cached_property
    def _start(self) -> int:
        places = self.joint.fit.places
        return int(places.blocks[self.position].start + places.smoothers[self.position].start)

    @cached_property
    def covariance(self) -> QuadraticForm:
        whole = self.joint.covariance
        return whole if self.views else whole.of_parts(self._start, len(self.model.coefficients))

    @cached_property
    def shares(self) -> tuple[Share, ...]:
        return tuple(replace(each, part=each.part - self._start) for each in self.joint.shares)

    @cached_property
    def marginal_llf(self) -> float:
        return self.joint.fit.marginal_llf

    @cached_property
    def overdispersion(self) -> None:
        return None

    @cached_property
    def testing(self) -> JointTesting:
        joint, fit = self.joint, self.joint.fit
        return JointTesting(
            *(self.model, self.frame, fit.problem, fit.solution, joint.system),
            excess=None,
            is_skewed=False,
            sandwich=joint.sandwich and joint.sandwich.for_tests(),
            whitened=None,
            plain=fit.problem,
            fit=fit,
            designs=self.designs,
            position=self.position,
            first=self.first.testing if self.first else None,
        )

    @cached_property
    def null_deviance(self) -> float:
        """That of classes without any term. A likelihood with a modelled scale has no such zero."""
        family, fit = self.model.family, self.joint.fit
        if not isinstance(family, Several) or family.single:
            return np.nan
        data = fit.surface.data
        ones = np.ones((len(data.y), int(self.model.design.intercept)))
        constant = Parametric.of([ones], data.weights)
        null = [replace(each, parametric=constant, smoothers=[]) for each in fit.places.predictors]
        return -2 * solve_jointly(JointProblem(data, null, hat_values), Control()).marginal_llf

    @property
    def mean(self) -> Floats:
        point = self.solution.point
        return point.likelihood.family.mean(point.eta)

    @property
    def sizes(self) -> Floats:
        return self.model.family.sizes(self.problem.likelihood.trials, 1.0)
