"""Results do not depend on the unit, the dtype or the rounding of a series."""

import numpy as np
import pytest

import gpurec
from tests.recurrence.checks import check_rows, check_same, generate_noise
from tests.reference import recurrence as reference

COUNTS = np.round(12 * np.sin(np.arange(130) / 7) + 3 * generate_noise(130)).astype(int)
ENCODINGS = {
    "milliseconds as seconds": (0.004, lambda counts: (800 + 4 * counts) / 1000),
    "kelvin": (0.1, lambda counts: counts / 10 + 273.15),
    "celsius from kelvin": (0.1, lambda counts: counts / 10 + 273.15 - 273.15),
    "float32": (0.1, lambda counts: (counts / 10).astype(np.float32)),
    "float32 hectopascal": (0.1, lambda counts: (counts / 10 + 1013.25).astype(np.float32)),
    "upcast float32": (0.1, lambda counts: (counts / 10).astype(np.float32).astype(float)),
    "gain": (1e-9 / 3, lambda counts: counts * 1e-9 / 3),
}
CHANNELS = gpurec.systems.lorenz(200)[:, ::2]
STANDARDISED = (CHANNELS - CHANNELS.mean(axis=0)) / CHANNELS.std(axis=0)


@pytest.mark.filterwarnings("ignore:many distances")
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "maximum"])
def test_plot_of_quantised_series_equals_plot_of_integers(backend, encoding, metric):
    unit, encode = ENCODINGS[encoding]
    distances = reference.compute_distances(COUNTS, dim=2, metric=metric)
    options = {"dim": 2, "metric": metric, "backend": backend}
    for criterion, expected in (
        ({"threshold": 5 * unit}, distances <= 5),
        ({"rate": 0.2}, distances <= reference.find_threshold(distances, 0.2, 1)),
        ({"neighbours": 6}, reference.find_nearest(distances, 6, 1)),
    ):
        plot = gpurec.recurrence_plot(encode(COUNTS), **criterion, **options)
        np.testing.assert_array_equal(plot.to_numpy(), expected)
    strict = gpurec.rqa(encode(COUNTS), threshold=5 * unit, convention="pyrqa", **options)
    assert strict.rr == (distances < 5).mean()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tables_and_matrices_allow_for_rounding(dtype):
    x, expected = (COUNTS / 10).astype(dtype), gpurec.rqa(COUNTS, threshold=3).rr
    assert gpurec.rqa_batch([x, x[:50]], threshold=0.3)["rr"][0] == expected
    assert set(gpurec.rqa_batch(np.tile(x, (300, 1)), threshold=0.3)["rr"]) == {expected}
    assert gpurec.rqa_windows(x, window=130, threshold=0.3)["rr"][0] == expected
    assert gpurec.rqa_thresholds(x, threshold=[0.3, 1])["rr"][0] == expected
    assert gpurec.network_windows(x, window=130, threshold=0.3)["density"][0] == pytest.approx(
        expected
    )
    matrix = gpurec.distance_matrix(COUNTS / 10).astype(dtype)
    assert gpurec.rqa(matrix, metric="distance", threshold=0.3).rr == expected


def test_repetitions_of_sine_are_tied():
    x = np.sin(2 * np.pi * np.arange(400) / 20)
    with pytest.warns(UserWarning, match="equal the threshold"):
        assert gpurec.rqa(x, dim=2, delay=5, rate=0.03).det == 1


@pytest.mark.parametrize("offset", [1e4, 1e6])
def test_tolerance_does_not_merge_distinct_float32_values(offset):
    x = (offset + generate_noise(300)).astype(np.float32)
    expected = (reference.compute_distances(x) <= 0.3).mean()
    assert gpurec.rqa(x, threshold=0.3, theiler=0).rr == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("decade_count", [15, 30, 100])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tolerance_does_not_merge_values_of_exponential_decay(decade_count, dtype):
    x = np.logspace(0, -min(decade_count, np.finfo(dtype).maxexp // 4), 400).astype(dtype)
    assert gpurec.rqa(x).rr == pytest.approx(0.05, rel=0.01)


@pytest.mark.parametrize("outlier", [-9999, 1e30, np.finfo(float).max])
def test_outlier_affects_only_its_own_state(backend, outlier):
    x = generate_noise(80)
    x[9] = np.nan
    for criterion in ({"threshold": 0.2}, {"threshold_std": 0.2}):
        expected = gpurec.recurrence_plot(x, missing="ignore", **criterion).to_numpy()
        expected[9, 9] = True
        actual = gpurec.recurrence_plot(np.nan_to_num(x, nan=outlier), backend=backend, **criterion)
        np.testing.assert_array_equal(actual.to_numpy(), expected)


def test_threshold_std_of_nanoseconds_is_independent_of_offset(backend):
    actual = gpurec.rqa(COUNTS + 1_700_000_000 * 10**9, threshold_std=0.3, backend=backend)
    assert actual.threshold == pytest.approx(0.3 * COUNTS.std())
    assert actual.rr == gpurec.rqa(COUNTS, threshold_std=0.3).rr


@pytest.mark.parametrize("criterion", [{}, {"threshold_std": 0.4}, {"neighbours": 5}])
def test_channels_in_different_units_are_standardised(backend, criterion):
    mixed, expected = CHANNELS * [1, 1000] + [0, 5e4], gpurec.rqa(STANDARDISED, **criterion)
    with pytest.warns(UserWarning, match="different units"):
        actual = gpurec.rqa(mixed, backend=backend, **criterion)
    assert actual.to_dict() == pytest.approx(expected.to_dict(), nan_ok=True)
    with pytest.warns(UserWarning, match="different units"):
        table = gpurec.rqa_batch(np.stack([mixed, CHANNELS]), backend=backend, **criterion)
    check_rows(table, [actual, gpurec.rqa(CHANNELS, **criterion)])


@pytest.mark.parametrize(("factor", "criterion"), [(1000, {"threshold": 900}), (5, {"rate": 0.1})])
def test_dominant_channel_is_reported_if_values_stay_raw(factor, criterion):
    mixed = CHANNELS * [1, factor]
    with pytest.warns(UserWarning, match=r"dominates.*normalise='zscore'.*normalise='none'"):
        actual = gpurec.rqa(mixed, **criterion)
    check_same(actual, gpurec.rqa(mixed, normalise="none", **criterion))


def test_distance_matrix_rescales_channels_only_on_request():
    mixed = CHANNELS * [1, 1000]
    unit_range = (CHANNELS - CHANNELS.min(axis=0)) / np.ptp(CHANNELS, axis=0)
    for normalise, x in (
        (None, mixed),
        ("none", mixed),
        ("zscore", STANDARDISED),
        ("unit", unit_range),
    ):
        actual = gpurec.distance_matrix(mixed, normalise=normalise)
        np.testing.assert_allclose(actual, reference.compute_distances(x), atol=1e-12)


def test_constant_channel_or_outlier_is_no_change_of_unit():
    x = np.column_stack([CHANNELS, np.full(len(CHANNELS), 0.1)])
    x[5, 0] = 1e9
    check_same(gpurec.rqa(x), gpurec.rqa(x, normalise="none"))


@pytest.mark.parametrize("resolution", [4, 1000 / 128])
def test_default_rate_accepts_quantised_heartbeat_intervals(resolution):
    ticks = np.round((800 + 18 * generate_noise(400)) / resolution)
    distances = reference.compute_distances(ticks)
    with pytest.warns(UserWarning, match="equal the threshold"):
        plot = gpurec.recurrence_plot(ticks * resolution / 1000)
    expected = distances <= reference.find_threshold(distances, 0.05, 1)
    np.testing.assert_array_equal(plot.to_numpy(), expected)
