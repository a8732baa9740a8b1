"""Time fits to large simulated tables: from Parquet through Dask, in memory, and by mgcv's bam.

    python benchmarks/large.py HOW MILLIONS [FAMILY]

HOW is threads=N or workers=N for Dask's threads or a local cluster, memory, or bam. The model has
four chosen smooths and a factor. Our time includes the summary, and reading the files; bam's is of
the fit alone, with its ten functions a smooth. The files are written to a temporary folder, about
50 MB for each million rows. The peak memory is read from Linux's /proc, and is summed over the
processes. Start a cluster's run with the allocator's settings in docs/performance.md.
"""

import contextlib
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

import gamformula as gf

FORMULA = "y ~ " + " + ".join(f's(x{at}, df="auto")' for at in (1, 2, 3, 4)) + " + g"
COLUMNS = ["y", "x1", "x2", "x3", "x4", "g"]


def megabytes(field="VmHWM"):
    """Return this process's peak memory, or another of its figures."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def parts(millions, family):
    return (gf.datasets.additive(10**6, family, seed)[COLUMNS] for seed in range(millions))


def counted(part, log, partition_info=None):
    """Add a mark to a file each time that the first partition is read."""
    if partition_info["number"] == 0:
        with log.open("a") as file:
            file.write(".")
    return part


def with_dask(how, folder, family):
    """Return the CPU seconds, the seconds on the clock, the peak megabytes and a remark."""
    (kind, count), log, client = how.split("="), folder / "passes", None
    table = dd.read_parquet(folder / "rows")
    table = table.map_partitions(counted, log, meta=table._meta)
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(num_workers=int(count), temporary_directory=folder))
        if kind == "workers":
            from distributed import Client, LocalCluster

            local = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
            options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": local}
            cluster = LocalCluster(n_workers=int(count), threads_per_worker=1, **options)
            client = stack.enter_context(Client(stack.enter_context(cluster)))

        def everywhere(measure):
            return measure() + sum(client.run(measure).values() if client else ())

        cpu, clock = everywhere(time.process_time), time.perf_counter()
        fit = gf.gam(FORMULA, table, family)
        str(fit.summary())
        clock, cpu = time.perf_counter() - clock, everywhere(time.process_time) - cpu
        peak = everywhere(megabytes)
    truth = gf.datasets.additive(10_000, family, 10**6)
    found = fit.predict(truth, type="link", se_fit=True)
    covered = np.mean(np.abs(found["fit"] - truth["eta"]) < 1.96 * found["se"])
    return cpu, clock, peak, f"{log.stat().st_size} passes, intervals cover {covered:.0%}"


def in_memory(folder, family):
    data = dd.read_parquet(folder / "rows").compute(scheduler="synchronous")
    size = data.memory_usage().sum() / 2**20
    Path("/proc/self/clear_refs").write_text("5")
    before, cpu, clock = megabytes("VmRSS"), time.process_time(), time.perf_counter()
    str(gf.gam(FORMULA, data, family).summary())
    cpu, clock, peak = time.process_time() - cpu, time.perf_counter() - clock, megabytes()
    return cpu, clock, peak, f"{peak - before:.0f} MB above the data, which takes {size:.0f} MB"


def with_bam(folder, millions, family):
    data = pd.concat(parts(millions, family))
    with (folder / "rows").open("wb") as file:
        for column in (*(data[name] for name in COLUMNS[:-1]), data["g"].cat.codes):
            column.to_numpy(float).tofile(file)
    del data, column
    command = [
        "Rscript",
        Path(__file__).with_suffix(".R"),
        folder / "rows",
        f"{millions}e6",
        family,
    ]
    output = subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    return *map(float, output.split()), "from a table in memory"


def measure(how, millions, family, folder):
    if how == "bam":
        return with_bam(folder, millions, family)
    (folder / "rows").mkdir()
    for at, part in enumerate(parts(millions, family)):
        part.to_parquet(folder / "rows" / f"{at:04}.parquet", index=False)
    # A fresh process has no memory left over from writing the files.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        task = (in_memory,) if how == "memory" else (with_dask, how)
        return pool.submit(*task, folder, family).result()


if __name__ == "__main__":
    how, millions, family = (*sys.argv[1:], "gaussian")[:3]
    with tempfile.TemporaryDirectory() as folder:
        cpu, clock, peak, remark = measure(how, int(millions), family, Path(folder))
    print(
        f"{how}, {millions} million rows, {family}: {cpu:.1f} CPU s ({cpu / int(millions):.2f} µs "
        f"a row), {clock:.1f} s on the clock, peak {peak:.0f} MB; {remark}"
    )
