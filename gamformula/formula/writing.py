"""Write a variable of a formula in the raw columns, with what it learned in training as numbers."""

import ast
import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from gamformula.formula.data.columns import NUMBER, Level, Unit, level_name
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.calendar import CALENDAR, MONTHS, WEEKDAYS
from gamformula.formula.expressions.evaluate import Scope
from gamformula.formula.expressions.functions import FACTOR_MAKERS, LEARNING_FUNCTIONS
from gamformula.formula.expressions.intervals import Intervals
from gamformula.formula.expressions.operations import RANKINGS, as_list
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.syntax.parser import Node, parse
from gamformula.numerics.symbols import (
    RELATIONS,
    ZERO,
    Among,
    Call,
    Cases,
    Expression,
    Foreign,
    Name,
    Named,
    between,
    call,
    logic,
    number,
    truth,
)

_STATISTICS = LEARNING_FUNCTIONS.keys() - {*FACTOR_MAKERS, "cut", "scale"}


def _ifelse(test: Expression, yes: Expression, no: Expression) -> Expression:
    return Cases(((truth(test), number(yes)),), number(no))


def _log(x: Expression, base: Expression | None = None) -> Expression:
    return call("log", x) if base is None else call("log", x) / call("log", base)


def _round(x: Expression, digits: Any = ZERO) -> Expression:
    unit = 10.0**digits.value
    return call("round", x) if unit == 1 else call("round", x * unit) / unit


def _applied(function: str) -> Callable[..., Expression]:
    return lambda x, *others: call(function, x, *others)


def _folded(function: str) -> Callable[..., Expression]:
    return lambda x, *others: reduce(_applied(function), others, x)


_PLAIN = "exp sqrt abs floor ceiling trunc sign sin cos tan sinh cosh tanh plogis"
_RENAMED = {"ceil": "ceiling", "as.integer": "trunc", "rint": "round", "as.Date": "floor"}
_RENAMED |= {"absolute": "abs", "fabs": "abs", "power": "^", "pow": "^", "divide": "/", "mod": "%%"}
_RENAMED |= {prefix + name: "a" + name for name in ("sin", "cos", "tan") for prefix in ("a", "arc")}
_FUNCTIONS: dict[str, Callable[..., Expression]] = {
    **{name: _applied(name) for name in _PLAIN.split()},
    **{name: _applied(function) for name, function in _RENAMED.items()},
    **dict.fromkeys(("pmin", "minimum", "fmin"), _folded("min")),
    **dict.fromkeys(("pmax", "maximum", "fmax"), _folded("max")),
    **dict.fromkeys(("asinh", "arcsinh"), _applied("asinh")),
    **dict.fromkeys(("ifelse", "where"), _ifelse),
    "as.numeric": lambda x: number(x),
    "log": _log,
    "log2": lambda x: _log(x, number(2)),
    "log10": lambda x: _log(x, number(10)),
    "log1p": lambda x: call("log", x + 1),
    "expm1": lambda x: call("exp", x) - 1,
    "exp2": lambda x: call("^", 2, x),
    "square": lambda x: x**2,
    "cbrt": lambda x: call("sign", x) * call("abs", x) ** (1 / 3),
    "reciprocal": lambda x: call("/", 1, x),
    "hypot": lambda x1, x2: call("sqrt", x1**2 + x2**2),
    "qlogis": lambda x: call("log", x / (number(1) - x)),
    "round": _round,
    "clip": lambda x, low, high: call("min", call("max", x, low), high),
    **dict.fromkeys(("radians", "deg2rad"), lambda x: x * (math.pi / 180)),
}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_OPERATORS |= {"^": operator.pow, "%%": _applied("%%"), "%/%": lambda x, y: call("floor", x / y)}


def written(variable: Variable) -> Expression:
    """Return a numeric variable.

    Examples
    --------
    >>> written(Variable("log(x)", (("x", 0),))).function
    'log'
    """
    return number(_Translator(variable).value(parse(variable.label)))


def argument(variable: Variable) -> Expression:
    """Return a numeric variable that is to be written many times, as a spline's is."""
    return brief(written(variable))


def brief(x: Expression) -> Expression:
    """Return a column as it is, and anything longer under a symbol of its own."""
    return x if isinstance(x, Name) else Named("u", "", x)


def by_level(
    variable: Variable, values: Sequence[Expression], otherwise: Expression | None = None
) -> Expression:
    """Return one of ``values`` for each level of a factor, and ``otherwise`` for any other."""
    translator, node = _Translator(variable), parse(variable.label)
    conditions = (translator.has_level(node, level) for level in variable.levels)
    return Cases(tuple(zip(conditions, values, strict=True)), otherwise)


def in_interval(x: Expression, intervals: Intervals, label: Level) -> Expression:
    """Return the condition that x is in the interval of cut() that has a label."""
    at, last = intervals.labels.index(str(label)), len(intervals.labels) - 1
    low, high = (end if math.isfinite(end) else None for end in intervals.breaks[at : at + 2])
    left = "[" if not intervals.right or (intervals.closed and at == 0) else "("
    right = "]" if intervals.right or (intervals.closed and at == last) else ")"
    if intervals.open_ended:
        low, high = None if at == 0 else low, None if at == last else high
    return between(x, low, high, left + right)


@dataclass(frozen=True, eq=False)
class _Translator:
    """Reads the parts of one variable. A part that no row changes comes back as a constant."""

    variable: Variable

    def value(self, node: Node) -> Any:
        """Return an Expression, or a plain constant."""
        node = _inside(node)
        if not self._columns(node):
            own = self.variable
            scope = Scope(Source({}), None, None, own.constants, own.learned, own.functions)
            constant = scope.evaluate(node)
            return constant if isinstance(constant, tuple) else as_list(constant)[0]
        if node.kind == "name":
            return Name(node.value, self.variable.learned.get(f"unit of {node.value}", NUMBER).kind)
        if node.kind == "unary":
            inner = self.value(node.args[0])
            if node.value == "!":
                return logic("not", [inner])
            return -number(inner) if node.value == "-" else inner
        if node.kind == "chain" and ":" not in node.value:
            return self._chain(node)
        name = self._function(node)
        if name in _STATISTICS:
            values = as_list(self._frozen(node)[0])
            return values if values[1:] else values[0]
        if name == "scale":
            return self._scale(node)
        if name in CALENDAR:
            return self._calendar(node)
        if name not in _FUNCTIONS:
            return Foreign(node.label)
        named = {arg.value: self._number(arg.args[0], node) for arg in node.args if _is_named(arg)}
        others = [self._number(arg, node) for arg in node.args if not _is_named(arg)]
        return _FUNCTIONS[name](*others, **named)

    def has_level(self, node: Node, level: Level) -> Expression:
        """Return the condition that a part, taken as a factor, has a level."""
        node = _inside(node)
        name = self._function(node)
        if name in FACTOR_MAKERS:
            given = _arguments(node, "x", "levels", "labels") if name != "relevel" else {}
            inner, meant = given.get("x", node.args[0]), [level]
            if "labels" in given:
                known = self.value(given["levels"]) if "levels" in given else self._frozen(node)[0]
                pairs = zip(as_list(known), as_list(self.value(given["labels"])), strict=True)
                meant = [each for each, label in pairs if level_name(label) == level_name(level)]
            return logic("or", [self.has_level(inner, each) for each in meant])
        if name == "cut":
            x = self._number(_arguments(node, "x")["x"], node)
            return in_interval(x, self._frozen(node)[0], level)
        if name in ("ifelse", "where") and isinstance(level, str):
            given = _arguments(node, "test", "yes", "no")
            test = truth(self.value(given["test"]))
            return test if self.value(given["yes"]) == level else logic("not", [test])
        if name in CALENDAR and level in (*WEEKDAYS, *MONTHS):
            if isinstance(found := self._calendar(node), Foreign):
                return Among(found, (level,))
            date = self.value(_arguments(node, "x")["x"])
            if level in MONTHS:
                return call("==", call("month", date), MONTHS.index(level) + 1)
            return call("==", call("wday", date), (WEEKDAYS.index(level) + 1) % 7 + 1)
        if node.has_operator(":"):
            parts = zip(node.args, _cell_names(str(level)), strict=True)
            return logic("and", [self._has_name(*part) for part in parts])
        value, unit = self.value(node), self._unit(node)
        if value.is_condition:
            return value if level in (True, "TRUE") else logic("not", [value])
        return Among(value, (unit.read(level) if unit.is_time else level,))

    def _has_name(self, node: Node, name: str) -> Expression:
        """Return ``has_level`` for a level of which a cell such as "a:1" kept only the name."""
        found = self.has_level(node, name)
        if not (isinstance(found, Among) and found.levels == (name,)):
            return found
        spellings = {"TRUE": ["true", "1"], "FALSE": ["false", "0"]}.get(name, [])
        spellings += [f"{name}.0"] * name.lstrip("-").isdigit()
        return Among(found.key, (name, *spellings))

    def _chain(self, node: Node) -> Any:
        symbols, args = node.value, node.args
        if symbols[0] in (*RELATIONS, "%in%") and set(symbols) <= {*RELATIONS, "%in%"}:
            return logic("and", map(self._relation, symbols, args, args[1:]))
        if "%in%" in symbols:
            return Foreign(node.label)
        if symbols[0] in "&|":
            return logic("and" if symbols[0] == "&" else "or", map(self.value, args))
        result = self._number(args[0], node)
        for symbol, arg in zip(symbols, args[1:], strict=True):
            other = self._number(arg, node)
            result = _OPERATORS[symbol](result, other)
        return result

    def _relation(self, symbol: str, left: Node, right: Node) -> Expression:
        sides = left, right
        if symbol in RANKINGS:
            orders = (self.variable.learned.get(f"order of {side.label}") for side in sides)
            if order := next(filter(None, orders), None):
                return call(symbol, *(self._rank(side, order) for side in sides))
            return call(symbol, *(self._number(side, *sides) for side in sides))
        if not self._columns(left):
            left, right = right, left
        other = self.value(right)
        if not isinstance(other, Expression):
            equal = logic("or", [self.has_level(left, each) for each in as_list(other)])
        elif isinstance(own := self.value(left), Name) and isinstance(other, Name):
            equal = Call("==", (own, other))
        else:
            equal = call("==", own, other)
        return logic("not", [equal]) if symbol == "!=" else equal

    def _rank(self, node: Node, order: tuple[Level, ...]) -> Expression:
        """Return the position of a level, or of each row's, in an ordered factor."""
        if not self._columns(node):
            return number(list(map(level_name, order)).index(level_name(self.value(node))))
        return Cases(
            tuple((self.has_level(node, each), number(at)) for at, each in enumerate(order))
        )

    def _calendar(self, node: Node) -> Expression:
        """Return a part of a date as a number. A database cannot be told a column's time zone."""
        given, name = _arguments(node, "x", "label", "week_start"), self._function(node)
        date = self.value(given["x"])
        if not isinstance(date, Name) or self._unit(node).timezone:
            return Foreign(node.label)
        part = call("wday" if name == "weekday" else name, date)
        if "week_start" not in given:
            return part
        return call("%%", part + (6 - self.value(given["week_start"])), 7) + 1

    def _scale(self, node: Node) -> Expression:
        given, learned = _arguments(node, "x", "center", "scale"), iter(self._frozen(node))
        center, scale = (self.value(given[k]) if k in given else True for k in ("center", "scale"))
        center = next(learned) if center is True else self._unit(node).read(center)
        centred = self._number(given["x"], node) - center
        return centred if scale is False else centred / (next(learned) if scale is True else scale)

    def _number(self, node: Node, *around: Node) -> Expression:
        """Return a part as an Expression. Text is a date or a duration, like the columns around."""
        value = self.value(node)
        return value if isinstance(value, Expression) else number(self._unit(*around).read(value))

    def _function(self, node: Node) -> str:
        """Return the name of a call, unless it is of one of the caller's own functions."""
        if node.kind != "call" or node.value in self.variable.function_names:
            return ""
        return str(node.value).removeprefix("np.").removeprefix("numpy.")

    def _frozen(self, node: Node) -> list[Any]:
        start = f"{node.label} at lag 0, value "
        return [value for key, value in self.variable.learned.items() if key.startswith(start)]

    def _columns(self, node: Node) -> list[str]:
        sources = {name for name, _ in self.variable.sources}
        return [each.value for each in node.walk() if each.kind == "name" and each.value in sources]

    def _unit(self, *nodes: Node) -> Unit:
        """Return the unit of the first date or duration in some parts, else that of numbers."""
        names = (name for node in nodes for name in self._columns(node))
        units = (self.variable.learned.get(f"unit of {name}", NUMBER) for name in names)
        return next((unit for unit in units if unit.is_time), NUMBER)


def _inside(node: Node) -> Node:
    while node.kind == "group" or node.is_call("I"):
        node = node.args[0]
    return node


def _is_named(arg: Node) -> bool:
    return arg.kind == "keyword"


def _arguments(node: Node, *names: str) -> dict[str, Node]:
    """Match the arguments of a call to its leading parameters."""
    given = dict(zip(names, (arg for arg in node.args if not _is_named(arg)), strict=False))
    return given | {arg.value: arg.args[0] for arg in node.args if _is_named(arg)}


def _cell_names(cell: str) -> list[str]:
    """Split the name of a cell, in which a name that has a colon of its own is quoted."""
    quoted = r"""'(?=[^']*:)(?:[^'\\]|\\.)*'|"(?=[^"]*:)(?:[^"\\]|\\.)*\""""
    names = re.findall(rf"(?:^|:)({quoted}|[^:]*)", cell)
    return [ast.literal_eval(name) if ":" in name else name for name in names]
