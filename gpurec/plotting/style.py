"""Colours, figure creation and text escaping for all figures."""

import sys
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# The Okabe-Ito palette, whose colours stay distinct under colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY = "#CC79A7", "#56B4E9", "#777777"
DPI = 150


class _PyplotFigure(Figure):
    """A figure that a notebook shows once, whether or not it is the value of its cell."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        import matplotlib.pyplot as plt

        # At the end of the cell, the inline backend shows every figure that is still open.
        if "inline" in matplotlib.get_backend():
            plt.close(self)
        return {}


def create_figure(width: float, height: float, layout: Any = "constrained") -> Figure:
    """Create a figure, in inches. If pyplot is in use it manages the figure, for ``plt.show()``.

    Do not call this inside `matplotlib.rc_context`: the first figure of a notebook loads the inline
    backend, and leaving the context would undo the backend's settings.
    """
    options: dict[str, Any] = {"figsize": (width, height), "dpi": DPI, "layout": layout}
    if "matplotlib.pyplot" in sys.modules or "ipykernel" in sys.modules:
        import matplotlib.pyplot as plt

        return plt.figure(FigureClass=_PyplotFigure, **options)
    return Figure(**options)


def escape_text(text: object) -> str:
    """Escape user-supplied `text`, so that Matplotlib does not parse it as mathtext."""
    return str(text).replace("$", r"\$")
