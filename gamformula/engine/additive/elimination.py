"""Random effects solved for and substituted, which leaves the other columns a small regression.

The effects are b = L u, where u has the identity for its penalty. The largest grouping goes level
by level, and any others as one dense block.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gamformula.engine.additive.gram import Gram
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import as_dense, block_diagonal
from gamformula.numerics.groups import WeightedGroups
from gamformula.numerics.quadratic import Part, QuadraticForm


class Elimination:
    """The ``groups``, by the positions of their blocks in a Gram matrix that ends in a response.

    Attributes
    ----------
    kept
        The columns that are not random effects, the response among them.
    schur
        Their cross-products, given the random effects.
    """

    def __init__(self, gram: Gram, groups: Mapping[int, WeightedGroups]) -> None:
        self.gram, self.groups = gram, groups
        self.largest = next((at for at in groups if at == gram.absorbed), None)
        is_random, matrix = np.zeros(len(gram.matrix), dtype=bool), gram.matrix
        self.cross: Any = gram.cross
        if self.largest is not None:
            self.cross = groups[self.largest].posterior @ gram.lean_cross
        others = [at for at in groups if at != self.largest]
        for at in others:
            is_random[gram.slices[at]] = True
        self.random, self.kept = np.flatnonzero(is_random), np.flatnonzero(~is_random)
        if others:
            blocks = [
                sparse.kron(sparse.eye_array(groups[at].source.levels), groups[at].root)
                if at in others
                else sparse.eye_array(span.stop - span.start)
                for at, span in enumerate(gram.slices)
                if span.stop > span.start
            ]
            scaling: Any = sparse.block_diag(blocks, "csr")
            matrix, self.cross = scaling.T @ (scaling.T @ matrix).T, self.cross @ scaling
        if self.largest is not None:
            matrix = matrix - as_dense(self.cross.T @ self.cross)
        rows = matrix[self.random]
        own = rows[:, self.random]
        np.einsum("ii->i", own)[:] += 1
        self._factor = cholesky.cholesky(own)
        self._slopes = cholesky.solve(self._factor, rows[:, self.kept])
        self.schur = matrix[np.ix_(self.kept, self.kept)] - rows[:, self.kept].T @ self._slopes

    @cached_property
    def log_determinant(self) -> float:
        """That of L'Z'WZ L + I."""
        total = 2 * np.log(np.diag(self._factor)).sum()
        if self.largest is not None:
            total -= (
                2 * np.log(np.einsum("gii->gi", self.groups[self.largest].posterior_roots)).sum()
            )
        return float(total)

    def spherical(self, coefficients: Floats) -> dict[int, Floats]:
        """Return each grouping's u, levels x q, given the coefficients of the other columns."""
        residual = np.zeros(len(self.gram.matrix))
        residual[self.kept] = np.append(-coefficients, 1)
        residual[self.random] = -self._slopes @ residual[self.kept]
        effects = {}
        for at, each in self.groups.items():
            if at == self.largest:
                sums = (self.cross @ residual).reshape(each.source.levels, -1)
                effects[at] = np.einsum("gji,gj->gi", each.posterior_roots, sums)
            else:
                effects[at] = -residual[self.gram.slices[at]].reshape(each.source.levels, -1)
        return effects

    def effects(self, coefficients: Floats) -> dict[int, Floats]:
        """Return each grouping's b, given the coefficients of the other columns."""
        spherical = self.spherical(coefficients)
        return {at: (u @ self.groups[at].root.T).ravel() for at, u in spherical.items()}

    @cached_property
    def _inverse(self) -> Floats:
        return cholesky.inverse(self._factor)

    def core(self, covariance: Floats | None) -> Floats:
        """Return the covariance of the Gram matrix's columns, given that of the ``kept`` ones.

        None takes their coefficients as known.
        """
        core = np.zeros(self.gram.matrix.shape)
        core[np.ix_(self.random, self.random)] = self._inverse
        if covariance is not None:
            through = np.zeros((len(core), len(covariance)))
            through[self.kept[:-1]], through[self.random] = (
                np.eye(len(covariance)),
                -self._slopes[:, :-1],
            )
            core += through @ covariance @ through.T
        return core

    def summed_covariances(self, core: Floats) -> dict[int, Floats]:
        """Return for each grouping the sum over its levels of the covariance of u."""
        sums = {}
        for at, each in self.groups.items():
            width, roots = len(each.root), each.posterior_roots
            if at != self.largest:
                own = core[self.gram.slices[at], self.gram.slices[at]]
                sums[at] = np.einsum("gigj->ij", own.reshape(2 * (each.source.levels, width)))
                continue
            slopes = block_diagonal(roots).T @ self.cross
            flat = roots.reshape(-1, width)
            if isinstance(slopes, np.ndarray):
                left, right = (x.reshape(len(roots), width, -1) for x in (slopes @ core, slopes))
                shared = np.tensordot(left, right, ([0, 2], [0, 2]))
            else:
                rows = [sparse.csr_array(slopes)[i::width] for i in range(width)]
                shared = np.array([[np.vdot(as_dense(a.T @ b), core) for a in rows] for b in rows])
            sums[at] = flat.T @ flat + shared
        return sums

    def covariance_among(self, core: Floats, vectors: list[tuple[int, Floats]]) -> Floats:
        """Return the covariances of combinations of u, each given as (grouping, levels x q)."""
        dense = np.zeros((len(vectors), len(core)))
        own = np.zeros((len(vectors), self.cross.shape[0]))
        for row, (at, vector) in enumerate(vectors):
            if at == self.largest:
                own[row] = np.einsum("gij,gj->gi", self.groups[at].posterior_roots, vector).ravel()
            else:
                dense[row, self.gram.slices[at]] = vector.ravel()
        dense -= own @ self.cross
        return np.asarray(own @ own.T + dense @ core @ dense.T)

    def form(self, covariance: Floats | None, others: Mapping[int, Part]) -> QuadraticForm:
        """Return the covariance of every block's coefficients, given the parts of the others."""
        parts, everything = dict(others), np.arange(len(self.gram.matrix))
        for at, each in self.groups.items():
            if at == self.largest:
                mixing, ones = (
                    each.root @ each.posterior_roots.transpose(0, 2, 1),
                    np.ones(self.cross.shape[0]),
                )
                parts[at] = Part(everything, -as_dense(self.cross), variances=ones, mixing=mixing)
            else:
                mixing = np.broadcast_to(each.root, each.totals.shape)
                parts[at] = Part(everything[self.gram.slices[at]], mixing=mixing)
        return QuadraticForm(self.core(covariance), tuple(parts[at] for at in sorted(parts)))
