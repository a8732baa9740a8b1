"""The effects of a fit's terms, as tidy DataFrames."""

from functools import partial
from typing import Any

import numpy as np

from gamformula.formula.data.frame import Frame
from gamformula.inference.effects import Quantity
from gamformula.models.additive.effects import Effect
from gamformula.models.additive.estimates import Estimates, Interval
from gamformula.models.options import check_choice
from gamformula.report.effects import Effects, Meaning


def _effect(estimates: Estimates, term: str) -> Effect:
    return Effect(estimates, estimates.model.design.term(term), whole=True)


def _meaning(label: str, type: str, band: Interval) -> Meaning:
    kind = "simultaneous " * (band.kind == "simultaneous")
    null = {"link": 0.0, "ratio": 1.0}.get(type)
    return Meaning(f"{label}, with {kind}{100 * band.level:g}% intervals", label, null=null)


def partial_effect(
    estimates: Estimates,
    term: str,
    at: Any,
    type: str,
    reference: Any,
    interval: str,
    level: float,
    seed: int,
) -> Effects:
    """Return a term's effect along its variables."""
    effect = _effect(estimates, term)
    grid = effect.grid(at)
    band = Interval(interval, level, seed)
    values = effect.curve(grid, type, reference, band)
    return effect.table(grid, values, _meaning(effect.label(type), type, band))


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
) -> Effects:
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
    band = Interval(interval, level, seed)
    values = effect.scaled(effect.values(rows, {}, band, tested=True), type)
    what = effect.label(type) if type == "ratio" else "Difference"
    meaning = _meaning(f"{what}, {first} against {second}", type, band)
    return effect.table(grid, values, meaning, without=label)


def derivative(
    estimates: Estimates,
    term: str,
    at: Any,
    along: str | None,
    average: bool,
    interval: str,
    level: float,
    seed: int,
) -> Effects:
    """Return the slope of a term's effect, on the link scale; for dates, per day."""
    effect, band = _effect(estimates, term), Interval(interval, level, seed)
    work, grid = partial(_slopes, term, along, average), None
    if average and at is None:
        slopes = estimates.evidence.summed("an average without at=", work) * (
            1 / estimates.model.nobs
        )
    else:
        grid = effect.grid(at)
        slopes = work(estimates.evidence, grid) * (1 / grid.size if average else 1.0)
    label = f"{'Average slope' if average else 'Slope'} of {effect.term.label}"
    values = estimates.limits(slopes, band, tested=True)
    return effect.table(None if average else grid, values, _meaning(label, "link", band))


def _slopes(term: str, along: str | None, summed: bool, evidence: Any, grid: Frame) -> Quantity:
    estimates = Estimates(evidence)
    rows = _effect(estimates, term).slope(grid, along)
    slopes = Quantity.linear(estimates.values(rows), rows)
    return slopes.sums(np.zeros(grid.size, dtype=np.intp), 1) if summed else slopes
