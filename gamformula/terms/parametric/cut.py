"""cut(): a step function of a numeric variable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gamformula.formula import writing
from gamformula.formula.data.columns import Factor, Numeric
from gamformula.formula.data.factors import with_levels
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.intervals import Intervals, choose_intervals
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.symbols import Cases, Expression
from gamformula.terms.call import Call, Signature
from gamformula.terms.parametric.categorical import Categorical, check_levels


@dataclass(frozen=True, eq=False, repr=False)
class Cut(Categorical):
    """A factor of intervals. Its variable is the numeric one; ``levels`` omits empty intervals."""

    intervals: Intervals

    signature = Signature(
        {"breaks": None, "labels": None, "include_lowest": False, "right": True, "dig_lab": 3}
    )
    shown = ("breaks", "levels")
    uses_range = True

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Cut":
        column = Numeric(frame.marginal(call.variables[0].label).seen, call.variables[0].unit)
        intervals = choose_intervals(column, **call.options)
        levels = intervals.assign(column).without_unused().levels
        check_levels(levels)
        return cls(call.label, call.variables, levels, "treatment", levels[0], intervals)

    @property
    def breaks(self) -> Floats:
        """The ends of the intervals."""
        return self.intervals.breaks

    @property
    def steps(self) -> Floats:
        return self.breaks

    def open_ended(self) -> "Cut":
        return replace(self, intervals=replace(self.intervals, open_ended=True))

    def codes(self, frame: Frame) -> Ints:
        factor = self._assign(frame)
        if factor.levels == self.levels:
            return factor.codes
        return with_levels(factor, self.levels, f"of {self.label} that had training rows").codes

    def covers(self, frame: Frame) -> Bools:
        return ~self._assign(frame).recode(self.levels).missing()

    def by_level(self, values: Sequence[Expression]) -> Expression:
        x = writing.argument(self.variables[0])
        conditions = (writing.in_interval(x, self.intervals, level) for level in self.levels)
        return Cases(tuple(zip(conditions, values, strict=True)))

    def _assign(self, frame: Frame) -> Factor:
        (variable,) = self.variables
        column = Numeric(frame.numbers(variable.label), variable.unit)
        return self.intervals.assign(column, self.label)
