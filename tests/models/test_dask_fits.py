"""A fit to a Dask table is the fit of the same rows in memory, however they are split."""

import os
import pickle
import signal
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gamformula as gf
from gamformula.families.registry import FAMILIES
from gamformula.models import progress
from gamformula.models.additive.partitioned import sandwiches
from tests.partitioned import CARD, DATA, assert_alike, counted, simulated, split
from tests.partitioned import small_sample as small_sample
from tests.test_process import run

AUTO = 's(x, df="auto")'
TABLE = dd.from_pandas(DATA, npartitions=3)
MODELS = [
    ("y " + CARD, {}),
    ("hit " + CARD, {"family": "binomial"}),
    ('y ~ g + s(x, by=g, df="auto") + s(u, by=v)', {"method": "gcv"}),
    ("y ~ te(u, v) + s(gappy) + poly(z, 3)", {"weights": "w", "subset": "age > 25"}),
    ("y ~ s(year, period=3) + s(x, k=8) + ti(u, v) + piecewise(z, knots=5)", {"select": True}),
    ('y ~ s(x, shape="increasing", df="auto") + s(z, shape="concave")', {}),
    ("y ~ scale(x) + I(z - mean(z)) + factor(site) + bs(log(scale(w) + 3), 5):g", {}),
    ("y ~ cut(u, quantile(u), include.lowest=TRUE) + relevel(g, 'c') + I(x > 0)", {}),
    ("y ~ s(x) + (u | site) + (1 | id)", {}),
    ('y ~ s(x, k=6) + s(x, site, bs="fs", k=4)', {}),
    (f"y ~ {AUTO} + g", {"errors": "robust"}),
    (f"hit ~ {AUTO} + g", {"family": "binomial", "errors": "cluster(site)"}),
    ("y ~ lo(x) + g", {"errors": "cluster(site, age)"}),
    ("y ~ s(x) + (1 | id)", {"errors": "cluster(id, type=HC1)"}),
    ("count ~ s(x) + offset(log(w))", {"family": "poisson"}),
    ("spread ~ s(x) + g", {"family": "quasipoisson"}),
    (f"spread ~ {AUTO} + g", {"family": "nb"}),
    ("amount ~ s(x) + g", {"family": "Gamma"}),
    ("amount ~ 0 + x + g", {"family": "inverse.gaussian", "link": "log"}),
    ("cost ~ s(x)", {"family": "tweedie"}),
    ("share ~ x + g", {"family": "beta"}),
    ("heavy ~ s(x) + g", {"family": "t"}),
    ("grade ~ s(x) + g", {"family": "ordinal"}),
    ("cbind(wins, trials - wins) ~ s(x) + g", {"family": "quasibinomial"}),
    ("paired ~ x + (1 | id)", {"family": "binomial"}),
    ("spread ~ x + (u | site)", {"family": "nb"}),
]


@pytest.mark.parametrize(("formula", "options"), MODELS, ids=str)
def test_the_fit_and_its_summary_are_those_in_memory(formula, options):
    fit, whole = gf.gam(formula, TABLE, **options), gf.gam(formula, DATA, **options)
    assert_alike(fit, whole, DATA.query(options.get("subset", "age > 0")))
    ours, theirs = fit.summary(), whole.summary()
    assert ours.dropped == theirs.dropped
    assert_allclose([fit.llf, fit.aic], [whole.llf, whole.aic], atol=0.3)
    for name in ("deviance", "null_deviance", "scale", "residual_quartiles"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=0.003, atol=0.003)
    for name in ("terms", "nonparametric", "pointwise", "family_params", "random_effects"):
        if getattr(theirs, name) is not None:
            assert_frame_equal(getattr(ours, name), getattr(theirs, name), rtol=0.02, atol=0.005)


def test_every_family_of_one_predictor_has_a_case():
    named = {options.get("family", "gaussian") for _, options in MODELS}
    assert {each.name for each in FAMILIES} - named == {"quantile", "cox", "multinomial"}


def test_a_quantile_is_that_in_memory():
    formula, family = "y ~ s(x) + u", "quantile(0.8)"
    fit, whole = gf.gam(formula, TABLE, family), gf.gam(formula, DATA, family)
    assert_alike(fit, whole, DATA)
    assert fit.null_deviance == pytest.approx(whole.null_deviance, rel=1e-3)


def test_overdispersed_counts_are_allowed_for():
    fit, whole = (gf.gam("spread ~ s(x) + g", each, "poisson").summary() for each in (TABLE, DATA))
    assert_frame_equal(fit.terms, whole.terms, rtol=0.02, atol=1e-3)
    assert "overdispersed" in fit.remarks[-1]


def test_many_clusters_are_gathered_by_dask(monkeypatch):
    monkeypatch.setattr(sandwiches, "_MOST_SUMS", 0)
    fit, whole = (gf.gam("y ~ s(gappy) + g", each, errors="cluster(id)") for each in (TABLE, DATA))
    assert_allclose(fit.bse, whole.bse, rtol=1e-4)


@pytest.mark.parametrize(
    ("response", "family", "most"), [("y", "gaussian", 3), ("hit", "binomial", 6)]
)
def test_a_fit_with_its_summary_takes_a_few_passes(response, family, most):
    table, reads = counted(DATA)
    str(gf.gam(response + CARD, table, family).summary())
    assert 0 < len(reads) <= most


def test_partitions_may_be_empty_sorted_or_of_different_levels():
    formula = "hit ~ s(gappy) + relevel(g, 'c') + ns(z, 3) + (1 | site)"
    whole, none = gf.gam(formula, DATA, "binomial"), DATA.iloc[:0]
    by_response = [DATA[~DATA["hit"]], none, DATA[DATA["hit"]], DATA[DATA["gappy"].isna()]]
    by_level = [rows.astype({"g": "category"}) for _, rows in DATA.groupby("g")][::-1]
    fits = [gf.gam(formula, split(none, *parts), "binomial") for parts in (by_response, by_level)]
    for fit in fits:
        assert_alike(fit, whole, DATA)
    # The sample is of the same rows, in the same order.
    assert_frame_equal(fits[0].check().frame, fits[1].check().frame, rtol=1e-3)


def test_rare_levels_cells_and_values_are_not_lost_with_the_sample():
    data = DATA.assign(rare=0.0, g=DATA["g"].mask(DATA.index == 17, "e"), h=DATA["u"] < 0.004)
    data.loc[[3, 4, 5], "rare"] = [1.0, 2.0, 4.0]
    formula = "y ~ g + h * I(v > 0.8) + rare + I(rare^2) + I(rare^3)"
    assert_alike(gf.gam(formula, dd.from_pandas(data, 4)), gf.gam(formula, data), data)


def test_rows_that_are_all_alike_are_sampled_apart():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"a": rng.integers(0, 2, 20_000), "y": rng.integers(0, 2, 20_000)})
    sample = gf.gam("y ~ a", dd.from_pandas(data, 4), "binomial")._evidence.frame
    assert sample.size == 1_500
    assert abs(sample.numbers("a").mean() - 0.5) < 0.05


def test_columns_far_from_zero_keep_their_digits():
    data = DATA.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(DATA["u"], "s"))
    formula = "I(y + 1e6) ~ time + s(x) + I(1e9 + v)"
    assert_alike(gf.gam(formula, dd.from_pandas(data, 3)), gf.gam(formula, data), data)


def test_aliased_columns_are_those_in_memory():
    with pytest.warns(gf.RankWarning, match=r"I\(x - u\)"):
        fit, whole = (gf.gam("y ~ s(x) + u + I(x - u)", each) for each in (TABLE, DATA))
    assert_alike(fit, whole, DATA)


def test_separation_is_named():
    table = dd.from_pandas(DATA.assign(hit=DATA["hit"] & (DATA["g"] != "d")), 2)
    with pytest.warns(gf.SeparationWarning, match="never varies where g is 'd'"):
        gf.gam("hit ~ x + g", table, "binomial")


def test_a_surface_grows_by_the_residuals_of_all_the_rows():
    data = DATA.assign(y=np.sin(40 * DATA["u"]) * 0.15 + DATA["x"])
    fit, whole = (gf.gam("y ~ te(u, v)", each) for each in (dd.from_pandas(data, 2), data))
    assert fit.terms["te(u, v)"].k == whole.terms["te(u, v)"].k != (12, 12)


def test_weights_and_subsets_may_be_dask_columns_and_variables_the_callers():
    least = 25
    fit = gf.gam("y ~ . - w", TABLE[["y", "x", "w"]], weights=TABLE["w"], subset=TABLE["age"] > 25)
    assert_alike(fit, gf.gam("y ~ x", DATA, weights="w", subset="age > least"), DATA)
    own = gf.gam("y ~ f(x)", TABLE, weights="w", subset="age > least", functions={"f": np.positive})
    assert_allclose(own.params, fit.params)
    assert own.update(". ~ . + u").nobs == (DATA["age"] > least).sum()


@pytest.mark.parametrize(
    ("formula", "options", "name"),
    [
        ("y ~ lag(x, 1)", {}, r"lag\(\)"),
        ("y ~ s(lag(x, 0:5))", {}, r"lag\(\)"),
        ("y ~ x", {"subset": "lag(x) > 0"}, r"lag\(\)"),
        ("y ~ x", {"errors": "ar1(year)"}, "ar1"),
        ("y ~ x", {"errors": "hac(3)"}, "hac"),
        ("Surv(z, hit) ~ x", {}, "Cox"),
        ("y ~ x", {"dispersion": "~ u"}, "dispersion="),
        ("count ~ x", {"family": "poisson", "zero_inflation": "~ u"}, "zero_inflation="),
        ("g ~ x", {"family": "multinomial"}, "multinomial"),
        ("y ~ x", {"method": "loocv"}, "loocv"),
        ("y ~ x", {"weights": "w / mean(w)"}, r"mean\(\)"),
        ("y ~ x", {"weights": DATA["w"]}, "array for weights="),
    ],
)
def test_what_partitions_cannot_do_is_refused_before_the_first_pass(formula, options, name):
    table, reads = counted(DATA)
    with pytest.raises(ValueError, match=f"{name}.* cannot be used with a Dask table"):
        gf.gam(formula, table, **options)
    assert not reads


def test_faults_in_the_data_are_named():
    with pytest.raises(gf.FormulaError, match="no column 'xx'"):
        gf.gam("y ~ s(xx)", TABLE)
    with pytest.raises(gf.DataError, match=r"No rows are left to fit \(subset: 6,000\)"):
        gf.gam("y ~ x", TABLE, subset="age > 100")
    with pytest.raises(gf.DataError, match="missing in gappy"):
        gf.gam("y ~ gappy", TABLE, missing="raise")
    with pytest.raises(gf.DataError, match=r"log\(x\) is infinite or undefined"):
        gf.gam("y ~ log(x)", TABLE)
    with pytest.raises(gf.DataError, match="0 or more"):
        gf.gam("y ~ x", TABLE, "poisson")
    with pytest.raises(gf.DataError, match="Only gam"):
        gf.loess("y ~ x", TABLE)
    sizes = iter(range(3_000, 0, -1))
    shrinking = dd.from_map(lambda _: DATA.head(next(sizes)), [0], meta=DATA.iloc[:0])
    with pytest.raises(gf.DataError, match="must not change"):
        gf.gam("y ~ x", shrinking)


def test_only_small_summaries_leave_a_partition():
    data, sizes = simulated(60_000), []

    def record(key, result, *rest):
        sizes.extend([len(pickle.dumps(result))] * ("quietly" in str(key)))

    with Callback(posttask=record):
        gf.gam("y ~ s(age) + ns(x, 4) + g", dd.from_pandas(data, 1))
    assert len(sizes) == 3
    assert max(sizes) < data[["y", "age", "x", "g"]].memory_usage().sum() / 5


def test_a_long_fit_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    gf.gam("y ~ x", TABLE)
    assert " partitions" in capsys.readouterr().err


def test_dask_is_imported_only_for_a_dask_table():
    code = """if True:
        import sys, gamformula as gf
        fit = gf.gam("wage ~ s(age)", gf.datasets.wages(200))
        fit.predict(), fit.avg_slopes(), gf.anova(fit, fit)
        print("dask" in sys.modules)"""
    assert run(code).strip() == "False"


def test_a_cluster_gives_the_same_fit_though_a_worker_is_killed(tmp_path):
    from distributed import Client, LocalCluster

    DATA.to_parquet(tmp_path / "rows", partition_cols=["g"])
    reads, killed, formula = tmp_path / "reads", tmp_path / "killed", "hit " + CARD

    def fragile(part, partition_info=None):
        # A worker reads the second partition for the third time, and dies.
        if partition_info["number"] == 1:
            with reads.open("a") as log:
                log.write(".")
            if reads.stat().st_size == 3:
                killed.touch()
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return part

    table = dd.read_parquet(tmp_path / "rows")
    table = table.map_partitions(fragile, meta=table._meta)
    reads.write_text("too many for any worker to die")
    threaded = gf.gam(formula, table, "binomial")
    reads.unlink()
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"temporary-directory": str(tmp_path)}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster),
    ):
        fit = gf.gam(formula, table, "binomial")
        total = fit.fittedvalues.sum().compute()
    assert killed.exists()
    assert fit.params.equals(threaded.params)
    assert total == pytest.approx(DATA["hit"].sum())
