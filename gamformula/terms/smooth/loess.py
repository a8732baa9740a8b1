"""The term lo(): local regression on one or more predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gamformula.formula import writing
from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.local.polynomials import Windows
from gamformula.numerics.loess.smoother import LoessBasis, LoessSmoother
from gamformula.numerics.loess.vertices import MAX_PREDICTORS, MAX_SPAN
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.symbols import Cases, Expression, between, logic
from gamformula.terms.base import Term
from gamformula.terms.call import Call, Signature
from gamformula.terms.pieces import Axis, as_pieces

# Each cell of a surface in d predictors is written with 4^d numbers or more.
_MOST_WRITTEN = 4


@dataclass(frozen=True, eq=False, repr=False)
class LoessTerm(Term):
    """``lo(x, ..., span=0.5, degree=1, normalize=TRUE)``.

    Its parametric columns are the monomials of the predictors up to the degree. Squares and
    products are taken about the predictors' medians, so that a timestamp keeps its digits.
    """

    learned: LoessBasis

    signature = Signature({"span": 0.5, "degree": 1, "normalize": True}, data=(1, MAX_PREDICTORS))
    is_smoother = is_surface = True
    shown = ("span", "degree", "neighbors")

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "LoessTerm":
        """Scale the predictors and place the vertices."""
        labels = [variable.label for variable in call.variables]
        span, degree = call.number("span", 0, MAX_SPAN), call.integer("degree", 1, 2)
        is_pooled = frame.whole and len(labels) == 1
        x = frame.marginal(labels[0]).distinct()[0][None] if is_pooled else frame.points(labels)
        learned = LoessBasis.learn(x, labels, span, degree, call.flag("normalize"))
        return cls(call.label, call.variables, learned)

    @property
    def span(self) -> float:
        """The share of the rows in each window; with one predictor, of its distinct values."""
        return self.learned.vertices.neighbourhood.span

    @property
    def degree(self) -> int:
        """The degree of the local polynomials."""
        return self.learned.degree

    @property
    def neighbors(self) -> int:
        """The number of rows in each window; with one predictor, of distinct values."""
        return self.learned.vertices.neighbourhood.count

    @property
    def vertices(self) -> Floats:
        """The points at which the local polynomials are fitted, vertices x predictors."""
        scaling = self.learned.scaling
        return (self.learned.vertices.tree.vertices * scaling.scale + scaling.centre).T

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        """The predictors that each second-degree column multiplies, in R's order."""
        axes = range(len(self.variables)) if self.degree == 2 else ()
        squares = [(axis, axis) for axis in axes]
        return squares + [(a, b) for a in reversed(axes) for b in axes if b > a]

    @property
    def names(self) -> tuple[str, ...]:
        """The label, followed by the predictor or, at degree 2, by the power of each predictor."""
        axes = range(len(self.variables))
        if self.degree == 1:
            return tuple(self.label + (len(axes) > 1) * each.label for each in self.variables)
        return tuple(
            self.label + "".join(str(factors.count(axis)) for axis in axes)
            for factors in [*((axis,) for axis in axes), *self._pairs]
        )

    def columns(self, frame: Frame) -> Floats:
        """Return the monomials."""
        x = self._predictors(frame)
        if self.degree == 1:
            return x.T
        units = self.learned.scaling.scale[self._pairs, 0].prod(axis=1)
        return np.hstack([x.T, self.learned.quadratics(x, self._pairs) * units])

    def bases(self, frame: Frame) -> list[Basis]:
        """Return the interpolation from the vertices."""
        return [self.learned.basis(self._predictors(frame))]

    def smoothers(self, frame: Frame) -> list[Smoother]:
        """Return loess less its polynomial."""
        return [LoessSmoother(self.learned, self._predictors(frame))]

    def windows(self, frame: Frame) -> Windows:
        vertices, points = self.learned.vertices, self.learned.scaling(self._predictors(frame))
        windows = vertices.neighbourhood.windows(points, vertices.tree.vertices, vertices.radii)
        return replace(windows, memory=0)

    @property
    def in_r_gam(self) -> bool:
        return True

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        """Return a cubic in each predictor, within each cell of the tree."""
        if len(self.variables) > _MOST_WRITTEN:
            raise ValueError(
                f"{self.label} is too large to write out: the limit is {_MOST_WRITTEN} predictors."
            )
        xs, vertices = list(map(writing.argument, self.variables)), self.vertices
        if len(xs) == 1:
            return as_pieces(self, coefficients, [Axis(self.variables[0], xs[0], vertices[:, 0])])
        tree, branches = self.learned.vertices.tree, []
        # A row on a cut belongs to the cell below it, whatever the rounding.
        cuts = vertices + 1e-13 * (np.abs(vertices) + self.learned.scaling.scale.T)
        for first, last in tree.corners[tree.children == 0][:, [0, -1]]:
            low, high = vertices[first], vertices[last]
            # A surface of two predictors also bends at its neighbours' corners along its edges.
            is_near = ((vertices >= low) & (vertices <= high)).all(axis=1)
            edges = vertices[is_near if len(xs) == 2 else [first, last]]
            axes, sides = [], []
            for at, (variable, x) in enumerate(zip(self.variables, xs, strict=True)):
                outer = bool(low[at] == vertices[0, at]), bool(high[at] == vertices[-1, at])
                axes.append(Axis(variable, x, edges[:, at], straight=outer))
                ends = None if outer[0] else cuts[first, at], None if outer[1] else cuts[last, at]
                sides += [] if all(outer) else [between(x, *ends, closed="(]")]
            branches.append((logic("and", sides), as_pieces(self, coefficients, axes)))
        return Cases(tuple(branches)) if branches[1:] else branches[0][1]

    def _predictors(self, frame: Frame) -> Floats:
        return np.array([frame.numbers(variable.label) for variable in self.variables])
