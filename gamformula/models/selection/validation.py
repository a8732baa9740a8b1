"""``cross_validate``, and the result that it returns."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamformula.families.parameters import Parameterised
from gamformula.families.several.base import Several
from gamformula.formula.data.frame import Frame
from gamformula.models.selection.folds import Folds
from gamformula.models.selection.study import Score, Study, gam_arguments
from gamformula.models.threads import on_one_thread
from gamformula.report.formats import describe_rows, format_number
from gamformula.report.tables import Report, Table

_OWN_MEASURES = {"cox": "-2 partial log-likelihood", "quantile": "twice the check loss"}


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Report):
    """What ``cross_validate`` returns.

    Attributes
    ----------
    formula : str
    error : float
        The deviance of the held-out predictions, per row. For Gaussian data without weights, it
        is their mean squared error. With parameters of the family or several predictors, it is -2
        log-likelihood.
    se : float
        The standard error of ``error``, from its spread over the folds.
    """

    formula: str
    error: float
    se: float
    _measure: str
    _setting: str
    _frame: Frame
    _folds: Folds
    _score: Score

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._frame.size

    @property
    def refits(self) -> int:
        """The number of folds that were refitted, rather than worked out from hat values."""
        return len(self._score.refits)

    @property
    def predictions(self) -> pd.Series[float]:
        """The mean of each row used, as predicted without its fold.

        For a multinomial model it is the probability of the row's own class.
        """
        return pd.Series(self._score.mean, self._frame.index, name="fit", copy=True)

    @property
    def folds(self) -> pd.Series[int]:
        """The fold of each row used, from 1."""
        return pd.Series(self._folds.labels + 1, self._frame.index, name="fold")

    @property
    def table(self) -> pd.DataFrame:
        """The ``rows`` and the ``error`` of each fold."""
        sizes = self._folds.sizes
        columns = {"rows": sizes, "error": self._score.deviances / sizes}
        return pd.DataFrame(columns, pd.Index(np.arange(1, len(sizes) + 1), name="fold"))

    def blocks(self) -> Sequence[str | Table]:
        return [
            f"Cross-validation of {self.formula}\n{self._setting}",
            f"Mean {self._measure} per row: {format_number(self.error)} "
            f"(standard error {format_number(self.se, 3)})",
        ]


def describe_setting(study: Study, folds: Folds) -> str:
    """Write the lines of a heading that give the family, the rows and the folds."""
    family, frame = study.family, study.frame
    return (
        f"Family: {family.title}({family.link.name})\n"
        f"{describe_rows(frame.size, frame.dropped)}\nCross-validation: {folds.description}"
    )


@on_one_thread
def cross_validate(
    formula: str,
    data: Any,
    family: str = "gaussian",
    *,
    folds: int | str = 10,
    groups: Any = None,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
    **options: Any,
) -> CrossValidation:
    """Estimate how well a model predicts rows that it has not seen.

    Knots, breaks, levels and smoothness are learned again without each fold.

    Parameters
    ----------
    formula, data, family
        As for ``gam``.
    folds : int or "loo"
        The number of random folds, which are stratified for a binary or multinomial response; or
        leave-one-out, which uses hat values where they are exact and refits elsewhere.
    groups : str or array, optional
        Rows of one group are held out together. There is at most one fold for each group.
    seed : int
        Of the folds. Calls with the same seed on the same rows have the same folds.
    executor : concurrent.futures.Executor, optional
        Runs the folds: a thread or process pool, or a Dask client's ``get_executor()``.
    progress : bool, optional
        Whether to show a tqdm bar. By default a long run shows one on a terminal or in a
        notebook, if tqdm is installed.
    **options
        The other arguments of ``gam``, such as ``link``, ``weights``, ``subset`` or ``method``.

    Returns
    -------
    CrossValidation
        With ``error``, ``se``, ``predictions``, ``folds`` and ``table``.

    Examples
    --------
    >>> import gamformula as gf
    >>> wages = gf.datasets.wages(500)
    >>> line, curve = (gf.cross_validate(f, wages) for f in ("wage ~ age", "wage ~ s(age)"))
    >>> curve.error < line.error
    True
    """
    study = Study([formula], gam_arguments(data, family, options))
    dealt = study.deal(folds, groups, seed)
    (score,) = study.scores(dealt, executor, progress)
    if not isinstance(score, Score):
        raise score
    study.warn()
    error, se = dealt.mean_and_se(score.deviances)
    setting = describe_setting(study, dealt)
    measure = (
        "-2 log-likelihood" if isinstance(study.family, Parameterised | Several) else "deviance"
    )
    measure = _OWN_MEASURES.get(study.family.name, measure)
    return CrossValidation(formula, error, se, measure, setting, study.frame, dealt, score)
