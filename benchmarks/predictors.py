"""Several linear predictors on simulated data: error beside mgcv's, and the level of inference.

    python benchmarks/predictors.py [--draws 500] [--only accuracy|size]

The tables are printed as Markdown. Accuracy takes a tenth of the draws, and needs mgcv.
"""

import argparse
import os
import subprocess
import tempfile
import warnings
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from scipy import special
from tabulate import tabulate
from timing.responses import with_two_predictors

import gamformula as gf

CURVES = 's(x, df="auto") + s(z, df="auto")'
# The levels of the two predictors.
CENTRES = {"poisson": (1.3, -1), "Gamma": (0, 1.5), "beta": (0, 2.5), "nb": (2, 1)}
CENTRES |= {"inflated nb": (2, -1), "tweedie": (1, 0)}


def fitted(kind, terms, data, other=None, **options):
    family = {"Gamma": "Gamma(link=log)", "inflated nb": "nb"}.get(kind, kind)
    if kind != "multinomial":
        name = "zero_inflation" if kind in ("poisson", "inflated nb") else "dispersion"
        options[name] = f"~ {other or terms}"
    return gf.gam(f"y ~ {terms}", data, family, **options)


def accuracy(kind, rows, count):
    frames, truths, ours = [], [], []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        x, z = rng.random((2, rows))
        first, second = np.sin(6 * x) / 1.5 + (2 * z - 1) ** 2 / 2, np.cos(5 * z) / 1.5 + x - 0.5
        truth = np.column_stack((first, second)) + CENTRES.get(kind, 0)
        data = pd.DataFrame({"x": x, "z": z, "y": with_two_predictors(rng, kind, *truth.T)})
        fit = fitted(kind, CURVES, data)
        found = np.column_stack([each.linear_predictor for each in fit.components.values()])
        if kind == "poisson":
            truth[:, 1] = truth[:, 0] + special.log_expit(-truth[:, 1])
            found[:, 1] = np.log(fit.fittedvalues)
        frames.append(data.assign(seed=seed))
        truths.append(truth)
        ours.append(found)
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "given.csv"), Path(folder, "found.csv")
        pd.concat(frames).to_csv(given)
        subprocess.run(
            ["Rscript", Path(__file__).with_suffix(".R"), given, found, kind], check=True
        )
        theirs = pd.read_csv(found).to_numpy().reshape(count, rows, 2)
    mine, peer = (np.sqrt(((e - np.array(truths)) ** 2).mean(1)).mean(0) for e in (ours, theirs))
    return [kind, rows, *np.column_stack((mine, peer, mine / peer)).ravel()]


def level(rng, kind, rows, size=0, errors=None):
    """Return for each predictor whether x is called needed, and how w and the curve are covered.

    Groups of a ``size`` have an effect in the first predictor, and in every class.
    """
    (x, z), w, g = rng.random((2, rows)), rng.normal(size=rows), np.arange(rows) // (size or 1)
    curves = np.array([np.sin(6 * z) / 1.5, np.cos(5 * z) / 2])
    etas = curves + w / 4 + np.reshape(CENTRES.get(kind, (0, 0)), (2, 1))
    etas += bool(size) * 0.7 * rng.normal(size=(2, rows))[:, g] * [[1], [kind == "multinomial"]]
    data = pd.DataFrame(
        {"x": x, "z": z, "w": w, "g": g, "y": with_two_predictors(rng, kind, *etas)}
    )
    terms, found = f"{CURVES} + w", []
    groups = " + (1 | g)" * bool(size and not errors)
    fit = fitted(kind, terms + groups, data, terms, errors=errors)
    for own, summary, curve in zip(
        fit.components.values(), fit.summary().components.values(), curves, strict=True
    ):
        (lower, upper), band = own.conf_int().loc["w"], own.partial_effect("z", at=z[:50])
        truth = (curve - curve.mean())[:50]
        covered = (band["lower"].to_numpy() < truth) & (truth < band["upper"].to_numpy())
        found += [summary.terms.iloc[0, -1] < 0.05, lower < 0.25 < upper, covered.mean()]
    # Without its groups, the second predictor has another slope and curve than those drawn.
    found[4:] = [np.nan] * 2 if size and errors else found[4:]
    return [*found, not fit.converged]


LEVELS = [
    ("Gaussian, 150 rows", ("gaussian", 150)),
    ("Gaussian, 600 rows", ("gaussian", 600)),
    ("Gaussian, robust errors, 600 rows", ("gaussian", 600, 0, "robust")),
    ("Gaussian, 150 groups of 4", ("gaussian", 600, 4)),
    ("Gaussian, 60 clusters of 10", ("gaussian", 600, 10, "cluster(g)")),
    ("Gamma, 600 rows", ("Gamma", 600)),
    ("beta, 600 rows", ("beta", 600)),
    ("t, 600 rows", ("t", 600)),
    ("Tweedie, 600 rows", ("tweedie", 600)),
    ("nb, 600 rows", ("nb", 600)),
    ("Zero-inflated Poisson, 600 rows", ("poisson", 600)),
    ("Zero-inflated Poisson, 60 groups of 10", ("poisson", 600, 10)),
    ("Zero-inflated nb, 600 rows", ("inflated nb", 600)),
    ("Three classes, 600 rows", ("multinomial", 600)),
    ("Three classes, 60 groups of 10", ("multinomial", 600, 10)),
]
HEADINGS = ["Model and rows", "First: x needed", "slope covered", "curve covered"]
HEADINGS += ["Second: x needed", "slope covered", "curve covered", "Not converged"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--only", choices=("accuracy", "size"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", gf.GAMWarning)
    if options.only != "size":
        kinds = ("gaussian", "Gamma", "poisson", "multinomial")
        rows = [accuracy(kind, n, options.draws // 10) for kind in kinds for n in (300, 1500)]
        headings = ["Family", "Rows", "First", "mgcv", "Ratio", "Second", "mgcv", "Ratio"]
        print(tabulate(rows, headings, "github", ".3f"), "\n", flush=True)
    if options.only != "accuracy":
        rows = []
        for name, arguments in LEVELS:
            rngs = map(np.random.default_rng, range(options.draws))
            means = np.mean([level(rng, *arguments) for rng in rngs], axis=0)
            rows.append([name, *("" if np.isnan(x) else f"{x:.1%}" for x in means)])
        print(tabulate(rows, HEADINGS, "github"))


if __name__ == "__main__":
    main()
