"""Simultaneous bands against what is known of the largest of several errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import gamformula as gf
from gamformula.inference.bands import largest_errors
from tests.simulated import table


@pytest.mark.parametrize("copies", [1, 30])
def test_independent_errors_need_the_multiple_of_sidak(copies):
    rng = np.random.default_rng(0)
    mixed = np.linalg.qr(rng.normal(size=(40, 6)))[0].T * rng.uniform(0.01, 9, (6, 1))
    dense = np.tile(np.vstack([mixed, np.zeros((5, 40))]), (copies, 1))
    levels = sparse.csr_array(np.tile(3 * np.eye(11, 4, -6), (copies, 1)))
    largest = largest_errors(dense, levels, np.inf, rng)
    assert stats.kstest(largest, lambda t: (2 * stats.norm.cdf(t) - 1) ** 10).pvalue > 0.01


@pytest.mark.parametrize("terms", ["s(x, 6) + te(z, v) + re(site)", "lo(x) + factor(site)"])
@pytest.mark.parametrize("is_centred", [False, True])
def test_the_root_has_the_variances_of_the_rows(terms, is_centred):
    training = gf.gam(f"y ~ {terms}", table())._evidence
    rows, centre = training.model.rows(training.frame), training.centres if is_centred else {}
    dense, levels = training.covariance.root(rows, centre)
    variances = np.square(dense).sum(axis=1) + levels.power(2).sum(axis=1)
    assert_allclose(variances, training.covariance.diagonal(rows, centre), rtol=1e-6)
