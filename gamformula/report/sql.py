"""Write an expression as SQL that SQLite, DuckDB and PostgreSQL all run.

Their limits shape it. SQLite's parser holds 100 open constructs, so polynomials nest to the left
and intervals are searched in two levels. Its trees are at most 1,000 deep, so long sums are split.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gamformula.formula.data.columns import Level, level_name
from gamformula.numerics.symbols import (
    Among,
    Call,
    Cases,
    Expression,
    Foreign,
    Name,
    Named,
    Number,
    Pieces,
    Polynomial,
    call,
)
from gamformula.report.writing import PRODUCT, RELATION, SUM, Writer, Written

DIALECTS = (None, "sqlite", "duckdb", "postgresql")
# The parts of a date in standard SQL, and in SQLite. Both count Sunday as 0.
_DATE_PARTS = {"year": ("YEAR", "Y"), "month": ("MONTH", "m"), "yday": ("DOY", "j")}
_DATE_PARTS |= {"mday": ("DAY", "d"), "wday": ("DOW", "w"), "hour": ("HOUR", "H")}
_LONGEST_CHAIN, _LONGEST_SEARCH = 50, 16


def _literal(value: float) -> str:
    """Write a number with an exponent, which keeps DuckDB from taking it for a decimal."""
    if math.isinf(value):
        value = math.copysign(np.finfo(float).max, value)
    text = repr(float(value) + 0.0)
    return text if "e" in text else text.removesuffix(".0") + "e0"


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the null character in {text!r}. Rename it.")
    return mark + text.replace(mark, 2 * mark) + mark


@functools.cache
def _normal_cdf() -> str:
    """Return a template for the normal distribution function, which none of the engines has.

    With z = |x| / sqrt(2) and t = 2 / (2 + z), its tail is t exp(p(2t - 1) - z^2) / 2 to 13 digits,
    for a polynomial p. DISTINCT keeps the engines from computing x once for every use of it.
    """

    def rest(place: Any) -> Any:
        t = (place + 1) / 2
        return np.log(special.erfcx(2 / t - 2) / t)

    powers = np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(rest, 24))
    p = functools.reduce(lambda high, low: f"({high} * u + {low})", map(_literal, powers[::-1]))
    # Only the innermost name could meet a column of the table, so it is one that none will have.
    inner = 'SELECT "linear predictor" AS x FROM (SELECT DISTINCT {0} AS "linear predictor") AS a'
    place = f"SELECT x, 4 / (2 + ABS(x) / SQRT(2e0)) - 1 AS u FROM ({inner}) AS b"
    tail = f"CASE WHEN ABS(x) > 37 THEN 0e0 ELSE (u + 1) / 4 * EXP({p} - x * x / 2) END"
    tails = f"SELECT x, {tail} AS tail FROM ({place}) AS c"
    return f"(SELECT CASE WHEN x < 0 THEN tail ELSE 1 - tail END FROM ({tails}) AS d)"


@dataclass
class _Sql(Writer):
    """``used`` collects the columns that were written."""

    table: str | None
    dialect: str | None
    used: dict[str, None] = field(default_factory=dict)

    operators: ClassVar = {"and": " AND ", "or": " OR ", "==": " = ", "!=": " <> "}
    templates: ClassVar = {
        "not": Written("NOT {atoms[0]}", RELATION),
        "negative": Written("-{atoms[0]}", SUM),
        "indicator": Written("CASE WHEN {0} THEN 1e0 ELSE 0e0 END"),
        "^": Written("POWER({0}, {1})"),
        "%%": Written("{atoms[0]} - {atoms[1]} * FLOOR({atoms[0]} / {atoms[1]})", SUM),
        "log": Written("LN({0})"),
        "ceiling": Written("CEIL({0})"),
        "trunc": Written("SIGN({0}) * FLOOR(ABS({0}))", PRODUCT),
        # Halves go to the even number, as in the formula.
        "round": Written(
            "CASE WHEN {atoms[0]} + 5e-1 = 2 * FLOOR({atoms[0]} / 2) + 1 THEN {atoms[0]} - 5e-1 "
            "ELSE FLOOR({atoms[0]} + 5e-1) END"
        ),
        "min": Written("CASE WHEN {0} < {1} THEN {0} ELSE {1} END"),
        "max": Written("CASE WHEN {0} > {1} THEN {0} ELSE {1} END"),
        "plogis": Written("1e0 / (1e0 + EXP(-{atoms[0]}))", PRODUCT),
        # This form of 1 - exp(-x) keeps its digits near 0, and cannot underflow.
        "pexp": Written("2e0 / (1e0 + 1e0 / TANH({atoms[0]} / 2e0))", PRODUCT),
    }

    def function(self, name: str, args: Sequence[str]) -> Written:
        if name == "pnorm":
            return Written(_normal_cdf().format(*args))
        return Written(f"{name.upper()}({', '.join(args)})")

    def call(self, node: Call) -> Written:
        name, args = node.function, node.args
        if name == "+" and len(args) > _LONGEST_CHAIN:
            starts = range(0, len(args), _LONGEST_CHAIN)
            parts = [Call(name, args[at : at + _LONGEST_CHAIN]) for at in starts]
            return Written(" + ".join(f"({self.write(part)})" for part in parts), SUM)
        if name in _DATE_PARTS and isinstance(args[0], Name):
            (word, letter), column = _DATE_PARTS[name], self._column(args[0])
            is_sqlite = self.dialect == "sqlite"
            part = (
                f"STRFTIME('%{letter}', {column})"
                if is_sqlite
                else f"EXTRACT({word} FROM {column})"
            )
            return Written(f"CAST({part} AS DOUBLE PRECISION)" + " + 1" * (name == "wday"), SUM)
        if name == "==" and isinstance(args[0], Name) and isinstance(args[1], Name):
            return Written(f"{self._column(args[0])} = {self._column(args[1])}", RELATION)
        return super().call(node)

    def other(self, node: Expression) -> Written:
        match node:
            case Number(value):
                return Written(_literal(value), SUM) if value < 0 else Written(_literal(value))
            case Name():
                return self._number(node)
            case Named(body=body):
                return self.written(body)
            case Polynomial():
                return self.written(node.nested())
            case Pieces():
                return self.written(_searched(node.x, node.breaks, node.values))
            case Among(key, levels):
                tests = [self._has(key, level) for level in levels]
                return (
                    Written(f"({' OR '.join(tests)})") if tests[1:] else Written(tests[0], RELATION)
                )
            case Cases(branches, otherwise):
                parts = [f"WHEN {self.write(a)} THEN {self.write(b)}" for a, b in branches]
                parts += [] if otherwise is None else [f"ELSE {self.write(otherwise)}"]
                return Written(f"CASE {' '.join(parts)} END")
        assert isinstance(node, Foreign)
        raise ValueError(
            f"SQL has no way to compute {node.label} from one row. Make it a column of the data, "
            "and fit with that."
        )

    def _column(self, node: Name) -> str:
        text = _quoted(node.name, '"')
        text = text if self.table is None else f"""{_quoted(self.table, '"')}.{text}"""
        self.used[text] = None
        return text

    def _number(self, node: Name) -> Written:
        column = self._column(node)
        if node.kind == "logical":
            column = f"CAST({column} AS INTEGER)"
        if node.kind in ("number", "logical"):
            return Written(f"CAST({column} AS DOUBLE PRECISION)")
        if self.dialect != "sqlite":
            seconds = f"CAST(EXTRACT(EPOCH FROM {column}) AS DOUBLE PRECISION)"
        elif node.kind == "date":
            seconds = f"ROUND((JULIANDAY({column}) - 2440587.5) * 86400, 3)"
        else:
            raise ValueError(f"SQLite has no durations, as {node.name} holds. Fit a count of days.")
        return Written(f"{seconds} / 86400e0", PRODUCT)

    def _has(self, key: Expression, level: Level) -> str:
        if isinstance(level, str) or abs(level) > 2**53:
            text = self._column(key) if isinstance(key, Name) else self.write(key)
            return f"CAST({text} AS VARCHAR) = " + _quoted(level_name(level), "'")
        if isinstance(level, bool) or float(level).is_integer():
            return self.write(call("!=", key, 0) if level is True else call("==", key, level))
        # Numbers that agree in 15 digits are one level.
        return self.write(call("<=", call("abs", key - level), 5e-15 * abs(level)))


def _searched(x: Expression, breaks: Sequence[float], values: Sequence[Expression]) -> Expression:
    """Return pieces as cases; many of them as cases of cases, which are quicker to search."""
    if len(values) > _LONGEST_SEARCH:
        size = math.ceil(math.sqrt(len(values)))
        starts = range(0, len(values), size)
        values = [_searched(x, breaks[at : at + size - 1], values[at : at + size]) for at in starts]
        breaks = breaks[size - 1 :: size]
    branches = tuple((call("<", x, end), value) for end, value in zip(breaks, values, strict=False))
    return Cases(branches, values[-1]) if branches else values[-1]


def as_sql(expression: Expression, table: str | None, dialect: str | None) -> str:
    """Return SQL for an expression, which is NULL in a row that lacks any column that it reads."""
    writer = _Sql(table, dialect)
    body = writer.write(expression)
    missing = "".join(f"WHEN {column} IS NULL THEN NULL " for column in writer.used)
    value = f"CASE {missing}ELSE {body} END" if missing else body
    return f"CAST({value} AS DOUBLE PRECISION)"
