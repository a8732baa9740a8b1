"""A local fit between its formula and the engine: columns in, estimates and warnings out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from gamformula.engine.local.likelihood import FamilyLikelihood, Likelihood, Multinomial
from gamformula.engine.local.newton import EMPTY, SEPARATED, SINGULAR, UNFINISHED, LocalModel
from gamformula.engine.local.smoother import LocalSmoother
from gamformula.engine.local.width import Assessment, assess
from gamformula.errors import (
    ConvergenceWarning,
    DataWarning,
    RankWarning,
    SeparationWarning,
    warn,
)
from gamformula.families.registry import get_family
from gamformula.formula.data.columns import Factor, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import Reader
from gamformula.models.densities.fit import origins, points_of
from gamformula.models.response import read_response
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.kernels import KERNELS
from gamformula.numerics.local.polynomials import monomial_factors
from gamformula.numerics.local.quick.pieces import Estimates
from gamformula.numerics.local.space import Distance
from gamformula.numerics.local.windows import Width

MULTINOMIAL = "multinomial"
_REPORTS = (
    (EMPTY, DataWarning, "hold no row with any weight, so the nearest rows are used there"),
    (
        SINGULAR,
        RankWarning,
        "have too few distinct rows for every coefficient, so the highest terms are left out "
        "there, and are NaN where they are asked for",
    ),
    (
        SEPARATED,
        SeparationWarning,
        "fit some of their rows perfectly, so that their coefficients are infinite and their "
        "standard errors mean nothing",
    ),
    (
        UNFINISHED,
        ConvergenceWarning,
        "did not converge, as when the best mean is not a possible one",
    ),
)


def roles(reader: Reader) -> tuple[tuple[Variable, ...], tuple[Variable, ...]]:
    """Return the variables that the kernel measures, and those that have varying coefficients."""
    return (reader.conditions, reader.predictors) if reader.conditions else (reader.predictors, ())


def covariate_columns(frame: Frame, variables: Sequence[Variable]) -> dict[str, Floats]:
    """Return numbers as they are, and an indicator for each level of a factor but the first."""
    columns = {}
    for variable in variables:
        label = variable.label
        if not variable.is_factor:
            columns[label] = frame.numbers(label)
        for code, level in enumerate(variable.levels[1:], 1):
            columns[label + level_name(level)] = (frame.codes(label) == code).astype(float)
    return columns


@dataclass(frozen=True, eq=False)
class LocalPlan:
    """All that was given or chosen for a local fit, as plain data.

    Attributes
    ----------
    bandwidth, neighbors
        One of them is the width, and the other is zero.
    tried
        The criterion at each width of the search, if there was one.
    """

    family: str
    link: str
    degree: int
    distance: Distance | None
    kernel: str
    bandwidth: float = 0.0
    neighbors: int = 0
    tried: dict[float, float] | None = None

    @property
    def width(self) -> Width:
        """The kernel with its width."""
        return Width(KERNELS[self.kernel], self.bandwidth, self.neighbors)

    def smoother(self, reader: Reader, frame: Frame) -> LocalSmoother:
        """Return the engine's view of the rows: points less their origin, covariates centred."""
        variables, covariates = roles(reader)
        likelihood, y, weights = self._response(reader, frame)
        columns = covariate_columns(frame, covariates).values()
        centred = np.reshape([column - column.mean() for column in columns], (-1, frame.size))
        units = np.array([variable.range[1] - variable.range[0] for variable in variables])
        model = LocalModel(
            likelihood, self.degree, units, len(y), len(centred), bool(reader.offsets)
        )
        points = points_of(frame, variables) - origins(variables)
        return LocalSmoother(model, points, y, weights, centred, frame.offset, self.distance)

    def _response(self, reader: Reader, frame: Frame) -> tuple[Likelihood, Floats, Floats]:
        """Return the likelihood, the response or an indicator of each class, and the weights."""
        if self.family == MULTINOMIAL:
            classes = cast(Factor, frame.response)
            indicators = classes.codes == np.arange(len(classes.levels))[:, None]
            return Multinomial(), indicators.astype(float), frame.weights
        family = get_family(self.family, self.link)
        response = read_response(reader, frame, family)
        likelihood = FamilyLikelihood.of(family, response.y, response.weights)
        return likelihood, response.y[None], response.weights


@dataclass(frozen=True, eq=False)
class LocalProblem:
    """The rows of a local fit, and its width."""

    reader: Reader
    frame: Frame
    smoother: LocalSmoother
    width: Width

    @cached_property
    def centres(self) -> dict[str, float]:
        """The means of the covariate columns, by name. The engine sees the columns less these."""
        columns = covariate_columns(self.frame, roles(self.reader)[1])
        return {name: float(column.mean()) for name, column in columns.items()}

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that the kernel measures."""
        return roles(self.reader)[0]

    def points(self, frame: Frame) -> Floats:
        """Return the targets. Beyond 1e30 times the extent of the data, all distances are alike."""
        far = 1e30 * self.smoother.model.units[:, None]
        return np.clip(points_of(frame, self.variables) - origins(self.variables), -far, far)

    def covariates(self, frame: Frame) -> Floats:
        """Return the centred covariates, columns x rows."""
        columns = covariate_columns(frame, roles(self.reader)[1])
        centred = [columns[name] - centre for name, centre in self.centres.items()]
        return np.reshape(centred, (len(centred), frame.size))

    def report(self, flags: Ints) -> None:
        """Warn once for each kind of trouble among some windows."""
        if not flags.any():
            return
        for flag, category, what in _REPORTS:
            if count := np.count_nonzero(flags & flag):
                labels = ", ".join(variable.label for variable in self.variables)
                remedy = (
                    "more neighbors" if self.width.neighbors else "a larger bandwidth, or span="
                )
                lower = "" if flag == EMPTY else " A lower degree may help too."
                warn(
                    f"{count} of {len(flags)} windows in {labels} {what}. Try {remedy}.{lower}",
                    category,
                )

    @cached_property
    def fitted(self) -> Estimates:
        """The estimates at the rows."""
        found = self.smoother.at_rows(self.width)
        self.report(found.flags)
        return found

    @cached_property
    def _detailed(self) -> Estimates:
        return self.smoother.at_rows(self.width, matrices=2)

    @cached_property
    def assessment(self) -> Assessment:
        """The leverages of the rows, and the criteria."""
        return assess(self.smoother, self._detailed, slice(None))

    def _estimates(self, frame: Frame, terms: int, variances: bool) -> Estimates:
        if frame is self.frame and terms == 1:
            if not variances:
                return self.fitted
            is_classes = self.smoother.model.responses > 1
            own = self._detailed if is_classes else self.fitted
            return Estimates(own.values, self._detailed.matrices, self.fitted.flags)
        found = self.smoother.at(self.points(frame), self.width, terms, 2 * variances)
        self.report(found.flags)
        return found

    def eta(self, frame: Frame, variances: bool = False) -> tuple[Floats, Floats]:
        """Return eta (responses x rows) and, if asked, the first one's variance at unit scale."""
        found = self._estimates(frame, 1, variances)
        eta, matrices = self.smoother.combine(found, self.covariates(frame))
        eta = eta + frame.offset if self.reader.offsets else eta
        return eta, np.maximum(matrices[:, 1, 0, 0], 0.0) if variances else np.empty(0)

    def coefficients(
        self, frame: Frame, polynomial: bool, se_fit: bool = True
    ) -> tuple[list[str], Floats, Floats]:
        """Return names, then estimates and errors at unit scale, rows x responses x names.

        These are of the covariates, or of each covariate times each term of the ``polynomial``
        about the target. With several classes, they are differences from the first. Without
        ``se_fit`` the errors may be left as NaN.
        """
        model = self.smoother.model
        terms = monomial_factors(len(self.variables), model.degree if polynomial else 0)
        se_fit |= model.responses > 1  # or else only the probabilities would be accurate
        found = self._estimates(frame, len(terms), se_fit)
        # A term that was left out has no variance; one that was fitted never has none.
        awkward = found.flags & (SINGULAR | SEPARATED) > 0
        if not se_fit and awkward.any():
            matrices = self.smoother.at(self.points(frame), self.width, len(terms), 2).matrices
            found = replace(found, matrices=matrices)
        uncentre, contrast = np.eye(1 + model.covariates), np.eye(model.responses)
        uncentre[0, 1:] = [-centre for centre in self.centres.values()]
        if model.responses > 1:
            contrast = contrast[1:] - contrast[0]
        change = np.kron(contrast, np.kron(np.eye(len(terms)), uncentre))
        shape = (frame.size, len(contrast), len(terms) * len(uncentre))
        values = (found.values @ change.T).reshape(shape)
        variances = np.full(shape, np.nan)
        if found.matrices.size:
            covariances = found.matrices[:, 1]
            variances = np.einsum("rp,mpq,rq->mr", change, covariances, change).reshape(shape)
        unknown = (variances == 0) & awkward[:, None, None]
        units = np.repeat([model.units[list(term)].prod() for term in terms], len(uncentre))
        names = [self._name(term, name) for term in terms for name in ("", *self.centres)]
        errors = np.sqrt(np.maximum(variances, 0.0))
        values, errors = (np.where(unknown, np.nan, each / units) for each in (values, errors))
        return names, values, errors

    def _name(self, term: tuple[int, ...], covariate: str) -> str:
        powers = [
            self.variables[axis].label + f"^{term.count(axis)}" * (term.count(axis) > 1)
            for axis in sorted(set(term))
        ]
        return ":".join(filter(None, [covariate, *powers])) or "(Intercept)"
