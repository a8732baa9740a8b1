"""The last pass of a fit: what is summed over the rows once the coefficients are final."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gamformula.engine.additive.gram import Columns
from gamformula.families.likelihood import Point
from gamformula.families.steps import Free, Parameters
from gamformula.formula.data.frame import Frame
from gamformula.inference.covariance import Observed
from gamformula.models.additive.fitting import Misfit
from gamformula.models.additive.partitioned.columns import Catalogue
from gamformula.models.additive.partitioned.predictor import Predictor
from gamformula.models.residuals import residuals_of
from gamformula.numerics.basis import Basis
from gamformula.numerics.sketch import Sketch

_ROOM = 4_096


@dataclass(frozen=True, eq=False)
class Totals:
    """What to sum at a ``predictor``.

    Attributes
    ----------
    scale
        The deviance of all the rows over their ``deviance_units``.
    mean
        The weighted mean of the response.
    df
        The model's df for each row, which the family's ``parameters`` allow for.
    observed
        The columns on which the observed information is wanted, if it is.
    unit
        About the largest score of a row.
    """

    predictor: Predictor
    scale: float
    mean: float
    parameters: Parameters
    df: float
    observed: Catalogue | None
    unit: float

    def sums(self, frame: Frame) -> dict[str, Any]:
        """Return the sums over some rows."""
        matrices = self.predictor.matrices(frame)
        point, ones = self.predictor.point(frame, matrices), np.ones(frame.size)
        data, family = point.likelihood, point.likelihood.family
        rows, misfit = (data.y, point.eta, data.weights, self.df * frame.size), Misfit.at(point)
        sums: dict[str, Any] = {
            "misfit": (misfit.deviance, misfit.pearson, int(misfit.weighted)),
            "llf": self._llf(point),
            "marks": np.array(
                [
                    frame.size,
                    data.weights.sum(),
                    data.weights @ np.abs(data.y),
                    data.weights @ data.y**2,
                ]
            ),
            "flat": family.deviance(data.y, self.mean * ones, data.weights)
            if family.is_exponential and family.is_valid(np.array([self.mean]))
            else 0.0,
            "residuals": Sketch.of(_deviance_residuals(point), _ROOM),
            "columns": {
                label: tuple(
                    m.transpose_dot(ones) if isinstance(m, Basis) else ones @ m for m in own
                )
                for label, own in matrices.items()
            },
        }
        if growing := [term for term in self.predictor.design.terms.values() if term.may_grow]:
            scores = np.multiply(*point.working()) / self.unit
            sums["binned"] = {term.label: term.binned(frame, scores) for term in growing}
        if isinstance(self.parameters, Free) or family.is_ordered:
            sums["slopes"] = self.parameters.slopes(family, *rows)
        if self.observed:
            blocks: list[Columns] = list(self.observed.blocks(matrices, frame).values())
            curvatures = Free(self.parameters.like).search(family, *rows).curvatures()
            sums["observed"] = Observed.sums(blocks, *curvatures)
        return sums

    def _llf(self, point: Point) -> float:
        data, family = point.likelihood, point.likelihood.family
        if family.is_quasi:
            return np.nan
        share = self.scale * family.deviance_units(data.weights)
        return family.log_likelihood(data.y, point.mu, data.weights, data.trials, share)


def _deviance_residuals(point: Point) -> Any:
    data, own = point.likelihood, point.residuals("deviance")
    if own is not None:
        return own
    return residuals_of("deviance", data.family, data.y, point.eta, point.mu, data.weights)
