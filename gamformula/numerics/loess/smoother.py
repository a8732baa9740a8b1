"""Loess as the non-linear part of an additive term: f = (I - P) S r.

P is the weighted projection on the polynomials of the term's degree. The basis is the
interpolation H, whose values and slopes can express every such polynomial but the products of two
different predictors. Those follow as further columns.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from gamformula.errors import DataError
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.local.polynomials import (
    SINGULAR,
    invert_least_norm,
    monomial_factors,
    monomials,
)
from gamformula.numerics.loess.interpolation import interpolation_matrix
from gamformula.numerics.loess.operator import VertexOperator
from gamformula.numerics.loess.vertices import (
    Neighbourhood,
    Scaling,
    Vertices,
    learn_scaling,
    place_vertices,
)
from gamformula.numerics.smoother import Reduced, Weighted
from gamformula.numerics.ties import arrange, distinct_values

LEAST_DISTINCT = 4
# The reduced smoother drops singular values below this share of the largest.
NEGLIGIBLE = 1e-7
# In five or six predictors there are thousands of values and slopes for a few dozen df. With more
# than MANY, the directions that explain less than this share of the variance of each are left out.
MANY, FAINT = 1_000, 1e-3
# P must keep every monomial that the parametric columns do, or the two would share a direction.
ALIASED = 1e-13
# A quadratic surface loses all its digits to a value many more standard deviations out than this.
FARTHEST = 1e7


@dataclass(frozen=True)
class LoessBasis:
    """What a loess term learns from its predictors, which its methods take as d x n."""

    scaling: Scaling
    vertices: Vertices

    @classmethod
    def learn(
        cls, x: Floats, labels: Sequence[str], span: float, degree: int, normalize: bool
    ) -> "LoessBasis":
        """Place the vertices. With one predictor, the span is a share of its distinct values."""
        single = len(x) == 1
        points = distinct_values(x[0])[None] if single else arrange(x, merge=False)[0]
        total, noun = points.shape[1], f"distinct values of {labels[0]}" if single else "rows"
        if total < LEAST_DISTINCT:
            raise DataError(
                f"A local fit needs at least {LEAST_DISTINCT} {noun}, but found {total}. "
                "Use a linear term or factor()."
            )
        scaling = learn_scaling(points, labels, normalize)
        points = scaling(points)
        if degree == 2 and not single and (reach := np.abs(points).max(axis=1)).max() > FARTHEST:
            raise DataError(
                f"{labels[reach.argmax()]} has a value {reach.max():.2g} trimmed standard "
                "deviations from its median, too far for a quadratic surface. Correct it, "
                "transform the predictor, or use degree=1."
            )
        neighbourhood = Neighbourhood(span, degree, min(total, math.floor(total * span)))
        neighbourhood.check(points, noun)
        cap = math.ceil(500 - 300 / math.log(max(total - 200, 3)))
        return cls(scaling, place_vertices(points, neighbourhood, cap))

    @property
    def degree(self) -> int:
        """The degree of the local polynomials."""
        return self.vertices.neighbourhood.degree

    def quadratics(self, x: Floats, pairs: Sequence[tuple[int, int]]) -> Floats:
        """Return products of two scaled predictors, n x pairs, continued linearly past the box."""
        low, high = self.vertices.tree.box
        points = self.scaling(x)
        inside = points.clip(low, high)
        beyond = points - inside
        return np.column_stack([inside[a] * points[b] + beyond[a] * inside[b] for a, b in pairs])

    def interpolation(self, x: Floats) -> sparse.csr_array:
        """Return H."""
        return interpolation_matrix(self.vertices.tree, self.scaling(x))

    def basis(self, x: Floats) -> Basis:
        """Return H, followed by the products of two different predictors."""
        rows = self.interpolation(x)
        if pairs := self._crossed:
            products = sparse.csr_array(self.quadratics(x, pairs))
            rows = sparse.csr_array(sparse.hstack([rows, products], format="csr"))
        return Basis(rows)

    @property
    def _crossed(self) -> list[tuple[int, int]]:
        axes = range(len(self.scaling.scale))
        return list(itertools.combinations(axes, 2)) if self.degree == 2 else []

    def polynomials(self) -> Floats:
        """Return the coefficients that express each monomial in the basis, k x monomials."""
        vertices = self.vertices.tree.vertices
        listed = monomial_factors(len(vertices), self.degree)
        values = monomials(vertices, self.degree)
        hermite = np.zeros((vertices.shape[1], len(vertices) + 1, len(listed)))
        crossed = np.zeros((len(self._crossed), len(listed)))
        for column, factors in enumerate(listed):
            if len(set(factors)) > 1:
                crossed[self._crossed.index((factors[0], factors[1])), column] = 1.0
                continue
            hermite[:, 0, column] = values[column]
            if factors:
                hermite[:, 1 + factors[0], column] = (
                    len(factors) * values[listed.index(factors[1:])]
                )
        return np.vstack([hermite.reshape(-1, len(listed)), crossed])


class LoessSmoother:
    """A loess term on its training rows, with all that the weights do not change."""

    def __init__(self, learned: LoessBasis, x: Floats) -> None:
        points, positions = arrange(x, merge=len(x) == 1)
        self.windows, self.positions = learned.vertices.windows(learned.scaling(points), positions)
        self.basis = learned.basis(x)
        # Orthonormal polynomials keep the projection accurate when a predictor has a far outlier.
        coefficients = learned.polynomials()
        self.polynomials = coefficients @ _orthonormalizer(self.basis.dot(coefficients))

    def weighted(self, weights: Floats, previous: Any = None) -> "WeightedLoess":
        """Solve the local fits for these weights."""
        operator = VertexOperator.of(self.windows, self.positions, weights)
        return WeightedLoess(self.basis, self.polynomials, operator, weights)


class WeightedLoess(Weighted):
    """A loess term at one set of weights."""

    def __init__(
        self, basis: Basis, polynomials: Floats, operator: VertexOperator, weights: Floats
    ) -> None:
        self._basis, self._weights = basis, weights
        self._operator, self._polynomials = operator, polynomials
        cross = self._basis.transpose_dot(self._basis.dot(self._polynomials) * weights[:, None])
        inverses, (rank,) = invert_least_norm((self._polynomials.T @ cross)[None])
        inverse: Floats = inverses[0]
        self._rank = int(rank)
        # This takes values and gradients to the polynomial that best fits their interpolation.
        self._regression = inverse @ cross[: self._operator.size].T

    @cached_property
    def df(self) -> float:  # type: ignore[override]
        """The trace of S, less the rank of P."""
        rows, size = self._basis.rows, self._operator.size
        interpolation = rows if rows.shape[1] == size else rows[:, :size]
        return float(self._operator.diagonal(interpolation) @ self._weights) - self._rank

    @cached_property
    def norms(self) -> Floats:  # type: ignore[override]
        """The square roots of the diagonal of B'WB."""
        rows = self._basis.rows
        squares = sparse.csc_array((rows.data**2, rows.indices, rows.indptr), rows.shape[::-1])
        return np.asarray(np.sqrt(squares @ self._weights))

    def coefficients(self, weighted_residuals: Floats) -> Floats:
        """Return t such that B t = (I - P) S r, given w * r."""
        return self._without_polynomial(self._operator.dot(weighted_residuals))

    def _without_polynomial(self, hermite: Floats) -> Floats:
        coefficients = -self._polynomials @ (self._regression @ hermite)
        coefficients[: len(hermite)] += hermite
        return coefficients

    def reduced(self) -> Reduced:
        """Return the singular value decomposition of (I - P) S under the weights.

        Write t = T K W r. With B'WB = C C' and K W K' = F F', it is that of the small C' T F.
        """
        is_vast = len(self._operator.fit.windows.points) > 4 and self._operator.size > MANY
        faint = FAINT if is_vast else SINGULAR
        left = _root(_gram(self._basis.rows, self._weights), SINGULAR)
        right = self._without_polynomial(_root(self._operator.gram(self._weights), faint))
        outputs, values, inputs = np.linalg.svd(left.T @ right, full_matrices=False)
        kept = values > NEGLIGIBLE * max(1.0, values[0])
        # Mapped from the right side, the directions also hold between the training rows.
        directions = right @ inputs[kept].T / values[kept]
        # The outputs are orthogonal to the polynomials, so T' leaves them as they are.
        mixing = left[: self._operator.size] @ outputs[:, kept]
        return Reduced(directions, values[kept], partial(_loadings, self._operator, mixing))


def _loadings(operator: VertexOperator, mixing: Floats, rows: slice | Ints) -> Floats:
    positions = (
        np.arange(*rows.indices(len(operator.positions))) if isinstance(rows, slice) else rows
    )
    loadings = np.empty((len(positions), mixing.shape[1]))
    for block in row_blocks(len(positions), operator.size, 1_000_000):
        loadings[block] = operator.columns(positions[block]).T @ mixing
    return loadings


def _gram(rows: Any, weights: Floats) -> Floats:
    """Return B'WB. The rows of a surface in many predictors are quicker to multiply as dense."""
    count, size = rows.shape
    if rows.nnz < count * size / 20:
        return np.asarray((rows.T @ (rows * weights[:, None]).tocsr()).toarray())
    total = np.zeros((size, size))
    for block in row_blocks(count, size, 4_000_000):
        dense = rows[block].toarray() * np.sqrt(weights[block])[:, None]
        total += dense.T @ dense
    return total


def _root(gram: Floats, floor: float) -> Floats:
    """Return C with few columns, such that C C' lacks at most this share of ``gram``'s diagonal."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))[:, None]
    order, factor = cholesky.pivoted_cholesky(gram / lengths / lengths.T, floor)
    return np.asarray(factor[order.argsort()] * lengths)


def _orthonormalizer(columns: Floats) -> Floats:
    """Return T such that ``columns`` @ T is an orthonormal basis of their span."""
    triangle = np.linalg.qr(columns, mode="r")
    lengths = np.linalg.norm(triangle, axis=0)
    lengths[lengths == 0] = 1.0
    _, values, vectors = np.linalg.svd(triangle / lengths, full_matrices=False)
    kept = values > ALIASED * values[0]
    return np.asarray(vectors[kept].T / values[kept] / lengths[:, None])
