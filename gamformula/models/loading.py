"""``load``: from a saved file to a fit."""

from typing import Any

from gamformula.errors import DataError
from gamformula.formula.expressions.caller import Functions
from gamformula.models.additive.fit import GAM
from gamformula.models.additive.saved import Saved
from gamformula.models.fit import FormulaFit
from gamformula.models.schema import SCHEMA
from gamformula.saving import files
from gamformula.saving.container import FilePath


def load(path: FilePath, functions: Functions | None = None) -> Any:
    """Read a model that ``fit.save`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    functions : dict, optional
        The functions that were passed to the fit, if any, since a file cannot hold them.

    Returns
    -------
    GAM, or the other kind of fit that was saved
        A GAM predicts, summarises and draws its terms, but has no training rows. Others are whole.

    Examples
    --------
    >>> import gamformula as gf, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gf.gam("wage ~ s(age)", gf.datasets.wages()).save(pathlib.Path(folder, "wage.json"))
    ...     gf.load(pathlib.Path(folder, "wage.json")).nobs
    3000
    """
    saved = files.read(path, SCHEMA)
    if isinstance(saved, FormulaFit):
        saved._reader.bind(functions or {})
        return saved
    if not isinstance(saved, Saved):
        raise DataError(f"{path} is damaged, or is not a saved model: it holds no fit.")
    for model in (saved.model, *saved.model.components.values()):
        model.design.bind(functions or {})
    return GAM(saved)
