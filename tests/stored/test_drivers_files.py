"""drivers.nc and drivers.csv of gpurec 0.1.0 still open, and hold today's numbers."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import gpurec
from gpurec.cli import app
from tests.stored.make_drivers_files import simulate_record

DIRECTORY = Path(__file__).parent / "drivers_0.1.0"
SERIES = ["pattern", "texture", "band", "anisotropy", "spatial_mean", "eof", "coverage"]


@pytest.mark.parametrize("name", ["dated", "undated"])
def test_stored_table_and_dataset_match_current_result(name):
    pytest.importorskip("netCDF4")
    record = simulate_record() if name == "dated" else simulate_record().values
    expected = gpurec.driving_force(record, period=None).to_dataset()
    table = gpurec.read_table(DIRECTORY / f"{name}.csv")
    assert (list(table), len(table)) == (["time", *SERIES], 24)
    np.testing.assert_allclose(table[SERIES].T, expected[SERIES].to_dataarray(), atol=1e-3)
    with xr.open_dataset(DIRECTORY / f"{name}.nc") as stored:
        assert (stored.gpurec_version, stored.gpurec_format) == ("0.1.0", 1)
        assert set(stored.data_vars) == set(expected.data_vars)
        np.testing.assert_array_equal(stored.time, expected.time)
        for variable in [*SERIES, "similarity", "pattern_map"]:
            np.testing.assert_allclose(stored[variable], expected[variable], atol=1e-3)


@pytest.mark.parametrize("name", ["dated", "undated"])
def test_stored_table_is_input_to_rqa(name):
    arguments = ["rqa", str(DIRECTORY / f"{name}.csv"), "--column", "pattern"]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.output


def test_stored_table_is_an_index():
    index = gpurec.open_index(DIRECTORY / "dated.csv", "pattern")
    table = gpurec.driving_force(simulate_record(), period=None).compare(index)
    assert table.r["pattern"] == pytest.approx(1)
