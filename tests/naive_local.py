"""Local fits straight from their definitions, one target at a time."""

import itertools

import numpy as np

PROFILES = {
    "tricube": lambda u: np.maximum(1 - u**3, 0) ** 3,
    "epanechnikov": lambda u: np.maximum(1 - u**2, 0),
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "uniform": lambda u: 1.0 * (u <= 1),
}


def window(x, target, kernel="tricube", degree=1, bandwidth=None, neighbors=None, distance=None):
    """Return the kernel weights and the polynomial design around one target; x is n or n x d."""
    offsets = (x - target).reshape(len(x), -1)
    distances = distance(offsets) if distance else np.abs(offsets[:, 0])
    h = bandwidth or np.partition(distances, neighbors - 1)[neighbors - 1]
    columns = [
        offsets[:, list(factors)].prod(axis=1)
        for power in range(degree + 1)
        for factors in itertools.combinations_with_replacement(range(offsets.shape[1]), power)
    ]
    return PROFILES[kernel](distances / h), np.column_stack(columns)


def operator(weights, design):
    """Return the map from the response to the weighted least-squares coefficients."""
    rooted = np.sqrt(weights)[:, None] * design
    lengths = np.linalg.norm(rooted, axis=0)
    return np.linalg.pinv(rooted / lengths) * np.sqrt(weights) / lengths[:, None]


def smoother_matrix(x, targets, weights=1.0, **options):
    windows = (window(x, target, **options) for target in targets)
    return np.array([operator(weights * kernel, design)[0] for kernel, design in windows])


def multinomial(kernel, design, indicators, prior=1.0, start=0.0):
    """Return the coefficients of each class but the first, and their sandwich covariance."""
    y, size = indicators[:, 1:], design.shape[1] * (indicators.shape[1] - 1)
    beta, weights = np.zeros(size) + start, kernel * prior
    for _ in range(25):
        odds = np.exp(design @ beta.reshape(-1, design.shape[1]).T)
        p = odds / (1 + odds.sum(axis=1, keepdims=True))
        own = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])
        first, second = (
            np.einsum("njk,na,nb->jakb", own, each[:, None] * design, design).reshape(size, size)
            for each in (weights, weights * kernel)
        )
        inverse = np.linalg.inv(first)
        step = inverse @ ((y - p).T * weights @ design).ravel()
        beta += step
        if np.abs(step).max() < 1e-10:
            break
    return beta, inverse @ second @ inverse
