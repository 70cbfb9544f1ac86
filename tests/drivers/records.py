"""Small records that the tests of driving forces share."""

import numpy as np
import pandas as pd
import xarray as xr


def compute_score(first, second):
    return abs(np.corrcoef(first, second)[0, 1])


def make_slow_driver(count):
    time = np.arange(count)
    return np.sin(2 * np.pi * time / 53) + 0.5 * np.sin(2 * np.pi * time / 31)


def label_monthly(values, start="1990-01"):
    count, height, width = values.shape
    coords = {
        "time": pd.date_range(start, periods=count, freq="MS"),
        "lat": np.linspace(-10, 10, height),
        "lon": 150 + 2.0 * np.arange(width),
    }
    return xr.DataArray(values, coords, name="sst", attrs={"units": "degC"})


def simulate_ocean(count=120, height=8, width=11, seed=0):
    """A monthly field with land, a season and the driver `slow`, which warms the east."""
    rng, time = np.random.default_rng(seed), np.arange(count)[:, None, None]
    values = 20 + 3 * np.cos(2 * np.pi * time / 12) + 0.5 * rng.normal(size=(count, height, width))
    values += make_slow_driver(count)[:, None, None] * np.linspace(-0.3, 1, width)
    values[:, : height // 4, :2] = np.nan
    return label_monthly(values)
