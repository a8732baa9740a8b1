"""What many fits have to say: their warnings, gathered in any thread and given once, and errors."""

from collections.abc import Iterable, Sequence

from gamformula.errors import GAMWarning, Note, warn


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
