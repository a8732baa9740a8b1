"""Draw one panel on one matplotlib Axes. Importing this module imports matplotlib."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm, ListedColormap
from matplotlib.layout_engine import ConstrainedLayoutEngine
from numpy.typing import ArrayLike

from gamformula.numerics.arrays import Floats
from gamformula.report import thinning
from gamformula.report.extras import import_extra
from gamformula.report.panels import Curves, Levels, Line, Panel, Points, Surface

# Hues that stay apart under the common kinds of colour blindness.
_COLOURS = ("#1f5fa8", "#d55e00", "#009e73", "#b5569a", "#e69f00", "#56b4e9", "#333333")
_DASHES = ("-", "--", ":", "-.")
_REFERENCE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8, "linestyle": "--", "zorder": 1.5}
_MOST_NAMED_LEVELS = 40
_MOST_LEGEND_ENTRIES = 14
# Labels wrap at these numbers of letters, onto at most so many lines.
_LABEL_WIDTH, _SIDE_WIDTH, _NAME_WIDTH, _LEGEND_WIDTH, _MOST_LINES = 40, 34, 26, 28, 3
# The inches of a line of text, and of a small letter.
_LINE, _LETTER = 0.18, 0.07


class _Wrapper(textwrap.TextWrapper):
    """Breaks a long name after an underscore or a colon, rather than within a word."""

    wordsep_re = re.compile(r"(\s+|(?<=[_:])(?=\w))")


def as_typed(label: str, width: int = _LABEL_WIDTH) -> str:
    """Wrap a label, and keep matplotlib from reading dollar signs as mathematics.

    One that would crowd out the plot loses its middle, since like labels differ at their ends.
    """
    lines = _Wrapper(width).wrap(label)
    if len(lines) > _MOST_LINES:
        lines = [*lines[: _MOST_LINES - 1], "…" + label[1 - width :].lstrip()]
    return "\n".join(lines).replace("$", r"\$")


def room_for(panel: Panel, size: tuple[float, float]) -> tuple[float, float]:
    """Return the inches that a panel needs for its labels, if it has ``size`` with short ones."""
    width, height = size
    width += _LINE * (_lines(panel.ylabel, _SIDE_WIDTH) - 1)
    margins = _LINE * (_lines(panel.xlabel) + _lines(panel.title) - 2)
    if isinstance(panel, Levels) and names_run_down(panel):
        lines = max(_lines(label, _NAME_WIDTH) for label in panel.labels)
        width += _LETTER * max(0, min(max(map(len, panel.labels)), _NAME_WIDTH) - 14)
        height = max(height, 1 + (_LINE * lines - 0.02 * (lines == 1)) * len(panel.labels))
    names = _legend_names(panel)
    if _is_bulky(names):
        width += 0.5 + _LETTER * min(max(map(len, names)), _LEGEND_WIDTH)
        height = max(height, 1 + _LINE * sum(_lines(name, _LEGEND_WIDTH) for name in names))
    return width, height + margins


def _lines(label: str, width: int = _LABEL_WIDTH) -> int:
    return as_typed(label, width).count("\n") + 1


def _legend_names(panel: Panel) -> list[str]:
    """Return the title and the entries of a panel's legend, if it has one."""
    if isinstance(panel, Surface):
        return []
    names = panel.groups if isinstance(panel, Levels) else [e.label for e in panel.lines if e.label]
    return [panel.legend_title, *names] if 0 < len(names) <= _MOST_LEGEND_ENTRIES else []


def _is_bulky(names: Sequence[str]) -> bool:
    """Tell whether a legend would hide much of the plot."""
    return len(names) * min(max(map(len, names), default=0), 2 * _LEGEND_WIDTH) > 70


def names_run_down(panel: Levels) -> bool:
    """Tell whether the levels are named down the side, for want of room along the bottom."""
    count = len(panel.labels)
    return count <= _MOST_NAMED_LEVELS and count * (max(map(len, panel.labels)) + 1) > 42


def draw_panel(panel: Panel, ax: Axes) -> None:
    """Draw the panel with its captions."""
    ax.set_xlabel(as_typed(panel.xlabel))
    ax.set_ylabel(as_typed(panel.ylabel, _SIDE_WIDTH))
    ax.set_title(as_typed(panel.title), fontsize="medium")
    ax.tick_params(labelsize="small")
    ax.spines[["top", "right"]].set_visible(isinstance(panel, Surface))
    match panel:
        case Curves():
            draw_curves(panel, ax)
        case Levels():
            _draw_levels(panel, ax)
        case Surface():
            _draw_surface(panel, ax)


def _place(values: ArrayLike, axis: Axis) -> Floats:
    """Return positions as numbers, and make the axis show dates or days if they are such."""
    given = values if isinstance(values, pd.Series | pd.Index) else np.asarray(values)
    index = pd.Index(given, copy=False)
    if isinstance(index, pd.DatetimeIndex):
        dates = import_extra("matplotlib.dates", "plot")
        locator = dates.AutoDateLocator(index.tz, minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, index.tz))
        # matplotlib places zoned dates by their time in UTC, and so the user's own must meet ours.
        instants = index if index.tz is None else index.tz_convert(None)
        return np.asarray(dates.date2num(instants.to_numpy()))
    if isinstance(index, pd.TimedeltaIndex):
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g} d"))
        return np.asarray(index / pd.Timedelta(days=1))
    return np.asarray(values, dtype=float)


def draw_curves(panel: Curves, ax: Axes, legend: bool = True) -> None:
    """Draw the marks of the panel, without its captions."""
    if panel.log_x:
        ax.set_xscale("log")
    if panel.log_y:
        ax.set_yscale("log")
    if panel.points is not None:
        _scatter(*_finite(panel.points, ax), ax, "0.55")
    entries, series = [], 0
    for line in panel.lines:
        entries.append((_draw_line(line, ax, series), line.label))
        series += line.style != "reference"
    if panel.rug is not None:
        _draw_rug(_place(panel.rug, ax.xaxis), ax)
    for height in panel.horizontal:
        ax.axhline(height, **_REFERENCE)
    for position in _place(panel.vertical, ax.xaxis):
        ax.axvline(position, **_REFERENCE)
    if panel.choice is not None:
        _mark_choice(*panel.choice, ax)
    if panel.log_x:
        _label_logarithms(ax.xaxis)
    if panel.log_y:
        _label_ratios(ax.yaxis)
    if legend:
        _legend(entries, panel.legend_title, ax)


def _draw_rug(x: Floats, ax: Axes) -> None:
    """Draw the ticks as one path, broken by NaN; a path for each is many times slower."""
    x = x[thinning.thin_rug(x)]
    path = np.column_stack([x.repeat(3), np.tile([0, 0.025, np.nan], len(x))])
    ticks = LineCollection([path], colors="0.2", linewidths=0.5, snap=True)
    ticks.set_transform(ax.get_xaxis_transform())
    ax.add_collection(ticks, autolim=False)
    ax.update_datalim([(x.min(), 0), (x.max(), 0)], updatey=False)


def _label_logarithms(axis: Axis) -> None:
    """Label a short log axis 1, 2, 5, 10; matplotlib's powers of ten overlap there."""
    low, high = axis.get_data_interval()
    if high < 1000 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(ticker.NullFormatter())


def _label_ratios(axis: Axis) -> None:
    """Label a log axis of ratios in plain numbers, however near to 1 they are."""
    low, high = axis.get_data_interval()
    if high < 5 * low:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=(1, 2, 2.5, 5, 10)))
    else:
        subs = (1, 1.5, 2, 3, 5, 7) if high < 25 * low else (1, 2, 5) if high < 1e3 * low else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=subs))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def _draw_line(line: Line, ax: Axes, series: int) -> Artist:
    x, y = _place(line.x, ax.xaxis), np.asarray(line.y, dtype=float)
    band = [np.asarray(edge, dtype=float) for edge in (line.lower, line.upper) if edge is not None]
    cycle, hue = divmod(series, len(_COLOURS))
    look: dict[str, Any] = {"color": _COLOURS[hue], "linestyle": _DASHES[cycle % len(_DASHES)]}
    if line.points is not None:
        _scatter(*_finite(line.points, ax), ax, _COLOURS[hue], scale=0.5)
    if line.style == "reference":
        return ax.plot(x, y, **_REFERENCE)[0]
    if line.style == "points":
        if band:
            ax.vlines(x, band[0], band[1], _COLOURS[hue], linewidth=0.9, alpha=0.6)
        if ax.get_xscale() == "linear" and np.all(x == np.rint(x)):
            ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True))
        return ax.plot(x, y, marker="o", markersize=4, linewidth=1, **look)[0]
    if line.style == "steps":
        x, y, band = x.repeat(2)[1:-1], y.repeat(2), [edge.repeat(2) for edge in band]
    if band:
        ax.fill_between(x, band[0], band[1], color=_COLOURS[hue], alpha=0.2, lw=0, zorder=1.8)
    return ax.plot(x, y, linewidth=1.8, **look)[0]


def _finite(points: Points, ax: Axes) -> tuple[Floats, Floats]:
    x, y = _place(points.x, ax.xaxis), _place(points.y, ax.yaxis)
    kept = np.isfinite(x) & np.isfinite(y)
    return x[kept], y[kept]


def _scatter(x: Floats, y: Floats, ax: Axes, colour: str, scale: float = 1.0) -> None:
    rows = thinning.thin_scatter(x, y)
    crowding = max(1.0, len(rows) / 150)
    size, opacity = scale * 14 * crowding**-0.35, 0.8 * crowding**-0.22
    ax.scatter(x[rows], y[rows], size, color=colour, alpha=opacity, linewidths=0, zorder=1.2)


def _mark_choice(x: float, y: float, ax: Axes) -> None:
    ax.plot(x, y, "o", markersize=11, markerfacecolor="none", color="black", markeredgewidth=1.3)


def _legend(entries: Sequence[tuple[Artist, str]], title: str, ax: Axes) -> None:
    named = [(artist, label) for artist, label in entries if label]
    if not 0 < len(named) <= _MOST_LEGEND_ENTRIES:
        return
    # Only a figure that lays itself out can make room beside the plot.
    is_beside = _is_bulky([title, *(label for _, label in named)]) and isinstance(
        ax.figure.figure.get_layout_engine(), ConstrainedLayoutEngine
    )
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_beside else {}
    legend = ax.legend(
        [artist for artist, _ in named],
        ["?"] * len(named),
        title=as_typed(title, _LEGEND_WIDTH) or None,
        fontsize="small",
        title_fontsize="small",
        edgecolor="0.85",
        fancybox=False,
        framealpha=0.8,
        handlelength=1.0 if len(named) <= len(_COLOURS) else 2.0,  # longer, to show dashes
        ncols=1 + (len(named) > 7 and not is_beside),
        **place,
    )
    # Set afterwards, because matplotlib drops entries that start with an underscore.
    for text, (_, label) in zip(legend.get_texts(), named, strict=True):
        text.set_text(as_typed(label, _LEGEND_WIDTH))


def _draw_levels(panel: Levels, ax: Axes) -> None:
    y = np.atleast_2d(np.asarray(panel.y, dtype=float))
    band = [np.reshape(edge, y.shape) for edge in (panel.lower, panel.upper) if edge is not None]
    count, down = len(panel.labels), names_run_down(panel)
    named = count <= _MOST_NAMED_LEVELS
    places = np.arange(count) if named else 1 + np.argsort(np.argsort(y[0]))
    if panel.log_y:
        (ax.set_xscale if down else ax.set_yscale)("log")
    entries = []
    for group, values in enumerate(y):
        colour = _COLOURS[group % len(_COLOURS)]
        at = places + 0.4 * ((group + 0.5) / len(y) - 0.5)
        if band:
            bars = ax.hlines if down else ax.vlines
            bars(at, band[0][group], band[1][group], colour if named else "#bccfe5", zorder=1)
        spots = (values, at) if down else (at, values)
        entries += ax.plot(*spots, "o", color=colour, markersize=5 if named else 1.5)
        if panel.choice is not None:
            _mark_choice(spots[0][panel.choice], spots[1][panel.choice], ax)
    for height in panel.horizontal:
        (ax.axvline if down else ax.axhline)(height, **_REFERENCE)
    if panel.log_y:
        _label_ratios(ax.xaxis if down else ax.yaxis)
    ax.margins(0.3 if panel.groups else 0.08 if named else 0.04)
    _legend(list(zip(entries, panel.groups, strict=False)), panel.legend_title, ax)
    if not named:
        ax.set_xlabel(as_typed(f"{panel.xlabel} ({count:,} levels, by rank)"))
    elif down:
        ax.set_yticks(places, [as_typed(label, _NAME_WIDTH) for label in panel.labels])
        ax.set(ylim=(count - 0.5, -0.5), xlabel=as_typed(panel.ylabel))
        ax.set_ylabel(as_typed(panel.xlabel, _SIDE_WIDTH))
    else:
        ax.set_xticks(places, [as_typed(label) for label in panel.labels])
        ax.set_xlim(-0.5, count - 0.5)


def _draw_surface(panel: Surface, ax: Axes) -> None:
    x, y = _place(panel.x, ax.xaxis), _place(panel.y, ax.yaxis)
    z = np.ma.masked_invalid(np.asarray(panel.z, dtype=float))
    if panel.points is not None:
        rows = _finite(panel.points, ax)
        z[thinning.far_from_data(x, y, *rows)] = np.ma.masked
        _scatter(*rows, ax, "0.15", scale=0.35)
    # The darkest shades are left out, so that points and contour lines show on all the rest.
    signed = z.min() < 0 < z.max()
    palette, first, last = ("RdBu_r", 0.12, 0.88) if signed else ("Blues", 0.0, 0.7)
    shades = colormaps[palette](np.linspace(first, last, 101))
    filled = ax.contourf(
        x,
        y,
        z.T,
        10,
        cmap=ListedColormap(shades),
        norm=CenteredNorm() if signed else None,
        zorder=1,
    )
    if z.min() < z.max():
        ax.contour(filled, colors="0.3", linewidths=0.4, linestyles="solid")
    bar = ax.figure.colorbar(filled, ax=ax, label=as_typed(panel.zlabel, 36), aspect=25, pad=0.02)
    bar.ax.tick_params(labelsize="small")
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
