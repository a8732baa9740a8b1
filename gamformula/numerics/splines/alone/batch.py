"""A smoothing spline's equations (G + lam P) t = b, solved at many ``lam`` at once.

Each solution is t and the band of Z, the inverse of A = G + lam P. The triangular factors of all
``lam`` lie end to end, as one band. Arrays of bands are lam x i x d, for the entry [i + d, i].
"""

import numpy as np
from scipy.linalg import lapack

from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.splines.factors import inverse_band
from gamformula.numerics.splines.system import SplineSystem

# Each kind of factor keeps four digits while the sum of A[i, i] Z[i, i] is below its limit.
_CHOLESKY_LIMIT, _REFLECTION_LIMIT = 1e12, 1e18
_CHUNK = 16
_ROWS = np.arange(_CHUNK)[:, None]
_COLUMNS = _ROWS + np.arange(4)


def solve_many(system: SplineSystem, sums: Floats, lams: Floats) -> tuple[Floats, Floats]:
    """Return t and the band of Z for each ``lam``, by the quickest way that keeps their digits.

    The more uneven the knots and the larger ``lam``, the slower the way that it takes.
    """
    matrices = np.multiply.outer(lams, system.space.penalty.T)
    matrices += system.gram.T
    diagonals = matrices[..., 0].copy()
    failed = _factorise(matrices)
    coefficients, bands = _solve(matrices, sums)
    fits = np.flatnonzero(failed | _beyond(_CHOLESKY_LIMIT, diagonals, bands))
    gram_root = system.gram.T[None].copy()
    if len(fits) and not _factorise(gram_root)[0]:
        factors = _reflect(gram_root[0], system.space.penalty_root.T, lams[fits])
        coefficients[fits], bands[fits] = _solve(factors, sums)
        fits = fits[_beyond(_REFLECTION_LIMIT, diagonals[fits], bands[fits])]
    for fit in fits:
        factored = system.factor(float(lams[fit]))
        coefficients[fit], bands[fit] = factored.solve(sums), factored.band().T
    return coefficients, bands


def _beyond(limit: float, diagonals: Floats, bands: Floats) -> Bools:
    return np.asarray(~(np.abs(diagonals * bands[..., 0]).sum(axis=1) < limit))


def _factorise(matrices: Floats) -> Bools:
    """Overwrite bands with their Cholesky factors. Mark those that fail, which get the identity."""
    failed = np.zeros(len(matrices), dtype=bool)
    for fit, matrix in enumerate(matrices):
        if lapack.dpbtrf(matrix.T, lower=1, overwrite_ab=True)[1]:
            matrix[:], failed[fit] = (1, 0, 0, 0), True
    return failed


def _reflect(gram_root: Floats, penalty_root: Floats, lams: Floats) -> Floats:
    """Return the factors of A without forming it, which saves half of the digits that it loses.

    With G = C'C and P = E'E, the factor is the R of the QR decomposition of the rows of C and of
    sqrt(lam) E. It is found a chunk of columns at a time; each leaves three rows to the next.
    """
    size = len(gram_root)
    chunks = -(-size // _CHUNK)
    roots = np.zeros((2, chunks * _CHUNK, 4))
    roots[0, :size], roots[1, : size - 2] = gram_root, penalty_root
    dense = np.zeros((2, chunks, _CHUNK, _CHUNK + 3))
    dense[..., _ROWS, _COLUMNS] = roots.reshape(2, chunks, _CHUNK, 4)
    rows = np.zeros((len(lams), 3 + 2 * _CHUNK, _CHUNK + 3))
    factors, scales = np.empty((len(lams), chunks, _CHUNK, 4)), np.sqrt(lams)[:, None, None]
    for chunk in range(chunks):
        rows[:, 3::2], rows[:, 4::2] = dense[0, chunk], scales * dense[1, chunk]
        triangles = np.asarray(np.linalg.qr(rows, mode="r"))
        factors[:, chunk] = triangles[:, _ROWS, _COLUMNS]
        rows[:, :3, :3] = triangles[:, _CHUNK:, _CHUNK:]
    return factors.reshape(len(lams), -1, 4)[:, :size]


def _solve(factors: Floats, sums: Floats) -> tuple[Floats, Floats]:
    stacked = factors.reshape(-1, 4).T
    coefficients, _ = lapack.dpbtrs(stacked, np.concatenate([sums] * len(factors)), lower=1)
    return coefficients.reshape(len(factors), -1), inverse_band(stacked).T.reshape(factors.shape)
