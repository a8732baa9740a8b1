"""Decide which kind of term a call is, where one name such as ``s`` serves several."""

from dataclasses import dataclass, replace
from numbers import Real

from gamformula.errors import FormulaError, GAMWarning, warn
from gamformula.formula.expressions.operations import Value
from gamformula.formula.syntax.algebra import inner_formula
from gamformula.formula.syntax.parser import MGCV, Node, parse
from gamformula.formula.training import Learner
from gamformula.terms.arguments import Arguments, match_arguments
from gamformula.terms.base import Term
from gamformula.terms.registry import KINDS
from gamformula.terms.smooth.lagged import MOST_LAGS, Lagged
from gamformula.terms.smooth.options import MGCV_OPTIONS
from gamformula.terms.smooth.random_curves import RandomCurves
from gamformula.terms.smooth.slopes import Slopes
from gamformula.terms.smooth.surface import Surface

_SMOOTHS = ("s", "te", "ti")
_SUMMARIES = ("mean", "median", "min", "max", "sd", "var", "quantile", "range")


@dataclass(frozen=True)
class Reading:
    """What the text of a call leaves open, and the table and the caller's variables settle.

    Attributes
    ----------
    is_surface
        Whether the second argument of s() is data rather than its df.
    lags
        Those of a first argument such as lag(x, 0:21).
    """

    is_surface: bool = False
    lags: tuple[int, ...] = ()


def read_call(node: Node, learner: Learner) -> Reading:
    """Settle what a part of a formula leaves open."""
    if node.kind != "call" or node.value not in _SMOOTHS or not (data := _positional(node)):
        return Reading()
    with node.blame(learner.text):
        is_surface = node.value == "s" and len(data) > 1 and _is_surface(node, learner)
        return Reading(is_surface, _lags(data[0], learner))


def route(text: str, node: Node, reading: Reading) -> tuple[str, type[Term], Arguments]:
    """Return the name that a call amounts to, its kind of term, and its arguments."""
    name, data = node.value, _positional(node)
    if reading.lags:
        if name == "ti" or len(data) > 1:
            raise node.error(
                text,
                "A distributed lag is s(lag(x, 0:k)), or te(lag(x, 0:k)) if the effect of x may "
                "bend. It takes no other variable, and its options must be named.",
            )
        each = tuple(_at_lag(data[0], steps) for steps in reading.lags)
        arguments = match_arguments(text, node, Lagged.signature)
        return "lag", Lagged, replace(arguments, data=each, lags=reading.lags)
    basis = next((arg for arg in node.args if arg.kind == "keyword" and arg.value == "bs"), None)
    bs = basis.args[0].value if basis and name == "s" else None
    if KINDS[name].signature.inner or (bs in ("re", "fs") and len(data) == 2):
        group, left = data if bs is None else data[::-1]
        kind = RandomCurves if bs == "fs" else Slopes
        options = (arg for arg in node.args if arg.kind == "keyword" and arg is not basis)
        arguments = match_arguments(text, replace(node, args=(group, *options)), kind.signature)
        inner = inner_formula(text, left, intercept=bs is None)
        return "re", kind, replace(arguments, inner=inner)
    if bs == "re" and len(data) == 1:
        name, node = "re", replace(node, args=tuple(arg for arg in node.args if arg is not basis))
    elif name == "s" and reading.is_surface:
        return name, Surface, match_arguments(text, node, Surface.signature)
    elif name in _SMOOTHS and len(data) == 1:
        name = "s"
    return name, KINDS[name], match_arguments(text, node, KINDS[name].signature)


def _positional(call: Node) -> list[Node]:
    return [arg for arg in call.args if arg.kind != "keyword"]


def _is_surface(call: Node, learner: Learner) -> bool:
    """Tell whether the second argument of s() is data. A number of the caller's comes first."""
    second = _positional(call)[1]
    is_mgcv = call.label.startswith(MGCV) or any(
        arg.kind == "keyword" and arg.value in MGCV_OPTIONS for arg in call.args
    )
    is_number = second.kind == "name" and isinstance(learner.caller.visible.get(second.value), Real)
    if is_mgcv or not is_number:
        return _reads_rows(second, learner)
    if second.value in learner.source.names:
        warn(
            f"In {call.label}, {second.label} is taken as your variable, and so as the df, though "
            f'the data has such a column too. For a surface, add bs="tp"; else write df=.',
            GAMWarning,
        )
    return False


def _reads_rows(node: Node, learner: Learner) -> bool:
    if node.kind == "name":
        return node.value in learner.source.names
    is_summary = node.kind == "call" and node.value in _SUMMARIES
    return not is_summary and any(_reads_rows(arg, learner) for arg in node.args)


def _steps(lag: Node) -> Node | None:
    """Return the argument of lag() that counts the rows."""
    named = (arg for arg in lag.args[1:] if arg.kind != "keyword" or arg.value in ("k", "n"))
    return next(named, None) if lag.is_call("lag") else None


def _lags(node: Node, learner: Learner) -> tuple[int, ...]:
    if (steps := _steps(node)) is None or "lag" in learner.caller.functions:
        return ()
    value: Value = learner.constant(steps.args[0] if steps.kind == "keyword" else steps)
    if not isinstance(value, tuple):
        return ()
    is_whole = all(isinstance(each, int | float) and each >= 0 and each % 1 == 0 for each in value)
    if not is_whole or list(value) != sorted(set(value)):
        raise FormulaError("The lags must be whole numbers that rise from 0 or more, as in 0:21.")
    if not 3 <= len(value) <= MOST_LAGS:
        raise FormulaError(
            f"A distributed lag takes 3 to {MOST_LAGS} lags, not {len(value):,}. Write a few as "
            "x + lag(x, 1), and thin out many as seq(0, 1000, by=5)."
        )
    return tuple(map(int, value))


def _at_lag(lag: Node, steps: int) -> Node:
    """Return lag(x, 0:k) at one of its lags, placed where that stands in the formula."""
    count = _steps(lag)
    text = f"lag({', '.join(str(steps) if arg is count else arg.label for arg in lag.args)})"
    return replace(parse(text), start=lag.start, end=lag.end)
