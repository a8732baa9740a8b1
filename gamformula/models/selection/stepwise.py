"""``step``, and the result that it returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gamformula.errors import DataError, DataWarning, FormulaError, Note, collect_warnings, warn
from gamformula.families.several.base import Parameter
from gamformula.formula.syntax.blame import count_rows
from gamformula.formula.training import Learner
from gamformula.models.additive.dispatch import fit_state
from gamformula.models.additive.fit import GAM, gam
from gamformula.models.additive.state import FitState
from gamformula.models.options import check_choice
from gamformula.models.progress import progress_bar
from gamformula.models.selection.notes import reason, warn_once
from gamformula.models.selection.scope import Scope, State, describe, read_scope
from gamformula.models.selection.study import formulas_among, narrow_table
from gamformula.models.threads import on_one_thread
from gamformula.report.tables import Report, Table
from gamformula.terms.plan import plan_for

_MOVES = {"both": (-1, 1), "backward": (-1,), "forward": (1,)}


@dataclass(frozen=True, eq=False, repr=False)
class Stepwise(Report):
    """What ``step`` returns.

    Attributes
    ----------
    fit : GAM
        The model that the search ended at.
    table : DataFrame
        The path, with R's columns: the form that each step went ``From`` and ``To`` (blank if
        absent), the change in ``Df`` and ``Deviance``, what is left of each, and the criterion.
    trials : DataFrame
        Every model that was tried: its ``step``, ``formula`` and criterion, and the ``reason`` if
        it could not be fitted.
    """

    fit: GAM
    table: pd.DataFrame
    trials: pd.DataFrame

    def blocks(self) -> Sequence[str | Table]:
        failed = self.trials[self.trials["reason"] != ""]
        pairs = zip(failed["formula"], failed["reason"], strict=True)
        notes = tuple(f"Not fitted: {formula}. {why}" for formula, why in pairs)
        path = self.table.round({"Df": 2, "Resid. Df": 2})
        return [
            f"Stepwise path by {path.columns[-1]}\n"
            f"Initial model: {self.trials['formula'].iloc[0]}\n"
            f"Final model: {self.fit.formula}\nRows used: {self.fit.nobs}",
            Table(path, notes=notes, digits=6),
        ]


class _Trial(NamedTuple):
    step: int
    formula: str
    value: float
    df_resid: float = math.nan
    deviance: float = math.nan
    reason: str = ""
    notes: Sequence[Note] = ()


class _Search:
    """The models of a scope, each fitted at most once, and all on the same rows."""

    def __init__(
        self, scope: Scope, first: FitState, criterion: str, advance: Callable[[int], None]
    ) -> None:
        self.scope, self.advance = scope, advance
        self.tried: dict[State, _Trial] = {}
        with collect_warnings() as self.notes:
            self.arguments, nobs = _on_common_rows(scope.everything, first)
        self.penalty = 2 if criterion == "aic" else math.log(nobs)

    def value(self, state: State, step: int) -> float:
        """Return the criterion of a model, which is infinite if it cannot be fitted."""
        if state not in self.tried:
            formula = self.scope.formula(state)
            try:
                self.tried[state] = self._fit(formula, step)
            except (DataError, FormulaError) as error:
                if not step:
                    raise
                self.tried[state] = _Trial(step, formula, math.nan, reason=reason(error))
            self.advance(1)
        return math.inf if self.tried[state].reason else self.tried[state].value

    def _fit(self, formula: str, step: int) -> _Trial:
        with collect_warnings() as notes:
            fit = GAM(fit_state(formula, self.arguments))
        if fit.df_resid == 0 and math.isnan(fit.scale):
            raise DataError("The model leaves no residual df, so it has no likelihood to compare.")
        value = fit._model.information_criterion(fit.llf, self.penalty)
        return _Trial(step, formula, value, fit.df_resid, fit.deviance, notes=notes)

    def descend(self, moves: Sequence[int], steps: int) -> list[tuple[str, str, _Trial]]:
        """Move to the best neighbour until none is better, and return each move and its model."""
        state = self.scope.start
        value = self.value(state, 0)
        path = [("", "<start>", self.tried[state])]
        for step in range(1, steps + 1):
            near = list(self.scope.neighbours(state, moves))
            values = [self.value(other, step) for _, other in near]
            # Rounding alone must not move the search between two spellings of one model.
            if not min(values, default=value) < value - 1e-7:
                break
            value = min(values)
            at, other = near[values.index(value)]
            ladder = self.scope.ladders[at]
            path.append(
                (describe(ladder[state[at]]), describe(ladder[other[at]]), self.tried[other])
            )
            state = other
        return path


@on_one_thread
def step(
    fit: GAM,
    scope: Any = None,
    *,
    direction: str = "both",
    criterion: str = "aic",
    steps: int = 1000,
    progress: bool | None = None,
) -> Stepwise:
    """Choose a form for each variable by a stepwise search, as R's step.Gam does.

    Each variable has an ordered ladder of forms. A step tries every move of one rung on one
    ladder, and takes the best if it lowers the criterion. All models use the rows of ``fit`` that
    have every variable of the scope.

    Parameters
    ----------
    fit : GAM
        The first model. Its terms that are on no ladder always stay.
    scope : list or dict, optional
        The ladders; a dict's keys are only names. Each is a formula such as
        ``"~ 1 + x + s(x, 4)"``, a list such as ``["1", "x", "s(x, 4)"]``, or the name of a column,
        for absent, linear, ``s(x, 4)`` and ``s(x, 8)``. ``1`` is absent. By default each term of
        ``fit`` has a ladder: that one if it is linear, or else absent, linear and itself.
    direction : {"both", "forward", "backward"}
        Whether to move both ways on the ladders, only up or only down.
    criterion : {"aic", "bic"}
    steps : int
        The most steps to take.
    progress : bool, optional
        As for ``cross_validate``.

    Returns
    -------
    Stepwise
        With the final ``fit``, the path as ``table``, and all ``trials``.

    Examples
    --------
    >>> import gamformula as gf
    >>> fit = gf.gam("wage ~ age + year", gf.datasets.wages())
    >>> gf.step(fit, ["~ 1 + age + s(age, 4)", "education"], criterion="bic").fit.formula
    'wage ~ year + s(age, 4) + education'
    """
    if not isinstance(fit, GAM):
        raise TypeError(f"step() starts from a result of gam(), not {type(fit).__name__}.")
    criterion = str(criterion).lower()
    check_choice("direction", direction, tuple(_MOVES))
    check_choice("criterion", criterion, ("aic", "bic"))
    if not isinstance(steps, int | np.integer) or steps < 0:
        raise ValueError(f"steps must be a whole number from 0 up, not {steps!r}.")
    training = fit._evidence.state("step()")
    if isinstance(training.model.family, Parameter):
        training.model.family.require_distribution("stepwise search")
    if training.model.family.is_quasi:
        raise DataError(
            f"The {fit.family} family has no likelihood, and so no {criterion.upper()}. "
            "Compare its models with tune() or anova()."
        )
    ladders = read_scope(scope, training)
    with progress_bar(progress, None) as advance:
        search = _Search(ladders, training, criterion, advance)
        path = search.descend(_MOVES[direction], steps)
    with collect_warnings() as notes:
        final = gam(
            path[-1][2].formula, **training.arguments | {"subset": search.arguments["subset"]}
        )
    trials = list(search.tried.values())
    warn_once(search.notes + notes, [(each.formula, each.notes) for each in trials], "models tried")
    name = criterion.upper()
    rows = [(t.step, t.formula, t.value, t.reason) for t in trials]
    tried = pd.DataFrame(rows, columns=["step", "formula", name, "reason"])
    return Stepwise(final, _path_table(path, name), tried)


def _on_common_rows(formula: str, training: FitState) -> tuple[dict[str, Any], int]:
    """Return a fit's arguments for those of its rows that ``formula`` can use, and their number."""
    arguments, before = training.arguments, training.frame
    rows = np.zeros(len(before.full_index), dtype=bool)
    rows[before.kept] = True
    weights = None if arguments["weights"] is None else before.spread(before.weights)
    learner = Learner(formula, arguments["data"], arguments["functions"], arguments["variables"])
    requests = plan_for(learner).requests
    _, frame = learner.read(requests, "either", weights, rows, arguments["missing"])
    if lost := before.size - frame.size:
        warn(
            f"Variables of the scope are missing in {count_rows(lost)} of the fit. All models, "
            f"the final one too, use the other {frame.size:,}.",
            DataWarning,
        )
        rows[:] = False
        rows[frame.kept] = True
    data, subset = (
        narrow_table(learner.source, [formula, *formulas_among(arguments)]),
        None if rows.all() else rows,
    )
    return arguments | {"data": data, "weights": weights, "subset": subset}, frame.size


def _path_table(path: Sequence[tuple[str, str, _Trial]], criterion: str) -> pd.DataFrame:
    before, after, trials = zip(*path, strict=True)
    df, deviance, value = np.array([(t.df_resid, t.deviance, t.value) for t in trials]).T
    changes = {"Df": np.diff(df, prepend=np.nan), "Deviance": np.diff(deviance, prepend=np.nan)}
    totals = {"Resid. Df": df, "Resid. Dev": deviance, criterion: value}
    return pd.DataFrame({"From": before, "To": after} | changes | totals)
