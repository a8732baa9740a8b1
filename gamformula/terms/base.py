"""What every term of a model is and does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.formula.data.columns import NUMBER, Factor, Level
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import read_rows
from gamformula.formula.syntax.parser import parse
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.local.polynomials import Windows
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.symbols import Expression
from gamformula.terms.call import Call, Signature

INTERCEPT = "(Intercept)"
Matrix: TypeAlias = Floats | sparse.csr_array


@dataclass(frozen=True, eq=False)
class Restriction:
    """The shape of one curve: ``plain`` @ b + ``rows`` @ t is at least 0.

    b is the term's parametric coefficients, and t those of the curve's smoother.

    Attributes
    ----------
    restyled
        If the smoothness is chosen: from b and t of the free curve, a smoother whose penalty suits
        such a curve with this shape, and the map from its coefficients to t; or None.
    """

    plain: Floats
    rows: Floats
    restyled: Callable[[Floats, Floats], tuple[Smoother, Floats] | None] | None


@dataclass(frozen=True, eq=False, repr=False)
class Term(ABC):
    """A fitted term: immutable plain data that gives its columns and smoothers for any rows.

    A kind of term is a subclass, declared as ``@dataclass(frozen=True, eq=False, repr=False)``,
    and a line in ``terms/registry.py``.

    Attributes
    ----------
    label
        The term as typed, with Python's spacing.
    variables
        Every variable that it reads from a Frame, with ``by`` last.
    """

    label: str
    variables: tuple[Variable, ...]

    signature: ClassVar[Signature] = Signature()
    is_smoother: ClassVar[bool] = False
    # Random effects are predictions around zero, so they are never centred.
    is_random: ClassVar[bool] = False
    # Whether it is a straight line in its one variable.
    is_line: ClassVar[bool] = False
    # Whether, given several variables, it is one smooth function of them all.
    is_surface: ClassVar[bool] = False
    # Whether its columns, with the constant, span functions that the rows' range alone decides.
    is_basis: ClassVar[bool] = False
    # Whether it takes breaks or boundary knots from the ends of its variable's range.
    uses_range: ClassVar[bool] = False
    # The attributes that the repr shows, unless they are None.
    shown: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Term":
        """Choose knots, breaks or levels from the training rows.

        A DataError or FormulaError raised here gets the term's label and a caret from the caller.
        This default serves a term that has nothing to choose.
        """
        return cls(call.label, call.variables)

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The names of the parametric columns."""

    @property
    def width(self) -> int:
        """The number of parametric columns."""
        return len(self.names)

    @property
    def is_sparse(self) -> bool:
        """Whether ``columns`` gives a sparse matrix."""
        return False

    @abstractmethod
    def columns(self, frame: Frame) -> Matrix:
        """Return the parametric columns, n x len(names). Callers must not write to them."""

    def bases(self, frame: Frame) -> list[Basis]:
        """Return the basis of each non-linear part at any rows."""
        return []

    def smoothers(self, frame: Frame) -> list[Smoother]:
        """Return the smoother of each non-linear part on the training rows."""
        return []

    def windows(self, frame: Frame) -> Windows | None:
        """Return the kernel windows over any rows, if its smoother is a local regression."""
        return None

    def refined(self, frame: Frame, dfs: tuple[float, ...]) -> "Term":
        """Return the term with more knots if the non-linear df that were chosen need them."""
        return self

    @property
    def may_grow(self) -> bool:
        """Whether pattern in the residuals can make its basis larger."""
        return False

    def binned(self, frame: Frame, scores: Floats) -> Floats:
        """Return the sums of some rows' weighted residuals by which a term ``may_grow``."""
        return np.zeros(0)

    def enlarged(self, frame: Frame, binned: Floats) -> "Term":
        """Return the term with a larger basis if the ``binned`` residuals show what it cannot."""
        return self

    def restrictions(self, frame: Frame) -> list[Restriction]:
        """Return the shape that each of its smoothers is held to, if they have one."""
        return []

    @property
    def lags(self) -> tuple[int, ...]:
        """The lag of each variable, if they are all one series."""
        return ()

    @property
    def series(self) -> str:
        """The expression that a term with ``lags`` takes from earlier rows."""
        return parse(self.variables[0].label).args[0].label

    @property
    def fills_gaps(self) -> bool:
        """Whether its parametric columns silently give way to other terms that have them too."""
        return False

    @property
    def bounded(self) -> tuple[Variable, ...]:
        """The variables for which a value beyond the training range is an extrapolation."""
        return self.variables

    def covers(self, frame: Frame) -> Bools:
        """Mark the rows at which the term has a value: all, unless it has gaps as cut() may."""
        return np.ones(frame.size, dtype=bool)

    def open_ended(self) -> "Term":
        """Return the term with any outermost breaks moved out, so that it covers held-out rows."""
        return self

    @property
    def crossed(self) -> tuple["Term", ...]:
        """The terms that an interaction multiplies, or the term itself."""
        return (self,)

    @property
    def by(self) -> Variable | None:
        """The variable that multiplies the term's curve, or whose levels each have one."""
        return None

    def margins(self, frame: Frame) -> tuple["Term", ...]:
        """Return the main effects that a term with ``by`` has within it, as terms."""
        return ()

    @property
    def cycle(self) -> float | None:
        """The period with which the term repeats, if it does."""
        return None

    @property
    def steps(self) -> Floats | None:
        """The breaks of a step function."""
        return None

    def landmarks(self, level: int) -> Floats | None:
        """Return the knots of one level's curve, which show where it has data and detail."""
        return None

    @property
    def sloped(self) -> tuple[Variable, ...]:
        """The variables along which the term has a derivative."""
        return tuple(variable for variable in self.variables if not variable.is_factor)

    @property
    def is_curved(self) -> bool:
        """Whether it is a non-linear function of its own, rather than a line, factor or product."""
        return not (self.is_line or len(self.crossed) > 1 or self.variables[0].is_factor)

    def factors(self, frame: Frame) -> list[Factor]:
        """Return the factors in whose every cell the term has a free constant, if there are any."""
        return []

    @property
    def compares_levels(self) -> bool:
        """Whether its columns are contrasts of a factor of the data, and so need two levels."""
        return False

    @property
    def baseline(self) -> Level | None:
        """The level that the term compares the others with, if it has one."""
        return None

    @property
    def smoother_names(self) -> tuple[str, ...]:
        """A name for each of its smoothers."""
        return (self.label,) * self.is_smoother

    def typed_df(self, non_linear: float, edf: float) -> float:
        """Return the df of a smoother as a formula counts them, given the whole term's ``edf``."""
        return edf

    @property
    def shape_key(self) -> tuple[object, ...]:
        """What, beside its variables, decides the functions that its smoothers can draw."""
        return (self.cycle,)

    def has_fixed_span(self, typed: Collection[str]) -> bool:
        """Tell whether, with these options typed, only the range of the rows shapes the term."""
        return not self.is_smoother

    @property
    def in_r_gam(self) -> bool:
        """Whether R's gam package can fit it, so that its anova tables have a meaning."""
        return not self.is_smoother

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        """Return the term as a function of the raw columns, for equations and SQL.

        The ``coefficients`` are those of its columns, and then of each of its bases.
        """
        raise ValueError(f"{self.label} cannot be written as an equation or in SQL.")

    def design_matrix(self, data: Any) -> pd.DataFrame:
        """Return the columns of the term for any table.

        Parameters
        ----------
        data
            A table that has the term's own inputs.

        Returns
        -------
        DataFrame
            The parametric columns, and then the basis functions of any smoother, on the index of
            ``data``. A row with a missing input is NaN.

        Examples
        --------
        >>> from gamformula.terms.design import learn_design
        >>> design, _ = learn_design("y ~ g", {"y": [1, 2, 3], "g": ["a", "b", "c"]})
        >>> design.terms["g"].design_matrix({"g": ["c", None]})
            gb   gc
        0  0.0  1.0
        1  NaN  NaN
        """
        frame = read_rows(self.label, data, self.variables, [each.label for each in self.bounded])
        blocks = [self.columns(frame), *(basis.tocsr() for basis in self.bases(frame))]
        values = np.hstack([b if isinstance(b, np.ndarray) else b.toarray() for b in blocks])
        extra = [f"{self.label}.{i + 1}" for i in range(values.shape[1] - self.width)]
        return pd.DataFrame(frame.spread(values), frame.full_index, [*self.names, *extra])

    def __repr__(self) -> str:
        values = {name: getattr(self, name) for name in self.shown}
        facts = [f"{k}={self._write(k, v)}" for k, v in values.items() if v is not None]
        return f"<{type(self).__name__} {self.label}{': ' * bool(facts)}{', '.join(facts)}>"

    def _write(self, name: str, value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{len(items)} for {key}" for key, items in value.items())
        if isinstance(value, tuple | np.ndarray):
            ends = value if len(value) <= 8 else [*value[:3], ..., *value[-2:]]
            items = ", ".join("..." if item is ... else self._write(name, item) for item in ends)
            return f"[{items}]" + f" ({len(value)})" * (len(value) > 8)
        if isinstance(value, float):
            on_axis = name.endswith(("knots", "breaks")) and np.isfinite(value)
            return (self.variables[0].unit if on_axis else NUMBER).format(value)
        return repr(value)


def numbered(label: str, count: int) -> tuple[str, ...]:
    """Name the columns of a basis as R does."""
    return (label,) if count == 1 else tuple(f"{label}{i + 1}" for i in range(count))
