"""The hardware's description, and its peak arithmetic and memory throughput."""

import platform
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

import gpurec
from gpurec.backend import resources, select_engine
from gpurec.backend.cuda import runtime

from .harness import time_call


def describe_machine(backend):
    """Return the hardware and the versions that a backend's figures come from."""
    cpu_info = Path("/proc/cpuinfo")
    model = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    hardware = (
        f"{model[1] if model else platform.machine()}, {resources.count_usable_cores()} cores"
    )
    if backend == "cuda":
        hardware = f"{runtime.get_device_name()}; host {hardware}"
    xp = select_engine(backend).xp
    software = f"gpurec {gpurec.__version__}, Python {platform.python_version()}"
    software += f", {xp.__name__} {xp.__version__}"
    # The instruction set that BLAS uses sets the arithmetic limit, and may be older than the CPU's.
    if blas := next((pool for pool in threadpool_info() if pool.get("architecture")), None):
        software += f", {blas['internal_api']} with {blas['architecture']} kernels"
    return {"hardware": hardware, "software": software}


def _measure_rate(amount, call, backend):
    return amount / min(time_call(call, backend)[0] for _ in range(5))


def _run_on_all_threads(engine, function, arguments):
    with ThreadPoolExecutor(engine.threads) as pool:
        list(pool.map(function, arguments))


def _measure_arithmetic(engine, dtype):
    """Return the operations per second in a large matrix product."""
    size = 8192 if engine.name == "cuda" else 1024 * int(engine.threads**0.5)
    matrix = engine.xp.ones((size, size), dtype)
    return _measure_rate(2 * size**3, lambda: matrix @ matrix, engine.name)


def _measure_bandwidth(engine):
    """Return the bytes read and written per second in copies far larger than the caches."""
    source, target = engine.xp.ones((2, engine.threads, 2**25 // engine.threads))

    def copy_rows():
        _run_on_all_threads(
            engine, lambda i: engine.xp.copyto(target[i], source[i]), range(engine.threads)
        )

    return _measure_rate(2 * source.nbytes, copy_rows, engine.name)


def _measure_popcount(engine):
    """Return the words combined and counted per second, within the first-level cache."""
    import numba

    from gpurec.backend.cpu.bits import count_set_bits

    @numba.njit(nogil=True)
    def count_bits(words):
        total = np.uint64(0)
        for mask in range(50_000):
            for i in range(len(words)):
                total += count_set_bits(words[i] & np.uint64(mask))
        return total

    rows = np.ones((engine.threads, 2048), np.uint64)
    return _measure_rate(
        50_000 * rows.size, lambda: _run_on_all_threads(engine, count_bits, rows), "cpu"
    )


def measure_limits(backend):
    """Return the peak rates per second of simple loops, by kind of work."""
    engine = select_engine(backend)
    rates = {dtype: _measure_arithmetic(engine, dtype) for dtype in ("float32", "float64")}
    rates["bytes"] = _measure_bandwidth(engine)
    return rates | {"words": _measure_popcount(engine)} if backend == "cpu" else rates
