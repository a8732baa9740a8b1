"""The package leaves the process's memory alone, and works from memory that is read-only."""

import subprocess
import sys

import joblib
import numpy as np
import pytest

import gamformula as gf


def run(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)], text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_freed_memory_is_returned_after_import():
    code = """if True:
        import numpy, gamformula
        pages = lambda: int(open("/proc/self/statm").read().split()[1])
        start, blocks = pages(), [numpy.ones(2_000_000) for _ in range(12)]
        top = pages()
        del blocks[:-1]
        print((pages() - start) / (top - start))"""
    assert float(run(code)) < 0.5


def test_every_kind_of_fit_works_from_read_only_memory(tmp_path):
    data = gf.datasets.additive(300).assign(
        far=lambda d: np.exp(20 * d.x1), up=lambda d: d.y > d.y.median()
    )
    errors = [
        gf.gam("y ~ s(far) + s(x2)", data),
        gf.gam('y ~ s(far, df="auto") + te(x2, x3) + re(g)', data),
        gf.gam("up ~ lo(x1) + s(x2, by=g) + s(x3, period=1)", data, "binomial"),
        gf.smooth_spline("y ~ far", data, df=5),
        gf.smooth_spline("y ~ x1", data),
        gf.loess("y ~ x1 + x2", data),
        gf.local_regression("y ~ x1", data),
        gf.local_regression("up ~ x1 + x2", data, family="binomial", span=0.7),
    ]
    densities = [gf.kde("~ x1 + x2", data), gf.gaussian_mixture("~ x1 + y", data, 2)]
    classifiers = [
        model("g ~ x1 + x2", data)
        for model in (gf.kde_classifier, gf.naive_bayes, gf.mixture_classifier)
    ]
    calls = [(fit, "predict", {"se_fit": True}) for fit in errors]
    calls += [(fit, "pdf", {}) for fit in densities]
    calls += [(fit, "predict_proba", {}) for fit in classifiers]
    joblib.dump((data, calls), tmp_path / "fresh")
    totals = [
        np.sum(getattr(fit, name)(data, **options).to_numpy()) for fit, name, options in calls
    ]
    joblib.dump((data, calls), tmp_path / "used")
    # In a process of its own, since a write to such memory ends it.
    code = """if True:
        import sys, joblib
        for path in sys.argv[1:]:
            data, calls = joblib.load(path, mmap_mode="r")
            for fit, name, options in calls:
                str(fit.summary())
                print(getattr(fit, name)(data, **options).to_numpy().sum())"""
    found = run(code, tmp_path / "fresh", tmp_path / "used").split()
    np.testing.assert_allclose(np.array(found, dtype=float), totals * 2)
