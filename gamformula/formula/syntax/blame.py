"""Errors that show the formula with carets under the part at fault, and suggest a near match."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import TracebackType

from gamformula.errors import DataError, FormulaError

_SHOWN_WIDTH = 90
_UNDERLINED = re.compile(r"\n +\^+$")


def underline(text: str, start: int, end: int) -> str:
    """Return two lines to end a message with: the text, and carets from ``start`` to ``end``."""
    first = max(0, min(start - _SHOWN_WIDTH // 3, len(text) - _SHOWN_WIDTH))
    last = first + _SHOWN_WIDTH
    before, after = "..." * (first > 0), "..." * (last < len(text))
    shown = "".join(letter if letter.isprintable() else " " for letter in text[first:last])
    carets = " " * (len(before) + start - first) + "^" * max(1, min(end, last) - start)
    return f"\n    {before}{shown}{after}\n    {carets}"


@dataclass
class Blame:
    """A context that underlines part of ``text`` in any of our errors that has no carets yet.

    The message is made to start with ``label`` if it does not name it already.
    """

    text: str
    start: int
    end: int
    label: str = ""

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, DataError | FormulaError) and not _UNDERLINED.search(str(error)):
            named = re.search(rf"(?<!\w){re.escape(self.label)}(?!\w)", str(error))
            prefix = f"In {self.label}: " if self.label and not named else ""
            error.args = (f"{prefix}{error}{underline(self.text, self.start, self.end)}",)


def listing(items: Sequence[object], most: int = 8) -> str:
    """Quote the first few items."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(repr(item) for item in items[:most]) + more


def count_rows(count: int) -> str:
    """Write "1 row" or "2 rows"."""
    return f"{count:,} row{'' if count == 1 else 's'}"


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" if a choice is close to ``name``, else nothing."""
    folded = {choice.strip().casefold()[:100]: choice for choice in choices}
    near = difflib.get_close_matches(name.strip().casefold()[:100], folded, n=1, cutoff=0.7)
    return f" Did you mean {folded[near[0]]!r}?" if near else ""
