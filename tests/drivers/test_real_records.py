import numpy as np
import pytest

import gpurec

pytestmark = pytest.mark.data
TROPICS = "fields/cac_tropical_pacific_1970_2003.nc"
CONCEPTION = "fields/glorys12_point_conception_1993_2021.nc"


def correlate_pattern(field, index, **options):
    return gpurec.driving_force(field, **options).compare(gpurec.open_index(index)).r["pattern"]


@pytest.mark.parametrize(
    ("file", "options", "index", "min_correlation"),
    [
        (TROPICS, {}, "nina34.anom.data", 0.83),
        (
            "fields/ersstv5_north_pacific_1950_2019.nc",
            {"calendar": "standard"},
            "ersst.v5.pdo.dat",
            0.74,
        ),
        (CONCEPTION, {"variable": "thetao"}, "ersst.v5.pdo.dat", 0.58),
    ],
)
def test_pattern_follows_climate_index(data, file, options, index, min_correlation):
    assert (
        abs(correlate_pattern(gpurec.open_field(data / file, **options), data / "indices" / index))
        >= min_correlation
    )


def test_point_conception_steps_down_in_1998_and_up_in_2014(data):
    pattern = gpurec.driving_force(gpurec.open_field(data / CONCEPTION, "thetao")).pattern
    change = pattern.rolling(time=18).mean().shift(time=-18) - pattern.rolling(time=18).mean()
    assert change.idxmin().dt.year == 1998
    assert change.idxmax().dt.year == 2014


def test_pattern_is_robust_to_spikes(data):
    field, index = gpurec.open_field(data / TROPICS).load(), data / "indices/nina34.anom.data"
    spiked = field + 50 * (np.random.default_rng(0).random(field.shape) < 0.01)
    assert correlate_pattern(field, index) - correlate_pattern(spiked, index) < 0.03


def test_chlorophyll_series_do_not_follow_coverage(data):
    field = gpurec.open_field(data / "fields/occci_v6_oahu_monthly_1998_2022.nc")
    force = gpurec.driving_force(field, log10=True)
    gaps = field.isnull().sum("time")
    assert force.preparation.filled_values == gaps.where(gaps <= len(field) / 2).sum() > 0
    assert force.confounds().coverage.abs().max() < 0.15


@pytest.mark.parametrize(("gap_fraction", "bandwidth"), [(0.01, "auto"), (0.3, 6)])
def test_gaps_that_follow_index_do_not_remove_it(data, gap_fraction, bandwidth):
    field, path = gpurec.open_field(data / TROPICS).load(), data / "indices/nina34.anom.data"
    index = gpurec.driving_force(field).to_dataset(index=gpurec.open_index(path))["index"].values
    rates = gap_fraction * (index - index.min()) / (index - index.min()).mean()
    cloudy = field.where(np.random.default_rng(0).random(field.shape) >= rates[:, None, None])
    assert (
        correlate_pattern(field, path) - correlate_pattern(cloudy, path, bandwidth=bandwidth) < 0.03
    )
