"""Predict rows that a fit has not seen, even where they have a level that it has not."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gamformula.errors import DataWarning, warn
from gamformula.families.base import Family
from gamformula.families.several.base import Several
from gamformula.formula.data.columns import Column
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import Reader, assemble
from gamformula.formula.syntax.blame import listing
from gamformula.models.additive.state import FitState
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.terms.base import Term


def read_held_out(
    reader: Reader, source: Source, rows: Ints, response: bool, weights: Floats | None = None
) -> Frame:
    """Evaluate a fit's variables on complete rows, with the code -1 for an unseen level.

    The rows stay in their table, so that lag() finds their history. ``weights`` are those of the
    whole table.
    """
    columns = {each.label: _evaluate(each, source, rows) for each in reader.variables}
    offsets = [each.evaluate(source, rows) for each in reader.offsets]
    sides = (reader.response, reader.failures) if response else ()
    left = [each.evaluate(source, rows) for each in sides if each]
    prior = np.ones(len(rows)) if weights is None else weights[rows]
    aside = reader.survival_columns(source, rows) if response else {}
    return replace(assemble(source, rows, columns, offsets, left, prior), aside=aside)


def _evaluate(variable: Variable, source: Source, rows: Ints) -> Column:
    if not variable.is_factor:
        return variable.evaluate(source, rows)
    tolerant = replace(variable, allows_unseen=True)
    tolerant.bind(variable.functions)
    return tolerant.evaluate(source, rows)


def linear_predictor(state: FitState, frame: Frame) -> Floats:
    """Return the linear predictor. Where a term has no value, it takes its mean in training."""
    design = state.model.design
    terms = {label: term.open_ended() for label, term in design.terms.items()}
    model = replace(state.model, design=replace(design, terms=terms))
    gaps = {
        label: known for label, term in terms.items() if not (known := _known(term, frame)).all()
    }
    whole = [label for label in model.parts if label not in gaps]
    eta = frame.offset + model.evaluate(model.rows(frame, whole))
    for label, known in gaps.items():
        eta[~known] += model.evaluate(model.rows(state.frame, [label])).mean()
        if known.any():
            eta[known] += model.evaluate(model.rows(frame.take(known), [label]))
    if gaps:
        warn_of_unseen(gaps)
    return eta


def family_at(state: FitState, source: Source, rows: Ints) -> Family:
    """Return a fit's family, with the values of any further predictors at some complete rows."""
    family = state.model.family
    if not isinstance(family, Several):
        return family
    others = [
        linear_predictor(each, read_held_out(each.model.design.reader, source, rows, False))
        for each in state.components[1:]
    ]
    return family.at(np.reshape(others, (len(others), len(rows))))


def warn_of_unseen(labels: Iterable[str]) -> None:
    """Say which terms met a level that they had not seen."""
    warn(
        f"Some rows to predict have a level of {listing(list(labels))} that no training row has, "
        "so the term takes its mean there. Merge rare levels, or write re(g).",
        DataWarning,
    )


def _known(term: Term, frame: Frame) -> Bools:
    """Mark the rows at which a term has a value."""
    known = term.covers(frame)
    for variable in term.variables:
        if variable.is_factor and not term.is_random:
            known = np.logical_and(known, frame.codes(variable.label) >= 0)
    return known
