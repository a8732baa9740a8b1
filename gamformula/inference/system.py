"""The backfitting equations as one small linear system: exact covariances and hat values.

Each block is f = Z t. A penalised or parametric block solves Z'W(z - sum of all f) = P t, and a
local regression solves t = Y'W(z - sum of the other f). With E holding Z or Y for each block, the
equations are M t = E'W z, and cov(t) = M^-1 (E'WE + P) M^-T at unit scale.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gamformula.engine.additive.gram import (
    Columns,
    DenseBlock,
    cross_products,
    reduced_basis,
    widest_sparse,
)
from gamformula.engine.additive.parametric import Parametric
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import Part, QuadraticForm
from gamformula.numerics.smoother import Weighted


class System:
    """A fit's equations at its final weights.

    ``gram`` holds the parametric block, each Z, each Y, and last the ``response``. The largest
    set of random intercepts is solved for and substituted, so that its size costs little.
    """

    def __init__(
        self,
        parametric: Parametric,
        bases: Sequence[Basis],
        smoothers: Sequence[Weighted],
        weights: Floats,
        response: Floats,
    ) -> None:
        self.parametric, self.bases, self.weights = parametric, bases, weights
        self.reduced = reduced = [smoother.reduced() for smoother in smoothers]
        blocks: list[Columns] = parametric.blocks
        first = len(blocks)
        blocks += map(reduced_basis, bases, (each.directions for each in reduced), smoothers)
        absorbed = widest_sparse(blocks, first)
        self.loadings = {
            position: DenseBlock(len(each.shrinkage), each.loadings)
            for position, each in enumerate(reduced)
            if each.loadings is not None
        }
        extra = [*self.loadings.values(), DenseBlock.of(response[:, None])]
        self.gram = gram = cross_products(blocks + extra, weights, absorbed)
        columns = [np.arange(each.start, each.stop) for each in gram.slices]
        #: The columns of each smoother's Z, and of each local regression's Y.
        self.columns = columns[first : len(blocks)]
        self.loading_columns = dict(zip(self.loadings, columns[len(blocks) : -1], strict=True))
        self.absorbed = None if absorbed is None else absorbed - first
        self.count = parametric.rank + sum(len(each) for each in self.columns)
        self.penalty, self.level_penalty = np.zeros(len(gram.matrix)), np.zeros(0)
        for position, (each, where) in enumerate(zip(reduced, self.columns, strict=True)):
            if position == self.absorbed:
                self.level_penalty = gram.totals * (1 / each.shrinkage - 1)
            elif each.loadings is None:
                self.penalty[where] = np.diag(gram.matrix)[where] * (1 / each.shrinkage - 1)

    @cached_property
    def _equations(self) -> Ints:
        """The columns of E."""
        equations = np.arange(self.count)
        for position, where in self.loading_columns.items():
            equations[self.columns[position]] = where
        return equations

    @cached_property
    def _inverses(self) -> tuple[Floats, Floats]:
        """M^-1, and the covariance."""
        matrix = self.gram.absorb(self.level_penalty)
        matrix.ravel()[:: len(matrix) + 1] += self.penalty
        if not self.loadings:
            inverse = cholesky.inverse(cholesky.cholesky(matrix[:-1, :-1]))
            return inverse, inverse
        system = matrix[self._equations, : self.count]
        for position, where in self.loading_columns.items():
            own = self.columns[position]
            system[np.ix_(own, own)] += np.eye(len(own)) - self.gram.matrix[np.ix_(where, own)]
        # Penalties can be huge, and pivoting must not mistake that for importance.
        scale = 1 / np.sqrt(np.diag(matrix)[: self.count])
        inverse = scale[:, None] * np.linalg.inv(scale[:, None] * system * scale) * scale
        return inverse, inverse @ matrix[np.ix_(self._equations, self._equations)] @ inverse.T

    def _smoother_parts(self, width: int) -> list[Part]:
        parts = []
        for position, (each, where) in enumerate(zip(self.reduced, self.columns, strict=True)):
            if position == self.absorbed:
                variances = 1 / (self.gram.totals + self.level_penalty)
                slopes = self.gram.cross[:, :width] * variances[:, None]
                parts.append(Part(np.arange(width), -slopes, variances=variances))
            else:
                parts.append(Part(where, each.directions, each.remainder))
        return parts

    def covariance(self) -> QuadraticForm:
        """Return the covariance at unit scale: of each parametric block, then of each smoother."""
        parts = (*self.parametric.parts, *self._smoother_parts(self.count))
        return QuadraticForm(self._inverses[1], parts)

    def hat_values(self) -> Floats:
        """Return w z' M^-1 e for each row, as a symmetric form in the columns of both Z and Y."""
        width = len(self.gram.matrix) - 1
        core = np.zeros((width, width))
        core[: self.count, self._equations] = self._inverses[0]
        matrices, parts = self.parametric.own_rows()
        parts += self._smoother_parts(width)
        parts += [Part(where, np.eye(len(where))) for where in self.loading_columns.values()]
        form = QuadraticForm((core + core.T) / 2, tuple(parts))
        leverage = np.empty(len(self.weights))
        for block in row_blocks(len(leverage), 1, 50_000):
            rows = [
                each.take(block) if isinstance(each, Basis) else each[block]
                for each in (*matrices, *self.bases)
            ]
            rows += [loadings.rows(block) for loadings in self.loadings.values()]
            leverage[block] = form.diagonal(dict(enumerate(rows)))
        return self.weights * leverage
