"""Results are independent of the memory budget, the record's storage and the Dask workers."""

import os
import signal
import threading
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import gpurec
from gpurec import Backend
from gpurec.backend import storage
from gpurec.cli import app
from tests.drivers.records import simulate_ocean


@pytest.fixture(scope="module")
def field():
    field = simulate_ocean(60, 150, 110).astype(np.float32)
    field.values[np.random.default_rng(0).random(field.shape) < 0.05] = np.nan
    return field


@pytest.fixture(scope="module")
def expected(field):
    return gpurec.driving_force(field, bandwidth=4, backend="cpu")


def assert_same_result(force, expected):
    assert (
        force.analysis.similarity.binned.edges == expected.analysis.similarity.binned.edges
    ).all()
    assert np.abs(np.asarray(force.similarity) - expected.similarity.values).max() < 2e-6
    np.testing.assert_allclose(force.pattern, expected.pattern, atol=1e-4)


def store_field(field, kind, directory):
    if kind == "dask":
        pytest.importorskip("dask")
        return field.chunk(time=7, lat=40)
    if kind == "memmap":
        np.save(directory / "field.npy", field.values)
        return field.copy(data=np.load(directory / "field.npy", mmap_mode="r"))
    if kind == "zarr":
        zarr = pytest.importorskip("zarr")
        return zarr.create_array(directory / "field.zarr", data=field.values, chunks=(60, 10, 110))
    pytest.importorskip("netCDF4")
    field.to_netcdf(directory / "field.nc", encoding={"sst": {"chunksizes": (1, 150, 110)}})
    return (
        xr.open_dataarray(directory / "field.nc")
        if kind == "xarray"
        else gpurec.open_field(directory / "field.nc")
    )


@pytest.mark.parametrize("kind", ["open_field", "xarray", "dask", "memmap", "zarr"])
def test_lazy_record_is_streamed_within_budget(field, expected, tmp_path, kind):
    lazy, budget = (
        store_field(field, kind, tmp_path),
        Backend("cpu", memory_limit=field.nbytes // 2),
    )
    # The first call imports modules and loads compiled loops, which tracemalloc would count.
    gpurec.driving_force(lazy, bandwidth=4, period=12, backend=budget)
    tracemalloc.start()
    force = gpurec.driving_force(lazy, bandwidth=4, period=12, backend=budget)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same_result(force, expected)
    assert isinstance(force.analysis.record.values, storage.DiskCube)
    # The sample that brackets the edges, and the libraries' own buffers, are beside the budget.
    assert peak < budget.memory_bytes + 4e6


def test_result_methods_stream_within_budget(field, expected):
    force = gpurec.driving_force(field, bandwidth=4, backend=Backend("cpu", memory_limit="8MB"))
    for name, values in expected.series(baselines=True).items():
        np.testing.assert_allclose(force.series(baselines=True)[name], values, atol=2e-3)
    np.testing.assert_allclose(force.maps()["pattern"], expected.maps()["pattern"], atol=1e-4)
    actual, reference = (f.significance(surrogates=9, anisotropy=False) for f in (force, expected))
    np.testing.assert_allclose(actual.null["pattern"], reference.null["pattern"], rtol=1e-3)


@pytest.mark.parametrize("host_memory", [10**9, 0])
def test_record_larger_than_gpu_budget_matches_cpu(gpu, monkeypatch, host_memory):
    monkeypatch.setattr(storage.resources, "get_free_memory", lambda: host_memory)
    small = simulate_ocean(20, 40, 20)
    force = gpurec.driving_force(small, bandwidth=3, backend=Backend("cuda", memory_limit="200kB"))
    assert force.analysis.record.values.nbytes == 0
    assert_same_result(
        force, gpurec.driving_force(small, bandwidth=3, backend=Backend("cpu", memory_limit="1GB"))
    )


def test_full_scratch_disk_raises_with_remedy(field, monkeypatch):
    usage = storage.shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(storage.shutil, "disk_usage", lambda directory: usage)
    with pytest.raises(gpurec.TooLargeError, match=r"3\.96 MB .* TMPDIR"):
        gpurec.driving_force(field, backend=Backend("cpu", memory_limit="4MB"))


@pytest.mark.slow
def test_dask_workers_match_local_run(field, expected, client):
    force = gpurec.driving_force(field, bandwidth=4, backend=Backend("cpu", client=client))
    assert_same_result(force, expected)
    np.testing.assert_allclose(force.eof(), expected.eof(), atol=1e-4)
    actual, reference = (f.significance(surrogates=9, anisotropy=False) for f in (force, expected))
    assert actual.z == pytest.approx(reference.z, abs=0.01)
    task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(task_counts.values()) > 2


@pytest.mark.slow
def test_drivers_command_uses_scheduler(field, expected, client, tmp_path):
    pytest.importorskip("netCDF4")
    field.to_netcdf(tmp_path / "field.nc")
    options = ["--bandwidth", "4", "--scheduler", client.scheduler.address, "--out", tmp_path]
    assert CliRunner().invoke(app, ["drivers", str(tmp_path / "field.nc"), *options]).exit_code == 0
    with xr.open_dataset(tmp_path / "drivers.nc") as written:
        assert np.abs(written.similarity - expected.similarity).max() < 2e-6


@pytest.mark.slow
def test_killed_worker_does_not_change_result(client):
    frames, blurs = np.random.default_rng(0).normal(size=(600, 96, 96)), [0, 2, 5, 9, 14, 20]
    worker_address, pid = next(iter(client.run(os.getpid).items()))
    finished, killed = threading.Event(), threading.Event()

    def kill_worker_when_busy():
        while not finished.wait(0.005):
            if client.processing().get(worker_address):
                os.kill(pid, signal.SIGKILL)
                return killed.set()

    threading.Thread(target=kill_worker_when_busy).start()
    try:
        actual = gpurec.mapogram_similarity(
            frames, blur=blurs, backend=Backend("cpu", client=client)
        )
    finally:
        finished.set()
    assert killed.is_set()
    assert np.abs(actual - gpurec.mapogram_similarity(frames, blur=blurs)).max() < 2e-6


def test_significance_runs_on_gpu_workers(gpu_cluster):
    field = simulate_ocean(24, 3, 4)
    field[5, 1, 1] = np.nan
    force = gpurec.driving_force(field, bandwidth=3, backend="cpu")
    actual = force.significance(surrogates=9, backend=gpu_cluster)
    assert actual.z == pytest.approx(force.significance(surrogates=9).z, abs=0.1)
