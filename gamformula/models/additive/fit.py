"""``gam``, and the fit that it returns."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamformula.engine.additive.problem import Control
from gamformula.families.several.base import Parameter
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.syntax.update import update_formula
from gamformula.inference.distributions import critical_value
from gamformula.models.additive import (
    centiles,
    diagnostics,
    distribution,
    exports,
    frames,
    groups,
    marginal,
    matrices,
    plots,
    prediction_plot,
    predictions,
    proportionality,
    queries,
    residual_plots,
    survival,
)
from gamformula.models.additive.dispatch import fit_state
from gamformula.models.additive.estimates import Estimates, Interval
from gamformula.models.additive.lag_effects import lag_effect
from gamformula.models.additive.model import Model
from gamformula.models.additive.partitioned.averages import over_partitions
from gamformula.models.additive.partitioned.lazy import by_partition
from gamformula.models.additive.saved import Saved
from gamformula.models.additive.several.state import PredictorState
from gamformula.models.additive.several.summary import summarise_several
from gamformula.models.additive.state import FitState
from gamformula.models.additive.summary import Summary
from gamformula.models.additive.tabulation import summarise
from gamformula.models.prediction import Prediction
from gamformula.models.threads import OnOneThread, on_one_thread
from gamformula.report.effects import Effects
from gamformula.report.equation import Equation
from gamformula.report.formats import format_number
from gamformula.report.plots import Where
from gamformula.report.tables import Table
from gamformula.terms.base import Term
from gamformula.terms.design import Design

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Terms(dict[str, Term]):
    """Term objects by label. Looking one up ignores spaces, and takes a variable too."""

    def __init__(self, design: Design) -> None:
        super().__init__(design.terms)
        self._design = design

    def __missing__(self, label: str) -> Term:
        return self._design.term(label)


@dataclass(frozen=True, eq=False, repr=False)
class GAM(OnOneThread):
    """A fitted generalized additive model, from ``gam`` or ``load``.

    It never changes, and each attribute is a fresh copy.
    """

    _evidence: FitState | Saved

    @property
    def _model(self) -> Model:
        return self._evidence.model

    @cached_property
    def _estimates(self) -> Estimates:
        return Estimates(self._evidence)

    def __repr__(self) -> str:
        return (
            f"<GAM {described(self)}: {self.family}({self.link}), {self.nobs} rows, deviance "
            f"{format_number(self.deviance)} on {format_number(self.df_resid)} df"
            f"{'' if self.converged else ', NOT converged'}>"
        )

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
    def family_params(self) -> dict[str, float]:
        """The family's own parameters by name, such as ``theta``, or an ordinal's thresholds."""
        return self._model.family.parameters

    @cached_property
    def _components(self) -> dict[str, GAM]:
        return dict(zip(self._model.components, map(GAM, self._evidence.components), strict=True))

    @property
    def components(self) -> dict[str, GAM]:
        """Each of several linear predictors as a fit, which predicts what it stands for.

        The names are ``"mean"``, ``"dispersion"`` and ``"zero_inflation"``, or each class but the
        first. A model of one predictor has none.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age)", gf.datasets.wages(), dispersion="~ age")
        >>> list(fit.components["dispersion"].params.index)
        ['(Intercept)', 'age']
        """
        return dict(self._components)

    @property
    def rho(self) -> float | None:
        """The correlation of AR(1) errors at one step; None for other errors."""
        return self._model.rho

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each variance component's ``sd``, its 95% interval, and its correlations with others."""
        table = (
            self._summary.random_effects
            if isinstance(self._evidence, Saved)
            else groups.variance_table(self._evidence)
        )
        return (
            pd.DataFrame(columns=["levels", "sd", "lower", "upper"])
            if table is None
            else table.copy()
        )

    def level_effects(self, term: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """Return the predicted effects of each level, with errors: lme4's ``ranef``.

        ``term`` is a random term or its grouping variable; by default all are given.

        Examples
        --------
        >>> import gamformula as gf
        >>> list(gf.gam("wage ~ s(age) + (1 | education)", gf.datasets.wages()).level_effects())
        ['group', 'level', 'effect', 'fit', 'se', 'lower', 'upper']
        """
        return groups.level_effects(self._estimates, term, level)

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
        df, wider = self._estimates.coefficient_reference
        margin = wider * critical_value(level, df) * self.bse
        return pd.DataFrame({"lower": self.params - margin, "upper": self.params + margin})

    @property
    @by_partition
    def fittedvalues(self) -> Prediction:
        """The fitted means of the rows used; for a multinomial model, the probabilities."""
        if self._model.family.mixes:
            self._evidence.state("fittedvalues")
            return self.predict()
        return self._estimates.by_row(self._evidence.state("fittedvalues").mean, "fit")

    @property
    @by_partition
    def linear_predictor(self) -> pd.Series[float]:
        """The fitted values on the link scale, with any offset."""
        return self._estimates.by_row(
            self._evidence.state("linear_predictor").solution.point.eta, "link"
        )

    @property
    @by_partition
    def hatvalues(self) -> pd.Series[float]:
        """The weight of each row's working response in its own linear predictor."""
        return self._estimates.by_row(self._evidence.state("hatvalues").hat_values, "hat")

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
        """Akaike's criterion, counting every effective df and the family's parameters."""
        return self._model.information_criterion(self.llf, 2)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, counting as ``aic`` does. A Cox model's size is its events."""
        count = self._model.baseline.events if self._model.baseline else self.nobs
        return self._model.information_criterion(self.llf, float(np.log(count)))

    @property
    def converged(self) -> bool:
        """Whether the iterations ended within their limits."""
        return self._model.converged

    @cached_property
    def _summary(self) -> Summary:
        if isinstance(self._evidence, Saved):
            return self._evidence.summary.describing(self._model)
        if isinstance(self._evidence, PredictorState) and self._evidence.views:
            return summarise_several(self._evidence).describing(self._model)
        return summarise(self._evidence, self._estimates).describing(self._model)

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

    @by_partition
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        se_fit: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        seed: int = 0,
        exclude: str | Sequence[str] | None = None,
    ) -> Prediction:
        """Predict, with exact standard errors and intervals if asked.

        Parameters
        ----------
        newdata : table, optional
            By default, the rows that were used. A row with a missing input gives NaN.
        type : {"response", "link", "terms"}
            The mean; the linear predictor; or one centred column for each term.
        se_fit : bool
            Whether to add the standard error of each value.
        interval : {None, "confidence", "prediction", "simultaneous"}
            Limits for each mean, for a new response, or for all the means at once.
        level : float
            The coverage of the interval.
        weights : number or array, optional
            The prior weights of new rows, for prediction intervals from a weighted fit.
        seed : int
            Seeds the draws behind a simultaneous band.
        exclude : str or sequence of str, optional
            Terms to leave out, whose columns new data then need not have: random effects are zero,
            and any other term is at its mean.

        Returns
        -------
        Series or DataFrame
            The fit; or ``fit`` and ``se``, and with an interval ``lower`` and ``upper``. For
            terms, and for the probabilities of a multinomial model, each of these is a DataFrame.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age) + hours", gf.datasets.wages())
        >>> list(fit.predict({"age": [30, 50], "hours": 40}, interval="confidence"))
        ['fit', 'se', 'lower', 'upper']
        """
        return predictions.predict(
            self._estimates, newdata, type, se_fit, interval, level, weights, seed, exclude
        )

    @by_partition
    def predict_proba(self, newdata: Any = None) -> pd.DataFrame:
        """Return the probability of each class of the response, by its label.

        Examples
        --------
        >>> import gamformula as gf
        >>> formula = "I(1 + (wage > 80) + (wage > 120)) ~ s(age)"
        >>> fit = gf.gam(formula, gf.datasets.wages(), "ordinal")
        >>> list(fit.predict_proba({"age": 40}))
        [1, 2, 3]
        """
        return distribution.predict_proba(self._estimates, newdata)

    def plot_proba(self, term: str, *, ax: Where = None) -> Figure:
        """Draw each class's probability along a term, with the others at their averages.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("insured ~ s(age) + sector", gf.datasets.wages(), "binomial")
        >>> len(fit.plot_proba("age").axes[0].lines)
        2
        """
        return distribution.plot_proba(self._estimates, term, ax)

    @by_partition
    def predict_quantiles(
        self, newdata: Any = None, q: Any = (0.03, 0.5, 0.97), *, weights: Any = None
    ) -> pd.DataFrame:
        """Return quantiles of each row's fitted distribution, a column for each. They never cross.

        For a Cox model they are survival times, and NaN where the curve does not fall so far.
        ``weights`` are as in ``simulate``.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age)", gf.datasets.wages(), "Gamma", link="log")
        >>> list(fit.predict_quantiles({"age": [30, 50]}, [0.1, 0.9]))
        [0.1, 0.9]
        """
        return centiles.predict_quantiles(self._estimates, newdata, q, weights)

    def plot_quantiles(
        self,
        x: str,
        q: Any = (0.03, 0.25, 0.5, 0.75, 0.97),
        at: Mapping[str, Any] | None = None,
        *,
        newdata: Any = None,
        ax: Where = None,
    ) -> Figure:
        """Draw centile curves along a column over the data, as ``plot_predictions`` draws means.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age)", gf.datasets.wages(), "Gamma", link="log")
        >>> fit.plot_quantiles("age").axes[0].get_ylabel()
        'wage'
        """
        return centiles.plot_quantiles(self._estimates.sampled, x, q, at, newdata, ax)

    def survival(
        self,
        newdata: Any = None,
        times: Any = None,
        *,
        interval: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Return a Cox model's probability that each row is free of the event at each time.

        Parameters
        ----------
        newdata : table, optional
            By default, the rows that were used.
        times : numbers, optional
            By default the event times. Beyond the last time observed, the result is NaN.
        interval : {None, "confidence"}
            Adds limits, made on the log of the cumulative hazard. They need the training rows.
        level : float

        Returns
        -------
        DataFrame
            A column for each time. With an interval, ``fit``, ``se``, ``lower`` and ``upper`` are
            each such a DataFrame.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("Surv(wage, insured) ~ s(age)", gf.datasets.wages())
        >>> fit.survival({"age": [30, 50]}, [80, 100, 120]).shape
        (2, 3)
        """
        return survival.survival(self._estimates, newdata, times, interval, level)

    def plot_survival(
        self,
        newdata: Any,
        *,
        interval: str | None = "confidence",
        level: float = 0.95,
        ax: Where = None,
    ) -> Figure:
        """Draw the ``survival`` curve of each row of ``newdata``, and return the figure.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("Surv(wage, insured) ~ s(age)", gf.datasets.wages(300))
        >>> fit.plot_survival({"age": [30, 50]}).axes[0].get_ylabel()
        'Survival'
        """
        return survival.plot_survival(self._estimates, newdata, interval, level, ax)

    @property
    def concordance(self) -> float | None:
        """Harrell's C of a Cox model, within its strata; None for other models."""
        evidence = self._evidence
        is_saved = isinstance(evidence, Saved)
        return self._summary.concordance if is_saved else survival.concordance(evidence.state(""))

    def check_hazards(self, transform: str = "km") -> Table:
        """Test whether each term of a Cox model has the same effect at all times: R's ``cox.zph``.

        ``transform`` is the scale of time: "km", "rank", "identity" or "log". A smoother is tested
        for a change in the size of its fitted curve.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("Surv(wage, insured) ~ s(age) + year", gf.datasets.wages())
        >>> list(fit.check_hazards().frame.index)
        ['s(age)', 'year', 'GLOBAL']
        """
        return proportionality.check_hazards(self._estimates, transform)

    def plot_hazards(self, transform: str = "km", *, ax: Where = None) -> Figure:
        """Draw each term's scaled Schoenfeld residuals over time. Proportional hazards are flat.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("Surv(wage, insured) ~ s(age) + year", gf.datasets.wages())
        >>> len(fit.plot_hazards().axes)
        2
        """
        return proportionality.plot_hazards(self._estimates, transform, ax)

    def rootogram(self, largest: int | None = None) -> pd.DataFrame:
        """Return the ``observed`` and ``expected`` frequency of each count up to ``largest``.

        By default that is the 99th percentile of the counts, and at most 200.

        Examples
        --------
        >>> import gamformula as gf
        >>> gf.gam("y ~ s(x1)", gf.datasets.additive(300, "poisson"), "nb").rootogram(5).shape
        (6, 2)
        """
        return distribution.rootogram(self._estimates.sampled, largest)

    def plot_rootogram(self, largest: int | None = None, *, ax: Where = None) -> Figure:
        """Draw ``rootogram``: bars that end below zero are counts that the fit expects too seldom.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("y ~ s(x1)", gf.datasets.additive(300, "poisson"), "nb")
        >>> len(fit.plot_rootogram().axes)
        1
        """
        return distribution.plot_rootogram(self._estimates.sampled, largest, ax)

    @by_partition
    def simulate(
        self, nsim: int = 1, *, newdata: Any = None, weights: Any = None, seed: int = 0
    ) -> pd.DataFrame:
        """Draw new responses from the fitted distribution, holding the estimates fixed.

        Parameters
        ----------
        nsim : int
            The number of draws for each row.
        newdata : table, optional
            By default, the rows that were used.
        weights : number or array, optional
            The prior weights of new rows, if the fit has any. For a binomial fit they are the
            numbers of trials, and the draws are the shares of successes.
        seed : int

        Returns
        -------
        DataFrame
            The columns ``sim_1``, ``sim_2`` and so on.

        Examples
        --------
        >>> import gamformula as gf
        >>> gf.gam("wage ~ s(age)", gf.datasets.wages(200)).simulate(3).shape
        (200, 3)
        """
        if self._model.baseline:
            return survival.simulate(self._estimates, nsim, newdata, seed)
        return predictions.simulate(self._estimates, nsim, newdata, weights, seed)

    def partial_effect(
        self,
        term: str,
        at: Any = None,
        *,
        type: str = "link",
        reference: Any = None,
        interval: str = "confidence",
        level: float = 0.95,
        seed: int = 0,
    ) -> Effects:
        """Return a term's effect along its variables.

        Terms that cannot vary apart are taken together: an interaction or ``by`` with the terms
        that it builds on, and a line in x with ``I(x^2)`` or the like. With a numeric ``by``, the
        effect is that variable's coefficient.

        Parameters
        ----------
        term : str
            The term's label; spaces do not matter.
        at : values, or dict of values by variable, optional
            Where to evaluate: a dict gives every combination of its values. By default, even steps
            over the training range, and every level.
        type : {"link", "response", "ratio"}
            The centred effect; the mean response with the other terms at their averages and no
            offset; or the odds or rate ratio against ``reference``.
        reference : value, or dict of values by variable, optional
            Gives the difference from the effect at this value. A factor's ratios are by default
            against its reference level.
        interval : {"confidence", "simultaneous"}
        level : float
            The coverage of the interval.
        seed : int
            Seeds the draws behind a simultaneous band.

        Returns
        -------
        DataFrame
            The term's variables, then ``fit``, ``se``, ``lower`` and ``upper``; and ``p_value``
            for pointwise comparisons with a reference. It has a ``plot()``.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("I(wage > 120) ~ s(age)", gf.datasets.wages(), "binomial")
        >>> fit.partial_effect("s(age)", at=[40], type="ratio", reference=40)["fit"].tolist()
        [1.0]
        """
        return queries.partial_effect(
            self._estimates, term, at, type, reference, interval, level, seed
        )

    def lag_effect(
        self,
        term: str | None = None,
        at: Any = None,
        *,
        reference: Any = None,
        cumulative: bool = False,
        type: str = "link",
        interval: str = "confidence",
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Return the effect of a distributed lag at each of its lags.

        Parameters
        ----------
        term : str, optional
            The term's label, if the model has several.
        at : values, optional
            The exposures. By default, one unit more for ``s()``, and even steps for ``te()``.
        reference : value, optional
            The exposure to compare with; by default its mean.
        cumulative : bool
            Sum the effects up to each lag. The last row is then the overall effect.
        type : {"link", "ratio"}
            Differences on the link scale, or odds or rate ratios.
        interval, level, seed
            As in ``partial_effect``.

        Returns
        -------
        DataFrame
            ``exposure`` unless the effect is per unit, ``lag``, ``fit``, ``se``, ``lower`` and
            ``upper``.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("y ~ s(lag(x1, 0:5))", gf.datasets.additive(500))
        >>> fit.lag_effect(cumulative=True)["lag"].tolist()
        [0, 1, 2, 3, 4, 5]
        """
        band = Interval(interval, level, seed)
        return lag_effect(self._estimates, term, at, reference, cumulative, type, band)

    def difference(
        self,
        term: str,
        first: Any,
        second: Any,
        at: Any = None,
        *,
        type: str = "link",
        interval: str = "confidence",
        level: float = 0.95,
        seed: int = 0,
    ) -> Effects:
        """Return the curve of one level less that of another, main effect included.

        Parameters
        ----------
        term : str
            A term with one factor, such as ``s(x, by=g)`` or ``ns(x, 3):g``.
        first, second
            Two levels of that factor.
        at, interval, level, seed
            As in ``partial_effect``.
        type : {"link", "ratio"}

        Examples
        --------
        >>> import gamformula as gf
        >>> data = gf.datasets.additive(300)
        >>> fit = gf.gam("y ~ g + s(x1, by=g)", data)
        >>> list(fit.difference("s(x1, by=g)", *data["g"].unique()[:2]))
        ['x1', 'fit', 'se', 'lower', 'upper', 'p_value']
        """
        return queries.difference(
            self._estimates, term, first, second, at, type, interval, level, seed
        )

    def derivative(
        self,
        term: str,
        at: Any = None,
        *,
        along: str | None = None,
        average: bool = False,
        interval: str = "confidence",
        level: float = 0.95,
        seed: int = 0,
    ) -> Effects:
        """Return the slope of a term's effect, on the link scale; for dates, per day.

        Parameters
        ----------
        term, at, interval, level, seed
            As in ``partial_effect``.
        along : str, optional
            The variable to differentiate by, if the term has several.
        average : bool
            Whether to return one row: the mean slope over the training rows, or over ``at``.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age)", gf.datasets.wages())
        >>> list(fit.derivative("s(age)", average=True))
        ['fit', 'se', 'lower', 'upper', 'p_value']
        """
        return queries.derivative(self._estimates, term, at, along, average, interval, level, seed)

    def avg_predictions(
        self,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        type: str = "response",
        newdata: Any = None,
        weights: Any = None,
        level: float = 0.95,
        times: Any = None,
    ) -> Effects:
        """Return the prediction averaged over rows, with its error.

        Parameters
        ----------
        by : str or sequence of str, optional
            Columns of the data within whose groups to average.
        at : dict, optional
            Values of columns. Every row is given each combination of them in turn.
        type : {"response", "link"}
        newdata : table, optional
            The rows to average over; by default those that were used.
        weights : str or array, optional
            Weights for the average, such as a survey's. By default all rows count alike.
        level : float
            The coverage of the interval.
        times : numbers, optional
            For a Cox model: the prediction is the probability of survival to each of these times.

        Returns
        -------
        DataFrame
            The columns of ``at`` and ``by``, then ``fit``, ``se``, ``lower`` and ``upper``. It has
            a ``plot()``.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age) + sector", gf.datasets.wages())
        >>> fit.avg_predictions(by="sector", at={"age": [30, 50]}).shape
        (4, 6)
        """
        request = marginal.Request(type, at, newdata, level, True, by, weights, times)
        estimates, request = over_partitions(self._estimates, request)
        return marginal.predictions(estimates, request)

    def avg_slopes(
        self,
        variables: str | Sequence[str] | None = None,
        type: str = "response",
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        slope: str = "dydx",
        newdata: Any = None,
        weights: Any = None,
        level: float = 0.95,
        times: Any = None,
    ) -> Effects:
        """Return the average slope of the prediction in a column, through every term it enters.

        Parameters
        ----------
        variables : str or sequence of str, optional
            Columns of the data; by default all that the terms read. A factor, or a column of 0
            and 1, gets the differences between its levels.
        type, by, at, newdata, weights, level, times
            As in ``avg_predictions``.
        slope : {"dydx", "eyex", "eydx", "dyex"}
            The derivative, or an elasticity: ``e`` marks the side that is taken in logs.

        Returns
        -------
        DataFrame
            ``term`` and ``contrast``, the columns of ``avg_predictions``, and ``p_value``.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("I(wage > 120) ~ s(age) + log(hours)", gf.datasets.wages(), "binomial")
        >>> fit.avg_slopes()["term"].tolist()
        ['age', 'hours']
        """
        request = marginal.Request(type, at, newdata, level, True, by, weights, times)
        estimates, request = over_partitions(self._estimates, request)
        return marginal.slopes(estimates, variables, slope, request)

    def avg_comparisons(
        self,
        variables: str | Sequence[str] | Mapping[str, Any] | None = None,
        comparison: str = "difference",
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        type: str = "response",
        newdata: Any = None,
        weights: Any = None,
        level: float = 0.95,
        times: Any = None,
    ) -> Effects:
        """Compare the average prediction at one value of a column with that at another.

        Parameters
        ----------
        variables : str, sequence of str, or dict, optional
            Columns of the data. A factor's levels are compared with its reference, and a number
            with itself plus 1. A dict gives for each column two values (from, to); for a number a
            step, "sd", "2sd", "iqr" or "minmax"; for a factor "sequential" or "pairwise".
        comparison : {"difference", "ratio", "odds_ratio", "lnratio", "lnor"}
            Of the two averages. A ratio's interval and test are made on the log scale.
        by, at, type, newdata, weights, level, times
            As in ``avg_predictions``.

        Returns
        -------
        DataFrame
            As from ``avg_slopes``.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("I(wage > 120) ~ s(age) + sector", gf.datasets.wages(), "binomial")
        >>> fit.avg_comparisons({"age": (30, 40)}, comparison="ratio")["contrast"].tolist()
        ['40 / 30']
        """
        request = marginal.Request(type, at, newdata, level, True, by, weights, times)
        estimates, request = over_partitions(self._estimates, request)
        return marginal.comparisons(estimates, variables, comparison, request)

    def slopes(
        self,
        variables: str | Sequence[str] | None = None,
        type: str = "response",
        at: Mapping[str, Any] | None = None,
        *,
        slope: str = "dydx",
        newdata: Any = None,
        level: float = 0.95,
    ) -> Effects:
        """Return ``avg_slopes`` for each row, on the index of the data.

        Examples
        --------
        >>> import gamformula as gf
        >>> list(gf.gam("wage ~ s(age)", gf.datasets.wages()).slopes("age"))
        ['term', 'contrast', 'age', 'fit', 'se', 'lower', 'upper', 'p_value']
        """
        request = marginal.Request(type, at, newdata, level)
        return marginal.slopes(self._estimates, variables, slope, request)

    def comparisons(
        self,
        variables: str | Sequence[str] | Mapping[str, Any] | None = None,
        comparison: str = "difference",
        at: Mapping[str, Any] | None = None,
        *,
        type: str = "response",
        newdata: Any = None,
        level: float = 0.95,
    ) -> Effects:
        """Return ``avg_comparisons`` for each row, on the index of the data.

        Examples
        --------
        >>> import gamformula as gf
        >>> len(gf.gam("wage ~ s(age)", gf.datasets.wages()).comparisons({"age": 10}))
        3000
        """
        request = marginal.Request(type, at, newdata, level)
        return marginal.comparisons(self._estimates, variables, comparison, request)

    @property
    def full_params(self) -> pd.Series[float]:
        """Every coefficient: the parametric ones, 0 if aliased, and then each smoother's."""
        return matrices.full_params(self._model)

    def full_cov(self) -> pd.DataFrame:
        """Return the covariance matrix of ``full_params``, from which all standard errors come."""
        return matrices.full_cov(self._estimates)

    @by_partition
    def design_matrix(self, newdata: Any = None) -> pd.DataFrame:
        """Return the matrix that, times ``full_params`` and plus any offset, is the link.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ lo(age) + sector", gf.datasets.wages())
        >>> bool((fit.design_matrix() @ fit.full_params - fit.linear_predictor).abs().max() < 1e-9)
        True
        """
        return matrices.design_matrix(self._estimates, newdata)

    def equation(
        self, digits: int | None = None, *, type: str = "response", outcome: Any = None
    ) -> Equation:
        """Return the fitted function in the raw columns, with its knots and polynomial pieces.

        Parameters
        ----------
        digits : int, optional
            The significant digits of the coefficients. By default they are exact.
        type : {"response", "link"}
        outcome : optional
            The class of a multinomial model whose probability to write; by default the first.

        Returns
        -------
        Equation
            It prints as text, and has ``to_latex()``.

        Examples
        --------
        >>> import gamformula as gf
        >>> gf.gam("wage ~ log(hours)", gf.datasets.wages(), "Gamma", link="log").equation(2)
        # wage
        mean = exp(eta)
        <BLANKLINE>
        eta = 2.8 + 0.5 * log(hours)
        """
        return exports.equation(self._model, type, digits, outcome)

    def to_sql(
        self,
        type: str = "response",
        *,
        table: str | None = None,
        dialect: str | None = None,
        outcome: Any = None,
    ) -> str:
        """Return the prediction as one SQL expression for SQLite, DuckDB and PostgreSQL.

        It is NULL where a column is NULL, and for a level that training did not show.

        Parameters
        ----------
        type : {"response", "link"}
        table : str, optional
            The name or alias with which to qualify each column.
        dialect : {None, "sqlite", "duckdb", "postgresql"}
            Needed only for dates in SQLite, which has its own way to read them.
        outcome : optional
            The class whose probability to give, which a multinomial model needs.

        Examples
        --------
        >>> import sqlite3
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age)", gf.datasets.wages())
        >>> database = sqlite3.connect(":memory:")
        >>> (wage,) = database.execute(f"SELECT {fit.to_sql()} FROM (SELECT 40 AS age)").fetchone()
        >>> database.close()
        >>> bool(abs(wage - fit.predict({"age": 40}).iloc[0]) < 1e-9)
        True
        """
        return exports.to_sql(self._model, type, table, dialect, outcome)

    def tidy(
        self, parametric: bool = True, *, exponentiate: bool = False, level: float = 0.95
    ) -> pd.DataFrame:
        """Return the coefficients as broom does, or without ``parametric`` the whole terms' tests.

        ``exponentiate`` turns the estimates and their limits into odds or rate ratios. With several
        linear predictors, a first column names the ``component``.

        Examples
        --------
        >>> import gamformula as gf
        >>> list(gf.gam("wage ~ s(age) + sector", gf.datasets.wages()).tidy())
        ['term', 'estimate', 'std.error', 'statistic', 'p.value', 'conf.low', 'conf.high']
        """
        if own := self._components:
            options: dict[str, Any] = {"exponentiate": exponentiate, "level": level}
            return frames.stacked_by(
                "component", {k: e.tidy(parametric, **options) for k, e in own.items()}
            )
        if not parametric:
            return frames.tidy_terms(self._summary)
        return frames.tidy_coefficients(self._summary, self.conf_int(level), exponentiate)

    def glance(self) -> pd.DataFrame:
        """Return one row of figures about the whole fit, under broom's names."""
        return frames.glance(self._summary, self.bic)

    @by_partition
    def residuals(
        self, type: str = "deviance", *, seed: int = 0
    ) -> pd.Series[float] | pd.DataFrame:
        """Return the residuals of the rows used.

        Parameters
        ----------
        type : {"deviance", "pearson", "working", "response", "partial", "quantile", "whitened"}
            Partial residuals are a DataFrame: each centred term plus the working residual.
            Quantile residuals are standard normal if the model is right. Whitened residuals are
            Pearson's, freed of any AR(1) errors. A Cox model also has ``"martingale"``.
        seed : int
            Seeds the quantile residuals of counts, which are randomised.

        Examples
        --------
        >>> import gamformula as gf
        >>> list(gf.gam("wage ~ s(age) + year", gf.datasets.wages()).residuals("partial"))
        ['s(age)', 'year']
        """
        return diagnostics.residuals(self._estimates, type, seed)

    @by_partition
    def cooks_distance(self) -> pd.Series[float]:
        """Return how far each row moves the fit, as R does, with the edf for the rank.

        Examples
        --------
        >>> import gamformula as gf
        >>> bool(gf.gam("wage ~ s(age)", gf.datasets.wages()).cooks_distance().max() < 1)
        True
        """
        return diagnostics.cooks_distance(self._estimates)

    def concurvity(self, pairwise: bool = False) -> pd.DataFrame:
        """Return how well the other terms can imitate each term, from 0 to 1.

        Random intercepts are left out.

        Parameters
        ----------
        pairwise : bool
            Whether to return ``worst`` for each pair of terms instead.

        Returns
        -------
        DataFrame
            ``worst`` is the largest R-squared on the other terms of any function that the term
            could fit, and ``observed`` that of the one that it did fit.

        Examples
        --------
        >>> import gamformula as gf
        >>> list(gf.gam("y ~ s(x1) + s(x2)", gf.datasets.additive(300)).concurvity())
        ['worst', 'observed']
        """
        return diagnostics.concurvity(self._estimates.sampled, pairwise)

    def check(self) -> Table:
        """Test whether each term leaves pattern along its predictor in the residuals.

        Returns
        -------
        Table
            It prints with advice, and names any term that it could not check. Its ``frame`` has
            each term's ``edf``, the df at which the residuals were smoothed, and the test.

        Examples
        --------
        >>> import gamformula as gf
        >>> print(gf.gam("y ~ s(x3, 2)", gf.datasets.additive(3000)).check().notes[0])
        s(x3, 2) leaves pattern in the residuals: try s(x3, df="auto").
        """
        return diagnostics.check(self._estimates.sampled)

    def plot(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        type: str = "link",
        reference: Any = None,
        residuals: bool = False,
        rug: bool = True,
        interval: str | None = "confidence",
        level: float = 0.95,
        ax: Where = None,
    ) -> Figure:
        """Draw the effect of each term, and return the figure.

        Parameters
        ----------
        terms : str or sequence of str, optional
            The labels of the terms to draw; by default all.
        type : {"link", "response", "ratio"}
            As in ``partial_effect``. Ratios get a log axis.
        reference : value, or dict of values by variable, optional
            The value with which to compare. For ratios it is by default the median, or a factor's
            reference level.
        residuals : bool
            Whether to add partial residuals to curves on the link scale.
        rug : bool
            Whether to mark the training values along the axis.
        interval : {"confidence", "simultaneous", None}
        level : float
            The coverage of the interval.
        ax : Axes or sequence of Axes, optional
            One for each term.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age) + education", gf.datasets.wages())
        >>> len(fit.plot(residuals=True).axes)
        2
        """
        return plots.plot(
            self._estimates.sampled, terms, type, residuals, rug, interval, level, ax, reference
        )

    def plot_predictions(
        self,
        x: str,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        interval: str | None = "confidence",
        level: float = 0.95,
        points: bool = True,
        weights: float | None = None,
        newdata: Any = None,
        ax: Where = None,
    ) -> Figure:
        """Draw the predicted response along one column, over the data, and return the figure.

        Other columns are at their medians or commonest levels, which the title gives.

        Parameters
        ----------
        x : str
            A column of the data that the model reads.
        by : str, optional
            A column with a curve for each of its levels, or of its quartiles.
        at : dict, optional
            Values of other columns. Several values give a curve each.
        interval : {"confidence", "prediction", "simultaneous", None}
        level, weights
            As in ``predict``.
        points : bool
            Whether to draw the data.
        newdata : table, optional
            The rows to draw over; by default those that were used.
        ax : Axes, optional

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age) + sector", gf.datasets.wages())
        >>> fit.plot_predictions("age", by="sector", interval="prediction").axes[0].get_ylabel()
        'wage'
        """
        return prediction_plot.plot_predictions(
            self._estimates.sampled, x, by, at, interval, level, points, weights, newdata, ax
        )

    def plot_diagnostics(self, *, seed: int = 0, ax: Where = None) -> Figure:
        """Draw four views of the residuals, and return the figure.

        They are quantile residuals, which are standard normal if the model is right, or scaled
        deviance residuals for a quasi-family. Serial errors add a panel of autocorrelations, and
        each random effect adds one of its values by level.

        Parameters
        ----------
        seed : int
            Seeds the quantile residuals of counts.
        ax : sequence of Axes, optional
            One for each panel.

        Examples
        --------
        >>> import gamformula as gf
        >>> len(gf.gam("wage ~ s(age)", gf.datasets.wages()).plot_diagnostics().axes)
        4
        """
        return residual_plots.plot_diagnostics(self._estimates.sampled, seed, ax)

    def update(self, formula: str | None = None, **changes: Any) -> GAM:
        """Refit with a changed formula or other arguments.

        Parameters
        ----------
        formula : str, optional
            A dot stands for the same side of the present formula.
        **changes
            Any arguments of ``gam``. The data is by default the table as it was when fitted. In
            ``dispersion`` and ``zero_inflation`` a dot stands for their present terms.

        Examples
        --------
        >>> import gamformula as gf
        >>> gf.gam("wage ~ age + year", gf.datasets.wages()).update(". ~ . - age + s(age)").formula
        'wage ~ year + s(age)'
        """
        if isinstance(self._model.family, Parameter):
            self._model.family.require_distribution("update()")
        reader, arguments = (
            self._model.design.reader,
            dict(self._evidence.fitted("update()").arguments),
        )
        for name in ("weights", "subset"):
            by_row = not isinstance(arguments[name], str | None)
            if by_row and "data" in changes and name not in changes:
                raise ValueError(f"{name} was given row by row, so new data needs {name}= again.")
        for name in self._model.components.keys() & changes.keys():
            if isinstance(changes[name], str):
                old = self._model.components[name].design.reader.expanded
                changes[name] = "~" + update_formula(old, changes[name]).partition("~")[2]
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
        own = tuple(each.centres for each in evidence.components)
        Saved(
            self._model, evidence.covariance, evidence.centres, self._summary, evidence.shares, own
        ).write(path)


def described(fit: GAM) -> str:
    """Write a fit's formula, and those of its dispersion and its extra zeros."""
    others = list(fit.components.items())[1:] * (not fit._model.family.classes)
    return fit.formula + "".join(f", {k} ~{e.formula.partition('~')[2]}" for k, e in others)


@on_one_thread
def gam(
    formula: str,
    data: Any,
    family: str = "gaussian",
    *,
    link: str | None = None,
    dispersion: str | None = None,
    zero_inflation: str | None = None,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    method: str = "reml",
    errors: str | None = None,
    default_df: float | str | None = None,
    select: bool = False,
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
    data : DataFrame, polars or pyarrow table, dict of arrays, or Dask DataFrame
        A Dask table is read a partition at a time, in a few passes. So are most tables in memory
        from five million rows, and plots and diagnostics then use a sample.
    family : str
        gaussian, binomial, poisson, Gamma, inverse.gaussian, quasibinomial, quasipoisson, nb,
        tweedie, beta, t, ordinal, multinomial or quantile, in R's call syntax: ``"nb(theta=2)"``,
        ``"quantile(0.9)"``. A response ``Surv(time, status)`` gives Cox's model.
    link : str, optional
        identity, log, logit, probit, cloglog, inverse, sqrt or 1/mu^2; by default R's.
    dispersion : str, optional
        A formula such as ``"~ s(age) + sex"`` for the log of the family's scale or shape.
    zero_inflation : str, optional
        A formula for the logit of the share of extra zeros among counts.
    weights : str or array, optional
        Prior weights. A zero weight drops the row.
    subset : str or mask, optional
        The rows to use.
    missing : {"drop", "raise"}
        What to do with a row in which a variable of the model is missing.
    method : {"reml", "gcv", "loocv"}
        The criterion that chooses the smoothness of ``s(df="auto")``, ``te()`` and ``re()``.
    default_df : float or "auto", optional
        The df of a bare ``s(x)``: 4 as in R's gam, or chosen under ``select``. mgcv's is "auto".
    select : bool
        Penalise the straight lines of the smoothers of chosen df too, so that they can vanish.
    errors : str, optional
        The dependence of the errors: ``"robust"``, ``"cluster(id)"``, ``"hac(12, time)"`` or
        ``"ar1(time | id)"``. It reaches every standard error, interval and test.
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
    return GAM(fit_state(arguments.pop("formula"), arguments, may_block=True))
