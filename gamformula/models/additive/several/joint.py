"""What the predictors of one fit share: their covariance, and the regression behind their tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.engine.additive.problem import Problem
from gamformula.engine.additive.profiling import Stack
from gamformula.engine.additive.system import System
from gamformula.engine.several.problem import JointSolution
from gamformula.engine.several.stacking import Places
from gamformula.inference.calibrated import TermTests, Test
from gamformula.inference.covariance import Errors, Independent, Observed, covariance
from gamformula.inference.sandwich import Clustered, Empirical, NeweyWest, Robust, Sandwich
from gamformula.models.additive.layout import Layout
from gamformula.models.additive.posing import pose
from gamformula.models.additive.testing import (
    Testing,
    for_errors,
    positions,
    twins,
    without_curves_by,
)
from gamformula.models.additive.uncertainty import Share, shares_of
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.quadratic import QuadraticForm
from gamformula.numerics.smoother import Weighted
from gamformula.terms.base import Term
from gamformula.terms.design import Design


def stacked_sandwich(sandwich: Sandwich | None, count: int, rows: int) -> Sandwich | None:
    """Return it for ``count`` stacked rows for each row, which always belong to one cluster."""
    if isinstance(sandwich, Robust):
        sandwich = Clustered((np.arange(rows),), "CR3" if sandwich.type == "HC3" else sandwich.type)
    if isinstance(sandwich, Clustered):
        return replace(sandwich, clusterings=tuple(np.tile(c, count) for c in sandwich.clusterings))
    if isinstance(sandwich, NeweyWest):
        return replace(sandwich, periods=np.tile(sandwich.periods, count))
    return None


@dataclass(frozen=True, eq=False)
class Joint:
    """The stacked regression at a fit, and any ``sandwich`` on its rows."""

    fit: JointSolution
    sandwich: Sandwich | None

    @cached_property
    def system(self) -> System:
        """The backfitting equations of all the predictors."""
        problem, solution = self.fit.problem, self.fit.solution
        smoothers = [for_errors(each) for each in solution.smoothers]
        response = solution.working_response - problem.parametric.dot(solution.u)
        weights = solution.working_weights
        return System(problem.parametric, problem.bases, smoothers, weights, response)

    @cached_property
    def _order(self) -> list[int]:
        """The system's parts, predictor by predictor: its blocks and then its smoothers."""
        places, first = self.fit.places, len(self.fit.places.parts)
        return [
            at
            for blocks, own in zip(places.blocks, places.smoothers, strict=True)
            for at in (
                *range(blocks.start, blocks.stop),
                *range(first + own.start, first + own.stop),
            )
        ]

    @cached_property
    def covariance(self) -> QuadraticForm:
        """That of every predictor's coefficients in turn, and last of any constant."""
        errors: Errors = Independent()
        if self.sandwich:
            errors = Empirical(self.sandwich, self.fit.solution.working_residuals, 1.0)
        if not self.system.smoothers:
            errors = Observed(self._observed(), errors if self.sandwich else None)
        form = covariance(self.system, errors, None if self.sandwich else self.fit.solution.drift)
        return replace(form, parts=tuple(form.parts[at] for at in self._order))

    def _observed(self) -> Floats:
        """Return the observed information on the stacked parametric coordinates."""
        fit = self.fit
        rows, places = fit.surface.observed(fit.etas), fit.places
        stacks = [Stack(each.parametric.blocks, rows.shape[2]) for each in places.predictors]
        matrix = np.zeros((self.system.count, self.system.count))
        for a, b in zip(*np.triu_indices(len(stacks)), strict=True):
            block = stacks[a].across(rows[a, b, :, None].__mul__, stacks[b])
            matrix[np.ix_(places.coordinates[a], places.coordinates[b])] = block
            matrix[np.ix_(places.coordinates[b], places.coordinates[a])] = block.T
        return matrix

    @cached_property
    def shares(self) -> tuple[Share, ...]:
        """The parts of the covariance that rest on each grouping."""
        own = () if self.sandwich else shares_of(self.system)
        return tuple(replace(each, part=self._order.index(each.part)) for each in own)


@dataclass(frozen=True, eq=False)
class JointTesting(Testing):
    """The tests of the predictor at ``position``, in the stacked regression of all the ``designs``.

    The ``first`` predictor's tests in the whole model serve every other.
    """

    fit: JointSolution
    designs: Sequence[Design]
    position: int
    first: "JointTesting | None"

    @cached_property
    def tests(self) -> TermTests:
        return self.first.tests if self.first else super().tests

    def layouts(self, design: Design) -> list[Layout]:
        """Return where each predictor's terms are, if this one has the ``design``."""
        own = [Layout.of(each) for each in self._with(design)]
        counts = [sum(len(parts) - 1 for parts in each.parts.values()) for each in own]
        spans = zip(
            consecutive([len(each.parts) for each in own]), consecutive(counts), strict=True
        )
        return [e.after(a.start, b.start) for e, (a, b) in zip(own, spans, strict=True)]

    def _with(self, design: Design) -> list[Design]:
        return [design if at == self.position else each for at, each in enumerate(self.designs)]

    def layout(self, design: Design) -> Layout:
        return self.layouts(design)[self.position]

    def _twins(self, design: Design) -> list[tuple[int, list[int]]]:
        pairs = zip(self._with(design), self.layouts(design), strict=True)
        return [twin for pair in pairs for twin in twins(*pair)]

    def _known(self, smaller: Design) -> dict[int, Weighted]:
        pairs = zip(self.layouts(smaller), self.layouts(self.model.design), strict=True)
        return {at: each for pair in pairs for at, each in self._matched(*pair).items()}

    def _posed(self, design: Design) -> Problem:
        predictors, at = list(self.fit.places.predictors), self.position
        weights = self.fit.stacking.factors[at].weights
        predictors[at] = pose(design, self.frame, predictors[at].likelihood, weights)
        return self.fit.stacking.problem(Places(predictors), self.problem.likelihood.y)

    def in_all_predictors(self, term: Term) -> Test:
        """Test a term in every predictor at once, where they all have the same terms."""
        if term.is_random:  # each class has a variance, and a test, of its own
            return Test(np.nan, 0, np.inf)
        own = [(design, design.terms[term.label]) for design in self.designs]
        designs = [without_curves_by(design, self.frame, each) for design, each in own]
        tests, layouts = self.tests, replace(self, designs=designs).layouts(designs[0])
        if designs[0] is not self.designs[0]:
            data, pairs = self.fit.surface.data, zip(layouts, self.layouts(own[0][0]), strict=True)
            problems = [pose(each, self.frame, data, data.weights) for each in designs]
            known = {at: each for pair in pairs for at, each in self._matched(*pair).items()}
            tests = self.of_smaller(designs, problems, known)
        triples = zip((each for _, each in own), designs, layouts, strict=True)
        places = zip(*(positions(*each) for each in triples), strict=True)
        return tests.whole_term(*([at for each in kind for at in each] for kind in places))

    def of_smaller(
        self, designs: Sequence[Design], predictors: Sequence[Problem], known: dict[int, Weighted]
    ) -> TermTests:
        """Return the tests of another model of these rows, under this one's information."""
        problem = self.fit.stacking.problem(Places(predictors), self.problem.likelihood.y)
        return replace(self, designs=designs)._tests(designs[0], problem, known)
