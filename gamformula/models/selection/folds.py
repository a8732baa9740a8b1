"""Deal rows into folds: at random, in proportion to a response's classes, or by whole groups."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.errors import DataError
from gamformula.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Folds:
    """The fold of each row, counted from 0, and in words how they were made."""

    labels: Ints
    description: str

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows in each fold."""
        return np.bincount(self.labels)

    def members(self, fold: int) -> Ints:
        """Return the rows of one fold."""
        return np.flatnonzero(self.labels == fold)

    @property
    def are_single_rows(self) -> bool:
        """Whether this is leave-one-out."""
        return len(self.sizes) == len(self.labels)

    def mean_and_se(self, totals: Floats) -> tuple[float, float]:
        """Return the mean per row of a total for each fold, and its error from their spread."""
        shares, means = self.sizes / len(self.labels), totals / self.sizes
        mean = float(shares @ means)
        if mean == 0:
            return 0.0, 0.0
        # Deviances are squares already, and squaring them again could overflow.
        return mean, abs(mean) * float(np.sqrt(shares @ (means / mean - 1) ** 2 / (len(means) - 1)))


def deal(
    folds: int | str, y: Floats, groups: Ints | None, seed: int, has_classes: bool = False
) -> Folds:
    """Make ``folds`` folds, or for "loo" one for each row or group. Groups are codes from 0."""
    is_count = isinstance(folds, int | np.integer) and folds >= 2
    if not is_count and not (isinstance(folds, str) and folds.lower() == "loo"):
        raise ValueError(
            f'folds must be a whole number from 2 up, or "loo", not {folds!r}. For folds of your '
            'own, pass their labels as groups= with folds="loo".'
        )
    rng = np.random.default_rng(seed)
    if groups is not None:
        return _by_group(groups, int(folds) if is_count else len(y), rng)
    count = int(folds) if is_count else max(len(y), 2)
    if count > len(y):
        raise DataError(f"{count:,} folds need as many rows, but there are only {len(y):,}.")
    if count == len(y):
        return Folds(np.arange(count), "leave-one-out")
    order, description = rng.permutation(len(y)), f"{count:,} folds"
    if has_classes or ((y == 0) | (y == 1)).all():
        order = order[np.argsort(y[order], kind="stable")]
        description += ", stratified by the response"
    labels = np.empty(len(y), dtype=np.intp)
    labels[order] = np.arange(len(y)) % count
    return Folds(labels, description)


def in_blocks(folds: int | str, times: Floats) -> Folds:
    """Cut a series into ``folds`` stretches of time, or for "loo" into single times."""
    periods = np.unique(times, return_inverse=True)[1]
    count = len(deal(folds, times, periods, 0).sizes)
    return Folds(periods * count // (periods.max() + 1), f"{count:,} blocks of consecutive times")


def _by_group(groups: Ints, count: int, rng: np.random.Generator) -> Folds:
    """Put each group, the large ones first, in the fold that has the fewest rows so far."""
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise DataError("The rows used are all in one group, so none can be held out.")
    if count >= len(sizes):
        return Folds(groups, f"each of {len(sizes):,} groups left out in turn")
    order = rng.permutation(len(sizes))
    loads, fold_of = [(0, fold) for fold in range(count)], np.empty(len(sizes), dtype=np.intp)
    for group in order[np.argsort(-sizes[order], kind="stable")].tolist():
        load, fold = loads[0]
        fold_of[group] = fold
        heapq.heapreplace(loads, (load + int(sizes[group]), fold))
    return Folds(fold_of[groups], f"{count:,} folds of {len(sizes):,} whole groups")
