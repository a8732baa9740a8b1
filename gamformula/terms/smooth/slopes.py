"""lme4's ``(x | g)`` and ``(x || g)``: some parametric terms again for each level, as random."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.errors import DataError, FormulaError
from gamformula.formula import writing
from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.basis import as_dense
from gamformula.numerics.symbols import ZERO, Expression, estimate, total
from gamformula.terms.base import INTERCEPT, Term
from gamformula.terms.call import Call, Signature
from gamformula.terms.smooth.random import Grouped

_MOST = {"correlated": 10, "independent": 30, "alike": 30}


@dataclass(frozen=True, eq=False, repr=False)
class Slopes(Grouped):
    """The columns of ``parts``, after any ``intercept``, with a coefficient for each level.

    Attributes
    ----------
    structure
        The effects are "correlated", "independent", or independent and "alike" in variance.
    standardising
        The coefficients are those of the columns times this, on which the fit ignores units.
    """

    intercept: bool
    parts: tuple[Term, ...]
    structure: str
    standardising: Floats

    signature = Signature(role="group", inner=True)

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Slopes":
        structure = {"|": "correlated", "||": "independent"}.get(call.name, "alike")
        if any(part.is_smoother for part in call.inner):
            raise FormulaError(
                'For a random curve, write s(x, g, bs="fs"), or ns(x, 3) before the |.'
            )
        inner = {each.label: each for part in call.inner for each in part.variables}
        variables = (*inner.values(), *call.variables)
        term = cls(call.label, variables, call.has_intercept, call.inner, structure, np.eye(0))
        count = len(term.effects)
        if not 0 < count <= _MOST[structure]:
            raise DataError(
                f"A level would have {count} effects, and can have 1 to {_MOST[structure]}."
            )
        triangle = np.linalg.qr(term._columns(frame) / np.sqrt(frame.size), mode="r")
        lengths = np.hypot.reduce(triangle, axis=0)
        if len(triangle) < count or (np.abs(np.diag(triangle)) <= 1e-13 * lengths).any():
            raise DataError("Its effects are linear combinations of each other. Leave one out.")
        if structure == "correlated":
            return replace(
                term, standardising=np.linalg.inv(triangle * np.sign(np.diag(triangle))[:, None])
            )
        return replace(
            term,
            standardising=np.eye(count)
            / (lengths if structure == "independent" else lengths.mean()),
        )

    @cached_property
    def effects(self) -> tuple[str, ...]:
        return (INTERCEPT,) * self.intercept + tuple(n for part in self.parts for n in part.names)

    def _columns(self, frame: Frame) -> Floats:
        constant = np.ones((frame.size, int(self.intercept)))
        return np.hstack([constant, *(as_dense(part.columns(frame)) for part in self.parts)])

    def values(self, frame: Frame) -> Floats:
        return np.asarray(self._columns(frame) @ self.standardising)

    @property
    def patterns(self) -> Floats:
        count = len(self.effects)
        if self.structure == "alike":
            return super().patterns
        rows, columns = np.tril_indices(count) if self.is_correlated else np.diag_indices(count)
        return np.asarray(np.eye(count * count)[rows * count + columns]).reshape(-1, count, count)

    @property
    def to_effects(self) -> Floats:
        return self.standardising

    @property
    def is_correlated(self) -> bool:
        return self.structure == "correlated"

    def covers(self, frame: Frame) -> Bools:
        covered = [super().covers(frame), *(part.covers(frame) for part in self.parts)]
        return np.asarray(np.all(covered, axis=0))

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        by_level = coefficients[1].reshape(len(self.levels), -1)
        return writing.by_level(self.group, list(map(self._written_level, by_level)), ZERO)

    def _written_level(self, coefficients: Floats) -> Expression:
        effects = self.to_effects @ coefficients
        starts = np.cumsum([self.intercept, *(part.width for part in self.parts)])
        own = np.split(effects, starts)[1:-1]
        parts = (part.written([each]) for part, each in zip(self.parts, own, strict=True))
        return total([*map(estimate, effects[: self.intercept]), *parts])
