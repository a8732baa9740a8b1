"""Shared by the tests of formulas and terms: a small table, and dense model matrices."""

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.terms.design import learn_design


def table(first=1, last=72):
    """The table of tests/reference/design.R."""
    i = np.arange(first, last + 1)
    return pd.DataFrame(
        {
            "y": np.sin(i),
            "x": (i * 37) % 101 / 10,
            "z": np.exp(np.cos(i * 1.7)),
            "k": (i * 7) % 11,
            "a": np.array(["p", "q", "r"])[i % 3],
            "b": np.array(["u", "v"])[i // 3 % 2],
            "c": np.array(["e", "f", "g", "h"])[i // 6 % 4],
            "l": i % 5 < 2,
        }
    )


def dense(design, frame):
    blocks = [b.toarray() if sparse.issparse(b) else b for b in design.columns(frame).values()]
    return np.hstack([np.ones((frame.size, int(design.intercept))), *blocks])


def model_matrix(formula, data, **options):
    return dense(*learn_design(formula, data, **options))


def projection(matrix):
    """The hat matrix, which depends only on the span of the columns."""
    basis = np.linalg.qr(matrix / np.abs(matrix).max(axis=0))[0]
    return basis @ basis.T
