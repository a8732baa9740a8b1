"""What ``by=`` does to any smoother: a copy for each level, or a product with a number."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gamformula.formula import writing
from gamformula.formula.data.columns import Column, Factor, Numeric, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.symbols import Expression
from gamformula.terms.base import Term
from gamformula.terms.call import Call
from gamformula.terms.parametric.categorical import Categorical
from gamformula.terms.parametric.linear import Linear

#: With more levels than this, the parametric columns are sparse.
MOST_DENSE_LEVELS = 16


def unit_of(by: Variable | None) -> float:
    """Return the unit in which bases take a numeric ``by``, so that no penalty overflows."""
    is_number = by is not None and not by.is_factor
    return float(2.0 ** np.frexp(np.abs(by.range).max())[1]) if by and is_number else 1.0


def scales(by: Variable | None, unit: float, frame: Frame) -> list[Any]:
    """Return what multiplies each copy: nothing, a number, or a level's indicator."""
    if by is None:
        return [None]
    if by.is_factor:
        codes = frame.codes(by.label)
        return [codes == code for code in range(len(by.levels))]
    return [frame.numbers(by.label) / unit]


def copy_names(label: str, by: Variable | None) -> list[str]:
    """Name each copy."""
    return [f"{label} {level_name(level)}" for level in (by.levels if by else ())] or [label]


def column_names(label: str, by: Variable, polynomials: list[str]) -> tuple[str, ...]:
    """Name each copy's constant, and then each copy's polynomials.

    The first level's constant comes last, so that it is the one to give way to an intercept.
    """
    copies = [f"{by.label}{level_name(level)}" for level in by.levels] or [by.label]
    slopes = [f"{copy}:{name}" for copy in copies for name in polynomials]
    return tuple(f"{label}.{name}" for name in copies[1:] + copies[:1] + slopes)


def codes_and_scale(by: Variable, frame: Frame) -> tuple[Any, Any]:
    """Return which copy each row uses, and what multiplies its parametric columns."""
    if by.is_factor:
        return frame.codes(by.label), np.ones(frame.size)
    return np.zeros(frame.size, dtype=np.intp), frame.numbers(by.label)


def cells(by: Variable | None, frame: Frame) -> list[Factor]:
    """Return the factor in whose every level there is a free constant, if there is one."""
    return [Factor(frame.codes(by.label), by.levels)] if by and by.is_factor else []


def main_effect(by: Variable) -> Term:
    """Return ``by`` alone, as a term."""
    if by.is_factor:
        return Categorical(by.label, (by,), by.levels, "none", None)
    return Linear(by.label, (by,))


def written(
    by: Variable | None, copy: Callable[[int, dict[str, Column]], Expression]
) -> Expression:
    """Join the written copies. ``copy`` writes one, given its position and a value of ``by``."""
    if by is None:
        return copy(0, {})
    if not by.is_factor:
        return writing.written(by) * copy(0, {by.label: Numeric(np.ones(1))})
    codes = range(len(by.levels))
    return writing.by_level(
        by, [copy(at, {by.label: Factor(np.array([at]), by.levels)}) for at in codes]
    )


def has_baseline(call: Call, frame: Frame) -> bool:
    """Tell whether another term is the smoother of an ordered ``by``'s first level, as in mgcv."""
    by = call.by and frame[call.by.label]
    own = {variable.label for variable in call.variables}
    is_shared = any(
        other.is_smooth and set(other.labels) == own and not other.by for other in call.neighbors
    )
    return isinstance(by, Factor) and by.ordered and len(by.levels) > 1 and is_shared
