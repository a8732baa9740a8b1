"""Public calls use one BLAS thread, and leave the caller's setting as it was."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController

import gamformula as gf
from tests.simulated import table


def test_the_limit_holds_inside_and_is_lifted_after():
    blas, seen = ThreadpoolController().select(user_api="blas"), set()

    def counts():
        return {library.get_num_threads() for library in blas.lib_controllers}

    def spy(x):
        seen.update(counts())
        return x

    def work(seed):
        for model in (gf.gam, gf.loess):
            model("y ~ spy(x)", table(seed=seed), functions={"spy": spy}).predict(table(seed=seed))

    with blas.limit(limits=2), ThreadPoolExecutor(4) as pool:
        before = counts()
        work(0)
        assert seen <= {1}
        list(pool.map(work, range(12)))
        with pytest.raises(gf.FormulaError):
            gf.gam("y ~ unknown", table())
        assert counts() == before
