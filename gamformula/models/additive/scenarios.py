"""The rows of a table as a model would see them if some of their raw columns were different."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.formula.data.columns import Column, Factor, Level, Numeric, level_name
from gamformula.formula.data.dtypes import clean_column
from gamformula.formula.data.factors import as_factor, level_position
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.lags import NO_LAG, Lag
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import Reader
from gamformula.formula.syntax.blame import listing, suggestion
from gamformula.formula.syntax.parser import parse, quote_name
from gamformula.inference.effects import Quantity
from gamformula.models.additive.baseline import Horizon
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.relatives import shown_column
from gamformula.models.additive.state import FitState
from gamformula.models.options import in_unit
from gamformula.models.survival_times import strata_of, with_strata
from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.quadratic import Rows
from gamformula.terms.base import Term

# What becomes of a column, at each lag at which the model reads it.
Change: TypeAlias = Callable[[Column], Column]

_BLOCK_ENTRIES = 3_000_000
_FACTOR_MAKERS = ("factor", "as.factor", "ordered", "as.ordered", "relevel")


def set_to(value: Column) -> Change:
    """Return the change that gives every row one value."""
    return lambda column: value.take(np.zeros(len(column), dtype=np.intp))


def shift_by(steps: Floats | float) -> Change:
    """Return the change that adds to a numeric column."""
    return lambda column: Numeric(cast(Numeric, column).values + steps, cast(Numeric, column).unit)


class _Altered(Source):
    """Some rows of a table, with some columns changed. Lags still reach the other rows."""

    def __init__(self, source: Source, rows: Ints | slice, changes: Mapping[str, Change]) -> None:
        self._source, self._rows, self._changes = source, rows, changes
        self.names, self.index = source.names, source.index[rows]
        self.size = len(self.index)

    def column(self, name: str, lag: Lag = NO_LAG) -> Column:
        column = self._source.column(name, lag).take(self._rows)
        return self._changes[name](column) if name in self._changes else column


@dataclass(frozen=True, eq=False)
class Scenario:
    """A block of rows: their raw columns, and the variables computed from those.

    Attributes
    ----------
    origin, moved
        The scenario that this one was changed from, and the terms that the change reached.
    others, outcome
        The same rows in each further linear predictor, and the class whose probability is wanted.
    horizon, strata
        The time to which a Cox model's probability of survival is wanted, and each row's stratum.
    """

    estimates: Estimates
    source: Source
    frame: Frame
    origin: "Scenario | None" = None
    moved: tuple[str, ...] = ()
    others: tuple["Scenario", ...] = ()
    outcome: int = 0
    horizon: Horizon | None = None
    strata: Ints | None = None

    def changed(self, changes: Mapping[str, Change], keep_factors: bool = False) -> "Scenario":
        """Compute again every variable and offset that reads the changed columns."""
        design = self.estimates.model.design
        source, offset = _Altered(self.source, slice(None), changes), self.frame.offset
        columns = {
            variable.label: variable.evaluate(source, None)
            for variable in design.reader.variables
            if reads(variable) & changes.keys() and not (keep_factors and variable.is_factor)
        }
        if any(reads(variable) & changes.keys() for variable in design.reader.offsets):
            parts = (variable.evaluate(source, None) for variable in design.reader.offsets)
            offset = np.sum([cast(Numeric, part).values for part in parts], axis=0)
        frame = replace(self.frame, columns={**self.frame.columns, **columns}, offset=offset)
        moved = tuple(
            label
            for label, term in design.terms.items()
            if any(variable.label in columns for variable in term.variables)
        )
        others = tuple(each.changed(changes, keep_factors) for each in self.others)
        new = replace(self, source=source, frame=frame, origin=self, moved=moved, others=others)
        return new if keep_factors else new.stratified()

    def stratified(self) -> "Scenario":
        """Read the strata from the raw columns, if survival is wanted."""
        reader = self.estimates.model.design.reader
        return replace(self, strata=strata_of(reader, self.source)) if self.horizon else self

    @cached_property
    def rows(self) -> Rows:
        """The design rows. Those of the terms that did not move are the origin's own."""
        if self.origin is None:
            return self.estimates.model.rows(self.frame)
        return {**self.origin.rows, **self.estimates.model.rows(self.frame, self.moved)}

    def moving_part(self) -> Floats:
        """Return the offset plus the terms that moved, in all the predictors together."""
        model = self.estimates.model
        own = model.evaluate(model.rows(self.frame, self.moved)) + self.frame.offset
        return np.asarray(sum((each.moving_part() for each in self.others), own))

    def predicted(self, type: str) -> Quantity:
        """Return the mean of each row, or its linear predictor."""
        if type == "response" and self.horizon:
            return self.horizon.survival(self.predicted("link"), cast(Ints, self.strata))
        if type == "response" and self.estimates.model.family.mixes:
            links = [each.predicted("link") for each in (self, *self.others)]
            return self.estimates.outcome(links, self.outcome)[0]
        return self.estimates.predicted(self.rows, self.frame.offset, type)


@dataclass(frozen=True, eq=False)
class Population:
    """The rows over which effects are taken: the complete ones of ``source``, in ``frame``."""

    estimates: Estimates
    source: Source
    frame: Frame
    is_training: bool
    outcome: int = 0
    horizon: Horizon | None = None

    @classmethod
    def of(
        cls, estimates: Estimates, newdata: Any, purpose: str, horizon: Horizon | None = None
    ) -> "Population":
        """Read new data, or take the rows that were used."""
        if newdata is None:
            state = estimates.evidence.state(f"{purpose} without newdata")
            return cls(
                estimates, Source(state.arguments["data"]), state.frame, True, horizon=horizon
            )
        frame, source = estimates.model.read(newdata), Source(newdata)
        if horizon:
            frame = with_strata(estimates.model.design.reader, source, frame)
        if not frame.size:
            raise DataError("newdata has no row in which all the model's columns are present.")
        return cls(estimates, source, frame, False, horizon=horizon)

    @cached_property
    def _training(self) -> "Population":
        """The rows that say what is typical of a column; for a loaded model, those at hand."""
        if self.is_training or not isinstance(self.estimates.evidence, FitState):
            return self
        return Population.of(self.estimates.sampled, None, "", self.horizon)

    @cached_property
    def terms(self) -> list[Term]:
        """Those of every linear predictor."""
        predictors = self.estimates.model.predictors
        return [term for each in predictors for term in each.design.terms.values()]

    @cached_property
    def formulas(self) -> list[Reader]:
        """The reader of each linear predictor."""
        return [each.design.reader for each in self.estimates.model.predictors]

    def blocks(self) -> Iterator[tuple[slice, Scenario]]:
        """Yield the rows as they are, in blocks of bounded memory."""
        terms = self.terms
        width = sum((1 if each.is_sparse else each.width) + 20 * each.is_smoother for each in terms)
        for block in row_blocks(self.frame.size, max(width, 100), _BLOCK_ENTRIES):
            yield block, self.scenario(block)

    def scenario(self, block: slice) -> Scenario:
        """Return some of the rows as they are."""
        part = self.frame.take(block)
        source = _Altered(self.source, part.kept, {})
        pairs = zip(self.estimates.components[1:], part.others, strict=False)
        others = tuple(Scenario(each, source, own) for each, own in pairs)
        rows = Scenario(self.estimates, source, part, None, (), others, self.outcome, self.horizon)
        return rows.stratified()

    @cached_property
    def readers(self) -> dict[str, list[Variable]]:
        """The variables and offsets that read each raw column, and for survival the strata."""
        found: dict[str, list[Variable]] = {}
        variables = [v for each in self.formulas for v in each.variables + each.offsets]
        for variable in (*variables, *(self.formulas[0].strata if self.horizon else ())):
            for name in dict.fromkeys(name for name, _ in variable.sources):
                found.setdefault(name, []).append(variable)
        return found

    def name(self, typed: object, argument: str) -> str:
        """Return the raw column that was named, which the model must read."""
        names = list(self.readers)
        for name in names:
            if str(typed) in (name, quote_name(name)):
                return name
        if any(str(typed) in reads(each) for each in self.formulas[0].strata):
            raise ValueError(
                f"{argument} names {typed!r}, which gives the strata, and strata have no relative "
                "hazard. Compare their survival, with times= in an average or plot_survival()."
            )
        inside = [name for name in names if f"({quote_name(name)}" in str(typed)]
        hint = f" Did you mean {inside[0]!r}?" if inside else suggestion(str(typed), names)
        raise ValueError(
            f"{argument} names {typed!r}, which is not a column that the model reads.{hint} "
            f"It reads {listing(names, 20) or 'none'}."
        )

    def lag(self, name: str) -> Lag:
        """Return the shortest lag at which the model reads a column."""
        inputs = (each for variable in self.readers[name] for each in variable.inputs(self.source))
        return min(lag for column, lag in inputs if column == name)

    def column(self, name: str) -> Column:
        """Return a raw column of the model on these rows."""
        return self.source.column(name, self.lag(name)).take(self.frame.kept)

    def typical(self, name: str) -> Column:
        """Return a raw column of the model on the training rows."""
        if name not in self._typical:
            column, whole = self._training.column(name), self._training.frame.whole
            if whole and (known := whole.marginals.get((quote_name(name), "", ""))):
                column = Numeric(known.values, cast(Numeric, column).unit)
            self._typical[name] = column
        return self._typical[name]

    @cached_property
    def _typical(self) -> dict[str, Column]:
        return {}

    def is_grouping(self, name: str) -> bool:
        """Tell whether a column only names the groups of random effects."""
        return all(variable.allows_unseen for variable in self.readers[name])

    def levels(self, name: str) -> tuple[Level, ...]:
        """Return the levels of a column that the model takes as a factor, the reference first."""
        for variable in self.readers[name]:
            if _is_column_as_factor(variable) and (
                self.is_grouping(name) or not variable.allows_unseen
            ):
                own = (part for term in self.terms for part in term.crossed)
                first = [p.baseline for p in own if _labels(p.variables) == [variable.label]]
                return tuple(dict.fromkeys(e for e in (*first, *variable.levels) if e is not None))
        column = self.typical(name)
        if isinstance(column, Factor) or column.unit.kind == "logical":
            return as_factor(column).levels
        coded = any(_makes_factor(each) and not each.allows_unseen for each in self.readers[name])
        ends = [each.range for each in self.readers[name] if each.is_column]
        is_binary = {column.extent, *ends} == {(0, 1)} and bool(
            np.isin(column.values, (0, 1)).all()
        )
        is_binary = is_binary and not column.unit.is_time
        return as_factor(column).levels if coded or is_binary or self.is_grouping(name) else ()

    def values_at(self, at: Any) -> dict[str, list[Column]]:
        """Read one or more values of each of some raw columns."""
        if not isinstance(at, Mapping | None):
            raise ValueError(
                f'at must be a dict of values by column, as in {{"x": [1, 2]}}: {at!r}.'
            )
        values = {}
        for typed, given in (at or {}).items():
            name = self.name(typed, "at")
            listed = given if pd.api.types.is_list_like(given) else [given]
            values[name] = [self.value(name, each) for each in listed]
            if not values[name]:
                raise ValueError(f"at gives no value of {name}.")
        return values

    def value(self, name: str, given: Any) -> Column:
        """Read one value of a raw column."""
        given = given.item() if isinstance(given, np.number | np.bool_ | np.str_) else given
        column, levels = self.source.column(name), self.levels(name)
        is_coded = isinstance(column, Factor) or any(map(_makes_factor, self.readers[name]))
        if levels and (is_coded or self.is_grouping(name)):
            seen = clean_column(pd.Series([given]), name)
            try:
                level = None if seen.missing().any() else as_factor(seen).levels[0]
                given = levels[level_position(levels, level)]
            except DataError:
                known = listing(list(map(level_name, levels)))
                raise DataError(f"{name} has no level {given!r}, only {known}.") from None
        if isinstance(column, Factor):
            return Factor(np.zeros(1, dtype=np.intp), (given,))
        number = in_unit(name, float(given) if isinstance(given, bool) else given, column.unit)
        if not np.isfinite(number):
            raise DataError(f"The value given for {name} is missing or infinite.")
        return Numeric(np.array([number]), column.unit)


def shown(column: Column) -> Any:
    """Return a raw column as users know it, with only the levels that it has."""
    is_coded = isinstance(column, Factor) or column.unit.kind == "logical"
    return shown_column(as_factor(column) if is_coded else column)


def written(value: Column) -> str:
    """Write one value of a raw column."""
    if isinstance(value, Factor):
        return level_name(value.levels[0])
    number = float(value.values[0])
    return level_name(bool(number)) if value.unit.kind == "logical" else value.unit.format(number)


def reads(variable: Variable) -> set[str]:
    """Return the raw columns from which a variable is computed."""
    return {name for name, _ in variable.sources}


def _labels(variables: tuple[Variable, ...]) -> list[str]:
    return [variable.label for variable in variables]


def _makes_factor(variable: Variable) -> bool:
    """Tell whether a variable has a level for each value of one column."""
    node = parse(variable.label)
    while node.kind == "call" and node.value in _FACTOR_MAKERS:
        node = node.args[0]
    return variable.is_factor and node.kind == "name"


def _is_column_as_factor(variable: Variable) -> bool:
    """Tell whether the levels of a variable are the values of one column, under their own names."""
    node = parse(variable.label)
    return _makes_factor(variable) and (len(node.args) < 2 or node.is_call("relevel"))
