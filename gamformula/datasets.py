"""Small simulated data sets, the same for the same seed."""

import numpy as np
import pandas as pd
from scipy import special

__all__ = ["additive", "wages"]

_EDUCATION = ["No diploma", "High school", "Some college", "College", "Advanced"]


def wages(n: int = 3000, seed: int = 0) -> pd.DataFrame:
    """Simulate a survey of yearly wages. No row describes a real person.

    The log wage rises with age until about 50 and then falls, drifts up with the year, levels
    off with the hours, and steps up with education. Its spread grows with education.

    Parameters
    ----------
    n
        The number of rows.
    seed
        Of the random numbers.

    Returns
    -------
    DataFrame
        ``wage`` (in thousands), ``age``, ``year``, weekly ``hours``, ``education`` (an ordered
        categorical), ``sector`` (text) and ``insured`` (logical).

    Examples
    --------
    >>> import gamformula as gf
    >>> list(gf.datasets.wages(100).columns)
    ['wage', 'age', 'year', 'hours', 'education', 'sector', 'insured']
    """
    rng = np.random.default_rng(seed)
    age = np.rint(18 + 62 * rng.beta(2.0, 3.0, n)).astype(np.int64)
    year = rng.integers(2010, 2021, n)
    hours = np.clip(rng.normal(41, 8, n), 10, 70).round(1)
    education = rng.choice(5, n, p=[0.1, 0.3, 0.23, 0.23, 0.14])
    in_services = rng.random(n) < 0.35 + 0.08 * education
    log_wage = (
        3.75
        + 0.6 * (1 - np.exp((18 - age) / 9))
        - 0.0006 * np.maximum(age - 50, 0) ** 2
        + 0.012 * (year - 2015)
        + 0.2 * np.tanh((hours - 38) / 10)
        + np.array([0.0, 0.12, 0.25, 0.42, 0.6])[education]
        + 0.04 * in_services
        + rng.normal(0, 0.24 + 0.02 * education)
    )
    insured = rng.random(n) < special.expit(0.9 + 1.8 * (log_wage - 4.5) + ((age - 40) / 22) ** 2)
    return pd.DataFrame(
        {
            "wage": np.exp(log_wage).round(2),
            "age": age,
            "year": year,
            "hours": hours,
            "education": pd.Categorical(np.array(_EDUCATION)[education], _EDUCATION, ordered=True),
            "sector": np.where(in_services, "services", "industry"),
            "insured": insured,
        }
    )


def additive(n: int = 1000, family: str = "gaussian", seed: int = 0) -> pd.DataFrame:
    """Simulate an additive model whose truth is known.

    With independent x uniform on (0, 1), the linear predictor is

        eta = sin(2 pi x1) + 4 (x2 - 1/2)^2 + 3/2 exp(-50 (x3 - 2/5)^2) + x4 + effect(g) - 1,

    where the levels a, b and c of g have the effects -1/2, 0 and 1/2.

    Parameters
    ----------
    n
        The number of rows.
    family : {"gaussian", "binomial", "poisson", "Gamma"}
        Gaussian y has the mean eta and the standard deviation 1/2. Binomial y is 0 or 1 with the
        logit eta. Poisson and Gamma y (of shape 5) have the mean exp(eta).
    seed
        Of the random numbers.

    Returns
    -------
    DataFrame
        ``y``, ``x1`` to ``x4``, the categorical ``g``, and the true ``eta``.

    Examples
    --------
    >>> import gamformula as gf
    >>> sorted(gf.datasets.additive(200, "binomial")["y"].unique().tolist())
    [0, 1]
    """
    rng = np.random.default_rng(seed)
    x1, x2, x3, x4 = rng.random((4, n))
    g = rng.integers(0, 3, n)
    bump = 1.5 * np.exp(-50 * (x3 - 0.4) ** 2)
    eta = np.sin(2 * np.pi * x1) + 4 * (x2 - 0.5) ** 2 + bump + x4 + (g - 1) / 2 - 1
    match family.lower():
        case "gaussian":
            y = rng.normal(eta, 0.5)
        case "binomial":
            y = rng.binomial(1, special.expit(eta))
        case "poisson":
            y = rng.poisson(np.exp(eta))
        case "gamma":
            y = rng.gamma(5, np.exp(eta) / 5)
        case _:
            choices = '"gaussian", "binomial", "poisson" or "Gamma"'
            raise ValueError(f"family must be {choices}, not {family!r}.")
    levels = pd.Categorical.from_codes(g, pd.Index(["a", "b", "c"]))
    return pd.DataFrame({"y": y, "x1": x1, "x2": x2, "x3": x3, "x4": x4, "g": levels, "eta": eta})
