"""The recurrence primitives at the borders of their tiles, launches and number ranges."""

import numpy as np
import pytest

import gpurec
from gpurec.backend import select_engine
from gpurec.backend.cuda.recurrence import launching, tiles
from gpurec.core.arrays import to_host
from gpurec.recurrence.sources import pack_bits
from tests.recurrence.checks import check_result, check_same, generate_noise
from tests.reference import recurrence as reference


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "maximum"])
def test_bounding_boxes_skip_no_recurrence_across_patches_and_launches(
    backend, tiny_tiles, monkeypatch, metric
):
    monkeypatch.setattr(launching, "MAX_LAUNCH_STEPS", 1)
    monkeypatch.setattr(launching, "MIN_MULTIPROCESSOR_BLOCKS", 0)
    y = np.sin(np.arange(1200) / 25) + 0.01 * generate_noise(1200)
    y[[700, 1100]] = np.nan
    x, options = y[3:153], {"dim": 2, "delay": 30, "metric": metric}
    distances = reference.compute_distances(x, y, **options)
    threshold = reference.find_threshold(distances, 0.04, 40)
    options |= {"rate": 0.04, "theiler": 40, "missing": "ignore", "backend": backend}
    plot = gpurec.recurrence_plot(x, y, **options)
    assert plot.threshold == threshold
    np.testing.assert_array_equal(plot.to_numpy(), distances <= threshold)


def test_measures_match_reference_and_cpu_beyond_one_block_of_lags(gpu):
    x = np.sin(np.arange(560) / 40) + 0.02 * generate_noise(560)
    result = gpurec.rqa(x, threshold=0.4, theiler=0, backend=gpu)
    check_same(result, gpurec.rqa(x, threshold=0.4, theiler=0, backend="cpu"))
    check_result(result, np.abs(x[:, None] - x) <= 0.4, 0)


@pytest.mark.parametrize("size", [31, 256, 545, 1090])
def test_mirrored_tiles_complete_symmetric_plots(gpu, monkeypatch, size):
    monkeypatch.setattr(tiles, "MIN_MIRRORED_STATES", 1)
    x = generate_noise(2, size)
    plot = gpurec.recurrence_plot(x[0], threshold=0.5, backend=gpu)
    np.testing.assert_array_equal(plot.bits, pack_bits(np.abs(x[0, :, None] - x[0]) <= 0.5))
    actual, expected = (gpurec.rqa_batch(x, threshold=0.5, backend=b) for b in (gpu, "cpu"))
    np.testing.assert_array_equal(actual, expected)


def test_slope_zero_counts_lines_along_columns(backend):
    engine, cells = select_engine(backend), generate_noise(300, 70) < 1
    bits = engine.asarray(pack_bits(cells[None]))
    lines = engine.recurrence.count_diagonal_lines(bits, 11, range(70), slope=0)
    histogram = to_host(lines.histograms).sum(axis=(0, 1)).tolist()
    actual = {length: count for length, count in enumerate(histogram) if count}
    assert actual == reference.compute_histograms(cells.T, 0)[1]


def test_float32_subnormals_are_not_compared_as_zero(backend):
    matrix = np.array([[0, 1e-45, -1e-45], [1e-40, 0, 1]], np.float32)
    options = {"metric": "distance", "threshold": 0, "backend": backend}
    np.testing.assert_array_equal(gpurec.recurrence_plot(matrix, **options).to_numpy(), matrix <= 0)
    assert gpurec.rqa(matrix, convention="pyunicorn", **options).rr == 1 / 6
    x = np.array([0, 1e-44, 0, 1e-40], np.float32)
    distances = np.abs(np.subtract.outer(x, x), dtype=float)
    np.testing.assert_array_equal(gpurec.distance_matrix(x, backend=backend), distances)


@pytest.mark.parametrize("outlier", [1e30, -1e200, np.finfo(float).max])
@pytest.mark.parametrize(
    "criterion", [{"threshold": 0.7}, {"rate": 0.1}, {"neighbours": 4}], ids=str
)
@pytest.mark.parametrize("floor", [-np.inf, 0.5], ids=["dense", "mostly zero"])
def test_extreme_outlier_leaves_other_cells_unchanged(backend, outlier, criterion, floor):
    x = generate_noise(90)
    x[x < floor] = 0
    options = {"dim": 3, "backend": backend, **criterion}
    x[41] = 1e4
    expected = gpurec.recurrence_plot(x, **options).to_numpy()
    x[41] = outlier
    rows = np.r_[:39, 42:88]
    np.testing.assert_array_equal(
        gpurec.recurrence_plot(x, **options).to_numpy()[rows], expected[rows]
    )
