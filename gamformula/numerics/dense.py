"""A basis in which every function reaches every row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.basis import Basis, sparse_rows


@dataclass(frozen=True)
class DenseBasis(Basis):
    """A basis whose ``rows`` are each full or empty, so that their products are dense ones."""

    @classmethod
    def of(cls, values: Floats, mapping: Floats | None = None) -> "DenseBasis":
        """Wrap an n x k matrix."""
        size = values.shape[1]
        columns = np.tile(np.arange(size, dtype=np.int32), len(values))
        return cls(sparse_rows(columns, values, size), np.eye(size) if mapping is None else mapping)

    @cached_property
    def _values(self) -> Floats:
        return self.rows.data.reshape(-1, self.rows.shape[1])

    @property
    def _is_full(self) -> bool:
        return bool(len(self._values) == self.rows.shape[0])

    def _on_filled(self, values: Floats) -> Floats:
        return values if self._is_full else values[np.diff(self.rows.indptr) > 0]

    def times(self, local: Floats, out: Floats | None = None) -> Floats:
        return self._values @ local if self._is_full else super().times(local)

    def sums(self, values: Floats) -> Floats:
        return self._values.T @ self._on_filled(values)

    def gram(self, weights: Floats) -> Floats:
        roots, size = np.sqrt(self._on_filled(weights)), self.rows.shape[1]
        gram = np.zeros((size, size))
        for block in row_blocks(len(roots), size):
            weighted = self._values[block] * roots[block, None]
            gram += weighted.T @ weighted
        return gram
