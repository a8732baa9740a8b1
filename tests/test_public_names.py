"""The models other than the GAM are imported when they are first used."""

import re
import subprocess
import sys

import pytest

import gamformula as gf


def test_every_public_name_is_listed_and_found():
    assert set(gf.__all__) <= set(dir(gf))
    assert all(getattr(gf, name).__name__.endswith(name) for name in gf.__all__)
    with pytest.raises(AttributeError, match="has no attribute 'lowess'"):
        _ = gf.lowess


def test_the_version_is_plain_text():
    assert re.fullmatch(r"\d+\.\d+\.\d+", gf.__version__)


def test_a_model_is_imported_on_first_use():
    loaded = "print('gamformula.models.densities' in sys.modules)"
    code = f"import gamformula, sys; {loaded}; gamformula.kde; {loaded}"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"False", b"True"]
