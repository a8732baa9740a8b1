"""Sketches of parts merge into the distribution of the whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gamformula.numerics.marginal import Marginal
from gamformula.numerics.sketch import Sketch

RNG = np.random.default_rng(0)
SKEWED = RNG.lognormal(size=100_000)


def sketched(x, room=2_000):
    """Merge uneven parts, of which some overlap and some do not."""
    x = np.append(np.sort(x[: len(x) // 2]), x[len(x) // 2 :])
    parts = [Sketch.of(part, room) for part in np.split(x, [1, 10_000, 30_000, 50_000, 90_000])]
    return Sketch.merged([Sketch.merged(parts[:3]), Sketch.merged(parts[3:])])


def test_few_distinct_values_are_counted_exactly():
    sketch = sketched(x := SKEWED.round(1))
    assert_array_equal(sketch.values, np.sort(x))
    assert_array_equal(sketch.distinct()[0], np.unique(x))


@pytest.mark.parametrize("x", [SKEWED + 1e9, SKEWED * (SKEWED > 1)], ids=["far", "half zero"])
def test_quantiles_are_within_a_few_rows_and_moments_exact(x):
    sketch, whole, ordered = sketched(x), Marginal(x), np.sort(x)
    values = sketch.values
    assert (values[:-30] <= ordered[30:]).all()
    assert (values[30:] >= ordered[:-30]).all()
    assert (values[0], values[-1], sketch.size) == (ordered[0], ordered[-1], len(x))
    assert_allclose([sketch.mean, sketch.squares], [whole.mean, whole.squares], rtol=1e-7)


def test_distinct_values_are_sampled_evenly_where_ties_are_uneven():
    (found, count), distinct = sketched(x := SKEWED.round(3)).distinct(), np.unique(x)
    assert count == pytest.approx(len(distinct), rel=0.07)
    assert np.mean(distinct < np.median(found)) == pytest.approx(0.5, abs=0.03)
