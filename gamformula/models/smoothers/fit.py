"""What the stand-alone smoothers share: predictions, residuals, a summary and a plot."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, cast

import numpy as np
import pandas as pd

from gamformula.errors import DataWarning, warn
from gamformula.families.base import Family
from gamformula.families.registry import get_family
from gamformula.formula.data.columns import Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.inference.distributions import critical_value
from gamformula.models.fit import FormulaFit
from gamformula.models.grids import contours, curve_grid
from gamformula.models.options import check_choice
from gamformula.models.prediction import Prediction, on_response_scale, prediction_frame
from gamformula.models.residuals import RESIDUALS, residuals_of
from gamformula.models.response import mean_label
from gamformula.numerics.arrays import Floats
from gamformula.report.formats import describe_rows, format_value, write_settings
from gamformula.report.panels import Curves, Line, Panel, Points
from gamformula.report.plots import Where, draw
from gamformula.report.tables import Report, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# With fewer residual degrees of freedom than this, the fit passes through every row.
INTERPOLATING = 1e-6
_GAUSSIAN = get_family("gaussian")

# A fit, with its standard errors and its limits as far as they were asked for.
Estimates: TypeAlias = tuple[Floats, Floats | None, tuple[Floats, Floats] | None]


@dataclass(frozen=True, eq=False, repr=False)
class SmootherFit(FormulaFit, ABC):
    """A fitted smoother of one response on numeric predictors.

    A kind of smoother is a subclass, declared as ``@dataclass(frozen=True, eq=False,
    repr=False)``. Its ``_link`` gets ``_frame`` itself for the training rows.
    """

    _usual_residuals: ClassVar[str] = "response"

    @abstractmethod
    def _link(self, frame: Frame, errors: bool) -> tuple[Floats, Floats | None]:
        """Return the smooth on the link scale and, if asked, its error at unit scale."""

    @abstractmethod
    def _leverages(self) -> Floats:
        """Return the diagonal of the smoother matrix."""

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """Return the settings that the summary and the repr show, by their argument names."""

    @abstractmethod
    def _statistics(self) -> dict[str, float]:
        """Return the figures that the summary shows, by their captions."""

    @property
    @abstractmethod
    def scale(self) -> float:
        """The estimated variance of a row of unit weight."""

    @property
    @abstractmethod
    def df_resid(self) -> float:
        """The degrees of freedom of ``scale``, which intervals use."""

    @property
    @abstractmethod
    def df(self) -> float:
        """The trace of the smoother matrix."""

    @property
    def edf(self) -> float:
        """The effective degrees of freedom: another name for ``df``."""
        return self.df

    @property
    def _family(self) -> Family:
        return _GAUSSIAN

    def _mean(self, eta: Floats) -> Floats:
        return eta

    def _evaluate(self, frame: Frame) -> Floats:
        return self._mean(self._link(frame, False)[0])

    @property
    def _response(self) -> Floats:
        return cast(Numeric, self._frame.response).values

    @property
    def _weights(self) -> Floats:
        return self._frame.weights

    @property
    def fittedvalues(self) -> pd.Series[float]:
        """The smooth at the rows used, on their index."""
        return pd.Series(self._evaluate(self._frame), self._frame.index, name="fit", copy=True)

    @property
    def hatvalues(self) -> pd.Series[float]:
        """The weight of each row's response in its own fitted value."""
        return pd.Series(self._leverages(), self._frame.index, name="hat", copy=True)

    def residuals(self, type: str | None = None) -> pd.Series[float]:
        """Return the residuals of the rows used.

        Parameters
        ----------
        type : {"deviance", "pearson", "working", "response"}
            As for a GAM. For least squares, the Pearson and deviance residuals are the response
            less the fit, times the square root of the prior weight. The default is "deviance" for
            a local regression, and "response" for loess and a smoothing spline, as in R.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.loess("y ~ x", {"x": range(9), "y": [1, 3, 2, 5, 4, 7, 9, 8, 12]}, span=1)
        >>> len(fit.residuals())
        9
        """
        type = self._usual_residuals if type is None else type
        check_choice("type", type, RESIDUALS)
        eta = self._link(self._frame, False)[0]
        found = residuals_of(
            type, self._family, self._response, eta, self._mean(eta), self._weights
        )
        return pd.Series(found, self._frame.index, name="residual")

    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        se_fit: bool = False,
        interval: str | None = None,
        level: float = 0.95,
    ) -> Prediction:
        """Evaluate the smooth.

        Parameters
        ----------
        newdata : table, optional
            By default, the rows that were used. A row with a missing input gives NaN.
        type : {"response", "link"}
            The mean, or the linear predictor. They differ only for a local likelihood.
        se_fit : bool
            Whether to add standard errors.
        interval : {None, "confidence", "prediction"}
            Limits for the mean, made on the link scale; or for a new row of unit weight.
        level : float
            The coverage of the interval.

        Returns
        -------
        Series or DataFrame
            The fit; or ``fit`` and ``se``, and with an interval ``lower`` and ``upper``.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.loess("y ~ x", {"x": range(9), "y": [1, 3, 2, 5, 4, 7, 9, 8, 12]}, span=1)
        >>> list(fit.predict({"x": [2.5, 6]}, interval="confidence"))
        ['fit', 'se', 'lower', 'upper']
        """
        check_choice("interval", interval, (None, "confidence", "prediction"))
        check_choice("type", type, ("response", "link"))
        if on_link := type == "link" and self._family.link.name != "identity":
            check_choice('With type="link", interval', interval, (None, "confidence"))
        frame = self._rows(newdata)
        eta, error = self._link(frame, se_fit or bool(interval))
        return self._prediction(frame, self._estimates(eta, error, interval, level, on_link))

    def _prediction(self, frame: Frame, estimates: Estimates) -> Prediction:
        return prediction_frame(frame, *estimates, training=frame is self._frame)

    def _estimates(
        self, eta: Floats, error: Floats | None, interval: str | None, level: float, on_link: bool
    ) -> Estimates:
        """Scale the ``error`` of eta, add limits, and map all to the mean unless ``on_link``."""
        family, fit = (_GAUSSIAN, eta) if on_link else (self._family, self._mean(eta))
        if error is None:
            return fit, None, None
        if interval == "prediction" and family.is_share:
            raise ValueError('A binomial outcome has no prediction interval. Use "confidence".')
        scale, df = self._dispersion()
        multiple = critical_value(level, df) if interval else None
        new_rows = (family.sizes(np.ones(1), scale), level) if interval == "prediction" else None
        se = error * math.sqrt(scale)
        return fit, *on_response_scale(family, eta, fit, se, multiple, new_rows)

    def _dispersion(self) -> tuple[float, float]:
        """Return the scale and its degrees of freedom, which are infinite if it is known.

        Less than one residual degree of freedom says next to nothing of the noise.
        """
        if self._family.known_scale:
            return 1.0, math.inf
        if self.df_resid < 1 - INTERPOLATING:
            warn(
                f"{self.formula} uses {self.df:.4g} degrees of freedom on {self.nobs} rows, which "
                f"leaves {round(self.df_resid, 4) + 0:g} to estimate the noise, and 1 is "
                "needed. So standard errors, intervals and tests are NaN. Use a smoother fit, or "
                "more rows.",
                DataWarning,
            )
            return math.nan, 1.0
        return self.scale, self.df_resid

    def summary(self) -> SmootherSummary:
        """Return the settings, the statistics and the quartiles of the residuals.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.loess("y ~ x", {"x": range(9), "y": [1, 3, 2, 5, 4, 7, 9, 8, 12]}, span=1)
        >>> fit.summary().settings["degree"]
        2
        """
        quartiles = np.quantile(self.residuals("pearson").to_numpy(), [0, 0.25, 0.5, 0.75, 1])
        return SmootherSummary(
            f"{type(self).__name__}: {self.formula}",
            self.nobs,
            dict(self._frame.dropped),
            self._settings(),
            pd.Series(self._statistics()),
            pd.Series(quartiles, ["Min", "1Q", "Median", "3Q", "Max"]),
            self._residual_title(),
        )

    def _residual_title(self) -> str:
        return "Weighted residuals" if (self._frame.weights != 1).any() else "Residuals"

    def __repr__(self) -> str:
        settings = write_settings(self._settings())
        return f"<{type(self).__name__} {self.formula}: {self.nobs} rows, {settings}>"

    def plot(
        self, *, interval: str | None = "confidence", level: float = 0.95, ax: Where = None
    ) -> Figure:
        """Draw the smooth with the data, and return the figure.

        One predictor gives a curve with a band, and two give contours. More give contours for each
        pair, with the other predictors at their medians.

        Parameters
        ----------
        interval : {"confidence", "prediction", None}
            The band around a curve.
        level : float
            Its pointwise coverage.
        ax : Axes or sequence of Axes, optional
            One for each panel.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.loess("y ~ x", {"x": range(9), "y": [1, 3, 2, 5, 4, 7, 9, 8, 12]}, span=1)
        >>> fit.plot().axes[0].get_ylabel()
        'y'
        """
        check_choice("interval", interval, (None, "confidence", "prediction"))
        variables = self._reader.variables
        if len(variables) == 1:
            return draw(self._curve(variables[0], interval, level), ax)
        label = mean_label(self._reader)
        return draw(contours(variables, self._frame, lambda at: {label: self._evaluate(at)}), ax)

    def _curve(self, variable: Variable, interval: str | None, level: float) -> Panel:
        x = self._frame.numbers(variable.label)
        grid = curve_grid(x)
        frame = Frame.of({variable.label: Numeric(grid, variable.unit)})
        fit, _, band = self._estimates(*self._link(frame, bool(interval)), interval, level, False)
        show = variable.unit.show
        line = Line(show(grid), fit, *(band or (None, None)))
        points = Points(show(x), self._response)
        return Curves(variable.label, mean_label(self._reader), (line,), points)


@dataclass(frozen=True, eq=False, repr=False)
class SmootherSummary(Report):
    """The summary of a stand-alone smoother.

    Attributes
    ----------
    nobs, dropped
        The number of rows used, and of those left out for each cause.
    settings
        The arguments that shaped the fit.
    statistics
        Its degrees of freedom and its error, unrounded.
    residuals
        The extremes and quartiles of the Pearson residuals.
    """

    title: str
    nobs: int
    dropped: dict[str, int]
    settings: dict[str, Any]
    statistics: pd.Series[float]
    residuals: pd.Series[float]
    residual_title: str

    def blocks(self) -> list[str | Table]:
        rows = describe_rows(self.nobs, self.dropped)
        title = f"{self.residual_title}:"
        names = tuple(self.residuals.index)
        return [
            f"{self.title}\n{write_settings(self.settings)}\n{rows}",
            Table(self.residuals.to_frame().T, title, shared=names, index=False),
            "\n".join(f"{name}: {format_value(value)}" for name, value in self.statistics.items()),
        ]
