"""Run what a model writes: its SQL in two databases, and its equation as text."""

import contextlib
import re
import sqlite3
import warnings

import duckdb
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import special

import gamformula as gf


def in_sqlite(sql, data):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        data.to_sql("new", database, index=False)
        return np.array(database.execute(f"SELECT {sql} FROM new").fetchall(), float).ravel()


def in_duckdb(sql, data):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("new", data.assign(place=np.arange(len(data))))
        rows = database.execute(f"SELECT {sql} FROM new ORDER BY place").fetchall()
        return np.array(rows, float).ravel()


def from_text(equation, data):
    """Read the printed equation as a person would, a row at a time."""
    definitions = {}
    text = re.sub(r"^#.*\n?", "", str(equation), flags=re.MULTILINE).strip()
    for block in text.replace("^", "**").replace("%%", "%").split("\n\n"):
        symbol, body = block.split(" =", 1)
        if body.startswith("\n"):
            cases = re.findall(r"^    (?:if (.*)|otherwise): +([^:]*)$", body, re.MULTILINE)
            cases = [(condition or "True", value) for condition, value in cases]
        else:
            cases = [("True", " ".join(body.split()))]
        definitions[symbol] = cases
    known = vars(np) | {"TRUE": True, "FALSE": False, "pnorm": special.ndtr, "ceiling": np.ceil}
    known |= {"min": min, "max": max}

    class Row(dict):
        def __missing__(self, name):
            if name not in definitions:
                return known[name]
            holds = (value for condition, value in definitions[name] if eval(condition, {}, self))
            return self.setdefault(name, eval(next(holds, "nan"), {}, self))

    return np.array([Row(row)[next(iter(definitions))] for row in data.to_dict("records")], float)


def quietly(call, *args, **options):
    with warnings.catch_warnings(action="ignore", category=gf.GAMWarning):
        return call(*args, **options)


def assert_written_alike(fit, new: pd.DataFrame, text=True):
    """The SQL and the equation give what predict does."""
    expected, sql = quietly(fit.predict, new).to_numpy(), fit.to_sql()
    close = {"rtol": 1e-9, "atol": 1e-10 * np.nanmedian(np.abs(expected))}
    assert_allclose(in_sqlite(sql, new), expected, **close)
    assert_allclose(in_duckdb(sql, new), expected, **close)
    if text:
        assert_allclose(from_text(fit.equation(), new.head(12)), expected[:12], **close)
