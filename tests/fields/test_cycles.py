"""Every kind of cycle is removed by default, and nothing else is."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import gpurec
from gpurec.systems import driven_field
from tests.emulator.counting import count_operations
from tests.reference.anomalies import compute_anomalies


def generate_noise(step_count, pixel_shape=(3, 3), seed=0):
    return np.random.default_rng(seed).normal(size=(step_count, *pixel_shape))


def make_wave(step_count, period):
    return np.cos(2 * np.pi * np.arange(step_count) / period)[:, None, None]


def label_frames(frames, frequency, start="2001-01-01"):
    times = pd.date_range(start, periods=len(frames), freq=frequency)
    return xr.DataArray(frames, {"time": times}, ("time", "y", "x"))


def compute_error(anomalies, expected):
    """Return the RMS difference, apart from a constant offset in each pixel."""
    return float(np.sqrt((np.asarray(anomalies) - expected).var(axis=0).mean()))


@pytest.mark.parametrize(
    ("frequency", "period", "year_count"), [("MS", 12, 20), ("5D", 73.0485, 8), ("D", 365.2425, 4)]
)
@pytest.mark.parametrize("shape", ["peak", "semiannual"])
def test_narrow_and_semiannual_cycles_are_removed(frequency, period, year_count, shape):
    count = round(period * year_count)
    cycle = np.exp(8 * (make_wave(count, period) - 1))
    cycle = cycle if shape == "peak" else make_wave(count, period / 2)
    noise = generate_noise(count)
    anomalies = gpurec.anomalies(label_frames(20 * cycle + noise, frequency))
    assert anomalies.cycle_window < 0.25
    assert compute_error(anomalies, noise) < 0.35


@pytest.mark.parametrize(("count", "period"), [(120, 12), (400, 60.5)])
def test_narrow_window_matches_reference(backend, count, period):
    frames = 30 * np.exp(20 * (make_wave(count, period) - 1)) + generate_noise(count, (1, 2))
    actual = gpurec.anomalies(xr.DataArray(frames), period=period, backend=backend)
    assert actual.cycle_window < 0.25
    expected = compute_anomalies(frames, period, half_width=actual.cycle_window)
    np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_narrow_peak_of_a_few_pixels_is_removed():
    noise = generate_noise(240, (20, 20))
    frames = noise.copy()
    frames[:, 7:8, 11:13] += 30 * np.exp(8 * (make_wave(240, 12) - 1))
    anomalies = gpurec.anomalies(label_frames(frames, "MS"))
    assert compute_error(anomalies[:, 7, 11:13], noise[:, 7, 11:13]) < 0.35


@pytest.mark.parametrize("seed", range(10))
def test_smooth_cycle_with_red_noise_and_trend_keeps_default_window(seed):
    noise = lfilter([1], [1, -0.8], generate_noise(180, (8, 8), seed), axis=0)
    frames = 2 * make_wave(180, 12) + noise + 0.2 * np.arange(180)[:, None, None]
    assert gpurec.anomalies(label_frames(frames, "MS")).cycle_window == 0.25


@pytest.mark.parametrize(("frequency", "period"), [("h", 24), ("6h", 4), ("5h", 4.8)])
def test_daily_cycle_of_short_record_is_removed(frequency, period):
    noise = generate_noise(600)
    anomalies = gpurec.anomalies(label_frames(8 * make_wave(600, period) + noise, frequency))
    assert anomalies.period == pytest.approx(period)
    assert compute_error(anomalies, noise) < 0.3


def test_daily_cycle_that_changes_with_season_is_removed(backend):
    count = 2 * 1461 + 1
    year, noise = make_wave(count, 4 * 365.2425), generate_noise(count, (1, 1))
    frames = 10 * year + (5 + 3 * year) * make_wave(count, 4) + noise
    anomalies = gpurec.anomalies(label_frames(frames, "6h"), backend=backend)
    assert (anomalies.period, anomalies.daily_period) == pytest.approx((1460.97, 4))
    assert compute_error(anomalies, noise) < 0.25


@pytest.mark.parametrize(("frequency", "period", "count"), [("MS", 12, 22), ("D", 365.2425, 500)])
def test_record_under_two_years_loses_only_a_repeated_cycle(frequency, period, count):
    noise = generate_noise(count, (6, 6))
    anomalies = gpurec.anomalies(label_frames(5 * make_wave(count, period) + noise, frequency))
    assert 0.6 < anomalies.std() < 1.05
    driven = label_frames(5 * make_wave(count, 1.6 * period) + noise, frequency)
    assert "period" not in gpurec.anomalies(driven).attrs


def test_subdaily_record_under_two_years_loses_both_cycles():
    frames = 8 * make_wave(2000, 4) + 5 * make_wave(2000, 1461) + generate_noise(2000)
    assert gpurec.anomalies(label_frames(frames, "6h")).std() < 1.05


@pytest.mark.parametrize("year_count", [3, 5, 10, 30])
@pytest.mark.parametrize("offset", [30, -1e4])
def test_outlier_frame_does_not_bias_cycle(backend, year_count, offset):
    cycle = 5 * make_wave(12 * year_count, 12)
    frames = cycle + 0.1 * generate_noise(len(cycle), (2, 2))
    frames[17] += offset
    assert np.abs(gpurec.seasonal_cycle(frames, period=12, backend=backend) - cycle).max() < 0.4


@pytest.mark.parametrize(
    ("count", "period"), [(48, 12), (200, 24), (300, 7), (250, 17.3), (1200, 365)]
)
def test_cycle_of_undated_record_is_detected_and_removed(count, period):
    signal = generate_noise(count, (6, 6)) + make_wave(count, count / 1.7)
    anomalies = gpurec.anomalies(xr.DataArray(4 * make_wave(count, period) + signal))
    assert anomalies.period == anomalies.detected_period == pytest.approx(period, rel=0.002)
    assert anomalies.std() < 1.05 * signal.std()


def test_slow_cycle_of_undated_record_is_reported_and_remains():
    anomalies = gpurec.anomalies(xr.DataArray(4 * make_wave(900, 100) + generate_noise(900)))
    assert anomalies.detected_period == 100
    assert "period" not in anomalies.attrs


@pytest.mark.parametrize("seed", range(20))
def test_red_noise_and_slow_drivers_have_no_cycle(seed):
    red_noise = lfilter([1], [1, -0.9], generate_noise(40 + 20 * seed, seed=seed), axis=0)
    for frames in (red_noise, driven_field("variance", length=300, size=8, seed=seed)[0]):
        assert "period" not in gpurec.anomalies(xr.DataArray(frames)).attrs


@pytest.mark.parametrize(("frequency", "period"), [("MS", 12), ("D", 365.2425)])
@pytest.mark.parametrize("year_count", [3, 10])
def test_mostly_frozen_pixels_lose_their_summer(frequency, period, year_count):
    count = round(period * year_count)
    water = np.maximum(12 * make_wave(count, period) - 4 + 0.3 * generate_noise(count), -1.8)
    anomalies = gpurec.anomalies(label_frames(water, frequency))
    assert anomalies.tied_pixels == 9
    assert np.abs(anomalies.groupby("time.month").mean()).max() < 0.5
    assert anomalies.std() < 0.3


@pytest.mark.parametrize("frequency", ["MS", "D", "6h"])
@pytest.mark.parametrize("dry_fraction", [0.6, 0.9])
def test_dry_days_keep_one_value(frequency, dry_fraction):
    rng, shape = np.random.default_rng(0), (240 if frequency == "MS" else 3000, 4, 4)
    rain = np.where(rng.random(shape) < dry_fraction, 0, rng.gamma(1, 3, shape))
    assert not gpurec.anomalies(label_frames(rain, frequency)).values[rain == 0].any()


@pytest.mark.parametrize("frequency", ["MS", "D"])
@pytest.mark.parametrize("months", [(12, 1, 2), (10, 11, 12, 1, 2, 3), (7, 8)])
@pytest.mark.parametrize("drop", [True, False])
def test_seasonal_record_gets_no_invented_steps(frequency, months, drop):
    period, count = (12, 240) if frequency == "MS" else (365.2425, 2922)
    noise = generate_noise(count)
    field = label_frames(10 * make_wave(count, period) + noise, frequency)
    in_season = field.time.dt.month.isin(months)
    anomalies = gpurec.anomalies(field.where(in_season, drop=drop))
    np.testing.assert_array_equal(anomalies.time, field.time[in_season])
    assert "filled_values" not in anomalies.attrs
    assert anomalies.period == pytest.approx(period * len(months) / 12, rel=0.03)
    assert compute_error(anomalies, noise[in_season]) < 0.3


def test_absent_step_within_season_is_filled():
    field = label_frames(generate_noise(120), "MS")
    winters = field[field.time.dt.season == "DJF"]
    anomalies = gpurec.anomalies(winters.drop_isel(time=7))
    np.testing.assert_array_equal(anomalies.time, winters.time)
    assert anomalies.absent_steps == 1


@pytest.mark.parametrize("period", [None, 12])
def test_gpu_anomalies_need_one_upload_and_few_launches(emulated, period):
    frames = generate_noise(48, (16, 16))
    with count_operations() as counts:
        gpurec.anomalies(frames, period=period, backend=emulated)
    assert counts.launches <= 15
    assert counts.synchronisations <= 20
    assert counts.uploaded_bytes < 1.15 * frames.nbytes


@pytest.mark.parametrize(("count", "period"), [(300, 73), (150, 36), (500, 100), (30, 12)])
@pytest.mark.parametrize("pixel_shape", [(3, 3), (5,)])
def test_summary_names_cycle_that_remains(count, period, pixel_shape):
    frames = 6 * make_wave(count, period) + generate_noise(count, (1, np.prod(pixel_shape)))
    force = gpurec.driving_force(frames.reshape(count, *pixel_shape))
    assert force.preparation.period is None
    assert force.preparation.detected_period == pytest.approx(period, rel=0.015)
    assert f"repeats every {force.preparation.detected_period:.4g} steps" in repr(force)


@pytest.mark.parametrize(
    ("times", "period"),
    [
        (1990 + np.arange(300) / 73, 73),
        (pd.to_timedelta(15 * np.arange(300), "min"), 96),
        (pd.to_timedelta(5 * np.arange(300), "D"), 73.05),
    ],
)
def test_decimal_years_and_durations_imply_the_period(times, period):
    noise = generate_noise(300)
    field = xr.DataArray(6 * make_wave(300, period) + noise, {"time": times}, ("time", "y", "x"))
    anomalies = gpurec.anomalies(field)
    assert anomalies.period == period
    assert compute_error(anomalies, noise) < 0.35


def test_narrowest_window_needs_no_more_memory_than_widest():
    wave, peak_bytes = make_wave(3650, 365.2425), {}
    for cycle in (wave, 30 * np.exp(200 * (wave - 1))):
        field = xr.DataArray(cycle + generate_noise(3650))
        gpurec.anomalies(field, period=365.2425, backend="cpu")  # Imports are not measured.
        tracemalloc.start()
        window = gpurec.anomalies(field, period=365.2425, backend="cpu").cycle_window
        peak_bytes[window] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak_bytes[1 / 32] <= peak_bytes[1 / 4]
