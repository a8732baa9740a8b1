"""Generalized additive models and kernel methods from R formulas."""

from gamformula import datasets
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
from gamformula.models.loess import loess

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "ExtrapolationWarning",
    "FormulaError",
    "GAMWarning",
    "RankWarning",
    "SeparationWarning",
    "datasets",
    "loess",
]
