"""``re()``: a random intercept for each level of a factor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamformula.errors import DataError
from gamformula.formula import writing
from gamformula.formula.data.columns import Level
from gamformula.formula.data.frame import Frame
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis, sparse_rows
from gamformula.numerics.random_intercepts import RandomIntercepts
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.symbols import ZERO, Expression, estimate
from gamformula.terms.base import Term
from gamformula.terms.call import Call, Signature

# The largest re() of a model costs time and memory in step with its levels. Any others are dense.
MOST_DENSE_LEVELS = 5_000
MOST_LEVEL_PAIRS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Random(Term):
    """Normal intercepts whose variance is chosen from the data. An unseen level gets zero."""

    signature = Signature(role="group")
    is_smoother = is_random = True
    shown = ("levels",)

    @classmethod
    def learn(cls, call: Call, frame: Frame) -> "Random":
        group = call.variables[0]
        if len(group.levels) < 2:
            raise DataError(f"{group.label} has only one level. Drop the term.")
        others = [other.labels[0] for other in call.neighbors if other.kind == "re"]
        counts = [int(frame.codes(label).max()) + 1 for label in (group.label, *others)]
        if sum(counts) - max(counts) > MOST_DENSE_LEVELS:
            raise DataError(
                f"Beside the largest, the re() terms have {sum(counts) - max(counts):,} levels, "
                f"and the limit is {MOST_DENSE_LEVELS:,}."
            )
        if max(counts) * (sum(counts) - max(counts)) > MOST_LEVEL_PAIRS:
            raise DataError(
                f"The largest re() has {max(counts):,} levels and the others "
                f"{sum(counts) - max(counts):,}. Their product can be at most {MOST_LEVEL_PAIRS:,}."
            )
        return cls(call.label, call.variables)

    @property
    def levels(self) -> tuple[Level, ...]:
        """The levels seen in training."""
        return self.variables[0].levels

    @property
    def names(self) -> tuple[str, ...]:
        return ()

    def columns(self, frame: Frame) -> Floats:
        return np.empty((frame.size, 0))

    def bases(self, frame: Frame) -> list[Basis]:
        codes = frame.codes(self.variables[0].label)[:, None]
        seen = (codes >= 0).astype(float)
        return [Basis(sparse_rows(np.maximum(codes, 0), seen, len(self.levels)))]

    def smoothers(self, frame: Frame) -> list[Smoother]:
        return [RandomIntercepts(self.bases(frame)[0])]

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        return writing.by_level(self.variables[0], list(map(estimate, coefficients[1])), ZERO)
