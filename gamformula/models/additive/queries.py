"""The effects of a fit's terms, as tidy DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from gamformula.formula.data.frame import Frame
from gamformula.models.additive.effects import Effect, Interval
from gamformula.models.additive.estimates import Estimates
from gamformula.models.options import check_choice
from gamformula.numerics.basis import Basis


def _effect(estimates: Estimates, term: str) -> Effect:
    return Effect(estimates, estimates.model.design.term(term), whole=True)


def partial_effect(
    estimates: Estimates,
    term: str,
    at: Any,
    type: str,
    reference: Any,
    interval: str,
    level: float,
    seed: int,
) -> pd.DataFrame:
    """Return a term's effect along its variables."""
    effect = _effect(estimates, term)
    grid = effect.grid(at)
    values = effect.curve(grid, type, reference, Interval(interval, level, seed))
    return effect.table(grid, values)


def difference(
    estimates: Estimates,
    term: str,
    first: Any,
    second: Any,
    at: Any,
    type: str,
    interval: str,
    level: float,
    seed: int,
) -> pd.DataFrame:
    """Return the curve of one level less that of another, main effect included."""
    check_choice("type", type, ("link", "ratio"))
    effect = _effect(estimates, term)
    factors = [variable for variable in effect.variables if variable.is_factor]
    if len(factors) != 1:
        raise ValueError(
            f"{effect.term.label} has {len(factors)} factors, and a difference needs one. "
            "Use partial_effect() with a reference."
        )
    label = factors[0].label
    one, other = effect.read({label: first}), effect.read({label: second})
    grid = effect.grid(at, fixed=one)
    rows = effect.contrast(grid, one, other)
    values = effect.scaled(effect.values(rows, {}, Interval(interval, level, seed)), type)
    return effect.table(grid, values, without=label)


def derivative(
    estimates: Estimates,
    term: str,
    at: Any,
    along: str | None,
    average: bool,
    interval: str,
    level: float,
    seed: int,
) -> pd.DataFrame:
    """Return the slope of a term's effect, on the link scale; for dates, per day."""
    effect, band = _effect(estimates, term), Interval(interval, level, seed)
    grid: Frame
    if average and at is None:
        grid = estimates.evidence.state("an average without at=").frame
    else:
        grid = effect.grid(at)
    rows = effect.slope(grid, along)
    if not average:
        return effect.table(grid, effect.values(rows, {}, band))
    share = np.full(grid.size, 1 / grid.size)
    means = {
        at: (matrix.transpose_dot(share) if isinstance(matrix, Basis) else share @ matrix)[None]
        for at, matrix in rows.items()
    }
    return pd.DataFrame(effect.values(means, {}, band))
