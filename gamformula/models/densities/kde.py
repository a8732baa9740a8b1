"""Kernel density estimates from a formula."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, DataWarning, warn
from gamformula.formula.data.columns import DURATION, Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.training import read_variables
from gamformula.models.densities.fit import DensityFit, DensitySummary, check_spread, points_of
from gamformula.models.options import by_label, check_choice, in_unit, read_kernel
from gamformula.models.threads import on_one_thread
from gamformula.numerics.arrays import Floats
from gamformula.numerics.density import bandwidth as rules
from gamformula.numerics.density.estimates import Parzen, kernel_deviation
from gamformula.numerics.kernels import KERNELS, Kernel
from gamformula.numerics.ties import distinct_values, starts_group

_RULES = {
    "sj": (rules.sheather_jones, "Sheather-Jones"),
    "normal": (rules.normal_reference, "normal reference"),
    "cv": (rules.cross_validated, "least-squares cross-validation"),
}
MOST_COPIES = 200


@on_one_thread
def kde(
    formula: str,
    data: Any,
    bandwidth: Any = None,
    kernel: str = "gaussian",
    *,
    bounds: Any = None,
    normalize: bool = True,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
) -> KernelDensity:
    """Estimate a density by a weighted mean of kernels, one centred on each row.

    Parameters
    ----------
    formula : str
        One-sided, as in ``"~ x + log(z)"``.
    data : table
    bandwidth : {"sj", "normal", "cv"}, number, sequence or dict, optional
        The standard deviation of the Gaussian kernel, or the half-width of another. The rules are
        Sheather-Jones (the default for one variable), the normal reference (the default for
        several) and cross-validation. A sequence or dict gives each variable's bandwidth in its
        own units; for dates, days or a duration such as ``"7 days"``.
    kernel : {"gaussian", "epanechnikov", "tricube", "uniform"}
        It is radial in several variables.
    bounds : (lower, upper) or dict of such pairs, optional
        Limits of the variable, such as ``(0, None)``. The estimate is reflected there.
    normalize : bool
        Whether a single bandwidth for several variables counts their standard deviations.
    weights : column name or array, optional
        Relative weights of the rows.
    subset, missing, functions, variables
        As in ``gam``.

    Examples
    --------
    >>> import gamformula as gf
    >>> fit = gf.kde("~ x", {"x": [1, 2, 2.5, 4, 7]}, bandwidth="normal", bounds=(0, None))
    >>> round(fit.bandwidth, 3), fit.pdf({"x": [-1, 2]}).round(3).tolist()
    (0.974, [0.0, 0.213])
    """
    shape = read_kernel(kernel)
    reader, frame = read_variables(
        formula,
        data,
        response=None,
        bounded=False,
        fill=False,
        weights=weights,
        subset=subset,
        missing=missing,
        functions=functions,
        variables=variables,
    )
    predictors, points = reader.predictors, points_of(frame, reader.predictors)
    if len(points) > 1:  # the points are a copy, so the frame can let go of its own
        columns = {v.label: Numeric(x, v.unit) for v, x in zip(predictors, points, strict=True)}
        frame = replace(frame, columns=columns)
    width = read_bandwidth(bandwidth, predictors, points, frame.weights, normalize)
    density = fit_parzen(
        points, frame.weights, predictors, width, shape, read_bounds(bounds, predictors)
    )
    return KernelDensity(reader, frame, density, describe_bandwidth(width, len(predictors)))


def read_bandwidth(
    bandwidth: Any, variables: Sequence[Variable], points: Floats, weights: Floats, normalize: bool
) -> Floats | str | None:
    """Return a bandwidth in the units of each variable, the name of a rule, or None."""
    check_choice("normalize", normalize, (True, False))
    labels = [variable.label for variable in variables]
    if bandwidth is None:
        return None
    if isinstance(bandwidth, str) and not (variables[0].unit.is_time and bandwidth[:1].isdigit()):
        check_choice("bandwidth, unless it is a number,", bandwidth.lower(), tuple(_RULES))
        return bandwidth.lower()
    if isinstance(bandwidth, Mapping | pd.Series):
        given = by_label("bandwidth", dict(bandwidth), labels)
        bandwidth = [given[label] for label in labels if label in given]
    single = np.ndim(bandwidth) == 0
    values = [bandwidth] * len(labels) if single else list(bandwidth)
    if len(values) != len(labels):
        raise ValueError(
            f"bandwidth must be one number, or one for each of {', '.join(labels)}; "
            f"found {len(values)}."
        )
    units = [DURATION if variable.unit.is_time else variable.unit for variable in variables]
    widths = np.array([in_unit("bandwidth", *pair) for pair in zip(values, units, strict=True)])
    if not ((widths >= 1e-100) & (widths <= 1e100)).all():
        raise ValueError(f"bandwidth must be positive and finite, not {bandwidth!r}.")
    if single and normalize and len(labels) > 1 and isinstance(bandwidth, numbers.Real):
        check_spread(points, variables, "", "Leave it out, or pass normalize=False.")
        widths *= rules.guarded_deviations(points, weights / weights.sum())
    return widths


def read_bounds(bounds: Any, variables: Sequence[Variable]) -> Floats:
    """Return the lower and the upper bound of each variable, as two rows."""
    labels = [variable.label for variable in variables]
    if not isinstance(bounds, Mapping):
        if bounds is not None and len(labels) > 1:
            raise ValueError(f"With several variables, write bounds={{{labels[0]!r}: (0, None)}}.")
        bounds = {} if bounds is None else {labels[0]: bounds}
    limits = np.array([[-np.inf], [np.inf]]).repeat(len(labels), axis=1)
    for label, pair in by_label("bounds", bounds, labels).items():
        axis = labels.index(label)
        if np.shape(pair) != (2,):
            raise ValueError(f"bounds must be (lower, upper), such as (0, None), not {pair!r}.")
        unit, (low, high) = variables[axis].unit, variables[axis].range
        for side, bound in enumerate(pair):
            if bound is not None:
                limits[side, axis] = in_unit("bounds", bound, unit)
        if not limits[0, axis] < limits[1, axis]:
            raise ValueError(f"The lower bound of {label} must be below its upper one: {pair!r}.")
        if low < limits[0, axis] or high > limits[1, axis]:
            raise DataError(
                f"{label} runs from {unit.format(low)} to {unit.format(high)}, beyond its bounds "
                f"{pair!r}. Widen them, or leave such rows out with subset."
            )
    return limits


def _rule(bandwidth: str | None, dimensions: int) -> str:
    return bandwidth or ("sj" if dimensions == 1 else "normal")


def describe_bandwidth(
    bandwidth: Floats | str | None, dimensions: int, classes: bool = False
) -> str:
    """Say where the bandwidth came from."""
    if classes and bandwidth is None and dimensions == 1:
        return "by Sheather-Jones (normal reference for heavy ties)"
    if isinstance(bandwidth, np.ndarray):
        return "as given"
    return f"by {_RULES[_rule(bandwidth, dimensions)][1]}"


def fit_parzen(
    points: Floats,
    weights: Floats,
    variables: Sequence[Variable],
    bandwidth: Floats | str | None,
    kernel: Kernel,
    bounds: Floats,
    place: str = "",
) -> Parzen:
    """Return the estimate from some rows. ``place`` is empty, or names their class."""
    if not isinstance(bandwidth, np.ndarray):
        shares = weights / weights.sum()
        deviations = _choose(bandwidth, points, shares, variables, place)
        bandwidth = deviations / kernel_deviation(kernel, len(points))
    density = Parzen(points, weights, bandwidth, kernel.name, *bounds)
    if density.copies > MOST_COPIES:
        raise ValueError(
            f"Reflection at these bounds needs {density.copies:.3g} copies of the rows; the limit "
            f"is {MOST_COPIES}. Give a narrower bandwidth, or bound fewer variables."
        )
    return density


def _choose(
    given: str | None, points: Floats, shares: Floats, variables: Sequence[Variable], place: str
) -> Floats:
    """Return the standard deviations of the kernel that a rule chooses.

    Spikes on tied values would mislead a classifier, so within a class the default avoids them.
    """
    rule = _rule(given, len(points))
    if rule == "sj" and len(points) > 1:
        raise ValueError('bandwidth="sj" is for one variable. For several, use "normal" or "cv".')
    check_spread(points, variables, place, "Give a bandwidth, or leave it out.")
    if rules.effective_size(shares) < 1.001:
        raise DataError(f"One row has nearly all the weight{place}. Give a bandwidth.")
    deviations = _RULES[rule][0](points, shares)
    for variable, x, deviation in zip(variables, points, deviations, strict=True):
        if rule != "normal" and _resolves_ties(x, shares, deviation):
            if place and given is None:
                return rules.normal_reference(points, shares)
            warn(
                f"{variable.label} has many tied values{place}, so the chosen bandwidth puts a "
                'spike on each. For a smooth estimate, give a bandwidth or use "normal".',
                DataWarning,
            )
    return deviations


def _resolves_ties(x: Floats, shares: Floats, deviation: float) -> bool:
    """Tell whether the kernel is narrow because most rows are repeats, or many share one value."""
    if len(x) > 4000 and len(distinct_values(x[:: len(x) // 2000][:2000])) == 2000:
        return False
    ordered = np.sort(x)
    starts = np.flatnonzero(starts_group(ordered))
    if len(starts) > 0.8 * len(x) + 1:
        return False
    if 1 < len(starts) <= len(x) / 2 and deviation < np.median(np.diff(ordered[starts])) / 3:
        return True
    has_atom = np.diff(starts, append=len(x)).max() >= max(len(x) / 5, 10)
    return bool(has_atom and deviation < rules.normal_reference(x[None], shares)[0] / 4)


@dataclass(frozen=True, eq=False, repr=False)
class KernelDensity(DensityFit[Parzen]):
    """A kernel density estimate, as ``kde`` returns it."""

    _chosen: str

    @property
    def kernel(self) -> str:
        """The name of the kernel."""
        return self._density.kernel

    @property
    def bandwidth(self) -> float | pd.Series[float]:
        """The bandwidth in the data's units (days for dates): a Series for several variables."""
        widths = self._density.bandwidths
        if len(widths) == 1:
            return float(widths[0])
        return pd.Series(widths, [v.label for v in self._reader.predictors], name="bandwidth")

    def _points(self, frame: Frame) -> Floats:
        return self._density.points if frame is self._frame else super()._points(frame)

    def _heights(self, points: Floats) -> Floats:
        return self._density.density(points)

    def _margin_line(self, axis: int) -> Floats:
        density, variable = self._density, self._reader.predictors[axis]
        reach = min(KERNELS[self.kernel].support * 1.05, 3.0) * density.bandwidths[axis]
        x = self._line(variable, reach / (variable.range[1] - variable.range[0] or math.inf))
        return np.unique(np.clip(x, density.lower[axis], density.upper[axis]))

    def summary(self) -> DensitySummary:
        """Return the kernel, and each variable's range, bandwidth and bounds.

        Examples
        --------
        >>> import gamformula as gf
        >>> gf.kde("~ x", {"x": [0, 1, 3]}, bandwidth=0.5).summary().tables["Variables"]
           min  max  bandwidth
        x  0.0  3.0        0.5
        """
        density, rows = self._density, {}
        for axis, variable in enumerate(self._reader.predictors):
            show = variable.unit.show
            span = (DURATION if variable.unit.is_time else variable.unit).show(
                density.bandwidths[[axis]]
            )
            row = dict(zip(("min", "max"), show(np.array(variable.range)), strict=True))
            row["bandwidth"] = span[0]
            for name, bound in ("lower bound", density.lower), ("upper bound", density.upper):
                if math.isfinite(bound[axis]):
                    row[name] = show(bound[[axis]])[0]
            rows[variable.label] = row
        settings = f"Kernel: {self.kernel}; bandwidth {self._chosen}"
        table = pd.DataFrame(list(rows.values()), list(rows))
        return self._summary("Kernel density estimate", [settings], {"Variables": table})
