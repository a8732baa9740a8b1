"""Coefficients and a family, as a worker needs them to find the likelihood of its rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gamformula.engine.additive.parametric import Parametric
from gamformula.errors import collect_warnings
from gamformula.families.base import Family
from gamformula.families.likelihood import Likelihood, Point
from gamformula.formula.data.frame import Frame
from gamformula.models.additive.layout import Layout
from gamformula.models.additive.partitioned.columns import Matrices, matrices_of
from gamformula.models.additive.partitioned.reading import blocks_of
from gamformula.models.response import read_response
from gamformula.numerics.arrays import Floats
from gamformula.terms.design import Design

# For the intercept and each term, those of its parametric columns and then of each smoother.
Coefficients: TypeAlias = dict[str, list[Floats]]
# From some rows and the sum of their terms, a likelihood to maximise in place of the family's own.
Loss: TypeAlias = Callable[[Frame, Floats], Point]


def by_term(
    design: Design, parametric: Parametric, u: Floats, curves: Sequence[Floats]
) -> Coefficients:
    """Sort the engine's coefficients by term."""
    parts = [*parametric.coefficients(u), *curves]
    return {label: [parts[at] for at in own] for label, own in Layout.of(design).parts.items()}


def combined(matrices: Matrices, coefficients: Coefficients, labels: Iterable[str]) -> Floats:
    """Return the sum of some terms."""
    total = np.zeros(len(next(iter(matrices.values()))[0]))
    for label in labels:
        for matrix, own in zip(matrices[label], coefficients[label], strict=True):
            total += matrix.dot(own)
    return total


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor, and the distribution around it."""

    design: Design
    coefficients: Coefficients
    family: Family
    loss: Loss | None = None

    def matrices(self, frame: Frame) -> Matrices:
        """Evaluate the terms on some rows."""
        return matrices_of(self.design.terms, frame)

    def terms(self, matrices: Matrices) -> Floats:
        """Return the linear predictor without the offset."""
        return combined(matrices, self.coefficients, self.coefficients)

    def likelihood(self, frame: Frame) -> Likelihood:
        """Return the family's likelihood for some rows."""
        with collect_warnings():  # which the kept rows gave
            return read_response(self.design.reader, frame, self.family)

    def point(self, frame: Frame, matrices: Matrices | None = None) -> Point:
        """Return the likelihood of some rows at the linear predictor."""
        blocks = [matrices] if matrices else map(self.matrices, blocks_of(frame))
        terms = np.concatenate([self.terms(each) for each in blocks])
        return (
            self.loss(frame, terms)
            if self.loss
            else self.likelihood(frame).at(frame.offset + terms)
        )
