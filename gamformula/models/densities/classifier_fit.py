"""A fitted classifier: Bayes' rule on the logs of class densities."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
import pandas as pd

from gamformula.formula.data.columns import Factor, Numeric, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.models.densities.fit import DensitySummary, FromDensities, origins, points_of
from gamformula.numerics.arrays import Floats
from gamformula.numerics.density.estimates import Density, heights
from gamformula.numerics.density.pairs import standardised
from gamformula.report.panels import Levels, Panel
from gamformula.report.plots import Where, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Densities:
    """The density of some numeric predictors in each class, and figures for the summary."""

    variables: tuple[Variable, ...]
    by_class: tuple[Density, ...]
    details: dict[str, Sequence[Any]]

    def logs(self, frame: Frame) -> Floats:
        points = points_of(frame, self.variables)
        return np.array([density.log_density(points) for density in self.by_class])

    def margins(self, axis: int, x: Floats) -> Floats:
        return np.array([heights(density.margin(axis), x[None]) for density in self.by_class])


@dataclass(frozen=True, eq=False)
class Normals:
    """The Gaussian density of one numeric predictor in each class, about its ``origins``."""

    variables: tuple[Variable]
    means: Floats
    deviations: Floats

    @property
    def details(self) -> dict[str, Sequence[Any]]:
        label, show = self.variables[0].label, self.variables[0].unit.show
        means = self.means + origins(self.variables)[0]
        return {f"{label}: mean": show(means), f"{label}: sd": self.deviations.tolist()}

    def logs(self, frame: Frame) -> Floats:
        return self._logs(frame.numbers(self.variables[0].label))

    def margins(self, axis: int, x: Floats) -> Floats:
        return np.exp(self._logs(x))

    def _logs(self, x: Floats) -> Floats:
        logs = standardised(x - origins(self.variables), self.means, self.deviations)
        logs *= logs
        logs *= -0.5
        logs -= np.log(self.deviations * math.sqrt(2 * math.pi))[:, None]
        return logs


@dataclass(frozen=True, eq=False)
class Frequencies:
    """The share of each level (columns) of a categorical predictor in each class (rows)."""

    variable: Variable
    shares: Floats

    @property
    def details(self) -> dict[str, Sequence[Any]]:
        names = [f"{self.variable.label}: {level_name(level)}" for level in self.variable.levels]
        return dict(zip(names, self.shares.T.tolist(), strict=True))

    def logs(self, frame: Frame) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.shares).take(frame.codes(self.variable.label), axis=1))


Part: TypeAlias = Densities | Normals | Frequencies


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(FromDensities):
    """What ``kde_classifier``, ``naive_bayes`` and ``mixture_classifier`` return."""

    _title: str
    _settings: str
    _priors: Floats
    _parts: tuple[Part, ...]

    @property
    def _response(self) -> Variable:
        return cast(Variable, self._reader.response)

    @property
    def classes(self) -> pd.Index[Any]:
        """The classes, in the order of the columns of ``predict_proba``."""
        return pd.Index(self._response.levels)

    @property
    def priors(self) -> pd.Series[float]:
        """The prior probability of each class."""
        return pd.Series(self._priors, self.classes, name="prior", copy=True)

    def _posterior(self, frame: Frame) -> Floats:
        """Return the probability of each class (rows) at each row of the frame (columns).

        A density of zero counts as a tiny positive one, the same wherever it occurs. So the classes
        with the fewest zeros compete, and a point that every class rules out gets the priors.
        """
        allowed = self._priors[:, None] > 0
        scores = np.log(np.where(allowed, self._priors[:, None], 1.0)).repeat(frame.size, axis=1)
        zeros = np.where(allowed, 0, len(self._parts) + 1)
        for part in self._parts:
            logs = part.logs(frame)
            least = logs.min(initial=0)
            if least == -np.inf:
                zeros = zeros + np.isinf(logs)
                logs[np.isinf(logs)] = 0.0
            elif least < -1e6:
                logs -= logs.max(axis=0)  # or one far predictor would drown the others in rounding
            scores += logs
        if zeros.any():
            scores = np.where(zeros > zeros.min(axis=0), -np.inf, scores)
        scores -= scores.max(axis=0)
        np.exp(scores, out=scores)
        return np.asarray(scores / scores.sum(axis=0))

    def predict_proba(self, newdata: Any = None) -> pd.DataFrame:
        """Return the posterior probabilities, with a column for each class.

        Parameters
        ----------
        newdata : table, optional
            By default, the rows that were used. A row with a missing input gives NaN.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.naive_bayes("y ~ g", {"g": list("uuvuvv"), "y": list("aaabbb")})
        >>> fit.predict_proba({"g": ["u"]}).round(2)
              a     b
        0  0.67  0.33
        """
        values, index = self._at_rows(newdata, lambda frame: self._posterior(frame).T)
        return pd.DataFrame(values, index, self.classes, copy=False)

    def predict(self, newdata: Any = None) -> pd.Series[Any]:
        """Return the most probable class of each row; of equally probable ones, the first.

        Parameters
        ----------
        newdata : table, optional
            By default, the rows that were used. A row with a missing input gives NaN.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.naive_bayes("y ~ g", {"g": list("uuvuvv"), "y": list("aaabbb")})
        >>> fit.predict({"g": ["u", "v"]}).tolist()
        ['a', 'b']
        """
        codes, index = self._at_rows(newdata, lambda frame: self._posterior(frame).argmax(axis=0))
        positions = np.where(np.isnan(codes), -1, codes).astype(np.intp)
        labels = pd.Series(self.classes).reindex(positions)
        return labels.set_axis(index).rename(self._response.label)

    def confusion(self, newdata: Any = None) -> pd.DataFrame:
        """Count rows by their predicted class (rows) and their observed class (columns).

        Parameters
        ----------
        newdata : table, optional
            With the response. By default, the rows that were used, which flatter the classifier.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.naive_bayes("y ~ g", {"g": list("uuvuvv"), "y": list("aaabbb")})
        >>> fit.confusion().to_numpy().tolist()
        [[2, 1], [1, 2]]
        """
        frame = self._frame if newdata is None else self._reader.read(newdata, response=True)
        count, classes = len(self._priors), self.classes
        cells = self._posterior(frame).argmax(axis=0) * count + cast(Factor, frame.response).codes
        counts = np.bincount(cells, minlength=count**2).reshape(count, count)
        return pd.DataFrame(counts, classes.rename("predicted"), classes.rename("observed"))

    def summary(self) -> DensitySummary:
        """Return the priors, what was fitted in each class, and the confusion table.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.naive_bayes("y ~ g", {"g": list("uuvuvv"), "y": list("aaabbb")})
        >>> fit.summary().tables["Classes"].loc["prior"].tolist()
        [0.5, 0.5]
        """
        confusion = self.confusion()
        wrong = self.nobs - int(np.trace(confusion))
        rows: dict[str, Any] = {"rows": confusion.sum().tolist(), "prior": self._priors.tolist()}
        for part in self._parts:
            rows |= part.details
        table = pd.DataFrame(list(map(list, rows.values())), list(rows), self.classes, dtype=object)
        error = f"Misclassified: {wrong} of the rows used ({wrong / self.nobs:.2%})"
        tables = {"Classes": table, "Confusion on the rows used (columns are observed)": confusion}
        return self._summary(self._title, [self._settings, error], tables)

    def plot(self, *, ax: Where = None) -> Figure:
        """Draw each predictor's distribution by class.

        With one or two predictors, all numeric, the posterior probabilities follow.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            One for each panel.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.naive_bayes("y ~ g", {"g": list("uuvuvv"), "y": list("aaabbb")})
        >>> fit.plot().axes[0].get_xlabel()
        'g'
        """
        margins = [panel for part in self._parts for panel in self._margins(part)]
        return draw(margins + self._probabilities(), ax)

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(map(level_name, self._response.levels))

    def _margins(self, part: Part) -> list[Panel]:
        key, names = self._response.label, self._names
        if isinstance(part, Frequencies):
            label, levels = part.variable.label, tuple(map(level_name, part.variable.levels))
            return [Levels(label, "share", levels, part.shares, groups=names, legend_title=key)]
        panels: list[Panel] = []
        for axis, variable in enumerate(part.variables):
            x = self._line(variable)
            curves = dict(zip(names, part.margins(axis, x), strict=True))
            panels.append(self._curves(variable, "density", x, curves, key))
        return panels

    def _probabilities(self) -> list[Panel]:
        variables, key = self._reader.predictors, self._response.label
        if len(variables) > 2 or any(variable.is_factor for variable in variables):
            return []

        if len(variables) == 1:
            x = self._line(variables[0], margin=0.0)
            posterior = self._posterior(Frame.of({variables[0].label: Numeric(x)}))
            curves = dict(zip(self._names, posterior, strict=True))
            return [self._curves(variables[0], "probability", x, curves, key)]
        first = int(len(self._names) == 2)  # of two classes, the first says nothing more
        labels = [f"P({key} = {name})" for name in self._names[first:]]
        return self._contours(
            lambda at: dict(zip(labels, self._posterior(at)[first:], strict=True)), margin=0.02
        )
