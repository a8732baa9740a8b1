"""The first pass: count the rows, sketch each variable, and keep a few rows to learn terms from.

The rows that are kept are a sample, some of each level, and those at the ends of each variable.
Learning from them therefore finds every level and every range of the whole table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gamformula.formula.data.columns import Column, Factor, Numeric
from gamformula.formula.expressions.evaluate import Scope
from gamformula.formula.expressions.functions import FACTOR_MAKERS
from gamformula.formula.expressions.variable import learn_variable
from gamformula.formula.rows import no_rows
from gamformula.formula.syntax.dependence import read_dependence
from gamformula.formula.syntax.parser import Node, parse, quote_name
from gamformula.formula.training import Learner, Request
from gamformula.models.additive.partitioned.opening import calls, statistics
from gamformula.models.additive.partitioned.partitions import Partitions
from gamformula.models.additive.partitioned.reading import Rule, added
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.sketch import Sketch, hashes, least, scrambled
from gamformula.terms.plan import Plan

Keys: TypeAlias = NDArray[np.uint64]
Sketches: TypeAlias = dict[tuple[str, str, str], Sketch]

SAMPLE_ROWS = 50_000
# The sample has this many rows of each level of a factor, or fewer if it has very many levels.
_PER_LEVEL = 100
# The room in the sketch of a variable, of its rows in one level, and of one whose very values
# count: the argument of a statistic, or the one predictor of a local regression.
_ROOM, _LEVEL_ROOM, _FINE_ROOM = 8_192, 2_048, 131_072


@dataclass(frozen=True, eq=False)
class Survey:
    """What a pass found.

    Attributes
    ----------
    table, keys, weights
        The rows that are kept, in the order of their hashes.
    is_drawn
        Marks the sample among them.
    levels
        The most levels that any grouping or clustering has.
    """

    count: int
    dropped: dict[str, int]
    sketches: Sketches
    table: pd.DataFrame | None = None
    keys: Any = None
    weights: Any = None
    is_drawn: Any = None
    levels: int = 0


def survey(
    partitions: Partitions, rule: Rule, learner: Learner, plan: Plan, has_classes: bool
) -> Survey:
    """Survey a table. Each depth of statistics such as scale(x) takes a pass before that."""
    errors = read_dependence(rule.errors)
    left, _, _, offsets, clusters = learner.others("factor" if has_classes else "either", errors)
    formula, known = [parse(rule.formula), *learner.formula.parts], Sketches()
    waiting = [node for node in statistics(formula, learner) if node not in plan.kinds]
    while waiting:
        labels = {node.label for node in waiting}
        ready = [n for n in waiting if not any(each.label in labels for each in n.args[0].walk())]
        found = partitions.reduce(partial(_tally, rule, known, [n.args[0] for n in ready]), added)
        known, waiting = known | found, [node for node in waiting if node not in ready]
    requests = [_unwrapped(each, learner) for each in (*left, *offsets, *plan.requests)]
    names = {e.value for node, _ in plan.requests for e in node.walk() if e.kind == "name"}
    raw = [parse(quote_name(name)) for name in sorted(names & learner.source.names.keys())]
    rooms = {(node.label, ""): _ROOM for node in (*raw, *(node for node, _ in plan.requests))}
    for node, each in plan.arguments.items():
        if node.is_call("lo") and len(each.data) == 1:
            rooms[each.data[0].label, ""] = _FINE_ROOM
        rooms |= {(x.label, each.by.label): _LEVEL_ROOM for x in each.data if each.by}
    surveyor = _Surveyor(rule, requests, clusters, raw, rooms, known, SAMPLE_ROWS)
    result = partitions.reduce(surveyor.survey, surveyor.merge)
    if not result.count:
        raise no_rows(result.dropped)
    causes = sorted(result.dropped, key=("subset", "missing", "zero weight").index)
    dropped = {cause: result.dropped[cause] for cause in causes}
    return replace(result, dropped=dropped, sketches=result.sketches | known)


def _unwrapped(request: Request, learner: Learner) -> tuple[str, Request]:
    """Strip calls such as relevel() from a variable, since a partition may lack their levels."""
    node, role = request
    while node in calls([node], FACTOR_MAKERS, learner) and node.args[0].kind != "keyword":
        node, role = node.args[0], "group" if role == "group" else "factor"
    return request[0].label, (node, role)


def _scope(learner: Learner, known: Sketches) -> Scope:
    learner.caller.marginals = {label: sketch for (label, _, _), sketch in known.items()}
    return Scope(learner.source, learner.rows, learner.caller)


def _tally(
    rule: Rule, known: Sketches, nodes: list[Node], part: pd.DataFrame, number: int
) -> Sketches:
    """Sketch the arguments of some statistics."""
    if not len(part) or not (chosen := rule.select(part))[1].size:
        return {}
    sketches = {}
    for node in nodes:
        with node.blame(rule.formula):
            column = learn_variable(node, "numeric", _scope(chosen[0], known))[1]
        assert isinstance(column, Numeric)
        sketches[node.label, "", ""] = Sketch.of(column.values, _FINE_ROOM)
    return sketches


@dataclass(frozen=True, eq=False)
class _Surveyor:
    """The survey of one partition, and the merging of several.

    Attributes
    ----------
    requests
        The label of each variable, with the expression to evaluate for it.
    raw
        The columns that the predictors read.
    rooms
        The size of each sketch, by the labels of its variable and of any ``by``.
    known
        The sketches from which statistics are taken.
    """

    rule: Rule
    requests: list[tuple[str, Request]]
    clusters: list[Request]
    raw: list[Node]
    rooms: dict[tuple[str, str], int]
    known: Sketches
    sample_rows: int

    def survey(self, part: pd.DataFrame, number: int) -> Survey:
        if not len(part):
            return Survey(0, {}, {})
        learner, selection = self.rule.select(part)
        if not selection.size:
            return Survey(0, selection.dropped, {})
        columns, clusters = self._columns(learner)
        weights = selection.kept_weights(True)
        keys = _row_keys([*columns.values(), *clusters, Numeric(weights)], number)
        raw = {node.label: _scope(learner, self.known).evaluate(node) for node in self.raw}
        sketches = dict(self._sketches(raw | columns))
        table = part if learner.rows is None else part.iloc[learner.rows]
        found = Survey(selection.size, selection.dropped, sketches, table, keys, weights)
        return self._thinned(found, columns, clusters)

    def merge(self, surveys: Sequence[Survey]) -> Survey:
        count, dropped, sketches = added([(s.count, s.dropped, s.sketches) for s in surveys])
        if not (filled := [each for each in surveys if each.count]):
            return Survey(0, dropped, {})
        table = stacked([each.table for each in filled if each.table is not None])
        keys = np.concatenate([each.keys for each in filled])
        weights = np.concatenate([each.weights for each in filled])
        learner = self.rule.select(table)[0]
        found = Survey(count, dropped, sketches, table, keys, weights)
        return self._thinned(found, *self._columns(learner))

    def _columns(self, learner: Learner) -> tuple[dict[str, Column], list[Column]]:
        def evaluated(request: Request, text: str) -> Column:
            with request[0].blame(text):
                return learn_variable(*request, _scope(learner, self.known))[1]

        columns = {label: evaluated(each, self.rule.formula) for label, each in self.requests}
        return columns, [evaluated(each, self.rule.errors or "") for each in self.clusters]

    def _sketches(self, columns: dict[str, Any]) -> Iterator[tuple[tuple[str, str, str], Sketch]]:
        for (label, by), room in self.rooms.items():
            if isinstance(x := columns[label], Numeric):
                for level, values in _by_level(x.values, columns.get(by)):
                    yield (label, by, level), Sketch.of(values, room)

    def _thinned(self, found: Survey, columns: dict[str, Any], clusters: list[Any]) -> Survey:
        """Keep only the rows that could be kept from the whole table."""
        keys, roles = found.keys, {label: role for label, (_, role) in self.requests}
        groupings = [column for label, column in columns.items() if roles[label] == "group"]
        others = [column for label, column in columns.items() if roles[label] != "group"]
        kept, drawn = rows_to_keep(keys, self.sample_rows, others, groupings, clusters)
        rows = np.flatnonzero(kept)
        rows = rows[keys[rows].argsort(kind="stable")]
        assert found.table is not None
        return replace(
            found,
            table=found.table.iloc[rows],
            keys=keys[rows],
            weights=found.weights[rows],
            is_drawn=drawn[rows],
            levels=max((len(each.levels) for each in groupings + clusters), default=0),
        )


def rows_to_keep(
    keys: Keys, size: int, columns: list[Column], groupings: list[Factor], clusters: list[Factor]
) -> tuple[Bools, Bools]:
    """Mark the rows to keep, and those among them that make a sample of about this ``size``."""
    sample = np.zeros(len(keys), dtype=bool)
    sample[least(keys, size)] = True
    drawn, kept = sample.copy(), sample.copy()
    for column in columns:
        if isinstance(column, Numeric):
            for ties in (np.flatnonzero(column.values == end) for end in column.extent):
                kept[ties[keys[ties].argmin()]] = True
        else:
            count = np.clip(size // len(column.levels), 1, _PER_LEVEL)
            drawn[_firsts(column.codes, keys, int(count), sample)] = True
    for factor in groupings + clusters:
        kept[_firsts(factor.codes, keys, 1, sample)] = True
    for factor, cluster in ((a, _column_keys(b)) for a in groupings for b in clusters):
        # A level that reaches into two clusters must be seen to do so.
        for side in (cluster, ~cluster):
            kept[_firsts(factor.codes, side, 1, np.zeros_like(sample))] = True
    return kept | drawn, drawn


def _by_level(x: Floats, by: Column | None) -> Iterator[tuple[str, Floats]]:
    if isinstance(by, Factor):
        ends = np.bincount(by.codes).cumsum()[:-1]
        yield from zip(by.names, np.split(x[by.codes.argsort(kind="stable")], ends), strict=True)
    elif by is None or by.values.any():
        yield "", x if by is None else x[by.values != 0]


def _column_keys(column: Column) -> Keys:
    if isinstance(column, Numeric):
        return hashes(column.values)
    return np.asarray(pd.util.hash_array(np.array(column.names, dtype=object))[column.codes])


def _row_keys(columns: list[Column], number: int) -> Keys:
    """Hash each row's values, so that the sample does not depend on where the row is.

    Rows that are alike would all be drawn together, so the place of each enters its hash too.
    """
    keys = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        keys *= np.uint64(3)
        keys += _column_keys(column)
    if not np.diff(np.sort(keys)).all():
        again = np.flatnonzero(pd.Index(keys).duplicated(keep=False))
        keys[again] += scrambled(again.astype(np.uint64) + np.uint64(number << 40))
    return scrambled(keys)


def _firsts(codes: Ints, keys: Keys, count: int, sample: Bools) -> Ints:
    """Return the ``count`` rows with the least keys in each level that has fewer in ``sample``."""
    is_short = np.bincount(codes[sample], minlength=codes.max() + 1) < count
    rows = np.flatnonzero(is_short[codes])
    rows = rows[keys[rows].argsort()]
    return rows[pd.Series(rows).groupby(codes[rows], sort=False).cumcount().to_numpy() < count]


def stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Join tables. Categories that differ between them are sorted, whichever table came first."""
    table = pd.concat(tables)
    coded = [key for key, kind in tables[0].dtypes.items() if isinstance(kind, pd.CategoricalDtype)]
    return table.astype(dict.fromkeys(coded, "category"))
