import math

import numpy as np
import pytest
import xarray as xr

from gpurec import Backend, InputError, TooLargeError, generalised_recurrence_plot
from gpurec.backend import select_engine
from gpurec.core.arrays import is_device
from tests.reference import generalised as reference

RANDOM = np.random.default_rng(0)
# Each has its channels first.
IMAGES = {
    "grey": RANDOM.random((1, 3, 37)),
    "tenths": 0.1 * RANDOM.integers(0, 30, (1, 7, 6)),
    "bytes": RANDOM.integers(0, 256, (1, 5, 9), np.uint8),
    "colour": RANDOM.random((3, 4, 9)),
    "colour bytes": RANDOM.integers(0, 256, (3, 6, 5), np.uint8),
    "volume with gaps": np.where(
        RANDOM.random((1, 3, 4, 5)) < 0.2, np.nan, RANDOM.random((3, 4, 5))
    ),
    "line": RANDOM.random((1, 41)),
}


@pytest.mark.filterwarnings("ignore:many distances")
@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("kind", IMAGES)
def test_plot_matches_dense_reference(backend, kind):
    distance = reference.compute_distances(IMAGES[kind])
    ordered = reference.sort_pair_distances(distance)
    plot = generalised_recurrence_plot(IMAGES[kind], rate=0.25, channel_axis=0, backend=backend)
    assert plot.threshold == ordered[math.ceil(len(ordered) / 4) - 1]
    limit = plot.threshold + 1e-9  # distances that differ only by rounding are tied
    assert plot.rate == (ordered <= limit).mean()
    np.testing.assert_array_equal(plot[:], distance <= limit)
    shifts, rate = plot.shift_profile()
    np.testing.assert_array_equal(rate, reference.compute_shift_rates(distance, limit))
    assert [values[0] for values in shifts] == [1 - size for size in IMAGES[kind].shape[1:]]


def test_slices_match_dense_array():
    plot = generalised_recurrence_plot(IMAGES["tenths"][0], threshold=0.3)
    dense = reference.compute_distances(IMAGES["tenths"]) < 0.35
    for index in np.s_[2, -1], np.s_[3], np.s_[:, 1, :, 4], np.s_[::-2, 1:4, 5], np.s_[1, 2, 3, 4]:
        np.testing.assert_array_equal(plot[index], dense[index], strict=True)
    assert plot[2:2].shape == (0, 6, 7, 6)
    with pytest.raises(InputError, match="integers or slices"):
        plot[[0, 1]]


def test_shift_profile_counts_all_rows_of_tall_image(backend):
    image = RANDOM.integers(0, 4, (150, 2))
    plot = generalised_recurrence_plot(image, threshold=1, backend=backend)
    assert plot.shift_profile([3, 0]).rate[0, 0] == (abs(image[3:] - image[:-3]) <= 1).mean()


def test_large_image_counts_past_32_bits_and_rejects_large_slice():
    image = np.arange(10**6).reshape(1000, 1000) % 4
    plot = generalised_recurrence_plot(image, threshold=0, backend=Backend(memory_limit="100MB"))
    assert plot.rate == (250_000 - 1) / (10**6 - 1)
    assert plot[3, 4].sum() == 250_000
    with pytest.raises(TooLargeError, match="1 GB"):
        plot[0]


def test_mask_equals_gaps_and_input_is_copied():
    image, mask = IMAGES["grey"][0].copy(), RANDOM.random((3, 37)) < 0.7
    gaps = generalised_recurrence_plot(np.ma.array(image, mask=~mask))
    masked = generalised_recurrence_plot(image, mask=mask)
    image[:] = 0
    assert (masked.threshold, masked.rate) == (gaps.threshold, gaps.rate)
    np.testing.assert_array_equal(masked[:], gaps[:])


def test_rate_of_constant_image_raises():
    with pytest.raises(InputError, match="the rate is 1"):
        generalised_recurrence_plot(np.ones((5, 5)))


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize(("offset", "dtype"), [(0, "f8"), (273.15, "f8"), (273.15, "f4")])
def test_ties_are_independent_of_unit_and_dtype(backend, channel_count, offset, dtype):
    counts = np.random.default_rng(1).integers(0, 9, (channel_count, 6, 7))
    options = {"channel_axis": 0, "backend": backend}
    expected = generalised_recurrence_plot(counts, threshold=3, **options)
    image = (counts / 10 + offset).astype(dtype)
    actual = generalised_recurrence_plot(image, threshold=0.3, **options)
    assert actual.rate == expected.rate
    np.testing.assert_array_equal(actual[:], expected[:])
    np.testing.assert_array_equal(actual.shift_profile().rate, expected.shift_profile().rate)


def test_mask_is_aligned_by_label():
    image = xr.DataArray(RANDOM.random((6, 6)), {"y": np.arange(6) / 10, "x": np.arange(6)})
    mask = (image.y < 0.25) & (image.x > 0)
    expected = generalised_recurrence_plot(image.values, mask=mask.values).pixels
    reordered = mask.T[::-1, ::-1].assign_coords(y=lambda item: item.y.astype("f4"))
    np.testing.assert_array_equal(
        generalised_recurrence_plot(image, mask=reordered).pixels, expected
    )
    with pytest.raises(InputError, match="labels of mask"):
        generalised_recurrence_plot(image, mask=mask.assign_coords(x=mask.x + 3))


@pytest.mark.parametrize("scale", [np.uint8(1), 1 / 255, np.uint16(257)])
def test_rgba_array_drops_alpha_and_transparent_pixels(scale):
    rgba = np.random.default_rng(2).integers(1, 256, (5, 6, 4), np.uint8)
    rgba[0, :2, 3] = 0, 255
    rgba = rgba * scale
    expected = generalised_recurrence_plot(rgba[..., :3], channel_axis=-1, mask=rgba[..., 3] > 0)
    actual = generalised_recurrence_plot(rgba, channel_axis=-1)
    np.testing.assert_array_equal(actual.pixels, expected.pixels)


def test_fourth_spectral_band_is_not_alpha():
    bands = np.random.default_rng(2).integers(0, 4000, (5, 6, 4), np.uint16)
    assert len(generalised_recurrence_plot(bands, channel_axis=-1).pixels) == 4


def test_device_input_returns_device_results(gpu):
    plot = generalised_recurrence_plot(select_engine(gpu).asarray(IMAGES["grey"][0]))
    assert is_device(plot[0])
    assert is_device(plot.shift_profile(2).rate)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((20, 20, 3)), {}, "channel_axis=-1"),
        ([[1.0]], {}, "two pixels"),
        ([[1, np.inf]], {}, "infinite"),
        (np.eye(3), {"rate": 5}, "rate"),
        (np.eye(3), {"rate": 0.1, "threshold": 1}, "only one"),
    ],
)
def test_invalid_input_error_names_cause(image, options, message):
    with pytest.raises(InputError, match=message):
        generalised_recurrence_plot(image, **options)


@pytest.mark.filterwarnings("ignore:many distances")
@pytest.mark.parametrize("kind", ["colour bytes", "volume with gaps"])
def test_figure_shows_selected_pixel(kind):
    plot = generalised_recurrence_plot(IMAGES[kind], rate=0.3, channel_axis=0)
    pixel = tuple(np.argwhere(plot.pixels[0] > 0)[7].tolist())
    drawn = plot.plot(pixel).axes[1].images[0].get_array()
    np.testing.assert_array_equal(drawn.filled(1) == 0, plot[pixel + pixel[:-2]])
    with pytest.raises(InputError, match="pixel must be"):
        plot.plot((99, 99))


@pytest.mark.slow
def test_dask_results_match_local_results(client):
    backends = Backend("cpu"), Backend("cpu", client=client)
    options = {"rate": 0.2, "channel_axis": 0}
    local, distributed = (
        generalised_recurrence_plot(IMAGES["colour"], backend=b, **options) for b in backends
    )
    assert (distributed.threshold, distributed.rate) == (local.threshold, local.rate)
    np.testing.assert_array_equal(distributed[1], local[1])
    np.testing.assert_array_equal(distributed.shift_profile().rate, local.shift_profile().rate)
