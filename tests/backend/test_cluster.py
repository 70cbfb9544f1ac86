"""Tiles on Dask workers, and clusters that are partly or wholly unusable."""

import operator

import numpy as np
import pytest

import gpurec
from gpurec import Backend
from gpurec.backend import cluster, select_engine
from gpurec.core.arrays import is_device, to_host
from tests.conftest import start_cluster

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def sum_block(engine, span, block, factor):
    assert is_device(block) == is_device(factor) == (engine.name == "cuda")
    return factor * block.sum(axis=0)


def get_worker_address(engine, span):
    return distributed.get_worker().address


def test_gpu_workers_combine_adjacent_results(gpu_cluster):
    values = np.arange(600.0).reshape(200, 3)
    tiles = select_engine(gpu_cluster).run(
        sum_block,
        200,
        np.array([2.0]),
        item_bytes=24,
        max_items=5,
        load=lambda span: values[span.start : span.stop],
        combine=operator.add,
    )
    spans, sums = zip(*tiles, strict=True)
    assert len(spans) < 200 / 5 / 2
    assert [item for span in spans for item in span] == list(range(200))
    np.testing.assert_array_equal(sum(map(to_host, sums)), 2 * values.sum(axis=0))


@pytest.fixture
def engine():
    with start_cluster(processes=False) as client:
        yield select_engine(Backend("cpu", client=client))


def test_worker_that_fails_probe_gets_no_tasks(engine):
    working, broken = engine.settings.client.cluster.workers.values()
    broken.memory_manager, memory_manager = None, broken.memory_manager
    try:
        tiles = engine.run(get_worker_address, 20, item_bytes=1, max_items=1)
        first_tile = next(tiles)
    finally:
        broken.memory_manager = memory_manager
    assert {address for _, address in [first_tile, *tiles]} == {working.address}


def test_scheduler_without_gpurec_is_named(engine, monkeypatch):
    monkeypatch.setattr(engine.settings.client, "run_on_scheduler", lambda *call: None)
    with pytest.raises(gpurec.BackendError, match="not installed where the Dask scheduler runs"):
        list(engine.run(get_worker_address, 2, item_bytes=1))


def test_loss_of_last_worker_raises(engine, monkeypatch):
    monkeypatch.setattr(cluster, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(cluster, "NO_WORKER_TIMEOUT_SECONDS", 0.2)
    tiles = engine.run(get_worker_address, 100, item_bytes=1, max_items=1)
    next(tiles)
    local_cluster = engine.settings.client.cluster
    for worker in list(local_cluster.workers.values()):
        local_cluster.sync(worker.close)
    with pytest.raises(gpurec.BackendError, match="no worker"):
        list(tiles)
