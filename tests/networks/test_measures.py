"""Every measure equals NetworkX's, and does not depend on the tiles."""

import numpy as np
import pytest

import gpurec
from gpurec.backend import select_engine
from gpurec.backend.primitives.networks import FRACTION_UNIT, Graph
from gpurec.core.arrays import to_host
from gpurec.networks import paths
from gpurec.networks.measures import MEASURES, Measure
from gpurec.recurrence.sources import pack_bits
from tests.emulator.counting import count_operations
from tests.reference.networks import compute_dependencies, compute_pixel_adjacency

RNG = np.random.default_rng(0)
IMAGES = {
    "noise": (RNG.integers(0, 256, (9, 11)), {"sigma": 6, "threshold": 0.7}),
    "pieces": (RNG.integers(0, 256, (7, 10)), {"sigma": 6, "threshold": 0.85}),
    "masked": (
        RNG.random((9, 9)),
        {"sigma": 4, "threshold": 0.6, "mask": RNG.random((9, 9)) < 0.8},
    ),
}
LARGER = RNG.normal(size=(35, 31)).cumsum(axis=0), {"sigma": 9, "threshold": 0.92}


def build_network(case, backend="cpu"):
    return gpurec.spatial_network(case[0], backend=backend, **case[1])


def build_matrix_network(adjacency, backend):
    plot = gpurec.recurrence_plot(adjacency, metric="similarity", threshold=1, backend="cpu")
    return gpurec.recurrence_network(plot, backend=backend)


def assert_matches_networkx(net):
    nx = pytest.importorskip("networkx")
    graph, nodes = nx.from_scipy_sparse_array(net.to_scipy()), net.node_index() >= 0

    def assert_node_values(actual, expected):
        np.testing.assert_allclose(actual[nodes], [expected[node] for node in graph], rtol=1e-9)

    distance = nx.floyd_warshall_numpy(graph)
    joined = distance[np.isfinite(distance) & (distance > 0)]
    np.testing.assert_array_equal(net.distances(), distance)
    # First without betweenness, which is another search.
    for result in net.paths(betweenness=False), net.paths():
        assert (result.length, result.diameter) == (pytest.approx(joined.mean()), joined.max())
        assert result.reachable == pytest.approx(len(joined) / len(graph) / (len(graph) - 1))
        closeness = nx.closeness_centrality(graph, wf_improved=False)
        assert_node_values(
            result.closeness, {node: value or np.nan for node, value in closeness.items()}
        )
    assert_node_values(net.betweenness(), nx.betweenness_centrality(graph, normalized=False))
    assert_node_values(net.degree(), graph.degree)
    assert_node_values(net.triangles(), nx.triangles(graph))
    assert_node_values(net.clustering(), nx.clustering(graph))
    parts = sorted(nx.connected_components(graph), key=min)
    assert_node_values(
        net.components(), {node: label for label, part in enumerate(parts) for node in part}
    )
    assert net.component_count() == len(parts)
    assert net.transitivity() == pytest.approx(nx.transitivity(graph))
    assert net.density() == pytest.approx(nx.density(graph))


@pytest.mark.parametrize("name", IMAGES)
def test_measures_match_networkx(backend, name):
    assert_matches_networkx(build_network(IMAGES[name], backend))


@pytest.mark.slow
def test_measures_of_more_sources_than_one_batch_of_bits():
    net = build_network(LARGER)
    assert net.component_count() > 1
    assert_matches_networkx(net)


@pytest.mark.slow
def test_rows_of_more_words_than_a_warp(gpu):
    adjacency = np.zeros((2200, 2200), bool)
    adjacency[0, 1::60] = adjacency[5, 1::120] = adjacency[1, 2161] = adjacency[1:8, 8] = True
    actual, expected = build_matrix_network(adjacency, gpu), build_matrix_network(adjacency, "cpu")
    np.testing.assert_array_equal(actual.distances([0, 2161]), expected.distances([0, 2161]))
    np.testing.assert_array_equal(actual.triangles(), expected.triangles())


@pytest.mark.parametrize("sources", [None, 40])
def test_results_are_independent_of_tiles(backend, request, sources):
    untiled = build_network(IMAGES["pieces"], backend)
    expected = untiled.measures(sources=sources)
    request.getfixturevalue("tiny_tiles")
    net = build_network(IMAGES["pieces"], backend)
    assert net.measures(sources=sources) == expected
    np.testing.assert_array_equal(
        net.betweenness(sources=sources), untiled.betweenness(sources=sources)
    )


@pytest.mark.slow
@pytest.mark.parametrize("sources", [None, 200])
def test_results_are_independent_of_dask_workers(client, sources):
    image = np.random.default_rng(0).normal(size=(60, 60)), {}
    distributed, local = (
        build_network(image, gpurec.Backend("cpu", client=client)),
        build_network(image),
    )
    assert distributed.average_path_length(sources=sources) == local.average_path_length(
        sources=sources
    )
    assert distributed.measures(sources=sources) == local.measures(sources=sources)
    np.testing.assert_array_equal(
        distributed.betweenness(sources=sources), local.betweenness(sources=sources)
    )


def test_row_summarises_node_measures():
    net = build_network(IMAGES["pieces"])
    row, degree = net.measures(), net.degree()
    assert len(row) == 26
    assert degree.min() == row["degree_min"] == 0
    assert row["betweenness_q3"] == np.quantile(net.betweenness(), 0.75)
    assert row["clustering_mean"] == pytest.approx(net.clustering().mean())
    assert row["inverse_mean_degree"] == pytest.approx(1 / degree.mean())
    assert row["mean_inverse_square_degree"] == pytest.approx(np.mean(1 / degree[degree > 0] ** 2))


@pytest.mark.parametrize("image", [[[1]], [[0, 1, 2]]])
def test_measures_handle_edgeless_network(backend, image):
    row = gpurec.spatial_network(image, backend=backend).measures()
    assert (row["components"], row["diameter"], row["betweenness_max"]) == (len(image[0]), 0, 0)
    assert np.isnan([row["path_length"], row["transitivity"], row["inverse_mean_degree"]]).all()


def test_sampled_measures_average_over_sources(backend):
    net, count = build_network(IMAGES["noise"], backend), 35
    sample = np.random.default_rng(3).choice(99, count, replace=False)
    adjacency, result = net.to_scipy().toarray(), net.paths(sources=count, seed=3)
    estimates = np.array([compute_dependencies(adjacency, source)[0] for source in sample]) * 98 / 2
    estimates = np.ma.masked_where(sample[:, None] == np.arange(99), estimates)
    sizes = estimates.count(axis=0)
    error = estimates.std(axis=0, ddof=1) * np.sqrt((1 - sizes / 98) / sizes)
    np.testing.assert_allclose(result.betweenness.ravel(), estimates.mean(axis=0), rtol=1e-9)
    np.testing.assert_allclose(result.betweenness_error.ravel(), error, rtol=1e-7)
    distance = net.distances(sample).astype(float)
    assert result.length == pytest.approx(distance[np.isfinite(distance) & (distance > 0)].mean())
    assert (result.sources, result.exact) == (count, False)


def test_standard_errors_match_deviation_over_seeds():
    net = build_network((LARGER[0][:25, :23], LARGER[1]))
    exact, rows = net.measures(), [net.measures(sources=30, seed=seed) for seed in range(120)]
    for name in "path_length", "betweenness_mean":
        scores = [(row[name] - exact[name]) / row[f"{name}_error"] for row in rows]
        assert abs(np.mean(scores)) < 0.35
        assert 0.8 < np.std(scores) < 1.25


def test_sampling_all_nodes_is_exact():
    net = build_network(IMAGES["noise"])
    assert net.measures(sources=500) == net.measures() | {
        "path_length_error": 0,
        "betweenness_mean_error": 0,
    }


def test_long_exact_search_requires_explicit_sources(monkeypatch):
    with pytest.raises(gpurec.TooLargeError, match=r"160,000 nodes.*`sources=500`.*`resize=`"):
        gpurec.spatial_network(np.zeros((400, 400))).measures()
    monkeypatch.setitem(paths.MAX_STEPS, True, 10)
    assert build_network(IMAGES["noise"]).paths(sources=99).exact


def build_layers(count, width):
    """Return fully joined layers of nodes, with width**(count - 2) paths from end to end."""
    layer = np.arange(count * width) // width
    return np.abs(layer[:, None] - layer) == 1


def compute_layer_betweenness(count, width):
    """Count the pairs on either side of the layer, and pairs within each layer next to it."""
    layer = np.arange(count)
    between = width * np.where((layer > 0) & (layer < count - 1), 2, 1)
    within = np.convolve(width * (width - 1) / 2 / between, [1, 0, 1], "same")
    return np.repeat(layer * (count - 1 - layer) * width + within, width)


@pytest.mark.parametrize(("count", "width"), [(70, 4), (660, 3)], ids=["1e40", "1e313"])
def test_betweenness_survives_path_count_overflow(count, width):
    result = build_matrix_network(build_layers(count, width), "cpu").betweenness()
    np.testing.assert_allclose(result, compute_layer_betweenness(count, width), rtol=1e-9)


def test_counts_in_logarithms(backend, monkeypatch):
    primitives = select_engine(backend).networks
    if backend.name == "cuda":  # the CPU's limit is compiled in, and the test above passes it
        monkeypatch.setattr(primitives.paths, "MAX_PATH_COUNT", 5.0)
    net = build_matrix_network(build_layers(9, 4), backend)
    np.testing.assert_allclose(net.betweenness(), compute_layer_betweenness(9, 4), rtol=1e-9)
    expected = build_matrix_network(build_layers(9, 4), "cpu").betweenness(sources=5)
    np.testing.assert_allclose(net.betweenness(sources=5), expected, rtol=1e-9)


@pytest.mark.slow
def test_path_counts_on_one_level_range_from_1_to_1e313(backend, request):
    if request.node.get_closest_marker("emulated"):
        pytest.skip("1,300 levels take a minute when emulated")
    adjacency = np.zeros((2640, 2640), bool)
    adjacency[:1980, :1980] = build_layers(660, 3)
    chain = np.r_[0, 1980:2640]
    adjacency[chain[1:], chain[:-1]] = adjacency[chain[:-1], chain[1:]] = True
    words = pack_bits(adjacency)
    rows, columns = np.nonzero(words)
    engine = select_engine(backend)
    parts = np.searchsorted(rows, np.arange(2641)), columns.astype(np.int32), words[rows, columns]
    graph, sources = Graph(*map(engine.asarray, parts)), engine.asarray(np.zeros(1, np.int32))
    expected, max_path_count = compute_dependencies(adjacency, 0)
    assert max_path_count > 10**313
    result = to_host(engine.networks.sum_paths(graph, range(1), sources, True).node_sums)
    np.testing.assert_allclose(result[2] + result[3] * FRACTION_UNIT, expected, rtol=1e-9)


def test_distance_map():
    net = build_network(IMAGES["masked"])
    index = np.argwhere(net.node_index() == 7)[0]
    np.testing.assert_array_equal(
        net.distance_map(index)[net.node_index() >= 0], net.distances()[7]
    )
    with pytest.raises(gpurec.InputError, match="not the index of a node"):
        net.distance_map(np.argwhere(net.node_index() < 0)[0])
    with pytest.raises(gpurec.InputError, match="node numbers from 0"):
        net.distances([1000])
    with pytest.raises(gpurec.InputError, match="`sources=`"):
        net.betweenness(sources=0)


def test_export_to_igraph():
    pytest.importorskip("igraph")
    net = build_network(IMAGES["pieces"])
    graph = net.to_igraph(weights=True)
    assert not graph.is_directed()
    assert (graph.get_adjacency_sparse("weight") != net.to_scipy(weights=True)).nnz == 0
    np.testing.assert_allclose(net.closeness().ravel(), graph.closeness())


def test_repeated_origins_have_equal_rows(backend):
    origins = [2, 2, 7, 2] * 9
    expected = build_network(IMAGES["noise"]).distances()[origins]
    np.testing.assert_array_equal(
        build_network(IMAGES["noise"], backend).distances(origins), expected
    )


@pytest.mark.parametrize("max_path_count", [1e200, 5.0])
def test_search_by_levels_matches_cpu(gpu, monkeypatch, max_path_count):
    """Large graphs take several blocks a batch, and one launch a level."""
    cuda_paths = select_engine(gpu).networks.paths
    limits = {"SMALL_NODE_COUNT": 0, "MEDIUM_NODE_COUNT": 0, "BLOCK_NODES": 32}
    for name, value in (limits | {"MAX_PATH_COUNT": max_path_count}).items():
        monkeypatch.setattr(cuda_paths, name, value)
    actual, expected = (build_matrix_network(build_layers(12, 3), name) for name in (gpu, "cpu"))
    np.testing.assert_array_equal(actual.distances([0, 35]), expected.distances([0, 35]))
    np.testing.assert_allclose(actual.betweenness(), compute_layer_betweenness(12, 3), rtol=1e-9)
    assert actual.measures(sources=5) == pytest.approx(expected.measures(sources=5), rel=1e-9)


def test_network_keeps_its_backend_and_accepts_an_override():
    small_budget = gpurec.Backend("cpu", memory_limit="100kB")
    net = gpurec.spatial_network(np.zeros((40, 40)), backend=small_budget)
    assert net.backend is small_budget
    with pytest.raises(gpurec.TooLargeError, match="memory_limit"):
        net.transitivity()
    assert (
        net.transitivity(backend="cpu") == gpurec.spatial_network(np.zeros((40, 40))).transitivity()
    )


def test_new_table_entry_appears_in_rows_and_features(backend, monkeypatch):
    entry = Measure(lambda data: data.sum_nodes(data.triangles) / 3)
    monkeypatch.setitem(MEASURES, "triangle_count", entry)
    image, options = IMAGES["noise"]
    adjacency = compute_pixel_adjacency(image, **options).astype(int)
    expected = np.trace(adjacency @ adjacency @ adjacency) / 6
    assert build_network(IMAGES["noise"]).measures()["triangle_count"] == expected
    table = gpurec.network_features([image], backend=backend, **options)
    assert table["triangle_count"].tolist() == [expected]


def test_operation_counts_of_all_measures(emulated):
    image = np.random.default_rng(0).random((100, 100))
    select_engine(emulated)  # the device probe needs its kernel
    with count_operations(skip_kernels=True) as counts:
        gpurec.spatial_network(image, backend=emulated).measures()
    assert counts.launches <= 125
    assert counts.synchronisations <= 8
    assert len(+counts.operations) <= 13


@pytest.mark.parametrize("case", [IMAGES["pieces"], ([[0, 1, 2]], {}), ([[0, 0]], {}), ([[1]], {})])
def test_conventions_match_igraph(case):
    pytest.importorskip("igraph")
    net = build_network(case)
    graph = net.to_igraph()
    for actual, expected in (
        (net.clustering().ravel(), graph.transitivity_local_undirected(mode="zero")),
        (net.closeness().ravel(), graph.closeness()),
        (net.betweenness().ravel(), graph.betweenness()),
        (net.components().ravel(), graph.connected_components().membership),
        (net.transitivity(), graph.transitivity_undirected()),
        (net.average_path_length(), graph.average_path_length()),
        (net.diameter(), graph.diameter()),
        (net.density(), graph.density()),
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-9)


@pytest.mark.slow
def test_gpu_workers_match_cpu(gpu_cluster):
    image, options = IMAGES["pieces"]
    for sources in None, 40:
        expected = build_network(IMAGES["pieces"]).measures(sources=sources)
        actual = build_network(IMAGES["pieces"], gpu_cluster).measures(sources=sources)
        assert actual == pytest.approx(expected, rel=1e-9)
        table = gpurec.network_features(
            [image] * 3, sources=sources, backend=gpu_cluster, **options
        )
        assert table.iloc[2].to_dict() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_sampled_betweenness_of_star_is_exact(seed):
    star = np.zeros((8, 8), bool)
    star[0, 1:] = star[1:, 0] = True
    result = build_matrix_network(star, "cpu").paths(sources=3, seed=seed)
    np.testing.assert_array_equal(result.betweenness, [7 * 6 / 2, *[0] * 7])
    np.testing.assert_array_equal(result.betweenness_error, 0)
