"""``s()``: the cubic smoothing spline, plain, cyclic, by level or as a varying coefficient."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import DURATION, NUMBER, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.splines.ridge import RidgeSmoother
from gamformula.numerics.splines.rows import Scaled, scaled, spline_rows
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.numerics.splines.space import CROWDED, SplineSpace, knot_count, spread_knots
from gamformula.numerics.ties import TIE_SHARE, distinct_values
from gamformula.terms.base import Term
from gamformula.terms.call import Call, Signature, check_distinct

MOST_DF = 500
MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class Curve:
    """The spline space of one curve, and the number of distinct x and the mean that it is for."""

    space: SplineSpace
    distinct: int
    mean: float

    @classmethod
    def learn(cls, x: Floats, df: float, period: float | None) -> "Curve":
        """Place knots by R's rule, or more if ``df`` needs them; a cycle's are evenly spaced."""
        if period is None:
            distinct = distinct_values(x)
        else:
            distinct = distinct_values((x / period + TIE_SHARE / 2) % 1)
        count = knot_count(len(distinct))
        while count < len(distinct) and df > CROWDED * count:
            count = min(2 * count, len(distinct))
        if period is not None:
            space = SplineSpace(np.linspace(0, period, max(count, 48) + 1), cyclic=True)
        else:
            space = SplineSpace(spread_knots(distinct, max(count, 2)))
        return cls(space, len(distinct), float(x.mean()))

    @cached_property
    def _waves(self) -> tuple[Floats, Floats]:
        """The sines and cosines of a cycle, slowest first, and the integral of g''^2 of each."""
        size, width = self.space.size, float(self.space.widths[0])
        order = np.arange(size)
        angles = 2 * np.pi / size * ((order + 1) // 2)
        phases = np.outer(order, angles)
        waves = np.where((order % 2 == 1) | (order == 0), np.cos(phases), np.sin(phases))
        roughness = (2 - 2 * np.cos(angles)) ** 2 * (2 + np.cos(angles)) / (3 * width**3)
        return waves / np.linalg.norm(waves, axis=0), roughness

    def basis(self, x: Floats) -> Basis:
        """Return the basis at x."""
        basis = self.space.basis(x)
        return Basis(basis.rows, self._waves[0]) if self.space.cyclic else basis


@dataclass(frozen=True, eq=False, repr=False)
class Smooth(Term):
    """A cubic smoothing spline of one variable.

    Attributes
    ----------
    df
        trace(S) - 1 of each curve, or None if it is chosen from the data.
    curves
        One curve, or one for each level of ``by``.
    """

    df: float | None
    period: float | None
    curves: tuple[Curve, ...]

    signature = Signature(options={"df": 4, "period": None}, by=True, words=("auto",))
    is_smoother = True
    shown = ("df", "period", "knots")

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Smooth":
        df = None
        if isinstance(call.options["df"], str):
            if call.options["df"].lower() != "auto":
                raise FormulaError(f'df must be a number or "auto", not {call.options["df"]!r}.')
        else:
            df = call.number("df", 1, MOST_DF)
        variable, period = call.variables[0], None
        if call.options["period"] is not None:
            periods = call.numbers("period", DURATION if variable.unit.is_time else NUMBER)
            if len(periods) != 1 or periods[0] <= 0:
                raise FormulaError("period must be one positive number: the length of a cycle.")
            period = float(periods[0])
        if call.by is not None and len(call.by.levels) > MOST_LEVELS:
            raise DataError(
                f"{call.by.label} has {len(call.by.levels):,} levels, and by= can draw a curve "
                f"for at most {MOST_LEVELS}. For a shift per level, use re({call.by.label})."
            )
        variables = (variable,) if call.by is None else (variable, call.by)
        term = cls(call.label, variables, df, period, ())
        curves = tuple(Curve.learn(x, df or 0, period) for x in term._supports(frame))
        for curve, level in zip(curves, (call.by and call.by.levels) or [None], strict=True):
            try:
                check_distinct(variable, curve.distinct, df or 1)
            except DataError as error:
                if call.by is None:
                    raise
                where = "not 0" if level is None else repr(level)
                raise DataError(f"Where {call.by.label} is {where}, {error}") from None
        return replace(term, curves=curves)

    def refined(self, frame: Frame, dfs: tuple[float, ...]) -> "Smooth":
        if self.df is not None or all(
            min(df + 1, MOST_DF) <= CROWDED * len(curve.space.knots)
            or len(curve.space.knots) >= curve.distinct
            for df, curve in zip(dfs, self.curves, strict=True)
        ):
            return self
        curves = tuple(
            Curve.learn(x, min(df + 2, MOST_DF + 1), self.period)
            for x, df in zip(self._supports(frame), dfs, strict=True)
        )
        return replace(self, curves=curves)

    @property
    def by(self) -> Variable | None:
        """The variable that multiplies the curve, or whose levels each have one."""
        return self.variables[1] if len(self.variables) > 1 else None

    @property
    def knots(self) -> Any:
        """The knots; with a factor ``by``, a dict of them by level."""
        knots = [curve.space.knots.copy() for curve in self.curves]
        if self.by is not None and self.by.is_factor:
            return dict(zip(self.by.levels, knots, strict=True))
        return knots[0]

    @property
    def bounded(self) -> tuple[Variable, ...]:
        return self.variables if self.period is None else self.variables[1:]

    @property
    def fills_gaps(self) -> bool:
        return self.by is not None

    @property
    def names(self) -> tuple[str, ...]:
        if self.by is None:
            return (self.label,) if self.period is None else ()
        by, x = self.by.label, self.variables[0].label
        scales = [f"{by}{level_name(level)}" for level in self.by.levels] or [by]
        slopes = [f"{scale}:{x}" for scale in scales] if self.period is None else []
        shifts = scales[1:] + scales[:1]
        return tuple(f"{self.label}.{name}" for name in shifts + slopes)

    def columns(self, frame: Frame) -> Floats:
        x = frame.numbers(self.variables[0].label)[:, None]
        if self.by is None:
            return x if self.period is None else x[:, :0]
        scales = np.column_stack(self._scales(frame)).astype(float)
        # The first level's mean comes last, so that it is the one to give way to an intercept.
        shifts = np.roll(scales, -1, axis=1)
        slopes = scales * (x - [curve.mean for curve in self.curves])
        return np.hstack((shifts, slopes)) if self.period is None else shifts

    def _scales(self, frame: Frame) -> list[Any]:
        """Return what multiplies each curve: nothing, a number, or a level's indicator."""
        if self.by is None:
            return [None]
        if self.by.is_factor:
            codes = frame.codes(self.by.label)
            return [codes == code for code in range(len(self.by.levels))]
        return [frame.numbers(self.by.label)]

    def _supports(self, frame: Frame) -> list[Floats]:
        x = frame.numbers(self.variables[0].label)
        supports = [x if scale is None else x[scale != 0] for scale in self._scales(frame)]
        return [support if len(support) else x[:1] for support in supports]

    def _on_supports(self, frame: Frame) -> Iterator[tuple[Curve, Floats, Any]]:
        """Yield each curve, the x at which it counts, and what multiplies it."""
        x = frame.numbers(self.variables[0].label)
        for curve, scale in zip(self.curves, self._scales(frame), strict=True):
            yield curve, x if scale is None else x[scale != 0], scale

    def bases(self, frame: Frame) -> list[Basis]:
        return [
            curve.basis(x) if scale is None else scaled(curve.basis(x), scale)
            for curve, x, scale in self._on_supports(frame)
        ]

    def smoothers(self, frame: Frame) -> list[Smoother]:
        if self.period is not None:
            return [
                RidgeSmoother(basis, c._waves[1][None], min(c.distinct, c.space.size) - 1, self.df)
                for c, basis in zip(self.curves, self.bases(frame), strict=True)
            ]
        df = None if self.df is None else self.df - 1
        smoothers: list[Smoother] = []
        for curve, x, scale in self._on_supports(frame):
            rows = spline_rows(curve.space, x, curve.distinct)
            rows = rows if scale is None else Scaled(rows, scale)
            smoothers.append(SplineSmoother(rows, curve.distinct, df))
        return smoothers
