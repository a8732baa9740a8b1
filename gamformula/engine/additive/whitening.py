"""A working regression on whitened rows, for any correlation between each row and the one before.

Smoothers are held to their leading directions, in which any metric is as easy as a diagonal one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from gamformula.engine.additive.condensed import Root
from gamformula.engine.additive.gram import Columns, DenseBlock, cross_products, reduced_basis
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.problem import Problem
from gamformula.families.gaussian import Gaussian
from gamformula.families.likelihood import Likelihood
from gamformula.families.links import get_link
from gamformula.numerics.arrays import Floats
from gamformula.numerics.banded import Banded, BandedBasis, MixedRows
from gamformula.numerics.basis import Basis, sparse_rows
from gamformula.numerics.dense import DenseBasis
from gamformula.numerics.groups import is_random
from gamformula.numerics.series import Series
from gamformula.numerics.smoother import Penalised, Smoother, Span, Weighted, is_automatic
from gamformula.numerics.splines.ridge import SubspaceSmoother

_GAUSSIAN = Gaussian(get_link("identity"))
_FIRST_SIZE = 40
# Rows are condensed if there are this many for each column.
_ROWS_PER_COLUMN = 10


class _Curve:
    """A smoother in its leading directions."""

    def __init__(self, basis: Basis, smoother: Weighted) -> None:
        self.basis, self.df = basis, None if is_automatic(smoother) else smoother.df
        if isinstance(smoother, Penalised) and smoother.largest_df:
            size = max(_FIRST_SIZE * smoother.automatic, smoother.reduced_size)
            self.span = smoother.subspace(size)
        else:
            reduced = smoother.reduced()
            shrinkage = np.clip(reduced.shrinkage[None], 1e-12, 1 - 1e-6)
            self.span = Span(reduced.directions, 1 / shrinkage - 1)

    @cached_property
    def _banded(self) -> tuple[Banded, Floats] | None:
        """The B-splines, if they reach every row, and the map to their coefficients."""
        basis, mapping = self.basis, np.eye(self.basis.size)
        if self.span.shortcut:
            basis, mapping = self.span.shortcut.narrowed(basis, mapping)
        if not isinstance(basis, BandedBasis) or (banded := basis.banded()).used is not None:
            return None
        return banded, basis.to_banded(mapping)

    def whitened(self, whitener: sparse.csr_array) -> Basis:
        if self._banded:
            return MixedRows.of(whitener, *self._banded)
        return Basis(whitener @ self.basis.rows, self.basis.mapping)

    def smoother(self, basis: Basis, directions: Floats) -> Smoother:
        penalties = self.span.penalties
        return SubspaceSmoother(basis, penalties, penalties.shape[1], self.df, directions)


class Whitening:
    """A problem with its ``smoothers`` and a working ``response``, which has no offset."""

    def __init__(self, problem: Problem, smoothers: Sequence[Weighted], response: Floats) -> None:
        self.problem, self.smoothers, self.response = problem, smoothers, response
        self._dense = np.ascontiguousarray(problem.parametric.dense)
        pairs = enumerate(zip(problem.bases, smoothers, strict=True))
        curves = {at: _Curve(basis, each) for at, (basis, each) in pairs if not is_random(each)}
        # A line has nothing to whiten.
        self._curves = {at: each for at, each in curves.items() if each.span.penalties.size}

    def whitened(self, whitener: sparse.csr_array) -> Problem:
        """Return the least-squares problem on the whitened rows."""
        sources = list(self.problem.smoothers)
        for at, each in enumerate(self.smoothers):
            if is_random(each):
                sources[at] = replace(each.source, values=whitener @ each.source.values)
            elif curve := self._curves.get(at):
                sources[at] = curve.smoother(curve.whitened(whitener), curve.span.directions)
        return self._least_squares(whitener @ self.response, self._parametric(whitener), sources)

    def _parametric(self, whitener: sparse.csr_array) -> Parametric:
        own = self.problem.parametric
        wide = None if own.wide is None else whitener @ own.wide
        return replace(own, dense=np.asfortranarray(whitener @ self._dense), wide=wide)

    def _least_squares(
        self, response: Floats, parametric: Parametric, sources: list[Smoother]
    ) -> Problem:
        ones = np.ones(len(response))
        data = Likelihood(_GAUSSIAN, response, ones, ones)
        return replace(
            self.problem, likelihood=data, offset=0 * ones, parametric=parametric, smoothers=sources
        )

    def by_correlation(self, series: Series, weights: Floats) -> Callable[[float], Problem]:
        """Return the function from rho to a problem that has the criterion of the whitened one.

        At the usual gap a whitened row is (x - rho p) / sqrt(1 - rho^2), where p is the row before.
        So one pass over x and p serves every rho, and only the other rows are summed anew.
        """
        is_usual, parametric = series.gaps == series.usual_gap, self.problem.parametric
        columns = parametric.rank + sum(e.span.penalties.shape[1] for e in self._curves.values())
        is_mixed = any(map(is_random, self.smoothers))
        if is_mixed or np.count_nonzero(is_usual) < max(
            _ROWS_PER_COLUMN * columns, len(weights) / 2
        ):
            return lambda rho: self.whitened(series.whitener(rho, weights))
        # Without its parametric part, a response with a large mean keeps its digits when squared.
        response = self.response - parametric.dot(parametric.fit(weights, self.response))
        usual, others = np.flatnonzero(is_usual), np.flatnonzero(~is_usual)
        now, before = (
            self._blocks(sparse_rows(own, np.sqrt(weights[own]), len(weights)), response)
            for own in (usual[:, None], series.previous[usual, None])
        )
        joint = cross_products(now + before, np.ones(len(usual))).matrix
        joint = joint.reshape(2, columns + 1, 2, columns + 1).swapaxes(1, 2).copy()

        def condensed(rho: float) -> Problem:
            blocks = self._blocks(series.whitener(rho, weights, others), response)
            gram = cross_products(blocks, np.ones(len(others)))
            shared = np.tensordot(np.outer([1, -rho], [1, -rho]) / (1 - rho**2), joint)
            return self._condensed(Root(replace(gram, matrix=gram.matrix + shared), None))

        return condensed

    def _blocks(self, mixer: sparse.csr_array, response: Floats) -> list[Columns]:
        """Return the response, the curves and the parametric blocks, on mixtures of the rows."""
        curves = [
            reduced_basis(each.whitened(mixer), each.span.directions)
            for each in self._curves.values()
        ]
        return [DenseBlock.of(mixer @ response[:, None]), *curves, *self._parametric(mixer).blocks]

    def _condensed(self, root: Root) -> Problem:
        response, *blocks = map(root.block, range(len(root.slices)))
        sources = [
            curve.smoother(DenseBasis.of(np.ascontiguousarray(block)), np.eye(block.shape[1]))
            for curve, block in zip(self._curves.values(), blocks, strict=False)
        ]
        dense, *wide = blocks[len(sources) :]
        parametric = replace(
            self.problem.parametric,
            dense=dense,
            wide=sparse.csr_array(wide[0]) if wide else None,
            stands_for=len(self.response),
        )
        return self._least_squares(response[:, 0], parametric, sources)
