"""Run Python code for speed.py: one JSON request a line in, one JSON reply a line out."""

import contextlib
import io
import json
import sys
import time
import warnings

import numpy as np
import pandas as pd

scope = {"np": np, "pd": pd}


def load(path):
    scope.update(d=pd.read_pickle(f"{path}/table.pickle"), folder=path)


def run(code, times):
    """Return the CPU and the wall seconds of one run."""
    compiled = compile(code, "<job>", "exec")
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(times):
        scope.pop("out", None)
        exec(compiled, scope)
    return [(time.process_time() - cpu) / times, (time.perf_counter() - wall) / times]


def sample(code, most):
    """Return evenly spaced values of each array that the code lists."""
    arrays = [np.ravel(part, order="F") for part in eval(f"[{code}]", scope)]
    return [array[:: -(-len(array) // most)].astype(float).tolist() for array in arrays]


warnings.simplefilter("ignore")
for line in sys.stdin:
    name, *arguments = json.loads(line)
    with contextlib.redirect_stdout(io.StringIO()):
        reply = {"load": load, "run": run, "sample": sample}[name](*arguments)
    print(json.dumps(reply), flush=True)
