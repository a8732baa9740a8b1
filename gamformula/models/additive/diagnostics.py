"""Residuals, influence and checks of a fit."""

from __future__ import annotations

import numpy as np
import pandas as pd

from gamformula.engine.additive.gram import Columns, DenseBlock, reduced_basis
from gamformula.engine.additive.parametric import Parametric
from gamformula.inference.diagnostics import Concurvity, pattern_test
from gamformula.inference.distributions import ratio
from gamformula.models.additive.attributes import Attributes
from gamformula.models.additive.state import FitState
from gamformula.models.options import check_choice
from gamformula.models.residuals import RESIDUALS
from gamformula.numerics.arrays import Floats
from gamformula.numerics.smoother import Penalised
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.report.tables import Table
from gamformula.terms.base import Term
from gamformula.terms.parametric.interaction import Interaction
from gamformula.terms.smooth.spline import Curve

_SUSPECT = 0.01


class Diagnostics(Attributes):
    """The methods of a fit that ask whether it is a good one."""

    def residuals(
        self, type: str = "deviance", *, seed: int = 0
    ) -> pd.Series[float] | pd.DataFrame:
        """Return the residuals of the rows used.

        Parameters
        ----------
        type : {"deviance", "pearson", "working", "response", "partial", "quantile"}
            Partial residuals are a DataFrame: each centred term plus the working residual.
            Quantile residuals are standard normal if the model is right.
        seed : int
            Seeds the quantile residuals of counts, which are randomised.

        Examples
        --------
        >>> import gamformula as gf
        >>> list(gf.gam("wage ~ s(age) + year", gf.datasets.wages()).residuals("partial"))
        ['s(age)', 'year']
        """
        check_choice("type", type, (*RESIDUALS, "partial", "quantile"))
        training = self._training("residuals()")
        if type == "partial":
            working = training.residuals("working")
            effects = self._effects(training)
            columns = {label: effect + working for label, effect in effects.items()}
            return pd.DataFrame(columns, training.frame.index)
        return self._by_row(self._residuals(type, seed), "residual")

    def _residuals(self, kind: str, seed: int = 0) -> Floats:
        training = self._training("residuals()")
        if kind != "quantile":
            return training.residuals(kind)
        y, mean, rng = (
            training.problem.likelihood.y,
            training.solution.point.mu,
            np.random.default_rng(seed),
        )
        return self._model.family.quantile_residuals(y, mean, training.sizes, rng)

    def _effects(self, training: FitState) -> dict[str, Floats]:
        labels = self._model.design.terms
        return {label: self._estimates.on(training.frame, label, False)[0] for label in labels}

    def cooks_distance(self) -> pd.Series[float]:
        """Return how far each row moves the fit, as R does, with the edf for the rank.

        Examples
        --------
        >>> import gamformula as gf
        >>> bool(gf.gam("wage ~ s(age)", gf.datasets.wages()).cooks_distance().max() < 1)
        True
        """
        training, model = self._training("cooks_distance()"), self._model
        leverage = training.hat_values
        left = np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan)
        squares = (training.residuals("pearson") / left) ** 2 * leverage
        return self._by_row(ratio(squares, model.scale * (model.nobs - model.df_resid)), "cook")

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
        training = self._training("concurvity()")
        labels = [label for label, term in self._model.design.terms.items() if not term.is_random]
        effects = self._effects(training)
        measure = Concurvity(
            [_span(training, label) for label in labels],
            np.array([effects[label] for label in labels]).reshape(-1, self.nobs).T,
            training.solution.working_weights,
        )
        positions = range(len(labels))
        if pairwise:
            pairs = [[measure.worst(term, [other]) for other in positions] for term in positions]
            return pd.DataFrame(pairs, labels, labels)
        others = [[other for other in positions if other != term] for term in positions]
        rows = [(measure.worst(*each), measure.observed(*each)) for each in enumerate(others)]
        return pd.DataFrame(rows, labels, ["worst", "observed"])

    def check(self) -> Table:
        """Test whether each term leaves pattern along its predictor in the residuals.

        Returns
        -------
        Table
            It prints with advice. Its ``frame`` has each term's ``edf``, the df at which the
            residuals were smoothed, and the test.

        Examples
        --------
        >>> import gamformula as gf
        >>> print(gf.gam("y ~ s(x3, 2)", gf.datasets.additive(3000)).check().notes[0])
        s(x3, 2) leaves pattern in the residuals: try s(x3, df="auto").
        """
        training = self._training("check()")
        weights, residuals = training.solution.working_weights, training.residuals("working")
        rows, notes = {}, []
        for label, term in self._model.design.terms.items():
            tests = [pattern_test(each, weights, residuals) for each in _probes(training, term)]
            tests = [test for test in tests if not np.isnan(test).any()]
            if not tests:
                continue
            df, z, p = min(tests, key=lambda test: test[2])
            rows[label] = (self._model.edf[label], df, z, min(1.0, p * len(tests)))
            if rows[label][-1] < _SUSPECT:
                notes.append(f"{label} leaves pattern in the residuals: {_remedy(training, term)}.")
        table = pd.DataFrame(list(rows.values()), list(rows), ["edf", "Tried df", "z", "Pr(>z)"])
        advice = tuple(notes) or ("No term leaves clear pattern in the residuals.",)
        return Table(table, "Pattern Left in the Residuals", "Pr(>z)", notes=advice)


def _span(training: FitState, label: str) -> list[Columns]:
    """Return a term's own columns, well conditioned, and its smoothers' leading directions."""
    design = training.model.design
    columns = design.terms[label].columns(training.frame)
    columns = columns[:, training.model.shown[design.slices[label]]]
    own = Parametric.of(
        [np.ones((training.frame.size, 1)), columns], training.problem.likelihood.weights
    )
    blocks = [DenseBlock.of(own.dense[:, 1:]), *own.blocks[1:]]
    for at in training.model.smoothers_of(label):
        leading = training.tests.system.reduced[at].directions[:, : len(training.tests.own[at])]
        blocks.append(reduced_basis(training.tests.system.bases[at], leading))
    return blocks


def _probes(training: FitState, term: Term) -> list[Penalised]:
    """Return smoothers that can find what a term misses: its own, or splines of its variables."""
    own = [
        smoother
        for at in training.model.smoothers_of(term.label)
        if isinstance(smoother := training.solution.smoothers[at], Penalised)
    ]
    if own or isinstance(term, Interaction):
        return own
    probes: list[Penalised] = []
    for variable in term.variables:
        if variable.is_factor:
            continue
        x = training.frame.numbers(variable.label)
        curve = Curve.learn(x, 0, None)
        if curve.distinct > 3:
            spline = SplineSmoother.of(curve.space, x, curve.distinct, 0.0)
            probes.append(spline.weighted(training.solution.working_weights))
    return probes


def _remedy(training: FitState, term: Term) -> str:
    labels = [variable.label for variable in term.variables]
    smoothers = [training.solution.smoothers[at] for at in training.model.smoothers_of(term.label)]
    if any(isinstance(smoother, Penalised) and smoother.automatic for smoother in smoothers):
        return "look for a jump, a missing term, or correlated errors"
    if len(labels) == 1 and term.bounded:  # a cyclic term must keep its period
        return f'try s({labels[0]}, df="auto")'
    return 'try df="auto"' if "df" in term.signature.options else "try a smaller span, or te()"
