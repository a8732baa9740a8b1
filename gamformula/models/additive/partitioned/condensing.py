"""One pass of local scoring: the working regression of all the rows, condensed to a few."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gamformula.engine.additive.condensed import Root, condensed
from gamformula.engine.additive.gram import Columns, DenseBlock
from gamformula.engine.additive.marginal import expected_rows
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.problem import Problem
from gamformula.families.gaussian import Gaussian
from gamformula.families.likelihood import Likelihood, Point
from gamformula.families.links import get_link
from gamformula.families.steps import Parameters
from gamformula.formula.data.frame import Frame
from gamformula.models.additive.layout import Layout
from gamformula.models.additive.partitioned.columns import (
    DENSE,
    KERNELS,
    Catalogue,
    Key,
    Matrices,
    matrices_of,
)
from gamformula.models.additive.partitioned.excess import tally
from gamformula.models.additive.partitioned.predictor import Predictor, combined
from gamformula.models.additive.partitioned.reading import BLOCK_ROWS, blocks_of
from gamformula.models.additive.partitioned.study import Study
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.dense import DenseBasis
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.splines.ridge import RidgeSmoother
from gamformula.terms.base import INTERCEPT
from gamformula.terms.design import Design

RESIDUAL, COUPLING = "(residual)", "(coupling)"
_NORMAL = Gaussian(get_link("identity"))


class Scored(NamedTuple):
    """The working regression on some rows.

    Attributes
    ----------
    extras
        Further columns whose products are wanted.
    nodes
        With random effects, values of each row's linear predictor and their probabilities.
    """

    residuals: Floats
    weights: Floats
    extras: dict[str, Floats]
    nodes: tuple[Floats, Floats] | None = None


def plain(point: Point, frame: Frame, matrices: Matrices) -> Scored:
    """Return the family's own working regression."""
    return Scored(*point.working(), {})


@dataclass(frozen=True, eq=False)
class Working:
    """The working regression at a ``predictor``, on the columns of a ``catalogue``.

    Attributes
    ----------
    score
        Gives the residuals and weights.
    parameters, df
        The family's parameters whose derivatives are wanted, and the model's df for each row.
    has_counts
        Whether the responses are counts that can be overdispersed.
    """

    predictor: Predictor
    catalogue: Catalogue
    score: Callable[[Point, Frame, Matrices], Scored] = plain
    parameters: Parameters | None = None
    df: float = 0.0
    has_counts: bool = False

    @property
    def shared(self) -> list[str]:
        """The terms of the predictor that have columns. The residuals hold the others."""
        own, listed = self.predictor.design.terms, self.catalogue.terms
        return [at for at in self.predictor.coefficients if own.get(at) is listed.get(at)]

    def _regression(
        self, frame: Frame, own: Matrices, point: Point
    ) -> tuple[Matrices, dict[Key, Columns], Scored]:
        """Return the catalogue's matrices and blocks, given the predictor's ``own`` matrices."""
        shared, coefficients, data = self.shared, self.predictor.coefficients, point.likelihood
        others = {at: term for at, term in self.catalogue.terms.items() if at not in shared}
        matrices, scored = own | matrices_of(others, frame), self.score(point, frame, own)
        rest = combined(own, coefficients, [at for at in coefficients if at not in shared])
        extras = {RESIDUAL: (scored.residuals + rest)[:, None], **scored.extras}
        if coupling := data.family.coupling(data.y, point.eta, data.weights):
            extras[COUPLING] = coupling[0].toarray() / point.working()[1][:, None]
        further = {(name, 0): DenseBlock.of(columns) for name, columns in extras.items()}
        return matrices, self.catalogue.blocks(matrices, frame) | further, scored

    def blocks(self, frame: Frame) -> tuple[dict[Key, Columns], Floats]:
        """Return all the blocks on some rows, and the weights."""
        own = self.predictor.matrices(frame)
        _, blocks, scored = self._regression(frame, own, self.predictor.point(frame, own))
        return blocks, scored.weights

    def sums(self, frame: Frame) -> dict[Any, Any]:
        """Return all that a step needs of some rows."""
        own = self.predictor.matrices(frame)
        point = self.predictor.point(frame, own)
        data, family = point.likelihood, point.likelihood.family
        if point.deviance == np.inf:
            return {"deviance": np.inf}
        matrices, blocks, scored = self._regression(frame, own, point)
        sums = self.catalogue.sums(blocks, matrices, frame, scored.weights)
        sums |= {"deviance": point.deviance, "reported": point.reported_deviance}
        sums |= {"information": scored.weights.sum(), "units": family.deviance_units(data.weights)}
        sums["squares"] = (scored.weights * scored.residuals) @ scored.residuals
        sums["response"] = np.array([data.weights @ data.y, data.weights.sum()])
        if self.has_counts:
            sums["excess"] = tally(point, scored.weights)
        if self.parameters:
            rows = data.y, point.eta, data.weights, self.df * frame.size
            if scored.nodes and family.parameters:
                rows = expected_rows(point, *scored.nodes, rows[3])
            sums["slopes"] = self.parameters.slopes(family, *rows)
        return sums


@dataclass(frozen=True, eq=False)
class Condensed:
    """A ``working`` regression as the ``sums`` over all the rows, and a few rows that have them."""

    study: Study
    working: Working
    sums: dict[Any, Any]

    @classmethod
    def of(cls, study: Study, working: Working) -> "Condensed":
        """Make the pass."""
        # Each block adds a row for every level, which many rows must repay.
        key = working.catalogue.absorbed
        levels = len(working.catalogue.terms[key[0]].variables[-1].levels) if key else 0
        split = partial(blocks_of, rows=max(BLOCK_ROWS, 5 * levels))
        return cls(study, working, study.rows.total(working.sums, split))

    @cached_property
    def root(self) -> Root:
        """The condensed rows."""
        return Root(self.sums["gram"], self.sums.get(self.working.catalogue.absorbed))

    def block(self, key: Key) -> Any:
        """Return one block on the condensed rows, or None if there is no such block."""
        places = list(self.sums["blocks"])
        return self.root.block(places.index(key)) if key in places else None

    @cached_property
    def matrices(self) -> Matrices:
        """The catalogue's terms on the condensed rows."""
        catalogue = self.working.catalogue
        dense = self.block(DENSE) @ catalogue.triangle
        matrices: Matrices = {label: [dense[:, span]] for label, span in catalogue.spans.items()}
        for label in catalogue.terms.keys() - catalogue.spans.keys():
            matrices[label] = [sparse.csr_array(self.block((label, 0)))]
        for key, mapping in catalogue.mappings.items():
            basis: Basis
            if catalogue.terms[key[0]].is_random:
                basis = Basis(sparse.csr_array(self.block(key)))
            else:
                basis = DenseBasis.of(np.ascontiguousarray(self.block(key)), mapping)
            matrices[key[0]].append(basis)
        return matrices

    @property
    def residuals(self) -> Floats:
        """The working response, less the predictor's terms that have columns."""
        return np.asarray(self.block((RESIDUAL, 0))[:, 0])

    @cached_property
    def response(self) -> Floats:
        """The working response, without the offset."""
        coefficients = self.working.predictor.coefficients
        return self.residuals + combined(self.matrices, coefficients, self.working.shared)

    def parametric(self, design: Design, prefix: str = "") -> Parametric:
        """Return the parametric columns of some of the terms, whose labels here have a prefix."""
        labels = [prefix * (label != INTERCEPT) + label for label in Layout.of(design).blocks]
        own = Parametric.of([self.matrices[label][0] for label in labels], np.ones(self.root.size))
        return replace(own, stands_for=self.study.rows.count)

    def problem(self, design: Design) -> "CondensedProblem":
        """Return the regression on some of the terms."""
        smoothers = [
            self._smoother(label, at, each)
            for label, term in design.terms.items()
            for at, each in enumerate(self.study.smoothers(term), 1)
        ]
        ones = np.ones(self.root.size)
        data = Likelihood(_NORMAL, self.response, ones, ones)
        return CondensedProblem(data, 0 * ones, self.parametric(design), smoothers, self)

    def _smoother(self, label: str, at: int, smoother: Smoother) -> Smoother:
        sums = self.sums.get((label, at))
        if self.working.catalogue.terms[label].is_random:
            sums = sums, self.sums["information"] / self.study.rows.count
        return condensed(smoother, self.matrices[label][at], sums, self.block((label, KERNELS)))


@dataclass(frozen=True, eq=False)
class CondensedProblem(Problem):
    """Least squares on the rows of a ``source``."""

    source: Condensed

    def adopted(self, smoother: Smoother, position: int, mapping: Floats) -> Smoother:
        assert isinstance(smoother, RidgeSmoother)
        return replace(smoother, basis=self.bases[position].with_mapping(mapping))
