"""The DataFrame in which effects come back: it prints as a table, and draws itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamformula.report.formats import format_value
from gamformula.report.panels import Curves, Levels, Line, Panel, Points, Surface
from gamformula.report.plots import Where, draw
from gamformula.report.tables import P_VALUE, Table

VALUES = ("fit", "se", "lower", "upper")
# A longer table prints only its ends, as pandas does.
_MOST_ROWS, _END_ROWS = 60, 5
# A number with up to this many values is drawn like a factor, and more curves go without bands.
MOST_BANDS = 6


@dataclass(frozen=True)
class Meaning:
    """What the values of a table of effects are.

    Attributes
    ----------
    title, label
        For the table, and for the axis of a plot.
    keys
        The columns that say what each row is about.
    null
        The value that stands for no effect, if there is one. A null of 1 gets a log axis.
    by_row
        Whether the rows are those of the data, under its index.
    """

    title: str
    label: str
    keys: tuple[str, ...] = ()
    null: float | None = None
    notes: tuple[str, ...] = ()
    by_row: bool = False


class _Plots(pd.plotting.PlotAccessor):
    """Draws the effects; given anything but ``ax``, it is the plot of pandas."""

    def __init__(self, effects: Effects) -> None:
        super().__init__(pd.DataFrame(effects))
        self._effects = effects

    def __call__(self, *args: Any, ax: Where = None, **options: Any) -> Any:
        if args or options:
            return super().__call__(*args, ax=ax, **options)  # type: ignore[arg-type]
        return draw(_panel(self._effects, self._effects._meaning), ax)


class Effects(pd.DataFrame):
    """A DataFrame of estimates: what each row is about, then fit, se, lower, upper and p_value.

    It prints and exports like the other tables. Whatever is computed from it is a plain DataFrame.
    """

    _metadata = ["_meaning"]  # noqa: RUF012
    _meaning = Meaning("", "fit")

    @classmethod
    def _of(cls, table: pd.DataFrame, meaning: Meaning) -> Effects:
        effects = cls(table)
        effects._meaning = meaning
        return effects

    @property
    def plot(self) -> _Plots:
        """``plot(ax=None)`` draws the estimates with their intervals, and returns the figure."""
        return _Plots(self)

    def __repr__(self) -> str:
        return repr(self._table(_MOST_ROWS)) or super().__repr__()

    def _repr_html_(self) -> str:
        return self._table(_MOST_ROWS).to_html()

    def to_html(self, *args: Any, **options: Any) -> Any:
        """Return the table as HTML; given any argument, as pandas writes it."""
        return self._export("to_html", args, options)

    def to_markdown(self, *args: Any, **options: Any) -> Any:
        """Return the table as Markdown; given any argument, as pandas writes it."""
        return self._export("to_markdown", args, options)

    def to_latex(self, *args: Any, **options: Any) -> Any:
        """Return the table as LaTeX; given any argument, as pandas writes it."""
        return self._export("to_latex", args, options)

    def _export(self, method: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        writer = pd.DataFrame(self) if args or options else self._table(len(self))
        return getattr(writer, method)(*args, **options)

    def _table(self, most: int) -> Table:
        shown, meaning, notes = pd.DataFrame(self), self._meaning, self._meaning.notes
        if is_cut := len(self) > most:
            shown = pd.concat((shown.head(_END_ROWS), shown.tail(_END_ROWS)))
            notes = (f"The first and last {_END_ROWS} of {len(self):,} rows.", *notes)
        for key in shown.columns.intersection(list(meaning.keys)):
            # A value that was asked for, such as 2004.5, must not be rounded like an estimate.
            if shown[key].dtype.kind == "f":
                shown[key] = shown[key].map(lambda value: _Exact(value))
        if "se" in shown and (errors := shown["se"][shown["se"].between(1e-300, 1e300)]).size:
            # Digits far below the errors say nothing.
            decimals = 2 - int(np.floor(np.log10(max(errors.min(), errors.max() / 1000))))
            shown = shown.round(dict.fromkeys(VALUES, max(decimals, 0)))
        index = is_cut or meaning.by_row or not isinstance(self.index, pd.RangeIndex)
        stars = P_VALUE if P_VALUE in shown and not meaning.by_row else None
        return Table(shown, meaning.title, stars, notes=notes, shared=VALUES, index=index, digits=4)


@dataclass(frozen=True)
class _Exact:
    value: float

    def __str__(self) -> str:
        return format_value(self.value, 7)


def _panel(table: pd.DataFrame, meaning: Meaning) -> Panel:
    """Draw along the numeric key with the most values, with a series for the others' values."""
    keys = [key for key in meaning.keys if key in table]
    counts = {key: table[key].nunique() for key in keys}
    varying = [key for key in keys if counts[key] > 1]
    numeric = sorted(
        (k for k in varying if table[k].dtype.kind in "fiuMm"), key=lambda k: -counts[k]
    )
    fixed = [_name([key], table.iloc[:1])[0] for key in keys if key not in varying] * bool(varying)
    look: dict[str, Any] = {
        "title": ", ".join(fixed),
        "horizontal": () if meaning.null is None else (meaning.null,),
        "log_y": meaning.null == 1,
    }
    if meaning.by_row:
        along = [key for key in numeric[:1] if key == keys[-1]]
        x = table[along[0]] if along else table["fit"].rank(method="first")
        points = Points(x, table["fit"])
        return Curves((*along, "Rows, by rank")[0], meaning.label, (), points, **look)
    if not numeric:
        return _levels(table, varying or keys, meaning.label, look)
    if len(varying) == len(numeric) == 2 and counts[numeric[1]] > MOST_BANDS:
        grid = table.pivot_table("fit", numeric[0], numeric[1], dropna=False)
        return Surface(*numeric, grid.index, grid.columns, grid, None, meaning.label)  # type: ignore[call-arg,arg-type]
    along, others = numeric[:1], [key for key in varying if key != numeric[0]]
    series = dict(list(table.groupby(np.array(_name(others, table)), sort=False)))
    lines = []
    for name, rows in series.items():
        rows = rows.sort_values(along)
        lower, upper = (rows["lower"], rows["upper"]) if len(series) <= MOST_BANDS else (None, None)
        style: Any = "points" if counts[along[0]] <= 2 * MOST_BANDS else "line"
        lines.append(Line(rows[along[0]], rows["fit"], lower, upper, str(name), style))
    return Curves(along[0], meaning.label, tuple(lines), **look)


def _levels(table: pd.DataFrame, keys: list[str], label: str, look: dict[str, Any]) -> Levels:
    names = [key for key in keys if key not in _UNNAMED]
    labels = _name(keys, table, bare=len(keys) == 1) if keys else ["All rows"] * len(table)
    limits = table["lower"], table["upper"]
    across = names[0] if len(keys) == len(names) == 1 else ""
    return Levels(across, label, tuple(labels), table["fit"], *limits, **look)


# The values of these columns speak for themselves.
_UNNAMED = ("term", "contrast")


def _name(keys: list[str], table: pd.DataFrame, bare: bool = False) -> list[str]:
    """Name each row by its values of some keys."""
    prefixes = ["" if bare or key in _UNNAMED else f"{key} = " for key in keys]
    columns = [
        [prefix + format_value(value) for value in table[key].tolist()]
        for prefix, key in zip(prefixes, keys, strict=True)
    ]
    return list(map(", ".join, zip(*columns, strict=True))) if keys else [""] * len(table)
