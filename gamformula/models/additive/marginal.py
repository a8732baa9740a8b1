"""Predictions, slopes and comparisons of variables: for each row, or averaged over rows."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gamformula.errors import DataError, each_warning_once
from gamformula.formula.data.columns import Column, Numeric
from gamformula.formula.data.factors import as_factor
from gamformula.formula.expressions.caller import Caller
from gamformula.formula.reader import warn_beyond
from gamformula.formula.rows import read_per_row
from gamformula.inference.distributions import critical_value
from gamformula.inference.effects import Quantity
from gamformula.models.additive import contrasts
from gamformula.models.additive.baseline import Drifts, Horizon, as_times, require_cox
from gamformula.models.additive.contrasts import Question
from gamformula.models.additive.estimates import Estimates, Interval, as_ratios
from gamformula.models.additive.scenarios import Population, Scenario, reads, set_to, shown
from gamformula.models.options import check_choice
from gamformula.models.response import mean_label
from gamformula.models.survival_times import rounded
from gamformula.numerics.arrays import Floats, Ints
from gamformula.report.effects import VALUES, Effects, Meaning
from gamformula.report.tables import P_VALUE

_MOST_SETTINGS = 10_000
_WEIGHTS = "weights must be finite numbers, none negative and not all zero."
_Answers = dict[tuple[Question, int], dict[str, Floats]]
_RESERVED = ("term", "contrast", *VALUES, P_VALUE)


@dataclass(frozen=True)
class Request:
    """The arguments that all effects of variables share. Without ``average``, each row has one.

    If the rows are not at hand, ``summing`` takes the sums over them.
    """

    type: str
    at: Any
    newdata: Any
    level: float
    average: bool = False
    by: Any = None
    weights: Any = None
    times: Any = None
    summing: Callable[["Inquiry", list[Question]], "Totals"] | None = None


def predictions(estimates: Estimates, request: Request) -> Effects:
    """Return the average prediction."""
    study = Inquiry.of(estimates, request, "avg_predictions()")
    return study.table([contrasts.Prediction("", "")], "prediction", None)


def slopes(estimates: Estimates, variables: Any, slope: str, request: Request) -> Effects:
    """Return the derivative of the prediction in each variable."""
    study = Inquiry.of(estimates, request, "avg_" * request.average + "slopes()")
    questions = contrasts.slopes_of(study.population, variables, slope)
    return study.table(questions, "slope" if slope == "dydx" else "elasticity", 0.0)


def comparisons(estimates: Estimates, variables: Any, comparison: str, request: Request) -> Effects:
    """Return the prediction at one value of each variable, against that at another."""
    check_choice("comparison", comparison, tuple(contrasts.MEASURES))
    measure = contrasts.MEASURES[comparison]
    study = Inquiry.of(estimates, request, "avg_" * request.average + "comparisons()")
    questions = contrasts.comparisons_of(study.population, variables, measure)
    return study.table(questions, measure.noun, float(measure.is_ratio))


class Totals(NamedTuple):
    """Weighted sums within the groups of ``by``.

    Attributes
    ----------
    labels
        A raw column for each ``by``, with a value for each group.
    weights, sides
        The sum of the weights, and of each quantity of each question in each setting.
    """

    labels: dict[str, Column]
    weights: Floats
    sides: list[list[Quantity]]


def grouped(columns: dict[str, Column], size: int) -> tuple[Ints, Ints]:
    """Return the group of each row, in the order of the levels, and each group's first row."""
    codes, first = np.zeros(size, dtype=np.intp), np.zeros(1, dtype=np.intp)
    for column in columns.values():
        factor = as_factor(column)
        # Rows whose label is missing are a group of their own, which comes last.
        pairs = codes * (len(factor.levels) + 1) + factor.codes % (len(factor.levels) + 1)
        _, first, codes = np.unique(pairs, return_index=True, return_inverse=True)
    return codes, first


@dataclass(frozen=True, eq=False)
class Inquiry:
    """Some rows, and the settings and groups in which to put questions to them."""

    population: Population
    request: Request

    @classmethod
    def of(cls, estimates: Estimates, request: Request, purpose: str) -> "Inquiry":
        """Check a request, and read its rows."""
        check_choice("type", request.type, ("response", "link"))
        critical_value(request.level, np.inf)
        horizon = None
        if request.times is not None:
            require_cox(estimates, "times=")
            if request.type != "response":
                raise ValueError('times= gives probabilities, so it needs type="response".')
            if not len(times := as_times(request.times)):
                raise ValueError("times has no time in it.")
            horizon = Horizon(Drifts(estimates), times[0])
        return cls(Population.of(estimates, request.newdata, purpose, horizon), request)

    @cached_property
    def settings(self) -> list[dict[str, Column]]:
        """Every combination of the values ``at``."""
        axes = self.population.values_at(self.request.at)
        if np.prod([len(axis) for axis in axes.values()], dtype=float) > _MOST_SETTINGS:
            raise ValueError(
                f"at has more than {_MOST_SETTINGS:,} combinations. Give fewer values."
            )
        return [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]

    @property
    def by(self) -> list[str]:
        """The columns within whose groups to average. A column of ``at`` has one group already."""
        by = self.request.by
        names = [] if by is None else list(by) if pd.api.types.is_list_like(by) else [by]
        return [name for name in dict.fromkeys(map(str, names)) if name not in self.settings[0]]

    def _weights(self) -> Floats:
        frame, given = self.population.frame, self.request.weights
        if given is None:
            return np.ones(frame.size)
        column = read_per_row("weights", given, self.population.source, Caller(None, None))
        values = column.values[frame.kept] if isinstance(column, Numeric) else np.full(1, np.nan)
        if not (np.isfinite(values) & (values >= 0)).all():
            raise DataError(_WEIGHTS)
        return values

    def table(self, questions: list[Question], noun: str, null: float | None) -> Effects:
        """Answer each question in each setting."""
        self._warn_of_extrapolation(questions)
        cases = list(itertools.product(questions, range(len(self.settings))))
        with each_warning_once(by_kind=True):
            tables = []
            for name, population in self._outcomes():
                study = replace(self, population=population)
                if self.request.average:
                    labels, answers = study._averages(questions)
                else:
                    labels, answers = {}, study._by_row(questions)
                rest = null, len(questions), name, labels
                tables += [self._part(q, at, answers[q, at], *rest) for q, at in cases]
        table = pd.concat(tables, ignore_index=self.request.average)
        keys = tuple(str(name) for name in table if name not in (*VALUES, P_VALUE))
        for key in keys:
            if isinstance(tables[0][key].dtype, pd.CategoricalDtype):
                levels = dict.fromkeys(e for part in tables for e in part[key].cat.categories)
                table[key] = pd.Categorical(table[key].astype(object), list(levels))
        model, request = self.population.estimates.model, self.request
        of = (
            mean_label(model.design.reader, model.family)
            if request.type == "response"
            else "the linear predictor"
        )
        of = "the probability of each class" if self._classes else of
        of = of if request.times is None else "survival"
        label = f"{'average ' * request.average}{noun} of {of}"
        label = label[0].upper() + label[1:]
        title = f"{label}, with {100 * request.level:g}% intervals"
        notes = tuple(filter(None, (question.note() for question in questions)))
        return Effects._of(table, Meaning(title, label, keys, null, notes, not request.average))

    @property
    def _classes(self) -> tuple[Any, ...]:
        """The classes that each have a probability in place of one mean."""
        family = self.population.estimates.model.family
        return family.outcomes if self.request.type == "response" else ()

    def _outcomes(self) -> list[tuple[Any, Population]]:
        """Return the rows for each class, or for each time of survival, with its name."""
        rows, horizon = self.population, self.population.horizon
        if horizon is None:
            names = self._classes or [None]
            return [(name, replace(rows, outcome=at)) for at, name in enumerate(names)]
        times = as_times(self.request.times)
        horizons = (replace(horizon, time=each) for each in rounded(times))
        return [(t, replace(rows, horizon=own)) for t, own in zip(times, horizons, strict=True)]

    def _sides(
        self, questions: list[Question]
    ) -> Iterator[tuple[slice, tuple[Question, int], list[Quantity]]]:
        """Yield the quantities of each block of rows, for each question in each setting."""
        for block, rows in self.population.blocks():
            for position, setting in enumerate(self.settings):
                scenario = _set(rows, setting)
                for question in questions:
                    yield block, (question, position), question.sides(scenario, self.request.type)

    def totals(self, questions: list[Question]) -> tuple[Totals, Ints]:
        """Return the sums over the rows, and the place in the table of a row of each group."""
        source, kept, weights = self.population.source, self.population.frame.kept, self._weights()
        columns = {name: source.column(name).take(kept) for name in self.by}
        codes, first = grouped(columns, len(kept))
        totals: dict[tuple[Question, int], list[Quantity]] = {}
        for block, case, sides in self._sides(questions):
            sums = [(side * weights[block]).sums(codes[block], len(first)) for side in sides]
            if case in totals:
                sums = [(a + b).collected() for a, b in zip(totals[case], sums, strict=True)]
            totals[case] = sums
        labels = {name: column.take(first) for name, column in columns.items()}
        return Totals(
            labels, np.bincount(codes, weights).astype(float), list(totals.values())
        ), kept[first]

    def _averages(self, questions: list[Question]) -> tuple[dict[str, Any], _Answers]:
        summing = self.request.summing
        totals = summing(self, questions) if summing else self.totals(questions)[0]
        if not totals.weights.any():
            raise DataError(_WEIGHTS)
        shares = 1 / np.where(totals.weights > 0, totals.weights, np.nan)
        cases = [(question, at) for at in range(len(self.settings)) for question in questions]
        answers = {
            case: self._limits(case[0], [side * shares for side in sides])
            for case, sides in zip(cases, totals.sides, strict=True)
        }
        return {name: shown(column) for name, column in totals.labels.items()}, answers

    def _by_row(self, questions: list[Question]) -> _Answers:
        found: dict[tuple[Question, int], list[dict[str, Floats]]] = {}
        for _, case, sides in self._sides(questions):
            found.setdefault(case, []).append(self._limits(case[0], sides))
        return {
            case: {name: np.concatenate([each[name] for each in blocks]) for name in blocks[0]}
            for case, blocks in found.items()
        }

    def _limits(self, question: Question, sides: list[Quantity]) -> dict[str, Floats]:
        interval = Interval(level=self.request.level)
        estimates = self.population.estimates
        answer, horizon = question.answer(sides), self.population.horizon
        answer, besides = horizon.resolved(answer) if horizon else (answer, np.zeros(1))
        return estimates.limits(answer, interval, tested=bool(question.name), besides=besides)

    def _part(
        self,
        question: Question,
        position: int,
        values: dict[str, Floats],
        null: float | None,
        questions: int,
        outcome: Any,
        own: dict[str, Any],
    ) -> pd.DataFrame:
        """Return the lines of one question in one setting. Averages have their ``own`` labels."""
        population, frame = self.population, self.population.frame
        if null == 1:
            values = as_ratios(values)
        elif null is None and self.request.type == "response":
            is_share = self._classes or self.request.times is not None
            low, high = (0, 1) if is_share else population.estimates.model.family.limits
            values |= {name: values[name].clip(low, high) for name in ("lower", "upper")}
        index: Any = None
        if not self.request.average:
            index, rows = frame.index, frame.kept
            if not population.is_training:
                values = {name: frame.spread(column) for name, column in values.items()}
                index, rows = frame.full_index, np.arange(len(frame.full_index))
            lone = [question.name] * (questions == 1 and question.name not in self.settings[0])
            own = {name: shown(population.source.column(name).take(rows)) for name in lone}
        everywhere = np.zeros(len(values["fit"]), dtype=np.intp)
        at = {name: shown(each.take(everywhere)) for name, each in self.settings[position].items()}
        keys = {name + "_" * (name in _RESERVED): column for name, column in (at | own).items()}
        asked = {"term": question.name, "contrast": question.label} if question.name else {}
        if self._classes:
            keys["class_" if "class" in keys else "class"] = pd.Categorical([outcome]).take(
                everywhere
            )
        if self.request.times is not None:
            keys["time_" if "time" in keys else "time"] = np.full(len(everywhere), outcome)
        return pd.DataFrame(asked | keys | values, index)

    def _warn_of_extrapolation(self, questions: list[Question]) -> None:
        """Warn once if a value that was asked for lies beyond the training data."""
        settings = self.settings + [{q.name: value} for q in questions for value in q.settings]
        row = self.population.scenario(slice(0, 1))
        with each_warning_once(by_kind=True):
            for setting in filter(None, settings):
                changed = _set(row, setting)
                pairs = zip(self.population.formulas, (changed, *changed.others), strict=True)
                for reader, own in pairs:
                    made = [v for v in reader.variables if reads(v) <= setting.keys()]
                    warn_beyond([v for v in made if v.label in reader.bounded], own.frame)


def _set(rows: Scenario, setting: dict[str, Column]) -> Scenario:
    return rows.changed({name: set_to(value) for name, value in setting.items()})
