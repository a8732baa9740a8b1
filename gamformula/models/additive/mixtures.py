"""Predictions that pass through several predictors: a mean with extra zeros, and classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gamformula.families.links import get_link
from gamformula.formula.data.frame import Frame
from gamformula.inference.distributions import critical_value
from gamformula.inference.effects import Quantity
from gamformula.models.additive.estimates import Estimates, Interval
from gamformula.models.prediction import Prediction, prediction_frame, row_table
from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.basis import Basis, sparse_rows

_BLOCK_ROWS = 50_000
_NAMES = ("fit", "se", "lower", "upper")


def predict_outcomes(
    estimates: Estimates,
    frame: Frame,
    training: bool,
    with_errors: bool,
    interval: Interval | None,
    without: Sequence[Sequence[str]],
) -> Prediction:
    """Return the mean of each row; or for classes, a column of probabilities for each.

    The terms that each predictor is ``without`` are at their means.
    """
    classes = estimates.model.family.classes
    values = np.empty((4 if interval else 1 + with_errors, len(classes) or 1, frame.size))
    is_band = interval is not None and interval.kind == "simultaneous"
    for block in row_blocks(frame.size, 1, max(frame.size, 1) if is_band else _BLOCK_ROWS):
        part = frame.take(block)
        triples = zip(estimates.components, (part, *part.others), without, strict=True)
        links, unseen = zip(*(_link(*each) for each in triples), strict=True)
        if is_band and np.any(unseen):
            raise ValueError(
                "A simultaneous band cannot cover new levels. Leave them out, or pass exclude=."
            )
        for which in range(values.shape[1]):
            found = _outcome(estimates, links, np.array(unseen), which, with_errors, interval)
            values[:, which, block] = found[: len(values)]
    if not classes:
        fit, *rest = values[:, 0]
        limits = (rest[1], rest[2]) if interval else None
        return prediction_frame(frame, fit, rest[0] if rest else None, limits, training=training)
    columns = pd.Index(classes)
    if with_errors:
        columns = pd.MultiIndex.from_product([_NAMES[: len(values)], columns])
    return row_table(frame, values.reshape(len(columns), frame.size).T, columns, training)


def _link(estimates: Estimates, frame: Frame, without: Sequence[str]) -> tuple[Quantity, Floats]:
    """Return one predictor, and the variance that new levels add to it."""
    model = estimates.model
    labels = [label for label in model.parts if label not in without]
    rows = dict(model.rows(frame, labels))
    for at, mean in estimates.centre(without).items():
        columns, values = np.broadcast_arrays(np.arange(len(mean)), mean * np.ones((frame.size, 1)))
        rows[at] = Basis(sparse_rows(columns, values, len(mean))) if len(mean) else values
    unseen = sum(model.unseen_variances(frame, labels).values(), np.zeros(frame.size))
    return estimates.predicted(rows, frame.offset, "link"), unseen


def _outcome(
    estimates: Estimates,
    links: Sequence[Quantity],
    unseen: Floats,
    which: int,
    with_errors: bool,
    interval: Interval | None,
) -> list[Floats]:
    """Return the fit, its error and its limits, which are made on the log or logit scale."""
    mean, slopes = estimates.outcome(links, which)
    if not with_errors:
        return [mean.value]
    family = estimates.model.family
    is_share = bool(family.is_share or family.classes)
    link = get_link("logit" if is_share else "log")
    fit = np.clip(mean.value, 1e-300, 1 - 1e-16 if is_share else np.inf)
    eta = link.forward(fit)
    slope, band = link.slope(eta, fit), interval or Interval()
    found = estimates.limits(mean.through(eta, 1 / slope), band)
    added = np.sqrt(((slopes / slope) ** 2 * unseen).sum(axis=0))
    half = np.hypot(found["upper"] - eta, critical_value(band.level, np.inf) * added)
    se = slope * np.hypot(found["se"], added)
    return [mean.value, se, link.inverse(eta - half), link.inverse(eta + half)]
