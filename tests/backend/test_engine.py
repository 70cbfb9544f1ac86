import sys
from collections import defaultdict

import numpy as np
import pytest

import gpurec
from gpurec import Backend
from gpurec.backend import costs, select_engine
from gpurec.backend.cuda import runtime


@pytest.mark.parametrize(
    ("text", "size"),
    [("4GB", 4e9), ("1.5 gib", 1.5 * 2**30), ("512M", 512e6), (1e9, 1e9), (77, 77)],
)
def test_memory_limit_is_parsed(text, size):
    assert Backend(memory_limit=text).memory_bytes == size


@pytest.mark.parametrize(
    "options",
    [
        {"name": "gpu"},
        {"memory_limit": "lots"},
        {"memory_limit": -1},
        {"threads": 0},
        {"threads": True},
    ],
)
def test_invalid_setting_is_named(options):
    with pytest.raises(gpurec.InputError, match=next(iter(options)).replace("name", "backend")):
        Backend(**options)


def test_cuda_never_falls_back_but_auto_does(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert select_engine("auto", work=1e20).name == "cpu"
    with pytest.raises(gpurec.BackendError, match="pip install"):
        select_engine("cuda")
    monkeypatch.setenv("GPUREC_BACKEND", "cuda")
    assert select_engine("cpu").name == "cpu"
    with pytest.raises(gpurec.BackendError, match="pip install"):
        select_engine("auto")


def test_auto_selects_gpu_for_large_or_resident_input(gpu):
    assert select_engine("auto", np.zeros(3), work=10).name == "cpu"
    assert select_engine("auto", np.zeros(3), work=1e20).name == "cuda"
    assert select_engine("auto", select_engine(gpu).xp.zeros(3), work=10).name == "cuda"
    with pytest.raises(gpurec.BackendError, match="no device 99"):
        select_engine(Backend(device=99))


def test_launch_rejects_arguments_that_cupy_would_misread(gpu):
    xp = select_engine(gpu).xp
    for argument in (1.0, xp.zeros(4, np.float32)[::2], np.zeros(1, np.float32)):
        with pytest.raises(TypeError, match="argument 0"):
            runtime.launch_kernel("probe.cu", "probe", (1,), (1,), argument)
    flag = xp.zeros(1, np.float32)
    with pytest.raises(ValueError, match="limits"):
        runtime.launch_kernel("probe.cu", "probe", (1, 65536), (1,), flag)
    runtime.launch_kernel("probe.cu", "probe", (0,), (1,), flag)
    assert float(flag[0]) == 0


@pytest.fixture
def choose_backend(emulated, monkeypatch, tmp_path):
    """Select "auto" for a job of some CPU seconds; starting takes 2 s and compiling 10 s."""
    monkeypatch.setitem(costs.COSTS, "fields", costs.Costs(1, 1000, 0.01, 10))
    monkeypatch.setattr(costs, "CUDA_START_SECONDS", 2)
    monkeypatch.setattr(costs, "_forgone_seconds", defaultdict(float))
    monkeypatch.setattr(runtime, "is_warm", lambda: False)
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    return lambda seconds: select_engine(Backend(threads=1), work=seconds, family="fields").name


def test_auto_compiles_once_lost_time_exceeds_compilation(choose_backend):
    assert [choose_backend(5) for _ in range(3)] == ["cpu", "cpu", "cuda"]
    assert [choose_backend(seconds) for seconds in (0.1, 0.001)] == ["cuda", "cpu"]


def test_auto_counts_no_compilation_for_cached_kernels(choose_backend):
    select_engine("cuda", work=1, family="fields")
    costs._started_families.clear()  # as in a new process
    assert [choose_backend(1.5) for _ in range(2)] == ["cpu", "cuda"]
