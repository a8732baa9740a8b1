"""Learn every predictor's terms from the same rows, and check that the response suits them."""

from dataclasses import replace
from typing import Any

import numpy as np

from gamformula.errors import DataError
from gamformula.families.base import Family, are_whole
from gamformula.families.likelihood import Likelihood
from gamformula.families.several.extended import DISPERSION, INFLATION, MEAN, Extended
from gamformula.formula.data.columns import Factor
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.formula.syntax.algebra import sides
from gamformula.formula.syntax.blame import listing
from gamformula.formula.syntax.dependence import read_dependence
from gamformula.models.additive.fitting import check_groups, check_noise
from gamformula.models.additive.refusals import Asked, refuse
from gamformula.models.response import read_likelihood
from gamformula.terms.design import DESIGN_OPTIONS, Design, learn_design


def other_formulas(formula: str, arguments: dict[str, Any]) -> dict[str, str]:
    """Return those of ``dispersion=`` and ``zero_inflation=``, with the response on their left."""
    left, found = sides(formula)[0], {}
    for name in (DISPERSION, INFLATION):
        if (text := arguments[name]) is None:
            continue
        if not isinstance(text, str) or "~" not in text:
            raise ValueError(f'{name} must be a formula such as "~ s(x) + g", not {text!r}.')
        response, right = sides(text)
        if response is not None:
            raise response.error(text, f'{name} has no left side. Write "~ {right.label}".')
        found[name] = f"{left.label if left else ''} ~ {right.label}"
    return found


def learn_predictors(
    formula: str, arguments: dict[str, Any], named: Family
) -> tuple[list[Design], list[Frame], Likelihood]:
    """Return the design and the rows of each predictor, and the likelihood of them all."""
    others = other_formulas(formula, arguments)
    formulas, options = [formula, *others.values()], {k: arguments[k] for k in DESIGN_OPTIONS}
    learned = [learn_design(formula, arguments["data"], **options, beside=formulas)]
    refuse(Asked(named, learned[0][0], read_dependence(arguments["errors"]), others))
    learned += [
        learn_design(e, arguments["data"], **options, beside=formulas) for e in formulas[1:]
    ]
    designs, frames = [design for design, _ in learned], [frame for _, frame in learned]
    data = read_likelihood(designs[0].reader, frames[0], named)
    data = replace(data, family=data.family.started(data.y, data.weights))
    for design in designs:
        check_groups(design, data)
    if not others:
        _check_classes(designs[0], data.family, Source(arguments["data"]))
        count = len(data.family.classes) - 1
        return designs * count, frames * count, data
    if np.ptp(data.y) == 0:
        raise DataError(f"The response is {data.y[0]:g} in every row, so it has nothing to model.")
    check_noise(designs[0], frames[0], data)
    if INFLATION in others:
        _check_zeros(data)
    return designs, frames, replace(data, family=Extended.of(data.family, [MEAN, *others]))


def _check_classes(design: Design, family: Family, source: Source) -> None:
    response = design.reader.response
    assert response is not None
    column = source.column(response.sources[0][0]) if response.is_column else None
    if isinstance(column, Factor) and not column.from_text:
        empty = [level for level in column.levels if level not in family.classes]
        if empty:
            raise DataError(
                f"No row that is used has the class {listing(empty)} of {response.label}, so its "
                f"odds cannot be estimated. Write factor({response.label}) to leave it out."
            )
    if len(family.classes) < 2:
        raise DataError(f"{response.label} has only one class, {listing(family.classes)}.")


def _check_zeros(data: Likelihood) -> None:
    if data.y.min() > 0:
        raise DataError("The response has no zeros, so it has no extra ones: drop zero_inflation=.")
    if data.family.is_share and data.count_sizes is None:
        raise DataError(
            "Where every row has all or none of its trials succeed, an extra zero cannot be told "
            "from a failure. zero_inflation= needs cbind(successes, failures) of several trials."
        )
    if not are_whole(data.y * data.family.sizes(data.trials, 1.0)):
        raise DataError("zero_inflation= needs counts that are whole numbers.")
