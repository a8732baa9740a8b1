"""Read the text of ``errors=``: which dependence is assumed, and the columns that describe it."""

from dataclasses import dataclass
from functools import lru_cache

from gamformula.errors import FormulaError
from gamformula.formula.syntax.parser import Node, parse

_FORMS = (
    '"robust", "cluster(id)", "cluster(firm, year)", "hac(12)", "hac(12, time)" or "ar1(time | id)"'
)
_TYPES = {"robust": ("HC3", "HC0", "HC1", "HC2"), "cluster": ("CR3", "HC0", "HC1")}
_SAME_TYPES = {"CR0": "HC0", "CR1": "HC1", "HC3": "CR3", "JACKKNIFE": "CR3"}


@dataclass(frozen=True, eq=False)
class Dependence:
    """One of the ``kind``s "robust", "cluster", "hac" and "ar1", with its arguments.

    Attributes
    ----------
    groups
        The clusters, or the series of an AR(1).
    time
        None for the order of the rows.
    """

    text: str
    kind: str
    type: str = ""
    lags: int = 0
    groups: tuple[Node, ...] = ()
    time: Node | None = None


def read_dependence(text: object) -> Dependence | None:
    """Return what ``errors=`` says; None is independent errors."""
    if text is not None and not isinstance(text, str):
        raise ValueError(f"errors must be text such as {_FORMS}, not {type(text).__name__}.")
    return None if text is None else _read(text)


@lru_cache(maxsize=64)
def _read(text: str) -> Dependence:
    call = parse(text)
    kind = str(call.value).lower() if call.kind in ("name", "call") else ""
    args = [arg for arg in call.args if arg.kind != "keyword"]
    named = {arg.value: arg.args[0] for arg in call.args if arg.kind == "keyword"}
    types, typed = _TYPES.get(kind, ("",)), named.pop("type", None)
    name = str(typed.value).upper() if typed else types[0]
    name = name if name in types else _SAME_TYPES.get(name, name)
    if typed and name not in types:
        raise typed.error(
            text, f"The type of {kind} errors can be {', '.join(types) or 'nothing'}."
        )
    if kind == "robust" and not args and not named:
        return Dependence(text, kind, name)
    if kind == "cluster" and 1 <= len(args) <= 2 and not named:
        return Dependence(text, kind, name, groups=tuple(args))
    if kind == "hac" and 1 <= len(args) <= 2 and not named and type(args[0].value) is int:
        return Dependence(text, kind, lags=args[0].value, time=args[1] if args[1:] else None)
    if kind == "ar1" and len(args) <= 1 and not named:
        if not args:
            return Dependence(text, kind)
        time, *groups = args[0].args if args[0].has_operator("|") else args
        if len(groups) < 2:
            named_time = None if time.label == "1" else time
            return Dependence(text, kind, groups=tuple(groups), time=named_time)
    raise FormulaError(f"errors={text!r} cannot be read. Write one such as {_FORMS}.")
