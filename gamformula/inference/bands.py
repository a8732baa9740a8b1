"""The largest standardised error over many rows, by simulation: simultaneous bands."""

import numpy as np
from scipy import sparse

from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, row_blocks

_DRAWS = 5_000
# Each row may lose this share of its variance, which moves a band far less than the draws do.
_NEGLIGIBLE = 1e-3


def largest_errors(
    dense: Floats, levels: sparse.csr_array, residual_df: float, rng: np.random.Generator
) -> Floats:
    """Draw the largest |t| among rows whose errors are F z + E v, for standard normal z and v."""
    errors = np.sqrt(np.einsum("ij,ij->i", dense, dense) + levels.power(2).sum(axis=1))
    scale = np.divide(1, errors, where=errors > 1e-8 * errors.max(), out=np.zeros_like(errors))
    dense, levels = _few_columns(dense * scale[:, None]), sparse.csr_array(levels * scale[:, None])
    dense32, largest = dense.astype(np.float32), np.empty(_DRAWS)
    for block in row_blocks(_DRAWS, max(len(errors), 2000), 2_000_000):
        count = block.stop - block.start
        values = dense32 @ rng.standard_normal((dense.shape[1], count), np.float32)
        if levels.shape[1]:
            values += levels @ rng.standard_normal((levels.shape[1], count))
        largest[block] = np.abs(values, out=values).max(axis=0)
    if 0 < residual_df < np.inf:
        largest /= np.sqrt(rng.chisquare(residual_df, _DRAWS) / residual_df)
    return largest


def _few_columns(root: Floats) -> Floats:
    """Return a narrower F with the same F F', given rows of length 1 at most."""
    if len(root) < min(root.shape[1], 1000):
        return cholesky.root(root @ root.T, _NEGLIGIBLE)
    shares = np.square(root.T, dtype=np.float32, order="C")
    lost, kept = np.zeros(len(root), np.float32), np.ones(len(shares), dtype=bool)
    for column in shares.max(axis=1).argsort():
        if (more := lost + shares[column]).max() < _NEGLIGIBLE:
            lost, kept[column] = more, False
    return root[:, kept]
