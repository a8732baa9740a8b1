"""The figures that a fit holds, named as in statsmodels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.inference.distributions import critical_value
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.model import Model
from gamformula.models.additive.saved import Saved
from gamformula.models.additive.state import FitState
from gamformula.models.threads import OnOneThread
from gamformula.numerics.arrays import Floats
from gamformula.terms.base import Term
from gamformula.terms.design import Design


class Terms(dict[str, Term]):
    """Term objects by label. Looking one up ignores spaces."""

    def __init__(self, design: Design) -> None:
        super().__init__(design.terms)
        self._design = design

    def __missing__(self, label: str) -> Term:
        return self._design.term(label)


@dataclass(frozen=True, eq=False, repr=False)
class Attributes(OnOneThread):
    """The attributes of a fit. Each is a fresh copy, so that changing it changes nothing else."""

    _evidence: FitState | Saved

    @property
    def _model(self) -> Model:
        return self._evidence.model

    @cached_property
    def _estimates(self) -> Estimates:
        return Estimates(self._evidence)

    def _training(self, purpose: str) -> FitState:
        if isinstance(self._evidence, Saved):
            raise DataError(f"A loaded model has no training rows, which {purpose} needs.")
        return self._evidence

    def _by_row(self, values: Floats, name: str) -> pd.Series[float]:
        return pd.Series(values, self._training(name).frame.index, name=name, copy=True)

    @property
    def formula(self) -> str:
        """The formula as typed."""
        return self._model.design.reader.formula

    @property
    def family(self) -> str:
        """The name of the family."""
        return self._model.family_name

    @property
    def link(self) -> str:
        """The name of the link."""
        return self._model.link_name

    @property
    def terms(self) -> Terms:
        """The term objects by label, with their knots, breaks or levels and design matrices."""
        return Terms(self._model.design)

    @property
    def edf(self) -> pd.Series[float]:
        """The effective df of each term, linear and non-linear together."""
        return pd.Series(self._model.edf, name="edf", dtype=float)

    @property
    def params(self) -> pd.Series[float]:
        """The parametric coefficients, each smoother's slope among them; NaN if aliased."""
        return pd.Series(self._estimates.params, self._estimates.names, name="Estimate", copy=True)

    @property
    def bse(self) -> pd.Series[float]:
        """The standard errors of ``params``."""
        return self._estimates.coefficient_table().iloc[:, 1]

    @property
    def pvalues(self) -> pd.Series[float]:
        """The two-sided p-values of ``params``: by t, or by z where the scale is known."""
        return self._estimates.coefficient_table().iloc[:, 3]

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of ``params``."""
        names = self._estimates.names
        return pd.DataFrame(self._estimates.cov_params, names, names, copy=True)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Return Wald intervals for ``params``, as the columns ``lower`` and ``upper``.

        Examples
        --------
        >>> import gamformula as gf
        >>> gf.gam("wage ~ year + s(age)", gf.datasets.wages()).conf_int(0.9).shape
        (3, 2)
        """
        if level < 0.5:
            raise ValueError(f"level is the coverage, such as 0.95, not alpha: {level!r}.")
        margin = critical_value(level, self._model.test_df) * self.bse
        return pd.DataFrame({"lower": self.params - margin, "upper": self.params + margin})

    @property
    def fittedvalues(self) -> pd.Series[float]:
        """The fitted means of the rows used."""
        return self._by_row(self._training("fittedvalues").mean, "fit")

    @property
    def linear_predictor(self) -> pd.Series[float]:
        """The fitted values on the link scale, with any offset."""
        return self._by_row(self._training("linear_predictor").solution.point.eta, "link")

    @property
    def hatvalues(self) -> pd.Series[float]:
        """The weight of each row's working response in its own linear predictor."""
        return self._by_row(self._training("hatvalues").hat_values, "hat")

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._model.nobs

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self._model.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept and the offset."""
        return self._evidence.null_deviance

    @property
    def df_resid(self) -> float:
        """The number of rows, less the intercept and the ``edf`` of all terms."""
        return self._model.df_resid

    @property
    def scale(self) -> float:
        """The dispersion: Pearson's estimate, or 1 for binomial and Poisson."""
        return self._model.scale

    @property
    def llf(self) -> float:
        """The log-likelihood; NaN for a quasi-family."""
        return self._evidence.llf

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting every effective df and an estimated scale."""
        return self._model.information_criterion(self.llf, 2)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, counting as ``aic`` does."""
        return self._model.information_criterion(self.llf, float(np.log(self.nobs)))

    @property
    def converged(self) -> bool:
        """Whether the iterations ended within their limits."""
        return self._model.converged
