"""What a plot shows, as plain data. ``report.plots.draw`` turns panels into a figure.

Positions along an axis may be numbers, dates or durations.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Line:
    """A curve through (x, y) with an optional band. Labelled lines get a legend.

    With the style ``"steps"``, x holds the breaks, and so is one longer than y. ``"points"``
    joins markers and draws the band as error bars. ``"reference"`` is thin, grey and dashed.
    Its own ``points`` are drawn in its colour.
    """

    x: ArrayLike
    y: ArrayLike
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None
    label: str = ""
    style: Literal["line", "steps", "points", "reference"] = "line"
    points: "Points | None" = None


@dataclass(frozen=True, eq=False)
class Points:
    """Rows of data, of any number; drawing thins them."""

    x: ArrayLike
    y: ArrayLike


@dataclass(frozen=True, eq=False)
class Captions:
    """The text that every panel has."""

    xlabel: str
    ylabel: str
    _: KW_ONLY
    title: str = ""


@dataclass(frozen=True, eq=False)
class Curves(Captions):
    """Lines over a scatter and a rug, with reference lines and one marked ``choice`` (x, y)."""

    lines: tuple[Line, ...] = ()
    points: Points | None = None
    rug: ArrayLike | None = None
    horizontal: tuple[float, ...] = ()
    vertical: tuple[float, ...] = ()
    choice: tuple[float, float] | None = None
    log_x: bool = False
    legend_title: str = ""
    log_y: bool = False


@dataclass(frozen=True, eq=False)
class Levels(Captions):
    """A value with an optional interval for each level; ``xlabel`` names the factor.

    With ``groups``, y and the limits have one row for each group. ``choice`` is the position of a
    level to mark. Levels too many to name are drawn in order of their values.
    """

    labels: tuple[str, ...]
    y: ArrayLike
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None
    groups: tuple[str, ...] = ()
    horizontal: tuple[float, ...] = ()
    choice: int | None = None
    legend_title: str = ""
    log_y: bool = False


@dataclass(frozen=True, eq=False)
class Surface(Captions):
    """Contours of ``z[i, j]`` at ``(x[i], y[j])`` on an even grid, blank far from ``points``."""

    x: ArrayLike
    y: ArrayLike
    z: ArrayLike
    points: Points | None = None
    zlabel: str = ""


@dataclass(frozen=True, eq=False)
class Conditioned(Captions):
    """Curves ``cells[row][column]`` on shared axes, under and beside strips that name each.

    The captions of the cells are not used. Without ``rows``, there is one row of cells, which is
    folded when it is long.
    """

    cells: tuple[tuple[Curves, ...], ...]
    columns: tuple[str, ...]
    rows: tuple[str, ...] = ()


Panel: TypeAlias = Curves | Levels | Surface
