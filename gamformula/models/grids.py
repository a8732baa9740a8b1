"""The places at which a fit is evaluated to draw it."""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from gamformula.formula.data.columns import Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Floats
from gamformula.report.panels import Panel, Points, Surface

CURVE_POINTS, SURFACE_POINTS = 200, 60


def widened(variable: Variable, margin: float) -> tuple[float, float]:
    """Return the training range, with a share of it added at each end."""
    low, high = variable.range
    beyond = margin * (high - low) if high > low else 1.0
    return low - beyond, high + beyond


def curve_grid(
    x: Floats, ends: tuple[float, float] | None = None, steps: int = CURVE_POINTS
) -> Floats:
    """Return even steps over ``x``, and quantiles to keep the detail where skewed data is dense."""
    low, high = ends or (x.min(), x.max())
    return np.union1d(
        np.linspace(low, high, steps), np.quantile(x, np.linspace(0, 1, CURVE_POINTS))
    )


def contours(
    variables: Sequence[Variable],
    rows: Frame | None,
    evaluate: Callable[[Frame], Mapping[str, Floats]],
    margin: float = 0.0,
    steps: int = SURFACE_POINTS,
    most_pairs: int | None = None,
) -> list[Panel]:
    """Return each surface that ``evaluate`` names over each pair, the rest at their medians."""
    panels: list[Panel] = []
    for pair in itertools.islice(itertools.combinations(variables, 2), most_pairs):
        grids = [np.linspace(*widened(variable, margin), steps) for variable in pair]
        mesh = np.meshgrid(*grids, indexing="ij")
        columns = {each.label: Numeric(x.ravel()) for each, x in zip(pair, mesh, strict=True)}
        held = []
        for other in variables:
            if other.label not in columns:
                median = float(np.median(rows.numbers(other.label) if rows else other.range))
                columns[other.label] = Numeric(np.full(mesh[0].size, median))
                held.append(f"{other.label} = {other.unit.format(median, 4)}")
        (first, second), title = pair, ", ".join(held)
        axes = first.label, second.label, first.unit.show(grids[0]), second.unit.show(grids[1])
        points = Points(*(v.unit.show(rows.numbers(v.label)) for v in pair)) if rows else None
        panels += [
            Surface(*axes, z.reshape(mesh[0].shape), points, label, title=title)
            for label, z in evaluate(Frame.of(columns)).items()
        ]
    return panels
