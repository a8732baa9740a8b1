"""Loess on its own: the interpolated and the direct surface, and their exact statistics.

For the smoother matrix S, the residuals are (I - S) y. With R = (I - S)(I - S)', the statistics
are enp = tr S S', delta1 = tr R and delta2 = tr R^2.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from gamformula.errors import DataError
from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.local.polynomials import LocalFit
from gamformula.numerics.loess.interpolation import interpolate, interpolation_matrix
from gamformula.numerics.loess.operator import VertexOperator
from gamformula.numerics.loess.vertices import (
    Neighbourhood,
    Scaling,
    learn_scaling,
    place_vertices,
)
from gamformula.numerics.ties import arrange

# The side of the largest dense matrix that the statistics form.
MAX_DENSE = 5_000
# The direct surface takes time in proportion to the square of the rows.
MAX_DIRECT_ROWS = 50_000


@dataclass(frozen=True)
class LoessRows:
    """The rows that loess smooths over; row i of the data is the point ``positions[i]``."""

    scaling: Scaling
    neighbourhood: Neighbourhood
    points: Floats
    positions: Ints
    weights: Floats

    @classmethod
    def of(
        cls,
        x: Floats,
        labels: Sequence[str],
        weights: Floats,
        span: float,
        degree: int,
        normalize: bool,
    ) -> "LoessRows":
        """Scale and sort the predictors, which are d x n."""
        total = len(weights)
        neighbourhood = Neighbourhood(span, degree, min(total, math.floor(total * span + 1e-5)))
        neighbourhood.check(x, "rows")
        points, positions = arrange(x, merge=False)
        scaling = learn_scaling(points, labels, normalize)
        return cls(scaling, neighbourhood, scaling(points), positions, weights)

    @property
    def in_order(self) -> Floats:
        """The points in the order of the data."""
        return self.points.take(self.positions, axis=1)


@dataclass(frozen=True)
class Smooth:
    """One response smoothed: its fitted values, and the function of scaled points, d x m."""

    fitted: Floats
    at: Callable[[Floats], Floats]
    singular: bool


class LoessSurface(ABC):
    """A way to compute loess. Its statistics depend on the prior weights alone."""

    def __init__(self, rows: LoessRows) -> None:
        self.rows = rows

    @abstractmethod
    def smooth(self, y: Floats, robustness: Floats | None = None) -> Smooth:
        """Smooth y with the prior weights, times ``robustness`` if it is given."""

    @abstractmethod
    def variance(self, points: Floats) -> Floats:
        """Return the variance of the surface at scaled points, if that of y is 1 / w."""

    @property
    @abstractmethod
    def leverages(self) -> Floats:
        """The diagonal of S."""

    @property
    @abstractmethod
    def enp(self) -> float:
        """The equivalent number of parameters, tr S S'."""

    @property
    def delta1(self) -> float:
        """The trace of R."""
        return len(self.leverages) - 2 * float(self.leverages.sum()) + self.enp

    @property
    @abstractmethod
    def delta2(self) -> float:
        """The trace of R^2."""


class InterpolatedSurface(LoessSurface):
    """S = H L: local fits at the vertices of a tree, interpolated."""

    def __init__(self, rows: LoessRows) -> None:
        super().__init__(rows)
        cap = max(200, len(rows.weights))
        vertices = place_vertices(rows.points, rows.neighbourhood, cap)
        self._tree = vertices.tree
        self._windows, self._positions = vertices.windows(rows.points, rows.positions)
        self._operator = VertexOperator.of(self._windows, self._positions, rows.weights)

    @cached_property
    def _interpolation(self) -> sparse.csr_array:
        return interpolation_matrix(self._tree, self.rows.in_order)

    def smooth(self, y: Floats, robustness: Floats | None = None) -> Smooth:
        operator, weights = self._operator, self.rows.weights
        if robustness is not None:
            weights = weights * robustness
            operator = VertexOperator.of(self._windows, self._positions, weights)
        hermite = operator.dot(weights * y)
        at = partial(interpolate, self._tree, hermite)
        # Robust fits come several in a row, which repays forming H.
        if robustness is None:
            return Smooth(at(self.rows.points).take(self.rows.positions), at, operator.fit.singular)
        return Smooth(self._interpolation @ hermite, at, operator.fit.singular)

    def variance(self, points: Floats) -> Floats:
        return Basis(interpolation_matrix(self._tree, points)).quadratic(self._covariance)

    @cached_property
    def _covariance(self) -> Floats:
        return self._gram(self.rows.weights)

    def _gram(self, diagonal: Floats) -> Floats:
        if self._operator.size > MAX_DENSE:
            raise DataError(
                f"span={self.rows.neighbourhood.span:g} needs {self._operator.size:,} values and "
                f"slopes at the vertices, but standard errors and other statistics are limited to "
                f"{MAX_DENSE:,}. Use a larger span, or only the fitted values and predictions."
            )
        return self._operator.gram(diagonal)

    @cached_property
    def leverages(self) -> Floats:
        return self._operator.diagonal(self._interpolation) * self.rows.weights

    @cached_property
    def _product(self) -> Floats:
        """M G, with M = L L' and G = H'H. It has the non-zero eigenvalues of S S'."""
        outer = self._gram(self.rows.weights**2)
        return np.asarray(outer @ (self._interpolation.T @ self._interpolation).toarray())

    @property
    def enp(self) -> float:
        return float(np.trace(self._product))

    @cached_property
    def delta2(self) -> float:
        product = self._product
        order = np.argsort(self._positions)
        interpolation, weights = self._interpolation[order], self.rows.weights[order]
        folded = np.zeros_like(product)  # A = L H, which has the non-zero eigenvalues of S
        for points, near, block in self._operator.blocks():
            folded[near] += (block * weights[points]) @ interpolation[points]
        cubic = np.einsum("ij,ji->", folded, 2 * folded - 4 * product)
        quartic = np.einsum("ij,ji->", product, product)
        return float(2 * self.delta1 - len(weights) + 2 * self.enp + cubic + quartic)


class DirectSurface(LoessSurface):
    """A local fit at every point where the surface is wanted."""

    def __init__(self, rows: LoessRows) -> None:
        super().__init__(rows)
        if len(rows.weights) > MAX_DIRECT_ROWS:
            raise DataError(
                f'surface="direct" is limited to {MAX_DIRECT_ROWS:,} rows, but there are '
                f'{len(rows.weights):,}. Use surface="interpolate".'
            )
        self._order = np.argsort(rows.positions)

    def _local_fits(self, targets: Floats, weights: Floats) -> Iterator[tuple[Ints, LocalFit]]:
        """Yield batches of neighbouring targets, with their fits."""
        points, neighbourhood = self.rows.points, self.rows.neighbourhood
        radii = neighbourhood.radii(points, targets)
        order, weights = np.argsort(targets[0]), weights[self._order]
        for block in row_blocks(len(order), min(len(weights), 1000), 20_000):
            batch = order[block]
            windows = neighbourhood.windows(points, targets[:, batch], radii[batch])
            yield batch, windows.weighted(weights)

    def _evaluate(self, y: Floats, weights: Floats, targets: Floats) -> tuple[Floats, bool]:
        values, singular = np.empty(targets.shape[1]), False
        weighted = (weights * y)[self._order]
        for batch, fit in self._local_fits(targets, weights):
            values[batch] = fit.coefficients(weighted)[:, 0]
            singular |= fit.singular
        return values, singular

    def _values(self, y: Floats, weights: Floats, targets: Floats) -> Floats:
        return self._evaluate(y, weights, targets)[0]

    def smooth(self, y: Floats, robustness: Floats | None = None) -> Smooth:
        weights = self.rows.weights * (1.0 if robustness is None else robustness)
        fitted, singular = self._evaluate(y, weights, self.rows.in_order)
        return Smooth(fitted, partial(self._values, y, weights), singular)

    def _operator_rows(self, targets: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Yield batches of targets, and the rows l that take y to the surface there."""
        weights = self.rows.weights
        for batch, fit in self._local_fits(targets, weights):
            operator = np.zeros((len(batch), len(weights)))
            for points, near, block in fit.operator_blocks():
                operator[near, points] = block[:, 0]
            yield batch, operator.take(self.rows.positions, axis=1) * weights

    def variance(self, points: Floats) -> Floats:
        variances = np.empty(points.shape[1])
        for batch, operator in self._operator_rows(points):
            variances[batch] = operator**2 @ (1 / self.rows.weights)
        return variances

    @cached_property
    def _diagonal_and_squares(self) -> tuple[Floats, float]:
        diagonal, squares = np.empty(len(self._order)), 0.0
        for batch, operator in self._operator_rows(self.rows.in_order):
            diagonal[batch] = operator[np.arange(len(batch)), batch]
            squares += float(np.vdot(operator, operator))
        return diagonal, squares

    @property
    def leverages(self) -> Floats:
        return self._diagonal_and_squares[0]

    @property
    def enp(self) -> float:
        return self._diagonal_and_squares[1]

    @cached_property
    def delta2(self) -> float:
        count = len(self._order)
        if count > MAX_DENSE:
            # The gap between the deltas is a few degrees of freedom, and alike on both surfaces.
            interpolated = InterpolatedSurface(self.rows)
            return self.delta1 + interpolated.delta2 - interpolated.delta1
        residual = np.eye(count)
        for batch, operator in self._operator_rows(self.rows.in_order):
            residual[batch] -= operator
        square = residual @ residual.T
        return float(np.vdot(square, square))
