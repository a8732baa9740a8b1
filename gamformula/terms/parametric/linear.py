"""A numeric variable as one column."""

from dataclasses import dataclass

from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Floats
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
