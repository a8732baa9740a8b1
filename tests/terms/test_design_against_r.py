"""Terms, names and columns equal those of R's model.matrix."""

import json
from pathlib import Path

import numpy as np
import pytest

from gamformula.terms.design import learn_design
from tests.designs import dense, table

CASES = json.loads((Path(__file__).parents[1] / "reference/design.json").read_text())["cases"]


def squeeze(names):
    return [name.replace(" ", "").replace('"', "'").replace("1e+05", "1e5") for name in names]


@pytest.mark.parametrize("case", CASES, ids=[case["formula"] for case in CASES])
def test_model_matrix_equals_r(case):
    design, frame = learn_design(case["formula"], table())
    assert squeeze(design.terms) == squeeze(case["terms"])
    assert squeeze(design.names) == squeeze(case["names"])
    owners = np.zeros(len(design.names), dtype=int)
    for position, columns in enumerate(design.slices.values(), start=1):
        owners[columns] = position
    assert owners.tolist() == case["assign"]

    matrix = dense(design, frame)
    probes = np.array([np.ones(frame.size), np.cos(np.arange(1, frame.size + 1))])
    np.testing.assert_allclose(probes @ matrix, case["digest"], rtol=1e-9, atol=1e-9)
    one_row = design.reader.read(table().iloc[[40]])
    np.testing.assert_allclose(dense(design, one_row), matrix[[40]], atol=1e-12)
    if "new" in case:
        new = table(73, 75).assign(x=[-2, 4.44, 12.5], z=[0.5, 1, 2.5])
        ours = dense(design, design.reader.read(new, warn=False))
        np.testing.assert_allclose(ours, case["new"], rtol=1e-9, atol=1e-9)
