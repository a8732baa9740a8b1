"""Notice text that was probably meant to be something else."""

import re
import unicodedata
from itertools import compress

import pandas as pd

from gamformula.errors import DataError, DataWarning, warn
from gamformula.formula.data.columns import Factor
from gamformula.formula.syntax.blame import listing

MAX_NUMBER_LIKE_LEVELS = 20
_LEAST_NUMBERS = 5

# Digits with any grouping or decimal marks, perhaps with a sign, a currency or a percent sign.
_NUMBER = re.compile(
    r"[-+\u2212(']?\s?[$€£¥]?\s?-?(?:\d[\d,.'\u2019\s]*|[.,]\d+)(?:[eE][-+]?\d+)?\s?[%$€£¥)]?"
)
_NUMBER_OR_BOUND = re.compile(rf"(?:[<>≤≥]=?\s?)?{_NUMBER.pattern}")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _YEAR, _GAP = r"\d\d?(?:st|nd|rd|th|\.)?", r"(?:1[6-9]|2[01])\d\d", r"[-/., ]{0,2}"
_DATE = re.compile(
    rf"""(?:[^\W\d]{{2,10}}\.?,?\ )?                            # Monday,
    (?:\d{{1,4}}[-/.]\ ?\w{{1,3}}[-/.]\ ?\d{{2,4}}              # 2024-03-01, 1/3/24
    |{_YEAR}[-/.\ ]\d\d?[-/.\ ]\d\d?|\d\d?\ \d\d?\ {_YEAR}      # 2024/3/1, 01 03 2024
    |(?:{_DAY}|{_YEAR}){_GAP}(?:of\ )?{_MONTH}(?:{_GAP}\d{{1,4}})?  # 1 March 2024, 01MAR24
    |{_MONTH}{_GAP}{_DAY}(?:{_GAP}\d{{2,4}})?                   # March 1, 2024; Mar-24
    |{_DAY}\ (?:de\ )?[^\W\d]{{3,12}}\.?\ (?:de\ )?{_YEAR}      # 1. März 2024
    |{_YEAR}[-/M](?:0?[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])[-/]{_YEAR}  # 2024-03, 03/2024
    |{_YEAR}[-\ ]?(?:Q[1-4]|W\d\d(?:-\d)?)|Q[1-4][-/\ ]?{_YEAR}  # 2024Q1, 2024-W09
    |{_YEAR}\d{{4}}(?=T)|{_YEAR}[年년].+                        # 20240301T1200, 2024年3月1日
    )(?:,?[\ T:_].*)?""",
    re.VERBOSE | re.IGNORECASE,
)
_TIME = re.compile(r"\d\d?:\d\d(?:[ :].*|[ap]m)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]*,\d+")
_MERGE = "If they are the same, clean the column, as with .str.strip().str.lower()."
_BLANKS = ("", "na", "nan", "n/a", "#n/a", "null")


def _mostly(pattern: re.Pattern[str], factor: Factor) -> bool:
    sample = factor.levels[:: 1 + len(factor.levels) // 500]
    return 2 * sum(bool(pattern.fullmatch(str(level).strip())) for level in sample) > len(sample)


def _odd_entries(names: list[str]) -> list[str]:
    """Return the entries that keep a column of numbers from being read as one."""
    odd = list(compress(names, pd.to_numeric(pd.Series(names), errors="coerce").isna()))
    if 2 * len(odd) > len(names):
        # Most have marks such as decimal commas, so those are not what stands out.
        return [name for name in odd if not _NUMBER.fullmatch(name.strip())]
    return odd


def _has_stray_entry(factor: Factor) -> bool:
    """Whether a few entries such as "?" or "<1" have made text of five or more numbers."""
    if len(factor.levels) <= _LEAST_NUMBERS or not _mostly(_NUMBER, factor):
        return False
    return 0 < len(_odd_entries(factor.names)) <= len(factor.levels) - _LEAST_NUMBERS


def _conversion(label: str, factor: Factor) -> str | None:
    """If the text mostly reads as numbers or dates, say so and how to convert it."""
    found = f"{label} is text, such as {factor.levels[len(factor.levels) // 2]!r}, that reads as"
    if _mostly(_DATE, factor) or _mostly(_TIME, factor):
        return f"{found} dates or times. Convert it with pd.to_datetime"
    if not _mostly(_NUMBER_OR_BOUND, factor):
        return None
    odd = _odd_entries(factor.names)
    exceptions = f", apart from {listing(odd, 3)}" if odd else ""
    comma = ' or pd.read_csv(..., decimal=",")' if _mostly(_DECIMAL_COMMA, factor) else ""
    return f"{found} numbers{exceptions}. Convert it with pd.to_numeric{comma}"


def not_numbers(label: str, factor: Factor) -> DataError:
    """Return the error for a factor found where numbers are needed."""
    if factor.from_text and factor.levels and (conversion := _conversion(label, factor)):
        return DataError(f"{conversion}, or make factor({label}) a term of its own in gam().")
    return DataError(
        f"{label} is {'text' if factor.from_text else 'a factor'} with the levels "
        f"{listing(factor.without_unused().levels, 4)}, but numbers are needed here. "
        "Convert it with pd.to_numeric or leave it out; gam() takes it as a term of its own."
    )


def not_ordered(label: str, factor: Factor) -> DataError:
    """Return the error for a factor without an order in a comparison such as ``<``."""
    if factor.from_text and factor.levels and (conversion := _conversion(label, factor)):
        return DataError(f"{conversion}.")
    return DataError(
        f"{label} has the levels {listing(factor.without_unused().levels, 4)}, which have "
        f"no order to compare by. Write ordered({label}, levels=c(...)), or make "
        "the column an ordered categorical."
    )


def check_undeclared(label: str, factor: Factor) -> None:
    """Refuse to take text as a factor unasked if it is more likely numbers or dates.

    The entry that made the column text may be in a row that is left out, so all levels are read.
    """
    if (count := len(factor.without_unused().levels)) > MAX_NUMBER_LIKE_LEVELS:
        if conversion := _conversion(label, factor):
            raise DataError(f"{conversion}, or write factor({label}) to fit {count:,} levels.")
    elif _mostly(_DATE, factor) or _mostly(_DECIMAL_COMMA, factor) or _has_stray_entry(factor):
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
