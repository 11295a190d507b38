import threading
from copy import deepcopy

import dask.array
import numpy as np
import pytest
import torch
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


def test_threads_leave_a_module_in_training_mode_untouched():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.BatchNorm1d(4))
    state, points = (
        deepcopy(model.state_dict()),
        hk.Plane([0, 0], [1, 0], [0, 1], SQUARE).points(64),
    )
    wanted = deepcopy(model).eval()(torch.tensor(points).float().view(-1, 2)).argmax(1).view(64, 64)
    lazy = hk.dask.sweep(model, SQUARE, 64, 8)
    assert np.array_equal(lazy.compute(scheduler="threads", num_workers=4), wanted)
    torch.testing.assert_close(model.state_dict(), state)
    assert all(part.training for part in model.modules())
    torch.nn.init.zeros_(model[0].weight)  # too late to change the lazy array
    assert np.array_equal(lazy.compute(scheduler="threads"), wanted)


def test_threads_take_turns_with_a_module_that_cannot_be_copied():
    model = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.BatchNorm1d(4))
    wanted, model.lock = hk.sweep(model, SQUARE, 64).labels, threading.Lock()
    lazy = hk.dask.sweep(model, SQUARE, 64, 8)
    assert np.array_equal(lazy.compute(scheduler="threads", num_workers=4), wanted)
    assert model[1].training and model[1].num_batches_tracked == 0


def test_chunks_part_one_score_alike():
    def ramp(points):
        return np.clip(points[:, 0], 0, 1)

    x = np.linspace(-2, 2, 20)
    with pytest.raises(ValueError, match="threshold="):
        hk.dask.sweep(ramp, SQUARE, 20, 4, classes=[0, 1])
    assert (hk.dask.sweep(ramp, SQUARE, 20, 4, threshold=0.5).compute() == (x > 0.5)).all()
    assert (hk.dask.sweep(lambda p: 3 * ramp(p) - 1, SQUARE, 20, 4).compute() == (x > 1 / 3)).all()
    net = hk.Network([hk.Dense([[1.0, 0]])])
    assert (hk.dask.sweep(net, SQUARE, 20, 4, threshold=1).compute() == (x > 1)).all()
