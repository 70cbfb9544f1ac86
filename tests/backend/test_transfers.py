"""Copies between host, device and disk, and the counts that the emulator keeps of them."""

import multiprocessing

import numpy as np
import pytest

from gpurec.backend import as_array, select_engine, storage
from gpurec.backend.cuda import transfers
from gpurec.core.arrays import is_device, to_host
from tests.emulator.counting import count_operations

VALUES = np.random.default_rng(0).random((7, 33, 41))


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(transfers, "CHUNK_BYTES", 1024)


@pytest.mark.parametrize(
    "values",
    [VALUES, VALUES.T, VALUES > 0.5, VALUES.astype(">f4"), VALUES[:0]],
    ids=["contiguous", "transposed", "boolean", "big-endian", "empty"],
)
def test_round_trip_preserves_values(gpu, values):
    engine = select_engine(gpu)
    doubled = engine.asarray(values) * 2
    np.testing.assert_array_equal(engine.to_input_device(doubled, False), values * 2)


@pytest.mark.parametrize("on_device", [False, True])
def test_result_buffer_collects_parts(gpu, on_device):
    engine = select_engine(gpu)
    values = engine.asarray(VALUES)
    buffer = engine.allocate_result(VALUES.shape, VALUES.dtype, on_device)
    for index in range(len(VALUES)):
        part = buffer.get_buffer(index)
        part[...] = values[index] + index
        buffer.write_part(index, part)
    result = buffer.finish_result()
    assert is_device(result) == on_device
    np.testing.assert_array_equal(to_host(result), VALUES + np.arange(7)[:, None, None])


def test_record_is_uploaded_once(emulated):
    engine = select_engine(emulated)
    with count_operations() as counts:
        cube = storage.as_cube(engine, VALUES, "record")
        for _ in range(3):
            engine.asarray(cube.read_frames(range(7)))
    assert (counts.uploaded_bytes, counts.launches) == (VALUES.nbytes, 0)


def test_emulator_counts_operations(emulated):
    xp = select_engine(emulated).xp
    with count_operations() as counts:
        values = xp.asarray(np.ones(10))
        total = float((values.reshape(2, 5).T[1:] * 2).sum())
        values.get()
    assert total == 16
    assert (counts.launches, counts.synchronisations) == (2, 2)
    assert (counts.uploaded_bytes, counts.downloaded_bytes) == (80, 88)


def test_emulated_array_remembers_its_device(emulated):
    xp = select_engine(emulated).xp
    with xp.cuda.Device(1):
        mask = xp.asarray(VALUES > 0.5)
    with pytest.raises(ValueError, match="different from the current device"):
        mask[1:].sum()
    assert as_array(mask, "mask").device.id == 1
    assert xp.cuda.Device().id == xp.asarray(mask).device.id == 0


def _verify_rows(cube, expected):
    for frame in np.random.default_rng().integers(len(expected), size=3000):
        block = cube.read_block(range(frame, frame + 1), range(3, 20))
        assert (block == expected[frame, 3:20]).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_processes_read_disk_cube_concurrently():
    expected = VALUES.reshape(7, -1)
    cube = storage.DiskCube(expected.shape, expected.dtype)
    cube.write_block(range(7), range(expected.shape[1]), expected)
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=_verify_rows, args=(cube, expected)) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
