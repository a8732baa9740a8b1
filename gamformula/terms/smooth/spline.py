"""``s()``: the cubic smoothing spline, plain, cyclic, by level or as a varying coefficient."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gamformula.errors import DataError, DataWarning, FormulaError, GAMWarning, warn
from gamformula.formula import writing
from gamformula.formula.data.columns import Column, Factor, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis, sparse_rows
from gamformula.numerics.marginal import Marginal
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.splines.ridge import RidgeSmoother
from gamformula.numerics.splines.rows import Scaled, scaled, spline_rows
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.numerics.splines.space import CROWDED
from gamformula.numerics.symbols import Expression, call
from gamformula.terms.base import Matrix, Restriction, Term
from gamformula.terms.call import Call, Signature, check_distinct
from gamformula.terms.pieces import Axis, as_pieces
from gamformula.terms.smooth import by as copies
from gamformula.terms.smooth.balance import check_balance
from gamformula.terms.smooth.curve import Curve
from gamformula.terms.smooth.options import (
    MGCV_OPTIONS,
    MOST_DF,
    SCAM_SHAPES,
    Recipe,
    can_vanish,
    check_levels,
    is_unpenalised,
    read_df,
    read_recipe,
)
from gamformula.terms.smooth.shapes import SHAPES, inequalities, read_shape, suited_penalty
from gamformula.terms.smooth.sized import Sized

_ROWS_PER_DF = 3
# With fewer knots than this, a shaped curve keeps the usual penalty.
_LEAST_RESTYLED = 6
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
    shape, k
        What every curve is held to, and the number of B-splines of such a curve if it was given.
    """

    df: float | None
    period: float | None
    curves: tuple[Curve, ...]
    by_unit: float = 1.0
    shape: tuple[str, ...] = ()
    k: int | None = None

    signature = Signature(
        options={"df": 4, "period": None, "shape": None, **MGCV_OPTIONS},
        by=True,
        words=("auto", *SHAPES),
        named=("shape", *MGCV_OPTIONS),
    )
    is_smoother = True
    shown = ("df", "period", "knots")

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> Term:
        (variable,), df, shape = call.variables, read_df(call), read_shape(call.options["shape"])
        if named := SCAM_SHAPES.get(call.options["bs"]):
            call = replace(call, options={**call.options, "bs": "ps"})
            shape = read_shape(shape + named)
        recipe = read_recipe(call, variable, "tp")
        is_plain = recipe.order == 2 and not is_unpenalised(call)
        may_vanish = can_vanish(call) and df is None
        if shape:
            _check_shape(recipe, is_plain, df)
            if may_vanish:
                warn(
                    f"{call.label} has a shape, so select and bs do not shrink its line.",
                    GAMWarning,
                )
        elif recipe.size or not is_plain or may_vanish:
            return Sized.of(call, frame, recipe)
        period = recipe.period
        if recipe.basis == "cc" and period is None:
            period = variable.range[1] - variable.range[0] or 1.0
        check_levels(call.by)
        variables = (variable,) if call.by is None else (variable, call.by)
        unit = copies.unit_of(call.by)
        term = cls(call.label, variables, df, period, (), unit, shape, recipe.size)
        supports = term._supports(frame)
        most = frame.whole.most_knots if frame.whole else None
        curves = [Curve.learn(x, df or 0, period, recipe.size, most) for x in supports]
        term._check_rows(frame, max(curve.distinct for curve in curves))
        if copies.has_baseline(call, frame):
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

    def _announce_thin_levels(self, supports: list[Marginal]) -> None:
        gets = []
        for level, curve, x in zip(self._levels, self.curves, supports, strict=False):
            df = self._allowed_df(curve, x.size)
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
        if (
            self.df is not None
            or self.k
            or all(
                min(df + 1, MOST_DF) <= CROWDED * len(self.curves[at].space.knots)
                or len(self.curves[at].space.knots) >= self.curves[at].distinct
                for df, at in zip(dfs, live, strict=True)
            )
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
        names = copies.copy_names(self.label, self.by)
        return tuple(name for name, curve in zip(names, self.curves, strict=True) if curve.exists)

    def typed_df(self, non_linear: float, edf: float) -> float:
        return non_linear + (self.period is None)

    def factors(self, frame: Frame) -> list[Factor]:
        return copies.cells(self.by, frame)

    def landmarks(self, level: int) -> Floats | None:
        return self.curves[level].space.knots if self.period is None else None

    def margins(self, frame: Frame) -> tuple[Term, ...]:
        if self.by is None:
            return ()
        x, by = self.variables
        curve = Curve.learn(frame.marginal(x.label), self.df or 0, self.period)
        df = min(self.df or _STAND_IN_DF, curve.distinct - 1)
        shared = Smooth(f"s({x.label})", (x,), df, self.period, (curve,))
        return shared, copies.main_effect(by)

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
        return copies.column_names(
            self.label, self.by, [self.variables[0].label] * (not self.period)
        )

    @property
    def is_sparse(self) -> bool:
        return len(self.curves) > copies.MOST_DENSE_LEVELS

    def columns(self, frame: Frame) -> Matrix:
        x = frame.numbers(self.variables[0].label)
        if self.by is None:
            return x[:, None] if self.period is None else np.empty((len(x), 0))
        count, (codes, scale) = len(self.curves), copies.codes_and_scale(self.by, frame)
        means, exists = np.array([(curve.mean, curve.exists) for curve in self.curves]).T
        entries = [((codes - 1) % count, scale)]
        if self.period is None:
            entries.append((count + codes, scale * (x - means[codes]) * exists[codes]))
        positions, values = (np.column_stack(each) for each in zip(*entries, strict=True))
        matrix = sparse_rows(positions, values, self.width)
        return matrix if self.is_sparse else matrix.toarray()

    def restrictions(self, frame: Frame) -> list[Restriction]:
        if not self.shape:
            return []
        found, live = [], [at for at, curve in enumerate(self.curves) if curve.exists]
        for at, (curve, x, scale) in zip(live, self._on_supports(frame), strict=True):
            line, rows = inequalities(curve.space, self.shape)
            slope = self.by_unit * (np.arange(self.width) == self.width - len(self.curves) + at)
            restyled = partial(self._restyled, curve, x, scale, slope)
            is_free = self.df is None and len(curve.space.knots) >= _LEAST_RESTYLED
            found.append(Restriction(np.outer(line, slope), rows, restyled if is_free else None))
        return found

    def _restyled(
        self, curve: Curve, x: Floats, scale: Any, slope: Floats, plain: Floats, own: Floats
    ) -> tuple[Smoother, Floats] | None:
        free = (slope @ plain) * curve.space.linear + own
        if (suited := suited_penalty(curve.space, x, self.shape, free)) is None:
            return None
        basis, penalties, mapping = suited
        basis = basis if scale is None else scaled(basis, scale)
        return RidgeSmoother(basis, penalties, basis.size - 2, None), mapping

    def _scales(self, frame: Frame) -> list[Any]:
        return copies.scales(self.by, self.by_unit, frame)

    def _supports(self, frame: Frame) -> list[Marginal]:
        x, by = self.variables[0].label, self.by.label if self.by else ""
        return [frame.marginal(x, by, code) for code in range(max(len(self._levels), 1))]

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
        return self.df is not None and self.by is None and self.period is None and not self.shape

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        variable, by, is_plain = self.variables[0], self.by, self.period is None
        x = writing.written(variable)
        x = writing.brief(x if self.period is None else call("%%", x, self.period))

        def curve(code: int, fixed: dict[str, Column]) -> Expression:
            own = self.curves[code]
            edges = own.space.knots if own.exists or not is_plain else own.mean + np.arange(2.0)
            axis = Axis(variable, x, edges, straight=(is_plain, is_plain))
            return as_pieces(self, coefficients, [axis], fixed)

        return copies.written(by, curve)


def _check_shape(recipe: Recipe, is_plain: bool, df: float | None) -> None:
    if recipe.basis == "cc":
        raise FormulaError("A curve that repeats can have no shape. Leave out one of the two.")
    if not is_plain:
        raise FormulaError("A shape needs the usual penalty. Leave out m and fx; df= fixes the df.")
    if recipe.size and recipe.size < (least := max(4, math.ceil(df or 0) + 1)):
        raise FormulaError(f"With this shape and df, k must be at least {least}.")
