"""``te()``: the tensor-product spline of two variables, with a penalty in each direction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.errors import DataError
from gamformula.formula import writing
from gamformula.formula.data.columns import Factor
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Bools, Floats, row_blocks
from gamformula.numerics.banded import BandedBasis
from gamformula.numerics.basis import Basis, sparse_rows
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.splines.ridge import RidgeSmoother
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.numerics.splines.space import SplineSpace, spread_knots
from gamformula.numerics.symbols import Expression
from gamformula.numerics.ties import distinct_values
from gamformula.terms.base import Term
from gamformula.terms.call import Call, Signature
from gamformula.terms.pieces import Axis, as_pieces
from gamformula.terms.smooth.balance import check_balance

_MOST_KNOTS = 30
_LEAST_ROWS = 6
# The knots are increased when the df is more than this share of the basis.
_CROWDED = 0.45
# These spread four values over the 16 products, which is quicker than broadcasting so few.
_EACH, _IN_TURN = np.eye(4).repeat(4, axis=1), np.tile(np.eye(4), 4)


@dataclass(frozen=True, eq=False)
class Margin:
    """The functions of one variable: a constant, a line, then ever rougher ones.

    Attributes
    ----------
    functions, roughness
        Their B-spline coefficients, by column, and the integral of g''^2 of each. They are
        orthonormal over the training rows, and their roughnesses add.
    mean
        The variable's mean over the training rows.
    own_curve
        Whether the surface includes the main effect, which it does unless another term has it.
    """

    space: SplineSpace
    functions: Floats
    roughness: Floats
    mean: float
    own_curve: bool

    @classmethod
    def learn(cls, variable: Variable, frame: Frame, knots: int, own_curve: bool) -> "Margin":
        """Place at most ``knots`` knots, and find the functions."""
        x = frame.numbers(variable.label)
        distinct = distinct_values(x)
        if len(distinct) < 3:
            raise DataError(
                f"{variable.label} has only {len(distinct)} distinct value(s), and a surface needs "
                f"3. For a curve at each value, use s(..., by=factor({variable.label}))."
            )
        space = SplineSpace(spread_knots(distinct, min(knots, len(distinct))))
        weights = np.full(len(x), 1 / len(x))
        smoother = SplineSmoother.of(space, x, len(distinct), None).weighted(weights)
        curves, roughness = smoother.subspace(space.size)
        functions = np.hstack((smoother.system.line[0].T, curves))
        return cls(space, functions, np.append((0, 0), roughness), float(x.mean()), own_curve)


@dataclass(frozen=True, eq=False, repr=False)
class Tensor(Term):
    """A surface whose smoothness in each direction is chosen from the data."""

    axes: tuple[Margin, ...]

    signature = Signature(data=(2, 2))
    is_smoother = is_surface = True
    shown = ("knots",)

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Tensor":
        if call.variables[0].label == call.variables[1].label:
            raise DataError("The two variables are the same. Use s() for one variable.")
        if frame.size < _LEAST_ROWS:
            raise DataError(f"A surface needs {_LEAST_ROWS} rows, but there are {frame.size}.")
        check_balance(frame.weights, "weights", is_dense=True)
        # A curve for each level of a factor holds the main effect too; a numeric by= does not.
        smoothed = {
            other.labels
            for other in call.neighbors
            if other.kind in ("s", "lo") and (not other.by or isinstance(frame[other.by], Factor))
        }
        knots = 16 if frame.size > 30_000 else int(np.clip(frame.size ** (1 / 3), 5, 10))
        margins = tuple(
            Margin.learn(variable, frame, knots, (variable.label,) not in smoothed)
            for variable in call.variables
        )
        return cls(call.label, call.variables, margins)

    def refined(self, frame: Frame, dfs: tuple[float, ...]) -> "Tensor":
        now = max(len(margin.space.knots) for margin in self.axes)
        knots = min(int(1.5 * now) + 1, _MOST_KNOTS, int(np.sqrt(frame.size)) - 2)
        if dfs[0] <= _CROWDED * np.count_nonzero(self._kept) or knots <= now:
            return self
        margins = tuple(
            Margin.learn(variable, frame, knots, margin.own_curve)
            for variable, margin in zip(self.variables, self.axes, strict=True)
        )
        grew = max(len(margin.space.knots) for margin in margins) > now
        return replace(self, axes=margins) if grew else self

    @property
    def knots(self) -> dict[str, Floats]:
        """The knots of each variable."""
        return {
            variable.label: margin.space.knots.copy()
            for variable, margin in zip(self.variables, self.axes, strict=True)
        }

    @property
    def shape_key(self) -> tuple[object, ...]:
        return tuple(margin.own_curve for margin in self.axes)

    @property
    def fills_gaps(self) -> bool:
        return True

    @property
    def names(self) -> tuple[str, ...]:
        x, z = (variable.label for variable in self.variables)
        return tuple(f"{self.label}.{name}" for name in (x, z, f"{x}:{z}"))

    def columns(self, frame: Frame) -> Floats:
        centred = frame.matrix(variable.label for variable in self.variables)
        centred -= [margin.mean for margin in self.axes]
        return np.column_stack((centred, centred[:, 0] * centred[:, 1]))

    @cached_property
    def _kept(self) -> Bools:
        """Which products of the margins' functions the surface has."""
        first, second = self.axes
        kept = np.ones((len(first.roughness), len(second.roughness)), dtype=bool)
        kept[2:, 0], kept[0, 2:] = first.own_curve, second.own_curve
        return kept.ravel()

    @cached_property
    def _mapping(self) -> Floats:
        first, second = self.axes
        return np.ascontiguousarray(
            np.kron(first.functions, second.functions)[:, self._kept], float
        )

    def bases(self, frame: Frame) -> list[Basis]:
        (left, left_values), (right, right_values) = (
            margin.space.values(frame.numbers(variable.label))
            for variable, margin in zip(self.variables, self.axes, strict=True)
        )
        size = self.axes[1].space.size
        offsets = (size * np.arange(4)[:, None] + np.arange(4)).astype(np.int32).ravel()
        table = np.add.outer(np.arange(len(self._mapping), dtype=np.int32), offsets)
        columns = table.take(left[:, 0] * size + right[:, 0], axis=0)
        values = np.empty((frame.size, 16))
        for block in row_blocks(frame.size, 100):
            products = left_values[block].dot(_EACH), right_values[block].dot(_IN_TURN)
            np.multiply(*products, out=values[block])
        return [BandedBasis(sparse_rows(columns, values, len(self._mapping)), self._mapping)]

    def smoothers(self, frame: Frame) -> list[Smoother]:
        first, second = np.meshgrid(*(margin.roughness for margin in self.axes), indexing="ij")
        penalties = np.array([first.ravel(), second.ravel()])[:, self._kept]
        largest = min(penalties.shape[1], frame.size) - 4
        return [RidgeSmoother(self.bases(frame)[0], penalties, largest, None)]

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        pairs = zip(self.variables, self.axes, strict=True)
        axes = [Axis(x, writing.argument(x), margin.space.knots) for x, margin in pairs]
        return as_pieces(self, coefficients, axes)
