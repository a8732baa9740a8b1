"""A fit as the tidy frames of R's broom."""

import numpy as np
import pandas as pd

from gamformula.models.additive.summary import CALIBRATED, Summary


def tidy_coefficients(summary: Summary, limits: pd.DataFrame, exponentiate: bool) -> pd.DataFrame:
    """Return a row for each coefficient."""
    names = ["estimate", "std.error", "statistic", "p.value"]
    table = summary.coefficients.iloc[:, [0, 1, -2, -1]].set_axis(names, axis=1).copy()
    table[["conf.low", "conf.high"]] = limits.to_numpy()
    if exponentiate:
        values = ["estimate", "conf.low", "conf.high"]
        table[values] = np.exp(table[values].clip(upper=700))
    return table.rename_axis("term").reset_index()


def tidy_terms(summary: Summary) -> pd.DataFrame:
    """Return a row for the test of each whole term."""
    table = summary.terms.iloc[:, :3].set_axis(["edf", "ref.df", "statistic"], axis=1)
    return table.assign(**{"p.value": summary.terms[CALIBRATED]}).rename_axis("term").reset_index()


def one_under_another(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Stack some frames, with their names as an outer index. Empty ones would spoil the types."""
    return pd.concat({name: each for name, each in tables.items() if len(each)} or tables)


def stacked_by(column: str, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Stack some frames, with their names in a first ``column``."""
    return one_under_another(tables).droplevel(1).rename_axis(column).reset_index()


def glance(summary: Summary, bic: float) -> pd.DataFrame:
    """Return one row of figures about the whole fit."""
    figures = {
        "df": summary.nobs - summary.df_resid,
        "logLik": summary.llf,
        "AIC": summary.aic,
        "BIC": bic,
        "deviance": summary.deviance,
        "df.residual": summary.df_resid,
        "null.deviance": summary.null_deviance,
        "df.null": summary.df_null,
        "deviance.explained": summary.deviance_explained,
        "scale": summary.scale,
        "nobs": summary.nobs,
    }
    return pd.DataFrame([figures])
