"""Objects as the records of a schema, and back. Only the classes of the schema are ever built."""

import pkgutil
from functools import cached_property
from typing import Any

from gamformula.saving import values
from gamformula.saving.compact import EXPAND, SHRINK


class UnknownNameError(ValueError):
    """A file has a record or a field that the schema lacks."""


class Record:
    """One kind of record: its name and fields in a file, and the dataclass that it stands for.

    Parameters
    ----------
    name
        As in the file.
    home
        The class, as ``"module:Class"`` within the package. It is imported when a file needs it.
    *same, **renamed
        The fields, as in the file. A keyword gives the attribute, where that has another name.
    """

    def __init__(self, name: str, home: str, /, *same: str, **renamed: str) -> None:
        self.name, self.home = name, f"gamformula.{home}"
        self.attributes = dict(zip(same, same, strict=True)) | renamed

    @cached_property
    def kind(self) -> Any:
        """The class."""
        return pkgutil.resolve_name(self.home)


class Schema:
    """All the records that a file may hold."""

    def __init__(self, *records: Record) -> None:
        self.records = {record.name: record for record in records}
        self._by_home = {record.home: record for record in records}

    def encode(self, value: object) -> Any:
        """Return an object as JSON values and arrays."""
        home = f"{type(value).__module__}:{type(value).__qualname__}"
        if home not in self._by_home:
            raise TypeError(f"A saved file cannot hold a {type(value).__name__}.")
        record = self._by_home[home]
        fields = {
            name: values.encode(getattr(value, attribute), self.encode)
            for name, attribute in record.attributes.items()
        }
        return {"record": record.name, "fields": SHRINK.get(record.name, dict)(fields)}

    def decode(self, stored: dict[str, Any]) -> Any:
        """Build the object of a record. A field that it lacks takes the class's default."""
        if (record := self.records.get(stored["record"])) is None:
            raise UnknownNameError(f"a record {stored['record']!r}")
        arguments = {}
        for name, value in EXPAND.get(record.name, dict)(stored["fields"]).items():
            if name not in record.attributes:
                raise UnknownNameError(f"a field {name!r} in its record {record.name!r}")
            arguments[record.attributes[name]] = values.decode(value, self.decode)
        return record.kind(**arguments)
