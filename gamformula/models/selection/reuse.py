"""Solve many related models on arrays that are built once.

On a small table, reading the formula and building the terms costs more than solving. The same
engine is used here, and any model that would need a warning or a refusal is left to ``gam``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamformula.engine.additive.irls import Control, Problem, Solution, irls
from gamformula.engine.additive.parametric import Parametric
from gamformula.errors import DataError
from gamformula.formula.data.frame import Frame
from gamformula.inference.separation import separated_rows
from gamformula.models.additive.state import FitState
from gamformula.models.response import read_response
from gamformula.models.selection.shortcut import MOST_LEVERAGE, range_setters
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.smoother import Smoother, Weighted
from gamformula.terms.base import Term
from gamformula.terms.design import Design
from gamformula.terms.parametric.interaction import Interaction
from gamformula.terms.smooth.loess import LoessTerm
from gamformula.terms.smooth.spline import Smooth


def _solve(problem: Problem, control: Control) -> Solution | None:
    """Return the solution, unless there is something to say about it."""
    if not problem.parametric.kept.all():
        return None
    try:
        solution = irls(problem, control)
    except DataError:
        return None
    separated = separated_rows(problem, solution)
    return solution if solution.converged and (separated is None or not separated.any()) else None


@dataclass(frozen=True, eq=False)
class SharedColumns:
    """The columns of a model with a fixed span on all rows, of which each fold takes some.

    ``kept`` holds the positions of the rows in the table, and ``extremes`` marks those rows
    without which the span changes.
    """

    problem: Problem
    control: Control
    kept: Ints
    extremes: Bools

    @classmethod
    def of(cls, training: FitState) -> "SharedColumns | None":
        """Take the columns of a fit, if they are dense and the fit was ordinary."""
        problem = training.problem
        if problem.parametric.wide is not None or training.separation:
            return None
        return cls(problem, training.control, training.frame.kept, range_setters(training))

    def predict(self, fold: Ints) -> tuple[Floats, Floats, Floats] | None:
        """Return the response, the weights and the predicted means of a fold, if that is exact."""
        whole, held = self.problem, np.searchsorted(self.kept, fold)
        columns, weights = whole.parametric.dense[held], whole.weights[held]
        # The columns are orthonormal, so this is the share of each direction that the fold holds.
        leverage = np.linalg.eigvalsh((columns.T * weights) @ columns).max(initial=0)
        if self.extremes[held].any() or leverage > MOST_LEVERAGE:
            return None
        rows = np.ones(len(self.kept), dtype=bool)
        rows[held] = False
        parametric = replace(whole.parametric, dense=whole.parametric.dense.T.compress(rows, 1).T)
        others = whole.y[rows], whole.weights[rows], whole.offset[rows]
        solution = _solve(Problem(whole.family, *others, parametric, []), self.control)
        if solution is None:
            return None
        return whole.y[held], weights, whole.family.mean(columns @ solution.u + whole.offset[held])


class _AtPriorWeights:
    """A smoother for least squares, whose weights never change."""

    def __init__(self, smoother: Smoother, weights: Floats) -> None:
        self.basis, self._weighted = smoother.basis, smoother.weighted(weights, None)

    def weighted(self, weights: Floats, previous: Any = None) -> Weighted:
        return self._weighted


class SharedTerms:
    """The terms of a design, each built at most once, from which smaller models are made."""

    def __init__(self, design: Design, frame: Frame, like: FitState) -> None:
        self.design, self.frame = design, frame
        self.family, self.control = like.problem.family, like.control
        self.response = read_response(design.reader, frame, self.family)
        self._built: dict[str, tuple[Any, list[Any]]] = {}

    def solve(self, labels: Sequence[str]) -> tuple[Problem, Solution] | None:
        """Solve the model with these terms, if each is the same in any company."""
        terms = [self.design.terms.get(label) for label in labels]
        if not (self.design.intercept and all(map(_stands_alone, terms))):
            return None
        built, response = [self._build(label) for label in labels], self.response
        blocks = [np.ones((self.frame.size, 1)), *(columns for columns, _ in built)]
        smoothers = [smoother for _, own in built for smoother in own]
        parametric = Parametric.of(blocks, response.weights)
        arrays = response.y, response.weights, self.frame.offset
        problem = Problem(self.family, *arrays, parametric, smoothers)
        solution = _solve(problem, self.control)
        return None if solution is None else (problem, solution)

    def _build(self, label: str) -> tuple[Any, list[Any]]:
        if label not in self._built:
            term = self.design.terms[label]
            smoothers: list[Any] = term.smoothers(self.frame)
            if self.family.is_least_squares:
                smoothers = [_AtPriorWeights(each, self.response.weights) for each in smoothers]
            self._built[label] = term.columns(self.frame), smoothers
        return self._built[label]


def _stands_alone(term: Term | None) -> bool:
    """Whether a term's columns and knots depend on neither the other terms nor the fit."""
    if isinstance(term, Smooth):
        return term.df is not None and not term.fills_gaps
    if term is None or isinstance(term, Interaction):
        return False
    return isinstance(term, LoessTerm) or not term.is_smoother
