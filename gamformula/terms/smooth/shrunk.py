"""A smoother whose straight lines are penalised too, so that it can vanish from the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gamformula.formula.data.columns import Factor
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.splines.ridge import RidgeSmoother
from gamformula.numerics.symbols import Expression, estimate
from gamformula.terms.base import Matrix, Restriction, Term


@dataclass(frozen=True, eq=False, repr=False)
class Shrunk(Term):
    """Another ``term``, with its polynomials as further smoothers that have a ridge penalty.

    Attributes
    ----------
    centres, spreads
        Each parametric column of the term enters as (column - centre) / spread.
    """

    term: Term
    centres: Floats
    spreads: Floats

    is_smoother = True

    @classmethod
    def around(cls, term: Term, frame: Frame) -> Term:
        """Return the term as one that can vanish, if it has lines that keep it from that."""
        if term.selectable is None or not term.selectable[1]:
            return term
        columns = sparse.csc_array(term.columns(frame))
        # With by=, the columns are zero where they should be, and must stay so.
        centres = np.zeros(term.width) if term.by else np.asarray(columns.mean(axis=0))
        spreads = [
            np.hypot.reduce(columns[:, [at]].toarray().ravel() - centre) / np.sqrt(frame.size)
            for at, centre in enumerate(centres)
        ]
        return cls(term.label, term.variables, term, centres, np.array(spreads))

    def __repr__(self) -> str:
        return repr(self.term)

    def __getattr__(self, name: str) -> Any:
        """Give the term's own facts, such as its knots."""
        if name.startswith("_") or name == "term":
            raise AttributeError(name)
        return getattr(self.term, name)

    @cached_property
    def _constants(self) -> list[int]:
        return list((self.term.selectable or ((), {}))[0])

    @cached_property
    def _lines(self) -> dict[str, list[int]]:
        lines = (self.term.selectable or ((), {}))[1]
        found = {name: [at for at in own if self.spreads[at]] for name, own in lines.items()}
        return {name: own for name, own in found.items() if own}

    @property
    def is_surface(self) -> bool:  # type: ignore[override]
        """Whether the term is."""
        return self.term.is_surface

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.term.names[at] for at in self._constants)

    @property
    def is_sparse(self) -> bool:
        return self.term.is_sparse

    def columns(self, frame: Frame) -> Matrix:
        if not self._constants:
            return np.empty((frame.size, 0))
        return self.term.columns(frame)[:, self._constants]

    def _line_bases(self, frame: Frame) -> list[Basis]:
        plain = self.term.columns(frame)
        columns = sparse.csc_array(plain if self.by else plain - self.centres)
        return [
            Basis(sparse.csr_array(columns[:, own] / self.spreads[own]), np.eye(len(own)))
            for own in self._lines.values()
        ]

    def bases(self, frame: Frame) -> list[Basis]:
        return self.term.bases(frame) + self._line_bases(frame)

    def smoothers(self, frame: Frame) -> list[Smoother]:
        lines = self._line_bases(frame)
        ridges = [RidgeSmoother(each, np.ones((1, each.size)), each.size, None) for each in lines]
        return [*self.term.smoothers(frame), *ridges]

    def restrictions(self) -> list[Restriction]:
        moved, first = [], 1 + len(self.term.smoother_names)
        for restriction in self.term.restrictions():
            rows = dict(restriction.rows)
            plain = rows.pop(0)
            for part, own in enumerate(self._lines.values(), first):
                if plain[:, own].any():
                    rows[part] = plain[:, own] / self.spreads[own]
            moved.append(replace(restriction, rows=rows))
        return moved

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        plain, first = np.zeros(self.term.width), 1 + len(self.term.smoother_names)
        plain[self._constants] = coefficients[0]
        for own, line in zip(self._lines.values(), coefficients[first:], strict=True):
            plain[own] = line / self.spreads[own]
        return self.term.written([plain, *coefficients[1:first]]) - estimate(
            float(plain @ self.centres)
        )

    def refined(self, frame: Frame, dfs: tuple[float, ...]) -> "Shrunk":
        term = self.term.refined(frame, dfs[: len(self.term.smoother_names)])
        return self if term is self.term else replace(self, term=term)

    @property
    def smoother_names(self) -> tuple[str, ...]:
        return (*self.term.smoother_names, *(f"{name} linear" for name in self._lines))

    def typed_df(self, non_linear: float, edf: float) -> float:
        return non_linear

    @property
    def fills_gaps(self) -> bool:
        return self.term.fills_gaps

    @property
    def bounded(self) -> tuple[Variable, ...]:
        return self.term.bounded

    @property
    def by(self) -> Variable | None:
        return self.term.by

    @property
    def cycle(self) -> float | None:
        return self.term.cycle

    @property
    def lags(self) -> tuple[int, ...]:
        return self.term.lags

    @property
    def is_curved(self) -> bool:
        return self.term.is_curved

    @property
    def shape_key(self) -> tuple[object, ...]:
        return self.term.shape_key

    def margins(self, frame: Frame) -> tuple[Term, ...]:
        return self.term.margins(frame)

    def landmarks(self, level: int) -> Floats | None:
        return self.term.landmarks(level)

    def factors(self, frame: Frame) -> list[Factor]:
        return self.term.factors(frame)
