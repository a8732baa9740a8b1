"""Any label survives LaTeX and Markdown, and zoned dates are drawn where matplotlib draws them."""

import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num

import gamformula as gf
from gamformula.report.latex import escape
from gamformula.report.tables import Table


def table_of(labels):
    return Table(pd.DataFrame({"x": 1.5}, labels), "Title")


@pytest.mark.parametrize(
    ("label", "spelled"),
    [
        ("Śląskie", r"\'{S}l{\fontencoding{T1}\selectfont\k{a}}skie"),
        ("e\N{COMBINING ACUTE ACCENT}", r"\'{e}"),
        ("CO₂ m³", r"CO\textsubscript{2} m\textsuperscript{3}"),
        ("\N{MICRO SIGN}g", r"{$\mu$}g"),
        ("Ψάρι", r"$\Psi$$\alpha$$\rho$$\iota$"),
        ("中", r"{\ifdefined\Umathchar\symbol{20013}\else\tiny[U+4E2D]\fi}"),
    ],
)
def test_latex_spells_labels_in_ascii(label, spelled):
    assert escape(label) == spelled


def test_a_long_latex_table_is_set_in_parts_with_their_headings():
    latex = table_of([f"row{at}" for at in range(70)]).to_latex()
    assert (latex.count(r"\begin{tabular}"), latex.count(" x \\\\"), latex.count("row")) == (
        4,
        4,
        70,
    )
    assert table_of(list(range(30))).to_latex().count(r"\begin{tabular}") == 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_for_any_sign_and_fits_the_pages(tmp_path):
    signs = "".join(map(chr, [*range(0x500), *range(0x1E00, 0x2300), 0x4E2D, 0xFB01, 0x1F600]))
    latex = table_of([signs[at : at + 5] for at in range(0, len(signs), 5)]).to_latex()
    page = f"\\documentclass{{article}}\\begin{{document}}\n{latex}\n\\end{{document}}"
    (tmp_path / "page.tex").write_text(page, encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-500:]
    assert r"Overfull \vbox" not in done.stdout


@pytest.mark.parametrize(
    ("label", "written"),
    [
        ("a:b:c", "`a:b:c`"),
        ("ns(x_1, 3):x:z_2 |", r"ns(x\_1, `3):x:z_2` \|"),
        ("a:b", "a:b"),
        ("10:30:00", "10:30:00"),
    ],
)
def test_markdown_puts_would_be_emoji_in_code_spans(label, written):
    assert table_of([label]).to_markdown().splitlines()[-1].startswith(f"| {written} ")


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "dateutil/America/New_York"])
@pytest.mark.parametrize(
    "plot",
    [
        lambda d: gf.gam("y ~ s(t)", d).plot(),
        lambda d: gf.gam("y ~ te(t, x1)", d).plot(),
        lambda d: gf.loess("y ~ t", d).plot(),
        lambda d: gf.smooth_spline("y ~ t", d).plot(),
        lambda d: gf.local_regression("y ~ t", d).plot(),
        lambda d: gf.kde("~ t", d).plot(),
        lambda d: gf.kde_classifier("g ~ t", d).plot(),
        lambda d: gf.coplot("y ~ t | g", d),
    ],
)
def test_zoned_dates_lie_where_matplotlib_puts_them_and_show_local_time(plot, zone):
    dates = pd.date_range("2024-01-01 06:00", periods=241, freq="min", tz=zone)
    figure = plot(gf.datasets.additive(241).assign(t=dates))
    ax = figure.axes[0]
    middle = date2num(dates[120].to_pydatetime())
    assert np.mean(ax.get_xlim()) == pytest.approx(middle, abs=0.01)
    assert ax.plot(dates[120:121], [0])[0].get_xydata()[0, 0] == pytest.approx(middle, abs=1e-9)
    assert ax.xaxis.get_major_formatter().format_ticks([middle, middle + 1 / 24])[0] == "08:00"
    plt.close(figure)
