"""Robust and clustered errors of a condensed regression, whose scores take a pass over the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.engine.additive.gram import DenseBlock, multiplied_out
from gamformula.formula.data.frame import Frame
from gamformula.inference.sandwich import (
    Clustered,
    Even,
    Robust,
    Sandwich,
    by_cluster,
    left_out_of_sums,
    without_nested,
)
from gamformula.inference.scores import Scores
from gamformula.models.additive.partitioned.condensing import Condensed
from gamformula.models.additive.partitioned.lifting import Lifted
from gamformula.models.additive.partitioned.reading import Reading, blocks_of
from gamformula.numerics.arrays import Floats, Ints

# The sums of each cluster travel if they are no more numbers than this. Otherwise the rows do.
_MOST_SUMS = 10_000_000
_BLOCK_ROWS = 20_000
_CLUSTER = "(cluster)"


def by_passes(sandwich: Sandwich | None, source: Condensed) -> Sandwich | None:
    """Return a sandwich that was made for the kept rows, for a regression on condensed ones."""
    if isinstance(sandwich, Clustered):
        return _Clustered(sandwich.clusterings, sandwich.type, source)
    if isinstance(sandwich, Even):
        return _Even(sandwich.weights, source)
    return _Robust(sandwich.type, source) if isinstance(sandwich, Robust) else None


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Some ``Scores`` without their rows, and the way to have them on any."""

    bare: Scores
    lifted: Lifted
    level_sums: Floats | None

    @classmethod
    def of(cls, scores: Scores, source: Condensed) -> "_Scorer":
        data, none = scores.data, np.zeros(0)
        columns = multiplied_out(data.blocks, slice(0, len(data.weights)))
        lifted = Lifted.of(source, np.column_stack((columns, scores.residuals)), data.levels)
        empty = replace(data, blocks=(), weights=none, levels=None, groups=())
        sums = None if data.levels is None else scores.level_sums
        return cls(replace(scores, data=empty, residuals=none), lifted, sums)

    def on(self, frame: Frame) -> Scores:
        columns, levels, weights = self.lifted.on(frame)
        blocks = [DenseBlock.of(columns[:, :-1])]
        data = replace(self.bare.data, blocks=blocks, weights=weights, levels=levels)
        scores = replace(self.bare, data=data, residuals=columns[:, -1])
        vars(scores)["level_sums"] = self.level_sums  # which are sums over all the rows
        return scores

    def squares(self, sandwich: Robust, frame: Frame) -> Floats:
        return sandwich.squares(self.on(frame))

    def even_squares(self, frame: Frame) -> tuple[Floats, Floats]:
        return Even(frame.weights).squares(self.on(frame))

    def cluster_squares(
        self, type: str, nested: list[Ints], cells: "_Cells", frame: Frame
    ) -> tuple[Floats, Floats, int]:
        """Return ``Clustered.squares`` for rows that hold whole clusters."""
        codes = np.unique(cells.codes(frame), return_inverse=True)[1]
        return Clustered((codes,), type).squares(self.on(frame), (0,), nested)

    def cluster_sums(self, type: str, nested: list[Ints], cells: "_Cells", frame: Frame) -> Any:
        """Return each cluster's number of rows, its E'We and, for the jackknife, its E'WZ."""
        codes, count = cells.codes(frame), len(self.bare.inverse)
        sums = np.zeros((cells.count, count, 1 + count * (type == "CR3")))
        for own, left, right, residuals in by_cluster(self.on(frame), codes, nested):
            sums[own, :, :1] = right.mT @ residuals
            if type == "CR3":
                sums[own, :, 1:] = right.mT @ left
        return np.bincount(codes, minlength=cells.count), sums


@dataclass(frozen=True, eq=False)
class _Cells:
    """The combinations of some clusterings, by their labels and numbers of levels."""

    sizes: dict[str, int]

    @property
    def count(self) -> int:
        return int(np.prod(list(self.sizes.values())))

    def codes(self, frame: Frame) -> Ints:
        return np.ravel_multi_index(tuple(map(frame.codes, self.sizes)), tuple(self.sizes.values()))

    def marked(self, reading: Reading, part: pd.DataFrame, number: int) -> pd.DataFrame:
        """Return the rows of a partition that are used, with their cells."""
        if (frame := reading.frame(part)) is None:
            return part.iloc[:0].assign(**{_CLUSTER: 0})
        return part.iloc[frame.kept].assign(**{_CLUSTER: self.codes(frame)})

    def split(self, frame: Frame) -> Iterator[Frame]:
        """Split rows into blocks of whole cells."""
        order = (codes := self.codes(frame)).argsort(kind="stable")
        starts = np.unique(codes[order].searchsorted(codes[order[::_BLOCK_ROWS]]))
        return map(frame.take, np.split(order, starts[1:]))


_blocks = partial(blocks_of, rows=_BLOCK_ROWS)


@dataclass(frozen=True, eq=False)
class _Robust(Robust):
    source: Condensed

    def squares(self, scores: Scores) -> Floats:
        work = partial(_Scorer.of(scores, self.source).squares, Robust(self.type))
        return self.source.study.rows.total(work, _blocks)


@dataclass(frozen=True, eq=False)
class _Even(Even):
    source: Condensed

    def squares(self, scores: Scores) -> tuple[Floats, Floats]:
        return self.source.study.rows.total(_Scorer.of(scores, self.source).even_squares, _blocks)


@dataclass(frozen=True, eq=False)
class _Clustered(Clustered):
    """Its ``clusterings`` are those of the kept rows, which have every cluster."""

    source: Condensed

    def squares(
        self, scores: Scores, ways: tuple[int, ...], nested: list[Ints]
    ) -> tuple[Floats, Floats, int]:
        rows, scorer = self.source.study.partitioned, _Scorer.of(scores, self.source)
        variables = [rows.reading.clusters[at] for at in ways]
        cells = _Cells({each.label: len(each.levels) for each in variables})
        if cells.count * len(scores.inverse) ** (1 + (self.type == "CR3")) > _MOST_SUMS:
            whole = rows.partitions.gathered(partial(cells.marked, rows.reading), _CLUSTER)
            work = partial(scorer.cluster_squares, self.type, nested, cells)
            return replace(rows, partitions=whole).total(work, cells.split)
        sizes, own = rows.total(partial(scorer.cluster_sums, self.type, nested, cells))
        own = own[sizes > 0]
        if self.type == "CR3":
            sums = left_out_of_sums(own[:, :, 1:], own[:, :, :1], scores.inverse)
        else:
            sums = without_nested(own[:, :, 0], scores, nested)
        return sums.T @ sums, sums.sum(axis=0), len(sums)
