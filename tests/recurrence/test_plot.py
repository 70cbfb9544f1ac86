"""Thresholds, finished matrices, joint plots and RQA of a finished plot."""

import tracemalloc

import numpy as np
import pytest

import gpurec
from gpurec.backend import select_engine, selection
from tests.recurrence.checks import check_result, check_same, generate_noise
from tests.reference import recurrence as reference


def test_rqa_matches_manual_count():
    result = gpurec.rqa([0, 0, 5, 0, 0, 5], threshold=1)
    assert result.diagonal_lines.tolist() == [0, 8, 0, 2]
    assert result.vertical_lines.tolist() == [0, 4, 8]
    assert result.white_lines.tolist() == [0, 4, 2]
    assert (result.rr, result.det, result.lam, result.div) == (14 / 30, 6 / 14, 16 / 20, 1 / 3)
    assert repr(result).startswith("RQA(threshold=1, rr=0.466667, det=0.428571, l_mean=3,")


def test_trend_is_negative_under_drift():
    drifting, steady = (
        gpurec.rqa(generate_noise(300) + k * np.linspace(0, 9, 300)).trend for k in (1, 0)
    )
    assert drifting < -20 * abs(steady)


def test_default_rate_threshold_reproduces_plot():
    plot = gpurec.recurrence_plot(generate_noise(201), dim=1)
    assert plot.rate == 0.05
    reproduced = gpurec.recurrence_plot(generate_noise(201), threshold=plot.threshold)
    np.testing.assert_array_equal(reproduced.bits, plot.bits)


def test_rate_is_read_as_decimal():
    assert (
        gpurec.recurrence_plot(generate_noise(10), generate_noise(10, seed=1), rate=0.07).rate
        == 0.07
    )


def test_threshold_std_uses_mean_channel_variance(backend):
    x, y = generate_noise(50, 2) * [1, 3] + [0, 100], generate_noise(30, 2)

    def compute_threshold(*series):
        options = {"dim": 2, "normalise": "none", "backend": backend}
        return gpurec.recurrence_plot(*series, threshold_std=0.5, **options).threshold

    assert compute_threshold(x[:, 0]) == pytest.approx(0.5 * x[:, 0].std())
    assert compute_threshold(x) == pytest.approx(0.5 * np.sqrt(x.var(axis=0).mean()))
    assert compute_threshold(x, y) == pytest.approx(
        0.5 * np.sqrt(np.vstack([x, y]).var(axis=0).mean())
    )


@pytest.mark.parametrize(("margin", "capacity"), [(0, 2**20), (4, 16), (0, 16)])
def test_rate_is_exact_with_narrow_bracket_or_small_buffer(
    backend, tiny_tiles, monkeypatch, margin, capacity
):
    monkeypatch.setattr(selection, "MARGIN", margin)
    monkeypatch.setattr(selection, "MAX_CANDIDATES", capacity)
    x = np.stack(
        [
            generate_noise(110),
            generate_noise(110, seed=1).round(1),
            generate_noise(110, seed=2).cumsum(),
        ]
    )
    table = gpurec.rqa_batch(x, dim=2, rate=0.3, theiler=4, backend=backend)
    expected = [reference.find_threshold(reference.compute_distances(s, dim=2), 0.3, 4) for s in x]
    assert table["threshold"].tolist() == expected


def test_rate_raises_if_window_excludes_all_cells():
    with pytest.raises(gpurec.InputError, match=r"no pair of states.*theiler=9"):
        gpurec.rqa(generate_noise(9), theiler=9)
    assert np.isnan(gpurec.rqa(generate_noise(9), theiler=10**12, threshold=1).rr)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_similarity_recurs_at_and_above_threshold(backend, tiny_tiles, dtype):
    similarity = (250 * np.exp(-reference.compute_distances(generate_noise(90), dim=2))).astype(
        dtype
    )
    distances = -similarity.astype(float)
    options = {"metric": "similarity", "theiler": 3, "backend": backend}
    plot = gpurec.recurrence_plot(similarity, rate=0.2, **options)
    assert plot.threshold == -reference.find_threshold(distances, 0.2, 3)
    np.testing.assert_array_equal(plot.to_numpy(), similarity >= plot.threshold)
    check_result(gpurec.rqa(similarity, rate=0.2, **options), plot.to_numpy(), 3)
    above = gpurec.recurrence_plot(similarity, threshold=plot.threshold + 2e-5, **options)
    np.testing.assert_array_equal(above.to_numpy(), similarity > plot.threshold)
    nearest = gpurec.recurrence_plot(similarity, neighbours=5, **options)
    np.testing.assert_array_equal(nearest.to_numpy(), reference.find_nearest(distances, 5, 3))


def test_matrix_is_not_copied():
    matrix = np.random.default_rng(0).random((2000, 2000), np.float32)
    backend = gpurec.Backend("cpu", memory_limit="4MB")
    gpurec.recurrence_plot(matrix[:99, :99], metric="distance", backend=backend)
    tracemalloc.start()
    plot = gpurec.recurrence_plot(matrix, metric="distance", backend=backend)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 2
    assert plot.rate == pytest.approx(0.05, abs=1e-6)


def test_invalid_matrix_error_names_cause():
    matrix = reference.compute_distances(generate_noise(9))
    for options, message in (({"dim": 2}, "finished matrix"), ({"y": matrix}, "leave y out")):
        with pytest.raises(gpurec.InputError, match=message):
            gpurec.recurrence_plot(matrix, metric="distance", **options)
    with pytest.raises(gpurec.InputError, match="must be a matrix"):
        gpurec.recurrence_plot(matrix[0], metric="distance")
    matrix[2, 5] = np.nan
    for missing in ("raise", "ignore"):
        with pytest.raises(gpurec.InputError, match=r"x\[2, 5\] is nan"):
            gpurec.recurrence_plot(matrix, metric="distance", missing=missing)


def test_joint_plot_is_conjunction_of_parts(backend):
    x, y, z = generate_noise(70), generate_noise(70, 2, seed=1), generate_noise(70, seed=2)
    z[4] = np.nan
    third = gpurec.recurrence_plot(z, rate=0.6, theiler=2, missing="ignore")
    joint = gpurec.joint_recurrence_plot(
        x, y, third, dim=[3, 1, None], delay=4, threshold=[2, 1.5, None], backend=backend
    )
    parts = (
        reference.compute_distances(x, dim=3, delay=4) <= 2,
        reference.compute_distances(y) <= 1.5,
    )
    expected = parts[0] & (parts[1] & third.to_numpy())[:62, :62]
    np.testing.assert_array_equal(joint.to_numpy(), expected)
    assert not (joint.bits >> np.uint64(62)).any()
    result = gpurec.rqa(joint, backend=backend)
    check_result(result, expected, 2, np.isfinite(reference.compute_distances(z[:62])))
    assert joint.rate == result.rr


def test_joint_plot_validates_arguments():
    with pytest.raises(gpurec.InputError, match="two or more"):
        gpurec.joint_recurrence_plot(generate_noise(9))
    with pytest.raises(gpurec.InputError, match="3 values for 2 parts"):
        gpurec.joint_recurrence_plot(generate_noise(9), generate_noise(9), dim=[1, 2, 3])
    with pytest.raises(gpurec.InputError, match="9 and 8 points"):
        gpurec.joint_recurrence_plot(generate_noise(9), generate_noise(8))
    plot = gpurec.recurrence_plot(generate_noise(9))
    with pytest.raises(gpurec.InputError, match="`rate=` has no effect"):
        gpurec.joint_recurrence_plot(plot, plot, rate=0.1)


def test_finished_plot_accepts_window_and_convention_but_no_threshold():
    x = generate_noise(80)
    plot = gpurec.recurrence_plot(x, threshold=0.4)
    for options in ({}, {"theiler": 0}, {"theiler": 7}, {"convention": "accrqa"}):
        check_same(gpurec.rqa(plot, **options), gpurec.rqa(x, threshold=0.4, **options))
    with pytest.raises(gpurec.InputError, match="finished plot, so rate has no effect"):
        gpurec.rqa(plot, rate=0.1)


def test_recurrence_density_matches_reference(backend, tiny_tiles):
    x, y = generate_noise(75), generate_noise(131, seed=1)
    density = gpurec.recurrence_density(x, y, size=11, threshold=0.5, backend=backend)
    np.testing.assert_allclose(
        density, reference.compute_block_density(reference.compute_distances(x, y) <= 0.5, 11)
    )


@pytest.mark.parametrize("density", [0.0005, 0.9995])
def test_lines_longer_than_any_buffer(backend, density):
    cells = np.random.default_rng(0).random((2, 17000)) < density
    for plot in (cells, cells.T[:2500]):
        result = gpurec.rqa(plot, metric="similarity", threshold=1, backend=backend)
        lines = result.diagonal_lines, result.vertical_lines, result.white_lines
        for actual, expected in zip(lines, reference.compute_histograms(plot, 0), strict=True):
            assert {k: v for k, v in enumerate(actual.tolist()) if v} == expected


def test_primitives_handle_large_row_offset(backend):
    engine, first = select_engine(backend), 2**30
    bits = engine.asarray(np.full((1, 3, 1), 2**64 - 1, np.uint64))
    assert engine.recurrence.count_row_lines(bits, first, 64, 5)[0, 0, 64] == 3
    assert (
        int(
            engine.recurrence.count_diagonal_lines(
                bits, first, range(-first, 9 - first)
            ).points.sum()
        )
        == 27
    )
    assert engine.recurrence.count_blocks(bits[0], first - 1, 64, first).tolist() == [[64], [128]]
