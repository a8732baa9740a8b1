"""``load``: from a saved file to a fit."""

import os

from gamformula.errors import DataError
from gamformula.formula.expressions.caller import Functions
from gamformula.models.additive.fit import GAM
from gamformula.models.additive.saved import Saved
from gamformula.models.schema import SCHEMA
from gamformula.saving import files


def load(path: str | os.PathLike[str], functions: Functions | None = None) -> GAM:
    """Read a model that ``fit.save`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    functions : dict, optional
        The functions that were passed to ``gam``, if any, since a file cannot hold them.

    Returns
    -------
    GAM
        It predicts, summarises and draws its terms, but has no training rows.

    Examples
    --------
    >>> import gamformula as gf, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gf.gam("wage ~ s(age)", gf.datasets.wages()).save(pathlib.Path(folder, "wage.json"))
    ...     gf.load(pathlib.Path(folder, "wage.json")).nobs
    3000
    """
    saved = files.read(path, SCHEMA)
    if not isinstance(saved, Saved):
        raise DataError(f"{path} is damaged, or is not a saved model: it holds no fit.")
    saved.model.design.bind(functions or {})
    return GAM(saved)
