import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.mixture import GaussianMixture

import gamformula as gf

SKLEARN_NAMES = {"full": "full", "diagonal": "diag", "spherical": "spherical", "shared": "tied"}


@pytest.fixture
def faithful(load):
    return load("datasets/faithful")


@pytest.mark.parametrize("covariance", SKLEARN_NAMES)
@pytest.mark.parametrize(("name", "d", "k"), [("datasets/faithful", 2, 2), ("datasets/iris", 4, 3)])
def test_equals_scikit_learn(load, name, d, k, covariance):
    data = load(name).iloc[:, :d]
    fit = gf.gaussian_mixture("~ .", data, k, covariance, normalize=False)
    options = {"covariance_type": SKLEARN_NAMES[covariance], "reg_covar": 0, "random_state": 0}
    peer = GaussianMixture(k, tol=1e-14, max_iter=5000, means_init=fit.means, **options).fit(data)
    np.testing.assert_allclose(fit.means, peer.means_, rtol=1e-5)
    np.testing.assert_allclose(fit.responsibilities(), peer.predict_proba(data), atol=1e-4)
    np.testing.assert_allclose(fit.logpdf(), peer.score_samples(data), atol=1e-4)
    assert (fit.bic, fit.aic) == pytest.approx((peer.bic(data), peer.aic(data)), rel=1e-9)
    own_starts = GaussianMixture(k, tol=1e-8, n_init=3, **options).fit(data)
    assert fit.llf >= own_starts.score(data) * len(data) - 1e-6


def test_one_component_is_the_sample_moments(faithful):
    fit = gf.gaussian_mixture("~ .", faithful, 1)
    np.testing.assert_allclose(fit.means.iloc[0], faithful.mean())
    np.testing.assert_allclose(fit.covariances[0], faithful.cov(ddof=0))


@pytest.mark.parametrize("covariance", SKLEARN_NAMES)
def test_units_and_row_order_do_not_matter(faithful, covariance):
    moved = (faithful * [1e-9, 1e5] + [0, 1.7e9]).sample(frac=1, random_state=0)
    first, second = (gf.gaussian_mixture("~ .", each, 3, covariance) for each in (faithful, moved))
    np.testing.assert_allclose(
        second.responsibilities().sort_index(), first.responsibilities(), atol=1e-4
    )
    assert second.llf == pytest.approx(first.llf - 272 * np.log(1e-4))


def test_weights_count_rows(faithful):
    counts = np.arange(272) % 3
    weighted = gf.gaussian_mixture("~ .", faithful, 2, weights=counts)
    repeated = gf.gaussian_mixture("~ .", faithful.loc[faithful.index.repeat(counts)], 2)
    assert weighted.bic == pytest.approx(repeated.bic)
    np.testing.assert_allclose(weighted.covariances, repeated.covariances, rtol=1e-5)


def test_bic_finds_the_components_of_simulated_data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000) + rng.choice([0, 5, 11], 5000, p=[0.6, 0.3, 0.1])
    fit = gf.gaussian_mixture("~ x", {"x": x}, range(1, 6))
    assert fit.components == fit.selection["BIC"].idxmin() == 3
    np.testing.assert_allclose(fit.weights, [0.6, 0.3, 0.1], atol=0.02)
    assert "3 (by BIC)" in str(fit.summary())


def test_the_likelihood_never_falls(faithful):
    with pytest.warns(gf.ConvergenceWarning, match="max_iterations"):
        fits = [
            gf.gaussian_mixture("~ .", faithful, 4, restarts=1, max_iterations=n)
            for n in range(1, 20)
        ]
    assert (np.diff([fit.llf for fit in fits]) >= 0).all()
    assert not fits[0].converged


def test_tight_clusters_far_apart_keep_their_digits():
    x = np.random.default_rng(0).normal(size=(2, 100))
    fit = gf.gaussian_mixture("~ x", {"x": np.append(x[0], x[1] + 1e5)}, 2)
    np.testing.assert_allclose(fit.covariances.ravel(), x.var(axis=1), rtol=1e-8)


@pytest.mark.parametrize("extra", [[1e7], [9.0] * 300])
def test_a_collapsed_component_is_reported_and_spares_the_rest(extra):
    x = np.random.default_rng(0).normal(size=200)
    data = {"x": np.append(x, extra)}
    with pytest.warns(gf.DataWarning, match="Component 1 collapsed"):
        fit = gf.gaussian_mixture("~ x", data, 2)
    assert fit.collapsed == (1,)
    assert fit.covariances[0, 0, 0] == pytest.approx(x.var())
    assert "collapsed" in str(fit.summary())
    with pytest.warns(gf.DataWarning, match="Component 1 collapsed"):
        assert gf.gaussian_mixture("~ x", data, [1, 2]).components == 2


def test_a_spike_on_ties_among_the_data_is_not_chosen():
    x = np.random.default_rng(0).normal(size=300).round()
    fit = gf.gaussian_mixture("~ x", {"x": x})
    assert fit.selection["BIC"].min() < fit.bic - 1000
    assert fit.components == 1
    assert "does not count" in str(fit.summary())


def test_far_and_missing_rows(faithful):
    fit = gf.gaussian_mixture("~ waiting", faithful, 2)
    found = fit.responsibilities(pd.DataFrame({"waiting": [1e99, None, -1e6]}, [5, 5, 2]))
    np.testing.assert_allclose(found.sum(axis=1, skipna=False), [1, np.nan, 1])
    assert found.index.tolist() == [5, 5, 2]
    assert fit.responsibilities(faithful[:0]).shape == (0, 2)


def test_samples_have_the_moments_of_the_data(faithful):
    draws = gf.gaussian_mixture("~ .", faithful, 2).sample(100_000)
    np.testing.assert_allclose(draws.cov(), faithful.cov(ddof=0), rtol=0.01)


def test_dates_print_and_plot_as_dates(faithful):
    data = {"t": pd.Timestamp("2020-01-01") + pd.to_timedelta(faithful["waiting"], "D")}
    fit = gf.gaussian_mixture("~ t", data, 2)
    assert "2020-02-24" in str(fit.summary())
    total, *parts = (line.get_ydata() for line in fit.plot().axes[0].lines)
    np.testing.assert_allclose(sum(parts), total)
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": 0}, "components must be"),
        ({"components": 2.5}, "components must be"),
        ({"components": []}, "components must be"),
        ({"components": 4}, "only 3 distinct rows"),
        ({"covariance": "tied"}, "'shared'"),
        ({"restarts": 0}, "restarts must be"),
        ({"subset": "x == 2"}, "x is 2 in every row"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        gf.gaussian_mixture("~ x", {"x": [1, 2, 2, 4]}, **options)


def test_weights_that_sum_to_one_keep_the_penalty_of_bic(faithful):
    fit = gf.gaussian_mixture("~ waiting", faithful, [1, 2, 3], weights=np.full(272, 1 / 272))
    assert fit.bic == pytest.approx(gf.gaussian_mixture("~ waiting", faithful, 2).bic)


def test_surplus_components_converge():
    data = {"x": np.random.default_rng(0).normal(size=3000)}
    assert gf.gaussian_mixture("~ x", data, 5).converged
