"""Writes a 65536² sweep to Zarr on two worker processes, and stops one of them midway."""

import argparse
import logging
import resource
import sys

import dask.array
import matplotlib.pyplot as plt
import numpy as np
from distributed import Client, LocalCluster, as_completed

import hyperkernels as hk
import hyperkernels.dask


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak / (2**20 if sys.platform == "darwin" else 2**10))


def main(side, path):
    net = hk.Network.mlp("complex", [1, 32, 32, 6], "cos_selu", seed=1)
    labels = hyperkernels.dask.sweep(net, (-3, 3, -3, 3), side, chunks=side // 16)
    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB"}
    quiet = {"dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(**workers, **quiet) as cluster, Client(cluster) as client:
        writes = client.persist(labels.to_zarr(path, compute=False, overwrite=True))
        chunks = client.futures_of(writes)
        for done, chunk in enumerate(as_completed(chunks)):
            chunk.result()
            if done == len(chunks) // 2:
                worker = next(iter(cluster.workers.values()))
                cluster.sync(worker.kill)  # its nanny starts another, and Dask redoes its work
                print(f"stopped a worker after {done} of {len(chunks)} chunks")
        client.gather(chunks)
        print("peak MB of each worker:", *client.run(peak_megabytes).values())

    step = slice(None, None, side // 512)
    stored = dask.array.from_zarr(path)[step, step].compute()
    local = hk.sweep(net, (-3, 3, -3, 3), side, window=(step, step))
    print(
        f"{path} agrees with a local sweep at {np.mean(stored == local.labels):.0%} of 512² pixels"
    )
    local.plot().set_title(f"{side}² pixels, thinned")
    plt.savefig("huge_sweep.png", dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=65536)
    parser.add_argument("--path", default="sweep.zarr")
    main(**vars(parser.parse_args()))
