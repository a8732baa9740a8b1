"""The simulators are seeded, and tell the truth."""

import numpy as np
import pytest
from scipy import special

import gamformula as gf


@pytest.mark.parametrize("simulate", [gf.datasets.wages, gf.datasets.additive])
def test_seeds(simulate):
    assert simulate(50).equals(simulate(50, seed=0))
    assert not simulate(50).equals(simulate(50, seed=1))


@pytest.mark.parametrize(
    ("family", "mean"),
    [
        ("gaussian", np.positive),
        ("binomial", special.expit),
        ("poisson", np.exp),
        ("Gamma", np.exp),
    ],
)
def test_eta_gives_the_mean(family, mean):
    data = gf.datasets.additive(20_000, family)
    errors = (data.y - mean(data.eta)).groupby(data.eta > 0)
    assert (errors.mean().abs() < 4 * errors.sem()).all()


def test_unknown_family():
    with pytest.raises(ValueError, match="poisson"):
        gf.datasets.additive(10, "cauchy")
