"""The search for quantiles, against scipy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from gamformula.numerics.inversion import first_reaching

SHARES = st.sampled_from([1e-6, 0.03, 0.5, 0.97, 1 - 1e-6])


@given(st.integers(0, 1000), SHARES)
def test_counts_are_found_from_any_start(seed, share):
    rng = np.random.default_rng(seed)
    size, mean, start = np.exp(rng.uniform([[-3], [-5], [-5]], [[5], [12], [12]], (3, 40)))
    counts = stats.nbinom(size, size / (size + mean))
    found = first_reaching(counts.cdf, share, start, 1.0, (0, 1e300), True)
    assert_array_equal(found, counts.ppf(share))


@given(st.integers(0, 1000), SHARES)
def test_narrow_and_wide_distributions_stop_at_the_limits(seed, share):
    rng = np.random.default_rng(seed)
    logistic = stats.logistic(rng.uniform(-20, 20, 40), np.exp(rng.uniform(-12, 3, 40)))
    start = np.append(np.zeros(39), np.nan)
    found = first_reaching(logistic.cdf, share, start, 0.5, (-60, 36), False)
    assert_allclose(found, logistic.ppf(share).clip(-60, 36) + start, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("share", [0.03, 0.5, 0.97])
def test_counts_beyond_the_whole_numbers_of_floating_point_are_found(share):
    means = np.array([1e16, 4e50, 2e130])
    found = first_reaching(
        lambda x: special.gammaincc(x + 1, means), share, means, np.sqrt(means), (0, 1e300), True
    )
    assert_allclose(found, means + special.ndtri(share) * np.sqrt(means), rtol=1e-13)


def test_a_count_far_below_its_start_is_found():
    start = np.array([1e10, 1e130, 1e250])
    found = first_reaching(lambda x: 0.1 + 0.8 * (x >= 7), 0.5, start, start, (0, 1e300), True)
    assert_array_equal(found, 7)
