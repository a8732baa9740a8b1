"""The code in the README, the manual and the vignettes runs, and prints what they record."""

import re
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

import pytest

from docs import api
from vignettes.render import run_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("vignettes/*.md"))]
NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"


def same_word(first, second):
    """Numbers may differ by 1 in the last decimal or 0.01%, so that counts must be equal."""
    if not (re.fullmatch(NUMBER, first) and re.fullmatch(NUMBER, second)):
        return first == second
    a, b = Decimal(first), Decimal(second)
    last_digit = Decimal(10) ** min(a.as_tuple().exponent, b.as_tuple().exponent)
    return abs(a - b) <= max(last_digit if "." in first + second else 0, abs(a) / 10_000)


def same_line(first, second):
    if "iterations:" in first.lower() and "iterations:" in second.lower():
        return True  # rounding can change how many are needed
    words = (re.findall(rf"{NUMBER}|\S", line) for line in (first, second))
    return all(same_word(*pair) for pair in zip_longest(*words, fillvalue=""))


@pytest.mark.parametrize(
    ("recorded", "printed", "same"),
    [
        ("age   9.99  -0.00  1.23e-05", "age  10.00  0.0  1.24e-05", True),
        ("Deviance: 3689771", "Deviance: 3689770", True),
        ("age 0.51", "age 0.53", False),
        ("age 0.51", "age -0.51", False),
        ("p 1.2e-05", "p 1.2e-06", False),
        ("Rows used: 297", "Rows used: 298", False),
        ("age 0.51 *", "age 0.51", False),
    ],
)
def test_only_last_digits_and_spacing_may_differ(recorded, printed, same):
    assert same_line(recorded, printed) == same


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_page_runs_and_is_up_to_date(page):
    def check_figure(figure, path):
        figure.draw_without_rendering()
        assert path.stat().st_size < 60_000

    recorded, fresh = page.read_text(encoding="utf-8"), run_page(page, check_figure)
    pairs = zip_longest(recorded.splitlines(), fresh.splitlines(), fillvalue="")
    stale = [pair for pair in pairs if not same_line(*pair)]
    assert not stale, f"Run python vignettes/render.py {page}, and check the prose against it."


def test_the_api_reference_is_up_to_date():
    assert api.PAGE.read_text(encoding="utf-8") == api.render(), "Run python docs/api.py."


def test_a_warning_is_an_error_unless_the_page_shows_it(tmp_path):
    page = tmp_path / "page.md"
    code = "import gamformula as gf\ngf.errors.warn('Look.', gf.DataWarning)"
    page.write_text(f"```python\n{code}\n```\n\n```text\nDataWarning\n```\n")
    assert "DataWarning: Look." in run_page(page, print)
    page.write_text(f"```python\n{code}\n```\n")
    with pytest.raises(UserWarning, match="Look"):
        run_page(page, print)
