"""Local fits to one data set, at any targets and width, by the quickest route that is accurate.

Up to ``EXACT_ROWS`` rows, nothing is approximated. Beyond, least squares at the rows and at a fixed
bandwidth on a line is binned (``numerics.local.quick.grid``). All else goes by ``quick.routes``.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from gamformula.engine.local.newton import LocalModel, WindowFits
from gamformula.engine.local.quick.routes import LineRoutes, SpaceRoutes, interpolates
from gamformula.errors import DataError
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.local.quick.grid import BINS, binned_fit
from gamformula.numerics.local.quick.pieces import Estimates
from gamformula.numerics.local.space import Distance, ScatteredRows
from gamformula.numerics.local.windows import SortedRows, Width

EXACT_ROWS = 2_000
# Where nothing can be interpolated, the windows of one call hold at most this many rows in all.
MAX_PAIRS = 5 * 10**9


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

    @cached_property
    def _level(self) -> float:
        """What is taken from y before least squares, so that sums of it keep their digits."""
        least_squares = self.model.likelihood.is_least_squares
        return float(min(max(self.y.min(), 0.0), self.y.max())) if least_squares else 0.0

    def _values(self) -> Floats:
        offset, totals = self.offset[None][: self.model.has_offset], self.y - self._level
        totals *= self.weights
        return np.concatenate([self.weights[None], totals, self.covariates, offset])

    @cached_property
    def _sorted(self) -> SortedRows:
        return SortedRows(self.points[0], self._values(), self.model.is_additive)

    @cached_property
    def _scattered(self) -> ScatteredRows:
        distance = self.distance or Distance(np.ones((1, 1)), "cityblock")
        return ScatteredRows(self.points, self._values(), distance)

    def is_quick(self, width: Width) -> bool:
        """Tell whether the fit at all rows takes about linear time."""
        if self.size <= EXACT_ROWS or (self.model.is_additive and not self.distance):
            return True
        return interpolates(self.distance, len(self.points), width)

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
        # Interpolation is held to a share of the range, which far targets must not widen. So the
        # targets go in rings, each 8 times as far out as the last.
        far = (np.abs(targets - self.points[:, :1]) / self.model.units[:, None]).max(axis=0)
        if far.max(initial=0) > 2 and np.ptp(rings := np.ceil(np.log2(far.clip(2) / 2) / 3)):
            found = Estimates.blank(far.size, terms * self.model.size, matrices)
            for part in (np.flatnonzero(rings == ring) for ring in np.unique(rings)):
                found.put(part, self.at(targets[:, part], width, terms, matrices, precision))
            return found
        if self.distance:
            order = np.argsort(targets[-1])
            if not np.diff(targets[-1].take(order)).all():
                order = np.lexsort(targets)  # which is much slower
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
            and self.model.is_additive
            and width.bandwidth
            and width.kernel.name in BINS
            and terms == 1
            and matrices < 2
            and (found := self._binned(width, matrices))
        ):
            return found
        if not self.model.is_additive:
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
        if not self.is_quick(width):
            self._check_pairs(x, width)
        slack = precision.slack if self.size > precision.exact_rows and x.size else 0.0
        asked = (self.model, width, terms, matrices, slack)
        routes = (
            SpaceRoutes(*asked, self._scattered)
            if self.distance
            else LineRoutes(*asked, self._sorted)
        )
        found = routes.fit(x)
        found.values[:, 0] += self._level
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
