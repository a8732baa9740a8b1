"""The models that a stepwise search may visit: a ladder of forms for each variable."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from gamformula.formula.data.columns import Column, Numeric
from gamformula.formula.data.source import Source
from gamformula.formula.syntax.algebra import Formula, expand, sides, term_label
from gamformula.formula.syntax.blame import listing
from gamformula.formula.syntax.parser import Node, parse, quote_name
from gamformula.models.additive.state import FitState
from gamformula.numerics.ties import distinct_values
from gamformula.terms.base import Term
from gamformula.terms.plan import plan_terms

_DEFAULT_DF = (4, 8)

Nodes: TypeAlias = tuple[Node, ...]
# What a part of a term means: its kind, the labels of its variables, and its options.
Meaning: TypeAlias = tuple[Hashable, tuple[str, ...], Hashable]
Key: TypeAlias = frozenset[Meaning]
# The terms that one choice brings, by what they mean. Being absent brings none.
Form: TypeAlias = dict[Key, Nodes]
# The rung of each ladder.
State: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Scope:
    """The terms that always stay, the ladders, and the rungs that the first model is on.

    ``margins`` lists the terms that must stay for as long as an interaction does.
    """

    base: Formula
    ladders: tuple[tuple[Form, ...], ...]
    start: State
    margins: Mapping[str, tuple[str, ...]]

    def formula(self, state: State) -> str:
        """Write the formula of one model."""
        return self._write(self._forms(state))

    @property
    def everything(self) -> str:
        """A formula with every form, to find the rows that all models can use."""
        return self._write(form for ladder in self.ladders for form in ladder)

    def neighbours(self, state: State, moves: Iterable[int]) -> Iterator[tuple[int, State]]:
        """Yield each model that is one of ``moves`` away on one ladder, after that ladder."""
        for at, ladder in enumerate(self.ladders):
            for rung in (state[at] + move for move in moves):
                other = (*state[:at], rung, *state[at + 1 :])
                if 0 <= rung < len(ladder) and self._keeps_margins(other):
                    yield at, other

    def _forms(self, state: State) -> list[Form]:
        return [ladder[rung] for ladder, rung in zip(self.ladders, state, strict=True)]

    def _terms(self, forms: Iterable[Form]) -> tuple[Nodes, ...]:
        terms = {key: nodes for form in forms for key, nodes in form.items()}
        return tuple(sorted((*self.base.terms, *terms.values()), key=len))

    def _write(self, forms: Iterable[Form]) -> str:
        return replace(self.base, terms=self._terms(forms)).expanded

    def _keeps_margins(self, state: State) -> bool:
        labels = set(map(term_label, self._terms(self._forms(state))))
        return all(labels.issuperset(self.margins.get(label, ())) for label in labels)


def describe(form: Form) -> str:
    """Write a form as in a formula. Being absent is blank."""
    return " + ".join(map(term_label, form.values()))


def read_scope(scope: Any, training: FitState) -> Scope:
    """Read the ladders, and find the fit's own terms on them."""
    design = training.model.design
    formula = expand(design.reader.expanded)
    if scope is None:
        texts = [_around(term, training) for term in design.terms.values()]
    else:
        entries = scope.values() if isinstance(scope, Mapping) else scope
        source = Source(training.arguments["data"])
        many = [entries] if isinstance(entries, str) else entries
        texts = [_ladder(entry, training, source) for entry in many]
    ladders = tuple(tuple(map(_form, each)) for each in texts)
    own = _meanings(formula)
    start = tuple(_rung(ladder, own) for ladder in ladders)
    offered = Counter(key for ladder in ladders for key in {k for form in ladder for k in form})
    fixed = {key: nodes for key, nodes in own.items() if key not in offered}
    for ladder, rung in zip(ladders, start, strict=True):
        _check_ladder(ladder, rung, fixed, offered)
    base = replace(formula, terms=tuple(fixed.values()))
    return Scope(base, ladders, start, design.contains if scope is None else {})


def _ladder(entry: Any, training: FitState, source: Source) -> list[str]:
    """Return the forms in a list, in a formula such as "~ 1 + x + s(x)", or for a column's name."""
    if not isinstance(entry, str):
        if not isinstance(entry, Iterable) or not all(isinstance(e, str) or e == 1 for e in entry):
            raise ValueError(
                'Each entry of scope must be a formula such as "~ 1 + x + s(x)", a list such as '
                f'["1", "x", "s(x)"], or the name of a column; not {entry!r}.'
            )
        return list(map(str, entry))
    if entry in source.names or "~" not in entry:
        column, label = source.column(entry), quote_name(entry)
        for term in training.model.design.terms.values():
            if [variable.label for variable in term.variables] == [label]:
                return _around(term, training)
        column = column.take(training.frame.kept)
        return _default(label, column.take(~column.missing()))
    right = sides(entry)[1]
    is_sum = right.kind == "chain" and set(right.value) == {"+"}
    # As in R, the 1 of a formula is the lowest rung wherever it is written.
    return sorted((node.label for node in (right.args if is_sum else [right])), key="1".__ne__)


def _default(label: str, column: Column) -> list[str]:
    """Offer absent, linear, and the smooths that have under half as many df as x has values."""
    distinct = len(distinct_values(column.values)) if isinstance(column, Numeric) else 0
    return ["1", label, *(f"s({label}, {df})" for df in _DEFAULT_DF if distinct > 2 * df)]


def _around(term: Term, training: FitState) -> list[str]:
    """Return the default ladder for a term of the fit."""
    variable, terms = term.variables[0], training.model.design.terms.values()
    alone = sum([v.label for v in each.variables] == [variable.label] for each in terms) == 1
    if len(term.variables) > 1 or variable.is_factor or not alone or not term.bounded:
        return ["1", term.label]
    if term.is_line:
        return _default(term.label, training.frame[variable.label])
    is_term = parse(variable.label).kind in ("name", "call")
    return ["1", variable.label if is_term else f"I({variable.label})", term.label]


def _form(text: str) -> Form:
    formula = expand(f"~ {text}")
    if formula.offsets or formula.strata or formula.conditions or not formula.intercept:
        raise sides(formula.text)[1].error(formula.text, "A scope can offer only terms, and 1.")
    return _meanings(formula)


def _meanings(formula: Formula) -> Form:
    """Key the terms so that s(x), s(x, 4) and s(x, df=4) are one, as are a:b and b:a."""
    plan = plan_terms(formula)

    def meaning(node: Node) -> Meaning:
        arguments, kind = plan.arguments[node], plan.kinds.get(node)
        options = dict(kind.signature.options) if kind else {}
        for name, option in arguments.options.items():
            options[name] = option.value if option.kind == "constant" else option.label
        inputs = tuple(arg.label for arg in (*arguments.data, arguments.by) if arg)
        return kind, inputs, tuple(options.items())

    return {frozenset(map(meaning, nodes)): nodes for nodes in formula.terms}


def _rung(ladder: tuple[Form, ...], own: Form) -> int:
    """Find the form that is the fit's own."""
    held = {key: own[key] for form in ladder for key in form if key in own}
    for rung, form in enumerate(ladder):
        if form.keys() == held.keys():
            return rung
    found = f"has {describe(held)}" if held else "has none"
    forms = listing([describe(form) or "1" for form in ladder]) or "no forms"
    raise ValueError(
        f"The fit must have exactly one of {forms}, but {found}. Add the form that it has to the "
        'scope ("1" if it is absent), or start from another fit.'
    )


def _check_ladder(
    ladder: tuple[Form, ...], rung: int, fixed: Form, offered: Mapping[Key, int]
) -> None:
    """Refuse a term that is on two ladders, or a fit whose form of a variable is on none."""
    for form in ladder:
        for key, nodes in form.items():
            if offered[key] > 1:
                raise ValueError(f"{term_label(nodes)} is in more than one entry of the scope.")
            for other, own in fixed.items():
                if not ladder[rung] and _inputs(other) == _inputs(key):
                    raise ValueError(
                        f"The scope offers {term_label(nodes)}, but not the fit's own "
                        f"{term_label(own)}, which would stay beside it. Add it to that entry."
                    )


def _inputs(key: Key) -> set[tuple[str, ...]]:
    return {inputs for _, inputs, _ in key}
