"""Read ``Surv(time, status)`` and ``Surv(start, stop, event)``."""

from collections.abc import Sequence

from gamformula.formula.syntax.parser import Node

_ELSEWHERE = {
    "cluster": 'Pass errors="cluster(id)" instead.',
    "frailty": "Write (1 | g) for a normal frailty.",
    "pspline": "Write s(x).",
    "tt": "Split the rows into intervals, and write Surv(start, stop, event).",
}


def _is_usual_type(arg: Node) -> bool:
    is_type = arg.kind == "keyword" and arg.value == "type"
    return is_type and arg.args[0].kind == "constant" and arg.args[0].value in ("right", "counting")


def survival_parts(text: str, left: Node | None, parts: Sequence[Node]) -> list[Node]:
    """Return the status and then the times, if the left side of a formula is a call of Surv."""
    if left is None or not left.is_call("Surv"):
        return []
    args = [arg for arg in left.args if not _is_usual_type(arg)]
    names = ["time", "time2", "event"] if len(args) == 3 else ["time", "event"]
    given = {arg.value: arg.args[0] for arg in args if arg.kind == "keyword"}
    if len(args) not in (2, 3) or not given.keys() <= set(names):
        raise left.error(
            text,
            "Write Surv(time, status) or Surv(start, stop, event). Only right censoring and "
            "late entry can be fitted.",
        )
    for node in parts:
        if node.kind == "call" and (name := node.value.split(".")[0]) in _ELSEWHERE:
            raise node.error(text, f"{node.value}() is not a term here. {_ELSEWHERE[name]}")
    unnamed = (arg for arg in left.args if arg.kind != "keyword")
    *times, status = (given[name] if name in given else next(unnamed) for name in names)
    return [status, *times]
