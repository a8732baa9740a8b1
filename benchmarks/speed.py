"""Time the public calls beside their fastest peers, and print the result as Markdown.

    python benchmarks/speed.py                       # every job
    python benchmarks/speed.py gam/four/3000 loess   # one row, and a group
    python benchmarks/speed.py --mode list|scaling|import|threads

Each side of a job runs in a fresh process, on one thread, on the same table, already loaded. The
time is CPU time, the best of several batches after a warm-up. The memory is what the first call
adds to the process at its peak, so it leaves out free memory that the process already held. A peer
that passes its time limit is stopped: its figures are "more than", and its answer is not compared.
The exit status is 1 if a job fails or the answers disagree. timings.md records the tables.

It needs Linux, requirements.txt, and R with gam, mgcv, boot, KernSmooth, locfit, mclust, e1071,
lme4, nlme, survival, qgam, pscl, nnet, MASS, glmmTMB, quantreg, sandwich, marginaleffects, broom,
knitr and jsonlite. The jobs are in the files under timing/.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tabulate import tabulate
from timing import additive, data, kernels, papers, plots, predictors, studies, survival, uses
from timing.clock import environment, measure
from timing.job import ours

JOBS = additive.JOBS + uses.JOBS + kernels.JOBS + plots.JOBS + studies.JOBS + survival.JOBS
JOBS += predictors.JOBS + papers.JOBS
SCALED = ["gam/four", "gam/logistic", "gam/mixed", "auto/four", "spline/loocv", "loess/one"]
SCALED += ["local/linear", "kde/one", "dispersion/chosen"]
MANY = {"chosen": ("auto)", str), "summaries": ("4)", "str({}.summary())".format)}
THREADED = ["gam/four/3000", "gam/logistic/100000", "auto/four/3000", "auto/logistic/100000"]
THREADED += ["use/summary/100000", "loess/two/10000", "kde/two/100000", "mixture/em/100000"]
DEPENDENCIES = "numpy, scipy.linalg, scipy.sparse, scipy.special, pandas, formulaic, tabulate"
DEPENDENCIES += ", threadpoolctl"


def chosen(names):
    """Return the jobs of these rows or groups, or all of them for no names."""
    found = []
    for name in names:
        if not (matches := [job for job in JOBS if f"{job.name}/".startswith(f"{name}/")]):
            sys.exit(f"No job or group is named {name!r}; --mode list shows them.")
        found += matches
    return found or JOBS


@contextlib.contextmanager
def table(name, rows):
    with tempfile.TemporaryDirectory() as folder:
        data.write(name, rows, Path(folder))
        yield folder


def difference(answer, peer_answer):
    """Return the largest relative difference between two lists of arrays, as `Side` defines it."""
    return np.max(
        [
            np.sqrt(np.mean(np.subtract(mine, other) ** 2)) / (np.std(other) or abs(other[0]))
            for mine, other in zip(answer, peer_answer, strict=True)
        ],
        initial=0,
    )


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def verdict(met):
    return "met" if met else "**missed**"


def compare(job):
    with table(job.data, job.rows) as folder:
        mine = measure(job.ours, folder)
        timings = {peer: measure(peer, folder, job.limit) for peer in job.peers}
    gaps = {
        peer: difference(mine.answer, timing.answer)
        for peer, timing in timings.items()
        if timing.answer
    }
    fastest, theirs = min(timings.items(), key=lambda pair: pair[1].cpu)
    bound = "more than " * (theirs.answer is None)
    ratio = theirs.cpu / mine.cpu
    outcome = "unknown" if bound and ratio < job.target else verdict(ratio >= job.target)
    wrong = [f"{peer.name}: {gap:.0e}" for peer, gap in gaps.items() if not gap <= peer.tolerance]
    if wrong:
        print(f"{job.name} disagrees with {', '.join(wrong)}", file=sys.stderr)
    gap = f"{gaps[fastest]:.0e}" if fastest in gaps else ""
    return {
        "Name": job.name.rpartition("/")[0],
        "Job": job.title,
        "Rows": f"{job.rows:,}",
        "Fastest peer": fastest.name,
        "Ours, ms": figure(1000 * mine.cpu),
        "Peer, ms": bound + figure(1000 * theirs.cpu),
        "Ratio": bound + figure(ratio),
        "Target": f"{job.target} {outcome}",
        "Ours, MB": f"{mine.megabytes:,.0f}",
        "Peer, MB": f"{bound}{theirs.megabytes:,.0f}",
        "Difference": "**wrong**" if wrong else gap,
    }


def speed(names):
    for job in chosen(names):
        try:
            yield compare(job)
        except ChildProcessError as error:
            print(error, file=sys.stderr)
            yield {"Name": job.name, "Difference": "**failed**"}


def growth(name, cases, most):
    """Time each (size, side, table, rows), and compare it with the case before."""
    before = None
    for size, side, *source in cases:
        with table(*source) as folder:
            now = measure(side, folder)
        row = {"Job": name, "Size": size, "ms": figure(1000 * now.cpu)}
        row["MB"] = f"{now.megabytes:,.0f}"
        if before:
            time, memory = now.cpu / before.cpu, now.megabytes / max(before.megabytes, 1)
            row |= {"Time, times": f"{time:.1f}", "Memory, times": f"{memory:.1f}"}
            row["Target"] = f"{most} {verdict(max(time, memory) <= most)}"
        before = now
        yield row


def scaling(names):
    """Grow the rows tenfold, and then the number of smooths."""
    for name in names or [*SCALED, "smooths", *MANY]:
        if name in MANY:
            change, use = MANY[name]
            calls = {
                k: additive.our_gam(additive.smooths(k).replace("4)", change)) for k in (5, 50)
            }
            for rows in (5_000, 20_000, 100_000):
                cases = [
                    (f"{k} s(), {rows:,} rows", ours(use(calls[k]), "0"), "wide", rows)
                    for k in calls
                ]
                yield from growth(name, cases, 25)
        elif name == "smooths":
            sides = {k: ours(additive.our_gam(additive.smooths(k)), "0") for k in (6, 12, 24, 48)}
            yield from growth(name, [(f"{k} s()", sides[k], "wide", 20_000) for k in sides], 2.4)
        else:
            job = chosen([name])[0]
            cases = [(f"{10**k:,} rows", job.ours, job.data, 10**k) for k in (5, 6, 7)]
            yield from growth(name, cases, 12)


def importing(names):
    """Time the import, after that of the dependencies, in the best of five fresh processes.

    The first writes the bytecode that an installed package comes with.
    """
    code = (
        f"from time import process_time as now; import {DEPENDENCIES}; start = now();"
        "import gamformula; print(start, now() - start)"
    )
    with tempfile.TemporaryDirectory() as folder:
        env = environment() | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", code]
        runs = [subprocess.check_output(command, env=env).split() for _ in range(5)]
    before, added = np.array(runs).astype(float).min(axis=0)
    yield {
        "Python and the dependencies, s": f"{before:.3f}",
        "gamformula adds, s": f"{added:.3f}",
        "Target": f"0.15 {verdict(added <= 0.15)}",
    }


def threads(names):
    """Compare wall times, so the machine must be quiet. A tenth is allowed for noise."""
    for job in chosen(names or THREADED):
        with table(job.data, job.rows) as folder:
            one, many = (measure(job.ours, folder, one_thread=flag).wall for flag in (True, False))
        yield {
            "Name": job.name,
            "One thread, ms": figure(1000 * one),
            "Default threads, ms": figure(1000 * many),
            "No slower": verdict(many <= 1.1 * one),
        }


def listing(names):
    for job in chosen(names):
        yield {"Name": job.name, "Table": job.data, "Our call": job.ours.call[:120]}


MODES = {
    "speed": speed,
    "scaling": scaling,
    "import": importing,
    "threads": threads,
    "list": listing,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="rows or groups, as gam/four/3000 or gam")
    parser.add_argument("--mode", choices=MODES, default="speed")
    options = parser.parse_args()
    rows = []
    for row in MODES[options.mode](options.names):
        rows.append(row)
        if sys.stderr.isatty():
            print(*row.values(), sep=" | ", file=sys.stderr)
    print(tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True))
    return any(row.get("Difference") in ("**wrong**", "**failed**") for row in rows)


if __name__ == "__main__":
    sys.exit(main())
