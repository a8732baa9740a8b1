"""What many fits have to say: their warnings, gathered in any thread and given once, and errors."""

import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple

from gamformula.errors import GAMWarning, warn


class Note(NamedTuple):
    """A warning that has not been given yet."""

    category: type[GAMWarning]
    message: str


class _Collector:
    """The warning filters belong to the whole process, so all threads share one change to them."""

    def __init__(self) -> None:
        self.lock, self.undo = threading.Lock(), ExitStack()
        self.notes: dict[int, list[Note]] = {}
        self.show_others = warnings.showwarning

    def show(self, message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        notes = self.notes.get(threading.get_ident())
        if notes is not None and issubclass(category, GAMWarning):
            notes.append(Note(category, str(message)))
        else:
            self.show_others(message, category, *place, **more)

    @contextmanager
    def collect(self) -> Iterator[list[Note]]:
        """Yield a list that takes this thread's GAMWarnings. Uses must not be nested."""
        with self.lock:
            if not self.notes:
                self.undo.enter_context(
                    warnings.catch_warnings(action="always", category=GAMWarning)
                )
                self.show_others, warnings.showwarning = warnings.showwarning, self.show
            notes = self.notes[threading.get_ident()] = []
        try:
            yield notes
        finally:
            with self.lock:
                del self.notes[threading.get_ident()]
                if not self.notes:
                    self.undo.close()


_COLLECTOR = _Collector()


def collect_warnings() -> AbstractContextManager[list[Note]]:
    """Return a context that yields a list of the GAMWarnings raised in it, and shows none."""
    return _COLLECTOR.collect()


def warn_once(
    own: Iterable[Note], trials: Sequence[tuple[str, Sequence[Note]]], described: str
) -> None:
    """Give each of the ``own`` warnings, and one for each category among the other ``trials``.

    A trial is the formula and the warnings of one fit; ``described`` says what those fits are.
    """
    given = dict.fromkeys(own)
    for category, message in given:
        warn(message, category)
    found: dict[type[GAMWarning], list[tuple[str, str]]] = {}
    for formula, notes in trials:
        for category, message in dict(note for note in notes if note not in given).items():
            found.setdefault(category, []).append((formula, message))
    for category, ((formula, message), *others) in found.items():
        count = f"{1 + len(others):,} of {len(trials):,}"
        warn(f"In {count} {described}, first for {formula}: {message}", category)


def reason(error: Exception) -> str:
    """Return the message of an error, without the lines that underline the formula."""
    return str(error).partition("\n")[0]
