"""What the writers of an expression share: operators, brackets and signs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from gamformula.numerics.symbols import RELATIONS, Call, Expression, Number

# How tightly each kind of expression binds.
OR, AND, RELATION, SUM, PRODUCT, POWER, ATOM = range(7)
_BINDING = {"or": OR, "and": AND, "+": SUM, "*": PRODUCT, "/": PRODUCT}
_BINDING |= dict.fromkeys(RELATIONS, RELATION)


class Written(NamedTuple):
    """Some text, and how tightly it binds."""

    text: str
    binding: int = ATOM


class Writer(ABC):
    """Writes expressions in one language.

    Attributes
    ----------
    operators
        How each infix operator is spelled, if not as in the tree.
    templates
        How each function is written. ``{0}`` is an argument as it is, and ``{atoms[0]}`` the same
        in brackets if it needs them beside an operator.
    """

    operators: ClassVar[Mapping[str, str]]
    templates: ClassVar[Mapping[str, Written]]
    brackets: ClassVar[str] = "({})"

    @abstractmethod
    def other(self, node: Expression) -> Written:
        """Write any node but a call."""

    @abstractmethod
    def function(self, name: str, args: Sequence[str]) -> Written:
        """Write a function that has no template."""

    def write(self, node: Expression, least: int = OR) -> str:
        """Write a node, in brackets if it binds less tightly than ``least``."""
        return self.enclose(self.written(node), least)

    def enclose(self, written: Written, least: int) -> str:
        """Return the text, in brackets if it binds less tightly than ``least``."""
        return written.text if written.binding >= least else self.brackets.format(written.text)

    def written(self, node: Expression) -> Written:
        """Write a node."""
        return self.call(node) if isinstance(node, Call) else self.other(node)

    def call(self, node: Call) -> Written:
        """Write an operator or a function."""
        name = node.function
        if name == "+":
            return Written(" ".join(self.summands(node.args)), SUM)
        if name in _BINDING and name not in self.templates:
            binding, first = _BINDING[name], node.args[0]
            # A leading minus sign needs no brackets.
            least = SUM if isinstance(first, Number) else binding + (binding == RELATION)
            texts = [self.write(first, least), *(self.write(e, binding + 1) for e in node.args[1:])]
            is_signed = texts[0].startswith("-")
            text = self.operators.get(name, f" {name} ").join(texts)
            return Written(text, min(binding, SUM) if is_signed else binding)
        args = list(map(self.written, node.args))
        texts = [each.text for each in args]
        if name not in self.templates:
            return self.function(name, texts)
        template, binding = self.templates[name]
        atoms = [self.enclose(each, ATOM) for each in args]
        return Written(template.format(*texts, atoms=atoms), binding)

    def summands(self, terms: Sequence[Expression]) -> list[str]:
        """Write the terms of a sum, each but the first after its sign."""
        texts = [self.write(terms[0], SUM)]
        for term in terms[1:]:
            size = _without_minus(term)
            texts.append(f"{'+' if size is None else '-'} {self.write(size or term, PRODUCT)}")
        return texts


def _without_minus(node: Expression) -> Expression | None:
    """Return the opposite of a node that starts with a minus sign."""
    if isinstance(node, Number):
        return -node if node.value < 0 else None
    if not isinstance(node, Call):
        return None
    if node.function == "negative":
        return node.args[0]
    first = _without_minus(node.args[0]) if node.function == "*" else None
    return first and Call("*", (first, *node.args[1:]))
