"""What a fit to a Dask table does afterwards: lazily, by one pass, or on its sample."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gamformula as gf
from tests.partitioned import DATA, counted, split
from tests.partitioned import small_sample as small_sample

FORMULA = "count ~ s(gappy) + lo(u) + g + offset(log(w)) + (1 | site)"


@pytest.fixture(scope="module")
def fits():
    """The fit to a Dask table, the same in memory, and the reads of the table's first partition."""
    table, reads = counted(DATA)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gamformula.models.additive.partitioned.survey.SAMPLE_ROWS", 1_500)
        return gf.gam(FORMULA, table, "poisson"), gf.gam(FORMULA, DATA, "poisson"), reads


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.fittedvalues,
        lambda fit: fit.linear_predictor,
        lambda fit: fit.hatvalues,
        lambda fit: fit.cooks_distance(),
        lambda fit: fit.residuals(),
        lambda fit: fit.residuals("partial"),
        lambda fit: fit.predict(interval="confidence"),
        lambda fit: fit.predict(type="terms", se_fit=True),
        lambda fit: fit.design_matrix().iloc[:, [0, 3]],
    ],
)
def test_results_for_each_row_are_lazy(fits, ask):
    fit, whole, reads = fits
    before, lazy = len(reads), ask(fit)
    assert len(reads) == before
    ours, theirs = (pd.DataFrame(each) for each in (lazy.compute(), ask(whole)))
    assert_frame_equal(ours, theirs, rtol=2e-3, atol=2e-4)


def test_any_fit_predicts_lazily_for_a_dask_table(fits):
    table, reads = counted(DATA)
    for fit in (*fits[:2], gf.gam("y ~ x", DATA, dispersion="~ u")):
        lazy = table.assign(fit=fit.predict(table))["fit"]
        assert not reads
        assert_allclose(lazy.compute(), fit.predict(DATA))
        reads.clear()
    lazy = fits[0].predict(split(DATA.head(0), DATA.head(9)), se_fit=True, exclude="site")
    assert_frame_equal(lazy.compute(), fits[0].predict(DATA.head(9), se_fit=True, exclude="site"))


def test_each_partition_has_its_own_draws_and_the_whole_tables_trials():
    rows = DATA[DATA["trials"] > 1].assign(rate=lambda rows: rows["wins"] / rows["trials"])
    whole = rows[rows["rate"] == 1]
    fit = gf.gam("rate ~ 1", split(whole, whole, rows), "binomial", weights="trials")
    first, second = np.split(fit.simulate().compute()["sim_1"].to_numpy()[: 2 * len(whole)], 2)
    assert (first != second).any()
    assert ((first > 0) & (first < 1)).any()
    assert fit.predict_proba().compute().shape == (fit.nobs, 2)


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.avg_slopes(),
        lambda fit: fit.avg_predictions(by=["hit", "g"], at={"u": [0.2, 0.7]}, weights="v * 2"),
        lambda fit: fit.avg_comparisons({"gappy": "iqr", "g": "pairwise"}, "ratio", by="grade"),
        lambda fit: fit.derivative("s(gappy)", average=True),
    ],
)
def test_an_average_takes_one_pass(fits, ask):
    fit, whole, reads = fits
    before, ours = len(reads), ask(fit)
    assert len(reads) == before + 1
    assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(ask(whole)), rtol=5e-3, atol=2e-4)


def test_an_average_may_be_over_other_rows_split_by_level(fits):
    rows = DATA[DATA["x"] > 0]
    table = split(*(own for _, own in rows.groupby("g")))
    ours, theirs = (fits[0].avg_predictions(by="g", newdata=each) for each in (table, rows))
    assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(theirs))


def test_plots_and_diagnostics_use_the_sample(fits):
    fit, whole, reads = fits
    before = len(reads)
    figures = [fit.plot(residuals=True), fit.plot_diagnostics(), fit.plot_rootogram()]
    for figure in [*figures, fit.plot_predictions("u", by="g"), fit.plot_quantiles("u")]:
        figure.draw_without_rendering()
        pyplot.close(figure)
    assert list(fit.check().frame.index) == list(whole.check().frame.index)
    assert_frame_equal(fit.concurvity(), whole.concurvity(), atol=0.05)
    assert len(reads) == before


def test_a_saved_fit_has_no_rows_and_the_same_results(fits, tmp_path):
    fit, whole, _ = fits
    for name, each in (("dask", fit), ("memory", whole)):
        each.save(tmp_path / name)
    loaded = gf.load(tmp_path / "dask")
    assert (tmp_path / "dask").stat().st_size < 1.05 * (tmp_path / "memory").stat().st_size
    assert str(loaded.summary()) == str(fit.summary())
    assert_frame_equal(loaded.predict(DATA, se_fit=True), fit.predict(DATA, se_fit=True))
    fit = gf.gam("y ~ s(x)", dd.from_pandas(DATA, 2))
    assert pickle.loads(pickle.dumps(fit)).residuals().compute().equals(fit.residuals().compute())


@pytest.mark.parametrize(
    ("formulas", "options"),
    [
        (["y ~ x", "y ~ s(x) + log(w)", "y ~ s(x, 8) + s(w) + g"], {}),
        (["hit ~ s(x, 2)", "hit ~ s(x, 3) + z"], {"family": "binomial", "errors": "robust"}),
        (["y ~ x + (1 | id)", "y ~ x + s(z) + (1 | id)"], {}),
        (["count ~ x", "count ~ x + (1 | site)"], {"family": "poisson"}),
    ],
)
def test_anova_is_that_in_memory(formulas, options):
    ours, theirs = (
        gf.anova(*(gf.gam(formula, data, **options) for formula in formulas)).table
        for data in (dd.from_pandas(DATA, 2), DATA)
    )
    assert_frame_equal(ours, theirs, rtol=0.01, atol=1e-3)


def test_what_needs_all_the_rows_at_once_is_refused(fits):
    fit, whole, _ = fits
    table, lagged = dd.from_pandas(DATA, 2), gf.gam("y ~ lag(x)", DATA)
    for ask, name in [
        (lambda: gf.step(fit), r"step\(\)"),
        (lambda: fit.slopes("u"), r"slopes\(\) without newdata"),
        (lambda: fit.predict(interval="simultaneous"), "simultaneous band"),
        (lambda: fit.simulate(weights=np.ones(fit.nobs)), "array for weights="),
        (lambda: fit.simulate(newdata=table), r"simulate\(\) for new rows"),
        (lambda: lagged.predict(table), r"lag\(\)"),
        (lambda: whole.avg_slopes(newdata=table), "average from a fit in memory"),
        (lambda: gf.anova(fit, whole), r"anova\(\) of a fit in memory"),
    ]:
        with pytest.raises(ValueError, match=f"{name}.* cannot be used with a Dask table"):
            ask()
    with pytest.raises(gf.DataError, match="differ in their rows"):
        gf.anova(gf.gam("y ~ x", table), gf.gam("y ~ gappy", table))
