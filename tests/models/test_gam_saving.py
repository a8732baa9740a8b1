"""Saving, loading and pickling.

The files in tests/saved/ were written by released formats and must open for ever. Add the files of
a new term or version with ``python -m tests.models.test_gam_saving``, which replaces none.
"""

import dataclasses
import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from gamformula.models import storage
from gamformula.models.additive.saved import Saved
from gamformula.terms.base import Term
from gamformula.terms.registry import KINDS
from tests.simulated import table

FOLDER = Path(__file__).parents[1] / "saved"
FORMULAS = {
    "linear": "y ~ I(x - mean(x)) + offset(log(w))",
    "C": "y ~ C(g, contr.sum) + factor(site)",
    "interaction": "y ~ x * g",
    "poly": "y ~ poly(x, 3)",
    "cut": "y ~ cut(x, c(-Inf, 0.3, 0.6, Inf)) + C(cut(z, 3), contr.sum)",
    "bs": "y ~ bs(x, df=5)",
    "ns": "y ~ ns(x, 3)",
    "piecewise": "y ~ piecewise(x, knots=0.5, degree=1, continuity=-1)",
    "s": 'y ~ s(day, 3) + s(z, df="auto")',
    "s-by": "y ~ s(x, 2, by=g)",
    "s-period": "y ~ s(x, 3, period=1)",
    "lo": "y ~ lo(x) + lo(z, v, span=1)",
    "te": "y ~ te(x, z)",
    "re": "y ~ re(site) + re(g)",
}


def data(rows=60):
    frame = table(rows).round({"x": 1, "z": 1})
    return frame.assign(day=pd.Timestamp("2024-01-01", tz="UTC") + frame.x * pd.Timedelta(days=10))


def record():
    for name, formula in FORMULAS.items():
        path = FOLDER / f"v{storage.VERSION}-{name}.json"
        if not path.exists():
            fit, new = gf.gam(formula, data()), data().head(5)
            fit.save(path)
            expected = new.drop(columns="day").join(fit.predict(new, se_fit=True))
            expected.assign(day=new.day).to_csv(path.with_suffix(".csv"), index=False)


def test_every_kind_of_term_has_a_saved_file():
    assert {path.stem.partition("-")[2] for path in FOLDER.glob("*.json")} >= {*KINDS, *FORMULAS}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_old_files_open_whole(path):
    fit, new = gf.load(path), pd.read_csv(path.with_suffix(".csv"), parse_dates=["day"])
    assert_allclose(fit.predict(new, se_fit=True), new[["fit", "se"]], rtol=1e-8)
    assert fit.formula in str(fit.summary())
    assert all(fit.partial_effect(label)["se"].notna().all() for label in fit.terms)


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_a_copy_says_all_that_the_fit_does(formula, tmp_path):
    fit = gf.gam(formula.replace("y ~", "count ~"), data(), "poisson")
    fit.save(tmp_path / "first.json")
    gf.load(tmp_path / "first.json").save(tmp_path / "second.json")
    for copy in (gf.load(tmp_path / "second.json"), pickle.loads(pickle.dumps(fit))):
        for kind in ("response", "terms"):
            assert_allclose(*(f.predict(data(), kind, True) for f in (copy, fit)), atol=1e-12)
        assert str(copy.summary()) == str(fit.summary())
        assert (copy.aic, copy.bic, copy.null_deviance) == (fit.aic, fit.bic, fit.null_deviance)
        pd.testing.assert_frame_equal(copy.conf_int(), fit.conf_int())


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for rows in (4000, 40_000):
        gf.gam("y ~ s(x) + lo(z) + g", table(rows)).save(tmp_path / "model.json")
        sizes.append((tmp_path / "model.json").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]
    with pytest.raises(gf.DataError, match="no training rows"):
        gf.load(tmp_path / "model.json").residuals()


def test_functions_are_given_back_at_load(tmp_path):
    functions = {"bend": np.sqrt}
    fit = gf.gam("y ~ s(bend(x))", data(), functions=functions)
    fit.save(tmp_path / "model.json")
    assert_allclose(gf.load(tmp_path / "model.json", functions).predict(data()), fit.fittedvalues)
    with pytest.raises(gf.FormulaError, match="functions="):
        gf.load(tmp_path / "model.json").predict(data())


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace('"nobs":60', '"nobs":61'), "checksum"),
        (lambda text: text.replace('"version":1', '"version":2'), "version 2.*Upgrade"),
        (lambda text: "[1, 2]", "not a saved gamformula model"),
    ],
)
def test_damaged_and_newer_files_are_refused(damage, words, tmp_path):
    path = tmp_path / "model.json"
    path.write_text(damage((FOLDER / "v1-ns.json").read_text()))
    with pytest.raises(gf.DataError, match=words):
        gf.load(path)


def test_a_file_can_name_no_other_class(tmp_path):
    content = {"type": "Control", "fields": {}}
    digest = hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
    header = {"format": "gamformula", "version": 1, "sha256": digest}
    (tmp_path / "model.json").write_text(json.dumps(header | {"content": content}))
    with pytest.raises(gf.DataError, match="Control"):
        gf.load(tmp_path / "model.json")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space")

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        gf.gam("y ~ x", data()).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_manual_lists_every_saved_field():
    manual = (Path(__file__).parents[2] / "docs/saving.md").read_text()
    for name, kind in storage.classes(Saved).items():
        (row,) = (line for line in manual.splitlines() if line.startswith(f"| `{name}` "))
        fields = [field.name for field in dataclasses.fields(kind) if field.init]
        shared = ("label", "variables") if issubclass(kind, Term) and kind is not Term else ()
        assert [field for field in fields if f"`{field}`" not in row] == list(shared)


if __name__ == "__main__":
    record()
