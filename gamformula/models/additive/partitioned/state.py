"""A fit by passes over the rows, whose inference runs on its condensed rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from gamformula.engine.additive.dispersion import Overdispersion
from gamformula.engine.additive.evidence import gaussian_llf, integrated_llf
from gamformula.engine.additive.problem import Control, Problem
from gamformula.engine.additive.profiling import Stack
from gamformula.families.base import Partial
from gamformula.families.likelihood import Point
from gamformula.families.steps import Free, Parameters
from gamformula.formula.data.frame import Frame
from gamformula.inference.calibrated import TermTests
from gamformula.inference.covariance import Errors, Observed, hat_form
from gamformula.inference.effects import Quantity
from gamformula.inference.parameters import Coupled
from gamformula.inference.sandwich import Sandwich
from gamformula.models.additive.dependence import Assumed
from gamformula.models.additive.model import Centres
from gamformula.models.additive.partitioned.columns import Catalogue, Matrices
from gamformula.models.additive.partitioned.condensing import (
    COUPLING,
    Condensed,
    CondensedProblem,
    Scored,
    Working,
)
from gamformula.models.additive.partitioned.excerpts import Excerpt, Leverage, Portable
from gamformula.models.additive.partitioned.excess import excess_in, variances
from gamformula.models.additive.partitioned.lifting import Lifted
from gamformula.models.additive.partitioned.opening import refusal
from gamformula.models.additive.partitioned.predictor import Predictor
from gamformula.models.additive.partitioned.sandwiches import by_passes
from gamformula.models.additive.partitioned.scoring import Scoring, first_guesses
from gamformula.models.additive.partitioned.study import Study
from gamformula.models.additive.posing import pose
from gamformula.models.additive.saved import Rowless
from gamformula.models.additive.state import FitState
from gamformula.models.additive.testing import Testing
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Weighted
from gamformula.terms.base import INTERCEPT
from gamformula.terms.design import Design


@dataclass(frozen=True, eq=False, kw_only=True)
class Summed(FitState):
    """Its ``frame`` is the sample, and its ``problem`` and ``solution`` are on condensed rows.

    Attributes
    ----------
    predictor, parameters, totals
        The final estimates, the search for those of the family, and the sums of ``Totals`` there.
    cost
        What integrating out the random effects of a non-Gaussian model cost, as in ``Integrated``.
    """

    problem: CondensedProblem
    predictor: Predictor
    parameters: Parameters
    totals: dict[str, Any]
    cost: float

    @property
    def study(self) -> Study:
        """The table."""
        return self.problem.source.study

    def bases_at(self, frame: Frame) -> list[Basis]:
        return []

    @cached_property
    def _point(self) -> Point:
        return self.predictor.point(self.frame)

    @cached_property
    def portable(self) -> Portable:
        """The fit without any rows."""
        return Portable(
            Rowless.of(self), self.predictor, self._point.likelihood.count_sizes is not None
        )

    @cached_property
    def with_leverage(self) -> Portable:
        """The same, with what hat values need. Those of a shaped curve are the free curve's."""
        system, rows = self._system(self.solution.smoothers), len(self.problem.offset)
        loadings = [each.rows(slice(0, rows)) for each in system.loadings.values()]
        lifted = Lifted.of(self.problem.source, np.hstack([np.zeros((rows, 0)), *loadings]))
        form, widths = hat_form(system, system.parametric.parts), [e.shape[1] for e in loadings]
        return replace(self.portable, leverage=Leverage(form, lifted, widths))

    @cached_property
    def sample(self) -> Excerpt:
        """The fit on the sample, with smoothers that have the df of the whole fit's."""
        bare = self.with_leverage.on(self.study.table, self.frame)
        weights, data = bare.solution.working_weights / self.study.share, bare.problem.likelihood
        problem = pose(self.model.design, self.frame, data, data.weights)
        pairs = zip(problem.smoothers, self.solution.smoothers, strict=True)
        solution = replace(
            bare.solution,
            u=np.zeros(problem.parametric.rank),
            coefficients=self.solution.coefficients,
            smoothers=[source.weighted(weights, fitted) for source, fitted in pairs],
            working_weights=weights,
        )
        own: dict[str, Any] = {"separation": self.separation, "holding": self.holding}
        return replace(
            bare, problem=problem, solution=solution, assumed=Assumed(self.assumed.errors), **own
        )

    def _coupled(self) -> Coupled | None:
        source = self.problem.source
        if (cross := source.block((COUPLING, 0))) is None:
            return None
        constant, weights = source.matrices[INTERCEPT][0][:, 0], self.solution.working_weights
        return Coupled(sparse.csr_array(cross), self.totals["slopes"][1], weights, constant)

    def _observed(self) -> Errors | None:
        if "observed" not in self.totals:
            return None
        direct, links = self.totals["observed"]
        search = Free(self.parameters.like).scales(self.model.family)
        links = search.standardised(links, self.totals["slopes"][1]) if links.size else links
        columns = Stack(self.problem.parametric.blocks, len(self.problem.offset))
        own = self.problem.source.root.lifted(columns.dot(np.eye(columns.width)))[: len(direct)]
        return Observed(own.T @ (direct - links @ links.T) @ own)

    def excess_at(self, point: Point) -> Overdispersion | None:
        return self._excess[0] if self._excess else None

    @cached_property
    def _excess(self) -> tuple[Overdispersion, Floats] | None:
        tally, solution = self.problem.source.sums.get("excess"), self.solution
        return excess_in(tally, self.model.family, len(solution.u), solution.smoothers)

    def summed(self, purpose: str, work: Callable[[Any, Frame], Quantity]) -> Quantity:
        return self.study.rows.total(partial(work, self.portable.estimates))

    @cached_property
    def testing(self) -> "_Testing":
        factors, line, sandwich = None, None, self.assumed.sandwich
        if self.overdispersion and self._excess:
            factors, weights = self.overdispersion.factors, self._excess[1]
            line = np.array(self.overdispersion.line) * (weights / factors).sum() / weights.sum()
        own = self.model, self.study.kept, self.problem, self.solution, self.system
        return _Testing(*own, factors, False, sandwich, None, self.problem, line)

    @cached_property
    def centres(self) -> Centres:
        model, sums = self.model, self.totals["columns"]
        return {
            part: total / model.nobs
            for label, parts in model.parts.items()
            if label not in model.design.groupings
            for part, total in zip(parts, sums[label], strict=True)
        }

    @cached_property
    def null_deviance(self) -> float:
        design, family = self.model.design, self.model.family
        if design.intercept and family.is_exponential and not design.reader.offsets:
            return float(self.totals["flat"])
        null, data = replace(design, terms={}, contains={}), self._point.likelihood
        if not design.intercept:
            predictor = replace(self.predictor, design=null, coefficients={})
            deviance = self.study.rows.total(partial(_deviance, predictor))
            return deviance if deviance < np.inf else np.nan
        if family.is_ordered:  # thresholds belong to the mean, and the null model has its own
            data = replace(data, family=family.started(data.y, data.weights))
        control = Control(holds_family=not family.is_ordered)
        guesses = first_guesses(self.study, null, data, control, self.predictor.loss)
        step = Scoring(self.study, null, control).climb(*guesses)[0]
        return float(step.sums["reported"] - step.gain * (not isinstance(family, Partial)))

    @property
    def llf(self) -> float:
        return float(self.totals["llf"])

    @cached_property
    def marginal_llf(self) -> float:
        model = self.model
        if not model.design.groupings or model.family.is_quasi:
            return self.llf
        if model.family.is_least_squares:
            return gaussian_llf(self.problem, self.solution, self.llf, model.deviance)
        return integrated_llf(
            model.family, self.llf, self.cost, model.deviance / model.scale, model.nobs
        )

    def has_offset_of(self, other: FitState) -> bool:
        offsets = (each.model.design.reader.offsets for each in (self, other))
        return len({frozenset(variable.label for variable in own) for own in offsets}) == 1

    def parameter_limits(self, multiple: float) -> dict[str, tuple[float, float]]:
        return self.parameters.limits(self.model.family, self.totals.get("slopes"), multiple)  # type: ignore[arg-type]

    @property
    def deviance_residuals(self) -> Floats:
        return np.asarray(self.totals["residuals"].values)


@dataclass(frozen=True, eq=False, kw_only=True)
class Partitioned(Summed):
    """A fit to a Dask table."""

    def state(self, purpose: str) -> NoReturn:
        """Refuse a ``purpose`` that needs all the rows at once."""
        advice = "Fit the model to a sample in memory, such as data.sample(frac=0.01).compute()."
        if purpose.endswith(" without newdata"):
            advice = "Pass some rows in memory as newdata."
        raise refusal(purpose, "it needs all the rows at once", advice)


def _deviance(predictor: Predictor, frame: Frame) -> float:
    point = predictor.point(frame)
    return point.reported_deviance if point.is_valid else np.inf


@dataclass(frozen=True, eq=False)
class _Testing(Testing):
    """Tests that make a pass for each regression that has other terms or weights than the fit.

    The weights of overdispersed counts are divided by a ``line`` in their variance.
    """

    problem: CondensedProblem
    line: Floats | None

    def _posed(self, design: Design) -> Problem:
        study = self.problem.source.study
        return Condensed.of(study, self.working(study.catalogue(design))).problem(design)

    def working(self, catalogue: Catalogue) -> Working:
        """Return the regression that the tests rest on, with other columns."""
        working = self.problem.source.working
        score = working.score if self.line is None else partial(_lighter, working.score, self.line)
        return Working(working.predictor, catalogue, score)

    def _tests(
        self,
        design: Design,
        problem: Problem,
        known: Mapping[int, Weighted],
        larger: TermTests | None = None,
    ) -> TermTests:
        own = self._posed(design) if problem is self.problem else problem
        return super()._tests(design, own, known, larger)

    def _working(self, problem: Problem) -> tuple[Floats, Floats]:
        return problem.likelihood.weights, problem.likelihood.y

    def _sandwich(self, problem: Problem) -> Sandwich | None:
        assert isinstance(problem, CondensedProblem)
        return by_passes(self.sandwich, problem.source)


def _lighter(score: Any, line: Floats, point: Point, frame: Frame, matrices: Matrices) -> Scored:
    """Divide the weights of a regression by each row's excess variance."""
    scored = score(point, frame, matrices)
    return Scored(scored.residuals, scored.weights / (line[0] + line[1] * variances(point)[1]), {})
