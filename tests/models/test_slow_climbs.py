"""Fits in which the expected information misleads: heavy tails, limits and choices that swing."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gamformula as gf
from gamformula.engine.additive.problem import Control
from gamformula.engine.additive.search import between, solve_roughly
from gamformula.numerics.groups import Groups


def rows(seed, size):
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, size))
    return rng, pd.DataFrame({"x": x, "z": z, "g": np.arange(size) % 8})


@pytest.mark.parametrize("terms", ["far + z", "far + (z | g)"])
def test_a_t_fit_leaves_an_outlier_of_great_leverage(terms):
    rng, data = rows(0, 80)
    data["far"] = np.r_[data.x[:-1], 300]
    data["y"] = np.r_[(20 * data.x + rng.standard_cauchy(80))[:-1], -3000]
    fit = gf.gam(f"y ~ {terms}", data, "t")
    assert fit.converged


def test_a_spread_that_collapses_on_tied_responses_is_refused():
    rng, data = rows(1, 200)
    data["x"] **= 4
    data["y"] = rng.poisson(5 * data.x)
    with pytest.raises(gf.DataError, match="spread falls to zero"):
        gf.gam("y ~ x + (1 | g)", data, "t", dispersion="~ x")


def test_extra_zeros_that_run_off_reach_their_limit_in_few_steps():
    rng, data = rows(1, 300)
    data["y"] = rng.negative_binomial(1, 0.3, 300) * (data.x + data.z > 0.5)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gf.SeparationWarning)
        fit = gf.gam("y ~ z", data, "nb", zero_inflation="~ x + z", weights=1 + data.g % 3)
    assert fit.converged


def test_a_damped_choice_moves_variances_part_of_the_way():
    groups = Groups(np.arange(6) % 2, np.ones((6, 1)), 2, np.ones((1, 1, 1))).weighted(np.ones(6))
    moved = between(groups, replace(groups, theta=np.array([5.0]), df=2.0), 0.25)
    assert (moved.theta.item(), moved.df) == (2.0, 0.5)


def test_a_quantile_beside_a_heap_of_zeros_converges_in_a_bounded_number_of_steps():
    rng, data = rows(8, 300)
    data["x"] = rng.exponential(size=300) * (data.x > 0.4)
    large = (data.x + 1) * rng.exponential(size=300)
    data["y"] = np.where(
        data.x > 0, large, (rng.random(300) < 0.2) * rng.exponential(size=300) / 20
    )
    fit = gf.gam('y ~ s(x, df="auto")', data, "quantile(0.75)")
    assert fit.converged
    assert fit._evidence.solution.iterations < 400


def test_heavy_tails_with_serial_errors_converge():
    rng, data = rows(0, 50)
    data["y"] = np.sin(6 * data.x) + rng.standard_cauchy(50) / 5
    assert gf.gam("y ~ s(x, df=6) + s(z, df=6)", data, "t", errors="ar1(1)").converged


def test_a_rare_and_strong_hazard_is_not_taken_for_separation():
    rng, data = rows(2, 300)
    data["event"] = np.arange(300) % 4 > 0
    data["time"] = rng.exponential(size=300) * np.where(data.x < 0.02, 1e-3, 1) * np.exp(data.z)
    fit = gf.gam("Surv(time, event) ~ I(x < 0.02) + (z || g)", data)
    assert fit.params.item() == pytest.approx(np.log(1e3), abs=2)


def test_a_curve_that_orders_the_events_is_separation():
    _, data = rows(0, 100)
    data["x"] = np.maximum(data.x, 0.1).round(2) ** 2
    data["event"] = np.arange(100) % 4 > 0
    with pytest.warns(gf.SeparationWarning, match="perfect order"):
        gf.gam("Surv(x, event) ~ s(z, k=6)", data.assign(z=data.x))


def test_curves_that_part_the_classes_are_separation():
    rng, data = rows(0, 50)
    data["y"] = np.clip(np.rint(2 + data.x + data.z + 0.7 * rng.normal(size=50)), 2, 5)
    with pytest.warns(gf.SeparationWarning, match="odds of"):
        gf.gam("y ~ lo(x) + lo(z)", data, "multinomial")


def test_a_rough_fit_with_no_smoothness_to_choose_ends_soon():
    problem = gf.gam(
        "y ~ x1 + s(x2)", gf.datasets.additive(300, "poisson"), "poisson"
    )._evidence.problem
    rough = solve_roughly(problem, Control())
    assert rough.converged
    assert rough.iterations < 10
