"""Quadratic forms in a model's coefficients, for many rows: variances and leverages."""

import copy
import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, Ints, blocks_within
from gamformula.numerics.banded import BandedBasis, paired_blocks, pairs_repay
from gamformula.numerics.basis import Basis, as_basis, block_diagonal, take_rows
from gamformula.numerics.smoother import Remainder, Shortcut

# For some parts, by position, a matrix whose rows multiply that part's coefficients.
Rows: TypeAlias = Mapping[int, Floats | Basis]
_WIDE = 100


@dataclass(frozen=True, eq=False)
class Part:
    """One block of coefficients: t = ``directions`` @ u[``where``] + an independent remainder.

    Directions of None are the identity, for blocks too wide to hold dense; a ``where`` of -1 then
    marks an aliased coefficient. The remainder is a covariance, ``variances``, or nothing.
    Random effects then pass through ``mixing``, a q x q block for each level.
    """

    where: Ints
    directions: Floats | None = None
    remainder: Remainder | None = None
    variances: Floats | None = None
    mixing: Floats | None = None
    shortcut: Shortcut | None = None

    @cached_property
    def _mixer(self) -> sparse.csr_array:
        return block_diagonal(np.asarray(self.mixing))

    def unmixed(self, rows: Floats | Basis) -> Floats | Basis:
        """Return rows that multiply the coefficients before their ``mixing``."""
        return rows if self.mixing is None else Basis(as_basis(rows).tocsr() @ self._mixer)

    def coefficients(self, coordinates: Floats) -> Floats:
        """Return t, given the shared coordinates u, as a vector or a matrix."""
        spread = self.spread(coordinates)
        return spread if self.mixing is None else np.asarray(self._mixer @ spread)

    def spread(self, matrix: Floats) -> Floats:
        """Map the rows of a matrix from u to t, before any ``mixing``."""
        own = matrix[self.where]
        return own if self.directions is None else self.directions @ own


@dataclass(frozen=True, eq=False)
class QuadraticForm:
    """A symmetric matrix over the coefficients of all ``parts``, kept as that of u in ``core``."""

    core: Floats
    parts: tuple[Part, ...]

    @cached_property
    def padded(self) -> Floats:
        """The core with a last row and column of zeros, for aliased coefficients."""
        return np.pad(self.core, (0, 1))

    def of_parts(self, first: int, count: int) -> "QuadraticForm":
        """Return the form over some consecutive parts, counted from 0."""
        return QuadraticForm(self.core, self.parts[first : first + count])

    def diagonal(self, rows: Rows, centre: Mapping[int, Floats] | None = None) -> Floats:
        """Return a' V a for each row a, less the row ``centre`` if one is given."""
        return self._diagonal(self._unmixed(rows), centre)

    def _unmixed(self, rows: Rows) -> Rows:
        return {at: self.parts[at].unmixed(matrix) for at, matrix in rows.items()}

    def _diagonal(self, rows: Rows, centre: Mapping[int, Floats] | None) -> Floats:
        splines = {at: matrix for at, matrix in rows.items() if isinstance(matrix, BandedBasis)}
        if len(splines) == len(rows) or not pairs_repay(splines.values()):
            splines = {}
        elif centre and any(position in centre for position in splines):
            return self._centred_afterwards(rows, centre, splines)
        rows = {position: matrix for position, matrix in rows.items() if position not in splines}
        projection = _Projection(self, rows, centre or {})
        paired = [_Spline(self, self.parts[at], basis, projection) for at, basis in splines.items()]
        inner = self.core[projection.used][:, projection.used]
        wide, shift = projection.wide, projection.wide_centre
        result = np.zeros(projection.count)
        if wide is not None:
            cross, pull = 2 * self.padded.take(projection.used, axis=1), self.padded @ shift
            result += Basis(wide).quadratic(self.padded) - 2 * (wide @ pull) + shift @ pull
            cross_shift = shift @ cross
        mapped = projection.times(inner)
        entries = 250_000 if paired else 100_000
        for span in paired_blocks(projection.count, [spline.basis for spline in paired]):
            pieces = [_Piece(spline, span) for spline in paired]
            for own, block in blocks_within(span, min(len(inner), 100), entries):
                dense = projection.dense(block)
                product = dense @ inner if mapped is None else mapped.dense(block)
                if wide is not None:
                    product += take_rows(wide, block) @ cross - cross_shift
                for piece in pieces:
                    piece.add_pull(product, own)
                result[block] += np.einsum("ij,ij->i", product, dense)
            for first, second in itertools.combinations(pieces, 2):
                if first.banded.meets(second.banded):
                    result[span] += first.with_piece(second)
            for piece in pieces if wide is not None else ():
                result[span] += piece.with_wide(take_rows(wide, span))
        for spline in paired:
            result += spline.variance()
        for position, matrix in rows.items():
            result += _own_variance(self.parts[position], matrix, (centre or {}).get(position))
        return np.maximum(result, 0)

    def _centred_afterwards(
        self, rows: Rows, centre: Mapping[int, Floats], splines: Collection[int]
    ) -> Floats:
        """Return ``diagonal`` as a'Va - 2 a'Vc + c'Vc, where c is the centre of the ``splines``.

        That keeps their rows sparse. The other parts, which may be far from zero, are centred in a.
        """
        late = {at: row for at, row in centre.items() if at in splines}
        early = {at: row for at, row in centre.items() if at not in splines}
        shared = sum(
            self.padded[:, self.parts[at].where] @ (row @ np.asarray(self.parts[at].directions))
            for at, row in late.items()
        )
        result = self._diagonal(rows, early)
        for position, matrix in rows.items():
            part = self.parts[position]
            pull = part.spread(np.asarray(shared))
            if position in late and part.remainder is not None:
                pull += part.remainder.times(late[position])
            result -= 2 * matrix.dot(pull)
            if position in centre:
                result += (1 if position in late else 2) * (centre[position] @ pull)
        return np.maximum(result, 0)

    def root(self, rows: Rows, centre: Mapping[int, Floats]) -> tuple[Floats, sparse.csr_array]:
        """Return F and a sparse E such that F F' + E E' is the covariance of the centred rows."""
        rows = self._unmixed(rows)

        def values(position: int, coefficients: Floats) -> Floats:
            shift = centre[position] @ coefficients if position in centre else 0.0
            return np.asarray(rows[position].dot(coefficients) - shift)

        used = np.unique(np.concatenate([self.parts[position].where for position in rows]))
        shared = cholesky.root(self.padded[np.ix_(used, used)])
        dense = [np.zeros((row_count(rows[min(rows)]), shared.shape[1]))]
        levels = [sparse.csr_array((len(dense[0]), 0))]
        for position, matrix in rows.items():
            part = self.parts[position]
            own = shared[used.searchsorted(part.where)]
            dense[0] += values(position, own if part.directions is None else part.directions @ own)
            if part.remainder is not None:
                dense.append(values(position, cholesky.root(part.remainder.covariance)))
            if part.variances is not None:
                indicators = as_basis(matrix).tocsr()
                seen = np.unique(indicators.indices)
                levels.append(sparse.csr_array(indicators[:, seen] * np.sqrt(part.variances[seen])))
        return np.hstack(dense), sparse.csr_array(sparse.hstack(levels))

    def matrix(self, positions: list[int]) -> tuple[Floats, Floats]:
        """Return C and d such that d C d is V, for parts that have no remainder, in turn."""
        parts, units = [self.parts[position] for position in positions], []
        for at, part in enumerate(parts):
            units.append(np.ones(len(part.where)))
            if part.directions is not None:
                units[at] = np.abs(part.directions).max(axis=1, initial=1e-300)
                parts[at] = Part(part.where, part.directions / units[at][:, None])

        def spread(matrix: Floats) -> Floats:
            return np.concatenate([part.spread(matrix) for part in parts])

        return spread(spread(self.padded).T), np.concatenate(units)


def row_count(matrix: Floats | Basis) -> int:
    """Return the number of rows of either kind of matrix."""
    return matrix.count if isinstance(matrix, Basis) else len(matrix)


class _Projection:
    """Rows in terms of u: dense in the coordinates ``used``, and sparse in those of wide parts."""

    def __init__(self, form: QuadraticForm, rows: Rows, centre: Mapping[int, Floats]) -> None:
        self.count = row_count(next(iter(rows.values())))
        width = len(form.core) + 1
        self.wide: Any = None
        self.wide_centre, shift = np.zeros(width), np.zeros(width)
        in_use = np.zeros(width, dtype=bool)
        factors: list[tuple[Ints, Any, Floats]] = []
        plain: list[tuple[Ints, Floats, Floats]] = []
        for position, matrix in rows.items():
            part = form.parts[position]
            if part.directions is None:
                own = as_basis(matrix).tocsr()
                moved = sparse.csr_array(
                    (own.data, part.where[own.indices] % width, own.indptr), (self.count, width)
                )
                self.wide = moved if self.wide is None else self.wide + moved
                self.wide_centre[part.where] = centre.get(position, 0.0)
                continue
            in_use[part.where] = True
            if position in centre:
                shift[part.where] += centre[position] @ part.directions
            if isinstance(matrix, Basis):
                factors.append((part.where, matrix.rows, matrix.local(part.directions)))
            else:
                plain.append((part.where, matrix, part.directions))
        # The parametric blocks share their coordinates, and are quicker as one product.
        for _, group in itertools.groupby(plain, lambda each: each[0].tobytes()):
            wheres, lefts, rights = zip(*group, strict=True)
            left = np.concatenate([each.T for each in lefts]).T
            factors.append((wheres[0], left, np.concatenate(rights)))
        self.used = np.flatnonzero(in_use)
        self._shift = shift[self.used]
        # The coordinates of a part with directions are consecutive.
        self._factors = [
            (int(self.used.searchsorted(where[0])), left, right)
            for where, left, right in factors
            if len(where)
        ]

    def times(self, matrix: Floats) -> "_Projection | None":
        """Return the dense rows times a matrix, if they are wide and made from far fewer rows."""
        if len(self._factors) != 1 or len(matrix) < _WIDE:
            return None
        ((start, left, right),), mapped = self._factors, copy.copy(self)
        if 2 * len(right) > self.count:
            return None
        mapped._factors, mapped._shift = [(start, left, right @ matrix)], self._shift @ matrix
        return mapped

    def dense(self, block: slice) -> Floats:
        if len(self._factors) == 1:
            _, left, right = self._factors[0]
            return np.asarray(take_rows(left, block) @ right - self._shift)
        dense = np.empty((block.stop - block.start, len(self.used)))
        dense[:] = -self._shift
        for start, left, right in self._factors:
            dense[:, start : start + right.shape[1]] += take_rows(left, block) @ right
        return dense


class _Spline:
    """A spline's shares of a quadratic form, worked out from the few B-splines of each row."""

    def __init__(
        self, form: QuadraticForm, part: Part, basis: BandedBasis, projection: _Projection
    ) -> None:
        self.form, self.part, self._whole = form, part, basis
        own = np.asarray(part.directions)
        narrow, own = part.shortcut.narrowed(basis, own) if part.shortcut else (basis, own)
        assert isinstance(narrow, BandedBasis)
        self.basis, self.directions = narrow, narrow.to_banded(own)
        self.pull = narrow.local(own @ (2 * form.core[np.ix_(part.where, projection.used)]))

    def variance(self) -> Floats:
        """Return its own variance."""
        basis, where, remainder = self._whole, self.part.where, self.part.remainder
        directions = basis.to_banded(np.asarray(self.part.directions))
        matrix = directions @ self.form.core[np.ix_(where, where)] @ directions.T
        if remainder is not None:
            if remainder.band is None:
                matrix += basis.to_banded(basis.to_banded(remainder.covariance).T)
            for distance, entries in enumerate(() if remainder.band is None else remainder.band):
                diagonal = np.einsum("ii->i", matrix[distance:, : len(matrix) - distance])
                diagonal += entries[: len(diagonal)] * (1 + (distance > 0))
        return basis.banded_quadratic(matrix)


class _Piece:
    """A ``_Spline`` on a span of the rows."""

    def __init__(self, spline: _Spline, span: slice) -> None:
        self.spline, self.basis = spline, spline.basis.take(span)
        self.banded = self.basis.banded()

    def add_pull(self, product: Floats, block: slice) -> None:
        """Add twice its covariances with the dense coordinates, for a block of its rows."""
        rows, used = take_rows(self.basis.rows, block), self.banded.used
        if used is None:
            product += rows @ self.spline.pull
        else:
            product[used[block]] += rows[used[block]] @ self.spline.pull

    def with_piece(self, other: "_Piece") -> Floats:
        """Return twice its covariance with another spline."""
        left, right = self.spline, other.spline
        core = 2 * left.form.core[np.ix_(left.part.where, right.part.where)]
        return self.banded.bilinear(left.directions @ core @ right.directions.T, other.banded)

    def with_wide(self, wide: sparse.csr_array) -> Floats:
        """Return twice its covariance with sparse rows."""
        banded, spline = self.banded, self.spline
        table = 2 * spline.form.padded[:, spline.part.where] @ spline.directions.T
        entries = (wide if banded.used is None else wide[banded.used]).tocoo()
        covariances = table[entries.col[:, None], banded.columns.take(entries.row, axis=0)]
        shares = np.vecdot(covariances, banded.values.take(entries.row, axis=0)) * entries.data
        return banded.spread(np.bincount(entries.row, shares, len(banded.values)).astype(float))


def _own_variance(part: Part, matrix: Floats | Basis, centre: Floats | None) -> Floats | float:
    if part.remainder is None and part.variances is None:
        return 0.0
    basis = as_basis(matrix)
    if part.remainder is None:
        return np.asarray(basis.tocsr().power(2) @ np.asarray(part.variances))
    remainder = part.remainder
    if isinstance(basis, BandedBasis) and remainder.band is not None:
        variance = basis.banded().band_quadratic(remainder.band)
    else:
        variance = basis.quadratic(remainder.covariance)
    if centre is not None:
        pull = remainder.times(centre)
        variance += centre @ pull - 2 * basis.dot(pull)
    return variance
