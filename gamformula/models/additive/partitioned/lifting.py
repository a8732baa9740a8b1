"""Columns that were worked out on condensed rows, on the rows of the table."""

from dataclasses import dataclass

from scipy import sparse

from gamformula.engine.additive.profiling import Stack
from gamformula.formula.data.frame import Frame
from gamformula.models.additive.partitioned.condensing import Condensed, Working
from gamformula.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Lifted:
    """The ``coefficients`` that make some columns of the blocks of a ``working`` regression.

    ``levels`` makes further columns, which stay sparse, of the absorbed random effects.
    """

    working: Working
    coefficients: Floats
    levels: sparse.csr_array | None = None

    @classmethod
    def of(
        cls, source: Condensed, columns: Floats, levels: sparse.csr_array | None = None
    ) -> "Lifted":
        """Take columns on the rows of a ``source``."""
        own = None if levels is None else source.root.lifted_levels(levels)
        return cls(source.working, source.root.lifted(columns), own)

    def on(self, frame: Frame) -> tuple[Floats, sparse.csr_array | None, Floats]:
        """Return the columns and the further ones on some rows, and the working weights."""
        blocks, weights = self.working.blocks(frame)
        columns = Stack(list(blocks.values()), frame.size).dot(self.coefficients)
        if self.levels is None or (key := self.working.catalogue.absorbed) is None:
            return columns, None, weights
        return columns, sparse.csr_array(blocks[key] @ self.levels), weights  # type: ignore[operator]
