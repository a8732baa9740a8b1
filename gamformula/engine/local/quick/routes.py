"""The routes by which local fits are made, from the quickest to the one that always works.

A route takes distinct targets and their bandwidths. It leaves NaN wherever it does not apply or
cannot vouch for its accuracy, and those targets go on to the next.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gamformula.engine.local.newton import PURE, STEEP, LocalModel, fit_windows
from gamformula.engine.local.quick.moments import MomentFits, MomentPlan, suits_moments
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.local.quick.lattice import AGREEMENT, CELLS, Lattice, interpolate_plane
from gamformula.numerics.local.quick.pieces import TOLERANCES, Accuracy, Estimates, interpolate
from gamformula.numerics.local.quick.plane import plane_moments
from gamformula.numerics.local.quick.radii import rough_radii
from gamformula.numerics.local.quick.series import line_moments
from gamformula.numerics.local.quick.sums import Moments
from gamformula.numerics.local.space import Distance, ScatteredRows
from gamformula.numerics.local.windows import Neighbours, SortedRows, Width

# The widest condensed cell, in bandwidths. Wider ones blur the bulk as seen from a long tail.
_CELL = 1 / 3
# The error that a fit from moments may have on a line; and, times any slack, there and in a plane.
_EXACT, _CLOSE = 4e-9, {1: 4e-6, 2: 3e-5}
# Windows of more rows than this are quicker to condense and interpolate than to sum by series.
_LONGEST = {"gaussian": 3_000, "tricube": 3_000, "epanechnikov": 40_000, "uniform": math.inf}
# In a plane, it is quickest to go through the rows of a window with fewer.
_FEWEST_ROWS = 300
# A window that iterates costs as much as so many of least squares, for each linear predictor.
_STEPS = 2
# Probabilities stay within 1e-4 of their range at a tolerance that is so much looser, and with
# this blur, since a class whose log odds are steep is rare and moves the others little.
_LOOSER, _BLUR = 5.0, 1e-4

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
        predictors = len(self.model.units)
        exact = predictors == 1 and self.slack <= 1
        tolerance = _EXACT if exact else self.slack * _CLOSE[predictors]
        return MomentPlan(self.model, self.matrices, tolerance)

    def _accuracy(self, tolerance: float) -> Accuracy:
        # On a logit or log scale, the range of the curve says little of the error in the mean.
        largest = 1.0 if self.model.likelihood.can_separate else math.inf
        return Accuracy(self.slack * tolerance, largest, PURE)

    def _by_window(self, x: Floats, radii: Floats, cell: float = _CELL) -> Estimates:
        found = self._blank(len(radii))
        model = replace(self.model, blur=_BLUR * self._only_probabilities)
        for fits in fit_windows(model, self._windows(x, radii, cell if self.slack else 0.0)):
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
        if not self._only_probabilities:
            interpolate(self._by_window, x[0], radii, scale, found, accuracy)
            return found

        # The log odds of a class that is all but absent are wild, and its probability is not.
        def roots(x: Floats, radii: Floats) -> Estimates:
            exact = self._by_window(x, radii)
            return replace(exact, values=np.sqrt(self.model.likelihood.mean(exact.values.T).T))

        accuracy = replace(accuracy, tolerance=_LOOSER * accuracy.tolerance, is_joint=True)
        interpolate(roots, x[0], radii, scale, found, accuracy)
        return replace(found, values=2 * np.log(np.maximum(np.abs(found.values), 1e-20)))

    @property
    def _only_probabilities(self) -> bool:
        return self.terms * self.model.size == self.model.responses > 1 and not self.matrices


@dataclass(frozen=True)
class LineRoutes(Routes):
    """One predictor in its own units: running sums, and then interpolation."""

    rows: SortedRows

    def fit(self, x: Floats) -> Estimates:
        routes: list[Route] = []
        if suits_moments(self.model) and (self.width.kernel.polynomial or self.width.bandwidth):
            routes.append(self._by_series)
        if self.slack and interpolates(None, 1, self.width):
            # With several classes, even the moments of every window cost more than a few windows.
            routes.insert(0 if self._only_probabilities else len(routes), self._by_pieces)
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
    """Any distance: interpolation, along a line or from a lattice in a plane."""

    rows: ScatteredRows

    def fit(self, x: Floats) -> Estimates:
        width, distance = self.width, self.rows.distance
        smooth = bool(self.slack) and interpolates(distance, len(x), width)
        if smooth and len(x) == 2 and not 0 < width.neighbors < _FEWEST_ROWS:
            # Rough bandwidths do only where the lattice shows that the fit is smooth in them.
            found = self._by_lattice(x, self._rough_radii(x))
            left = x.take(rest := found.unfitted, axis=1)
            found.put(rest, self._by_window(left, self.rows.radii(left, width)))
            return found
        pieces = partial(self._by_pieces, scale=distance.scales[0])
        routes = [pieces] if smooth and len(x) == 1 else []
        return self._in_turn(routes, x, self.rows.radii(x, width))

    def _windows(self, x: Floats, radii: Floats, cell: float) -> Iterator[Neighbours]:
        size = 96 if self.model.likelihood.is_least_squares else 12
        return self.rows.windows(x, radii, self.width, size)

    def _rough_radii(self, x: Floats) -> Floats:
        """Return the bandwidths in a plane, to six digits."""
        rows, width = self.rows, self.width
        if not width.neighbors:
            return rows.radii(x, width)
        radii = rough_radii(rows.place(x), rows.places, width.neighbors - 1)
        rest = np.flatnonzero(np.isnan(radii))
        radii[rest] = rows.radii(x.take(rest, axis=1), width)
        return radii

    def _by_lattice(self, x: Floats, radii: Floats) -> Estimates:
        found, (layers, cells) = self._blank(len(radii)), CELLS[self.width.kernel.name]
        densities = np.array([layers, *cells * self.rows.distance.scales])
        price = _FEWEST_ROWS + self.rows.typical_length(x, radii, self.width)
        price *= 1 if self.model.likelihood.is_least_squares else _STEPS * self.model.responses
        at_nodes = partial(self._at_nodes, price)
        interpolate_plane(at_nodes, x, radii, densities, found, self._accuracy(AGREEMENT))
        return found

    def _at_nodes(
        self, price: float, lattice: Lattice, nodes: Ints, targets: int
    ) -> Estimates | None:
        """Fit at the nodes, unless the targets are quicker, at ``price`` rows of a window each."""
        points = lattice.points(nodes)
        x, radii = points[1:], np.exp(points[0])
        found = self._blank(len(nodes))
        if suits_moments(self.model):
            channels, budget = self._plan.channels(self.rows.values), price * targets
            blocks = plane_moments(self.rows, channels, self.width.kernel, lattice, nodes, budget)
            found = self._from_moments(blocks, len(nodes))
        # The lattice may yet fail its check, so it must cost far less than the targets would.
        if 3 * len(rest := found.unfitted) > targets:
            return found if 2 * len(rest) < len(nodes) else None
        found.put(rest, self._by_window(x[:, rest], radii[rest]))
        return found
