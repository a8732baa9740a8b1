"""Lay panels out in a figure. matplotlib is imported only when something is drawn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gamformula.report.extras import import_extra
from gamformula.report.panels import Conditioned, Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Where: TypeAlias = "Axes | Sequence[Axes] | NDArray[Any] | None"


def draw(panels: Panel | Sequence[Panel] | Conditioned, ax: Where = None) -> Figure:
    """Draw the panels in a grid and return the figure.

    Parameters
    ----------
    panels : panel, sequence of panels, or Conditioned
    ax : Axes or sequence of Axes, optional
        One for each panel. By default a new pyplot figure is made, which ``plt.show()`` shows.

    Examples
    --------
    >>> from gamformula.report.panels import Curves, Line
    >>> draw(Curves("dose", "effect", (Line([1, 2, 3], [1, 4, 9]),))).axes[0].get_xlabel()
    'dose'
    """
    import_extra("matplotlib.pyplot", "plot")
    from gamformula.report import artists

    if isinstance(panels, Conditioned):
        return _draw_conditioned(panels, ax)
    panels = panels if isinstance(panels, Sequence) else [panels]
    count = len(panels)
    if count == 0:
        raise ValueError("There is nothing to plot: the model has no term that can be drawn.")
    usual = (5.6, 4.0) if count == 1 else (4.0, 3.2)
    width, height = map(max, zip(*(artists.room_for(each, usual) for each in panels), strict=True))
    axes = _axes(ax, count, _columns(count), (width, height))
    for panel, target in zip(panels, axes, strict=True):
        artists.draw_panel(panel, target)
    return _figure(axes[0])


def _columns(count: int) -> int:
    return count if count <= 3 else math.ceil(math.sqrt(count))


def _axes(ax: Where, count: int, columns: int, size: tuple[float, float]) -> list[Axes]:
    """Return the caller's axes, or those of a new figure whose panels have the size in inches."""
    import matplotlib.pyplot as plt

    if ax is None:
        rows = math.ceil(count / columns)
        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    axes: list[Axes] = np.asarray(ax, dtype=object).ravel().tolist()
    if len(axes) < count:
        raise ValueError(
            f"This plot has {count} panels, but ax holds {len(axes)}. Pass one Axes for each "
            "panel, plot fewer terms, or leave ax out."
        )
    return axes[:count]


def _figure(ax: Axes) -> Figure:
    return ax.figure.figure


def _draw_conditioned(grid: Conditioned, ax: Where) -> Figure:
    from gamformula.report.artists import as_typed, draw_curves

    cells = [cell for row in grid.cells for cell in row]
    columns = len(grid.columns) if grid.rows else _columns(len(cells))
    axes = _axes(ax, len(cells), columns, (2.6, 2.4) if columns > 2 else (3.2, 2.8))
    for target in axes[1:]:
        target.sharex(axes[0])
        target.sharey(axes[0])
    strip: dict[str, Any] = {"fontsize": "small", "bbox": {"fc": "0.92", "ec": "none", "pad": 2.5}}
    for place, (cell, target) in enumerate(zip(cells, axes, strict=True)):
        row, column = divmod(place, columns)
        lowest = place + columns >= len(cells)
        draw_curves(cell, target, legend=place == 0)
        target.grid(color="0.92", linewidth=0.6)
        target.set_axisbelow(True)
        target.tick_params(labelsize="small", labelleft=column == 0, labelbottom=lowest)
        target.set_xlabel(as_typed(grid.xlabel, 28) if lowest else "")
        target.set_ylabel(as_typed(grid.ylabel, 26) if column == 0 else "")
        if place < len(grid.columns):
            target.set_title(as_typed(grid.columns[place], 32), **strip)
        if grid.rows and column == columns - 1:
            label, beside = as_typed(grid.rows[row], 30), target.transAxes
            target.text(1.04, 0.5, label, transform=beside, rotation=-90, va="center", **strip)
    figure = _figure(axes[0])
    if ax is None and grid.title:
        figure.suptitle(as_typed(grid.title, 80), fontsize="medium")
    return figure
