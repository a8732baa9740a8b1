"""Checks of a fitted model: concurvity, and pattern left in the residuals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gamformula.engine.additive.gram import Columns, DenseBlock, cross_products
from gamformula.engine.additive.smoothness import left_over_pattern
from gamformula.inference.distributions import ratio, upper_tail
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.smoother import Penalised


class Concurvity:
    """How well the columns of some terms can stand in for those of another.

    Each term is some blocks of columns, and its fitted ``effects``. All are taken about their
    weighted means.
    """

    def __init__(self, terms: Sequence[list[Columns]], effects: Floats, weights: Floats) -> None:
        blocks = [block for term in terms for block in term]
        extra = [DenseBlock.of(effects), DenseBlock.of(np.ones((len(weights), 1)))]
        gram = cross_products(blocks + extra, weights)
        sums = gram.matrix[-1]
        self.matrix = gram.matrix - np.outer(sums, sums / sums[-1])
        self.floors = 1e-10 * np.diag(gram.matrix)
        spans = iter(np.arange(span.start, span.stop) for span in gram.slices)
        self.columns = [np.concatenate([next(spans) for _ in term]) for term in terms]
        self.effects = next(spans)

    def _explained(self, targets: Ints, by: Sequence[int]) -> Floats:
        """Return the cross-products of the projections of ``targets`` on the terms ``by``."""
        columns = np.concatenate([np.arange(0), *(self.columns[term] for term in by)])
        kept, factor = self._factor(columns)
        projections = cholesky.forward_solve(factor, self.matrix[np.ix_(kept, targets)])
        return projections.T @ projections

    def _factor(self, columns: Ints) -> tuple[Ints, Floats]:
        own = self.matrix[np.ix_(columns, columns)]
        kept, factor = cholesky.sequential_cholesky(own, self.floors[columns])
        return columns[kept], factor

    def worst(self, term: int, others: Sequence[int]) -> float:
        """Return the largest R-squared on the others of any function that the term can fit."""
        kept, factor = self._factor(self.columns[term])
        half = cholesky.forward_solve(factor, self._explained(kept, others))
        shares = np.linalg.eigvalsh(cholesky.forward_solve(factor, half.T))
        return float(min(shares.max(initial=0.0), 1.0))

    def observed(self, term: int, others: Sequence[int]) -> float:
        """Return the R-squared on the others of the function that the term did fit."""
        own = self.effects[[term]]
        return float(ratio(self._explained(own, others)[0, 0], self.matrix[own[0], own[0]]))


class Pattern(NamedTuple):
    """What a rough ``smoother`` finds in the residuals, in standard deviations and as a p-value."""

    p: float
    z: float
    smoother: Penalised


def pattern_test(smoother: Penalised, weights: Floats, residuals: Floats) -> Pattern | None:
    """Smooth the residuals with much more df; return the try that finds most, if any was possible.

    The p-value matches two moments to a chi-square, with Bonferroni's allowance for the df tried.
    It errs on the high side, since the fit has taken some noise out of the residuals.
    """
    results = []
    for z, rough in left_over_pattern(smoother, weights, residuals, len(weights)):
        df = rough.df / 0.75
        p = float(upper_tail(df + z * np.sqrt(2 * df), df, np.inf))
        results.append(Pattern(p, z, rough))
    best = min(results, key=lambda result: (result.p, -result.z), default=None)
    return best and best._replace(p=min(1.0, best.p * len(results)))
