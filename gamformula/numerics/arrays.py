"""Array types, and the split of many rows into blocks of bounded memory."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

CACHED_ROWS = 14_000


def constant(value: float, size: int) -> Floats:
    """Return a read-only array of one value, which takes no memory and no time to fill."""
    return np.ndarray(size, np.float64, np.float64(value).tobytes(), strides=(0,))


def row_blocks(rows: int, width: int, entries: int = 200_000) -> Iterator[slice]:
    """Split ``rows`` into slices such that a block ``width`` wide has about ``entries`` entries."""
    step = max(1, entries // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def blocks_within(span: slice, width: int, entries: int) -> Iterator[tuple[slice, slice]]:
    """Split a ``span`` as ``row_blocks`` does. Yield each block within it, and among all rows."""
    for own in row_blocks(span.stop - span.start, width, entries):
        yield own, slice(span.start + own.start, span.start + own.stop)


def in_blocks(function: Callable[..., Floats], *columns: Floats) -> Floats:
    """Apply a function of each row to blocks of rows, so that its temporaries stay in the cache."""
    if len(columns[0]) <= CACHED_ROWS:
        return function(*columns)
    result = np.empty(columns[0].shape)
    for block in row_blocks(len(result), 1, CACHED_ROWS):
        result[block] = function(*(column[block] for column in columns))
    return result


def consecutive(widths: Sequence[int]) -> tuple[slice, ...]:
    """Return slices of these widths, one after another."""
    ends = itertools.accumulate(widths)
    return tuple(slice(end - width, end) for end, width in zip(ends, widths, strict=True))
