"""Run the public calls with one BLAS thread.

The matrices here are small, and numpy and scipy each bring a pool of threads that spin while they
wait. Calls that alternate between the two can run many times slower than on one thread.
"""

import functools
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The setting belongs to the process, so of any overlapping calls only the first changes it.
_LIMITING = threading.Lock()


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def on_one_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function to run with one BLAS thread, and to put the caller's setting back."""

    @functools.wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if not _LIMITING.acquire(blocking=False):
            return function(*args, **kwargs)
        try:
            if all(library.get_num_threads() == 1 for library in _blas().lib_controllers):
                return function(*args, **kwargs)
            with _blas().limit(limits=1):
                return function(*args, **kwargs)
        finally:
            _LIMITING.release()

    return limited


class OnOneThread:
    """A base for fits. They compute lazily, so each public method and property is decorated."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, member in list(vars(cls).items()):
            if name.startswith("_"):
                continue
            if isinstance(member, FunctionType):
                setattr(cls, name, on_one_thread(member))
            elif isinstance(member, property) and member.fget:
                setattr(cls, name, property(on_one_thread(member.fget)))
            elif isinstance(member, functools.cached_property):
                member.func = on_one_thread(member.func)
