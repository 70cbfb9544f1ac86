"""The graph of an image equals the all-pairs formula."""

import tracemalloc

import numpy as np
import pytest

import gpurec
from gpurec.backend import select_engine
from gpurec.systems.images import equal_histogram_images
from tests.reference.networks import compute_pixel_adjacency, compute_pixel_weights

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 256, (11, 13)).astype(np.uint8)
WITH_MISSING = np.where(RNG.random((9, 17)) < 0.2, np.nan, RNG.normal(size=(9, 17)))
SHORT_RANGE = {"sigma": 6, "threshold": 0.7}
CASES = {
    "bytes": (GREY, SHORT_RANGE),
    "defaults": (RNG.integers(0, 40, (3, 60)), {}),
    "floats with NaN": (WITH_MISSING, SHORT_RANGE),
    "float32": (RNG.random((9, 9), np.float32), SHORT_RANGE),
    "large offset": (GREY + 1e12, SHORT_RANGE),
    "colour": (RNG.integers(0, 256, (9, 10, 3)), {**SHORT_RANGE, "channel_axis": -1}),
    "float channels": (RNG.random((2, 9, 10)), {**SHORT_RANGE, "channel_axis": 0}),
    "16-bit colour": (RNG.integers(0, 2**16, (9, 8, 3)), {**SHORT_RANGE, "channel_axis": 2}),
    "volume": (RNG.integers(0, 9, (4, 5, 7)), {**SHORT_RANGE, "spacing": (3, 1, 0.5)}),
    "line": (RNG.random(130), SHORT_RANGE),
    "mask": (GREY, {**SHORT_RANGE, "mask": (GREY > 30) & (GREY < 200)}),
    "given range": (GREY, {**SHORT_RANGE, "data_range": 100}),
    "closeness": (GREY, {"closeness": lambda d: 1 / (1 + d / 9), "threshold": 0.6}),
    # Differences of 1 to 3 in 10 land on the threshold itself, where rounding decides.
    "ties": (GREY % 11, {"closeness": lambda d: 1.0 * (d <= 5), "threshold": 0.7}),
    "float ties": (GREY % 11 / 10, {"closeness": lambda d: 1.0 * (d <= 5), "threshold": 0.7}),
    "flat": (np.full((8, 9), 3.5), SHORT_RANGE),
    "complete": (GREY[:5], {"threshold": 0}),
    "edgeless": (GREY[:5], {"threshold": 1}),
    "huge range": (GREY * 1e300, SHORT_RANGE),
    "tiny range": (GREY * 1e-300, SHORT_RANGE),
    "one pixel": ([[1]], {}),
}


def to_dense(net):
    return net.to_scipy().toarray()


def test_graph_spans_launches(gpu, monkeypatch):
    monkeypatch.setattr("gpurec.backend.cuda.networks.pixels.MAX_LAUNCH_ROWS", 50)
    actual, expected = (gpurec.spatial_network(GREY, backend=name) for name in (gpu, "cpu"))
    np.testing.assert_array_equal(to_dense(actual), to_dense(expected))


def assert_matches_formula(image, options, backend):
    net, expected = (
        gpurec.spatial_network(image, backend=backend, **options),
        compute_pixel_adjacency(image, **options),
    )
    np.testing.assert_array_equal(net.degree()[net.node_index() >= 0], expected.sum(axis=1))
    np.testing.assert_array_equal(to_dense(net), expected)
    assert net.to_scipy().has_canonical_format


@pytest.mark.parametrize("name", CASES)
def test_graph_matches_formula(backend, name):
    assert_matches_formula(*CASES[name], backend)


@pytest.mark.parametrize("name", ["floats with NaN", "volume"])
def test_graph_does_not_depend_on_tiles(backend, tiny_tiles, name):
    assert_matches_formula(*CASES[name], backend)


@pytest.mark.parametrize("shape", [(41, 53), (2, 1100), (11, 12, 13)])
def test_skipping_distant_blocks_loses_no_edges(backend, shape):
    image = np.random.default_rng(1).normal(size=shape).cumsum(axis=-1)
    assert_matches_formula(image, {"sigma": 12, "threshold": 0.9}, backend)


def test_random_images_and_rules():
    hypothesis = pytest.importorskip("hypothesis")
    from hypothesis import strategies as st

    @hypothesis.settings(max_examples=60)
    @hypothesis.given(
        st.lists(st.integers(1, 9), min_size=2, max_size=4),
        st.sampled_from([2, 21, 2**20]),
        st.sampled_from([1, 0.1]),
        st.floats(0.5, 30),
        st.floats(0, 1),
    )
    def check_image(shape, levels, scale, sigma, threshold):
        image = np.random.default_rng(0).integers(0, levels, shape) * scale
        assert_matches_formula(
            image, {"sigma": sigma, "threshold": threshold, "channel_axis": 0}, "cpu"
        )

    check_image()


@pytest.mark.parametrize("name", ["floats with NaN", "colour", "volume", "flat"])
def test_weights(name):
    image, options = CASES[name]
    rule = {key: value for key, value in options.items() if key != "threshold"}
    expected = compute_pixel_weights(image, **rule) * compute_pixel_adjacency(image, **options)
    actual = gpurec.spatial_network(image, **options).to_scipy(weights=True)
    np.testing.assert_allclose(actual.toarray(), expected, rtol=1e-14)


def test_degrees_of_the_papers_figure_9():
    images = equal_histogram_images()
    stripes = gpurec.spatial_network(images["stripes"]).degree()
    assert (stripes.min(), stripes.max()) == (238, 475)
    assert (stripes > 450).mean() == pytest.approx(0.465, abs=5e-4)
    assert (gpurec.spatial_network(images["checkerboard"]).degree() == 399).sum() == 5272


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: np.broadcast_to(a, a.shape),
        lambda a: a.astype(">u2") * np.uint16(257),
        lambda a: a.astype(">f8"),
        lambda a: (a.astype(int) - 128).astype(np.int8),
        lambda a: a.astype(np.float16),
    ],
)
def test_graph_is_independent_of_dtype_and_layout(convert):
    image = convert(GREY)
    before = np.array(image)
    np.testing.assert_array_equal(
        to_dense(gpurec.spatial_network(image, **SHORT_RANGE)),
        compute_pixel_adjacency(GREY, **SHORT_RANGE),
    )
    np.testing.assert_array_equal(image, before)


def test_booleans():
    actual = to_dense(gpurec.spatial_network(GREY > 99, **SHORT_RANGE))
    np.testing.assert_array_equal(actual, compute_pixel_adjacency(GREY > 99, **SHORT_RANGE))


def test_masked_pixels_and_fill_values_are_excluded():
    is_masked = GREY % 5 == 0
    net = gpurec.spatial_network(
        np.ma.array(np.where(is_masked, -9999, GREY.astype(int)), mask=is_masked), **SHORT_RANGE
    )
    np.testing.assert_array_equal(
        to_dense(net), compute_pixel_adjacency(GREY, mask=~is_masked, **SHORT_RANGE)
    )
    np.testing.assert_array_equal(np.isnan(net.clustering()), is_masked)


def test_network_does_not_alias_input_or_results():
    image = GREY.astype(np.float32)
    net = gpurec.spatial_network(image, **SHORT_RANGE)
    image[:] = 0
    net.degree()[:] = 0
    np.testing.assert_array_equal(
        net.degree().ravel(), compute_pixel_adjacency(GREY, **SHORT_RANGE).sum(axis=1)
    )


def test_results_keep_labels():
    xarray = pytest.importorskip("xarray")
    image, options = CASES["float channels"]
    labelled = xarray.DataArray(
        image, {"band": ["r", "g"], "y": np.arange(9) * 2}, ("band", "y", "x")
    )
    degree = gpurec.spatial_network(labelled, **options).degree()
    assert (degree.dims, degree.name, list(degree.coords)) == (("y", "x"), "degree", ["y"])
    np.testing.assert_array_equal(degree, gpurec.spatial_network(image, **options).degree())


def test_device_input_gives_device_results(gpu):
    xp = select_engine(gpu).xp
    degree = gpurec.spatial_network(xp.asarray(GREY), **SHORT_RANGE).degree()
    assert isinstance(degree, xp.ndarray)
    np.testing.assert_array_equal(
        degree.get().ravel(), compute_pixel_adjacency(GREY, **SHORT_RANGE).sum(axis=1)
    )


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((20, 20, 3)), {}, "channel_axis=-1"),
        (np.zeros((2, 2, 2, 2)), {}, "one to three axes"),
        (np.zeros((0, 4)), {}, "one to three axes"),
        (GREY, {"channel_axis": 2}, "no axis"),
        (np.full((2, 2), np.nan), {}, "every pixel"),
        ([[0, np.inf]], {}, r"infinite at \(0, 1\)"),
        (GREY, {"mask": np.ones((2, 2))}, "mask must have"),
        (GREY, {"threshold": 95}, "from 0 to 1"),
        (GREY, {"sigma": 0}, "sigma"),
        (GREY, {"data_range": -1}, "data_range"),
        (GREY, {"spacing": (1, 2, 3)}, "each of 2 axes"),
        (GREY, {"closeness": lambda d: d}, "must not rise"),
        (GREY, {"closeness": lambda d: d * np.nan}, "finite"),
    ],
)
def test_invalid_input_raises(image, options, message):
    with pytest.raises(gpurec.InputError, match=message):
        gpurec.spatial_network(image, **options)


def test_zero_threshold_on_large_image_raises():
    with pytest.raises(gpurec.TooLargeError, match=r"1,000,000 pixels need 4.0e\+12.*`resize=`"):
        gpurec.spatial_network(np.zeros((1000, 1000)), threshold=0)


def test_degree_fits_budget_that_graph_exceeds():
    net = gpurec.spatial_network(
        np.zeros((300, 300)), backend=gpurec.Backend("cpu", memory_limit="4MB")
    )
    is_in_stencil = np.hypot(*np.mgrid[-30:31, -30:31]) <= 75 * np.sqrt(-2 * np.log(0.95))
    assert net.degree()[150, 150] == is_in_stencil.sum() - 1
    with pytest.raises(gpurec.TooLargeError, match=r"90,000 pixels.*MB.*`resize=`"):
        net.clustering()


def test_measures_stay_within_memory_limit():
    image = np.random.default_rng(0).integers(0, 256, (50, 60))
    expected = gpurec.spatial_network(image, backend="cpu").measures()
    tracemalloc.start()
    try:
        small_budget = gpurec.Backend("cpu", memory_limit="5MB")
        actual = gpurec.spatial_network(image, backend=small_budget).measures()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert actual == expected
    assert peak < 5e6


@pytest.mark.slow
def test_degree_of_a_4096_square_image():
    image = np.tile(np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8), (64, 64))
    degree = gpurec.spatial_network(image, backend=gpurec.Backend(memory_limit="400MB")).degree()
    expected = gpurec.spatial_network(image[:192, :192]).degree()[64:128, 64:128]
    np.testing.assert_array_equal(degree[64:-64, 64:-64], np.tile(expected, (62, 62)))
