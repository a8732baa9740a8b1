"""Loess written slowly and densely from its definition, and the data of R's recorded fits."""

import itertools
import json
from pathlib import Path

import numpy as np

RECORDED = json.loads((Path(__file__).parent / "reference" / "loess.json").read_text())


def recorded_data(load, case):
    """Load a recorded case's data, and break its ties as the R script does."""
    data = load(case["data"])
    steps = np.arange(1, len(data) + 1)
    return data.assign(
        **{name: data[name] + 0.4 * np.sin(j * steps) for j, name in enumerate(case["untie"], 1)}
    )


def polynomial(x, degree):
    """The monomials of the n x d matrix x, the constant and the linear ones first."""
    return np.column_stack(
        [
            x[:, list(factors)].prod(axis=1)
            for power in range(degree + 1)
            for factors in itertools.combinations_with_replacement(range(x.shape[1]), power)
        ]
    )


def local_operator(x, weights, target, count, degree):
    """The map from y to the local polynomial's coefficients, over the ``count`` nearest rows."""
    distances = np.linalg.norm(x - target, axis=1)
    kernel = np.clip(1 - (distances / np.sort(distances)[count - 1]) ** 3, 0, None) ** 3
    root = np.sqrt(weights * kernel)
    design = root[:, None] * polynomial(x - target, degree)
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    return np.linalg.pinv(design / lengths, rcond=1e-10) / lengths[:, None] * root


def projection(columns, weights):
    """The weighted least-squares projection on some columns."""
    root = np.sqrt(weights)
    return columns @ np.linalg.pinv(root[:, None] * columns) * root
