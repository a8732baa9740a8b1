"""Leave out of a stored covariance what is quick to rebuild. These work on records' fields."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from gamformula.numerics.arrays import Floats

Fields: TypeAlias = dict[str, Any]

# A smaller matrix takes little room as it is.
_LARGE = 200
# Entries of a correlation matrix's factor below this are the rounding error of a zero.
_ROUNDING = 1e-14
# A factor is used only if no coordinate is so nearly a combination of the others.
_MOST_INFLATION = 1e3


def shrink_core(fields: Fields) -> Fields:
    """Store a large symmetric matrix as a sparse factor, or else as one triangle."""
    core = fields["core"]
    if len(core) < _LARGE:
        return fields
    factor = _sparse_factor(core)
    if factor is None:
        lower = ((core + core.T) / 2)[np.tri(len(core), dtype=bool)]
        return fields | {"core": {"lower": lower, "size": len(core)}}
    stored = {"factor": factor.data, "columns": factor.indices, "starts": factor.indptr}
    return fields | {"core": stored}


def _sparse_factor(core: Floats) -> sparse.csr_array | None:
    """Return a sparse F with F F' = ``core``, if there is one.

    The curves of different levels are independent given the terms that they share. So Cholesky's
    factor is sparse if the shared coordinates, whose rows of the inverse are full, come first.
    """
    if not (np.isfinite(core).all() and (core.diagonal() > 0).all()):
        return None
    deviations = np.sqrt(core.diagonal())
    correlations = core / deviations / deviations[:, None]
    factor, failed = lapack.dpotrf(correlations, lower=True)
    if failed or (inverse := lapack.dpotri(factor, lower=True)[0]).max() > _MOST_INFLATION:
        return None
    linked = np.abs(inverse) > 1e-9
    order = np.argsort(-linked.sum(axis=0) - linked.sum(axis=1), kind="stable")
    factor, failed = lapack.dpotrf(correlations[np.ix_(order, order)], lower=True)
    factor[np.abs(factor) < _ROUNDING] = 0.0
    # An entry takes 12 bytes with its column, and the triangle has half as many as the matrix.
    if failed or np.count_nonzero(factor) > core.size / 6:
        return None
    return sparse.csr_array(factor[order.argsort()] * deviations[:, None])


def expand_core(fields: Fields) -> Fields:
    """Undo ``shrink_core``."""
    match fields["core"]:
        case {"lower": lower, "size": size}:
            core, below = np.empty((size, size)), np.tri(size, dtype=bool)
            core[below] = core.T[below] = lower
        case {"factor": entries, "columns": columns, "starts": starts}:
            factor = sparse.csr_array((entries, columns, starts), (len(starts) - 1,) * 2)
            factor.check_format(full_check=True)
            core = factor @ factor.T.toarray(order="C")
        case core:
            pass
    return fields | {"core": core}


def shrink_leading(fields: Fields) -> Fields:
    """Store a remainder's ``leading`` columns as multiples of its part's directions."""
    match fields:
        case {"directions": np.ndarray() as own, "remainder": {"fields": {"leading": leading}}}:
            if leading.shape == own.shape:
                largest = np.abs(own).argmax(axis=0), np.arange(own.shape[1])
                multiples = leading[largest] / own[largest]
                if np.allclose(own * multiples, leading, rtol=1e-15, atol=0):
                    return _with_leading(fields, {"multiples": multiples})
    return fields


def expand_leading(fields: Fields) -> Fields:
    """Undo ``shrink_leading``."""
    match fields:
        case {"remainder": {"fields": {"leading": {"multiples": multiples}}}}:
            return _with_leading(fields, fields["directions"] * multiples)
    return fields


def _with_leading(fields: Fields, leading: Any) -> Fields:
    remainder = fields["remainder"]
    changed = remainder | {"fields": remainder["fields"] | {"leading": leading}}
    return fields | {"remainder": changed}


SHRINK = {"covariance": shrink_core, "part": shrink_leading}
EXPAND = {"covariance": expand_core, "part": expand_leading}
