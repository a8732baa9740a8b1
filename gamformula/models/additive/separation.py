"""Name the levels or terms that separate the response."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gamformula.engine.additive.problem import Problem, Solution
from gamformula.formula.data.columns import level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.syntax.blame import count_rows, listing
from gamformula.inference.separation import separated_rows
from gamformula.models.additive.hazards import running_off
from gamformula.models.additive.model import Model
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.basis import as_dense
from gamformula.terms.base import INTERCEPT, Term


@dataclass(frozen=True)
class Separation:
    """What separates, in words, and the terms and coefficients whose tests that spoils."""

    message: str
    terms: tuple[str, ...]
    coefficients: tuple[str, ...]


def find_separation(
    model: Model, frame: Frame, problem: Problem, solution: Solution
) -> Separation | None:
    """Describe the separation in a fit, if there is any."""
    if model.baseline:
        return _infinite_hazards(model, frame, problem, solution)
    rows = separated_rows(problem, solution)
    if rows is None or not rows.any():
        return None
    design = model.design
    steps = problem.parametric.coefficients(solution.last_step)
    reach: dict[str, float] = {}
    pushes = [np.abs(steps[model.layout.block(INTERCEPT)])] if design.intercept else []
    for label, term in design.terms.items():
        columns: Any = term.columns(frame)
        step = steps[model.layout.block(label)]
        reach[label] = float(np.ptp(columns @ step))
        pushes.append(np.abs(step) * (np.ones(frame.size) @ abs(columns)) / np.sqrt(frame.size))
        if (term.is_smoother and not solution.converged) or rows.all():
            reach[label] += float(np.ptp(model.evaluate(model.rows(frame, [label]))))
    largest = max(reach.values(), default=0.0)
    terms = tuple(label for label in reach if reach[label] > 0.02 * largest)
    push: Floats = np.concatenate(pushes)
    names = tuple(np.array(design.names)[push > 0.01 * min(push.max(), 1.0)].tolist())

    levels = {
        label: _pure_levels(design.terms[label], frame, rows, problem.likelihood.y)
        for label in terms
    }
    factors = {label: design.terms[label].by or design.terms[label] for label in terms}
    causes = {
        f"{factors[at].label} is {listing(pure, 5)}": None for at, pure in levels.items() if pure
    }
    if causes:
        cause = f"the response never varies where {' or '.join(causes)}"
        remedy = "Merge such a level with another, or leave its rows out."
    elif np.ptp(problem.likelihood.y) == 0:
        cause, remedy = "the response is the same in every row", "Check the response."
    else:
        culprits = [label for label in terms if reach[label] > 0.25 * largest]
        among = f" of a sample of {frame.size:,}" if frame.whole else ""
        cause = f"{' + '.join(culprits)} fits {count_rows(int(rows.sum()))}{among} perfectly"
        remedy = "Lower its df, or leave it out."
    if rows.all():
        terms, names = tuple(design.terms), design.names
    message = f"Separation: {cause}, so some estimates are infinite and their tests mean nothing."
    return Separation(f"{message} {remedy}", terms, names)


def _infinite_hazards(
    model: Model, frame: Frame, problem: Problem, solution: Solution
) -> Separation | None:
    if (direction := running_off(problem, solution)) is None:
        return None
    steps, terms, names = problem.parametric.coefficients(direction), [], []
    for label, term in model.design.terms.items():
        columns: Any = term.columns(frame)
        step = steps[model.layout.block(label)]
        if np.ptp(columns @ step) > 0.02:
            terms.append(label)
            pushes = np.abs(step) * np.ravel(as_dense(abs(columns).max(axis=0)))
            names += np.array(term.names)[pushes > 0.02].tolist()
    return Separation(
        f"Separation: {' + '.join(terms)} has a level with no events, or puts the events in "
        "perfect order, so some hazard ratios are infinite and their tests mean nothing. Merge "
        "such a level with another, or leave the term out.",
        tuple(terms),
        tuple(names),
    )


def _pure_levels(term: Term, frame: Frame, rows: Bools, y: Floats) -> list[str]:
    """Return the levels, or cells of an interaction, whose rows are all separated and alike."""
    if not (factors := term.factors(frame)):
        return []
    shape = [len(factor.levels) for factor in factors]
    cells: Ints = np.ravel_multi_index([factor.codes for factor in factors], shape)
    sizes, ones = np.bincount(cells), np.bincount(cells, y)
    is_alike = np.bincount(cells, y * y) * sizes == ones * ones
    pure = (sizes > 0) & (np.bincount(cells, rows) == sizes) & is_alike
    return [
        ":".join(level_name(f.levels[code]) for f, code in zip(factors, codes, strict=True))
        for codes in zip(*np.unravel_index(np.flatnonzero(pure), shape), strict=True)
    ]
