"""The share of each estimate's variance that rests on a model's groups, and so its df."""

from dataclasses import dataclass

import numpy as np

from gamformula.engine.additive.system import System
from gamformula.inference.satterthwaite import Grouping
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.groups import is_random
from gamformula.numerics.quadratic import Part, QuadraticForm


@dataclass(frozen=True, eq=False)
class Share:
    """The covariance, at unit scale, that passes through the levels of one grouping.

    Attributes
    ----------
    part
        The position of the grouping's own coefficients.
    matrix
        Over the coordinates ``where`` of the fit's covariance, which are those of its other terms.
    df, inflation
        As in ``Grouping``.
    """

    part: int
    where: Ints
    matrix: Floats
    df: float
    inflation: float

    def form(self, covariance: QuadraticForm) -> QuadraticForm:
        """Return it over the coefficients of the terms that are not random."""
        places = np.full(len(covariance.core) + 1, -1)
        places[self.where] = np.arange(len(self.where))
        parts = []
        for part in covariance.parts:
            where, directions = places[part.where], part.directions
            if directions is not None:  # which may reach coordinates that the share lacks
                where, directions = where[where >= 0], directions[:, where >= 0]
            parts.append(Part(where, directions, mixing=part.mixing))
        return QuadraticForm(self.matrix, tuple(parts))


def shares_of(system: System) -> tuple[Share, ...]:
    """Return the share of each grouping of a system."""
    groups = {at: each for at, each in enumerate(system.smoothers) if is_random(each)}
    if not groups:
        return ()
    where = np.setdiff1d(
        np.arange(system.count), np.concatenate([system.columns[at] for at in groups])
    )
    pulls, shares = np.zeros((len(system.gram.matrix), len(where))), []
    pulls[: system.count] = system.inverse[:, where]
    for at, each in groups.items():
        grouping = Grouping.of(each, system.columns[at])
        half = grouping.through_levels(system.gram, pulls)
        shares.append(
            Share(
                len(system.parametric.parts) + at,
                where,
                half.T @ half,
                grouping.df,
                grouping.inflation,
            )
        )
    return tuple(shares)
