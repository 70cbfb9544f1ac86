import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpurec
from tests.reference.anomalies import compute_anomalies


def simulate_pixels(count, period, seed=0):
    """Return pixels with a cycle, a trend, outliers, gaps, land, polar night, dry days and ice."""
    rng, time = np.random.default_rng(seed), np.arange(count)
    field = (
        20 + 3 * np.sin(2 * np.pi * time / period)[:, None, None] + rng.normal(size=(count, 2, 4))
    )
    field += 0.01 * time[:, None, None] + 30 * (rng.random(field.shape) < 0.02)
    field[1:-1][rng.random(field[1:-1].shape) < 0.15] = np.nan
    field[:, 0, 0] = np.nan
    field[: count // 2 + 1, 0, 1] = np.nan
    field[time % period < 0.35 * period, 0, 2] = np.nan
    field[rng.random(count) < 0.7, 0, 3] = 5
    field[(time % period < 0.6 * period) | (rng.random(count) < 0.05), 1, 3] = 2
    return field


def attach_times(values, times):
    return xr.DataArray(values, {"time": times}, ("time", "y", "x")[: np.ndim(values)])


@pytest.mark.parametrize(("count", "period"), [(61, 12), (33, 4), (50, 7.5), (230, 73.05)])
@pytest.mark.parametrize("options", [{}, {"log10": True, "detrend": True}])
def test_anomalies_match_reference(backend, count, period, options):
    field = simulate_pixels(count, period)
    actual = gpurec.anomalies(field, period=period, backend=backend, **options)
    np.testing.assert_allclose(actual, compute_anomalies(field, period, **options), atol=1e-7)


@pytest.mark.usefixtures("tiny_tiles")
def test_tiled_anomalies_without_cycle_match_reference(backend):
    field = simulate_pixels(40, 12)
    np.testing.assert_allclose(
        gpurec.anomalies(field, period=None, backend=backend), compute_anomalies(field)
    )


def test_anomalies_and_seasonal_cycle_sum_to_input(backend):
    field = simulate_pixels(60, 12)
    parts = [
        f(field, period=12, backend=backend) for f in (gpurec.anomalies, gpurec.seasonal_cycle)
    ]
    observed = np.isfinite(field) & np.isfinite(parts[0])
    np.testing.assert_allclose(sum(parts)[observed], field[observed], atol=1e-9)


def test_outliers_do_not_bias_cycle():
    rng, cycle = np.random.default_rng(0), np.sin(2 * np.pi * np.arange(600) / 12)
    series = cycle + 0.05 * rng.normal(size=600) + 50 * (rng.random(600) < 0.03)
    assert np.abs(gpurec.seasonal_cycle(series, period=12) - cycle).max() < 0.03


@pytest.mark.parametrize(
    ("times", "period"),
    [
        (pd.date_range("2000-01", periods=24, freq="MS"), 12),
        (pd.date_range("2000-01", periods=23, freq="MS"), 12),
        (pd.date_range("2000-01", periods=20, freq="MS"), None),
        (pd.date_range("2000-01", periods=40, freq="ME"), 12),
        (pd.date_range("2000-01", periods=40, freq="QS"), 4),
        (pd.date_range("2000-01", periods=40, freq="YS"), None),
        (pd.date_range("1700-01", periods=500, freq="YS", unit="ns"), None),
        (pd.date_range("2000-01", periods=200, freq="5D"), 73.0485),
        (pd.date_range("2000-01", periods=730, freq="D"), 365.2425),
        (
            [
                pd.Timestamp(y, 1, 1) + pd.Timedelta(days=d)
                for y in range(2003, 2007)
                for d in range(0, 365, 8)
            ],
            46,
        ),
        (
            [
                pd.Timestamp(y, m, d)
                for y in range(2003, 2007)
                for m in range(1, 13)
                for d in (1, 11, 21)
            ],
            36,
        ),
        (np.arange(100) * 6, None),
    ],
)
def test_auto_period_is_one_year(times, period):
    actual = gpurec.anomalies(attach_times(np.random.default_rng(0).normal(size=len(times)), times))
    assert actual.attrs.get("period") == pytest.approx(period)
    assert len(actual) == len(times)


@pytest.mark.parametrize(
    ("calendar", "freq", "period"), [("360_day", "MS", 12), ("noleap", "D", 365)]
)
def test_auto_period_follows_calendar(calendar, freq, period):
    pytest.importorskip("cftime")
    times = xr.date_range("0001-01", periods=800, freq=freq, calendar=calendar)
    assert gpurec.anomalies(attach_times(np.arange(800) % 7, times)).period == period


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("freq", ["MS", "D"])
def test_absent_step_equals_empty_frame(calendar, freq):
    pytest.importorskip("cftime")
    field = attach_times(
        simulate_pixels(60, 12), xr.date_range("2000-01", periods=60, freq=freq, calendar=calendar)
    )
    actual = gpurec.anomalies(field.drop_isel(time=[13, 14, 40]).isel(time=slice(None, None, -1)))
    field[[13, 14, 40]] = np.nan
    xr.testing.assert_allclose(actual, gpurec.anomalies(field))
    assert (actual.absent_steps, actual.empty_frames) == (3, 3)


def test_leading_and_trailing_empty_frames_are_dropped():
    actual = gpurec.anomalies(attach_times([np.nan, 1, 2, 4, np.nan, np.nan], np.arange(6)))
    assert actual.time.values.tolist() == [1, 2, 3]
    assert actual.dropped_frames == 3


def test_log10_masks_and_counts_nonpositive_values():
    actual = gpurec.anomalies(attach_times([1, 0, 100, -3, 10**4], np.arange(5)), log10=True)
    assert actual.values.tolist() == [-2, -1, 0, 1, 2]
    assert actual.nonpositive_values == 2
    with pytest.raises(gpurec.InputError, match="3 of 5 are zero or negative"):
        gpurec.anomalies([1, 0, 0, -1, 1], log10=True)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2000-01-01", "2000-01-02", "2000-01-02", "2000-01-03"], "repeated: 2000-01-02"),
        (["2000-01-01", "2000-01-06", "2000-01-11", "2000-01-18"], "2000-01-11 to 2000-01-18"),
        (["2000-01-01", "2000-01-02", "2000-01-03", "2001-01-01"], "only 4 of 367"),
    ],
)
def test_error_names_invalid_timestamps(times, message):
    with pytest.raises(gpurec.InputError, match=message):
        gpurec.anomalies(attach_times(np.arange(4), pd.to_datetime(times)))


def test_wrong_calendar_raises_input_error():
    cftime = pytest.importorskip("cftime")
    days = (pd.date_range("1950-01", periods=200, freq="MS") - pd.Timestamp("1950-01")).days
    times = cftime.num2date(days, "days since 1950-01-01", "360_day")
    with pytest.raises(gpurec.InputError, match="`calendar=`"):
        gpurec.anomalies(attach_times(np.arange(200), times))


def test_dated_dataframe_loses_annual_cycle():
    index = pd.period_range("2000-01", periods=48, freq="M")
    table = pd.DataFrame(simulate_pixels(48, 12)[:, 1], index)
    np.testing.assert_allclose(gpurec.anomalies(table), compute_anomalies(table, 12), atol=1e-7)


@pytest.mark.parametrize("period", [1, 31, "year", -3])
def test_invalid_period_raises_input_error(period):
    with pytest.raises(gpurec.InputError, match="period"):
        gpurec.anomalies(np.arange(40), period=period)
