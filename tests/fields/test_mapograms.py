import importlib
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import gpurec
from gpurec.backend import select_engine
from gpurec.backend.primitives.fields import MISSING_BIN, Pixels
from gpurec.backend.storage import as_cube
from gpurec.core.arrays import map_arrays, to_host
from gpurec.fields.binning import bin_frames, find_edges
from gpurec.fields.geometry import Geometry, detect_geometry
from gpurec.fields.kernel import build_stencil
from gpurec.fields.mapograms import Blur, build_similarity_plan, compute_similarities
from gpurec.fields.source import read_time_series
from tests.emulator.counting import count_operations
from tests.reference import fields as reference

ACCURACY = {np.float32: 2e-6, np.float64: 1e-12}


def generate_frames(shape, seed=0):
    """Return frames with land, gaps, ties, an empty bin and an empty frame."""
    rng = np.random.default_rng(seed)
    frames = rng.normal(size=shape).round(1)
    frames[rng.random(shape) < 0.1] = np.nan
    frames[:, : shape[1] // 3, : shape[2] // 2] = np.nan
    frames[1] = np.abs(frames[1])
    frames[2] = np.nan
    return frames


@pytest.mark.parametrize("dtype", ACCURACY)
@pytest.mark.parametrize("shape", [(5, 7, 11), (4, 1, 37), (4, 35, 2)])
def test_similarity_matches_reference(backend, shape, dtype):
    frames, blurs = generate_frames(shape), [0, 1, 1.3, 2, 3.7, 60]
    actual = gpurec.mapogram_similarity(frames, blur=blurs, dtype=dtype, backend=backend)
    assert actual.dtype == dtype
    for matrix, blur in zip(actual, blurs, strict=True):
        assert np.abs(matrix - reference.compute_similarity(frames, blur)).max() < ACCURACY[dtype]
        assert (matrix == matrix.T).all()
        assert (np.diag(matrix) == 1).all()
        assert matrix.min() >= 0
        assert matrix.max() <= 1


@pytest.mark.usefixtures("tiny_tiles")
def test_similarity_handles_halos_and_empty_strips(backend):
    frames = generate_frames((5, 23, 5))
    frames[:, 7:16] = np.nan
    actual = gpurec.mapogram_similarity(frames, blur=[0, 4.5], bins=3, backend=backend)
    expected = [reference.compute_similarity(frames, blur, 3) for blur in (0, 4.5)]
    assert np.abs(actual - expected).max() < 2e-6


@pytest.mark.parametrize("dtype", ACCURACY)
@pytest.mark.parametrize(("width", "blur"), [(70, 55.5), (300, 81), (300, 81.5), (90, 1e30)])
def test_similarity_supports_wide_kernels(backend, width, blur, dtype):
    frames = generate_frames((4, 2, width))
    actual = gpurec.mapogram_similarity(frames, blur=blur, bins=2, dtype=dtype, backend=backend)
    assert np.abs(actual - reference.compute_similarity(frames, blur, 2)).max() < ACCURACY[dtype]


def test_packed_moments_do_not_overflow_at_largest_radius(gpu):
    engine, cpu = select_engine(gpu), select_engine("cpu")
    bins = np.zeros((2, 161, 161), np.uint8)
    bins[1, :, :100] = MISSING_BIN
    pixels = Pixels(np.int32([0, 80, 80, 160]), np.int32([0, 80, 160, 80]), np.ones(4))
    args = bins, (0, 0), build_stencil(1000, (80, 80)), pixels, np.full((2, 1), 1e-5)
    distances = [
        np.array([1, -1])
        @ to_host(each.fields.multiply_roots(*map_arrays(each.asarray, args)))
        @ [1, -1]
        for each in (engine, cpu)
    ]
    assert distances[0] == pytest.approx(distances[1], rel=1e-12)


@pytest.fixture(params=[1, 5])
def short_slices(request, monkeypatch):
    """The GPU's products use several launches and, with 5 multiprocessors, several slices."""
    launcher = importlib.import_module("gpurec.backend.cuda.fields.bhattacharyya")
    monkeypatch.setattr(launcher, "MIN_SLICE_LENGTH", 16)
    monkeypatch.setattr(launcher, "MAX_ADDITIONS", 4)
    monkeypatch.setattr(launcher.runtime, "count_multiprocessors", lambda: request.param)


@pytest.mark.usefixtures("short_slices")
@pytest.mark.parametrize(("dtype", "row_count"), [(np.float32, 131), (np.float64, 67)])
@pytest.mark.parametrize("length", [1, 77])
def test_gram_matrix_spans_tiles_slices_and_launches(backend, dtype, row_count, length):
    engine = select_engine(backend)
    rows = np.random.default_rng(1).integers(0, 9, (row_count, length)).astype(dtype)
    actual = to_host(engine.fields.compute_gram_matrix(engine.asarray(rows)))
    assert (actual == (rows[:, None] * rows).sum(axis=2)).all()


@pytest.mark.usefixtures("emulated")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_product_limit_of_a_launch_covers_all_slices(monkeypatch, dtype):
    launcher = importlib.import_module("gpurec.backend.cuda.fields.bhattacharyya")
    monkeypatch.setattr(launcher, "MAX_LAUNCH_PRODUCTS", {np.dtype(dtype).itemsize: 8 * 8 * 512})
    engine, rows = select_engine("cuda"), np.ones((8, 4096), dtype)
    with count_operations() as counts:
        actual = to_host(engine.fields.compute_gram_matrix(engine.asarray(rows)))
    assert (actual == 4096).all()
    assert sum(n for name, n in counts.operations.items() if "multiply_rows" in name) == 8


@pytest.mark.usefixtures("short_slices")
@pytest.mark.parametrize("length", [1, 777])
def test_count_equal_bins_spans_tiles_slices_and_launches(backend, length):
    engine = select_engine(backend)
    bins = np.random.default_rng(1).choice(np.uint8([0, 1, 2, MISSING_BIN]), (131, length))
    actual = to_host(engine.fields.count_equal_bins(engine.asarray(bins), 3))
    assert (actual == ((bins[:, None] == bins) & (bins != MISSING_BIN)).sum(axis=2)).all()


@pytest.mark.usefixtures("short_slices")
def test_similarity_spans_tiles_slices_and_launches(gpu):
    frames = generate_frames((131, 7, 9))
    actual = gpurec.mapogram_similarity(frames, backend=gpu)
    expected = gpurec.mapogram_similarity(frames, dtype=np.float64, backend="cpu")
    assert np.abs(actual - expected).max() < 2e-6
    assert (actual == actual.T).all()


@pytest.mark.parametrize("seed", range(30))
def test_similarity_of_tied_values_is_invariant_under_negation(seed):
    rng = np.random.default_rng(seed)
    levels, bins = rng.integers(2, 6), int(rng.integers(2, 8))
    frames = rng.choice(levels, (4, 3, 5), p=rng.dirichlet(np.ones(levels))).repeat(2, axis=0) - 1.0
    actual, negated = (gpurec.mapogram_similarity(x, bins=bins) for x in (frames, -frames))
    assert np.abs(actual - negated).max() < 2e-6
    assert np.abs(actual - reference.compute_similarity(frames, 2, bins)).max() < 2e-6


@pytest.mark.parametrize("dtype", ACCURACY)
def test_zeros_centred_on_median_get_separate_bin(backend, dtype):
    frames = np.array([[[-2, -1, 0.0, -0.0]], [[0.0, 0.0, 1, 2]]], dtype)
    for values in (frames, -frames):
        assert gpurec.mapogram_similarity(values, blur=0, bins=2, backend=backend)[0, 1] == 0


def test_texture_of_sea_ice_is_invariant_under_negation(data):
    field = gpurec.open_field(data / "fields" / "fice.nc")
    actual, negated = (gpurec.driving_force(values).texture for values in (field, -field))
    np.testing.assert_allclose(actual, negated, atol=1e-3)


def make_global_field(latitudes, longitude_count=12):
    frames = generate_frames((5, len(latitudes), longitude_count))
    longitudes = np.linspace(0, 360, longitude_count, endpoint=False)
    return xr.DataArray(frames, {"time": np.arange(5), "lat": latitudes, "lon": longitudes})


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("dims", [("lat", "lon"), ("lon", "lat")])
@pytest.mark.parametrize("longitude_count", [12, 13])
def test_blur_wraps_round_global_grid(backend, dims, longitude_count):
    field, blurs = make_global_field(np.arange(-20.0, 21, 10), longitude_count), [2.5, 40]
    actual = gpurec.mapogram_similarity(field.transpose("time", *dims), blur=blurs, backend=backend)
    expected = [reference.compute_similarity(field, blur, periodic=(0, 1)) for blur in blurs]
    assert np.abs(actual.values - expected).max() < 2e-6


@pytest.mark.parametrize("dtype", ACCURACY)
def test_pixels_are_weighted_by_area(backend, dtype):
    latitudes = np.arange(5.0, 90, 10)
    field = make_global_field(latitudes, 36)[..., :9]
    areas = detect_geometry(read_time_series(field, "field").labels).areas
    np.testing.assert_allclose(
        areas[:, 0] / areas[0, 0] * np.cos(np.radians(5)), np.cos(np.radians(latitudes)), rtol=0.01
    )
    actual = gpurec.mapogram_similarity(field, blur=[0, 3], dtype=dtype, backend=backend)
    expected = [reference.compute_similarity(field, blur, areas=areas) for blur in (0, 3)]
    assert np.abs(actual.values - expected).max() < ACCURACY[dtype]


def test_bins_accepts_foreign_device_array(emulated):
    import cupy

    frames, edges = generate_frames((4, 5, 6)), cupy.asarray([-0.5, 0.5])
    # Like a PyTorch tensor, it implements DLPack and has no `get` method.
    tensor = SimpleNamespace(__dlpack__=edges.__dlpack__, __dlpack_device__=edges.__dlpack_device__)
    actual = gpurec.mapogram_similarity(frames, bins=tensor)
    assert np.abs(actual - reference.compute_similarity(frames, 2, [-0.5, 0.5])).max() < 2e-6


def test_similarity_uploads_frames_once(emulated):
    frames = np.random.default_rng(5).normal(size=(60, 16, 16))
    with count_operations() as counts:
        gpurec.mapogram_similarity(frames, blur=[0, 2, 3], backend=emulated)
    assert counts.uploaded_bytes < 1.2 * frames.nbytes
    assert counts.launches <= 60


def test_planned_similarity_of_rebinned_values_does_not_synchronise(emulated):
    engine, frames = select_engine(emulated), generate_frames((6, 5, 7))
    values, reversed_values = (as_cube(engine, x.copy(), "frames") for x in (frames, frames[::-1]))
    binned = bin_frames(engine, values, (5, 7), find_edges(engine, values, 4), Geometry())
    options = [{}, {"vertical": False}, {"horizontal": False}]
    blurs = [Blur(3, **option) for option in options]
    plan = build_similarity_plan(engine, binned, blurs, np.dtype(np.float32))
    with count_operations() as counts:
        actual = compute_similarities(engine, binned.rebin_values(engine, reversed_values), plan)
    assert counts.launches <= 28
    assert counts.synchronisations == 0
    expected = [reference.compute_similarity(frames[::-1], 3, **option) for option in options]
    assert np.abs(actual.get() - expected).max() < 2e-6


@pytest.mark.parametrize("shape", [(6, 120, 900), (6, 700, 150)])
@pytest.mark.parametrize("limit", [None, "2MB"])
def test_float32_is_accurate_on_large_constant_regions(shape, limit):
    rng = np.random.default_rng(2)
    frames = np.kron(rng.integers(0, 2, (shape[0], 2, 3)), np.ones((shape[1] // 2, shape[2] // 3)))
    expected = gpurec.mapogram_similarity(frames, blur=[2, 9], dtype=np.float64)
    actual = gpurec.mapogram_similarity(
        frames, blur=[2, 9], backend=gpurec.Backend(memory_limit=limit)
    )
    assert np.abs(actual - expected).max() < 2e-6


@pytest.mark.parametrize("saturate", [np.maximum, np.minimum])
def test_similarity_distinguishes_mostly_tied_frames(backend, saturate):
    frames = np.random.default_rng(3).normal(size=(5, 8, 9))
    frames = saturate(frames, 0.85 if saturate is np.maximum else -0.85)
    actual = gpurec.mapogram_similarity(frames, backend=backend)
    assert np.abs(actual - reference.compute_similarity(frames, 2)).max() < 2e-6
    assert actual[np.triu_indices(5, 1)].max() < 0.99


def test_given_edges_are_closed_on_the_right(backend):
    frames = np.array([[[1, 2, 3]], [[0, 1.5, 2]]])
    actual = gpurec.mapogram_similarity(frames, blur=0, bins=[1, 2], backend=backend)
    assert actual[0, 1] == pytest.approx(2 / 3)


def test_float32_values_are_binned_by_float64_edges(backend):
    value = np.float32(0.1)  # slightly above the float64 0.1
    frames = np.array([[[value]], [[1]]], np.float32)
    assert gpurec.mapogram_similarity(frames, blur=0, bins=[0.1], backend=backend)[0, 1] == 1


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.tolist(),
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=2)[:, :, ::2],
        lambda x: x.astype(">f8"),
        lambda x: np.ma.array(np.nan_to_num(x, nan=1e20), mask=np.isnan(x)),
        lambda x: np.where(np.isnan(x), np.inf, x),
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: xr.DataArray(x.transpose(1, 2, 0), dims=("y", "x", "time")),
    ],
)
def test_similarity_is_independent_of_array_type(convert):
    frames = generate_frames((5, 6, 7))
    original = frames.copy()
    assert (
        gpurec.mapogram_similarity(convert(frames)) == gpurec.mapogram_similarity(original)
    ).all()
    np.testing.assert_array_equal(frames, original)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16])
def test_similarity_accepts_other_dtypes(backend, dtype):
    frames = (np.random.default_rng(4).integers(0, 3, (4, 5, 6)) * 127).astype(dtype)
    actual = gpurec.mapogram_similarity(frames, backend=backend)
    assert np.abs(actual - reference.compute_similarity(frames, 2)).max() < 2e-6


def test_similarity_keeps_labels_and_converts_kilometres():
    coords = {"time": np.arange(4), "lat": np.arange(-2.0, 3), "lon": np.arange(6.0)}
    field = xr.DataArray(generate_frames((4, 5, 6)), coords)
    actual = gpurec.mapogram_similarity(field, blur=[0, "333.5 km"])
    assert actual.dims == ("blur", "time", "other_time")
    assert actual.blur.values == pytest.approx([0, 3], abs=0.01)


def test_device_input_stays_on_the_device(emulated):
    import cupy

    frames = generate_frames((4, 5, 6))
    actual = gpurec.mapogram_similarity(cupy.asarray(frames))
    assert isinstance(actual, cupy.ndarray)
    assert np.abs(actual.get() - reference.compute_similarity(frames, 2)).max() < 2e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blur": -1}, "blur"),
        ({"blur": np.nan}, "blur"),
        ({"blur": []}, "blur"),
        ({"blur": "3 km"}, "coordinates"),
        ({"bins": 1}, "bins"),
        ({"bins": 2.5}, "bins"),
        ({"bins": [2, 1]}, "rising"),
        ({"dtype": int}, "dtype"),
        ({"frames": np.zeros((4, 5))}, r"\(T, H, W\)"),
        ({"frames": np.full((4, 5, 6), np.nan)}, "every value is missing"),
        ({"frames": np.zeros((10**6, 1, 1))}, "TB of memory"),
    ],
)
def test_similarity_rejects_invalid_input(options, message):
    with pytest.raises(gpurec.InputError, match=message):
        gpurec.mapogram_similarity(**({"frames": generate_frames((4, 5, 6))} | options))
