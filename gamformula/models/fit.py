"""What every fit but a GAM starts from: its training rows, and the reader of new ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gamformula.formula.data.frame import Frame
from gamformula.formula.reader import Reader
from gamformula.models.schema import SCHEMA
from gamformula.models.threads import OnOneThread
from gamformula.numerics.arrays import Floats
from gamformula.saving import files
from gamformula.saving.container import FilePath


@dataclass(frozen=True, eq=False, repr=False)
class FormulaFit(OnOneThread):
    """A fit that keeps the rows it was given. Its fields are plain data, and are what is saved."""

    _reader: Reader
    _frame: Frame

    @property
    def formula(self) -> str:
        """The formula as typed."""
        return self._reader.formula

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._frame.size

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.formula}: {self.nobs} rows>"

    def save(self, path: FilePath) -> None:
        """Write the fit, with the rows that it used, to a file that ``load`` reads.

        The file appears whole or not at all.
        """
        files.write(path, self, SCHEMA)

    def _rows(self, newdata: Any) -> Frame:
        """Read the complete rows of new data; or return the rows used."""
        return self._frame if newdata is None else self._reader.read(newdata)

    def _at_rows(
        self, newdata: Any, evaluate: Callable[[Frame], Floats]
    ) -> tuple[Floats, pd.Index[Any]]:
        """Evaluate on all rows of new data, with NaN for incomplete ones; or on the rows used."""
        if newdata is None:
            return evaluate(self._frame), self._frame.index
        frame = self._reader.read(newdata, copy=False)
        return frame.spread(evaluate(frame)), frame.full_index
