"""``s()``: the cubic smoothing spline, plain, cyclic, by level or as a varying coefficient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamformula.errors import DataError, DataWarning, FormulaError, warn
from gamformula.formula import writing
from gamformula.formula.data.columns import DURATION, NUMBER, Column, Factor, Numeric, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis, sparse_rows
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.splines.ridge import RidgeSmoother
from gamformula.numerics.splines.rows import Scaled, scaled, spline_rows
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.numerics.splines.space import CROWDED
from gamformula.numerics.symbols import Expression, call
from gamformula.terms.base import Matrix, Term
from gamformula.terms.call import Call, Signature, check_distinct
from gamformula.terms.parametric.categorical import Categorical
from gamformula.terms.parametric.linear import Linear
from gamformula.terms.pieces import Axis, as_pieces
from gamformula.terms.smooth.balance import check_balance
from gamformula.terms.smooth.curve import Curve

MOST_DF = 500
MOST_LEVELS = 100
_MOST_DENSE_LEVELS = 16
_ROWS_PER_DF = 3
# The df of the shared curve that stands in for curves of chosen df when their factor is tested.
_STAND_IN_DF = 6


@dataclass(frozen=True, eq=False, repr=False)
class Smooth(Term):
    """A cubic smoothing spline of one variable.

    Attributes
    ----------
    df
        trace(S) - 1 of each curve, or None if it is chosen from the data.
    curves
        One curve, or one for each level of ``by``.
    by_unit
        The bases take a numeric ``by`` in this unit, so that no penalty leaves the range of floats.
    """

    df: float | None
    period: float | None
    curves: tuple[Curve, ...]
    by_unit: float = 1.0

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
        if call.by is not None and not call.by.is_factor:
            term = replace(term, by_unit=2.0 ** np.frexp(np.abs(call.by.range).max())[1])
        supports = term._supports(frame)
        curves = [Curve.learn(x, df or 0, period) for x in supports]
        term._check_rows(frame, max(curve.distinct for curve in curves))
        if _has_baseline(call, frame):
            curves[0] = replace(curves[0], distinct=0)
        term = replace(term, curves=tuple(curves))
        term._announce_thin_levels(supports)
        return term

    def _check_rows(self, frame: Frame, distinct: int) -> None:
        """Refuse rows that cannot bear any of the curves."""
        by = self.by
        try:
            check_distinct(self.variables[0], distinct, self.df or 1)
        except DataError as error:
            if by is None:
                raise
            where = (
                f"In every level of {by.label}" if by.is_factor else f"Where {by.label} is not 0"
            )
            raise DataError(f"{where}, {error}") from None
        if by is not None and not by.is_factor:
            weights = frame.weights * (frame.numbers(by.label) / self.by_unit) ** 2
            check_balance(weights, f"values of {by.label}", self.period is not None)
        elif self.period is not None:
            check_balance(frame.weights, "weights", True)

    def _allowed_df(self, curve: Curve, rows: int) -> float | None:
        """Return ``df``, or for a level with too few distinct x as much as its rows allow."""
        if self.df is None or self.df < curve.distinct:
            return self.df
        return max(min(curve.distinct - 1, rows // _ROWS_PER_DF), 1)

    def _announce_thin_levels(self, supports: list[Floats]) -> None:
        gets = []
        for level, curve, x in zip(self._levels, self.curves, supports, strict=False):
            df = self._allowed_df(curve, len(x))
            if curve.distinct == 1:
                gets.append(f"{level} gets no curve of its own")
            elif curve.exists and (df != self.df or (df is None and curve.distinct == 2)):
                is_line = (df or 1) == 1 and self.period is None
                gets.append(f"{level} gets {'a line' if is_line else f'{df or 1} df'}")
        if gets:
            more = f", and {len(gets) - 5} more" * (len(gets) > 5)
            warn(
                f"In {self.label}, some levels have too few distinct values of "
                f"{self.variables[0].label}: {', '.join(gets[:5])}{more}.",
                DataWarning,
            )

    def refined(self, frame: Frame, dfs: tuple[float, ...]) -> "Smooth":
        live = [at for at, curve in enumerate(self.curves) if curve.exists]
        if self.df is not None or all(
            min(df + 1, MOST_DF) <= CROWDED * len(self.curves[at].space.knots)
            or len(self.curves[at].space.knots) >= self.curves[at].distinct
            for df, at in zip(dfs, live, strict=True)
        ):
            return self
        curves, supports = list(self.curves), self._supports(frame)
        for df, at in zip(dfs, live, strict=True):
            curves[at] = Curve.learn(supports[at], min(df + 2, MOST_DF + 1), self.period)
        return replace(self, curves=tuple(curves))

    @property
    def by(self) -> Variable | None:
        return self.variables[1] if len(self.variables) > 1 else None

    @property
    def cycle(self) -> float | None:
        return self.period

    @property
    def _levels(self) -> list[str]:
        return [level_name(level) for level in self.by.levels] if self.by else []

    @property
    def smoother_names(self) -> tuple[str, ...]:
        names = [f"{self.label} {level}" for level in self._levels] or [self.label]
        return tuple(name for name, curve in zip(names, self.curves, strict=True) if curve.exists)

    def typed_df(self, non_linear: float, edf: float) -> float:
        return non_linear + (self.period is None)

    def factors(self, frame: Frame) -> list[Factor]:
        by = self.by
        return [Factor(frame.codes(by.label), by.levels)] if by and by.is_factor else []

    def landmarks(self, level: int) -> Floats | None:
        return self.curves[level].space.knots if self.period is None else None

    def margins(self, frame: Frame) -> tuple[Term, ...]:
        if self.by is None:
            return ()
        x, by = self.variables
        curve = Curve.learn(frame.numbers(x.label), self.df or 0, self.period)
        df = min(self.df or _STAND_IN_DF, curve.distinct - 1)
        shared = Smooth(f"s({x.label})", (x,), df, self.period, (curve,))
        if by.is_factor:
            return shared, Categorical(by.label, (by,), by.levels, "none", None)
        return shared, Linear(by.label, (by,))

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

    @property
    def is_sparse(self) -> bool:
        return len(self.curves) > _MOST_DENSE_LEVELS

    def columns(self, frame: Frame) -> Matrix:
        x = frame.numbers(self.variables[0].label)
        if self.by is None:
            return x[:, None] if self.period is None else np.empty((len(x), 0))
        count, is_factor = len(self.curves), self.by.is_factor
        codes = frame.codes(self.by.label) if is_factor else np.zeros(len(x), dtype=np.intp)
        scale = np.ones(len(x)) if is_factor else frame.numbers(self.by.label)
        means, exists = np.array([(curve.mean, curve.exists) for curve in self.curves]).T
        # The first level's mean comes last, so that it is the one to give way to an intercept.
        entries = [((codes - 1) % count, scale)]
        if self.period is None:
            entries.append((count + codes, scale * (x - means[codes]) * exists[codes]))
        positions, values = (np.column_stack(each) for each in zip(*entries, strict=True))
        matrix = sparse_rows(positions, values, self.width)
        return matrix if self.is_sparse else matrix.toarray()

    def _scales(self, frame: Frame) -> list[Any]:
        """Return what multiplies each curve: nothing, a number, or a level's indicator."""
        if self.by is None:
            return [None]
        if self.by.is_factor:
            codes = frame.codes(self.by.label)
            return [codes == code for code in range(len(self.by.levels))]
        return [frame.numbers(self.by.label) / self.by_unit]

    def _supports(self, frame: Frame) -> list[Floats]:
        x = frame.numbers(self.variables[0].label)
        supports = [x if scale is None else x[scale != 0] for scale in self._scales(frame)]
        return [support if len(support) else x[:1] for support in supports]

    def _on_supports(self, frame: Frame) -> Iterator[tuple[Curve, Floats, Any]]:
        """Yield each curve that exists, the x at which it counts, and what multiplies it."""
        x = frame.numbers(self.variables[0].label)
        for curve, scale in zip(self.curves, self._scales(frame), strict=True):
            if curve.exists:
                yield curve, x if scale is None else x[scale != 0], scale

    def bases(self, frame: Frame) -> list[Basis]:
        return [
            curve.basis(x) if scale is None else scaled(curve.basis(x), scale)
            for curve, x, scale in self._on_supports(frame)
        ]

    def smoothers(self, frame: Frame) -> list[Smoother]:
        smoothers: list[Smoother] = []
        for curve, x, scale in self._on_supports(frame):
            df = self._allowed_df(curve, len(x))
            if self.period is not None:
                basis = curve.basis(x) if scale is None else scaled(curve.basis(x), scale)
                largest = min(curve.distinct, curve.space.size) - 1
                smoothers.append(RidgeSmoother(basis, curve.waves[1][None], largest, df))
            else:
                rows = spline_rows(curve.space, x, curve.distinct)
                rows = rows if scale is None else Scaled(rows, scale)
                smoothers.append(SplineSmoother(rows, curve.distinct, df and df - 1))
        return smoothers

    @property
    def in_r_gam(self) -> bool:
        return self.df is not None and self.by is None and self.period is None

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        variable, by, is_plain = self.variables[0], self.by, self.period is None
        x = writing.written(variable)
        x = writing.brief(x if self.period is None else call("%%", x, self.period))

        def curve(code: int, fixed: dict[str, Column]) -> Expression:
            own = self.curves[code]
            edges = own.space.knots if own.exists or not is_plain else own.mean + np.arange(2.0)
            axis = Axis(variable, x, edges, straight=(is_plain, is_plain))
            return as_pieces(self, coefficients, [axis], fixed)

        if by is None:
            return curve(0, {})
        if not by.is_factor:
            return writing.written(by) * curve(0, {by.label: Numeric(np.ones(1))})
        codes = range(len(by.levels))
        curves = [curve(code, {by.label: Factor(np.array([code]), by.levels)}) for code in codes]
        return writing.by_level(by, curves)


def _has_baseline(call: Call, frame: Frame) -> bool:
    """Tell whether another term is the curve of an ordered ``by``'s first level, as in mgcv."""
    by = call.by and frame[call.by.label]
    own = (call.variables[0].label,)
    is_shared = any(
        other.kind in ("s", "lo") and other.labels == own and not other.by
        for other in call.neighbors
    )
    return isinstance(by, Factor) and by.ordered and len(by.levels) > 1 and is_shared
