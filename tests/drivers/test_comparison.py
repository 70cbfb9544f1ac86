import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import gpurec
from gpurec.drivers.comparison import align_index, compare_series
from gpurec.fields.timeaxis import build_time_axis
from tests.drivers.records import make_slow_driver, simulate_ocean


def make_axis(start, count, freq, **options):
    return build_time_axis(xr.date_range(start, periods=count, freq=freq, **options).values)


def test_compare_lists_series_and_baselines():
    force = gpurec.driving_force(simulate_ocean())
    table = force.compare(
        pd.Series(make_slow_driver(120), pd.period_range("1990-01", periods=120, freq="M"))
    )
    assert list(table.index) == ["pattern", "texture", "band", "anisotropy", "spatial_mean", "eof"]
    assert table.r["pattern"] == pytest.approx(
        np.corrcoef(force.pattern, make_slow_driver(120))[0, 1]
    )
    assert ((table.low < table.r) & (table.r < table.high)).all()
    pd.testing.assert_frame_equal(table, force.compare(make_slow_driver(120)))


def test_delayed_series_has_positive_lag():
    index = np.random.default_rng(0).normal(size=100)
    row = compare_series({"late": np.roll(index, 3)}, index, 5).loc["late"]
    assert (row.lag, row.r_at_lag) == pytest.approx((3, 1))


def test_interval_has_nominal_coverage_on_red_noise():
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(301, 400)))
    rows = [compare_series({"a": a}, b, 0).loc["a"] for a, b in zip(noise[1:], noise, strict=False)]
    assert 0.91 <= np.mean([row.low < 0 < row.high for row in rows]) <= 0.99


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_months_match_regardless_of_day(calendar, freq):
    pytest.importorskip("cftime")
    index = pd.Series(
        np.arange(36.0), pd.date_range("1999-01", periods=36, freq="MS") + pd.Timedelta("14D")
    )
    actual = align_index(index, make_axis("2001-01", 14, freq, calendar=calendar))
    np.testing.assert_array_equal(actual, [*range(24, 36), np.nan, np.nan])


def test_finer_values_are_averaged_and_coarser_ones_repeated():
    days = pd.Series(np.arange(730.0), pd.date_range("2001-01-01", periods=730))
    assert align_index(days, make_axis("2001-01", 12, "MS"))[:2].tolist() == [15, 44.5]
    assert align_index(days, make_axis("2001-01-03", 12, "5D"))[:2].tolist() == [2, 7]
    assert align_index(days, make_axis("2001-01-03T18", 12, "D"))[:2].tolist() == [2, 3]
    months = pd.Series([1.0, 2.0], pd.period_range("2001-01", periods=2, freq="M"))
    assert align_index(months, make_axis("2001-01-30", 12, "D"))[:4].tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (np.arange(5), "5 values and no dates"),
        (
            pd.Series(1.0, pd.period_range("1900-01", periods=50, freq="M")),
            "at only 0 .* 2001-01-01",
        ),
        ("nino.txt", "open_index"),
        (np.zeros((24, 2)), "one series"),
    ],
)
def test_mismatched_index_raises_input_error(index, message):
    with pytest.raises(gpurec.InputError, match=message):
        align_index(index, make_axis("2001-01", 24, "MS"))


def make_monthly_index(start="1999-01", month_count=240):
    return pd.Series(
        np.arange(float(month_count)), pd.period_range(start, periods=month_count, freq="M")
    )


def test_index_is_averaged_over_time_bounds():
    index = make_monthly_index(month_count=400)
    index[:] = np.random.default_rng(0).normal(size=400)
    winters = np.array([index.iloc[10 + 12 * year :][:5].mean() for year in range(30)])
    starts = pd.date_range("1999-11", periods=30, freq="12MS")
    coords = {
        "time": starts + pd.DateOffset(months=2, days=14),
        "time_start": ("time", starts),
        "time_end": ("time", starts + pd.DateOffset(months=5)),
    }
    frames = winters[:, None, None] * np.linspace(1, 2, 12).reshape(3, 4)
    field = xr.DataArray(frames, coords, ("time", "y", "x"))
    row = gpurec.driving_force(field.drop_isel(time=0)[::-1], bandwidth=2).compare(index).loc["eof"]
    assert (row.r, row.lag) == pytest.approx((1, 0))


@pytest.mark.parametrize(
    ("start", "freq"),
    [("2000-01-01", "QS"), ("2000-03-31", "QE"), ("2000-02-15", pd.DateOffset(months=3))],
)
def test_index_is_averaged_over_quarters(start, freq):
    axis = build_time_axis(pd.date_range(start, periods=12, freq=freq).values)
    np.testing.assert_array_equal(align_index(make_monthly_index(), axis), 13 + 3 * np.arange(12))


def test_quarterly_index_covers_its_three_months():
    index = pd.Series(np.arange(8.0), pd.period_range("2000Q1", periods=8, freq="Q"))
    assert (
        align_index(index, make_axis("2000-01", 12, "MS")).tolist()
        == np.repeat(range(4), 3).tolist()
    )


def test_integer_years_match_dates():
    years = np.arange(2000, 2012)
    means = align_index(make_monthly_index(), build_time_axis(years))
    np.testing.assert_array_equal(means, 17.5 + 12 * np.arange(12))
    by_year = pd.Series(means, years)[::-1]
    np.testing.assert_array_equal(align_index(by_year, make_axis("2000-01", 12, "YS")), means)


def test_numbered_index_is_aligned_by_label():
    index = pd.Series(np.arange(20.0) ** 2).sample(frac=1, random_state=0)
    np.testing.assert_array_equal(
        align_index(index, build_time_axis(np.arange(3, 20))), np.arange(3, 20) ** 2
    )


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "minimum"), [("ersstv5_global_2010_2020", 0.8), ("sst_ndjfm_anom", 0.95)]
)
def test_eof_of_real_record_follows_nino34(data, name, minimum):
    force = gpurec.driving_force(gpurec.open_field(data / f"fields/{name}.nc"))
    row = force.compare(gpurec.open_index(data / "indices/nina34.anom.data")).loc["eof"]
    assert row.r >= minimum
    assert abs(row.lag) <= 1


@pytest.mark.parametrize(
    "encode",
    [
        lambda dates: dates.strftime("%Y-%m-%d"),
        lambda dates: dates.date,
        lambda dates: 100 * dates.year + dates.month,
        lambda dates: dates.year + (dates.month - 0.5) / 12,
        lambda dates: np.round(dates.year + (dates.month - 1) / 12, 2),
    ],
)
def test_encoded_dates_are_aligned_by_label(encode):
    index = pd.Series(np.arange(24.0), encode(pd.date_range("2000-07", periods=24, freq="MS")))
    actual = align_index(index[::-1], make_axis("2001-01", 24, "MS"))
    np.testing.assert_array_equal(actual, [*range(6, 24), *[np.nan] * 6])


def test_hourly_index_is_averaged_over_calendar_days():
    index = pd.Series(np.arange(480.0), pd.date_range("2001-01-01", periods=480, freq="h"))
    actual = align_index(index, make_axis("2001-01-01", 20, "D"))
    np.testing.assert_array_equal(actual, index.resample("D").mean())


def test_weekly_index_is_repeated_on_daily_record():
    index = pd.Series(np.arange(4.0), pd.date_range("2001-01-04", periods=4, freq="7D"))
    actual = align_index(index, make_axis("2001-01-01", 28, "D"))
    np.testing.assert_array_equal(actual, np.repeat(range(4), 7))
