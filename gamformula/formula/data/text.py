"""Notice text that was probably meant to be something else."""

import re
import unicodedata

from gamformula.errors import DataError, DataWarning, warn
from gamformula.formula.data.columns import Factor
from gamformula.formula.syntax.blame import listing

MAX_NUMBER_LIKE_LEVELS = 20

# Digits with any grouping or decimal marks, perhaps with a sign, a currency or a percent sign.
_NUMBER = re.compile(
    r"[-+\u2212(<>']?\s?[$€£¥]?\s?-?(?:\d[\d,.'\u2019\s]*|[.,]\d+)(?:[eE][-+]?\d+)?\s?[%$€£¥)]?"
)
_DATE = re.compile(r"(?:\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}|\d\d?:\d\d)(?:[ T:].*)?")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]*,\d+")
_MERGE = "If they are the same, clean the column, as with .str.strip().str.lower()."
_BLANKS = ("", "na", "nan", "n/a", "#n/a", "null")


def _mostly(pattern: re.Pattern[str], factor: Factor) -> bool:
    sample = factor.levels[:: 1 + len(factor.levels) // 500]
    return 2 * sum(bool(pattern.fullmatch(str(level).strip())) for level in sample) > len(sample)


def _conversion(label: str, factor: Factor) -> str | None:
    """If the text mostly reads as numbers or dates, say so and how to convert it."""
    found = f"{label} is text, such as {factor.levels[len(factor.levels) // 2]!r}, that reads as"
    if _mostly(_DATE, factor):
        return f"{found} dates or times. Convert it with pd.to_datetime"
    if not _mostly(_NUMBER, factor):
        return None
    odd = [name for name in factor.names[:10_000] if not _NUMBER.fullmatch(name.strip())]
    exceptions = f", apart from {listing(odd, 3)}" if odd else ""
    comma = ' or pd.read_csv(..., decimal=",")' if _mostly(_DECIMAL_COMMA, factor) else ""
    return f"{found} numbers{exceptions}. Convert it with pd.to_numeric{comma}"


def not_numbers(label: str, factor: Factor) -> DataError:
    """Return the error for a factor found where numbers are needed."""
    factor = factor.without_unused()
    if factor.from_text and factor.levels and (conversion := _conversion(label, factor)):
        return DataError(f"{conversion}, or make factor({label}) a term of its own in gam().")
    return DataError(
        f"{label} is {'text' if factor.from_text else 'a factor'} with the levels "
        f"{listing(factor.levels, 4)}, but numbers are needed here. "
        "Convert it with pd.to_numeric or leave it out; gam() takes it as a term of its own."
    )


def check_undeclared(label: str, factor: Factor) -> None:
    """Refuse to take text as a factor unasked if it is more likely numbers or dates."""
    if len(factor.levels) > MAX_NUMBER_LIKE_LEVELS:
        if conversion := _conversion(label, factor):
            count = len(factor.levels)
            raise DataError(f"{conversion}, or write factor({label}) to fit {count:,} levels.")
    elif "," in "".join(factor.names) and _mostly(_DECIMAL_COMMA, factor):
        warn(f"{_conversion(label, factor)}. It is taken as factor({label}).", DataWarning)


def check_spelling(label: str, factor: Factor) -> None:
    """Warn of levels that differ only in case or outer spaces, or that look like empty cells."""
    spellings: dict[str, str] = {}
    for name in factor.levels[:10_000]:
        if not isinstance(name, str):
            continue
        plain = _plain(name)
        if plain in spellings:
            warn(
                f"{label} has the levels {spellings[plain]!r} and {name!r}, which differ only in "
                f"case, spaces or the like. {_MERGE}",
                DataWarning,
            )
            return
        spellings[plain] = name
        if plain in _BLANKS and (name != name.strip() or not name):
            warn(
                f"{label} has the level {name!r}, which is not taken as missing. If it should be, "
                "replace it with None.",
                DataWarning,
            )
            return


def check_matches(factor: Factor, choices: set[str]) -> None:
    """Warn if a comparison misses a level only because of case or outer spaces."""
    plain = {_plain(choice): choice for choice in choices}
    for name in factor.names:
        if name not in choices and _plain(name) in plain:
            warn(f"{name!r} does not equal {plain[_plain(name)]!r}. {_MERGE}", DataWarning)
            return


def _plain(name: str) -> str:
    """Remove what a reader would not notice: case, spacing, Unicode forms and a final stop."""
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).removesuffix(".") or "".join(words)
