"""A factor, coded by contrasts: a bare text or categorical column, factor() or C()."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from formulaic.transforms.contrasts import HelmertContrasts, PolyContrasts, SumContrasts

from gamformula.errors import DataError, FormulaError
from gamformula.formula import writing
from gamformula.formula.data.columns import Factor, Level, level_name
from gamformula.formula.data.factors import level_position
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.functions import CONTRASTS
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.basis import sparse_rows
from gamformula.numerics.symbols import Expression, estimate
from gamformula.terms.base import Matrix, Term
from gamformula.terms.call import Call, Signature

# Indicators with more columns than this are sparse.
MAX_DENSE_INDICATORS = 8
MAX_POLY_LEVELS = 20

_CODINGS = {"sum": SumContrasts, "helmert": HelmertContrasts, "poly": PolyContrasts}


@dataclass(frozen=True, eq=False, repr=False)
class Categorical(Term):
    """One effect for each level of a factor.

    Attributes
    ----------
    levels
        Those of the training rows, in order.
    contrasts
        "treatment", "sum", "helmert" or "poly"; or "none" for an indicator of every level, which
        stands in for an intercept or a lower term that the model lacks.
    reference
        The level that treatment contrasts compare the others with.
    """

    levels: tuple[Level, ...]
    contrasts: str
    reference: Level | None

    signature = Signature(
        {"contr": None, "base": None, "ref": None, "reference": None, "contrasts": None},
        role="factor",
        words=(*CONTRASTS, "Treatment", "Sum", "Helmert", "Poly"),
    )
    shown: ClassVar[tuple[str, ...]] = ("levels", "contrasts", "reference")

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Categorical":
        levels = call.variables[0].levels
        check_levels(levels)
        return cls(call.label, call.variables, levels, *_coding(call, levels))

    @property
    def is_indicators(self) -> bool:
        """Whether each column marks one level."""
        return self.contrasts in ("treatment", "none")

    @property
    def is_sparse(self) -> bool:
        return self.is_indicators and self.width > MAX_DENSE_INDICATORS

    @property
    def width(self) -> int:
        return len(self.levels) - (self.contrasts != "none")

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.is_indicators:
            return tuple(self.label + level_name(self.levels[code]) for code in self._marked)
        if self.contrasts == "poly":
            suffixes = [".L", ".Q", ".C", *(f"^{i}" for i in range(4, self.width + 1))]
            return tuple(self.label + suffix for suffix in suffixes[: self.width])
        return tuple(f"{self.label}{i + 1}" for i in range(self.width))

    def codes(self, frame: Frame) -> Ints:
        """Return each row's position in ``levels``."""
        return frame.codes(self.variables[0].label)

    @property
    def sloped(self) -> tuple[Variable, ...]:
        return ()

    @property
    def compares_levels(self) -> bool:
        return self.variables[0].is_factor and self.contrasts != "none"

    @property
    def baseline(self) -> Level | None:
        return self.reference if self.variables[0].is_factor else None

    def factors(self, frame: Frame) -> list[Factor]:
        return [Factor(self.codes(frame), self.levels)]

    def indicators(self, frame: Frame) -> tuple[Ints, Floats]:
        """Return each row's column and its value there, n x 1. The reference has the value 0."""
        positions = np.full(len(self.levels), -1)
        positions[self._marked] = np.arange(self.width)
        positions = positions.take(self.codes(frame))[:, None]
        return np.maximum(positions, 0), (positions >= 0).astype(np.float64)

    def columns(self, frame: Frame) -> Matrix:
        if self.is_sparse:
            matrix = sparse_rows(*self.indicators(frame), self.width)
            matrix.eliminate_zeros()
            return matrix
        return self.dense_columns(frame)

    def dense_columns(self, frame: Frame) -> Floats:
        """Return the columns as an array, however many they are."""
        if self.is_indicators:
            return np.equal.outer(self._marked, self.codes(frame)).astype(np.float64).T
        return self._coding_matrix.T.take(self.codes(frame), axis=1).T

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        return self.by_level(list(map(estimate, self.per_level(coefficients[0]))))

    def per_level(self, coefficients: Floats) -> Floats:
        """Turn coefficients of the columns, along a first axis, into the value of each level."""
        if not self.is_indicators:
            return np.tensordot(self._coding_matrix, coefficients, 1)
        values = np.zeros((len(self.levels), *coefficients.shape[1:]))
        values[self._marked] = coefficients
        return values

    def by_level(self, values: Sequence[Expression]) -> Expression:
        """Return the expression that has one of ``values`` for each level."""
        return writing.by_level(self.variables[0], values)

    @cached_property
    def _marked(self) -> Ints:
        """The level that each indicator marks."""
        codes = np.arange(self.width)
        if self.contrasts == "treatment":
            codes[level_position(self.levels, self.reference) :] += 1
        return codes

    @cached_property
    def _coding_matrix(self) -> Floats:
        coding = _CODINGS[self.contrasts]().get_coding_matrix(range(len(self.levels)))
        return np.asarray(coding, dtype=np.float64)


def check_levels(levels: tuple[Level, ...]) -> None:
    """Refuse a factor that has nothing to compare."""
    if len(levels) < 2:
        raise DataError(
            f"The rows used have only the level {levels[0]!r}, and a factor needs two. "
            "Leave the term out."
        )


def _coding(call: Call, levels: tuple[Level, ...]) -> tuple[str, Level | None]:
    """Read the contrasts and the reference level from the arguments of C()."""
    given = {name: value for name, value in call.options.items() if value is not None}
    name = given.pop("contr", None) or given.pop("contrasts", "treatment")
    if isinstance(name, tuple) and len(name) == 2:
        name, given["inside"] = name
    name = str(name).removeprefix("contr.").lower()
    if name not in map(str.lower, CONTRASTS):
        raise FormulaError(
            f"The contrasts must be one of {', '.join(CONTRASTS)}, not {name!r}. "
            'For a reference level, write C(g, ref="b").'
        )
    if len(given) > (name == "treatment"):
        raise FormulaError("Give one coding, and one reference level for treatment contrasts only.")
    if name == "poly" and len(levels) > MAX_POLY_LEVELS:
        raise DataError(f"Polynomial contrasts take at most {MAX_POLY_LEVELS} levels. Use ns().")
    if name in _CODINGS:
        return name, None
    for argument, level in given.items():
        return "treatment", levels[level_position(levels, level, by_position=argument == "base")]
    return "treatment", levels[-1 if name == "sas" else 0]
