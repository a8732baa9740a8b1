"""Numbers, p-values and dates as text, the way that R prints them."""

import datetime
import math
import sys
from collections.abc import Mapping, Sequence

import pandas as pd

STAR_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_NOT_FINITE = {"nan": "", "inf": "Inf", "-inf": "-Inf"}


def format_numbers(values: Sequence[float], digits: int = 4) -> list[str]:
    """Write numbers with the fewest common decimals that give each ``digits`` significant digits.

    All turn to scientific notation if that is narrower. NaN is blank.

    Examples
    --------
    >>> format_numbers([35.846, -0.023118])
    ['35.84600', '-0.02312']
    >>> format_numbers([34.96, 1.772e-6])
    ['3.496e+01', '1.772e-06']
    """
    whole, decimals, significant = 1, 0, 1
    for value in values:
        if value and math.isfinite(value):
            mantissa, _, power = f"{abs(value):.{digits - 1}e}".partition("e")
            exponent, needed = int(power), max(1, len(mantissa.rstrip("0")) - 1)
            whole = max(whole, exponent + 1)
            decimals = max(decimals, needed - exponent - 1)
            significant = max(significant, needed)
    fixed_width = whole + decimals + (decimals > 0)
    scientific_width = significant + (significant > 1) + len("e+00")
    spec = f"z.{decimals}f" if fixed_width <= scientific_width else f"z.{significant - 1}e"
    texts = [format(value, spec) for value in values]
    return [_NOT_FINITE.get(text, text) for text in texts]


def format_number(value: float, digits: int = 5) -> str:
    """Write one number for use in a sentence; NaN is ``NA``."""
    return format_numbers([value], digits)[0] or "NA"


def format_p_values(values: Sequence[float], digits: int) -> list[str]:
    """Write p-values, with a bound in place of those that are below rounding error."""
    epsilon = sys.float_info.epsilon
    bound = "< 2.2e-16" if digits > 3 else "< 2e-16"
    large = iter(format_numbers([p for p in values if not p < 1e-4], digits))
    return [
        bound if p < epsilon else f"{p:.{digits - 1}e}" if p < 1e-4 else next(large) for p in values
    ]


def round_to_largest(values: Sequence[float], digits: int) -> list[float]:
    """Round to the decimals that leave the largest value ``digits`` significant digits."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    decimals = digits - 1 - math.floor(math.log10(largest)) if largest else 0
    return [round(value, max(0, decimals)) for value in values]


def format_value(value: object, digits: int = 5) -> str:
    """Write a label, number, date or duration on its own, on one line. Missing is blank."""
    if isinstance(value, str):
        return value if value.isprintable() else repr(value)[1:-1]
    if isinstance(value, float):
        return format_numbers([value], digits)[0]
    if value is None or value is pd.NaT or value is pd.NA:
        return ""
    if isinstance(value, datetime.datetime):
        return _format_moment(value)
    if isinstance(value, datetime.timedelta):
        duration = pd.Timedelta(value)
        if abs(duration) >= pd.Timedelta(minutes=1):
            duration = duration.round("s")
        return str(duration).removesuffix(" 00:00:00")
    return format_value(str(value))


def _format_moment(moment: datetime.datetime) -> str:
    """Write the local date, and the time to the nearest second unless it is midnight."""
    clock = pd.Timestamp(moment.replace(tzinfo=None)).round("s")
    return f"{str(clock).removesuffix(' 00:00:00')} {moment.tzname() or ''}".rstrip()


def describe_rows(used: int, dropped: Mapping[str, int]) -> str:
    """Write the line of a summary that counts the rows used, and those left out by cause."""
    causes = ", ".join(f"{count} ({cause})" for cause, count in dropped.items())
    return f"Rows used: {used}" + f"; dropped: {causes}" * bool(causes)


def write_settings(settings: Mapping[str, object]) -> str:
    """Write settings as the arguments that would give them."""
    return ", ".join(f"{name}={format_value(value)}" for name, value in settings.items())


def stars(p_value: float) -> str:
    """Return the mark that ``STAR_LEGEND`` explains."""
    return next((mark for level, mark in _STARS if p_value <= level), "")
