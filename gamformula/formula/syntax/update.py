"""The text of a formula after a change such as ". ~ . + s(z) - x"."""

from gamformula.formula.syntax.algebra import expand, sides
from gamformula.formula.syntax.blame import suggestion
from gamformula.formula.syntax.parser import Node, parse


def update_formula(old: str, change: str) -> str:
    """Put the sides of ``old`` in place of the dots of ``change``, and write out the terms.

    ``old`` must have no dot of its own: pass ``Reader.expanded``. Without a left side,
    ``change`` keeps the response.

    Examples
    --------
    >>> update_formula("y ~ x + g", "log(.) ~ . + s(z) - x")
    'log(y) ~ g + s(z)'
    """
    old_left, old_right = sides(old)
    left, right = sides(change)
    response = _substitute(change, left, old_left) if left else old_left.label if old_left else ""
    updated = expand(f"{response} ~ {_substitute(change, right, old_right)}")
    known = {node.label for node in old_right.walk()}
    for node in updated.removed:
        if node.label not in known:
            near = suggestion(node.label, known)
            raise node.error(updated.text, f"The model has no {node.label} to remove.{near}")
    updated.warn_of_absent()
    return updated.expanded


def _substitute(text: str, side: Node, old: Node | None) -> str:
    """Return one side of ``text`` with ``old`` in place of each dot."""
    if side.kind == "dot":
        return old.label if old else ""
    pieces, position = [], side.start
    for node in side.walk():
        if node.kind == "dot" and old:
            needs_brackets = old.kind in ("chain", "unary")
            pieces += [
                text[position : node.start],
                f"({old.label})" if needs_brackets else old.label,
            ]
            position = node.end
    return parse("".join([*pieces, text[position : side.end]])).label
