"""A fitted smoothing spline: its values, derivatives and criteria."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from gamformula.formula.data.frame import Frame
from gamformula.models.options import check_choice
from gamformula.models.prediction import Prediction
from gamformula.models.smoothers.fit import INTERPOLATING, SmootherFit
from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.splines.alone.all_knots import AllKnots
from gamformula.numerics.splines.alone.few_knots import FewKnots
from gamformula.numerics.splines.alone.pool import CRITERIA, Pool, Ties
from gamformula.numerics.splines.alone.search import PooledSpline
from gamformula.numerics.splines.factors import AtLam
from gamformula.numerics.splines.space import SplineSpace
from gamformula.report.panels import Curves, Line
from gamformula.report.plots import Where, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = {"loocv": "Leave-one-out error", "gcv": "Generalized cross-validation error"}


def rescale_lam(pool: Pool, lam: float, power: int) -> float:
    """Convert ``lam`` from the pool's units to the caller's (power 1), or back (-1)."""
    step = pool.x_unit**power
    return float(lam * pool.weight_unit**power * step * step * step)


@dataclass(frozen=True, eq=False, repr=False)
class SmoothSpline(SmootherFit):
    """A fit made by ``smooth_spline``.

    Standard errors are Bayesian, as those of ``s()`` are, and so allow for the bias of smoothing.

    Attributes
    ----------
    method
        The criterion that chose the smoothness, if neither ``df`` nor ``lam`` was given.
    """

    method: str
    _given: dict[str, Any]
    _knot_count: int
    _pool_lam: float

    @cached_property
    def _spline(self) -> PooledSpline[Any]:
        ties = Ties.of(self._frame.numbers(self._reader.predictors[0].label))
        pool = Pool.of(ties, self._response, self._frame.weights)
        return (
            FewKnots(pool, self._knot_count) if self._knot_count < len(pool.x) else AllKnots(pool)
        )

    @cached_property
    def _state(self) -> AtLam:
        return cast(AtLam, self._spline.equations.factor(self._pool_lam))

    @cached_property
    def _polynomials(self) -> Floats:
        return self._pool.restore(self._spline.polynomials(self._state), self._spline.knots)

    @property
    def _pool(self) -> Pool:
        return self._spline.pool

    @property
    def df(self) -> float:
        """The trace of the smoother matrix."""
        return self._state.df + 2

    @property
    def lam(self) -> float:
        """The multiplier of the integral of g''^2, with x in its own units."""
        return float(self._given.get("lam", rescale_lam(self._pool, self._state.lam, 1)))

    @property
    def knots(self) -> Any:
        """The knots, in the type of x."""
        return self._reader.predictors[0].unit.show(self._spline.knots * self._pool.x_unit)

    @cached_property
    def _criteria(self) -> dict[str, float]:
        scores = self._spline.criteria(np.array([self._state.lam]))[1:, 0].tolist()
        return dict(zip(CRITERIA, map(self._in_units, scores), strict=True))

    def _in_units(self, squares: Any) -> Any:
        return squares * self._pool.y_unit * self._pool.y_unit

    @property
    def loocv(self) -> float:
        """The weighted mean squared error of predicting each row from all the others."""
        return self._criteria["loocv"]

    @property
    def gcv(self) -> float:
        """The weighted mean squared residual, over (1 - df / n)^2."""
        return self._criteria["gcv"]

    @cached_property
    def rss(self) -> float:
        """The weighted residual sum of squares."""
        return float(self._frame.weights @ (self._response - self._evaluate(self._frame)) ** 2)

    @property
    def df_resid(self) -> float:
        """The number of rows less ``df``."""
        return self.nobs - self.df if self.nobs - self.df > INTERPOLATING else 0.0

    @property
    def scale(self) -> float:
        """The estimated variance of a row of unit weight, rss / df_resid; NaN if that is zero."""
        return self.rss / self.df_resid if self.df_resid else math.nan

    def _positions(self, frame: Frame) -> Floats:
        """Return x in the pool's units; for the training rows, each distinct x."""
        if frame is self._frame:
            return self._pool.x
        return frame.numbers(self._reader.predictors[0].label) / self._pool.x_unit

    def _by_row(self, frame: Frame, values: Floats) -> Floats:
        """Give each row its value, from those at ``_positions``."""
        return self._pool.ties.spread(values) if frame is self._frame else values

    @cached_property
    def _space(self) -> SplineSpace:
        return SplineSpace(self._spline.knots)

    def _link(self, frame: Frame, errors: bool, order: int = 0) -> tuple[Floats, Floats | None]:
        if not errors:
            return self._values(frame, order), None
        error = np.sqrt(self._variance(frame, order).clip(0.0))
        for _ in range(order):  # a power of the unit could overflow
            error /= self._pool.x_unit
        return self._values(frame, order), error

    def _values(self, frame: Frame, order: int) -> Floats:
        x, polynomials = self._positions(frame), self._polynomials
        for _ in range(order):
            exponents = np.arange(1, len(polynomials))[:, None]
            polynomials = polynomials[1:] * exponents / self._pool.x_unit
        values = np.empty(len(x))
        for block in row_blocks(len(x), 12):
            cells = self._space.cells(x[block])
            t = x[block] - self._spline.knots.take(cells)
            value = polynomials[-1].take(cells)
            for power in range(len(polynomials) - 1, -1, -1):
                if power + order == max(2, order):
                    value *= t >= 0  # left of the first knot, only the line remains
                if power:
                    value *= t
                    value += polynomials[power - 1].take(cells)
            values[block] = value
        return self._by_row(frame, values)

    def _variance(self, frame: Frame, order: int = 0) -> Floats:
        if frame is self._frame and not order:
            variance = self._pooled_variance
        else:
            variance = self._spline.variance(self._state, self._positions(frame), order)
        return self._by_row(frame, variance / self._pool.weight_unit)

    @cached_property
    def _pooled_variance(self) -> Floats:
        return self._spline.variance_at_data(self._state)

    def _leverages(self) -> Floats:
        return self._frame.weights * self._variance(self._frame)

    def derivative(
        self,
        newdata: Any = None,
        order: int = 1,
        *,
        se_fit: bool = False,
        interval: str | None = None,
        level: float = 0.95,
    ) -> Prediction:
        """Evaluate a derivative of the spline, in the predictor as written; for dates, per day.

        Parameters
        ----------
        newdata : table, optional
            By default, the rows that were used.
        order : {0, 1, 2, 3}
            The third derivative is a step function. At a knot it takes the value to the right.
        se_fit : bool
            Whether to add standard errors. Those of orders 2 and 3 are wide.
        interval : {None, "confidence"}
            Pointwise limits.
        level : float
            Their coverage.

        Returns
        -------
        Series or DataFrame
            As from ``predict``.

        Examples
        --------
        >>> import gamformula as gf
        >>> x = np.linspace(0, 6, 200)
        >>> fit = gf.smooth_spline("y ~ x", {"x": x, "y": np.sin(x)}, df=15)
        >>> fit.derivative({"x": [np.pi]}).round(2).tolist()
        [-1.0]
        """
        check_choice("order", order, (0, 1, 2, 3))
        check_choice("interval", interval, (None, "confidence"))
        frame = self._rows(newdata)
        fit, error = self._link(frame, se_fit or bool(interval), int(order))
        return self._prediction(frame, self._estimates(fit, error, interval, level, True))

    def criterion_curve(self) -> pd.DataFrame:
        """Return both criteria over all df that the knots allow, this fit's own among them.

        Returns
        -------
        DataFrame
            ``df``, ``lam``, ``loocv`` and ``gcv``, from the straight line upwards.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.smooth_spline("y ~ x", {"x": range(9), "y": [1, 3, 6, 8, 9, 8, 7, 3, 2]})
        >>> curve = fit.criterion_curve()
        >>> bool(np.isclose(curve["df"][curve["loocv"].idxmin()], fit.df))
        True
        """
        log_lams, df, *scores = self._spline.curve(self._state.lam)[:, ::-1]
        lams = [rescale_lam(self._pool, math.exp(log_lam), 1) for log_lam in log_lams]
        criteria = dict(zip(CRITERIA, map(self._in_units, scores), strict=True))
        return pd.DataFrame({"df": df, "lam": lams, **criteria})

    def plot_criterion(self, *, ax: Where = None) -> Figure:
        """Draw the criterion of ``method`` against df, mark this fit, and return the figure.

        The ends of the curve are left out where they are more than twice as high as this fit.

        Parameters
        ----------
        ax : Axes, optional

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.smooth_spline("y ~ x", {"x": range(9), "y": [1, 3, 6, 8, 9, 8, 7, 3, 2]})
        >>> fit.plot_criterion().axes[0].get_xlabel()
        'Degrees of freedom'
        """
        curve, own = self.criterion_curve(), getattr(self, self.method)
        low = np.flatnonzero(curve[self.method] <= 2 * own)
        shown = curve.iloc[max(low[0] - 1, 0) : low[-1] + 2]
        lines = (Line(shown["df"], shown[self.method]),)
        labels = "Degrees of freedom", METHODS[self.method]
        return draw(Curves(*labels, lines, choice=(self.df, own), log_x=True), ax)

    def _settings(self) -> dict[str, Any]:
        settings = self._given or {"method": self.method, "df": self.df}
        return {**settings, "knots": len(self._spline.knots)}

    def _statistics(self) -> dict[str, float]:
        statistics = {
            "Degrees of freedom (trace)": self.df,
            "Penalty (lam)": self.lam,
            **{caption: getattr(self, method) for method, caption in METHODS.items()},
            "Residual standard error": math.sqrt(self.scale),
            "Residual degrees of freedom": self.df_resid,
        }
        if isolated := int(self._pool.isolated.sum()):
            statistics["Isolated rows, fitted but not in the leave-one-out error"] = isolated
        return statistics
