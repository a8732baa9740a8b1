"""One evaluated expression of a formula, and what training showed of it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from gamformula.formula.columns import NUMBER, Level, Unit

Role: TypeAlias = Literal["numeric", "factor", "either", "group"]


@dataclass(frozen=True, eq=False)
class Variable:
    """An expression such as ``age`` or ``log(x)``, with all it needs to be evaluated again."""

    label: str
    unit: Unit = NUMBER
    range: tuple[float, float] = (0.0, 0.0)
    levels: tuple[Level, ...] = ()

    @property
    def is_factor(self) -> bool:
        """Whether the variable has levels rather than a range."""
        return bool(self.levels)
