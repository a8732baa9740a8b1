"""Write a term that is a polynomial between known breaks, by reading it off its own columns."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from gamformula.formula.data.columns import Column, Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats
from gamformula.numerics.symbols import Expression, Pieces, Polynomial, estimate, is_zero
from gamformula.terms.base import Term

# A coefficient below this share of the values in its cell is the rounding error of a zero.
_ROUNDING = 1e-12


class Axis(NamedTuple):
    """The cells of a variable, in each of which a term is a polynomial of at most ``degree``.

    Attributes
    ----------
    x
        The variable, as it is to be written.
    edges
        The ends of the cells, in order. The outer polynomials continue beyond them, unless the
        term goes on as a ``straight`` line below or above.
    """

    variable: Variable
    x: Expression
    edges: Floats
    degree: int = 3
    straight: tuple[bool, bool] = (True, True)


def as_pieces(
    term: Term,
    coefficients: Sequence[Floats],
    axes: Sequence[Axis],
    fixed: Mapping[str, Column] | None = None,
) -> Expression:
    """Return a term as polynomial pieces along some axes, with any other variables ``fixed``."""
    cells = [_Cells.of(axis) for axis in axes]
    mesh = np.meshgrid(*(each.points.ravel() for each in cells), indexing="ij")
    everywhere = np.zeros(mesh[0].size, dtype=np.intp)
    columns = {label: value.take(everywhere) for label, value in (fixed or {}).items()}
    for axis, x in zip(axes, mesh, strict=True):
        columns[axis.variable.label] = Numeric(x.ravel(), axis.variable.unit)
    frame = Frame.of(columns)
    matrices = zip((term.columns(frame), *term.bases(frame)), coefficients, strict=True)
    values = sum(matrix.dot(own) for matrix, own in matrices)
    # The values, and then the coefficients, are cell x power for each axis in turn.
    table = np.reshape(values, [size for each in cells for size in each.points.shape])
    floor = _ROUNDING * np.abs(table).max(axis=tuple(range(1, table.ndim, 2)), keepdims=True)
    for at, each in enumerate(cells):
        table = np.moveaxis(
            each.solve(np.moveaxis(table, (2 * at, 2 * at + 1), (0, 1))),
            (0, 1),
            (2 * at, 2 * at + 1),
        )
    table = np.where(np.abs(table) > floor, table, 0.0)
    table /= reduce(np.multiply.outer, [each.units for each in cells])
    order = [*range(0, table.ndim, 2), *range(1, table.ndim, 2)]
    return _pieces(table.transpose(order), cells, [])


class _Cells(NamedTuple):
    """The cells of one axis, with the points at which to read each."""

    x: Expression
    breaks: Floats
    origins: Floats
    widths: Floats
    degrees: Floats
    points: Floats

    @classmethod
    def of(cls, axis: Axis) -> "_Cells":
        edges, (below, above) = np.unique(axis.edges), axis.straight
        span = edges[-1] - edges[0]
        origins, widths = edges[:-1], np.diff(edges)
        degrees = np.r_[[1] * below, np.full(len(widths), axis.degree), [1] * above]
        origins = np.r_[edges[:1][:below], origins, edges[-1:][:above]]
        widths = np.r_[[-span] * below, widths, [span] * above]
        # Chebyshev's points stay clear of the edges, where a term may jump.
        places = (1 - np.cos(np.pi * (np.arange(axis.degree + 1) + 0.5) / (axis.degree + 1))) / 2
        points = origins[:, None] + widths[:, None] * places
        return cls(axis.x, origins[1:], origins, widths, degrees, points)

    @property
    def units(self) -> Floats:
        """Each cell's width to each power."""
        return np.asarray(self.widths[:, None] ** np.arange(self.points.shape[1]))

    def solve(self, values: Floats) -> Floats:
        """Turn the values at each cell's points into coefficients of the powers of its place."""
        places = (self.points - self.origins[:, None]) / self.widths[:, None]
        flat = values.reshape(*places.shape, -1)
        solved = np.zeros_like(flat)
        for degree in np.unique(self.degrees).astype(int):
            own = self.degrees == degree
            used = np.linspace(0, places.shape[1] - 1, degree + 1).astype(int)
            powers = places[own][:, used, None] ** np.arange(degree + 1)
            solved[own, : degree + 1] = np.linalg.solve(powers, flat[own][:, used])
        return solved.reshape(values.shape)


def _pieces(table: Floats, cells: Sequence[_Cells], offsets: list[Expression]) -> Expression:
    if not cells:
        return polynomial(table, offsets)
    own = cells[0]
    values = [
        _pieces(part, cells[1:], [*offsets, own.x - origin])
        for part, origin in zip(table, own.origins.tolist(), strict=True)
    ]
    if all(map(is_zero, values)):
        return values[0]
    return (
        Pieces(own.x, tuple(own.breaks.tolist()), tuple(values)) if len(values) > 1 else values[0]
    )


def polynomial(table: Floats, offsets: Sequence[Expression]) -> Expression:
    """Return the polynomial whose coefficients have one dimension for each of the ``offsets``."""
    if not offsets:
        return estimate(float(table))
    coefficients = [polynomial(part, offsets[1:]) for part in table]
    while len(coefficients) > 1 and is_zero(coefficients[-1]):
        coefficients.pop()
    return Polynomial(offsets[0], tuple(coefficients)) if len(coefficients) > 1 else coefficients[0]
