"""A table in memory that is large enough to be summed in blocks gives the same results."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import gamformula as gf
from gamformula.models.additive.partitioned import blocked, reading
from tests.partitioned import DATA, assert_alike
from tests.partitioned import small_sample as small_sample


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reading.blocks_of, "__defaults__", (2_500,))


def in_blocks(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocked, "LEAST_ROWS", 0)
        return gf.gam(*arguments, **options)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ('y ~ s(gappy, df="auto") + s(u, by=g) + g', {"weights": DATA["w"], "errors": "robust"}),
        ("count ~ s(u) + s(lag(x, 0:5)) + offset(log(w))", {"family": "poisson"}),
    ],
)
def test_every_result_is_that_of_all_the_rows_at_once(formula, options, tmp_path):
    fit, whole = in_blocks(formula, DATA, **options), gf.gam(formula, DATA, **options)
    assert isinstance(fit._evidence, blocked.Blocked)
    assert_alike(fit, whole, DATA)
    assert fit.summary().dropped == whole.summary().dropped
    for ask in (
        lambda fit: fit.summary().terms,
        lambda fit: pickle.loads(pickle.dumps(fit)).cooks_distance(),
        lambda fit: fit.residuals("partial"),
        lambda fit: fit.predict(interval="confidence"),
        lambda fit: fit.slopes("u"),
        lambda fit: fit.avg_slopes("u", by="g"),
        lambda fit: gf.anova(fit, fit.update(". ~ . + v")).table,
    ):
        assert_frame_equal(*(pd.DataFrame(ask(e)) for e in (fit, whole)), rtol=5e-3, atol=5e-4)
    fit.save(tmp_path / "fit")
    assert gf.load(tmp_path / "fit").predict(DATA).equals(fit.predict(DATA))


def test_a_search_starts_from_a_fit_in_blocks():
    paths = (gf.step(each("y ~ s(x) + w", DATA)).fit.formula for each in (in_blocks, gf.gam))
    assert set(paths) == {"y ~ s(x)"}


def test_the_sample_shows_correlation_between_neighbours():
    noise = np.convolve(np.random.default_rng(0).normal(size=len(DATA)), [1, 1], "same")
    remark = in_blocks("y ~ s(x)", DATA.assign(y=noise)).summary().remarks[0]
    assert float(remark.split("(")[1].split()[0]) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    "formula", ["y ~ x", "y ~ lo(x)", "y ~ s(x) + (1 | site)", 'y ~ s(u, shape="convex")']
)
def test_other_models_take_all_the_rows_at_once(formula):
    assert not isinstance(in_blocks(formula, DATA)._evidence, blocked.Blocked)
