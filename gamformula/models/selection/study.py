"""Cross-validate any number of formulas on the same rows and the same folds."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError, Note, collect_warnings
from gamformula.families.registry import get_family
from gamformula.families.several.extended import DISPERSION, INFLATION, MEAN, Extended
from gamformula.families.several.multinomial import Multinomial
from gamformula.formula.data.columns import Factor
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.caller import Caller
from gamformula.formula.rows import read_per_row
from gamformula.formula.syntax.blame import count_rows
from gamformula.formula.syntax.dependence import read_dependence
from gamformula.formula.syntax.parser import parse
from gamformula.models.additive.dependence import clusterings, times
from gamformula.models.additive.fit import gam
from gamformula.models.additive.several.reading import other_formulas
from gamformula.models.additive.state import FitState
from gamformula.models.progress import progress_bar, run
from gamformula.models.response import family_of, read_likelihood
from gamformula.models.selection.candidate import Candidate, FoldScore, Refusal
from gamformula.models.selection.folds import Folds, deal, in_blocks
from gamformula.models.selection.notes import warn_once
from gamformula.models.selection.shortcut import has_fixed_span, needs_refit
from gamformula.numerics.arrays import Floats, Ints
from gamformula.terms.design import DESIGN_OPTIONS, Design, learn_design

MAX_REFITS = 20_000
# The table is sent with each task, so the folds of one formula go in at most this many.
_MOST_TASKS = 50
_GAM = inspect.signature(gam)


def gam_arguments(data: Any, family: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return all arguments of ``gam`` but the formula, by name, with their defaults."""
    bound = _GAM.bind("", data, family, **options)
    bound.apply_defaults()
    return {name: value for name, value in bound.arguments.items() if name != "formula"}


def formulas_among(arguments: Mapping[str, Any]) -> list[str]:
    """Return the arguments of ``gam`` that read columns as its formula does."""
    return [text for name in ("errors", DISPERSION, INFLATION) if (text := arguments[name])]


def narrow_table(source: Source, formulas: Sequence[str]) -> pd.DataFrame:
    """Return the columns that formulas without a dot read, with text already coded.

    Refitting then neither copies the other columns nor sorts the text again.
    """
    nodes = (node for formula in formulas for node in parse(formula).walk())
    names = {node.value: None for node in nodes if node.kind == "name"}
    columns: dict[str, Any] = {}
    for name in filter(source.names.__contains__, names):
        values = source.table[source.names[name]]
        columns[name] = values.array
        if values.dtype.kind == "O" and isinstance(factor := source.column(name), Factor):
            columns[name] = pd.Categorical.from_codes(
                factor.codes, pd.Index(factor.levels), factor.ordered
            )
    table = pd.DataFrame(columns, source.index)
    # pandas finds a column sooner among objects than among its own strings.
    table.columns = pd.Index(list(columns), dtype=object)
    return table


@dataclass(frozen=True, eq=False)
class Score:
    """How one formula predicted.

    Attributes
    ----------
    mean
        The prediction of each row, from the fit without its fold.
    deviances, dfs
        The total of each fold, and the df of the fit without it.
    refits
        The folds that are not filled in from hat values.
    """

    mean: Floats
    deviances: Floats
    dfs: Floats
    refits: Ints


class Study:
    """Formulas, the rows that all of them can use, and the folds of those rows.

    Attributes
    ----------
    frame
        The rows, as the first usable formula reads them.
    same_rows
        Whether each formula would use these rows if it were alone.
    notes
        The warnings about all the rows, as opposed to those about a fold.
    """

    frame: Frame
    _y: Floats

    def __init__(
        self,
        formulas: Sequence[str],
        arguments: dict[str, Any],
        changes: Sequence[dict[str, str]] = (),
    ) -> None:
        """Read the formulas. Each may have its own ``changes`` to those of further predictors."""
        self._changes = changes or [{}] * len(formulas)
        self.source = Source(arguments["data"])
        self.arguments: dict[str, Any] = arguments | {"data": self.source.table}
        self.family = get_family(arguments["family"], arguments["link"])
        self.notes: list[Note] = []
        self._constants: dict[str, Any] = {}
        self._trials: list[tuple[str, Sequence[Note]]] = []
        self._users = np.zeros(self.source.size, dtype=np.intp)
        self._designs = list(map(self._learn, formulas, self._changes))
        usable = sum(isinstance(design, Design) for design in self._designs)
        if not usable:
            raise no_candidate(formulas, self._designs[0])
        self.rows = self._users == usable
        self.same_rows = not self._users[~self.rows].any()
        if not self.same_rows:
            shared = self.rows[self.frame.kept]
            dropped, self._y = self.frame.dropped, self._y[shared]
            self.frame = self.frame.take(shared)
            self.frame.dropped.update(dropped)
            self.frame.dropped["missing"] = dropped.get("missing", 0) + int((~shared).sum())

    def _learn(self, formula: str, changes: dict[str, str]) -> Design | Refusal:
        reading = {name: self.arguments[name] for name in DESIGN_OPTIONS}
        try:
            with collect_warnings() as notes:
                others = other_formulas(formula, self.arguments | changes)
                beside = [formula, *others.values()]
                design, frame = learn_design(formula, self.source.table, **reading, beside=beside)
                for each in beside[1:]:
                    own = learn_design(each, self.source.table, **reading, beside=beside)[0]
                    self._constants |= own.reader.constants
                family = family_of(formula, self.arguments["family"], self.arguments["link"])
                response = read_likelihood(design.reader, frame, family)
        except (DataError, FormulaError) as error:
            return error
        if not self._users.any():
            self.frame, self._y, self.family = frame, response.y, family
            self.family = Extended.of(family, [MEAN, *others]) if others else family
        self._users[frame.kept] += 1
        self.notes += notes
        return design

    def deal(self, folds: int | str, groups: Any, seed: int) -> Folds:
        """Deal the rows into folds. Clusters and series stay whole; a lone series is in blocks."""
        errors = read_dependence(self.arguments["errors"])
        if groups is None and errors and errors.groups:
            return deal(folds, self._y, clusterings(errors, self.frame)[0], seed)
        if groups is None and errors and errors.kind != "robust":
            return in_blocks(folds, times(errors, self.frame).values)
        own = None if groups is None else self._groups(groups)
        return deal(folds, self._y, own, seed, isinstance(self.family, Multinomial))

    def _groups(self, groups: Any) -> Ints:
        caller = Caller(self.arguments["variables"], self.arguments["functions"])
        column = read_per_row("groups", groups, self.source, caller).take(self.frame.kept)
        if count := np.count_nonzero(column.missing()):
            raise DataError(
                f"groups is missing in {count_rows(int(count))}. Fill it in, or leave those rows "
                "out with subset=."
            )
        values = column.codes if isinstance(column, Factor) else column.values
        return np.asarray(np.unique(values, return_inverse=True)[1])

    def scores(
        self, folds: Folds, executor: Executor | None, progress: bool | None
    ) -> Iterator[Score | Refusal]:
        """Yield the score of each formula in turn, or why it has none."""
        plans = [
            self._plan(design, changes, folds) if isinstance(design, Design) else design
            for design, changes in zip(self._designs, self._changes, strict=True)
        ]
        ready = [plan for plan in plans if isinstance(plan, _Plan)]
        tasks = [task for plan in ready for task in plan.tasks(folds, self.frame.kept)]
        total = sum(len(plan.refits) for plan in ready)
        with progress_bar(progress, total) as advance, closing(run(tasks, executor)) as results:
            for plan in plans:
                if isinstance(plan, _Plan):
                    yield self._gather(plan, folds, results, advance)
                else:
                    yield plan

    @cached_property
    def _refitting(self) -> dict[str, Any]:
        """The arguments that all candidates share."""
        formulas = [each.reader.expanded for each in self._designs if isinstance(each, Design)]
        formulas += [
            text for each in self._changes for text in formulas_among(self.arguments | each)
        ]
        weights = self.arguments["weights"]
        return self.arguments | {
            "data": narrow_table(self.source, formulas),
            "subset": self.rows,
            "weights": None if weights is None else self.frame.spread(self.frame.weights),
        }

    def _plan(self, design: Design, changes: dict[str, str], folds: Folds) -> "_Plan | Refusal":
        reader, count = design.reader, len(folds.sizes)
        candidate = Candidate(
            design, self._refitting | changes | {"variables": self._constants | reader.constants}
        )
        is_linear = (
            folds.are_single_rows and self.family.is_least_squares and not self.arguments["errors"]
        )
        if is_linear and has_fixed_span(design, self.source.names):
            try:
                with collect_warnings() as notes:
                    state = candidate.fit(self.rows)
            except DataError as error:
                return error
            self._trials.append((reader.formula, notes))
            shortcut = _from_hat_values(state, folds)
            return _Plan(candidate, shortcut.refits, shortcut)
        if count > MAX_REFITS:
            raise DataError(
                f"{reader.formula} would be refitted {count:,} times; the limit is "
                f"{MAX_REFITS:,}. Pass fewer folds, such as folds=10."
            )
        return _Plan(candidate, np.arange(count), None)

    def _gather(
        self,
        plan: "_Plan",
        folds: Folds,
        results: Iterator[list[FoldScore] | Refusal],
        advance: Callable[[int], None],
    ) -> Score | Refusal:
        count, refusals = len(folds.sizes), []
        score = plan.shortcut or Score(
            np.empty(self.frame.size), np.empty(count), np.empty(count), plan.refits
        )
        for batch, result in zip(plan.batches, results, strict=False):
            advance(len(batch))
            if not isinstance(result, list):
                refusals.append(result)
                continue
            for fold, each in zip(batch, result, strict=True):
                score.mean[folds.members(fold)] = each.mean
                score.deviances[fold], score.dfs[fold] = each.deviance, each.df
                self._trials.append((plan.candidate.design.reader.formula, each.notes))
        return refusals[0] if refusals else score

    def warn(self) -> None:
        """Give the warnings of all the fits so far, each kind once."""
        warn_once(self.notes, self._trials, "fits for cross-validation")


@dataclass(frozen=True, eq=False)
class _Plan:
    """The folds to refit a candidate for, and what its hat values say of the others."""

    candidate: Candidate
    refits: Ints
    shortcut: Score | None

    @property
    def batches(self) -> list[Ints]:
        size = 1 + (max(len(self.refits), 1) - 1) // _MOST_TASKS
        return [self.refits[start : start + size] for start in range(0, len(self.refits), size)]

    def tasks(self, folds: Folds, kept: Ints) -> list[Callable[[], list[FoldScore] | Refusal]]:
        return [
            partial(self.candidate.score, [kept[folds.members(fold)] for fold in batch])
            for batch in self.batches
        ]


def _from_hat_values(state: FitState, folds: Folds) -> Score:
    """Score each row by e / (1 - h), and list those for which that is not exact."""
    refit, problem = needs_refit(state), state.problem
    residuals = state.residuals("response") / np.where(refit, 1, 1 - state.hat_values)
    deviances = np.bincount(folds.labels, problem.likelihood.weights * residuals**2).astype(float)
    dfs = np.full(len(refit), float(problem.parametric.rank))
    return Score(problem.likelihood.y - residuals, deviances, dfs, folds.labels[refit])


def no_candidate(formulas: Sequence[str], first: object) -> Exception:
    """Return the error for when no formula can be scored, given the refusal of the first."""
    assert isinstance(first, DataError | FormulaError)
    if len(formulas) == 1:
        return first
    return type(first)(f"No candidate can be fitted. The first is {formulas[0]}. {first}")
