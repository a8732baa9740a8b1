"""The uncertainty that a family's own parameters share with the coefficients.

With the information C between each row's eta and the parameters, and I among those, the joint
information is that of further columns C / w under the working weights w, plus I - C' W^-1 C. So the
parameters enter a fit's system as one more penalised block.
"""

import numpy as np
from scipy import linalg, sparse

from gamformula.families.likelihood import Point
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Reduced, Weighted


class Coupled(Weighted):
    """Thresholds as a block of a system, less their common shift, which is the intercept's."""

    df = 0.0

    def __init__(
        self,
        cross: sparse.csr_array,
        information: Floats,
        weights: Floats,
        constant: Floats | float = 1.0,
    ) -> None:
        self.basis = Basis(sparse.csr_array(cross / weights[:, None]))
        contrasts = linalg.null_space(((weights * constant) @ self.basis.rows)[None])
        gram = contrasts.T @ (cross.T @ self.basis.rows) @ contrasts
        # Under separation, some thresholds have no information but for rounding.
        root = cholesky.inverse_factor(cholesky.cholesky(contrasts.T @ information @ contrasts))
        shrinkage, vectors = np.linalg.eigh(root @ gram @ root.T)
        shrinkage = np.clip(shrinkage, 1e-12, 1)
        self._reduced = Reduced(contrasts @ root.T @ vectors / np.sqrt(shrinkage), shrinkage)

    @classmethod
    def at(cls, point: Point) -> "Coupled | None":
        """Return the block of a fit, if its family's parameters bear on the coefficients."""
        data = point.likelihood
        coupling = data.family.coupling(data.y, point.eta, data.weights)
        return None if coupling is None else cls(*coupling, point.working()[1])

    def coefficients(self, weighted_residuals: Floats) -> Floats:
        directions, shrinkage = self._reduced.directions, self._reduced.shrinkage
        sums = self.basis.transpose_dot(weighted_residuals)
        return np.asarray(directions @ (shrinkage * (sums @ directions)))

    def reduced(self) -> Reduced:
        return self._reduced
