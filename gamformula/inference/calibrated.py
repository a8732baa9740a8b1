"""Tests that hold their level: nested F tests on the leading directions of each smoother.

A smoother of df d is much like a regression on its d leading eigenvectors, and a regression's F
test is exact. The terms that are not being tested get twice as many directions, so that what
their smoothers leave unfitted cannot pass for an effect of a correlated predictor. Random
intercepts that are not being tested stay random.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamformula.engine.additive.gram import (
    Columns,
    DenseBlock,
    Gram,
    cross_products,
    multiplied_out,
    reduced_basis,
    widest_sparse,
)
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.problem import Problem
from gamformula.engine.additive.system import System
from gamformula.inference.distributions import ratio, upper_tail
from gamformula.inference.ratios import Refits
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.smoother import Penalised, Weighted

# A df chosen from the data is high by chance exactly when a test on it would reject.
_LEAST_AUTOMATIC = 3
_DEPENDENT = 1e-10


@dataclass(frozen=True)
class Test:
    """A sum of squares over its scale, which is chi-square if ``residual_df`` is infinite."""

    chi_square: float
    df: int
    residual_df: float

    @property
    def p(self) -> float:
        """The p-value; NaN if there is nothing to test."""
        return float(upper_tail(self.chi_square, self.df, self.residual_df))


def tested_count(smoother: Weighted) -> int:
    """Return how many directions stand for a smoother when it is tested."""
    if isinstance(smoother, Penalised) and smoother.automatic:
        return max(_LEAST_AUTOMATIC, round(smoother.df))
    return max(round(smoother.rounded_df), int(smoother.df > 1e-4))


def _generous_counts(tested: Sequence[int], available: Sequence[int], room: int) -> list[int]:
    """Return twice each term's df, or as much of it as leaves half the residual df."""
    extra = np.minimum(np.add(tested, 2) * np.greater(tested, 0), np.subtract(available, tested))
    share = min(1.0, max(room - sum(tested), 0) / 2 / max(np.sum(extra), 1))
    return [count + int(share * more) for count, more in zip(tested, extra, strict=True)]


@dataclass(frozen=True, eq=False)
class _Group:
    """Random intercepts: their columns (none if absorbed), and the df of their variance."""

    columns: Ints
    df: float


class _Regression:
    """Least squares of a Gram matrix's last column on some of the others, in the order given.

    ``penalty`` keeps random intercepts random, and ``level_penalty`` does so for those that are
    absorbed: zero makes them fixed, and infinity leaves them out.
    """

    def __init__(
        self, gram: Gram, columns: Ints, penalty: Floats, level_penalty: Floats | float
    ) -> None:
        self.gram, self.penalty, self.level_penalty = gram, penalty, level_penalty
        matrix = gram.absorb(level_penalty)
        own = matrix[np.ix_(columns, columns)] + np.diag(penalty[columns])
        floors = _DEPENDENT * np.diag(gram.matrix)[columns]
        kept, self.factor = cholesky.sequential_cholesky(own, floors)
        self.columns = columns[kept]
        self.effects = cholesky.forward_solve(self.factor, matrix[self.columns, -1])
        self.rss = max(float(matrix[-1, -1] - self.effects @ self.effects), 0.0)
        self.rank = int(np.count_nonzero(penalty[self.columns] == 0))
        self.rank += 0 if np.any(level_penalty) else len(gram.totals)

    @cached_property
    def root(self) -> Floats:
        """R, such that the estimates are R @ effects, with the covariance R R'."""
        root = np.zeros((len(self.penalty), len(self.columns)))
        root[self.columns] = cholesky.inverse_factor(self.factor).T
        return root

    def group_shares(
        self, contrasts: Floats, groups: Sequence[_Group]
    ) -> list[tuple[float, float]]:
        """Return each group's share of the variance of orthonormal contrasts of the effects.

        With each share comes the df of the estimate of that group's variance.
        """
        if not groups:
            return []
        pulls, shares = self.root @ contrasts.T, []
        for group in groups:
            if len(group.columns):
                variance = self.penalty[group.columns] @ pulls[group.columns] ** 2
            else:
                precision = self.gram.totals + self.level_penalty
                variance = self.level_penalty / precision**2 @ (self.gram.cross @ pulls) ** 2
            shares.append((float(variance.sum()) / max(len(contrasts), 1), group.df))
        return shares

    def noise(self, rows: int, scale: float | None) -> tuple[float, float]:
        """Return ``scale``, or this regression's residual mean square, with its df."""
        if scale is not None:
            return scale, np.inf
        return float(ratio(self.rss, rows - self.rank)), rows - self.rank


def _test(
    sum_of_squares: float,
    df: int,
    noise: tuple[float, float],
    shares: Sequence[tuple[float, float]] = (),
) -> Test:
    """Refer a sum of squares to a scale, whose df the ``shares`` of random intercepts lower.

    That is Satterthwaite's rule.
    """
    scale, residual_df = noise
    if shares and residual_df > 0:
        parts = [*shares, (1 - sum(share for share, _ in shares), residual_df)]
        residual_df = float(ratio(1, sum(share**2 / max(own, 1e-300) for share, own in parts)))
    return Test(
        float(ratio(max(sum_of_squares, 0.0), scale)), df, max(residual_df, residual_df > 0)
    )


def _refits(skewed: Problem | None, blocks: Sequence[Columns], full: _Regression) -> Refits | None:
    if skewed is None:
        return None
    columns = multiplied_out(blocks, slice(0, len(skewed.offset))) @ full.root
    return Refits(skewed.likelihood, skewed.offset, columns)


def _ratio_test(refits: Refits, contrasts: Floats, spare: int, noise: tuple[float, float]) -> Test:
    """Test the ``contrasts`` by their deviance, in models that both lack the first ``spare``."""
    gain = refits.without(contrasts).deviance - refits.without(contrasts[:spare]).deviance
    return _test(gain, len(contrasts) - spare, noise)


class TermTests:
    """The tests of one fit, whose ``system`` has the working response less X ``u``.

    ``twins`` pairs a shared curve with the curves of all levels, one of which is then redundant.
    The noise is that of a ``larger`` model, if this one leaves out some of its terms. The tests of
    a ``skewed`` problem are likelihood ratios.
    """

    def __init__(
        self,
        system: System,
        smoothers: Sequence[Weighted],
        u: Floats,
        scale: float | None,
        twins: Sequence[tuple[int, list[int]]] = (),
        larger: "TermTests | None" = None,
        skewed: Problem | None = None,
    ) -> None:
        self.system, self.scale = system, scale
        rank = system.parametric.rank
        self.is_random = [each.directions is None for each in system.reduced]
        available = [
            0 if random else len(where)
            for random, where in zip(self.is_random, system.columns, strict=True)
        ]
        self.tested = list(np.minimum([tested_count(each) for each in smoothers], available))
        for shared, levels in twins:
            first = min(levels, key=self.tested.__getitem__)
            self.tested[shared] = min(
                max(self.tested[shared], self.tested[first]), available[shared]
            )
            self.tested[first] = 0
        generous = _generous_counts(self.tested, available, len(system.weights) - rank)
        self.own = [
            where if random else where[:count]
            for where, random, count in zip(system.columns, self.is_random, generous, strict=True)
        ]
        self.penalty = np.zeros(len(system.penalty))
        for where, random in zip(system.columns, self.is_random, strict=True):
            self.penalty[where] = system.penalty[where] * random
        self.columns = np.concatenate([np.arange(rank), *self.own])
        self.full = _Regression(system.gram, self.columns, self.penalty, system.level_penalty)
        self.root = self.full.root
        self.skewed, self.refits = skewed, _refits(skewed, system.blocks, self.full)
        own = self.refits.noise if self.refits else self.full.noise(len(system.weights), scale)
        self.noise: tuple[float, float] = larger.noise if larger else own
        self.groups = {
            at: _Group(self.own[at], smoothers[at].df * float(each.shrinkage.mean()))
            for at, each in enumerate(system.reduced)
            if self.is_random[at]
        }
        shift = np.append(u, np.zeros(len(self.penalty) - rank))[self.full.columns]
        self.effects = self.full.effects + shift @ self.full.factor

    @property
    def size(self) -> int:
        """The number of columns in the regression that stands for the fit."""
        system = self.system
        levels = [b.size for b, random in zip(system.bases, self.is_random, strict=True) if random]
        return int(system.parametric.rank + sum(self.tested) + sum(levels))

    def non_linearity(self, smoothers: Sequence[int]) -> Test:
        """Test that the smoothers at these positions are nothing but their polynomials."""
        return self.whole_term(None, smoothers, ())

    def whole_term(self, block: int | None, smoothers: Sequence[int], above: Sequence[int]) -> Test:
        """Test a parametric block with its smoothers, given all but the blocks ``above`` it."""
        if any(self.is_random[position] for position in smoothers):
            return self._random(smoothers[0])
        # The null hypothesis and the alternative both set these aside.
        aside = [self.root[self.own[at][self.tested[at] :]] for at in smoothers]
        blocks = self._blocks([*above] + [block] * (block is not None))
        aside += blocks[: len(above)]
        tested = [self.root[self.own[at][: self.tested[at]]] for at in smoothers]
        tested += blocks[len(above) :]
        contrasts = np.concatenate(aside + tested)
        gram = contrasts @ contrasts.T
        if not len(gram):
            return Test(np.nan, 0, np.inf)
        kept, factor = cholesky.sequential_cholesky(gram, 1e-14 * np.diag(gram))
        contrasts = cholesky.forward_solve(factor, contrasts[kept])
        spare = np.count_nonzero(kept[: sum(map(len, aside))])
        if self.refits:
            return _ratio_test(self.refits, contrasts, int(spare), self.noise)
        contrasts = contrasts[spare:]
        effects = contrasts @ self.effects
        shares = self.full.group_shares(contrasts, list(self.groups.values()))
        return _test(float(effects @ effects), len(effects), self.noise, shares)

    def _blocks(self, positions: Sequence[Any]) -> list[Floats]:
        """Return for each parametric block the contrasts that it adds to those before it."""
        blocks, earlier = [], np.zeros((0, self.system.parametric.dense.shape[1]))
        for part in map(self.system.parametric.parts.__getitem__, positions):
            if part.directions is None:
                blocks.append(self.root[part.where[part.where >= 0]])
                continue
            # Far from zero, a main effect's coefficient is nearly a multiple of its interaction's.
            known, own = len(earlier), part.directions[part.directions.any(axis=1)]
            earlier = np.linalg.qr(np.concatenate((earlier, own)).T)[0].T
            blocks.append(earlier[known:] @ self.root[part.where])
        return blocks

    def _random(self, position: int) -> Test:
        system, own = self.system, self.own[position]
        penalty = self.penalty.copy()
        penalty[own] = 0
        absent, fixed = (np.inf, 0.0) if position == system.absorbed else [system.level_penalty] * 2
        others = self.columns[~np.isin(self.columns, own)]
        null = _Regression(system.gram, others, penalty, absent)
        full = _Regression(system.gram, self.columns, penalty, fixed)
        rows = len(system.weights)
        return _test(null.rss - full.rss, full.rank - null.rank, full.noise(rows, self.scale))


def compare(
    small: TermTests,
    large: TermTests,
    partners: dict[int, int],
    same: Collection[int],
    z: Floats,
    is_same_offset: bool,
) -> Test:
    """Test a smaller fit against a larger one, whose working response is ``z``.

    ``partners`` maps each smoother of the larger fit to that of the smaller on the same variables;
    those in ``same`` are also the same term. The others add the directions that they have more.
    """
    weights, null_parametric = large.system.weights, small.system.parametric
    z = z - null_parametric.dot(null_parametric.fit(weights, z))
    lone = [at for at in range(len(small.own)) if at not in {partners[each] for each in same}]
    sources = [(small, at) for at in lone] + [(large, at) for at in range(len(large.own))]
    parametrics: list[Parametric] = [null_parametric, large.system.parametric]
    blocks = [block for parametric in parametrics for block in parametric.blocks]
    first = len(blocks)
    for tests, at in sources:
        directions = tests.system.reduced[at].directions
        leading = None if directions is None else directions[:, : len(tests.own[at])]
        blocks.append(reduced_basis(tests.system.bases[at], leading))
    absorbed = widest_sparse(blocks, first + len(lone))
    gram = cross_products([*blocks, DenseBlock.of(z[:, None])], weights, absorbed)

    null = [np.arange(null_parametric.rank)]
    added = [null_parametric.rank + np.arange(large.system.parametric.rank)]
    spare, penalty = [np.arange(0)], np.zeros(len(gram.matrix))
    groups: list[_Group] = []
    for (tests, at), span in zip(sources, gram.slices[first:], strict=False):
        where, random = np.arange(span.start, span.stop), tests.is_random[at]
        count = len(where) if random else tests.tested[at]
        if tests is small or at in same:
            null.append(where[:count] if tests is small and at in partners.values() else where)
            penalty[where] = tests.penalty[tests.own[at]] if len(tests.own[at]) else 0
            groups += [_Group(where, tests.groups[at].df)] if random and tests is large else []
        else:
            known = small.tested[partners[at]] if at in partners else 0
            added.append(where[known:count])
            spare.append(where[count:])
    shared = large.system.absorbed is None or large.system.absorbed in same
    absent, fixed = [large.system.level_penalty] * 2 if shared else (np.inf, 0.0)
    before = _Regression(gram, np.concatenate(null), penalty, absent)
    after = _Regression(gram, np.concatenate(null + added), penalty, fixed)
    full = _Regression(gram, np.concatenate(null + added + spare), penalty, fixed)
    df = after.rank - before.rank
    if large.refits and is_same_offset:
        refits = _refits(large.skewed, [*blocks, DenseBlock.of(z[:, None])], full)
        assert refits is not None
        contrasts = np.eye(len(full.columns))[len(before.columns) :][::-1]
        return _ratio_test(refits, contrasts, len(contrasts) - df, refits.noise)
    new = np.eye(len(full.columns))[len(before.columns) : len(after.columns)]
    shares = full.group_shares(new, groups) if shared else ()
    return _test(before.rss - after.rss, df, full.noise(len(weights), large.scale), shares)
