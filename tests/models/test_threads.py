"""Public calls use one BLAS thread, and leave the caller's setting as it was."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController

import gamformula as gf
from tests.simulated import table

BLAS = ThreadpoolController().select(user_api="blas")
pytestmark = pytest.mark.skipif(not BLAS.lib_controllers, reason="this BLAS has no thread setting")


def counts():
    return {library.get_num_threads() for library in BLAS.lib_controllers}


def counts_inside(model=gf.gam, pause=lambda: None):
    seen = set()

    def spy(x):
        pause()
        seen.update(counts())
        return x

    model("y ~ spy(x)", table(), functions={"spy": spy}).predict(table())
    return seen


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.delenv("GAMFORMULA_LIMIT_THREADS", raising=False)
    with BLAS.limit(limits=2):
        counts_inside()  # which also makes threadpoolctl heed other threads than this one
        assert counts() == {2}
        yield
        assert counts() == {2}


@pytest.mark.parametrize("model", [gf.gam, gf.loess])
def test_the_limit_holds_inside(model):
    assert counts_inside(model) == {1}


def test_the_limit_is_lifted_after_an_error():
    with pytest.raises(gf.FormulaError):
        gf.gam("y ~ unknown", table())


def test_the_limit_lasts_until_the_last_of_two_calls_ends():
    first_in, second_in = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(counts_inside, pause=lambda: (first_in.set(), second_in.wait(30)))
        assert first_in.wait(30)
        assert counts_inside(pause=lambda: (second_in.set(), first.result(30))) == {1}


def test_the_limit_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("GAMFORMULA_LIMIT_THREADS", "0")
    assert counts_inside() == {2}
