"""Decide where leave-one-out residuals follow exactly from one fit, as e / (1 - h).

That holds for least squares on columns whose span stays the same when the row is left out. It
fails for a smoother, whose penalty and neighbourhoods change, and for knots at quantiles.
"""

from collections.abc import Collection

import numpy as np

from gamformula.formula.syntax.algebra import expand
from gamformula.formula.syntax.parser import Node
from gamformula.models.additive.state import FitState
from gamformula.numerics.arrays import Bools
from gamformula.terms.arguments import Arguments
from gamformula.terms.base import Term
from gamformula.terms.design import Design
from gamformula.terms.plan import plan_terms

# Nearer to 1, the division loses digits. At 1, the other rows cannot estimate a coefficient.
MOST_LEVERAGE = 0.999


def has_fixed_span(design: Design, columns: Collection[str]) -> bool:
    """Whether the functions that the model spans depend on the rows only through their range."""
    reader = design.reader
    variables = (*reader.variables, *reader.offsets, reader.response)
    if any(not key.startswith("unit of ") for each in variables if each for key in each.learned):
        return False
    formula = expand(reader.expanded)
    arguments = {node.label: each for node, each in plan_terms(formula).arguments.items()}
    crossed = [{part.label for part in term.crossed} for term in design.terms.values()]
    present = [set(), *crossed] if design.intercept else crossed
    return all(
        _is_fixed(part, arguments[part.label], columns)
        and (not part.is_basis or labels - {part.label} in present)
        for term, labels in zip(design.terms.values(), crossed, strict=True)
        for part in term.crossed
    )


def _is_fixed(part: Term, arguments: Arguments, columns: Collection[str]) -> bool:
    reads_data = any(_reads(option, columns) for option in arguments.options.values())
    return not reads_data and part.has_fixed_span(arguments.options)


def _reads(option: Node, columns: Collection[str]) -> bool:
    return any(node.kind == "name" and node.value in columns for node in option.walk())


def range_setters(state: FitState) -> Bools:
    """Mark the rows at the ends of any range from which a term takes its breaks or boundary."""
    marked = np.zeros(state.frame.size, dtype=bool)
    for term in state.model.design.terms.values():
        for part in term.crossed:
            if part.uses_range:
                x = state.frame.numbers(part.variables[0].label)
                marked[[x.argmin(), x.argmax()]] = True
    return marked


def needs_refit(state: FitState) -> Bools:
    """Mark the rows of a fit with a fixed span for which the shortcut still fails."""
    return np.logical_or(state.hat_values > MOST_LEVERAGE, range_setters(state))
