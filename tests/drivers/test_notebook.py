"""Figures under a mock of the notebook's inline backend."""

import os
import subprocess
import sys

# Like the real backend, the mock turns interactive mode on when pyplot first loads it.
MOCK_BACKEND = """
import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas
matplotlib.interactive(True)
"""
NOTEBOOK_CELL = """
import matplotlib.pyplot as plt
import gpurec

figure = gpurec.driving_force(gpurec.systems.lorenz(60), bandwidth=3).plot()
print(plt.isinteractive(), plt.get_fignums())
figure._repr_mimebundle_(include=None, exclude=None)
print(plt.get_fignums())
"""


def test_first_figure_keeps_interactive_mode_and_closes_when_displayed(tmp_path):
    (tmp_path / "mock_inline.py").write_text(MOCK_BACKEND)
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    environment = os.environ | {"MPLBACKEND": "module://mock_inline", "PYTHONPATH": search_path}
    command = [sys.executable, "-c", NOTEBOOK_CELL]
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert output.stdout.splitlines() == ["True [1]", "[]"]
