"""Distributed lags: the sum over earlier rows of a smooth function of the lag, or of x and lag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.errors import DataError, FormulaError
from gamformula.formula import writing
from gamformula.formula.data.columns import Column, Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.dense import DenseBasis
from gamformula.numerics.marginal import Marginal
from gamformula.numerics.symbols import Expression, estimate, total
from gamformula.terms.call import Call, Signature
from gamformula.terms.pieces import Axis, as_pieces
from gamformula.terms.smooth.low_rank import LowRank, check_size
from gamformula.terms.smooth.margin import Margin
from gamformula.terms.smooth.options import (
    MGCV_OPTIONS,
    is_unpenalised,
    read_recipe,
    read_recipes,
)

MOST_LAGS = 400
# The sizes of the margins, unless k gives them: with a penalty, and without.
_SIZES, _PLAIN_SIZES = {"s": (20,), "te": (8, 10)}, {"s": (5,), "te": (5, 5)}
_LAG = Variable("the lag")


@dataclass(frozen=True, eq=False, repr=False)
class Lagged(LowRank):
    """The sum over the ``distances`` l of f(x at lag l, l). The variables are x at each of them.

    Attributes
    ----------
    exposure
        The functions of x. If it is None, f is x times a function of the lag.
    mean, spread
        Of x, over all the lags.
    """

    distances: tuple[int, ...]
    exposure: Margin | None
    delay: Margin
    mean: float
    spread: float

    signature = Signature({**MGCV_OPTIONS, "period": None})
    shown = ("lags", "k")

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Lagged":
        first, lags = call.variables[0], np.array(call.lags, dtype=float)
        is_surface = call.name == "te"
        own = replace(call, variables=(first, _LAG) if is_surface else (_LAG,))
        recipes = read_recipes(own, own.variables) if is_surface else [read_recipe(own, _LAG, "tp")]
        if recipes[-1].basis == "cc":
            raise FormulaError("The lag cannot be cyclic. Leave out its period, or change its bs.")
        defaults = (_PLAIN_SIZES if is_unpenalised(own) else _SIZES)[call.name]
        sizes = [recipe.size or size for recipe, size in zip(recipes, defaults, strict=True)]
        check_size(int(np.prod(sizes)), max(int(np.prod(sizes)), len(lags)), frame.size)
        # Every row's x is at nearly every lag, so the two outer lags have them all.
        x = frame.matrix([first.label, call.variables[-1].label]).ravel()
        if not np.ptp(x):
            raise DataError(f"{first.label} is constant in the rows used. Leave the term out.")
        exposure = (
            Margin.learn(first.label, Marginal(x), recipes[0], sizes[0], True)
            if is_surface
            else None
        )
        delay = Margin.learn(_LAG.label, Marginal(lags), recipes[-1], sizes[-1], True)
        moments = float(x.mean()), float(np.ptp(x))
        term = cls(call.label, call.variables, call.lags, exposure, delay, *moments)
        return term._completed(own, frame)

    @property
    def lags(self) -> tuple[int, ...]:
        return self.distances

    @property
    def k(self) -> tuple[int, ...]:
        """The size of each margin."""
        return tuple(margin.size for margin in (self.exposure, self.delay) if margin)

    @property
    def shape_key(self) -> tuple[object, ...]:
        return (self.exposure is None,)

    @property
    def is_curved(self) -> bool:
        return self.exposure is not None

    @property
    def bounded(self) -> tuple[Variable, ...]:
        return () if self.exposure and self.exposure.period else self.variables[:1]

    @property
    def _has_constant(self) -> bool:
        return False

    @cached_property
    def _powers(self) -> list[tuple[int, ...]]:
        """The powers of x and of the lag. A function of the lag alone sums to a constant."""
        free = self.exposure.free if self.exposure else 2
        return [(a, b) for a in range(1, free) for b in range(self.delay.free)]

    @property
    def _polynomial_names(self) -> list[str]:
        return [
            self.series + f"^{a}" * (a > 1) + ":lag" * (b > 0) + f"^{b}" * (b > 1)
            for a, b in self._powers
        ]

    def _centred(self, frame: Frame) -> Floats:
        return frame.matrix(each.label for each in self.variables) - self.mean

    def _polynomials(self, frame: Frame) -> Floats:
        x, lags = self._centred(frame), np.array(self.lags) - self.delay.mean
        powers = {a: self.exposure.power(x, a) if self.exposure else x for a, _ in self._powers}
        columns = [powers[a] @ lags**b for a, b in self._powers]
        return np.reshape(columns, (len(columns), frame.size)).T

    @cached_property
    def _roughness(self) -> Floats:
        if self.exposure is None:
            return self.delay.roughness[None]
        grids = np.meshgrid(self.exposure.roughness[1:], self.delay.roughness, indexing="ij")
        return np.array([grid.ravel() for grid in grids])

    def _basis(self, frame: Frame) -> Basis:
        delays = self.delay.values(np.array(self.lags, dtype=float)) / len(self.lags)
        if self.exposure is None:
            return DenseBasis.of(self._centred(frame) @ delays / self.spread)
        x = frame.matrix(each.label for each in self.variables)
        values = np.empty((frame.size, self._roughness.shape[1]))
        for block in row_blocks(frame.size, len(delays) * self.exposure.size):
            own = self.exposure.values(x[block].ravel())[:, 1:].reshape(*x[block].shape, -1)
            values[block] = (own.transpose(0, 2, 1) @ delays).reshape(len(own), -1)
        return DenseBasis.of(values)

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        centre: dict[str, Column] = {
            v.label: Numeric(np.array([self.mean])) for v in self.variables
        }
        line = self.mean + self.spread * np.arange(2.0)
        axes = (
            self.exposure.axis(each)
            if self.exposure
            else Axis(each, writing.written(each), line, 1, (False, False))
            for each in self.variables
        )
        # Each lag is read with the others at the mean, whose own sum is then counted too often.
        rows = Frame.of(centre)
        excess = (len(self.lags) - 1) * float(self.bases(rows)[0].dot(coefficients[1])[0])
        return total(as_pieces(self, coefficients, [axis], centre) for axis in axes) - estimate(
            excess
        )
