"""What a predictor's information loses to other parameters that are estimated with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from scipy import sparse

from gamformula.numerics.arrays import Floats


class Stacked(Protocol):
    """A matrix X with a row for each training row, which is never whole."""

    width: int

    def transpose_dot(self, values: Floats) -> Floats:
        """Return X' V."""

    def gathered(self, sums: sparse.csr_array) -> Floats:
        """Return S X."""

    def across(self, operator: Callable[[Floats], Floats], other: Any) -> Floats:
        """Return X' A Y, where the ``operator`` multiplies by A and Y is the ``other``."""


class Nuisance(ABC):
    """The matrix N such that W - N is the information on eta, with other parameters profiled out.

    W is the diagonal of the working weights. ``residuals`` are the working residuals, so that W
    times them is the score.
    """

    residuals: Floats

    @abstractmethod
    def times(self, columns: Floats) -> Floats:
        """Return N X, for X with a row for each training row."""

    def form(self, columns: Stacked) -> Floats:
        """Return X' N X."""
        return columns.across(self.times, columns)

    def inflation(self, columns: int) -> float:
        """Return the factor by which so many free columns make a chi-square too large."""
        return 1.0

    def scores(self, columns: Floats) -> Floats:
        """Return each row's share of the score along each column, less what the others take up."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Diagonal(Nuisance):
    """An N that has only these ``entries``."""

    entries: Floats

    def times(self, columns: Floats) -> Floats:
        return self.entries[:, None] * columns
