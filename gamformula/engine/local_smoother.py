"""Local fits to one data set, at any targets and width, by the quickest route that is accurate.

Up to ``EXACT_ROWS`` rows, each window is fitted from its own rows. Beyond, many targets of one or
two predictors are interpolated (``numerics.local_pieces``). With one predictor, long windows are
also condensed (``numerics.local_tree``), and least squares at a fixed bandwidth is binned
(``numerics.local_grid``).
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from gamformula.engine.local_scoring import PURE, STEEP, LocalModel, WindowFits, fit_windows
from gamformula.errors import DataError
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.local_grid import BINS, binned_fit
from gamformula.numerics.local_pieces import TOLERANCES, Accuracy, Estimates, interpolate
from gamformula.numerics.local_space import Distance, ScatteredRows
from gamformula.numerics.local_windows import SortedRows, Width

EXACT_ROWS = 2_000
# Where nothing can be interpolated, the windows of one call hold at most this many rows in all.
MAX_PAIRS = 5 * 10**9
# The widest condensed cell, in bandwidths. Wider ones blur the bulk as seen from a long tail.
_CELL = 1 / 3


@dataclass(frozen=True)
class Precision:
    """Nothing is approximated up to ``exact_rows``; ``slack`` loosens interpolation beyond."""

    exact_rows: int
    slack: float


FULL = Precision(EXACT_ROWS, 1.0)


@dataclass(frozen=True, eq=False)
class LocalSmoother:
    """The rows, and the model for their windows.

    Attributes
    ----------
    points, y, covariates
        Predictors x n, responses x n, and (covariates but the intercept) x n.
    distance
        None for one predictor in its own units.
    """

    model: LocalModel
    points: Floats
    y: Floats
    weights: Floats
    covariates: Floats
    offset: Floats
    distance: Distance | None

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.weights)

    @property
    def _additive(self) -> bool:
        return not (self.model.covariates or self.model.has_offset)

    def _values(self) -> Floats:
        offset = self.offset[None][: self.model.has_offset]
        return np.concatenate([self.weights[None], self.weights * self.y, self.covariates, offset])

    @cached_property
    def _sorted(self) -> SortedRows:
        return SortedRows(self.points[0], self._values(), self._additive)

    @cached_property
    def _scattered(self) -> ScatteredRows:
        distance = self.distance or Distance(np.ones((1, 1)), "cityblock")
        return ScatteredRows(self.points, self._values(), distance)

    def _interpolates(self, width: Width) -> bool:
        """In a plane, a kink in the kernel or a corner in the norm leaves too little to gain."""
        if self.distance and len(self.points) == 2:
            return self.distance.norm == "euclidean" and width.kernel.name in (
                "tricube",
                "gaussian",
            )
        return len(self.points) == 1 and width.kernel.name in TOLERANCES

    def is_quick(self, width: Width) -> bool:
        """Tell whether the fit at all rows takes about linear time."""
        condenses = self._additive and not self.distance
        return self.size <= EXACT_ROWS or condenses or self._interpolates(width)

    def at(
        self,
        targets: Floats,
        width: Width,
        terms: int = 1,
        matrices: int = 0,
        precision: Precision = FULL,
    ) -> Estimates:
        """Fit at ``targets``, predictors x m, and keep the first ``terms`` monomials.

        ``matrices`` is 1 for the inverse information, and 2 for the covariance as well.
        """
        if self.distance:
            order = np.lexsort(targets)
            ordered, positions = targets.take(order, axis=1), np.empty_like(order)
            first = np.diff(ordered, prepend=np.inf).any(axis=0)
            x, positions[order] = ordered.compress(first, axis=1), first.cumsum() - 1
        else:
            x, positions = np.unique(targets[0], return_inverse=True)
        return self._distinct(np.atleast_2d(x), width, terms, matrices, precision).take(positions)

    def at_rows(
        self, width: Width, terms: int = 1, matrices: int = 0, precision: Precision = FULL
    ) -> Estimates:
        """Do as ``at`` for the rows themselves."""
        if self.distance:
            return self.at(self._scattered.points, width, terms, matrices, precision)
        model, rows = self.model, self.size
        if (
            rows > precision.exact_rows
            and model.likelihood.is_least_squares
            and self._additive
            and width.bandwidth
            and width.kernel.name in BINS
            and terms == 1
            and matrices < 2
            and (found := self._binned(width, matrices))
        ):
            return found
        if not self._additive:
            return self.at(
                self._sorted.x[None, self._sorted.positions], width, terms, matrices, precision
            )
        found = self._distinct(self._sorted.x[None], width, terms, matrices, precision)
        return found.take(self._sorted.positions)

    def _binned(self, width: Width, matrices: int) -> Estimates | None:
        x, y, degree = self.points[0], self.y[0], self.model.degree
        binned = binned_fit(x, y, self.weights, width.kernel, width.bandwidth, degree, matrices > 0)
        if binned is None:
            return None
        (fit, *influence), near = binned
        inverse = influence[0].reshape(-1, 1, 1, 1) if influence else np.empty((len(x), 0, 1, 1))
        found = Estimates(fit[:, None], inverse, np.zeros(len(x), dtype=np.int8))
        if len(near):
            left = np.flatnonzero(np.isnan(fit))
            nearby = self._take(near) if 2 * len(near) < len(x) else self
            found.put(left, nearby.at(self.points[:, left], width, 1, matrices, Precision(0, 1.0)))
        return found

    def _take(self, rows: Ints) -> "LocalSmoother":
        return replace(
            self,
            points=self.points[:, rows],
            y=self.y[:, rows],
            weights=self.weights[rows],
            covariates=self.covariates[:, rows],
            offset=self.offset[rows],
        )

    def _blank(self, count: int, terms: int, matrices: int) -> Estimates:
        size = self.model.responses * terms * (1 + self.model.covariates)
        return Estimates.blank(count, size, matrices)

    def _check_pairs(self, x: Floats, width: Width) -> None:
        """Refuse too many rows in all windows together, judging by a few of the windows."""
        if (count := x.shape[1]) * self.size <= MAX_PAIRS:
            return
        some, rows = x[:, :: count // 32 + 1], self._scattered
        blocks = rows.windows(some, rows.radii(some, width), width)
        length = sum(int(np.count_nonzero(each.kernel)) for each in blocks) // some.shape[1]
        if count * length > MAX_PAIRS:
            raise DataError(
                f"This fit cannot be interpolated, and {count:,} windows of about {length:,} rows "
                f"are beyond the limit of {MAX_PAIRS:,} pairs. Predict at fewer points, or use "
                "narrower windows or gf.loess."
            )

    def _distinct(
        self, x: Floats, width: Width, terms: int, matrices: int, precision: Precision
    ) -> Estimates:
        """Fit at distinct targets, which on a line are sorted."""
        cell = 0.0 if self.size <= precision.exact_rows else _CELL
        fit = partial(self._fit_each, width=width, terms=terms, matrices=matrices, cell=cell)
        if not self.is_quick(width):
            self._check_pairs(x, width)
        radii = (
            self._scattered.radii(x, width) if self.distance else self._sorted.radii(x[0], width)
        )
        if not (cell and x.size and self._interpolates(width)):
            return fit(x, radii)
        found = self._blank(len(radii), terms, matrices)
        # On a logit or log scale, the range of the curve says little of the error in the mean.
        largest = 1.0 if self.model.likelihood.can_separate else np.inf
        tolerance, scales = TOLERANCES[width.kernel.name], np.ones(1)
        if self.distance:
            scales = np.linalg.norm(self.distance.root, axis=0)
        if len(x) == 2:
            # The error is judged by the worst of many lines of nodes, and pieces are costly.
            tolerance, scales = (
                5 * tolerance,
                scales / (2 if width.kernel.name == "gaussian" else 1),
            )
        interpolate(
            fit, x, radii, scales, found, Accuracy(precision.slack * tolerance, largest, PURE)
        )
        return found

    def _fit_each(
        self, x: Floats, radii: Floats, width: Width, terms: int, matrices: int, cell: float
    ) -> Estimates:
        found = self._blank(len(radii), terms, matrices)
        if self.distance:
            size = 96 if self.model.likelihood.is_least_squares else 12
            blocks = self._scattered.windows(x, radii, width, size)
        else:
            totals = self.model.degree == 0 and width.kernel.name == "uniform"
            blocks = self._sorted.windows(x[0], radii, width, cell, totals)
        for windows in blocks:
            for fits in fit_windows(self.model, windows):
                found.put(fits.targets, fits.estimates(terms, matrices))
        if len(steep := np.flatnonzero(found.flags & STEEP)):
            found.put(
                steep, self._fit_each(x[:, steep], radii[steep], width, terms, matrices, cell / 8)
            )
        return found

    def row_weights(self, targets: Floats, covariates: Floats, width: Width) -> tuple[Floats, Ints]:
        """Return the equivalent kernels, targets x rows, and the flags of their windows."""
        weights, rows = np.zeros((targets.shape[1], self.size)), self._scattered
        flags = np.zeros(len(weights), dtype=np.int8)
        for block in rows.windows(targets, rows.radii(targets, width), width):
            for windows in block.apart(np.arange(len(block.targets))):
                fits, which = WindowFits(self.model, windows), windows.targets
                found = fits.row_weights(covariates[which])
                np.add.at(weights, (which[:, None], cast(Ints, windows.rows)), found)
                flags[which] = fits.flags
        return weights, flags

    def combine(self, found: Estimates, covariates: Floats) -> tuple[Floats, Floats]:
        """Return eta less the offset (responses x m) and its matrices (m x k x c x c)."""
        if not self.model.covariates:
            return found.values.T, found.matrices
        (count, matrices), classes = found.matrices.shape[:2], self.model.responses
        x = np.concatenate([np.ones((1, count)), covariates]).T
        shape = (classes, x.shape[1])
        values = np.einsum("mca,ma->cm", found.values.reshape(count, *shape), x)
        blocks = found.matrices.reshape(count, matrices, *shape, *shape)
        return values, np.einsum("mkcadb,ma,mb->mkcd", blocks, x, x)
