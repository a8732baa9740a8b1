"""The errors and warnings that users see, and the line of their code that these blame."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple


class FormulaError(ValueError):
    """The formula cannot be read, or asks for something that does not exist."""


class DataError(ValueError):
    """The data cannot support what was asked."""


class GAMWarning(UserWarning):
    """The base of all warnings of this package."""


class ConvergenceWarning(GAMWarning):
    """An iteration stopped at its limit."""


class SeparationWarning(GAMWarning):
    """Some rows are predicted perfectly, so that an estimate is infinite."""


class ExtrapolationWarning(GAMWarning):
    """New data lies beyond the training range."""


class RankWarning(GAMWarning):
    """Some columns are linear combinations of others."""


class DataWarning(GAMWarning):
    """The data can be used, but may not be what was meant."""


class Note(NamedTuple):
    """A warning that was held back."""

    category: type[GAMWarning]
    message: str


_NOTES: ContextVar[list[Note] | None] = ContextVar("notes", default=None)


def calling_frame() -> tuple[FrameType, int]:
    """Return the nearest stack frame outside this package, and its depth above the caller."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OUR_FRAMES:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str, category: type[GAMWarning]) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    notes = _NOTES.get()
    if notes is None:
        warnings.warn(message, category, stacklevel=calling_frame()[1] + 1)
    else:
        notes.append(Note(category, message))


@contextmanager
def collect_warnings() -> Iterator[list[Note]]:
    """Yield a list that takes this thread's warnings from ``warn``, which are then not shown."""
    notes: list[Note] = []
    token = _NOTES.set(notes)
    try:
        yield notes
    finally:
        _NOTES.reset(token)


@contextmanager
def each_warning_once(by_kind: bool = False) -> Iterator[None]:
    """Give afterwards each distinct warning, or ``by_kind`` the first of each category."""
    with collect_warnings() as notes:
        yield
    for category, message in dict(reversed(notes)).items() if by_kind else dict.fromkeys(notes):
        warn(message, category)


# functools stands between our own frames whenever a cached property is computed, and scikit-learn
# and joblib between the user and an estimator in a pipeline or a search.
_OUR_FRAMES = ("gamformula", "functools", "sklearn", "joblib")
