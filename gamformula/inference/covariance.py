"""Exact covariances and hat values of a fit, from its backfitting equations M t = E'W z.

cov(t) = M^-1 (middle) M^-T at unit scale. The middle is the covariance of E'W z, with each penalty
added as a prior, and it alone depends on what is assumed of the errors.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamformula.engine.additive.backfitting import Estimate
from gamformula.engine.additive.gram import Columns, cross_products
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.profiling import Stack
from gamformula.engine.additive.system import System
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import Part, QuadraticForm


class Errors(ABC):
    """An assumption about the errors of the rows."""

    @abstractmethod
    def middle(self, system: System) -> Floats:
        """Return the middle of the sandwich, over the ``equations`` of a system."""


@dataclass(frozen=True)
class Independent(Errors):
    """Independent rows, with the variances that the family gives them."""

    def middle(self, system: System) -> Floats:
        return system.expected_middle


@dataclass(frozen=True, eq=False)
class Observed(Errors):
    """A fit without smoothers, whose observed ``information`` is the bread of any ``errors``."""

    information: Floats
    errors: Errors | None = None

    @classmethod
    def of(cls, parametric: Parametric, own: Floats, cross: Floats) -> "Observed":
        """Return that of independent rows, whose information is diag(``own``) - C C'."""
        direct, links = cls.sums(parametric.blocks, own, cross)
        return cls(direct - links @ links.T)

    @staticmethod
    def sums(blocks: Sequence[Columns], own: Floats, cross: Floats) -> tuple[Floats, Floats]:
        """Return X' diag(``own``) X and X'C."""
        above, below = (
            cross_products(blocks, np.maximum(side * own, 0)).matrix for side in (1, -1)
        )
        return above - below, Stack(blocks, len(own)).transpose_dot(cross)

    def middle(self, system: System) -> Floats:
        kept, factor = cholesky.sequential_cholesky(self.information, 1e-3 * np.diag(system.matrix))
        if not kept.all():  # the likelihood is not curved at the fit, as it is on average
            return (self.errors or Independent()).middle(system)
        if self.errors:
            bread = cholesky.solve(factor, system.matrix)
            return bread.T @ self.errors.middle(system) @ bread
        half = cholesky.forward_solve(factor, system.matrix)
        return half.T @ half


def covariance(system: System, errors: Errors, drift: Estimate | None = None) -> QuadraticForm:
    """Return the covariance at unit scale: of each parametric block, then of each smoother."""
    core, middle = system.inverse, errors.middle(system)
    if middle is not system.matrix:
        core = core @ middle @ core.T
    if drift is not None:  # the variances of random effects are uncertain too
        move = np.append(drift.u, np.zeros(system.count - len(drift.u)))
        for at, own in enumerate(drift.coefficients):
            if system.reduced[at].mixing is None:
                weighted = system.weights * system.bases[at].dot(own)
                move[system.columns[at]] = (
                    system.bases[at].transpose_dot(weighted) @ system.reduced[at].directions
                )
        core = core + np.outer(move, move)
    return QuadraticForm(core, (*system.parametric.parts, *_smoother_parts(system, system.count)))


def hat_form(system: System, parametric: Sequence[Part]) -> QuadraticForm:
    """Return z' M^-1 e as a symmetric form in the ``parametric`` parts, each basis and each Y."""
    width = len(system.gram.matrix) - 1
    core = np.zeros((width, width))
    core[: system.count, system.equations] = system.inverse
    parts = [*parametric, *_smoother_parts(system, width)]
    parts += [Part(where, np.eye(len(where))) for where in system.loading_columns.values()]
    return QuadraticForm((core + core.T) / 2, tuple(parts))


def hat_values(system: System) -> Floats:
    """Return w z' M^-1 e for each row."""
    matrices, parts = system.parametric.own_rows()
    form = hat_form(system, parts)
    leverage = np.empty(len(system.weights))
    for block in row_blocks(len(leverage), 1, 50_000):
        rows = [
            each.take(block) if isinstance(each, Basis) else each[block]
            for each in (*matrices, *system.bases)
        ]
        rows += [loadings.rows(block) for loadings in system.loadings.values()]
        leverage[block] = form.diagonal(dict(enumerate(rows)))
    return system.weights * leverage


def _smoother_parts(system: System, width: int) -> list[Part]:
    parts = []
    for position, (each, where) in enumerate(zip(system.reduced, system.columns, strict=True)):
        if position == system.absorbed:
            variances = 1 / (system.gram.totals + system.level_penalty)
            slopes = system.gram.cross[:, :width] * variances[:, None]
            parts.append(Part(np.arange(width), -slopes, None, variances, each.mixing))
        elif each.mixing is not None:
            parts.append(Part(where, mixing=each.mixing))
        else:
            parts.append(Part(where, each.directions, each.remainder, shortcut=each.shortcut))
    return parts
