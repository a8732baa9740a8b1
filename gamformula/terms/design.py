"""The terms of a formula, learned from the training rows, and their columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gamformula.errors import DataError
from gamformula.formula.data.frame import Frame, Whole
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import Reader
from gamformula.formula.syntax.algebra import Formula, sides
from gamformula.formula.syntax.blame import listing, suggestion
from gamformula.formula.syntax.dependence import read_dependence
from gamformula.formula.syntax.parser import Node
from gamformula.formula.training import Learner
from gamformula.terms.base import INTERCEPT, Matrix, Term
from gamformula.terms.call import Call
from gamformula.terms.parametric.categorical import Categorical
from gamformula.terms.parametric.interaction import Interaction
from gamformula.terms.parametric.linear import Linear
from gamformula.terms.plan import Plan, plan_for
from gamformula.terms.smooth.options import MOST_DF
from gamformula.terms.smooth.random import Grouped, check_groupings
from gamformula.terms.smooth.spline import Smooth

MAX_COLUMNS = 5_000
MAX_DENSE_ENTRIES = 10**9
#: The arguments of ``gam`` that ``learn_design`` takes by name.
DESIGN_OPTIONS = (
    "weights",
    "subset",
    "missing",
    "functions",
    "variables",
    "default_df",
    "select",
    "errors",
)


@dataclass(frozen=True, eq=False)
class Design:
    """The right-hand side of a model, as plain data.

    Attributes
    ----------
    terms
        By label, in R's order. Neither the intercept nor an offset is a term.
    contains
        For each term, the other terms that it crosses, as a:b does a and b.
    means
        The training mean of each numeric variable, if any term joins several columns or lags.
    """

    reader: Reader
    intercept: bool
    terms: dict[str, Term]
    contains: dict[str, tuple[str, ...]]
    means: dict[str, float] = field(default_factory=dict)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of all parametric columns, with the intercept first."""
        names = [name for term in self.terms.values() for name in term.names]
        return (INTERCEPT, *names) if self.intercept else tuple(names)

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each term's columns are among ``names``."""
        slices, start = {}, int(self.intercept)
        for label, term in self.terms.items():
            slices[label] = slice(start, start := start + term.width)
        return slices

    @cached_property
    def groupings(self) -> dict[str, Grouped]:
        """The random terms, by label."""
        return {label: term for label, term in self.terms.items() if isinstance(term, Grouped)}

    def reader_without(self, labels: Collection[str]) -> Reader:
        """Return a reader that does not ask for the variables that only these terms have."""
        if not labels:
            return self.reader
        needed = {
            v.label for at, term in self.terms.items() if at not in labels for v in term.variables
        }
        return replace(
            self.reader, predictors=tuple(v for v in self.reader.predictors if v.label in needed)
        )

    def columns(self, frame: Frame) -> dict[str, Matrix]:
        """Return the parametric columns of each term, without the intercept."""
        return {label: term.columns(frame) for label, term in self.terms.items()}

    def above(self, term: Term) -> list[Term]:
        """Return the terms that have all the variables of ``term`` and more: its interactions."""
        own = {variable.label for variable in term.variables}
        return [
            other
            for label, other in self.terms.items()
            if term.label in self.contains[label]
            or (
                len(other.variables) > len(own)
                and not (term.is_random or other.is_random)
                and own < {variable.label for variable in other.variables}
            )
        ]

    def term(self, label: str) -> Term:
        """Find a term by its label, whatever the spacing, or by a variable that no other has."""
        if label in self.terms:
            return self.terms[label]
        typed, terms = "".join(str(label).split()), self.terms.values()
        for names in (_label, _variables, _columns):
            found = [t for t in terms if typed in {"".join(name.split()) for name in names(t)}]
            found = [term for term in found if not term.is_random] or found
            if len(found) == 1:
                return found[0]
            if found:
                labels = listing([term.label for term in found], 20)
                raise KeyError(f"{label} is in several terms. Name one of {labels}.")
        near, labels = suggestion(str(label), list(self.terms)), listing(list(self.terms), 20)
        raise KeyError(f"The model has no term {label!r}.{near} It has {labels}.")

    def bind(self, functions: Functions) -> None:
        """Give a design that was loaded from a file the caller's functions back."""
        self.reader.bind(functions)
        for term in self.terms.values():
            for variable in term.variables:
                variable.bind(functions)


def _label(term: Term) -> list[str]:
    return [term.label]


def _variables(term: Term) -> list[str]:
    return [variable.label for variable in term.variables]


def _columns(term: Term) -> list[str]:
    return [name for variable in term.variables for name, _ in variable.sources]


def learn_design(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
    variables: Mapping[str, Any] | None = None,
    default_df: float | str | None = None,
    select: bool = False,
    errors: str | None = None,
    beside: Sequence[str] = (),
    whole: Whole | None = None,
) -> tuple[Design, Frame]:
    """Choose the training rows, and learn the terms of ``formula`` from them.

    ``variables`` are found before those of the calling frame. A logical response is a factor. The
    rows also have all that the formulas ``beside`` this one read. If ``data`` holds only some of
    the training rows, ``whole`` describes them all.
    """
    learner = Learner(formula, data, functions, variables)
    learner.check_shape(response=True, conditions=False, offsets=True, cbind=True)
    if whole:
        learner.caller.marginals = {k[0]: v for k, v in whole.marginals.items() if not k[1]}
    plan = plan_for(learner)
    others = [Learner(text, data, functions, variables) for text in beside if text != formula]
    reader, frame = learner.read(
        *(plan.requests, "either", weights, subset, missing),
        errors=read_dependence(errors),
        beside=[(other.text, _inputs(other)) for other in others],
    )
    frame = frame.standing_for(whole) if whole else frame
    learned = {variable.label: variable for variable in reader.predictors}
    smoothing = _Smoothing.of(default_df, select)
    parts: dict[Node, Term] = {}
    for node in plan.arguments:
        parts[node] = _learn(node, plan, learner, learned, frame, smoothing, parts)
    terms = _code_terms(learner.formula, parts)
    _check_size(learner.formula, terms, frame.size)
    check_groupings([term for term in terms if isinstance(term, Grouped)])
    bounded = {variable.label: None for term in terms for variable in term.bounded}
    reader = replace(reader, bounded=tuple(bounded))
    by_label = {term.label: term for term in terms}
    means = {}
    if any(len(set(_columns(term))) > 1 or term.lags for term in terms):
        numeric = [variable.label for variable in reader.predictors if not variable.is_factor]
        means = {label: frame.marginal(label).mean for label in numeric}
    return Design(reader, learner.formula.intercept, by_label, dict(plan.margins), means), frame


def _inputs(learner: Learner) -> list[Node]:
    offsets = [node.args[0] for node in learner.formula.offsets]
    return [node for node, _ in plan_for(learner).requests] + offsets


class _Smoothing(NamedTuple):
    """The df of a bare s(), and whether terms of chosen df can vanish."""

    df: float | str
    select: bool

    @classmethod
    def of(cls, df: Any, select: Any) -> "_Smoothing":
        if not isinstance(select, bool | np.bool_):
            raise ValueError(f"select must be True or False, not {select!r}.")
        if df is None:
            return cls("auto" if select else Smooth.signature.options["df"], bool(select))
        is_number = isinstance(df, Real) and not isinstance(df, bool) and 1 <= float(df) <= MOST_DF
        if not is_number and df != "auto":
            raise ValueError(f'default_df must be "auto" or from 1 to {MOST_DF}, not {df!r}.')
        return cls(float(df) if is_number else df, bool(select))


def _learn(
    node: Node,
    plan: Plan,
    learner: Learner,
    learned: Mapping[str, Variable],
    frame: Frame,
    smoothing: _Smoothing,
    parts: Mapping[Node, Term],
) -> Term:
    arguments, kind = plan.arguments[node], plan.kinds.get(node)
    variables = tuple(learned[arg.label] for arg in arguments.data)
    with node.blame(learner.text):
        if kind is None:
            plain = Categorical if variables[0].is_factor else Linear
            return plain.learn(Call(node.label, variables, {}), frame)
        options = {**kind.signature.options, **({"df": smoothing.df} if kind is Smooth else {})}
        for name, arg in arguments.options.items():
            is_word = arg.kind == "name" and arg.value in kind.signature.words
            options[name] = arg.value if is_word else learner.constant(arg)
        by = learned[arguments.by.label] if arguments.by else None
        setting = plan.neighbors(node), node.value, arguments.lags, smoothing.select
        call = Call(node.label, variables, options, by, *setting)
        if inner := arguments.inner:
            terms = tuple(_code_terms(inner, parts))
            call = replace(call, inner=terms, has_intercept=inner.intercept)
        return kind.learn(call, frame)


def _code_terms(formula: Formula, parts: Mapping[Node, Term]) -> list[Term]:
    """Code each factor as R does.

    A factor has contrasts if the rest of its term lies within an earlier term, and else an
    indicator for every level. Without an intercept, so has the first factor of the model.
    """
    terms: list[Term] = []
    holders: dict[Node, set[int]] = {node: set() for node in parts}
    spans_intercept = formula.intercept
    for position, nodes in enumerate(formula.terms):
        coded = []
        for node in nodes:
            part, rest = parts[node], [holders[other] for other in nodes if other is not node]
            if isinstance(part, Categorical):
                if not spans_intercept or (rest and not set.intersection(*rest)):
                    part = replace(part, contrasts="none", reference=None)
                spans_intercept = True
            coded.append(part)
        terms.append(coded[0] if len(coded) == 1 else Interaction.of(coded))
        for node in nodes:
            holders[node].add(position)
    return terms


def _check_size(formula: Formula, terms: Sequence[Term], rows: int) -> None:
    """Refuse a design that is empty or too large, before any of it is built."""
    widths = [term.width for term in terms]
    total = sum(widths) + formula.intercept
    dense = sum(width for term, width in zip(terms, widths, strict=True) if not term.is_sparse)
    if total == 0 and not any(term.is_smoother for term in terms):
        message = "The model has no terms and no intercept: nothing is left to fit."
        raise sides(formula.text)[1].error(formula.text, message)
    if total > MAX_COLUMNS:
        excess = f"{total:,} columns; the limit is {MAX_COLUMNS:,}"
        advice = "Leave out an identifier, or write re(g) for many groups."
    elif dense * rows > MAX_DENSE_ENTRIES:
        excess = (
            f"{dense:,} dense columns of {rows:,} rows; the limit is {MAX_DENSE_ENTRIES:,} values"
        )
        advice = "Use fewer columns, or s() or te(), which are sparse."
    else:
        return
    widest = widths.index(max(widths))
    with formula.terms[widest][0].blame(formula.text, named=False):
        share = f"{terms[widest].label} has {widths[widest]:,}"
        raise DataError(f"The model would have {excess}. {share}. {advice}")
