"""What a kind of term accepts, and the arguments that one call of it was given."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import NUMBER, Unit
from gamformula.formula.expressions.variable import Role, Variable
from gamformula.numerics.arrays import Floats


@dataclass(frozen=True)
class Signature:
    """The arguments of a kind of term.

    Attributes
    ----------
    options
        The constant arguments and their defaults. With exactly one data argument they may also
        be given by position, in this order. A dot in a typed name reads as an underscore, and
        letter case is ignored: ``Boundary.knots`` is ``boundary_knots``.
    data
        The least and the most data arguments, which come first and by position.
    role
        What they must be: "numeric", "factor", "either", or "group", which is a factor whose
        unseen levels get the code -1 in new data.
    by
        Whether the data argument ``by=``, numeric or a factor, is accepted.
    words
        Names that stand for themselves as options, as ``sum`` does in C(g, sum).
    named
        The options that cannot be given by position.
    inner
        Whether its second argument is a formula of its own, as x is in (x | g).
    """

    options: Mapping[str, Any] = field(default_factory=dict)
    data: tuple[int, int] = (1, 1)
    role: Role = "numeric"
    by: bool = False
    words: tuple[str, ...] = ()
    named: tuple[str, ...] = ()
    inner: bool = False


@dataclass(frozen=True)
class Neighbor:
    """Another term of the model.

    ``kind`` is the name of its call ("s", "poly"), "" for a plain variable and ":" for an
    interaction. ``labels`` and ``by`` are the labels of its data arguments.
    """

    kind: str
    labels: tuple[str, ...]
    by: str | None = None

    @property
    def is_smooth(self) -> bool:
        """Whether it is a smooth function of its data arguments."""
        return self.kind in ("s", "lo", "te", "ti")


@dataclass(frozen=True)
class Call:
    """The arguments of one term, evaluated. The methods read an option and check it.

    An option is None, a bool, a number, a str, or a tuple of these. ``name`` is the function that
    was called, and ``lags`` are those of the variables of a distributed lag. ``select`` is gam's.
    ``inner`` are the terms of an inner formula, which ``has_intercept`` or not.
    """

    label: str
    variables: tuple[Variable, ...]
    options: Mapping[str, Any]
    by: Variable | None = None
    neighbors: tuple[Neighbor, ...] = ()
    name: str = ""
    lags: tuple[int, ...] = ()
    select: bool = False
    inner: tuple[Any, ...] = ()
    has_intercept: bool = False

    def number(self, name: str, low: float = -math.inf, high: float = math.inf) -> float:
        """Return an option that must be a finite number from ``low`` to ``high``."""
        value = self.options[name]
        if not (_is_number(value) and low <= value <= high):
            raise self._refusal(name, "a number" + _limits(low, high))
        return float(value)

    def integer(self, name: str, low: int, high: int) -> int:
        """Return an option that must be a whole number from ``low`` to ``high``."""
        value = self.options[name]
        if not (_is_number(value) and low <= value <= high and value == int(value)):
            raise self._refusal(name, "a whole number" + _limits(low, high))
        return int(value)

    def flag(self, name: str) -> bool:
        """Return an option that must be TRUE or FALSE."""
        if self.options[name] not in (True, False):
            raise self._refusal(name, "TRUE or FALSE")
        return bool(self.options[name])

    def numbers(self, name: str, unit: Unit = NUMBER) -> Floats:
        """Return an option that must be one or more finite values in ``unit``, as typed."""
        value = self.options[name]
        items = value if isinstance(value, tuple) else (value,)
        if not all(_is_number(item) or (unit.is_time and isinstance(item, str)) for item in items):
            raise self._refusal(name, "finite numbers, such as c(25, 40)")
        return np.array([unit.read(item) for item in items], dtype=float)

    def _refusal(self, name: str, expected: str) -> FormulaError:
        return FormulaError(f"{name} must be {expected}, not {self.options[name]!r}.")


def check_distinct(variable: Variable, distinct: int, df: float, name: str = "df") -> None:
    """Refuse more degrees of freedom, besides the constant, than the distinct values allow."""
    if distinct < 2:
        raise DataError(
            f"{variable.label} is constant in the rows used, so the largest {name} possible is 0. "
            "Leave the term out."
        )
    if df > distinct - 1:
        raise DataError(
            f"{variable.label} has too few distinct values for {name}={df:g}: the largest {name} "
            f"possible is {distinct - 1}. Lower it, or write factor({variable.label})."
        )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _limits(low: float, high: float) -> str:
    if high < math.inf:
        return f" from {low:g} to {high:g}"
    return f" of at least {low:g}" if low > -math.inf else ""
