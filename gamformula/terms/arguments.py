"""Match the arguments of a call in a formula to the signature of its kind of term."""

from collections.abc import Mapping
from dataclasses import dataclass

from gamformula.formula.syntax.algebra import Formula
from gamformula.formula.syntax.blame import suggestion
from gamformula.formula.syntax.parser import MGCV, Node, parse
from gamformula.terms.call import Signature

_CHOSEN = 'Set the smoothness with df=, or let df="auto" choose it.'
_MGCV = {
    "sp": "Its number belongs to mgcv's own scaling of the penalty. Fix the df instead, as in "
    "s(x, df=4), or leave it out.",
    "id": "It would need one smoothing parameter for several curves. Leave it out to give each "
    'its own; the curves of s(x, g, bs="fs") share theirs.',
    "xt": "It would need options of mgcv's own bases, such as a sample of knots. Leave it out.",
    "pc": "It only shifts the curve. Leave it out, and give partial_effect() a reference=.",
    "np": "It would need mgcv's own scaling of the margins. Leave it out.",
    "d": "It would need margins in several variables. Leave it out to give each variable a margin.",
}
# With any of these, s() is mgcv's, which chooses its smoothness.
_IMPLY_CHOSEN = {"k", "bs", "m", "fx"}


@dataclass(frozen=True)
class Arguments:
    """The arguments of one term, not yet evaluated."""

    data: tuple[Node, ...]
    options: Mapping[str, Node]
    by: Node | None = None
    lags: tuple[int, ...] = ()
    inner: Formula | None = None


def match_arguments(text: str, call: Node, signature: Signature) -> Arguments:
    """Split the arguments of ``call``, which is part of ``text``, into data and options."""
    names = [*signature.options, *["by"] * signature.by]
    named: dict[str, Node] = {}
    for arg in call.args:
        if arg.kind == "keyword":
            name = _full_name(arg.value, names)
            if name is None:
                raise arg.error(text, _unknown_argument(call, arg, names))
            if name in named:
                raise arg.error(text, f"{call.label} is given {name} twice.")
            named[name] = arg.args[0]
    data = [arg for arg in call.args if arg.kind != "keyword"]
    least, most = signature.data
    if most == 1:
        # As in R, the other positional arguments fill the options that were not named.
        free = [name for name in signature.options if name not in {*named, *signature.named}]
        named.update(zip(free, data[1:], strict=False))
        del data[1 : 1 + len(free)]
    if not least <= len(data) <= most:
        count = f"{least} to {most} variables" if least < most else f"{least} variable"
        advice = " For a surface, write te(x, z) or lo(x, z)." * (len(data) > most == 1)
        message = f"{call.value}() takes {count}{'s' * (1 < least == most)}, not {len(data)}."
        raise call.error(text, message + advice)
    is_mgcv = call.label.startswith(MGCV) or call.value != "s" or _IMPLY_CHOSEN & named.keys()
    if is_mgcv and "auto" in signature.words:
        named.setdefault("df", parse('"auto"'))
    by = named.pop("by", None)
    return Arguments(tuple(data), named, by)


def _full_name(typed: str, names: list[str]) -> str | None:
    """Complete a name as R does, but from three letters up: k= must not pass for knots=."""
    matches = [name for name in names if len(typed) > 2 and name.startswith(typed)]
    return typed if typed in names else matches[0] if len(matches) == 1 else None


def _unknown_argument(call: Node, arg: Node, names: list[str]) -> str:
    message = f"{call.value}() has no argument {arg.label.partition('=')[0]}"
    if arg.value in _MGCV and call.value in ("s", "te", "ti"):
        return f"{message}, which is mgcv's. {_MGCV[arg.value]}"
    if arg.value == "by" and call.value == "s" and not names:
        return f'{message} with bs="re". For a random slope in x, write s(x, g, bs="re").'
    if arg.value == "shape":
        return f"{message}. Only a curve of one variable, s(x), can be held to a shape."
    if arg.value == "df" and "k" in names:
        return f"{message}: the data choose its df. Give k= to limit them, or to fix them with fx=."
    if arg.value == "spar":
        return f"{message}. {_CHOSEN}"
    if arg.value == "by" and "k" not in names:
        return f"{message}. For a curve per group, write g + s(x, by=g) or ns(x, 4) * g."
    takes = f"It takes {', '.join(names)}." if names else "It takes only its variables."
    return f"{message}.{suggestion(arg.value, names)} {takes}"
