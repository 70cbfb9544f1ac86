"""Measure the constants of gpurec/backend/costs.py. This needs a GPU and an idle machine.

Each family runs in a fresh process with an empty kernel cache: python -m benchmarks.costs [FAMILY].
"""

import math
import os
import subprocess
import sys
import tempfile
from unittest import mock

import numpy as np

import gpurec
from gpurec.backend import costs, resources, select_engine

from .cases.fields import simulate_ocean
from .harness import time_call


def _make_noise(*shape):
    return np.random.default_rng(0).random(shape)


# For each family: a call, a function that makes its input, and a small and a large input size.
JOBS = {
    "recurrence": (
        lambda x, backend: gpurec.rqa(x, dim=3, backend=backend),
        _make_noise,
        500,
        60_000,
    ),
    "fields": (
        lambda x, backend: gpurec.mapogram_similarity(x, blur=[2, 5], backend=backend),
        lambda size: simulate_ocean((size, size // 20, size // 20)),
        100,
        1500,
    ),
    "drivers": (
        gpurec.driving_force,
        lambda size: simulate_ocean((size, size // 20, size // 20)),
        100,
        1500,
    ),
    "networks": (
        lambda x, backend: gpurec.spatial_network(x, backend=backend).measures(),
        lambda size: _make_noise(size, size),
        12,
        90,
    ),
}


def _measure_work(call, data):
    """Return the largest `work` that `call` reports to the cost model."""
    with mock.patch.object(costs, "should_use_gpu", return_value=False) as predictor:
        call(data, backend="auto")
    return max(request.args[1] for request in predictor.call_args_list)


def measure_family(family):
    """Print the `Costs` of `family`, the time to start CUDA, and the CPU's thread scaling."""
    call, make_input, *sizes = JOBS[family]
    small, large = map(make_input, sizes)

    def time_fastest(data, backend, repeats=3):
        timings = (time_call(lambda: call(data, backend=backend), "cpu") for _ in range(repeats))
        return min(seconds for seconds, _ in timings)

    work = _measure_work(call, large)
    start_seconds, _ = time_call(lambda: select_engine("cuda"), "cpu")
    compile_seconds = time_fastest(large, "cuda", repeats=1)
    latency, gpu_seconds = time_fastest(small, "cuda"), time_fastest(large, "cuda")
    core_seconds = time_fastest(large, gpurec.Backend("cpu", threads=1), repeats=1)
    exponent = math.log(core_seconds / time_fastest(large, "cpu"), resources.count_usable_cores())
    print(
        f"{family}: Costs({work / core_seconds:.2g}, {work / gpu_seconds:.2g}, {latency:.2g}, "
        f"{compile_seconds:.2g}); CUDA starts in {start_seconds:.2g} s; exponent {exponent:.2f}"
    )


def main():
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as os.environ["CUPY_CACHE_DIR"]:
            measure_family(sys.argv[1])
    else:
        for family in JOBS:
            subprocess.run([sys.executable, "-m", __spec__.name, family], check=True)


if __name__ == "__main__":
    main()
