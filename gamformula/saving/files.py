"""Write an object to a file of the current version, and read one of any version."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

from gamformula.errors import DataError
from gamformula.saving import container, version1
from gamformula.saving.container import FilePath
from gamformula.saving.records import Schema, UnknownNameError

FORMAT, VERSION = "gamformula", 2

# What the zip reader, the JSON reader and the classes raise when the content is not theirs.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError),
)


def write(path: FilePath, value: object, schema: Schema) -> None:
    """Write an object that the schema has a record for."""
    document = {"format": FORMAT, "version": VERSION, "content": schema.encode(value)}
    container.write(path, container.pack(document))


def read(path: FilePath, schema: Schema) -> Any:
    """Return the object in a file, or say with a DataError why there is none."""
    content = Path(path).read_bytes()
    try:
        document = container.unpack(content)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise DataError(f"{path} is not a saved gamformula model.")
        if document["version"] > VERSION:
            raise DataError(
                f"{path} has format version {document['version']}, and this gamformula reads up "
                f"to version {VERSION}. Upgrade gamformula."
            )
        if document["version"] == 1:
            document = version1.upgrade(document)
        return schema.decode(document["content"])
    except DataError:
        raise
    except UnknownNameError as error:
        raise DataError(
            f"{path} has {error}, which this gamformula does not know. A newer release wrote it: "
            "upgrade gamformula."
        ) from None
    except _DAMAGE as error:
        raise DataError(f"{path} is damaged, or is not a saved model: {error}.") from None
