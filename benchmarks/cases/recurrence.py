"""Recurrence plots and RQA, beside AccRQA, pyunicorn or plain SciPy."""

import functools
import json
from pathlib import Path

import numpy as np

import gpurec
from benchmarks.harness import Trial, make_closeness_check, register_case, run_command, run_python

DELAYS = {"roessler": 6, "noise": 1, "lorenz": 9, "walk": 2, "integers": 1}
SCIPY_METRICS = {"euclidean": "euclidean", "manhattan": "cityblock", "maximum": "chebyshev"}
PYUNICORN = {
    "rr": "recurrence_rate",
    "det": "determinism",
    "l_mean": "average_diaglength",
    "l_max": "max_diaglength",
    "entr": "diag_entropy",
    "lam": "laminarity",
    "tt": "trapping_time",
    "v_max": "max_vertlength",
    "v_entr": "vert_entropy",
}


def simulate_series(kind, size, seed=11):
    """Return values that are exact in float32, because pyunicorn casts to it."""
    random = np.random.default_rng(seed)
    generators = {
        "roessler": lambda: gpurec.systems.roessler(size, dt=0.05)[:, 0],
        "lorenz": lambda: gpurec.systems.lorenz(size, noise=0.05, seed=seed)[:, 2],
        "noise": lambda: random.normal(size=size),
        "walk": lambda: random.normal(size=size).cumsum(),
        "integers": lambda: random.poisson(30, size),
    }
    return generators[kind]().astype(np.float32).astype(np.float64)


def estimate_threshold(x, rate=0.05, **embedding):
    """Return a threshold that gives about `rate`, from a sample of the states."""
    metric = embedding.pop("metric", "euclidean")
    states = np.random.default_rng(0).permutation(gpurec.embed(x, **embedding))[:1500]
    return float(np.quantile(gpurec.distance_matrix(states, metric=metric), rate))


@functools.cache
def has_accrqa_cuda():
    """Return whether AccRQA's library has device code. Without it, "nv_gpu" runs on the CPU."""
    from accrqa.accrqa_lib import accrqaLib

    return b"nv_fatbin" in Path(accrqaLib.handle()._name).read_bytes()


def run_accrqa(x, threshold, dim=3, delay=1, metric="euclidean", platform="cpu"):
    """Call DET and LAM, which give the first eight of the measures in `PYUNICORN`."""
    import accrqa

    if platform == "nv_gpu" and not has_accrqa_cuda():
        raise ModuleNotFoundError("AccRQA was built without CUDA", name="accrqa with CUDA")

    options = {
        "distance_type": accrqa.accrqaDistance({"maximum": "maximal"}.get(metric, metric)),
        "comp_platform": accrqa.accrqaCompPlatform(platform),
        "tidy_data": False,
    }
    diagonal, vertical = (
        function(x, delay, dim, 2, threshold, **options).reshape(-1, 5)
        for function in (accrqa.DET, accrqa.LAM)
    )
    return np.column_stack([diagonal[:, [4, 0, 1, 2, 3]], vertical[:, :3]])


def build_pyunicorn_plot(x, dim=3, delay=1, metric="euclidean", **options):
    from pyunicorn.timeseries import RecurrencePlot

    metric = {"maximum": "supremum"}.get(metric, metric)
    return RecurrencePlot(x, dim=dim, tau=delay, metric=metric, silence_level=2, **options)


def run_pyunicorn(x, **options):
    plot = build_pyunicorn_plot(x, **options)
    return np.array([[getattr(plot, method)() for method in PYUNICORN.values()]])


def check_measures(actual, expected):
    """Compare a result or table with a peer's rows, which may cover only the first plots."""
    values = np.column_stack([getattr(actual, name) for name in PYUNICORN])
    np.testing.assert_allclose(values[: len(expected), : expected.shape[1]], expected, rtol=1e-6)


def check_cells(plot, matrix):
    return np.array_equal(plot.to_numpy(), matrix)


def compute_cdist(x, y=None, metric="euclidean", **embedding):
    from scipy.spatial import distance

    a, b = (gpurec.embed(s, **embedding) for s in (x, x if y is None else y))
    return distance.cdist(a, b, SCIPY_METRICS[metric])


@register_case("rqa, RQA", kind="roessler", size=50_000, target=6)
@register_case("rqa", kind="noise", size=50_000, target=6)
@register_case("rqa", kind="roessler", size=1000, target=1)
@register_case("rqa", kind="noise", size=1000, target=1)
def benchmark_rqa(backend, kind, size):
    """RQA of {size:,} points of {kind}, dim 3."""
    x, embedding = simulate_series(kind, size), {"dim": 3, "delay": DELAYS[kind]}
    options = embedding | {"threshold": estimate_threshold(x, **embedding)}
    return Trial(
        call=lambda: gpurec.rqa(x, convention="accrqa", backend=backend, **options),
        baseline=lambda: run_accrqa(x, **options),
        against="AccRQA `DET` + `LAM`",
        check=check_measures,
        work={"float32": 9 * size**2},
    )


@register_case("rqa", kind="lorenz", metric="maximum", dim=7, rate=0.01)
@register_case("rqa", kind="walk", metric="euclidean", dim=1, rate=0.2)
@register_case("rqa", kind="noise", metric="euclidean", dim=12, rate=0.4)
@register_case("rqa", kind="integers", metric="maximum", dim=2, rate=0.1)
def benchmark_rqa_varied(backend, kind, metric, dim, rate):
    """RQA of 15,000 points of {kind}: {metric}, dim {dim}, rate {rate}."""
    x, embedding = (
        simulate_series(kind, 15_000),
        {"dim": dim, "delay": DELAYS[kind], "metric": metric},
    )
    options = embedding | {"threshold": estimate_threshold(x, rate, **embedding)}
    return Trial(
        call=lambda: gpurec.rqa(x, convention="accrqa", backend=backend, **options),
        baseline=lambda: run_accrqa(x, **options),
        against="AccRQA `DET` + `LAM`",
        check=check_measures,
    )


@register_case("rqa", metric="manhattan")
def benchmark_rqa_pyunicorn(backend, metric):
    """RQA of 4,000 points of lorenz at a rate: {metric}, dim 4."""
    x, options = simulate_series("lorenz", 4000), {"dim": 4, "delay": 5, "metric": metric}
    return Trial(
        call=lambda: gpurec.rqa(x, rate=0.08, convention="pyunicorn", backend=backend, **options),
        baseline=lambda: run_pyunicorn(x, recurrence_rate=0.08, **options),
        against="pyunicorn",
        check=check_measures,
    )


@register_case("rqa", kind="roessler", size=50_000, target=0.5, gpu_target=0.5)
@register_case("rqa", kind="noise", size=50_000, target=0.5, gpu_target=0.5)
@register_case("rqa", kind="lorenz", size=1000)
def benchmark_rqa_rate(backend, kind, size):
    """RQA of {size:,} points of {kind} at an exact rate."""
    x, options = simulate_series(kind, size), {"dim": 3, "delay": DELAYS[kind], "backend": backend}
    threshold = gpurec.rqa(x, rate=0.05, **options).threshold
    return Trial(
        call=lambda: gpurec.rqa(x, rate=0.05, **options),
        baseline=lambda: gpurec.rqa(x, threshold=threshold, **options),
        against="gpurec at that rate's threshold",
        check=lambda actual, expected: actual.to_dict() == expected.to_dict(),
    )


@register_case("rqa", size=300_000, memory=1e9, on="cpu")
def benchmark_rqa_long(backend, size):
    """RQA of {size:,} points of roessler, dim 3."""
    from scipy.spatial import KDTree

    x, embedding = simulate_series("roessler", size), {"dim": 3, "delay": 6}
    options = embedding | {
        "threshold": estimate_threshold(x, 0.06, **embedding),
        "backend": backend,
    }
    gpurec.rqa(x[:200], **options)

    def count_pairs():
        tree = KDTree(gpurec.embed(x, **embedding))
        return tree.count_neighbors(tree, options["threshold"])

    def check_count(actual, count):
        return int((actual.vertical_lines * np.arange(len(actual.vertical_lines))).sum()) == count

    return Trial(
        call=lambda: gpurec.rqa(x, **options),
        baseline=count_pairs,
        against="a k-d tree that only counts the recurrences",
        check=check_count,
        work={"float32": 9 * size**2},
        once=True,
    )


@register_case("rqa", on="cuda", size=10**6, gpu_target=20)
@register_case("rqa", on="cuda", size=100_237, gpu_target=20, headline=True)
@register_case("rqa", on="cuda", size=10_000, gpu_target=2, headline=True)
@register_case("rqa", on="cuda", size=1000, gpu_target=0.6, headline=True)
def benchmark_rqa_gpu(backend, size):
    """RQA of {size:,} points of roessler, dim 3."""
    x, embedding = simulate_series("roessler", size), {"dim": 3, "delay": 6}
    options = embedding | {"threshold": estimate_threshold(x, 0.06, **embedding)}
    single = x.astype(np.float32)

    def check_ratios(actual, expected):
        """In float32 a few cells differ, which can split the longest line."""
        names = ["rr", "det", "l_mean", "lam", "tt"]
        expected = dict(zip(PYUNICORN, expected[0], strict=False))
        values = [getattr(actual, name) for name in names]
        np.testing.assert_allclose(values, [expected[name] for name in names], rtol=1e-3)

    return Trial(
        call=lambda: gpurec.rqa(x, convention="accrqa", backend=backend, **options),
        baseline=lambda: run_accrqa(single, platform="nv_gpu", **options),
        against="AccRQA `DET` + `LAM` on the GPU, in float32",
        check=check_ratios,
    )


@register_case("rqa_batch", on="cuda", kind="batch", gpu_target=5, headline=True)
@register_case("rqa_windows", on="cuda", kind="windows", gpu_target=5, headline=True)
def benchmark_many_plots(backend, kind):
    """RQA of 10,000 series of 400 points, or 991 windows of 1,000, at the default rate: {kind}."""
    x = simulate_series("roessler", 100_012)
    if kind == "batch":
        starts = np.random.default_rng(0).integers(len(x) - 400, size=(10_000, 1))
        analyse = functools.partial(gpurec.rqa_batch, x[starts + np.arange(400)])
    else:
        analyse = functools.partial(gpurec.rqa_windows, x, window=1000, step=100)
    return Trial(
        call=lambda: analyse(dim=3, delay=6, backend=backend),
        baseline=lambda: analyse(dim=3, delay=6, backend="cpu"),
        against="gpurec's CPU backend on all cores",
        check=lambda actual, expected: actual.equals(expected),
    )


@register_case("rqa_windows")
def benchmark_windows(backend):
    """RQA in 951 windows of 1,000 states, from xarray."""
    import xarray as xr

    x, options = simulate_series("lorenz", 20_018), {"dim": 3, "delay": 9, "threshold": 4.0}
    dated = xr.DataArray(x, {"time": np.datetime64("1950-01-01") + np.arange(len(x))})
    return Trial(
        call=lambda: gpurec.rqa_windows(
            dated, window=1000, step=20, convention="accrqa", backend=backend, **options
        ),
        baseline=lambda: np.vstack(
            [run_accrqa(x[start : start + 1018], **options) for start in range(0, 2000, 20)]
        ),
        against="AccRQA on each window",
        check=check_measures,
        scale=9.51,
    )


@register_case("rqa_batch")
def benchmark_batch(backend):
    """RQA of 3,000 series of 250 points."""
    x = simulate_series("walk", 750_000).reshape(3000, 250)
    options = {"dim": 2, "delay": 3, "threshold": 2.0}
    return Trial(
        call=lambda: gpurec.rqa_batch(x, convention="accrqa", backend=backend, **options),
        baseline=lambda: np.vstack([run_accrqa(one, **options) for one in x[:500]]),
        against="AccRQA on each series",
        check=check_measures,
        scale=6,
    )


@register_case("rqa_thresholds")
def benchmark_thresholds(backend):
    """RQA of 4,000 points at 16 thresholds."""
    x, options = (
        simulate_series("lorenz", 4000),
        {"dim": 3, "delay": 9, "threshold": np.linspace(2, 9, 16)},
    )
    return Trial(
        call=lambda: gpurec.rqa_thresholds(x, convention="accrqa", backend=backend, **options),
        baseline=lambda: run_accrqa(x, **options),
        against="AccRQA with the list",
        check=check_measures,
    )


@register_case("recurrence_plot, RecurrencePlot", size=6000)
@register_case("recurrence_plot", size=300)
def benchmark_plot(backend, size):
    """The recurrence plot of {size:,} points."""
    x, options = simulate_series("lorenz", size), {"dim": 3, "delay": 9, "threshold": 4.0}
    return Trial(
        call=lambda: gpurec.recurrence_plot(x, backend=backend, **options),
        baseline=lambda: build_pyunicorn_plot(x, **options).recurrence_matrix(),
        against="pyunicorn",
        check=check_cells,
    )


@register_case("recurrence_plot")
def benchmark_neighbours(backend):
    """The plot of the 40 nearest neighbours of 6,000 points."""
    x, options = simulate_series("lorenz", 6000), {"dim": 3, "delay": 9}
    local_rate = 41.5 / (6000 - 18 - 1)  # pyunicorn counts the state itself
    return Trial(
        call=lambda: gpurec.recurrence_plot(x, neighbours=40, backend=backend, **options),
        baseline=lambda: build_pyunicorn_plot(x, local_recurrence_rate=local_rate, **options).R,
        against="pyunicorn",
        check=check_cells,
    )


@register_case("joint_recurrence_plot")
def benchmark_joint(backend):
    """The joint plot of two series of 5,000 points."""
    x, y = simulate_series("lorenz", 5000), simulate_series("roessler", 5000)
    shared = {"dim": (3, 3), "threshold": (8.0, 3.0), "metric": ("euclidean", "manhattan")}

    def run_peer():
        from pyunicorn.timeseries import JointRecurrencePlot

        return JointRecurrencePlot(x, y, tau=(6, 6), silence_level=2, **shared).JR

    return Trial(
        call=lambda: gpurec.joint_recurrence_plot(x, y, delay=6, backend=backend, **shared),
        baseline=run_peer,
        against="pyunicorn",
        check=check_cells,
    )


@register_case("recurrence_plot, RecurrencePlot", size=2552)
@register_case("recurrence_plot", size=399)
def benchmark_matrix(backend, size):
    """The plot at a rate, and its lag profile, of a {size}×{size} similarity."""
    similarity = np.exp(-compute_cdist(simulate_series("walk", size)) / 9).astype(np.float32)

    def run_gpurec():
        plot = gpurec.recurrence_plot(similarity, metric="similarity", backend=backend)
        return plot.lag_profile(backend=backend).rate[size - 1 :]

    def run_numpy():
        values = similarity[np.triu_indices(size, 1)]
        rank = -(-len(values) // 20)
        cells = similarity >= np.partition(values, -rank)[-rank]
        return np.array([cells.diagonal(lag).mean() for lag in range(size)])

    return Trial(
        run_gpurec,
        run_numpy,
        "`numpy.partition`, and a mean a diagonal",
        make_closeness_check(1e-12),
    )


@register_case("distance_matrix", size=5000)
@register_case("distance_matrix", size=300)
def benchmark_distances(backend, size):
    """The distances between two series of {size:,} points, dim 5."""
    x, y, options = (
        simulate_series("noise", size),
        simulate_series("walk", size),
        {"dim": 5, "delay": 2},
    )
    return Trial(
        call=lambda: gpurec.distance_matrix(x, y, backend=backend, **options),
        baseline=lambda: compute_cdist(x, y, **options),
        against="`scipy.spatial.distance.cdist`",
        check=make_closeness_check(relative=1e-14),
        work={"bytes": 8 * size**2},
    )


@register_case("recurrence_density")
def benchmark_density(backend):
    """The block density of 8,000 states."""
    x, options = simulate_series("roessler", 8012), {"dim": 3, "delay": 6}
    return Trial(
        call=lambda: gpurec.recurrence_density(x, threshold=1.5, backend=backend, **options),
        baseline=lambda: (
            (compute_cdist(x, **options) <= 1.5).reshape(1000, 8, 1000, 8).mean(axis=(1, 3))
        ),
        against="`cdist` and a mean",
        check=make_closeness_check(),
    )


@register_case("embed", on="cpu")
def benchmark_embed(backend):
    """The embedding of 1,000,000 points, dim 6."""
    x = simulate_series("noise", 10**6)
    return Trial(
        call=lambda: gpurec.embed(x, dim=6, delay=7),
        baseline=lambda: np.lib.stride_tricks.sliding_window_view(x, 36)[:, ::7].copy(),
        against="a copy of `sliding_window_view`",
        check=make_closeness_check(),
        work={"bytes": 56e6},
    )


@register_case("gpurec rqa", needs="accrqa", size=30_000)
@register_case("gpurec rqa", needs="accrqa", size=1000)
def benchmark_rqa_command(backend, size):
    """`gpurec rqa` on a CSV file of {size:,} rows."""
    np.savetxt(
        "x.csv", np.c_[np.arange(size), simulate_series("lorenz", size)], "%.9g", ",", header="t,z"
    )
    script = (
        "import accrqa as a, pandas as pd\n"
        "x = pd.read_csv('x.csv')['z'].to_numpy().copy()\n"
        "how = dict(distance_type=a.accrqaDistance('euclidean'), tidy_data=False,\n"
        "           comp_platform=a.accrqaCompPlatform('cpu'))\n"
        "print([f(x, 9, 3, 2, 4.0, **how).item(0) for f in (a.DET, a.LAM)])"
    )
    line = "rqa x.csv --column 2 --dim 3 --delay 9 --threshold 4 --convention accrqa --json"
    return Trial(
        call=lambda: json.loads(run_command(*line.split())),
        baseline=lambda: json.loads(run_python(script)),
        against="a script with pandas and AccRQA",
        check=lambda actual, expected: make_closeness_check(1e-9)(
            [actual["det"], actual["lam"]], expected
        ),
    )
