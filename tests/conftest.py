import matplotlib
import numpy as np
import pytest

import hyperkernels as hk
from hyperkernels import _kernels

matplotlib.use("Agg")


@pytest.fixture(params=hk.build_info()["available"])
def simd(request):
    """Runs a test on every instruction set that this machine has."""
    before = _kernels.simd
    _kernels.use(request.param)
    yield request.param
    _kernels.use(before)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def ax():
    import matplotlib.pyplot as plt

    yield plt.subplots()[1]
    plt.close("all")
