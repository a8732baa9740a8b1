"""Where loess fits: its coordinates, its neighbourhoods and its vertices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from gamformula.errors import DataError
from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.kernels import KERNELS
from gamformula.numerics.local.polynomials import Windows, monomial_factors
from gamformula.numerics.local.windows import neighbour_distance
from gamformula.numerics.loess.tree import Corner, Tree, grow_tree
from gamformula.numerics.ties import TIE_SHARE

# A cell has 2^d corners, so that more predictors leave no room to cut.
MAX_PREDICTORS = 6
# Far below this the fit is already one global polynomial.
MAX_SPAN = 1e12
# A cell holds at most this share of a neighbourhood.
CELL = 0.2
# Interpolation carries a vertex's slope across its cells, and overshoots wildly where a cell is
# many bandwidths wide. If one is wider than STRETCHED, all are cut until no point is beyond REACH.
STRETCHED, REACH = 50.0, 3.0
# Kernel weights are kept between passes up to this many numbers, and computed again beyond it.
MEMORY = 16_000_000


@dataclass(frozen=True)
class Scaling:
    """The map (x - centre) / scale to the coordinates in which distance is measured; d x 1."""

    centre: Floats
    scale: Floats

    def __call__(self, x: Floats) -> Floats:
        return (x - self.centre) / self.scale


def learn_scaling(x: Floats, labels: Sequence[str], normalize: bool) -> Scaling:
    """Centre each row of ``x`` at its median, and divide by its 10% trimmed standard deviation.

    Without ``normalize`` all rows share one divisor, which keeps the ratios of distances.
    """
    count = x.shape[1]
    trim = math.ceil(count / 10)
    ordered = x if len(x) == 1 else np.sort(x, axis=1)  # one predictor comes sorted
    scales = []
    for label, values in zip(labels, ordered, strict=True):
        if values[0] == values[-1]:
            raise DataError(f"{label} is constant, so there is nothing to smooth over. Remove it.")
        middle = values[trim:-trim] if values[trim] < values[-1 - trim] else values
        width = middle[-1] - middle[0]
        shares = (middle - middle[0]) / width
        shares -= shares.sum() / len(shares)
        scales.append(width * math.sqrt(shares @ shares / (len(shares) - 1)))
    scale = np.array(scales if normalize else [max(scales)] * len(x))
    return Scaling(ordered[:, [count // 2]], scale[:, None])


@dataclass(frozen=True)
class Neighbourhood:
    """The rule that gives each target its window: the ``count`` nearest points, with tricube."""

    span: float
    degree: int
    count: int

    def check(self, points: Floats, noun: str) -> None:
        """Refuse windows that hold fewer points than the local polynomial has coefficients."""
        dimensions, total = points.shape
        needed = max(2, len(monomial_factors(dimensions, self.degree)))
        if self.count < needed:
            remedy = f"span of at least {_round_up(needed / total):g}"
            raise DataError(
                f"span={self.span:g} takes {self.count} of the {total} {noun}, but a local fit of "
                f"degree {self.degree} needs {needed}. "
                f"Use a {remedy if needed <= total else 'lower degree or fewer predictors'}."
            )

    def radii(self, points: Floats, targets: Floats) -> Floats:
        """Return each target's bandwidth.

        Points that tie with the farthest neighbour get no weight either, whichever way their
        distance is rounded. With one predictor the points must be sorted.
        """
        search = _search_line if len(points) == 1 else _search_space
        nearest, farthest = search(points, targets, self.count)
        radii = farthest * math.sqrt(max(self.span, 1.0))
        if (nearest >= radii).any():
            raise self._empty_window(points)
        return radii * (1 - 4 * np.finfo(float).eps)

    def windows(self, points: Floats, targets: Floats, radii: Floats) -> Windows:
        """Return the windows of the targets."""
        return Windows(points, targets, radii, self.degree, KERNELS["tricube"], MEMORY)

    def _empty_window(self, points: Floats) -> DataError:
        most = np.unique(points, axis=1, return_counts=True)[1].max()
        total = points.shape[1]
        remedy = "Use a larger span, or correct any value that lies very far from the rest."
        if most >= self.count:
            remedy = f"As many as {most} are tied; use a span above {_round_up(most / total):g}."
        return DataError(
            f"span={self.span:g} takes {self.count} of the {total} points, and somewhere they are "
            f"all equally far away, so that none gets any weight. {remedy}"
        )


def _round_up(share: float) -> float:
    """Round up to two significant digits."""
    step = 10.0 ** (math.floor(math.log10(share)) - 1)
    return math.ceil(share / step - 1e-9) * step


def _search_line(points: Floats, targets: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the distance to the nearest point, and to the first that ties with the count-th."""
    x, v = points[0], targets[0]
    farthest = neighbour_distance(x, v, count)
    reach = np.array([0 * v, farthest - TIE_SHARE * np.minimum(farthest, 1.0)])
    below, above = x.searchsorted(v - reach, "right") - 1, x.searchsorted(v + reach)
    nearest, tied = np.minimum(
        np.where(below >= 0, v - x.take(below, mode="clip"), np.inf),
        np.where(above < len(x), x.take(above, mode="clip") - v, np.inf),
    )
    return nearest, np.minimum(tied, farthest)


def _search_space(points: Floats, targets: Floats, count: int) -> tuple[Floats, Floats]:
    """Do as ``_search_line`` for several predictors."""
    nearest, farthest = np.empty((2, targets.shape[1]))
    for block in row_blocks(targets.shape[1], points.size):
        offsets = points[:, None] - targets[:, block, None]
        squares = np.einsum("dmn,dmn->mn", offsets, offsets)
        squares.partition(count - 1)
        inside = np.sqrt(squares[:, :count])
        last = inside[:, -1:]
        tied = inside >= last - TIE_SHARE * np.minimum(last, 1.0)
        nearest[block] = inside.min(axis=1)
        farthest[block] = inside.min(axis=1, where=tied, initial=np.inf)
    return nearest, farthest


@dataclass(frozen=True)
class Vertices:
    """The tree over some points, with the bandwidth at each of its vertices."""

    neighbourhood: Neighbourhood
    tree: Tree
    radii: Floats

    def windows(self, points: Floats, positions: Ints) -> tuple[Windows, Ints]:
        """Return the vertices' windows over ``arrange``'s points, and the rows' places in them."""
        if len(points) > 1:
            order = np.argsort(self.tree.locate(points), kind="stable")
            places = np.empty_like(order)
            places[order] = np.arange(len(order))
            points, positions = points.take(order, axis=1), places.take(positions)
        return self.neighbourhood.windows(points, self.tree.vertices, self.radii), positions


def place_vertices(points: Floats, neighbourhood: Neighbourhood, cap: int) -> Vertices:
    """Grow a tree of at most ``cap`` nodes over sorted points, and find its bandwidths."""
    leaf_size = math.floor(points.shape[1] * (CELL * neighbourhood.span))
    tree = grow_tree(points, leaf_size, cap)
    radii = neighbourhood.radii(points, tree.vertices)
    if tree.stretch(radii) <= STRETCHED:
        return Vertices(neighbourhood, tree, radii)

    @cache
    def radius(corner: Corner) -> float:
        return float(neighbourhood.radii(points, np.array(corner)[:, None])[0])

    def too_wide(corners: list[Corner], inside: Floats) -> bool:
        extremes = np.array([inside.min(axis=1), inside.max(axis=1)])
        return any(np.abs(extremes - corner).max() > REACH * radius(corner) for corner in corners)

    tree = grow_tree(points, leaf_size, cap, too_wide)
    return Vertices(neighbourhood, tree, neighbourhood.radii(points, tree.vertices))
