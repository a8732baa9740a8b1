"""The nodes of a written function of a table's raw columns.

An expression is a number, unless it ``is_condition``. Operators build the tree, and leave out the
zeros and ones that a person would.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

Operand: TypeAlias = "Expression | float"

RELATIONS = ("<", "<=", ">", ">=", "==", "!=")
_CONDITIONS = (*RELATIONS, "and", "or", "not")


class Expression:
    """A node of the tree."""

    @property
    def is_condition(self) -> bool:
        """Whether it is true or false, rather than a number."""
        return False

    def __add__(self, other: Operand) -> "Expression":
        return total([self, other])

    def __sub__(self, other: Operand) -> "Expression":
        return total([self, -number(other)])

    def __neg__(self) -> "Expression":
        return call("negative", self)

    def __mul__(self, other: Operand) -> "Expression":
        return product([self, other])

    def __truediv__(self, other: Operand) -> "Expression":
        return call("/", self, other)

    def __pow__(self, other: Operand) -> "Expression":
        return self if other in (1, ONE) else call("^", self, other)


@dataclass(frozen=True)
class Number(Expression):
    """A constant. Only an ``estimate`` may be rounded for show: a knot or a break may not."""

    value: float
    estimate: bool = False

    def __neg__(self) -> "Number":
        return Number(-self.value, self.estimate)


@dataclass(frozen=True)
class Name(Expression):
    """A raw column. As a number, a date or a duration counts days."""

    name: str
    kind: Literal["number", "logical", "date", "duration"] = "number"


@dataclass(frozen=True)
class Foreign(Expression):
    """A part of a formula that only the package can compute, such as a lag, as it was typed."""

    label: str


@dataclass(frozen=True, eq=False)
class Call(Expression):
    """An operator, or a function by R's name."""

    function: str
    args: tuple[Expression, ...]

    @property
    def is_condition(self) -> bool:
        return self.function in _CONDITIONS


@dataclass(frozen=True, eq=False)
class Among(Expression):
    """The condition that ``key`` has one of some levels."""

    key: Expression
    levels: tuple[str | float, ...]

    @property
    def is_condition(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Cases(Expression):
    """The value of the first condition that holds; else ``otherwise``, or no value at all."""

    branches: tuple[tuple[Expression, Expression], ...]
    otherwise: Expression | None = None


@dataclass(frozen=True, eq=False)
class Pieces(Expression):
    """One of ``values`` for each interval of x between ``breaks``, which holds its left end."""

    x: Expression
    breaks: tuple[float, ...]
    values: tuple[Expression, ...]

    def cases(self) -> Cases:
        """Return the same with both ends of each interval spelled out."""
        ends = [None, *self.breaks, None]
        conditions = (between(self.x, low, high) for low, high in pairwise(ends))
        return Cases(tuple(zip(conditions, self.values, strict=True)))


@dataclass(frozen=True, eq=False)
class Polynomial(Expression):
    """The sum of ``coefficients[j]`` u^j."""

    u: Expression
    coefficients: tuple[Expression, ...]

    def in_powers(self) -> Expression:
        """Return it as it is read."""
        first, *others = self.coefficients
        return total([first, *(each * self.u ** (j + 1) for j, each in enumerate(others))])

    def nested(self) -> Expression:
        """Return it as it is computed, by Horner's rule."""
        result: Expression = ZERO
        for each in reversed(self.coefficients):
            result = result * self.u + each
        return result


@dataclass(frozen=True, eq=False)
class Named(Expression):
    """A part that an equation gives a line of its own, under a ``symbol``; ``title`` says what."""

    symbol: str
    title: str
    body: Expression


ZERO, ONE = Number(0.0), Number(1.0)


def estimate(value: float) -> Number:
    """Return a fitted coefficient."""
    return Number(float(value), estimate=True)


def number(value: Operand) -> Expression:
    """Return a constant as a node, and a condition as 1 or 0."""
    if not isinstance(value, Expression):
        return Number(float(value))
    return Call("indicator", (value,)) if value.is_condition else value


def truth(value: Operand) -> Expression:
    """Return a number as the condition that it is not zero."""
    if isinstance(value, Expression) and value.is_condition:
        return value
    return Among(value, (True,)) if isinstance(value, Name) else call("!=", value, 0)


def call(function: str, *args: Operand) -> Expression:
    """Apply an operator or a function to numbers."""
    return Call(function, tuple(map(number, args)))


def logic(function: str, conditions: Iterable[Operand]) -> Expression:
    """Join conditions by "and" or "or", or turn one over by "not"."""
    args = tuple(map(truth, conditions))
    return args[0] if len(args) == 1 and function != "not" else Call(function, args)


def between(x: Expression, low: float | None, high: float | None, closed: str = "[)") -> Expression:
    """Return the condition that x is in an interval, where None leaves an end open."""
    above = [] if low is None else [call("<=" if closed[0] == "[" else "<", low, x)]
    below = [] if high is None else [call("<=" if closed[1] == "]" else "<", x, high)]
    return logic("and", above + below)


def is_zero(value: Expression) -> bool:
    """Tell whether an expression is the constant 0."""
    return isinstance(value, Number) and value.value == 0


def total(terms: Iterable[Operand]) -> Expression:
    """Return a flat sum."""
    kept = [each for each in _flat("+", terms) if not is_zero(each)]
    return Call("+", tuple(kept)) if len(kept) > 1 else kept[0] if kept else ZERO


def product(factors: Iterable[Operand]) -> Expression:
    """Return a flat product."""
    kept = [
        each for each in _flat("*", factors) if not (isinstance(each, Number) and each.value == 1)
    ]
    if any(map(is_zero, kept)):
        return ZERO
    return Call("*", tuple(kept)) if len(kept) > 1 else kept[0] if kept else ONE


def _flat(function: str, operands: Iterable[Operand]) -> Sequence[Expression]:
    """Spread the first operand if it is of the same kind. The order of operations stays."""
    nodes = list(map(number, operands))
    if nodes and isinstance(nodes[0], Call) and nodes[0].function == function:
        return [*nodes[0].args, *nodes[1:]]
    return nodes
