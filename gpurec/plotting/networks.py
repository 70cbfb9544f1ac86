"""Figures of networks: measures as maps and distributions, and the force-directed graph."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from .style import BLUE, GREY, create_figure, escape_text

BIN_COUNT = 50
PANEL_INCHES = 3.1
# Betweenness is strongly right-skewed, so its colours follow the square root.
ROOT_SCALED = ("betweenness",)


def plot_measures(intensities: np.ndarray, maps: dict[str, np.ndarray], title: str = "") -> Figure:
    """Plot each of `maps` with its distribution; an image's `intensities` come first.

    NaN marks a missing node. A volume is shown by its middle slice, and its distributions cover all
    slices.
    """
    if intensities.ndim == 1:
        figure = create_figure(9, 0.5 + 1.8 * len(maps))
        grid = figure.subplots(len(maps), 2, width_ratios=(3, 1), squeeze=False)
        for (series_ax, histogram_ax), (name, values) in zip(grid, maps.items(), strict=True):
            series_ax.plot(values, color=BLUE, linewidth=0.7)
            series_ax.set(ylabel=name, xlabel="step", xmargin=0)
            series_ax.spines[["top", "right"]].set_visible(False)
            draw_distribution(histogram_ax, values, name)
    else:
        height = (
            0.7
            * PANEL_INCHES
            * float(np.clip(intensities.shape[-2] / intensities.shape[-1], 0.4, 2))
        )
        figure = create_figure(PANEL_INCHES * (len(maps) + 1), height + 2.7)
        grid = figure.subplots(2, len(maps) + 1, height_ratios=(height, 1.6))
        for (map_ax, histogram_ax), (name, values) in zip(
            grid.T, {"intensity": intensities, **maps}.items(), strict=True
        ):
            draw_map(map_ax, values, name)
            draw_distribution(histogram_ax, values, name)
    if title:
        figure.suptitle(escape_text(title))
    return figure


def draw_map(ax: Any, values: np.ndarray, name: str) -> None:
    """Draw a measure over an image, or over a volume's middle slice, with a colour bar."""
    label = name
    if values.ndim == 3:
        label, values = f"{name}, slice {len(values) // 2}", values[len(values) // 2]
    mappable = ax.imshow(
        values,
        cmap="gray" if name == "intensity" else "viridis",
        norm=PowerNorm(0.5) if name in ROOT_SCALED and np.isfinite(values).any() else None,
        aspect="equal" if max(values.shape) <= 8 * min(values.shape) else "auto",
    )
    # Missing nodes show the background, whose colour is in neither colour map.
    ax.set(title=label, xticks=[], yticks=[], facecolor="#f3e3d3")
    ax.figure.colorbar(mappable, cax=ax.inset_axes((1.03, 0, 0.05, 1)))


def draw_distribution(ax: Any, values: np.ndarray, name: str) -> None:
    """Draw a histogram of a measure. Integers get bins of integer width, to avoid aliasing."""
    values = values[np.isfinite(values)]
    bins: Any = BIN_COUNT
    if len(values) and np.array_equal(values, np.rint(values)):
        low, high = float(values.min()), float(values.max())
        width = np.ceil((high - low + 1) / BIN_COUNT)
        bins = low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1)
    elif len(values) and np.ptp(values) < 1e-9 * np.abs(values).max():
        values = np.full(len(values), values[0])  # a range of rounding error cannot be binned
    ax.hist(values, bins, color=BLUE, log=name in ROOT_SCALED and len(values) > 0)
    ax.set(xlabel=name, ylabel="nodes")
    ax.locator_params(axis="x", nbins=4)
    ax.ticklabel_format(axis="x", scilimits=(-3, 5), useMathText=True)
    if ax.get_yscale() == "log":
        ax.set_ylim(bottom=0.7)  # so that a single node shows
    ax.spines[["top", "right"]].set_visible(False)


def plot_graph(
    positions: np.ndarray, edges: np.ndarray, colours: np.ndarray, label: str, ax: Any = None
) -> Figure:
    """Plot nodes at `positions` (n, 2), coloured by `colours`, over `edges` (m, 2)."""
    is_new_figure = ax is None
    ax = create_figure(6.4, 5.6).subplots() if is_new_figure else ax
    opacity = float(np.clip(2000 / max(len(edges), 1), 0.08, 0.6))
    lines = LineCollection(list(positions[edges]), colors=GREY, linewidths=0.3, alpha=opacity)
    ax.add_collection(lines).set(rasterized=True, zorder=1)
    # Shuffled, or the last rows of the image would cover the first.
    order = np.random.default_rng(0).permutation(len(positions))
    size = float(np.clip(12_000 / len(positions), 0.6, 40))
    points = ax.scatter(
        *positions[order].T, s=size, c=colours[order], linewidths=0, zorder=2, rasterized=True
    )
    ax.set(aspect="equal", adjustable="datalim")
    ax.set_axis_off()
    if is_new_figure:
        ax.figure.colorbar(points, ax=ax, label=label, shrink=0.6)
    return ax.figure
