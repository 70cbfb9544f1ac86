"""A batch of images as a table."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpurec
from gpurec import Backend, InputError, network_features
from gpurec.backend import select_engine
from gpurec.networks import features, preparation
from gpurec.networks.options import FeatureConfig
from gpurec.networks.preparation import prepare_image
from tests.emulator.counting import count_operations

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 9, 11))


def test_rows_match_network_measures(backend):
    table = network_features(IMAGES[:2], sigma=20, threshold=0.8, backend=backend)
    for image, (_, row) in zip(IMAGES, table.iterrows(), strict=False):
        network = gpurec.spatial_network(image, sigma=20, threshold=0.8, backend="cpu")
        assert row.to_dict() == pytest.approx(network.measures(), rel=1e-6)


def test_rows_are_independent_of_threads_and_budget(monkeypatch):
    images = {"a": IMAGES[0], "b": np.tile(IMAGES[1], 2), "c": IMAGES[2], "d": IMAGES[:3].T}
    expected = network_features(
        images, sources=20, mixed_sizes=True, backend=Backend("cpu", threads=1)
    )
    monkeypatch.setattr(features, "SMALL_PIXELS", 150)
    for backend in (Backend("cpu", threads=3), Backend("cpu", memory_limit="2MB")):
        actual = network_features(images, sources=20, mixed_sizes=True, backend=backend)
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-12)
    assert list(expected.index) == list("abcd")


@pytest.mark.slow
def test_rows_are_independent_of_dask_workers(client):
    actual = network_features(IMAGES, statistics=True, backend=Backend("cpu", client=client))
    pd.testing.assert_frame_equal(
        actual, network_features(IMAGES, statistics=True), check_exact=True
    )


@pytest.mark.parametrize("size", [(3, 4), (9, 5), (20, 11), (1, 1)])
def test_resize_averages_over_pixel_areas(size):
    upsampled = np.kron(IMAGES[0], np.ones(size))
    expected = upsampled.reshape(size[0], 9, size[1], 11).mean(axis=(1, 3))
    assert_allclose(prepare_image(IMAGES[0], None, size, False)[0], expected, rtol=1e-14)


def test_resize_keeps_flat_images_flat_and_skips_missing_pixels():
    assert np.ptp(prepare_image(np.full((17, 23), 0.1), None, (7, 9), False)[0]) == 0
    with_missing = np.array([[1, np.nan, np.nan, np.nan], [3, 5, np.nan, 9]])
    assert_array_equal(prepare_image(with_missing, None, (1, 2), False)[0], [[3, np.nan]])


def test_crop_is_central_and_keeps_planes_and_channels():
    assert_array_equal(prepare_image(IMAGES, (5, 5), None, False)[0], IMAGES[:, 2:7, 3:8])
    colour = np.moveaxis(IMAGES[:3], 0, -1)
    assert_array_equal(prepare_image(colour, (5, 5), None, False)[0], colour[2:7, 3:8])
    grey, is_colour = prepare_image(colour, None, None, True)
    assert_allclose(grey, colour @ [0.299, 0.587, 0.114])
    assert not is_colour


def test_statistics():
    image = np.array([[0, 4], [2, 2]], np.uint8)
    row = network_features([image], statistics=True).filter(like="image_").iloc[0]
    assert_allclose(row, [2, np.log(2**0.5), np.log(2), 1 - 6 / 4])


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (IMAGES, {"crop": 10}, "image 0: `crop=` .* larger than the image"),
        (IMAGES, {"resize": 0}, "^`resize=`"),
        (IMAGES, {"sigma": -1}, "^`sigma=`"),
        (IMAGES, {"sources": 0}, "^`sources=`"),
        ([IMAGES[0], np.full((3, 3), np.nan)], {}, "image 1: every pixel"),
        (IMAGES[0], {}, r"pass \[image\]"),
        (["a.png"], {}, "open_images"),
        ([], {}, "empty"),
        (IMAGES[..., :3], {}, r"one colour image or 5 grey ones; pass \[image\]"),
        ([IMAGES[0], IMAGES[1, :5]], {}, "image 0 has 9×11 pixels and image 1 has 5×11.*resize="),
    ],
)
def test_invalid_input_raises(images, options, message):
    with pytest.raises(InputError, match=message):
        network_features(images, **options)


def make_mixed_batch():
    """Return images of several types and shapes, with missing pixels and an outlier."""
    rng = np.random.default_rng(1)
    with_missing, with_outlier = rng.normal(size=(2, 9, 11))
    with_missing[rng.random((9, 11)) < 0.3] = np.nan
    with_outlier[4, 4] = 1e4
    few_nodes = np.where(IMAGES[0] < 30, IMAGES[1], np.nan)
    colour = rng.integers(0, 256, (9, 11, 3), np.uint8)
    return [
        IMAGES[0],
        with_missing,
        colour,
        with_outlier,
        few_nodes,
        np.zeros((9, 11)),
        IMAGES[1].T,
    ]


@pytest.mark.parametrize("sources", [None, 40])
def test_stacked_results_match_cpu(gpu, sources):
    images = dict(enumerate(make_mixed_batch()))
    config = FeatureConfig(sigma=20, threshold=0.8, sources=sources, statistics=True)
    actual, expected = (
        dict(features.measure_images(images, list(images), config, backend, maps=True))
        for backend in (gpu, "cpu")
    )
    for name, result in expected.items():
        assert actual[name].row == pytest.approx(result.row, rel=1e-9, nan_ok=True)
        assert actual[name].info == result.info == features.inspect_image(images, name, config)
        for measure, values in result.maps.items():
            assert_allclose(actual[name].maps[measure], values, rtol=1e-9)


def test_stacked_rows_are_independent_of_tiles(gpu, request):
    expected = network_features(IMAGES, threshold=0.8, backend=gpu)
    request.getfixturevalue("tiny_tiles")
    actual = network_features(IMAGES, threshold=0.8, backend=gpu)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize("sources", [None, 64])
def test_operation_counts_are_independent_of_image_count(emulated, sources):
    def count_call(image_count):
        images = np.random.default_rng(0).random((image_count, 48, 48))
        with count_operations(skip_kernels=True) as counts:
            network_features(images, sources=sources, backend=emulated)
        return counts

    select_engine(emulated)  # the device probe needs its kernel
    few, many = count_call(2), count_call(30)
    assert (many.launches, many.synchronisations) == (few.launches, few.synchronisations)
    assert many.launches <= 135
    assert many.synchronisations <= 20
    assert many.downloaded_bytes <= 30 * (400 + 48 * (sources or 0))


def test_generator_may_reuse_its_buffer():
    def generate_images():
        buffer = np.empty(IMAGES.shape[1:])
        for buffer[:] in IMAGES:
            yield buffer

    pd.testing.assert_frame_equal(network_features(generate_images()), network_features(IMAGES))


@pytest.mark.parametrize("is_grey", [False, True])
def test_rgba_array_matches_png_file(tmp_path, is_grey):
    image_module = pytest.importorskip("PIL.Image")
    rgba = np.random.default_rng(0).integers(0, 256, (12, 13, 4), np.uint8)
    rgba[:3, :4, 3] = 0
    if is_grey:
        rgba[..., 1:3] = rgba[..., :1]
    image_module.fromarray(rgba).save(tmp_path / "image.png")
    options = {"threshold": 0.7, "statistics": True}
    expected = network_features(gpurec.open_images(tmp_path), **options)
    assert_array_equal(network_features([rgba], **options), expected)


def test_table_records_what_determines_its_numbers():
    table = network_features(IMAGES, crop=(8, 6), sigma=20, seed=3)
    expected = {"crop": (8, 6), "sigma": 20.0, "threshold": 0.95, "shape": (6, 8)}
    assert table.attrs["parameters"] == expected
    assert list(table) == features.list_feature_names(FeatureConfig())


def test_revision_marks_rows_that_version_0_1_computed_differently():
    with_outlier, rounded = IMAGES[0].copy(), np.where(IMAGES[0] % 2, 0.3, 0.1 + 0.2)
    with_outlier[0, 0] = 10_000
    images = [IMAGES[0], np.zeros((9, 11)), with_outlier, rounded, np.ones((9, 11, 4), np.uint8)]
    revisions = [features.inspect_image(images, n, FeatureConfig()).revision for n in range(5)]
    assert revisions == [1, 1, 2, 2, 2]
    assert features.inspect_image(images, 2, FeatureConfig(data_range=255)).revision == 1


def test_resize_is_independent_of_bands(monkeypatch):
    image = np.random.default_rng(0).random((20, 31, 3))
    image[3:9, 20:] = np.nan
    expected = prepare_image(image, None, (7, 9), True)[0]
    monkeypatch.setattr(preparation, "BAND_PIXELS", 90)
    assert_array_equal(prepare_image(image, None, (7, 9), True)[0], expected)


def test_signature_lists_each_option():
    parameters = inspect.signature(network_features).parameters
    assert list(parameters) == ["images", *vars(FeatureConfig()), "mixed_sizes", "backend"]
    assert parameters["threshold"].default == 0.95
