"""Predicting and simulating from a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.families.several.base import Several
from gamformula.formula.data.frame import Frame
from gamformula.inference.distributions import critical_value
from gamformula.models.additive.estimates import Estimates, Interval, possible
from gamformula.models.additive.groups import unseen_draws
from gamformula.models.additive.mixtures import predict_outcomes
from gamformula.models.options import check_choice, whole_number
from gamformula.models.prediction import Prediction, on_response_scale, prediction_frame, row_table
from gamformula.numerics.arrays import Floats


def predict(
    estimates: Estimates,
    newdata: Any,
    type: str,
    se_fit: bool,
    interval: str | None,
    level: float,
    weights: Any,
    seed: int,
    exclude: str | Sequence[str] | None = None,
) -> Prediction:
    """Predict, with exact standard errors and intervals if asked."""
    check_choice("type", type, ("response", "link", "terms"))
    check_choice("interval", interval, (None, "confidence", "prediction", "simultaneous"))
    if interval == "prediction" and type != "response":
        raise ValueError('A prediction interval is for a response: use type="response".')
    training, with_errors = newdata is None, bool(se_fit or interval)
    family, left_out = estimates.model.family, estimates.model.labels_of(exclude)
    is_mixed, without = family.mixes and type == "response", left_out[0]
    # Only the columns of the predictors that are needed must be there.
    reading = (
        estimates if is_mixed or interval == "prediction" else (*estimates.components, estimates)[0]
    )
    left_out = left_out[: len(reading.model.predictors)]
    frame = rows_of(reading, newdata, "predict() without newdata", left_out)
    band = Interval(interval, level, seed) if interval else None
    if is_mixed and interval != "prediction":
        return predict_outcomes(estimates, frame, training, with_errors, band, left_out)
    if interval == "prediction":
        family = estimates.family_at(frame, left_out)
    if type == "terms":
        return _predict_terms(estimates, frame, training, with_errors, band, without)
    if with_errors or without:
        eta, se = estimates.on(frame, None, with_errors, without, type == "response")
        eta += frame.offset
    else:
        eta = linear_predictor(estimates, frame, training)
    eta = eta if type == "link" else possible(family, eta)
    fit = eta if type == "link" else family.mean(eta)
    if not with_errors:
        return prediction_frame(frame, fit, training=training)
    new_rows, whole = None, se
    if interval == "prediction":
        new_rows = sizes_of(estimates, frame, training, weights), level
        # The noise of a response is well known, and adds to the df.
        whole = np.hypot(se, new_rows[0] ** -0.5) if family.is_additive else se
    multiple = estimates.multiple(frame, None, whole, band, without) if band else None
    limits = None if multiple is None else (eta - multiple * se, eta + multiple * se)
    if new_rows and family.is_additive and isinstance(family, Several):
        # A sigma whose log has the error e is as uncertain as one from 1 / (2 e^2) df.
        error = estimates.components[1].on(frame.others[0], None, True, left_out[1])[1]
        multiple = critical_value(level, np.maximum(0.5 / error**2, 1.0))
    if type == "response":
        se, limits = on_response_scale(family, eta, fit, se, multiple, new_rows)
    if is_mixed:
        se = np.asarray(predict_outcomes(estimates, frame, True, True, None, left_out))[:, 1]
    return prediction_frame(frame, fit, se, limits, training=training)


def simulate(
    estimates: Estimates, nsim: int, newdata: Any, weights: Any, seed: int
) -> pd.DataFrame:
    """Draw new responses from the fitted distribution, holding the estimates fixed."""
    family, training = estimates.model.family, newdata is None
    family.require_distribution("responses to simulate")
    nsim = whole_number("nsim", nsim, 1, 10**9)
    frame = rows_of(estimates, newdata, "simulate() without newdata")
    eta, rng = linear_predictor(estimates, frame, training), np.random.default_rng(seed)
    eta = with_new_levels(estimates, eta, newdata, frame, nsim, rng)
    if isinstance(family := estimates.family_at(frame), Several) and frame.others:
        triples = zip(
            estimates.components[1:], np.asarray(family.others), frame.others, strict=True
        )
        others = [with_new_levels(e, own, newdata, rows, nsim, rng) for e, own, rows in triples]
        family = family.at(np.array(np.broadcast_arrays(*others)))
    mean = family.location(eta)
    if frame.size and not family.is_valid(mean):
        raise DataError(f"Some rows have means that the {family.name} family does not allow.")
    size = sizes_of(estimates, frame, training, weights)
    draws = family.draw(rng, mean, size, (nsim, frame.size)).T
    names = [f"sim_{draw + 1}" for draw in range(nsim)]
    table = row_table(frame, draws, pd.Index(names), training)
    response = estimates.model.design.reader.response
    if family.classes and ((response and response.levels) or not family.is_ordered):
        kind = pd.CategoricalDtype(list(family.classes), ordered=family.is_ordered)
        codes = table.fillna(0).astype(int) - 1
        return pd.DataFrame(
            {k: pd.Categorical.from_codes(codes[k], dtype=kind) for k in names}, table.index
        )
    return table


def with_new_levels(
    estimates: Estimates, eta: Floats, data: Any, frame: Frame, count: int, rng: np.random.Generator
) -> Floats:
    """Return a predictor, or ``count`` draws of it if some rows have levels that are new."""
    if not estimates.model.unseen_variances(frame, estimates.model.parts):
        return eta
    return eta + unseen_draws(estimates.model, data, frame, count, rng)


def linear_predictor(estimates: Estimates, frame: Frame, training: bool) -> Floats:
    """Return the linear predictor, with the offset."""
    if training:
        return estimates.evidence.state("predict()").solution.point.eta
    return estimates.on(frame, None, False)[0] + frame.offset


def rows_of(
    estimates: Estimates, newdata: Any, purpose: str, without: Sequence[Sequence[str]] = ()
) -> Frame:
    """Return the complete rows of new data, or else the training rows."""
    if newdata is None:
        return estimates.evidence.state(purpose).frame
    return estimates.model.read(newdata, without)


def _predict_terms(
    estimates: Estimates,
    frame: Frame,
    training: bool,
    with_errors: bool,
    interval: Interval | None,
    without: Sequence[str],
) -> pd.DataFrame:
    labels = [label for label in estimates.model.design.terms if label not in without]
    names = ["fit", "se", "lower", "upper"][: 4 if interval else 1 + with_errors]
    values = np.empty((4 if interval else 2, len(labels), frame.size))
    for position, label in enumerate(labels):
        fit, se = values[:2, position] = estimates.on(frame, label, with_errors)
        if interval:
            half = se * estimates.multiple(frame, label, se, interval)
            values[2:, position] = fit - half, fit + half
    columns = pd.MultiIndex.from_product([names, labels]) if with_errors else pd.Index(labels)
    table = values[: len(names)].reshape(len(columns), frame.size).T
    return row_table(frame, table, columns, training)


def sizes_of(estimates: Estimates, frame: Frame, training: bool, weights: Any) -> Floats:
    """Return what the response's distribution needs beside the mean: see ``Distribution``."""
    model = estimates.model
    if weights is None and training:
        return estimates.evidence.state("weights").sizes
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
