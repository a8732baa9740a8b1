"""Write refusals.md from the table in the code: python docs/refusals.py."""

from pathlib import Path

from gamformula.models.additive.refusals import REFUSALS

PAGE = Path(__file__).with_suffix(".md")
HEAD = """\
# Options that do not combine

Families, terms, groups, `errors=`, `dispersion=` and `zero_inflation=` combine freely, except for
these pairs. `gam` refuses each of them by name before it fits. `python docs/refusals.py` writes
this page from the code. A Dask table has [refusals of its own](large-data.md#what-is-refused).

| This | With this | Why it is refused |
|---|---|---|
"""


def render():
    return HEAD + "".join(
        f"| {each.first} | {each.second} | {each.reason} |\n" for each in REFUSALS
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
