"""The default data range is the paper's, except that outliers do not count."""

import numpy as np
import pytest

import gpurec

SHAPE = 40, 40


def assert_default_range(image, expected_range, **options):
    actual = gpurec.spatial_network(image, **options).degree()
    expected = gpurec.spatial_network(image, data_range=expected_range, **options).degree()
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("distribution", ["normal", "uniform", "exponential", "laplace"])
def test_range_without_outliers_is_maximum_less_minimum(distribution, seed):
    image = getattr(np.random.default_rng(seed), distribution)(size=SHAPE)
    assert_default_range(image, np.ptp(image))


@pytest.mark.parametrize("rounding_error", [0, 1e-16])
def test_spots_on_flat_background_are_no_outliers(rounding_error):
    image = 0.5 + rounding_error * np.random.default_rng(0).integers(0, 2, SHAPE)
    image[5, 5:8] = 50, 120, 900
    assert_default_range(image, np.ptp(image))


def test_bright_region_is_no_outlier():
    image = np.random.default_rng(0).random(SHAPE)
    image[:6, :6] += 100
    assert_default_range(image, np.ptp(image))


@pytest.mark.parametrize("shape", [(8, 8), SHAPE, (200, 256), (5, 9, 9)])
@pytest.mark.parametrize("outlier", [65535, 12000, -9999, 1e30])
def test_one_outlier_is_excluded(shape, outlier):
    image = np.random.default_rng(0).integers(0, 4096, shape).astype(float)
    image.flat[7] = np.nan
    expected_range = np.nanmax(image) - np.nanmin(image)
    image.flat[7] = outlier
    assert_default_range(image, expected_range, sigma=10)


def test_several_outliers_at_both_ends_are_excluded():
    image = np.random.default_rng(0).normal(size=SHAPE)
    image[:10] = image[20, :6] = np.nan
    expected_range = np.nanmax(image) - np.nanmin(image)
    image[20, :6] = 30, 31, 500, 1e4, -40, -9999
    assert_default_range(image, expected_range)


def test_outlier_in_one_channel_is_excluded_and_stays_a_node():
    image = np.random.default_rng(0).integers(0, 100, (*SHAPE, 3))
    image[3, 3, 1] = 4000
    assert_default_range(image, np.sqrt(3 * 99**2), channel_axis=-1)
    assert gpurec.spatial_network(image, channel_axis=-1).degree()[3, 3] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_range_of_rounding_error_is_flat(backend, dtype):
    image = np.full((8, 9), 0.3, dtype)
    image[::2] = np.nextafter(image[0, 0], dtype(1))
    assert gpurec.network_features([image], backend=backend)["density"].tolist() == [1]
