"""Random effects: what all kinds share, and ``re()``, an intercept for each level of a factor."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gamformula.errors import DataError
from gamformula.formula import writing
from gamformula.formula.data.columns import Level
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.groups import Groups, group_basis
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.symbols import ZERO, Expression, estimate
from gamformula.terms.base import INTERCEPT, Term
from gamformula.terms.call import Signature

# The largest grouping costs time and memory in step with its levels. Any others are dense.
MOST_DENSE_EFFECTS = 5_000
MOST_PAIRS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Grouped(Term):
    """Normal effects for each level of its last variable. An unseen level gets zero."""

    is_smoother = is_random = True
    shown = ("levels",)
    #: Whether each effect means something alone, as a slope does and a curve's parts do not.
    has_plain_effects: ClassVar[bool] = True

    @property
    def group(self) -> Variable:
        """The variable whose levels have the effects."""
        return self.variables[-1]

    @property
    def levels(self) -> tuple[Level, ...]:
        """The levels seen in training."""
        return self.group.levels

    @property
    @abstractmethod
    def effects(self) -> tuple[str, ...]:
        """The name of each effect that a level has."""

    @abstractmethod
    def values(self, frame: Frame) -> Floats:
        """Return what multiplies a level's coefficients in each row, n x effects."""

    @property
    def patterns(self) -> Floats:
        """Where each parameter enters the root of the coefficients' covariance."""
        return np.eye(len(self.effects))[None]

    @property
    def to_effects(self) -> Floats:
        """The map from a level's coefficients to its ``effects``."""
        return np.eye(len(self.effects))

    @property
    def components(self) -> dict[str, Floats]:
        """The variance components, each as the M for which it is the sum of M times Sigma."""
        return {
            name: np.outer(row, row)
            for name, row in zip(self.effects, self.to_effects, strict=True)
        }

    @property
    def is_correlated(self) -> bool:
        """Whether correlations between the effects are estimated."""
        return False

    @property
    def names(self) -> tuple[str, ...]:
        return ()

    @property
    def is_curved(self) -> bool:
        return False

    @property
    def shape_key(self) -> tuple[object, ...]:
        return self.effects, len(self.patterns)

    def columns(self, frame: Frame) -> Floats:
        return np.empty((frame.size, 0))

    def bases(self, frame: Frame) -> list[Basis]:
        return [group_basis(frame.codes(self.group.label), self.values(frame), len(self.levels))]

    def smoothers(self, frame: Frame) -> list[Smoother]:
        codes = frame.codes(self.group.label)
        return [Groups(codes, self.values(frame), len(self.levels), self.patterns)]


@dataclass(frozen=True, eq=False, repr=False)
class Random(Grouped):
    """An intercept for each level."""

    signature = Signature(role="group")

    @property
    def effects(self) -> tuple[str, ...]:
        return (INTERCEPT,)

    def values(self, frame: Frame) -> Floats:
        return np.ones((frame.size, 1))

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        return writing.by_level(self.group, list(map(estimate, coefficients[1])), ZERO)


def check_groupings(terms: Sequence[Grouped], most: int = MOST_DENSE_EFFECTS) -> None:
    """Refuse groupings that have one level, or that are together too large to factor."""
    for term in terms:
        if len(term.levels) < 2:
            raise DataError(
                f"In {term.label}, {term.group.label} has only one level. Drop the term."
            )
    *others, largest = sorted(len(term.levels) * len(term.effects) for term in terms) or [0]
    if sum(others) > most or largest * sum(others) > MOST_PAIRS:
        raise DataError(
            f"The largest random term has {largest:,} effects and the others {sum(others):,}. The "
            f"limits are {most:,} for the others, and {MOST_PAIRS:,} for the "
            "product. Terms of one grouping count as one if written together, as in (x || g)."
        )
