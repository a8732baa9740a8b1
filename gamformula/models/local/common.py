"""What local fits of a numeric response and of classes share: width, coefficients and leverage."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamformula.errors import collect_warnings
from gamformula.formula.data.columns import Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.reader import Reader, read_rows
from gamformula.inference.distributions import critical_value
from gamformula.models.grids import contours, curve_grid
from gamformula.models.local.problem import LocalPlan, LocalProblem
from gamformula.models.threads import OnOneThread
from gamformula.numerics.arrays import Floats
from gamformula.report.panels import Curves, Line, Panel
from gamformula.report.plots import Where, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LocalResults(OnOneThread, ABC):
    """The results that do not depend on the kind of response."""

    _reader: Reader
    _frame: Frame
    _plan: LocalPlan

    @cached_property
    def _local(self) -> LocalProblem:
        smoother = self._plan.smoother(self._reader, self._frame)
        return LocalProblem(self._reader, self._frame, smoother, self._plan.width)

    @abstractmethod
    def _dispersion(self) -> tuple[float, float]:
        """Return the scale and its degrees of freedom, which are infinite if it is known."""

    @abstractmethod
    def _coefficient_labels(self, names: Sequence[str]) -> list[str]:
        """Label the coefficients of every linear predictor."""

    @property
    def kernel(self) -> str:
        """The name of the kernel."""
        return self._plan.kernel

    @property
    def degree(self) -> int:
        """The degree of the local polynomials."""
        return self._plan.degree

    @property
    def bandwidth(self) -> float | None:
        """The fixed bandwidth h, given or chosen; None if the neighbours set it."""
        return self._plan.bandwidth or None

    @property
    def neighbors(self) -> int | None:
        """The k whose k-th nearest row sets h; None for a fixed bandwidth."""
        return self._plan.neighbors or None

    @property
    def span(self) -> float | None:
        """``neighbors`` as a share of the rows."""
        return self._plan.neighbors / self._frame.size or None

    @property
    def search(self) -> pd.Series[float] | None:
        """The criterion at each width that was tried; None if the width was given."""
        if self._plan.tried is None:
            return None
        kind = "neighbors" if self.neighbors else "bandwidth"
        return pd.Series(self._plan.tried, name="criterion").rename_axis(kind)

    @property
    def hatvalues(self) -> pd.Series[float]:
        """The weight of each row's response in its own fitted value."""
        local = self._local
        return pd.Series(local.assessment.leverages, local.frame.index, name="hat", copy=True)

    @property
    def df(self) -> float:
        """The effective degrees of freedom: the sum of ``hatvalues``."""
        return float(self._local.assessment.leverages.sum())

    @property
    def edf(self) -> float:
        """Another name for ``df``."""
        return self.df

    @property
    def loocv(self) -> float:
        """The mean deviance of the rows, each left out of its own window."""
        return self._local.assessment.loocv

    @property
    def gcv(self) -> float:
        """The mean deviance over (1 - df / n)^2."""
        return self._local.assessment.gcv

    def _read_targets(self, newdata: Any) -> Frame:
        """Read only the variables that the kernel measures."""
        local = self._local
        if newdata is None:
            return local.frame
        return read_rows(local.reader.formula, newdata, local.variables, local.reader.bounded)

    def coefficients(self, newdata: Any = None, *, se_fit: bool = False) -> pd.DataFrame:
        """Return the local coefficients, on the link scale.

        For ``y ~ x1 + x2 | z`` they are the intercept and the slopes at each z. Otherwise they
        are those of the local polynomial in the offsets from each point: the fit, its gradient,
        and so on.

        Parameters
        ----------
        newdata : table, optional
            By default, the rows that were used. Only the variables after a ``|`` are needed.
        se_fit : bool
            Whether to return the coefficients under ``"fit"``, and their errors under ``"se"``.

        Examples
        --------
        >>> import gamformula as gf
        >>> rows = {"x": range(9), "y": [x * x for x in range(9)]}
        >>> fit = gf.local_regression("y ~ x", rows, bandwidth=4, degree=2)
        >>> fit.coefficients({"x": [3]}).round(6)
           (Intercept)    x  x^2
        0          9.0  6.0  1.0
        """
        local, frame = self._local, self._read_targets(newdata)
        names, values, errors = local.coefficients(frame, not local.reader.conditions, se_fit)
        labels = self._coefficient_labels(names)

        def table(numbers: Floats) -> pd.DataFrame:
            numbers = numbers.reshape(frame.size, len(labels))
            if newdata is None:
                return pd.DataFrame(numbers, frame.index, labels)
            return pd.DataFrame(frame.spread(numbers), frame.full_index, labels)

        if not se_fit:
            return table(values)
        se = errors * np.sqrt(self._dispersion()[0])
        return pd.concat({"fit": table(values), "se": table(se)}, axis=1)

    def _coefficient_panels(self, level: float | None) -> list[Panel]:
        local = self._local

        def curves(frame: Frame) -> tuple[list[str], Floats, Floats]:
            names, values, errors = local.coefficients(frame, not local.reader.conditions)
            labels = [
                name if "(Intercept)" in name else f"Coefficient of {name}"
                for name in self._coefficient_labels(names)
            ]
            return labels, values.reshape(-1, len(labels)).T, errors.reshape(-1, len(labels)).T

        if len(local.variables) > 1:
            with collect_warnings():  # of the blank corners
                return contours(
                    local.variables, local.frame, lambda at: dict(zip(*curves(at)[:2], strict=True))
                )
        label, show = local.variables[0].label, local.variables[0].unit.show
        x = local.frame.numbers(label)
        grid, (scale, df) = curve_grid(x), self._dispersion()
        panels: list[Panel] = []
        for name, value, error in zip(*curves(Frame.of({label: Numeric(grid)})), strict=True):
            line = Line(show(grid), value)
            if level is not None:
                margin = critical_value(level, df) * np.sqrt(scale) * error
                line = Line(show(grid), value, value - margin, value + margin)
            zero = () if "(Intercept)" in name else (0.0,)
            panels.append(Curves(label, name, (line,), rug=show(x), horizontal=zero))
        return panels

    def plot_coefficients(self, *, level: float = 0.95, ax: Where = None) -> Figure:
        """Draw each of ``coefficients`` as a curve with a pointwise band, or as contours.

        Parameters
        ----------
        level : float
            The coverage of the bands.
        ax : Axes or sequence of Axes, optional
            One for each panel.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.local_regression("wage ~ year | age", gf.datasets.wages(), span=0.5)
        >>> [axes.get_ylabel() for axes in fit.plot_coefficients().axes]
        ['(Intercept)', 'Coefficient of year']
        """
        return draw(self._coefficient_panels(level), ax)
