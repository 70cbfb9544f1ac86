"""A regression's predictions against the actual values, and its features' correlations."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .style import BLUE, GREY, RED, create_figure, escape_text

MAX_BARS = 14
LIGHT_GREY = "#c4c4c4"


def plot_regression(
    predictions: dict[str, np.ndarray],
    correlations: dict[str, float],
    is_selected: np.ndarray,
    target: str,
    adjusted_r2: float,
    cv_r2: float,
) -> Figure:
    """Draw `predictions` ("actual", "fitted", "held_out") and the features' `correlations`."""
    figure = create_figure(12, 4.1)
    fitted_ax, validation_ax, bar_ax = figure.subplots(1, 3, width_ratios=(1, 1, 0.8))
    actual, limits = predictions["actual"], compute_axis_limits(*predictions.values())
    draw_predictions(fitted_ax, actual, predictions["fitted"], target, limits, BLUE)
    draw_predictions(validation_ax, actual, predictions["held_out"], target, limits, RED)
    fitted_ax.set_title(f"In sample: adjusted R² = {adjusted_r2:.2f}")
    validation_ax.set_title(f"Held out: cross-validated R² = {cv_r2:.2f}")
    _draw_correlations(bar_ax, correlations, is_selected, target)
    return figure


def compute_axis_limits(*values: np.ndarray) -> tuple[float, float]:
    """Return one range, with a margin, for both axes of every panel."""
    low, high = float(np.min(values)), float(np.max(values))
    return low - 0.05 * (high - low), high + 0.05 * (high - low)


def draw_predictions(
    ax: Any,
    actual: np.ndarray,
    predicted: np.ndarray,
    target: str,
    limits: tuple[float, float],
    colour: str,
) -> None:
    """Draw a square scatter plot with the line of perfect prediction."""
    ax.plot(limits, limits, color=GREY, linewidth=0.8, zorder=1)
    ax.scatter(actual, predicted, s=16, color=colour, alpha=0.7, linewidths=0)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    ax.set(xlabel=f"actual {escape_text(target)}", ylabel=f"predicted {escape_text(target)}")
    ax.locator_params(nbins=6)
    ax.spines[["top", "right"]].set_visible(False)


def _draw_correlations(
    ax: Any, correlations: dict[str, float], is_selected: np.ndarray, target: str
) -> None:
    """Draw bars for the selected features and the strongest of the others."""
    indices = np.sort(np.argsort(~is_selected, kind="stable")[:MAX_BARS])
    names, values = list(correlations), np.array(list(correlations.values()))
    ax.barh(
        range(len(indices)),
        values[indices],
        0.7,
        color=np.where(is_selected[indices], BLUE, LIGHT_GREY),
    )
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(range(len(indices)), [escape_text(names[i]) for i in indices], fontsize="small")
    ax.set(xlim=(-1, 1), ylim=(len(indices) - 0.4, -0.6))
    ax.set_xlabel(f"correlation with {escape_text(target)}")
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    handles = [Patch(color=BLUE, label="in the model"), Patch(color=LIGHT_GREY, label="not chosen")]
    ax.legend(
        handles=handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        frameon=False,
        fontsize="small",
    )
