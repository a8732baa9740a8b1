"""A fit's regression row by row, from which sandwiches take their scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gamformula.engine.additive.gram import Columns, Gram, multiplied_out
from gamformula.engine.additive.profiling import Stack
from gamformula.engine.additive.system import System
from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.groups import is_random
from gamformula.numerics.nuisance import Nuisance

BLOCK_ENTRIES = 200_000


@dataclass(frozen=True, eq=False)
class Rowwise:
    """The columns of a Gram matrix on the rows.

    Attributes
    ----------
    levels
        The absorbed block, if there is one.
    groups
        Each grouping's columns (none if it is absorbed), and the rows' codes in it.
    stands_for
        As in ``Parametric``.
    """

    blocks: Sequence[Columns]
    gram: Gram
    weights: Floats
    levels: Any
    groups: Sequence[tuple[Ints, Ints]]
    nuisance: Nuisance | None = None
    stands_for: int | None = None

    @classmethod
    def of(cls, system: System) -> "Rowwise":
        """Return the columns of a fit's system."""
        pairs = zip(system.columns, system.smoothers, strict=True)
        groups = [(where, each.source.codes) for where, each in pairs if is_random(each)]
        rest = system.absorbed_block, groups, system.nuisance, system.parametric.stands_for
        return cls(system.blocks, system.gram, system.weights, *rest)

    @property
    def observations(self) -> int:
        """The number of observations."""
        return self.stands_for or len(self.weights)

    @cached_property
    def profile_scores(self) -> Floats:
        """Each row's score along each column, less the share of the ``nuisance``."""
        assert self.nuisance is not None
        strips = Stack(self.blocks, len(self.weights)).strips()
        return np.hstack([self.nuisance.scores(columns) for _, columns in strips])

    def slices(self) -> Iterator[slice]:
        """Split the rows into slices of bounded memory."""
        return row_blocks(len(self.weights), len(self.gram.matrix), BLOCK_ENTRIES)

    def residuals(self, coefficients: Floats) -> Floats:
        """Return the last column less a combination of the others, and less absorbed effects."""
        mixture = np.append(-coefficients[:-1], 1)
        values = np.concatenate([multiplied_out(self.blocks, at) @ mixture for at in self.slices()])
        if self.levels is not None:
            values -= self.levels @ (self.gram.cross @ mixture / (self.gram.totals + 1))
        return values


@dataclass(frozen=True, eq=False)
class Scores:
    """A penalised regression, row by row.

    Its coefficients are ``inverse`` @ E'W z, and its fitted values Z times those. Z has the
    ``columns`` of ``data``, and E the ``equations``.
    """

    data: Rowwise
    columns: Ints
    equations: Ints
    inverse: Floats
    penalty: Floats
    residuals: Floats

    @cached_property
    def level_precisions(self) -> Floats:
        """Those of the absorbed random effects."""
        return self.data.gram.totals + 1

    @cached_property
    def level_sums(self) -> Floats:
        """The score of each absorbed random effect."""
        return np.asarray((self.data.weights * self.residuals) @ self.data.levels)

    def rows(self, rows: slice | Ints, whitened: bool = False) -> tuple[Floats, Floats, Floats]:
        """Return some rows of Z, E and the residuals, times the roots of their weights.

        The absorbed random effects are projected out, or if ``whitened`` made part of the noise.
        """
        data, roots = self.data, np.sqrt(self.data.weights[rows])
        if data.nuisance:  # a score is then no product of a row and a residual, and has no leverage
            scores = data.profile_scores[rows].take(self.equations, axis=1)
            return scores, scores, np.ones(len(scores))
        matrix, residuals = multiplied_out(data.blocks, rows), self.residuals[rows]
        if data.levels is not None:
            levels, spread = data.levels[rows], np.sqrt(self.level_precisions)
            shares = 1 / (spread * (spread + 1)) if whitened else 1 / self.level_precisions
            matrix -= sparse.csr_array(levels * shares) @ data.gram.cross
            residuals = residuals + whitened * (levels @ (self.level_sums / (spread + 1)))
        matrix *= roots[:, None]
        right = matrix.take(self.equations, axis=1)
        left = right if self.equations is self.columns else matrix.take(self.columns, axis=1)
        return left, right, roots * residuals

    def prior(self, nested: Sequence[Ints] = ()) -> Floats:
        """Return the penalties' share, but for the random effects whose columns are ``nested``."""
        penalty = self.penalty.copy()
        for where in nested:
            penalty[where] = 0
        prior = np.diag(penalty[self.equations])
        if all(map(len, nested)):
            slopes = self.data.gram.cross[:, self.equations] / self.level_precisions[:, None]
            prior += slopes.T @ slopes
        return prior

    def nested(self, clusters: Ints) -> list[Ints]:
        """Return the columns of the groupings whose every level is inside one cluster."""
        return [where for where, codes in self.data.groups if is_nested(codes, clusters)]

    @property
    def df(self) -> float:
        """The effective number of coefficients that are not random."""
        random = np.concatenate([self.columns[:0], *(where for where, _ in self.data.groups)])
        own = 1 - self.penalty[self.columns] * np.diag(self.inverse)
        return float(own[~np.isin(self.columns, random)].sum())


def is_nested(inner: Ints, outer: Ints | Floats) -> bool:
    """Tell whether rows that share an ``inner`` code always share the ``outer`` one."""
    seen = np.zeros(inner.max() + 1, outer.dtype)
    seen[inner] = outer
    return bool((seen[inner] == outer).all())
