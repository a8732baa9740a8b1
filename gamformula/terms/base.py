"""What every term of a model is and does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from scipy import sparse

from gamformula.formula.frame import Frame
from gamformula.formula.variable import Variable
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Smoother
from gamformula.terms.call import Call, Signature

Matrix: TypeAlias = Floats | sparse.csr_array


@dataclass(frozen=True, eq=False, repr=False)
class Term(ABC):
    """A fitted term: immutable plain data that gives its columns and smoothers for any rows.

    A kind of term is a subclass, declared as ``@dataclass(frozen=True, eq=False, repr=False)``,
    and a line in ``terms/registry.py``.

    Attributes
    ----------
    label
        The term as typed, with Python's spacing.
    variables
        Every variable that it reads from a Frame, with ``by`` last.
    """

    label: str
    variables: tuple[Variable, ...]

    signature: ClassVar[Signature] = Signature()
    is_smoother: ClassVar[bool] = False
    # The attributes that the repr shows, unless they are None.
    shown: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @abstractmethod
    def learn(cls, call: Call, frame: Frame) -> "Term":
        """Choose knots, breaks or levels from the training rows.

        A DataError or FormulaError raised here gets the term's label and a caret from the caller.
        """

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The names of the parametric columns."""

    @abstractmethod
    def columns(self, frame: Frame) -> Matrix:
        """Return the parametric columns, n x len(names). Callers must not write to them."""

    def bases(self, frame: Frame) -> list[Basis]:
        """Return the basis of each non-linear part at any rows."""
        return []

    def smoothers(self, frame: Frame) -> list[Smoother]:
        """Return the smoother of each non-linear part on the training rows."""
        return []

    @property
    def bounded(self) -> tuple[Variable, ...]:
        """The variables for which a value beyond the training range is an extrapolation."""
        return self.variables
