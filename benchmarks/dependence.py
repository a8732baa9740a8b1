"""Tests and intervals on simulated rows that are grouped, serial or uneven in variance.

    python benchmarks/dependence.py [--draws 1000] [--only TEXT]

In every model x has no effect, w has a slope of one half and z a curve. The table is Markdown.
"""

import argparse
import os
import warnings

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from scipy import signal, special
from tabulate import tabulate

import gamformula as gf

TERMS = 'y ~ s(x, df="auto") + s(z, df="auto") + w'
HEADINGS = [
    "Rows",
    "Model",
    "x needed",
    "x non-linear",
    "Slope covered",
    "Curve covered",
    "New row",
]


def curve(z):
    return 0.8 * np.sin(4 * z)


def rows(rng, sizes):
    """Return rows in groups, in which w varies only between groups and x mostly so."""
    g = np.arange(len(sizes)).repeat(sizes)
    x = special.ndtr(0.8 * rng.normal(size=len(sizes))[g] + 0.6 * rng.normal(size=len(g)))
    data = pd.DataFrame({"g": g, "x": x, "z": rng.random(len(g))})
    data["w"], data["t"] = rng.normal(size=len(sizes))[g], data.groupby("g").cumcount()
    return data.assign(eta=curve(data.z) + data.w / 2)


def serial(rng, count, rho=0.6):
    noise = rng.normal(size=count + 50) * np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise)[50:]


def grouped(sizes, sd=1.0, family="gaussian", slopes=0.0):
    def draw(rng):
        data = rows(rng, [*sizes, 1])
        effects = rng.normal(size=(2, len(sizes) + 1))[:, data.g]
        eta = data.eta + sd * effects[0] + slopes * effects[1] * (data.x - 0.5)
        responses = {
            "gaussian": lambda: eta + rng.normal(size=len(data)),
            "binomial": lambda: rng.binomial(1, special.expit(eta)),
            "poisson": lambda: rng.poisson(np.exp(eta)),
        }
        return data.assign(y=responses[family]())

    return draw


def uneven(rng):
    data = rows(rng, [1] * 401)
    return data.assign(y=data.eta + rng.normal(size=401) * (0.2 + data.x**2 + data.w.abs() / 2))


def series(rng):
    data = rows(rng, [1] * 401).assign(t=np.arange(401), x=np.arange(401) / 400, w=serial(rng, 401))
    return data.assign(y=curve(data.z) + data.w / 2 + serial(rng, 401))


def panel(rng):
    data = rows(rng, [12] * 40 + [1])
    noise = np.concatenate([serial(rng, size) for size in data.groupby("g").size()])
    return data.assign(y=data.eta + noise + rng.normal(size=41)[data.g])


UNEQUAL = [2, 3, 4, 6, 10, 15, 25, 60] * 4
CASES = [
    ("6 groups of 40", grouped([40] * 6), "(1 | g)", {}),
    ("30 groups of 20", grouped([20] * 30), "(1 | g)", {}),
    ("32 groups of 2 to 60", grouped(UNEQUAL), "(1 | g)", {}),
    ("30 groups of 20, own slopes", grouped([20] * 30, slopes=2), "(x | g)", {}),
    (
        "300 groups of 4, binary",
        grouped([4] * 300, 2, "binomial"),
        "(1 | g)",
        {"family": "binomial"},
    ),
    (
        "30 groups of 10, counts",
        grouped([10] * 30, 0.5, "poisson"),
        "(1 | g)",
        {"family": "poisson"},
    ),
    ("400, uneven variance", uneven, "", {"errors": "robust"}),
    ("12 groups of 30", grouped([30] * 12), "", {"errors": "cluster(g)"}),
    ("60 groups of 10", grouped([10] * 60), "", {"errors": "cluster(g)"}),
    ("32 groups of 2 to 60", grouped(UNEQUAL), "", {"errors": "cluster(g)"}),
    ("400 in a series", series, "", {"errors": "ar1(t)"}),
    ("400 in a series", series, "", {"errors": "hac(12, t)"}),
    ("40 series of 12", panel, "(1 | g)", {"errors": "ar1(t | g)"}),
]


def judge(data, random, options):
    """Fit all but the last row, which is in a group of its own."""
    data, new = data.iloc[:-1], data.iloc[-1:]
    fit = gf.gam(" + ".join(filter(None, (TERMS, random))), data, **options)
    summary, (lower, upper) = fit.summary(), fit.conf_int().loc["w"]
    band = fit.partial_effect("z", at=data.z.to_numpy()[:50])
    truth = curve(data.z.to_numpy()[:50]) - curve(data.z).mean()
    is_new_covered = np.nan
    if random and "family" not in options:
        limits = fit.predict(new, interval="prediction").iloc[0]
        is_new_covered = limits["lower"] < new.y.iloc[0] < limits["upper"]
    return [
        summary.terms["Pr(calibrated)"].iloc[0] < 0.05,
        summary.nonparametric["Pr(calibrated)"].iloc[0] < 0.05,
        lower < 0.5 < upper,
        np.mean((band["lower"] < truth) & (truth < band["upper"])),
        is_new_covered,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--only", default="")
    arguments, table = parser.parse_args(), []
    warnings.simplefilter("ignore", gf.GAMWarning)
    for name, draw, random, options in CASES:
        model = ", ".join(f"`{each}`" for each in (random, options.get("errors")) if each)
        if arguments.only in f"{name} {model}":
            draws = (draw(np.random.default_rng(seed)) for seed in range(arguments.draws))
            shares = np.mean([judge(data, random, options) for data in draws], axis=0)
            cells = ["" if np.isnan(share) else f"{share:.1%}" for share in shares]
            table.append([name, model.replace("|", r"\|"), *cells])
    print(tabulate(table, HEADINGS, "github"))


if __name__ == "__main__":
    main()
