"""Write drivers_0.1.0/ from simulated records. Run it with gpurec 0.1.0 (commit 40f4487).

The files stand for results that users have stored, so never regenerate them with a later version.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr


def simulate_record():
    """Return 24 monthly frames of 3 × 4 pixels, with a trend in the east."""
    frames = np.random.default_rng(0).normal(size=(24, 3, 4))
    frames += np.linspace(-2, 2, 24)[:, None, None] * np.arange(4)
    times = pd.date_range("2001-01", periods=24, freq="MS")
    return xr.DataArray(frames, {"time": times, "y": np.arange(3), "x": np.arange(4)}, name="v")


def main():
    output_directory = Path(__file__).resolve().parent / "drivers_0.1.0"
    with tempfile.TemporaryDirectory() as directory:
        simulate_record().to_netcdf(Path(directory, "dated.nc"))
        np.save(Path(directory, "undated.npy"), simulate_record().values)
        for name in ("dated.nc", "undated.npy"):
            stem = Path(name).stem
            command = [sys.executable, "-m", "gpurec", "drivers", name, "--period", "none"]
            subprocess.run([*command, "--out", stem], cwd=directory, check=True)
            for suffix in (".csv", ".nc"):
                content = Path(directory, stem, f"drivers{suffix}").read_bytes()
                (output_directory / f"{stem}{suffix}").write_bytes(content)


if __name__ == "__main__":
    main()
