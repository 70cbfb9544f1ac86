"""Anomalies, mapogram similarity and smoothing."""

from dataclasses import replace

import numpy as np

import gpurec
from benchmarks.harness import Trial, make_closeness_check, register_case
from gpurec.backend import select_engine
from gpurec.core.arrays import to_host

PAPER_BLURS = (0, 2, 5, 10, 15, 20, 25, 30, 35, 40)


def simulate_ocean(shape, seed=0):
    """Return a float32 field, smooth in space and time, with a season and a corner of land."""
    from scipy.ndimage import gaussian_filter

    field = gaussian_filter(np.random.default_rng(seed).standard_normal(shape, np.float32), 1.5)
    field += 0.1 * np.sin(2 * np.pi * np.arange(shape[0]) / 73)[:, None, None]
    field[:, : shape[1] // 5, : shape[2] // 4] = np.nan
    return field


def get_fft_functions(backend):
    """Return the array namespace, and its batched FFT convolution on all cores."""
    if backend == "cuda":
        from cupyx.scipy.signal import fftconvolve

        return select_engine(backend).xp, fftconvolve
    from scipy import fft, signal

    def convolve_in_parallel(*args, **options):
        with fft.set_workers(-1):
            return signal.fftconvolve(*args, **options)

    return np, convolve_in_parallel


def build_epanechnikov_kernel(xp, width):
    offsets = xp.arange(1 - np.ceil(width), np.ceil(width)) / width
    return xp.maximum(0, 1 - offsets[:, None] ** 2 - offsets**2)


def compute_similarity_by_fft(backend, frames, blurs, bins=4):
    """Return the similarity by batched FFT convolutions and U Uᵀ, in float64."""
    xp, fftconvolve = get_fft_functions(backend)
    frames = xp.asarray(frames, np.float64)
    valid = ~xp.isnan(frames)
    edges = xp.quantile(frames[valid], xp.arange(1, bins) / bins)
    for k, edge in enumerate(edges, 1):  # equal values go to the side of their middle rank
        if (tied := int((frames == edge).sum())) > 1:
            rank = int((frames < edge).sum()) + (tied - 1) / 2
            if (rank * bins, bins) > (k * (int(valid.sum()) - 1), 2 * k):
                edges[k - 1] = xp.nextafter(edge, -np.inf)
    index = xp.where(valid, xp.searchsorted(edges, frames), -1)
    masks = (index[:, None] == xp.arange(bins)[:, None, None]).astype(np.float64)
    fractions = masks.sum(axis=(2, 3)) / valid.sum(axis=(1, 2))[:, None]
    results = []
    for blur in blurs:
        maps = masks
        if blur > 1:
            kernel = build_epanechnikov_kernel(xp, blur)[None, None]
            maps = xp.maximum(fftconvolve(masks, kernel, "same", axes=(2, 3)), 0)
        maps = maps[:, :, valid.any(axis=0)]
        roots = xp.sqrt(maps * (fractions / xp.maximum(maps.sum(axis=2), 1e-300))[:, :, None])
        roots = roots.reshape(len(frames), -1)
        results.append(to_host(roots @ roots.T))
    return np.array(results)


def compute_similarity_with_torch(frames, blurs, bins=4):
    """Return the similarity by float32 FFTs and products in PyTorch; host arrays in and out."""
    import torch
    from scipy.fft import next_fast_len

    frames = torch.from_numpy(frames).cuda()
    is_valid, (height, width) = ~frames.isnan(), frames.shape[1:]
    values = frames[is_valid].sort().values
    edges = values[[(len(values) - 1) * k // bins for k in range(1, bins)]]
    indices = torch.where(is_valid, torch.bucketize(frames, edges), -1)
    masks = (indices[:, None] == torch.arange(bins, device="cuda")[:, None, None]).float()
    fractions = masks.sum((2, 3)) / is_valid.sum((1, 2))[:, None]
    pixels = is_valid.any(0).flatten().nonzero()[:, 0]
    # One transform of the masks serves all blurs, at a size with small prime factors.
    size = [next_fast_len(side + int(np.ceil(max(blurs))), real=True) for side in (height, width)]
    spectra = torch.fft.rfft2(masks, size)
    result = torch.empty((len(blurs), len(frames), len(frames)), device="cuda")
    for blur, out in zip(blurs, result, strict=True):
        maps = masks
        if blur > 1:
            kernel = torch.from_numpy(build_epanechnikov_kernel(np, blur)).float().cuda()
            maps, radius = spectra * torch.fft.rfft2(kernel, size), len(kernel) // 2
            maps = torch.fft.irfft2(maps, size)[..., radius:, radius:][..., :height, :width]
        maps = maps.flatten(2)[..., pixels].clamp_(min=0)
        roots = maps.mul_((fractions / maps.sum(2).clamp(min=1e-30))[..., None]).sqrt_().flatten(1)
        torch.mm(roots, roots.T, out=out)
    return result.cpu().numpy()


def build_similarity_trial(backend, frames, blurs, bins=4, wrap=lambda frames: frames):
    terms = bins * np.isfinite(frames[0]).sum() * sum(blur > 1 for blur in blurs)
    return Trial(
        call=lambda: gpurec.mapogram_similarity(
            wrap(frames), blur=blurs, bins=bins, backend=backend
        ),
        baseline=lambda: compute_similarity_by_fft(backend, frames, blurs, bins),
        against="batched `fftconvolve` and `U @ U.T`, float64",
        check=make_closeness_check(2e-6),
        work={"float32": float(len(frames) ** 2 * terms)},
    )


@register_case("mapogram_similarity", shape=(1431, 61, 87), target=8)
@register_case("mapogram_similarity", shape=(2552, 61, 87), gpu_target=3, memory=2e9)
def benchmark_blur_sweep(backend, shape):
    """Mapogram similarity of {shape[0]}×{shape[1]}×{shape[2]} at the paper's ten blurs."""
    return build_similarity_trial(backend, simulate_ocean(shape), PAPER_BLURS)


@register_case("mapogram_similarity", gpu_target=3, on="cuda", headline=True)
def benchmark_blur_sweep_torch(backend):
    """Mapogram similarity of 2552×61×87 at ten blurs, with host arrays in and out."""
    frames = simulate_ocean((2552, 61, 87))
    return replace(
        build_similarity_trial(backend, frames, PAPER_BLURS),
        baseline=lambda: compute_similarity_with_torch(frames, PAPER_BLURS),
        against="PyTorch on the GPU: FFT convolution and a product in float32, equal within 1e-3",
        check=make_closeness_check(1e-3),
    )


@register_case("mapogram_similarity", shape=(40, 19, 23), blur=2, bins=4)
@register_case("mapogram_similarity", shape=(230, 170, 211), blur=6.5, bins=7)
@register_case("mapogram_similarity", shape=(3100, 21, 33), blur=3, bins=3)
def benchmark_single_blur(backend, shape, blur, bins):
    """Similarity of a {shape[0]}×{shape[1]}×{shape[2]} DataArray, blur {blur}, {bins} bins."""
    import xarray

    return build_similarity_trial(backend, simulate_ocean(shape, 1), [blur], bins, xarray.DataArray)


@register_case("mapogram_similarity", on="cuda")
def benchmark_gram_matrix(backend):
    """The Gram matrix on ordinary cores, 2552×16384 float32 on the device."""
    from cupy.cublas import syrk

    engine = select_engine(backend)
    roots = engine.asarray(np.random.default_rng(0).normal(size=(2552, 16384)) / 128, np.float32)
    return Trial(
        call=lambda: engine.fields.compute_gram_matrix(roots),
        baseline=lambda: syrk("N", roots, lower=True),
        against="cuBLAS `syrk`",
        check=lambda actual, expected: make_closeness_check(2e-6)(
            engine.xp.tril(actual), engine.xp.tril(expected)
        ),
        work={"float32": 2552**2 * 16384.0},
    )


@register_case("smooth", size=2552, width=15, target=2)
@register_case("smooth", size=150, width=4)
@register_case("smooth", size=3700, width=80.5)
@register_case("smooth", size=20000, width=18, gpu_target=2, on="cuda")
def benchmark_smooth(backend, size, width):
    """Smooth a {size}×{size} matrix, w = {width}."""
    xp, fftconvolve = get_fft_functions(backend)
    matrix, kernel = (
        xp.asarray(np.random.default_rng(0).random((size, size))),
        build_epanechnikov_kernel(xp, width),
    )
    # The baseline is given its weights: only the one convolution is timed.
    weights = fftconvolve(xp.ones_like(matrix), kernel, "same")
    return Trial(
        call=lambda: gpurec.smooth(matrix, width, backend=backend),
        baseline=lambda: fftconvolve(matrix, kernel, "same") / weights,
        against="`fftconvolve`",
        check=lambda actual, expected: float(abs(actual - expected).max()) < 1e-8,
        work={"float64": 8.0 * width * size**2, "bytes": 24.0 * size**2},
    )


@register_case("column_extrema", on="cpu")
def benchmark_extrema(backend):
    """Column maxima of a 2552×2552 matrix."""
    from scipy.signal import argrelmax

    matrix = gpurec.smooth(np.random.default_rng(0).random((2552, 2552)), 15)
    return Trial(
        call=lambda: gpurec.column_extrema(matrix),
        baseline=lambda: argrelmax(matrix),
        against="`scipy.signal.argrelmax`",
        check=lambda actual, expected: np.array_equal(np.nonzero(actual), expected),
    )


@register_case(
    "anomalies", name="anomalies", shape=(1431, 61, 87), period=73, target=30, needs="statsmodels"
)
@register_case(
    "anomalies",
    name="anomalies",
    shape=(1431, 61, 87),
    period=73.05,
    target=30,
    needs="statsmodels",
)
@register_case(
    "seasonal_cycle", name="seasonal_cycle", shape=(360, 25, 40), period=12, needs="statsmodels"
)
def benchmark_loess(backend, name, shape, period):
    """`{name}` of {shape[0]}×{shape[1]}×{shape[2]}, period {period}."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    from tests.reference.anomalies import compute_anomalies

    field, phases = simulate_ocean(shape), np.arange(shape[0]) % period / period
    sample = field[:, -1, -20:].astype(float)
    expected = compute_anomalies(sample, period)
    expected = expected if name == "anomalies" else sample - expected
    return Trial(
        call=lambda: getattr(gpurec, name)(field, period=period, backend=backend),
        baseline=lambda: [lowess(pixel, phases, frac=0.5, it=2) for pixel in sample.T],
        against="statsmodels `lowess` for each pixel",
        # statsmodels fits lines, not quadratics, so the result is checked against the literal fit.
        check=lambda actual, _: make_closeness_check(1e-6)(actual[:, -1, -20:], expected),
        scale=np.isfinite(field[0]).sum() / 20,
        work={"float64": 44.0 * 48 * field.size} if period % 1 else {"bytes": 8.0 * field.size},
    )
