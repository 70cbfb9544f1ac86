"""The cost model from which ``backend="auto"`` chooses between the CPU and the GPU."""

import contextlib
import math
import os
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

from .. import __version__
from . import resources
from .cuda import runtime

type Family = Literal["recurrence", "fields", "drivers", "networks"]


class Costs(NamedTuple):
    """The costs of a family of analyses. Rates are in its units of `work` per second."""

    cpu_core_rate: float
    gpu_rate: float
    gpu_latency_seconds: float
    compile_seconds: float


# CPU rates are from `python -m benchmarks` on an AMD EPYC. GPU rates are those of version 0.1.0 on
# an H100, whose 40 µs per launch and 0.22 s per compiled kernel are multiplied here by the counts
# of `python -m benchmarks.counts`. `python -m benchmarks.costs` measures all of them directly.
COSTS: dict[Family, Costs] = {
    "recurrence": Costs(3.2e10, 3.0e12, 1.4e-3, 2.6),
    "fields": Costs(1.1e11, 6.9e12, 1.4e-3, 4.6),
    "drivers": Costs(4.8e10, 1.2e12, 4.8e-3, 8.8),
    "networks": Costs(8.0e9, 1.2e11, 4.6e-3, 4.4),
}
# Estimates: the time to import CuPy and create a context, and the exponent e for which the CPU's
# speed-up on n threads is n ** e.
CUDA_START_SECONDS = 2.0
THREAD_SCALING_EXPONENT = 0.5

_started_families: set[Family] = set()
_forgone_seconds: dict[Family, float] = defaultdict(float)


def _get_marker_path(family: Family) -> Path:
    """Return the file that records, inside CuPy's cache, that `family` has been compiled."""
    directory = os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")
    return Path(os.path.expanduser(directory), f"gpurec-{__version__}-{family}")


def record_gpu_use(family: Family) -> None:
    """Record that the kernels of `family` are loaded in this process and cached on disk."""
    if family not in _started_families:
        _started_families.add(family)
        with contextlib.suppress(OSError):
            _get_marker_path(family).touch()


def should_use_gpu(family: Family, work: float, threads: int | None) -> bool:
    """Return whether a job of `work` units is predicted to finish sooner on a GPU.

    Starting CUDA and compiling are paid once the time that the GPU would have saved in this
    process exceeds them, so a loop of small jobs takes at most twice the optimal time.
    """
    costs = COSTS[family]
    if not costs.cpu_core_rate * costs.gpu_latency_seconds < work < math.inf:
        return work == math.inf
    speed_up = (threads or resources.count_usable_cores()) ** THREAD_SCALING_EXPONENT
    saving_per_unit = 1 / (costs.cpu_core_rate * speed_up) - 1 / costs.gpu_rate
    saving = work * saving_per_unit - costs.gpu_latency_seconds
    if saving <= 0 or family in _started_families:
        return saving > 0
    _forgone_seconds[family] += saving
    start_seconds = 0 if runtime.is_warm() else CUDA_START_SECONDS
    compile_seconds = 0 if _get_marker_path(family).exists() else costs.compile_seconds
    return _forgone_seconds[family] >= start_seconds + compile_seconds
