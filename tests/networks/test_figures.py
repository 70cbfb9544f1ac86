"""Figures of networks, and the simulated images."""

import io

import numpy as np
import pytest

import gpurec
from gpurec.networks import layout
from gpurec.systems import images

NOISE = images.noise_image(12)


def render_figure(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return figure


def test_maps_show_the_measures():
    net = gpurec.spatial_network(NOISE, threshold=0.8, mask=NOISE > 20)
    figure = render_figure(net.plot(["closeness", "betweenness"], title="a$b$^.png"))
    maps = {ax.get_title(): ax.images[0].get_array() for ax in figure.axes if ax.images}
    assert list(maps) == ["intensity", "closeness", "betweenness"]
    np.testing.assert_array_equal(maps["betweenness"].filled(np.nan), net.betweenness())
    assert sum(bar.get_height() for bar in figure.axes[-1].patches) == net.n_nodes
    with pytest.raises(gpurec.InputError, match="among degree"):
        net.plot("colour")


@pytest.mark.parametrize("image", [np.ones((3, 4, 5)), [0.0, 1, 2]], ids=["volume", "no edges"])
def test_degenerate_measures_are_drawn(image):
    figure = render_figure(gpurec.spatial_network(image).plot(["closeness", "betweenness"]))
    assert figure.axes[-1].get_xlabel() == "betweenness"


@pytest.mark.parametrize("groups", [1200, 40])
def test_layout_is_seeded_and_preserves_neighbourhoods(monkeypatch, groups):
    pytest.importorskip("igraph")
    monkeypatch.setattr(layout, "MAX_GROUPS", groups)
    monkeypatch.setattr(layout, "MIN_GROUPS", groups)
    x = np.r_[np.linspace(0, 10, 120), 20, 30, 30, 40, 40, 40]
    net = gpurec.recurrence_network(gpurec.recurrence_plot(x, threshold=0.4))
    positions = net.layout(seed=1)
    np.testing.assert_array_equal(positions, net.layout(seed=1))
    assert abs(np.corrcoef(positions[:120, 0], x[:120])[0, 1]) > 0.98
    assert len(np.unique(positions, axis=0)) == len(x)
    lines, points = render_figure(net.plot_graph(color=x)).axes[0].collections
    assert (len(lines.get_segments()), sorted(points.get_array())) == (net.edge_count(), sorted(x))


def test_simulated_images():
    for image in images.equal_histogram_images().values():
        assert np.bincount(image.ravel()).tolist() == [800] * 8
    periodic = images.periodic_image(period=25)
    np.testing.assert_array_equal(periodic[:-25, :-25], periodic[25:, 25:])
    for image, expected in (images.noise_image(), 0), (images.autoregressive_image(), 1.6 / 1.7):
        for rows in image, image.T:
            lag_one = np.corrcoef(rows[1:].ravel(), rows[:-1].ravel())[0, 1]
            assert lag_one == pytest.approx(expected, abs=0.02)
    with pytest.raises(gpurec.InputError, match="not stationary"):
        images.autoregressive_image(coefficients=(1, 0.5))
