"""Embedding estimates, meta plots, generalised plots and the simulated flows."""

import numpy as np

import gpurec
from benchmarks.harness import Trial, make_closeness_check, register_case
from gpurec.core.arrays import to_host


def simulate_noisy_flow(length):
    return gpurec.systems.roessler(length, noise=0.02, seed=11, a=0.2, b=0.2, c=5.7)


def generate_texture(shape, dtype):
    from scipy.ndimage import gaussian_filter

    image = gaussian_filter(np.random.default_rng(11).standard_normal(shape), 2, axes=(0, 1))
    return np.clip(128 + 40 * image / image.std(), 0, 255).astype(dtype)


@register_case("estimate_delay", length=1000)
@register_case("estimate_delay", length=500_000)
def benchmark_delay(backend, length):
    """Delay from mutual information, {length:,} points."""
    x = simulate_noisy_flow(length)[:, 0]

    def estimate_by_histograms():
        from scipy.stats import entropy, rankdata

        ranks, curve = rankdata(x), []
        for lag in range(32):
            joint = np.histogram2d(ranks[: length - lag], ranks[lag:], 16)[0]
            curve.append(entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint.ravel()))
        return np.argmin(curve)

    return Trial(
        call=lambda: gpurec.estimate_delay(x, backend=backend),
        baseline=estimate_by_histograms,
        against="`numpy.histogram2d` at 32 delays; sharp bins, so equal within two steps",
        check=lambda actual, expected: abs(actual.delay - expected) <= 2,
    )


@register_case("estimate_dimension", length=1000, on="cpu")
@register_case("estimate_dimension", length=200_000, on="cpu")
def benchmark_dimension(backend, length):
    """False nearest neighbours up to dimension 4, {length:,} points."""
    x, lag = simulate_noisy_flow(length)[:, 0], 14

    def estimate_by_tree():
        from scipy.spatial import KDTree

        fractions = []
        for dim in range(1, 5):
            states = np.lib.stride_tricks.sliding_window_view(x, dim * lag + 1)[:, ::lag]
            distance, index = KDTree(states[:, :-1]).query(states[:, :-1], [2], workers=-1)
            distance, jump = distance[:, 0], np.abs(states[:, -1] - states[index[:, 0], -1])
            fractions.append(
                np.mean((jump > 15 * distance) | (np.hypot(distance, jump) > 2 * x.std()))
            )
        return fractions

    options = {"delay": lag, "max_dim": 4, "theiler": 1, "tolerance": 1e-9, "backend": backend}
    return Trial(
        call=lambda: gpurec.estimate_dimension(x, **options).false_share,
        baseline=estimate_by_tree,
        against="SciPy's k-d tree on every state; equal within the error of 5,000 samples",
        check=lambda actual, expected: make_closeness_check(0.02)(actual, expected[: len(actual)]),
    )


@register_case("meta_plot", method="kernel", length=500)
@register_case("meta_plot", method="kernel", length=4000)
@register_case("meta_plot", method="histogram", length=16_000)
def benchmark_meta_plot(backend, method, length):
    """Meta plot by {method}, {length:,} states."""
    plot, width = gpurec.recurrence_plot(simulate_noisy_flow(length), rate=0.1), 10
    cells = plot.to_numpy()

    def compute_dense_meta_plot():
        from scipy.signal import fftconvolve

        if method == "kernel":
            squares = np.arange(-width, width + 1) ** 2
            kernel = np.maximum(0, 1 - (squares[:, None] + squares) / width**2)
            h = fftconvolve(cells, kernel, "same") / fftconvolve(cells | True, kernel, "same")
        else:
            h = cells.reshape(length // width, width, -1, width).mean(axis=(1, 3))
        distance = np.maximum(0, h.diagonal()[:, None] + h.diagonal() - 2 * h)
        off_diagonal = distance[~np.eye(len(h), dtype=bool)]
        return distance <= np.quantile(off_diagonal, 0.1, method="inverted_cdf")

    options = {"method": method, "bandwidth": width, "rate": 0.1, "backend": backend}
    return Trial(
        call=lambda: gpurec.meta_plot(plot, **options),
        baseline=compute_dense_meta_plot,
        against="NumPy and `fftconvolve` on the dense plot",
        # Rounding decides the cells that tie with the threshold.
        check=lambda actual, expected: np.mean(actual.to_numpy() != expected) < 1e-4,
    )


@register_case("generalised_recurrence_plot", shape=(40, 40), dtype="float64")
@register_case("generalised_recurrence_plot", shape=(96, 96), dtype="float64")
@register_case("generalised_recurrence_plot", shape=(96, 96, 3), dtype="uint8")
def benchmark_image_threshold(backend, shape, dtype):
    """Generalised plot at a fixed rate, {shape} {dtype}."""
    image, axis = generate_texture(shape, dtype), -1 if len(shape) == 3 else None

    def find_pairwise_quantile():
        from scipy.spatial.distance import pdist

        distances = pdist(image.reshape(shape[0] * shape[1], -1))
        return np.quantile(distances, 0.25, method="inverted_cdf", overwrite_input=True)

    options = {"rate": 0.25, "channel_axis": axis, "backend": backend}
    return Trial(
        call=lambda: gpurec.generalised_recurrence_plot(image, **options).threshold,
        baseline=find_pairwise_quantile,
        against="`pdist` and `quantile`",
        check=make_closeness_check(),
    )


@register_case("generalised_recurrence_plot", shape=(1024, 1024), dtype="uint8", max_shift=24)
@register_case("generalised_recurrence_plot", shape=(1024, 1024), dtype="float64", max_shift=12)
@register_case("generalised_recurrence_plot", shape=(64, 64), dtype="uint8", max_shift=63)
def benchmark_image_shifts(backend, shape, dtype, max_shift):
    """Generalised plot's rate at shifts up to {max_shift}, {shape} {dtype}."""
    image, side = generate_texture(shape, dtype), shape[0]
    plot = gpurec.generalised_recurrence_plot(image, threshold=5, backend=backend)
    values = image.astype(np.result_type(dtype, np.int16))

    def compute_rates_by_slices():
        rates = np.empty((max_shift + 1, 2 * max_shift + 1))
        for dy, column in np.ndindex(rates.shape):
            left, right = max(max_shift - column, 0), max(column - max_shift, 0)
            recurs = (
                abs(values[: side - dy, left : side - right] - values[dy:, right : side - left])
                <= 5
            )
            rates[dy, column] = np.count_nonzero(recurs) / recurs.size
        return rates

    overlap = (side - np.abs(np.arange(-max_shift, max_shift + 1))).sum()
    return Trial(
        call=lambda: to_host(plot.shift_profile(max_shift).rate)[max_shift:],
        baseline=compute_rates_by_slices,
        against="NumPy, shift by shift over a half-plane",
        check=make_closeness_check(),
        work={"float32" if dtype == "uint8" else "float64": 4 * overlap**2 / 2},
    )


@register_case("generalised_recurrence_plot", side=384)
def benchmark_image_slice(backend, side):
    """Generalised plot's 3-D slice, {side}×{side}."""
    image = generate_texture((side, side), "float64")
    plot = gpurec.generalised_recurrence_plot(image, threshold=5, backend=backend)
    return Trial(
        call=lambda: plot[7],
        baseline=lambda: abs(np.subtract.outer(image[7], image)) <= 5,
        against="NumPy broadcasting",
        check=np.array_equal,
    )


@register_case("systems", on="cpu")
def benchmark_flow(backend):
    """Simulate 3,500 samples of the Lorenz system."""

    def integrate_lorenz():
        from scipy.integrate import solve_ivp

        def compute_derivative(_, u):
            return 10 * (u[1] - u[0]), u[0] * (28 - u[2]) - u[1], u[0] * u[1] - 8 / 3 * u[2]

        times = 0.0175 * np.arange(3500)
        return solve_ivp(
            compute_derivative, times[[0, -1]], (1, 1, 1), t_eval=times, rtol=1e-9, atol=1e-9
        ).y.T

    return Trial(
        call=lambda: gpurec.systems.lorenz(3500, transient=0),
        baseline=integrate_lorenz,
        against="`solve_ivp` at the same tolerance; equal until the trajectories diverge",
        check=lambda actual, expected: make_closeness_check(1e-3)(actual[:500], expected[:500]),
    )
