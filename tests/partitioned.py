"""Simulated rows for fits to a Dask table, and how closely those must agree with fits in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from gamformula.models.additive.partitioned import survey

CARD = "~ s(age, df=5) + ns(year, 4) + lo(x, span=0.3) + cut(z, 4)"


def simulated(rows=6_000):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "age": rng.integers(18, 81, rows),
            "year": rng.uniform(2003, 2009, rows),
            "x": rng.normal(size=rows),
            "z": rng.gamma(6, size=rows),
            "u": rng.random(rows),
            "v": rng.random(rows),
            "w": rng.uniform(0.5, 2, rows),
            "g": rng.choice(list("abcd"), rows, p=[0.5, 0.3, 0.19, 0.01]),
            "site": rng.integers(0, 30, rows),
            "id": rng.integers(0, rows // 5, rows),
            "trials": rng.integers(0, 6, rows),
        }
    )
    eta = np.sin(data["age"] / 12) / 2 + np.sin(1.5 * data["x"]) + 0.3 * (data["g"] == "b")
    eta += np.sin(4 * data["u"]) * data["v"] + 0.4 * rng.normal(size=30)[data["site"]] - 0.5
    own, mean = rng.normal(size=rows // 5)[data["id"]], special.expit(0.6 * eta + 1)
    return data.assign(
        y=eta + (0.5 + data["u"]) * rng.normal(size=rows),
        hit=rng.random(rows) < special.expit(eta),
        paired=rng.random(rows) < special.expit(eta + 1.5 * own),
        count=rng.poisson(np.exp(eta / 4) * data["w"]),
        spread=rng.negative_binomial(2, 2 / (2 + np.exp(eta / 2 + 1))),
        amount=rng.gamma(3, np.exp(0.3 * eta) / 3),
        cost=rng.gamma(2 * rng.poisson(np.exp(0.3 * eta))),
        share=rng.beta(8 * mean, 8 * (1 - mean)),
        heavy=eta + rng.standard_t(3, rows),
        grade=np.digitize(eta + rng.logistic(size=rows), [-1, 0, 1.5]),
        wins=rng.binomial(data["trials"], mean),
        gappy=data["x"].mask(rng.random(rows) < 0.1),
    )


DATA = simulated()


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """Keep a quarter of the rows, and sketch coarsely, so that no fit has all its rows at hand."""
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 1_500)
    monkeypatch.setattr(survey, "_ROOM", 1_024)


def split(*parts):
    """Return a Dask table with these partitions."""
    return dd.from_delayed(
        list(map(dask.delayed, parts)), meta=parts[0].iloc[:0], verify_meta=False
    )


def counted(data, partitions=3):
    """Return a Dask table, and a list that gets an entry each time its first partition is read."""
    reads = []

    def read(at):
        reads.extend([at] * (at == 0))
        return data.iloc[at * len(data) // partitions : (at + 1) * len(data) // partitions]

    parts = [dask.delayed(read, pure=False)(at) for at in range(partitions)]
    return dd.from_delayed(parts, meta=data.iloc[:0], verify_meta=False), reads


def assert_alike(fit, whole, data):
    """Hold a fit to one in memory: within a tenth of a standard error, and with its errors."""
    ours, theirs = (each.predict(data, type="link", se_fit=True).dropna() for each in (fit, whole))
    assert fit.nobs == whole.nobs
    assert (np.abs(ours["fit"] - theirs["fit"]) / theirs["se"]).max() < 0.1
    assert (np.abs(fit.params - whole.params) / whole.bse).max() < 0.1
    assert_allclose(ours["se"], theirs["se"], rtol=0.02)
