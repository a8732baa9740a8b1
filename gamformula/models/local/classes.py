"""A fitted local multinomial model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from gamformula.errors import collect_warnings
from gamformula.formula.data.frame import Frame
from gamformula.models.densities.classifier_fit import Classifier
from gamformula.models.densities.fit import DensitySummary
from gamformula.models.grids import contours
from gamformula.models.local.common import LocalResults
from gamformula.models.local.problem import LocalPlan
from gamformula.numerics.arrays import Floats
from gamformula.report.formats import format_number
from gamformula.report.plots import Where, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class LocalClassifier(LocalResults, Classifier):
    """What ``local_regression`` returns for ``family="multinomial"``."""

    _plan: LocalPlan

    def _posterior(self, frame: Frame) -> Floats:
        return self._local.smoother.model.likelihood.mean(self._local.eta(frame)[0])

    def _dispersion(self) -> tuple[float, float]:
        return 1.0, math.inf

    def _coefficient_labels(self, names: Sequence[str]) -> list[str]:
        return [f"{level}: {name}" for level in self._names[1:] for name in names]

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The probability of each class at the rows used."""
        return self.predict_proba()

    def summary(self) -> DensitySummary:
        """Return the settings, the degrees of freedom, the criteria and the confusion table.

        Examples
        --------
        >>> import gamformula as gf
        >>> rows = {"x": range(6), "y": list("aabbcc")}
        >>> fit = gf.kernel_smooth("y ~ x", rows, bandwidth=2, family="multinomial")
        >>> fit.summary().lines[0]
        'Local multinomial model: y ~ x'
        """
        figures: dict[str, Any] = {
            "Effective degrees of freedom": self.df,
            "LOOCV": self.loocv,
            "GCV": self.gcv,
        }
        lines = [f"{name}: {format_number(value)}" for name, value in figures.items()]
        tables = {"Confusion on the rows used (columns are observed)": self.confusion()}
        return self._summary(self._title, [self._settings, *lines], tables)

    def plot(self, *, ax: Where = None) -> Figure:
        """Draw the probabilities of the classes; for ``y ~ x | z``, the coefficients against z.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            One for each panel.

        Examples
        --------
        >>> import gamformula as gf
        >>> rows = {"x": range(6), "y": list("aabbcc")}
        >>> fit = gf.kernel_smooth("y ~ x", rows, bandwidth=2, family="multinomial")
        >>> fit.plot().axes[0].get_ylabel()
        'probability'
        """
        if self._reader.conditions:
            return self.plot_coefficients(ax=ax)
        if len(self._local.variables) == 1:
            return draw(self._probabilities(), ax)

        def surfaces(frame: Frame) -> dict[str, Floats]:
            pairs = zip(self._names, self._posterior(frame), strict=True)
            return {f"probability of {name}": shares for name, shares in pairs}

        with collect_warnings():  # of the blank corners
            return draw(contours(self._local.variables, self._frame, surfaces), ax)
