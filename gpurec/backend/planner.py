"""The tile planner: splits work to fit the budget, and runs it on CPU threads or on the GPU."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ..core.arithmetic import ceil_div, round_up
from ..core.arrays import map_arrays
from . import progress, resources
from .budget import Allocation
from .cuda import runtime

type Results = Iterator[tuple[range, Any]]


class Job(NamedTuple):
    """What to compute for a span. `Engine.run` describes the fields."""

    task: Callable[..., Any]
    shared: tuple[Any, ...]
    load: Callable[[range], Any] | None = None
    label: str = ""
    combine: Callable[[Any, Any], Any] | None = None

    def load_input(self, span: range) -> tuple[Any, ...]:
        """Return the arguments of `task` that depend on `span`."""
        return () if self.load is None else (self.load(span),)


class TileLimits(NamedTuple):
    """Bounds on the length of a span. `Engine.run` describes the fields."""

    item_bytes: float
    tile_bytes: float
    min_items: int
    max_items: int | None
    align: int

    def compute_bytes(self, item_count: int) -> float:
        """Return the peak memory of a tile of `item_count` items."""
        return self.tile_bytes + self.item_bytes * item_count


def run_locally(engine: Allocation, job: Job, count: int, limits: TileLimits) -> Results:
    """Plan the tiles now, so that a TooLargeError precedes any work; compute them lazily."""
    min_tile_bytes = require_min_tile(engine, job, count, limits)
    if engine.name == "cuda":
        # The next tile's input is uploaded while the current tile is computed.
        resident_tiles = 2 if job.load and engine.can_fit(2 * min_tile_bytes) else 1
        spans = split_range(count, compute_tile_size(engine, count, limits, 1, resident_tiles))
        return _run_on_gpu(engine, job, spans, limits.align, prefetch=resident_tiles == 2)
    thread_count = count // limits.min_items
    thread_count = min(engine.threads, thread_count) if thread_count > 1 else 1
    while not engine.can_fit(thread_count * min_tile_bytes):
        thread_count -= 1
    spans = split_range(count, compute_tile_size(engine, count, limits, thread_count, thread_count))
    return _run_on_threads(engine, job, spans, min(thread_count, len(spans)))


def require_min_tile(engine: Allocation, job: Job, count: int, limits: TileLimits) -> float:
    """Return the bytes of the smallest tile, or raise a TooLargeError if it does not fit."""
    size = limits.compute_bytes(min(limits.align, count))
    step = f" ({job.label})" if job.label else ""
    engine.require_memory(size, f"the smallest tile of this step{step}", "use less data")
    return size


def compute_tile_size(
    engine: Allocation, count: int, limits: TileLimits, worker_count: int, resident_tiles: int
) -> int:
    """Return the items per tile: `resident_tiles` fit the budget, and workers get equal numbers."""
    size = min(count, limits.max_items or count)
    if not engine.can_fit(resident_tiles * limits.compute_bytes(size)):
        item_budget = engine.budget / resident_tiles - limits.tile_bytes
        size = int(item_budget / max(limits.item_bytes, 1e-9))
    unit_count = ceil_div(count, limits.align)
    tile_count = 1 if size >= count else ceil_div(unit_count, max(1, size // limits.align))
    return ceil_div(unit_count, round_up(tile_count, worker_count)) * limits.align


def split_range(count: int, size: int) -> list[range]:
    """Split ``range(count)`` into spans of `size` items; the last may be shorter."""
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def report_progress(results: Results, label: str, count: int) -> Results:
    """Yield `results`, and report the fraction of the `count` items that they cover."""
    with progress.track_progress(label, count) as advance:
        for span, result in results:
            yield span, result
            del result  # otherwise it stays allocated during the next tile
            advance(len(span))


def _iter_results(
    submit: Callable[[range], Any], spans: Iterable[range], max_pending: int
) -> Results:
    """Yield the results of futures in order, with at most `max_pending` futures alive."""
    pending: deque[tuple[range, Any]] = deque()
    try:
        for span in spans:
            pending.append((span, submit(span)))
            if len(pending) >= max_pending:
                yield pending[0][0], pending.popleft()[1].result()
        while pending:
            yield pending[0][0], pending.popleft()[1].result()
    finally:
        for _, future in pending:
            future.cancel()


def _run_on_threads(engine: Allocation, job: Job, spans: list[range], thread_count: int) -> Results:
    if len(spans) == 1 and engine.settings.threads is None:
        # With a single tile, BLAS and nested runs may use every core.
        yield spans[0], job.task(engine, spans[0], *job.load_input(spans[0]), *job.shared)
        return
    worker = engine
    if thread_count > 1:
        worker = engine.with_settings(threads=1, memory_limit=max(1, engine.budget // thread_count))

    def compute_tile(span: range) -> Any:
        with progress.show_progress(False):
            return job.task(worker, span, *job.load_input(span), *job.shared)

    # BLAS gets the cores that the budget leaves without a tile.
    with resources.limit_blas_threads(engine.threads // thread_count):
        if thread_count == 1:
            yield from ((span, compute_tile(span)) for span in spans)
            return
        with ThreadPoolExecutor(thread_count, "gpurec") as pool:
            yield from _iter_results(
                lambda span: pool.submit(contextvars.copy_context().run, compute_tile, span),
                spans,
                max_pending=thread_count + 1,
            )


def _run_on_gpu(
    engine: Allocation, job: Job, spans: list[range], align: int, prefetch: bool
) -> Results:
    if not prefetch or len(spans) == 1:
        throttle = runtime.QueueThrottle()
        for span in spans:
            yield from compute_or_split(engine, job, span, align)
            if span is not spans[-1]:
                throttle.limit_queue()
        return
    upload = runtime.create_uploader()

    def fetch_input(span: range) -> list[Any]:
        try:
            return [upload(lambda: map_arrays(engine.asarray, job.load_input(span)))]
        except MemoryError:
            return []

    with ThreadPoolExecutor(1, "gpurec-upload") as pool:
        inputs = _iter_results(lambda span: pool.submit(fetch_input, span), spans, max_pending=2)
        for span, prefetched in inputs:
            yield from compute_or_split(engine, job, span, align, prefetched)


def compute_or_split(
    engine: Allocation, job: Job, span: range, align: int, prefetched: list[Any] | None = None
) -> Results:
    """Compute one span, recursively in halves if a GPU runs out of memory."""
    try:
        is_prefetched = bool(prefetched)
        loaded = (
            prefetched.pop() if prefetched else map_arrays(engine.asarray, job.load_input(span))
        )
        result = job.task(engine, span, *loaded, *job.shared)
        if is_prefetched:  # the upload stream may reuse the input's memory once it is released
            runtime.synchronize_stream()
    except MemoryError:
        if len(span) <= align or engine.name == "cpu":
            raise
    else:
        del loaded
        yield span, result
        return
    loaded = None
    runtime.release_memory()
    half = round_up(len(span), 2 * align) // 2
    for part in (span[:half], span[half:]):
        yield from compute_or_split(engine, job, part, align)
