"""The size and power of the tests, and the coverage of the intervals, on simulated data.

    python benchmarks/calibration.py [--draws 2000] [--only size|copy|coverage] [--no-r]

R's gam package, if wanted, is run on the very same draws. The tables are printed as Markdown.
"""

import argparse
import itertools
import os
import subprocess
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from scipy import special
from tabulate import tabulate

import gamformula as gf

ROWS = 400
FAMILIES = ("gaussian", "binomial", "poisson")
TERMS = {"s": "s({}, 4)", "lo": "lo({})", "auto": 's({}, df="auto")'}
# The bend that the power is measured against, of about equal strength in each family.
BEND = {"gaussian": 0.5, "binomial": 1.1, "poisson": 0.3}


def respond(rng, family, eta):
    if family == "binomial":
        return (rng.random(len(eta)) < special.expit(eta)).astype(float)
    return rng.poisson(np.exp(eta + 1)) if family == "poisson" else rng.normal(eta)


def predictors(rng, correlation):
    """Return two uniform predictors on (-1, 1) with this correlation."""
    rho = 2 * np.sin(np.pi * correlation / 6)
    a, b = rng.normal(size=(2, ROWS))
    return 2 * special.ndtr([a, rho * a + np.sqrt(1 - rho**2) * b]) - 1


def draw(seed, family, correlation, slope, bend):
    """Return data in which z has a curved effect, and x a line of ``slope`` plus a ``bend``."""
    rng = np.random.default_rng(seed)
    x, z = predictors(rng, correlation)
    eta = slope * x + bend * (x * x - 1 / 3) + 0.8 * np.sin(2.5 * z)
    return {"x": x, "z": z, "y": respond(rng, family, eta)}


def r_rejections(formula, family, draws):
    """Return the share of the draws in which R gam's test of non-linearity rejects for x."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "draws.bin")
        np.array([[each[name] for name in "xzy"] for each in draws], float).tofile(path)
        script = Path(__file__).with_suffix(".R")
        command = ["Rscript", script, path, str(ROWS), formula, family]
        return float(subprocess.run(command, capture_output=True, check=True, text=True).stdout)


def rejections(family, kind, correlation, slope, bend, table, count, with_r):
    formula = f"y ~ {TERMS[kind].format('x')} + {TERMS[kind].format('z')}"
    key = [FAMILIES.index(family), list(TERMS).index(kind), int(1000 * correlation), int(bend > 0)]
    draws = [draw([*key, seed], family, correlation, slope, bend) for seed in range(count)]
    with warnings.catch_warnings(action="ignore", category=gf.GAMWarning):
        summaries = (gf.gam(formula, data, family).summary() for data in draws)
        p_values = np.array([getattr(each, table)["Pr(calibrated)"].iloc[0] for each in summaries])
    theirs = r_rejections(formula, family, draws) if with_r and kind != "auto" else None
    return float(np.mean(p_values < 0.05)), theirs


def size_row(family, kind, correlation, count, with_r):
    null, bent = (
        rejections(family, kind, correlation, 0.5, bend, "nonparametric", count, with_r)
        for bend in (0.0, BEND[family])
    )
    whole, _ = rejections(family, kind, correlation, 0.0, 0.0, "terms", count, False)
    return [family, kind, str(correlation), *null, *bent, whole]


def copy_row(family, kind, count, with_r):
    bend = rejections(family, kind, 0.999, 0.0, 0.0, "nonparametric", count, with_r)
    return [
        family,
        kind,
        *bend,
        rejections(family, kind, 0.999, 0.0, 0.0, "terms", count, False)[0],
    ]


def coverage_row(family, kind, count):
    term = {"s": "s({}, 5)", "lo": "lo({}, span=0.35)", "auto": TERMS["auto"]}[kind]
    grid = pd.DataFrame({"x": np.linspace(-0.95, 0.95, 40), "z": np.linspace(0.8, -0.8, 40)})

    def truth(x, z):
        return 0.6 * x * x + 0.8 * np.sin(2.5 * z)

    target, results = truth(grid.x, grid.z) + (family == "poisson"), []
    for seed in range(count):
        rng = np.random.default_rng([FAMILIES.index(family), list(TERMS).index(kind), seed])
        x, z = predictors(rng, 0.5)
        data = {"x": x, "z": z, "y": respond(rng, family, truth(x, z))}
        with warnings.catch_warnings(action="ignore", category=gf.GAMWarning):
            fit = gf.gam(f"y ~ {term.format('x')} + {term.format('z')}", data, family)
            point, band = (
                fit.predict(grid, "link", interval=interval, seed=seed)
                for interval in ("confidence", "simultaneous")
            )
            row = [target.between(point.lower, point.upper).mean()]
            row += [target.between(band.lower, band.upper).all(), np.nan]
            if family == "gaussian":
                limits = fit.predict(grid, interval="prediction")
                row[2] = (target + rng.normal(size=40)).between(limits.lower, limits.upper).mean()
        results.append(row)
    means = np.mean(results, axis=0)
    return [family, term.format("x"), *(None if np.isnan(mean) else mean for mean in means)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--only", choices=("size", "copy", "coverage"))
    parser.add_argument("--no-r", action="store_true")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    rest = (options.draws, not options.no_r)
    pairs = list(itertools.product(FAMILIES, TERMS))
    studies = {
        "size": (
            size_row,
            [(*pair, correlation, *rest) for pair in pairs for correlation in (0, 0.5, 0.9)],
            "Family,Term,Correlation,Size,R gam's size,Power,R gam's power,Size for the whole term",
        ),
        "copy": (
            copy_row,
            [(*pair, *rest) for pair in pairs],
            "Family,Term,Called non-linear,By R gam,Called needed",
        ),
        "coverage": (
            coverage_row,
            [(*pair, options.draws) for pair in pairs],
            "Family,Term,Pointwise,Simultaneous,Prediction",
        ),
    }
    with ProcessPoolExecutor(options.workers) as pool:
        for name, (work, cells, header) in studies.items():
            if options.only in (None, name):
                rows = list(pool.map(work, *zip(*cells, strict=True)))
                shown = [[f"{v:.1%}" if isinstance(v, float) else v for v in row] for row in rows]
                print(
                    tabulate(shown, header.split(","), "github", disable_numparse=True),
                    "\n",
                    flush=True,
                )


if __name__ == "__main__":
    main()
