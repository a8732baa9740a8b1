"""Local fits to one data set, at any targets and width, by the quickest route that is accurate.

Up to ``EXACT_ROWS`` rows, and always with several predictors, each window is fitted from its own
rows. With more rows of one predictor, long windows are condensed (``numerics.local_tree``), many
targets are interpolated (``numerics.local_pieces``), and least squares at a fixed bandwidth is
binned (``numerics.local_grid``).
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gamformula.engine.local_scoring import PURE, STEEP, LocalModel, WindowFits
from gamformula.errors import DataError
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.local_grid import BINS, binned_fit
from gamformula.numerics.local_pieces import TOLERANCES, Accuracy, Estimates, interpolate
from gamformula.numerics.local_windows import Distance, ScatteredRows, SortedRows, Width

EXACT_ROWS = 2_000
# Where every target meets every row, one call takes at most this many pairs of them.
MAX_PAIRS = 10**9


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
        distance = self.distance or Distance(np.ones((1, 1)), 1.0)
        return ScatteredRows(self.points, self._values(), distance)

    def is_quick(self, width: Width) -> bool:
        """Tell whether the fit at all rows takes about linear time."""
        jagged = width.kernel.name == "uniform" and not self._additive
        return self.size <= EXACT_ROWS or not (self.distance or jagged)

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
            self._check_pairs(targets.shape[1])
            found = self._blank(targets.shape[1], terms, matrices)
            for windows in self._scattered.windows(targets, width):
                found.put(
                    windows.targets, WindowFits(self.model, windows).estimates(terms, matrices)
                )
            return found
        x, positions = np.unique(targets[0], return_inverse=True)
        return self._along(x, width, terms, matrices, precision).take(positions)

    def at_rows(
        self, width: Width, terms: int = 1, matrices: int = 0, precision: Precision = FULL
    ) -> Estimates:
        """Do as ``at`` for the rows themselves."""
        if self.distance:
            return self.at(self._scattered.points, width, terms, matrices)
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
        return self._along(self._sorted.x, width, terms, matrices, precision).take(
            self._sorted.positions
        )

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

    def _check_pairs(self, targets: int) -> None:
        if targets * self.size > MAX_PAIRS:
            raise DataError(
                f"This fit compares every point with every row, and {targets:,} points by "
                f"{self.size:,} rows is beyond the limit of {MAX_PAIRS:,} pairs. Predict at "
                "fewer points, or use gf.loess, which interpolates."
            )

    def _along(
        self, x: Floats, width: Width, terms: int, matrices: int, precision: Precision
    ) -> Estimates:
        """Fit at distinct sorted targets."""
        # Cells, in bandwidths, may be widest where the kernel is smoothest and the mean is linear.
        wide = width.kernel.name == "gaussian" and self.model.likelihood.is_least_squares
        cell = 0.0 if self.size <= precision.exact_rows else 1.0 if wide else 1 / 3
        fit = partial(self._fit_each, width=width, terms=terms, matrices=matrices, cell=cell)
        radii = self._sorted.radii(x, width)
        if not self.is_quick(width):
            self._check_pairs(len(x))
        if not (cell and len(x)) or width.kernel.name not in TOLERANCES:
            return fit(x, radii)
        found = self._blank(len(x), terms, matrices)
        # On a logit or log scale, the range of the curve says little of the error in the mean.
        largest = 1.0 if self.model.likelihood.can_separate else np.inf
        tolerance = precision.slack * TOLERANCES[width.kernel.name]
        interpolate(fit, x, radii, found, Accuracy(tolerance, largest, calm=PURE))
        return found

    def _fit_each(
        self, x: Floats, radii: Floats, width: Width, terms: int, matrices: int, cell: float
    ) -> Estimates:
        model, found = self.model, self._blank(len(x), terms, matrices)
        totals = model.degree == 0 and width.kernel.name == "uniform"
        for windows in self._sorted.windows(x, radii, width, cell, totals):
            fits = WindowFits(model, windows)
            found.put(windows.targets, fits.estimates(terms, matrices))
        if len(steep := np.flatnonzero(found.flags & STEEP)):
            finer = cell / 8 if cell > 1e-4 else 0.0
            found.put(steep, self._fit_each(x[steep], radii[steep], width, terms, matrices, finer))
        return found

    def row_weights(self, targets: Floats, covariates: Floats, width: Width) -> tuple[Floats, Ints]:
        """Return the equivalent kernels, targets x rows, and the flags of their windows."""
        weights = np.zeros((targets.shape[1], self.size + 1))
        flags = np.zeros(len(weights), dtype=np.int8)
        for windows in self._scattered.windows(targets, width):
            fits, which = WindowFits(self.model, windows), windows.targets
            weights[which[:, None], windows.rows] = fits.row_weights(covariates[which])
            flags[which] = fits.flags
        return weights[:, :-1], flags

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
