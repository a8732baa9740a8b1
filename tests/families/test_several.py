"""The scores and the information of several predictors agree with their likelihood."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gamformula.families.likelihood import Likelihood
from gamformula.families.registry import get_family
from gamformula.families.several.extended import Extended

BOTH = ["dispersion", "zero_inflation"]


def extended(family, names=BOTH[:1]):
    return Extended.of(get_family(family), names)


# Each family, with a value of each predictor and the number of trials or the weight of a row.
CASES = {
    "gaussian": (extended("gaussian"), [0.3, -0.5], 2.0),
    "Gamma": (extended("Gamma"), [0.7, 0.4], 2.0),
    "Gamma, precise": (extended("Gamma(link=log)"), [0.7, 9.0], 1.0),
    "inverse.gaussian": (extended("inverse.gaussian"), [0.7, -1.0], 2.0),
    "beta": (extended("beta"), [-1.0, 1.5], 1.0),
    "t": (extended("t"), [0.3, -0.5, 1.2], 1.0),
    "tweedie": (extended("tweedie"), [1.0, 0.7, -0.5], 2.0),
    "tweedie, many zeros": (extended("tweedie"), [-1.0, 1.5, 1.0], 1.0),
    "tweedie, no zeros": (extended("tweedie"), [2.0, -1.0, 2.5], 1.0),
    "nb": (extended("nb"), [1.0, 0.5], 1.0),
    "nb, huge counts": (extended("nb"), [11.0, -1.0], 1.0),
    "nb, nearly Poisson": (extended("nb"), [6.0, 7.5], 1.0),
    "inflated poisson": (extended("poisson", BOTH[1:]), [0.5, -0.5], 1.0),
    "inflated binomial": (extended("binomial", BOTH[1:]), [-0.5, -0.5], 5.0),
    "inflated nb": (extended("nb", BOTH[1:]), [1.0, -0.5, 0.3], 1.0),
    "inflated nb with dispersion": (extended("nb", BOTH), [1.0, 0.3, -0.5], 1.0),
    "multinomial": (get_family("multinomial").labelled("abcd"), [0.5, -1.0, 0.2], 1.0),
}


def sample(name, rows):
    family, values, size = CASES[name]
    etas, sizes = np.tile(np.array(values)[:, None], rows), np.full(rows, size)
    at, mu = family.finished(etas), family.location(etas[0])
    y = at.draw(np.random.default_rng(0), mu, sizes, (rows,))
    normal = at.quantile_residuals(y, mu, sizes, np.random.default_rng(1))
    return family, Likelihood(family, y, sizes, sizes), etas, normal


@pytest.mark.parametrize("name", CASES)
def test_the_score_is_the_slope_of_the_likelihood(name):
    family, data, etas, _ = sample(name, 40)
    steps = 1e-4 * np.eye(len(etas))[:, :, None]
    slopes = [
        (family.log_densities(data, etas + step) - family.log_densities(data, etas - step)) / 2e-4
        for step in steps
    ]
    assert_allclose(family.derivatives(data, etas).score, slopes, rtol=1e-4, atol=2e-5)
    moved = [family.outcome(etas + s, 1)[0] - family.outcome(etas - s, 1)[0] for s in steps]
    assert_allclose(family.outcome(etas, 1)[1], np.array(moved) / 2e-4, rtol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_draws_have_the_information_and_the_distribution(name):
    family, data, etas, normal = sample(name, 20_000)
    score, information = family.derivatives(data, etas)
    products = score * score[:, None]
    error = products.std(axis=2) / 20_000**0.5
    assert (np.abs(products.mean(axis=2) - information[:, :, 0]) < 4 * error + 1e-12).all()
    assert stats.kstest(normal, "norm").pvalue > 0.001


@pytest.mark.parametrize("theta", [0.02, 1.0, 50.0, 900.0, 2e3])
@pytest.mark.parametrize("mean", [0.05, 4.0, 300.0])
def test_the_information_on_theta_is_the_sum_over_all_counts(mean, theta):
    chances = stats.nbinom(theta, theta / (theta + mean))
    y = np.arange(min(chances.isf(1e-13) + 3, 400_000))
    family, ones = extended("nb"), np.ones(len(y))
    etas, data = np.log([[mean], [theta]]) * ones, Likelihood(family, y, ones, ones)
    own = family._scale(etas[1:, :1], ones[:1])
    exact = chances.pmf(y) @ own.derivatives(y, np.array([mean]))[0][1] ** 2
    first = replace(data, y=y[:1], weights=ones[:1], trials=ones[:1])
    assert family.derivatives(first, etas[:, :1]).information[1, 1] == pytest.approx(exact, 2e-3)
