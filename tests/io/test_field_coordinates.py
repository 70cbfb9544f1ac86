"""Dates, time bounds, levels and grids in the forms that models and data centres write."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from gpurec import InputError, open_field

pytest.importorskip("netCDF4")

VALUES = np.random.default_rng(0).normal(size=(24, 4, 6))
MONTHS = pd.date_range("1998-01", periods=24, freq="MS")
EDGES = np.r_[0, np.cumsum([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] * 2)].astype(float)


@pytest.fixture
def write(tmp_path):
    def write_netcdf(variables, coords=None, attrs=None, name="a.nc"):
        xr.Dataset(variables, coords, attrs).to_netcdf(tmp_path / name)
        return tmp_path / name

    return write_netcdf


def make_variables(dim="time"):
    return {"v": ((dim, "y", "x"), VALUES)}


def format_times(times):
    return [str(time).replace(" ", "T").split("T")[0] for time in times.values]


@pytest.mark.parametrize(
    ("values", "attrs", "first", "last"),
    [
        (MONTHS.strftime("%Y%m%d").astype(int), {}, "1998-01-01", "1999-12-01"),
        (MONTHS.strftime("%Y%m").astype(float), {"units": "yyyymm"}, "1998-01-01", "1999-12-01"),
        (1998010100 + np.arange(24), {}, "1998-01-01", "1998-01-01"),
        (MONTHS.strftime("%Y-%m-%dT%H:%M:%SZ"), {}, "1998-01-01", "1999-12-01"),
        (1948 + np.arange(24), {}, "1948-01-01", "1971-01-01"),
        (1998 + np.arange(24) / 12, {"units": "year"}, "1998-01-01", "1999-12-01"),
        (np.arange(24), {"units": "d since 1998-01-01"}, "1998-01-01", "1998-01-24"),
        (np.arange(24) * 24, {"units": "h since 1998-01-01"}, "1998-01-01", "1998-01-24"),
        (np.arange(24) * 86400, {"units": "s since 1998-01-01"}, "1998-01-01", "1998-01-24"),
        (np.arange(24), {"units": "weeks since 1998-01-01"}, "1998-01-01", "1998-06-11"),
        (np.arange(24) * 100, {"units": "years since -1000-01-01"}, "-1000-01-01", "1300-01-01"),
        (729756 + np.arange(24), {"units": "days since 0000-01-01"}, "1998-01-02", "1998-01-25"),
        (EDGES[:-1], {"units": "days"}, "0000-01-01", "0001-12-01"),
        (np.arange(24), {"units": "days", "time_origin": "5-MAR-1998"}, "1998-03-05", "1998-03-28"),
        (np.arange(24), {"units": "days", "time_origin": "1998-03-05"}, "1998-03-05", "1998-03-28"),
    ],
)
def test_time_axis_is_decoded(write, values, attrs, first, last):
    path = write(make_variables(), {"time": ("time", np.asarray(values), attrs)})
    times = format_times(open_field(path).time)
    assert (times[0], times[-1]) == (first, last)
    assert len(open_field(path, end=first)) == times.count(first)


@pytest.mark.parametrize(
    ("dim", "first", "units"), [("time", 0, ""), ("step", 2000, ""), ("time", 2000, "s")]
)
def test_step_numbers_are_not_dates(write, dim, first, units):
    steps = first + np.arange(24)
    assert_array_equal(
        open_field(write(make_variables(dim), {dim: (dim, steps, {"units": units})})).time, steps
    )


def test_unnamed_time_axis_is_not_a_horizontal_one(write):
    path = write({"v": (("Y", "X", "band"), VALUES.transpose(1, 2, 0))})
    assert_array_equal(open_field(path), VALUES)


def test_wrf_times_and_grid_are_read(write):
    dims = ("Time", "south_north", "west_east")
    lat, lon = np.broadcast_to(np.mgrid[:4, :6][:, None] * 1.0, (2, 24, 4, 6))
    times = np.array(MONTHS.strftime("%Y-%m-%d_%H:%M:%S"), "S19")
    coords = {
        "XLAT": (dims, lat, {"units": "degree_north"}),
        "XLONG": (dims, lon, {"units": "degree_east"}),
        "XTIME": ("Time", np.arange(24.0), {"units": "minutes since simulation start"}),
    }
    field = open_field(write({"Times": ("Time", times), "T2": (dims, VALUES)}, coords))
    assert_array_equal(field.time, MONTHS)
    assert_array_equal(field.XLONG, lon[0])


def test_time_coverage_start_dates_single_frames(write, tmp_path):
    for index, hours in enumerate([0.25, 2.5, -1.5]):
        start = (MONTHS[2 * index] + pd.Timedelta(hours=hours)).isoformat() + "Z"
        write(
            {"v": (("y", "x"), VALUES[index])}, None, {"time_coverage_start": start}, f"{-index}.nc"
        )
    assert_array_equal(open_field(tmp_path).time, MONTHS[:6:2])
    assert_array_equal(open_field(tmp_path), VALUES[:3])


def test_time_coverage_resolution_dates_several_frames(write):
    attrs = {"time_coverage_start": "1998-01-01T00:00:00Z", "time_coverage_resolution": "P1M"}
    assert_array_equal(open_field(write(make_variables(), None, attrs)).time, MONTHS)


def test_forecast_reference_time_is_not_the_time_axis(write, tmp_path):
    hours = np.arange(24) * 6
    expected = MONTHS[0] + pd.to_timedelta(hours, "h")
    step = ("step", hours, {"units": "hours"})
    for coords in ({"step": step}, {"step": step, "valid_time": ("step", expected)}):
        assert_array_equal(
            open_field(write(make_variables("step"), coords | {"time": MONTHS[0]})).time, expected
        )
    for index in range(3):
        coords = {"time": MONTHS[0], "valid_time": expected[index], "step": hours[index]}
        write({"v": (("y", "x"), VALUES[index])}, coords, name=f"step{index}.nc")
    field = open_field(tmp_path / "step*.nc")
    assert_array_equal(field.time, expected[:3])
    assert "step" not in field.coords


@pytest.mark.parametrize("times", [EDGES[1:], EDGES[:-1], EDGES[:-1] + 14])
def test_time_bounds_are_coordinates_and_date_the_interval(write, times):
    attrs = {"units": "days since 1998-01-01", "calendar": "noleap", "bounds": "edges"}
    variables = make_variables() | {"edges": (("time", "side"), np.c_[EDGES[:-1], EDGES[1:]])}
    field = open_field(write(variables, {"time": ("time", times, attrs)}), end="1998")
    assert field.time.dt.month.values.tolist() == list(range(1, 13))
    assert format_times(field.time_start) == list(MONTHS[:12].strftime("%F"))
    assert format_times(field.time_end) == list(MONTHS[1:13].strftime("%F"))


def test_time_bounds_that_exclude_their_timestamps_are_ignored(write):
    attrs = {"units": "days since 1998-01-01", "bounds": "edges"}
    variables = make_variables() | {
        "edges": (("time", "side"), np.c_[EDGES[:-1], EDGES[1:]] + 9000)
    }
    field = open_field(write(variables, {"time": ("time", EDGES[:-1], attrs)}))
    assert_array_equal(field.time, MONTHS)
    assert "time_start" not in field.coords


def test_files_outside_the_period_may_overlap_or_differ(write, tmp_path):
    write(make_variables(), {"time": MONTHS})
    write({"v": (("time", "y", "x"), VALUES[-2:, 1:])}, {"time": MONTHS[-2:]}, name="b.nc")
    assert_array_equal(open_field(tmp_path, end="1999-10"), VALUES[:-2])
    with pytest.raises(InputError, match=r"repeated .*: 1999-11-01;"):
        open_field(tmp_path, end="1999-11")


def test_files_at_different_levels_raise(write, tmp_path):
    for index, level in enumerate([850, 500]):
        write(
            make_variables(), {"time": MONTHS.shift(24 * index), "level": level}, name=f"{level}.nc"
        )
    with pytest.raises(InputError, match="level differs"):
        open_field(tmp_path)


def test_expver_slices_are_merged(write):
    values = np.full((24, 2, 4, 6), np.nan)
    values[:21, 0], values[21:, 1] = VALUES[:21], VALUES[21:]
    path = write({"v": (("time", "expver", "y", "x"), values)}, {"time": MONTHS, "expver": [1, 5]})
    assert_array_equal(open_field(path), VALUES)
    assert_array_equal(open_field(path, level=5), values[:, 1])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("f1 f10 f11 f2", [1, 2, 10, 11]),
        ("f10 f11 f1 f2", [1, 2, 10, 11]),
        ("f11 f2 f10", [11, 2, 10]),
    ],
)
def test_shell_order_becomes_natural_order(tmp_path, names, expected):
    paths = [tmp_path / f"{name}.npy" for name in names.split()]
    for path in paths:
        np.save(path, np.full((2, 2), int(path.stem[1:])))
    assert_array_equal(open_field(paths)[:, 0, 0], expected)


def test_region_of_curvilinear_grid_masks_cells_outside(write):
    rows, columns = np.mgrid[:4, :6]
    lat, lon = 10.0 * rows + columns, 60.0 * columns + rows
    coords = {
        "a": (("y", "x"), lat, {"units": "degree_N"}),
        "b": (("y", "x"), lon, {"units": "degreesE"}),
    }
    field = open_field(write(make_variables(), coords), region=(10, 24, -70, 70))
    expected = VALUES[:, 1:3][..., [5, 0, 1]]
    expected[:, 1, 0] = np.nan
    assert_array_equal(field, expected)
    assert_array_equal(field[3, 1], expected[3, 1])


def test_grid_mapping_and_cell_areas_are_coordinates(write):
    attrs = {"grid_mapping": "crs", "cell_measures": "area: cell_area"}
    variables = {
        "v": (("time", "y", "x"), VALUES, attrs),
        "crs": ((), 0, {"grid_mapping_name": "polar_stereographic"}),
        "cell_area": (("y", "x"), VALUES[0] ** 2),
    }
    field = open_field(write(variables, {"time": MONTHS}))
    assert field[field.attrs["grid_mapping"]].attrs["grid_mapping_name"] == "polar_stereographic"
    assert_array_equal(field.cell_area, VALUES[0] ** 2)


def test_zip_archive_with_netcdf_suffix_is_identified(write, tmp_path):
    with zipfile.ZipFile(tmp_path / "b.nc", "w") as archive:
        archive.write(write(make_variables()), "a.nc")
    with pytest.raises(InputError, match="a zip archive"):
        open_field(tmp_path / "b.nc")


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("FOSI.SST.eastern_pacific.nc", "1948-01-01", "2015-01-01"),
        ("fice.nc", "0000-01-01", "0009-12-01"),
        ("sst_ndjfm_anom.nc", "1963-01-15", "2012-01-16"),
    ],
)
def test_real_records_are_dated(data, name, first, last):
    assert format_times(open_field(data / "fields" / name).time[[0, -1]]) == [first, last]


def test_variable_in_group_is_listed_and_selectable(tmp_path):
    xr.Dataset(make_variables(), {"time": MONTHS}).to_netcdf(tmp_path / "a.nc", group="Grid")
    with pytest.raises(InputError, match="Grid/v"):
        open_field(tmp_path / "a.nc")
    assert_array_equal(open_field(tmp_path / "a.nc", "Grid/v"), VALUES)
