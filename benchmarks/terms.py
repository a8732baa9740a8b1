"""Shapes, surfaces and selection beside scam and mgcv, on the very same simulated draws.

    python benchmarks/terms.py shapes|surfaces|speed [--draws 30] [--cache FOLDER]

With a cache, R's errors are kept and reused. Times are always measured afresh.
"""

import argparse
import hashlib
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from accuracy import bump
from calibration import respond
from scipy.special import expit
from tabulate import tabulate

import gamformula as gf


class Scene(NamedTuple):
    truth: object
    ours: str
    theirs: str
    rows: int = 500
    family: str = "gaussian"
    select: bool = False


def shaped(truth, shape, basis, rows=300, family="gaussian"):
    ours = f'y ~ s(x, df="auto", shape={shape})'
    theirs = f"scam(y ~ s(x, bs='{basis}'), family, data)"
    return Scene(lambda x, z, v: truth(x), ours, theirs, rows, family)


def pasted(truth, formula, rows=500, family="gaussian", theirs=None, select=False):
    call = f"gam({theirs or formula}, family, data, method='REML', select={str(select).upper()})"
    return Scene(truth, formula, call, rows, family, select)


def hills(x, z, v):
    return 2 * bump(x, 0.25, 0.3) * bump(z, 0.3, 0.4) + 1.5 * bump(x, 0.75, 0.25) * bump(
        z, 0.8, 0.3
    )


def gentle(x, z, v):
    return 2 * np.sin(3 * x) * np.cos(2 * z)


def waves(x, z, v):
    return np.sin(7 * x) + z * z + np.sin(3 * x) * np.cos(4 * z)


def sigmoid(x):
    return 4 * expit(20 * (x - 0.5)) - 2


UP, DOWN = '"increasing"', '"decreasing"'
INTERACTION = "y ~ s(x) + s(z) + ti(x, z)"
SCENES = {
    "shapes": {
        "sigmoid": shaped(sigmoid, UP, "mpi"),
        "sigmoid, 2,000 rows": shaped(sigmoid, UP, "mpi", 2000),
        "sigmoid, binomial": shaped(sigmoid, UP, "mpi", 600, "binomial"),
        "gentle sigmoid": shaped(lambda x: 3 * expit(10 * (x - 0.5)), UP, "mpi"),
        "threshold": shaped(lambda x: 6 * np.maximum(x - 0.6, 0), UP, "mpi"),
        "saturating": shaped(lambda x: 3 * x / (x + 0.1), UP, "mpi"),
        "logarithm": shaped(lambda x: 1.5 * np.log(x + 0.05), UP, "mpi", 500),
        "exponential": shaped(lambda x: np.exp(4 * x) / 10, UP, "mpi", 500),
        "ramp": shaped(lambda x: 3 * np.clip(3 * x - 1, 0, 1), UP, "mpi", 500),
        "sigmoid, strong": shaped(lambda x: 8 * expit(12 * (x - 0.4)), UP, "mpi", 200),
        "cubic": shaped(lambda x: 16 * (x - 0.5) ** 3, UP, "mpi"),
        "line": shaped(lambda x: x, UP, "mpi"),
        "flat": shaped(lambda x: 0 * x, UP, "mpi"),
        "decay, Poisson": shaped(lambda x: 2 * np.exp(-6 * x) - 1, DOWN, "mpd", 300, "poisson"),
        "bowl": shaped(lambda x: 8 * (x - 0.4) ** 2, '"convex"', "cx"),
        "vee": shaped(lambda x: 5 * np.abs(x - 0.5), '"convex"', "cx"),
        "root": shaped(lambda x: 3 * np.sqrt(x), '"concave"', "cv"),
        "plateau": shaped(lambda x: 3 - 3 * np.exp(-8 * x), f'c({UP}, "concave")', "micv"),
        "growth": shaped(lambda x: 4 * x**4, f'c({UP}, "convex")', "micx"),
    },
    "surfaces": {
        "te, hills": pasted(hills, "y ~ te(x, z)", 1000, theirs="y ~ te(x, z, k=8)"),
        "te, hills, default k": pasted(hills, "y ~ te(x, z)"),
        "te, gentle": pasted(gentle, "y ~ te(x, z)"),
        "te, waves": pasted(waves, "y ~ te(x, z)", 2000, theirs="y ~ te(x, z, k=7)"),
        "te, fast in x": pasted(
            lambda x, z, v: 1.5 * np.sin(25 * x) * z,
            "y ~ te(x, z)",
            theirs="y ~ te(x, z, k=c(15, 5))",
        ),
        "te, k=6": pasted(hills, "y ~ te(x, z, k=6)"),
        "te, three-way": pasted(
            lambda x, z, v: hills(x, z, v) * (0.5 + v), "y ~ te(x, z, v)", 1000
        ),
        "te, cyclic": pasted(
            lambda x, z, v: 2 * np.sin(2 * np.pi * x) * z * z, "y ~ te(x, z, bs=c('cc', 'cr'))"
        ),
        "ti": pasted(waves, INTERACTION, 1000),
        "ti, binomial": pasted(waves, INTERACTION, 1000, "binomial"),
        "s(x, z), hills": pasted(hills, "y ~ s(x, z)"),
        "s(x, z), 4,000 rows": pasted(hills, "y ~ s(x, z)", 4000),
        "s(x, z), gentle": pasted(gentle, "y ~ s(x, z)", 1000),
        "s(x, z), k=60, Poisson": pasted(waves, "y ~ s(x, z, k=60)", 500, "poisson"),
        "select": pasted(lambda x, z, v: 2 * np.sin(3 * x), "y ~ s(x) + s(z) + s(v)", select=True),
        "select, with a line": pasted(
            lambda x, z, v: np.sin(7 * x) + z, "y ~ s(x) + s(z) + s(v)", select=True
        ),
    },
    "speed": {
        "sigmoid": shaped(sigmoid, UP, "mpi", 5000),
        "plateau": shaped(lambda x: 3 - 3 * np.exp(-8 * x), '"concave"', "cv", 5000),
        "sigmoid, binomial": shaped(sigmoid, UP, "mpi", 5000, "binomial"),
        "ti": pasted(waves, INTERACTION, 20_000),
        "s(x, z)": pasted(hills, "y ~ s(x, z)", 20_000),
    },
}


def draws(scene, count):
    for seed in range(count):
        rng = np.random.default_rng([scene.rows, seed])
        columns = dict(zip("xzv", rng.random((3, scene.rows)), strict=True))
        eta = scene.truth(**columns)
        y = respond(rng, scene.family, eta)
        yield pd.DataFrame(columns).assign(y=y, seed=seed, eta=eta + (scene.family == "poisson"))


def in_r(scene, frames, cache):
    """Return R's mean error and least time."""
    text = pd.concat(frames).to_csv(index=False)
    with tempfile.TemporaryDirectory() as folder:
        kept = Path(cache or folder, hashlib.sha256((scene.theirs + text).encode()).hexdigest())
        if not kept.exists():
            (path := Path(folder, "draws.csv")).write_text(text)
            script = Path(__file__).with_suffix(".R")
            command = ["Rscript", script, path, scene.theirs, scene.family]
            kept.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
        return [float(each) for each in kept.read_text().split()]


def here(scene, frames):
    """Return our mean error and least time."""
    errors, times = [], []
    for data in frames:
        start = time.process_time()
        with warnings.catch_warnings(action="ignore", category=gf.GAMWarning):
            fit = gf.gam(scene.ours, data, scene.family, default_df="auto", select=scene.select)
        times.append(time.process_time() - start)
        errors.append(np.sqrt(np.mean((fit.linear_predictor - data.eta) ** 2)))
    return np.mean(errors), min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topic", choices=SCENES)
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--cache")
    options, rows = parser.parse_args(), []
    is_timed = options.topic == "speed"
    for name, scene in SCENES[options.topic].items():
        frames = list(draws(scene, 3 if is_timed else options.draws))
        ours = here(scene, frames)[is_timed]
        theirs = in_r(scene, frames, None if is_timed else options.cache)[is_timed]
        rows.append([name, scene.rows, ours, theirs, theirs / ours if is_timed else ours / theirs])
    print(tabulate(rows, ["Scene", "Rows", "gamformula", "R", "Ratio"], "github", ".3f"))


if __name__ == "__main__":
    main()
