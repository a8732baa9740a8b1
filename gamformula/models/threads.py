"""Run the public calls with one BLAS thread.

The matrices here are small, and numpy and scipy each bring a pool of threads that spin while they
wait. Calls that alternate between the two can run many times slower than on one thread.
Setting the environment variable GAMFORMULA_LIMIT_THREADS to 0 turns the limit off.
"""

import functools
import os
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

SWITCH = "GAMFORMULA_LIMIT_THREADS"


@functools.cache
def _libraries(per_thread: bool) -> list[Any]:
    """Return the BLAS libraries that have a setting for each thread, or one for the process."""
    return [
        each
        for each in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread
        == (each.internal_api == "mkl" or each.info().get("threading_layer") == "openmp")
    ]


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # From 3.8, threadpoolctl ignores all other threads until the one that set OpenBLAS lets go.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


class _Limit:
    """A limit that the first of overlapping calls sets, and the last lifts."""

    per_thread = False

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.changed: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                for library in _libraries(self.per_thread):
                    if (count := library.get_num_threads()) != 1 and os.environ.get(SWITCH) != "0":
                        _set_threads(library, 1)
                        self.changed += [(library, count)] * (library.get_num_threads() == 1)
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            while self.changed and not self.users:
                _set_threads(*self.changed.pop())


class _ThreadLimit(_Limit, threading.local):
    """The same, counted and lifted by each thread for itself."""

    per_thread = True


_SHARED, _OWN = _Limit(), _ThreadLimit()
if hasattr(os, "register_at_fork"):
    # A child process would wait for ever on a lock that another thread held at the fork.
    os.register_at_fork(after_in_child=lambda: setattr(_SHARED, "lock", threading.Lock()))


def on_one_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function to run with one BLAS thread, and to put the caller's setting back."""

    @functools.wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with _SHARED, _OWN:
            return function(*args, **kwargs)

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
