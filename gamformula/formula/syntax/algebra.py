"""Expand a parsed formula into its response, terms, offsets and conditions, in R's order."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, reduce
from typing import Any, TypeAlias

from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.types import Factor, OrderedSet, Term

from gamformula.errors import FormulaError, GAMWarning, warn
from gamformula.formula.syntax.blame import suggestion
from gamformula.formula.syntax.parser import Node, parse, quote_name

MAX_TERMS = 2_000
# Products of two terms that one formula may ask for. It bounds the time to a refusal.
_MAX_PRODUCTS = 40_000

_Terms: TypeAlias = dict[Term, None]


@dataclass(frozen=True, eq=False)
class Formula:
    """An expanded formula.

    Attributes
    ----------
    terms
        Main effects, then pairs, and so on. Each lists its parts in order of first appearance.
    conditions
        The variables after a ``|``.
    removed
        What was only named after a minus sign.
    absent
        The labels of the terms after a minus sign that were not there to be removed.
    idle_powers
        Terms such as ``x^2``, which cross a variable with itself and so are not a power.
    """

    text: str
    response: Node | None
    intercept: bool
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    conditions: tuple[Node, ...]
    removed: tuple[Node, ...]
    absent: tuple[str, ...]
    idle_powers: tuple[Node, ...]
    strata: tuple[Node, ...] = ()

    @cached_property
    def parts(self) -> tuple[Node, ...]:
        """The distinct variables and calls that the terms are made of."""
        return tuple(dict.fromkeys(part for term in self.terms for part in term))

    @cached_property
    def expanded(self) -> str:
        """The formula with every term written out."""
        terms = [term_label(term) for term in self.terms]
        terms += [node.label for node in self.offsets + self.strata]
        right = (" + ".join(terms) or "1") + ("" if self.intercept else " - 1")
        if self.conditions:
            right += " | " + " + ".join(node.label for node in self.conditions)
        return f"{self.response.label} ~ {right}" if self.response else f"~ {right}"

    def warn_of_absent(self) -> None:
        """Say which terms after a minus sign removed nothing."""
        if self.absent:
            near = suggestion(self.absent[0], set(map(term_label, self.terms)) - set(self.absent))
            warn(
                f"Nothing is removed by - {' - '.join(self.absent[:8])}: no such term comes before "
                f"the minus sign.{near} To subtract, write I(a - b).",
                GAMWarning,
            )


def term_label(parts: Iterable[Node]) -> str:
    """Return the label of the term that is made of ``parts``."""
    return ":".join(part.label for part in parts)


def sides(text: str) -> tuple[Node | None, Node]:
    """Return what stands left of the tilde, if anything, and what stands right of it."""
    if not isinstance(text, str):
        raise FormulaError(
            f'The formula must be text, such as "y ~ s(x)", not {type(text).__name__}. '
            "It comes first, and the data second."
        )
    tree = parse(text)
    if not tree.has_operator("~") or len(tree.args) > 2:
        raise tree.error(text, 'A formula has exactly one ~, as in "y ~ s(x)".')
    return tree.args[0] if tree.kind == "chain" else None, tree.args[-1]


def expand(text: str, columns: Iterable[str] = ()) -> Formula:
    """Expand a formula, in which a dot stands for those ``columns`` that are not on the left."""
    sides(text)
    return _expand(text, tuple(columns) if _has_dot(text) else ())


@lru_cache(maxsize=256)
def _has_dot(text: str) -> bool:
    return any(node.kind == "dot" for node in parse(text).walk())


@lru_cache(maxsize=256)
def _expand(text: str, columns: tuple[str, ...]) -> Formula:
    response, right = sides(text)
    given: list[Node] = []
    if right.has_operator("|"):
        right, *given = right.args
    others = [response, *given] if response else given
    taken = {node.value for other in others for node in other.walk() if node.kind == "name"}
    algebra = _Algebra(text, [name for name in columns if name not in taken])
    terms = sorted((algebra.parts(term) for term in algebra.terms(right)), key=len)
    offsets = tuple(part for term in terms for part in term if part.is_call("offset"))
    is_survival = response is not None and response.is_call("Surv")
    strata = tuple(p for term in terms for p in term if is_survival and p.is_call("strata"))
    for term in terms:
        _check_term(text, term, response)
        if len(term) > 1 and (crossed := [part for part in term if part in strata]):
            message = "strata() cannot be in an interaction. Write x + x:factor(g) + strata(g)."
            raise crossed[0].error(text, message)
    used = {part for term in terms for part in term}
    return Formula(
        text,
        response,
        algebra.intercept,
        tuple(term for term in terms if term[0] not in offsets + strata),
        offsets,
        _conditions(text, given),
        tuple(node for node in algebra.nodes if node not in used),
        # A dot leaves out the columns on the left, so removing one of them again is harmless.
        tuple(
            label for label in algebra.absent if not (columns and label in map(quote_name, taken))
        ),
        tuple(algebra.idle_powers),
        strata,
    )


def _conditions(text: str, given: Sequence[Node]) -> tuple[Node, ...]:
    algebra = _Algebra(text, [])
    terms = [term for node in given for term in algebra.terms(node)]
    return tuple(dict.fromkeys(part for term in terms for part in algebra.parts(term)))


def _check_term(text: str, term: tuple[Node, ...], response: Node | None) -> None:
    for part in term:
        if response and part.label == response.label:
            raise part.error(text, f"{part.label} is the response, so it cannot be a predictor.")
        if part.is_call("offset") and (len(term) > 1 or len(part.args) != 1):
            raise part.error(text, "offset() takes one argument and cannot be in an interaction.")


@cache
def _operator(symbol: str) -> Any:
    operators = DefaultOperatorResolver().operators
    return next(each.to_terms for each in operators if (each.symbol, each.arity) == (symbol, 2))


class _Algebra:
    """Apply formulaic's operators one at a time, so that limits hold before anything is large.

    Each variable or call stands in formulaic's terms as its position in ``nodes``.
    """

    def __init__(self, text: str, dot: Sequence[str]) -> None:
        self.text, self.dot = text, dot
        self.nodes: list[Node] = []
        self.known: dict[str, Term] = {}
        self.idle_powers: list[Node] = []
        self.absent: dict[str, None] = {}
        self.intercept = True
        self.products = 0

    def parts(self, term: Term) -> tuple[Node, ...]:
        return tuple(self.nodes[i] for i in sorted(int(factor.expr) for factor in term.factors))

    def placeholder(self, node: Node) -> Term:
        if node.label not in self.known:
            self.known[node.label] = Term([Factor(str(len(self.nodes)))])
            self.nodes.append(node)
        return self.known[node.label]

    def terms(self, node: Node, adding: bool = True) -> _Terms:
        """Expand one node; ``adding`` is False after a minus sign, where 1 and 0 swap roles."""
        if node.is_call("re") and node.args:
            return dict.fromkeys(map(self.placeholder, _random_terms(self.text, node)))
        if bars := _bar_terms(self.text, node):
            return dict.fromkeys(map(self.placeholder, bars))
        if node.kind in ("name", "call"):
            return {self.placeholder(node): None}
        if node.kind == "dot":
            return self.all_columns(node)
        if node.kind == "group":
            return self.terms(node.args[0], adding)
        if node.kind == "constant" and node.label in ("0", "1"):
            self.intercept = adding == (node.value == 1)
            return {}
        if node.has_operator("+") or node.has_operator("-"):
            return self.sum(node, adding)
        if node.has_operator("^"):
            return self.power(node, adding)
        if node.kind == "chain" and set(node.value) <= {"*", "/", ":", "%in%"}:
            return self.product(node, adding)
        raise node.error(self.text, _not_a_term(node))

    def all_columns(self, dot: Node) -> _Terms:
        if not self.dot:
            raise dot.error(self.text, "The dot stands for the other columns, but there are none.")
        self.check_size(dot, len(self.dot))
        nodes = (Node("name", name, (), quote_name(name), dot.start, dot.end) for name in self.dot)
        return dict.fromkeys(map(self.placeholder, nodes))

    def sum(self, node: Node, adding: bool) -> _Terms:
        total: _Terms = {}
        signs = ("+", *node.value) if node.kind == "chain" else (node.value,)
        for sign, arg in zip(signs, node.args, strict=True):
            terms = self.terms(arg, adding == (sign == "+"))
            if sign == "+":
                total.update(terms)
            else:
                for term in terms:
                    if term in total:
                        del total[term]
                    else:
                        self.note_absent(arg, self.parts(term))
            self.check_size(node, len(total), products=len(terms))
        return total

    def note_absent(self, node: Node, parts: tuple[Node, ...]) -> None:
        if parts[0].is_call("offset"):
            message = f"A minus sign removes a term, but there is no {parts[0].label} to remove. "
            raise node.error(self.text, message + "To subtract z, write + offset(-z).")
        self.absent[term_label(parts)] = None

    def product(self, node: Node, adding: bool) -> _Terms:
        left, *others = (self.operand(arg, adding) for arg in node.args)
        for symbol, right in zip(node.value, others, strict=True):
            if symbol == "%in%":
                # R's b %in% a is b:a alone; formulaic's would add a.
                left = self.apply(node, ":", left, {reduce(Term.__mul__, right): None})
            else:
                left = self.apply(node, symbol, left, right)
        return left

    def power(self, node: Node, adding: bool) -> _Terms:
        base, exponent = node.args
        if exponent.kind != "constant" or type(exponent.value) is not int or exponent.value < 1:
            message = "Here ^ crosses terms and needs a whole number. "
            raise exponent.error(self.text, message + f"For a power, write I({node.label}).")
        if base.kind in ("name", "call") and exponent.value > 1:
            self.idle_powers.append(node)
        result = terms = self.terms(base, adding)
        for _ in range(min(exponent.value, len(terms)) - 1):
            result = self.apply(node, ":", terms, result)
        return result

    def operand(self, node: Node, adding: bool) -> _Terms:
        if terms := self.terms(node, adding):
            return terms
        raise node.error(
            self.text, f"{node.label} has no variable to cross. Put arithmetic in I()."
        )

    def apply(self, node: Node, symbol: str, left: _Terms, right: _Terms) -> _Terms:
        # Terms with many parts take longer to multiply.
        cost = math.prod(sum(1 + len(t.factors) // 8 for t in side) for side in (left, right))
        self.check_size(node, 0, products=cost)
        result = dict.fromkeys(_operator(symbol)(OrderedSet(left), OrderedSet(right)))
        self.check_size(node, len(result))
        return result

    def check_size(self, node: Node, terms: int, products: int = 0) -> None:
        self.products += products
        if terms > MAX_TERMS or self.products > _MAX_PRODUCTS:
            message = f"This expands to too many terms; the limit is {MAX_TERMS:,}."
            raise node.error(self.text, message)


def _groupings(text: str, group: Node) -> list[Node]:
    """Write a/b as a and a:b. Groups are labels, so nothing is computed from them."""
    if not _is_nesting(text, group):
        return [group]
    algebra = _Algebra(text, [])
    return [
        Node("chain", (":",) * (len(parts) - 1), parts, term_label(parts), group.start, group.end)
        if len(parts) > 1
        else parts[0]
        for parts in map(algebra.parts, algebra.terms(group))
    ]


def _random_terms(text: str, call: Node) -> list[Node]:
    """Write re(a/b) as re(a) and re(a:b)."""
    group, *options = call.args
    arguments = [(each, *options) for each in _groupings(text, group)]
    labels = (f"re({', '.join(arg.label for arg in args)})" for args in arguments)
    return [
        replace(call, args=args, label=label) for args, label in zip(arguments, labels, strict=True)
    ]


def _bar_terms(text: str, node: Node) -> list[Node]:
    """Write (x | g) as a call of the bar, on the group and then on what varies by it."""
    if node.kind != "group" or not (bar := node.args[0]).has_operator("|"):
        return []
    if len(bar.args) > 2:
        raise bar.error(text, "A random term has one bar. For 'or', use I(a | b).")
    left, group = bar.args
    symbol = "||" if bar.label.startswith(f"{left.label} || ") else "|"
    return [
        Node(
            "call",
            symbol,
            (each, left),
            f"({left.label} {symbol} {each.label})",
            node.start,
            node.end,
        )
        for each in _groupings(text, group)
    ]


def inner_formula(text: str, node: Node, intercept: bool) -> Formula:
    """Expand what stands before the bar of a random term."""
    algebra = _Algebra(text, [])
    algebra.intercept = intercept
    terms = sorted(map(algebra.parts, algebra.terms(node)), key=len)
    return Formula(text, None, algebra.intercept, tuple(terms), (), (), (), (), ())


def _is_nesting(text: str, node: Node) -> bool:
    """Whether a group is written with / or :. The other operators of formulas are refused."""
    if node.kind == "group":
        return _is_nesting(text, node.args[0])
    if node.kind != "chain" or not set(node.value) & set("+-*^/:"):
        return False
    if set(node.value) - set("/:") or any(arg.kind == "constant" for arg in node.args):
        raise node.error(
            text,
            f"Groups are labels, so {node.label} is not computed. Write a term for each of two "
            "crossed groups, a/b for nested ones, a:b for their cells, or arithmetic in I().",
        )
    for arg in node.args:
        _is_nesting(text, arg)
    return True


def _not_a_term(node: Node) -> str:
    if node.has_operator("|"):
        return "A random term goes in parentheses, as in (1 | g). For 'or', use I(a | b)."
    if node.kind == "constant" and isinstance(node.value, str):
        return f"Text is not a term. For a column, write {quote_name(node.value)}."
    if node.kind == "constant":
        return f"{node.label} is not a term. Put arithmetic in I(), and an odd name in `backticks`."
    return f"{node.label} is not a term. To compute it as a variable, put it in I()."
