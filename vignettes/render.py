"""Run the Python blocks of Markdown pages, and rewrite their output and figures.

    python vignettes/render.py [PAGE.md ...]        (by default, every vignette)

A ``text`` block straight after a ``python`` block records what it prints. Links to ``figures/``
before the next ``python`` block name the figures that it draws, in order. A warning is an error,
unless the recorded output already names its category. To add any of these to a page, write an
empty ``text`` block, a link or the category's name, and run this script.
"""

import contextlib
import io
import re
import sys
import tempfile
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import gamformula as gf

BLOCK = re.compile(
    r"^(?P<source>```python\n(?P<code>.*?)^```\n)(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
FIGURE = re.compile(r"!\[[^]]*\]\(([^)]*figures/[^)]+\.png)\)")


def run_page(page: Path, keep: Callable[[Figure, Path], None]) -> str:
    """Return the page with fresh output, and pass each linked figure and its path to ``keep``."""
    page = page.resolve()
    text = page.read_text(encoding="utf-8")
    names: dict[str, object] = {"__name__": "__main__"}

    def run(block: re.Match[str]) -> str:
        # Leading newlines make a traceback give the line of the page.
        line = text.count("\n", 0, block.start("code"))
        code = compile("\n" * line + block["code"], page, "exec")
        links = FIGURE.findall(text[block.end() :].partition("```python")[0])
        try:
            with contextlib.redirect_stdout(io.StringIO()) as printed, _show(block["output"] or ""):
                exec(code, names)
            figures = [plt.figure(number) for number in plt.get_fignums()]
            if links and len(links) != len(figures):
                raise ValueError(f"{page}:{line} draws {len(figures)} figures, but links {links}.")
            for figure, link in zip(figures, links, strict=False):
                keep(figure, page.parent / link)
        finally:
            plt.close("all")
        if block["output"] is None:
            return block["source"]
        output = "\n".join(map(str.rstrip, printed.getvalue().rstrip().splitlines()))
        return f"{block['source']}\n```text\n{output}\n```\n"

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(action="error"),
        pd.option_context("display.width", 100, "display.max_columns", None),
    ):
        return BLOCK.sub(run, text)


@contextlib.contextmanager
def _show(recorded: str):
    """Print those of the package's warnings that the recorded output names."""
    with warnings.catch_warnings():
        for category in gf.GAMWarning.__subclasses__():
            if category.__name__ in recorded:
                warnings.simplefilter("always", category)
        warnings.showwarning = lambda message, category, *_: print(
            textwrap.fill(f"{category.__name__}: {message}", 100)
        )
        yield


def save_figure(figure: Figure, path: Path) -> None:
    """Write a PNG with a palette, which makes it much smaller."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", dpi=100)
    image = Image.open(drawn).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(path, optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    for page in map(Path, sys.argv[1:] or sorted(Path(__file__).parent.glob("*.md"))):
        page.write_text(run_page(page, save_figure), encoding="utf-8")
