"""Lay out cells of text as plain text, HTML, Markdown or LaTeX, each label as it was typed."""

import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from operator import add
from typing import NamedTuple

from gamformula.report import latex

WIDTH = 100
_GAP = 2
_NARROWEST_WRAP = 24
# A tabular cannot break across pages, so one of more rows is set in parts, two to a page.
_MOST_UNBROKEN_ROWS, _ROWS_PER_PART = 30, 20


class Cells(NamedTuple):
    """One column of a table as text, heading first."""

    texts: list[str]
    numeric: bool

    @property
    def width(self) -> int:
        return max(map(len, self.texts))


class Sheet(NamedTuple):
    """A table whose numbers have been written out. Its first ``labels`` columns name the rows."""

    title: str
    columns: list[Cells]
    labels: int
    notes: list[str]


def as_text(block: str | Sheet) -> str:
    """Write a paragraph or table within ``WIDTH`` columns."""
    if isinstance(block, str):
        return "\n".join(
            line if len(line) <= WIDTH else textwrap.fill(line, WIDTH, subsequent_indent="    ")
            for line in block.splitlines()
        )
    notes = ["---", *block.notes] if block.notes else []
    parts = [as_text(block.title), *map(_text_table, _fit_width(block)), *map(as_text, notes)]
    return "\n".join(filter(None, parts))


def _fit_width(sheet: Sheet) -> Iterator[list[Cells]]:
    """Wrap long text; then put the columns that still do not fit in further tables below."""
    columns = sheet.columns
    if _total_width(columns) <= WIDTH:
        yield columns
        return
    limit = next(
        (n for n in range(WIDTH, _NARROWEST_WRAP, -1) if _total_width(columns, n) <= WIDTH),
        _NARROWEST_WRAP,
    )
    columns = [Cells([_wrap(text, limit) for text in c.texts], c.numeric) for c in columns]
    labels = part = columns[: sheet.labels]
    for column in columns[sheet.labels :]:
        if _total_width([*part, column], limit) > WIDTH:
            yield part
            part = labels
        part = [*part, column]
    yield part


def _total_width(columns: Sequence[Cells], limit: int = WIDTH + 1) -> int:
    return sum(min(column.width, limit) + _GAP for column in columns) - _GAP


def _wrap(text: str, limit: int) -> str:
    return textwrap.fill(text, limit, break_on_hyphens=False)


def _text_table(columns: Sequence[Cells]) -> str:
    """Line the cells up, over several lines if they are wrapped. tabulate is far slower."""
    cells = [column.texts for column in columns]
    if any("\n" in "".join(texts) for texts in cells):
        rows = (
            zip_longest(*map(str.splitlines, row), fillvalue="") for row in zip(*cells, strict=True)
        )
        cells = list(map(list, zip(*chain.from_iterable(rows), strict=True)))
    padded = [_pad(texts, column.numeric) for texts, column in zip(cells, columns, strict=True)]
    return "\n".join((" " * _GAP).join(row).rstrip() for row in zip(*padded, strict=True))


def _pad(texts: Sequence[str], right: bool) -> list[str]:
    texts = [text.strip() for text in texts]
    widths = list(map(len if "".join(texts).isascii() else _shown_width, texts))
    widest = max(widths)
    gaps = [" " * (widest - width) for width in widths]
    return list(map(add, gaps, texts) if right else map(add, texts, gaps))


def _shown_width(text: str) -> int:
    """Count the cells that text takes in a terminal: two for a CJK sign, none for an accent."""
    spacing = (sign for sign in text if not unicodedata.combining(sign))
    return sum(1 + (unicodedata.east_asian_width(sign) in "WF") for sign in spacing)


def _tabulate(
    rows: Sequence[Sequence[str]], columns: Sequence[Cells], style: str, heading: Sequence[str]
) -> str:
    from tabulate import tabulate

    align = ["right" if column.numeric else "left" for column in columns] if rows else None
    return tabulate(rows, heading, tablefmt=style, disable_numparse=True, colalign=align)


def as_html(block: str | Sheet) -> str:
    """Write a paragraph or table as HTML. The classes stop notebooks from reading ``$`` as TeX."""
    no_math = 'class="tex2jax_ignore mathjax_ignore"'
    if isinstance(block, str):
        return f'<p {no_math} style="white-space: pre-wrap">{html.escape(block)}</p>'
    heading, *rows = (
        "<tr>" + "".join(_html_cell(block, i, j) for j in range(len(block.columns))) + "</tr>"
        for i in range(len(block.columns[0].texts))
    )
    caption = '<caption style="caption-side: top; text-align: left; font-weight: bold">'
    return "\n".join(
        [
            f'<table {no_math} style="margin-bottom: 1em">',
            *([f"{caption}{html.escape(block.title)}</caption>"] if block.title else []),
            f"<thead>{heading}</thead>",
            "<tbody>",
            *rows,
            "</tbody>",
            "</table>",
            *map(as_html, block.notes),
        ]
    )


def _html_cell(sheet: Sheet, row: int, column: int) -> str:
    cells = sheet.columns[column]
    tag = "th" if row == 0 or column < sheet.labels else "td"
    align = "right" if cells.numeric else "left"
    style = f"text-align: {align}; padding: 0.15em 0.5em"
    return f'<{tag} style="{style}">{html.escape(cells.texts[row])}</{tag}>'


_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|$~^&#@]|(?<=-)-")
_MARKDOWN_LIST = re.compile(r"^(\d+(?=[.)] )|(?=[-+=:](?:[ \\=]|$)))")
_MARKDOWN_WORD = re.compile(r"([^\s`|\\]+)")
# GitHub draws :b: as an emoji even if it is escaped, but not in a code span. 10:30:00 has none.
_EMOJI = re.compile(r":(?!\d\d:)[\w+-]+:")


def _markdown_escape(text: str) -> str:
    pieces = _MARKDOWN_WORD.split(text) if _EMOJI.search(text) else [text]
    return "".join(
        f"`{piece}`" if _EMOJI.search(piece) else _MARKDOWN_MARKS.sub(r"\\\g<0>", piece)
        for piece in pieces
    )


def as_markdown(block: str | Sheet) -> str:
    """Write a paragraph or pipe table as Markdown."""
    if isinstance(block, str):
        lines = (_markdown_escape(line.strip()) for line in block.splitlines())
        return "  \n".join(_MARKDOWN_LIST.sub(r"\1\\", line) for line in lines)
    heading, *rows = zip(*(map(_markdown_escape, c.texts) for c in block.columns), strict=True)
    title = block.title and f"**{_markdown_escape(block.title)}**"
    table = _tabulate(rows, block.columns, "pipe", heading)
    return "\n\n".join(filter(None, [title, table, *map(as_markdown, block.notes)]))


def as_latex(block: str | Sheet) -> str:
    """Write a paragraph or ``tabular`` as LaTeX that needs no package."""
    if isinstance(block, str):
        lines = (latex.escape(line.strip()) for line in block.splitlines() if line.strip())
        return "\\medskip\\noindent " + " \\\\\n".join(lines)
    escaped = ([latex.escape(text, c.numeric) for text in c.texts] for c in block.columns)
    heading, *rows = zip(*escaped, strict=True)
    # The starred line break keeps a title on the page of its table.
    title = block.title and f"\\textbf{{{latex.escape(block.title)}}} \\\\*[0.5ex]\n"
    count = 1 if len(rows) <= _MOST_UNBROKEN_ROWS else math.ceil(len(rows) / _ROWS_PER_PART)
    step = math.ceil(len(rows) / count)
    parts = (
        _tabulate(rows[start : start + step], block.columns, "latex_raw", heading)
        for start in range(0, len(rows), step)
    )
    table = f"\\bigskip\\noindent\n{title}" + "\n\n\\smallskip\\noindent\n".join(parts)
    return "\n\n".join([table, *map(as_latex, block.notes)])
