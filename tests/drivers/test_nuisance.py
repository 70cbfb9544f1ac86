"""Gaps neither create a driver nor remove one."""

import numpy as np
import pytest
import xarray as xr

import gpurec
from gpurec.backend import select_engine
from gpurec.core.arrays import to_host
from gpurec.drivers.nuisance import Projection
from gpurec.systems import driven_field, driverless_field
from gpurec.systems.fields import DRIVERS
from tests.drivers.records import compute_score
from tests.reference import drivers as reference


def add_gaps(frames, rates):
    frames[np.random.default_rng(1).random(frames.shape) < rates[:, None, None]] = np.nan
    return frames


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("outage_length", [0, 4])
def test_projection_matches_dense_reference(backend, dtype, outage_length):
    rng, outages = np.random.default_rng(0), np.roll(np.arange(30) < outage_length, 7)
    series, basis = rng.normal(size=(30 - outage_length, 3)), np.zeros((3, 30))
    basis[:, ~outages] = np.linalg.qr(series - series.mean(axis=0))[0].T
    projection = Projection(outages, basis, *rng.random((3, 3)))
    engine, matrix = select_engine(backend), np.corrcoef(rng.random((30, 9))).astype(dtype)
    actual = to_host(projection.apply_to(engine, engine.asarray(matrix)))
    expected = reference.project_similarity(matrix, projection)
    np.testing.assert_allclose(actual, expected, atol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("kind", ["scale", "variance", "orientation"])
@pytest.mark.parametrize("max_gap_rate", [0.03, 0.3])
def test_gaps_that_follow_driver_do_not_remove_it(kind, max_gap_rate):
    frames, driver = driven_field(kind, seed=5)
    series = gpurec.driving_force(add_gaps(frames, max_gap_rate * driver)).series()
    assert compute_score(series[DRIVERS[kind]], driver) > 0.9


def test_gaps_that_follow_driver_of_stations_do_not_remove_it():
    driver = np.sin(np.arange(300) / 20)
    states = driver[:, None, None] + np.random.default_rng(0).normal(size=(300, 1, 40))
    force = gpurec.driving_force(add_gaps(states, 0.05 * (1 + driver))[:, 0], period=12)
    assert force.analysis.nuisance.has_gap_artefact
    assert compute_score(force.pattern, driver) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_driverless_series_do_not_follow_falling_cloud_cover(seed):
    table = gpurec.driving_force(driverless_field("clouds", seed=seed)).confounds()
    assert table.coverage[["pattern", "texture"]].abs().max() < 0.15


def test_anisotropy_does_not_follow_growing_stripes_of_gaps():
    frames = driverless_field(seed=2)
    is_missing = np.random.default_rng(0).random((500, 32)) < np.linspace(0, 0.45, 500)[:, None]
    frames[is_missing] = np.nan
    assert abs(gpurec.driving_force(frames).confounds().coverage["anisotropy"]) < 0.3


def test_record_of_under_two_cycles_retains_driver_near_fifth_harmonic():
    days = np.arange(500)
    driver = np.sin(2 * np.pi * days / 75)
    frames = np.random.default_rng(0).normal(size=(500, 8, 8))
    frames += (driver + 5 * np.cos(2 * np.pi * days / 365))[:, None, None]
    dates = np.datetime64("2001-01-01", "s") + days * np.timedelta64(1, "D")
    force = gpurec.driving_force(xr.DataArray(frames, {"time": dates}, ("time", "y", "x")))
    assert force.preparation.period is not None
    assert compute_score(force.pattern, driver) > 0.9


def test_tied_similarities_do_not_raise():
    season = 12 * np.cos(2 * np.pi * np.arange(120) / 12)[:, None, None]
    frames = np.maximum(season + np.random.default_rng(0).normal(size=(120, 6, 6)), 3)
    assert gpurec.driving_force(frames, period=12).recurrence.rate > 0.1
