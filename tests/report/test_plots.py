import io
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from gamformula.report.panels import Conditioned, Curves, Levels, Line, Points, Surface
from gamformula.report.plots import draw
from gamformula.report.thinning import far_from_data

X = np.linspace(0, 1, 21)
CURVE = Curves("x", "y", (Line(X, X**2, X**2 - 0.1, X**2 + 0.1),), Points(X, X), rug=X)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def rendered_text(figure):
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return svg.getvalue()


def test_every_panel_draws_in_a_pyplot_figure_and_leaves_the_style_alone():
    plt.figure()
    before = dict(plt.rcParams)
    figure = draw(
        [
            CURVE,
            Curves("x", "y", (Line([0, 1, 3], [5, 6], [4, 5], [6, 7], style="steps"),)),
            Curves(
                "d", "e", (Line([1, 2], [5, 6], [4, 5], [6, 7], style="points"),), choice=(1, 5)
            ),
            Levels("g", "y", ("a", "b"), [[1, 2], [3, 4]], groups=("u", "v"), choice=1),
            Surface("x", "z", X, X, np.zeros((21, 21)), Points(X, X)),
        ]
    )
    figure.canvas.draw()
    assert figure is plt.gcf()
    assert figure.axes[1].lines[0].get_xydata().tolist() == [[0, 5], [1, 5], [1, 6], [3, 6]]
    assert dict(plt.rcParams) == before


def test_labels_come_out_as_typed_in_plots():
    lines = (Line(X, X, label="_a"), Line(X, X, label="$1 or $2"))
    panels = [Curves("$x^$", "a_b", lines), Levels("g", "y", ("007", "$5-$6"), [1, 2])]
    text = rendered_text(draw(panels))
    for label in ["_a", "$1 or $2", "$x^$", "a_b", "007", "$5-$6"]:
        assert f">{label}<" in text


def test_dates_and_durations_label_their_axes():
    days = pd.date_range("2019-01-01", periods=21, freq="90D", tz="Asia/Tokyo")
    dated, timed = (Curves("t", "y", (Line(t, X),), rug=t) for t in (days, days - days[0]))
    text = rendered_text(draw([dated, timed]))
    assert ">2021<" in text
    assert ">1000 d<" in text


def test_many_rows_are_thinned_but_outliers_stay():
    x = np.append(np.random.default_rng(0).normal(size=200_000), 50)
    scatter, rug = draw(Curves("x", "y", points=Points(x, x), rug=x)).axes[0].collections
    assert len(scatter.get_offsets()) < 5000
    assert scatter.get_offsets().max() == 50
    assert len(rug.get_segments()) <= 1000


def test_thousands_of_levels_are_ranked():
    y = np.random.default_rng(0).normal(size=3000)
    ax = draw(Levels("id", "y", tuple(map(str, range(3000))), y, y - 1, y + 1)).axes[0]
    assert "3,000 levels" in ax.get_xlabel()
    assert np.array_equal(y[np.argsort(ax.lines[0].get_xdata())], np.sort(y))


def test_a_surface_is_blank_far_from_the_data():
    far = far_from_data(X, X, X, X)
    assert far[0, -1]
    assert not far.diagonal(1).any()


def test_given_axes_are_used():
    figure, axes = plt.subplots(1, 2)
    assert draw([CURVE, CURVE], ax=axes) is figure
    assert [len(ax.lines) for ax in axes] == [1, 1]
    with pytest.raises(ValueError, match="2 panels, but ax holds 1"):
        draw([CURVE, CURVE], ax=axes[0])


def test_conditioned_cells_share_their_axes():
    tall = Curves("", "", (Line(X, 9 * X),))
    figure = draw(Conditioned("x", "y", ((CURVE, tall), (tall, CURVE)), ("a", "b"), ("c", "d")))
    assert len({ax.get_ylim() for ax in figure.axes}) == 1
    assert figure.axes[0].get_ylim()[1] > 9
    assert [ax.get_title() for ax in figure.axes] == ["a", "b", "", ""]


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        draw(CURVE)
