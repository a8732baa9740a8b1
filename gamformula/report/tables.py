"""Tables of results, and reports made of paragraphs and tables."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gamformula.report import formats, markup
from gamformula.report.markup import Cells, Sheet

P_VALUE = "p_value"
_P_NAMES = ("Pr(", "P(", P_VALUE)


class Report(ABC):
    """A result that prints, shows in notebooks and exports. Subclasses supply ``blocks``.

    A subclass that is a dataclass passes ``repr=False``, to keep the repr given here.
    """

    @abstractmethod
    def blocks(self) -> Sequence["str | Table"]:
        """Return the paragraphs and tables in order. Empty ones are left out when written."""

    def __repr__(self) -> str:
        return self._write(markup.as_text)

    def to_html(self) -> str:
        """Return the result as a fragment of HTML."""
        return self._write(markup.as_html)

    def to_markdown(self) -> str:
        """Return the result as Markdown with pipe tables."""
        return self._write(markup.as_markdown)

    def to_latex(self) -> str:
        """Return the result as a fragment of LaTeX that needs no package."""
        return self._write(markup.as_latex)

    def _repr_html_(self) -> str:
        return self.to_html()

    def _write(self, writer: Callable[[str | Sheet], str]) -> str:
        return "\n\n".join(
            writer(block if isinstance(block, str) else block.sheet())
            for block in self.blocks()
            if (block if isinstance(block, str) else not block.frame.empty)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Table(Report):
    """A DataFrame that prints with R's number formats.

    Columns named ``Pr(...)``, ``P(...)`` or ``p_value`` hold p-values, and the one before them
    their statistic.
    NaN is blank, or ``NA`` in a row whose ``Estimate`` is NaN. A numeric column has common
    decimals; the cells of an object column, such as numbers in different units, each have their
    own.

    Parameters
    ----------
    frame : DataFrame
        The unrounded values. Its index, of one or more levels, names the rows.
    title : str
    stars : str, optional
        The column of p-values that the significance stars follow.
    unreliable : tuple
        Labels of the rows that get ``!`` in place of stars.
    notes : tuple of str
        Footnotes.
    shared : tuple of str
        Columns in the same units, which get the same decimals.
    index : bool
        Whether to show the row names.
    digits : int, optional
        Significant digits. As in R, the default is 5 in an analysis of variance and else 4.

    Examples
    --------
    >>> values = {"Estimate": [35.846, -0.023118], "Pr(>|t|)": [1e-20, 0.2]}
    >>> Table(pd.DataFrame(values, ["(Intercept)", "hp"]), "Coefficients:")
    Coefficients:
                 Estimate  Pr(>|t|)
    (Intercept)  35.84600   < 2e-16
    hp           -0.02312       0.2
    """

    frame: pd.DataFrame
    title: str = ""
    stars: str | None = None
    unreliable: tuple[Any, ...] = ()
    notes: tuple[str, ...] = ()
    shared: tuple[str, ...] = ("Estimate", "Std. Error")
    index: bool = True
    digits: int | None = None

    def blocks(self) -> Sequence["str | Table"]:
        return ("\n".join(self.notes),) if self.frame.empty else (self,)

    def sheet(self) -> Sheet:
        """Write out every cell, mark and footnote."""
        names = self.frame.columns.tolist()
        values = self.frame.to_numpy(dtype=object).T.tolist()
        labels = _label_cells(self.frame.index) if self.index else []
        columns = labels + self._value_cells(names, values)
        marks = self._marks(values[names.index(self.stars)] if self.stars else None)
        notes = []
        if any(marks):
            columns.append(Cells(["", *marks], numeric=False))
        if set(marks) - {"", "!"}:
            notes += [formats.STAR_LEGEND]
        if "!" in marks:
            notes += ["'!' marks a row whose standard error and test are unreliable."]
        return Sheet(self.title, columns, len(labels), [*notes, *self.notes])

    def _marks(self, p_values: list[float] | None) -> list[str]:
        return [
            "!" if label in self.unreliable else formats.stars(p_values[row]) if p_values else ""
            for row, label in enumerate(self.frame.index.tolist())
        ]

    def _value_cells(self, names: list[Any], values: list[list[Any]]) -> list[Cells]:
        tests = [j for j, name in enumerate(names) if str(name).startswith(_P_NAMES)]
        anova = bool(tests) and "Estimate" not in names
        digits = self.digits or (5 if anova else 4)
        shared = [j for j, name in enumerate(names) if name in self.shared]
        joint = formats.format_numbers([value for j in shared for value in values[j]], digits)
        estimates = values[names.index("Estimate")] if "Estimate" in names else []
        aliased = [row for row, estimate in enumerate(estimates) if math.isnan(estimate)]
        columns = []
        for j, (column, dtype) in enumerate(zip(values, self.frame.dtypes.tolist(), strict=True)):
            if j in shared:
                texts, joint = joint[: len(column)], joint[len(column) :]
            elif dtype.kind != "f" or not all(isinstance(value, float) for value in column):
                texts = [formats.format_value(value, digits) for value in column]
            elif j in tests:
                texts = formats.format_p_values(column, digits - 1)
            elif j + 1 in tests:
                texts = formats.format_numbers([round(v, digits - 1) for v in column], digits)
            else:
                kept = formats.round_to_largest(column, digits if anova else digits + 3)
                texts = formats.format_numbers(kept, digits)
            for row in aliased:
                texts[row] = texts[row] or "NA"
            numeric = not any(isinstance(value, str) for value in column)
            columns.append(Cells([formats.format_value(names[j]), *texts], numeric))
        return columns


def _label_cells(index: pd.Index) -> list[Cells]:
    """Write each level of the index. Outer levels name only the first row of each run."""
    rows = index.tolist() if index.nlevels > 1 else [(label,) for label in index.tolist()]
    columns = []
    for level, name in enumerate(index.names):
        inner, texts = level == index.nlevels - 1, [formats.format_value(name)]
        for row, above in zip(rows, [(), *rows], strict=False):
            repeats = not inner and row[: level + 1] == above[: level + 1]
            texts.append("" if repeats else formats.format_value(row[level]))
        columns.append(Cells(texts, numeric=False))
    return columns
