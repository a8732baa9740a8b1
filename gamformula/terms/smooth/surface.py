"""``s(x, z)``: the thin plate spline, which is equally smooth in every direction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.errors import DataError, DataWarning, FormulaError, warn
from gamformula.formula import writing
from gamformula.formula.data.columns import Column
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.dense import DenseBasis
from gamformula.numerics.spectrum import PLAIN, evidence
from gamformula.numerics.symbols import Expression, call, estimate, product, total
from gamformula.numerics.thin_plate import ThinPlate, distinct_points, monomials, polynomials
from gamformula.terms.call import Call, Signature
from gamformula.terms.smooth import by as copies
from gamformula.terms.smooth.low_rank import MOST_VALUES, LowRank, check_size
from gamformula.terms.smooth.options import MGCV_OPTIONS, is_unpenalised, read_basis, read_size
from gamformula.terms.smooth.tensor import check_inputs

# The basis is doubled when the df is more than this share of it, up to the most.
_CROWDED, _MOST_SIZE = 0.85, 400
# Beyond this ratio of spreads, the narrowest variable hardly counts.
_LOPSIDED = 50


@dataclass(frozen=True, eq=False, repr=False)
class Surface(LowRank):
    """A smooth function of variables that share a unit, with one chosen smoothness."""

    plate: ThinPlate

    signature = Signature(MGCV_OPTIONS, data=(2, 4), by=True)
    shown = ("k",)

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Surface":
        check_inputs(call, frame)
        if read_basis(call, "tp") != "tp":
            raise FormulaError(
                f'bs="{call.options["bs"]}" is a basis in one variable. Write te() to cross such '
                "bases, or leave out bs for a thin plate."
            )
        count = len(call.variables)
        order = (count + 3) // 2
        if call.options["m"] is not None:
            order = call.integer("m", count // 2 + 1, 4)
        free = len(monomials(count, order))
        typed, plain = read_size(call, free + 1), free + (27 if count == 2 else 100)
        roomy = min(int(frame.whole_size**0.42), 128, MOST_VALUES // frame.size)
        size = typed or (plain if is_unpenalised(call) else max(plain, roomy))
        check_size(size, size, frame.size)
        distinct = _distinct(frame, call.variables)
        _check_spread(call, distinct, order)
        plate = ThinPlate.of(distinct, order, size)
        return cls(call.label, call.variables, plate, grows=not typed)._completed(call, frame)

    def refined(self, frame: Frame, dfs: tuple[float, ...]) -> "Surface":
        is_crowded = self.grows and max(dfs) > _CROWDED * self.k
        return self._resized(frame, 2 * self.k) if is_crowded else self

    @property
    def may_grow(self) -> bool:
        return self.grows

    def enlarged(self, frame: Frame, binned: Floats) -> "Surface":
        excess = self._excess_power(binned)
        ranges = np.array([np.ptp(each.range) for each in self.inputs])
        frequencies = np.indices(excess.shape).reshape(excess.ndim, -1).T * (ranges.min() / ranges)
        slowest = np.argsort(np.square(frequencies).sum(axis=1), kind="stable")[:_MOST_SIZE]
        found = evidence(excess.ravel()[slowest], (np.arange(len(slowest)) >= self.k).astype(float))
        size = max(2 * self.k, int(1.5 * found.argmax()))
        return self._resized(frame, size) if found.max() > PLAIN else self

    def _resized(self, frame: Frame, wanted: int) -> "Surface":
        size = min(wanted, _MOST_SIZE, frame.size // 3, MOST_VALUES // frame.size)
        if size <= self.k:
            return self
        distinct = _distinct(frame, self.inputs)
        larger = replace(self, plate=ThinPlate.of(distinct, self.plate.order, size))
        return larger if larger.k > self.k else self

    @property
    def k(self) -> int:
        """The number of functions, with the constant."""
        return len(self.plate.roughness)

    @property
    def shape_key(self) -> tuple[object, ...]:
        return ("thin plate",)

    @cached_property
    def _powers(self) -> list[tuple[int, ...]]:
        return monomials(len(self.inputs), self.plate.order)[1:]

    def _centred(self, frame: Frame) -> Floats:
        return frame.matrix(each.label for each in self.inputs) - self.plate.centre

    def _polynomials(self, frame: Frame) -> Floats:
        return polynomials(self._centred(frame), self.plate.order)[:, 1:]

    @property
    def _roughness(self) -> Floats:
        return self.plate.roughness[None]

    def _basis(self, frame: Frame) -> Basis:
        return DenseBasis.of(self.plate.values(frame.matrix(each.label for each in self.inputs)))

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        plate, xs = self.plate, [writing.written(each) for each in self.inputs]
        us = [
            writing.brief((x - at) / plate.spread) for x, at in zip(xs, plate.centre, strict=True)
        ]
        powers, count = [(0,) * len(us), *self._powers], len(plate.knots)
        degree = 2 * plate.order - len(us)

        def radial(knot: Floats) -> Expression:
            square = writing.brief(total((u - at) ** 2 for u, at in zip(us, knot, strict=True)))
            rest = call("sqrt", square) if degree % 2 else call("log", square + 1e-300)
            return square ** (degree // 2) * rest if degree > 1 else rest

        functions = [radial(knot) for knot in plate.knots]
        functions += [product(u**p for u, p in zip(us, each, strict=True) if p) for each in powers]

        def copy(at: int, by: dict[str, Column]) -> Expression:
            live = [each for each in range(at + 1) if each not in self.absent]
            weights = np.zeros(len(functions))
            if at in live:
                weights += (
                    plate.functions[:, self._functions] @ coefficients[len(live)] / self.by_unit
                )
            plain = self._plain_coefficients(coefficients[0], at)
            plain = np.pad(plain, (0, len(powers) - len(plain)))
            weights[count:] += plain * plate.spread ** np.sum(powers, axis=1)
            return total(estimate(w) * each for w, each in zip(weights, functions, strict=True))

        return copies.written(self.by, copy)

    def _plain_coefficients(self, coefficients: Floats, copy: int) -> Floats:
        """Return one copy's coefficients of the constant and the other polynomials."""
        if self.by is None or not self.width:
            return np.append(0.0, coefficients)
        count = max(len(self.by.levels), 1)
        constants, others = coefficients[:count], coefficients[count:].reshape(count, -1)
        return np.append(constants[(copy - 1) % count], others[copy])


def _distinct(frame: Frame, variables: Sequence[Variable]) -> Floats:
    return distinct_points(np.ascontiguousarray(frame.points([each.label for each in variables]).T))


def _check_spread(call: Call, distinct: Floats, order: int) -> None:
    """Refuse points that cannot bear a surface, and warn of variables in unlike units."""
    labels, ranges = [each.label for each in call.variables], np.ptp(distinct, axis=0)
    if not ranges.all():
        raise DataError(f"{labels[ranges.argmin()]} is constant in the rows used. Leave it out.")
    scaled = (distinct - distinct.mean(axis=0)) / ranges
    plain = polynomials(scaled, order)
    sizes = np.linalg.eigvalsh(plain.T @ plain)
    if len(distinct) <= len(sizes) or sizes[0] < 1e-13 * sizes[-1]:
        raise DataError(
            f"The {len(distinct):,} distinct points are too few, or lie too nearly on a line, for "
            "this surface. Smooth fewer variables together."
        )
    spreads = scaled.std(axis=0) * ranges
    if spreads.max() > _LOPSIDED * spreads.min():
        warn(
            f"{call.label} treats a step of 1 alike in every direction, but "
            f"{labels[spreads.argmax()]} spreads {spreads.max() / spreads.min():,.0f} times as far "
            f"as {labels[spreads.argmin()]}. For variables in different units, write te().",
            DataWarning,
        )
