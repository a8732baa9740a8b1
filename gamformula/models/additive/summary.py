"""The summary of a fit: what it holds, and how it prints."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from gamformula.families.several.base import Parameter
from gamformula.formula.syntax.algebra import sides
from gamformula.models.additive.model import Model
from gamformula.models.additive.separation import Separation
from gamformula.numerics.arrays import Floats
from gamformula.report.formats import describe_rows, format_number
from gamformula.report.tables import Report, Table

CALIBRATED = "Pr(calibrated)"
QUARTILES = ("Min", "1Q", "Median", "3Q", "Max")
WHY_TWO = "R's p-value rejects too often; Pr(calibrated) holds its level, and the stars follow it."
ONLY_LINEAR = "A linear part is not the whole curve: the table of whole terms has its test."


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Report):
    """What ``fit.summary()`` returns. It prints like R, and holds its tables unrounded.

    Attributes
    ----------
    coefficients : DataFrame
        The parametric columns, as in R's ``summary.glm``.
    parametric : DataFrame or None
        R's sequential "Anova for Parametric Effects". None with random effects or ``errors=``.
    nonparametric : DataFrame
        The test of each smoother's non-linear part.
    terms : DataFrame
        Each term's effective df, and the test of the whole term given the others.
    pointwise : DataFrame
        Each non-linear term at the minimum, quartiles and maximum of its predictor.
    smoothness : DataFrame
        The df that were chosen from the data, and by which method.
    linear_parts : tuple of str
        The rows of ``coefficients`` that are only the linear part of a smoother.
    curves : tuple of str
        The rows of ``nonparametric`` that are not random effects.
    in_r_gam : bool
        Whether R's gam can fit the model. Only then are its two anova tables printed.
    random_effects : DataFrame or None
        The variance components, as ``GAM.random_effects``.
    errors : str
        The dependence that ``errors=`` declared, in words.
    family_params : DataFrame or None
        The family's own parameters, with 95% intervals.
    remarks : tuple of str
        A line each on overdispersion, autocorrelated residuals and too few df, where they are
        plain.
    events, concordance : number or None
        For a Cox model: the number of events, and Harrell's C.
    components : dict of Summary
        That of each linear predictor, if there are several. The tables above are the first's, but
        a multinomial model's ``terms`` tests each term in all the classes at once.
    reference : str
        The class against which a multinomial model gives the odds of the others.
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
    linear_parts: tuple[str, ...] = ()
    curves: tuple[str, ...] = ()
    in_r_gam: bool = True
    errors: str = ""
    random_effects: pd.DataFrame | None = None
    events: int | None = None
    concordance: float | None = None
    components: dict[str, "Summary"] = field(default_factory=dict)
    reference: str = ""

    def describing(self, model: Model) -> "Summary":
        """Return the summary with what it needs to know of the model, which older files lack."""
        terms = model.design.terms.values()
        smoothers = [term for term in terms if term.is_smoother]
        return replace(
            self,
            components={k: e.describing(model.components[k]) for k, e in self.components.items()},
            linear_parts=tuple(name for term in smoothers for name in term.names),
            curves=tuple(term.label for term in smoothers if not term.is_random),
            in_r_gam=model.family.in_r_gam
            and not model.errors
            and all(term.in_r_gam for term in terms),
        )

    @property
    def deviance_explained(self) -> float:
        """The share of the null deviance that the model removes."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else np.nan

    @property
    def spoiled(self) -> tuple[str, ...]:
        """The terms whose tests separation spoils."""
        return self.separation.terms if self.separation else ()

    def terms_table(self) -> Table:
        """Return the table of whole terms, as it prints."""
        title = "Whole Terms" + " in All Classes" * bool(self.reference) + ", Each Given the Others"
        spoiled = (term for each in self.components.values() for term in each.spoiled)
        return Table(
            self.terms, title, CALIBRATED, tuple(spoiled) if self.reference else self.spoiled
        )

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
        return [
            f"Call: gam({self.formula})\nFamily: {self.family}, link: {self.link}\n"
            + describe_rows(self.nobs, self.dropped)
            + (f"\nEvents: {self.events:,}" if self.events else "")
            + f"\nErrors: {self.errors}" * bool(self.errors),
            Table(residuals, "Deviance Residuals:", shared=QUARTILES, index=False),
            f"(Dispersion Parameter for {self.family} family taken to be "
            f"{format_number(self.scale, 7)})"
            if self.family_params is None
            and not (self.events or self._is_quantile or self._is_joint)
            else "",
            self._deviances(),
            self._iterations(),
            *(self._component_blocks() if self.components else self._term_blocks()),
        ]

    def _component_blocks(self) -> list[str | Table]:
        """Return the tables of the whole model, and then those of each predictor."""
        blocks: list[str | Table] = ["\n".join(self.remarks), self._parameter_table()]
        blocks += [self.terms_table()] * bool(self.reference)
        for at, (name, own) in enumerate(self.components.items()):
            left, right = (getattr(side, "label", "") for side in sides(own.formula))
            left = "mean" if not at and not self.reference else left.replace("_", " ")
            left += f" against {self.reference}" * bool(self.reference)
            left = left if own.link == "identity" else f"{own.link}({left})"
            blocks += [f"Component {name}: {left} ~ {right}", *own._term_blocks()]
        return blocks

    def _parameter_table(self) -> str | Table:
        table = self.family_params
        return "" if table is None else Table(table, "Family Parameters", shared=())

    def _term_blocks(self) -> list[str | Table]:
        return [
            self.separation.message if self.separation else "",
            "\n".join(self.remarks),
            "The fit is exact, so nothing can be tested." if self.scale == 0 else "",
            self.terms_table(),
            self._coefficient_table(),
            self._parameter_table(),
            ""
            if self.random_effects is None
            else Table(self.random_effects, "Random Effects", shared=("sd", "lower", "upper")),
            *self._tests_of_parts(),
            Table(self._chosen_curves(), "Smoothness Chosen from the Data"),
            Table(
                self._pointwise_shown(), "Non-linear Terms at Their Quartiles", shared=("fit", "se")
            ),
        ]

    def _pointwise_shown(self) -> pd.DataFrame:
        """Print as zero what is only rounding, as at the middle of a straight line."""
        fit, se = self.pointwise["fit"].to_numpy(), self.pointwise["se"].to_numpy()
        return self.pointwise.assign(fit=np.where(np.abs(fit) < 1e-4 * se, 0.0, fit))

    def _chosen_curves(self) -> pd.DataFrame:
        """Return ``smoothness`` without the random effects, if they have a table of their own."""
        if self.random_effects is None:
            return self.smoothness
        random = [label for label in self.nonparametric.index if label not in self.curves]
        return self.smoothness.drop(index=random, columns="Std. Dev.")

    def _coefficient_table(self) -> Table:
        """Return the coefficients, with no test of a linear part: it would pass for the curve's."""
        values, rows = self.coefficients.to_numpy(copy=True), self.coefficients.index.tolist()
        aliased = int(np.isnan(values[:, 0]).sum())
        title = "Coefficients:" + f" ({aliased} not defined because of singularities)" * bool(
            aliased
        )
        names = {name: f"{name} [linear part]" for name in self.linear_parts}
        is_part = np.array([name in names for name in rows], dtype=bool)
        values[is_part, -2:] = np.nan
        table = pd.DataFrame(values, [names.get(e, e) for e in rows], self.coefficients.columns)
        if self.events:
            ratios = np.exp(table["Estimate"].clip(upper=700))
            table.insert(2, "Hazard Ratio", ratios.where(~is_part))
        spoiled = self.separation.coefficients if self.separation else ()
        return Table(
            table,
            title,
            table.columns[-1],
            tuple(names.get(name, name) for name in spoiled),
            (ONLY_LINEAR,) * bool(is_part.any()),
        )

    def _tests_of_parts(self) -> list[Table]:
        """Return R gam's two tables; for any other model, the calibrated tests of non-linearity."""
        if not self.in_r_gam:
            tests = self.nonparametric[self.nonparametric.index.isin(self.curves)]
            title = "Non-linear Parts, Each Given Its Linear Part"
            return [Table(tests[["Npar Df", CALIBRATED]], title, CALIBRATED, self.spoiled)]
        has_terms = self.parametric is not None and len(self.parametric) > 1
        return [*([self.parametric_table()] if has_terms else []), self.nonparametric_table()]

    @property
    def _is_quantile(self) -> bool:
        return self.family.startswith("quantile")

    @property
    def _is_joint(self) -> bool:
        return bool(self.components) or self.family == Parameter.name

    def _deviances(self) -> str:
        explained = self.deviance_explained
        if self._is_joint:
            return (
                f"Log-likelihood: {format_number(self.llf, 7)} with "
                f"{format_number(round(self.nobs - self.df_resid, 3), 12)} df in the predictors\n"
                f"AIC: {format_number(self.aic, 7)}"
            ) + ("" if np.isnan(explained) else f"\nDeviance explained: {explained:z.1%}")
        if self.concordance is not None:
            return (
                f"Partial log-likelihood: {format_number(self.llf, 7)}\n"
                f"AIC: {format_number(self.aic, 7)}\nConcordance: {self.concordance:.3f}"
            )
        if self._is_quantile:
            return (
                f"Check loss: {format_number(self.deviance / 2, 7)}, against "
                f"{format_number(self.null_deviance / 2, 7)} without any term"
            )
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
