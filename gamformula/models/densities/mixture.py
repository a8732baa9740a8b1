"""Gaussian mixtures from a formula."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import ConvergenceWarning, DataError, DataWarning, warn
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.training import read_variables
from gamformula.models.densities.fit import DensityFit, DensitySummary, check_spread, points_of
from gamformula.models.options import check_choice, real_number, whole_number
from gamformula.models.threads import on_one_thread
from gamformula.numerics.arrays import Floats
from gamformula.numerics.density.em import COVARIANCES
from gamformula.numerics.density.mixture import Candidate, Mixture, MixtureSearch
from gamformula.report.formats import format_number
from gamformula.report.panels import Curves, Line

MOST_COMPONENTS = 100
MOST_ENTRIES = 10_000_000  # of the covariance matrices of all restarts


@on_one_thread
def gaussian_mixture(
    formula: str,
    data: Any,
    components: int | Iterable[int] | None = None,
    covariance: str = "full",
    *,
    restarts: int = 10,
    seed: int = 0,
    normalize: bool = True,
    tolerance: float = 1e-12,
    max_iterations: int = 2000,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
) -> GaussianMixture:
    """Fit a mixture of Gaussians by maximum likelihood, with the EM algorithm.

    Parameters
    ----------
    formula : str
        One-sided, as in ``"~ x + log(z)"``.
    data : table
    components : int or sequence of int, optional
        The number of Gaussians, or numbers for BIC to choose among; by default 1 to 9.
    covariance : {"full", "diagonal", "spherical", "shared"}
        Each component has its own matrix of that form, or all share one full matrix.
    restarts, seed : int
        The number of random starts, and their seed. The most promising start is finished.
    normalize : bool
        Whether "spherical" means so in standard deviations, rather than in the data's units.
    tolerance, max_iterations
        EM stops when a step gains less than ``tolerance`` in log likelihood per row. After
        100 steps the tolerance widens, by the factor (steps / 100)^4.
    weights : column name or array, optional
        The number of times that each row counts; scaled up if they average less than one.
    subset, missing, functions, variables
        As in ``gam``.

    Examples
    --------
    >>> import gamformula as gf
    >>> fit = gf.gaussian_mixture("~ x", {"x": [1, 2, 3, 21, 22, 23, 24]}, components=2)
    >>> fit.means["x"].round(2).tolist(), fit.weights.round(2).tolist()
    ([2.0, 22.5], [0.43, 0.57])
    """
    options = MixtureOptions(
        read_sizes(components), covariance, restarts, seed, normalize, tolerance, max_iterations
    )
    reader, frame = read_variables(
        formula,
        data,
        response=None,
        bounded=False,
        weights=weights,
        subset=subset,
        missing=missing,
        functions=functions,
        variables=variables,
    )
    best, tried = options.fit(points_of(frame, reader.predictors), frame.weights, reader.predictors)
    return GaussianMixture(reader, frame, best.mixture, covariance, best, tuple(tried))


def read_sizes(components: int | Iterable[int] | None) -> tuple[int, ...]:
    """Return the numbers of components to try, in order."""
    if components is None:
        return tuple(range(1, 10))
    several = components if isinstance(components, Iterable) else [components]
    sizes = list(islice(several, MOST_COMPONENTS + 1))
    checked = {whole_number("components", size, 1, MOST_COMPONENTS) for size in sizes or [0]}
    return tuple(sorted(checked))


@dataclass(frozen=True)
class MixtureOptions:
    """The checked options of a mixture."""

    sizes: tuple[int, ...]
    covariance: str
    restarts: int
    seed: int
    normalize: bool
    tolerance: float
    max_iterations: int

    def __post_init__(self) -> None:
        check_choice("covariance", self.covariance, COVARIANCES)
        check_choice("normalize", self.normalize, (True, False))
        whole_number("restarts", self.restarts, 1, 1000)
        whole_number("max_iterations", self.max_iterations, 1, 10**7)
        real_number("tolerance", self.tolerance, lambda gain: gain >= 0, "a number from 0 up")

    def fit(
        self, points: Floats, weights: Floats, variables: Sequence[Variable], place: str = ""
    ) -> tuple[Candidate, list[Candidate]]:
        """Return the best mixture, and all that were tried. ``place`` may name the rows' class."""
        check_spread(points, variables, place, "Leave it out.")
        if (entries := self.restarts * self.sizes[-1] * len(points) ** 2) > MOST_ENTRIES:
            raise ValueError(
                f"restarts x components x variables^2 is {entries:,}; the limit is "
                f"{MOST_ENTRIES:,}. Use fewer of one of them."
            )
        search = MixtureSearch(points, weights, self.covariance, self.normalize)
        distinct = search.distinct_rows
        sizes = [size for size in self.sizes if size <= distinct]
        if not sizes:
            raise DataError(
                f"There are only {distinct} distinct rows{place}, too few for {self.sizes[0]} "
                "components. Ask for fewer."
            )
        best, tried = search.run(
            sizes, self.restarts, self.seed, self.tolerance, self.max_iterations
        )
        if best.collapsed:
            warn(_describe_collapse(best, place), DataWarning)
        if not best.converged:
            warn(
                f"EM did not converge{place} in {self.max_iterations} iterations. Raise "
                "max_iterations, or use fewer components.",
                ConvergenceWarning,
            )
        return best, tried


def _describe_collapse(fit: Candidate, place: str = "") -> str:
    which = f"Component{'s' * (len(fit.collapsed) > 1)} {', '.join(map(str, fit.collapsed))}"
    return (
        f"{which}{place} collapsed onto rows with no spread in some direction, such as ties or a "
        "lone outlier. That variance is held at a floor, so the likelihood and BIC mean little. "
        'Use fewer components or covariance="shared", or leave out the outlier or a redundant '
        "variable."
    )


@dataclass(frozen=True, eq=False, repr=False)
class GaussianMixture(DensityFit[Mixture]):
    """A mixture of Gaussians, as ``gaussian_mixture`` returns it.

    Components are numbered from 0, in the order of the first coordinate of their means.
    """

    covariance: str
    _best: Candidate
    _tried: tuple[Candidate, ...]

    @property
    def components(self) -> int:
        """The number of components."""
        return self._best.size

    @property
    def weights(self) -> pd.Series[float]:
        """The mixing proportions."""
        return pd.Series(self._density.shares, name="weight")

    @property
    def means(self) -> pd.DataFrame:
        """The means, with a row for each component."""
        return self._table(self._density.means.T)

    @property
    def covariances(self) -> Floats:
        """The covariance matrices, of shape (components, variables, variables) for every form."""
        return self._density.covariances

    @property
    def llf(self) -> float:
        """The log likelihood."""
        return self._best.llf

    @property
    def aic(self) -> float:
        """-2 llf + 2 parameters."""
        return 2 * self._best.parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        """-2 llf + parameters log n. Lower is better."""
        return self._best.bic

    @property
    def converged(self) -> bool:
        """Whether EM met its tolerance."""
        return self._best.converged

    @property
    def iterations(self) -> int:
        """The number of EM steps on all rows."""
        return self._best.iterations

    @property
    def collapsed(self) -> tuple[int, ...]:
        """The components whose variance in some direction is held at the floor."""
        return self._best.collapsed

    @property
    def selection(self) -> pd.DataFrame:
        """The fit of each number of components that was tried."""
        rows = [(c.parameters, c.llf, c.bic, len(c.collapsed)) for c in self._tried]
        sizes = pd.Index([c.size for c in self._tried], name="components")
        return pd.DataFrame(rows, sizes, ["parameters", "llf", "BIC", "collapsed"])

    def responsibilities(self, newdata: Any = None) -> pd.DataFrame:
        """Return the probability that each row came from each component.

        Parameters
        ----------
        newdata : table, optional
            By default, the rows that were used. A row with a missing input gives NaN.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gaussian_mixture("~ x", {"x": [1, 2, 3, 21, 22, 23]}, components=2)
        >>> fit.responsibilities({"x": [0, 12]}).round(3)
             0    1
        0  1.0  0.0
        1  0.5  0.5
        """
        posterior = self._density.responsibilities
        return pd.DataFrame(*self._at_rows(newdata, lambda rows: posterior(self._points(rows)).T))

    def summary(self) -> DensitySummary:
        """Return the likelihood, the components, and the numbers of components that were tried.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gaussian_mixture("~ x", {"x": [1, 2, 3, 21, 22, 23]}, components=2)
        >>> list(fit.summary().tables)
        ['Weights and means', 'Standard deviations']
        """
        chosen, ending = len(self._tried) > 1, "" if self.converged else " (not converged)"
        lines = [
            f"Components: {self.components}{' (by BIC)' * chosen}; covariance: {self.covariance}",
            f"Log likelihood: {format_number(self.llf, 7)} on {self._best.parameters} parameters; "
            f"BIC: {format_number(self.bic, 7)}",
            f"EM iterations: {self.iterations}{ending}",
            *([_describe_collapse(self._best)] if self.collapsed else []),
        ]
        if any(each.collapsed and each.bic < self.bic for each in self._tried):
            lines.append("A lower BIC that is owed to a collapsed component does not count.")
        deviations = np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))
        labels = [v.label + " (days)" * v.unit.is_time for v in self._reader.predictors]
        tables = {
            "Weights and means": pd.concat([self.weights.rename("(weight)"), self.means], axis=1),
            "Standard deviations": pd.DataFrame(deviations, columns=labels),
        }
        return self._summary(
            "Gaussian mixture", lines, tables | ({"Selection": self.selection} if chosen else {})
        )

    def _margin(self, axis: int) -> Curves:
        panel, x = super()._margin(axis), self._margin_line(axis)
        total = panel.lines[0]
        parts = self._density.margin(axis).responsibilities(x[None]) * np.asarray(total.y)
        return replace(panel, lines=(total, *(Line(total.x, y, style="reference") for y in parts)))
