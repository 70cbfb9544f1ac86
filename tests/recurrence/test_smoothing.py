import numpy as np
import pytest

import gpurec
from gpurec.backend import select_engine
from gpurec.core.arrays import to_host
from gpurec.recurrence.smoothing import smooth_matrix
from tests.emulator.counting import count_operations
from tests.reference import fields as reference


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (37, 3), (35, 33), (3, 150)])
@pytest.mark.parametrize("bandwidth", [0, 1, 1.01, 2, 5, 7.3, 52, 1e30])
def test_smooth_matches_reference(backend, shape, bandwidth):
    matrix = 1000 + np.random.default_rng(0).normal(size=shape)
    actual = gpurec.smooth(matrix, bandwidth, backend=backend)
    assert np.abs(actual - reference.smooth_matrix(matrix, bandwidth)).max() <= 1e-8 * np.ptp(
        matrix
    )


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("dtype", [np.float32, bool, np.int64])
def test_smooth_handles_tiles_and_dtypes(backend, dtype):
    matrix = (np.random.default_rng(1).random((23, 19)) * 1.3).round().astype(dtype)
    actual = gpurec.smooth(matrix, 4.5, backend=backend)
    assert np.abs(actual - reference.smooth_matrix(matrix, 4.5)).max() <= 1e-8


def test_smooth_preserves_constant_regions_exactly(backend):
    matrix = np.zeros((45, 40))
    matrix[:20], matrix[22] = 0.1, -np.pi
    actual = gpurec.smooth(matrix, 6.5, backend=backend)
    assert np.ptp(actual[:14]) == 0
    assert (actual[29:] == 0).all()
    assert not gpurec.column_extrema(actual).any()


def test_smooth_spans_launches(gpu, monkeypatch):
    matrix = np.random.default_rng(4).normal(size=(70, 130))
    expected = gpurec.smooth(matrix, 3, backend=gpu)
    monkeypatch.setattr("gpurec.backend.cuda.fields.smoothing.MAX_LAUNCH_STEPS", 1)
    monkeypatch.setattr("gpurec.backend.cuda.fields.smoothing.MIN_MULTIPROCESSOR_BLOCKS", 1)
    monkeypatch.setattr("gpurec.backend.cuda.runtime.count_multiprocessors", lambda: 3)
    np.testing.assert_array_equal(gpurec.smooth(matrix, 3, backend=gpu), expected)


def test_column_extrema_distinguish_float32_subnormals(backend):
    multiples = np.random.default_rng(5).integers(-2, 3, (20, 9))
    matrix = select_engine(backend).asarray((multiples * 2.0**-149).astype(np.float32))
    assert (to_host(gpurec.column_extrema(matrix)) == reference.find_column_maxima(multiples)).all()


def test_column_extrema_are_strict(backend):
    matrix = np.random.default_rng(2).integers(0, 4, (20, 9))
    transposed = select_engine(backend).asarray(matrix.T).T
    for kind, sign in (("maxima", 1), ("minima", -1)):
        actual = to_host(gpurec.column_extrema(transposed, kind=kind))
        assert (actual == reference.find_column_maxima(sign * matrix)).all()


@pytest.mark.parametrize("value", [0, 1e-20, -np.pi, 1e300])
def test_smooth_returns_constant_matrix_unchanged(backend, value):
    assert (gpurec.smooth(np.full((5, 7), value), 3, backend=backend) == value).all()


@pytest.mark.parametrize("value", [-7, 9, np.nan, np.inf])
def test_find_range_covers_all_blocks(backend, value):
    engine, matrix = select_engine(backend), np.random.default_rng(3).random((70, 130), np.float32)
    matrix[-1, -3] = value
    actual = to_host(engine.fields.find_range(engine.asarray(matrix)))
    np.testing.assert_array_equal(actual, [matrix.min(), matrix.max()])


def test_smooth_matrix_does_not_synchronise(emulated):
    engine = select_engine(emulated)
    matrix = engine.asarray(np.random.default_rng(4).random((70, 70)))
    with count_operations() as counts:
        smooth_matrix(engine, matrix, 5)
    assert (counts.launches, counts.synchronisations) == (3, 0)


@pytest.mark.parametrize(
    ("matrix", "bandwidth", "message"),
    [([[1, np.nan]], 2, "NaN"), ([1, 2], 2, "two axes"), ([[1, 2]], -1, "bandwidth")],
)
def test_smooth_rejects_invalid_input(backend, matrix, bandwidth, message):
    with pytest.raises(gpurec.InputError, match=message):
        gpurec.smooth(matrix, bandwidth, backend=backend)
