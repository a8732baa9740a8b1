"""Tests that hold their level: nested F tests on the leading directions of each smoother.

A smoother of df d is much like a regression on its d leading eigenvectors, and a regression's F
test is exact. The terms that are not being tested get twice as many directions, so that what
their smoothers leave unfitted cannot pass for an effect of a correlated predictor. Random
effects that are not being tested stay random.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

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
from gamformula.engine.additive.profiling import profiled
from gamformula.engine.additive.system import System
from gamformula.inference.distributions import ratio, upper_tail
from gamformula.inference.ratios import Refits
from gamformula.inference.sandwich import Sandwich
from gamformula.inference.satterthwaite import Grouping, reference
from gamformula.inference.scores import Rowwise, Scores
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.groups import is_random
from gamformula.numerics.nuisance import Nuisance
from gamformula.numerics.smoother import Penalised, Weighted

# A df chosen from the data is high by chance exactly when a test on it would reject.
_LEAST_AUTOMATIC = 3
_DEPENDENT = 1e-10
Shares: TypeAlias = Sequence[tuple[float, float, float]]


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


class _Regression:
    """Least squares of a Gram matrix's last column on some of the others, in the order given.

    ``penalty`` keeps random effects random, and ``level_penalty`` does so for those that are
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
        self.rank += int(np.count_nonzero(np.equal(level_penalty, 0)))

    @cached_property
    def root(self) -> Floats:
        """R, such that the estimates are R @ effects, with the covariance R R'."""
        root = np.zeros((len(self.penalty), len(self.columns)))
        root[self.columns] = cholesky.inverse_factor(self.factor).T
        return root

    def group_shares(self, contrasts: Floats, groups: Sequence[Grouping]) -> Shares:
        """Return each grouping's share in the variance of orthonormal contrasts of the effects."""
        pulls = self.root @ contrasts.T if groups else contrasts
        totals = (np.square(each.through_levels(self.gram, pulls)).sum() for each in groups)
        pairs = zip(totals, groups, strict=True)
        return [(total / max(len(contrasts), 1), each.df, each.inflation) for total, each in pairs]

    def noise(
        self, rows: int, scale: float | None, nuisance: Nuisance | None = None
    ) -> tuple[float, float]:
        """Return ``scale``, or this regression's residual mean square, with its df."""
        if scale is not None:
            return scale * (nuisance.inflation(self.rank) if nuisance else 1.0), np.inf
        return float(ratio(self.rss, rows - self.rank)), rows - self.rank


def _test(sum_of_squares: float, df: int, noise: tuple[float, float], shares: Shares = ()) -> Test:
    """Refer a sum of squares to a scale, whose df the ``shares`` of random effects lower."""
    residual_df, factor = reference(shares, noise[1])
    return Test(float(ratio(max(sum_of_squares, 0.0), noise[0] * factor)), df, float(residual_df))


class _Wald:
    """Tests in a regression whose errors come from a ``sandwich``."""

    def __init__(
        self, sandwich: Sandwich, data: Rowwise, full: _Regression, scale: float | None
    ) -> None:
        root, rows = full.root[full.columns], data.observations
        residuals = data.residuals(full.root @ full.effects)
        meat, prior = sandwich.meat(
            Scores(data, full.columns, full.columns, root @ root.T, full.penalty, residuals)
        )
        self.sandwich, self.residual_df = sandwich, rows - full.rank
        self.covariance = root.T @ (meat + full.noise(rows, scale)[0] * prior) @ root

    def test(self, contrasts: Floats, effects: Floats) -> Test:
        """Test contrasts of the effects, unless there are more than the covariance has room for."""
        covariance, count = contrasts @ self.covariance @ contrasts.T, len(contrasts)
        floors = np.full(count, 1e-10 * np.abs(covariance).max(initial=0))
        kept, factor = cholesky.sequential_cholesky(covariance, floors)
        share, df = self.sandwich.joint(count, self.residual_df)
        if not kept.all() or df < 1:
            return Test(np.nan, count, np.inf)
        return Test(
            share * float(np.square(cholesky.forward_solve(factor, contrasts @ effects)).sum()),
            count,
            df,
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
    a ``skewed`` problem are likelihood ratios, and those with a ``sandwich`` are Wald's.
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
        sandwich: Sandwich | None = None,
        most_df: float = np.inf,
    ) -> None:
        self.system, self.scale = system, scale
        rank, rows = system.parametric.rank, system.parametric.observations
        self.is_random = [each.mixing is not None for each in system.reduced]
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
        generous = _generous_counts(self.tested, available, rows - rank)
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
        own = self.full.noise(rows, scale, system.nuisance)
        own = self.refits.noise if self.refits else own
        self.noise: tuple[float, float] = larger.noise if larger else (own[0], min(own[1], most_df))
        self.most_df = most_df
        self.sandwich = sandwich
        self.wald = sandwich and _Wald(sandwich, Rowwise.of(system), self.full, scale)
        self.groups = {
            at: Grouping.of(each, self.own[at])
            for at, each in enumerate(system.smoothers)
            if is_random(each)
        }
        shift = np.append(u, np.zeros(len(self.penalty) - rank))[self.full.columns]
        self.effects = self.full.effects + shift @ self.full.factor

    @property
    def size(self) -> int:
        """The number of columns in the regression that stands for the fit's fixed part."""
        system = self.system
        return int(system.parametric.rank + sum(self.tested))

    def non_linearity(self, smoothers: Sequence[int]) -> Test:
        """Test that the smoothers at these positions are nothing but their polynomials."""
        return self.whole_term((), smoothers, ())

    def whole_term(
        self, own: Sequence[int], smoothers: Sequence[int], above: Sequence[int]
    ) -> Test:
        """Test a term's ``own`` blocks with its smoothers, given all but the blocks ``above``."""
        if any(self.is_random[position] for position in smoothers):
            return self._random(smoothers[0])
        # The null hypothesis and the alternative both set these aside.
        aside = [self.root[self.own[at][self.tested[at] :]] for at in smoothers]
        blocks = self._blocks([*above, *own])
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
        if self.wald:
            return self.wald.test(contrasts, self.effects)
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
        """Test random effects by their best determined modes, taken as fixed."""
        system, own, groups = self.system, self.own[position], self.system.smoothers[position]
        assert is_random(groups)
        penalty, others = self.penalty.copy(), self.columns[~np.isin(self.columns, own)]
        penalty[own], columns = 0, others
        absent = fixed = system.level_penalty
        if position == system.absorbed:
            absent, fixed = np.full(len(fixed), np.inf), np.where(groups.tested, 0, np.inf)
        else:
            columns = np.concatenate((others, own[groups.tested]))
        null = _Regression(system.gram, others, penalty, absent)
        full = _Regression(system.gram, columns, penalty, fixed)
        rows = system.parametric.observations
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
    The random effects of both are those of the larger.
    """
    weights, null_parametric = large.system.weights, small.system.parametric
    z = z - null_parametric.dot(null_parametric.fit(weights, z))
    same = {at for at in same if not large.is_random[at]}
    shared = {partners[each] for each in same}
    lone = [at for at, random in enumerate(small.is_random) if not (random or at in shared)]
    sources = [(small, at) for at in lone] + [(large, at) for at in range(len(large.own))]
    parametrics: list[Parametric] = [null_parametric, large.system.parametric]
    blocks = [block for parametric in parametrics for block in parametric.blocks]
    first = len(blocks)
    for tests, at in sources:
        directions = tests.system.reduced[at].directions
        leading = directions if tests.is_random[at] else directions[:, : len(tests.own[at])]
        blocks.append(reduced_basis(tests.system.bases[at], leading))
    absorbed = None if large.system.absorbed is None else widest_sparse(blocks, first + len(lone))
    nuisance, every = large.system.nuisance, [*blocks, DenseBlock.of(z[:, None])]
    gram = profiled(cross_products(every, weights, absorbed), every, nuisance)

    null = [np.arange(null_parametric.rank)]
    added = [null_parametric.rank + np.arange(large.system.parametric.rank)]
    spare, penalty = [np.arange(0)], np.zeros(len(gram.matrix))
    groups: list[Grouping] = []
    for (tests, at), span in zip(sources, gram.slices[first:], strict=False):
        where, count = np.arange(span.start, span.stop), tests.tested[at]
        if tests.is_random[at]:
            null.append(where)
            penalty[where] = 1
            groups.append(replace(tests.groups[at], columns=where))
        elif tests is small or at in same:
            null.append(where[:count] if tests is small and at in partners.values() else where)
        else:
            known = small.tested[partners[at]] if at in partners else 0
            added.append(where[known:count])
            spare.append(where[count:])
    before, after, full = (
        _Regression(gram, np.concatenate(columns), penalty, large.system.level_penalty)
        for columns in (null, null + added, null + added + spare)
    )
    df = after.rank - before.rank
    if large.refits and is_same_offset:
        refits = _refits(large.skewed, [*blocks, DenseBlock.of(z[:, None])], full)
        assert refits is not None
        contrasts = np.eye(len(full.columns))[len(before.columns) :][::-1]
        return _ratio_test(refits, contrasts, len(contrasts) - df, refits.noise)
    new = np.eye(len(full.columns))[len(before.columns) : len(after.columns)]
    if large.sandwich:
        own = [
            each for at, each in enumerate([*blocks, DenseBlock.of(z[:, None])]) if at != absorbed
        ]
        codes = (each.source.codes for each in large.system.smoothers if is_random(each))
        pairs = [(each.columns, own_codes) for each, own_codes in zip(groups, codes, strict=True)]
        levels = None if absorbed is None else blocks[absorbed]
        data = Rowwise(own, gram, weights, levels, pairs, nuisance, null_parametric.stands_for)
        return _Wald(large.sandwich, data, full, large.scale).test(new, full.effects)
    shares = full.group_shares(new, groups)
    noise = full.noise(null_parametric.observations, large.scale, nuisance)
    return _test(before.rss - after.rss, df, (noise[0], min(noise[1], large.most_df)), shares)
