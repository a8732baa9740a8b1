"""Evaluate an expression on some rows of a table. Only listed functions run; nothing is exec'd."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import NUMBER, Column, Factor, Numeric
from gamformula.formula.data.dtypes import clean_column
from gamformula.formula.data.factors import as_factor, cells, with_levels
from gamformula.formula.data.lags import NO_LAG, Lag
from gamformula.formula.data.source import Source
from gamformula.formula.data.text import not_numbers, not_ordered
from gamformula.formula.expressions.caller import Caller
from gamformula.formula.expressions.functions import (
    CONSTANTS,
    FUNCTIONS,
    LEARNING_FUNCTIONS,
    Freeze,
    combine,
    is_na,
    ufunc,
)
from gamformula.formula.expressions.operations import (
    COMPARISONS,
    RANKINGS,
    NotNumbersError,
    Value,
    binary,
    is_column,
    unary,
)
from gamformula.formula.syntax.blame import suggestion
from gamformula.formula.syntax.parser import Node
from gamformula.numerics.arrays import Ints

_TERM_ONLY = "{}() is a whole term of gam(). It cannot be inside a call, or in this kind of model."
_ADVICE = {
    **dict.fromkeys(
        ("s", "lo", "te", "ti", "re", "poly", "bs", "ns", "piecewise", "offset"), _TERM_ONLY
    ),
    "t2": "{}() would need mgcv's other tensor penalties. Write te(), which spans the same "
    "surfaces.",
    **dict.fromkeys(("cr", "rcs"), "For {}(), write ns(x, df), a natural cubic spline."),
    "cc": "For {}(), write s(x, period=...), a cyclic spline.",
    "random": "For {}(), write re(g).",
    "Q": 'For {}("a name"), write `a name` in backticks.',
    "interaction": "For {}(a, b), write a:b.",
    "cbind": "{}(successes, failures) can only be the response of a binomial model.",
    "is.na": "{}() works only in subset=, since rows with a missing value are dropped first. "
    "Fill in or mark the missing values in the data.",
}


@dataclass
class Scope:
    """The rows and the names that one expression sees.

    Attributes
    ----------
    rows
        Positions in the table, or None for all.
    caller
        Where names that are not columns are found in training. None for new data, where
        ``constants`` and ``learned`` are only read.
    constants, learned, functions
        The caller's variables that were used, what functions such as mean() and cut() learned
        from the training rows, and the caller's functions that were used.
    sees_missing
        Whether the rows may have missing values, so that is.na() has a meaning.
    """

    source: Source
    rows: Ints | None
    caller: Caller | None
    constants: dict[str, Value] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    sees_missing: bool = False

    def evaluate(self, node: Node) -> Value:
        """Return the column or constant that an expression stands for."""
        if node.kind == "name":
            return self._name(node.value, NO_LAG)
        if node.kind == "constant":
            return node.value
        with np.errstate(all="ignore"):
            return self._value(node, NO_LAG)

    def inputs(self, node: Node, lag: Lag = NO_LAG) -> Iterator[tuple[str, Lag]]:
        """Yield each column that an expression reads, with the lag at which it does."""
        if node.kind == "name":
            if node.value in self.source.names and node.value not in self.constants:
                yield node.value, lag
        elif self._is_lag(node):
            inner, lag = self._lag(node, lag)
            yield from self.inputs(inner, lag)
            yield from ((name, NO_LAG) for name in lag.by)
        else:
            for arg in node.args:
                yield from self.inputs(arg, lag)

    def _value(self, node: Node, lag: Lag) -> Value:
        if node.kind == "name":
            return self._name(node.value, lag)
        if node.kind == "constant":
            return node.value
        if node.kind == "dot":
            raise FormulaError("A dot can only stand for terms; it cannot be computed with.")
        if self._is_lag(node):
            return self._value(*self._lag(node, lag))
        if node.kind != "call" and any(arg.kind == "keyword" for arg in node.args):
            raise FormulaError("Only a function takes name=value. To compare, write ==.")
        function = self._function(node, lag) if node.kind == "call" else _operation(node)
        args = [arg.args[0] if arg.kind == "keyword" else arg for arg in node.args]
        values = [self._value(arg, lag) for arg in args]
        if node.kind == "chain" and RANKINGS.intersection(node.value):
            values = list(map(self._in_training_order, args, values))
        try:
            return function(values)
        except NotNumbersError as error:
            named = (arg for arg, value in zip(args, values, strict=True) if value is error.factor)
            raise not_numbers(next(named, node).label, error.factor) from None

    def _name(self, name: str, lag: Lag) -> Value:
        if name in self.constants:
            return self.constants[name]
        if self.caller is None or name in self.source.names:
            column = self._in_training_unit(name, self.source.column(name, lag))
            return column if self.rows is None else column.take(self.rows)
        if self.caller.has(name):
            return self.constants.setdefault(name, self.caller.used[name])
        if name in CONSTANTS:
            return self.constants.setdefault(name, CONSTANTS[name])
        message = self.source.unknown(name)
        if name in self.caller.visible:
            kind = type(self.caller.visible[name]).__name__
            message += f" Your variable {name} ({kind}) is not a number, a string or a short list."
        raise FormulaError(message)

    def _in_training_unit(self, name: str, column: Column) -> Column:
        """Keep dates, durations and numbers apart, and read dates in the training time zone."""
        if isinstance(column, Factor):
            return column
        if self.caller and column.unit != NUMBER:
            self.learned[f"unit of {name}"] = column.unit
        unit = self.learned.get(f"unit of {name}", NUMBER)
        if unit is not column.unit and unit.description != column.unit.description:
            trained = f"held {unit.description}" if unit.is_time else "did not"
            raise DataError(
                f"{name} holds {column.unit.description}, but in training it {trained}."
            )
        return Numeric(column.values, unit) if unit.is_time else column

    def _in_training_order(self, node: Node, value: Value) -> Value:
        """Give a factor that is compared its order in training, which new data need not declare."""
        key = f"order of {node.label}"
        if self.caller and isinstance(value, Factor):
            if not value.ordered:
                raise not_ordered(node.label, value)
            self.learned.setdefault(key, value.levels)
        if key not in self.learned:
            if isinstance(value, Factor):
                raise not_numbers(node.label, value)
            return value
        origin = f"of {node.label} in training"
        return replace(with_levels(as_factor(value), self.learned[key], origin), ordered=True)

    def _is_lag(self, node: Node) -> bool:
        return node.is_call("lag") and "lag" not in (self.caller or self).functions

    def _lag(self, node: Node, outer: Lag) -> tuple[Node, Lag]:
        """Return what lag(x, k, by=) shifts, and its lag together with any around the call."""
        # dplyr calls the number of rows n.
        names = [arg.value if arg.kind == "keyword" else "k" for arg in node.args[1:]]
        given = {
            "k" if name == "n" else name: arg.args[0] if arg.kind == "keyword" else arg
            for name, arg in zip(names, node.args[1:], strict=True)
        }
        is_valid = len(given) == len(names) and given.keys() <= {"k", "by"}
        if not node.args or node.args[0].kind == "keyword" or not is_valid:
            raise FormulaError(
                "Write lag(x, k) for the value of x that is k rows earlier, or lag(x, k, by=id) "
                "to stay within each id."
            )
        steps = self.evaluate(given["k"]) if "k" in given else 1
        if not isinstance(steps, int | float) or not (0 <= steps < 2**31 and steps == int(steps)):
            raise FormulaError(
                "The k of lag(x, k) must be a whole number of rows, 0 or more. For a range of "
                "lags, write s(lag(x, 0:k)) as a term."
            )
        by = _subject_columns(given["by"]) if "by" in given else ()
        if outer != NO_LAG and by != outer.by:
            raise FormulaError("A lag() inside another must have the same by=.")
        return node.args[0], Lag(outer.steps + int(steps), by)

    def _function(self, node: Node, lag: Lag) -> Callable[[list[Value]], Value]:
        if self.caller and node.value in self.caller.functions:
            self.functions[node.value] = self.caller.functions[node.value]
        if node.value in self.functions:
            return lambda values: self._call_theirs(node, values)
        name = node.value.removeprefix("np.").removeprefix("numpy.")
        if name in LEARNING_FUNCTIONS:
            call = " by ".join([f"{node.label} at lag {lag.steps}", *lag.by])
            whole = self.caller.marginals if self.caller and node.args else {}
            freeze = Freeze(call, self.learned, whole.get(node.args[0].label) if whole else None)
            return lambda values: _call(LEARNING_FUNCTIONS[name], node, values, freeze)
        function = is_na if name == "is.na" and self.sees_missing else FUNCTIONS.get(name)
        if found := function or _ufunc(name):
            return lambda values: _call(found, node, values)
        if name in _ADVICE:
            raise FormulaError(_ADVICE[name].format(name))
        known = [*FUNCTIONS, *LEARNING_FUNCTIONS, *_ADVICE, "exp", "sqrt", "abs", "lag"]
        raise FormulaError(
            f"There is no function {node.value}().{suggestion(name, known)} "
            f'To use one of your own, pass functions={{"{node.value}": ...}}.'
        )

    def _call_theirs(self, node: Node, values: list[Value]) -> Column:
        """Call one of the caller's functions on copies of the columns, as numpy arrays."""
        size = self.source.size if self.rows is None else len(self.rows)
        positional, keywords = [], {}
        for arg, value in zip(node.args, map(_exported, values), strict=True):
            if arg.kind == "keyword":
                keywords[arg.label.partition("=")[0]] = value
            else:
                positional.append(value)
        result = self.functions[node.value](*positional, **keywords)
        if np.shape(result) != (size,):
            raise DataError(
                f"{node.value}() must return one value for each of {size:,} rows, "
                f"not the shape {np.shape(result)}."
            )
        return clean_column(pd.Series(result), node.label)


_ufunc = lru_cache(maxsize=128)(ufunc)
_signature = lru_cache(maxsize=256)(inspect.signature)


def _subject_columns(by: Node) -> tuple[str, ...]:
    parts = by.args if by.has_operator(":") else (by,)
    if any(part.kind != "name" for part in parts):
        raise FormulaError(
            f"The by= of lag() must name columns, as in by=id or by=site:id, not {by.label}."
        )
    return tuple(part.value for part in parts)


def _exported(value: Value) -> Any:
    if isinstance(value, Factor):
        return np.array([*value.levels, None], dtype=object)[value.codes]
    if isinstance(value, Numeric):
        return value.unit.show(value.values.copy()) if is_column(value) else float(value.values)
    return value


def _call(function: Callable[..., Value], node: Node, values: list[Value], *first: Any) -> Value:
    pairs = list(zip(node.args, values, strict=True))
    positional = [value for arg, value in pairs if arg.kind != "keyword"]
    keywords = {arg.value: value for arg, value in pairs if arg.kind == "keyword"}
    if function is FUNCTIONS["seq"]:
        keywords = {_SEQ_NAMES.get(name, name): value for name, value in keywords.items()}
    try:
        if len(positional) + len(keywords) < len(pairs):
            raise TypeError("an argument is given twice")
        _signature(function).bind(*first, *positional, **keywords)
    except TypeError as error:
        names = ", ".join(list(_signature(function).parameters)[len(first) :]).replace("_", ".")
        advice = f" To compare row by row, use p{node.value}()." * (node.value in ("min", "max"))
        raise FormulaError(f"{node.value}() takes ({names}): {error}.{advice}") from None
    return function(*first, *positional, **keywords)


# R's names, the first of which Python reserves.
_SEQ_NAMES = {"from": "start", "to": "stop", "length": "length_out"}


def _operation(node: Node) -> Callable[[list[Value]], Value]:
    if node.kind == "chain":
        return lambda values: _chain(node.value, values)
    if node.kind == "unary":
        return lambda values: unary(node.value, values[0])
    return lambda values: values[0] if node.kind == "group" else combine(*values)


def _chain(symbols: tuple[str, ...], values: list[Value]) -> Value:
    if symbols[0] == ":" and all(map(is_column, values)):
        return cells(values)
    result = binary(symbols[0], values[0], values[1])
    for symbol, previous, value in zip(symbols[1:], values[1:-1], values[2:], strict=True):
        if symbol in COMPARISONS:
            # As in Python, 0 < x < 1 is 0 < x and x < 1.
            result = binary("&", result, binary(symbol, previous, value))
        else:
            result = binary(symbol, result, value)
    return result
