"""The fitted function as one expression in the raw columns: for an equation, and for SQL."""

from collections.abc import Mapping

import numpy as np

from gamformula.formula import writing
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


def equation(model: Model, type: str, digits: int | None) -> Equation:
    """Return the fitted function, to be read."""
    digits = None if digits is None else whole_number("digits", digits, 1, 17)
    return Equation(_function(model, type, exact=digits is None), digits)


def to_sql(model: Model, type: str, table: str | None, dialect: str | None) -> str:
    """Return the fitted function, to be run in a database."""
    check_choice("dialect", dialect, DIALECTS)
    return as_sql(_function(model, type), table, dialect)


def _function(model: Model, type: str, exact: bool = True) -> Named:
    """Only an ``exact`` function can test, to rounding error, which rows the data cannot give."""
    check_choice("type", type, ("response", "link"))
    reader = model.design.reader
    offsets = [writing.written(each) for each in reader.offsets]
    link = total([_linear(model, dict(enumerate(model.coefficients))), *offsets])
    if model.aliases and exact:
        # The aliases are scaled so that their columns sum to about 1 over the training rows.
        sizes = (call("abs", _linear(model, alias, "alias of ")) for alias in model.aliases)
        is_estimable = logic("and", [call("<", size, 1e-6 / model.nobs) for size in sizes])
        link = Cases(((is_estimable, link),))
    eta = Named(LINK, "", link)
    if type == "link":
        return eta
    mean = model.family.written_mean(eta)
    return Named("mean", mean_label(reader), link if mean is eta else mean)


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
