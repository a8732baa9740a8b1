"""Fit a cubic smoothing spline from a formula."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, cast

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import Numeric
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.syntax.blame import Blame
from gamformula.formula.training import read_variables
from gamformula.models.options import check_choice, real_number
from gamformula.models.smoothers.spline_fit import METHODS, SmoothSpline, rescale_lam
from gamformula.models.threads import on_one_thread
from gamformula.numerics.arrays import Floats
from gamformula.numerics.splines.alone.all_knots import AllKnots
from gamformula.numerics.splines.alone.few_knots import FewKnots
from gamformula.numerics.splines.alone.pool import Pool, Ties, quartile_range
from gamformula.numerics.splines.alone.search import PooledSpline
from gamformula.numerics.splines.factors import AtLam, Factored
from gamformula.numerics.splines.space import CROWDED, knot_count

LEAST_DISTINCT = 4
# The most that the range of x may be of its interquartile range, and one weight of another.
WIDEST_RANGE, WIDEST_WEIGHTS = 1e12, 1e30
# In the pool's units, this lam gives a straight line on any data within the limits above.
_STIFFEST = 1e60


@on_one_thread
def smooth_spline(
    formula: str,
    data: Any,
    df: float | Literal["auto"] | None = None,
    lam: float | None = None,
    method: str = "loocv",
    *,
    all_knots: bool = False,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
) -> SmoothSpline:
    """Fit the cubic spline g that minimises sum w (y - g(x))^2 + lam * integral of g''^2.

    Parameters
    ----------
    formula : str
        A response and one numeric predictor, as in ``"y ~ log(x)"``.
    data : table
    df : float or "auto", optional
        The trace of the smoother matrix, as in R: from 2, a straight line, to the number of
        distinct x, which interpolates. "auto" is the default: ``method`` chooses.
    lam : float, optional
        The penalty, with x in its own units (days, for dates). Give ``df`` or ``lam``, not both.
    method : {"loocv", "gcv"}
        Without ``df`` and ``lam``, the fit minimises this criterion over all df.
    all_knots : bool
        Whether every distinct x is a knot. Otherwise the knots are those of ``s()`` and of R, about
        200 at most, unless the fit needs more.
    weights : str or array, optional
        Prior weights, inversely proportional to the rows' variances.
    subset, missing, functions, variables
        As in ``gam``.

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
    df = None if isinstance(df, str) and df == "auto" else df
    if df is not None:
        hint = "(the trace counts the constant, so a straight line has df=2)"
        df = real_number("df", df, lambda trace: trace >= 2, f"a number of at least 2 {hint}")
    if lam is not None:
        lam = real_number("lam", lam, lambda size: size >= 0, "a number of at least 0")
    if df is not None and lam is not None:
        raise ValueError("Give df or lam, not both: each determines the other.")
    check_choice("method", method, tuple(METHODS))
    check_choice("all_knots", all_knots, (True, False))
    reader, frame = read_variables(
        formula,
        data,
        weights=weights,
        subset=subset,
        missing=missing,
        functions=functions,
        variables=variables,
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
    pool_lam = None if lam is None else min(rescale_lam(pool, lam, -1), _STIFFEST)
    spline, state = _solve(pool, df, pool_lam, method, all_knots)
    given = {"df": df} if df is not None else {"lam": lam} if lam is not None else {}
    fit = SmoothSpline(reader, frame, method, given, len(spline.knots), state.lam)
    vars(fit).update(_spline=spline, _state=state)  # which a loaded fit works out again
    return fit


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
            f"{label} has too few distinct values for df={df:g}: the largest df possible "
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


def _solve(
    pool: Pool, df: float | None, lam: float | None, method: str, all_knots: bool
) -> tuple[PooledSpline[Any], AtLam]:
    """Fit on the usual knots; or on all, if the fit would use most of them or lose its digits."""

    def at_smoothness(spline: PooledSpline[Any]) -> AtLam:
        if df is not None:
            return _at_df(spline, df)
        return cast(AtLam, spline.equations.factor(spline.best_lam(method) if lam is None else lam))

    count = knot_count(len(pool.x))
    if not (all_knots or count == len(pool.x) or (df or 0) > CROWDED * count):
        few = FewKnots(pool, count)
        if lam is None or lam > few.least_lam:
            state = cast(Factored, at_smoothness(few))
            has_room = df is not None or state.df + 2 <= CROWDED * count
            if has_room and few.keeps_digits(state):
                return few, state
    every = AllKnots(pool)
    return every, at_smoothness(every)


def _at_df(spline: PooledSpline[Any], df: float) -> AtLam:
    equations, distinct = spline.equations, len(spline.pool.x)
    if df == distinct:
        return cast(AtLam, equations.factor(0.0))
    largest = min(distinct, len(spline.knots) + 2) - 2
    return cast(AtLam, equations.with_df(df - 2, largest, equations.guess(df - 2)))
