"""Check the options that models take, and word their refusals alike."""

import datetime
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gamformula.formula.data.columns import Unit
from gamformula.formula.syntax.blame import listing
from gamformula.numerics.kernels import KERNELS, Kernel


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse an option that is not among its ``choices``."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def is_number(value: object) -> bool:
    """Tell whether an option is a real number, which True and False are not."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def real_number(name: str, value: Any, accepts: Callable[[float], bool], wanted: str) -> float:
    """Return an option as a float, or refuse it. ``wanted`` says in words what it ``accepts``."""
    if is_number(value) and accepts(value):
        return float(value)
    raise ValueError(f"{name} must be {wanted}, not {value!r}.")


def in_unit(name: str, value: Any, unit: Unit) -> float:
    """Return a number as it is, and a date or a duration, perhaps written as text, in days."""
    if isinstance(value, datetime.timedelta | np.timedelta64):
        if unit.kind == "duration":
            return float(pd.Timedelta(value) / pd.Timedelta(days=1))
    elif is_number(value):
        return float(value)
    elif isinstance(value, str | datetime.date | np.datetime64) and unit.is_time:
        return unit.read(str(value))
    raise ValueError(f"{name} must be given in {unit.description}, not as {value!r}.")


def read_kernel(name: str) -> Kernel:
    """Return the kernel of this name, in any letter case."""
    check_choice("kernel", key := str(name).lower(), tuple(KERNELS))
    return KERNELS[key]


def whole_number(name: str, value: object, least: int, most: int) -> int:
    """Return an option as an int, or refuse it."""
    if isinstance(value, numbers.Integral) and least <= int(value) <= most:
        return int(value)
    raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def by_label(name: str, values: Mapping[Any, Any], labels: Sequence[str]) -> dict[str, Any]:
    """Key an option by the labels that it names, ignoring spaces, and refuse other keys."""
    known = {label.replace(" ", "").strip("`"): label for label in labels}
    keyed = {key: known.get(str(key).replace(" ", "").strip("`")) for key in values}
    if unknown := [key for key, label in keyed.items() if label is None]:
        raise ValueError(f"{name} names {listing(unknown)}, but can name only {listing(labels)}.")
    return {str(label): values[key] for key, label in keyed.items()}
