"""The level of tests and the coverage of intervals for shapes, surfaces, selection and lags.

    python benchmarks/term_levels.py [--draws 500]

All the data are simulated. The tested term has no effect, and its variable is correlated with z,
which has one.
"""

import argparse
import os
import warnings

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from calibration import respond
from scipy import signal, special
from tabulate import tabulate

import gamformula as gf

ROWS = 300
NULLS = [
    's(x, shape="increasing")',
    's(x, df="auto", shape="increasing")',
    's(x, df="auto", shape="convex")',
    's(x, k=8, bs="cr")',
    's(x, bs="ts")',
    "s(x, v)",
    "ti(x, z)",
    'te(x, v, bs=c("cc", "cr"))',
    "te(x, v, u, k=4)",
    "s(lag(x, 0:10))",
    "te(lag(x, 0:10))",
]
SHAPES = {
    "sigmoid": ("increasing", lambda x: 3 * special.expit(15 * (x - 0.5)) - 1.5),
    "threshold": ("increasing", lambda x: 5 * np.maximum(x - 0.6, 0)),
    "flat": ("increasing", lambda x: 0 * x),
    "bowl": ("convex", lambda x: 6 * (x - 0.4) ** 2),
}


def draw(seed):
    rng = np.random.default_rng(seed)
    a, b = signal.lfilter([0.8], [1, -0.6], rng.normal(size=(2, ROWS)))
    x, z = special.ndtr([a, 0.5 * a + 0.75**0.5 * b])
    return rng, pd.DataFrame({"x": x, "z": z, "v": rng.random(ROWS), "u": rng.random(ROWS)})


def rejects(term, family, seed):
    rng, data = draw(seed)
    data["y"] = respond(rng, family, np.sin(4 * data["z"].to_numpy()))
    fit = gf.gam(f'y ~ {term} + s(z, df="auto")', data, family)
    return fit.summary().terms["Pr(calibrated)"].iloc[0] < 0.05


def covers_curve(name, family, seed):
    (rng, data), (shape, truth) = draw(seed), SHAPES[name]
    eta = truth(data["x"].to_numpy())
    data["y"] = respond(rng, family, eta)
    fit = gf.gam(f'y ~ s(x, df="auto", shape="{shape}")', data, family)
    band = fit.predict(type="link", interval="confidence")
    return np.mean((band["lower"] < eta) & (eta < band["upper"]))


def covers_total(kind, family, seed):
    rng, data = draw(seed)
    weights = np.exp(-np.arange(11) / 3)
    data["y"] = respond(rng, family, signal.lfilter(weights, [1], data["x"] - 0.5))
    fit = gf.gam(f"y ~ {kind}(lag(x, 0:10))", data, family)
    total = fit.lag_effect(at=[0.8], reference=0.4, cumulative=True).iloc[-1]
    return total["lower"] < 0.4 * weights.sum() < total["upper"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    draws = range(parser.parse_args().draws)
    studies = [(f"rejects `{term}`", rejects, term) for term in NULLS]
    studies += [(f"covers a {name} curve", covers_curve, name) for name in SHAPES]
    studies += [(f"covers the total of `{k}(lag())`", covers_total, k) for k in ("s", "te")]
    families = ("gaussian", "binomial")
    with warnings.catch_warnings(action="ignore", category=gf.GAMWarning):
        rows = [
            [name, *(np.mean([study(case, family, seed) for seed in draws]) for family in families)]
            for name, study, case in studies
        ]
    print(tabulate(rows, ["How often it", *families], "github", ".3f"))


if __name__ == "__main__":
    main()
