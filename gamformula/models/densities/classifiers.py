"""Classifiers from a formula: a density for each class, joined by Bayes' rule."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.formula.data.columns import Factor, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.text import MAX_NUMBER_LIKE_LEVELS
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.expressions.variable import Role, Variable
from gamformula.formula.reader import Reader
from gamformula.formula.syntax.blame import listing
from gamformula.formula.training import read_variables
from gamformula.models.densities.classifier_fit import (
    Classifier,
    Densities,
    Frequencies,
    Normals,
    Part,
)
from gamformula.models.densities.fit import check_spread, origins, points_of
from gamformula.models.densities.kde import (
    describe_bandwidth,
    fit_parzen,
    read_bandwidth,
    read_bounds,
)
from gamformula.models.densities.mixture import MixtureOptions, read_sizes
from gamformula.models.options import by_label, check_choice, read_kernel, real_number
from gamformula.models.threads import on_one_thread
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.density.bandwidth import standard_deviations
from gamformula.numerics.kernels import Kernel

MOST_CLASSES = 1000


@on_one_thread
def kde_classifier(
    formula: str,
    data: Any,
    bandwidth: Any = None,
    kernel: str = "gaussian",
    *,
    priors: Any = None,
    bounds: Any = None,
    normalize: bool = True,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
) -> Classifier:
    """Classify by a joint kernel density estimate of the predictors in each class.

    Parameters
    ----------
    formula : str
        As in ``"class ~ x + z"``, with numeric predictors.
    data : table
    bandwidth, kernel, bounds, normalize
        As in ``kde``. A rule chooses a bandwidth for each class; a given one serves all.
    priors : dict, sequence or "equal", optional
        The probabilities of the classes; by default their shares of the weight.
    weights, subset, missing, functions, variables
        As in ``gam``.

    Examples
    --------
    >>> import gamformula as gf
    >>> data = {"x": [1, 2, 3, 6, 7, 9], "kind": ["a", "a", "a", "b", "b", "b"]}
    >>> gf.kde_classifier("kind ~ x", data, bandwidth=1).predict({"x": [2.5, 8]}).tolist()
    ['a', 'b']
    """
    shape = read_kernel(kernel)
    classes = _read_classes(
        formula, data, "numeric", weights, subset, missing, functions, variables
    )
    shares, predictors = classes.priors(priors), classes.reader.predictors
    points = points_of(classes.frame, predictors)
    width = read_bandwidth(bandwidth, predictors, points, classes.frame.weights, normalize)
    part = classes.kernel_densities(predictors, width, shape, read_bounds(bounds, predictors))
    chosen = describe_bandwidth(width, len(predictors), classes=True)
    settings = f"Kernel: {shape.name}; bandwidth {chosen}"
    return Classifier(*classes[:2], "Kernel density classifier", settings, shares, (part,))


@on_one_thread
def naive_bayes(
    formula: str,
    data: Any,
    density: str = "kernel",
    *,
    priors: Any = None,
    laplace: float = 0.0,
    bandwidth: Any = None,
    kernel: str = "gaussian",
    bounds: Any = None,
    normalize: bool = True,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
) -> Classifier:
    """Classify as if the predictors were independent within each class.

    Parameters
    ----------
    formula : str
        As in ``"class ~ x + group"``. Predictors may be numeric or categorical.
    data : table
    density : {"kernel", "gaussian"}
        How the distribution of each numeric predictor in each class is estimated.
    priors : dict, sequence or "equal", optional
        The probabilities of the classes; by default their shares of the weight.
    laplace : float
        A count added to every level of each categorical predictor in each class.
    bandwidth, kernel, bounds, normalize
        As in ``kde``, for the numeric predictors. A rule is applied to each in each class.
    weights, subset, missing, functions, variables
        As in ``gam``.

    Examples
    --------
    >>> import gamformula as gf
    >>> data = {"x": [1, 2, 3, 5, 6, 7], "g": list("uuvuvv"), "kind": list("aaabbb")}
    >>> fit = gf.naive_bayes("kind ~ x + g", data, density="gaussian")
    >>> fit.predict_proba({"x": [4], "g": ["v"]}).round(3)
           a      b
    0  0.333  0.667
    """
    check_choice("density", density, ("kernel", "gaussian"))
    shape = read_kernel(kernel)
    real_number("laplace", laplace, lambda count: 0 <= count < np.inf, "a number from 0 up")
    if density == "gaussian" and (bandwidth is not None or bounds is not None):
        raise ValueError('bandwidth and bounds apply only with density="kernel".')
    classes = _read_classes(formula, data, "either", weights, subset, missing, functions, variables)
    shares, predictors = classes.priors(priors), classes.reader.predictors
    numeric = [variable for variable in predictors if not variable.is_factor]
    parts: dict[Variable, Part] = {
        variable: classes.frequencies(variable, laplace)
        for variable in predictors
        if variable.is_factor
    }
    settings = "Margins: Gaussian" if numeric else "Margins: categorical"
    points = np.array([classes.frame.numbers(variable.label) for variable in numeric])
    if numeric and density == "gaussian":
        parts |= classes.normals(points, numeric)
    elif numeric:
        width = read_bandwidth(bandwidth, numeric, points, classes.frame.weights, normalize)
        limits = read_bounds(bounds, numeric)
        for axis, variable in enumerate(numeric):
            own = width[[axis]] if isinstance(width, np.ndarray) else width
            parts[variable] = classes.kernel_densities([variable], own, shape, limits[:, [axis]])
        settings = f"Kernel: {shape.name}; bandwidths {describe_bandwidth(width, 1, classes=True)}"
    ordered = tuple(parts[variable] for variable in predictors)
    return Classifier(*classes[:2], "Naive Bayes classifier", settings, shares, ordered)


@on_one_thread
def mixture_classifier(
    formula: str,
    data: Any,
    components: int | Iterable[int] | Mapping[Any, Any] | None = None,
    covariance: str = "full",
    *,
    priors: Any = None,
    restarts: int = 10,
    seed: int = 0,
    normalize: bool = True,
    tolerance: float = 1e-12,
    max_iterations: int = 2000,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
) -> Classifier:
    """Classify by a Gaussian mixture of the predictors in each class.

    Parameters
    ----------
    formula : str
        As in ``"class ~ x + z"``, with numeric predictors.
    data : table
    components : int, sequence of int or dict, optional
        As in ``gaussian_mixture``, for every class or, in a dict, for each. BIC chooses separately
        in each class. One component gives quadratic discriminant analysis.
    priors : dict, sequence or "equal", optional
        The probabilities of the classes; by default their shares of the weight.
    covariance, restarts, seed, normalize, tolerance, max_iterations
        As in ``gaussian_mixture``.
    weights, subset, missing, functions, variables
        As in ``gam``.

    Examples
    --------
    >>> import gamformula as gf
    >>> data = {"x": [1, 2, 3, 21, 22, 23, 11, 12, 13], "kind": list("aaaaaabbb")}
    >>> fit = gf.mixture_classifier("kind ~ x", data, components={"a": 2, "b": 1})
    >>> fit.predict({"x": [2, 12, 22]}).tolist()
    ['a', 'b', 'a']
    """
    classes = _read_classes(
        formula, data, "numeric", weights, subset, missing, functions, variables
    )
    shares, predictors = classes.priors(priors), classes.reader.predictors
    if isinstance(components, Mapping):
        sizes = [read_sizes(each) for each in classes.in_order("components", components)]
    else:
        sizes = [read_sizes(components)] * len(shares)
    fits, groups = [], classes.split(points_of(classes.frame, predictors))
    for own, (points, counts, place) in zip(sizes, groups, strict=True):
        options = MixtureOptions(
            own, covariance, restarts, seed, normalize, tolerance, max_iterations
        )
        fits.append(options.fit(points, counts, predictors, place)[0])
    details: dict[str, Sequence[float]] = {
        "components": [fit.size for fit in fits],
        "llf": [fit.llf for fit in fits],
        "BIC": [fit.bic for fit in fits],
        "collapsed": [len(fit.collapsed) for fit in fits],
    }
    part = Densities(predictors, tuple(fit.mixture for fit in fits), details)
    settings = f"Covariance: {covariance}"
    return Classifier(*classes[:2], "Gaussian mixture classifier", settings, shares, (part,))


class _Classes(NamedTuple):
    """The training rows, and the positions of those in each class."""

    reader: Reader
    frame: Frame
    names: list[str]
    rows: Sequence[Ints]

    def in_order(self, name: str, values: Mapping[Any, Any]) -> list[Any]:
        """List an option that was given for each class."""
        given = by_label(
            name, {level_name(key): value for key, value in values.items()}, self.names
        )
        if absent := [label for label in self.names if label not in given]:
            raise ValueError(f"{name} needs an entry for every class, and lacks {listing(absent)}.")
        return [given[label] for label in self.names]

    def priors(self, priors: Any) -> Floats:
        if priors is None:
            totals = np.array([self.frame.weights[rows].sum() for rows in self.rows])
            return np.asarray(totals / totals.sum())
        if isinstance(priors, str):
            check_choice("priors, unless they are numbers,", priors, ("equal",))
            return np.full(len(self.rows), 1 / len(self.rows))
        if isinstance(priors, Mapping | pd.Series):
            priors = self.in_order("priors", dict(priors.items()))
        shares = np.array(priors, dtype=float)
        if (
            shares.shape != (len(self.rows),)
            or not shares.min() >= 0 >= abs(shares.sum() - 1) - 1e-6
        ):
            raise ValueError(
                f"priors must be probabilities that sum to 1, one for each of "
                f"{listing(self.names)}, not {priors!r}."
            )
        return shares

    def split(self, points: Floats) -> Iterator[tuple[Floats, Floats, str]]:
        """Yield each class's points and weights, and words that name it in a message."""
        for name, rows in zip(self.names, self.rows, strict=True):
            yield points.take(rows, axis=1), self.frame.weights[rows], f" in class {name!r}"

    def kernel_densities(
        self,
        variables: Sequence[Variable],
        bandwidth: Floats | str | None,
        kernel: Kernel,
        bounds: Floats,
    ) -> Densities:
        densities = tuple(
            fit_parzen(points, weights, variables, bandwidth, kernel, bounds, place)
            for points, weights, place in self.split(points_of(self.frame, variables))
        )
        details: dict[str, Sequence[float]] = {
            f"{variable.label}: bandwidth": [density.bandwidths[axis] for density in densities]
            for axis, variable in enumerate(variables)
        }
        return Densities(tuple(variables), densities, details)

    def normals(self, points: Floats, variables: Sequence[Variable]) -> dict[Variable, Normals]:
        means, deviations = np.empty((2, len(variables), len(self.rows)))
        for code, (own, weights, place) in enumerate(self.split(points)):
            check_spread(own, variables, place, "Leave it out, or make it a factor().")
            own, shares = own - origins(variables), weights / weights.sum()
            means[:, code], deviations[:, code] = own @ shares, standard_deviations(own, shares)
        margins = zip(variables, means, deviations, strict=True)
        return {variable: Normals((variable,), mean, sd) for variable, mean, sd in margins}

    def frequencies(self, variable: Variable, laplace: float) -> Frequencies:
        codes, weights = self.frame.codes(variable.label), self.frame.weights
        counts = laplace + np.array(
            [np.bincount(codes[rows], weights[rows], len(variable.levels)) for rows in self.rows]
        )
        return Frequencies(variable, counts / counts.sum(axis=1, keepdims=True))


def _read_classes(
    formula: str,
    data: Any,
    predictors: Role,
    weights: Any,
    subset: Any,
    missing: str,
    functions: Functions | None,
    variables: Mapping[str, Any] | None,
) -> _Classes:
    reader, frame = read_variables(
        formula,
        data,
        response="factor",
        predictors=predictors,
        weights=weights,
        subset=subset,
        missing=missing,
        functions=functions,
        variables=variables,
    )
    response, label = cast(Factor, frame.response), cast(Variable, reader.response).label
    if _looks_continuous(response):
        raise DataError(
            f"The response {label} has {len(response.levels):,} distinct numbers, so it is not a "
            f"class. Use gam() for a numeric response, or make classes with cut({label}, 3)."
        )
    if not 2 <= len(response.levels) <= MOST_CLASSES:
        raise DataError(
            f"A classifier needs 2 to {MOST_CLASSES} classes, but {label} has "
            f"{len(response.levels):,} in the rows used: {listing(response.levels)}."
        )
    rows = [np.flatnonzero(response.codes == code) for code in range(len(response.levels))]
    return _Classes(reader, frame, response.names, rows)


def _looks_continuous(response: Factor) -> bool:
    """Tell whether there are many numeric levels, which have fractions or hardly repeat."""
    numbers = [level for level in response.levels if isinstance(level, int | float)]
    rare = 2 * len(numbers) > len(response.codes)
    return len(numbers) > MAX_NUMBER_LIKE_LEVELS and (rare or any(each % 1 for each in numbers))
