"""Write out the formula for each combination of the values of its parameters."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gamformula.formula.data.columns import level_name
from gamformula.formula.expressions.caller import Caller
from gamformula.formula.syntax.algebra import sides
from gamformula.formula.syntax.blame import suggestion
from gamformula.formula.syntax.parser import Node, parse

MAX_CANDIDATES = 10_000


def read_grid(
    formula: str, grid: Mapping[str, Iterable[Any]], others: Iterable[str] = ()
) -> dict[str, list[Any]]:
    """Return the distinct values of each parameter, as plain numbers, text and tuples.

    A parameter may be in the formula, or in the ``others`` of further linear predictors.
    """
    left, right = sides(formula)
    if not isinstance(grid, Mapping) or not grid:
        raise ValueError('The grid must map names to values, such as {"d": range(1, 6)}.')
    nodes = (node for text in (formula, *others) for node in sides(text)[1].walk())
    named = {node.value for node in nodes if node.kind == "name"}
    for name in grid:
        for node in left.walk() if left else ():
            if node.kind == "name" and node.value == name:
                message = f"{name} changes the response, so the errors could not be compared."
                raise node.error(formula, message)
        if name not in named:
            raise right.error(
                formula,
                f"The formula does not use {name!r}.{suggestion(str(name), named)} Write the name "
                f"where its value goes, as in poly(x, {name}) or s(x, df={name}).",
            )
    values = {name: _values(name, each) for name, each in grid.items()}
    if math.prod(map(len, values.values())) > MAX_CANDIDATES:
        raise ValueError(f"The grid has more than the limit of {MAX_CANDIDATES:,} candidates.")
    return values


def _values(name: str, given: Iterable[Any]) -> list[Any]:
    is_many = np.iterable(given) and not isinstance(given, str)
    values = []
    for value in itertools.islice(given if is_many else [given], MAX_CANDIDATES + 1):
        caller = Caller({name: value}, None)
        if not caller.has(name):
            raise ValueError(
                f"A value of {name} must be a number, text or a short list, not {value!r}."
            )
        values.append(caller.used[name])
    if not values:
        raise ValueError(f"The grid has no values for {name}.")
    return list(dict.fromkeys(values))


def combinations(values: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """List every choice of one value for each parameter. The last varies fastest."""
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def fill_in(formula: str, choice: Mapping[str, Any]) -> str:
    """Put values in place of names. Outside any call a name stands for terms, given as text.

    Examples
    --------
    >>> fill_in("y ~ bs(x, knots=k) + more", {"k": (1, 2.5), "more": "s(z) + g"})
    'y ~ bs(x, knots=c(1, 2.5)) + s(z) + g'
    """

    def write(node: Node, in_call: bool, in_sum: bool, is_operand: bool) -> str:
        if node.kind == "name" and node.value in choice:
            value = choice[node.value]
            if in_call:
                text = _constant(value)
                return f"({text})" if is_operand and text.startswith("-") else text
            if not isinstance(value, str):
                message = f"{node.label} stands for a term here, so its values must be text."
                raise node.error(formula, message)
            return value if in_sum or parse(value).kind != "chain" else f"({value})"
        is_operation = node.kind in ("chain", "unary")
        adds = is_operation and set(node.value) <= {"+", "~"}
        pieces, position = [], node.start
        for arg in node.args:
            inner = write(arg, in_call or node.kind == "call", adds, is_operation)
            pieces += [formula[position : arg.start], inner]
            position = arg.end
        return "".join(pieces) + formula[position : node.end]

    return write(parse(formula), False, True, False)


def _constant(value: Any) -> str:
    if isinstance(value, tuple):
        return f"c({', '.join(map(_constant, value))})"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return "NULL" if value is None else level_name(value).replace("inf", "Inf")
