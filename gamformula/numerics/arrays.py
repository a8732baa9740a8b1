"""Array types, and the split of many rows into blocks of bounded memory."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]


def constant(value: float, size: int) -> Floats:
    """Return a read-only array of one value, which takes no memory and no time to fill."""
    return np.ndarray(size, np.float64, np.float64(value).tobytes(), strides=(0,))


def row_blocks(rows: int, width: int, entries: int = 200_000) -> Iterator[slice]:
    """Split ``rows`` into slices such that a block ``width`` wide has about ``entries`` entries."""
    step = max(1, entries // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
