import numpy as np
import pytest

from gamformula.models.options import read_kernel
from gamformula.numerics.kernels import KERNELS


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_kernel_is_a_density_with_the_stated_variance_and_support(kernel):
    u, step = np.linspace(-10, 10, 200_000, endpoint=False, retstep=True)
    u += step / 2
    density = kernel.profile(u)
    assert density.sum() * step == pytest.approx(1)
    assert density @ u**2 * step == pytest.approx(kernel.variance)
    assert np.array_equal(density > 0, np.abs(u) < kernel.support)
    assert not kernel.profile(np.array([-1e300, np.inf])).any()


def test_only_the_uniform_kernel_weighs_the_edge_of_its_window():
    edge = {name: KERNELS[name].profile(np.ones(1))[0] for name in KERNELS if name != "gaussian"}
    assert edge == {"epanechnikov": 0, "tricube": 0, "uniform": 0.5}


def test_look_up():
    assert read_kernel("Gaussian") is KERNELS["gaussian"]
    with pytest.raises(ValueError, match="'tricube'"):
        read_kernel("box")
