"""Read each partition as the whole table would be read, and add up what blocks of its rows give."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeVar

import pandas as pd

from gamformula.engine.additive.gram import Gram
from gamformula.errors import DataError, collect_warnings
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import Reader, assemble
from gamformula.formula.rows import Selection
from gamformula.formula.syntax.dependence import read_dependence
from gamformula.formula.training import Learner, Request
from gamformula.inference.effects import Quantity
from gamformula.models.additive.partitioned.partitions import Partitions
from gamformula.numerics.arrays import row_blocks
from gamformula.numerics.sketch import Sketch

Result = TypeVar("Result")

#: Weights and subsets that were given as Dask columns travel in the table under these names.
BESIDE = {"weights": "(weights)", "subset": "(subset)"}
BLOCK_ROWS = 60_000


@dataclass(frozen=True, eq=False)
class Rule:
    """The arguments of ``gam`` that choose the rows, with the caller's variables looked up."""

    formula: str
    requests: tuple[Request, ...]
    weights: str | None
    subset: str | None
    missing: str
    errors: str | None
    functions: Functions
    variables: dict[str, Any]

    def select(self, part: pd.DataFrame) -> tuple[Learner, Selection]:
        """Choose among the rows of a partition that has some."""
        beside = [name for name in BESIDE.values() if name in part]
        weights = part.get(BESIDE["weights"], self.weights)
        subset = part.get(BESIDE["subset"], self.subset)
        table = part.drop(columns=beside) if beside else part
        learner = Learner(self.formula, table, self.functions, self.variables)
        learner.caller.visible = self.variables
        errors = read_dependence(self.errors)
        return learner, learner.select(
            self.requests, weights, subset, self.missing, errors, is_part=True
        )


@dataclass(frozen=True, eq=False)
class Reading:
    """How to read the training rows of any partition.

    Beside the reader's variables, a frame has the ``clusters`` and any ``further`` as columns.
    """

    rule: Rule
    reader: Reader
    clusters: tuple[Variable, ...]
    further: tuple[Variable, ...] = ()

    def frame(self, part: pd.DataFrame) -> Frame | None:
        """Return the rows of a partition that the fit uses, if there are any."""
        if not len(part):
            return None
        learner, selection = self.rule.select(part)
        if not selection.size:
            return None
        source, rows, reader = learner.source, learner.rows, self.reader
        variables = reader.variables + self.clusters + self.further
        columns = {each.label: each.evaluate(source, rows) for each in variables}
        offsets = [each.evaluate(source, rows) for each in reader.offsets]
        left = [each.evaluate(source, rows) for each in (reader.response, reader.failures) if each]
        return assemble(source, rows, columns, offsets, left, selection.kept_weights(True))


@dataclass(frozen=True, eq=False)
class Rows:
    """The ``count`` training rows of a table."""

    partitions: Partitions
    reading: Reading
    count: int

    def total(
        self,
        work: Callable[[Frame], Result],
        split: Callable[[Frame], Iterator[Frame]] | None = None,
    ) -> Result:
        """Make one pass, and return the sum of ``work`` over the blocks of each partition."""
        each = partial(_total, self.reading, work, split or blocks_of)
        count, result = self.partitions.reduce(each, added)
        if count != self.count:
            raise DataError(
                f"The table gave {self.count:,} rows to fit at first, and now gives {count:,}. It "
                "must not change, so write it to Parquet or call persist()."
            )
        return result  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Held:
    """Training rows that are all in one ``frame``."""

    frame: Frame

    @property
    def count(self) -> int:
        """The number of rows."""
        return self.frame.size

    def total(
        self,
        work: Callable[[Frame], Result],
        split: Callable[[Frame], Iterator[Frame]] | None = None,
    ) -> Result:
        """Return the sum of ``work`` over the blocks."""
        with collect_warnings():
            return reduce(_add, map(work, (split or blocks_of)(self.frame)))


def blocks_of(frame: Frame, rows: int = BLOCK_ROWS) -> Iterator[Frame]:
    """Split rows into blocks of bounded memory."""
    return map(frame.take, row_blocks(frame.size, 1, rows))


def _total(
    reading: Reading,
    work: Callable[[Frame], Any],
    split: Callable[[Frame], Iterator[Frame]],
    part: pd.DataFrame,
    number: int,
) -> tuple[int, Any]:
    frame = reading.frame(part)
    return (0, None) if frame is None else (frame.size, reduce(_add, map(work, split(frame))))


def added(results: Sequence[Any]) -> Any:
    """Add up numbers, arrays, sketches and cross-products, in any tuples and dicts."""
    return reduce(_add, results)


def _add(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {key: _add(first.get(key), second.get(key)) for key in first | second}
    if isinstance(first, tuple):
        return tuple(map(_add, first, second))
    if isinstance(first, Quantity):
        return (first + second).collected()
    if isinstance(first, Sketch):
        return Sketch.merged((first, second))
    if isinstance(first, Gram):
        sums = first.matrix + second.matrix, first.cross + second.cross
        return replace(first, matrix=sums[0], cross=sums[1], totals=first.totals + second.totals)
    return first + second
