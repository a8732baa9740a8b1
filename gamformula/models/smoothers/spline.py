"""The cubic smoothing spline as a model of its own."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError
from gamformula.formula.blame import Blame
from gamformula.formula.caller import Functions
from gamformula.formula.columns import Numeric
from gamformula.formula.frame import Frame
from gamformula.formula.training import read_variables
from gamformula.models.options import check_choice, is_number
from gamformula.models.prediction import Prediction
from gamformula.models.smoothers.fit import INTERPOLATING, SmootherFit
from gamformula.models.threads import on_one_thread
from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.spline_all_knots import AllKnots
from gamformula.numerics.spline_few_knots import FewKnots
from gamformula.numerics.spline_pool import Pool, Ties, quartile_range
from gamformula.numerics.spline_search import PooledSpline
from gamformula.numerics.spline_space import CROWDED, SplineSpace, knot_count
from gamformula.numerics.spline_system import AtLam
from gamformula.report.panels import Curves, Line
from gamformula.report.plots import Where, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = {"loocv": "Leave-one-out error", "gcv": "Generalized cross-validation error"}
LEAST_DISTINCT = 4
# The most that the range of x may be of its interquartile range, and one weight of another.
WIDEST_RANGE, WIDEST_WEIGHTS = 1e12, 1e30
# In the pool's units, this lam gives a straight line on any data within the limits above.
_STIFFEST = 1e60


@on_one_thread
def smooth_spline(
    formula: str,
    data: Any,
    df: float | None = None,
    lam: float | None = None,
    method: str = "loocv",
    *,
    all_knots: bool = False,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
) -> SmoothSpline:
    """Fit the cubic spline g that minimises sum w (y - g(x))^2 + lam * integral of g''^2.

    Parameters
    ----------
    formula : str
        A response and one numeric predictor, as in ``"y ~ log(x)"``.
    data : table
    df : float, optional
        The trace of the smoother matrix, as in R: from 2, a straight line, to the number of
        distinct x, which interpolates.
    lam : float, optional
        The penalty, with x in its own units (days, for dates). Give ``df`` or ``lam``, not both.
    method : {"loocv", "gcv"}
        Without ``df`` and ``lam``, the fit minimises this criterion over all df.
    all_knots : bool
        Whether every distinct x is a knot. Otherwise the knots are those of ``s()`` and of R, about
        200 at most, unless the fit needs more.
    weights : str or array, optional
        Prior weights, inversely proportional to the rows' variances.
    subset : str or array, optional
        An expression or a mask that selects rows.
    missing : {"drop", "raise"}
        What to do with rows that have a missing value.
    functions : dict, optional
        Your own functions for use in the formula.

    Returns
    -------
    SmoothSpline

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(0, 6, 200)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> smooth_spline("y ~ x", {"x": x, "y": y}).predict({"x": [np.pi / 2]}).round(1).tolist()
    [1.0]
    """
    _check_number("df", df, 2, "the trace counts the constant, so a straight line has df=2")
    _check_number("lam", lam, 0, "lam=0 interpolates")
    if df is not None and lam is not None:
        raise ValueError("Give df or lam, not both: each determines the other.")
    check_choice("method", method, tuple(METHODS))
    check_choice("all_knots", all_knots, (True, False))
    reader, frame = read_variables(
        formula, data, weights=weights, subset=subset, missing=missing, functions=functions
    )
    with Blame(formula, 0, len(formula)):
        if len(reader.predictors) > 1:
            raise FormulaError(
                f"smooth_spline takes one predictor, but there are {len(reader.predictors)}. "
                "Use gam() with an s() term for each."
            )
        label = reader.predictors[0].label
        ties = Ties.of(frame.numbers(label))
        _check_rows(label, ties.x, frame.weights, df)
    pool = Pool.of(ties, cast(Numeric, frame.response).values, frame.weights)
    pool_lam = None if lam is None else min(_rescale_lam(pool, float(lam), -1), _STIFFEST)
    spline, state = _solve(pool, df, pool_lam, method, all_knots)
    given = {"df": df} if df is not None else {"lam": lam} if lam is not None else {}
    polynomials = pool.restore(spline.polynomials(state), spline.knots)
    return SmoothSpline(reader, frame, method, given, spline, state, polynomials)


def _check_number(name: str, value: Any, least: float, hint: str) -> None:
    if value is not None and not (is_number(value) and value >= least):
        raise ValueError(f"{name} must be a number of at least {least}, not {value!r}: {hint}.")


def _check_rows(label: str, distinct: Floats, weights: Floats, df: float | None) -> None:
    count = len(distinct)
    if count < LEAST_DISTINCT:
        found = "is constant" if count == 1 else f"has only {count} distinct values"
        raise DataError(
            f"{label} {found} in the rows used, so the largest df possible is {count}. A smoothing "
            f"spline needs {LEAST_DISTINCT} distinct values; use gam() with factor({label})."
        )
    if df is not None and df > count:
        raise DataError(
            f"{label} has too few distinct values for df={float(df):g}: the largest df possible "
            f"is {count}. Lower it."
        )
    if (distinct[-1] - distinct[0]) / WIDEST_RANGE > quartile_range(distinct):
        raise DataError(
            f"{label} runs from {distinct[0]:g} to {distinct[-1]:g}, more than {WIDEST_RANGE:g} "
            "times its interquartile range. Drop the extreme rows, or take logarithms."
        )
    if weights.max() / WIDEST_WEIGHTS > weights.min():
        raise DataError(
            f"The weights run from {weights.min():g} to {weights.max():g}, a ratio of more than "
            f"{WIDEST_WEIGHTS:g}. Set the negligible ones to 0."
        )


def _rescale_lam(pool: Pool, lam: float, power: int) -> float:
    """Convert ``lam`` from the pool's units to the caller's (power 1), or back (-1)."""
    step = pool.x_unit**power
    return float(lam * pool.weight_unit**power * step * step * step)


def _solve(
    pool: Pool, df: float | None, lam: float | None, method: str, all_knots: bool
) -> tuple[PooledSpline[Any], AtLam]:
    """Fit on the usual knots; or on all, if the fit would use most of the usual ones."""

    def at_smoothness(spline: PooledSpline[Any]) -> AtLam:
        if df is not None:
            return _at_df(spline, float(df))
        return cast(AtLam, spline.equations.factor(spline.best_lam(method) if lam is None else lam))

    count = knot_count(len(pool.x))
    if not (all_knots or count == len(pool.x) or (df or 0) > CROWDED * count):
        few = FewKnots(pool, count)
        if lam is None or lam > few.least_lam:
            state = at_smoothness(few)
            if df is not None or state.df + 2 <= CROWDED * count:
                return few, state
    every = AllKnots(pool)
    return every, at_smoothness(every)


def _at_df(spline: PooledSpline[Any], df: float) -> AtLam:
    equations, distinct = spline.equations, len(spline.pool.x)
    if df == distinct:
        return cast(AtLam, equations.factor(0.0))
    largest = min(distinct, len(spline.knots) + 2) - 2
    return cast(AtLam, equations.with_df(df - 2, largest, equations.guess(df - 2)))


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
    _spline: PooledSpline[Any]
    _state: AtLam
    _polynomials: Floats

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
        return float(self._given.get("lam", _rescale_lam(self._pool, self._state.lam, 1)))

    @property
    def knots(self) -> Any:
        """The knots, in the type of x."""
        return self._reader.predictors[0].unit.show(self._spline.knots * self._pool.x_unit)

    @cached_property
    def _errors(self) -> tuple[Floats, Floats]:
        return self._spline.errors(np.array([self._state.lam]))

    def _in_units(self, squares: Any) -> Any:
        return squares * self._pool.y_unit * self._pool.y_unit

    @property
    def loocv(self) -> float:
        """The weighted mean squared error of predicting each row from all the others."""
        return float(self._in_units(float(self._spline.scores.loocv(*self._errors)[0])))

    @property
    def gcv(self) -> float:
        """The weighted mean squared residual, over (1 - df / n)^2."""
        return float(self._in_units(float(self._spline.scores.gcv(*self._errors)[0])))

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
        """Return x in the pool's units. Training rows that tie get the same x."""
        if frame is self._frame:
            return self._pool.ties.spread(self._pool.x)
        return frame.numbers(self._reader.predictors[0].label) / self._pool.x_unit

    @cached_property
    def _space(self) -> SplineSpace:
        return SplineSpace(self._spline.knots)

    def _evaluate(self, frame: Frame, order: int = 0) -> Floats:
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
        return values

    def _variance(self, frame: Frame, order: int = 0) -> Floats:
        if frame is self._frame and not order:
            return self._pool.ties.spread(self._pooled_variance) / self._pool.weight_unit
        variance = self._spline.variance(self._state, self._positions(frame), order)
        return variance / self._pool.weight_unit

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
        >>> x = np.linspace(0, 6, 200)
        >>> fit = smooth_spline("y ~ x", {"x": x, "y": np.sin(x)}, df=15)
        >>> fit.derivative({"x": [np.pi]}).round(2).tolist()
        [-1.0]
        """
        check_choice("order", order, (0, 1, 2, 3))
        check_choice("interval", interval, (None, "confidence"))
        frame = self._rows(newdata)
        fit, se = self._evaluate(frame, int(order)), None
        if se_fit or interval:
            se = np.sqrt(self.scale * np.maximum(self._variance(frame, int(order)), 0))
            for _ in range(int(order)):
                se /= self._pool.x_unit
        return self._prediction(frame, self._with_limits(fit, se, interval, level))

    def criterion_curve(self) -> pd.DataFrame:
        """Return both criteria over all df that the knots allow, this fit's own among them.

        Returns
        -------
        DataFrame
            ``df``, ``lam``, ``loocv`` and ``gcv``, from the straight line upwards.

        Examples
        --------
        >>> fit = smooth_spline("y ~ x", {"x": range(9), "y": [1, 3, 6, 8, 9, 8, 7, 3, 2]})
        >>> curve = fit.criterion_curve()
        >>> bool(np.isclose(curve["df"][curve["loocv"].idxmin()], fit.df))
        True
        """
        log_lams, df, *scores = self._spline.curve(self._state.lam, *METHODS)[:, ::-1]
        lams = [_rescale_lam(self._pool, math.exp(log_lam), 1) for log_lam in log_lams]
        criteria = dict(zip(METHODS, map(self._in_units, scores), strict=True))
        return pd.DataFrame({"df": df, "lam": lams, **criteria})

    def plot_criterion(self, *, ax: Where = None) -> Figure:
        """Draw the criterion of ``method`` against df, mark this fit, and return the figure.

        The ends of the curve are left out where they are more than twice as high as this fit.

        Parameters
        ----------
        ax : Axes, optional

        Examples
        --------
        >>> fit = smooth_spline("y ~ x", {"x": range(9), "y": [1, 3, 6, 8, 9, 8, 7, 3, 2]})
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
