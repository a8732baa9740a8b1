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


def by_component(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return the frames of several linear predictors one under another."""
    filled = {name: each for name, each in tables.items() if len(each)} or tables
    return pd.concat(filled, names=["component"]).reset_index(level=0).reset_index(drop=True)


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
