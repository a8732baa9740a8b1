"""Import a package that only an optional extra installs."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import ``module``, or say how to install the ``extra`` that provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which is not installed. In a clone of "
            f'gamformula, run: pip install ".[{extra}]"'
        ) from error
