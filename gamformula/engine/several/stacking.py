"""Several predictors as one least-squares problem, with K rows for each row of the data.

A row's information on its K predictors is L L'. Its K stacked rows are L' times those of the
predictors, and have unit weights. The columns of predictor k then have the cross-products that they
have under the weights (L L')[k, k], so that each smoother is prepared just as if it stood alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.problem import Problem
from gamformula.families.gaussian import Gaussian
from gamformula.families.likelihood import Likelihood
from gamformula.families.links import get_link
from gamformula.numerics.arrays import Floats, Ints, consecutive
from gamformula.numerics.banded import Banded, BandedBasis
from gamformula.numerics.basis import Basis, take_rows
from gamformula.numerics.groups import Groups, is_random
from gamformula.numerics.quadratic import Part
from gamformula.numerics.smoother import Penalised, Reduced, Smoother, Span, Weighted

_GAUSSIAN = Gaussian(get_link("identity"))
# No pivot is less than this share of its diagonal, for rows that say nothing of one predictor.
_LEAST_PIVOT = 1e-8


def lower_roots(matrices: Floats) -> Floats:
    """Return the lower Cholesky factor of each of K x K x n matrices, with positive diagonals."""
    rest, lower = matrices.copy(), np.zeros_like(matrices)
    for at in range(len(rest)):
        pivot = np.sqrt(np.maximum(rest[at, at], _LEAST_PIVOT * matrices[at, at] + 1e-300))
        lower[at, at] = pivot
        if rest[at + 1 :, at].any():
            most = np.sqrt(np.abs(np.einsum("kkn->kn", rest[at + 1 :, at + 1 :])))
            column = lower[at + 1 :, at] = np.clip(rest[at + 1 :, at] / pivot, -most, most)
            rest[at + 1 :, at + 1 :] -= column * column[:, None]
    return lower


@dataclass(frozen=True, eq=False)
class Factors:
    """What one predictor's rows are multiplied by in each of the K stacked blocks, K x n."""

    values: Floats

    @cached_property
    def weights(self) -> Floats:
        """The predictor's own working weights."""
        return np.asarray(np.square(self.values).sum(axis=0))

    def spread(self, values: Floats) -> Floats:
        """Return the stacked rows of a vector, or of dense columns."""
        if values.ndim == 1:
            return (self.values * values).ravel()
        return (self.values[:, :, None] * values).reshape(self.values.size, values.shape[1])

    def gather(self, values: Floats) -> Floats:
        """Apply the transpose of ``spread``."""
        blocks = values.reshape(*self.values.shape, *values.shape[1:])
        return np.asarray(np.einsum("kn,kn...->n...", self.values, blocks))

    def sparse(self, rows: sparse.csr_array) -> sparse.csr_array:
        """Return the stacked rows of sparse columns."""
        lengths, is_used = np.diff(rows.indptr), self.values.any(axis=1)
        data = (self.values[is_used].repeat(lengths, axis=1) * rows.data).ravel()
        starts = np.append(0, np.outer(is_used, lengths).cumsum())
        indices = np.tile(rows.indices, np.count_nonzero(is_used))
        return sparse.csr_array((data, indices, starts), (self.values.size, rows.shape[1]))


class _StackedBasis(Basis):
    """A basis on the stacked rows, which are formed only for cross-products."""

    own: Basis
    factors: Factors

    def __init__(self, own: Basis, factors: Factors) -> None:
        vars(self).update(own=own, factors=factors, mapping=own.mapping)

    @cached_property
    def rows(self) -> sparse.csr_array:
        return self.factors.sparse(self.own.rows)

    @property
    def size(self) -> int:
        return self.own.size

    def dot(self, coefficients: Floats, out: Floats | None = None) -> Floats:
        return self.factors.spread(self.own.dot(coefficients))

    def transpose_dot(self, values: Floats) -> Floats:
        return self.own.transpose_dot(self.factors.gather(values))

    def take(self, block: slice) -> Any:
        return Basis(take_rows(self.rows, block), self.mapping)


class _StackedSplines(_StackedBasis, BandedBasis):
    """The same for splines, whose products with each other keep their shortcut."""

    own: BandedBasis

    def take(self, block: slice) -> Any:
        return self.own.with_rows(take_rows(self.rows, block))

    def banded(self) -> Banded:
        return self.own.with_rows(self.rows).banded()

    def to_banded(self, coefficients: Floats) -> Floats:
        return self.own.to_banded(coefficients)


@dataclass(frozen=True, eq=False)
class _StackedGroups(Groups):
    """Random effects whose ``codes`` and basis are those of the stacked rows."""

    stacked: Basis

    @property
    def basis(self) -> Basis:
        return self.stacked


@dataclass(frozen=True, eq=False)
class Source:
    """A predictor's smoother on the stacked rows."""

    own: Smoother
    factors: Factors

    @cached_property
    def basis(self) -> Basis:
        """B, at the stacked rows."""
        is_banded = isinstance(self.own.basis, BandedBasis)
        return (_StackedSplines if is_banded else _StackedBasis)(self.own.basis, self.factors)

    def weighted(self, weights: Floats, previous: Any = None) -> Weighted:
        """Prepare it under its predictor's own weights, since those of the stacked rows are 1."""
        last = previous.own if isinstance(previous, _Wrapped) else previous
        return self.wrapped(self.own.weighted(self.factors.weights, last))

    def wrapped(self, own: Weighted) -> Weighted:
        """Return a smoother of its predictor's rows as one of the stacked rows."""
        if is_random(own):
            groups, codes = own.source, np.tile(own.source.codes, len(self.factors.values))
            source = _StackedGroups(
                codes, groups.values, groups.levels, groups.patterns, self.basis
            )
            return replace(own, source=source)
        return (_WrappedPenalised if isinstance(own, Penalised) else _Wrapped)(self, own)

    def unwrapped(self, smoother: Weighted) -> Weighted:
        """Undo ``wrapped``."""
        if isinstance(smoother, _Wrapped):
            return cast(Weighted, smoother.own)
        assert is_random(smoother)
        assert isinstance(self.own, Groups)
        return replace(smoother, source=self.own)


class _Wrapped(Weighted):
    def __init__(self, source: Source, own: Any) -> None:
        self.source, self.own, self.df, self.norms = source, own, own.df, own.norms

    @property
    def reduced_size(self) -> int:
        return int(self.own.reduced_size)

    def coefficients(self, weighted_residuals: Floats) -> Floats:
        return np.asarray(self.own.coefficients(self.source.factors.gather(weighted_residuals)))

    def keeps_digits(self) -> bool:
        return bool(self.own.keeps_digits())

    def information(self, directions: Floats) -> Floats | None:
        return cast(Weighted, self.own).information(directions)

    def reduced(self) -> Reduced:
        reduced: Reduced = self.own.reduced()
        if reduced.loadings is None:
            return reduced
        factors = self.source.factors
        loadings = factors.spread(reduced.loadings(slice(0, len(factors.weights))))
        return replace(reduced, loadings=loadings.__getitem__)


class _WrappedPenalised(_Wrapped, Penalised):
    def __init__(self, source: Source, own: Any) -> None:
        super().__init__(source, own)
        self.basis, self.lam = source.basis, own.lam
        self.automatic, self.largest_df = own.automatic, own.largest_df

    def _like(self, own: Penalised) -> Self:
        return self if own is self.own else type(self)(self.source, own)

    def solve(self, sums: Floats) -> Floats:
        return np.asarray(self.own.solve(sums))

    def at(self, lam: Floats) -> Penalised:
        return self._like(self.own.at(lam))

    def subspace(self, size: int) -> Span:
        return cast(Penalised, self.own).subspace(size)

    def for_errors(self) -> Penalised:
        return self._like(self.own.for_errors())

    def for_tests(self) -> Penalised:
        return self._like(self.own.for_tests())

    def rougher(self) -> list[Penalised]:
        return [self._like(each) for each in self.own.rougher()]


@dataclass(frozen=True, eq=False)
class Places:
    """Where each predictor's coefficients are among those of the stacked problem."""

    predictors: Sequence[Problem]

    @cached_property
    def coordinates(self) -> list[Ints]:
        """Those of each predictor's u. The dense columns of all come before any sparse ones."""
        parametrics = [each.parametric for each in self.predictors]
        dense = [each.dense.shape[1] for each in parametrics]
        wide = [each.rank - count for each, count in zip(parametrics, dense, strict=True)]
        spans, count = consecutive(dense + wide), len(dense)
        return [np.r_[spans[at], spans[count + at]].astype(np.intp) for at in range(count)]

    @cached_property
    def blocks(self) -> tuple[slice, ...]:
        """The positions of each predictor's parametric blocks."""
        return consecutive([len(each.parametric.parts) for each in self.predictors])

    @cached_property
    def smoothers(self) -> tuple[slice, ...]:
        """The positions of each predictor's smoothers."""
        return consecutive([len(each.smoothers) for each in self.predictors])

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """How each parametric block follows from the stacked u."""
        shared = np.arange(sum(each.parametric.dense.shape[1] for each in self.predictors))
        parts = []
        for each, where in zip(self.predictors, self.coordinates, strict=True):
            for part in each.parametric.parts:
                if part.directions is None:
                    parts.append(Part(np.append(where, -1)[part.where]))
                    continue
                directions = np.zeros((len(part.directions), len(shared)))
                directions[:, where[part.where]] = part.directions
                parts.append(Part(shared, directions))
        return tuple(parts)

    def joined(self, values: Sequence[Any]) -> Any:
        """Return one value for each coordinate of the stacked u, from those of each predictor."""
        return np.concatenate(values)[np.argsort(np.concatenate(self.coordinates))]


@dataclass(frozen=True, eq=False)
class Stacking:
    """The factors L of each row's information, K x K x n."""

    lower: Floats

    @cached_property
    def factors(self) -> list[Factors]:
        """Those of each predictor."""
        return [Factors(each) for each in self.lower]

    def whitened(self, etas: Floats) -> Floats:
        """Return the stacked rows of values of the predictors, L' eta."""
        return np.asarray(np.einsum("krn,kn->rn", self.lower, etas).ravel())

    def residuals(self, score: Floats) -> Floats:
        """Return the stacked rows whose product with the columns is the score. It is K x n x ..."""
        solved, lower = score.copy(), self.lower.reshape(self.lower.shape + (1,) * (score.ndim - 2))
        for at in range(len(solved)):
            solved[at] /= lower[at, at]
            solved[at + 1 :] -= lower[at + 1 :, at] * solved[at]
        return solved.reshape(-1, *score.shape[2:])

    def sources(self, places: Places) -> list[Source]:
        """Return the smoothers of all the predictors."""
        pairs = zip(places.predictors, self.factors, strict=True)
        return [Source(each, factors) for problem, factors in pairs for each in problem.smoothers]

    def problem(self, places: Places, response: Floats) -> Problem:
        """Return the least-squares problem of a stacked response, which has no offset."""
        parametrics, ones = [each.parametric for each in places.predictors], np.ones(len(response))
        pairs = list(zip(parametrics, self.factors, strict=True))
        spans = consecutive([each.dense.shape[1] for each in parametrics])
        dense = np.empty((spans[-1].stop, *self.lower.shape[1:]))
        for (each, factors), span in zip(pairs, spans, strict=True):
            np.multiply(each.dense.T[:, None], factors.values, out=dense[span])
        wide = [factors.sparse(each.wide) for each, factors in pairs if each.wide is not None]
        owners = [e.owners + at.start for e, at in zip(parametrics, places.blocks, strict=True)]
        parametric = Parametric(
            dense.reshape(len(dense), len(response)).T,
            sparse.hstack(wide, "csr") if wide else None,
            places.parts,
            np.concatenate([each.kept for each in parametrics]),
            places.joined(owners),
        )
        data = Likelihood(_GAUSSIAN, response, ones, ones)
        return Problem(data, 0 * ones, parametric, self.sources(places))
