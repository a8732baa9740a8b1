"""Record saved models, with what they answered when they were saved.

    python tests/saved/record.py version2.zip

adds to that archive the models that it lacks, and replaces none. version1.zip was recorded with
release 0.1.0 first on the path. Every archive here must open for ever.
"""

import datetime
import json
import sys
import tempfile
import warnings
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

import gamformula as gf

FUNCTIONS = {"bend": np.sqrt}
LINKS = {
    "gaussian": ("amount", "identity log inverse sqrt"),
    "binomial": ("hit", "logit probit cloglog log identity"),
    "quasibinomial": ("cbind(count, 20 - count)", "logit probit cloglog log identity"),
    "poisson": ("count", "log identity sqrt"),
    "quasipoisson": ("count", "log identity sqrt"),
    "Gamma": ("amount", "inverse log identity sqrt"),
    "inverse.gaussian": ("amount", "1/mu^2 inverse log identity sqrt"),
}
GAMS = {
    f"{family}-{link.replace('/', '')}": (f"{y} ~ s(x, 2) + g", {"family": family, "link": link})
    for family, (y, links) in LINKS.items()
    for link in links.split()
} | {
    "linear": ("y ~ I(x - mean(x)) + scale(z) + lag(v, 1) + offset(log(w))", {"weights": "w"}),
    "factors": ("y ~ C(g, contr.sum) + factor(site) + C(grade, contr.helmert)", {}),
    "interaction": ("y ~ x * g + ns(z, 2):flag + I(2 * x)", {}),
    "no-intercept": ("y ~ 0 + g + poly(x, 3) + poly(z, 2, raw=TRUE)", {"subset": "v > 0.1"}),
    "null": ("y ~ 1", {}),
    "cut": ("y ~ cut(x, c(-Inf, 0.3, 0.6, Inf)) + C(cut(z, 3), contr.sum)", {}),
    "splines": ("y ~ bs(x, df=5) + ns(z, 3) + piecewise(v, 0.5, degree=1, continuity=-1)", {}),
    "s": ('count ~ s(x, 3) + s(z, df="auto") + s(v, 3, period=1)', {"family": "poisson"}),
    "s-by": ("y ~ s(x, 2, by=g) + s(z, 2, by=w)", {"method": "gcv"}),
    "lo": ("y ~ lo(x) + lo(z, v, span=1)", {}),
    "lo-quadratic": ("amount ~ lo(x, z, span=1, degree=2)", {"family": "Gamma"}),
    "te": ("y ~ te(x, z)", {}),
    "re": ("count ~ re(site) + re(g) + x", {"family": "poisson"}),
    "nb": ("count ~ s(x, 2)", {"family": "nb", "errors": "cluster(site)"}),
    "tweedie": ("I(amount * (v > 0.2)) ~ x", {"family": "tweedie", "errors": "robust"}),
    "beta": ("I(w - 0.499) ~ x", {"family": "beta", "errors": "hac(2)"}),
    "t": ("y ~ s(x, 2)", {"family": "t(df=5)"}),
    "ordinal": ("grade ~ s(x, 2)", {"family": "ordinal"}),
    "quantile": ("y ~ s(x, 2)", {"family": "quantile(0.6)"}),
    "cox": ("Surv(amount, v > 0.2) ~ s(x, 2) + strata(flag)", {}),
    "slopes": ("y ~ x + (z | site) + (1 | g)", {}),
    "random-curves": ('y ~ s(x, site, bs="fs", k=4)', {}),
    "serial": ("y ~ s(x, 2)", {"errors": "ar1(1 | g)"}),
    "shape": ('y ~ s(x, 3, shape="concave") + s(z, k=5, bs="cr")', {"select": True}),
    "surfaces": ("y ~ s(x, z, k=8) + ti(x, v, k=3)", {}),
    "lags": ("y ~ s(lag(w, 0:4)) + weekday(day)", {}),
    "spread": ("y ~ s(x, 2)", {"family": "t(df=6)", "dispersion": "~ bend(z) + g"}),
    "zeros": ("I(count * (v > 0.2)) ~ s(x, 2)", {"family": "nb", "zero_inflation": "~ z"}),
    "classes": ("grade ~ s(x, 2) + z", {"family": "multinomial"}),
    "separated": ("I(x > 0.5) ~ x + s(z, 2)", {"family": "binomial"}),
    "text-response": ("answer ~ x", {"family": "binomial"}),
    "caller": ("y ~ s(bend(x), k) + I(z > at)", {"variables": {"k": 2, "at": 0.5}}),
    "numbers": ("y ~ small + single + nullable + decimal + flag + maybe", {}),
    "levels": ("y ~ grade + coded + string + factor(z > 0.5) + factor(round(v, 0) / 2)", {}),
    "dates": ("y ~ s(day, 2) + s(zoned, 2) + s(wait, 2)", {}),
    "other-times": ("y ~ s(month, 2) + ns(date, 2) + cut(day, 2) + s(shifted, 2)", {}),
}
OTHERS = {
    "loess": ("loess", "y ~ bend(x)", {"weights": "w"}),
    "loess-robust": ("loess", "y ~ x + z", {"family": "symmetric", "surface": "direct"}),
    "spline": ("smooth_spline", "y ~ w", {}),
    "spline-dates": ("smooth_spline", "y ~ zoned", {"df": 4, "subset": "v > 0.1"}),
    "spline-lam": ("smooth_spline", "y ~ w", {"lam": 0.01, "all_knots": True}),
    "local": ("local_regression", "y ~ nullable", {"degree": 2}),
    "local-plane": ("local_regression", "y ~ x + z", {"span": 0.6, "norm": "maximum"}),
    "local-varying": ("local_regression", "y ~ g + z | day", {"bandwidth": "200 days"}),
    "local-lagged": ("local_regression", "y ~ lag(y, 1)", {"span": 0.7}),
    "local-classes": ("local_regression", "grade ~ x", {"span": 0.9, "family": "multinomial"}),
    **{
        f"local-{family}": ("local_regression", f"{y} ~ x", {"family": family, "span": 0.9})
        for family, (y, _) in LINKS.items()
    },
    "average": ("kernel_smooth", "count ~ x + offset(z)", {"family": "poisson", "link": "sqrt"}),
    "kde": ("kde", "~ w", {"bounds": (0.5, None), "kernel": "tricube"}),
    "kde-plane": ("kde", "~ y + day", {"weights": "w"}),
    "mixture": ("gaussian_mixture", "~ y + w", {"components": [1, 2], "restarts": 2}),
    "kde-classifier": ("kde_classifier", "g ~ y + w", {}),
    "naive-bayes": ("naive_bayes", "hit ~ y + grade", {"laplace": 1}),
    "naive-bayes-gaussian": ("naive_bayes", "g ~ y + zoned", {"density": "gaussian"}),
    "mixture-classifier": ("mixture_classifier", "answer ~ y", {"components": 2, "restarts": 2}),
}


def data(rows=60):
    """Return a table with every type of column, made without a random generator."""
    x, z, v, u, noise = (np.arange(1, rows + 1) ** 2 * np.sqrt([[2], [3], [5], [7], [11]])) % 1
    x, z, v = x.round(1), z.round(1), v.round(1)
    g, start = np.array(["a", "b", "ç"])[np.arange(rows) % 3], pd.Timestamp("2024-01-01")
    days = {name: pd.to_timedelta((300 * a).round(), "D") for name, a in [("x", x), ("z", z)]}
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "v": v,
            "w": 0.5 + u,
            "g": g,
            "site": np.arange(rows) % 7,
            "y": np.sin(5 * x) + z * z + 0.5 * (g == "b") + noise,
            "amount": 2 + np.sin(3 * x) + noise,
            "count": np.floor(3 + 4 * x + 5 * noise + np.arange(rows) % 7),
            "hit": noise < 0.3 + 0.2 * x,
            "answer": np.where(noise < 0.2 + 0.5 * x, "yes", "no"),
            "flag": u > 0.5,
            "maybe": pd.array(np.where(np.arange(rows) == 20, None, v > 0.4), "boolean"),
            "small": (10 * x).astype("int8"),
            "single": z.astype("float32"),
            "nullable": pd.array(np.where(np.arange(rows) == 30, None, 10 * v // 1), "Int64"),
            "decimal": [Decimal(f"{each:.2f}") for each in u],
            "grade": pd.cut(u, [0, 0.3, 0.7, 1], labels=["low", "mid", "high"]),
            "coded": pd.Categorical(np.arange(rows) % 4, [3, 1, 2, 0]),
            "string": pd.array(g, "string"),
            "day": start + days["x"],
            "zoned": (start + days["z"]).tz_localize("Europe/Warsaw"),
            "shifted": (start + pd.to_timedelta(v * 50, "h")).tz_localize("+05:30"),
            "wait": pd.to_timedelta((v * 1000).round() - 100, "h"),
            "month": (start + days["z"]).to_period("M"),
            "date": [datetime.date(2020, 1, 1 + int(27 * each)) for each in u],
        }
    )


def fit_gam(name):
    formula, options = GAMS[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gf.GAMWarning)
        return gf.gam(formula, data(), **options, functions=FUNCTIONS)


def answers(fit):
    """Return the numbers and the printed lines that a saved fit must give for ever."""
    new, summary = data().iloc[1:9], fit.summary()
    tables = {
        "response": fit.predict(new, interval="confidence"),
        "link": fit.predict(new, "link", se_fit=True),
        **{
            name: getattr(summary, name)
            for name in ("coefficients", "parametric", "nonparametric", "terms", "pointwise")
        },
    }
    found = {
        f"{name}: {column}": [each if isinstance(each, float) else str(each) for each in values]
        for name, table in tables.items()
        if table is not None
        for column, values in table.items()
    }
    printed = ("Call", "Null Deviance", "Residual Deviance", "AIC", "(Dispersion")
    lines = [line for line in str(summary).splitlines() if line.strip().startswith(printed)]
    return found | {"printed": lines}


def fit_other(name):
    call, formula, options = OTHERS[name]
    rows = data().set_axis(pd.date_range("2020", periods=60, name="when"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gf.GAMWarning)
        return getattr(gf, call)(formula, rows, **options, functions=FUNCTIONS)


def other_answers(fit):
    new = data().iloc[1:9]
    method = getattr(fit, "pdf", None) or getattr(fit, "predict_proba", None)
    return (method(new) if method else fit.predict(new, interval="confidence")).to_numpy().tolist()


def record(path):
    kinds = [(GAMS, fit_gam, answers), (OTHERS, fit_other, other_answers)]
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        for names, make, ask in kinds:
            for name in names:
                if f"{name}.model" not in archive.namelist() and hasattr(fit := make(name), "save"):
                    with tempfile.TemporaryDirectory() as folder:
                        fit.save(Path(folder, "model"))
                        archive.write(Path(folder, "model"), f"{name}.model")
                    archive.writestr(f"{name}.answers", json.dumps(ask(fit)))


if __name__ == "__main__":
    print("Recording with", gf.__file__)
    record(Path(__file__).with_name(sys.argv[1]))
