"""The protocol through which the engine and inference see every smoother.

A smoother gives the *non-linear* part of a term, f = B t. The polynomial that it reproduces is
among the model's parametric columns, and has been projected out of f under the current weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeGuard

from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis


class Remainder(ABC):
    """What a penalised smoother's own covariance holds beyond its leading directions."""

    @cached_property
    def covariance(self) -> Floats:
        """The k x k covariance of the coefficients, at unit scale."""
        return self._covariance()

    @abstractmethod
    def _covariance(self) -> Floats: ...

    @property
    def band(self) -> Floats | None:
        """The four diagonals that a row of cubic B-splines meets, if they are quick to find."""
        return None

    def times(self, vector: Floats) -> Floats:
        """Return ``covariance`` @ ``vector``."""
        return self.covariance @ vector


class Shortcut(ABC):
    """A smaller basis that holds some directions, and whose products are quicker."""

    @abstractmethod
    def narrowed(self, basis: Basis, directions: Floats) -> tuple[Basis, Floats]:
        """Return a basis on the same rows, and directions that give the same columns there."""


class Span(NamedTuple):
    """Some ``directions``, and a row of ``penalties`` for each ``lam``, diagonal in them."""

    directions: Any
    penalties: Floats
    shortcut: Shortcut | None = None


@dataclass(frozen=True)
class Reduced:
    """A smoother in few dimensions: f = Z Y' W r, with Z = B ``directions`` and Z'WZ = I.

    Attributes
    ----------
    directions
        k x r, the most freely fitted first. Random effects are not reduced but only turned within
        each level, so theirs are sparse and square, Z'WZ is diagonal, and the penalty is 1.
    shrinkage
        The r singular values of the smoother under the weights.
    loadings
        Gives a slice of the training rows of Y. None says that the smoother is penalised least
        squares: then Y = Z diag(shrinkage), and the penalty counts as a prior in the covariance.
    remainder
        What a penalised smoother loses by the reduction, if anything.
    mixing
        For random effects, the blocks of ``directions``.
    """

    directions: Any
    shrinkage: Floats
    loadings: Callable[[slice], Floats] | None = None
    remainder: Remainder | None = None
    mixing: Floats | None = None
    shortcut: Shortcut | None = None


class Weighted(ABC):
    """A smoother at one set of weights.

    Attributes
    ----------
    df
        The trace of the smoother, less the rank of its polynomial.
    norms
        The square roots of the diagonal of B'WB. They put the coefficients on one scale.
    """

    df: float
    norms: Floats

    @property
    def rounded_df(self) -> float:
        """``df`` without the error of its search, which must not tip a count that rests on it."""
        return round(self.df, 4)

    @property
    def reduced_size(self) -> int:
        """About how many dense columns ``reduced`` gives."""
        return int(4 * self.rounded_df) + 11

    @abstractmethod
    def coefficients(self, weighted_residuals: Floats) -> Floats:
        """Return t for the partial residuals r, given as w * r."""

    @abstractmethod
    def reduced(self) -> Reduced:
        """Return the smoother in few dimensions, for inference."""

    def keeps_digits(self) -> bool:
        """Tell whether the result survives rounding, as it nearly always does."""
        return True

    def information(self, directions: Floats) -> Floats | None:
        """Return U'B'WBU, if that takes no pass over the rows."""
        return None


class Penalised(Weighted):
    """A smoother that minimises the weighted RSS plus sum of lam[m] * t' P[m] t.

    Attributes
    ----------
    lam
        One smoothing parameter for each penalty.
    automatic
        Whether the engine is to choose ``lam``.
    largest_df
        The limit of ``df`` as ``lam`` goes to zero.
    """

    basis: Basis
    lam: Floats
    automatic: bool
    largest_df: int

    @property
    def reduced_size(self) -> int:
        return min(super().reduced_size, self.largest_df)

    def coefficients(self, weighted_residuals: Floats) -> Floats:
        return self.solve(self.basis.transpose_dot(weighted_residuals))

    @abstractmethod
    def solve(self, sums: Floats) -> Floats:
        """Return t from B'W r."""

    @abstractmethod
    def at(self, lam: Floats) -> "Penalised":
        """Return the smoother with the same weights and other smoothing parameters."""

    @abstractmethod
    def subspace(self, size: int) -> Span:
        """Return about ``size`` smooth directions, or all that there are."""

    def for_errors(self) -> "Penalised":
        """Return the version whose covariance to report: see ``df_for_errors``."""
        return self

    def for_tests(self) -> "Penalised":
        """Return a version whose leading directions owe nothing to the noise in the response."""
        return self

    def rougher(self) -> list["Penalised"]:
        """Return much more flexible versions, which can show pattern that this one misses."""
        return []


class Smoother(Protocol):
    """A smoother on the training rows."""

    @property
    def basis(self) -> Basis:
        """B, at the training rows."""

    def weighted(self, weights: Floats, previous: Any = None) -> Weighted:
        """Prepare for positive weights; ``previous`` is the last result, as a starting point."""


def is_automatic(smoother: Weighted) -> TypeGuard[Penalised]:
    """Tell whether the engine chooses a smoother's smoothness."""
    return isinstance(smoother, Penalised) and smoother.automatic


def rougher_dfs(smoother: Penalised) -> list[float]:
    """Return the df at which to look for pattern that a smoother misses."""
    ladder = (min(df, 0.6 * smoother.largest_df) for df in (12, 36, 108))
    return sorted({df for df in ladder if df > 1.5 * smoother.df + 1})


def df_for_errors(smoother: Penalised) -> float | None:
    """Return the df at which to work out standard errors, if it is not the smoother's own.

    A criterion often takes a weak curve for none at all, and errors that took its word would leave
    no room for the curve.
    """
    least = min(1.5, 0.75 * smoother.largest_df)
    return least if smoother.automatic and smoother.df < least else None
