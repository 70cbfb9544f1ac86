"""The planner's tiles on Dask workers, each of which selects its own backend."""

import contextlib
import functools
import importlib.util
import itertools
import math
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..core.arithmetic import round_up
from ..core.arrays import iter_arrays, map_arrays, to_host
from ..errors import BackendError
from . import planner, progress, resources
from .budget import Allocation

# Each round submits 1/2 of the remaining items, and at least 1/8 of all items.
REMAINING_FRACTION, MIN_FRACTION = 1 / 2, 1 / 8
# Finished tasks that may wait on the workers for their turn, per worker thread.
MAX_PENDING_PER_SLOT = 4
# Dask starts to spill at 60 % of a worker's memory.
WORKER_MEMORY_FRACTION = 0.5
# With `combine`, a task has up to this many tiles, whose inputs get this fraction of the budget.
MAX_COMBINED_TILES, INPUT_MEMORY_FRACTION = 64, 1 / 4
# A nanny or a batch system gets this long to replace the last worker.
NO_WORKER_TIMEOUT_SECONDS = 60.0
POLL_SECONDS = 2.0

type EngineFactory = Callable[[], Allocation]
type Tiles = list[tuple[range, tuple[Any, ...]]]


def run_on_cluster(
    engine: Allocation, job: planner.Job, count: int, limits: planner.TileLimits, select: Any
) -> planner.Results:
    """Yield the results of `job` in order. Workers call `select` to create their engines."""
    client, settings = engine.settings.client, replace(engine.settings, client=None, threads=1)
    cluster = _Cluster(client, functools.partial(select, settings, work=math.inf))
    settings = replace(settings, memory_limit=cluster.slot_bytes)
    worker, tiles_per_task = Allocation(engine.name, settings), 1
    planner.require_min_tile(worker, job, count, limits)
    input_bytes = INPUT_MEMORY_FRACTION * worker.budget if job.load else 0
    # The combined result takes as much memory as the result of a tile.
    combining = worker.reserve_memory(input_bytes + limits.tile_bytes)
    if job.combine and combining.can_fit(limits.compute_bytes(limits.align)):
        worker, tiles_per_task = combining, MAX_COMBINED_TILES
    tile_size = planner.compute_tile_size(worker, count, limits, 1, 1)
    spans = _split_decreasing(count, tiles_per_task * tile_size, limits, len(cluster.slots))
    create_engine = functools.partial(select, worker.settings, work=math.inf)
    # A task rather than scattered data: the scheduler can recompute it if its worker dies.
    remote_job = _TaskPayload(job._replace(load=None, label=""))
    shared = cluster.submit_task(None, _TaskPayload.copy_payload, remote_job)
    # Without these hints Dask queues all of the first tasks where `shared` is.
    hints = itertools.chain(cluster.slots, itertools.repeat(None))
    futures = (
        cluster.submit_task(
            next(hints), _compute_tiles, create_engine, shared, limits.align, _TaskPayload(tiles)
        )
        for span in spans
        for tiles in _group_tiles(job, span, tile_size, input_bytes)
    )
    for results in cluster.iter_results(futures):
        yield from map_arrays(engine.asarray, results)


class _Cluster:
    """The workers of `client` that can run gpurec. `slots` has an address for each thread."""

    def __init__(self, client: Any, create_engine: EngineFactory) -> None:
        self.client = client
        if client.run_on_scheduler(importlib.util.find_spec, "gpurec") is None:
            raise BackendError("gpurec is not installed where the Dask scheduler runs; install it")
        replies = client.run(_measure_capacity, create_engine, on_error="return")
        capacities = {
            address: reply for address, reply in replies.items() if not isinstance(reply, Exception)
        }
        if not capacities:
            cause = next(iter(replies.values()), "it has no workers; start one with `dask worker`")
            raise BackendError(f"the Dask scheduler cannot run gpurec: {cause}")
        self.slots = [address for address, (count, _) in capacities.items() for _ in range(count)]
        self.slot_bytes = max(1, min(size for _, size in capacities.values()))
        # None admits every worker, including those that join later.
        self.allowed_workers = list(capacities) if len(capacities) < len(replies) else None

    def submit_task(self, hint: str | None, *call: Any) -> Any:
        """Submit `call`, preferably to the worker `hint`."""
        workers = self.allowed_workers or hint
        with warnings.catch_warnings():
            # Inputs travel with their tasks on purpose, so that workers need no shared disk.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(
                *call, pure=False, workers=workers, allow_other_workers=isinstance(workers, str)
            )

    def iter_results(self, futures: Iterator[Any]) -> Iterator[Any]:
        """Yield results in order. A task is submitted when any other ends, not only the oldest."""
        pending: deque[Any] = deque()
        slot_count = len(self.slots)
        try:
            while True:
                idle_count = slot_count - sum(not future.done() for future in pending)
                queue_space = MAX_PENDING_PER_SLOT * slot_count - len(pending)
                pending.extend(itertools.islice(futures, max(min(idle_count, queue_space), 0)))
                if not pending:
                    return
                unfinished = [future for future in pending if not future.done()]
                if unfinished and unfinished[0] is pending[0]:
                    self._wait_for_any(unfinished)
                else:
                    yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def _wait_for_any(self, futures: list[Any]) -> None:
        from distributed import wait

        last_seen = time.monotonic()
        while True:
            with contextlib.suppress(TimeoutError), self.client.as_current():
                wait(futures, POLL_SECONDS, "FIRST_COMPLETED")
                return
            if self.client.nthreads(self.allowed_workers):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > NO_WORKER_TIMEOUT_SECONDS:
                raise BackendError(
                    "the Dask scheduler has had no worker that can run gpurec for "
                    f"{NO_WORKER_TIMEOUT_SECONDS:g} s; see the workers' logs"
                )


def _split_decreasing(
    count: int, max_items: int, limits: planner.TileLimits, slot_count: int
) -> Iterator[range]:
    """Yield long spans first, for few transfers, and short ones last, for load balance."""
    start = 0
    while start < count:
        size = max(REMAINING_FRACTION * (count - start), MIN_FRACTION * count) / slot_count
        size = min(max_items, round_up(math.ceil(max(size, limits.min_items)), limits.align))
        items = range(start, min(start + slot_count * size, count))
        yield from _split_span(items, size)
        start = items.stop


def _split_span(span: range, size: int) -> list[range]:
    return [span[part.start : part.stop] for part in planner.split_range(len(span), size)]


def _group_tiles(job: planner.Job, span: range, size: int, max_bytes: float) -> Iterator[Tiles]:
    """Yield the tiles of `span` with their inputs, in groups of about `max_bytes` of input."""
    group, group_bytes = [], 0
    for tile in _split_span(span, size):
        loaded = job.load_input(tile)
        group.append((tile, loaded))
        group_bytes += sum(array.nbytes for array in iter_arrays(loaded))
        if group_bytes > max_bytes or tile.stop == span.stop:
            yield group
            group, group_bytes = [], 0


def _measure_capacity(create_engine: EngineFactory, dask_worker: Any) -> tuple[int, int]:
    """Return a worker's thread count, and the bytes that each thread may use."""
    engine, thread_count = create_engine(), dask_worker.state.nthreads
    limit = dask_worker.memory_manager.memory_limit if engine.name == "cpu" else None
    worker_bytes = min(engine.budget, WORKER_MEMORY_FRACTION * (limit or math.inf))
    return thread_count, int(worker_bytes / thread_count)


class _TaskPayload:
    """Host copies of a task's arguments, which Dask would otherwise parse as a task graph."""

    def __init__(self, content: Any) -> None:
        self.content = map_arrays(to_host, content)

    def copy_payload(self) -> "_TaskPayload":
        return _TaskPayload(self.content)


def _compute_tiles(
    create_engine: EngineFactory, shared: _TaskPayload, align: int, tiles: _TaskPayload
) -> list[tuple[range, Any]]:
    """Compute consecutive tiles on a worker, and return their results as host arrays."""
    engine = create_engine()
    job: planner.Job = map_arrays(engine.asarray, shared.content)
    results: list[tuple[range, Any]] = []
    with resources.limit_blas_threads(1), progress.show_progress(False):
        for tile, loaded in tiles.content:
            tile_job = job._replace(shared=(*map_arrays(engine.asarray, loaded), *job.shared))
            # An input that was loaded for a whole tile cannot be halved with it.
            unit = len(tile) if loaded else align
            for span, result in planner.compute_or_split(engine, tile_job, tile, unit):
                if job.combine and results:
                    previous_span, previous = results.pop()
                    span = range(previous_span.start, span.stop)
                    result = job.combine(previous, result)
                results.append((span, result))
    return map_arrays(to_host, results)
