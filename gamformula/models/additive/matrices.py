"""All of a model's coefficients as one vector, with their covariance and their design matrix."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.errors import DataError
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.model import Model
from gamformula.models.prediction import row_table
from gamformula.numerics.arrays import Ints, consecutive
from gamformula.numerics.basis import Basis
from gamformula.terms.design import MAX_DENSE_ENTRIES


def _columns(model: Model) -> tuple[dict[int, Ints], "pd.Index[str]"]:
    """Return the coefficients to give of each part, and their names: the parametric ones first."""
    given = model.shown | model.estimable
    blocks = [model.layout.block(label) for label in model.parts]
    spans = consecutive([len(model.coefficients[at]) for at in blocks])
    kept = {at: np.flatnonzero(given[span]) for at, span in zip(blocks, spans, strict=True)}
    names = list(compress(model.design.names, given))
    for label, term in model.design.terms.items():
        for name, at in zip(term.smoother_names, model.parts[label][1:], strict=True):
            kept[at] = np.arange(len(model.coefficients[at]))
            names += [f"{name}.{i + 1}" for i in kept[at]]
    return dict(kept), pd.Index(names)


def _check_size(what: str, rows: int, columns: int, advice: str) -> None:
    if rows * columns > MAX_DENSE_ENTRIES // 2:
        raise DataError(f"{what} would have {rows:,} rows and {columns:,} columns. {advice}")


def full_params(model: Model) -> "pd.Series[float]":
    """Return every coefficient."""
    kept, names = _columns(model)
    values = np.concatenate([model.coefficients[at][own] for at, own in kept.items()])
    return pd.Series(values, names, name="Estimate")


def full_cov(estimates: Estimates) -> pd.DataFrame:
    """Return the covariance of every coefficient."""
    model = estimates.model
    kept, names = _columns(model)
    _check_size("The covariance", len(names), len(names), "Use predict(se_fit=True) instead.")
    rows, spans = {}, consecutive([len(own) for own in kept.values()])
    for (at, own), span in zip(kept.items(), spans, strict=True):
        entries = np.ones(len(own)), (np.arange(span.start, span.stop), own)
        rows[at] = Basis(sparse.csr_array(entries, (len(names), len(model.coefficients[at]))))
    dense, levels = estimates.evidence.covariance.root(rows, {})
    matrix = model.scale * (dense @ dense.T + (levels @ levels.T).toarray())
    return pd.DataFrame(matrix, names, names)


def design_matrix(estimates: Estimates, newdata: Any) -> pd.DataFrame:
    """Return the matrix that takes every coefficient to the linear predictor, less the offset."""
    model = estimates.model
    if newdata is None:
        frame = estimates.evidence.state("design_matrix() without newdata").frame
    else:
        frame = model.design.reader.read(newdata, copy=False)
    kept, names = _columns(model)
    _check_size("The design matrix", frame.size, len(names), "Pass fewer rows at a time.")
    rows = model.rows(frame)
    # Sparse parts are quickest written all at once. Dense ones then fill the gaps left for them.
    parts = [
        part.tocsr()[:, own]
        if isinstance(part := rows[at], Basis)
        else sparse.csr_array((frame.size, len(own)))
        for at, own in kept.items()
    ]
    matrix = sparse.csr_array(sparse.hstack(parts, "csr")).toarray()
    spans = consecutive([len(own) for own in kept.values()])
    for (at, own), span in zip(kept.items(), spans, strict=True):
        if not isinstance(part := rows[at], Basis):
            matrix[:, span] = part[:, own]
    return row_table(frame, matrix, names, newdata is None)
