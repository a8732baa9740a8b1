"""What a formula may use from outside the data: the caller's variables and functions."""

import datetime
import numbers
from collections import ChainMap
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gamformula.errors import calling_frame
from gamformula.formula.expressions.operations import MAX_LIST, Value
from gamformula.numerics.marginal import Marginal

Functions: TypeAlias = Mapping[str, Callable[..., Any]]

_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


class Caller:
    """The names that are not columns: ``variables`` first, then those of the calling frame.

    ``used`` collects a frozen copy of each variable that was read. ``marginals`` stand in for the
    expressions whose statistics must be those of more rows than are at hand.
    """

    def __init__(self, variables: Mapping[str, Any] | None, functions: Functions | None) -> None:
        if functions is not None and not (
            isinstance(functions, Mapping) and all(map(callable, functions.values()))
        ):
            raise ValueError('functions must map names to functions, such as {"f": f}.')
        self.variables = dict(variables or {})
        self.functions = dict(functions or {})
        self.used: dict[str, Value] = {}
        self.marginals: dict[str, Marginal] = {}

    @cached_property
    def visible(self) -> Mapping[str, Any]:
        """All variables that the formula can see."""
        frame = calling_frame()[0]
        scopes = [self.variables, frame.f_locals]
        while frame.f_back and frame.f_code.co_name in _COMPREHENSIONS:
            frame = frame.f_back
            scopes.append(frame.f_locals)
        return ChainMap(*scopes, frame.f_globals)

    def has(self, name: str) -> bool:
        """Whether ``name`` is a usable variable. If it is, it is now in ``used``."""
        if name not in self.used and name in self.visible:
            try:
                self.used[name] = _plain(self.visible[name])
            except (TypeError, OverflowError):
                return False
        return name in self.used


def _plain(value: object) -> Value:
    """Copy a single value or a short list as plain data, and raise TypeError for all else."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index):
        if len(value) > MAX_LIST:
            raise TypeError
        return tuple(_scalar(item) for item in value)
    return None if value is None else _scalar(value)


def _scalar(value: object) -> bool | int | float | str:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, datetime.date | np.datetime64):
        return str(pd.Timestamp(value))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    if isinstance(value, numbers.Integral) and abs(int(value)) <= 2**53:
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return float(value)
    if isinstance(value, str):
        return str(value)
    raise TypeError
