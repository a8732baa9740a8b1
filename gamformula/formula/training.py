"""The one way in: from a formula and a table to clean training rows and their reader."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from gamformula.errors import FormulaError, GAMWarning, warn
from gamformula.formula.data.columns import Column, Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.lags import Lag
from gamformula.formula.data.source import Source, private_copy
from gamformula.formula.expressions.caller import Caller, Functions
from gamformula.formula.expressions.evaluate import Scope
from gamformula.formula.expressions.functions import CONSTANTS
from gamformula.formula.expressions.operations import Value, as_list, is_column
from gamformula.formula.expressions.variable import Role, Variable, learn_variable
from gamformula.formula.reader import Reader, assemble
from gamformula.formula.rows import Selection, select_rows
from gamformula.formula.syntax.algebra import expand, sides
from gamformula.formula.syntax.dependence import Dependence
from gamformula.formula.syntax.parser import Node
from gamformula.formula.syntax.survival import survival_parts
from gamformula.numerics.arrays import Ints

Request: TypeAlias = tuple[Node, Role]


def read_variables(
    formula: str,
    data: Any,
    *,
    response: Role | None = "numeric",
    predictors: Role = "numeric",
    conditions: Role | None = None,
    offsets: bool = False,
    cbind: bool = False,
    bounded: bool = True,
    fill: bool = True,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
) -> tuple[Reader, Frame]:
    """Read the training rows of a model that has variables rather than terms.

    ``response``, ``predictors`` and ``conditions`` (after a ``|``) say what each must be; None
    says that the formula must not have that part. ``offsets`` and ``cbind`` allow those calls.
    ``bounded`` says whether new data beyond the training range warns. As in R's loess, ``x * z``
    means no more than ``x + z``. Without ``fill``, default weights are a ``constant``, which saves
    their memory but is slow in matrix products.
    """
    learner = Learner(formula, data, functions, variables)
    learner.check_shape(response is not None, conditions is not None, offsets, cbind)
    if not learner.formula.terms:
        raise sides(formula)[1].error(formula, "This model needs at least one predictor.")
    for node in learner.formula.parts:
        if node.is_call("|") or node.is_call("||"):
            raise node.error(formula, "This model has no random effects. gam() has them.")
    requests = [(node, predictors) for node in learner.formula.parts]
    requests += [(node, conditions or "either") for node in learner.formula.conditions]
    reader, frame = learner.read(requests, response or "either", weights, subset, missing, fill)
    labels = tuple(variable.label for variable in reader.variables) if bounded else ()
    return replace(reader, bounded=labels), frame


class Learner:
    """Learns the variables of a formula from a table, and so makes their ``Reader``."""

    def __init__(
        self,
        formula: str,
        data: Any,
        functions: Functions | None,
        variables: Mapping[str, Any] | None,
    ) -> None:
        sides(formula)
        self.text = formula
        self.source = Source(data)
        self.source.index = private_copy(self.source.index)
        self.formula = expand(formula, self.source.names)
        self.caller = Caller(variables, functions)
        self.rows: Ints | None = None

    def check_shape(self, response: bool, conditions: bool, offsets: bool, cbind: bool) -> None:
        """Refuse a formula that lacks the response, or has a part that the model has not."""
        formula, left = self.formula, self.formula.response
        if response and left is None:
            raise sides(self.text)[1].error(self.text, 'A response is needed, as in "y ~ x".')
        if left and not response:
            raise left.error(self.text, 'This model has no response. Write "~ x + z".')
        if left and left.is_call("cbind") and not (cbind and len(left.args) == 2):
            message = "cbind() takes the successes and the failures of a binomial model."
            raise left.error(self.text, message)
        if left and left.is_call("Surv") and not (cbind and offsets):
            raise left.error(self.text, "This model takes no survival times. gam() does.")
        if formula.conditions and not conditions:
            message = (
                "This model has no | part. In gam(), a random term goes in parentheses: (1 | g)."
            )
            raise formula.conditions[0].error(self.text, message)
        if formula.offsets and not offsets:
            raise formula.offsets[0].error(self.text, "This model takes no offset.")
        for node in formula.removed:
            if node.kind == "name" and node.value not in self.source.names:
                raise node.error(self.text, self.source.unknown(node.value))
        formula.warn_of_absent()
        for node in formula.idle_powers:
            meaning = f"As in R, the term {node.label} is only {node.args[0].label}."
            warn(f"{meaning} For a power, write I({node.label}).", GAMWarning)

    def read(
        self,
        requests: Sequence[Request],
        response: Role,
        weights: Any,
        subset: Any,
        missing: str,
        fill: bool = True,
        errors: Dependence | None = None,
        beside: Sequence[tuple[str, Sequence[Node]]] = (),
    ) -> tuple[Reader, Frame]:
        """Choose the rows, and then learn each variable from them, and any of the ``errors``.

        The rows also have the variables of the formulas ``beside`` this one, given with their text.
        """
        selection = self.select(requests, weights, subset, missing, errors, beside)
        left, times, strata, offsets, aside = self.others(response, errors)
        text = errors.text if errors else None
        responses, shifts = self._learn(left), self._learn(offsets)
        learned = self._learn({node.label: (node, role) for node, role in requests}.values())
        conditions = {node.label for node in self.formula.conditions}
        parts = {node.label for node in self.formula.parts} if conditions else set()
        reader = Reader(
            self.text,
            self.formula.expanded,
            tuple(v for v in learned if v.label in parts or v.label not in conditions),
            tuple(v for v in learned if v.label in conditions),
            tuple(shifts),
            response=next(iter(responses), None),
            failures=list(responses)[1] if len(responses) == 2 else None,
            constants=self.caller.used,
            times=tuple(self._learn(times)),
            strata=tuple(self._learn(strata)),
        )
        frame = assemble(
            self.source,
            self.rows,
            {variable.label: column for variable, column in learned.items()},
            list(shifts.values()),
            list(responses.values()),
            selection.kept_weights(fill),
            selection.dropped,
        )
        columns = {each.label: column for each, column in self._learn(aside, text).items()}
        columns |= reader.survival_columns(self.source, self.rows) if times else {}
        return reader, replace(frame, aside=columns) if columns else frame

    def others(self, response: Role, errors: Dependence | None) -> tuple[list[Request], ...]:
        """List the response, times, strata, offsets and the variables of the ``errors``."""
        survival = survival_parts(self.text, self.formula.response, self.formula.parts)
        left = [(survival[0], response)] if survival else self._left(response)
        times: list[Request] = [(node, "numeric") for node in survival[1:]]
        strata: list[Request] = [(arg, "factor") for n in self.formula.strata for arg in n.args]
        offsets: list[Request] = [(node.args[0], "numeric") for node in self.formula.offsets]
        aside: list[Request] = [(node, "group") for node in errors.groups] if errors else []
        aside += [(errors.time, "numeric")] if errors and errors.time else []
        return left, times, strata, offsets, aside

    def select(
        self,
        requests: Sequence[Request],
        weights: Any,
        subset: Any,
        missing: str,
        errors: Dependence | None,
        beside: Sequence[tuple[str, Sequence[Node]]] = (),
        is_part: bool = False,
    ) -> Selection:
        """Choose the ``rows``. If the table ``is_part`` of a larger one, there may be none."""
        left, times, strata, offsets, aside = self.others("either", errors)
        sources = self._sources(node for node, _ in [*left, *times, *strata, *requests, *offsets])
        sources += self._sources((node for node, _ in aside), errors.text if errors else None)
        sources += [each for other, nodes in beside for each in self._sources(nodes, other)]
        selection = select_rows(
            self.source, self.caller, sources, weights, subset, missing, is_part
        )
        if len(left) == 2 and selection.size:
            self._drop_empty_trials(left, selection)
        self.rows = selection.rows
        return selection

    def constant(self, node: Node) -> Value:
        """Evaluate an option of a term, such as df=k or knots=quantile(x, 0.5).

        A column is of no use here, so a bare name is a variable of the caller's first.
        """
        if node.kind == "name" and self.caller.has(node.value):
            return self.caller.used[node.value]
        if node.kind == "name" and node.value in CONSTANTS:
            return CONSTANTS[node.value]
        value = self._scope().evaluate(node)
        if is_column(value):
            raise FormulaError(
                f"{node.label} is a column, but a constant is needed there. "
                "For a surface in several variables, write te(x, z) or lo(x, z)."
            )
        return as_list(value)[0] if isinstance(value, Numeric) else value

    def _scope(self) -> Scope:
        return Scope(self.source, self.rows, self.caller)

    def _left(self, role: Role) -> list[Request]:
        node = self.formula.response
        if node and node.is_call("cbind"):
            return [(arg.args[0] if arg.kind == "keyword" else arg, "numeric") for arg in node.args]
        return [(node, role)] if node else []

    def _sources(self, nodes: Iterable[Node], text: str | None = None) -> list[tuple[str, Lag]]:
        """List the columns that are read, and clean them while their place is known."""
        scope, sources = self._scope(), []
        for node in nodes:
            with node.blame(text or self.text):
                for name, lag in scope.inputs(node):
                    self.source.column(name)
                    sources.append((name, lag))
        return sources

    def _drop_empty_trials(self, left: Sequence[Request], selection: Selection) -> None:
        """A row with no successes and no failures has no weight."""
        self.rows = selection.rows
        counts = [c.values for c in self._learn(left).values() if isinstance(c, Numeric)]
        empty = np.zeros(self.source.size, dtype=bool)
        empty[slice(None) if self.rows is None else self.rows] = (counts[0] == 0) & (counts[1] == 0)
        selection.drop(empty, "zero weight")

    def _learn(
        self, requests: Iterable[Request], text: str | None = None
    ) -> dict[Variable, Column]:
        learned = {}
        for node, role in requests:
            with node.blame(text or self.text):
                variable, column = learn_variable(node, role, self._scope())
            learned[variable] = column.owned()
        return learned
