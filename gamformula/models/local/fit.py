"""A fitted local regression: predictions, derivatives, equivalent kernels and forecasts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from gamformula.errors import DataError, DataWarning, collect_warnings, warn
from gamformula.families.base import Family
from gamformula.families.registry import get_family
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.inference.distributions import critical_value
from gamformula.models.densities.fit import points_of
from gamformula.models.local.common import LocalResults
from gamformula.models.local.forecast import Autoregression
from gamformula.models.local.problem import LocalPlan
from gamformula.models.options import by_label, check_choice, whole_number
from gamformula.models.prediction import Prediction
from gamformula.models.smoothers.fit import INTERPOLATING, SmootherFit
from gamformula.numerics.arrays import Floats
from gamformula.numerics.local.polynomials import monomial_factors
from gamformula.report.panels import Curves, Panel, Points
from gamformula.report.plots import Where, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_KERNEL_WEIGHTS = 50_000_000


@dataclass(frozen=True, eq=False, repr=False)
class LocalRegression(LocalResults, SmootherFit):
    """A fit made by ``local_regression`` or ``kernel_smooth``."""

    _plan: LocalPlan
    _options: dict[str, Any]
    _history: pd.DataFrame | None

    _usual_residuals = "deviance"

    @property
    def family(self) -> str:
        """The name of the family."""
        return self._family.name

    @cached_property
    def _family(self) -> Family:
        return get_family(self._plan.family, self._plan.link)

    @property
    def _weights(self) -> Floats:
        return self._local.smoother.weights

    @property
    def _response(self) -> Floats:
        return np.asarray(self._local.smoother.y[0])

    @cached_property
    def enp(self) -> float:
        """The sum of the fitted values' variances, each over its row's: tr SS' at equal weights."""
        eta, variances = self._local.eta(self._frame, variances=True)
        smoother = self._local.smoother
        information = smoother.model.likelihood.derivatives(eta, smoother.weights, smoother.y)[1]
        return float(np.nansum(information[0] * variances))

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom, n - 2 df + enp."""
        return max(self.nobs - 2 * self.df + self.enp, 0.0)

    @property
    def deviance(self) -> float:
        """The deviance of the fitted values; for least squares, the weighted sum of squares."""
        return self._family.deviance(self._response, self._evaluate(self._frame), self._weights)

    @cached_property
    def scale(self) -> float:
        """Pearson's statistic over ``df_resid``; 1 for the binomial and Poisson families."""
        if self._family.known_scale:
            return 1.0
        if self.df_resid > INTERPOLATING:
            return float((self.residuals("pearson") ** 2).sum()) / self.df_resid
        return math.nan

    def _dispersion(self) -> tuple[float, float]:
        return SmootherFit._dispersion(self)

    def _coefficient_labels(self, names: Sequence[str]) -> list[str]:
        return list(names)

    def _mean(self, eta: Floats) -> Floats:
        if self._family.is_least_squares:
            return eta
        mean = self._local.smoother.model.likelihood.mean(eta)
        mean = np.where(eta < self._family.link.lowest, np.nan, mean)
        if count := np.count_nonzero(np.isnan(mean)):
            warn(
                f"At {count} of {len(mean)} points the local polynomial gives no possible mean "
                f"under the {self._family.link.name} link, so the fit is NaN there. Use another "
                "link, or a lower degree.",
                DataWarning,
            )
        return mean

    def _link(self, frame: Frame, errors: bool) -> tuple[Floats, Floats | None]:
        eta, variances = self._local.eta(frame, errors)
        return eta[0], np.sqrt(variances) if errors else None

    def _leverages(self) -> Floats:
        return self._local.assessment.leverages

    def _settings(self) -> dict[str, Any]:
        return dict(self._options)

    def _statistics(self) -> dict[str, float]:
        fit = {"Deviance": self.deviance, "Scale": self.scale}
        if self._family.is_least_squares:
            fit = {"Residual standard error": math.sqrt(self.scale)}
        return {
            "Effective degrees of freedom": self.df,
            "Residual degrees of freedom": self.df_resid,
            **fit,
            "LOOCV": self.loocv,
            "GCV": self.gcv,
        }

    def _residual_title(self) -> str:
        return super()._residual_title() if self._family.is_additive else "Pearson residuals"

    def derivative(
        self,
        newdata: Any = None,
        order: int = 1,
        *,
        along: str | None = None,
        se_fit: bool = False,
        interval: str | None = None,
        level: float = 0.95,
    ) -> Prediction:
        """Return a derivative of each local polynomial, on the link scale; for dates, per day.

        Parameters
        ----------
        newdata, se_fit, level
            As in ``predict``.
        order : int
            Up to the degree. A degree one above the order has the least bias at the boundary.
        along : str, optional
            The predictor to differentiate by, if there are several.
        interval : {None, "confidence"}

        Examples
        --------
        >>> import gamformula as gf
        >>> rows = {"x": range(9), "y": [x * x for x in range(9)]}
        >>> fit = gf.local_regression("y ~ x", rows, bandwidth=4, degree=2)
        >>> fit.derivative({"x": [3]}).round(6).tolist()
        [6.0]
        """
        check_choice("interval", interval, (None, "confidence"))
        if self._reader.conditions:
            raise ValueError("The slopes of a varying-coefficient model are its coefficients().")
        if whole_number("order", order, 1, 3) > self.degree:
            raise ValueError(
                f"A derivative of order {order} needs degree={order} or more, but this fit has "
                f"degree {self.degree}."
            )
        labels = [variable.label for variable in self._local.variables]
        if along is None and len(labels) > 1:
            raise ValueError(f"Say which predictor to differentiate by: along= one of {labels}.")
        (label,) = by_label("along", {along or labels[0]: None}, labels)
        term = monomial_factors(len(labels), self.degree).index((labels.index(label),) * order)
        frame = self._read_targets(newdata)
        with_errors = se_fit or bool(interval)
        _, values, errors = self._local.coefficients(frame, True, with_errors)
        fit, error = (math.factorial(order) * each[:, 0, term] for each in (values, errors))
        found = self._estimates(fit, error if with_errors else None, interval, level, True)
        return self._prediction(frame, found)

    def equivalent_kernel(self, newdata: Any = None) -> pd.DataFrame:
        """Return the weight of each response (columns) in the fit at each new row (rows).

        For least squares the fit is this matrix times the response. For other families it
        weights the working response, and gives the linear predictor.

        Parameters
        ----------
        newdata : table, optional
            By default the rows that were used, which gives the smoother matrix.

        Examples
        --------
        >>> import gamformula as gf
        >>> rows = {"x": [0, 1, 2, 9], "y": [1, 3, 2, 5]}
        >>> fit = gf.kernel_smooth("y ~ x", rows, "uniform", neighbors=2)
        >>> fit.equivalent_kernel({"x": [0.4]})
             0    1    2    3
        0  0.5  0.5  0.0  0.0
        """
        return pd.DataFrame(*self._at_rows(newdata, self._row_weights), self._frame.index)

    def _row_weights(self, frame: Frame) -> Floats:
        if frame.size * self.nobs > MAX_KERNEL_WEIGHTS:
            raise DataError(
                f"The equivalent kernels of {frame.size:,} points on {self.nobs:,} rows are beyond "
                f"the limit of {MAX_KERNEL_WEIGHTS:,} weights. Ask for fewer points."
            )
        local = self._local
        covariates = np.concatenate([np.ones((1, frame.size)), local.covariates(frame)]).T
        weights, flags = local.smoother.row_weights(local.points(frame), covariates, local.width)
        local.report(flags)
        return weights

    def plot_equivalent_kernel(self, newdata: Any = None, *, ax: Where = None) -> Figure:
        """Draw each row's weight in the fit at some points, against each predictor.

        Parameters
        ----------
        newdata : table, optional
            Up to 12 points. By default, the rows at the ends and the middle of the first predictor.
        ax : Axes or sequence of Axes, optional
            One for each panel.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.local_regression("wage ~ age", gf.datasets.wages(), bandwidth=10)
        >>> [axes.get_title() for axes in fit.plot_equivalent_kernel({"age": [20, 50]}).axes]
        ['age = 20', 'age = 50']
        """
        variables, rows = self._local.variables, self._frame
        if newdata is None:
            frame = rows.take(np.argsort(rows.numbers(variables[0].label))[[0, rows.size // 2, -1]])
        elif not 0 < (frame := self._reader.read(newdata)).size <= 12:
            raise DataError(f"Pass from 1 to 12 complete rows to draw, not {frame.size}.")
        panels = []
        for weights, point in zip(
            self._row_weights(frame), points_of(frame, variables).T, strict=True
        ):
            pairs = list(zip(variables, point, strict=True))
            title = ", ".join(f"{each.label} = {each.unit.format(at, 4)}" for each, at in pairs)
            for each, at in pairs:
                points = Points(each.unit.show(rows.numbers(each.label)), weights)
                marks: dict[str, Any] = {
                    "horizontal": (0.0,),
                    "vertical": tuple(each.unit.show(at[None])),
                }
                panels.append(Curves(each.label, "weight", (), points, title=title, **marks))
        return draw(panels, ax)

    def forecast(
        self,
        steps: int = 1,
        newdata: Any = None,
        *,
        interval: str | None = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> Prediction:
        """Continue the series beyond the last row of the data, feeding each forecast to the next.

        Parameters
        ----------
        steps : int
            How many rows ahead to go. The result is indexed by the step, from 1.
        newdata : table, optional
            The coming values of the formula's other columns, one row for each step.
        interval : {None, "prediction"}
            Whether to add the spread and the quantiles of 1,000 simulated paths. These allow for
            the noise of the series, but not for the error of the fit.
        level : float
            The coverage of the interval.
        seed : int
            Seeds the paths.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.local_regression("y ~ lag(y, 1)", {"y": [1, 2, 3] * 5}, bandwidth=3, degree=2)
        >>> fit.forecast(4).round(6).tolist()
        [1.0, 2.0, 3.0, 1.0]
        """
        check_choice("interval", interval, (None, "prediction"))
        critical_value(level, math.inf)  # which refuses a bad level
        steps = whole_number("steps", steps, 1, 10_000)
        series = Autoregression.of(self._reader, self._history, self._evaluate, steps, newdata)
        return series.spread(self._noise(seed), level) if interval else series.forecast()

    def _noise(self, seed: int) -> Callable[[Floats], Floats] | None:
        """Return a draw around given means: a resampled residual, or one from the family."""
        family, rng, scale = self._family, np.random.default_rng(seed), self._dispersion()[0]
        family.require_distribution("prediction intervals")
        if math.isnan(scale):
            return None
        if self._family.is_additive:
            residuals = self.residuals("pearson").to_numpy()
            residuals = (residuals - residuals.mean()) * np.sqrt(self.nobs / self.df_resid)
            return lambda mean: mean + rng.choice(residuals, len(mean))
        return lambda mean: family.draw(rng, mean, np.full(len(mean), 1 / scale), mean.shape)

    def plot(
        self, *, interval: str | None = "confidence", level: float = 0.95, ax: Where = None
    ) -> Figure:
        """Draw the fit with the data; for ``y ~ x | z``, draw its coefficients against z.

        One predictor gives a curve with a band, and more give contours for each pair.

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
        >>> fit = gf.local_regression("wage ~ age", gf.datasets.wages(), bandwidth=10)
        >>> fit.plot().axes[0].get_ylabel()
        'wage'
        """
        if self._reader.conditions:
            check_choice("interval", interval, (None, "confidence"))
            return draw(self._coefficient_panels(level if interval else None), ax)
        if len(self._local.variables) == 1:
            return super().plot(interval=interval, level=level, ax=ax)
        with collect_warnings():  # of the blank corners
            return super().plot(interval=interval, level=level, ax=ax)

    def _curve(self, variable: Variable, interval: str | None, level: float) -> Panel:
        panel = cast(Curves, super()._curve(variable, interval, level))
        if not self._reader.offsets:
            return panel
        # The curve is that of no offset, so the responses are moved there by their residuals.
        family, eta = self._family, self._local.eta(self._frame)[0][0]
        bare = eta - self._frame.offset
        ratio = family.link.slope(bare, family.mean(bare)) / family.link.slope(
            eta, family.mean(eta)
        )
        y = family.mean(bare) + ratio * self.residuals("response").to_numpy()
        x = cast(Points, panel.points).x
        return replace(panel, ylabel=f"{panel.ylabel} at offset 0", points=Points(x, y))
