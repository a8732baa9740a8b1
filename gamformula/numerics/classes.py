"""The probabilities of several classes, and the information on their log odds."""

import math

import numpy as np

from gamformula.numerics.arrays import Floats


def shares_of(logs: Floats) -> Floats:
    """Return the probabilities of classes, along the first axis, from logs on any origin."""
    odds = logs - logs.max(axis=0)
    np.exp(odds.clip(-300.0, 0.0, out=odds), out=odds)
    odds *= 1 / odds.sum(axis=0)
    return np.asarray(odds)


def pair_information(shares: Floats, expected: Floats) -> Floats:
    """Return the information on the log odds of each pair of classes, given their counts."""
    factors = np.empty((math.comb(len(shares), 2), *expected.shape[1:]))
    for k in range(1, len(shares)):
        np.multiply(shares[:k], expected[k], out=factors[math.comb(k, 2) :][:k])
    return factors


def class_information(pairs: Floats, classes: int) -> Floats:
    """Turn the ``pair_information``, or any sums of it, into classes x classes x ...."""
    matrix = np.zeros((classes, classes, *pairs.shape[1:]))
    lower, diagonal = np.tri(classes, k=-1, dtype=bool), np.arange(classes)
    matrix[lower] = matrix.swapaxes(0, 1)[lower] = -pairs
    matrix[diagonal, diagonal] = -matrix.sum(axis=1)
    return matrix
