"""The figure of an image's generalised recurrence plot."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from .recurrence import MISSING_COLOUR
from .style import RED, create_figure, escape_text


def build_generalised_figure(
    image: np.ndarray,
    pixel: tuple[int, ...],
    plane: np.ndarray,
    volume: np.ndarray,
    step: int,
    profile: np.ndarray,
    *,
    title: str = "",
) -> Figure:
    """Draw a (channels, Y, X) image, two slices through `pixel`, and the shift profile.

    `plane` is (y_q, x_q). `volume` is (x_p, y_q, x_q), at every `step`-th pixel.
    """
    figure = create_figure(9, 8)
    left, right = figure.add_subplot(221), figure.add_subplot(222)
    greys = colormaps["gray"].with_extremes(bad=MISSING_COLOUR)
    left.imshow(_prepare_display(image), cmap=greys)
    left.set(title="(a) Image", xlabel="$x$", ylabel="$y$")
    right.imshow(np.where(np.isnan(image[0]), np.nan, ~plane), cmap=greys, vmin=0, vmax=1)
    right.set(title="(b) Pixels $q$ that recur with $p$", xlabel="$x_q$", ylabel="$y_q$")
    for ax in (left, right):
        ax.plot(pixel[1], pixel[0], "o", color=RED, markeredgecolor="white", markersize=8)
    _draw_volume(figure.add_subplot(223, projection="3d"), volume, step, pixel[0])
    _draw_profile(figure.add_subplot(224), profile)
    figure.suptitle(escape_text(title))
    return figure


def _prepare_display(image: np.ndarray) -> np.ndarray:
    """Return three channels as RGB scaled to their common range, and any other count as grey."""
    if len(image) != 3:
        return image.mean(axis=0)
    low, high = np.nanmin(image), np.nanmax(image)
    return np.nan_to_num(np.moveaxis(image - low, 0, -1) / (high - low or 1), nan=1)


def _draw_volume(ax: Any, volume: np.ndarray, step: int, row: int) -> None:
    x_p, y_q, x_q = (step * indices for indices in np.nonzero(volume))
    ax.scatter(x_q, y_q, x_p, c=x_p, s=4, linewidths=0, depthshade=False, rasterized=True)
    depth, height, width = (step * size for size in volume.shape)
    ax.set(xlim=(0, width), ylim=(height, 0), zlim=(0, depth))
    ax.set(xlabel="$x_q$", ylabel="$y_q$", zlabel="$x_p$")
    ax.locator_params(nbins=3)
    ax.set_box_aspect((1, 1, 1), zoom=0.88)
    ax.set_title(f"(c) Slice at $y_p$ = {row}" + (f", in steps of {step} pixels" * (step > 1)))


def _draw_profile(ax: Any, profile: np.ndarray) -> None:
    half_height, half_width = (size / 2 for size in profile.shape)
    # Shift 0 always recurs, so it is excluded from the colour scale.
    nonzero_shifts = np.delete(profile, profile.size // 2)
    max_rate = np.nanmax(nonzero_shifts, initial=0) or 1
    extent = (-half_width, half_width, half_height, -half_height)
    image = ax.imshow(profile, cmap="magma", vmin=0, vmax=max_rate, extent=extent)
    ax.figure.colorbar(image, ax=ax, label="Recurrence rate", shrink=0.8)
    ax.set(title="(d) Rate at each shift", xlabel="$x_q - x_p$", ylabel="$y_q - y_p$")
