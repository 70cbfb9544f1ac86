"""Without an optional dependency, its features say what to install."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpurec
from gpurec.cli import app

ROOT = Path(__file__).parents[1]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
IMAGE = np.arange(36).reshape(6, 6) % 5


def run_regression():
    table = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=["a", "b", "Ra"])
    gpurec.regress(table[["a", "b"]], table["Ra"])


def open_zarr():
    Path("record.zarr").mkdir()
    Path("record.zarr", "zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
    gpurec.open_field("record.zarr")


def use_scheduler():
    np.savetxt("series.txt", np.arange(50.0) % 7)
    result = CliRunner().invoke(app, ["rqa", "series.txt", "--scheduler", "tcp://127.0.0.1:1"])
    assert result.exit_code == 1
    raise gpurec.GpurecError(result.output)


@pytest.mark.parametrize(
    ("extra", "absent", "feature"),
    [
        ("cuda13", "cupy", lambda: gpurec.smooth(IMAGE, 2, backend="cuda")),
        ("learn", "sklearn statsmodels", run_regression),
        ("learn", "sklearn gpurec.networks.transformer", lambda: gpurec.NetworkFeatures),
        ("graph", "igraph", lambda: gpurec.spatial_network(IMAGE).to_igraph()),
        ("graph", "igraph", lambda: gpurec.spatial_network(IMAGE).plot_graph()),
        ("dask", "distributed", use_scheduler),
        ("zarr", "zarr", open_zarr),
    ],
)
def test_feature_names_its_extra(extra, absent, feature, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(vars(gpurec), "NetworkFeatures", raising=False)
    for name in [name for name in sys.modules if name.startswith(tuple(absent.split()))]:
        monkeypatch.delitem(sys.modules, name)
    for name in absent.split():
        if not name.startswith("gpurec"):
            monkeypatch.setitem(sys.modules, name, None)  # which makes importing it fail
    assert extra in EXTRAS
    with pytest.raises(gpurec.GpurecError, match=re.escape(f'pip install ".[{extra}]"')):
        feature()


def test_help_and_star_import_need_no_extra():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(sys.argv[1:]))\n"
        "from gpurec import *\n"
        "import gpurec; help(gpurec); print(rqa.__name__, systems.__name__)"
    )
    absent = ["cupy", "sklearn", "statsmodels", "igraph", "distributed", "zarr"]
    output = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code, *absent], cwd=ROOT)
    assert b"driving_force(" in output
    assert output.split()[-2:] == [b"rqa", b"gpurec.systems"]
