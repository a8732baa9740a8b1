"""``tune``, and the result that it returns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamformula.errors import collect_warnings
from gamformula.models.additive.fit import GAM, described, gam
from gamformula.models.additive.several.reading import other_formulas
from gamformula.models.options import check_choice
from gamformula.models.selection.grid import combinations, fill_in, read_grid
from gamformula.models.selection.notes import reason
from gamformula.models.selection.study import Score, Study, gam_arguments, no_candidate
from gamformula.models.selection.validation import describe_setting
from gamformula.models.threads import on_one_thread
from gamformula.numerics.arrays import Floats
from gamformula.report.formats import format_value
from gamformula.report.panels import Curves, Levels, Line, Panel
from gamformula.report.plots import Where, draw
from gamformula.report.tables import Report, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = ("edf", "error", "se", "reason")
_RULES = {"min": "least error", "one_se": "simplest within one standard error"}
_MOST_LINES = 10
_YLABEL = "Cross-validated error"


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Report):
    """What ``tune`` returns.

    Attributes
    ----------
    formula : str
        As typed, with the names of the parameters.
    rule : str
        Which of ``minimum`` and ``one_se`` is ``best``.
    fit : GAM
        The best candidate, fitted to all the rows.
    """

    formula: str
    rule: str
    fit: GAM
    _setting: str
    _grid: dict[str, list[Any]]
    _measures: Floats
    _reasons: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """One row for each candidate: its parameters, ``edf``, ``error``, ``se`` and ``reason``.

        ``edf`` counts the intercept, and is the mean over the folds. A candidate that could not
        be fitted has NaN there, and a ``reason`` that is not empty.
        """
        choices = combinations(self._grid)
        columns: dict[str, Any] = {name: [each[name] for each in choices] for name in self._grid}
        measures = zip(_MEASURES, (*self._measures.T, self._reasons), strict=True)
        return pd.DataFrame(columns | dict(measures))

    @property
    def best(self) -> dict[str, Any]:
        """The values of the parameters that ``rule`` chose."""
        return self._choice(self.rule)

    @property
    def minimum(self) -> dict[str, Any]:
        """The values with the least error."""
        return self._choice("min")

    @property
    def one_se(self) -> dict[str, Any]:
        """The values with the fewest df among those within one ``se`` of the least error."""
        return self._choice("one_se")

    def _choice(self, rule: str) -> dict[str, Any]:
        return combinations(self._grid)[_choose(self._measures, rule)]

    def blocks(self) -> Sequence[str | Table]:
        table, choices = (
            self.table.drop(columns="reason").round({"edf": 2}),
            combinations(self._grid),
        )
        chosen = {rule: _choose(self._measures, rule) for rule in _RULES}
        table[""] = [
            "not fitted" if why else ", ".join(rule for rule in chosen if chosen[rule] == at)
            for at, why in enumerate(self._reasons)
        ]
        notes = [
            f"{_describe(c)}: {why}" for c, why in zip(choices, self._reasons, strict=True) if why
        ]
        return [
            f"Tuning of {self.formula}\n{self._setting}",
            Table(table, notes=tuple(notes), shared=("error", "se"), index=False),
            f"Chosen ({_RULES[self.rule]}): {described(self.fit)}",
        ]

    def plot(self, ax: Where = None) -> Figure:
        """Draw the error, plus and minus ``se``, with the choice ringed.

        The parameter with the most values is along the axis, and the others make a line each.
        The horizontal line is one standard error above the least error.

        Examples
        --------
        >>> import gamformula as gf
        >>> tuned = gf.tune("wage ~ poly(age, d)", gf.datasets.wages(300), {"d": [1, 2, 3]})
        >>> tuned.plot().axes[0].get_xlabel()
        'd'
        """
        return draw(self._panel(), ax)

    def _panel(self) -> Panel:
        names, (_, error, se) = list(self._grid), self._measures.T
        along = max(names, key=lambda name: len(self._grid[name]))
        values, shape = self._grid[along], [len(self._grid[name]) for name in names]
        # One row of candidates for each combination of the other parameters.
        rows = np.moveaxis(np.arange(len(error)).reshape(shape), names.index(along), -1)
        rows = rows.reshape(-1, len(values))
        others = combinations({name: self._grid[name] for name in names if name != along})
        labels, best = [_describe(each) for each in others], _choose(self._measures, self.rule)
        if len(rows) > _MOST_LINES:
            least = np.where((rows == best).any(axis=1), -1, np.fmin.reduce(error[rows], axis=1))
            shown = np.sort(np.argsort(least)[:_MOST_LINES])
            rows, labels = rows[shown], [labels[at] for at in shown]
        title = f"The best {len(rows)} of {len(others)} lines" * (len(rows) < len(others))
        limit, position = _limit(self._measures), int(np.argwhere(rows == best)[0, 1])
        series = np.stack((error, error - se, error + se))[:, rows]
        if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
            y, lower, upper = series if len(rows) > 1 else series[:, 0]
            groups, choice = (tuple(labels), None) if len(rows) > 1 else ((), position)
            ticks = tuple(map(str, values))
            return Levels(
                along, _YLABEL, ticks, y, lower, upper, groups, (limit,), choice, title=title
            )
        order = np.argsort(values)
        lines = tuple(
            Line(np.sort(values), y[order], lower[order], upper[order], label, "points")
            for y, lower, upper, label in zip(*series, labels, strict=True)
        )
        ring = values[position], float(error[best])
        return Curves(along, _YLABEL, lines, horizontal=(limit,), choice=ring, title=title)


def _describe(choice: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={format_value(value) or value}" for name, value in choice.items())


def _limit(measures: Floats) -> float:
    """Return the least error plus its standard error."""
    _, error, se = measures[np.nanargmin(measures[:, 1])]
    return float(error + se)


def _choose(measures: Floats, rule: str) -> int:
    """Return the position of the candidate that a rule chooses."""
    edf, error, _ = measures.T
    # Candidates that are the same model differ by rounding, and the first of them is taken.
    limit = _limit(measures) if rule == "one_se" else np.nanmin(error)
    near = np.flatnonzero(error <= limit + 1e-9 * abs(limit))
    simplest = near[edf[near] < edf[near].min() + 0.01]
    least = error[simplest].min()
    return int(simplest[np.argmax(error[simplest] <= least + 1e-9 * abs(least))])


@on_one_thread
def tune(
    formula: str,
    data: Any,
    grid: Mapping[str, Iterable[Any]],
    family: str = "gaussian",
    *,
    folds: int | str = 10,
    groups: Any = None,
    rule: str = "min",
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Tuning:
    """Choose degrees, df, spans, knots or whole terms by cross-validation, and fit the choice.

    All candidates are scored on the same rows and folds. One that cannot be fitted stays in the
    table with its reason.

    Parameters
    ----------
    formula : str
        With a name in place of each value to choose, as in ``"y ~ poly(x, d) + lo(z, span=w)"``.
    data, family
        As for ``gam``.
    grid : dict
        The values to try for each name; every combination is a candidate. A name that is a whole
        term takes terms as text, such as ``["x", "s(x)"]``.
    folds, groups, seed, executor, progress
        As for ``cross_validate``.
    rule : {"min", "one_se"}
        Choose the least error, or the fewest df within one standard error of it.
    **options
        The other arguments of ``gam``. The grid's names may be in ``dispersion`` and
        ``zero_inflation`` too.

    Returns
    -------
    Tuning
        With ``table``, ``best``, ``minimum``, ``one_se``, ``fit`` and ``plot()``.

    Examples
    --------
    >>> import gamformula as gf
    >>> wages = gf.datasets.wages()
    >>> tuned = gf.tune("wage ~ poly(age, d)", wages, {"d": range(1, 5)})
    >>> tuned.best, tuned.fit.formula
    ({'d': 2}, 'wage ~ poly(age, 2)')
    """
    check_choice("rule", rule, tuple(_RULES))
    arguments = gam_arguments(data, family, options)
    others = {name: arguments[name] for name in other_formulas(formula, arguments)}
    values = read_grid(formula, grid, others.values())
    if clashes := [name for name in values if name in _MEASURES]:
        raise ValueError(f"{clashes[0]} is a column of the table of results. Use another name.")
    formulas = [fill_in(formula, choice) for choice in combinations(values)]
    changes = [
        {k: fill_in(text, each) for k, text in others.items()} for each in combinations(values)
    ]
    study = Study(formulas, arguments, changes)
    dealt = study.deal(folds, groups, seed)
    measures, refusals = np.full((len(formulas), 3), np.nan), {}
    for at, score in enumerate(study.scores(dealt, executor, progress)):
        if isinstance(score, Score):
            measures[at] = score.dfs.mean(), *dealt.mean_and_se(score.deviances)
        else:
            refusals[at] = score
    if len(refusals) == len(formulas):
        raise no_candidate(formulas, refusals[0])
    arguments = study.arguments | ({} if study.same_rows else {"subset": study.rows})
    with collect_warnings() as notes:
        best = _choose(measures, rule)
        arguments.update(changes[best])
        fit = gam(formulas[best], **arguments)
    study.notes += notes
    study.warn()
    reasons = tuple(reason(refusals[at]) if at in refusals else "" for at in range(len(formulas)))
    return Tuning(formula, rule, fit, describe_setting(study, dealt), values, measures, reasons)
