"""The functions that an expression may call."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import LOGICAL, NUMBER, Factor, Level, Numeric, level_name
from gamformula.formula.data.factors import as_factor, level_position, with_levels
from gamformula.formula.expressions.calendar import CALENDAR
from gamformula.formula.expressions.intervals import choose_intervals
from gamformula.formula.expressions.operations import (
    MAX_LIST,
    Value,
    as_list,
    as_numeric,
    elementwise,
    is_column,
    sequence,
    time_unit,
)
from gamformula.numerics.marginal import Marginal

CONTRASTS = ("treatment", "sum", "helmert", "poly", "SAS")
CONSTANTS: dict[str, Value] = {
    **{"T": True, "F": False, "pi": math.pi, "Inf": math.inf, "inf": math.inf},
    **{"np.pi": math.pi, "np.e": math.e, "np.inf": math.inf},
    **{f"contr.{name}": name for name in CONTRASTS},
}


@dataclass
class Freeze:
    """Computes something from the training rows, and gives the same result again for new data.

    ``whole`` stands for the first argument of the ``call``, if only some of those rows are at hand.
    """

    call: str
    learned: dict[str, Any]
    whole: Marginal | None = None
    count: int = 0

    def __call__(self, compute: Callable[[], Any]) -> Any:
        self.count += 1
        key = f"{self.call}, value {self.count}"
        if key not in self.learned:
            self.learned[key] = compute()
        return self.learned[key]


def combine(*values: Value) -> Value:
    """Return R's c(): one flat list of constants."""
    items = tuple(item for value in values for item in as_list(value))
    if len(items) > MAX_LIST or None in items:
        raise FormulaError(f"A list can hold at most {MAX_LIST:,} values, and no NULL.")
    return items


def _log(x: Value, base: Value = math.e) -> Value:
    return elementwise(lambda x, base: np.log(x) / np.log(base), [x, base])


def _round(x: Value, digits: Value = 0) -> Value:
    if digits not in range(-100, 101):
        raise FormulaError("digits must be a whole number from -100 to 100.")
    return elementwise(lambda x: np.round(x, int(digits)), [x], time_unit([x]))


def _extreme(function: np.ufunc, x: Value, *others: Value) -> Value:
    values = [x, *others]
    return elementwise(lambda *arrays: reduce(function, arrays), values, time_unit(values))


def _clip(x: Value, low: Value, high: Value) -> Value:
    return _extreme(np.minimum, _extreme(np.maximum, x, low), high)


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    if isinstance(yes, str) and isinstance(no, str):
        condition = as_numeric(test)
        levels = tuple(sorted({yes, no}))
        codes = np.where(condition.values != 0, levels.index(yes), levels.index(no))
        return Factor(np.where(condition.missing(), -1, codes), levels)

    def choose(test: Any, yes: Any, no: Any) -> Any:
        return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))

    return elementwise(choose, [test, yes, no], time_unit([yes, no]))


def _as_date(x: Value) -> Value:
    if is_column(x) and time_unit([x]).kind != "date":
        raise FormulaError("Convert the column with pd.to_datetime before fitting.")
    return elementwise(np.floor, [x], x.unit) if is_column(x) else x


def _contrast(name: str, base: Value = None, reference: Value = None) -> Value:
    """Spell a coding for C(), with its reference level if it has one."""
    level = reference if base is None else base
    return name if level is None else combine(name, level)


def is_na(x: Value) -> Value:
    """Mark the missing values of a column."""
    return Numeric(_column(x).missing().astype(np.float64), LOGICAL)


def _column(x: Value) -> Numeric | Factor:
    return x if isinstance(x, Factor) else as_numeric(x)


def _present(x: Value, freeze: Freeze) -> Marginal:
    """Return the values that a statistic is taken of."""
    if freeze.whole:
        return freeze.whole
    values = (
        as_numeric(x).values if is_column(x) else np.array([NUMBER.read(v) for v in as_list(x)])
    )
    values = values[~np.isnan(values)]
    if not len(values):
        raise DataError("There are no values to summarise.")
    return Marginal(values)


def _sd(x: Marginal, centre: float | None = None) -> float:
    shift = 0.0 if centre is None else x.mean - centre
    return math.sqrt((x.squares + x.size * shift**2) / max(x.size - 1, 1))


def _statistic(
    function: Callable[[Marginal], Any], is_location: bool = True
) -> Callable[..., Value]:
    def statistic(freeze: Freeze, x: Value, *, na_rm: Value = True) -> Value:
        value = freeze(lambda: float(function(_present(x, freeze))))
        unit = time_unit([x])
        return Numeric(np.array(value), unit) if is_location and unit.is_time else value

    return statistic


def _quantile(
    freeze: Freeze, x: Value, probs: Value = (0, 0.25, 0.5, 0.75, 1), na_rm: Value = True
) -> Value:
    shares = [NUMBER.read(share) for share in as_list(probs)]
    if not all(0 <= share <= 1 for share in shares):
        raise FormulaError("probs must be between 0 and 1.")
    values = freeze(lambda: tuple(np.quantile(_present(x, freeze).values, shares).tolist()))
    return values[0] if len(values) == 1 else values


def _range(freeze: Freeze, x: Value, *, na_rm: Value = True) -> Value:
    if not is_column(x):
        raise FormulaError("range() is R's: the ends of a column. For a sequence, write 1:5.")
    return _quantile(freeze, x, (0, 1))


def _scale(freeze: Freeze, x: Value, center: Value = True, scale: Value = True) -> Value:
    values = as_numeric(x).values
    if center is True:
        center = freeze(lambda: _present(x, freeze).mean)
    origin = time_unit([x]).read(center)
    centered = values - origin
    if scale is True:
        scale = freeze(lambda: _sd(_present(x, freeze), origin))
    if scale is not False and NUMBER.read(scale) == 0:
        raise DataError("The variable is constant, so it cannot be scaled.")
    return Numeric(centered if scale is False else centered / scale)


def _factor(
    freeze: Freeze,
    x: Value,
    levels: Value = None,
    labels: Value = None,
    ordered: Value = None,
    ref: Value = None,
) -> Factor:
    factor = as_factor(_column(x))
    if levels is not None or labels is not None:
        known = freeze(lambda: factor.levels) if levels is None else _distinct(levels)
        factor = with_levels(factor, known, "in training" if levels is None else "given")
    if labels is not None:
        names = combine(labels)
        if len(names) != len(factor.levels):
            raise FormulaError(f"labels must have {len(factor.levels)} values, one per level.")
        factor = replace(factor, levels=names).recode(_distinct(names))
    if ordered is not None:
        factor = replace(factor, ordered=bool(ordered))
    return factor if ref is None else _first(freeze, factor, ref, by_position=False)


def _distinct(levels: Value) -> tuple[Level, ...]:
    return tuple({level_name(level): level for level in combine(levels)}.values())


def _relevel(freeze: Freeze, x: Value, ref: Value) -> Factor:
    return _first(freeze, as_factor(_column(x)), ref, by_position=True)


def _first(freeze: Freeze, factor: Factor, ref: Value, by_position: bool) -> Factor:
    first = freeze(lambda: factor.levels[level_position(factor.levels, ref, by_position)])
    return factor.recode(
        _distinct((first,))
        + tuple(level for level in factor.levels if level_name(level) != level_name(first))
    )


def _cut(
    freeze: Freeze,
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: Value = False,
    right: Value = True,
    dig_lab: Value = 3,
) -> Value:
    column = as_numeric(x)
    options = (breaks, labels, include_lowest, right, dig_lab)
    seen = Numeric(freeze.whole.seen, column.unit) if freeze.whole else column
    return freeze(lambda: choose_intervals(seen, *options)).assign(column)


def _rowwise(function: Callable[..., Any]) -> Callable[[Value], Value]:
    return lambda x: elementwise(function, [x])


def ufunc(name: str) -> Callable[..., Value] | None:
    """Return numpy's row-by-row function of this name, if it has one for floats."""
    function = vars(np).get(name)
    if not isinstance(function, np.ufunc) or function.signature:
        return None
    if not {"d" * function.nin + "->d", "d" * function.nin + "->?"} & set(function.types):
        return None
    if function.nin == 1:
        return _rowwise(function)
    return lambda x1, x2: elementwise(function, [x1, x2])


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "I": lambda x: x,
    "c": combine,
    "seq": sequence,
    "log": _log,
    "round": _round,
    "ceiling": _rowwise(np.ceil),
    "is.finite": _rowwise(np.isfinite),
    "plogis": _rowwise(special.expit),
    "qlogis": _rowwise(special.logit),
    "pmin": partial(_extreme, np.minimum),
    "pmax": partial(_extreme, np.maximum),
    "clip": _clip,
    "ifelse": _ifelse,
    "where": _ifelse,
    "as.numeric": _rowwise(np.positive),
    "as.integer": _rowwise(np.trunc),
    "as.Date": _as_date,
    **CALENDAR,
    **{f"contr.{name}": partial(_contrast, name) for name in CONTRASTS},
    **{name.capitalize(): partial(_contrast, name) for name in CONTRASTS},
}

# These learn from the training rows, and so take a Freeze first.
LEARNING_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "mean": _statistic(lambda x: x.mean),
    "median": _statistic(lambda x: np.median(x.values)),
    "min": _statistic(lambda x: x.seen.min()),
    "max": _statistic(lambda x: x.seen.max()),
    "sd": _statistic(_sd, is_location=False),
    "var": _statistic(lambda x: np.square(_sd(x)), is_location=False),
    "quantile": _quantile,
    "range": _range,
    "scale": _scale,
    "cut": _cut,
    "relevel": _relevel,
    **dict.fromkeys(("factor", "as.factor", "C"), _factor),
    **dict.fromkeys(("ordered", "as.ordered"), partial(_factor, ordered=True)),
}
#: Those among them that only name or order the levels of their first argument.
FACTOR_MAKERS = ("factor", "as.factor", "C", "ordered", "as.ordered", "relevel")
