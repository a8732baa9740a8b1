"""The fitted function as one expression in the raw columns: for an equation, and for SQL."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gamformula.families.several.base import Several
from gamformula.formula import writing
from gamformula.formula.data.columns import level_name
from gamformula.models.additive.model import Model
from gamformula.models.options import check_choice, whole_number
from gamformula.models.response import mean_label
from gamformula.numerics.arrays import Floats
from gamformula.numerics.symbols import (
    Cases,
    Expression,
    Named,
    call,
    estimate,
    logic,
    total,
)
from gamformula.report.equation import LINK, Equation
from gamformula.report.sql import DIALECTS, as_sql
from gamformula.terms.base import INTERCEPT


def equation(model: Model, type: str, digits: int | None, outcome: Any) -> Equation:
    """Return the fitted function, to be read."""
    digits = None if digits is None else whole_number("digits", digits, 1, 17)
    return Equation(_function(model, type, outcome, exact=digits is None), digits)


def to_sql(model: Model, type: str, table: str | None, dialect: str | None, outcome: Any) -> str:
    """Return the fitted function, to be run in a database."""
    check_choice("dialect", dialect, DIALECTS)
    if outcome is None and type == "response" and model.family.outcomes:
        last = model.family.outcomes[-1]
        raise ValueError(f"Name the class whose probability is wanted, as in outcome={last!r}.")
    return as_sql(_function(model, type, outcome), table, dialect)


def _function(model: Model, type: str, outcome: Any, exact: bool = True) -> Named:
    """Only an ``exact`` function can test, to rounding error, which rows the data cannot give."""
    check_choice("type", type, ("response", "link"))
    family, classes = model.family, model.family.outcomes
    label = mean_label(model.design.reader, family)
    check_choice("outcome", outcome, (None, *classes * (type == "response")))
    if type == "response" and isinstance(family, Several) and family.mixes:
        etas = [Named(LINK, name, _link(each, exact)) for name, each in model.components.items()]
        which = 0 if outcome is None else classes.index(outcome)
        label = f"P({level_name(classes[which])})" if classes else label
        return Named("mean", label, family.written_outcome(etas, which))
    eta = Named(LINK, "", _link(model, exact))
    if type == "link":
        return eta
    mean = (
        family.written_outcome([eta], 0)
        if isinstance(family, Several)
        else family.written_mean(eta)
    )
    return Named("mean", label, eta.body if mean is eta else mean)


def _link(model: Model, exact: bool) -> Expression:
    offsets = [writing.written(each) for each in model.design.reader.offsets]
    link = total([_linear(model, dict(enumerate(model.coefficients))), *offsets])
    if model.aliases and exact:
        # The aliases are scaled so that their columns sum to about 1 over the training rows.
        sizes = (call("abs", _linear(model, alias, "alias of ")) for alias in model.aliases)
        is_estimable = logic("and", [call("<", size, 1e-6 / model.nobs) for size in sizes])
        link = Cases(((is_estimable, link),))
    return link


def _linear(model: Model, coefficients: Mapping[int, Floats], prefix: str = "") -> Expression:
    """Return the sum of the terms at some coefficients; those that are not given are zero."""
    terms: list[Expression] = []
    for label, parts in model.parts.items():
        if coefficients.keys().isdisjoint(parts):
            continue
        own = [coefficients.get(at, np.zeros(len(model.coefficients[at]))) for at in parts]
        if label == INTERCEPT:
            terms.append(estimate(own[0][0]))
            continue
        term = model.design.terms[label]
        is_short = all(part.is_line for part in term.crossed)
        terms.append(
            term.written(own) if is_short else Named("f", prefix + label, term.written(own))
        )
    return total(terms)
