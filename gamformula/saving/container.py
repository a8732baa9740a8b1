"""A document of JSON values and arrays, as one zip file that appears whole or not at all."""

import io
import json
import os
import re
import uuid
import zipfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

FilePath: TypeAlias = str | os.PathLike[str]

_HEADER, _ARRAYS = "model.json", "arrays.bin"
_NUMBERS = re.compile(r"[<|][fiub]\d")


def pack(document: Any) -> bytes:
    """Return the bytes of the file. Arrays with the same entries are stored once."""
    starts: dict[bytes, int] = {}
    arrays = io.BytesIO()

    def place(array: Any) -> dict[str, Any]:
        dtype, order = array.dtype.newbyteorder("<").str, "F" if np.isfortran(array) else "C"
        if not _NUMBERS.fullmatch(dtype):
            raise TypeError(f"A saved file cannot hold an array of {array.dtype}.")
        repeated = array.size > 1 and not any(array.strides)
        data = (array.flat[:1] if repeated else array).astype(dtype, copy=False).tobytes(order)
        if data not in starts:
            starts[data] = arrays.tell()
            arrays.write(data)
        layout = "repeat" if repeated else order
        return {"array": dtype, "shape": array.shape, "order": layout, "start": starts[data]}

    header = json.dumps(document, allow_nan=False, separators=(",", ":"), default=place)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a fixed date, so that one fit always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), header, zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo(_ARRAYS), arrays.getbuffer())
    return file.getvalue()


def unpack(content: bytes) -> Any:
    """Return the document in a file's bytes, or None if they are some other archive.

    Version 1 is bare JSON.
    """
    if not content.startswith(b"PK"):
        return json.loads(content)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if _HEADER not in archive.namelist():
            return None
        header = archive.read(_HEADER)
        arrays = archive.read(_ARRAYS) if _ARRAYS in archive.namelist() else b""

    def fetch(entry: dict[str, Any]) -> Any:
        if not _NUMBERS.fullmatch(str(entry.get("array"))):
            return entry
        shape, dtype, start, order = (entry[key] for key in ("shape", "array", "start", "order"))
        if order == "repeat":
            return np.broadcast_to(np.ndarray((), dtype, arrays, start).copy(), shape)
        return np.ndarray(shape, dtype, arrays, start, order=order).copy(order)

    return json.loads(header, object_hook=fetch)


def write(path: FilePath, content: bytes) -> None:
    """Replace a regular file in one step, behind any link; or write into a pipe or a device."""
    given = Path(path)
    if given.exists() and not given.is_file():
        given.write_bytes(content)
        return
    target = given.resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except (FileNotFoundError, PermissionError) as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)
