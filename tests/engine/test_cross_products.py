"""Cross-products and the smoothness criteria against their dense definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamformula.engine.additive.criteria import Regression, Trial
from gamformula.engine.additive.gram import DenseBlock, cross_products, reduced_basis
from gamformula.numerics.banded import pairs_repay
from gamformula.numerics.basis import sparse_rows
from gamformula.numerics.splines.rows import Placed, scaled
from gamformula.numerics.splines.space import SplineSpace


def indicators(rng, rows, levels):
    return sparse_rows(rng.integers(levels, size=(rows, 1)), np.ones((rows, 1)), levels)


@pytest.mark.parametrize("rows", [100, 30_000])
@pytest.mark.parametrize("apart", [None, 2])
def test_every_kind_of_block_multiplies_as_if_dense(rows, apart):
    rng = np.random.default_rng(0)
    first = Placed(SplineSpace(np.linspace(0, 1, 9)), rng.random(rows)).basis
    second = SplineSpace(np.linspace(0, 1, 5) ** 2).basis(rng.uniform(-1, 2, rows))
    plain, weights = rng.normal(size=(rows, 2)), rng.random(rows)
    few, many = indicators(rng, rows, 4), indicators(rng, rows, 9)
    u, v = rng.normal(size=(11, 3)), rng.normal(size=(7, 2))
    halves = [rng.random(rows) < 0.5 for _ in range(2)]
    parts = [
        scaled(SplineSpace(np.linspace(0, 1, 5)).basis(rng.random(used.sum())), used)
        for used in (*halves, ~halves[0])
    ]
    blocks = [reduced_basis(first, u), few, many, DenseBlock.of(plain), reduced_basis(second, v)]
    dense = [first.dot(u), few.toarray(), many.toarray(), plain, second.dot(v)]
    blocks += [reduced_basis(part, v) for part in parts]
    dense += [part.dot(v) for part in parts]
    assert pairs_repay([first, second, *parts]) == (rows > 100)
    gram = cross_products(blocks, weights, apart)
    x = np.hstack([block for position, block in enumerate(dense) if position != apart])
    assert_allclose(gram.matrix, x.T * weights @ x, atol=1e-8)
    if apart:
        assert_allclose(gram.cross, dense[apart].T * weights @ x, atol=1e-8)


@pytest.mark.parametrize("known_scale", [False, True])
def test_reml_and_its_derivatives(known_scale):
    rng = np.random.default_rng(1)
    x, levels, y = rng.normal(size=(60, 6)), indicators(rng, 60, 7), rng.normal(size=(60, 1))
    columns = np.hstack([x, levels.toarray(), y])
    penalties = np.zeros((3, 13))
    penalties[0, 2:5], penalties[1, 3:6], penalties[2, 6:] = [1, 2, 3], [3, 1, 2], 1
    regression = Regression(columns.T @ columns, np.eye(13)[1], penalties, 60, known_scale)
    rho = np.array([2.0, 3.0, 1.0])
    trial = Trial(regression, rho)

    whole = np.hstack([x, levels.toarray()])
    matrix = whole.T @ whole + np.diag(trial.penalty)
    misfit = (y.T @ y - y.T @ whole @ np.linalg.solve(matrix, whole.T @ y)).item()
    misfit = misfit if known_scale else 59 * np.log(misfit)
    determinants = np.linalg.slogdet(matrix)[1] - np.log(trial.penalty[1:]).sum()
    assert trial.reml == pytest.approx(misfit + determinants)

    derivatives = trial.reml_derivatives()
    pairs = [[Trial(regression, rho + s * step) for s in (1, -1)] for step in 1e-4 * np.eye(3)]
    assert_allclose(derivatives.gradient, [(a.reml - b.reml) / 2e-4 for a, b in pairs], atol=1e-6)
    changes = [
        (a.reml_derivatives().gradient - b.reml_derivatives().gradient) / 2e-4 for a, b in pairs
    ]
    assert_allclose(derivatives.hessian, changes, atol=1e-6)
