"""The routes by which local fits are made, from the quickest to the one that always works.

A route takes distinct targets and their bandwidths. It leaves NaN wherever it does not apply or
cannot vouch for its accuracy, and those targets go on to the next.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gamformula.engine.local_moments import MomentFits, MomentPlan, suits_moments
from gamformula.engine.local_scoring import PURE, STEEP, LocalModel, fit_windows
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.local_lattice import AGREEMENT, CELLS, Lattice, interpolate_plane
from gamformula.numerics.local_pieces import TOLERANCES, Accuracy, Estimates, interpolate
from gamformula.numerics.local_plane import plane_moments
from gamformula.numerics.local_series import line_moments
from gamformula.numerics.local_space import Distance, ScatteredRows
from gamformula.numerics.local_sums import GAUSSIAN_BOX, Moments
from gamformula.numerics.local_windows import Neighbours, SortedRows, Width

# The widest condensed cell, in bandwidths. Wider ones blur the bulk as seen from a long tail.
_CELL = 1 / 3
# The error that a fit from moments may have: where it counts as exact, and else by predictors.
_EXACT, _CLOSE = 1e-7, {1: 4e-6, 2: 3e-5}
# Windows of more rows than this are quicker to condense and interpolate than to sum by series.
_LONGEST = {"gaussian": 3_000, "tricube": 3_000, "epanechnikov": 40_000, "uniform": math.inf}
# In a plane, it is quickest to go through the rows of a window with fewer.
_FEWEST_ROWS = 300

Route = Callable[[Floats, Floats], Estimates]


def interpolates(distance: Distance | None, predictors: int, width: Width) -> bool:
    """In a plane, a kink in the kernel or a corner in the norm leaves too little to gain."""
    if distance and predictors == 2:
        return distance.norm == "euclidean" and width.kernel.name in CELLS
    return predictors == 1 and width.kernel.name in TOLERANCES


@dataclass(frozen=True)
class Routes(ABC):
    """The ways to find the first ``terms`` monomials and some ``matrices``, at one width.

    ``slack`` multiplies the tolerance of approximations; with none, all fits are exact.
    """

    model: LocalModel
    width: Width
    terms: int
    matrices: int
    slack: float

    @abstractmethod
    def fit(self, x: Floats) -> Estimates:
        """Fit at distinct targets, which on a line are sorted."""

    @abstractmethod
    def _windows(self, x: Floats, radii: Floats, cell: float) -> Iterator[Neighbours]:
        """Yield the rows of the windows, or cells of up to ``cell`` bandwidths in their place."""

    def _in_turn(self, routes: Sequence[Route], x: Floats, radii: Floats) -> Estimates:
        if not routes:
            return self._by_window(x, radii)
        found = routes[0](x, radii)
        if len(rest := found.unfitted) == len(radii):
            return self._in_turn(routes[1:], x, radii)
        if len(rest):
            found.put(rest, self._in_turn(routes[1:], x.take(rest, axis=1), radii.take(rest)))
        return found

    def _blank(self, count: int) -> Estimates:
        return Estimates.blank(count, self.terms * self.model.size, self.matrices)

    @property
    def _plan(self) -> MomentPlan:
        tolerance = self.slack * _CLOSE[len(self.model.units)] or _EXACT
        return MomentPlan(self.model, self.matrices, tolerance)

    def _accuracy(self, tolerance: float) -> Accuracy:
        # On a logit or log scale, the range of the curve says little of the error in the mean.
        largest = 1.0 if self.model.likelihood.can_separate else math.inf
        return Accuracy(self.slack * tolerance, largest, PURE)

    def _by_window(self, x: Floats, radii: Floats, cell: float = _CELL) -> Estimates:
        found = self._blank(len(radii))
        for windows in self._windows(x, radii, cell if self.slack else 0.0):
            for fits in fit_windows(self.model, windows):
                found.put(fits.targets, fits.estimates(self.terms, self.matrices))
        if len(steep := np.flatnonzero(found.flags & STEEP)):
            found.put(steep, self._by_window(x[:, steep], radii[steep], cell / 8))
        return found

    def _from_moments(self, blocks: Iterable[Moments], count: int) -> Estimates:
        found = self._blank(count)
        for moments in blocks:
            found.put(moments.targets, MomentFits(self._plan, moments).estimates(self.terms))
        return found

    def _by_pieces(self, x: Floats, radii: Floats, scale: float = 1.0) -> Estimates:
        found = self._blank(len(radii))
        accuracy = self._accuracy(TOLERANCES[self.width.kernel.name])
        interpolate(self._by_window, x[0], radii, scale, found, accuracy)
        return found


@dataclass(frozen=True)
class LineRoutes(Routes):
    """One predictor in its own units: running sums, and then interpolation."""

    rows: SortedRows

    def fit(self, x: Floats) -> Estimates:
        routes: list[Route] = []
        if suits_moments(self.model) and (self.width.kernel.polynomial or self.width.bandwidth):
            routes.append(self._by_series)
        if self.slack and interpolates(None, 1, self.width):
            routes.append(self._by_pieces)
        return self._in_turn(routes, x, self.rows.radii(x[0], self.width))

    def _windows(self, x: Floats, radii: Floats, cell: float) -> Iterator[Neighbours]:
        return self.rows.windows(x[0], radii, self.width, cell)

    def _by_series(self, x: Floats, radii: Floats) -> Estimates:
        longest = _LONGEST[self.width.kernel.name] if self.model.is_additive else math.inf
        channels = self._plan.channels(self.rows.values)
        blocks = line_moments(self.rows.x, channels, x[0], radii, self.width, longest)
        return self._from_moments(blocks, len(radii))


@dataclass(frozen=True)
class SpaceRoutes(Routes):
    """Any distance. In a plane: interpolation from a lattice, and then quadrature."""

    rows: ScatteredRows

    def fit(self, x: Floats) -> Estimates:
        routes, width, distance = self._by_rows, self.width, self.rows.distance
        smooth = bool(self.slack) and interpolates(distance, len(x), width)
        if smooth and len(x) == 1:
            routes = [partial(self._by_pieces, scale=distance.scales[0])]
        elif smooth and not 0 < width.neighbors < _FEWEST_ROWS:
            # Rough bandwidths do only where the lattice shows that the fit is smooth in them.
            found = self._by_lattice(x, self.rows.radii(x, width, rough=True))
            left = x.take(rest := found.unfitted, axis=1)
            found.put(rest, self._in_turn(routes, left, self.rows.radii(left, width)))
            return found
        return self._in_turn(routes, x, self.rows.radii(x, width))

    def _windows(self, x: Floats, radii: Floats, cell: float) -> Iterator[Neighbours]:
        size = 96 if self.model.likelihood.is_least_squares else 12
        return self.rows.windows(x, radii, self.width, size)

    @property
    def _by_rows(self) -> list[Route]:
        """The routes that go through every row of a window."""
        model = self.model
        iterates = suits_moments(model) and not model.likelihood.is_least_squares
        return [self._by_quadrature] if self.slack and iterates and len(model.units) == 2 else []

    def _by_quadrature(self, x: Floats, radii: Floats) -> Estimates:
        blocks = (
            each.moments(self._plan.channels(each.values[:, 0]))
            for each in self.rows.windows(x, radii, self.width)
            if each.kernel.shape[1] > _FEWEST_ROWS and not each.empty.any()
        )
        return self._from_moments(blocks, len(radii))

    def _by_lattice(self, x: Floats, radii: Floats) -> Estimates:
        found, (layers, cells) = self._blank(len(radii)), CELLS[self.width.kernel.name]
        densities = np.array([layers, *cells * self.rows.distance.scales])
        interpolate_plane(self._at_nodes, x, radii, densities, found, self._accuracy(AGREEMENT))
        return found

    def _at_nodes(self, lattice: Lattice, nodes: Ints, targets: int) -> Estimates | None:
        """Fit at the nodes, unless it would be quicker to fit at the targets."""
        points = lattice.points(nodes)
        x, radii = points[1:], np.exp(points[0])
        # The price of the targets, in rows of a window.
        budget = targets * (_FEWEST_ROWS + self._length(radii[0]))
        found = self._from_moments(self._binned(lattice, nodes, budget), len(nodes))
        if 3 * len(rest := found.unfitted) > 2 * targets:
            return found if 2 * len(rest) < len(nodes) else None
        found.put(rest, self._in_turn(self._by_rows, x[:, rest], radii[rest]))
        return found

    def _binned(self, lattice: Lattice, nodes: Ints, budget: float) -> Iterator[Moments]:
        if suits_moments(self.model):
            rows, channels = self.rows, self._plan.channels(self.rows.values)
            # Each moment costs as much as 15 rows at a node, and 3 at any point of the lattice.
            if sum(channels.counts(2)) * (15 * len(nodes) + 3 * math.prod(lattice.shape)) < budget:
                kernel = self.width.kernel
                yield from plane_moments(
                    rows.points, channels, rows.distance, kernel, lattice, nodes
                )

    def _length(self, radius: float) -> float:
        """Return about how many rows a window holds, if they are evenly spread."""
        points, reach = self.rows.points, min(self.width.kernel.support, GAUSSIAN_BOX)
        area = (np.ptp(points, axis=1) * self.rows.distance.scales / radius).prod() / math.pi
        share = self.width.neighbors / points.shape[1] or 1 / max(area, 1e-9)
        return float(points.shape[1] * min(1.0, share * reach**2))
