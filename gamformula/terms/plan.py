"""What the terms of a formula ask of the data."""

from dataclasses import dataclass, replace
from functools import lru_cache

from gamformula.formula.expressions.variable import Role
from gamformula.formula.syntax.algebra import Formula, term_label
from gamformula.formula.syntax.parser import Node
from gamformula.formula.training import Learner, Request
from gamformula.terms.arguments import Arguments
from gamformula.terms.base import Term
from gamformula.terms.call import Neighbor
from gamformula.terms.registry import KINDS
from gamformula.terms.routes import Reading, read_call, route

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


def plan_for(learner: Learner) -> Plan:
    """Plan the terms of a formula that is about to be learned from a table."""
    formula = learner.formula
    return plan_terms(formula, tuple(read_call(node, learner) for node in formula.parts))


@lru_cache(maxsize=256)
def plan_terms(formula: Formula, readings: tuple[Reading, ...] = ()) -> Plan:
    """Match each call to its kind of term, and list the variables to read.

    ``readings`` has one for each part. Without them, what the text leaves open is taken as options.
    """
    parts, names, kinds, arguments = formula.parts, {}, {}, {}
    _refuse_crossed_smoothers(formula)
    for node, reading in zip(parts, readings or [Reading()] * len(parts), strict=True):
        arguments[node] = Arguments((node,), {})
        if node.kind == "call" and node.value in KINDS:
            names[node], kinds[node], arguments[node] = route(formula.text, node, reading)
    inner = [part for each in arguments.values() if each.inner for part in each.inner.parts]
    for node in inner:
        own = Arguments((node,), {})
        if node.kind == "call" and node.value in KINDS:
            _, kinds[node], own = route(formula.text, node, Reading())
        # These are learned first, for the terms that hold them.
        arguments = {node: own} | arguments
    roles: dict[Node, Role] = {
        n: kinds[n].signature.role if n in kinds else "either" for n in arguments
    }
    arguments = _separate_factors(arguments, roles)
    requests: dict[str, Request] = {}
    for node, each in arguments.items():
        for arg, role in _requests(each, roles[node]):
            first, held = requests.get(arg.label, (arg, role))
            requests[arg.label] = (first, min(held, role, key=_STRICTNESS.index))
    terms = {nodes: _describe(nodes, names, arguments) for nodes in formula.terms}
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


def _refuse_crossed_smoothers(formula: Formula) -> None:
    for nodes in formula.terms:
        for node in nodes:
            kind = KINDS.get(node.value) if node.kind == "call" else None
            if len(nodes) > 1 and kind and kind.is_smoother:
                raise node.error(
                    formula.text,
                    f"{node.label} is a smoother, so it cannot be inside : or *. For a curve per "
                    "group, write g + s(x, by=g); for a surface, te(x, z) or lo(x, z).",
                )


def _describe(
    nodes: tuple[Node, ...], names: dict[Node, str], arguments: dict[Node, Arguments]
) -> Neighbor:
    labels = tuple(arg.label for node in nodes for arg in arguments[node].data)
    if len(nodes) > 1:
        return Neighbor(":", labels)
    by = arguments[nodes[0]].by
    return Neighbor(names.get(nodes[0], ""), labels, by.label if by else None)
