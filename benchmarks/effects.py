"""Time average slopes with their errors against R's marginaleffects.

    python benchmarks/effects.py [RSCRIPT]

Times are CPU seconds, the least of three runs or of one slow one, on one thread and on simulated
data. Memory is the most that Python allocates during the call. R needs marginaleffects and mgcv.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import gamformula as gf

SPLINE = "ns(x{}, knots=c(0.25, 0.5, 0.75), Boundary.knots=c(0, 1))"
REGRESSION = "y ~ " + " + ".join(map(SPLINE.format, (1, 2, 3, 4))) + " + g"
# Each model as gamformula and as R write it.
MODELS = {
    "four ns() and a factor": (REGRESSION, REGRESSION),
    "four chosen s() and a factor": tuple(
        "y ~ " + " + ".join(f"s(x{at}{option})" for at in (1, 2, 3, 4)) + " + g"
        for option in (', df="auto"', ', bs="cr"')
    ),
}


def ours(formula, data):
    """Return the seconds, the megabytes, the slope and its error. Each run has a fresh fit."""
    times = []
    for _ in range(3):
        fit = gf.gam(formula, data, "binomial")
        start = time.process_time()
        slope = fit.avg_slopes("x1")
        times.append(time.process_time() - start)
    tracemalloc.start()
    fit.avg_slopes("x1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak / 1e6, slope["fit"][0], slope["se"][0]


def theirs(rscript, formula, data):
    """Return R's seconds, slope and error."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        command = [rscript, Path(__file__).with_suffix(".R"), path, formula]
        output = subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    return tuple(map(float, output.split()))


if __name__ == "__main__":
    for rows in (100_000, 1_000_000):
        data = gf.datasets.additive(rows, "binomial")
        for name, (formula, in_r) in MODELS.items():
            seconds, memory, slope, se = ours(formula, data)
            line = (
                f"{name}, {rows:,} rows: {seconds:.3f} s, {memory:.0f} MB, {slope:.5f} ({se:.5f})"
            )
            if rows == 100_000:
                peer, slope, se = theirs((*sys.argv[1:], "Rscript")[0], in_r, data)
                line += f"; R {peer:.2f} s, {slope:.5f} ({se:.5f}); {peer / seconds:.0f} times"
            print(line, flush=True)
