"""What a saved file holds in place of the training rows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

from gamformula.errors import DataError
from gamformula.formula.data.frame import Frame
from gamformula.models.additive.model import Centres, Model
from gamformula.models.additive.summary import Summary
from gamformula.models.additive.uncertainty import Share
from gamformula.models.schema import SCHEMA
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import QuadraticForm
from gamformula.saving import files


@dataclass(frozen=True, eq=False)
class Saved:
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

    def state(self, purpose: str) -> NoReturn:
        """Refuse a ``purpose`` that needs the training rows."""
        raise DataError(f"A loaded model has no training rows, which {purpose} needs.")

    def bases_at(self, frame: Frame) -> list[Basis]:
        """Return no bases, since no rows are kept."""
        return []

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return self.summary.llf

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the file that ``load`` reads."""
        files.write(path, self, SCHEMA)
