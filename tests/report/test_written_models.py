"""The SQL and the equation of a fit are its predictions, for any formula and any names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from gamformula.families.registry import FAMILIES
from tests.simulated import table
from tests.written import assert_written_alike, from_text, in_duckdb, in_sqlite, quietly

DATA = table(120).assign(
    k=lambda rows: np.arange(120) % 7,
    dose=lambda rows: (np.arange(120) % 3 + 1) / 3,
    flag=lambda rows: rows["v"] > 0.5,
    h=lambda rows: np.where(rows["w"] > 1.2, "u:1", "v"),
    size=pd.Categorical.from_codes(np.arange(120) % 3, ["low", "mid", "high"], ordered=True),
    year=lambda rows: 2000 + 20 * rows["z"],
)
TERMS = [
    "1",
    "0 + g + x:g",
    "bs(x, 6, degree=2) + bs(z, knots=c(0.5, 0.5), Boundary.knots=c(0.1, 0.9))",
    "ns(x, 3):poly(z, 2) + C(g, helmert) * C(size, poly)",
    "piecewise(k, knots=c(2, 4), degree=1, continuity=-1) + piecewise(year, knots=2010)",
    "poly(x, 14) + poly(year, 2, raw=TRUE)",
    "cut(k, c(-1, 2, 4, Inf)) + cut(x, 3, right=FALSE):z",
    "s(x, 3, by=flag) + s(year, 3, period=7) + s(z, 2, by=k)",
    "s(x, 2, by=size) + s(x, 3)",
    "lo(x, degree=2) + lo(k, z, span=0.6, degree=2)",
    "lo(x, z, k, span=0.9)",
    "te(log(w), year) + s(year, 2)",
    "factor(k) + re(g:h)",
    'relevel(g, "b") + factor(k %% 2, labels=c("even", "odd")) + factor(cut(x, 2)):z',
    'ifelse(x > 0.5, "up", "down") + ifelse(flag & z > 0.2 | !(g == "a"), x, -z)',
    'I(g %in% c("a", "c")) + I(size >= "mid"):x + I(0.2 < z < 0.7) + I(k != 3)',
    "scale(x) + I((z - mean(z))^2 / sd(z)) + I(-v^2) + I(w > quantile(w, 0.3)) + I(2^-k)",
    "log(w, 2) + sqrt(v) + abs(x - 0.5) + pmax(z, 0.3, x) + np.log1p(x) + sin(2 * pi * z)",
    "round(k / 2) + round(x, 1) + I(k %/% 3) + ceiling(3 * z) + as.integer(3 - 5 * v) + plogis(w)",
]


@pytest.mark.parametrize("terms", TERMS)
def test_every_term_and_function_is_written(terms):
    fit = quietly(gf.gam, f"y ~ {terms}", DATA)
    beyond = DATA.head(4).assign(x=[-0.02, 1.02, 0.5, -0.01], z=[0.5, 0.5, 1.2, -0.2], year=2023.0)
    assert_written_alike(fit, pd.concat([beyond, DATA], ignore_index=True))


def test_levels_match_in_sql_as_they_do_by_name():
    data = DATA.assign(other=np.roll(DATA["g"], 1), code=pd.Categorical(DATA["k"] % 2 + 2**60))
    fit = gf.gam("y ~ factor(dose) + I(g == other) + code + re(site:flag)", data)
    assert_written_alike(fit, data, text=False)


LINKS = {link: kind for kind in reversed(FAMILIES) for link in kind.links}


@pytest.mark.parametrize(("link", "kind"), [*LINKS.items(), ("inverse", FAMILIES[3])])
def test_every_link_is_written_far_into_its_tails(link, kind):
    response = "hit" if kind.is_share else "I(count + 5)"
    fit = gf.gam(f"{response} ~ x", DATA, kind.name, link=link)
    assert_written_alike(fit, pd.DataFrame({"x": [0.5, 0.1, 0.9, -2, 2, -0.7, 2.5, 1.5]}))


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_an_ordinal_mean_is_written(link):
    assert_written_alike(gf.gam("k ~ x + g", DATA, "ordinal", link=link), DATA.head(9))


def test_a_mean_that_the_family_does_not_allow_is_null():
    fit = gf.gam("amount ~ x", DATA, "Gamma", link="identity")
    new = pd.DataFrame({"x": [0.5, 30.0, -30.0]})
    assert quietly(fit.predict, new).isna().sum() == 1
    assert_written_alike(fit, new)


def test_names_and_levels_stay_text():
    levels = ["it's", 'say "hi"', "a; DROP TABLE new; --", "50% {0} \\", "Łódź"]
    name, other = 'dose "mg"; --', "group's (id)"
    data = pd.DataFrame({"y": DATA["y"], name: DATA["x"], other: np.resize(levels, 120)})
    fit = gf.gam(f"y ~ s(`{name}`, 2) + `{other}`", data)
    assert_written_alike(fit, data, text=False)
    assert_allclose(in_sqlite(fit.to_sql(table="new"), data), fit.predict())
    assert r"50\% \{0\}" in fit.equation().to_latex()


def test_unseen_and_missing_values_are_null_and_a_new_group_is_zero():
    fit = gf.gam("y ~ g + ifelse(z > 2, v, z) + s(x) + re(site)", DATA)
    new = DATA.head(5).copy()
    new.loc[0, "g"], new.loc[1, "x"], new.loc[2, "v"], new.loc[3, "site"] = "new", None, None, 99
    for run in (in_sqlite, in_duckdb):
        assert_allclose(run(fit.to_sql(), new), [np.nan, *fit.predict(new[1:])])


def test_an_empty_cell_is_null():
    rows = DATA[(DATA["g"] != "c") | (DATA["h"] != "v")]
    fit = quietly(gf.gam, "y ~ s(x) + g * h", rows)
    assert quietly(fit.predict, DATA).isna().any()
    assert_written_alike(fit, DATA)


def test_ten_smooths_and_a_long_sum_fit_in_the_engines():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((1500, 1100))).add_prefix("x").assign(y=rng.random(1500) < 0.5)
    smooths = " + ".join(f"s(x{at})" for at in range(10))
    for link in ("logit", "probit"):
        fit = gf.gam(f"y ~ {smooths}", data, "binomial", link=link)
        assert_written_alike(fit, data.head(20).iloc[:, :10], text=False)
    lines = gf.gam("I(1 * y) ~ .", data)
    assert_allclose(in_sqlite(lines.to_sql(), data.head(3)), lines.predict(data.head(3)))


def test_dates_count_days():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(120) * 7, "h"))
    fit = gf.gam('y ~ s(day, 3) + I(day > "2020-01-20") + s(day, 2, period="7 days")', data)
    assert_allclose(in_duckdb(fit.to_sql(), data), fit.predict(), atol=1e-9)
    assert_allclose(in_sqlite(fit.to_sql(dialect="sqlite"), data), fit.predict(), atol=1e-9)
    assert "day counts days since 1970-01-01" in str(fit.equation())


@pytest.mark.parametrize(
    "terms",
    [
        "weekday(day) + month(day, label=TRUE) + hour(day) + mday(day)",
        "s(yday(day), 3, period=365) + factor(year(day)) + wday(day, week_start=1) + month(day)",
    ],
)
def test_parts_of_dates_are_written(terms):
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(120) * 127, "h"))
    fit = gf.gam(f"y ~ {terms}", data)
    assert_allclose(in_duckdb(fit.to_sql(), data), fit.predict(), atol=1e-9)
    assert_allclose(in_sqlite(fit.to_sql(dialect="sqlite"), data), fit.predict(), atol=1e-9)
    with pytest.raises(ValueError, match=r"no way to compute \w+\(day"):
        fit.update(data=data.assign(day=data["day"].dt.tz_localize("Asia/Tokyo"))).to_sql()


@pytest.mark.parametrize("term", ["lag(x, 2)", "twice(x)"])
def test_what_sql_cannot_compute_is_named(term):
    fit = gf.gam(f"y ~ {term}", DATA, functions={"twice": lambda x: 2 * x})
    assert term in str(fit.equation())
    with pytest.raises(ValueError, match=r"no way to compute (lag|twice)\(x"):
        fit.to_sql()


def test_an_equation_reads_as_it_would_be_written():
    data = pd.DataFrame({"eta": np.arange(7.0), "g": list("abababa")})
    data["y"] = 1 - 2 * data["eta"] + 3 * np.maximum(data["eta"] - 2.5, 0) + (data["g"] == "b") / 3
    fit = gf.gam("y ~ piecewise(eta, knots=2.5, degree=1) + g", data)
    assert str(fit.equation(2)).splitlines()[:7] == [
        "# y",
        "mean = 1 + f1 + f2",
        "",
        "# piecewise(eta, knots=2.5, degree=1)",
        "f1 =",
        "    if eta < 2.5:  -2 * eta",
        "    if 2.5 <= eta: -5 + 1 * (eta - 2.5)",
    ]
    # A symbol gives way to a column of its name.
    assert_allclose(from_text(fit.equation(type="link"), data), data["y"])
