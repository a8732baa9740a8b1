"""Results for each row of a Dask table, which stay as lazy as the table."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from gamformula.errors import collect_warnings
from gamformula.models.additive.partitioned.excerpts import Portable
from gamformula.models.additive.partitioned.opening import lag_refusal, refusal
from gamformula.models.additive.partitioned.partitions import Partitions
from gamformula.models.additive.partitioned.reading import Reading
from gamformula.models.additive.partitioned.state import Partitioned
from gamformula.models.additive.saved import Rowless
from gamformula.numerics.arrays import row_blocks

Method = TypeVar("Method", bound=Callable[..., Any])

_BLOCK_ROWS = 200_000
# These use the hat values.
_LEVERAGED = ("hatvalues", "cooks_distance")


def by_partition(method: Method) -> Method:
    """Decorate a method of a fit that has a result for each row of its data, or of ``newdata``."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def dispatched(fit: Any, *args: Any, **kwargs: Any) -> Any:
        evidence = fit._evidence
        if isinstance(evidence, Partitioned) or any(
            map(is_dask_dataframe, (*args, *kwargs.values()))
        ):
            bound = signature.bind(fit, *args, **kwargs)
            bound.apply_defaults()
            _, *rest = bound.arguments.items()
            call = _Call(type(fit), method.__name__, dict(rest))
            if is_dask_dataframe(table := call.options.pop("newdata", None)):
                return _on_new_rows(call, evidence, table)
            if table is None and isinstance(evidence, Partitioned):
                return _on_own_rows(call, evidence)
        return method(fit, *args, **kwargs)

    return cast(Method, dispatched)


@dataclass(frozen=True, eq=False)
class _Call:
    """A method or property of a class of fits, and its arguments."""

    owner: type
    name: str
    options: dict[str, Any]

    def check(self) -> None:
        if self.options.get("interval") == "simultaneous":
            advice = "Predict for a grid of rows in memory."
            raise refusal("A simultaneous band", "it would cover each partition alone", advice)
        if not isinstance(self.options.get("weights"), int | float | None):
            raise refusal(
                "An array for weights=", "it is not split as the rows are", "Give one number."
            )

    def __call__(self, evidence: Any, place: tuple[int, int], **more: Any) -> Any:
        """Make the call. Each ``place`` among the partitions and blocks has draws of its own."""
        seed = {"seed": [self.options["seed"], *place]} if "seed" in self.options else {}
        member = getattr(self.owner(evidence), self.name)
        return member(**self.options | seed | more) if inspect.ismethod(member) else member


def _on_own_rows(call: _Call, state: Partitioned) -> Any:
    call.check()
    fit, study = state.with_leverage if call.name in _LEVERAGED else state.portable, state.study
    with collect_warnings():
        like = call(fit.on(study.table, study.sample.take(slice(0, 2))), (0, 0)).iloc[:0]
    work = functools.partial(_own_rows, call, fit, study.partitioned.reading, like)
    return study.partitioned.partitions.map(work, like)


def _own_rows(
    call: _Call, fit: Portable, reading: Reading, like: Any, part: pd.DataFrame, number: int
) -> Any:
    with collect_warnings():  # the fit gave them
        if (frame := reading.frame(part)) is None:
            return like
        blocks = [fit.on(part, frame.take(rows)) for rows in row_blocks(frame.size, 1, _BLOCK_ROWS)]
    return pd.concat([call(each, (number, at)) for at, each in enumerate(blocks)])


def _on_new_rows(call: _Call, evidence: Any, table: Any) -> Any:
    call.check()
    predictors = evidence.model.predictors
    variables = [v for e in predictors for v in e.design.reader.variables + e.design.reader.offsets]
    sources = {source for variable in variables for source in variable.sources}
    if any(steps for _, steps in sources):
        raise lag_refusal()
    if call.name == "simulate" and any(each.design.groupings for each in predictors):
        reason = "the rows of a new level must share its effect"
        raise refusal("simulate() for new rows of groups", reason, "Pass newdata in memory.")
    partitions = Partitions(table, {name for name, _ in sources})
    work = functools.partial(_new_rows, call, Rowless.of(evidence))
    return partitions.map(work, work(table._meta, 0))


def _new_rows(call: _Call, fit: Rowless, part: pd.DataFrame, number: int) -> Any:
    return call(fit, (number, 0), newdata=part)
