"""Random effects as a smoother: q coefficients for each level, shrunk towards zero.

Each level's coefficients have the covariance scale * Sigma, where Sigma = L L' and L is the sum of
theta[i] * patterns[i]. Coefficients are stored level by level.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeGuard

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.basis import Basis, block_diagonal, sparse_rows
from gamformula.numerics.smoother import Reduced, Weighted

# No variance is less than this share of the noise in a level's estimate, so that L has an inverse.
_LEAST = 1e-7
_MOST_TESTED = 3


def group_basis(codes: Ints, values: Floats, levels: int) -> Basis:
    """Return each row's ``values`` in the columns of its level; the code -1 has none."""
    width = values.shape[1]
    columns = width * np.maximum(codes, 0)[:, None] + np.arange(width)
    return Basis(sparse_rows(columns, values * (codes >= 0)[:, None], width * levels))


def level_totals(basis: Basis, values: Floats, weights: Floats) -> Floats:
    """Return Z'WZ for a ``group_basis`` of some ``values``, as a block for each level."""
    return basis.transpose_dot(values * weights[:, None]).reshape(-1, *values.shape[1:] * 2)


def inverse_roots(blocks: Floats, least: float = 0.0) -> Floats:
    """Return the inverse of each block's lower Cholesky factor, working on all blocks at once.

    ``least`` is what a pivot must be but for rounding.
    """
    width = blocks.shape[1]
    rest, inverse = blocks.transpose(1, 2, 0).copy(), np.zeros((width, width, len(blocks)))
    for at in range(width):
        pivot = np.maximum(rest[at, at], least) ** -0.5
        inverse[at, at] += 1
        inverse[at] *= pivot
        column = rest[at + 1 :, at] * pivot
        inverse[at + 1 :] -= column[:, None] * inverse[at]
        rest[at + 1 :, at + 1 :] -= column[:, None] * column
    return np.ascontiguousarray(inverse.transpose(2, 0, 1))


@dataclass(frozen=True, eq=False)
class Groups:
    """Random effects on the training rows: each row's level, and its n x q ``values``."""

    codes: Ints
    values: Floats
    levels: int
    patterns: Floats

    @cached_property
    def basis(self) -> Basis:
        """Z."""
        return group_basis(self.codes, self.values, self.levels)

    def weighted(
        self, weights: Floats, previous: "WeightedGroups | None" = None
    ) -> "WeightedGroups":
        """Sum the weights of each level; start with effects as large as one row's noise."""
        totals = level_totals(self.basis, self.values, weights)
        return self.with_totals(totals, float(weights.mean()), previous)

    def with_totals(
        self, totals: Floats, mean_weight: float, previous: "WeightedGroups | None"
    ) -> "WeightedGroups":
        """Do the rest of ``weighted``, given Z'WZ."""
        if previous is not None:
            return replace(previous, source=self, totals=totals)
        on_diagonal = np.einsum("mii->m", self.patterns) > 0
        return WeightedGroups(self, totals, on_diagonal / np.sqrt(mean_weight))


@dataclass(eq=False)
class WeightedGroups(Weighted):
    """Random effects at one set of weights and one ``theta``.

    Attributes
    ----------
    totals
        Z'WZ, as a block for each level.
    df
        The levels overlap the intercept and any term that is constant within them, so this is not
        their own trace but the one that they have in the model.
    uncertainty
        The covariance of the estimates of the ``entries`` of Sigma, with that of the scale in it.
    is_restricted
        Whether the estimates allow for the other coefficients, as REML's do.
    """

    source: Groups
    totals: Floats
    theta: Floats
    df: float = 0.0
    uncertainty: Floats | None = None
    is_restricted: bool = True

    @property
    def reduced_size(self) -> int:
        return 0

    @cached_property
    def norms(self) -> Floats:  # type: ignore[override]
        return np.asarray(np.sqrt(np.einsum("gii->gi", self.totals)).ravel())

    @cached_property
    def covariance(self) -> Floats:
        """Sigma."""
        factor = np.tensordot(self.theta, self.source.patterns, 1)
        return np.asarray(factor @ factor.T)

    @cached_property
    def root(self) -> Floats:
        """The lower Cholesky factor of Sigma, kept off singularity."""
        floor = _LEAST / np.einsum("gii->i", self.totals) * len(self.totals)
        floor += 1e-13 * np.diag(self.covariance)
        return np.asarray(np.linalg.cholesky(self.covariance + np.diag(floor)))

    @cached_property
    def entries(self) -> Floats:
        """Matrices whose combinations are the possible Sigma, one for each theta."""
        patterns = self.source.patterns
        crossed = patterns + patterns.transpose(0, 2, 1)
        return np.where(np.einsum("mii->m", patterns)[:, None, None] > 0, patterns**2, crossed)

    @cached_property
    def spherical(self) -> Floats:
        """L' (Z'WZ) L: each level's information on coefficients whose prior is the identity."""
        width = len(self.root)
        flat = self.totals.reshape(-1, width * width) @ np.kron(self.root, self.root)
        return np.asarray(flat.reshape(self.totals.shape))

    @cached_property
    def posterior_roots(self) -> Floats:
        """R for each level, such that R'R is the inverse of ``spherical`` plus the identity."""
        return inverse_roots(self.spherical + np.eye(len(self.root)), 1.0)

    @cached_property
    def posterior(self) -> sparse.csr_array:
        """M, block by block, such that M'M is the inverse of Z'WZ plus that of Sigma."""
        flat = self.posterior_roots.reshape(-1, len(self.root)) @ self.root.T
        return block_diagonal(flat.reshape(self.totals.shape))

    def coefficients(self, weighted_residuals: Floats) -> Floats:
        sums = self.source.basis.transpose_dot(weighted_residuals)
        return np.asarray((self.posterior @ sums) @ self.posterior)

    def penalty(self, coefficients: Floats) -> float:
        """Return the sum over the levels of b' Sigma^-1 b."""
        return float(
            np.square(
                coefficients.reshape(self.source.levels, -1) @ np.linalg.inv(self.root).T
            ).sum()
        )

    @cached_property
    def _modes(self) -> tuple[Floats, Floats]:
        if len(self.root) == 1:
            return self.spherical[:, 0], np.ones_like(self.spherical)
        values, vectors = np.linalg.eigh(self.spherical)
        return np.where(values > 1e-13 * values[:, -1:], values, 0.0), vectors

    @property
    def information_by_mode(self) -> Floats:
        """The diagonal of Z'WZ after the ``mixing`` of ``reduced``."""
        return self._modes[0].ravel()

    @property
    def tested(self) -> Bools:
        """Mark the best determined modes of each level, which stand for the term in its test."""
        values = self._modes[0]
        return np.asarray((values > 0) & (np.arange(values.shape[1])[::-1] < _MOST_TESTED)).ravel()

    def reduced(self) -> Reduced:
        information = self.information_by_mode
        mixing = self.root @ self._modes[1]
        return Reduced(block_diagonal(mixing), information / (1 + information), mixing=mixing)


def is_random(smoother: Weighted) -> TypeGuard[WeightedGroups]:
    """Tell whether a smoother is a set of random effects."""
    return isinstance(smoother, WeightedGroups)
