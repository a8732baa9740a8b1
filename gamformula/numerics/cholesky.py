"""Cholesky factors of cross-product matrices, with and without dependent columns."""

import numpy as np
from scipy.linalg import lapack

from gamformula.numerics.arrays import Bools, Floats, Ints


def cholesky(gram: Floats) -> Floats:
    """Return the lower factor of a matrix that is positive definite but for rounding.

    Weights that vanish, as under separation, can push a pivot below zero. The diagonal is then
    inflated by the least amount that helps, which leaves that direction with a huge variance.
    """
    if not len(gram):
        return gram
    factor, failed = lapack.dpotrf(gram, lower=True, clean=True)
    inflation = 1e-15
    while failed and inflation < 1e3:
        inflated = gram + np.diag(inflation * np.abs(np.diag(gram)) + 1e-300)
        factor, failed = lapack.dpotrf(inflated, lower=True, clean=True)
        inflation *= 30
    return np.asarray(factor)


def solve(factor: Floats, right: Floats) -> Floats:
    """Solve L L' x = ``right``."""
    return np.asarray(lapack.dpotrs(factor, right, lower=True)[0]) if len(factor) else right


def forward_solve(factor: Floats, right: Floats) -> Floats:
    """Solve L x = ``right``."""
    return np.asarray(lapack.dtrtrs(factor, right, lower=True)[0]) if len(factor) else right


def inverse_factor(factor: Floats) -> Floats:
    """Return the inverse of L."""
    return np.asarray(lapack.dtrtri(factor, lower=True)[0]) if len(factor) else factor


def inverse(factor: Floats) -> Floats:
    """Return the inverse of L L'."""
    lower = np.asarray(lapack.dpotri(factor, lower=True)[0]) if len(factor) else factor
    whole = lower + lower.T
    np.fill_diagonal(whole, lower.diagonal())
    return whole


def sequential_cholesky(gram: Floats, floors: Floats) -> tuple[Bools, Floats]:
    """Factorise in order, leaving out each column whose squared residual is under its floor.

    Returns which columns are kept, and their lower factor.
    """
    factor, failed = lapack.dpotrf(gram, lower=True, clean=True)
    if not failed and (np.diag(factor) ** 2 > floors).all():
        return np.ones(len(gram), dtype=bool), factor
    if len(gram) == 1 or not (np.diag(gram) > floors).any():
        return np.zeros(len(gram), dtype=bool), np.zeros((0, 0))
    half = len(gram) // 2
    first, top = sequential_cholesky(gram[:half, :half], floors[:half])
    link = forward_solve(top, gram[:half, half:][first])
    second, bottom = sequential_cholesky(gram[half:, half:] - link.T @ link, floors[half:])
    factor = np.block([[top, np.zeros((len(top), len(bottom)))], [link[:, second].T, bottom]])
    return np.concatenate((first, second)), factor


def pivoted_cholesky(gram: Floats, floor: float) -> tuple[Ints, Floats]:
    """Factorise the largest remaining variance first, until none is above ``floor``.

    Returns the order of the columns, and L (size x rank), whose rows are in that order.
    """
    factor, order, rank, _ = lapack.dpstrf(gram, floor, lower=True)
    return order - 1, np.tril(factor[:, :rank])


def root(covariance: Floats, floor: float = 1e-14) -> Floats:
    """Return F with few columns such that F F' lacks at most this share of any variance."""
    scale = np.sqrt(np.abs(covariance).max(axis=1, initial=1e-300))
    order, factor = pivoted_cholesky(covariance / scale / scale[:, None], floor)
    return np.asarray(factor[order.argsort()] * scale[:, None])
