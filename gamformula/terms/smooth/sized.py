"""``s()`` with mgcv's ``k``, ``m`` or ``fx``: a curve in a basis of a given size."""

from dataclasses import dataclass

import numpy as np

from gamformula.errors import FormulaError
from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.terms.call import Call, check_distinct
from gamformula.terms.smooth.margin import Margin
from gamformula.terms.smooth.options import Recipe, is_unpenalised, read_df
from gamformula.terms.smooth.tensor import Tensor

# mgcv's size, which a curve without a penalty keeps, and where one that may grow starts.
PLAIN_SIZE, _FIRST_SIZE = 10, 30


@dataclass(frozen=True, eq=False, repr=False)
class Sized(Tensor):
    """A tensor product with one margin. ``df`` is None unless it was given."""

    df: float | None = None

    is_surface = False
    shown = ("df", "k", "knots")

    @classmethod
    def of(cls, call: Call, frame: Frame, recipe: Recipe) -> "Sized":
        """Learn the curve of a call of s()."""
        (variable,), df, fx = call.variables, read_df(call), is_unpenalised(call)
        if fx and df is not None:
            raise FormulaError("fx=TRUE fixes the df at k - 1. Leave out df, or fx.")
        size = recipe.size or (PLAIN_SIZE if fx else max(_FIRST_SIZE, int(2 * (df or 0))))
        margin = Margin.learn(variable.label, frame.marginal(variable.label), recipe, size)
        if margin.size < size:
            check_distinct(variable, len(margin.roughness), size - 1 if fx else df or 1)
        if df is not None and not margin.free - 1 <= df < len(margin.roughness):
            raise FormulaError(
                f"With this basis, df must be from {max(margin.free - 1, 1)} to "
                f"{len(margin.roughness) - 1}, not {df:g}. Change df or k."
            )
        grows = recipe.size is None and df is None
        return cls(call.label, call.variables, (margin,), df, grows=grows)._completed(call, frame)

    @property
    def knots(self) -> Floats:
        """The knots."""
        return self.axes[0].space.knots.copy()

    @property
    def cycle(self) -> float | None:
        return self.axes[0].period

    @property
    def shape_key(self) -> tuple[object, ...]:
        return (self.cycle,)

    @property
    def fills_gaps(self) -> bool:
        return self.has_by

    @property
    def names(self) -> tuple[str, ...]:
        names = super().names
        return (self.label,) if len(names) == 1 and not self.has_by else names

    def _basis(self, frame: Frame) -> Basis:
        if (space := self.axes[0].space).cyclic:
            return super()._basis(frame)
        return space.basis(frame.numbers(self.inputs[0].label)).with_mapping(self._mapping)

    def _fixed_df(self) -> float | None:
        return np.inf if self.fx else self.df and self.df - len(self._powers)
