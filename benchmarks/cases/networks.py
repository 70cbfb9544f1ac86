"""Recurrence networks of images and series, compared with igraph, SciPy and plain NumPy."""

import io

import numpy as np

import gpurec
from benchmarks.harness import Trial, make_closeness_check, register_case

GB = 1e9
RADIUS = 24
STENCIL = 1800
# igraph searches from this many sources, and its time is scaled to all: each search costs the same.
SAMPLE_SIZE = 250


def make_texture(kind, shape, seed=7):
    """Return 8-bit "noise", or a "smooth" random field."""
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(seed)
    values = rng.random(shape) if kind == "noise" else gaussian_filter(rng.normal(size=shape), 4)
    return np.rint(255 * (values - values.min()) / np.ptp(values)).astype(np.uint8)


def iter_offsets(image, data_range=255):
    """Yield for each offset the slices of both ends, and which pairs the formula links."""
    values, (height, width) = image.astype(np.float64), image.shape
    for dy in range(min(RADIUS + 1, height)):
        for dx in range(-min(RADIUS, width - 1) if dy else 1, min(RADIUS + 1, width)):
            if (near := np.exp(-(dy * dy + dx * dx) / (2 * 75**2))) >= 0.95:
                first = np.s_[: height - dy, max(0, -dx) : width - max(0, dx)]
                second = np.s_[dy:, max(0, dx) : width - max(0, -dx)]
                similar = 1 - np.abs(values[first] - values[second]) / data_range
                yield first, second, similar * near >= 0.95


def list_edges_with_numpy(image):
    index = np.arange(image.size).reshape(image.shape)
    return np.hstack(
        [(index[a][linked], index[b][linked]) for a, b, linked in iter_offsets(image)]
    ).T


def build_igraph(image):
    import igraph

    return igraph.Graph(image.size, list_edges_with_numpy(image))


def measure_with_igraph(graph):
    """Compute the inputs of `Network.measures` in as few searches as igraph allows."""
    paths = graph.path_length_hist(directed=False)
    return {
        "degree": graph.degree(),
        "clustering": graph.transitivity_local_undirected(mode="zero"),
        "betweenness": graph.betweenness(),
        "path_length": paths.mean,
        "diameter": max(length for length, _, count in paths.bins() if count),
        "transitivity": graph.transitivity_undirected(),
        "density": graph.density(),
        "components": len(graph.connected_components()),
    }


def measure_with_gpurec(net):
    nodes = {name: getattr(net, name)() for name in ("betweenness", "degree", "clustering")}
    return net.measures() | {name: np.ravel(values) for name, values in nodes.items()}


def assert_equal_measures(actual, expected):
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-6, err_msg=name)


@register_case("spatial_network, Network", kind="noise", shape=(100, 100), target=10, memory=GB)
@register_case("spatial_network, Network", kind="smooth", shape=(56, 64), target=10)
@register_case("spatial_network, Network", kind="noise", shape=(16, 16))
def benchmark_measures(backend, kind, shape):
    """All measures of a {kind} image of {shape[0]}×{shape[1]}, from its pixels."""
    image = make_texture(kind, shape)
    return Trial(
        call=lambda: measure_with_gpurec(gpurec.spatial_network(image, backend=backend)),
        baseline=lambda: measure_with_igraph(build_igraph(image)),
        against="edges in NumPy, then igraph",
        check=assert_equal_measures,
    )


def check_sampled_betweenness(estimates, sums, sources):
    """Compare gpurec's `estimates` with igraph's `sums` over `sources`, which are not rescaled."""
    other_source_counts = len(sources) - np.isin(np.arange(estimates.size), sources)
    expected = np.array(sums) * (estimates.size - 1) / other_source_counts
    np.testing.assert_allclose(estimates.ravel(), expected, rtol=1e-6)


def make_sampled_trial(image, backend, betweenness):
    """Compare an exact search with igraph's searches from `SAMPLE_SIZE` sources."""
    graph = build_igraph(image)
    sources = np.random.default_rng(0).choice(image.size, SAMPLE_SIZE, replace=False)

    def run_baseline():
        return graph.closeness(sources), graph.betweenness(sources=sources) if betweenness else None

    def check_sample(net, expected):
        np.testing.assert_allclose(net.closeness().ravel()[sources], expected[0], rtol=1e-12)
        if betweenness:
            check_sampled_betweenness(net.betweenness(sources=SAMPLE_SIZE), expected[1], sources)

    def run_gpurec():
        net = gpurec.spatial_network(image, backend=backend)
        net.measures() if betweenness else net.average_path_length()
        return net

    against = f"igraph's searches alone, from {SAMPLE_SIZE} sources"
    return Trial(run_gpurec, run_baseline, against, check_sample, scale=image.size / SAMPLE_SIZE)


@register_case("spatial_network, Network", kind="smooth", target=10, memory=GB, needs="igraph")
def benchmark_measures_100(backend, kind):
    """All measures of a {kind} image of 100×100, from its pixels."""
    return make_sampled_trial(make_texture(kind, (100, 100)), backend, betweenness=True)


@register_case("Network", kind="noise", target=40, memory=GB, needs="igraph")
@register_case("Network", kind="smooth", target=40, memory=GB, needs="igraph")
def benchmark_path_length(backend, kind):
    """Path length of a {kind} image of 100×100, from its pixels."""
    return make_sampled_trial(make_texture(kind, (100, 100)), backend, betweenness=False)


@register_case("spatial_network, Network", on="cuda", headline=True, gpu_target=4, kind="smooth")
@register_case("spatial_network, Network", on="cuda", headline=True, gpu_target=4, kind="noise")
def benchmark_measures_on_gpu(backend, kind):
    """All measures of a {kind} image of 100×100, transfers included."""
    image = make_texture(kind, (100, 100))
    return Trial(
        call=lambda: measure_with_gpurec(gpurec.spatial_network(image, backend=backend)),
        baseline=lambda: measure_with_gpurec(gpurec.spatial_network(image, backend="cpu")),
        against="the CPU backend",
        check=assert_equal_measures,
    )


@register_case("Network", on="cuda", headline=True, gpu_target=5)
def benchmark_clustering_on_gpu(backend):
    """Clustering of a smooth image of 512×512, transfers included."""
    image = make_texture("smooth", (512, 512))
    return Trial(
        call=lambda: gpurec.spatial_network(image, backend=backend).clustering(),
        baseline=lambda: gpurec.spatial_network(image, backend="cpu").clustering(),
        against="the CPU backend",
        check=make_closeness_check(),
    )


@register_case("Network, Paths")
def benchmark_sampled(backend):
    """Betweenness of a 150×150 noise image from 100 sources, from its pixels."""
    image = make_texture("noise", (150, 150))
    sources = np.random.default_rng(0).choice(image.size, 100, replace=False)
    return Trial(
        call=lambda: gpurec.spatial_network(image, backend=backend).paths(sources=100),
        baseline=lambda: build_igraph(image).betweenness(sources=sources),
        against="edges in NumPy, then igraph",
        check=lambda actual, expected: check_sampled_betweenness(
            actual.betweenness, expected, sources
        ),
    )


@register_case("spatial_network", size=4096, memory=GB)
@register_case("spatial_network", size=100)
def benchmark_degree(backend, size):
    """Degree of a {size}×{size} DataArray."""
    import xarray

    image = xarray.DataArray(make_texture("noise", (size, size)), dims=("y", "x"))
    corner = image.values[:512, :512]
    inner = np.s_[:, :] if size <= 512 else np.s_[: 512 - RADIUS, : 512 - RADIUS]

    def run_baseline():
        counts = np.zeros(corner.shape, np.int32)
        for first, second, linked in iter_offsets(corner):
            counts[first] += linked
            counts[second] += linked
        return counts

    return Trial(
        call=lambda: gpurec.spatial_network(image, backend=backend).degree(),
        baseline=run_baseline,
        against="the formula in NumPy, an offset at a time",
        check=lambda actual, expected: np.array_equal(actual.values[inner], expected[inner]),
        scale=image.size / corner.size,
        work={"float32": 4 * STENCIL * image.size},
    )


@register_case("Network", kind="noise", memory=GB)
@register_case("Network", kind="smooth", memory=GB)
def benchmark_clustering(backend, kind):
    """Clustering of a {kind} image of 512×512, from its pixels."""
    image = make_texture(kind, (512, 512))
    corner, inner = image[:96, :96], np.s_[: 96 - RADIUS, : 96 - RADIUS]
    return Trial(
        call=lambda: gpurec.spatial_network(image, backend=backend).clustering(),
        baseline=lambda: build_igraph(corner).transitivity_local_undirected(mode="zero"),
        against="edges in NumPy, then igraph, on a 96×96 corner",
        check=lambda actual, expected: np.allclose(
            actual[inner], np.reshape(expected, (96, 96))[inner]
        ),
        scale=image.size / corner.size,
    )


@register_case("Network")
def benchmark_to_scipy(backend):
    """A smooth 120×90 image as a sparse matrix."""
    from scipy.sparse import csr_array

    image = make_texture("smooth", (120, 90))

    def run_baseline():
        edges = list_edges_with_numpy(image)
        upper = csr_array((np.ones(len(edges), np.int32), edges.T), shape=(image.size,) * 2)
        return upper + upper.T

    return Trial(
        call=lambda: gpurec.spatial_network(image, backend=backend).to_scipy(),
        baseline=run_baseline,
        against="the formula in NumPy, an offset at a time",
        check=lambda actual, expected: (actual != expected).nnz == 0,
    )


def build_igraph_of_states(states, threshold):
    import igraph
    from scipy.spatial import KDTree

    return igraph.Graph(len(states), KDTree(states).query_pairs(threshold, output_type="ndarray"))


@register_case("recurrence_network", length=2500)
@register_case("recurrence_network", length=200)
def benchmark_series(backend, length):
    """All measures of the recurrence network of {length:,} Lorenz states."""
    states = gpurec.systems.lorenz(length)

    def run_gpurec():
        plot = gpurec.recurrence_plot(states, threshold=5, backend=backend)
        return measure_with_gpurec(gpurec.recurrence_network(plot, backend=backend))

    return Trial(
        call=run_gpurec,
        baseline=lambda: measure_with_igraph(build_igraph_of_states(states, 5)),
        against="SciPy's k-d tree, then igraph",
        check=assert_equal_measures,
    )


@register_case("network_windows")
def benchmark_windows(backend):
    """Network measures in 37 windows of 400 Lorenz states."""
    states = gpurec.systems.lorenz(4000)

    def run_baseline():
        graphs = (
            build_igraph_of_states(states[start : start + 400], 6) for start in range(0, 3601, 100)
        )
        return [measure_with_igraph(graph)["path_length"] for graph in graphs]

    options = {"window": 400, "step": 100, "threshold": 6, "backend": backend}
    return Trial(
        call=lambda: gpurec.network_windows(states, **options)["path_length"].to_numpy(),
        baseline=run_baseline,
        against="SciPy's k-d tree and igraph, in a loop",
        check=make_closeness_check(relative=1e-9),
    )


@register_case("Network", on="cpu", needs="igraph")
def benchmark_picture(backend):
    """Draw the force-directed network of a smooth 48×48 image."""
    from matplotlib.figure import Figure

    image = make_texture("smooth", (48, 48))

    def render_figure(figure):
        figure.savefig(io.BytesIO(), format="png")
        return len(figure.axes[0].collections[-1].get_offsets())

    def run_baseline():
        positions = np.array(build_igraph(image).layout_fruchterman_reingold(grid=False).coords)
        figure = Figure()
        figure.subplots().scatter(*positions.T, c=image.ravel())
        return render_figure(figure)

    return Trial(
        call=lambda: render_figure(gpurec.spatial_network(image, backend=backend).plot_graph()),
        baseline=run_baseline,
        against="igraph's layout of the whole graph, and its nodes in Matplotlib",
        check=make_closeness_check(),
    )
