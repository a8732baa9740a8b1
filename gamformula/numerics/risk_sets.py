"""Sums over the rows that are at risk at each event time, as running sums."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import CACHED_ROWS, Bools, Floats, Ints, row_blocks
from gamformula.numerics.basis import take_rows
from gamformula.numerics.nuisance import Stacked

_FEW_STRATA = 20
_ENTRIES = 300_000

Runs: TypeAlias = list[slice | Ints]


def _runs_of(strata: Ints) -> Runs:
    """Return the places of each stratum; or of many, as a matrix for all those of one length."""
    starts = np.flatnonzero(np.diff(strata, prepend=strata[:1] - 1))
    lengths = np.diff(starts, append=len(strata))
    if len(starts) <= _FEW_STRATA:
        return [slice(at, at + length) for at, length in zip(starts, lengths, strict=True)]
    return [np.arange(size)[:, None] + starts[lengths == size] for size in np.unique(lengths)]


def _running(values: Floats, runs: Runs, step: int) -> Floats:
    sums = np.empty_like(values)
    for run in runs:
        if isinstance(run, slice):
            values[run][::step].cumsum(axis=0, out=sums[run][::step])
        else:
            sums[run] = values[run][::step].cumsum(axis=0)[::step]
    return sums


def _scaled(matrix: sparse.csr_array, factors: Floats) -> sparse.csr_array:
    """Return a sparse matrix with each column multiplied by its factor."""
    data = matrix.data * factors[matrix.indices]
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


@dataclass(frozen=True, eq=False)
class RiskSets:
    """The distinct event ``times`` of each of their ``strata`` in turn, the latest first.

    A row is at risk at the times from position ``first`` up to but not including ``last``. If it
    is one of the ``events``, its own time is the first.
    """

    times: Floats
    strata: Ints
    first: Ints
    last: Ints
    events: Ints

    @classmethod
    def of(cls, start: Floats | None, stop: Floats, is_event: Bools, strata: Ints) -> "RiskSets":
        """Arrange rows that are at risk after ``start``, up to and including ``stop``."""
        ends = stop if start is None else np.concatenate((stop, start))
        values, ranks = np.unique(-ends, return_inverse=True)
        base = strata.astype(np.int64) * (len(values) + 1)
        keys = base + ranks[: len(stop)]
        order = np.argsort(keys)
        distinct = keys[order[is_event[order]]]
        distinct = distinct[np.diff(distinct, prepend=-1) > 0]
        leaving = base + (len(values) if start is None else ranks[len(stop) :])
        stratum, rank = np.divmod(distinct, len(values) + 1)
        first, last = np.empty_like(order), distinct.searchsorted(leaving)
        first[order] = distinct.searchsorted(keys[order])  # in order, to stay in the cache
        return cls(-values[rank], stratum, first, last, np.flatnonzero(is_event))

    @cached_property
    def _changes(self) -> sparse.csc_array:
        """Times x rows: 1 where a row joins the running sum, and -1 where it leaves."""
        joins = np.flatnonzero(self.first < self.last)
        following = np.append(self.strata, -1)
        leaves = joins[following[self.last[joins]] == self.strata[self.first[joins]]]
        signs = np.repeat([1.0, -1.0], [len(joins), len(leaves)])
        places = np.append(self.first[joins], self.last[leaves]), np.append(joins, leaves)
        return sparse.csc_array((signs, places), (len(self.times), len(self.first)))

    @cached_property
    def _changes_by_row(self) -> sparse.csr_array:
        return self._changes.T

    @cached_property
    def _changes_by_time(self) -> sparse.csr_array:
        return self._changes.tocsr()

    @cached_property
    def event_times(self) -> Ints:
        """The position of each event's time."""
        return self.first[self.events]

    @cached_property
    def _ties(self) -> sparse.csr_array:
        places = self.event_times, self.events
        return sparse.csr_array((np.ones(len(self.events)), places), self._changes.shape)

    @cached_property
    def fractions(self) -> Floats:
        """0, 1/d, ..., (d - 1)/d for each set of d tied events, as Efron's rule has them."""
        order, counts = np.argsort(self.event_times, kind="stable"), np.bincount(self.event_times)
        places = np.empty(len(order))
        places[order] = np.arange(len(order)) - (counts.cumsum() - counts).repeat(counts)
        return np.asarray(places / counts[self.event_times])

    @cached_property
    def _runs(self) -> Runs:
        return _runs_of(self.strata)

    def accumulated(self, values: Floats, in_time: bool = True) -> Floats:
        """Return running sums within each stratum: up to each time, or else from it onwards."""
        return _running(values, self._runs, -1 if in_time else 1)

    def in_blocks(self, risks: Floats, columns: Stacked) -> Iterator[tuple[slice, Floats]]:
        """Yield some times, and the sums of ``risks`` times ``columns`` over those then at risk."""
        changes, carried = self._changes_by_time, np.zeros(columns.width)
        for times in row_blocks(len(self.times), columns.width, _ENTRIES):
            steps = columns.gathered(_scaled(take_rows(changes, times), risks))
            if self.strata[times.start] == self.strata[times.start - 1]:
                steps[0] += carried
            sums = _running(steps, _runs_of(self.strata[times]), 1)
            carried = sums[-1].copy()
            yield times, sums

    def tied_at(self, times: Ints, risks: Floats, columns: Stacked) -> Floats:
        """Sum ``risks`` times ``columns`` over the rows that have their event at some ``times``."""
        return columns.gathered(_scaled(self._ties[times], risks))

    def at_risk(self, values: Floats) -> Floats:
        """Sum the values of the rows at risk, at each time."""
        return self.accumulated(self._changes @ values, in_time=False)

    def tied(self, values: Floats) -> Floats:
        """Sum the values of the rows that have their event, at each time."""
        return np.asarray(self._ties @ values)

    def while_at_risk(self, values: Floats) -> Floats:
        """Sum the values of the times at which it is at risk, for each row."""
        return np.asarray(self._changes_by_row @ self.accumulated(values))

    def concordance(self, scores: Floats, weights: Floats) -> float:
        """Return the share of pairs in which the row with the earlier event has the higher score.

        Tied scores count half, and tied events not at all. The rows join and leave a running set,
        and each event asks how much of that has a lower score.
        """
        ranks = np.unique(scores, return_inverse=True)[1]
        used, events = np.flatnonzero(self.first < self.last), self.events
        joining = 4 * self.first + 1
        joining[events] += 2
        order = np.argsort(
            np.concatenate((joining[used], 4 * self.last[used], 4 * self.event_times + 2))
        )
        ranks = ranks.astype(np.int32)[np.concatenate((used, used, events))[order]]
        present = np.concatenate((weights[used], -weights[used], np.zeros(len(events))))[order]
        asking = np.concatenate((np.zeros(2 * len(used)), weights[events]))[order]
        pairs = float(asking @ present.cumsum())
        digits = int(ranks.max()).bit_length()
        return _below(ranks, present, asking, digits) / pairs if pairs > 0 else np.nan


def _below(ranks: Ints, present: Floats, asking: Floats, digits: int) -> float:
    """Sum each ``asking`` times the earlier ``present`` of a lower rank, and half that of its own.

    The entries are split by one binary digit of the rank at a time. What is present of each rank
    adds up to zero, so the running sums of the groups that this leaves need no restart.
    """
    if not digits or not len(ranks):
        return float(asking @ present.cumsum()) / 2
    is_high = (ranks & 2 ** (digits - 1)) > 0
    low, high = np.flatnonzero(~is_high), np.flatnonzero(is_high)
    running = np.append(0.0, present.take(low).cumsum())
    total = float(asking.take(high) @ running.take(high - np.arange(len(high))))
    # Long halves go on separately, so that they come to fit in the cache.
    for part in (low, high) if len(ranks) > 2 * CACHED_ROWS else [np.concatenate((low, high))]:
        total += _below(ranks.take(part), present.take(part), asking.take(part), digits - 1)
    return total
