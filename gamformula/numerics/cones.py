"""The shortest step that satisfies linear inequalities, by Goldfarb and Idnani's dual method."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from gamformula.numerics.arrays import Floats, Ints

# A row of unit length that is this near to a combination of others depends on them.
_DEPENDENT = 1e-9
# An inequality that fails by this share of the step holds but for rounding.
_ROUNDING = 1e-14


class Step(NamedTuple):
    """A step z, the rows that bind there, and an orthonormal column for each of them in turn."""

    z: Floats
    binding: Ints
    basis: Floats


def shortest_step(rows: Floats, bounds: Floats) -> Step:
    """Return the shortest z with ``rows`` @ z >= ``bounds``, which some z must satisfy.

    The rows have unit length, and may depend on each other, as they do where a curve is flat. The
    worst inequality is made to bind, and others are let go if their multipliers reach zero.
    """
    active, spared = _Active(rows), np.zeros(len(rows), dtype=bool)
    for _ in range(50 * len(rows)):
        gaps = bounds - rows @ active.z
        gaps[spared] = gaps[active.members] = 0
        worst = int(gaps.argmax())
        if gaps[worst] <= _ROUNDING * np.sqrt(active.z @ active.z):
            break
        # A row that the binding ones make impossible to satisfy can fail only by their rounding.
        spared[worst] = not active.add(worst, float(gaps[worst]))
    binding = np.sort(np.array(active.members, dtype=np.intp))
    return Step(active.z, binding, np.linalg.qr(rows[binding].T)[0].astype(float))


class _Active:
    """The rows that bind, with their multipliers and the QR decomposition of their transpose."""

    def __init__(self, rows: Floats) -> None:
        most = min(rows.shape)
        self.rows, self.z = rows, np.zeros(rows.shape[1])
        self.members: list[int] = []
        self._multipliers = np.zeros(0)
        self._q = np.zeros((rows.shape[1], most), order="F")
        self._r = np.zeros((most, most), order="F")

    def add(self, at: int, gap: float) -> bool:
        """Move until a row that fails by ``gap`` binds, and tell whether it could."""
        row, own = self.rows[at], 0.0
        while True:
            count = len(self.members)
            q = self._q[:, :count]
            inside = row @ q
            outside = row - q @ inside
            again = outside @ q
            outside -= q @ again
            inside += again
            square = float(outside @ outside)
            full = gap / square if square > _DEPENDENT**2 else np.inf
            falls = lapack.dtrtrs(self._r[:count, :count], inside)[0] if count else inside
            falling = np.flatnonzero(falls > _DEPENDENT)
            limits = self._multipliers[falling] / falls[falling]
            length = min(full, limits.min(initial=np.inf))
            if length == np.inf:
                return False
            self._multipliers = np.maximum(self._multipliers - length * falls, 0)
            own += length
            if full < np.inf:
                self.z += length * outside
                gap -= length * square
            if length == full:
                self._q[:, count] = outside / square**0.5
                self._r[:count, count], self._r[count, count] = inside, square**0.5
                self._multipliers = np.append(self._multipliers, own)
                self.members.append(at)
                return True
            self._drop(int(falling[limits.argmin()]))

    def _drop(self, place: int) -> None:
        count = len(self.members)
        del self.members[place]
        self._multipliers = np.delete(self._multipliers, place)
        if left := count - 1:
            q, r = linalg.qr_delete(
                self._q[:, :count], self._r[:count, :count], place, 1, "col", check_finite=False
            )
            self._q[:, :left], self._r[:left, :left] = q[:, :left], r[:left]
