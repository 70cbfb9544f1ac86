"""Fixtures that run one test body on the CPU, on emulated CUDA and on a real GPU."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from gpurec.backend import Backend, costs, planner
from gpurec.backend.cuda import runtime
from tests import emulator

os.environ.pop("GPUREC_BACKEND", None)
os.environ["MPLBACKEND"] = "Agg"

with contextlib.suppress(ImportError):  # a GPU host may lack Hypothesis
    from hypothesis import HealthCheck, settings

    # Seeded, and without a deadline, because the first example may compile.
    settings.register_profile(
        "gpurec", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )
    settings.load_profile("gpurec")

# Inside CuPy's memory pool, compute-sanitizer would miss an access past the end of an array.
if os.environ.get("GPUREC_TEST_UNPOOLED"):
    runtime.import_cupy().cuda.set_allocator(None)

GPUS = [pytest.param("emulated", marks=pytest.mark.emulated)]
if shutil.which("nvidia-smi") and not runtime.probe_device():
    GPUS.append(pytest.param("cuda", marks=pytest.mark.cuda))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "emulated" in getattr(item, "fixturenames", ()):
            item.add_marker("emulated")


@pytest.fixture
def emulated(monkeypatch, tmp_path):
    """The CUDA backend on the emulator. `import cupy` inside the test imports the mock."""
    if reason := emulator.find_missing_requirement():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    # The emulator must not mark kernels as compiled in the real CuPy's cache.
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "no-cache"))
    monkeypatch.setattr(costs, "_started_families", set())
    with emulator.emulate_cupy():
        yield Backend("cuda")


def _create_backend(request):
    if request.param == "emulated":
        return request.getfixturevalue("emulated")
    return Backend(request.param)


@pytest.fixture(params=["cpu", *GPUS])
def backend(request):
    """Each backend in turn."""
    return _create_backend(request)


@pytest.fixture(params=GPUS)
def gpu(request):
    """The CUDA backend: emulated, and real where there is one."""
    return _create_backend(request)


@pytest.fixture
def device_memory(emulated):
    """The emulated device's memory: set `.size` to provoke errors; read `.used` and `.peak`."""
    from tests.emulator.device import memory

    return memory


@pytest.fixture
def tiny_tiles(monkeypatch):
    """The planner splits all work into about four tiles of an odd size, or more if necessary."""
    original = planner.compute_tile_size

    def compute_tile_size(engine, count, limits, *tile_counts):
        odd_size = (count // limits.align // 4) | 1
        return min(original(engine, count, limits, *tile_counts), odd_size * limits.align)

    monkeypatch.setattr(planner, "compute_tile_size", compute_tile_size)


@pytest.fixture(scope="session")
def data():
    """The directory of real records."""
    directory = os.environ.get("GPUREC_DATA")
    if not directory:
        pytest.skip("set GPUREC_DATA to the directory of real records")
    return Path(directory).resolve()


@contextlib.contextmanager
def start_cluster(**options):
    """Yield the client of a Dask cluster of two one-thread workers on the loopback interface."""
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        # Even without a dashboard the scheduler serves HTTP, so its address is fixed too.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture(scope="module")
def client():
    """A Dask client whose workers are processes that compute on the CPU."""
    with start_cluster() as connected:
        yield connected


@pytest.fixture
def gpu_cluster(emulated):
    """A CUDA backend with a Dask client. Its workers are threads, and share the emulated GPU."""
    with start_cluster(processes=False) as connected:
        yield Backend("cuda", client=connected)
