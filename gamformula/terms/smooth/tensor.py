"""``te()`` and ``ti()``: tensor-product splines, with a penalty in each direction."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import Factor
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Bools, Floats, row_blocks
from gamformula.numerics.banded import BandedBasis
from gamformula.numerics.basis import Basis, sparse_rows
from gamformula.numerics.spectrum import PLAIN, evidence
from gamformula.numerics.symbols import Expression
from gamformula.terms.call import Call, Signature
from gamformula.terms.pieces import as_pieces
from gamformula.terms.smooth import by as copies
from gamformula.terms.smooth.low_rank import LowRank, check_size
from gamformula.terms.smooth.margin import Margin
from gamformula.terms.smooth.options import MGCV_OPTIONS, is_unpenalised, per_variable, read_recipes

_LEAST_ROWS = 6
# mgcv's size of a margin, which a term without a penalty keeps.
_PLAIN_SIZE = 5
# By the number of variables, the size that a margin may grow to.
_MOST_SIZE = {1: 200, 2: 32, 3: 10, 4: 5}
_MOST_SPLINES, _MOST_WRITTEN = 6_000, 100_000
# The margins are enlarged when the df is more than this share of the basis.
_CROWDED = 0.45
# A surface has very many rough products, each of which fits a little noise. Where no small k cuts
# them off, each roughness is raised to this power.
_STEEPER = 1.15
# Pattern is sought among this many products at a time, which bounds the cost of one enlargement.
_MOST_PROBED = 150


@dataclass(frozen=True, eq=False, repr=False)
class Tensor(LowRank):
    """A surface whose smoothness in each direction is chosen from the data."""

    axes: tuple[Margin, ...]

    signature = Signature({**MGCV_OPTIONS, "period": None, "mc": True}, data=(2, 4), by=True)
    shown: ClassVar[tuple[str, ...]] = ("knots",)

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Tensor":
        variables, count = call.variables, len(call.variables)
        check_inputs(call, frame)
        if call.name == "te" and call.options["mc"] is not True:
            raise FormulaError("mc belongs to ti(), which leaves out the margins that it marks.")
        recipes = read_recipes(call, variables)
        start = _PLAIN_SIZE if is_unpenalised(call) else _first_size(frame.whole_size, count)
        sizes = [recipe.size or start for recipe in recipes]
        check_size(math.prod(sizes), 4**count, frame.size)
        # A curve for each level of a factor holds the main effect too; a numeric by= does not.
        by = call.by and call.by.label
        smoothed = {
            other.labels
            for other in call.neighbors
            if other.is_smooth
            and (other.by == by or (other.by and not by and isinstance(frame[other.by], Factor)))
        }
        # mgcv averages each penalty over the other margins' knots, which steadies the edges. A main
        # effect can be left out only of functions that are centred on the rows.
        is_whole = call.name == "te" and not any((each.label,) in smoothed for each in variables)
        margins = tuple(
            replace(
                Margin.learn(each.label, frame.marginal(each.label), recipe, size, is_whole),
                own_curve=call.name == "ti" or (each.label,) not in smoothed,
                has_constant=call.name == "te" or not own.flag("mc"),
            )
            for each, recipe, size, own in zip(
                variables, recipes, sizes, per_variable(call, "mc", count), strict=True
            )
        )
        if (splines := math.prod(len(margin.unrolled) for margin in margins)) > _MOST_SPLINES:
            raise DataError(
                f"The basis would be made of {splines:,} products of B-splines, and the limit is "
                f'{_MOST_SPLINES:,}. Lower k, or use bs="cr" for every margin.'
            )
        grows = not any(recipe.size for recipe in recipes)
        return cls(call.label, variables, margins, grows=grows)._completed(call, frame)

    def refined(self, frame: Frame, dfs: tuple[float, ...]) -> Self:
        if not self.grows or max(dfs) <= _CROWDED * np.count_nonzero(self._kept):
            return self
        return self._resized(frame, [int(1.5 * size) + 1 for size in self.k])

    @property
    def may_grow(self) -> bool:
        return self.grows

    def enlarged(self, frame: Frame, binned: Floats) -> Self:
        excess = self._excess_power(binned)
        counted = np.ones(excess.shape)
        counted[tuple(slice(size - 1) for size in self.k)] = 0
        self._leave_out(counted)
        is_modest = (np.indices(excess.shape) + 1).prod(axis=0) <= _MOST_PROBED
        found = evidence(excess, counted) * is_modest
        if found.max() < PLAIN:
            return self
        # A spline needs a few more functions than the half cycles that it is to follow.
        highest = np.unravel_index(found.argmax(), found.shape)
        return self._resized(frame, [int(1.25 * each) + 4 for each in highest])

    def _places(self, frame: Frame) -> Floats:
        pairs = zip(self.inputs, self.axes, strict=True)
        return np.column_stack([margin.places(frame.numbers(v.label)) for v, margin in pairs])

    def _resized(self, frame: Frame, wanted: list[int]) -> Self:
        """Return the term with margins up to the ``wanted`` sizes, as far as the rows allow."""
        sizes = np.maximum(np.minimum(wanted, _MOST_SIZE[len(wanted)]), self.k)
        while sizes.prod() > frame.size and (sizes > self.k).any():
            sizes[np.argmax(sizes - self.k)] -= 1
        margins = tuple(
            margin
            if size == margin.size
            else margin.resized(v.label, frame.marginal(v.label), size)
            for v, margin, size in zip(self.inputs, self.axes, sizes.tolist(), strict=True)
        )
        fits = math.prod(len(margin.unrolled) for margin in margins) <= _MOST_SPLINES
        grew = sum(margin.size for margin in margins) > sum(self.k)
        return replace(self, axes=margins) if grew and fits else self

    @property
    def knots(self) -> dict[str, Floats] | Floats:
        """The knots of each variable."""
        return {
            variable.label: margin.space.knots.copy()
            for variable, margin in zip(self.inputs, self.axes, strict=True)
        }

    @property
    def k(self) -> tuple[int, ...]:
        """The size of each margin, as mgcv counts it."""
        return tuple(margin.size for margin in self.axes)

    @property
    def shape_key(self) -> tuple[object, ...]:
        return tuple((each.own_curve, each.has_constant, each.period) for each in self.axes)

    @property
    def bounded(self) -> tuple[Variable, ...]:
        cyclic = [v for v, margin in zip(self.inputs, self.axes, strict=True) if margin.period]
        return tuple(variable for variable in self.variables if variable not in cyclic)

    @cached_property
    def _powers(self) -> list[tuple[int, ...]]:
        ranges = [range(not margin.has_constant, margin.free) for margin in self.axes[::-1]]
        return [powers[::-1] for powers in itertools.product(*ranges) if any(powers)]

    @property
    def _has_constant(self) -> bool:
        return all(margin.has_constant for margin in self.axes)

    def _centred(self, frame: Frame) -> Floats:
        return frame.matrix(each.label for each in self.inputs) - [m.mean for m in self.axes]

    def _polynomials(self, frame: Frame) -> Floats:
        centred, columns = self._centred(frame).T, np.ones((len(self._powers), frame.size))
        for column, powers in zip(columns, self._powers, strict=True):
            for margin, x, degree in zip(self.axes, centred, powers, strict=True):
                column *= margin.power(x, degree)
        return columns.T

    @cached_property
    def _kept(self) -> Bools:
        """Which products of the margins' functions the surface has."""
        kept = np.ones([len(margin.roughness) for margin in self.axes], dtype=bool)
        self._leave_out(kept)
        return kept.ravel()

    def _leave_out(self, marks: Any) -> None:
        """Clear the marks, by function of each margin, of the effects that the surface lacks."""
        for at, margin in enumerate(self.axes):
            along, first = np.moveaxis(marks, at, 0), 1 if self.shrunk else margin.free
            along[(slice(first, None), *[0] * (marks.ndim - 1))] *= margin.own_curve
            along[0] *= margin.has_constant

    @cached_property
    def _mapping(self) -> Floats:
        products: Any = np.ones((1, 1))
        for margin in self.axes:
            products = np.kron(products, margin.unrolled)
        return np.ascontiguousarray(products[:, self._kept], float)

    @cached_property
    def _roughness(self) -> Floats:
        grids = np.meshgrid(*(margin.roughness for margin in self.axes), indexing="ij")
        roughness = np.array([grid.ravel()[self._kept] for grid in grids])
        return roughness**_STEEPER if self.grows and len(grids) > 1 else roughness

    def _basis(self, frame: Frame) -> Basis:
        firsts, offsets, factors = np.zeros(frame.size, np.int32), np.zeros(1, np.int32), []
        for variable, margin in zip(self.inputs, self.axes, strict=True):
            first, own = margin.splines(frame.numbers(variable.label))
            firsts = firsts * len(margin.unrolled) + first
            offsets = np.add.outer(offsets * len(margin.unrolled), np.arange(4, dtype=np.int32))
            factors.append(own)
        # These spread each margin's four values over the products, quicker than broadcasting.
        picks = np.eye(4)[:, np.indices([4] * len(factors)).reshape(len(factors), -1)]
        values = np.empty((frame.size, offsets.size))
        for block in row_blocks(frame.size, 6 * offsets.size):
            np.dot(factors[0][block], picks[:, 0], out=values[block])
            for at, own in enumerate(factors[1:], 1):
                values[block] *= own[block].dot(picks[:, at])
        table = np.add.outer(np.arange(len(self._mapping), dtype=np.int32), offsets.ravel())
        rows = sparse_rows(table.take(firsts, axis=0), values, len(self._mapping))
        return BandedBasis(rows, self._mapping)

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        axes = [margin.axis(each) for each, margin in zip(self.inputs, self.axes, strict=True)]
        if (count := math.prod(4 * (len(axis.edges) + 1) for axis in axes)) > _MOST_WRITTEN:
            raise ValueError(
                f"{self.label} would take {count:,} numbers to write, and the limit is "
                f"{_MOST_WRITTEN:,}. Lower k, or use fewer variables."
            )
        return copies.written(self.by, lambda _, by: as_pieces(self, coefficients, axes, by))


def _first_size(rows: int, count: int) -> int:
    if count > 2:
        return min(_MOST_SIZE[count], _PLAIN_SIZE + (rows > 5_000) + (rows > 30_000))
    return 16 if rows > 30_000 else int(np.clip(rows ** (1 / 3) - 2, 5, 12))


def check_inputs(call: Call, frame: Frame) -> None:
    """Refuse a surface that repeats a variable, or has too few rows."""
    if len({each.label for each in call.variables}) < len(call.variables):
        raise DataError("Two of the variables are the same. Use s() for one variable.")
    if frame.size < _LEAST_ROWS:
        raise DataError(f"A surface needs {_LEAST_ROWS} rows, but there are {frame.size}.")
