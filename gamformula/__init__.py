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
from gamformula.models.classifiers import kde_classifier, mixture_classifier, naive_bayes
from gamformula.models.kde import kde
from gamformula.models.loess import loess
from gamformula.models.mixture import gaussian_mixture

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
    "gaussian_mixture",
    "kde",
    "kde_classifier",
    "loess",
    "mixture_classifier",
    "naive_bayes",
]
