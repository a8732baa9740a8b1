"""Tail areas and quantiles, where an infinite residual df stands for a known scale."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gamformula.numerics.arrays import Floats


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """Divide quietly: an exact fit gives infinite statistics, and an empty test NaN."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.asarray(np.divide(numerator, denominator), dtype=float)


def upper_tail(chi_square: ArrayLike, df: ArrayLike, residual_df: Any) -> Floats:
    """Return the p-value of a scaled sum of squares: by F, or at a known scale chi-square."""
    statistic, df = np.maximum(chi_square, 0.0), np.where(np.greater(df, 1e-4), df, np.nan)
    if np.all(residual_df == np.inf):
        return np.asarray(special.chdtrc(df, statistic))
    return np.asarray(special.fdtrc(df, _usable(residual_df), statistic / df))


def boundary_tail(chi_square: float, df: float) -> float:
    """Return the p-value of a likelihood ratio with one of its ``df`` parameters on a boundary."""
    if chi_square < 1e-6:
        return 1.0
    return float(np.nansum(upper_tail(chi_square, [df - 1, df], np.inf)) / 2 + 0 * chi_square)


def _usable(df: Any) -> Floats:
    return np.where(df > 0, np.minimum(df, 1e10), np.nan)


def critical_value(level: float, residual_df: Any) -> Any:
    """Return the t or normal multiple of a standard error that gives a two-sided interval."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    if np.all(residual_df == np.inf):
        return float(special.ndtri((1 + level) / 2))
    return special.stdtrit(_usable(residual_df), (1 + level) / 2)
