"""Time one side of a job in a process of its own, by the same rules for Python and R (on Linux)."""

import json
import math
import os
import re
import select
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).parent
COMMANDS = {
    "python": [sys.executable, "-P", HERE / "worker.py"],
    "r": ["Rscript", HERE / "worker.R"],
}
THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
BATCH_SECONDS = 0.08  # R's clock counts milliseconds
BATCHES = 4
LONG_SECONDS = 0.7  # a call this long is timed only once after its warm-up
ANSWER_VALUES = 2000


@dataclass(frozen=True)
class Timing:
    """Seconds for one call, and the megabytes that the first call added to the process at its peak.

    A call that was stopped has no answer, and its figures are lower bounds.
    """

    cpu: float
    wall: float
    megabytes: float
    answer: list | None


def environment(one_thread=True):
    others = {name: value for name, value in os.environ.items() if name not in THREADS}
    return others | {"MPLBACKEND": "agg"} | (dict.fromkeys(THREADS, "1") if one_thread else {})


class Worker(subprocess.Popen):
    """A Python or R process that runs the code it is sent."""

    def __init__(self, language, one_thread, folder):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        # A worker is killed, so it cannot remove its own temporary files.
        env = environment(one_thread) | {"TMPDIR": str(folder)}
        super().__init__(COMMANDS[language], env=env, text=True, **pipes)

    def ask(self, *request, limit=math.inf):
        """Return the reply, or None if it takes more than ``limit`` CPU seconds."""
        start = self.cpu_seconds()
        print(json.dumps(request), file=self.stdin, flush=True)
        while not select.select([self.stdout], [], [], 0.1)[0]:
            if self.cpu_seconds() - start > limit:
                return None
        if not (reply := self.stdout.readline()):
            raise ChildProcessError(f"This failed: {request[1]}")
        return json.loads(reply)

    def cpu_seconds(self):
        return sum(psutil.Process(self.pid).cpu_times()[:2])

    def peak_megabytes(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    def forget_peak(self):
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")

    def __exit__(self, *error):
        self.kill()
        super().__exit__(*error)


def measure(side, folder, limit=math.inf, one_thread=True):
    """Load the table in ``folder``, warm up with one call, and keep the best of several batches."""
    call = f"out = {side.call}"
    with Worker(side.language, one_thread, folder) as worker:
        worker.ask("load", str(folder))
        worker.ask("run", side.setup, 1)
        worker.forget_peak()
        before = worker.peak_megabytes()
        finished = worker.ask("run", call, 1, limit=limit)
        megabytes = worker.peak_megabytes() - before
        if not finished:
            return Timing(limit, limit, megabytes, None)
        runs = [worker.ask("run", call, 1)]
        if runs[0][0] < LONG_SECONDS:
            times = math.ceil(BATCH_SECONDS / max(runs[0][0], 2e-4))
            runs = [worker.ask("run", call, times) for _ in range(BATCHES)]
        cpu, wall = map(min, zip(*runs, strict=True))
        return Timing(cpu, wall, megabytes, worker.ask("sample", side.answer, ANSWER_VALUES))
