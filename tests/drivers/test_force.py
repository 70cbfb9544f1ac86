import dataclasses

import numpy as np
import pytest
import xarray as xr

import gpurec
from gpurec.systems import driven_field, driverless_field, lorenz
from gpurec.systems.fields import DRIVERS
from tests.drivers.records import compute_score, label_monthly, make_slow_driver, simulate_ocean
from tests.reference import drivers as reference
from tests.reference import fields
from tests.reference.anomalies import compute_anomalies


def test_driving_force_matches_reference(backend):
    field = simulate_ocean(37, 4, 5)
    force = gpurec.driving_force(field, bandwidth=4, dtype=np.float64, backend=backend)
    anomalies = compute_anomalies(field.values, 12)
    similarity = fields.compute_similarity(anomalies, 2)
    adjusted = reference.remove_harmonics(similarity, 12)
    components, texture, band = reference.compute_series(adjusted, 4)
    np.testing.assert_allclose(force.similarity, similarity, atol=1e-12)
    np.testing.assert_allclose(np.abs(force.components), np.abs(components), atol=1e-5)
    np.testing.assert_allclose(force.texture, texture, atol=1e-6)
    np.testing.assert_allclose(force.band, band * np.sign(band @ force.pattern.values), atol=1e-3)
    np.testing.assert_allclose(
        force.trace(9), reference.compute_trace(fields.smooth_matrix(adjusted, 4), 9, 4), atol=1e-4
    )
    assert (force.extrema == fields.find_column_maxima(fields.smooth_matrix(adjusted, 4))).all()
    assert np.corrcoef(force.pattern, np.nanmean(anomalies, axis=(1, 2)))[0, 1] > 0.1

    along = [
        fields.compute_similarity(anomalies, 2, **{off: False})
        for off in ("vertical", "horizontal")
    ]
    contrast = fields.smooth_matrix(reference.remove_harmonics(along[0] - along[1], 12), 4).mean(
        axis=1
    )
    np.testing.assert_allclose(
        force.anisotropy(), reference.standardise_series(contrast), atol=1e-6
    )

    weights = np.sqrt(np.cos(np.radians(field.lat.values)))[:, None]
    sea = (weights * anomalies)[:, np.isfinite(anomalies[0])]
    assert compute_score(force.eof(), np.linalg.svd(sea - sea.mean(axis=0))[0][:, 0]) > 1 - 1e-9
    slope = np.polyfit(force.texture, anomalies[:, 2, 3], 1)[0]
    assert force.maps()["texture"][2, 3] == pytest.approx(slope)
    assert np.isnan(force.maps()["pattern"][0, 0])


def test_backends_agree_with_gaps_and_outages(backend):
    field = simulate_ocean(40, 4, 5)
    field.values[np.random.default_rng(0).random(field.shape) < 0.2] = np.nan
    field[20:24] = np.nan
    actual, expected = (gpurec.driving_force(field, backend=b) for b in (backend, "cpu"))
    assert actual.bandwidth == expected.bandwidth
    for name, values in expected.series(baselines=True).items():
        np.testing.assert_allclose(actual.series(baselines=True)[name], values, atol=1e-2)


def test_device_input_gives_device_results(emulated):
    import cupy

    frames = simulate_ocean(30, 4, 5).values
    force = gpurec.driving_force(cupy.asarray(frames), bandwidth=3)
    for result in (
        force.pattern,
        force.similarity,
        force.extrema,
        force.eof(),
        force.maps()["band"],
    ):
        assert isinstance(result, cupy.ndarray)
    expected = gpurec.driving_force(frames, bandwidth=3, backend="cpu")
    np.testing.assert_allclose(force.to_dataset().pattern, expected.pattern, atol=1e-3)
    assert len(force.plot().axes) > 10


@pytest.mark.parametrize(
    ("kind", "min_correlation"),
    [
        ("scale", 0.95),
        ("variance", 0.95),
        ("patch", 0.85),
        ("coupling", 0.93),
        ("orientation", 0.95),
    ],
)
def test_series_find_drivers_that_mean_and_eof_miss(kind, min_correlation):
    frames, driver = driven_field(kind, seed=11)
    series = gpurec.driving_force(frames, blur=4, bandwidth=10).series(baselines=True)
    assert compute_score(series[DRIVERS[kind]], driver) >= min_correlation
    assert max(compute_score(series[name], driver) for name in ("spatial_mean", "eof")) < 0.3


def test_anisotropy_rises_as_patterns_grow_taller():
    frames, tallness = driven_field("orientation", length=200, size=16)
    assert np.corrcoef(gpurec.driving_force(frames).anisotropy(), tallness)[0, 1] > 0.9


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 20))]
)
def test_components_recover_noisy_lorenz_state(seed):
    force = gpurec.driving_force(lorenz(noise=0.4, seed=seed))
    assert 17 <= force.minimum_lag <= 23
    assert force.bandwidth == -(-force.minimum_lag // 2)
    assert max(compute_score(c, lorenz()[:, 2]) for c in force.components.T) >= 0.9


def test_anisotropy_follows_dimension_names_not_their_order():
    frames = xr.DataArray(simulate_ocean().values, dims=("time", "y", "x"))
    actual = gpurec.driving_force(frames.transpose("time", "x", "y")).anisotropy()
    np.testing.assert_allclose(actual, gpurec.driving_force(frames).anisotropy(), atol=1e-3)


def test_states_are_compared_by_distance(backend):
    states = np.random.default_rng(0).normal(size=(30, 2))
    force = gpurec.driving_force(states, bandwidth=3, backend=backend)
    distances = np.linalg.norm(states[:, None] - states, axis=2)
    np.testing.assert_allclose(force.similarity, -distances, atol=1e-6)
    np.testing.assert_allclose(force.texture, reference.compute_series(-distances, 3)[1], atol=1e-5)


def test_dated_stations_are_deseasonalised_and_filled():
    stations = simulate_ocean().isel(lat=0).T.copy()
    stations[5, 7] = np.nan
    force = gpurec.driving_force(stations, bandwidth=3)
    assert (force.preparation.period, force.preparation.masked_pixels) == (12, 2)
    assert compute_score(force.pattern, make_slow_driver(120)) > 0.9
    assert (
        compute_score(
            gpurec.driving_force(stations[-1], bandwidth=3).pattern, make_slow_driver(120)
        )
        > 0.85
    )


@pytest.mark.parametrize(
    "bound",
    [lambda x: np.maximum(x - 0.9, 0), lambda x: np.minimum(x + 0.9, 0)],
    ids=["rain", "ice"],
)
@pytest.mark.parametrize("monsoon", [0, 1.5])
def test_bounded_field_pattern_follows_driver_not_season(bound, monsoon):
    season = np.cos(2 * np.pi * np.arange(360) / 12)[:, None, None]
    tilt = 0.3 * make_slow_driver(360)[:, None, None] * np.linspace(-1, 1, 16)
    noise = np.random.default_rng(1).normal(size=(360, 16, 16))
    force = gpurec.driving_force(label_monthly(bound(noise + tilt + monsoon * season)))
    assert np.isfinite(force.similarity).all()
    assert compute_score(force.pattern, make_slow_driver(360)) > 0.75
    assert compute_score(force.pattern, season.ravel()) < 0.1


def test_series_do_not_follow_cloud_cover():
    force = gpurec.driving_force(driverless_field("clouds", seed=3))
    table = force.confounds()
    assert table.loc["texture", "coverage"] == pytest.approx(
        np.corrcoef(force.texture, force.coverage)[0, 1]
    )
    assert table.abs().max().max() < 0.15


def test_texture_follows_driver_under_changing_clouds():
    frames, driver = driven_field("scale", seed=3)
    frames[np.isnan(driverless_field("clouds", seed=4))] = np.nan
    assert compute_score(gpurec.driving_force(frames).texture, driver) > 0.9


def test_pattern_ignores_outage():
    frames, driver = driven_field("variance", seed=3)
    frames[200:260] = np.nan
    force, is_observed = gpurec.driving_force(frames), np.isfinite(frames[:, 0, 0])
    assert compute_score(force.pattern[is_observed], driver[is_observed]) > 0.9
    assert np.abs(force.pattern[225:235]).max() < 0.3


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: (f + 273.15).astype(np.float32),
        lambda f: f.isel(lat=slice(None, None, -1)),
        lambda f: f.transpose("lat", "lon", "time"),
        lambda f: f.transpose("time", "lon", "lat"),
        lambda f: f.expand_dims(depth=[0.0], axis=1),
        lambda f: f.isel(time=np.random.default_rng(0).permutation(120)),
        lambda f: f * 1e-20,
    ],
)
def test_series_are_invariant_to_unit_and_axis_order(transform):
    first, second = (
        gpurec.driving_force(f).series(baselines=True)
        for f in (simulate_ocean(), transform(simulate_ocean()))
    )
    for name, values in first.items():
        assert np.corrcoef(values, second[name])[0, 1] > 0.999


def test_missing_and_absent_frames_are_filled_and_counted():
    field = simulate_ocean()
    field[30] = np.nan
    force = gpurec.driving_force(field.drop_isel(time=70))
    assert (force.time == field.time.values).all()
    assert "2 empty frames filled; 1 step absent" in repr(force)
    assert compute_score(force.pattern, make_slow_driver(120)) > 0.9


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.full((40, 3, 3), 273.15), {}, "nothing to analyse: the record does not change"),
        (np.ones((40, 1, 1)) * np.arange(9).reshape(3, 3), {}, "does not change"),
        (
            label_monthly(
                280 + np.sin(np.arange(60) * np.pi / 6)[:, None, None] ** 3 * np.ones((3, 4))
            ),
            {},
            "pure cycle",
        ),
        (np.sin(np.arange(900) * 2 * np.pi / 73.05), {"period": 73.05}, "pure cycle"),
        (np.arange(40.0), {"detrend": True}, "pure trend"),
        (1e100 * np.sqrt(np.arange(40.0)), {}, "distances between states reach inf in float32"),
        (np.zeros((19, 3, 3)), {}, "nothing to analyse.*20 frames"),
        (np.zeros((30, 2, 3, 3)), {}, "pick a level"),
        (np.zeros((10**6, 1, 1)), {}, "1000000 frames needs .* TB"),
        ([*range(30), np.nan, 1], {}, "at step 30"),
        (simulate_ocean().to_dataset(), {}, "variables: sst"),
        (simulate_ocean(), {"rate": 0}, "rate"),
        (simulate_ocean(), {"blur": [1, 2]}, "driving_force_sweep"),
        (simulate_ocean(), {"bandwidth": "wide"}, "bandwidth"),
        (simulate_ocean().values, {"bandwidth": "3 months"}, "dated"),
        (simulate_ocean(), {"anomalies": False, "detrend": True}, "turned off"),
    ],
)
def test_invalid_input_raises_with_cause(data, options, message):
    with pytest.raises(gpurec.InputError, match=message):
        gpurec.driving_force(data, **options)


def test_pattern_finds_weak_driver_under_strong_season():
    field = simulate_ocean()
    field += 50 * np.cos(2 * np.pi * np.arange(120) / 12)[:, None, None]
    assert compute_score(gpurec.driving_force(field).pattern, make_slow_driver(120)) > 0.9


def test_flat_similarity_gives_nan_with_reason():
    with pytest.warns(UserWarning, match="pattern.*NaN, because .* flat"):
        force = gpurec.driving_force(simulate_ocean(), bandwidth=1e9)
    assert np.isnan(force.pattern).all()
    assert set(force.undefined) == {"pattern", "texture", "band"}
    assert len(force.plot().axes) > 10


def test_single_row_frames_have_no_anisotropy():
    force = gpurec.driving_force(simulate_ocean(height=1, width=40), blur=100)
    assert np.isfinite(force.pattern).all()
    with pytest.warns(UserWarning, match="one pixel high"):
        assert np.isnan(force.anisotropy()).all()
    with pytest.raises(gpurec.InputError, match="blur above 1"):
        gpurec.driving_force(simulate_ocean(), blur=1).anisotropy()


def test_result_is_frozen_labelled_and_described():
    force = gpurec.driving_force(simulate_ocean(), bandwidth="0.5 years")
    assert isinstance(force.pattern, xr.DataArray)
    assert (force.bandwidth, force.bandwidth_text) == (6, "6 months")
    assert force.blur_km == pytest.approx(2 * 111.2 * np.sqrt(20 / 7 * 2 * 0.993), rel=0.01)
    with pytest.raises(dataclasses.FrozenInstanceError):
        force.bandwidth = 3
    plain = repr(gpurec.driving_force(simulate_ocean().values, period=None))
    assert all(word in plain for word in ("no cycle removed", "period=", "detrend="))


def test_sweep_equals_single_runs():
    sweep = gpurec.driving_force_sweep(simulate_ocean(), blurs=[0, 3], bandwidths=["auto", 5])
    for blur, bandwidth in [(0, 5), (3, "auto")]:
        single = gpurec.driving_force(simulate_ocean(), blur=blur, bandwidth=bandwidth)
        xr.testing.assert_equal(sweep[blur, bandwidth].components, single.components)
    assert sweep.to_dataframe().shape == (4 * 120, 6)
    assert len(sweep.plot().axes) == 6


@pytest.mark.parametrize("seed", range(8))
def test_best_band_avoids_matrix_border(seed):
    rng = np.random.default_rng(seed)
    frames = 0.4 * rng.normal(size=160).cumsum()[:, None, None] + rng.normal(size=(160, 10, 10))
    trace = gpurec.driving_force(frames, period=None, bandwidth=5).best_band.trace
    assert np.isin(trace, [0, 159]).mean() < 0.05
