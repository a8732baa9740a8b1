"""What a job is: a table, our code and the peers' code for it, and the ratio to reach."""

from dataclasses import dataclass

# Setup code that names a ``file`` to write. The folder is that of the table, and goes with it.
FILE = "file = f'{folder}/file'"
R_FILE = "file = file.path(folder, 'file')"


@dataclass(frozen=True)
class Side:
    """One package's way to do a job, as code that finds the table in ``d``.

    Only ``call`` is timed. Its value is ``out``, from which ``answer`` lists the arrays to compare,
    if any can be. A peer's ``tolerance`` bounds the root mean square of their differences from
    ours, as a share of their standard deviation, or of their size for a single number. It is wide
    only where the peer approximates, or fits a different estimator.
    """

    name: str
    language: str
    setup: str
    call: str
    answer: str
    tolerance: float = 0.0


@dataclass(frozen=True)
class Job:
    """A row of the table. A peer is stopped after ``limit`` CPU seconds on one call."""

    name: str
    title: str
    data: str
    rows: int
    target: float
    ours: Side
    peers: tuple[Side, ...]
    limit: float


def ours(call, answer="out", setup=""):
    """Describe our side. The star loads every model beforehand, as the peers' setups do."""
    setup = f"import gamformula as gf; from gamformula import *\n{setup}"
    return Side("gamformula", "python", setup, call, answer)


def python(name, setup, call, answer="out", tolerance=1e-3):
    return Side(name, "python", setup, call, answer, tolerance)


def r(name, call, answer="out", tolerance=1e-3, setup=""):
    """Describe a peer in R, named "package" or "package::function"."""
    setup = f"library({name.split('::')[0]}); library(splines)\n{setup}"
    return Side(f"R {name}", "r", setup, call, answer, tolerance)


def jobs(name, title, data, targets, mine, *peers, limit=10):
    """Make one job, "name/rows", for each number of rows in ``targets``, with its target ratio."""
    return [
        Job(f"{name}/{rows}", title, data, rows, target, mine, peers, limit)
        for rows, target in targets.items()
    ]


def twice(*sizes):
    """Return the usual target, twice the peer's speed, for each number of rows."""
    return dict.fromkeys(sizes, 2)
