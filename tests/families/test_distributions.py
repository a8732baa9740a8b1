"""Every family's derivatives, distribution and draws agree with its own likelihood."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from gamformula.families.base import Partial
from gamformula.families.registry import FAMILIES, get_family
from gamformula.families.several.base import Several
from gamformula.numerics.gamma_functions import log_rising, trigamma

SETTINGS = {
    "nb": {"theta": 2.5},
    "tweedie": {"p": 1.3, "phi": 1.0},
    "beta": {"phi": 7.0},
    "t": {"df": 3.5, "sigma": 1.0},
    "ordinal": {"labels": (1, 2, 4), "scores": (1.0, 2.0, 4.0), "thresholds": (-0.2, 0.9)},
}
EVERY = [
    replace(get_family(kind.name, link), **SETTINGS.get(kind.name, {}))
    for kind in FAMILIES
    if not issubclass(kind, Partial | Several)
    if not kind.is_quasi
    for link in kind.links
]
every_family = pytest.mark.parametrize("family", EVERY, ids=lambda f: f"{f.name}-{f.link.name}")


def sample(family, rows):
    mu, size = np.full(rows, 0.4), np.ones(rows)
    return family.draw(np.random.default_rng(0), mu, size, (rows,)), family.predictor(mu), mu, size


@every_family
def test_the_score_is_the_slope_of_the_deviance(family):
    y, eta, mu, ones = sample(family, 50)
    up, down = (family.unit_deviance(y, family.location(eta + step)) for step in (1e-6, -1e-6))
    residuals, weights = family.working(y, eta, mu, ones)
    assert_allclose(residuals * weights, (down - up) / 4e-6, rtol=1e-5, atol=1e-7)


@every_family
def test_draws_have_the_mean_information_and_distribution_of_the_family(family):
    y, eta, mu, ones = sample(family, 20_000)
    residuals, weights = family.working(y, eta, mu, ones)
    assert y.mean() == pytest.approx(family.mean(eta)[0], abs=4 * y.std() / len(y) ** 0.5)
    assert np.mean((residuals * weights) ** 2) == pytest.approx(weights.mean(), rel=0.08)
    normal = family.quantile_residuals(y, mu, ones, np.random.default_rng(1))
    assert stats.kstest(normal, "norm").pvalue > 0.001
    upper = family.quantile(0.8, mu[:1], ones[:1])
    assert np.mean(y < upper) - 0.01 < 0.8 < np.mean(y <= upper) + 0.01


def test_densities_are_those_of_scipy():
    y, mu, ones = np.array([0.0, 1, 7, 300]), np.array([0.5, 2, 5, 250]), np.ones(4)
    for theta in (0.1, 5, 1e4):
        expected = stats.nbinom.logpmf(y, theta, theta / (theta + mu))
        assert_allclose(get_family(f"nb({theta})").log_density(y, mu, ones), expected, rtol=1e-9)
    for df in (1.5, 100):
        expected = stats.t.logpdf(y, df, mu, 2)
        assert_allclose(get_family(f"t({df}, 2)").log_density(y, mu, ones), expected)
    y, mu = (y + 1) / 302, mu / 302
    assert_allclose(
        get_family("beta(9)").log_density(y, mu, ones), stats.beta.logpdf(y, 9 * mu, 9 - 9 * mu)
    )


@pytest.mark.parametrize(("p", "phi"), [(1.1, 1), (1.5, 2), (1.5, 0.002), (1.9, 0.3)])
def test_the_tweedie_density_integrates_to_its_distribution(p, phi):
    family, grid = get_family(f"tweedie({p}, {phi})"), np.geomspace(1e-3, 3.2, 20_001)
    mu, ones = np.full(len(grid), 3.0), np.ones(len(grid))
    area = integrate.simpson(np.exp(family.log_density(grid, mu, ones)), x=grid)
    ends = family.cdf(grid[[0, -1]], mu[:2], ones[:2] / phi)
    assert area == pytest.approx(ends[1] - ends[0], abs=1e-5)
    some = slice(None, None, 500)  # few rows are summed directly, and many are interpolated
    direct = family.log_density(grid[some], mu[some], ones[some])
    assert_allclose(family.log_density(grid, mu, ones)[some], direct, atol=1e-5)


def test_the_gamma_functions():
    x = np.geomspace(1e-4, 1e6, 50)
    assert_allclose(trigamma(x), special.polygamma(1, x), rtol=1e-7)
    for step in (0, 1e-12, 0.01, 3):
        assert log_rising(np.array(6.0), step) == pytest.approx(np.log1p(step * np.arange(6)).sum())


@pytest.mark.parametrize(
    ("text", "name", "link", "given"),
    [
        ('Gamma(link="log")', "Gamma", "log", {}),
        ("binomial(probit)", "binomial", "probit", {}),
        ("gaussian()", "gaussian", "identity", {}),
        ("inverse.gaussian(link=1/mu^2)", "inverse.gaussian", "1/mu^2", {}),
        ("MASS::negative.binomial(2, link=sqrt)", "nb", "sqrt", {"theta": 2}),
        ("TW(p=1.2)", "tweedie", "log", {"p": 1.2}),
        ("scat(3, df=5)", "t", "identity", {"df": 5, "sigma": 3}),
    ],
)
def test_the_call_syntax_of_r(text, name, link, given):
    family = get_family(text)
    assert (family.name, family.link.name) == (name, link)
    assert {key: family.parameters[key] for key in getattr(family, "given", ())} == given


@pytest.mark.parametrize(
    ("text", "link", "words"),
    [
        ("nb(theta=-1)", None, "above 0"),
        ("tweedie(2)", None, "above 1 and below 2"),
        ("nb(size=2)", None, "takes theta, link"),
        ("poisson(2)", None, "cannot take 2"),
        ("Gamma(log)", "inverse", "two links"),
        ("nb(", None, "Unknown family"),
    ],
)
def test_bad_calls_are_refused(text, link, words):
    with pytest.raises(ValueError, match=words):
        get_family(text, link)
