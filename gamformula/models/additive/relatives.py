"""Which terms must move together for the effect of one of them to mean anything."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamformula.formula.data.columns import Column, Factor, Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.variable import Variable
from gamformula.terms.base import Term
from gamformula.terms.design import Design


@dataclass(frozen=True, eq=False)
class Relatives:
    """Some ``terms``, and how each of their variables gets its values.

    Attributes
    ----------
    free
        Those along which the effect is given.
    held
        Those that stay at their training mean, unless the rows have them.
    derived
        Those that are computed from the others, such as I(x^2) or I(x * z).
    left_out
        The labels of the terms that share a column with the effect, but cannot be moved with it.
    """

    terms: tuple[Term, ...]
    free: tuple[Variable, ...]
    held: dict[Variable, float]
    derived: tuple[Variable, ...]
    left_out: tuple[str, ...]

    @classmethod
    def of(cls, design: Design, term: Term, whole: bool) -> "Relatives":
        """Gather a term, the terms that it builds on, and those that join its columns to others.

        The ``whole`` effect varies along every variable of the term's interactions and, for a line
        in x, has the other parametric terms that are made from x alone. Otherwise the effect varies
        along the term's own variables alone. That of a distributed lag is cumulative: the series
        has one value at all its lags.
        """
        if term.lags:
            return cls((term,), term.variables[:1], {}, (), ())
        above, own = design.above(term) * whole, _sources(term.variables)
        known = {each.label: each for each in design.reader.predictors}

        def variables(of: Term) -> list[Variable]:
            return [known[each.label] for each in of.variables]

        columns = {each.sources[0]: each for each in design.reader.predictors if each.is_column}
        free = dict.fromkeys(variables(term))
        partners = [
            other
            for other in design.terms.values()
            if not (term.is_random or other.is_random)
            and (sources := _sources(other.variables)) & own
            and sources - own
            and (whole or not (other.is_surface or _adds_factor(other, term)))
        ]
        held: dict[Variable, None] = {}
        derived: dict[Variable, None] = {}
        included, left_out = [term], []
        for other in dict.fromkeys(above + partners):
            rest = [each for each in variables(other) if each not in variables(term)]
            made = [each for each in rest if _sources([each]) & own]
            needed = [columns.get(source) for source in _sources(made) - own]
            if None in needed or any(
                columns.get(s) not in variables(term) for s in _sources(made) & own
            ):
                left_out.append(other.label)
                continue
            included.append(other)
            derived |= dict.fromkeys(made)
            for each in [v for v in rest if v not in made] + sorted(filter(None, needed), key=repr):
                (free if other in above or each.is_factor else held)[each] = None
        crossed = any(len(each.crossed) > 1 or each.by for each in (term, *above))
        if is_line := whole and term.is_line and term.variables[0].is_column:
            others = (each for each in design.reader.predictors if each not in free)
            derived |= {each: None for each in others if each.sources == term.variables[0].sources}
        moving = {*free, *derived}
        terms = [
            other
            for other in design.terms.values()
            if other in included
            or (
                moving.issuperset(variables(other))
                and (crossed or (is_line and not other.is_smoother))
            )
        ]
        means = {v: design.means.get(v.label, sum(v.range) / 2) for v in held if v not in free}
        return cls(tuple(terms), tuple(free), means, tuple(derived), tuple(left_out))

    def complete(self, frame: Frame) -> Frame:
        """Return a frame of the free variables with the held and the derived ones added."""
        if self.terms[0].lags:
            tied = {each.label: frame[self.free[0].label] for each in self.terms[0].variables}
            return Frame.of(tied | dict(frame.columns))
        if not (self.held or self.derived):
            return frame
        means = {
            v.label: Numeric(np.full(frame.size, mean), v.unit) for v, mean in self.held.items()
        }
        columns = means | dict(frame.columns)
        inputs = [each for each in (*self.free, *self.held) if self.derived and each.is_column]
        source = Source({each.sources[0][0]: shown_column(columns[each.label]) for each in inputs})
        return Frame.of(
            columns | {each.label: each.evaluate(source, None) for each in self.derived}
        )


def shown_column(column: Column) -> Any:
    """Return a column as users know it: numbers, dates or categories."""
    if isinstance(column, Factor):
        return pd.Categorical.from_codes(column.codes.astype(int), pd.Index(column.levels))
    return column.unit.show(column.values)


def _sources(variables: Iterable[Variable]) -> set[tuple[str, int]]:
    return {source for variable in variables for source in variable.sources}


def _adds_factor(other: Term, term: Term) -> bool:
    return any(v.is_factor and _sources([v]) - _sources(term.variables) for v in other.variables)
