"""The sums of squares behind R gam's two analysis of variance tables."""

import numpy as np

from gamformula.engine.additive.parametric import Parametric
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats


def sequential_squares(parametric: Parametric, gram: Floats, u: Floats) -> Floats:
    """Return what each block adds to the weighted regression on the blocks before it.

    The response is the working response less all non-linear parts, whose coefficients are ``u``.
    """
    order = np.argsort(parametric.owners, kind="stable")
    effects = u[order] @ cholesky.cholesky(gram[np.ix_(order, order)])
    return np.asarray(
        np.bincount(parametric.owners[order], effects**2, len(parametric.parts)), float
    )


def non_linear_squares(
    parametric: Parametric, factor: Floats, weights: Floats, curve: Floats, residuals: Floats
) -> float:
    """Return sum w (g^2 + 2 f e): f is the ``curve``, and g is f with X projected out."""
    weighted = weights * curve
    projection = cholesky.forward_solve(factor, parametric.transpose_dot(weighted))
    return float(weighted @ curve - projection @ projection + 2 * weighted @ residuals)
