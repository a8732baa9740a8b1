"""Effects averaged over the rows of a Dask table, in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from gamformula.errors import DataError
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.functions import LEARNING_FUNCTIONS
from gamformula.formula.syntax.parser import parse
from gamformula.models.additive.contrasts import Question
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.marginal import Inquiry, Request, Totals, grouped
from gamformula.models.additive.partitioned.opening import refusal
from gamformula.models.additive.partitioned.partitions import Partitions
from gamformula.models.additive.partitioned.reading import added
from gamformula.models.additive.partitioned.state import Partitioned
from gamformula.models.additive.partitioned.survey import stacked

# The sums over some rows, and for each of their groups a row of the columns ``by``.
_Found: TypeAlias = tuple[Totals, pd.DataFrame] | None


def over_partitions(estimates: Estimates, request: Request) -> tuple[Estimates, Request]:
    """Return what to average: as it is, unless the rows are those of a Dask table.

    The questions are then framed on the fit's sample, and answered by a pass.
    """
    state, table = estimates.evidence, request.newdata
    if not (is_dask_dataframe(table) or (table is None and isinstance(state, Partitioned))):
        return estimates, request
    if not isinstance(state, Partitioned):
        what, advice = "An average from a fit in memory or a file", "Pass newdata in memory."
        raise refusal(what, "it takes typical values from the sample of a fit to one", advice)
    if not isinstance(request.weights, str | None):
        raise refusal("An array for weights=", "it is not split as the rows are", "Name a column.")
    rows = state.study.partitioned
    partitions, read = rows.partitions, rows.reading.frame
    if table is not None:
        reader = state.model.design.reader
        names = {name for each in reader.variables + reader.offsets for name, _ in each.sources}
        partitions, read = Partitions(table, names), partial(reader.read, copy=False)
    sample = Estimates(state.portable.on(state.study.table, state.study.sample))
    return sample, replace(request, newdata=None, summing=partial(_summed, partitions, read))


def _summed(
    partitions: Partitions,
    read: Callable[[pd.DataFrame], Frame | None],
    inquiry: Inquiry,
    questions: list[Question],
) -> Totals:
    names, columns = {*partitions.names, *inquiry.by}, Source(partitions.whole._meta)
    for name in inquiry.by:
        columns.column(name)
    if (weights := inquiry.request.weights) in columns.names:
        names.add(weights)
    elif weights is not None:
        for node in parse(weights).walk():
            if node.kind == "call" and node.value in ("lag", *LEARNING_FUNCTIONS):
                reason = "it would be taken of each partition alone"
                raise refusal(f"{node.value}() in weights=", reason, "Make the column first.")
            names |= {node.value} if node.kind == "name" else set()
    inquiry = replace(inquiry, request=replace(inquiry.request, summing=None))
    work = partial(_of_partition, read, inquiry, questions)
    if (found := Partitions(partitions.whole, names).reduce(work, _merged)) is None:
        raise DataError("newdata has no row in which all the model's columns are present.")
    return found[0]


def _of_partition(
    read: Callable[[pd.DataFrame], Frame | None],
    inquiry: Inquiry,
    questions: list[Question],
    part: pd.DataFrame,
    number: int,
) -> _Found:
    if (frame := read(part)) is None or not frame.size:
        return None
    own = replace(inquiry, population=replace(inquiry.population, source=Source(part), frame=frame))
    vars(own)["settings"] = inquiry.settings  # which are checked against the levels of all rows
    totals, firsts = own.totals(questions)
    return totals, part.iloc[firsts][[own.population.source.names[name] for name in own.by]]


def _merged(results: Sequence[_Found]) -> _Found:
    if not (found := [each for each in results if each]):
        return None
    table = stacked([rows for _, rows in found])
    columns = {name: Source(table).column(name) for name in found[0][0].labels}
    codes, first = grouped(columns, len(table))
    parts = np.split(codes, np.cumsum([len(rows) for _, rows in found])[:-1])
    sums = [
        tuple(tuple(side.sums(own, len(first)) for side in sides) for sides in totals.sides)
        for (totals, _), own in zip(found, parts, strict=True)
    ]
    weights = np.bincount(codes, np.concatenate([totals.weights for totals, _ in found]))
    labels = {name: column.take(first) for name, column in columns.items()}
    return Totals(labels, weights.astype(float), list(map(list, added(sums)))), table.iloc[first]
