"""The file readers, compared with the library call for a file of known layout."""

import numpy as np
import pandas as pd

import gpurec
from benchmarks.harness import Trial, make_closeness_check, register_case

STRIP_ROWS = 16


def make_record(shape):
    import xarray

    values = np.random.default_rng(3).normal(size=shape).astype(np.float32)
    time = pd.date_range("1990", periods=shape[0])
    axes = {"time": time, "lat": np.linspace(-60, 60, shape[1]), "lon": np.arange(shape[2]) * 0.5}
    return xarray.DataArray(values, axes, tuple(axes), name="sst")


@register_case("open_field", on="cpu", needs="netCDF4", shape=(2000, 90, 180))
@register_case("open_field", on="cpu", needs="netCDF4", shape=(300, 25, 40))
def benchmark_netcdf(backend, shape):
    """Open and load a netCDF record of shape {shape}."""
    import xarray

    make_record(shape).to_netcdf("a.nc")
    return Trial(
        call=lambda: gpurec.open_field("a.nc").values,
        baseline=lambda: xarray.load_dataarray("a.nc").values,
        against="xarray.load_dataarray",
        check=make_closeness_check(),
    )


@register_case("open_field", on="cpu", needs="netCDF4", files=100)
def benchmark_daily_files(backend, files):
    """Open and load {files} netCDF files of one frame each."""
    import xarray

    for day, frame in enumerate(make_record((files, 120, 240))):
        frame.expand_dims("time").to_netcdf(f"day{day}.nc")

    def load_with_dask():
        with xarray.open_mfdataset("day*.nc") as dataset:
            return dataset["sst"].values

    return Trial(
        call=lambda: gpurec.open_field("day*.nc").values,
        baseline=load_with_dask,
        against="xarray.open_mfdataset",
        check=make_closeness_check(),
    )


@register_case("open_field", on="cpu", shape=(1000, 192, 256))
def benchmark_strips(backend, shape):
    """Read a .npy record of shape {shape} by strips of rows, keeping no page mapped."""
    np.save("a.npy", make_record(shape).values)

    def sum_strips(array):
        return [
            np.array(array[:, row : row + STRIP_ROWS]).sum()
            for row in range(0, shape[1], STRIP_ROWS)
        ]

    return Trial(
        call=lambda: sum_strips(gpurec.open_field("a.npy")),
        baseline=lambda: sum_strips(np.load("a.npy", mmap_mode="r")),
        against="one NumPy memory map",
        check=make_closeness_check(),
    )


@register_case("read_table, read_series", on="cpu", rows=1_000_000)
@register_case("read_table, read_series", on="cpu", rows=1000)
def benchmark_table(backend, rows):
    """Read a table of {rows} rows with a title, semicolons and decimal commas."""
    values = np.random.default_rng(4).normal(size=rows).round(6)
    with open("a.csv", "w") as file:
        file.write("Run 7\n")
        pd.DataFrame({"x": values}).to_csv(file, sep=";", decimal=",", index_label="t")
    return Trial(
        call=lambda: gpurec.read_series("a.csv")["x"].to_numpy(),
        baseline=lambda: pd.read_csv("a.csv", sep=";", decimal=",", skiprows=1)["x"].to_numpy(),
        against="pandas.read_csv, told the layout",
        check=make_closeness_check(1e-15),
    )


@register_case("open_index", on="cpu", years=170)
def benchmark_index(backend, years):
    """Read an index of {years} years by twelve months."""
    values = np.random.default_rng(5).normal(size=(years, 12))
    np.savetxt("a.dat", np.c_[1850 + np.arange(years), values], ["%d"] + ["%.2f"] * 12)

    def read_with_pandas():
        months = pd.period_range("1850-01", periods=12 * years, freq="M")
        table = pd.read_csv("a.dat", sep=r"\s+", header=None, index_col=0, na_values=[-99.99])
        return pd.Series(table.to_numpy().ravel(), months)

    return Trial(
        call=lambda: gpurec.open_index("a.dat"),
        baseline=read_with_pandas,
        against="pandas.read_csv, told the layout",
        check=pd.Series.equals,
    )


@register_case("read_image, open_images", on="cpu", side=2048)
@register_case("read_image, open_images", on="cpu", side=128)
def benchmark_picture(backend, side):
    """Read a {side}×{side} colour PNG."""
    from PIL import Image

    pixels = np.random.default_rng(6).integers(0, 32, (side, side, 3), np.uint8)
    Image.fromarray(pixels).save("a.png", compress_level=1)
    return Trial(
        call=lambda: gpurec.open_images("a.png")["a.png"],
        baseline=lambda: np.array(Image.open("a.png")),
        against="Pillow",
        check=make_closeness_check(),
    )


@register_case("read_image", on="cpu", side=1024)
def benchmark_height_map(backend, side):
    """Read a {side}×{side} height map saved as text."""
    np.savetxt("a.txt", np.random.default_rng(7).normal(size=(side, side)) * 1e-8, "%.5e")
    return Trial(
        call=lambda: gpurec.read_image("a.txt"),
        baseline=lambda: np.loadtxt("a.txt"),
        against="numpy.loadtxt",
        check=make_closeness_check(),
    )
