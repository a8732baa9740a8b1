"""poly(): orthogonal or raw polynomials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from gamformula.errors import DataError
from gamformula.formula import writing
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import MAX_MAGNITUDE
from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.local.polynomials import monomials
from gamformula.numerics.symbols import Expression, Pieces
from gamformula.terms.base import Term, numbered
from gamformula.terms.call import Call, Signature, check_distinct
from gamformula.terms.pieces import polynomial

MAX_DEGREE = 30


@dataclass(frozen=True, eq=False, repr=False)
class Polynomial(Term):
    """The polynomials of degree 1 to ``degree``, orthonormal on the training rows unless ``raw``.

    With u = (x - ``center``) / ``spread``, and p[0] constant, they follow the recurrence
    norms[j+1] p[j+1] = (u - shifts[j]) p[j] - norms[j] p[j-1], where p[0] = 1 / norms[0].
    """

    degree: int
    raw: bool
    center: float
    spread: float
    shifts: Floats
    norms: Floats

    signature = Signature({"degree": 1, "raw": False})
    shown = ("degree", "raw")
    is_basis = True

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Polynomial":
        degree, raw = call.integer("degree", 1, MAX_DEGREE), call.flag("raw")
        x, (low, high) = frame.marginal(call.variables[0].label), call.variables[0].range
        check_distinct(call.variables[0], x.distinct()[1], degree, "degree")
        center, spread = (low + high) / 2, (high - low) / 2
        if raw:
            check_powers(max(-low, high), degree)
        shifts, norms = _recurrence((x.values - center) / spread, 0 if raw else degree)
        norms[0] = math.sqrt(x.size)
        return cls(call.label, call.variables, degree, raw, center, spread, shifts, norms)

    @property
    def names(self) -> tuple[str, ...]:
        return numbered(self.label, self.degree)

    def columns(self, frame: Frame) -> Floats:
        x = frame.numbers(self.variables[0].label)
        if self.raw:
            return monomials(x[None], self.degree)[1:].T
        p = np.empty((self.degree, len(x)))
        norms = self.norms.tolist()
        for block in row_blocks(len(x), 16):
            u = (x[block] - self.center) / self.spread
            previous, current = 0.0, 1 / norms[0]
            for j, shift in enumerate(self.shifts.tolist()):
                following = (u - shift) * current - norms[j] * previous
                previous, current = current, np.divide(following, norms[j + 1], out=p[j, block])
        return p.T

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        x, (own,) = writing.argument(self.variables[0]), coefficients
        if self.raw:
            return polynomial(np.append(0.0, own), [x])
        # Powers about one point lose their digits at a high degree, so that gets several.
        edges = np.linspace(-1, 1, 2 * math.ceil(self.degree / 10) ** 2 + 1) * self.spread
        edges = (edges + self.center).tolist()
        pieces = [polynomial(self._powers(own, origin), [x - origin]) for origin in edges[1::2]]
        return Pieces(x, tuple(edges[2:-1:2]), tuple(pieces)) if pieces[1:] else pieces[0]

    def _powers(self, coefficients: Floats, origin: float) -> Floats:
        """Return the coefficients of the powers of x - origin."""
        u = np.polynomial.Polynomial([(origin - self.center) / self.spread, 1 / self.spread])
        previous, current, result = 0 * u, u**0 / self.norms[0], 0 * u
        for j, shift in enumerate(self.shifts):
            following = (u - shift) * current - previous * self.norms[j]
            previous, current = current, following / self.norms[j + 1]
            result += current * coefficients[j]
        return np.asarray(result.coef)


def check_powers(magnitude: float, degree: int) -> None:
    """Refuse raw powers that would overflow or vanish."""
    if abs(math.log(magnitude)) * degree > math.log(MAX_MAGNITUDE):
        raise DataError(f"Values near {magnitude:.3g} cannot be raised to {degree}. Rescale them.")


def _recurrence(u: Floats, degree: int) -> tuple[Floats, Floats]:
    """Find the shifts and norms by the procedure of Stieltjes."""
    shifts, norms = [], [math.sqrt(len(u))]
    previous, current = np.zeros(len(u)), np.full(len(u), 1 / norms[0])
    for _ in range(degree):
        following = u * current
        shifts.append(following @ current)
        following = blas.daxpy(current, following, a=-shifts[-1])
        following = blas.daxpy(previous, following, a=-norms[-1])
        norms.append(math.sqrt(following @ following))
        following /= norms[-1]
        previous, current = current, following
    return np.array(shifts), np.array(norms)
