"""Error against simulated truths when the data choose the smoothness, beside mgcv's REML.

    python benchmarks/accuracy.py [--draws 20]

mgcv runs on the very same draws, with a basis that was chosen knowing each truth.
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
from calibration import FAMILIES, respond
from tabulate import tabulate

import gamformula as gf

ROWS = 1000


def bump(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2))


# The truth from x, z, v and g; our formula; mgcv's.
TRUTHS = {
    "additive": (
        lambda x, z, v, g: np.sin(6 * x) + 1.5 * bump(z, 0.3, 0.12) + v - 0.8,
        'y ~ s(x, df="auto") + s(z, df="auto") + s(v, df="auto")',
        "y ~ s(x, bs='cr', k=20) + s(z, bs='cr', k=20) + s(v, bs='cr', k=20)",
    ),
    "very wiggly": (
        lambda x, z, v, g: 1.3 * np.sin(50 * x) + z * z - 0.3,
        'y ~ s(x, df="auto") + s(z, df="auto")',
        "y ~ s(x, bs='cr', k=60) + s(z, bs='cr', k=10)",
    ),
    "surface": (
        lambda x, z, v, g: (
            2 * bump(x, 0.25, 0.3) * bump(z, 0.3, 0.4)
            + 1.5 * bump(x, 0.75, 0.25) * bump(z, 0.8, 0.3)
            - 1
        ),
        "y ~ te(x, z)",
        "y ~ te(x, z, k=8)",
    ),
    "surface beside curves": (
        lambda x, z, v, g: np.sin(7 * x) + z * z + np.sin(3 * x) * np.cos(4 * z) - 0.4,
        'y ~ s(x, df="auto") + s(z, df="auto") + te(x, z)',
        "y ~ s(x, bs='cr', k=20) + s(z, bs='cr', k=20) + ti(x, z, k=8)",
    ),
    "curves by level": (
        lambda x, z, v, g: np.choose(g, [np.sin(7 * x), x - 0.5, 2 * bump(x, 0.5, 0.2) - 1]),
        'y ~ factor(g) + s(x, df="auto", by=factor(g))',
        "y ~ factor(g) + s(x, bs='cr', k=20, by=factor(g))",
    ),
}


def mgcv_error(frames, formula, family, centred=False):
    """Return mgcv's mean error over the draws, each of which has the truth as ``eta``."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "draws.csv"), Path(__file__).with_suffix(".R")
        pd.concat(frames).to_csv(path, index=False)
        command = ["Rscript", script, path, formula, family, str(centred)]
        return float(subprocess.run(command, capture_output=True, check=True, text=True).stdout)


def compare(name, family, count):
    truth, ours, theirs = TRUTHS[name]
    frames, errors = [], []
    for seed in range(count):
        rng = np.random.default_rng([list(TRUTHS).index(name), FAMILIES.index(family), seed])
        columns = dict(zip("xzv", rng.random((3, ROWS)), strict=True), g=rng.integers(3, size=ROWS))
        eta = truth(**columns)
        data = pd.DataFrame(columns).assign(y=respond(rng, family, eta), seed=seed)
        frames.append(data.assign(eta=eta + (family == "poisson")))
        with warnings.catch_warnings(action="ignore", category=gf.GAMWarning):
            fit = gf.gam(ours, data, family)
        errors.append(np.sqrt(np.mean((fit.linear_predictor - frames[-1].eta) ** 2)))
    mgcv = mgcv_error(frames, theirs, family)
    return [name, family, np.mean(errors), mgcv, np.mean(errors) / mgcv]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    cells = list(itertools.product(TRUTHS, FAMILIES, [options.draws]))
    with ProcessPoolExecutor(options.workers) as pool:
        rows = list(pool.map(compare, *zip(*cells, strict=True)))
    print(tabulate(rows, ["Truth", "Family", "gamformula", "mgcv", "Ratio"], "github", ".3f"))


if __name__ == "__main__":
    main()
