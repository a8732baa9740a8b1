"""Fit a model whose curves have shapes, and record what the shapes did to it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from gamformula.engine.additive.irls import irls
from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.errors import DataError
from gamformula.formula.data.frame import Frame
from gamformula.inference.calibrated import Test
from gamformula.inference.shapes import Projection, Shape, ShapedBackfit, parts_of
from gamformula.models.additive.layout import Layout
from gamformula.models.additive.testing import Testing
from gamformula.numerics.arrays import Floats
from gamformula.terms.base import Restriction, Term
from gamformula.terms.design import Design

# A free curve with fewer non-linear df than this says too little to choose a penalty by.
_HARDLY_BENT = 0.5
# A curve that its shape leaves fewer df than this is remarked on.
_HARDLY_ANYTHING = 0.25


@dataclass(frozen=True)
class OneSided(Test):
    """A test against a direction. With no effect, the trend's sign is independent of its size."""

    agrees: bool

    @property
    def p(self) -> float:
        return super().p / 2 if self.agrees else 1 - super().p / 2


@dataclass(frozen=True, eq=False)
class Held:
    """What a shape did to one curve.

    Attributes
    ----------
    trend
        The slope of the free curve's line, times the sign that it should have; None if it has none.
    df
        Its non-linear df, if the model was fitted again. A curve that loses its line too has -1.
    binds
        Whether any of its inequalities binds.
    is_spent
        Whether nothing is left but a constant or, if the curve may slope either way, a line.
    """

    trend: float | None
    df: float | None = None
    binds: bool = False
    is_spent: bool = False


@dataclass(frozen=True, eq=False)
class Holding:
    """The ``curves`` that have a shape, by smoother.

    If the model was fitted again, ``refit`` has the penalties that were used, and ``lost_leverage``
    is what the inequalities take from the hat values.
    """

    curves: dict[int, Held] = field(default_factory=dict)
    refit: tuple[Problem, Solution] | None = None
    lost_leverage: Floats | float = 0.0

    def df(self, position: int, free: float) -> float:
        """Return a smoother's non-linear df, given that of the free curve."""
        held = self.curves.get(position)
        return free if held is None or held.df is None else held.df

    def _of(self, smoothers: list[int]) -> list[Held]:
        return [self.curves[at] for at in smoothers if at in self.curves]

    def whole_term(self, testing: Testing, term: Term) -> Test:
        """Return a term's test, against the direction that its curve must have if it has one."""
        test, own = testing.whole_term(term), self._of(testing.model.layout.smoothers(term.label))
        trends = [held.trend for held in own if held.trend is not None]
        # With by=, the test is also of the levels' means or of a constant coefficient.
        if not trends or term.by:
            return test
        if own[0].is_spent:
            return replace(test, chi_square=0.0)
        return OneSided(test.chi_square, test.df, test.residual_df, trends[0] > 0)

    def non_linearity(self, testing: Testing, term: Term) -> Test:
        """Return the test that a term bends, which finds nothing if its shape lets nothing bend."""
        test, own = (
            testing.non_linearity(term),
            self._of(testing.model.layout.smoothers(term.label)),
        )
        return replace(test, chi_square=0.0) if own and all(h.is_spent for h in own) else test

    def binds(self, smoothers: list[int]) -> bool:
        """Tell whether any of these smoothers was moved to have its shape."""
        return any(held.binds for held in self._of(smoothers))

    def remarks(self, design: Design) -> list[str]:
        """Name the curves that their shapes leave flat or straight."""
        layout, lines = Layout.of(design), []
        for label, term in design.terms.items():
            for name, at in zip(term.smoother_names, layout.smoothers(label), strict=True):
                held = self.curves.get(at)
                if held is None or held.df is None or not held.binds:
                    continue
                if held.df + (held.trend is not None) < _HARDLY_ANYTHING:
                    result = "a straight line" if held.trend is None else "flat"
                    degree = "" if held.is_spent else "all but "
                    lines.append(f"{name} is {degree}{result}: the data do not follow its shape.")
        return lines


@dataclass(frozen=True, eq=False)
class Shaping:
    """The shapes that a ``free`` fit of the ``usual`` problem must have, and how to refit it.

    Attributes
    ----------
    problem, mappings
        The problem with penalties that suit the shapes, and the way back to the usual coefficients.
    """

    usual: Problem
    free: Solution
    problem: Problem
    shapes: list[Shape]
    mappings: dict[int, Floats]
    trends: dict[int, float | None]
    is_met: bool

    @classmethod
    def of(cls, design: Design, frame: Frame, problem: Problem, free: Solution) -> "Shaping":
        """Check the curves of a free fit."""
        restrictions = _restrictions(design, frame, problem)
        parts = parts_of(problem.parametric, free.u, free.coefficients) if restrictions else []
        trends = {shape.smoother: shape.trend(parts) for shape in restrictions}
        shapes, smoothers, mappings = [], list(problem.smoothers), {}
        for shape, restriction in restrictions.items():
            at, restyle = shape.smoother, restriction.restyled
            is_due = not shape.holds(parts) and free.smoothers[at].df > _HARDLY_BENT
            is_due = is_due and not free.whitened  # whose smoothers are not those of these rows
            if is_due and restyle and (suited := restyle(parts[shape.block], parts[shape.part])):
                smoothers[at], mappings[at] = problem.adopted(suited[0], at, suited[1]), suited[1]
            own = replace(shape, rows=shape.rows @ mappings[at]) if at in mappings else shape
            shapes.append(own)
        is_met = all(shape.holds(parts) for shape in restrictions)
        shaped = replace(problem, smoothers=smoothers) if mappings else problem
        return cls(problem, free, shaped, shapes, mappings, trends, is_met)

    def unmoved(self) -> Holding:
        """Return the record of curves that had their shapes already."""
        return Holding({at: Held(trend) for at, trend in self.trends.items()})

    def result(self, solution: Solution, latest: Projection | None) -> tuple[Solution, Holding]:
        """Return the refit as a solution of the usual problem, and what the shapes did to it."""
        holding, mappings = _holding(self.problem, solution, self.trends, latest), self.mappings
        # Errors and tests rest on the usual penalty, whose directions owe nothing to the response.
        weighted, drift = list(solution.smoothers), solution.drift
        for at in mappings:
            source, free = self.usual.smoothers[at], self.free.smoothers[at]
            weighted[at] = source.weighted(solution.working_weights, free)

        def mapped(coefficients: list[Floats]) -> list[Floats]:
            return [mappings[at] @ t if at in mappings else t for at, t in enumerate(coefficients)]

        drift = drift and replace(drift, coefficients=mapped(drift.coefficients))
        own = mapped(solution.coefficients)
        return replace(solution, coefficients=own, smoothers=weighted, drift=drift), holding


def solve_with_shapes(
    design: Design,
    frame: Frame,
    problem: Problem,
    control: Control,
    solve: Callable[[Problem, Control], Solution],
) -> tuple[Solution, Holding]:
    """Fit a model. If a free curve lacks its shape, fit again with every step held to it."""
    free = solve(problem, control)
    shaping = Shaping.of(design, frame, problem, free)
    if shaping.is_met:
        return free, shaping.unmoved()
    backfit = ShapedBackfit(shaping.shapes)
    # Steps may be shortened, so they start from a fit that has the shapes, which is the constant.
    shaped = replace(shaping.problem, backfit=backfit)
    solution = solve(shaped, control)
    if (
        not free.whitened
        and backfit.latest
        and backfit.latest.system.smoothers != solution.smoothers
    ):
        irls(shaped, replace(control, max_iterations=1), solution)
    return shaping.result(solution, backfit.latest)


def _restrictions(design: Design, frame: Frame, problem: Problem) -> dict[Shape, Restriction]:
    found = {}
    for label, term in design.terms.items():
        for position, each in enumerate(term.restrictions(frame)):
            layout = Layout.of(design)
            block, *own = layout.parts[label]
            _check_line(label, each.plain, problem, block)
            smoother = layout.smoothers(label)[position]
            found[Shape(each.plain, each.rows, block, own[position], smoother)] = each
    return found


def _check_line(label: str, rows: Floats, problem: Problem, block: int) -> None:
    """Refuse a direction for a curve whose line belongs to another term."""
    parametric = problem.parametric
    widths = [len(each) for each in parametric.coefficients(np.zeros(parametric.rank))]
    kept = parametric.kept[sum(widths[:block]) :][: widths[block]]
    if rows[:, ~kept].any():
        raise DataError(
            f"{label} cannot be held to a direction, since other terms of the model have its "
            "straight line and could undo it. Leave out the term that repeats its variable."
        )


def _holding(
    problem: Problem,
    solution: Solution,
    trends: dict[int, float | None],
    projection: Projection | None,
) -> Holding:
    dfs = {at: solution.smoothers[at].df for at in trends}
    curves = {at: Held(trend, dfs[at]) for at, trend in trends.items()}
    if projection is None:
        return Holding(curves, (problem, solution))
    leverage, losses = projection.lost_leverage()
    for shape, lost in zip(projection.shapes, losses, strict=True):
        at, is_spent = shape.smoother, projection.is_spent(shape)
        least = -float(shape.is_monotone)
        df = least if is_spent else max(dfs[at] - float(lost), least)
        curves[at] = Held(trends[at], df, bool(lost > 0), is_spent)
    return Holding(curves, (problem, solution), leverage)
