"""What the density estimates and the classifiers built on them share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.models.fit import FormulaFit
from gamformula.models.grids import contours, curve_grid, widened
from gamformula.models.options import whole_number
from gamformula.numerics.arrays import Floats
from gamformula.numerics.density.estimates import SampledDensity, heights
from gamformula.report.formats import describe_rows
from gamformula.report.panels import Curves, Line, Panel
from gamformula.report.plots import Where, draw
from gamformula.report.tables import Report, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DensityT = TypeVar("DensityT", bound=SampledDensity)
MOST_VARIABLES = 200


def points_of(frame: Frame, variables: Sequence[Variable]) -> Floats:
    """Return numeric variables as an array of shape (variables, rows), which is only to be read."""
    if len(variables) > MOST_VARIABLES:
        raise DataError(
            f"A joint density takes at most {MOST_VARIABLES} variables, not {len(variables)}."
        )
    columns = [frame.numbers(variable.label) for variable in variables]
    return columns[0][None] if len(columns) == 1 else np.array(columns)


def origins(variables: Sequence[Variable]) -> Floats:
    """Return what to subtract from ``points_of``, so that values between them keep their digits.

    That is the least value of a variable that lies far from zero, which is subtracted exactly.
    """
    ranges = (variable.range for variable in variables)
    return np.array([[low if abs(low) > 4 * (high - low) else 0.0] for low, high in ranges])


def check_spread(points: Floats, variables: Sequence[Variable], place: str, advice: str) -> None:
    """Refuse a variable that has one value. ``place`` is empty, or names the class."""
    for variable, low, high in zip(variables, points.min(axis=1), points.max(axis=1), strict=True):
        if high - low <= max(1e-15 * abs(high), 1e-150):
            raise DataError(
                f"{variable.label} is {variable.unit.format(low)} in every row{place}, so it has "
                f"no spread to estimate. {advice}"
            )


@dataclass(frozen=True, eq=False, repr=False)
class DensitySummary(Report):
    """The summary of a density estimate or a classifier.

    Attributes
    ----------
    lines
        The formula, the rows used, the settings and the statistics, as text.
    tables
        The unrounded DataFrames, by their titles.
    """

    lines: tuple[str, ...]
    tables: dict[str, pd.DataFrame]

    def blocks(self) -> list[str | Table]:
        tables = [Table(frame, f"{title}:", digits=5) for title, frame in self.tables.items()]
        return ["\n".join(self.lines), *tables]


@dataclass(frozen=True, eq=False, repr=False)
class FromDensities(FormulaFit):
    """A fit made of one density, or of one for each class."""

    def _summary(
        self, title: str, lines: Sequence[str], tables: dict[str, pd.DataFrame]
    ) -> DensitySummary:
        rows = describe_rows(self.nobs, self._frame.dropped)
        return DensitySummary((f"{title}: {self.formula}", rows, *lines), tables)

    def _curves(
        self,
        variable: Variable,
        ylabel: str,
        x: Floats,
        curves: Mapping[str, Floats],
        key: str = "",
    ) -> Curves:
        show = variable.unit.show
        lines = tuple(Line(show(x), y, label=label) for label, y in curves.items())
        rug = show(self._frame.numbers(variable.label))
        return Curves(variable.label, ylabel, lines, rug=rug, legend_title=key)

    def _line(self, variable: Variable, margin: float = 0.08) -> Floats:
        """Return places to draw a curve at, closer together where the rows are dense."""
        return curve_grid(self._frame.numbers(variable.label), widened(variable, margin), 400)

    def _contours(
        self, evaluate: Callable[[Frame], Mapping[str, Floats]], margin: float
    ) -> list[Panel]:
        return contours(self._reader.predictors, self._frame, evaluate, margin, 80)


@dataclass(frozen=True, eq=False, repr=False)
class DensityFit(FromDensities, Generic[DensityT]):
    """A fitted density of numeric variables."""

    _density: DensityT

    def _points(self, frame: Frame) -> Floats:
        return points_of(frame, self._reader.predictors)

    def _heights(self, points: Floats) -> Floats:
        return heights(self._density, points)

    def pdf(self, newdata: Any = None) -> pd.Series[float]:
        """Return the density. For dates and durations it is per day.

        Parameters
        ----------
        newdata : table, optional
            By default, the rows that were used. A row with a missing input gives NaN.

        Examples
        --------
        >>> import gamformula as gf
        >>> box = gf.kde("~ x", {"x": [0, 1]}, bandwidth=1, kernel="uniform")
        >>> box.pdf({"x": [0.5, 1.5, 3]}).round(3).tolist()
        [0.5, 0.25, 0.0]
        """
        values = self._at_rows(newdata, lambda frame: self._heights(self._points(frame)))
        return pd.Series(*values, name="pdf", copy=False)

    def logpdf(self, newdata: Any = None) -> pd.Series[float]:
        """Return the log density, which stays accurate where the density itself underflows.

        Parameters
        ----------
        newdata : table, optional
            By default, the rows that were used. A row with a missing input gives NaN.

        Examples
        --------
        >>> import gamformula as gf
        >>> gf.kde("~ x", {"x": [0, 1]}, bandwidth=1).logpdf({"x": [101]}).round(2).tolist()
        [-5001.61]
        """
        logs = self._at_rows(newdata, lambda frame: self._density.log_density(self._points(frame)))
        return pd.Series(*logs, name="logpdf", copy=False)

    def sample(self, n: int = 1, seed: int = 0) -> pd.DataFrame:
        """Draw ``n`` new rows from the density, with a column for each variable of the formula.

        Examples
        --------
        >>> import gamformula as gf
        >>> gf.kde("~ x", {"x": [0, 1, 3]}).sample(5, seed=1).shape
        (5, 1)
        """
        draws = self._density.sample(whole_number("n", n, 0, 10**8), np.random.default_rng(seed))
        return self._table(draws)

    def _table(self, points: Floats) -> pd.DataFrame:
        pairs = zip(self._reader.predictors, points, strict=True)
        return pd.DataFrame({variable.label: variable.unit.show(x) for variable, x in pairs})

    def plot(self, *, ax: Where = None) -> Figure:
        """Draw the density: a curve for one variable, contours for two, and else each margin.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            One for each panel.

        Examples
        --------
        >>> import gamformula as gf
        >>> gf.kde("~ x", {"x": [0, 1, 3]}).plot().axes[0].get_ylabel()
        'density'
        """
        count = len(self._reader.predictors)
        if count == 2:
            panels = self._contours(lambda at: {"density": self._heights(self._points(at))}, 0.08)
            return draw(panels, ax)
        return draw([self._margin(axis) for axis in range(count)], ax)

    def _margin(self, axis: int) -> Curves:
        variable = self._reader.predictors[axis]
        x = self._margin_line(axis)
        return self._curves(
            variable, "density", x, {"": heights(self._density.margin(axis), x[None])}
        )

    def _margin_line(self, axis: int) -> Floats:
        return self._line(self._reader.predictors[axis])
