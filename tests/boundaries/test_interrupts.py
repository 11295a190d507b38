"""Ctrl-C reaches a sweep within half a second, however large the network."""

import pytest
from support import run_python


@pytest.mark.parametrize(
    "algebra, units, method",
    [("complex", 2048, "dense"), ("complex", 2048, "auto"), ("clifford", 800, "auto")],
)
def test_ctrl_c_stops_a_sweep_of_a_wide_network(algebra, units, method):
    """32 dimensions make the gains slow. Time is the process's own, so load cannot matter."""
    code = f"""
        import signal, time, hyperkernels as hk
        algebra = hk.Algebra.clifford(5, 0) if {algebra == "clifford"} else {algebra!r}
        net = hk.Network.mlp(algebra, [1, {units}, {units}, 5], seed=0)
        plane = hk.Plane.of_input(hk.array([[0.0] * net.algebra.dim], algebra), 0, (-9, 9, -9, 9))
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_PROF, 0.4)
        start = time.process_time()
        try:
            hk.sweep(net, plane, 4096, method={method!r})
        except KeyboardInterrupt:
            print(time.process_time() - start - 0.4)
    """
    assert float(run_python(code, OMP_NUM_THREADS="1")) < 0.5
