import dask.array
import numpy as np
import pytest
from distributed import Client, LocalCluster
from support import numbers

import hyperkernels as hk
import hyperkernels.dask

SQUARE = (-2, 2, -2, 2)


def test_two_worker_processes_give_the_local_results(rng):
    net, f = hk.Network.mlp("hyperbolic", [1, 16, 4], seed=1), hk.activation("exp_selu", n=1)
    lazy, wanted = (
        hk.dask.sweep(net, SQUARE, (700, 901), (256, 333)),
        hk.sweep(net, SQUARE, (700, 901)),
    )
    net.layers[1].weight = -net.layers[1].weight  # too late to change the lazy array
    z = numbers(rng, "complex", (1000,))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster),
    ):
        assert lazy.dtype == np.uint8 and np.array_equal(lazy.compute(), wanted.labels)
        assert np.array_equal(dask.array.from_array(z, 300).map_blocks(f).compute(), f(z))


def test_functions_need_their_classes_and_get_one_thread():
    def threads(points):
        return np.where(points[:, 0] > -2, hk.build_info()["threads"], 0)

    with pytest.raises(ValueError, match="classes="):
        hk.dask.sweep(threads, SQUARE)
    assert (hk.dask.sweep(threads, SQUARE, 20, 7, classes=range(99)).compute()[:, 1:] == 1).all()
