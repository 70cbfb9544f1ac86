"""Write the tables in tables_0.1.0/ from simulated input.

Run it in that directory with gpurec 0.1.0 (commit 40f4487) on the path. Later versions must
open these files, so they are never regenerated.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import gpurec


def run_command(line):
    subprocess.run([sys.executable, "-m", "gpurec", *line.split()], check=True)


def main():
    assert gpurec.__version__ == "0.1.0"
    rng = np.random.default_rng(11)
    roughness = rng.uniform(0.2, 2, 10).round(3)
    for directory in ("images", "outliers"):
        Path(directory).mkdir()
    for index, value in enumerate(roughness):
        np.save(f"images/{index}.npy", np.float32(np.arange(7) + value * rng.normal(size=(7, 7))))
    for index in range(2):
        image = rng.integers(0, 256, (20, 20), np.uint16)
        image[3, 4] = 65535 * index
        np.save(f"outliers/{index}.npy", image)
    pd.DataFrame({"image": range(10), "Rq": roughness}).to_csv("labels.csv", index=False)
    np.savetxt("series.txt", np.sin(np.arange(90) / 4) + 0.1 * rng.normal(size=90), "%.3f")

    run_command("network images --resize 6 --statistics --out features.csv")
    run_command("network outliers --out outliers.csv")
    run_command("regress features.csv labels.csv --target Rq --log --repeats 3 --out model")
    run_command("rqa series.txt --dim 2 --delay 5 --threshold 0.3005 --out rqa.json")
    run_command("rqa series.txt --threshold 0.3005 --window 40 --step 25 --out windows.csv")
    Path("model/regression.png").unlink()
    # The journal of an interrupted run, as version 0.1.0 appends to it.
    rows = gpurec.read_table("features.csv", missing=[]).to_dict("records")[:4]
    Path("interrupted.csv.partial").write_text("".join(f"\n{json.dumps(row)}" for row in rows))


if __name__ == "__main__":
    main()
