"""Fit a model whose curves have shapes, and record what the shapes did to it."""

from dataclasses import dataclass, field, replace

import numpy as np

from gamformula.engine.additive.irls import irls
from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.search import solve
from gamformula.errors import DataError
from gamformula.inference.calibrated import Test
from gamformula.inference.shapes import Projection, Shape, ShapedBackfit, parts_of
from gamformula.models.additive.layout import Layout
from gamformula.models.additive.testing import Testing
from gamformula.numerics.arrays import Floats
from gamformula.terms.base import Term
from gamformula.terms.design import Design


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
    lost_df
        The df that the inequalities take, which is 0 if the free curve had the shape.
    is_spent
        Whether nothing is left but a constant or, if the curve may slope either way, a line.
    """

    trend: float | None
    lost_df: float = 0.0
    is_spent: bool = False


@dataclass(frozen=True, eq=False)
class Holding:
    """The ``curves`` that have a shape, by smoother, and what the rows' hat values lose."""

    curves: dict[int, Held] = field(default_factory=dict)
    lost_leverage: Floats | float = 0.0

    def df(self, position: int, free: float) -> float:
        """Return a smoother's non-linear df. A curve that loses its line too has -1."""
        if (held := self.curves.get(position)) is None:
            return free
        least = -float(held.trend is not None)
        return least if held.is_spent else max(free - held.lost_df, least)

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
        return any(held.lost_df > 0 for held in self._of(smoothers))

    def remarks(self, design: Design) -> list[str]:
        """Name the curves that their shapes leave flat or straight."""
        layout, lines = Layout.of(design), []
        for label, term in design.terms.items():
            for name, at in zip(term.smoother_names, layout.smoothers(label), strict=True):
                if (held := self.curves.get(at)) and held.is_spent:
                    result = "a straight line" if held.trend is None else "flat"
                    lines.append(f"{name} is {result}: nothing in the data follows its shape.")
        return lines


def solve_with_shapes(
    design: Design, problem: Problem, control: Control
) -> tuple[Solution, Holding]:
    """Fit a model. If a free curve lacks its shape, fit again with every step held to it."""
    shapes = _shapes(design, problem)
    solution = solve(problem, control)
    parts = parts_of(problem.parametric, solution.u, solution.coefficients) if shapes else []
    if all(shape.holds(parts) for shape in shapes):
        return solution, _free(shapes, parts)
    backfit = ShapedBackfit(shapes)
    shaped = replace(problem, backfit=backfit)
    if problem.likelihood.family.is_least_squares:
        solution = irls(shaped, control, solution)
    else:
        # Steps may be shortened, so they must start from a fit that has the shapes: the constant.
        solution = solve(shaped, control)
        if backfit.latest is None or backfit.latest.system.smoothers != solution.smoothers:
            irls(shaped, replace(control, max_iterations=1), solution)
    return solution, _held(backfit.latest) if backfit.latest else _free(shapes, parts)


def _shapes(design: Design, problem: Problem) -> list[Shape]:
    shapes = []
    for label, term in design.terms.items():
        for each in term.restrictions():
            layout = Layout.of(design)
            parts = layout.parts[label]
            if 0 in each.rows:
                _check_line(label, each.rows[0], problem, parts[0])
            rows = {parts[at]: own for at, own in each.rows.items()}
            smoother = layout.smoothers(label)[each.curve - 1]
            shapes.append(Shape(rows, smoother, parts[each.curve], each.is_monotone))
    return shapes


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


def _free(shapes: list[Shape], parts: list[Floats]) -> Holding:
    return Holding({shape.smoother: Held(shape.trend(parts)) for shape in shapes})


def _held(projection: Projection) -> Holding:
    leverage, dfs = projection.lost_leverage()
    curves = {
        shape.smoother: Held(shape.trend(projection.free), float(df), projection.is_spent(shape))
        for shape, df in zip(projection.shapes, dfs, strict=True)
    }
    return Holding(curves, leverage)
