"""A numeric variable as one column."""

from collections.abc import Sequence
from dataclasses import dataclass

from gamformula.formula import writing
from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Floats
from gamformula.numerics.symbols import Expression, estimate
from gamformula.terms.base import Term


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Term):
    """A straight line in ``x``, ``log(x)`` or any other numeric expression."""

    is_line = True

    @property
    def names(self) -> tuple[str, ...]:
        return (self.label,)

    def columns(self, frame: Frame) -> Floats:
        return frame.numbers(self.variables[0].label)[:, None]

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        return estimate(coefficients[0][0]) * writing.written(self.variables[0])
