"""Areas, distances and periodic axes of grids, and the scales of stations."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpurec
from gpurec.fields.geometry import detect_geometry
from gpurec.fields.source import read_time_series
from tests.drivers.records import compute_score, make_slow_driver

LATITUDES, LONGITUDES = np.arange(-85.0, 90, 10), np.arange(0.0, 360, 30)


def make_field(latitudes=LATITUDES, longitudes=LONGITUDES):
    frames = np.random.default_rng(0).normal(size=(40, len(latitudes), len(longitudes)))
    return xr.DataArray(frames, {"time": np.arange(40), "lat": latitudes, "lon": longitudes})


def make_curvilinear(field):
    latitudes, longitudes = np.meshgrid(field.lat, field.lon, indexing="ij")
    coords = {
        "north": (("j", "i"), latitudes, {"units": "degree_N"}),
        "east": (("j", "i"), longitudes, {"units": "degree_E"}),
    }
    return xr.DataArray(field.values, coords, ("time", "j", "i"))


def get_geometry(field):
    return detect_geometry(read_time_series(field, "field").labels)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        lambda f: f.transpose("time", "lon", "lat"),
        lambda f: f[:, ::-1],
        make_curvilinear,
    ],
)
def test_mean_and_eof_are_weighted_by_area(backend, transform):
    field = make_field()
    field[:, 3, 4] = np.nan
    force = gpurec.driving_force(transform(field), bandwidth=3, period=None, backend=backend)
    anomalies, weights = field - field.median("time"), np.cos(np.radians(field.lat))
    expected = anomalies.weighted(weights).mean(("lat", "lon"))
    np.testing.assert_allclose(force.spatial_mean, expected, atol=1e-12)
    scaled = ((field - field.mean("time")) * np.sqrt(weights)).fillna(0).values.reshape(40, -1)
    assert compute_score(force.eof(), np.linalg.svd(scaled)[0][:, 0]) > 1 - 1e-8


def test_cell_area_coordinate_takes_precedence():
    areas = np.random.default_rng(0).uniform(1, 2, (12, 18))
    field = make_field().assign_coords(area=(("lon", "lat"), areas, {"units": "cm^2"}))
    np.testing.assert_allclose(get_geometry(field).areas, areas.T / areas.mean())


@pytest.mark.parametrize(
    ("longitudes", "is_periodic"),
    [
        (LONGITUDES, True),
        (LONGITUDES[::-1] - 180, True),
        (np.roll(LONGITUDES, 5), True),
        (LONGITUDES[:-1], False),
        (np.r_[150:180:10, -180:-140:10], False),
    ],
)
def test_only_global_longitudes_are_periodic(longitudes, is_periodic):
    field = make_field(longitudes=longitudes)
    assert get_geometry(field).periodic == (False, is_periodic)
    assert get_geometry(make_curvilinear(field)).periodic == (False, is_periodic)
    assert get_geometry(field.transpose("time", "lon", "lat")).periodic == (is_periodic, False)


def test_pixel_size_of_geographic_and_projected_grids():
    field = make_field(np.arange(59, 61.1, 0.5), np.r_[178:180, -180:-177])
    for grid in (field, make_curvilinear(field)):
        assert get_geometry(grid).pixel_km == pytest.approx((55.6, 55.6), rel=0.001)
    projected = make_field().rename(lat="y", lon="x")
    assert get_geometry(projected).pixel_km is None
    projected.y.attrs["units"], projected.x.attrs["units"] = "km", "m"
    assert get_geometry(projected).pixel_km == pytest.approx((10, 0.03))
    assert get_geometry(projected).areas is None


@pytest.mark.parametrize("transform", [lambda f: f, lambda f: f[:, ::-1], lambda f: f.T])
@pytest.mark.parametrize("is_curvilinear", [False, True])
def test_map_has_north_up_and_contiguous_pacific(transform, is_curvilinear):
    field = make_field(longitudes=np.r_[150:180:10, -180:-140:10])
    field = transform(make_curvilinear(field) if is_curvilinear else field)
    figure = gpurec.driving_force(field, bandwidth=3).plot(anisotropy=False)
    ax = next(ax for ax in figure.axes if np.ptp(ax.get_xlim()) == pytest.approx(70))
    assert ax.get_ylim() == pytest.approx((-90, 90))


def test_stations_in_different_units_count_equally(backend):
    rng, driver = np.random.default_rng(0), make_slow_driver(120)
    values = np.c_[driver[:, None] + 0.3 * rng.normal(size=(120, 5)), rng.normal(size=120)]
    stations = pd.DataFrame(values, pd.date_range("1990-01", periods=120, freq="MS"))
    units = np.array([1, 1, 1, 1, 0.01, 1000])
    force = gpurec.driving_force(stations * units, bandwidth=3, backend=backend)
    assert force.preparation.standardised
    assert min(compute_score(series, driver) for series in (force.pattern, force.eof())) > 0.95
    np.testing.assert_allclose(np.abs(force.maps()["eof"][:5] / units[:5]), driver.std(), rtol=0.15)
    assert not gpurec.driving_force(stations, bandwidth=3).preparation.standardised


@pytest.mark.parametrize("longitude", [0, [0]])
def test_zonal_means_are_weighted_by_latitude(longitude):
    field = make_field().isel(lon=longitude)
    force = gpurec.driving_force(field, bandwidth=3, period=None)
    weighted = (field - field.median("time")).weighted(np.cos(np.radians(field.lat)))
    np.testing.assert_allclose(force.spatial_mean, weighted.mean(field.dims[1:]), atol=1e-12)


def test_unstructured_cells_are_weighted_by_area_and_not_by_latitude():
    values, areas = make_field().values[:, :, 0], np.arange(1.0, 19)
    cells = xr.DataArray(values, {"lat": ("cell", LATITUDES)}, ("time", "cell"))
    assert get_geometry(cells).areas is None
    cells.coords["area"] = "cell", areas, {"units": "m2"}
    force = gpurec.driving_force(cells, bandwidth=3, period=None)
    expected = np.average(values - np.median(values, axis=0), axis=1, weights=areas)
    np.testing.assert_allclose(force.spatial_mean, expected, atol=1e-12)
    assert np.isfinite(force.eof()).all()
