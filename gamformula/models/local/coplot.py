"""Conditioning plots: a scatter and a local fit within each slice of one or two variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from gamformula.engine.local.likelihood import FamilyLikelihood
from gamformula.engine.local.newton import LocalModel
from gamformula.engine.local.smoother import LocalSmoother
from gamformula.errors import DataError
from gamformula.families.registry import get_family
from gamformula.formula.data.columns import Numeric, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.syntax.algebra import sides
from gamformula.formula.training import read_variables
from gamformula.models.grids import curve_grid
from gamformula.models.local.options import check_span
from gamformula.models.options import check_choice, read_kernel, real_number, whole_number
from gamformula.models.threads import on_one_thread
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.local.windows import Width
from gamformula.report.panels import Conditioned, Curves, Line, Points
from gamformula.report.plots import Where, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PANELS = 100


@on_one_thread
def coplot(
    formula: str,
    data: Any,
    number: int | tuple[int, int] | None = None,
    overlap: float = 0.5,
    *,
    kernel: str = "tricube",
    span: float = 0.75,
    degree: int = 1,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
    ax: Where = None,
) -> Figure:
    """Draw y against x, with a local regression, for each slice of one or two other variables.

    Parameters
    ----------
    formula : str
        ``"y ~ x | a"``, or ``"y ~ x | a * b"`` with a across the columns and b down the rows.
    data : table
    number : int or pair of int, optional
        How many intervals of about equal counts a numeric condition is cut into: by default 6,
        or 4 each for two conditions. A factor, or a number with no more values than this, has a
        panel for each level.
    overlap : float
        The share of its rows that an interval has in common with the next.
    kernel, span, degree
        Of the local regression in each panel.
    weights, subset, missing, functions, variables
        As in ``gam``.
    ax : sequence of Axes, optional
        One for each panel.

    Examples
    --------
    >>> import gamformula as gf
    >>> len(coplot("wage ~ age | year", gf.datasets.wages(), number=3).axes)
    3
    """
    shape = read_kernel(kernel)
    check_span(span)
    check_choice("degree", degree, (0, 1, 2, 3))
    real_number("overlap", overlap, lambda share: 0 <= share < 1, "a share from 0 to below 1")
    rows: dict[str, Any] = {"weights": weights, "subset": subset, "missing": missing}
    reader, frame = read_variables(
        formula, data, conditions="either", functions=functions, variables=variables, **rows
    )
    given = reader.conditions
    if len(reader.predictors) != 1 or len(given) not in (1, 2):
        message = 'A coplot has one predictor and one or two conditions, as in "y ~ x | a * b".'
        raise sides(formula)[1].error(formula, message)
    strips = [
        _slices(variable, frame, count, overlap)
        for variable, count in zip(given, _numbers(number, len(given)), strict=True)
    ]
    across, down = strips[0], strips[1] if len(strips) > 1 else []
    if (count := len(across) * max(len(down), 1)) > MAX_PANELS:
        raise DataError(f"{formula} needs {count} panels; the limit is {MAX_PANELS}. Use fewer.")
    predictor, response = reader.predictors[0], cast(Variable, reader.response)
    x, y = frame.numbers(predictor.label), cast(Numeric, frame.response).values

    def cell(inside: Bools) -> Curves:
        points = Points(predictor.unit.show(x[inside]), response.unit.show(y[inside]))
        counts = np.sort(np.unique(x[inside], return_counts=True)[1])
        if len(counts) < degree + 3:
            return Curves("", "", (), points)
        # However x is tied, so many rows hold enough distinct values, and the curve cannot jump.
        least = int(counts[-degree - 2 :].sum()) + 1
        width = Width(shape, neighbors=max(int(span * inside.sum()), least))
        grid, fit = _curve(x[inside], y[inside], frame.weights[inside], width, int(degree))
        return Curves("", "", (Line(predictor.unit.show(grid), response.unit.show(fit)),), points)

    bands = [inside for _, inside in down] or [np.ones(frame.size, dtype=bool)]
    cells = tuple(tuple(cell(band & inside) for _, inside in across) for band in bands)
    columns, labels = (tuple(label for label, _ in each) for each in (across, down))
    return draw(Conditioned(predictor.label, response.label, cells, columns, labels), ax)


def _numbers(number: Any, conditions: int) -> list[int]:
    if number is None:
        number = 6 if conditions == 1 else 4
    numbers = number if isinstance(number, tuple | list) else [number] * conditions
    if len(numbers) != conditions:
        raise ValueError(f"number must be one count, or one for each condition, not {number!r}.")
    return [whole_number("number", each, 1, MAX_PANELS) for each in numbers]


def intervals(x: Floats, number: int, overlap: float) -> Floats:
    """Return the distinct closed intervals, as rows (low, high), that hold about equal counts."""
    size = len(x) / (number * (1 - overlap) + overlap)
    firsts = np.arange(number) * size * (1 - overlap)
    ranks = np.rint([1 + firsts, size + firsts]).astype(np.intp) - 1
    ends = np.sort(x).take(np.maximum.accumulate(ranks), mode="clip")
    return np.unique(ends.T, axis=0)


def _slices(
    variable: Variable, frame: Frame, number: int, overlap: float
) -> list[tuple[str, Bools]]:
    """Return the label and the rows of each level or interval."""
    label = variable.label
    if variable.is_factor:
        if len(variable.levels) > MAX_PANELS:
            raise DataError(
                f"{label} has {len(variable.levels)} levels; the limit is {MAX_PANELS}."
            )
        return [
            (f"{label} = {level_name(level)}", frame.codes(label) == code)
            for code, level in enumerate(variable.levels)
        ]
    x = frame.numbers(label)
    values = np.unique(x)
    ends = (
        np.column_stack([values, values])
        if len(values) <= number
        else intervals(x, number, overlap)
    )
    distinct = np.unique(ends)
    for digits in range(3, 18):
        names = {end: variable.unit.format(end, digits) for end in distinct}
        if len(set(names.values())) == len(names):
            break
    return [
        (
            f"{label} = {names[low]}" if low == high else f"{label}: {names[low]} to {names[high]}",
            (x >= low) & (x <= high),
        )
        for low, high in ends
    ]


def _curve(
    x: Floats, y: Floats, weights: Floats, width: Width, degree: int
) -> tuple[Floats, Floats]:
    model = LocalModel(FamilyLikelihood(get_family("gaussian")), degree, np.ptp(x, keepdims=True))
    smoother = LocalSmoother(model, x[None], y[None], weights, np.empty((0, len(x))), 0 * x, None)
    grid = curve_grid(x)
    return grid, smoother.at(grid[None], width).values[:, 0]
