"""What the smoothers with a modest number of functions, each with its own penalties, share."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gamformula.errors import DataError, DataWarning, warn
from gamformula.formula.data.columns import Factor, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.syntax.blame import listing
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.basis import Basis, sparse_rows
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.spectrum import binned_scores, excess_power
from gamformula.numerics.splines.ridge import RidgeSmoother
from gamformula.numerics.splines.rows import scaled
from gamformula.terms.base import Matrix, Term
from gamformula.terms.call import Call
from gamformula.terms.smooth import by as copies
from gamformula.terms.smooth.balance import check_balance
from gamformula.terms.smooth.options import can_vanish, check_levels, is_unpenalised

MOST_FUNCTIONS = 2_000
MOST_VALUES = 250_000_000
# In a term that can vanish, how many times the smoothest curve's prior variance a line has.
_LINE_VARIANCE = 30


def check_size(functions: int, per_row: int, rows: int) -> None:
    """Refuse a basis that is too large to hold or to solve for, before any of it is built."""
    if functions > MOST_FUNCTIONS:
        raise DataError(
            f"The basis would have {functions:,} functions, and the limit is "
            f"{MOST_FUNCTIONS:,}. Lower k, or use fewer variables."
        )
    if per_row * rows > MOST_VALUES:
        raise DataError(
            f"The basis would hold {per_row:,} values for each of {rows:,} rows, and the limit is "
            f"{MOST_VALUES:,} values. Use fewer rows, or a smaller basis: te(x, z) holds 16 a row."
        )


@dataclass(frozen=True, eq=False, repr=False)
class LowRank(Term):
    """A smoother whose unpenalised polynomials are its parametric columns.

    Attributes
    ----------
    has_by, by_unit
        Whether the last variable is ``by``, and the unit in which the bases take a numeric one.
    absent
        The levels of ``by`` that have no smoother of their own.
    fx
        Whether there is no penalty.
    grows
        Whether the basis is enlarged when the fit nearly fills it.
    shrunk
        Whether the polynomials are penalised too, so that the term can vanish.
    """

    has_by: bool = field(default=False, kw_only=True)
    by_unit: float = field(default=1.0, kw_only=True)
    absent: tuple[int, ...] = field(default=(), kw_only=True)
    fx: bool = field(default=False, kw_only=True)
    grows: bool = field(default=True, kw_only=True)
    shrunk: bool = field(default=False, kw_only=True)

    is_smoother = is_surface = True

    @property
    @abstractmethod
    def _powers(self) -> list[tuple[int, ...]]:
        """The powers of the centred inputs in each parametric column."""

    @abstractmethod
    def _centred(self, frame: Frame) -> Floats:
        """Return the inputs less their means."""

    @abstractmethod
    def _basis(self, frame: Frame) -> Basis:
        """Return all the functions, without ``by``."""

    @property
    @abstractmethod
    def _roughness(self) -> Floats:
        """The roughness of each function, with a row for each smoothing parameter."""

    def _completed(self, call: Call, frame: Frame) -> Self:
        """Return the term with the ``by`` and the ``fx`` of its call."""
        by, fx = call.by, is_unpenalised(call)
        shrunk = can_vanish(call) and not fx and self._fixed_df() is None
        term = replace(self, fx=fx, grows=self.grows and not fx, shrunk=shrunk)
        if by is None:
            check_balance(frame.weights, "weights", is_dense=True)
            return term
        check_levels(by)
        unit = copies.unit_of(by)
        term = replace(term, variables=(*self.variables, by), has_by=True, by_unit=unit)
        if by.is_factor:
            check_balance(frame.weights, "weights", is_dense=True)
        else:
            weights = frame.weights * (frame.numbers(by.label) / unit) ** 2
            check_balance(weights + (not weights.any()), f"values of {by.label}", is_dense=True)
        thin = [at for at, rows, _ in term._copies(frame) if term._largest_df(rows) < 1]
        inputs = listing([each.label for each in self.inputs])
        if len(thin) == max(len(by.levels), 1):
            where = f"In every level of {by.label}" if by.levels else f"Where {by.label} is not 0"
            raise DataError(f"{where}, there are too few distinct values of {inputs} to smooth.")
        if thin:
            warn(
                f"In {self.label}, these levels have too few distinct values of {inputs} for more "
                f"than a polynomial: {listing([level_name(by.levels[at]) for at in thin], 5)}.",
                DataWarning,
            )
        return replace(term, absent=tuple(sorted({*thin, *[0] * copies.has_baseline(call, frame)})))

    @property
    def inputs(self) -> tuple[Variable, ...]:
        """The variables that are smoothed."""
        return self.variables[:-1] if self.has_by else self.variables

    @property
    def by(self) -> Variable | None:
        return self.variables[-1] if self.has_by else None

    @property
    def fills_gaps(self) -> bool:
        return True

    @property
    def smoother_names(self) -> tuple[str, ...]:
        names = copies.copy_names(self.label, self.by)
        return tuple(name for at, name in enumerate(names) if at not in self.absent)

    def typed_df(self, non_linear: float, edf: float) -> float:
        return non_linear + len(self._powers) * (not self.shrunk) if self.has_by else edf

    def factors(self, frame: Frame) -> list[Factor]:
        return copies.cells(self.by, frame)

    def margins(self, frame: Frame) -> tuple[Term, ...]:
        if self.by is None:
            return ()
        label = f"s({', '.join(each.label for each in self.inputs)})"
        shared = replace(self, label=label, variables=self.inputs, has_by=False, absent=())
        return shared, copies.main_effect(self.by)

    @property
    def _polynomial_names(self) -> list[str]:
        return [
            ":".join(
                each.label + f"^{power}" * (power > 1)
                for each, power in zip(self.inputs, powers, strict=True)
                if power
            )
            for powers in self._powers
        ]

    @abstractmethod
    def _polynomials(self, frame: Frame) -> Floats:
        """Return a column for each of the ``_powers``."""

    @property
    def names(self) -> tuple[str, ...]:
        plain = [] if self.shrunk else self._polynomial_names
        if self.by is None:
            return tuple(f"{self.label}.{name}" for name in plain)
        is_empty = self.shrunk and self._is_multiplied
        return () if is_empty else copies.column_names(self.label, self.by, plain)

    @property
    def is_sparse(self) -> bool:
        return self.by is not None and len(self.by.levels) > copies.MOST_DENSE_LEVELS

    def columns(self, frame: Frame) -> Matrix:
        polynomials = np.empty((frame.size, 0)) if self.shrunk else self._polynomials(frame)
        if self.by is None or not self.width:
            return polynomials
        count, each = max(len(self.by.levels), 1), polynomials.shape[1]
        codes, scale = copies.codes_and_scale(self.by, frame)
        positions = np.column_stack(
            ((codes - 1) % count, count + each * codes.astype(int)[:, None] + np.arange(each))
        )
        values = np.column_stack((scale, polynomials * scale[:, None]))
        matrix = sparse_rows(positions, values, self.width)
        return matrix if self.is_sparse else matrix.toarray()

    @property
    def _has_constant(self) -> bool:
        """Whether the first function is the constant."""
        return True

    @cached_property
    def _lines(self) -> Ints:
        """The functions that have a penalty only because the term can vanish."""
        free = np.flatnonzero(self._roughness.sum(axis=0) == 0)
        return free[self._has_constant and not self._is_multiplied :] if self.shrunk else free[:0]

    @property
    def _is_multiplied(self) -> bool:
        return self.by is not None and not self.by.is_factor

    @cached_property
    def _functions(self) -> Ints:
        """The function that each coefficient multiplies: the ``_lines`` have two each."""
        return np.append(np.arange(self._roughness.shape[1]), self._lines)

    @cached_property
    def _penalties(self) -> Floats:
        """The roughness, and for the ``_lines`` a penalty of their own and a share in the others.

        That share says that a variable which has a curve is likely to have a slope. So noise must
        be stronger to pass for a curve, and the slope of a real curve is hardly shrunk.
        """
        roughness, lines = self._roughness, self._lines
        if not len(lines):
            return roughness
        smoothest = np.where(roughness > 0, roughness, np.inf).min(axis=1, keepdims=True)
        shared = np.hstack((roughness, np.tile(smoothest / _LINE_VARIANCE, len(lines))))
        return np.vstack((shared, np.isin(np.arange(shared.shape[1]), lines)))

    def _copies(self, frame: Frame) -> Iterator[tuple[int, Frame, Any]]:
        """Yield each copy that exists, the rows at which it counts, and what multiplies it."""
        for at, scale in enumerate(copies.scales(self.by, self.by_unit, frame)):
            if at not in self.absent:
                yield at, frame if scale is None else frame.take(scale != 0), scale

    def binned(self, frame: Frame, scores: Floats) -> Floats:
        found = [
            binned_scores(self._places(rows), scores if by is None else (scores * by)[by != 0])
            for _, rows, by in self._copies(frame)
        ]
        return np.array(found)

    def _excess_power(self, binned: Floats) -> Floats:
        """Return the pattern that is left at each frequency, over all the copies."""
        return np.asarray(sum(map(excess_power, binned)) / np.sqrt(len(binned)))

    def _places(self, frame: Frame) -> Floats:
        """Return the inputs from 0 to 1, on the scale on which the basis is evenly detailed."""
        low, high = np.array([each.range for each in self.inputs]).T
        return np.asarray((frame.matrix(each.label for each in self.inputs) - low) / (high - low))

    def _scaled_basis(self, rows: Frame, scale: Any) -> Basis:
        basis = self._basis(rows)
        if len(self._lines):
            basis = basis.with_mapping(basis.mapping[:, self._functions])
        return basis if scale is None else scaled(basis, scale)

    def bases(self, frame: Frame) -> list[Basis]:
        return [self._scaled_basis(rows, scale) for _, rows, scale in self._copies(frame)]

    def _largest_df(self, rows: Frame) -> int:
        """Return the df that the functions and the distinct rows allow beyond the polynomials."""
        size = self._roughness.shape[1]
        # The first few rows nearly always show that there are enough.
        for some in (rows.take(slice(4 * size)), rows):
            centred = self._centred(some)
            ranges = np.abs(centred).max(axis=0, initial=1e-300)
            # Two different rows all but never agree in a combination with irrational weights.
            keys = (centred / ranges * np.sqrt(np.pi + np.arange(len(ranges)))).sum(axis=1)
            if (distinct := len(np.unique(keys))) >= size:
                break
        return min(size, distinct) - int(np.count_nonzero(self._penalties.sum(axis=0) == 0))

    def _fixed_df(self) -> float | None:
        """Return the non-linear df, unless the data choose it."""
        return np.inf if self.fx else None

    def smoothers(self, frame: Frame) -> list[Smoother]:
        return [
            RidgeSmoother(
                self._scaled_basis(rows, scale),
                self._penalties,
                max(self._largest_df(rows), 1),
                self._fixed_df(),
            )
            for _, rows, scale in self._copies(frame)
        ]
