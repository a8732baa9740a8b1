"""What a saved file holds in place of the training rows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, Self

from gamformula.errors import DataError
from gamformula.formula.data.frame import Frame
from gamformula.models.additive.model import Centres, Model
from gamformula.models.additive.summary import Summary
from gamformula.models.additive.uncertainty import Share
from gamformula.models.schema import SCHEMA
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import QuadraticForm
from gamformula.saving import files


class _WithoutRows:
    def state(self, purpose: str) -> NoReturn:
        """Refuse a ``purpose`` that needs the training rows."""
        raise DataError(f"A loaded model has no training rows, which {purpose} needs.")

    def fitted(self, purpose: str) -> NoReturn:
        """Refuse a ``purpose`` that needs more of the fit than is kept."""
        self.state(purpose)

    def summed(self, purpose: str, work: Any) -> NoReturn:
        """Refuse a sum over the training rows."""
        self.state(purpose)

    def bases_at(self, frame: Frame) -> list[Basis]:
        """Return no bases, since no rows are kept."""
        return []

    @property
    def sample(self) -> Self:
        """Itself, since no rows are kept."""
        return self


@dataclass(frozen=True, eq=False)
class Rowless(_WithoutRows):
    """Only what it takes to predict from a fit, for sending to workers."""

    model: Model
    covariance: QuadraticForm
    centres: Centres
    shares: tuple[Share, ...]
    components: Sequence["Rowless"]

    @classmethod
    def of(cls, fit: Any) -> "Rowless":
        """Take it from the state of a fit, or from one that was saved."""
        return cls(
            fit.model, fit.covariance, fit.centres, fit.shares, list(map(cls.of, fit.components))
        )


@dataclass(frozen=True, eq=False)
class Saved(_WithoutRows):
    """A model with all that was worked out from its rows, but none of them."""

    model: Model
    covariance: QuadraticForm
    centres: Centres
    summary: Summary
    shares: tuple[Share, ...] = ()
    component_centres: tuple[Centres, ...] = ()

    @cached_property
    def components(self) -> Sequence["Saved"]:
        """Each linear predictor by itself, if there are several."""
        models, centres = self.model.components.items(), self.component_centres
        return [
            Saved(
                model,
                self.covariance.of_parts(start, len(model.coefficients)),
                own,
                self.summary.components[name],
                tuple(replace(each, part=each.part - start) for each in self.shares),
            )
            for (name, model), own, start in zip(models, centres, self.model.starts, strict=False)
        ]

    @property
    def null_deviance(self) -> float:
        """The deviance without any term."""
        return self.summary.null_deviance

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return self.summary.llf

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the file that ``load`` reads."""
        files.write(path, self, SCHEMA)
