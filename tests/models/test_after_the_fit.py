"""Every method agrees with ``predict``, after every family, kind of term and kind of errors.

A family, a term or a kind of errors that is added without a case here fails the first test.
"""

import functools
import inspect
import re
import tracemalloc
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import gamformula as gf
from gamformula.families.registry import FAMILIES
from gamformula.inference.covariance import Errors
from gamformula.terms.base import Term
from gamformula.terms.registry import KINDS
from gamformula.terms.smooth.lagged import Lagged
from tests.simulated import table
from tests.written import assert_written_alike, quietly

DATA = table(150).assign(
    pair=np.arange(150) // 5,
    share=lambda rows: special.expit(rows["y"]),
    grade=lambda rows: np.digitize(rows["y"], [-0.5, 0.3, 0.8]),
    cost=lambda rows: rows["amount"] * (rows["count"] > 0),
    sparse=lambda rows: rows["count"] * (np.arange(150) % 4 > 0),
    spread=lambda rows: rows["count"] * (1 + 2 * (rows["v"] > 0.6)),
)


class Case(NamedTuple):
    """A model of the number x and the factor g, and the class of the errors that it assumes."""

    formula: str
    options: tuple[tuple[str, str], ...] = ()
    errors: str = "Independent"


def case(formula, family="gaussian", errors_class="Independent", **options):
    return Case(formula, (("family", family), *options.items()), errors_class)


CASES = [
    case("y ~ ns(x, 3) * g + bs(z, 4) + cut(v, 3)"),
    case("y ~ lo(x, z, span=0.8) + g + re(site)"),
    case("hit ~ s(x, 3) + poly(z, 2):x + C(g, sum)", "binomial"),
    case("hit ~ lo(x) + g", "quasibinomial", link="probit"),
    case("count ~ s(x, 2, by=g) + g + offset(log(w + x))", "poisson"),
    case("count ~ s(x, period=1) + s(z, 2, by=x) + g", "quasipoisson"),
    case("amount ~ te(x, z) + g", "Gamma", link="log"),
    case("amount ~ piecewise(x, knots=0.4, degree=2) + g", "inverse.gaussian", link="log"),
    case("spread ~ poly(x, 2) + g", "nb", "Observed"),
    case("cost ~ s(x, 3) + g", "tweedie(p=1.4)"),
    case('share ~ s(x, df="auto") + g', "beta"),
    case("y ~ s(log(x), 3) + g", "t"),
    case("y ~ s(x, k=5, bs='ps', m=c(2, 1)) + z + g"),
    case("y ~ s(x, z, by=g, k=12) + ti(x, v, k=4)"),
    case('count ~ s(x, shape="concave") + te(z, v, bs=c("cc", "ps"), k=4) + g', "poisson"),
    case("y ~ s(x, k=6, m=3, by=g) + s(z, by=v) + s(z, v)", select=True),
    case("grade ~ s(x, 3) + g", "ordinal"),
    case("Surv(amount, v > 0.2) ~ s(x, 3) + lo(z) + g + (1 | site)"),
    case('Surv(amount, v > 0.2) ~ s(x, df="auto") + g', errors="cluster(pair)"),
    case('y ~ s(x, df="auto") + g', "quantile(0.7)"),
    case("y ~ s(x, 3) + g + (z | site)"),
    case("hit ~ lo(x) + g + (x + z || site)", "binomial"),
    case('y ~ x + g + s(z, site, bs="fs", k=4)'),
    case("count ~ s(x, 3) + lo(z) + g", "poisson", "Empirical", errors="robust"),
    case('y ~ s(x, df="auto") + g', "gaussian", "Empirical", errors="cluster(pair)"),
    case("y ~ te(x, z) + g", "gaussian", "Empirical", errors="hac(3)"),
    case('y ~ s(x, df="auto") + lo(z) + g', errors="ar1(1)"),
    case('count ~ s(x, shape="concave") + g', "poisson", errors="ar1(1 | pair)"),
    case("y ~ s(x, 3) + g + (1 | site)", dispersion='~ s(z, df="auto") + x'),
    case("sparse ~ s(x, 3) + g", "poisson", zero_inflation="~ x + g + offset(z)"),
]
# A row alone cannot give a lag, so it has no SQL. test_marginal_effects.py has its effects.
EXEMPT = {Lagged}
# Unordered classes have no one mean. test_several_predictors.py has their probabilities.
WITHOUT_MEAN = {"multinomial"}


@functools.cache
def fitted(case):
    return gf.gam(case.formula, DATA, **dict(case.options))


@pytest.fixture(params=CASES, ids=lambda each: f"{each.formula}, {dict(each.options)['family']}")
def fit(request):
    return fitted(request.param)


def descendants(kind):
    own = [child for child in kind.__subclasses__() if child.__module__.startswith("gamformula.")]
    return {each for child in own for each in (child, *descendants(child))}


def test_every_kind_of_model_has_a_case():
    assert {fitted(each).family for each in CASES} | WITHOUT_MEAN == {
        kind.name for kind in FAMILIES
    }
    called = {name for each in CASES for name in re.findall(r"\w+(?=\()|\|+", each.formula)}
    learned = {type(term) for each in CASES for term in fitted(each).terms.values()}
    assert called >= KINDS.keys()
    assert learned >= {kind for kind in descendants(Term) if not inspect.isabstract(kind)} - EXEMPT
    assert {each.errors for each in CASES} == {kind.__name__ for kind in descendants(Errors)}


def predicted(fit, type="response", **columns):
    return quietly(fit.predict, DATA.assign(**columns), type=type)


def matrix(fit, **columns):
    return quietly(fit.design_matrix, DATA.assign(**columns)).to_numpy()


def test_the_matrices_give_the_link_and_its_error(fit):
    link, rows = fit.predict(type="link", se_fit=True), fit.design_matrix()
    offset = np.log(DATA["w"] + DATA["x"]) * ("offset" in fit.formula)
    assert_allclose(rows @ fit.full_params + offset, link["fit"], atol=1e-9)
    assert_allclose(np.sqrt((rows @ fit.full_cov() * rows).sum(axis=1)), link["se"], rtol=1e-6)
    names = fit.params.index
    assert_allclose(fit.full_params[names], fit.params)
    assert_allclose(fit.full_cov().loc[names, names], fit.cov_params(), rtol=1e-6, atol=1e-12)


def test_dense_columns_go_straight_into_the_design_matrix():
    data = pd.DataFrame(np.random.default_rng(0).random((5_000, 41))).add_prefix("x")
    linear = gf.gam("x0 ~ " + " + ".join(data.columns[1:]), data)
    tracemalloc.start()
    rows = linear.design_matrix().to_numpy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(rows, data.assign(x0=1.0))
    assert peak < 2.5 * rows.nbytes


def test_slopes_are_those_of_the_predictions(fit):
    step = 1e-6 * DATA["x"]
    above, below = DATA["x"] + step, DATA["x"] - step
    for type in ("response", "link"):
        slopes = (predicted(fit, type, x=above) - predicted(fit, type, x=below)) / (2 * step)
        rows, mean = fit.slopes("x", type), fit.avg_slopes("x", type).iloc[0]
        assert_allclose(rows["fit"], slopes, rtol=1e-4, atol=1e-3 * rows["se"].median())
        assert mean["fit"] == pytest.approx(rows["fit"].mean())
    gradient = ((matrix(fit, x=above) - matrix(fit, x=below)).T @ (0.5 / step)) / len(DATA)
    assert mean["se"] == pytest.approx(np.sqrt(gradient @ fit.full_cov() @ gradient), rel=1e-3)


def test_comparisons_are_those_of_the_predictions(fit):
    means = np.array([predicted(fit, g=level).mean() for level in "abc"])
    assert_allclose(fit.avg_comparisons("g")["fit"], means[1:] - means[0])
    assert_allclose(fit.avg_predictions(at={"g": list("abc")})["fit"], means)
    assert_allclose(fit.avg_predictions("g")["fit"], fit.predict().groupby(DATA["g"]).mean())
    rows = fit.comparisons({"x": (0.2, 0.6)}, type="link")
    assert_allclose(rows["fit"], predicted(fit, "link", x=0.6) - predicted(fit, "link", x=0.2))
    change = matrix(fit, x=0.6) - matrix(fit, x=0.2)
    errors = np.sqrt(np.vecdot(change @ fit.full_cov().to_numpy(), change))
    assert_allclose(rows["se"], errors, rtol=1e-6)


def test_the_sql_and_the_equation_are_the_prediction(fit):
    beyond = DATA.head(4).assign(x=[0.001, 1.1, 0.5, 1.05], z=[0.5, 0.5, -0.1, 1.1])
    assert_written_alike(fit, pd.concat([beyond, DATA.head(30)], ignore_index=True))
    assert fit.equation(3).to_latex().isascii()


def test_a_loaded_model_says_the_same(fit, tmp_path):
    fit.save(tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.avg_slopes("x", newdata=DATA), fit.avg_slopes("x"))
    assert loaded.to_sql() == fit.to_sql()
    assert str(loaded.summary()) == str(fit.summary())
    assert str(gf.compare(loaded)) == str(gf.compare(fit))


def test_refits_agree_and_nest(fit):
    link = fit.predict(type="link", se_fit=True)
    turned = fit.update(data=DATA[::-1]).predict(DATA, type="link")
    assert ((turned - link["fit"]).abs() / link["se"]).max() < 0.02
    tests = gf.anova(fit, fit.update(". ~ . + cut(w, 5)")).table.iloc[1].filter(like="Pr(")
    assert tests.between(0, 1).all()


def test_it_can_be_shown(fit):
    assert fit.summary().terms["Pr(calibrated)"].between(0, 1).all()
    assert fit.summary().to_latex()
    names = [name for each in fit.components.values() or [fit] for name in each.params.index]
    assert fit.tidy()["term"].tolist() == names
    assert fit.glance()["nobs"].item() == fit.nobs
    assert all(label in str(fit.check()) for label in fit.terms)
    figures = fit.plot(), fit.plot_diagnostics(), fit.plot_predictions("x", by="g")
    assert all(figure.axes[0].has_data() for figure in figures)
