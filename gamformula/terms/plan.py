"""What the terms of a formula ask of the data, worked out from its text alone."""

from dataclasses import dataclass, replace
from functools import lru_cache

from gamformula.formula.expressions.variable import Role
from gamformula.formula.syntax.algebra import Formula, term_label
from gamformula.formula.syntax.parser import Node
from gamformula.formula.training import Request
from gamformula.terms.arguments import Arguments, match_arguments
from gamformula.terms.base import Term
from gamformula.terms.call import Neighbor
from gamformula.terms.registry import KINDS

# When terms ask different things of one variable, the earliest of these holds.
_STRICTNESS: tuple[Role, ...] = ("numeric", "either", "factor", "group")


@dataclass(frozen=True, eq=False)
class Plan:
    """The kind (unless it is a plain variable) and the arguments of each part of the terms."""

    kinds: dict[Node, type[Term]]
    arguments: dict[Node, Arguments]
    requests: tuple[Request, ...]
    terms: dict[tuple[Node, ...], Neighbor]
    margins: dict[str, tuple[str, ...]]

    def neighbors(self, node: Node) -> tuple[Neighbor, ...]:
        """Describe the terms of the model other than ``node``."""
        return tuple(neighbor for nodes, neighbor in self.terms.items() if nodes != (node,))


@lru_cache(maxsize=256)
def plan_terms(formula: Formula) -> Plan:
    """Match each call to its kind of term, and list the variables to read."""
    parts = formula.parts
    kinds = {n: KINDS[n.value] for n in parts if n.kind == "call" and n.value in KINDS}
    _refuse_crossed_smoothers(formula, kinds)
    arguments = {
        node: match_arguments(formula.text, node, kinds[node].signature)
        if node in kinds
        else Arguments((node,), {})
        for node in parts
    }
    roles: dict[Node, Role] = {
        n: kinds[n].signature.role if n in kinds else "either" for n in parts
    }
    arguments = _separate_factors(arguments, roles)
    requests: dict[str, Request] = {}
    for node, each in arguments.items():
        for arg, role in _requests(each, roles[node]):
            first, held = requests.get(arg.label, (arg, role))
            requests[arg.label] = (first, min(held, role, key=_STRICTNESS.index))
    terms = {nodes: _describe(nodes, kinds, arguments) for nodes in formula.terms}
    return Plan(kinds, arguments, tuple(requests.values()), terms, _margins(formula))


def _margins(formula: Formula) -> dict[str, tuple[str, ...]]:
    """List for each term the others that are marginal to it."""
    sets = {term_label(nodes): frozenset(nodes) for nodes in formula.terms}
    return {
        label: tuple(other for other in sets if sets[other] < own) if len(own) > 1 else ()
        for label, own in sets.items()
    }


def _requests(arguments: Arguments, role: Role) -> list[Request]:
    by: list[Request] = [(arguments.by, "either")] if arguments.by else []
    return [(arg, role) for arg in arguments.data] + by


def _separate_factors(
    arguments: dict[Node, Arguments], roles: dict[Node, Role]
) -> dict[Node, Arguments]:
    """In ``year + re(year)``, read the second as ``factor(year)``: a label means one column."""
    forced = ("factor", "group")
    others = {
        arg.label
        for node, each in arguments.items()
        for arg, role in _requests(each, roles[node])
        if role not in forced
    }

    def declared(arg: Node) -> Node:
        if arg.label not in others:
            return arg
        return Node("call", "factor", (arg,), f"factor({arg.label})", arg.start, arg.end)

    return {
        node: replace(each, data=tuple(map(declared, each.data))) if roles[node] in forced else each
        for node, each in arguments.items()
    }


def _refuse_crossed_smoothers(formula: Formula, kinds: dict[Node, type[Term]]) -> None:
    for nodes in formula.terms:
        for node in nodes:
            if len(nodes) > 1 and node in kinds and kinds[node].is_smoother:
                raise node.error(
                    formula.text,
                    f"{node.label} is a smoother, so it cannot be inside : or *. For a curve per "
                    "group, write g + s(x, by=g); for a surface, te(x, z) or lo(x, z).",
                )


def _describe(
    nodes: tuple[Node, ...], kinds: dict[Node, type[Term]], arguments: dict[Node, Arguments]
) -> Neighbor:
    labels = tuple(arg.label for node in nodes for arg in arguments[node].data)
    if len(nodes) > 1:
        return Neighbor(":", labels)
    by = arguments[nodes[0]].by
    return Neighbor(nodes[0].value if nodes[0] in kinds else "", labels, by.label if by else None)
