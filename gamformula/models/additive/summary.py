"""The summary of a fit: what it holds, and how it prints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gamformula.models.additive.separation import Separation
from gamformula.numerics.arrays import Floats
from gamformula.report.formats import describe_rows, format_number
from gamformula.report.tables import Report, Table

CALIBRATED = "Pr(calibrated)"
QUARTILES = ("Min", "1Q", "Median", "3Q", "Max")
WHY_TWO = "R's p-value rejects too often; Pr(calibrated) holds its level, and the stars follow it."


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Report):
    """What ``fit.summary()`` returns. It prints like R, and holds its tables unrounded.

    Attributes
    ----------
    coefficients : DataFrame
        The parametric columns, as in R's ``summary.glm``.
    parametric : DataFrame or None
        R's sequential "Anova for Parametric Effects". None with random effects, which it ignores.
    nonparametric : DataFrame
        The test of each smoother's non-linear part.
    terms : DataFrame
        Each term's effective df, and the test of the whole term given the others.
    pointwise : DataFrame
        Each non-linear term at the minimum, quartiles and maximum of its predictor.
    smoothness : DataFrame
        The df that were chosen from the data, and by which method.
    family_params : DataFrame or None
        The family's own parameters, with 95% intervals.
    remarks : tuple of str
        A line each on overdispersion, autocorrelated residuals and too few df, where they are
        plain.
    """

    formula: str
    family: str
    link: str
    nobs: int
    dropped: dict[str, int]
    residual_quartiles: Floats
    scale: float
    null_deviance: float
    df_null: int
    deviance: float
    df_resid: float
    llf: float
    aic: float
    iterations: int
    sweeps: int
    converged: bool
    separation: Separation | None
    coefficients: pd.DataFrame
    parametric: pd.DataFrame | None
    nonparametric: pd.DataFrame
    terms: pd.DataFrame
    pointwise: pd.DataFrame
    smoothness: pd.DataFrame
    remarks: tuple[str, ...] = ()
    family_params: pd.DataFrame | None = None

    @property
    def deviance_explained(self) -> float:
        """The share of the null deviance that the model removes."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else np.nan

    @property
    def spoiled(self) -> tuple[str, ...]:
        """The terms whose tests separation spoils."""
        return self.separation.terms if self.separation else ()

    def parametric_table(self) -> Table:
        """Return the sequential table, as it prints."""
        title = "Anova for Parametric Effects"
        assert self.parametric is not None
        return Table(self.parametric, title, self.parametric.columns[-1], self.spoiled)

    def nonparametric_table(self) -> Table:
        """Return the table of non-linear parts, as it prints."""
        title = "Anova for Nonparametric Effects"
        return Table(self.nonparametric, title, CALIBRATED, self.spoiled, (WHY_TWO,))

    def blocks(self) -> Sequence[str | Table]:
        residuals = pd.DataFrame(self.residual_quartiles[None], columns=list(QUARTILES))
        aliased = int(np.isnan(self.coefficients.to_numpy()[:, 0]).sum())
        undefined = f" ({aliased} not defined because of singularities)" if aliased else ""
        return [
            f"Call: gam({self.formula})\nFamily: {self.family}, link: {self.link}\n"
            + describe_rows(self.nobs, self.dropped),
            Table(residuals, "Deviance Residuals:", shared=QUARTILES, index=False),
            f"(Dispersion Parameter for {self.family} family taken to be "
            f"{format_number(self.scale, 7)})"
            if self.family_params is None
            else "",
            ""
            if self.family_params is None
            else Table(self.family_params, "Family Parameters", shared=()),
            self._deviances(),
            self._iterations(),
            self.separation.message if self.separation else "",
            "\n".join(self.remarks),
            "The fit is exact, so nothing can be tested." if self.scale == 0 else "",
            Table(
                self.coefficients,
                f"Coefficients:{undefined}",
                self.coefficients.columns[-1],
                self.separation.coefficients if self.separation else (),
            ),
            self.parametric_table()
            if self.parametric is not None and len(self.parametric) > 1
            else "",
            self.nonparametric_table(),
            Table(self.terms, "Whole Terms, Each Given the Others", CALIBRATED, self.spoiled),
            Table(self.smoothness, "Smoothness Chosen from the Data"),
            Table(self.pointwise, "Non-linear Terms at Their Quartiles", shared=("fit", "se")),
        ]

    def _deviances(self) -> str:
        explained = self.deviance_explained
        return (
            f"    Null Deviance: {format_number(self.null_deviance, 7)} on {self.df_null} "
            "degrees of freedom\n"
            f"Residual Deviance: {format_number(self.deviance, 7)} on "
            f"{format_number(round(self.df_resid, 3), 12)} degrees of freedom\n"
            f"AIC: {'NA' if np.isnan(self.aic) else format_number(self.aic, 7)}\n"
            f"Deviance explained: {'NA' if np.isnan(explained) else format(explained, 'z.1%')}"
        )

    def _iterations(self) -> str:
        sweeps = f" ({self.sweeps} backfitting sweeps)" if self.sweeps else ""
        failure = "" if self.converged else "\nThe fit did NOT converge."
        return f"Number of Local Scoring Iterations: {self.iterations}{sweeps}{failure}"
