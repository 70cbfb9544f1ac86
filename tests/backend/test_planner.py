import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpurec
from gpurec import Backend
from gpurec.backend import progress, select_engine
from gpurec.core.arrays import to_host


def list_items(engine, span):
    return list(span)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("count", "align", "limit"), [(1, 1, 99), (100, 1, 200), (1000, 64, 2000)])
def test_tiles_cover_the_items_in_order_within_the_budget(count, align, limit, threads):
    engine = select_engine(Backend("cpu", memory_limit=limit, threads=threads))
    running, peak, lock = [0], [0], threading.Lock()

    def run_task(worker, span):
        with lock:
            running[0] += 20 + 10 * len(span)
            peak[0] = max(peak[0], running[0])
        time.sleep(0.001)
        with lock:
            running[0] -= 20 + 10 * len(span)
        return list(span)

    tiles = list(engine.run(run_task, count, item_bytes=10, tile_bytes=20, align=align))
    assert [item for _, part in tiles for item in part] == list(range(count))
    assert all(span.start % align == 0 for span, _ in tiles)
    assert peak[0] <= limit


def test_small_job_is_one_tile_on_the_callers_thread():
    tiles = select_engine("cpu").run(
        lambda e, s: threading.current_thread(), 9, item_bytes=1, min_items=10
    )
    assert list(tiles) == [(range(9), threading.current_thread())]


def test_unaligned_count_that_fits_is_one_tile():
    tiles = select_engine(Backend("cpu", threads=1)).run(list_items, 100, item_bytes=1, align=32)
    assert [span for span, _ in tiles] == [range(100)]


def test_oversized_tile_raises_before_any_work():
    with pytest.raises(gpurec.TooLargeError, match=r"2 MB .* 1 MB.*`memory_limit=`"):
        select_engine(Backend("cpu", memory_limit="1MB")).run(list_items, 5, item_bytes=2e6)


def test_interrupt_stops_the_remaining_tiles():
    started = []

    def run_task(engine, span):
        started.append(span)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(
            select_engine(Backend("cpu", threads=2)).run(run_task, 1000, item_bytes=1, max_items=1)
        )
    assert len(started) <= 3


def test_gpu_splits_tiles_on_memory_error(emulated, device_memory):
    engine, values = (
        select_engine(Backend("cuda", memory_limit="1GB")),
        np.arange(64_000.0).reshape(64, -1),
    )
    device_memory.size = device_memory.used + 100_000
    options = {
        "item_bytes": 1,
        "max_items": 32,
        "load": lambda span: values[span.start : span.stop],
    }
    tiles = engine.run(lambda engine, span, block: (block * 2).sum(axis=1), 64, **options)
    sums = [to_host(part) for _, part in tiles]
    assert len(sums) > 2
    assert (np.concatenate(sums) == 2 * values.sum(axis=1)).all()


def test_gpu_prefetches_next_tile(gpu):
    second_is_read = threading.Event()

    def load_block(span):
        if span.start:
            second_is_read.set()
        return np.array(span)

    def run_task(engine, span, block):
        return isinstance(block, engine.xp.ndarray) and second_is_read.wait(10)

    assert all(
        ok
        for _, ok in select_engine(gpu).run(run_task, 2, item_bytes=1, max_items=1, load=load_block)
    )


def compute_pattern(seed):
    frames = np.random.default_rng(seed).normal(size=(200, 30, 30))
    return gpurec.driving_force(frames, bandwidth=3, backend=Backend("cpu", threads=2)).pattern


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_calls_from_two_threads_and_after_a_fork():
    expected = [compute_pattern(0), compute_pattern(1)]
    with ThreadPoolExecutor(2) as threads:
        np.testing.assert_allclose(list(threads.map(compute_pattern, (0, 1))), expected, atol=1e-4)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_allclose(
            pool.apply_async(compute_pattern, (0,)).get(60), expected[0], atol=1e-4
        )


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_is_printed_on_request_or_on_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr(progress, "LINE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(progress, "BAR_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_is_interactive", lambda: terminal)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")

    def capture_progress():
        list(select_engine("cpu").run(list_items, 4, item_bytes=1, max_items=1, label="[red]Work"))
        return capsys.readouterr().err

    assert ("[red]Work" in capture_progress()) == terminal
    with gpurec.show_progress():
        assert ("[red]Work" if terminal else "50%, 0:00:00 left") in capture_progress()
    with gpurec.show_progress(False):
        assert capture_progress() == ""


def test_grouped_steps_fill_one_progress_report(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LINE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(progress, "_is_interactive", lambda: False)
    with gpurec.show_progress(), progress.group_steps("All", [2, 1, 2]) as steps:
        for next_step in (0, 2):
            steps.skip_to(next_step)
            list(select_engine("cpu").run(list_items, 2, item_bytes=1, max_items=1, label="Part"))
    reports = [line.split(",")[0] for line in capsys.readouterr().err.splitlines()]
    assert reports == ["All: 20%", "All: 40%", "All: 60%", "All: 80%"]
