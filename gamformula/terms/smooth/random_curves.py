"""mgcv's ``s(x, g, bs="fs")``: a random curve for each level, all of one smoothness."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamformula.errors import DataError
from gamformula.formula import writing
from gamformula.formula.data.columns import Factor
from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Floats
from gamformula.numerics.symbols import ZERO, Expression
from gamformula.terms.base import INTERCEPT
from gamformula.terms.call import Call, Signature
from gamformula.terms.pieces import as_pieces
from gamformula.terms.smooth.margin import Margin
from gamformula.terms.smooth.options import Recipe
from gamformula.terms.smooth.random import Grouped

_MOST_FUNCTIONS = 30


@dataclass(frozen=True, eq=False, repr=False)
class RandomCurves(Grouped):
    """A constant, a line and a bend for each level, with one variance for each of the three."""

    margin: Margin

    signature = Signature({"k": 10, "m": 2}, role="group", inner=True, named=("k", "m"))
    has_plain_effects = False

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "RandomCurves":
        (x,) = call.inner[0].variables
        if x.is_factor:
            raise DataError(f'{x.label} is not a number. Write the group second: s(x, g, bs="fs").')
        order = call.integer("m", 1, 3)
        size = call.integer("k", order + 1, _MOST_FUNCTIONS)
        margin = Margin.learn(x.label, frame.marginal(x.label), Recipe("tp", size, order), size)
        return cls(call.label, (x, *call.variables), margin)

    @property
    def effects(self) -> tuple[str, ...]:
        x, count = self.variables[0].label, len(self.margin.roughness)
        return (INTERCEPT, *(f"{x}.{at}" for at in range(1, count)))

    def values(self, frame: Frame) -> Floats:
        return self.margin.values(frame.numbers(self.variables[0].label))

    @property
    def patterns(self) -> Floats:
        free, roughness = self.margin.free, self.margin.roughness
        spreads = np.eye(free + 1, len(roughness))
        spreads[free, free:] = np.sqrt(roughness[free] / roughness[free:])
        return np.array(list(map(np.diag, spreads)))

    @property
    def components(self) -> dict[str, Floats]:
        # The functions are orthonormal over the rows, so these are each part's mean square.
        x = self.variables[0].label
        names = [INTERCEPT, f"line in {x}", f"parabola in {x}"][: self.margin.free]
        return dict(zip([*names, f"bend in {x}"], 1.0 * (self.patterns > 0), strict=True))

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        axes, group = [self.margin.axis(self.variables[0])], self.group
        curves = [
            as_pieces(
                self, coefficients, axes, {group.label: Factor(np.array([code]), self.levels)}
            )
            for code in range(len(self.levels))
        ]
        return writing.by_level(group, curves, ZERO)
