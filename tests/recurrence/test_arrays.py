"""Input layouts, dtypes, extreme values and invalid options."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpurec
from gpurec.backend import select_engine
from gpurec.core.arrays import is_device, to_host
from tests.recurrence.checks import check_result, check_same, generate_noise
from tests.reference import recurrence as reference

X = generate_noise(70, 2)


def make_read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


LAYOUTS = {
    "list": lambda x: x.tolist(),
    "DataFrame": pd.DataFrame,
    "Fortran order": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=0)[::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "read-only": make_read_only,
    "big-endian": lambda x: x.astype(">f8"),
    "time last": lambda x: xr.DataArray(x.T, dims=("station", "time")),
    "nothing masked": np.ma.array,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rqa_is_independent_of_layout_and_preserves_input(layout):
    x = LAYOUTS[layout](X.copy())
    original = np.array(x)
    check_same(gpurec.rqa(x, dim=2), gpurec.rqa(X, dim=2))
    np.testing.assert_array_equal(gpurec.embed(x, dim=2, delay=3), reference.embed_series(X, 2, 3))
    np.testing.assert_array_equal(np.array(x), original)


def test_rqa_reads_booleans_as_zero_and_one():
    check_same(gpurec.rqa(X > 0, threshold=1), gpurec.rqa((X > 0) + 0.0, threshold=1))


def test_masked_value_is_missing():
    masked = np.ma.masked_equal([1, -999, 1, -999, 2], -999)
    with pytest.raises(gpurec.InputError, match=r"x\[1\] is nan \(missing or masked\)"):
        gpurec.rqa(masked)
    plot = gpurec.recurrence_plot(masked, threshold=0.5, missing="ignore")
    assert not plot.to_numpy()[[1, 3]].any()
    assert plot.rate == 2 / 6


def test_distances_avoid_integer_overflow_and_promote_dtypes(backend):
    def compute_distance(x, y=None):
        return gpurec.distance_matrix(x, y, backend=backend)[0, -1]

    assert compute_distance(np.array([0, 255], np.uint8)) == 255
    assert compute_distance(np.array([-(2**63), 2**63 - 1])) == 2.0**64
    assert compute_distance(np.array([2**62, 2**62 + 1])) == 1
    assert compute_distance(np.float32([0.1]), np.float64([0.1])) == float(np.float32(0.1)) - 0.1


def test_plot_is_exact_at_large_offset(backend):
    plot = gpurec.recurrence_plot(1e8 + np.arange(4), threshold=0.5, backend=backend)
    np.testing.assert_array_equal(plot.to_numpy(), np.eye(4))


@pytest.mark.parametrize("factor", [1024, 2.0**900, 2.0**-900])
def test_plot_at_rate_is_scale_invariant(factor):
    plain, scaled = (gpurec.recurrence_plot(x, rate=0.05) for x in (X, factor * X))
    np.testing.assert_array_equal(plain.bits, scaled.bits)
    assert scaled.threshold == factor * plain.threshold


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "maximum"])
def test_cells_near_threshold_are_decided_in_float64(backend, metric):
    x = 1 + 1e-7 * generate_noise(66, 2) * (np.arange(66) % 2)[:, None] - np.arange(66)[:, None] % 3
    x[5] = 1e30  # an unmarked fill value
    d = reference.compute_distances(x, metric=metric)
    for threshold in (d[0, 1], d[0, 1] * (1 - 1e-10)):
        plot = gpurec.recurrence_plot(x, metric=metric, threshold=threshold, backend=backend)
        np.testing.assert_array_equal(plot.to_numpy(), d <= threshold)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_value_raises_or_is_ignored(backend, value):
    x = X[:40].copy()
    x[[17, 30], 1] = value
    with pytest.raises(gpurec.InputError, match=rf"y\[17, 1\] is {value}.*missing='ignore'"):
        gpurec.rqa(X, x, backend=backend)
    result = gpurec.rqa(x, dim=2, threshold=np.inf, missing="ignore", backend=backend)
    assert result.rr == 1
    present = np.isfinite(reference.compute_distances(x, dim=2))
    check_result(result, present, 1, present)


def test_wide_array_raises_unless_time_axis_is_labelled():
    x = generate_noise(2, 561)
    with pytest.raises(gpurec.InputError, match=r"time is axis 0; pass x\.T"):
        gpurec.recurrence_plot(x, threshold=1)
    assert gpurec.recurrence_plot(pd.DataFrame(x), threshold=1).shape == (2, 2)


def test_short_series_error_names_required_length():
    for function in (gpurec.embed, gpurec.rqa, gpurec.recurrence_plot, gpurec.distance_matrix):
        with pytest.raises(gpurec.InputError, match=r"has 5 points.*at least 7"):
            function(np.arange(5), dim=3, delay=3)
    for delay in (0, 99):
        assert gpurec.embed(np.arange(5), dim=1, delay=delay).shape == (5, 1)
        assert gpurec.rqa(np.arange(5), dim=1, delay=delay, threshold=1).rr == 0.4


def test_empty_and_full_plots(backend):
    assert gpurec.rqa(np.zeros(5), np.ones(5), threshold=0.5, backend=backend).rr == 0
    for theiler in (0, 1, 2, 4):
        assert gpurec.rqa(np.ones(5), threshold=0.5, theiler=theiler, backend=backend).rr == 1


def test_padding_bits_are_zero_in_reused_memory(backend):
    x, y = generate_noise(33), generate_noise(65, seed=1)
    expected = np.pad(reference.compute_distances(x, y) <= 0.5, ((0, 0), (0, 63)))
    for _ in range(2):
        select_engine(backend).xp.full((33, 2), 2**64 - 1, np.uint64)
        bits = gpurec.recurrence_plot(x, y, threshold=0.5, backend=backend).bits
        np.testing.assert_array_equal(bits, np.packbits(expected, 1, "little").view(np.uint64))


def test_ratios_are_nan_without_recurrences():
    result = gpurec.rqa(np.arange(10), threshold=0.5)
    assert (result.rr, result.l_max) == (0, 0)
    assert np.isnan([result.det, result.l_mean, result.div, result.entr, result.rt_mean]).all()


@pytest.mark.parametrize(("x", "achieved"), [(np.ones(40), 1), (np.arange(40) % 2, 19 / 39)])
def test_unattainable_rate_raises_with_achieved_rate(backend, x, achieved):
    message = f"the rate is {achieved:.4g} and not 0.05.*`threshold=`"
    for function in (gpurec.recurrence_plot, gpurec.rqa, gpurec.recurrence_density):
        with pytest.raises(gpurec.InputError, match=message):
            function(x, backend=backend)
    assert gpurec.rqa(x, threshold=0, backend=backend).rr == achieved


def test_rate_raised_by_ties_is_reported(backend):
    with pytest.warns(UserWarning, match="the rate is 0.4872 and not 0.3") as caught:
        plot = gpurec.recurrence_plot(np.arange(40) % 2, rate=0.3, backend=backend)
    assert caught[0].filename == __file__
    assert (plot.threshold, plot.rate) == (0, 19 / 39)


def test_histograms_are_independent_of_minimum_lengths():
    short, long = (gpurec.rqa([0, 1, 2, 3] * 10, threshold=0.1, l_min=k, v_min=k) for k in (2, 9))
    assert short.white_lines.tolist() == [0, 0, 0, 40 * 9]
    for name in ("diagonal_lines", "vertical_lines", "white_lines", "l_max", "v_max"):
        np.testing.assert_array_equal(getattr(short, name), getattr(long, name))
    assert long.det < short.det == 1


def test_lag_profile_of_delayed_y_peaks_at_positive_lag(backend):
    x = generate_noise(60)
    lags, rate = gpurec.recurrence_plot(x[3:], x[:-3], threshold=0).lag_profile(backend=backend)
    assert lags[rate > 0].tolist() == [3]
    assert rate.max() == 1


def test_oversized_plot_error_names_size_and_alternative():
    x, backend = generate_noise(10**6), gpurec.Backend("cpu", memory_limit="16GB")
    with pytest.raises(gpurec.TooLargeError, match=r"125 GB.*rqa\(\) and recurrence_density\(\)"):
        gpurec.recurrence_plot(x, backend=backend)
    with pytest.raises(gpurec.TooLargeError, match=r"8 TB.*rqa\(\)"):
        gpurec.distance_matrix(x, backend=backend)


def test_device_input_returns_device_results(gpu):
    x = select_engine(gpu).asarray(X)
    plot = gpurec.recurrence_plot(x, dim=2)
    results = (
        plot.bits,
        plot.lag_profile().rate,
        plot.block_density(9),
        gpurec.rqa(plot).diagonal_lines,
        gpurec.embed(x, dim=2),
        gpurec.recurrence_density(x, size=9),
        gpurec.joint_recurrence_plot(x, plot).bits,
        gpurec.recurrence_plot(gpurec.distance_matrix(x, dim=2), metric="distance").bits,
    )
    assert all(map(is_device, results))
    for bits in (results[0], results[-1], gpurec.recurrence_plot(x, dim=2, backend="cpu").bits):
        np.testing.assert_array_equal(to_host(bits), gpurec.recurrence_plot(X, dim=2).bits)


def test_labelled_input_returns_labelled_results():
    times = pd.date_range("2000-01-01", periods=70)
    x = xr.DataArray(X[:, 0], {"time": times})
    assert (gpurec.embed(x, dim=3, delay=2).time.values == times[:66]).all()
    matrix = gpurec.distance_matrix(x, x[5:])
    assert matrix.sel(time=times[7], time_2=times[7]) == 0
    assert (gpurec.recurrence_plot(x.to_series(), dim=2).times[1] == times[:69]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1, "rate": 0.1}, "`threshold=` and `rate=` each set"),
        ({"rate": 5}, r"at most 1 \(5 % is 0.05\)"),
        ({"rate": 0}, "above 0"),
        ({"threshold": -1}, "cannot be negative"),
        ({"threshold": np.nan}, "one number"),
        ({"threshold": [1, 2]}, "rqa_thresholds"),
        ({"neighbours": 1.5}, "`neighbours=` must be an integer"),
        ({"dim": 0}, "`dim=` must be an integer"),
        ({"dim": 2, "delay": 1.0}, "`delay=` must be an integer"),
        ({"theiler": -1}, "`theiler=` must be an integer"),
        ({"l_min": 0}, "`l_min=` must be an integer"),
        ({"metric": "cosine"}, "'manhattan'"),
        ({"missing": "drop"}, "'ignore'"),
        ({"convention": "matlab"}, "pyunicorn"),
        ({"y": np.zeros(9)}, "x has 2 channels and y has 1"),
        ({"y": []}, "y must have shape"),
        ({"y": np.zeros((9, 3, 3))}, "mapogram_similarity"),
        ({"y": ["a", "b"]}, "real numbers"),
    ],
)
def test_invalid_option_error_names_option(options, message):
    with pytest.raises(gpurec.InputError, match=message):
        gpurec.rqa(X, **options)
