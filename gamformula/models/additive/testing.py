"""Set up the calibrated test of each term: its weights, and what it is tested beside."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.engine.additive.problem import Problem, Solution, Whitened
from gamformula.engine.additive.serial import whitened_like
from gamformula.engine.additive.system import System
from gamformula.families.base import Partial
from gamformula.formula.data.frame import Frame
from gamformula.inference.calibrated import TermTests, Test
from gamformula.inference.sandwich import Sandwich
from gamformula.models.additive.layout import Layout
from gamformula.models.additive.model import Model
from gamformula.models.additive.posing import pose
from gamformula.numerics.arrays import Floats
from gamformula.numerics.smoother import Penalised, Weighted
from gamformula.terms.base import Term
from gamformula.terms.design import Design


def for_errors(smoother: Weighted) -> Weighted:
    """Return the version of a smoother whose covariance to report."""
    return smoother.for_errors() if isinstance(smoother, Penalised) else smoother


def _for_tests(smoother: Weighted) -> Weighted:
    return smoother.for_tests() if isinstance(smoother, Penalised) else smoother


@dataclass(frozen=True, eq=False)
class Testing:
    """A fit's tests.

    Attributes
    ----------
    system
        The one from which standard errors come, which most tests can share.
    excess
        Each row's variance over that of its family, if the counts are overdispersed.
    is_skewed
        Whether the sample is so small and skewed that the tests must be likelihood ratios.
    whitened, plain
        With AR(1) errors, how ``problem`` and ``solution`` came from the plain problem.
    """

    model: Model
    frame: Frame
    problem: Problem
    solution: Solution
    system: System
    excess: Floats | None
    is_skewed: bool
    sandwich: Sandwich | None
    whitened: Whitened | None
    plain: Problem

    @cached_property
    def weights(self) -> Floats:
        """The inverse variances of the working response, up to a factor."""
        weights = self.solution.working_weights
        if self.excess is None:
            return weights
        lighter = weights / self.excess
        return np.asarray(lighter * (weights.sum() / lighter.sum()))

    @cached_property
    def tests(self) -> TermTests:
        """The tests in the whole model."""
        model, system, fitted = self.model, self.system, self.solution.smoothers
        smoothers = [_for_tests(each) for each in system.smoothers]
        if self.excess is not None:
            return self._tests(model.design, self.problem, dict(enumerate(fitted)))
        if smoothers != system.smoothers:
            response = self._response - self.problem.parametric.dot(self.solution.u)
            system = System(
                system.parametric, system.bases, smoothers, self.weights, response, system.nuisance
            )
        return self._on(system, fitted, self.solution.u, model.design, self.problem)

    def whole_term(self, term: Term) -> Test:
        """Test a term given the others, but without its interactions."""
        tests, design = self._without_curves_by(term)
        return tests.whole_term(*positions(term, design, self.layout(design)))

    def non_linearity(self, term: Term) -> Test:
        """Test that a smoother is nothing but its polynomial."""
        tests, design = self._without_curves_by(term)
        return tests.non_linearity(self.layout(design).smoothers(term.label))

    def layout(self, design: Design) -> Layout:
        """Return where the terms of a design are in its tests."""
        return self.model.layout if design is self.model.design else Layout.of(design)

    def _twins(self, design: Design) -> list[tuple[int, list[int]]]:
        return twins(design, self.layout(design))

    def _known(self, smaller: Design) -> dict[int, Weighted]:
        """Return the fitted smoothers that a smaller design has too, by their positions in it."""
        return self._matched(self.layout(smaller), self.layout(self.model.design))

    def _matched(self, smaller: Layout, whole: Layout) -> dict[int, Weighted]:
        return {
            new: self.solution.smoothers[old]
            for label in smaller.parts.keys() & whole.parts.keys()
            for new, old in zip(smaller.smoothers(label), whole.smoothers(label), strict=True)
        }

    @property
    def _response(self) -> Floats:
        return self.solution.working_response - self.problem.offset

    @property
    def _scale(self) -> float | None:
        """A scale that is known, or NaN for an exact fit; None if the tests are to estimate it."""
        family = self.model.family
        # A spread that the family estimates leaves the tests as uncertain as a scale does.
        is_known = (
            family.known_scale and self.excess is None and not (family.ranges or self.whitened)
        )
        is_known = is_known or isinstance(family, Partial)
        return self.model.test_scale if is_known or not self.model.scale else None

    def _without_curves_by(self, term: Term) -> tuple[TermTests, Design]:
        """Return tests in which main effects stand in for the ``by`` terms above ``term``."""
        smaller = without_curves_by(self.model.design, self.frame, term)
        if smaller is self.model.design:
            return self.tests, smaller
        if term.label not in self._marginal:
            tests = self._tests(smaller, self._posed(smaller), self._known(smaller), self.tests)
            self._marginal[term.label] = tests, smaller
        return self._marginal[term.label]

    @cached_property
    def _marginal(self) -> dict[str, tuple[TermTests, Design]]:
        return {}

    def _tests(
        self,
        design: Design,
        problem: Problem,
        known: Mapping[int, Weighted],
        larger: TermTests | None = None,
    ) -> TermTests:
        """Prepare a problem's smoothers for ``weights``, as smooth as those ``known``."""
        parametric, (weights, response) = problem.parametric, self._working(problem)
        fresh = [each.weighted(weights, known.get(at)) for at, each in enumerate(problem.smoothers)]
        smoothers = [_for_tests(for_errors(each)) for each in fresh]
        u = parametric.fit(weights, response)
        system = System(
            parametric,
            problem.bases,
            smoothers,
            weights,
            response - parametric.dot(u),
            self.system.nuisance,
        )
        fitted = [known.get(at, each) for at, each in enumerate(fresh)]
        return self._on(system, fitted, u, design, problem, larger)

    def _working(self, problem: Problem) -> tuple[Floats, Floats]:
        """Return the weights and the working response, on the rows of a problem."""
        return self.weights, self._response

    def _sandwich(self, problem: Problem) -> Sandwich | None:
        return self.sandwich

    def _on(
        self,
        system: System,
        fitted: list[Weighted],
        u: Floats,
        design: Design,
        problem: Problem,
        larger: TermTests | None = None,
    ) -> TermTests:
        skewed, most_df = problem if self.is_skewed else None, self.model.error_df or np.inf
        return TermTests(
            system,
            fitted,
            u,
            self._scale,
            self._twins(design),
            larger,
            skewed,
            self._sandwich(problem),
            most_df,
        )

    def _posed(self, design: Design) -> Problem:
        problem = pose(
            design,
            self.frame,
            self.plain.likelihood,
            self.whitened.weights if self.whitened else self.weights,
        )
        return whitened_like(self.whitened, problem) if self.whitened else problem

    def alike(self, other: "Testing") -> TermTests:
        """Return the tests of another fit to the same rows, under this one's AR(1) errors."""
        if not self.whitened:
            return other.tests
        design = other.model.design
        return self._tests(design, self._posed(design), dict(enumerate(other.solution.smoothers)))


def positions(term: Term, design: Design, layout: Layout) -> tuple[list[int], list[int], list[int]]:
    """Return a term's block, its smoothers, and the blocks of its parametric interactions."""
    above = [layout.block(other.label) for other in design.above(term) if not other.is_smoother]
    return [layout.block(term.label)], layout.smoothers(term.label), above


def without_curves_by(design: Design, frame: Frame, term: Term) -> Design:
    """Return the design in which main effects stand in for the ``by`` terms above ``term``."""
    replaced = [other for other in design.above(term) if other.by]
    if not replaced:
        return design
    terms = {label: each for label, each in design.terms.items() if each not in replaced}
    for margin in (each for other in replaced for each in other.margins(frame)):
        if not _is_covered(margin, term, terms):
            # It comes last, so that what it shares with other terms stays theirs.
            terms[f"{margin.label} "] = replace(margin, label=f"{margin.label} ")
    contains = {label: design.contains.get(label, ()) for label in terms}
    return replace(design, terms=terms, contains=contains)


def _labels(term: Term) -> list[str]:
    return [variable.label for variable in term.variables]


def _is_covered(margin: Term, tested: Term, terms: Mapping[str, Term]) -> bool:
    """Tell whether a main effect is the one being tested, or is in the model already."""
    return _labels(margin) == _labels(tested) or any(
        _labels(other) == _labels(margin)
        and (other.is_smoother, other.cycle) == (margin.is_smoother, margin.cycle)
        for other in terms.values()
    )


def twins(design: Design, layout: Layout) -> list[tuple[int, list[int]]]:
    """Pair each shared curve with the curves by level that can add up to it."""
    return [
        (layout.smoothers(term.label)[0], curves)
        for term in design.terms.values()
        if term.is_smoother and len(term.variables) == 1
        for other in design.above(term)
        if other.by and other.variables[0] is term.variables[0] and other.cycle == term.cycle
        if len(curves := layout.smoothers(other.label)) == len(other.by.levels)
    ]
