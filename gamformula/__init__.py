"""Generalized additive models and kernel methods from R formulas."""

import importlib
from typing import TYPE_CHECKING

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
from gamformula.models.additive.fit import GAM, gam
from gamformula.models.loading import load

__version__ = "0.2.0"

# Each of these is imported from its module under ``models`` when it is first used.
_HOMES = {
    "anova": "anova",
    "compare": "comparison",
    "kde_classifier": "densities.classifiers",
    "mixture_classifier": "densities.classifiers",
    "naive_bayes": "densities.classifiers",
    "kde": "densities.kde",
    "gaussian_mixture": "densities.mixture",
    "coplot": "local.coplot",
    "kernel_smooth": "local.regression",
    "local_regression": "local.regression",
    "step": "selection.stepwise",
    "tune": "selection.tuning",
    "cross_validate": "selection.validation",
    "loess": "smoothers.loess",
    "smooth_spline": "smoothers.spline",
}

if TYPE_CHECKING:
    from gamformula.models.anova import anova
    from gamformula.models.comparison import compare
    from gamformula.models.densities.classifiers import (
        kde_classifier,
        mixture_classifier,
        naive_bayes,
    )
    from gamformula.models.densities.kde import kde
    from gamformula.models.densities.mixture import gaussian_mixture
    from gamformula.models.local.coplot import coplot
    from gamformula.models.local.regression import kernel_smooth, local_regression
    from gamformula.models.selection.stepwise import step
    from gamformula.models.selection.tuning import tune
    from gamformula.models.selection.validation import cross_validate
    from gamformula.models.smoothers.loess import loess
    from gamformula.models.smoothers.spline import smooth_spline
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.models.{_HOMES[name]}")
        return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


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
    "compare",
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
