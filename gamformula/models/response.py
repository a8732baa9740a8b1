"""From the left side of a formula to the response, weights and trials that a family needs."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from gamformula.errors import DataError, DataWarning, FormulaError, warn
from gamformula.families.base import Family
from gamformula.families.cox import Cox
from gamformula.families.likelihood import Likelihood
from gamformula.families.ordinal import MOST_CLASSES
from gamformula.families.quantile import Quantile
from gamformula.families.registry import get_family
from gamformula.families.several.multinomial import Multinomial
from gamformula.formula.data.columns import Column, Factor, Level, Numeric, level_name
from gamformula.formula.data.factors import as_factor
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.text import not_numbers
from gamformula.formula.reader import Reader
from gamformula.formula.syntax.algebra import sides
from gamformula.formula.syntax.blame import listing
from gamformula.formula.syntax.parser import Node
from gamformula.models.survival_times import read_survival
from gamformula.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Response(Likelihood):
    """A likelihood, with the names that the response has in the formula.

    Attributes
    ----------
    label
        The left side of the formula.
    levels
        What 0 and 1 stand for if the response is logical or a factor; otherwise empty.
    """

    label: str
    levels: tuple[Level, ...] = ()


def mean_label(reader: Reader, family: Family | None = None) -> str:
    """Name the mean response on an axis; for two classes, it is the probability of the second."""
    left, response = sides(reader.formula)[0], reader.response
    assert left is not None
    if reader.times:
        return "Relative hazard"
    if isinstance(family, Quantile):
        return f"{family.q:g} quantile of {left.label}"
    if response is None or len(response.levels) != 2:
        return left.label
    second = response.levels[1]
    return f"P({left.label})" if second is True else f"P({left.label} = {level_name(second)})"


def family_of(formula: str, family: str, link: str | None) -> Family:
    """Return the family that was named, or Cox's if the response is a call of Surv."""
    named, left = get_family(family, link), sides(formula)[0]
    is_survival = left is not None and left.is_call("Surv")
    if is_survival and str(family) == "gaussian":
        return get_family("cox", link)
    if is_survival != isinstance(named, Cox):
        raise FormulaError(
            f"Surv() is fitted by Cox's model, and not by the {named.name} family."
            if is_survival
            else "The cox family needs a response such as Surv(time, status)."
        )
    return named


def read_likelihood(reader: Reader, frame: Frame, family: Family) -> Likelihood:
    """Return the likelihood of some rows, whether their response is one value or a survival."""
    if not reader.times:
        return read_response(reader, frame, family)
    with cast(Node, sides(reader.formula)[0]).blame(reader.formula):
        return read_survival(reader, frame, family)


def read_response(reader: Reader, frame: Frame, family: Family) -> Response:
    """Convert the response of ``frame``, and refuse values that the family cannot produce."""
    left = sides(reader.formula)[0]
    assert left is not None
    assert frame.response is not None
    with left.blame(reader.formula):
        if isinstance(family, Multinomial) and frame.failures is None:
            response = _unordered(left.label, frame.response, frame, family)
        elif isinstance(frame.response, Factor) and family.is_ordered:
            response = _ordered(left.label, frame.response, frame, family)
        elif isinstance(frame.response, Factor):
            response = _two_valued(left.label, frame.response, frame, family)
        elif frame.failures is not None:
            response = _counts(left.label, frame.response.values, frame.failures, frame, family)
        else:
            response = _numbers(left.label, frame.response, frame, family)
        _check_range(response, frame, family)
    if doubt := family.doubt(response.y, response.trials):
        warn(f"{response.label} {doubt}", DataWarning)
    return response


def _ordered(label: str, factor: Factor, frame: Frame, family: Family) -> Response:
    """Number the classes from 1."""
    is_logical = all(isinstance(level, bool) for level in factor.levels)
    if not (factor.ordered or family.classes or is_logical):
        raise DataError(
            f"The classes of {label} have no order: {listing(factor.levels)}. Make it an ordered "
            f"categorical, or write ordered({label}, levels=c(...)) with the lowest first."
        )
    y, weights = factor.codes.astype(np.float64) + 1, frame.weights
    return Response(family.labelled(factor.levels), y, weights, weights, label, factor.levels)


def _unordered(label: str, column: Column, frame: Frame, family: Family) -> Response:
    """Number the classes from 1, as they were numbered in training if the family has them."""
    factor, weights = as_factor(column), frame.weights
    if len(factor.levels) > MOST_CLASSES:
        raise DataError(
            f"A multinomial response can have {MOST_CLASSES} classes, but {label} has "
            f"{len(factor.levels):,}."
        )
    factor = factor.recode(family.classes or factor.levels)
    if (unknown := factor.codes < 0).any():
        raise DataError(f"{label} has a class that no training row has, {frame.where(unknown)}.")
    y = factor.codes.astype(np.float64) + 1
    return Response(family.labelled(factor.levels), y, weights, weights, label, factor.levels)


def _two_valued(label: str, factor: Factor, frame: Frame, family: Family) -> Response:
    levels, y = factor.levels, factor.codes.astype(np.float64)
    if all(isinstance(level, bool) for level in levels):
        levels, y = (False, True), np.array(levels, dtype=np.float64)[factor.codes]
    elif not family.is_share:
        if len(levels) == 2:
            raise DataError(
                f"{label} has the levels {listing(levels)}, but the {family.name} family needs "
                'numbers. Pass family="binomial".'
            )
        raise not_numbers(label, replace(factor, from_text=isinstance(levels[0], str)))
    elif len(levels) != 2:
        raise DataError(
            f"A binomial response needs two levels, but {label} has {len(levels)}: "
            f'{listing(levels)}. Pass family="multinomial", or to model one against the rest, '
            f"write I({label} == {levels[-1]!r})."
        )
    return Response(family, y, frame.weights, frame.weights, label, levels)


def _counts(
    label: str, successes: Floats, failures: Floats, frame: Frame, family: Family
) -> Response:
    if not family.is_share:
        raise FormulaError(f'{label} is a binomial response. Pass family="binomial".')
    negative = (successes < 0) | (failures < 0)
    if negative.any():
        raise DataError(
            f"{label} has a negative count {frame.where(negative)}. "
            "Its arguments are the successes and the failures."
        )
    trials = successes + failures
    y = np.divide(successes, trials, out=np.zeros(frame.size), where=trials > 0)
    return Response(family, y, frame.weights * trials, trials, label)


def _numbers(label: str, column: Numeric, frame: Frame, family: Family) -> Response:
    if column.unit.kind == "date":
        raise DataError(
            f"The response {label} holds dates. Subtract a date to model a number of days, as in "
            f'I({label} - "2024-01-01").'
        )
    return Response(family, column.values, frame.weights, frame.weights, label)


def _check_range(response: Response, frame: Frame, family: Family) -> None:
    outside = ~family.admits(response.y)
    if outside.any():
        raise DataError(
            f"The {family.name} family needs a response that is {family.support}, but "
            f"{response.label} is not {frame.where(outside)}, where it is "
            f"{response.y[outside][0]:g}. {family.alternative(response.y[outside])}"
        )
