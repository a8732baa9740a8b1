"""The backfitting equations as one small linear system.

Each block is f = Z t. A penalised or parametric block solves Z'W(z - sum of all f) = P t, and a
local regression solves t = Y'W(z - sum of the other f). With E holding Z or Y for each block, the
equations are M t = E'W z.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gamformula.engine.additive.gram import (
    Columns,
    DenseBlock,
    check_width,
    cross_products,
    reduced_basis,
)
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.profiling import profiled, to_absorb
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.nuisance import Nuisance
from gamformula.numerics.smoother import Weighted

# Terms that the data cannot tell apart to this share must not trade places on rounding alone.
_DAMPING = 1e-9
_TOO_MANY = "Standard errors, summaries and saving"


class System:
    """A fit's equations at its final weights.

    ``gram`` holds the parametric block, each Z, each Y, and last the ``response``. The largest
    set of random effects is solved for and substituted, so that its size costs little.
    """

    def __init__(
        self,
        parametric: Parametric,
        bases: Sequence[Basis],
        smoothers: Sequence[Weighted],
        weights: Floats,
        response: Floats,
        nuisance: Nuisance | None = None,
        absorbs: bool = True,
    ) -> None:
        self.nuisance = nuisance
        self.parametric, self.bases, self.weights = parametric, bases, weights
        self.smoothers = list(smoothers)
        check_width(parametric.rank + sum(each.reduced_size for each in smoothers), _TOO_MANY)
        self.reduced = reduced = [smoother.reduced() for smoother in smoothers]
        blocks: list[Columns] = parametric.blocks
        first = len(blocks)
        for basis, each, smoother in zip(bases, reduced, smoothers, strict=True):
            blocks.append(reduced_basis(basis, each.directions, smoother, each.shortcut))
        absorbed = to_absorb(blocks, first, nuisance) if absorbs else None
        self.loadings = {
            position: DenseBlock(len(each.shrinkage), each.loadings)
            for position, each in enumerate(reduced)
            if each.loadings is not None
        }
        extra = [*self.loadings.values(), DenseBlock.of(response[:, None])]
        #: The cross-products under the working weights alone, which set the penalties.
        self.plain = gram = cross_products(blocks + extra, weights, absorbed)
        self.gram = profiled(gram, blocks + extra, nuisance)
        #: The blocks whose columns ``gram`` has.
        self.blocks = [each for at, each in enumerate(blocks + extra) if at != absorbed]
        self.absorbed_block: Any = None if absorbed is None else blocks[absorbed]
        columns = [np.arange(each.start, each.stop) for each in gram.slices]
        #: The columns of each smoother's Z, and of each local regression's Y.
        self.columns = columns[first : len(blocks)]
        self.loading_columns = dict(zip(self.loadings, columns[len(blocks) : -1], strict=True))
        self.absorbed = None if absorbed is None else absorbed - first
        self.count = parametric.rank + sum(len(each) for each in self.columns)
        self.penalty, self.level_penalty = np.zeros(len(gram.matrix)), np.zeros(0)
        for position, (each, where) in enumerate(zip(reduced, self.columns, strict=True)):
            if position == self.absorbed:
                self.level_penalty = np.ones(len(gram.totals))
                gram.totals[each.shrinkage == 0] = 0  # a level's rows say nothing of these modes
            elif each.mixing is not None:
                self.penalty[where] = 1
            elif each.loadings is None:
                self.penalty[where] = np.diag(gram.matrix)[where] * (1 / each.shrinkage - 1)

    @cached_property
    def equations(self) -> Ints:
        """The columns of E."""
        equations = np.arange(self.count)
        for position, where in self.loading_columns.items():
            equations[self.columns[position]] = where
        return equations

    @cached_property
    def _penalised(self) -> Floats:
        matrix = self.gram.absorb(self.level_penalty)
        matrix.ravel()[:: len(matrix) + 1] += self.penalty
        return matrix

    @cached_property
    def matrix(self) -> Floats:
        """M, with the largest set of random effects substituted."""
        if not self.loadings:
            return self._penalised[: self.count, : self.count]
        matrix = self._penalised[self.equations, : self.count]
        for position, where in self.loading_columns.items():
            own = self.columns[position]
            matrix[np.ix_(own, own)] += np.eye(len(own)) - self.plain.matrix[np.ix_(where, own)]
        return matrix

    @property
    def expected_middle(self) -> Floats:
        """E'WE + P, which is M itself unless the model has a local regression."""
        return self._penalised[np.ix_(*[self.equations] * 2)] if self.loadings else self.matrix

    @cached_property
    def inverse(self) -> Floats:
        """The inverse of M."""
        return self._inverse(self.matrix)

    def _inverse(self, matrix: Floats) -> Floats:
        if not self.loadings:
            return cholesky.inverse(cholesky.cholesky(matrix))
        # Penalties can be huge, and pivoting must not mistake that for importance.
        scale = 1 / np.sqrt(np.diag(self._penalised)[: self.count])
        return np.asarray(scale[:, None] * np.linalg.inv(scale[:, None] * matrix * scale) * scale)

    @cached_property
    def _damped_inverse(self) -> Floats:
        damping = _DAMPING * np.diag(self.gram.matrix)[: self.count]
        return self._inverse(self.matrix + np.diag(damping))

    def sums(self, position: int, weighted: Floats) -> Floats:
        """Return one smoother's rows of E'W v, given W v."""
        if position in self.loadings:
            rows, blocks = self.loadings[position].rows, row_blocks(len(weighted), 1, 50_000)
            return np.asarray(sum(weighted[block] @ rows(block) for block in blocks))
        sums, directions = (
            self.bases[position].transpose_dot(weighted),
            self.reduced[position].directions,
        )
        return np.asarray(sums @ directions)

    def correction(self, defects: Sequence[Floats]) -> list[Floats]:
        """Return the change in each smoother's coefficients that makes up these defects."""
        right, changes = np.zeros(self.count), []
        for position, (where, defect) in enumerate(zip(self.columns, defects, strict=True)):
            if position == self.absorbed:
                precisions = self.gram.totals + self.level_penalty
                right -= (defect / precisions) @ self.gram.cross[:, self.equations]
            else:
                right[where] += defect
        solution = self._damped_inverse @ right
        for position, (each, where) in enumerate(zip(self.reduced, self.columns, strict=True)):
            own = solution[where]
            if position == self.absorbed:
                own = (defects[position] - self.gram.cross[:, : self.count] @ solution) / precisions
            changes.append(each.directions @ own)
        return changes
