"""Thin plate regression splines: the smoothest functions under a penalty that has no direction.

The construction is that of Wood (2003), "Thin plate regression splines": the radial functions at
some knots are cut to the leading eigenvectors of their own matrix.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from gamformula.numerics.arrays import Floats, row_blocks

_LEAST_KNOTS, _POINTS_PER_KNOT = 128, 16
_UNSEEN = 1e-12


def monomials(dimensions: int, order: int) -> list[tuple[int, ...]]:
    """Return the powers of each polynomial that the penalty ignores, the constant first."""
    every = (powers[::-1] for powers in itertools.product(range(order), repeat=dimensions))
    return sorted((powers for powers in every if sum(powers) < order), key=sum)


def distinct_points(points: Floats) -> Floats:
    """Return the distinct rows, in an order that does not depend on the one given."""
    ordered = points[np.lexsort(points.T)]
    return np.asarray(ordered[np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))])


@dataclass(frozen=True, eq=False)
class ThinPlate:
    """Functions of (x - ``centre``) / ``spread``: the polynomials, then ever rougher ones.

    Attributes
    ----------
    order
        Of the derivatives that are penalised.
    functions
        By column, the weights of the radial function at each knot and then of the polynomials.
    roughness
        The penalty of each, which add. They are orthonormal over the knots.
    """

    centre: Floats
    spread: float
    order: int
    knots: Floats
    functions: Floats
    roughness: Floats

    @classmethod
    def of(cls, distinct: Floats, order: int, size: int) -> "ThinPlate":
        """Find at most ``size`` functions for these distinct points."""
        centre = distinct.mean(axis=0)
        unit = np.abs(distinct - centre).max()
        spread = float(unit * np.sqrt(np.square((distinct - centre) / unit).sum(axis=1).mean()))
        count = 2 ** math.ceil(math.log2(max(_LEAST_KNOTS, 2 * size)))
        knots = _knots((distinct - centre) / spread, count)
        radial, plain = _radial(knots, knots, order), polynomials(knots, order)
        values, vectors = np.linalg.eigh(radial)
        leading = vectors[:, np.argsort(-np.abs(values))[:size]]
        orthonormal, triangle = np.linalg.qr(plain)
        weights = leading @ linalg.null_space(orthonormal.T @ leading)
        energy, turn = np.linalg.eigh(weights.T @ radial @ weights)
        energy *= np.sign(energy.sum())
        seen = energy > _UNSEEN * energy.max()
        weights = weights @ turn[:, seen] / np.sqrt(energy[seen])
        trend = np.linalg.solve(triangle, orthonormal.T @ radial @ weights)
        _, sizes, turn = np.linalg.svd(radial @ weights - plain @ trend, full_matrices=False)
        sizes, free = sizes / np.sqrt(len(knots)), len(triangle)
        first = np.vstack(
            (np.zeros((len(knots), free)), np.linalg.inv(triangle) * len(knots) ** 0.5)
        )
        functions = np.hstack((first, np.vstack((weights, -trend)) @ turn.T / sizes))
        return cls(centre, spread, order, knots, functions, np.append(np.zeros(free), sizes**-2.0))

    def values(self, points: Floats) -> Floats:
        """Return the functions at each row of ``points``."""
        scaled, count = (points - self.centre) / self.spread, len(self.knots)
        values = polynomials(scaled, self.order) @ self.functions[count:]
        for block in row_blocks(len(points), count, 50_000):
            values[block] += _radial(scaled[block], self.knots, self.order) @ self.functions[:count]
        return values


def _knots(points: Floats, count: int) -> Floats:
    """Return the centres of ``count`` cells with equally many points, or all of a few points.

    Each cell is halved across its longest axis, so that turning the points turns the knots.
    """
    if len(points) <= 2 * count:
        return points
    used = count * min(len(points) // count, _POINTS_PER_KNOT)
    outwards = np.argsort(np.square(points).sum(axis=1).round(9), kind="stable")
    cells = points[outwards[np.arange(used) * (len(points) - 1) // (used - 1)]][None]
    while len(cells) < count:
        centred = cells - cells.mean(axis=1, keepdims=True)
        longest = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred)[1][:, :, -1:]
        cells = np.take_along_axis(cells, (centred @ longest).argsort(axis=1), axis=1)
        cells = cells.reshape(2 * len(cells), -1, points.shape[1])
    return np.asarray(cells.mean(axis=1))


def polynomials(points: Floats, order: int) -> Floats:
    """Return a column for each of the ``monomials``."""
    powers = monomials(points.shape[1], order)
    return np.column_stack([points.T.repeat(each, axis=0).prod(axis=0) for each in powers])


def _radial(points: Floats, knots: Floats, order: int) -> Floats:
    """Return r^(2 order - d) at each distance r, times log(r^2) if the dimension d is even."""
    left = np.column_stack((points, np.square(points).sum(axis=1), np.ones(len(points))))
    right = np.column_stack((-2 * knots, np.ones(len(knots)), np.square(knots).sum(axis=1)))
    squares = left @ right.T
    np.maximum(squares, 1e-300, out=squares)
    power, is_odd = divmod(2 * order - points.shape[1], 2)
    radial: Floats = np.sqrt(squares) if is_odd else np.log(squares)
    for _ in range(power):
        radial *= squares
    return radial
