"""Turn a document of version 1 into one of version 2. It knows no class of the package."""

import base64
import datetime
import hashlib
import json
import re
from typing import Any

import numpy as np

_RECORDS = {
    "Saved": "gam",
    "Model": "model",
    "Design": "design",
    "Reader": "reader",
    "Variable": "variable",
    "Unit": "unit",
    "Intervals": "intervals",
    "Linear": "linear",
    "Categorical": "factor",
    "Cut": "cut",
    "Polynomial": "poly",
    "BSpline": "bs",
    "NaturalSpline": "ns",
    "Piecewise": "piecewise",
    "Interaction": "interaction",
    "Smooth": "s",
    "Curve": "curve",
    "SplineSpace": "spline space",
    "Tensor": "te",
    "Margin": "margin",
    "Random": "re",
    "LoessTerm": "lo",
    "LoessBasis": "loess basis",
    "Scaling": "scaling",
    "Vertices": "vertices",
    "Neighbourhood": "neighbourhood",
    "Tree": "tree",
    "QuadraticForm": "covariance",
    "Part": "part",
    "SplineRemainder": "spline remainder",
    "SplineSystem": "spline system",
    "FactoredRemainder": "factored remainder",
    "Summary": "summary",
    "Separation": "separation",
}
_FIELDS = {
    ("Model", "family_name"): "family",
    ("Model", "link_name"): "link",
    ("LoessTerm", "learned"): "basis",
    ("Polynomial", "center"): "centre",
}
_DURATION = re.compile(r"P(-?\d+)DT(\d+)H(\d+)M([\d.]+)S")
_MICROSECOND = datetime.timedelta(microseconds=1)


def upgrade(document: dict[str, Any]) -> dict[str, Any]:
    """Check the document's digest, and return it in version 2."""
    text = json.dumps(document["content"], allow_nan=False, separators=(",", ":"))
    if hashlib.sha256(text.encode()).hexdigest() != document["sha256"]:
        raise ValueError("its checksum does not match")
    return {"format": document["format"], "version": 2, "content": _value(document["content"])}


def _value(old: Any) -> Any:
    match old:
        case list():
            return list(map(_value, old))
        case {"type": kind, "fields": fields}:
            new = {_FIELDS.get((kind, name), name): _value(item) for name, item in fields.items()}
            return {"record": _RECORDS[kind], "fields": new}
        case {"dict": pairs}:
            return {"mapping": _value(pairs)}
        case {"array": "<f8" | "<i8" | "|b1" as dtype, "shape": shape, "base64": data}:
            return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
        case {"date": text, "zone": zone}:
            date = datetime.datetime.fromisoformat(text)
            since = date - datetime.datetime(1970, 1, 1, tzinfo=date.tzinfo and datetime.UTC)
            ticks = np.array([since // _MICROSECOND])
            return {"time": {"dates": ticks, "unit": "us", "zone": zone}}
        case {"duration": text} if found := _DURATION.fullmatch(text):
            days, hours, minutes, seconds = map(float, found.groups())
            length = datetime.timedelta(days, seconds, minutes=minutes, hours=hours)
            return {"time": {"durations": np.array([length // _MICROSECOND]), "unit": "us"}}
        case {"table": {"dict": columns}, "index": rows}:
            return {
                "table": [_labels(column) for _, column in columns],
                "rows": {"index": _labels(rows), "names": [None]},
                "columns": {"index": _labels([name for name, _ in columns]), "names": [None]},
            }
    return old


def _labels(old: list[Any]) -> dict[str, Any]:
    return {"values": _value(old), "objects": False}
