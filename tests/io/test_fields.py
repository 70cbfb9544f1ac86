import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal
from PIL import Image

from gpurec import InputError, open_field
from gpurec.io.fields import frames, netcdf

pytest.importorskip("netCDF4")

VALUES = np.random.default_rng(0).normal(size=(36, 5, 8)).astype(np.float32)
MONTHS = pd.date_range("2000-01", periods=36, freq="MS")
LAT, LON = np.arange(-20.0, 30, 10), np.arange(0.0, 360, 45)


def make_record(**coords):
    coords = {"time": MONTHS, "lat": LAT, "lon": LON} | coords
    return xr.DataArray(VALUES, coords, ("time", "lat", "lon"), name="sst")


def make_cf_record(values, units, calendar=None):
    attrs = {"units": units} | ({"calendar": calendar} if calendar else {})
    return make_record(time=("time", values, attrs))


def format_dates(field):
    return field.time.dt.strftime("%Y-%m-%d").values.tolist()


@pytest.fixture
def save(tmp_path):
    def write_netcdf(data, name="a.nc", **options):
        data.to_netcdf(tmp_path / name, **options)
        return tmp_path / name

    return write_netcdf


def test_files_and_frames_out_of_order_are_sorted(save, tmp_path):
    files = [
        save(make_record()[part], f"{n}.nc") for n, part in enumerate(np.s_[30:, 29:9:-1, :10])
    ]
    for paths in (files, tmp_path, str(tmp_path / "*.nc")):
        xr.testing.assert_equal(open_field(paths), make_record())


def test_single_frame_files_with_scalar_time_are_joined(save, tmp_path):
    for step in range(4):
        save(make_record()[step], f"{9 - step}.nc")
    xr.testing.assert_equal(open_field(tmp_path), make_record()[:4])


@pytest.mark.parametrize(
    "key",
    [
        np.s_[7],
        np.s_[8:22, 1:3],
        np.s_[::-5, :, ::3],
        np.s_[[30, 2, 2, 11], -1, [7, 0, 1]],
        np.s_[3, 2, 1],
        np.s_[5:5],
    ],
)
def test_indexing_spans_files_and_blocks(save, monkeypatch, key):
    monkeypatch.setattr(netcdf, "BLOCK_BYTES", 500)
    field = open_field([save(make_record()[10:], "b.nc"), save(make_record()[:10])])
    assert_array_equal(field[key].values, make_record()[key].values)


def test_reads_from_threads_and_after_pickling(save):
    field = open_field([save(make_record()[10:], "b.nc"), save(make_record()[:10])])
    field = pickle.loads(pickle.dumps(field))
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: field[:, row].values, range(5)))
    assert_array_equal(np.stack(rows, axis=1), VALUES)


def test_repeated_timestamps_error_names_files(save):
    with pytest.raises(InputError, match=r"repeated in .*a\.nc.*b\.nc: 2000-10-01, 2000-11-01;"):
        open_field([save(make_record()[:11]), save(make_record()[9:], "b.nc")])


def test_files_with_different_grid_or_units_raise(save):
    first = save(make_record()[:9].assign_attrs(units="degC"))
    later = make_record()[9:]
    for other, message in [
        (later[:, ::-1], "lat differs"),
        (later[:, 1:], "share one grid"),
        (later.assign_attrs(units="K"), "in degC .* but in K"),
    ]:
        with pytest.raises(InputError, match=message):
            open_field([first, save(other, "b.nc")])
    assert len(open_field([first, save(later.assign_attrs(units="Celsius"), "b.nc")])) == 36


@pytest.mark.parametrize("dims", [("lat", "lon", "T"), ("lon", "T", "lat")])
def test_time_comes_first_under_any_name(save, dims):
    xr.testing.assert_equal(
        open_field(save(make_record().rename(time="T").transpose(*dims))), make_record()
    )


def test_stations_and_single_row_frames_keep_their_shape(save):
    stations = xr.DataArray(VALUES[:, 0].T, {"time": MONTHS}, ("site", "time"), name="rain")
    stations.coords.update({"lat": ("site", np.arange(8.0)), "lon": ("site", LON)})
    assert_array_equal(open_field(save(stations)), VALUES[:, 0])
    assert open_field(save(stations, "b.nc"), region=(1, 7, -50, 100)).lat.values.tolist() == [
        1,
        2,
        7,
    ]
    assert open_field(save(make_record()[:, :1], "c.nc")).shape == (36, 1, 8)


def test_several_variables_are_listed_but_bounds_and_masks_are_not(save):
    data = make_record().to_dataset().assign(land=make_record()[0].drop_vars("time"))
    data["time_bnds"] = ("time", "nv"), np.zeros((36, 2))
    assert open_field(save(data)).name == "sst"
    path = save(data.assign(salt=make_record() + 1), "b.nc")
    for name in (None, "SST"):
        with pytest.raises(InputError, match=r"one of sst, salt with `variable=`"):
            open_field(path, name)
    assert_array_equal(open_field(path, "salt"), VALUES + 1)


def test_level_selects_coordinate_value(save):
    two_levels = xr.concat(
        [make_record(), make_record() + 1], pd.Index([0.494025, 10.5], name="depth")
    )
    path = save(two_levels)
    with pytest.raises(InputError, match=r"depth \(0.494025, 10.5\).*`level=0.494025`"):
        open_field(path)
    with pytest.raises(InputError, match="has no depth 5"):
        open_field(path, level=5)
    assert_array_equal(open_field(path, level=0.49), VALUES)
    assert_array_equal(open_field(path, level="10.5"), VALUES + 1)
    assert_array_equal(open_field(save(two_levels[:1], "b.nc")), VALUES)
    members = save(xr.concat([two_levels, -two_levels], "member"), "c.nc")
    assert_array_equal(open_field(members, level="member=1,depth=10.5"), -VALUES - 1)


@pytest.mark.parametrize("stored_from", [0, -180])
@pytest.mark.parametrize(
    ("west", "east", "columns"),
    [(-50, 50, [7, 0, 1]), (310, 50, [7, 0, 1]), (130, 230, [3, 4, 5]), (130, -130, [3, 4, 5])],
)
def test_region_across_a_seam_is_contiguous(save, stored_from, west, east, columns):
    data = make_record(lon=(LON - stored_from) % 360 + stored_from).sortby("lon")[:, ::-1]
    field = open_field(save(data), region=(-10, 10, west, east))
    assert_array_equal(field, VALUES[:, 3:0:-1][..., columns])
    assert_array_equal(np.diff(field.lon), [45, 45])
    assert_array_equal(field.lon % 360, LON[columns])


def test_regional_file_split_at_the_date_line_is_joined(save):
    lon = np.arange(160.0, 200, 5)
    field = open_field(save(make_record(lon=(lon + 180) % 360 - 180).sortby("lon")))
    xr.testing.assert_equal(field, make_record(lon=lon))


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ((50, 60, 0, 90), "contains no point"),
        ((9, 0, 0, 9), "south <= north"),
        ((0, 9, 60, 10), "both ends"),
    ],
)
def test_invalid_region_raises(save, region, message):
    with pytest.raises(InputError, match=message):
        open_field(save(make_record(lon=np.arange(0.0, 80, 10))), region=region)


@pytest.mark.parametrize(
    ("values", "units", "calendar", "last"),
    [
        (np.arange(36) * 30, "days since 2000-01-30", "360_day", "2002-12-30"),
        (np.arange(36) * 365, "days since 2000-01-01", "noleap", "2035-01-01"),
        (np.arange(36), "months since 2000-01-31", None, "2002-12-31"),
        (np.arange(36) + 0.5, "months since 1960-01-01", "360", "1962-12-16"),
        (np.arange(36) / 12, "years since 2000-1-1", None, "2002-12-01"),
        (np.arange(36) / 24, "days since 2500-01-01 00:00", "gregorian", "2500-01-02"),
        (np.arange(36) * 24 + 17522904, "hours since 1-1-1 00:00:0.0", None, "2000-02-05"),
        (np.arange(36) * 1e4 + 19000615.5, "day as %Y%m%d.%f", None, "1935-06-15"),
    ],
)
def test_calendars_are_decoded(save, values, units, calendar, last):
    field = open_field(save(make_cf_record(values, units, calendar)))
    assert format_dates(field)[-1] == last
    assert len(open_field(field.encoding["source"], start=last)) >= 1


def test_without_units_time_is_step_numbers(save):
    assert_array_equal(open_field(save(make_record().drop_vars("time"))).time, range(36))
    field = open_field(
        save(make_record(time=np.arange(36) * 6).rename(time="timestep"), "b.nc"), end=12
    )
    assert_array_equal(field.time, [0, 6, 12])


def test_calendar_that_contradicts_time_steps_raises(save):
    path = save(make_cf_record((MONTHS - MONTHS[0]).days, "days since 2000-01-01", "360_day"))
    with pytest.raises(InputError, match='`calendar="standard"`'):
        open_field(path)
    assert_array_equal(open_field(path, calendar="standard").time, MONTHS)
    thirty_day_path = save(make_cf_record(np.arange(36) * 30, "days since 2000-01-01"), "b.nc")
    with pytest.raises(InputError, match='calendar="360_day"'):
        open_field(thirty_day_path)
    with pytest.raises(InputError, match="one of standard"):
        open_field(path, calendar="mayan")


def test_start_and_end_select_period(save):
    path = save(make_record())
    xr.testing.assert_equal(open_field(path, start="2000-06", end=2001), make_record()[5:24])
    for options, message in [
        ({"start": "01/02/2001"}, "`start=` must be a date"),
        ({"end": "1999"}, "runs from 2000-01-01 to 2002-12-01"),
        ({"end": "2001-13"}, "is not a valid date"),
    ]:
        with pytest.raises(InputError, match=message):
            open_field(path, **options)


def test_fill_values_flags_and_unwritten_cells_are_missing(save):
    stored = np.arange(VALUES.size).reshape(VALUES.shape).astype(np.int16) % 101
    stored[0, 0, :2] = -1, 254
    attrs = {"_FillValue": -1, "scale_factor": 0.01, "valid_range": np.int16([0, 100])}
    field = open_field(save(make_record().copy(data=stored).assign_attrs(attrs)))
    np.testing.assert_allclose(field, np.where((stored < 0) | (stored > 100), np.nan, stored / 100))
    kelvin = (make_record() + 273).where(make_record() < 2, 9.96921e36).assign_attrs(valid_max=45.0)
    assert_array_equal(np.isnan(open_field(save(kelvin, "b.nc"))), VALUES >= 2)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_zarr_store_equals_source(tmp_path):
    pytest.importorskip("zarr")
    make_record().to_zarr(tmp_path / "a.zarr", encoding={"sst": {"chunks": (7, 2, 8)}})
    xr.testing.assert_equal(open_field(tmp_path / "a.zarr"), make_record())


def write_pages(path, stack):
    with tifffile.TiffWriter(path) as file:
        for frame in stack:
            file.write(frame)


def write_lzw(path, stack):
    first, *rest = map(Image.fromarray, stack)
    first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", np.save),
        ("a.npy", lambda path, stack: np.save(path, np.asfortranarray(stack.astype(">f4")))),
        ("a.tif", tifffile.imwrite),
        ("a.tif", lambda path, stack: tifffile.imwrite(path, stack, imagej=True, byteorder=">")),
        ("a.tif", lambda path, stack: tifffile.imwrite(path, stack, compression="zlib")),
        ("a.tif", write_pages),
        ("a.tif", write_lzw),
    ],
)
def test_npy_and_tiff_stacks_equal_source(tmp_path, monkeypatch, name, write):
    monkeypatch.setattr(frames, "BLOCK_BYTES", 1000)
    write(tmp_path / name, VALUES)
    field = open_field(tmp_path / name)
    assert_array_equal(field, VALUES)
    assert_array_equal(field[9:20, 1:3, 2:], VALUES[9:20, 1:3, 2:])


@pytest.mark.parametrize("shape", [(5, 90, 200), (5, 20_000)])
def test_strips_of_large_npy_frames_equal_source(tmp_path, shape):
    values = np.random.default_rng(2).normal(size=shape).astype(">f8")
    np.save(tmp_path / "a.npy", values)
    field = open_field(tmp_path / "a.npy")
    for key in (np.s_[1:4, 7:19], np.s_[:, -1], np.s_[::2, 3:9, 50:70]):
        assert_array_equal(field[key[: len(shape)]], values[key[: len(shape)]])


def test_image_directory_is_read_in_natural_order(tmp_path):
    stack = np.random.default_rng(1).integers(0, 256, (12, 5, 8), np.uint8)
    for step, frame in enumerate(stack):
        Image.fromarray(frame).convert("RGB" if step % 2 else "L").save(tmp_path / f"f{step}.png")
    (tmp_path / "notes.txt").write_text("not a frame")
    (tmp_path / "._f1.png").write_text("left by macOS")
    assert_array_equal(open_field(tmp_path)[:, 1:], stack[:, 1:])
    Image.fromarray(stack[0, 1:]).save(tmp_path / "f5.png")
    with pytest.raises(InputError, match=r"f5\.png is 4×8 .* first image is 5×8"):
        open_field(tmp_path).load()


@pytest.mark.parametrize("name", ["a.nc", "a.npy", "a.tif"])
def test_slicing_allocates_only_the_slice(tmp_path, name):
    record = xr.DataArray(np.ones((200, 100, 100), np.float32), dims=("time", "y", "x"), name="v")
    writers = {"a.nc": record.to_netcdf, "a.npy": lambda p: np.save(p, record)}
    writers.get(name, lambda p: tifffile.imwrite(p, record.values))(tmp_path / name)
    open_field(tmp_path / name)[0].load()
    tracemalloc.start()
    field = open_field(tmp_path / name)
    total = sum(field[:, row : row + 5].values.sum() for row in range(0, 100, 5))
    peak = tracemalloc.get_traced_memory()[1]
    assert field.values.sum() == total == record.size
    retained = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert max(peak, retained) < record.nbytes / 3


def test_unreadable_input_is_named(tmp_path):
    for name in ("a.nc", "a.npy", "a.tif", "a.png"):
        with pytest.raises(InputError, match=f"{name}: no such file"):
            open_field(tmp_path / name)
        (tmp_path / name).write_text("<html>Not found</html>")
        with pytest.raises(InputError, match=f"{name} cannot be read"):
            open_field(tmp_path / name)


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "options", "shape", "message"),
    [
        ("fields/cac_*", {}, (399, 30, 84), None),
        ("fields/ersstv5_global*", {}, (128, 89, 180), None),
        ("fields/ersstv5_north*", {"calendar": "standard"}, (832, 19, 51), 'calendar="standard"'),
        ("fields/glorys*", {"variable": "thetao"}, (384, 23, 26), "`variable=`"),
        ("fields/occci*", {}, (300, 17, 21), None),
        ("fields/oisst*", {}, (90, 73, 61), None),
        ("netcdf/Tstorm.cdf", {}, (64, 33, 36), None),
        ("netcdf/bccaq*", {}, (151, 24, 36), None),
        ("netcdf/era5_cities*", {"variable": "tas"}, (1461, 5), "`variable=`"),
        ("netcdf/era5_packed*", {"variable": "u", "level": 850}, (10, 9, 9), "`variable=`"),
        ("netcdf/oisst*", {"variable": "sst"}, (1, 90, 180), "`variable=`"),
    ],
)
def test_real_records_equal_xarray(data, name, options, shape, message):
    if message:
        with pytest.raises(InputError, match=message):
            open_field(data / name)
    field = open_field(data / name, **options)
    assert field.shape == shape
    with xr.open_dataset(min(data.glob(name)), decode_times="calendar" not in options) as dataset:
        expected = dataset[field.name].sel({"level": 850} if "level" in options else {})
        expected = expected.transpose("time" if "time" in expected.dims else "timestep", ...)
        assert_array_equal(field[: len(expected)].squeeze(), expected.squeeze())
        if "calendar" not in options:
            assert_array_equal(field.time[: len(expected)], expected[expected.dims[0]])
