"""Robust, clustered and Newey-West errors: the middle of the sandwich from the rows' own scores.

Penalties keep their share of the middle, which stands for smoothing bias.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gamformula.engine.additive.system import System
from gamformula.inference.covariance import Errors
from gamformula.inference.scores import BLOCK_ENTRIES, Rowwise, Scores
from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.basis import sparse_rows

# A row or cluster that is fitted exactly has no residual in that direction, and adds nothing.
_RIDGE = 1e-9
# A series is summed while each term is this share of the last, down to this share of the squares.
_SMALL, _CONVERGED = 0.05, 1e-14
# Bartlett's window is the mean over all ways to cut time into blocks, and a few are as good.
_SHIFTS = 4


class Sandwich(ABC):
    """A way to estimate the covariance of the errors from the residuals."""

    @property
    def df(self) -> float | None:
        """The df of the estimate, if they are not those of the residuals."""
        return None

    def for_tests(self) -> "Sandwich":
        """Return the version on which tests hold their level."""
        return self

    @abstractmethod
    def meat(self, scores: Scores) -> tuple[Floats, Floats]:
        """Return the covariance of E'W z, and the share of the penalties at unit scale."""

    def joint(self, count: int, residual_df: float) -> tuple[float, float]:
        """Return the factor for a Wald statistic of ``count`` contrasts, and its residual df."""
        if self.df is None:
            return 1.0, residual_df
        # This is Hotelling's T-squared.
        return (self.df - count + 1) / self.df, self.df - count + 1


@dataclass(frozen=True, eq=False)
class Empirical(Errors):
    """The errors that a ``sandwich`` finds in a fit's working residuals."""

    sandwich: Sandwich
    residuals: Floats
    scale: float

    def middle(self, system: System) -> Floats:
        columns = np.arange(system.count) if system.loadings else system.equations
        scores = Scores(
            Rowwise.of(system),
            columns,
            system.equations,
            system.inverse,
            system.penalty,
            self.residuals,
        )
        meat, prior = self.sandwich.meat(scores)
        return meat / (self.scale or 1.0) + prior


@dataclass(frozen=True, eq=False)
class Robust(Sandwich):
    """Independent rows with any variances: HC0, HC1, HC2 or HC3."""

    type: str

    def meat(self, scores: Scores) -> tuple[Floats, Floats]:
        count = scores.data.observations
        factor = count / max(count - scores.df, 1) if self.type == "HC1" else 1
        return factor * self.squares(scores), scores.prior()

    def squares(self, scores: Scores) -> Floats:
        """Return the sum of squares of the rows' scores."""
        meat, data = np.zeros(scores.inverse.shape), scores.data
        for block in scores.data.slices():
            left, right, residuals = scores.rows(block)
            if self.type in ("HC2", "HC3"):
                leverage = np.vecdot(left @ scores.inverse, right)
                if data.levels is not None:
                    leverage += data.weights[block] * (
                        data.levels[block].power(2) @ (1 / scores.level_precisions)
                    )
                residuals = residuals / np.maximum(1 - leverage, _RIDGE) ** (
                    1 if self.type == "HC3" else 0.5
                )
            rows = right * residuals[:, None]
            meat += rows.T @ rows
        return meat


@dataclass(frozen=True, eq=False)
class Even(Sandwich):
    """Independent rows whose scores have one variance, times the squares of their prior weights.

    That is so for a quantile, whatever the spread. The variances add up to the working weights.
    """

    weights: Floats

    def meat(self, scores: Scores) -> tuple[Floats, Floats]:
        meat, (information, squares) = self.squares(scores)
        return meat * information / squares, scores.prior()

    def squares(self, scores: Scores) -> tuple[Floats, Floats]:
        """Return the rows' squares, with the sums of the working and the squared prior weights."""
        meat, working = np.zeros(scores.inverse.shape), scores.data.weights
        factors = self.weights / np.sqrt(working)
        for block in scores.data.slices():
            rows = scores.rows(block)[1] * factors[block, None]
            meat += rows.T @ rows
        return meat, np.array([working.sum(), self.weights @ self.weights])

    def joint(self, count: int, residual_df: float) -> tuple[float, float]:
        return 1.0, np.inf


@dataclass(frozen=True, eq=False)
class Clustered(Sandwich):
    """Any dependence within the clusters of one or two ``clusterings``, given as codes from 0."""

    clusterings: tuple[Ints, ...]
    type: str

    @property
    def df(self) -> float:
        return float(min(codes.max() for codes in self.clusterings))

    def meat(self, scores: Scores) -> tuple[Floats, Floats]:
        first, *others = self.clusterings
        if not others:
            nested = scores.nested(first)
            return self._one_way(scores, (0,), nested), scores.prior(nested)
        one, two, both = (self._one_way(scores, ways, []) for ways in ((0,), (1,), (0, 1)))
        # The difference need not be a covariance, and is made one in the metric of the first two.
        lengths = np.sqrt(np.maximum(np.diag(one + two), 1e-300))
        values, vectors = np.linalg.eigh((one + two - both) / lengths / lengths[:, None])
        vectors *= lengths[:, None]
        return (vectors * np.maximum(values, 0)) @ vectors.T, scores.prior()

    def squares(
        self, scores: Scores, ways: tuple[int, ...], nested: list[Ints]
    ) -> tuple[Floats, Floats, int]:
        """Return the sum of squares, the sum and the number of the clusters' scores.

        The clusters are the cells of the clusterings at the positions ``ways``.
        """
        codes = self.clusterings[ways[0]]
        for other in map(self.clusterings.__getitem__, ways[1:]):
            codes = np.unique(codes * (int(other.max()) + 1) + other, return_inverse=True)[1]
        meat, total = np.zeros(scores.inverse.shape), np.zeros(len(scores.inverse))
        for _, left, right, residuals in by_cluster(scores, codes, nested):
            if self.type == "CR3":
                sums = _left_out(left, right, residuals, scores.inverse)
            else:
                sums = without_nested((right.mT @ residuals)[:, :, 0], scores, nested)
            meat, total = meat + sums.T @ sums, total + sums.sum(axis=0)
        return meat, total, int(codes.max()) + 1

    def _one_way(self, scores: Scores, ways: tuple[int, ...], nested: list[Ints]) -> Floats:
        (meat, total, count), rows = self.squares(scores, ways, nested), scores.data.observations
        if self.type == "CR3":
            return (meat - np.outer(total, total) / count) * (count - 1) / count
        return (
            meat
            * count
            / (count - 1)
            * ((rows - 1) / max(rows - scores.df, 1) if self.type == "HC1" else 1)
        )


def by_cluster(
    scores: Scores, codes: Ints, nested: list[Ints]
) -> Iterator[tuple[Ints, Floats, Floats, Floats]]:
    """Yield some clusters of one size, and their ``Scores.rows`` as clusters x rows x columns."""
    for size, members in _batches(codes, np.bincount(codes), len(scores.data.gram.matrix)):
        rows = scores.rows(members, not all(map(len, nested)))
        left, right, residuals = (each.reshape(len(members) // size, size, -1) for each in rows)
        yield codes[members[::size]], left, right, residuals


def without_nested(sums: Floats, scores: Scores, nested: list[Ints]) -> Floats:
    """Clear the clusters' scores of the ``nested`` effects, whose equations hold in each."""
    for where in nested:
        sums[:, np.isin(scores.equations, where)] = 0
    return sums


def left_out_of_sums(products: Floats, sums: Floats, inverse: Floats) -> Floats:
    """Return each cluster's score at the fit without it, from its own E'WZ and E'We."""
    shares = (1 + _RIDGE) * np.eye(len(inverse)) - products @ inverse
    return np.asarray(np.linalg.solve(shares, sums))[:, :, 0]


def _batches(codes: Ints, sizes: Ints, width: int) -> Iterator[tuple[int, Ints]]:
    """Yield the rows of whole clusters of one size at a time, cluster by cluster."""
    order = np.lexsort((codes, sizes[codes]))
    distinct, counts = np.unique(sizes[sizes > 0], return_counts=True)
    ends = np.cumsum(distinct * counts)
    for size, count, end in zip(distinct.tolist(), counts.tolist(), ends.tolist(), strict=True):
        members = order[end - size * count : end].reshape(count, size)
        for block in row_blocks(count, size * width, BLOCK_ENTRIES):
            yield size, members[block].ravel()


def _left_out(left: Floats, right: Floats, residuals: Floats, inverse: Floats) -> Floats:
    """Return each cluster's score at the fit without it, E'(I - H)^-1 e, by the smaller solve."""
    size, width = right.shape[1:]
    # Among many clusters H is small, and a few terms of e + H e + H H e + ... are quicker still.
    sums = term = (residuals.mT @ right)[:, 0]
    first = last = np.vdot(residuals, residuals)
    while True:
        fitted = left @ (term @ inverse.T)[:, :, None]
        if not (now := np.vdot(fitted, fitted)) <= _SMALL**2 * last:
            break
        term, last = (fitted.mT @ right)[:, 0], now
        sums = sums + term
        if now <= _CONVERGED * first:
            return np.asarray(sums)
    if size <= width:
        hats = (left.reshape(-1, width) @ inverse).reshape(left.shape) @ right.mT
        return np.asarray(
            right.mT @ np.linalg.solve((1 + _RIDGE) * np.eye(size) - hats, residuals)
        )[:, :, 0]
    return left_out_of_sums(right.mT @ left, right.mT @ residuals, inverse)


@dataclass(frozen=True, eq=False)
class NeweyWest(Sandwich):
    """Any dependence over ``lags`` periods; ``periods`` numbers each row's time from 0.

    A curve in time takes the slow noise out of the residuals. So if ``is_jackknifed``, each window
    has the score that it would have at the fit without it.
    """

    periods: Ints
    lags: int
    is_jackknifed: bool

    def for_tests(self) -> Sandwich:
        return replace(self, is_jackknifed=True)

    @property
    def df(self) -> float:
        # That of a sum of squares under Bartlett's window.
        count = int(self.periods.max()) + 1
        return min(count - 1.0, 1.5 * count / (self.lags + 1))

    def meat(self, scores: Scores) -> tuple[Floats, Floats]:
        count, window = int(self.periods.max()) + 1, self.lags + 1
        if self.is_jackknifed:
            shifts = np.unique(np.arange(_SHIFTS) * window // _SHIFTS)
            blocks = (Clustered(((self.periods + by) // window,), "CR3") for by in shifts)
            return np.mean([each.meat(scores)[0] for each in blocks], axis=0), scores.prior()
        sums = np.zeros((count + 2 * window, len(scores.inverse)))
        for block in scores.data.slices():
            _, right, residuals = scores.rows(block)
            periods, places = np.unique(self.periods[block], return_inverse=True)
            sums[window + periods] += (
                sparse_rows(places[:, None], residuals[:, None], len(periods)).T @ right
            )
        # Bartlett's weights count the windows that two periods share.
        np.cumsum(sums, axis=0, out=sums)
        moving = sums[window:] - sums[:-window]
        return moving.T @ moving / window, scores.prior()
