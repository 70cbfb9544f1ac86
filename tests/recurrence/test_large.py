"""Results do not depend on the memory limit, the threads or the Dask workers."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gpurec
from tests.recurrence.checks import check_same, generate_noise

X = np.sin(np.arange(6000) / 40) + 0.05 * generate_noise(6000)
CALLS = {
    "rate": lambda backend: vars(gpurec.rqa(X, dim=3, delay=9, backend=backend)),
    "cross": lambda backend: vars(gpurec.rqa(X, X[:2500], threshold=0.3, backend=backend)),
    "neighbours": lambda backend: vars(gpurec.rqa(X[:1500], neighbours=9, backend=backend)),
    "plot": lambda backend: gpurec.recurrence_plot(X[:3000], theiler=50, backend=backend).bits,
    "density": lambda backend: gpurec.recurrence_density(X, size=50, backend=backend),
    "distances": lambda backend: gpurec.distance_matrix(X[:400], dim=2, backend=backend),
    "windows": lambda backend: gpurec.rqa_windows(X, window=150, step=30, backend=backend).values,
    "thresholds": lambda backend: (
        gpurec.rqa_thresholds(X, rate=[0.01, 0.2], backend=backend).values
    ),
}


@pytest.mark.parametrize("call", CALLS)
def test_small_memory_limit_is_respected_and_preserves_result(call):
    expected = CALLS[call](gpurec.Backend("cpu", threads=1))
    tracemalloc.start()
    result = CALLS[call](gpurec.Backend("cpu", threads=3, memory_limit="3MB"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_equal(result, expected)
    assert peak < 3e6


def test_gpu_splits_strips_on_memory_error(emulated, device_memory):
    x, y = generate_noise(200), generate_noise(40, seed=1)
    expected = gpurec.rqa(x, y, neighbours=3, backend=emulated)
    device_memory.size = device_memory.peak * 2 // 3
    check_same(
        gpurec.rqa(x, y, neighbours=3, backend=gpurec.Backend("cuda", None, "1GB")), expected
    )


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_workers_match_local_results(client, call):
    cluster = gpurec.Backend("cpu", memory_limit="8MB", client=client)
    np.testing.assert_equal(CALLS[call](cluster), CALLS[call]("cpu"))


@pytest.mark.slow
def test_workers_join_lines_across_many_strips(client):
    series = np.arange(30_000) % 50.0
    series[[4_000, 17_123, 17_500]] = 0.4
    cluster = gpurec.Backend("cpu", memory_limit="9MB", client=client)
    check_same(*(gpurec.rqa(series, threshold=0.1, backend=b) for b in (cluster, "cpu")))


@pytest.mark.slow
def test_workers_read_finished_plots_matrices_and_batches(client):
    cluster, matrix = (
        gpurec.Backend("cpu", memory_limit="1MB", client=client),
        generate_noise(700, 700),
    )
    plot, batch = gpurec.recurrence_plot(X[:3000]), generate_noise(200, 90)
    check_same(gpurec.rqa(plot, backend=cluster), gpurec.rqa(plot))
    check_same(*(gpurec.rqa(matrix, metric="similarity", backend=b) for b in (cluster, "cpu")))
    pd.testing.assert_frame_equal(gpurec.rqa_batch(batch, backend=cluster), gpurec.rqa_batch(batch))


LONG_RQA_SCRIPT = """
import re, sys
import numpy as np, gpurec
n = 300_000
result = gpurec.rqa(np.arange(n) % 20, threshold=0.5, backend="cpu")
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
np.savez(sys.argv[1], peak=peak, **vars(result))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_300000_points_need_under_a_gigabyte_and_count_past_32_bits(tmp_path):
    """A period of 20 recurs on every 20th diagonal, so its lines can be counted in closed form."""
    subprocess.run([sys.executable, "-c", LONG_RQA_SCRIPT, tmp_path / "result.npz"], check=True)
    result, n = np.load(tmp_path / "result.npz"), 300_000
    assert result["peak"] < 1e9
    assert result["rr"] == (n * n // 20 - n) / (n * n - n)
    assert result["vertical_lines"].tolist() == [0, n * n // 20]
    assert result["white_lines"].tolist() == [0] * 19 + [n * (n // 20 - 1)]
    assert result["white_lines"][19] > 2**32
    assert result["diagonal_lines"].tolist() == [0] + ([0] * 19 + [2]) * (n // 20 - 1)


@pytest.mark.slow
def test_gpu_workers_match_cpu_results(gpu_cluster):
    x, batch = X[:300], generate_noise(6, 50)
    check_same(gpurec.rqa(x, dim=2, backend=gpu_cluster), gpurec.rqa(x, dim=2, backend="cpu"))
    plot = gpurec.recurrence_plot(x, backend="cpu")
    for analyse in (
        lambda backend: gpurec.rqa_batch(batch, neighbours=4, backend=backend),
        lambda backend: gpurec.rqa_windows(plot, window=70, backend=backend),
    ):
        pd.testing.assert_frame_equal(analyse(gpu_cluster), analyse("cpu"))
