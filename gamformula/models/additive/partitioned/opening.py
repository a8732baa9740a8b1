"""Before the first pass: refuse what partitions cannot do, and pick out the columns to read."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from narwhals.dependencies import get_dask_dataframe

from gamformula.families.base import Family
from gamformula.families.cox import Cox
from gamformula.families.several.base import Several
from gamformula.families.several.extended import DISPERSION, INFLATION
from gamformula.formula.expressions.functions import FACTOR_MAKERS, LEARNING_FUNCTIONS
from gamformula.formula.syntax.dependence import read_dependence
from gamformula.formula.syntax.parser import Node, parse
from gamformula.formula.training import Learner
from gamformula.models.additive.partitioned.partitions import Partitions
from gamformula.models.additive.partitioned.reading import BESIDE, Rule
from gamformula.models.options import check_choice
from gamformula.terms.plan import Plan, plan_for

_IN_MEMORY = "Fit it to a table in memory, such as data.compute()."
_ONE_PREDICTOR = "its passes sum the rows of one linear predictor"


class Opened(NamedTuple):
    """A table, the ``rule`` for its rows, a ``learner`` of its columns, and the terms' plan."""

    partitions: Partitions
    rule: Rule
    learner: Learner
    plan: Plan


def refusal(what: str, reason: str, advice: str = _IN_MEMORY) -> ValueError:
    """Return the error for something that cannot be done a partition at a time."""
    return ValueError(f"{what} cannot be used with a Dask table, since {reason}. {advice}")


def lag_refusal() -> ValueError:
    """Return the error for a lag."""
    advice = "Make the lagged column first, with shift()."
    return refusal("lag()", "the earlier row may be in another partition", advice)


def calls(nodes: Iterable[Node], names: Iterable[str], learner: Learner) -> Iterator[Node]:
    """Yield the calls of these built-in functions within some expressions."""
    for node in (each for root in nodes for each in root.walk()):
        if node.kind == "call" and node.value not in learner.caller.functions:
            name = node.value.removeprefix("np.").removeprefix("numpy.")
            yield from [node] * (name in names and bool(node.args))


def statistics(nodes: Iterable[Node], learner: Learner) -> list[Node]:
    """Return the calls within some expressions that take a statistic of a column."""
    found = calls(nodes, LEARNING_FUNCTIONS.keys() - FACTOR_MAKERS, learner)
    return [node for node in found if _columns([node.args[0]], learner) and not _is_given(node)]


def _is_given(node: Node) -> bool:
    """Tell whether a call is a cut() at breaks that are listed."""
    breaks = [arg.args[0] for arg in node.args if arg.kind == "keyword" and arg.value == "breaks"]
    return node.is_call("cut") and any(each.is_call("c") for each in (*breaks, *node.args[1:2]))


def _columns(nodes: Iterable[Node], learner: Learner) -> set[str]:
    names = {each.value for node in nodes for each in node.walk() if each.kind == "name"}
    return names & learner.source.names.keys()


def open_table(formula: str, arguments: dict[str, Any], family: Family) -> Opened:
    """Check a model against the columns of a table. No row is read."""
    table, errors = arguments["data"], read_dependence(arguments["errors"])
    _check_model(arguments, family)
    functions = dict(arguments["functions"] or {})
    learner = Learner(formula, table._meta_nonempty, functions, arguments["variables"])
    learner.check_shape(response=True, conditions=False, offsets=True, cbind=True)
    texts = {name: arguments[name] for name in BESIDE if isinstance(arguments[name], str)}
    choosers = [parse(text) for text in texts.values() if text not in learner.source.names]
    nodes = [parse(formula), *learner.formula.parts, *choosers, *(errors.groups if errors else ())]
    if any(calls(nodes, ["lag"], learner)):
        raise lag_refusal()
    for node in statistics([*choosers, *(errors.groups if errors else ())], learner):
        raise refusal(
            f"{node.value}() in weights=, subset= or errors=",
            "it would be taken of each partition alone",
            "Compute it first, and write the number in.",
        )
    for node in (each for root in nodes for each in root.walk() if each.kind == "name"):
        if node.value not in learner.source.names:
            learner.caller.has(node.value)
    plan, needed = plan_for(learner), _columns(nodes, learner) | set(texts.values())
    for name, column in BESIDE.items():
        if isinstance(arguments[name], get_dask_dataframe().Series):
            table = table.assign(**{column: arguments[name]})
        elif arguments[name] is not None and name not in texts:
            advice = "Give the name of a column, an expression, or a Dask column."
            raise refusal(f"An array for {name}=", "it is not split as the rows are", advice)
    rule = Rule(
        formula,
        plan.requests,
        texts.get("weights"),
        texts.get("subset"),
        arguments["missing"],
        arguments["errors"],
        functions,
        dict(learner.caller.used),
    )
    return Opened(Partitions(table, {*needed, *BESIDE.values()}), rule, learner, plan)


def _check_model(arguments: dict[str, Any], family: Family) -> None:
    check_choice("missing", arguments["missing"], ("drop", "raise"))
    errors = read_dependence(arguments["errors"])
    for name in (DISPERSION, INFLATION):
        if arguments[name] is not None:
            raise refusal(f"{name}=", _ONE_PREDICTOR)
    if isinstance(family, Several):
        raise refusal(f"The {family.name} family", _ONE_PREDICTOR)
    if isinstance(family, Cox):
        raise refusal("Cox's model", "its risk sets reach across all the partitions")
    if errors and errors.kind in ("ar1", "hac"):
        raise refusal(
            f"errors={errors.text!r}",
            "a series runs across the partitions",
            'Use "cluster(id)" for series that are independent of each other.',
        )
    if str(arguments["method"]).lower() == "loocv":
        raise refusal('method="loocv"', "each try would take a pass", 'Use "reml" or "gcv".')
