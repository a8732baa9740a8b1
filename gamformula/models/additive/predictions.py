"""Predicting and simulating from a fit."""

from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.formula.data.frame import Frame
from gamformula.inference.distributions import critical_value
from gamformula.models.additive.attributes import Attributes
from gamformula.models.options import check_choice
from gamformula.models.prediction import Prediction, prediction_frame, row_table
from gamformula.numerics.arrays import Floats


class Predictions(Attributes):
    """The methods of a fit that give a value for each row of a table."""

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

        Returns
        -------
        Series or DataFrame
            The fit; or ``fit`` and ``se``, and with an interval ``lower`` and ``upper``. For
            terms, each of these is a DataFrame.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age) + hours", gf.datasets.wages())
        >>> list(fit.predict({"age": [30, 50], "hours": 40}, interval="confidence"))
        ['fit', 'se', 'lower', 'upper']
        """
        check_choice("type", type, ("response", "link", "terms"))
        check_choice("interval", interval, (None, "confidence", "prediction", "simultaneous"))
        if interval == "prediction" and type != "response":
            raise ValueError('A prediction interval is for a response: use type="response".')
        training, with_errors = newdata is None, bool(se_fit or interval)
        frame = self._rows_of(newdata, "predict() without newdata")
        if type == "terms":
            return self._predict_terms(frame, training, with_errors, interval, level, seed)
        if with_errors:
            eta, se = self._estimates.on(frame, None, True)
            eta += frame.offset
        else:
            eta, se = self._linear_predictor(frame, training), None
        family = self._model.family
        fit = eta if type == "link" else family.mean(eta)
        if se is None:
            return prediction_frame(frame, fit, training=training)
        limits = None
        if interval == "prediction":
            sizes = self._sizes(frame, training, weights)
            multiple = critical_value(level, self._model.test_df)
            limits = family.prediction_limits(eta, se, sizes, level, multiple)
        elif interval:
            half = se * self._estimates.multiple(frame, None, se, interval, level, seed)
            limits = (eta - half, eta + half) if type == "link" else family.mean_limits(eta, half)
        if type == "response":
            se = se * np.abs(family.mean_slope(eta, fit))
        return prediction_frame(frame, fit, se, limits, training=training)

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
        family, training = self._model.family, newdata is None
        family.require_distribution("responses to simulate")
        if not isinstance(nsim, int | np.integer) or nsim < 1:
            raise ValueError(f"nsim must be a whole number from 1 up, not {nsim!r}.")
        frame = self._rows_of(newdata, "simulate() without newdata")
        mean = family.mean(self._linear_predictor(frame, training))
        if frame.size and not family.is_valid(mean):
            raise DataError(f"Some rows have means that the {family.name} family does not allow.")
        size = self._sizes(frame, training, weights)
        draws = family.draw(np.random.default_rng(seed), mean, size, (nsim, frame.size)).T
        names = [f"sim_{draw + 1}" for draw in range(nsim)]
        return row_table(frame, draws, pd.Index(names), training)

    def _linear_predictor(self, frame: Frame, training: bool) -> Floats:
        if training:
            return self._training("predict()").solution.point.eta
        return self._estimates.on(frame, None, False)[0] + frame.offset

    def _rows_of(self, newdata: Any, purpose: str) -> Frame:
        if newdata is None:
            return self._training(purpose).frame
        return self._model.design.reader.read(newdata, copy=False)

    def _predict_terms(
        self,
        frame: Frame,
        training: bool,
        with_errors: bool,
        interval: str | None,
        level: float,
        seed: int,
    ) -> pd.DataFrame:
        labels = list(self._model.design.terms)
        names = ["fit", "se", "lower", "upper"][: 4 if interval else 1 + with_errors]
        values = np.empty((4 if interval else 2, len(labels), frame.size))
        for position, label in enumerate(labels):
            fit, se = values[:2, position] = self._estimates.on(frame, label, with_errors)
            if interval:
                half = se * self._estimates.multiple(frame, label, se, interval, level, seed)
                values[2:, position] = fit - half, fit + half
        columns = pd.MultiIndex.from_product([names, labels]) if with_errors else pd.Index(labels)
        table = values[: len(names)].reshape(len(columns), frame.size).T
        return row_table(frame, table, columns, training)

    def _sizes(self, frame: Frame, training: bool, weights: Any) -> Floats:
        """Return what the response's distribution needs beside the mean: see ``Distribution``."""
        model = self._model
        if weights is None and training:
            return self._training("weights").sizes
        if weights is None and model.weighted and model.family.weights_set_spread:
            raise ValueError(
                "The fit has prior weights, on which the spread of a response depends. "
                "Pass weights= for the new rows."
            )
        given = np.asarray(1.0 if weights is None else weights, dtype=float)
        if given.shape not in ((), (len(frame.full_index),)):
            raise ValueError("weights must be one number, or one for each row.")
        given = np.broadcast_to(given, len(frame.full_index))[frame.kept]
        if not (np.isfinite(given) & (given > 0)).all():
            raise DataError("weights must be positive and finite.")
        return model.family.sizes(given, model.scale)
