"""``gam``, and the fit that it returns."""

import copy
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from gamformula.engine.additive.irls import Control
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.syntax.update import update_formula
from gamformula.models.additive.fitting import estimate
from gamformula.models.additive.plots import Plots
from gamformula.models.additive.predictions import Predictions
from gamformula.models.additive.queries import Queries
from gamformula.models.additive.saved import Saved
from gamformula.models.additive.summary import Summary
from gamformula.models.additive.tabulation import summarise
from gamformula.models.threads import on_one_thread
from gamformula.report.formats import format_number


class GAM(Predictions, Queries, Plots):
    """A fitted generalized additive model, from ``gam`` or ``load``. It never changes."""

    def __repr__(self) -> str:
        return (
            f"<GAM {self.formula}: {self.family}({self.link}), {self.nobs} rows, deviance "
            f"{format_number(self.deviance)} on {format_number(self.df_resid)} df"
            f"{'' if self.converged else ', NOT converged'}>"
        )

    @cached_property
    def _summary(self) -> Summary:
        if isinstance(self._evidence, Saved):
            return self._evidence.summary
        return summarise(self._evidence, self._estimates)

    def summary(self) -> Summary:
        """Return the summary, which prints like R's and holds its tables as DataFrames.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age, 5) + education", gf.datasets.wages())
        >>> fit.summary().terms["edf"].round(3).tolist()
        [5.0, 4.0]
        """
        return copy.deepcopy(self._summary)

    def update(self, formula: str | None = None, **changes: Any) -> "GAM":
        """Refit with a changed formula or other arguments.

        Parameters
        ----------
        formula : str, optional
            A dot stands for the same side of the present formula.
        **changes
            Any arguments of ``gam``. The data is by default the table as it was when fitted.

        Examples
        --------
        >>> import gamformula as gf
        >>> gf.gam("wage ~ age + year", gf.datasets.wages()).update(". ~ . - age + s(age)").formula
        'wage ~ year + s(age)'
        """
        reader, arguments = self._model.design.reader, dict(self._training("update()").arguments)
        for name in ("weights", "subset"):
            by_row = not isinstance(arguments[name], str | None)
            if by_row and "data" in changes and name not in changes:
                raise ValueError(f"{name} was given row by row, so new data needs {name}= again.")
        if "family" in changes:
            arguments["link"] = None
        arguments["variables"] = arguments["variables"] | dict(changes.pop("variables", None) or {})
        text = reader.expanded if formula is None else update_formula(reader.expanded, formula)
        return gam(text, **arguments | changes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its training rows, to a file that ``load`` reads.

        The file appears whole or not at all.
        """
        evidence = self._evidence
        Saved(self._model, evidence.covariance, evidence.centres, self._summary).write(path)


@on_one_thread
def gam(
    formula: str,
    data: Any,
    family: str = "gaussian",
    *,
    link: str | None = None,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    method: str = "reml",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
    tolerance: float = Control.tolerance,
    max_iterations: int = Control.max_iterations,
    max_sweeps: int = Control.max_sweeps,
) -> GAM:
    """Fit a generalized additive model by backfitting inside local scoring.

    Parameters
    ----------
    formula : str
        An R formula, such as ``"y ~ s(age, df=5) + ns(year, 4) + lo(x, span=0.3) + cut(z, 4)"``.
    data : DataFrame, polars or pyarrow table, or dict of arrays
    family : str
        gaussian, binomial, poisson, Gamma, inverse.gaussian, quasibinomial or quasipoisson.
    link : str, optional
        identity, log, logit, probit, cloglog, inverse, sqrt or 1/mu^2; by default R's.
    weights : str or array, optional
        Prior weights. A zero weight drops the row.
    subset : str or mask, optional
        The rows to use.
    missing : {"drop", "raise"}
        What to do with a row in which a variable of the model is missing.
    method : {"reml", "gcv", "loocv"}
        The criterion that chooses the smoothness of ``s(df="auto")``, ``te()`` and ``re()``.
    functions : dict, optional
        Your own functions, by the names that the formula calls them.
    variables : dict, optional
        Constants that the formula names. They are found before the caller's own variables.
    tolerance : float
        Backfitting stops when the terms are within this many standard errors of the solution.
        Local scoring stops at a step of this size, or ten times it if there are smoothers.
    max_iterations, max_sweeps : int
        The limits on local scoring, and on the backfitting within each of its iterations.

    Returns
    -------
    GAM

    Examples
    --------
    >>> import gamformula as gf
    >>> fit = gf.gam("wage ~ s(age, df=5) + ns(year, 3) + education", gf.datasets.wages())
    >>> round(fit.df_resid)
    2987
    """
    arguments = dict(locals())
    return GAM(estimate(arguments.pop("formula"), arguments))
