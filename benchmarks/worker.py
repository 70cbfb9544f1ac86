"""Measures one case, or the machine, in a fresh process: ``worker NAME BACKEND``."""

import json
import sys
from pathlib import Path

from . import harness, machine

RESULT_FILE = ".figures.json"


def main(name, backend):
    if name == "limits":
        updates = [machine.measure_limits(backend)]
    else:
        updates = harness.measure_case(harness.discover_cases(name.split(".")[0])[name], backend)
    for figures in updates:
        Path(RESULT_FILE).write_text(json.dumps(figures, default=float))


if __name__ == "__main__":
    main(*sys.argv[1:])
