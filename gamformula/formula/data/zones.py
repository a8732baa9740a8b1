"""Name a time zone, whichever library made it, so that pandas finds it again on any machine."""

import datetime
import os
from typing import Any

import pandas as pd

from gamformula.errors import DataWarning, warn


def zone_name(zone: Any) -> str | None:
    """Return a name such as "Asia/Tokyo" or "UTC+09:00"; None if the zone has none."""
    # zoneinfo keeps the name as its key, pytz as its zone, and dateutil in the path of its file.
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if not name and (offset := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(offset))
    path = str(name or getattr(zone, "_filename", zone))
    if os.path.isabs(path) and "zoneinfo/" not in path:
        path = os.path.realpath(path)  # /etc/localtime is a link to the zone's file
    name = path.rpartition("zoneinfo/")[2]
    try:
        pd.Timestamp(0, tz=name)
    except (KeyError, ValueError, OSError):
        return None
    return name


def column_zone(dates: pd.DatetimeIndex, label: str) -> str | None:
    """Return the name of the zone of some dates, or None if they have no zone."""
    if dates.tz is None:
        return None
    if name := zone_name(dates.tz):
        return name
    warn(
        f"The time zone of {label}, {dates.tz!r}, has no name, so dates are read and shown in "
        'UTC. Give it one, as with .dt.tz_convert("Europe/Paris").',
        DataWarning,
    )
    return "UTC"
