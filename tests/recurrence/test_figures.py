"""Figures of plots."""

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import gpurec
from tests.recurrence.checks import generate_noise


def render_darkness(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return 1 - np.asarray(canvas.buffer_rgba())[..., 0] / 255


def create_full_axes(pixels):
    return Figure((1, 1), dpi=pixels).add_axes((0, 0, 1, 1))


def test_periodic_plot_has_no_moire():
    plot = gpurec.recurrence_plot(np.arange(5000) % 7, threshold=0.5)
    np.testing.assert_allclose(plot.block_density(10), 1 / 7, atol=0.02)
    inner = render_darkness(plot.plot(ax=create_full_axes(500)))[100:400, 50:300]
    assert 0.05 < inner.mean() < 0.95
    assert np.ptp(inner) < 0.03


def test_rows_run_along_the_horizontal_axis():
    plot = gpurec.recurrence_plot([0, 9], [5, 0], threshold=1)
    assert plot.to_numpy().tolist() == [[False, True], [False, False]]
    quarters = render_darkness(plot.plot(ax=create_full_axes(100)))[25::50, 25::50]
    assert quarters.round().tolist() == [[1, 0], [0, 0]]


def test_axes_show_dates_and_title_is_escaped():
    x = pd.Series(generate_noise(240), pd.date_range("1990-01-01", periods=240, freq="MS"))
    figure = gpurec.recurrence_plot(x).plot(title=r"a$\b$.csv")
    render_darkness(figure)
    ax = figure.axes[0]
    ticks = {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}
    assert ticks["2000"] == 120
    assert ax.get_title() == r"a\$\b\$.csv"
