"""Time indexes, and the alignment of second series and joint parts by label."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpurec
from gpurec.core.labels import find_time_dimension
from tests.recurrence.checks import check_same, generate_noise

VALUES = generate_noise(90, 2).cumsum(axis=0)
DAYS = pd.date_range("2021-03-01", periods=90)
FRAME = pd.DataFrame(VALUES, DAYS, ["u", "v"])
INDEXES = {
    "dates": DAYS,
    "date strings": DAYS.strftime("%Y-%m-%d"),
    "date objects": pd.Index(DAYS.date),
    "periods": pd.period_range("2001-01", periods=90, freq="M"),
    "local days": pd.date_range("2021-03-01", periods=90, tz="Europe/Berlin"),
    "local hours": pd.date_range("2021-03-27", periods=90, freq="h", tz="Europe/Berlin"),
    "durations": pd.timedelta_range(0, periods=90, freq="s"),
    "seconds": pd.Index(np.arange(90) / 50),
    "years": pd.Index(np.arange(1900, 1990), name="year"),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_rows_are_sorted_and_holes_are_gaps(kind):
    frame = FRAME.set_axis(INDEXES[kind])
    check_same(gpurec.rqa(frame.sample(frac=1, random_state=0), dim=2), gpurec.rqa(VALUES, dim=2))
    with_holes, with_nan = frame.drop(frame.index[[30, 31, 60]]), VALUES.copy()
    with_nan[[30, 31, 60]] = np.nan
    with pytest.raises(gpurec.InputError, match=r"87 of 90 time steps.*missing='ignore'"):
        gpurec.rqa(with_holes)
    check_same(*(gpurec.rqa(x, dim=2, missing="ignore") for x in (with_holes, with_nan)))
    np.testing.assert_array_equal(gpurec.embed(with_holes), with_nan)


@pytest.mark.parametrize(
    "function",
    [
        gpurec.rqa,
        gpurec.embed,
        gpurec.recurrence_plot,
        gpurec.distance_matrix,
        gpurec.estimate_delay,
        gpurec.estimate_dimension,
        gpurec.meta_plot,
        lambda x: gpurec.rqa_batch({"x": x}),
        lambda x: gpurec.rqa_batch(x.to_frame()),
        lambda x: gpurec.network_windows(x, window=30),
        lambda x: gpurec.joint_recurrence_plot(x, x),
    ],
)
def test_uneven_index_raises_with_remedy(function):
    beats = pd.Series(VALUES[:, 0], np.random.default_rng(0).uniform(0.6, 1.2, 90).cumsum())
    with pytest.raises(gpurec.InputError, match=r"uneven.*resample.*to_numpy\(\)"):
        function(beats)


def test_business_days_and_row_numbers_are_steps():
    x = pd.Series(VALUES[:, 0])
    for index in (pd.bdate_range("2021", periods=90), x.index[::-1], np.arange(90) % 45):
        check_same(gpurec.rqa(x.set_axis(index)), gpurec.rqa(VALUES[:, 0]))
    for edited in (x.sort_values(), x[x != x[40]], x.sample(frac=0.8, random_state=0)):
        check_same(gpurec.rqa(edited), gpurec.rqa(edited.to_numpy()))
    with pytest.raises(gpurec.InputError, match=r"sort_index.*reset_index"):
        gpurec.rqa(x.set_axis(np.arange(1900, 1990)).sample(frac=1, random_state=0))


@pytest.mark.parametrize(
    ("dims", "coords"),
    [
        (("station", "when"), {"when": DAYS}),
        (("station", "obs"), {"stamp": ("obs", DAYS)}),
        (("station", "Time"), {}),
        (("step", "time"), {"step": pd.to_timedelta([0, 1], "h")}),
        (("station", "k"), {"k": ("k", np.arange(90), {"axis": "T"})}),
    ],
)
def test_time_dimension_is_detected_on_any_axis(dims, coords):
    data = xr.DataArray(VALUES.T, coords, dims)
    assert find_time_dimension(data) == dims[1]
    np.testing.assert_array_equal(gpurec.embed(data), VALUES)


def test_dated_series_returns_labelled_results():
    x = FRAME["u"]
    network = gpurec.recurrence_network(gpurec.recurrence_plot(x))
    for result in (gpurec.embed(x), gpurec.distance_matrix(x), network.degree()):
        np.testing.assert_array_equal(result["time"], DAYS)


def test_cross_channels_are_aligned_by_name():
    expected = gpurec.rqa(VALUES, VALUES, threshold=1)
    data = xr.DataArray(FRAME, dims=("time", "channel"))
    for x, y in ((FRAME, FRAME[["v", "u"]]), (data, data.T[::-1]), (FRAME, data[:, ::-1])):
        check_same(gpurec.rqa(x, y, threshold=1), expected)
    check_same(gpurec.rqa(FRAME, FRAME.add_suffix("2"), threshold=1), expected)
    with pytest.raises(gpurec.InputError, match="labels of y"):
        gpurec.rqa(FRAME, FRAME.set_axis(["v", "w"], axis=1))


def test_cross_lags_and_windows_follow_timestamps():
    x = FRAME["u"]
    plot = gpurec.recurrence_plot(x, x.shift(3)[10:], threshold=0)
    lags, rate = plot.lag_profile()
    assert lags[rate > 0].tolist() == [3]
    y, options = FRAME["v"][10:], {"window": 20, "threshold": 3}
    expected = gpurec.rqa_windows(x[10:], y, **options)
    pd.testing.assert_frame_equal(gpurec.rqa_windows(x, y, **options), expected)
    plot = gpurec.recurrence_plot(x, y, threshold=3)
    pd.testing.assert_frame_equal(gpurec.rqa_windows(plot, window=20), expected)
    with pytest.raises(gpurec.InputError, match="start at different times"):
        gpurec.rqa(x, y, theiler=2)
    with pytest.raises(gpurec.InputError, match="different time steps, 1 and 2 days"):
        gpurec.rqa(x, y[::2])


def test_joint_parts_are_cropped_to_common_period(backend):
    x, y = FRAME["u"][:-7], FRAME["v"][11:]
    options = {"dim": 2, "threshold": 3, "backend": backend}
    expected = gpurec.joint_recurrence_plot(*VALUES[11:-7].T, **options)
    plots = [gpurec.recurrence_plot(part, **options) for part in (x, y)]
    for joint in (
        gpurec.joint_recurrence_plot(x, y[::-1], **options),
        gpurec.joint_recurrence_plot(plots[0], y, **options),
        gpurec.joint_recurrence_plot(*plots),
    ):
        np.testing.assert_array_equal(joint.bits, expected.bits)
        np.testing.assert_array_equal(joint.times[0], DAYS[11:-8])
        assert joint.rate == expected.rate
    with pytest.raises(gpurec.InputError, match="no time in common"):
        gpurec.joint_recurrence_plot(x[:40], y[40:])


def test_labelled_matrix_is_sorted_and_holes_are_gaps():
    x = FRAME["u"].copy()
    rows, columns = (np.random.default_rng(k).permutation(np.delete(range(90), 9)) for k in (0, 1))
    matrix = gpurec.distance_matrix(x)[rows, columns]
    x.iloc[9] = np.nan
    expected = gpurec.rqa(x, missing="ignore")
    for labelled in (matrix, matrix.to_pandas()):
        check_same(gpurec.rqa(labelled, metric="distance", missing="ignore"), expected)


def test_time_zones_are_aligned_by_instant():
    x = FRAME["u"].set_axis(pd.date_range("2021", periods=90, freq="h", tz="UTC"))
    joint = gpurec.joint_recurrence_plot(x, x.tz_convert("Asia/Tokyo"))
    np.testing.assert_array_equal(joint.bits, gpurec.recurrence_plot(x).bits)


@pytest.mark.parametrize("frequency", ["MS", "ME", "QE", "YE"])
def test_absent_months_get_their_calendar_dates(frequency):
    x = FRAME["u"].set_axis(pd.date_range("2001", periods=90, freq=frequency))
    np.testing.assert_array_equal(gpurec.embed(x.drop(x.index[[1, 14, 15]]))["time"], x.index)
