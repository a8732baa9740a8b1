"""Loess as a model of its own, and the comparison of its fits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, RankWarning, warn
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.reader import Reader
from gamformula.formula.syntax.blame import Blame
from gamformula.formula.training import read_variables
from gamformula.inference.distributions import ratio, upper_tail
from gamformula.models.options import check_choice, real_number
from gamformula.models.smoothers.fit import INTERPOLATING, SmootherFit
from gamformula.models.threads import on_one_thread
from gamformula.numerics.arrays import Floats
from gamformula.numerics.loess.robust import pseudo_residuals, robust_smooth
from gamformula.numerics.loess.surface import (
    DirectSurface,
    InterpolatedSurface,
    LoessRows,
    LoessSurface,
    Smooth,
)
from gamformula.numerics.loess.vertices import MAX_PREDICTORS, MAX_SPAN

SURFACES: dict[str, type[LoessSurface]] = {
    "interpolate": InterpolatedSurface,
    "direct": DirectSurface,
}


@on_one_thread
def loess(
    formula: str,
    data: Any,
    span: float = 0.75,
    degree: int = 2,
    *,
    family: str = "gaussian",
    surface: str = "interpolate",
    normalize: bool = True,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
) -> "Loess":
    """Fit local polynomials with tricube weights, as R's ``loess`` does.

    Parameters
    ----------
    formula : str
        A response and up to six numeric predictors, as in ``"y ~ x + log(z)"``. They make one
        surface; for a sum of curves, use ``lo()`` terms in ``gam``.
    data : table
    span : float
        The share of the rows in each window. Above 1, windows grow wider than the data.
    degree : {0, 1, 2}
        The degree of the local polynomials.
    family : {"gaussian", "symmetric"}
        Least squares; or three further fits that give outlying responses less weight.
    surface : {"interpolate", "direct"}
        Whether to fit at the vertices of a tree and interpolate, or at every point.
    normalize : bool
        Whether to divide several predictors by their trimmed standard deviations. Use False where
        they share a unit, as map coordinates do.
    weights : str or array, optional
        Prior weights, inversely proportional to the rows' variances.
    subset, missing, functions, variables
        As in ``gam``.

    Returns
    -------
    Loess

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(0, 6, 200)
    >>> fit = loess("y ~ x", {"x": x, "y": np.sin(x)}, span=0.3)
    >>> fit.predict({"x": [np.pi / 2]}).round(2).tolist()
    [1.0]
    """
    span = real_number("span", span, lambda s: 0 < s <= MAX_SPAN, "a positive number, such as 0.75")
    check_choice("degree", degree, (0, 1, 2))
    check_choice("family", family, ("gaussian", "symmetric"))
    check_choice("surface", surface, tuple(SURFACES))
    check_choice("normalize", normalize, (True, False))
    reader, frame = read_variables(
        formula,
        data,
        weights=weights,
        subset=subset,
        missing=missing,
        functions=functions,
        variables=variables,
    )
    labels = [variable.label for variable in reader.predictors]
    with Blame(formula, 0, len(formula), " + ".join(labels)):
        if len(labels) > MAX_PREDICTORS:
            raise FormulaError(
                f"loess takes at most {MAX_PREDICTORS} predictors, but there are {len(labels)}. "
                "Use gam() with a lo() term for each."
            )
        fit = Loess(reader, frame, span, int(degree), family, surface, bool(normalize))
        smooth = fit._fitted[0]
    if smooth.singular:
        warn(
            f"Some windows do not determine a polynomial of degree {degree} in "
            f"{', '.join(labels)}: they hold too few distinct values, or a far outlier. The "
            "solution of least norm is used there. Try a larger span or a lower degree.",
            RankWarning,
        )
    return fit


def _predictors(reader: Reader, frame: Frame) -> Floats:
    return np.array([frame.numbers(variable.label) for variable in reader.predictors])


@dataclass(frozen=True, eq=False, repr=False)
class Loess(SmootherFit):
    """A fit made by ``loess``. Its statistics are exact, and are computed when first asked for.

    Attributes
    ----------
    span, degree, family
        As they were given.
    """

    span: float
    degree: int
    family: str
    _surface_name: str
    _normalize: bool

    @cached_property
    def _surface(self) -> LoessSurface:
        labels = [variable.label for variable in self._reader.predictors]
        x, weights = _predictors(self._reader, self._frame), self._frame.weights
        rows = LoessRows.of(x, labels, weights, self.span, self.degree, self._normalize)
        return SURFACES[self._surface_name](rows)

    @cached_property
    def _level(self) -> float:
        """What is taken from y first, since a singular window does not reproduce a constant."""
        return float(self._response.mean())

    @cached_property
    def _fitted(self) -> tuple[Smooth, Floats | None]:
        """The smooth of y less its level, and the robustness weights if there are any."""
        y = self._response - self._level
        if self.family == "symmetric":
            return robust_smooth(self._surface, y)
        return self._surface.smooth(y), None

    @property
    def enp(self) -> float:
        """The equivalent number of parameters: tr SS', for the smoother matrix S."""
        return self._surface.enp

    @property
    def df(self) -> float:
        """The trace of S."""
        return float(self._surface.leverages.sum())

    @property
    def df_resid(self) -> float:
        """The degrees of freedom of ``scale``: (tr R)^2 / tr R^2, for R = (I - S)(I - S)'."""
        delta1 = self._surface.delta1
        return delta1**2 / self._surface.delta2 if delta1 > INTERPOLATING else 0.0

    @cached_property
    def rss(self) -> float:
        """The weighted residual sum of squares; of the pseudovalues, for a symmetric fit."""
        y, (smooth, robustness) = self._response - self._level, self._fitted
        if robustness is None:
            return float(self._frame.weights @ (y - smooth.fitted) ** 2)
        residuals = pseudo_residuals(self._surface, y, smooth.fitted, robustness)
        return float(self._frame.weights @ residuals**2)

    @property
    def scale(self) -> float:
        """The estimated variance of a row of unit weight, rss / tr R; NaN if tr R is zero."""
        delta1 = self._surface.delta1
        return self.rss / delta1 if delta1 > INTERPOLATING else math.nan

    @property
    def robustness_weights(self) -> "pd.Series[float]":
        """The factor, from 0 to 1, by which the last fit multiplied each row's prior weight."""
        robustness = self._fitted[1]
        values = np.ones(self.nobs) if robustness is None else robustness.round(15)
        return pd.Series(values, self._frame.index, name="robustness")

    def _points(self, frame: Frame) -> Floats:
        return self._surface.rows.scaling(_predictors(self._reader, frame))

    def _link(self, frame: Frame, errors: bool) -> tuple[Floats, Floats | None]:
        smooth = self._fitted[0]
        values = smooth.fitted if frame is self._frame else smooth.at(self._points(frame))
        variance = self._surface.variance(self._points(frame)) if errors else None
        return self._level + values, None if variance is None else np.sqrt(variance.clip(0.0))

    def _leverages(self) -> Floats:
        return self._surface.leverages

    def _settings(self) -> dict[str, Any]:
        several = {"normalize": self._normalize} if len(self._reader.predictors) > 1 else {}
        settings = {"span": self.span, "degree": self.degree, "family": self.family}
        return settings | {"surface": self._surface_name} | several

    def _statistics(self) -> dict[str, float]:
        error = (
            "Residual standard error" if self.family == "gaussian" else "Residual scale estimate"
        )
        return {
            "Equivalent number of parameters": self.enp,
            "Trace of smoother matrix": self.df,
            error: math.sqrt(self.scale),
            "Residual degrees of freedom": self.df_resid,
        }


def compare_loess(fits: Sequence[Loess]) -> pd.DataFrame:
    """Test each loess fit against the one before it. All must be of the same rows and response.

    With d1 = tr R and d2 = tr R^2 for each fit, F is the change in RSS per change in d1, over the
    scale of the most flexible fit. It is referred to F on (change in d1)^2 / (change in d2) and
    that fit's ``df_resid`` degrees of freedom.
    """
    largest = max(fits, key=lambda fit: fit.enp)
    measures = np.array([[fit.rss, fit._surface.delta1, fit._surface.delta2] for fit in fits])
    rss, delta1, delta2 = np.abs(np.diff(measures, axis=0, prepend=np.nan)).T
    delta1[delta1 <= INTERPOLATING] = np.nan
    df, statistic = ratio(delta1**2, delta2), ratio(rss, delta1 * largest._dispersion()[0])
    columns = {
        "ENP": [fit.enp for fit in fits],
        "Resid. Df": [fit.df_resid for fit in fits],
        "RSS": measures[:, 0],
        "Df": df,
        "F": statistic,
        "Pr(>F)": upper_tail(statistic * df, df, largest.df_resid),
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(fits) + 1))
