"""The families with parameters on simulated data: error beside mgcv's, and the size of tests.

    python benchmarks/families.py [--draws 1000] [--only accuracy|size]

The tables are printed as Markdown. Accuracy takes a hundredth of the draws, and needs R.
"""

import argparse
import os
import warnings

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from accuracy import TRUTHS, mgcv_error
from calibration import predictors
from tabulate import tabulate
from timing.responses import MGCV, respond

import gamformula as gf


def accuracy(family, count):
    truth, ours, theirs = TRUTHS["additive"]
    frames, errors = [], []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        columns = dict(zip("xzv", rng.random((3, 1000)), strict=True))
        eta = truth(**columns, g=0)
        frames.append(pd.DataFrame(columns).assign(y=respond(rng, family, eta), eta=eta, seed=seed))
        errors.append(np.std(gf.gam(ours, frames[-1], family).linear_predictor - eta, ddof=1))
    mgcv = mgcv_error(frames, theirs, MGCV[family], centred=True)
    return [family, np.mean(errors), mgcv, np.mean(errors) / mgcv]


def rejections(formula, family, draws):
    """Return how often x, which has no effect, is called non-linear and needed."""
    summaries = (gf.gam(formula, data, family).summary() for data in draws)
    p_values = [(s.nonparametric.iloc[0, -1], s.terms.iloc[0, -1]) for s in summaries]
    return [f"{share:.1%}" for share in np.mean(np.less(p_values, 0.05), axis=0)]


def size(family, count):
    def draw(seed):
        x, z = predictors(rng := np.random.default_rng(seed), 0.5)
        return {"x": x, "z": z, "y": respond(rng, family, 0.8 * np.sin(2.5 * z))}

    formula = 'y ~ s(x, df="auto") + s(z, df="auto")'
    return [family, "400, uniform", *rejections(formula, family, map(draw, range(count)))]


def small(family, count):
    def draw(seed):
        rng = np.random.default_rng(seed)
        x, z = np.exp(rng.normal(0, 0.8, 80)), rng.random(80)
        eta = 0.5 * np.sin(3 * z)
        skewed = {
            "Gamma": rng.exponential(np.exp(eta)),
            "inverse.gaussian": rng.wald(np.exp(eta), 2),
        }
        return {
            "x": x,
            "z": z,
            "y": skewed[family] if family in skewed else respond(rng, family, eta),
        }

    return [
        family,
        "80, skewed",
        *rejections("y ~ s(x) + s(z)", f"{family}(log)", map(draw, range(count))),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--only", choices=("accuracy", "size"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", gf.GAMWarning)
    if options.only != "size":
        rows = [accuracy(family, options.draws // 100) for family in MGCV]
        print(
            tabulate(rows, ["Family", "gamformula", "mgcv", "Ratio"], "github", ".3f"),
            "\n",
            flush=True,
        )
    if options.only != "accuracy":
        rows = [size(family, options.draws) for family in MGCV]
        rows += [
            small(family, options.draws)
            for family in ("Gamma", "inverse.gaussian", "nb", "tweedie")
        ]
        print(
            tabulate(rows, ["Family", "Rows and x", "Called non-linear", "Called needed"], "github")
        )


if __name__ == "__main__":
    main()
