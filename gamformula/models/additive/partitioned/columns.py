"""Every column of some terms on a block of rows, and the sums of their products."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg, sparse

from gamformula.engine.additive.gram import (
    Columns,
    DenseBlock,
    ReducedBasis,
    check_width,
    cross_products,
    width,
)
from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.banded import BandedBasis
from gamformula.numerics.basis import Basis, take_rows
from gamformula.numerics.dense import DenseBasis
from gamformula.numerics.groups import level_totals
from gamformula.numerics.local.polynomials import Windows, monomial_factors
from gamformula.terms.base import INTERCEPT, Term
from gamformula.terms.smooth.random import Grouped

# For the intercept and each term: its parametric columns, and then the basis of each smoother.
Matrices: TypeAlias = dict[str, list[Any]]
# A block is named by a term's label and a place among its matrices, or by one of these.
Key: TypeAlias = tuple[str, int]
DENSE, KERNELS = ("", 0), -1

# A column that the kept rows cannot tell from the others is taken to differ by this share.
_RIDGE = 1e-8


def matrices_of(terms: Mapping[str, Term], frame: Frame) -> Matrices:
    """Evaluate some terms, and the intercept."""
    own = {label: [term.columns(frame), *term.bases(frame)] for label, term in terms.items()}
    return {INTERCEPT: [np.ones((frame.size, 1))]} | own


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The blocks whose products are summed.

    The dense parametric columns are one block, which is divided by the ``triangle`` of the kept
    rows, so that its products keep their digits.

    Attributes
    ----------
    spans
        Where each term's columns are in that block.
    mappings
        Those of the bases, which are applied once the sums are complete.
    absorbed
        The largest set of random effects.
    """

    terms: dict[str, Term]
    triangle: Floats
    spans: dict[str, slice]
    mappings: dict[Key, Any]
    absorbed: Key | None

    @classmethod
    def of(cls, terms: dict[str, Term], frame: Frame) -> "Catalogue":
        """List the blocks of some terms, given rows that are like the others."""
        matrices = matrices_of(terms, frame)
        dense = {label: own[0] for label, own in matrices.items() if not sparse.issparse(own[0])}
        triangle = np.linalg.qr(np.hstack(list(dense.values())), mode="r")
        lengths = np.hypot.reduce(triangle, axis=0)
        ridge = np.diag(np.where(lengths, _RIDGE * lengths, 1.0))
        spans = consecutive([each.shape[1] for each in dense.values()])
        bases = {
            (label, at): each
            for label, own in matrices.items()
            for at, each in enumerate(own)
            if at
        }
        random = [key for key in bases if terms[key[0]].is_random]
        catalogue = cls(
            terms,
            np.asarray(np.linalg.qr(np.vstack((triangle, ridge)), mode="r")),
            dict(zip(dense, spans, strict=True)),
            {key: each.mapping for key, each in bases.items()},
            max(random, key=lambda key: bases[key].size, default=None),
        )
        blocks = catalogue.blocks(matrices, frame)
        count = sum(width(each) for key, each in blocks.items() if key != catalogue.absorbed)
        check_width(count, "Summing the rows in blocks")
        return catalogue

    @cached_property
    def _conditioner(self) -> Floats:
        return np.asarray(linalg.solve_triangular(self.triangle, np.eye(len(self.triangle))))

    def blocks(self, matrices: Matrices, frame: Frame) -> dict[Key, Columns]:
        """Return the blocks on some rows."""
        dense = np.concatenate([matrices[label][0].T for label in self.spans])
        blocks: dict[Key, Columns] = {DENSE: DenseBlock.of((self._conditioner.T @ dense).T)}
        for label, term in self.terms.items():
            columns, *bases = matrices[label]
            blocks |= {} if label in self.spans else {(label, 0): columns}
            blocks |= {(label, at): _unmapped(basis) for at, basis in enumerate(bases, 1)}
            if windows := term.windows(frame):
                count = len(monomial_factors(len(windows.points), windows.degree))
                rows = partial(_kernels, windows)
                blocks[label, KERNELS] = DenseBlock(count * len(windows.radii), rows)
        return blocks

    def sums(
        self, blocks: dict[Key, Columns], matrices: Matrices, frame: Frame, weights: Floats
    ) -> dict[Any, Any]:
        """Return the products of these and any further ``blocks``, and what else smoothers need."""
        absorbed = None if self.absorbed is None else list(blocks).index(self.absorbed)
        gram = cross_products(list(blocks.values()), weights, absorbed)
        sums: dict[Any, Any] = {"gram": gram, "blocks": dict.fromkeys(blocks, 0)}
        for label, term in self.terms.items():
            if isinstance(term, Grouped):
                sums[label, 1] = level_totals(matrices[label][1], term.values(frame), weights)
            elif windows := term.windows(frame):
                sums[label, 1] = windows.sums(weights, 2 * windows.degree)
        return sums


def _unmapped(basis: Basis) -> Columns:
    """Return the ``rows`` of a basis, in the form whose products are quickest."""
    size, rows = basis.rows.shape[1], partial(_dense_rows, basis.rows)
    if isinstance(basis, BandedBasis):
        same: Any = sparse.eye_array(size, format="csr")
        return ReducedBasis(size, rows, BandedBasis(basis.rows), same, same, None)
    return DenseBlock(size, rows) if isinstance(basis, DenseBasis) else basis.rows


def _dense_rows(matrix: sparse.csr_array, rows: Any) -> Floats:
    return np.asarray(take_rows(matrix, rows).toarray())


def _kernels(windows: Windows, rows: Any) -> Floats:
    """Return each row's weight in each window, times each monomial."""
    everywhere = np.arange(len(windows.radii))[:, None]
    products = windows.products(windows.points[:, None, rows], everywhere, windows.degree)
    return products.transpose(1, 0, 2).reshape(-1, products.shape[2]).T
