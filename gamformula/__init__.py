"""Generalized additive models and kernel methods from R formulas."""

from gamformula.errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    ExtrapolationWarning,
    FormulaError,
    GAMWarning,
    RankWarning,
    SeparationWarning,
)

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "ExtrapolationWarning",
    "FormulaError",
    "GAMWarning",
    "RankWarning",
    "SeparationWarning",
]
