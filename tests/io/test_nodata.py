"""No-data values: one rule for undeclared codes, and netCDF4's rules for declared ones."""

import os

import numpy as np
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from gpurec import InputError, open_field, read_image
from gpurec.io.nodata import find_nodata_codes

netCDF4 = pytest.importorskip("netCDF4")

HEIGHTS = np.random.default_rng(0).integers(0, 300, (6, 8, 9)).astype(np.float32)
DIMS = ("time", "y", "x")


def write_array(path, values):
    if path.suffix == ".nc":
        xr.DataArray(values, dims=DIMS, name="v").to_netcdf(path)
    else:
        {".npy": np.save, ".tif": tifffile.imwrite, ".txt": np.savetxt}[path.suffix](path, values)
    return path


def load_field(path, **options):
    return open_field(path, **options).values


READERS = [(read_image, name, 0) for name in ("a.txt", "a.npy", "a.tif")] + [
    (load_field, name, slice(None)) for name in ("a.nc", "a.npy", "a.tif")
]


@pytest.mark.parametrize(("reader", "name", "index"), READERS)
@pytest.mark.parametrize(
    ("code", "dtype"), [(-9999, "i2"), (-32768, "i2"), (9999, "u2"), (-99.99, "f4"), (1e30, "f4")]
)
def test_undeclared_code_is_masked_in_every_format(tmp_path, reader, name, index, code, dtype):
    values = np.where(HEIGHTS > 280, code, HEIGHTS).astype(dtype)[index]
    path = write_array(tmp_path / name, values)
    with pytest.warns(UserWarning, match=f"{name}: .* is read as missing") as caught:
        assert_array_equal(reader(path), np.where(HEIGHTS > 280, np.nan, HEIGHTS)[index])
    assert len(caught) == 1
    assert_array_equal(reader(path, missing=[]), values)


@pytest.mark.parametrize(("reader", "name", "index"), READERS)
@pytest.mark.filterwarnings("error::UserWarning")
def test_saturated_value_is_data_unless_listed(tmp_path, reader, name, index):
    values = np.where(HEIGHTS > 280, 999, HEIGHTS)[index]
    path = write_array(tmp_path / name, values)
    assert_array_equal(reader(path), values)
    assert_array_equal(reader(path, missing=[999]), np.where(values == 999, np.nan, values))


def test_codes_outside_the_sample_are_masked_in_any_selection(tmp_path):
    values = np.random.default_rng(1).normal(size=(500, 4, 5))
    values[1], values[2, 0], values[2, 1] = -9999, -999, -9999
    expected = np.where(values < -900, np.nan, values)
    for key in (np.s_[:], np.s_[1], np.s_[2, :2]):
        with pytest.warns(UserWarning, match="is read as missing"):
            assert_array_equal(
                open_field(write_array(tmp_path / "a.npy", values))[key], expected[key]
            )


@pytest.mark.parametrize("seed", range(20))
def test_measurements_contain_no_code(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(rng.uniform(-50, 50), 10 ** rng.uniform(0, 4), 20_000).round(seed % 3)
    assert find_nodata_codes(values) == []


@pytest.mark.parametrize(
    ("dtype", "tag", "stored"),
    [
        ("i2", "32767", 32767),
        ("i2", "-32768.0", -32768),
        ("f4", "-3.40282e+38", np.finfo("f4").min),
        ("f4", "-77.7", -77.7),
    ],
)
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_declared_tiff_value_is_the_only_code(tmp_path, dtype, tag, stored, compression):
    values, path = np.array([[0, 5], [-9999, stored]], dtype), tmp_path / "a.tif"
    tifffile.imwrite(path, values, extratags=[(42113, "s", 0, tag)], compression=compression)
    assert_array_equal(read_image(path), [[0, 5], [-9999, np.nan]])
    assert_array_equal(open_field(path)[0], [[0, 5], [-9999, np.nan]])


def test_absent_tiles_of_sparse_tiff_are_missing(tmp_path):
    tiles, tags = iter([np.zeros((16, 16), "i2"), None]), [(42113, "s", 0, "32767")]
    options = {"shape": (32, 16), "dtype": "i2", "tile": (16, 16), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "a.tif", tiles, extratags=tags, **options)
    assert_array_equal(read_image(tmp_path / "a.tif")[:, 0], [0] * 16 + [np.nan] * 16)


def test_declared_netcdf_value_is_the_only_code(tmp_path):
    values = np.where(HEIGHTS > 280, -9999, HEIGHTS)
    record = xr.DataArray(values, dims=DIMS, name="v", attrs={"_FillValue": np.float32(7)})
    record.to_netcdf(tmp_path / "a.nc")
    assert_array_equal(open_field(tmp_path / "a.nc"), np.where(values == 7, np.nan, values))


@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [
        ("i2", {"scale_factor": 0.01}),
        ("i2", {"scale_factor": np.float32(0.5), "add_offset": np.float32(3), "valid_min": 10}),
        ("i2", {"valid_max": np.int16(250), "missing_value": np.int16([3, 4])}),
        ("i4", {"valid_range": [20.0, 200.0]}),
        ("i2", {"valid_max": 200.5}),
        ("i1", {"_Unsigned": "true", "valid_range": np.int8([5, -56])}),
        ("i1", {"_Unsigned": "true", "missing_value": np.int8(-1), "scale_factor": 2.0}),
        ("u1", {}),
        ("f4", {"valid_min": np.float32(100)}),
        ("f8", {}),
    ],
)
@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_masking_matches_netcdf4(tmp_path, name, dtype, attrs):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as dataset:
        for dim, size in zip(DIMS, HEIGHTS.shape, strict=True):
            dataset.createDimension(dim, size)
        variable = dataset.createVariable("v", dtype, DIMS)
        variable[:5] = HEIGHTS[:5].astype(int).astype(dtype)
        variable.setncatts(attrs)
        expected = variable[:].astype(float).filled(np.nan)
    if name == "a.zarr":
        pytest.importorskip("zarr")
        with xr.open_dataset(tmp_path / "a.nc", mask_and_scale=False) as dataset:
            dataset.drop_encoding().to_zarr(tmp_path / name, consolidated=False)
    assert_allclose(open_field(tmp_path / name), expected, rtol=1e-7)


@pytest.mark.filterwarnings("error::UserWarning")
def test_valid_range_in_unpacked_units_is_ignored(tmp_path):
    stored = (HEIGHTS * 10).astype(np.int16)
    attrs = {"scale_factor": 0.01, "valid_range": np.float32([-5, 40])}
    xr.DataArray(stored, dims=DIMS, name="v", attrs=attrs).to_netcdf(tmp_path / "a.nc")
    assert_allclose(open_field(tmp_path / "a.nc"), stored / 100)


def test_valid_range_that_excludes_many_values_is_reported(tmp_path):
    record = xr.DataArray(HEIGHTS, dims=DIMS, name="v", attrs={"valid_max": 200.0})
    record.to_netcdf(tmp_path / "a.nc")
    with pytest.warns(UserWarning, match="outside valid_max = 200"):
        assert_array_equal(np.isnan(open_field(tmp_path / "a.nc")), HEIGHTS > 200)


@pytest.mark.parametrize("file_format", ["CLASSIC", "64BIT", "64BIT_DATA"])
@pytest.mark.parametrize("unlimited_dims", [[], ["time"]])
def test_classic_netcdf_without_its_last_value_raises(tmp_path, file_format, unlimited_dims):
    path, attrs = tmp_path / "a.nc", {"history": "x" * 5001, "levels": [1.5, 2.5]}
    record = xr.DataArray(HEIGHTS, {"time": range(6)}, DIMS, "v", attrs)
    options = {"format": f"NETCDF3_{file_format}", "unlimited_dims": unlimited_dims}
    record.to_dataset().assign_attrs(attrs).to_netcdf(path, engine="netcdf4", **options)
    assert_array_equal(open_field(path), HEIGHTS)
    # The library may leave unused bytes after the data.
    os.truncate(path, path.read_bytes().rfind(HEIGHTS[-1].astype(">f4").tobytes()) + 4 * 71)
    with pytest.raises(InputError, match="is truncated"):
        open_field(path)


@pytest.mark.parametrize("file_format", ["CLASSIC", "64BIT_OFFSET", "64BIT_DATA"])
@pytest.mark.parametrize("time_length", [6, None])
@pytest.mark.parametrize("names", [["v"], ["other", "v"]])
def test_classic_netcdf_with_padded_header_needs_its_last_byte(
    tmp_path, file_format, time_length, names
):
    path, values = tmp_path / "a.nc", np.full((6, 3, 3), 0x1234, np.int16)
    with netCDF4.Dataset(path, "w", format=f"NETCDF3_{file_format}") as dataset:
        dataset.setncatts({"title": "Température", "padding": "x" * 9000})
        for dim, size in zip(DIMS, (time_length, 3, 3), strict=True):
            dataset.createDimension(dim, size)
        for name in names:
            dataset.createVariable(name, "i2", DIMS)[:] = values
        dataset.delncattr("padding")  # the header shrinks, and the data stay at their offsets
    size = path.read_bytes().rfind(b"\x12\x34") + 2
    os.truncate(path, size)
    assert_array_equal(open_field(path, "v"), values)
    os.truncate(path, size - 1)
    with pytest.raises(InputError, match=f"has {size - 1} of {size} bytes"):
        open_field(path, "v")


def test_valid_range_that_excludes_few_measurements_is_reported_and_optional(tmp_path):
    anomalies = np.random.default_rng(2).normal(size=(50, 8, 9))
    anomalies[0, 0, 0] = -7
    attrs = {"valid_range": [-1.8, 45.0], "_FillValue": -7.0}
    xr.DataArray(anomalies, dims=DIMS, name="v", attrs=attrs).to_netcdf(tmp_path / "a.nc")
    with pytest.warns(UserWarning, match=r"outside valid_range .* `missing=\[\]` keeps them"):
        assert_array_equal(np.isnan(open_field(tmp_path / "a.nc")), anomalies < -1.8)
    assert_array_equal(np.isnan(open_field(tmp_path / "a.nc", missing=[])), anomalies == -7)


def test_tiff_nodata_tag_applies_to_palette_indices_only(tmp_path):
    palette = np.zeros((3, 256), np.uint16)
    palette[0, 1] = 0xFF00
    options = {"colormap": palette, "extratags": [(42113, "s", 0, "0")]}
    tifffile.imwrite(tmp_path / "a.tif", np.uint8([[0, 1]]), photometric="palette", **options)
    assert_array_equal(read_image(tmp_path / "a.tif"), [[[np.nan] * 3, [255, 0, 0]]])
