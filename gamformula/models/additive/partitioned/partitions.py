"""Hand work on the partitions of a table to Dask. Only this file imports it."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import pandas as pd

from gamformula.errors import collect_warnings
from gamformula.models.progress import progress_bar
from gamformula.models.threads import on_one_thread

Result = TypeVar("Result")

# How many results one task merges.
_FAN_IN = 4


class Partitions:
    """The columns of a Dask table that have some ``names``.

    Every task is a pure function of a partition, so Dask may repeat any.
    """

    def __init__(self, whole: Any, names: set[str]) -> None:
        self.whole, self.names = whole, names
        self.table = whole[[key for key in whole.columns if str(key) in names]]
        self._advance: Callable[[int], None] | None = None

    @contextmanager
    def watched(self) -> Iterator[Callable[[int], None]]:
        """Count the partitions that are read within the block on one progress bar."""
        if self._advance:
            yield self._advance
            return
        with progress_bar(None, None, " partitions") as self._advance:
            try:
                yield self._advance
            finally:
                self._advance = None

    def reduce(
        self,
        work: Callable[[pd.DataFrame, int], Result],
        merge: Callable[[Sequence[Result]], Result],
    ) -> Result:
        """Make one pass: ``work`` on each partition and its number, and ``merge`` the results."""
        from dask.callbacks import Callback
        from dask.delayed import delayed

        call, task, merger = delayed(_quietly), _shipped(work), _shipped(merge)
        tasks = [call(task, part, at) for at, part in enumerate(self.table.to_delayed())]
        unread = {each.key for each in tasks}
        while len(tasks) > 1:
            tasks = [call(merger, tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]

        def finished(key: Any, *rest: Any) -> None:
            if key in unread:
                unread.remove(key)
                advance(1)

        # A cluster does not call back, and so moves the bar once for the whole pass.
        with self.watched() as advance, Callback(posttask=finished):  # type: ignore[no-untyped-call]
            result: Result = tasks[0].compute()
            advance(len(unread))
        return result

    def map(self, work: Callable[[pd.DataFrame, int], Any], like: Any) -> Any:
        """Return the lazy result of ``work`` on each partition, with the columns of ``like``."""
        return self.table.map_partitions(_numbered, _shipped(work), meta=like.iloc[:0])

    def gathered(self, work: Callable[[pd.DataFrame, int], Any], key: str) -> "Partitions":
        """Add the integer column ``key`` by ``work``, and bring together rows that share it."""
        marked = self.map(work, self.table._meta.assign(**{key: 0}))
        return Partitions(marked.shuffle(key), self.names)


def _shipped(function: Callable[..., Any]) -> Any:
    """Return a function as one entry of a graph, so that a worker gets it only once."""
    from dask.delayed import delayed

    return delayed(function, name=f"gamformula-{uuid.uuid4().hex}", traverse=False)


@on_one_thread
def _quietly(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function without its warnings, which the rows that a fit keeps give once."""
    with collect_warnings():
        return function(*arguments)


@on_one_thread
def _numbered(part: pd.DataFrame, work: Callable[..., Any], partition_info: Any = None) -> Any:
    return work(part, partition_info["number"])
