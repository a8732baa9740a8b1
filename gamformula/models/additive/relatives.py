"""Which terms must move together for the effect of one of them to mean anything."""

from dataclasses import dataclass

from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.syntax.parser import parse
from gamformula.terms.base import Term
from gamformula.terms.design import Design
from gamformula.terms.parametric.interaction import Interaction
from gamformula.terms.parametric.linear import Linear
from gamformula.terms.smooth.spline import Smooth


@dataclass(frozen=True, eq=False)
class Relatives:
    """Some ``terms``, the variables that are ``free`` in them, and those that follow from these."""

    terms: tuple[Term, ...]
    free: tuple[Variable, ...]
    derived: tuple[tuple[Variable, Variable], ...] = ()

    @classmethod
    def of(cls, design: Design, term: Term, whole: bool) -> "Relatives":
        """Gather a term and, if it is an interaction or has ``by``, the terms that it builds on.

        The ``whole`` effect also has the interactions that the term is part of and, for a line in
        x, the other parametric terms that are made from x alone, such as I(x^2).
        """
        above = [
            design.terms[label] for label, below in design.contains.items() if term.label in below
        ]
        core = [term, *above] if whole else [term]
        free = {variable.label: variable for each in core for variable in each.variables}
        crossed = any(
            isinstance(each, Interaction) or (isinstance(each, Smooth) and each.by) for each in core
        )
        derived = {}
        if whole and isinstance(term, Linear) and parse(term.label).kind == "name":
            x = term.variables[0]
            made = (each for each in design.reader.predictors if each.sources == x.sources)
            derived = {each.label: (each, x) for each in made if each.label != x.label}
            free = {label: variable for label, variable in free.items() if label not in derived}
        terms = [
            other
            for other in design.terms.values()
            if {variable.label for variable in other.variables} <= free.keys() | derived.keys()
            and (other is term or crossed or (derived and not other.is_smoother))
        ]
        return cls(tuple(terms), tuple(free.values()), tuple(derived.values()))

    def complete(self, frame: Frame) -> Frame:
        """Return a frame of the free variables with the derived ones worked out."""
        if not self.derived:
            return frame
        columns = dict(frame.columns)
        for variable, x in self.derived:
            source = Source({x.sources[0][0]: x.unit.show(frame.numbers(x.label))})
            columns[variable.label] = variable.evaluate(source, None)
        return Frame.of(columns)
