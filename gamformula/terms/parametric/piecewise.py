"""piecewise(): polynomials between knots, in the truncated power basis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamformula.errors import FormulaError
from gamformula.formula import writing
from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Floats
from gamformula.numerics.local.polynomials import monomials
from gamformula.numerics.symbols import Expression
from gamformula.numerics.ties import distinct_values
from gamformula.terms.base import Term, numbered
from gamformula.terms.call import Call, Signature, check_distinct
from gamformula.terms.parametric.polynomial import check_powers
from gamformula.terms.parametric.regression_spline import MAX_DEGREE, MAX_DF, given_knots
from gamformula.terms.pieces import Axis, as_pieces

# Powers of x are taken about zero unless that loses more than this factor in accuracy.
_MAX_CANCELLATION = 1e3


@dataclass(frozen=True, eq=False, repr=False)
class Piecewise(Term):
    """Polynomials of ``degree`` whose derivatives up to ``continuity`` agree at the knots.

    The columns are (x - ``origin``)^j for j from 1 to the degree, and then for each knot
    (x - knot)^j where x >= knot, for j from continuity + 1 to the degree. Continuity -1 allows
    jumps. The origin is zero, or the smallest x if x is far from zero, as years are.
    """

    knots: Floats
    degree: int
    continuity: int
    origin: float

    signature = Signature({"knots": None, "degree": 3, "continuity": None})
    shown = ("knots", "degree", "continuity", "origin")
    is_basis = uses_range = True

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Piecewise":
        variable, degree = call.variables[0], call.integer("degree", 0, MAX_DEGREE)
        continuity = degree - 1
        if call.options["continuity"] is not None:
            continuity = call.integer("continuity", -1, degree - 1)
        distinct = len(distinct_values(frame.numbers(variable.label)))
        check_distinct(variable, distinct, 1)
        low, high = variable.range
        knots = given_knots(call, variable, low, high)
        df = degree + len(knots) * (degree - continuity)
        if not len(knots) or (knots[1:] == knots[:-1]).any() or df > MAX_DF:
            raise FormulaError(f"Give one or more distinct knots, for at most {MAX_DF} columns.")
        check_distinct(variable, distinct, df)
        is_far = max(-low, high) / (high - low) > _MAX_CANCELLATION ** (1 / max(degree, 1))
        origin = low if is_far else 0.0
        check_powers(max(origin - low, high - origin), degree)
        return cls(call.label, call.variables, knots, degree, continuity, origin)

    @property
    def names(self) -> tuple[str, ...]:
        return numbered(self.label, self.degree + len(self.knots) * (self.degree - self.continuity))

    def columns(self, frame: Frame) -> Floats:
        x = frame.numbers(self.variables[0].label)
        blocks = [monomials(x[None] - self.origin, self.degree)[1:]]
        for knot in self.knots:
            truncated = monomials(np.maximum(x[None] - knot, 0), self.degree)
            truncated[0] = x >= knot
            blocks.append(truncated[self.continuity + 1 :])
        return np.concatenate(blocks).T

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        (x,) = self.variables
        edges = np.append(x.range, self.knots)
        axis = Axis(x, writing.argument(x), edges, self.degree, straight=(False, False))
        return as_pieces(self, coefficients, [axis])
