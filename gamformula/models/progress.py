"""Run tasks here or on an executor, with a progress bar if that takes long."""

import importlib.util
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any, TypeVar

from gamformula.models.options import check_choice
from gamformula.report.extras import import_extra

Result = TypeVar("Result")

# Seconds before a bar that nobody asked for appears.
PATIENCE = 1.0


def run(
    tasks: Sequence[Callable[[], Result]], executor: Executor | None
) -> Generator[Result, None, None]:
    """Yield the result of each task in order. Closing this cancels those not yet started."""
    if executor is None:
        yield from (task() for task in tasks)
        return
    futures = deque(executor.submit(task) for task in tasks)
    try:
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


@contextmanager
def progress_bar(
    progress: bool | None, total: int | None, unit: str = " fits"
) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished fits, of ``total`` if that is known.

    With ``progress=None``, a bar appears once the run has proved long, if tqdm is installed and
    somebody may be watching. A short run does not even import tqdm.
    """
    check_choice("progress", progress, (None, True, False))
    start, done = time.monotonic(), 0
    bar: Any = None
    undecided = progress is None

    def new_bar() -> Any:
        tqdm = import_extra("tqdm.auto", "progress").tqdm
        return tqdm(total=total, initial=done, unit=unit, leave=False)

    def advance(fits: int) -> None:
        nonlocal bar, done, undecided
        done += fits
        if bar is not None:
            bar.update(fits)
        elif undecided and time.monotonic() - start >= PATIENCE:
            undecided = False
            bar = new_bar() if _is_watched() and importlib.util.find_spec("tqdm") else None

    bar = new_bar() if progress else None
    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
