"""Match the arguments of a call in a formula to the signature of its kind of term."""

from collections.abc import Mapping
from dataclasses import dataclass

from gamformula.formula.blame import suggestion
from gamformula.formula.syntax import Node
from gamformula.terms.call import Signature

_CHOSEN = 'Set the smoothness with df=, or let df="auto" choose it.'
_MGCV = {
    "k": 'For k=10, write df="auto" to choose the smoothness, or df=9 to fix it.',
    "bs": 'For bs="cr", "tp" or "ps", leave it out and write df="auto"; for bs="cc", write '
    'period=; for bs="re", write re(g); for bs="fs", write by=.',
    "fx": "For a spline without a penalty, write ns(x, df).",
    "sp": _CHOSEN,
    "m": "The penalty is always on the second derivative. " + _CHOSEN,
    **dict.fromkeys(("id", "xt", "pc", "np", "d", "mc"), "It has no equivalent here."),
}


@dataclass(frozen=True)
class Arguments:
    """The arguments of one term, not yet evaluated."""

    data: tuple[Node, ...]
    options: Mapping[str, Node]
    by: Node | None = None


def match_arguments(text: str, call: Node, signature: Signature) -> Arguments:
    """Split the arguments of ``call``, which is part of ``text``, into data and options."""
    named: dict[str, Node] = {}
    for arg in call.args:
        if arg.kind == "keyword":
            if arg.value not in signature.options and not (signature.by and arg.value == "by"):
                raise arg.error(text, _unknown_argument(call, arg, signature))
            if arg.value in named:
                raise arg.error(text, f"{call.label} is given {arg.value} twice.")
            named[arg.value] = arg.args[0]
    data = [arg for arg in call.args if arg.kind != "keyword"]
    least, most = signature.data
    if most == 1:
        # As in R, the other positional arguments fill the options that were not named.
        free = [name for name in signature.options if name not in named]
        named.update(zip(free, data[1:], strict=False))
        del data[1 : 1 + len(free)]
    if not least <= len(data) <= most:
        count = f"{least} to {most} variables" if least < most else f"{least} variable"
        advice = " For a surface, write te(x, z) or lo(x, z)." * (len(data) > most == 1)
        message = f"{call.value}() takes {count}{'s' * (1 < least == most)}, not {len(data)}."
        raise call.error(text, message + advice)
    by = named.pop("by", None)
    return Arguments(tuple(data), named, by)


def _unknown_argument(call: Node, arg: Node, signature: Signature) -> str:
    names = [*signature.options, *["by"] * signature.by]
    message = f"{call.value}() has no argument {arg.label.partition('=')[0]}"
    if arg.value in _MGCV and call.value == "s":
        return f"{message}, which is mgcv's. {_MGCV[arg.value]}"
    if arg.value == "spar":
        return f"{message}. {_CHOSEN}"
    if arg.value == "by":
        return f"{message}. Cross a parametric term with *, as in ns(x, 4) * g, or use s(x, by=g)."
    takes = f"It takes {', '.join(names)}." if names else "It takes only its variables."
    return f"{message}.{suggestion(arg.value, names)} {takes}"
