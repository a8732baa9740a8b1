"""Check the options that models take, and word their refusals alike."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from gamformula.formula.syntax.blame import listing


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse an option that is not among its ``choices``."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def is_number(value: object) -> bool:
    """Tell whether an option is a real number, which True and False are not."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(name: str, value: object, least: int, most: int) -> int:
    """Return an option as an int, or refuse it."""
    if isinstance(value, numbers.Integral) and least <= int(value) <= most:
        return int(value)
    raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def by_label(name: str, values: Mapping[Any, Any], labels: Sequence[str]) -> dict[str, Any]:
    """Key an option by the labels that it names, ignoring spaces, and refuse other keys."""
    known = {label.replace(" ", "").strip("`"): label for label in labels}
    keyed = {key: known.get(str(key).replace(" ", "").strip("`")) for key in values}
    if unknown := [key for key, label in keyed.items() if label is None]:
        raise ValueError(f"{name} names {listing(unknown)}, but can name only {listing(labels)}.")
    return {str(label): values[key] for key, label in keyed.items()}
