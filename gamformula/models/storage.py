"""The saved format: plain frozen data as versioned JSON. docs/saving.md describes it."""

import base64
import dataclasses
import functools
import hashlib
import json
import math
import os
import typing
import uuid
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.formula.expressions.intervals import Intervals

FORMAT, VERSION = "gamformula", 1

_DTYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}
Root = TypeVar("Root")


def write(path: str | os.PathLike[str], value: object) -> None:
    """Write ``value`` beside ``path``, and then move it into place."""
    content = _compact(_encode(value))
    head = _compact({"format": FORMAT, "version": VERSION, "sha256": _digest(content)})
    target = Path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with partial.open("x", encoding="ascii") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(f'{head[:-1]},"content":{content}}}\n')
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except FileNotFoundError as error:
        raise FileNotFoundError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def read(path: str | os.PathLike[str], root: type[Root]) -> Root:
    """Read an instance of ``root``, building only the classes that it can hold."""
    text = Path(path).read_bytes()
    try:
        document = json.loads(text)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise DataError(f"{path} is not a saved gamformula model.")
        if document["version"] > VERSION:
            raise DataError(
                f"{path} has format version {document['version']}, and this gamformula reads up "
                f"to version {VERSION}. Upgrade gamformula."
            )
        if _digest(_compact(document["content"])) != document["sha256"]:
            raise ValueError("its checksum does not match")
        value = _decode(document["content"], classes(typing.cast(type, root)))
        if not isinstance(value, root):
            raise TypeError("it holds no model")
    except DataError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is damaged, or is not a saved model: {error}.") from None
    return value


@functools.cache
def classes(root: type) -> dict[str, type]:
    """Return every dataclass that the fields of ``root`` can lead to, by name."""
    found: dict[str, Any] = {}
    # A variable holds its intervals among values of any type.
    pending: list[Any] = [root, Intervals]
    while pending:
        hint = pending.pop()
        pending += typing.get_args(hint)
        ours = isinstance(hint, type) and hint.__module__.startswith("gamformula.")
        if ours and found.get(hint.__name__) is not hint:
            pending += hint.__subclasses__()
            name = hint.__name__
            if dataclasses.is_dataclass(hint):
                found[name] = hint
                hints = typing.get_type_hints(hint)
                pending += [hints[field.name] for field in dataclasses.fields(hint) if field.init]
    return found


def _compact(content: object) -> str:
    return json.dumps(content, allow_nan=False, separators=(",", ":"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _encode(value: Any) -> Any:
    match value:
        case np.generic():
            return _encode(value.item())
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case tuple() | list():
            return [_encode(item) for item in value]
        case dict():
            return {"dict": _encode(list(value.items()))}
        case np.ndarray():
            dtype = _DTYPES[value.dtype.kind]
            data = base64.b64encode(value.astype(dtype).tobytes()).decode()
            return {"array": dtype, "shape": list(value.shape), "base64": data}
        case pd.Timestamp():
            return {"date": value.isoformat(), "zone": value.tz and str(value.tz)}
        case pd.Timedelta():
            return {"duration": value.isoformat()}
        case pd.DataFrame():
            columns = {name: column.tolist() for name, column in value.items()}
            return {"table": _encode(columns), "index": _encode(value.index.tolist())}
    names = [field.name for field in dataclasses.fields(value) if field.init]
    fields = {name: _encode(getattr(value, name)) for name in names}
    return {"type": type(value).__name__, "fields": fields}


def _decode(value: Any, known: dict[str, type]) -> Any:
    match value:
        case list():
            return tuple(_decode(item, known) for item in value)
        case {"float": text}:
            return float(text)
        case {"dict": pairs}:
            return dict(_decode(pairs, known))
        case {"array": dtype, "shape": shape, "base64": data} if dtype in _DTYPES.values():
            return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
        case {"date": text, "zone": zone}:
            return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)
        case {"duration": text}:
            return pd.Timedelta(text)
        case {"table": columns, "index": index}:
            lists = {name: list(column) for name, column in _decode(columns, known).items()}
            return pd.DataFrame(lists, pd.Index(list(_decode(index, known))))
        case {"type": name, "fields": fields}:
            return known[name](**{key: _decode(item, known) for key, item in fields.items()})
        case dict():
            raise ValueError(f"it has an entry with the unknown keys {list(value)}")
    return value
