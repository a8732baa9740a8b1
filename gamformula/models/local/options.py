"""Check the options of a local fit: its width, and how it measures distance."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.formula.data.columns import DURATION
from gamformula.formula.expressions.variable import Variable
from gamformula.models.options import (
    by_label,
    check_choice,
    in_unit,
    real_number,
    whole_number,
)
from gamformula.numerics.arrays import Floats
from gamformula.numerics.kernels import Kernel
from gamformula.numerics.local.space import NORMS, Distance
from gamformula.numerics.local.windows import Width
from gamformula.numerics.loess.vertices import learn_scaling


def read_width(
    kernel: Kernel, options: dict[str, Any], variables: Sequence[Variable], rows: int
) -> Width | str | None:
    """Return the width; or the kind of width to choose, which is None for either."""
    given = {name: value for name, value in options.items() if value is not None}
    if len(given) > 1:
        raise ValueError(f"Give one of bandwidth, span and neighbors, not {' and '.join(given)}.")
    if not given:
        return None
    ((name, value),) = given.items()
    if isinstance(value, str) and value == "auto":
        return "bandwidth" if name == "bandwidth" else "neighbors"
    if name == "bandwidth":
        return Width(kernel, _bandwidth(value, variables))
    if name == "neighbors":
        return Width(kernel, neighbors=whole_number("neighbors", value, 1, rows))
    check_span(value)
    if (count := math.floor(value * rows + 1e-5)) < 1:
        raise DataError(f"span={value:g} takes none of the {rows} rows. Use a larger span.")
    return Width(kernel, neighbors=count)


def check_span(span: Any) -> None:
    """Refuse what is not a share of the rows."""
    real_number("span", span, lambda s: 0 < s <= 1, "a share of the rows, above 0 and up to 1")


def _bandwidth(value: Any, variables: Sequence[Variable]) -> float:
    is_time = len(variables) == 1 and variables[0].unit.is_time
    wanted = "a positive number" + ', a duration such as "7 days",' * is_time + ' or "auto"'
    days = in_unit("bandwidth", value, DURATION) if is_time else value
    return real_number("bandwidth", days, lambda h: 1e-200 < h < 1e200, wanted)


def read_distance(
    points: Floats, labels: Sequence[str], norm: str, metric: Any, normalize: bool | str
) -> Distance | None:
    """Return how distance is measured; None for one predictor in its own units."""
    check_choice("norm", norm, tuple(NORMS))
    check_choice("normalize", normalize, (True, False, "trimmed"))
    if metric is not None:
        return Distance(_root(metric, labels), NORMS[norm])
    if len(points) == 1:
        return None
    scales = np.ones(len(points))
    if normalize == "trimmed":
        scales = learn_scaling(points, labels, True).scale[:, 0]
    elif normalize:
        scales = points.std(axis=1, ddof=1)
    return Distance(np.diag(1 / scales), NORMS[norm])


def _root(metric: Any, labels: Sequence[str]) -> Floats:
    """Return the symmetric square root of a metric matrix, or of its diagonal."""
    count = len(labels)
    if isinstance(metric, pd.DataFrame) and not isinstance(metric.columns, pd.RangeIndex):
        named = by_label("metric", {name: place for place, name in enumerate(metric)}, labels)
        order = [named[label] for label in labels if label in named]
        metric = metric.to_numpy()[np.ix_(order, order)] if len(metric) == len(order) else None
    try:
        matrix = np.array(metric, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
    if matrix.shape != (count, count) or not np.isfinite(matrix).all():
        raise ValueError(
            f"metric must be a {count} x {count} matrix of finite numbers, or its diagonal, in "
            f"the order {', '.join(labels)}."
        )
    # Judged and factored at a unit diagonal, because the predictors' units may differ vastly.
    lengths = np.sqrt(np.abs(matrix.diagonal()))
    divisors = np.where(lengths > 0, lengths, 1.0)
    unit = matrix / divisors / divisors[:, None]
    values, vectors = np.linalg.eigh(unit)
    if np.abs(unit - unit.T).max() > 1e-8 or values[0] < -1e-8 or values[-1] <= 0:
        raise ValueError("metric must be symmetric and positive semi-definite, and not all zero.")
    factor = np.sqrt(values * (values > 1e-14))[:, None] * vectors.T * lengths
    left, _, right = np.linalg.svd(factor)
    return np.asarray((left @ right).T @ factor)
