"""The container, the schema and its manual."""

import dataclasses
import datetime
import hashlib
import json
import os
import re
import sys
import typing
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gamformula as gf
from gamformula.models.schema import SCHEMA
from gamformula.saving import container, values, version1
from gamformula.terms.registry import KINDS
from tests.saved.record import data

ROOT = Path(__file__).parents[2]


@pytest.fixture
def fit():
    return gf.gam("y ~ s(x) + g", data())


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    document = container.unpack(path.read_bytes())
    change(document)
    path.write_bytes(container.pack(document))


@pytest.mark.parametrize("record", SCHEMA.records.values(), ids=SCHEMA.records)
def test_a_record_has_every_field_of_its_class(record):
    own = [field.name for field in dataclasses.fields(record.kind) if field.init]
    assert sorted(record.attributes.values()) == sorted(own)
    assert record.home == f"{record.kind.__module__}:{record.kind.__name__}"


def field_types(kind):
    """Return the types of the fields. Of one that is written as text, return each name in it."""
    names = vars(sys.modules[kind.__module__])
    for field in dataclasses.fields(kind):
        words = re.findall(r"\w+", field.type) if isinstance(field.type, str) else ()
        yield from (field.type, *map(names.get, words))


def test_every_class_that_a_fit_can_hold_has_a_record():
    known = {record.kind for record in SCHEMA.records.values()}
    pending, seen = [*known, *KINDS.values()], []
    while pending:
        hint = pending.pop()
        pending += typing.get_args(hint)
        if isinstance(hint, type) and hint.__module__.startswith("gamformula") and hint not in seen:
            seen.append(hint)
            pending += hint.__subclasses__()
            if hint in known:
                pending += field_types(hint)
    leaves = {each for each in seen if dataclasses.is_dataclass(each) and not each.__subclasses__()}
    assert leaves - known == set()


def test_the_manual_lists_the_schema():
    text = (ROOT / "docs/saving.md").read_text().partition("### Records")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(.+?)` \|(.*?)\|", text, re.MULTILINE)
    assert {name: set(re.findall(r"`(.+?)`", fields)) for name, fields in rows} == {
        name: set(record.attributes) for name, record in SCHEMA.records.items()
    }


def test_an_absent_field_takes_its_default(path):
    def drop(document):
        record = document["content"]
        for name in ("model", "design", "reader"):
            record = record["fields"][name]
        del record["fields"]["conditions"]

    before = gf.load(path).predict(data())
    rewrite(path, drop)
    assert gf.load(path).predict(data()).equals(before)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda whole: whole.update(version=3), "version 3.*Upgrade"),
        (lambda whole: whole.update(format="other"), "not a saved gamformula model"),
        (lambda whole: whole["content"].update(record="os:system"), "record 'os:system'.*upgrade"),
        (lambda whole: whole["content"]["fields"].update(shape=1), "field 'shape'.*upgrade"),
        (lambda whole: whole["content"]["fields"].pop("model"), "damaged"),
        (lambda whole: whole.update(content={"record": "unit", "fields": {}}), "holds no fit"),
    ],
)
def test_newer_and_foreign_content_is_refused(change, words, path):
    rewrite(path, change)
    with pytest.raises(gf.DataError, match=words):
        gf.load(path)


def test_damage_anywhere_is_refused_or_harmless(path):
    whole, expected = path.read_bytes(), gf.load(path).predict(data(), se_fit=True)
    for at in [*range(60), *range(60, len(whole), 97), *range(len(whole) - 140, len(whole))]:
        path.write_bytes(whole[:at])
        with pytest.raises(gf.DataError, match="damaged"):
            gf.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x14]) + whole[at + 1 :])
        try:
            copy = gf.load(path)
        except gf.DataError:
            continue
        assert copy.predict(data(), se_fit=True).equals(expected)


def test_other_files_are_refused(tmp_path):
    np.savez(tmp_path / "arrays.npz", x=[1])
    (tmp_path / "list.json").write_text("[1, 2]")
    for name in ("arrays.npz", "list.json"):
        with pytest.raises(gf.DataError, match="not a saved gamformula model"):
            gf.load(tmp_path / name)


def test_version_1_keeps_its_checksum_and_is_not_changed_by_the_upgrade(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/saved/version1.zip") as archive:
        text = archive.read("dates.model").decode()
    document = json.loads(text)
    assert version1.upgrade(document)["version"] == 2
    assert document == json.loads(text)
    (tmp_path / "model").write_text(text.replace('"nobs":60', '"nobs":61'))
    with pytest.raises(gf.DataError, match="checksum"):
        gf.load(tmp_path / "model")


def test_version_1_dates_and_durations_that_pandas_cannot_parse():
    content = [
        {"date": "1879-12-31T19:03:58-04:56:02", "zone": "America/New_York"},
        {"duration": "P149500DT1H2M3.5S"},
        {"duration": "P-1DT23H0M0S"},
    ]
    digest = hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
    new = version1.upgrade({"format": "gamformula", "sha256": digest, "content": content})
    assert values.decode(new["content"], None) == (
        pd.Timestamp("1880-01-01", tz="UTC"),
        np.timedelta64(149500 * 86_400_000 + 3_723_500, "ms"),
        pd.Timedelta(hours=-1),
    )


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(10, 4, -2, name="row"),
        pd.Index([2**63 + 1, 0, 5], dtype="uint64"),
        pd.Index([0.5, np.nan, np.inf]),
        pd.Index(["a", "ż", None]),
        pd.Index([1, "a", (2, "b")], dtype=object),
        pd.Index([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
        pd.DatetimeIndex(["2020-01-01 00:00:00.000000001", None, "1880"], tz="Asia/Tokyo"),
        pd.to_timedelta([1, 2, None], "D"),
        pd.period_range("2020", periods=3, freq="Q"),
        pd.interval_range(0, 3),
        pd.CategoricalIndex(["b", None, "a"], ["b", "a", "c"], ordered=True),
        pd.MultiIndex.from_arrays([list("aab"), pd.date_range("2020", periods=3)], names=["g", 0]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_tables_keep_their_labels_and_types(index):
    table = pd.DataFrame({"labels": index.to_flat_index(), 2: [True, False, True]}).set_axis(index)
    stored = container.unpack(container.pack(values.encode(table, None)))
    pd.testing.assert_frame_equal(values.decode(stored, None), table, check_exact=True)


def test_labels_of_other_types_are_kept_as_text():
    stored = values.encode(pd.Index([label := uuid.UUID(int=1)]), None)
    assert values.decode(stored, None).tolist() == [str(label)]


def test_a_failed_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space")

    (path := tmp_path / "model.json").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        fit.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes and symbolic links")
def test_pipes_and_links_are_written_through(tmp_path):
    fit, (pipe, link, real) = gf.gam("y ~ x", data()), (tmp_path / name for name in "abc")
    os.mkfifo(pipe)
    link.symlink_to(real)
    real.touch(mode=0o600)
    fit.save(link)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        fit.save(pipe)
        assert reader.read() == real.read_bytes()
    assert (pipe.is_fifo(), link.is_symlink(), real.stat().st_mode & 0o777) == (True, True, 0o600)
    assert gf.load(link).nobs == 60
