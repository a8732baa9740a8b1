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
from gamformula.models.additive.fit import GAM, gam, load
from gamformula.models.anova import anova
from gamformula.models.densities.classifiers import kde_classifier, mixture_classifier, naive_bayes
from gamformula.models.densities.kde import kde
from gamformula.models.densities.mixture import gaussian_mixture
from gamformula.models.local.coplot import coplot
from gamformula.models.local.regression import kernel_smooth, local_regression
from gamformula.models.selection.stepwise import step
from gamformula.models.selection.tuning import tune
from gamformula.models.selection.validation import cross_validate
from gamformula.models.smoothers.loess import loess
from gamformula.models.smoothers.spline import smooth_spline

__all__ = [
    "GAM",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "ExtrapolationWarning",
    "FormulaError",
    "GAMWarning",
    "RankWarning",
    "SeparationWarning",
    "anova",
    "coplot",
    "cross_validate",
    "datasets",
    "gam",
    "gaussian_mixture",
    "kde",
    "kde_classifier",
    "kernel_smooth",
    "load",
    "local_regression",
    "loess",
    "mixture_classifier",
    "naive_bayes",
    "smooth_spline",
    "step",
    "tune",
]
