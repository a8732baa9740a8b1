"""Fit a local regression, a local likelihood or a kernel smoother from a formula."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from gamformula.engine.local.width import choose_width
from gamformula.errors import DataError, FormulaError
from gamformula.families.base import Family
from gamformula.families.parameters import Parameterised
from gamformula.families.registry import FAMILIES, get_family
from gamformula.families.several.base import Several
from gamformula.formula.data.columns import Factor
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import Reader
from gamformula.formula.syntax.algebra import Formula, expand, sides, term_label
from gamformula.formula.training import read_variables
from gamformula.models.densities.fit import origins, points_of
from gamformula.models.local.classes import LocalClassifier
from gamformula.models.local.fit import LocalRegression
from gamformula.models.local.forecast import last_rows
from gamformula.models.local.options import read_distance, read_width
from gamformula.models.local.problem import MULTINOMIAL, LocalPlan, LocalProblem, roles
from gamformula.models.options import check_choice, read_kernel
from gamformula.models.threads import on_one_thread
from gamformula.numerics.local.windows import Width
from gamformula.report.formats import write_settings

MAX_COEFFICIENTS = 120


@on_one_thread
def local_regression(
    formula: str,
    data: Any,
    kernel: str = "tricube",
    *,
    bandwidth: Any = None,
    span: float | str | None = None,
    neighbors: int | str | None = None,
    degree: int = 1,
    family: str = "gaussian",
    link: str | None = None,
    method: str = "loocv",
    norm: str = "euclidean",
    metric: Any = None,
    normalize: bool | str = True,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
) -> LocalRegression | LocalClassifier:
    """Fit a polynomial around each point, giving a row at distance r the weight D(r / h).

    Parameters
    ----------
    formula : str
        ``"y ~ x + z"`` is one surface. ``"y ~ x1 + x2 | z"`` is linear in x1 and x2, with
        coefficients that are local polynomials in z. ``lag(y, k)`` and ``offset()`` may be used.
    data : table
    kernel : {"tricube", "epanechnikov", "gaussian", "uniform"}
    bandwidth : float, duration or "auto", optional
        A fixed h: the half-width of a compact kernel, and the standard deviation of the Gaussian.
        With one predictor it is in the data's units, which for dates are days.
    span, neighbors : number or "auto", optional
        Make h the distance to the k-th nearest row, for k = ``neighbors`` or ``span`` times the
        rows, rounded down. Give at most one of the three widths. With none, a bandwidth is chosen;
        or a number of neighbours, if sparse rows hold the bandwidth up and that does better.
    degree : {0, 1, 2, 3}
    family, link : str
        As in ``gam``; or ``family="multinomial"`` for several classes.
    method : {"loocv", "gcv"}
        The criterion that chooses the width.
    norm : {"euclidean", "manhattan", "maximum"}
        How the offsets of several predictors add up to a distance.
    metric : matrix, optional
        A, for the distance sqrt((x - x0)' A (x - x0)) in the predictors' own units; or its
        diagonal. It takes the place of ``normalize``.
    normalize : {True, False, "trimmed"}
        Whether to divide several predictors by their standard deviations; or by their trimmed
        ones, as ``loess`` does.
    weights, subset, missing, functions, variables
        As in ``gam``.

    Returns
    -------
    LocalRegression, or LocalClassifier for several classes

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(0, 6, 200)
    >>> fit = local_regression("y ~ x", {"x": x, "y": np.sin(x)}, bandwidth=0.2)
    >>> fit.predict({"x": [np.pi / 2]}).round(2).tolist()
    [1.0]
    """
    shape = read_kernel(kernel)
    check_choice("degree", degree, (0, 1, 2, 3))
    check_choice("method", method, ("loocv", "gcv"))
    law = _family(family, link)
    sides(formula)
    source = Source(data)
    varying = _check_terms(expand(formula, source.names))
    reader, frame = read_variables(
        formula,
        data,
        response="either" if law else "factor",
        predictors="either" if varying else "numeric",
        conditions="numeric",
        offsets=law is not None,
        cbind=law is not None,
        weights=weights,
        subset=subset,
        missing=missing,
        functions=functions,
        variables=variables,
    )
    _check_model(reader, frame, law, int(degree))
    measured = roles(reader)[0]
    labels = [variable.label for variable in measured]
    points = points_of(frame, measured) - origins(measured)
    distance = read_distance(points, labels, norm, metric, normalize)
    names = (law.name, law.link.name) if law else (MULTINOMIAL, "logit")
    plan = LocalPlan(*names, int(degree), distance, shape.name)
    smoother = plan.smoother(reader, frame)
    widths = {"bandwidth": bandwidth, "span": span, "neighbors": neighbors}
    width, tried = read_width(shape, widths, measured, frame.size), None
    if not isinstance(width, Width):
        choice = choose_width(smoother, shape, method, width)
        width, tried = choice.width, choice.tried
    plan = replace(plan, bandwidth=width.bandwidth, neighbors=width.neighbors, tried=tried)
    local = LocalProblem(reader, frame, smoother, width)
    if smoother.is_quick(width):
        local.fitted  # noqa: B018, so that any warnings come from this call
    size = {"neighbors": width.neighbors} if width.neighbors else {"bandwidth": width.bandwidth}
    settings: dict[str, Any] = {"kernel": shape.name, **size, "degree": int(degree)}
    if tried:
        settings["method"] = method
    if distance:
        settings["norm"] = norm
        settings |= {"normalize": normalize} if metric is None else {"metric": "given"}
    if law and not law.is_least_squares:
        settings |= {"family": law.name, "link": law.link.name}
    fit: LocalRegression | LocalClassifier
    if law:
        fit = LocalRegression(reader, frame, plan, settings, last_rows(reader, source))
    else:
        shares = smoother.y @ smoother.weights / smoother.weights.sum()
        title = "Local multinomial model"
        fit = LocalClassifier(reader, frame, title, write_settings(settings), shares, (), plan)
    vars(fit).update(_local=local)  # which a loaded fit works out again
    return fit


@on_one_thread
def kernel_smooth(
    formula: str, data: Any, kernel: str = "tricube", **options: Any
) -> LocalRegression | LocalClassifier:
    """Take the kernel-weighted average around each point, as Nadaraya and Watson do.

    This is ``local_regression`` of degree 0, and takes its other arguments. With
    ``kernel="uniform"`` and ``neighbors=k`` it is the average of the k nearest rows, and of any
    that tie with the k-th.

    Examples
    --------
    >>> rows = {"x": [0, 1, 2, 9], "y": [1, 3, 2, 5]}
    >>> kernel_smooth("y ~ x", rows, "uniform", neighbors=2).predict({"x": [0.4, 8]}).tolist()
    [2.0, 3.5]
    """
    if options.pop("degree", 0) != 0:
        raise ValueError("kernel_smooth has degree 0. For a higher one, use local_regression.")
    return local_regression(formula, data, kernel, degree=0, **options)


def _family(name: str, link: str | None) -> Family | None:
    """Return the family; None for several classes."""
    if str(name).lower() == MULTINOMIAL:
        check_choice("For several classes, link", link, (None, "logit"))
        return None
    kinds = [kind for kind in FAMILIES if not issubclass(kind, Parameterised | Several)]
    return get_family(name, link, tuple(kinds), others=MULTINOMIAL)


def _check_terms(formula: Formula) -> bool:
    """Refuse terms that would be silently changed, and tell whether coefficients vary."""
    if not formula.intercept:
        message = "A local fit always has an intercept. Remove the 0 or the -1."
        raise sides(formula.text)[1].error(formula.text, message)
    for term in formula.terms if formula.conditions else ():
        if len(term) > 1:
            product = " * ".join(part.label for part in term)
            message = f"{term_label(term)} cannot stand before the |. Write I({product})."
            raise term[0].error(formula.text, message)
    return bool(formula.conditions)


def _check_model(reader: Reader, frame: Frame, family: Family | None, degree: int) -> None:
    """Refuse constant variables, too many coefficients, and a response of the wrong family."""
    variables, covariates = roles(reader)
    _check_variables([*variables, *covariates])
    classes = 1 if family else len(cast(Factor, frame.response).levels)
    width = 1 + sum(len(each.levels[1:]) or 1 for each in covariates)
    if (size := classes * width * math.comb(len(variables) + degree, degree)) > MAX_COEFFICIENTS:
        raise FormulaError(
            f"Each window of {reader.formula} would have {size:,} coefficients; the limit is "
            f"{MAX_COEFFICIENTS}. Use a lower degree, or fewer predictors, levels or classes."
        )
    if family is None:
        _check_variables([cast(Variable, reader.response)])
    elif family.is_share and isinstance(frame.response, Factor) and len(frame.response.levels) > 2:
        raise DataError(
            f"{cast(Variable, reader.response).label} has {len(frame.response.levels)} classes, "
            'but a binomial response has two. Pass family="multinomial".'
        )


def _check_variables(variables: Sequence[Variable]) -> None:
    for variable in variables:
        low, high = variable.range
        if len(variable.levels) == 1 or not (variable.levels or high - low > 1e-150):
            raise DataError(
                f"{variable.label} is constant, so nothing can vary with it. Remove it."
            )
