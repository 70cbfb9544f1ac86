"""Recurrence networks of series, complete and in windows."""

import numpy as np
import pandas as pd
import pytest

import gpurec
from gpurec.backend import select_engine

X = np.random.default_rng(0).normal(size=150).cumsum()
GAPS = np.where((np.arange(150) % 17 == 3) | (np.arange(150) > 100), np.nan, X)
MATRIX = np.random.default_rng(1).random((70, 70))
PLOTS = {
    "rate": (X, {"dim": 2, "rate": 0.1}),
    "window": (X, {"threshold": 2, "theiler": 67}),
    "no window": (X[:64], {"threshold": 1, "theiler": 0}),
    "neighbours": (X, {"neighbours": 4, "theiler": 3}),
    "gaps": (GAPS, {"dim": 2, "threshold": 2, "theiler": 4, "missing": "ignore"}),
    "matrix": (MATRIX, {"metric": "distance", "threshold": 0.03}),
}


def build_network(x, backend="cpu", **options):
    plot = gpurec.recurrence_plot(x, backend="cpu", **options)
    return gpurec.recurrence_network(plot, backend=backend)


@pytest.mark.parametrize("name", PLOTS)
def test_adjacency_equals_plot_outside_window(backend, tiny_tiles, name):
    x, options = PLOTS[name]
    plot = gpurec.recurrence_plot(x, backend="cpu", **options)
    cells, nodes = plot.to_numpy(), plot.cells.rows[0]
    upper = np.triu(cells | cells.T, max(1, plot.theiler))
    expected = (upper | upper.T)[nodes][:, nodes]
    net = gpurec.recurrence_network(plot, backend=backend)
    np.testing.assert_array_equal(net.to_scipy().toarray(), expected)
    np.testing.assert_array_equal(net.degree()[nodes], expected.sum(axis=1))
    assert np.isnan(net.degree()[~nodes]).all()
    np.testing.assert_array_equal(plot.to_numpy(), cells)


def test_measures_match_manual_count(backend):
    assert build_network(np.ones(4), backend, threshold=0.1).transitivity() == 1
    net = build_network([0, 1, 2, 10, 11, 20], backend, threshold=1.5)
    assert (net.average_path_length(), net.component_count()) == (1.25, 3)
    assert net.betweenness().tolist() == [0, 1, 0, 0, 0, 0]


def test_reordered_graph_matches_igraph():
    pytest.importorskip("igraph")
    net = build_network(np.random.default_rng(0).normal(size=1100), dim=2, rate=0.01)
    graph = net.to_igraph()
    assert net.average_path_length() == pytest.approx(graph.average_path_length())
    np.testing.assert_allclose(net.betweenness(), graph.betweenness(), rtol=1e-9)
    np.testing.assert_allclose(net.clustering(), graph.transitivity_local_undirected(mode="zero"))


@pytest.mark.data
def test_roessler_network_matches_pyunicorn(backend, data):
    net = build_network(
        np.loadtxt(data / "series/roessler200.txt"), backend, dim=3, delay=6, threshold=1.2
    )
    row = net.measures()
    assert (net.edge_count(), row["diameter"]) == (730, 26)
    actual = row["transitivity"], row["clustering_mean"], row["path_length"]
    assert actual == pytest.approx((0.670212766, 0.598680663, 11.793662533), abs=1e-9)


def test_results_retain_time_labels():
    series = pd.Series(X, pd.date_range("2000", periods=150))
    degree = build_network(series, dim=3, rate=0.1).degree()
    np.testing.assert_array_equal(degree["time"], series.index[:148])
    assert gpurec.network_windows(series, window=50)["time"].tolist() == list(series.index[25::50])


def test_device_input_returns_device_results(gpu):
    xp = select_engine(gpu).xp
    net = gpurec.recurrence_network(gpurec.recurrence_plot(xp.asarray(X[:40]), threshold=1))
    assert isinstance(net.clustering(), xp.ndarray)
    np.testing.assert_array_equal(
        net.clustering().get(), build_network(X[:40], threshold=1).clustering()
    )


def test_invalid_input_error_names_cause():
    with pytest.raises(gpurec.InputError, match="cross plot"):
        gpurec.recurrence_network(gpurec.recurrence_plot(X, X + 1))
    with pytest.raises(gpurec.InputError, match=r"recurrence_plot\(\)"):
        gpurec.recurrence_network(X)
    with pytest.raises(gpurec.InputError, match="keeps no distances"):
        build_network(X).to_scipy(weights=True)
    with pytest.raises(gpurec.InputError, match="longer than the 150 states"):
        gpurec.network_windows(X, window=151)


def assert_rows(table, networks):
    for (_, row), net in zip(table.iterrows(), networks, strict=True):
        expected = net.measures()
        np.testing.assert_allclose(row[list(expected)].astype(float), list(expected.values()))


def test_window_rows_match_networks_of_slices(backend):
    options = {"dim": 2, "delay": 3, "rate": 0.4}
    table = gpurec.network_windows(X[:33], window=12, step=9, backend=backend, **options)
    assert table[["start", "stop"]].to_numpy().tolist() == [[0, 12], [9, 21], [18, 30]]
    assert_rows(table, (build_network(X[start : start + 15], **options) for start in (0, 9, 18)))


def test_windows_of_a_finished_plot_and_of_a_matrix():
    table = gpurec.network_windows(gpurec.recurrence_plot(X, threshold=1), window=70, step=37)
    assert_rows(table, (build_network(X[start : start + 70], threshold=1) for start in (0, 37, 74)))
    options = {"metric": "distance", "threshold": 0.1}
    table = gpurec.network_windows(MATRIX, window=30, **options)
    assert_rows(
        table,
        (
            build_network(MATRIX[start : start + 30, start : start + 30], **options)
            for start in (0, 30)
        ),
    )


def test_window_of_missing_states_is_nan():
    table = gpurec.network_windows(GAPS, window=37, rate=0.2, missing="ignore")
    assert table["density"].isna().tolist() == [False, False, False, True]


def test_window_with_unattainable_rate_is_nan():
    x = np.concatenate([X[:30], np.zeros(30)])
    with pytest.warns(UserWarning, match="the measures of 1 are NaN"):
        table = gpurec.network_windows(x, window=30, rate=0.2)
    assert table["density"].isna().tolist() == [False, True]


def test_network_inherits_memory_limit_of_plot():
    x = np.random.default_rng(0).normal(size=3000)
    plot = gpurec.recurrence_plot(x, rate=0.5, backend=gpurec.Backend("cpu", memory_limit="2500kB"))
    with pytest.raises(gpurec.TooLargeError):
        gpurec.recurrence_network(plot).to_scipy()
    assert gpurec.recurrence_network(plot, backend="cpu").to_scipy().nnz == 3000 * 2999 // 2


@pytest.mark.slow
def test_windows_on_dask_workers(client):
    for x in X, gpurec.recurrence_plot(X):
        distributed = gpurec.network_windows(
            x, window=40, backend=gpurec.Backend("cpu", client=client)
        )
        pd.testing.assert_frame_equal(distributed, gpurec.network_windows(x, window=40))
