"""The errors and warnings that users see, and the line of their code that these blame."""

import sys
import warnings
from types import FrameType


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


def calling_frame() -> tuple[FrameType, int]:
    """Return the nearest stack frame outside this package, and its depth above the caller."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OUR_FRAMES:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str, category: type[GAMWarning]) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    warnings.warn(message, category, stacklevel=calling_frame()[1] + 1)


# functools stands between our own frames whenever a cached property is computed.
_OUR_FRAMES = ("gamformula", "functools")
