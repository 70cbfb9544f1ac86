"""The similarity of mapograms (Riedl et al., Appendix A)."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backend import BackendLike, Engine, select_engine
from ..backend.primitives.fields import Normalisation, Pixels, Stencil
from ..backend.storage import as_cube
from ..core.arrays import Array, is_labelled
from ..core.geography import join_longitude_seam
from ..errors import InputError
from .binning import BinnedFrames, bin_frames, check_bins, find_edges
from .geometry import detect_geometry
from .kernel import build_stencil, compute_radius, upload_stencil
from .source import read_time_series
from .strips import MAX_FLOAT32_STRIPS, StripLayout, sum_products
from .units import convert_blur_to_pixels

SIZE_REMEDY = "use fewer frames (`start=`, `end=`, or means over longer steps) or fewer blurs"
# Up to this ratio of the largest to the smallest area, all pixels have weight 1, as in the paper.
MAX_UNIFORM_AREA_RATIO = 1.25
# More than float64's significand, so that `smooth_rows` does not round.
_EXACT_GRID_BITS = 64


class Blur(NamedTuple):
    """A kernel's width, and whether it extends along each axis of a frame."""

    width: float
    vertical: bool = True
    horizontal: bool = True

    def compute_radii(self, layout: StripLayout) -> tuple[int, int]:
        """Return the largest row and column offsets. A periodic axis reaches no pixel twice."""
        rows, columns = (
            compute_radius(self.width, (size + 1) // 2 if is_periodic else size)
            for size, is_periodic in zip(layout.shape, layout.periodic, strict=True)
        )
        return rows * self.vertical, columns * self.horizontal


class SimilarityPlan(NamedTuple):
    """The inputs of a similarity that depend only on the grid, its valid pixels and the blurs."""

    blurs: tuple[Blur, ...]
    stencils: tuple[Stencil, ...]
    layout: StripLayout
    pixels: Pixels
    weights: Array
    """(1 + blurs, H·W) float64: the areas, zero if invalid, then their convolution by each blur."""
    is_weighted: bool


def mapogram_similarity(
    frames: Any,
    *,
    blur: float | str | Sequence[float | str] = 2,
    bins: int | Sequence[float] = 4,
    dtype: Any = np.float32,
    backend: BackendLike = "auto",
) -> Any:
    """The weighted Bhattacharyya similarity of every pair of frames (Riedl et al., Eqs. 8 to 13).

    The sum over the bins in Eq. 12 is read as covering both factors, and the kernel's argument is
    divided by the blur once. Unlike in the paper, the blur wraps round a global grid's longitudes,
    and pixels are weighted by their areas if the coordinates show that these differ by over 25 %.

    Parameters
    ----------
    frames : (T, H, W) array or DataArray
        NaN, infinite and masked pixels are in no bin. Lazy arrays are streamed.
    blur : float or str, or a list of them
        The kernel's radius in pixels, or as ``"300 km"`` on a latitude–longitude grid. Up to 1
        there is no blur, and the similarity is the fraction of pixels in the same bin.
    bins : int or array
        The number of bins, with edges at the quantiles of all values; or the edges between bins,
        which are closed on the right. Equal values at a quantile go to the side with most of them.
    dtype : float32 or float64
        The result is accurate to 2e-6 or to 1e-12.
    backend : str or Backend

    Returns
    -------
    (T, T) array, or (n, T, T) for a list of blurs
        Symmetric, from 0 to 1, and exactly 1 on the diagonal.

    Examples
    --------
    >>> frames = [[[0, 0, 1, 1]], [[0, 1, 1, 1]]]
    >>> mapogram_similarity(frames, blur=0, bins=2)
    array([[1.  , 0.75],
           [0.75, 1.  ]], dtype=float32)
    """
    frames = join_longitude_seam(frames) if is_labelled(frames) else frames
    source = read_time_series(frames, "frames", sort=False)
    data, labels, dtype = source.data, source.labels, check_dtype(dtype)
    if data.ndim != 3:
        raise InputError(f"frames must have the shape (T, H, W), not {tuple(data.shape)}")
    widths = [convert_blur_to_pixels(width, labels) for width in np.ravel(np.array(blur, object))]
    if not widths:
        raise InputError("`blur=` is an empty list")
    bin_spec, shape = check_bins(bins), (len(widths), data.shape[0], data.shape[0])
    engine = select_engine(
        backend, data, work=len(widths) * estimate_work(data.shape), family="fields"
    )
    result_bytes = math.prod(shape) * dtype.itemsize
    # The workspace is one strip's products and, for many strips, their float64 total.
    workspace_bytes = shape[1] ** 2 * (dtype.itemsize + 8 * (data.shape[1] > MAX_FLOAT32_STRIPS))
    engine.require_memory(result_bytes + workspace_bytes, "the similarity", SIZE_REMEDY)

    binning_engine = engine.reserve_for_later(result_bytes + workspace_bytes)
    values = as_cube(binning_engine, data, "frames")
    binning_engine = binning_engine.reserve_arrays(values)
    edges = find_edges(binning_engine, values, bin_spec)
    binned = bin_frames(binning_engine, values, data.shape[1:], edges, detect_geometry(labels))
    del values

    plan = build_similarity_plan(engine, binned, [Blur(width) for width in widths], dtype)
    buffer = engine.allocate_result(shape, dtype, labels.on_device)
    engine = engine.reserve_arrays(binned.cube).reserve_memory(result_bytes)
    sizes, scales = _compute_scales(engine, binned, plan)
    for index in range(len(widths)):
        part = buffer.get_buffer(index)
        _compute_similarity(engine, binned, plan, index, sizes, scales[index], part)
        buffer.write_part(index, part)
    result, leading = buffer.finish_result(), {"blur": widths}
    if np.ndim(blur) == 0:
        result, leading = result[0], {}
    return labels.attach_time_pairs(result, source.timestamps, "similarity", **leading)


def check_dtype(dtype: Any) -> np.dtype:
    """Return `dtype` as a NumPy dtype, if it is float32 or float64."""
    if dtype is None or dtype not in (np.float32, np.float64, float, "float32", "float64"):
        raise InputError(f"`dtype=` must be float32 or float64, not {dtype!r}")
    return np.dtype(dtype)


def estimate_work(shape: Sequence[int]) -> float:
    """Return the approximate number of operations for one blur of (T, H, W) frames."""
    return 4.0 * math.prod(shape) * (shape[0] + 200)


def build_similarity_plan(
    engine: Engine, binned: BinnedFrames, blurs: Sequence[Blur], dtype: np.dtype
) -> SimilarityPlan:
    """Return a plan on `engine` for `binned`, and for any result of its `rebin_values`."""
    valid, areas = binned.valid, binned.geometry.areas
    rows, columns = np.nonzero(valid)
    row_starts = np.searchsorted(rows, np.arange(len(valid) + 1))
    layout = StripLayout(valid.shape, binned.geometry.periodic, binned.bin_count, row_starts)
    areas = np.ones(valid.shape) if areas is None else areas
    smallest, largest = areas.min(where=valid, initial=np.inf), areas.max(where=valid, initial=0)
    is_weighted = bool(largest > MAX_UNIFORM_AREA_RATIO * smallest)
    areas = (np.where(valid, areas / largest, 0) if is_weighted else valid).astype(dtype)
    pixel_arrays = rows.astype(np.int32), columns.astype(np.int32), areas[valid]
    pixels = Pixels(*map(engine.asarray, pixel_arrays))
    stencils = tuple(build_stencil(blur.width, blur.compute_radii(layout)) for blur in blurs)
    stencils = tuple(upload_stencil(engine, stencil) for stencil in stencils)
    weights = _convolve_areas(engine, areas, layout, stencils)
    return SimilarityPlan(tuple(blurs), stencils, layout, pixels, weights, is_weighted)


def _convolve_areas(
    engine: Engine, areas: np.ndarray, layout: StripLayout, stencils: Sequence[Stencil]
) -> Array:
    """Return `SimilarityPlan.weights`.

    The kernel K is symmetric, so the area-weighted sum of a bin's mapogram is the sum of K ∗ areas
    over the bin's pixels. The mapograms are therefore normalised before they are computed.
    """
    (height, width), weights = areas.shape, engine.xp.empty((1 + len(stencils), *areas.shape))
    weights[0] = engine.asarray(areas, np.float64)
    top, left = (
        max(stencil.radii[axis] for stencil in stencils) * layout.periodic[axis] for axis in (0, 1)
    )
    image = np.pad(areas, [(top, top), (left, left)], "wrap") if top or left else areas
    classes = engine.asarray(np.zeros(max(image.shape), np.int32))
    identity = Normalisation(engine.asarray(np.ones((1, 1))), classes, classes)
    image, value_range = engine.asarray(image), engine.asarray(np.array([0, 1], areas.dtype))
    for stencil, weight in zip(stencils, weights[1:], strict=True):
        out = engine.xp.empty((height, width + 2 * left)) if left else weight
        engine.fields.smooth_rows(image, top, stencil, identity, value_range, _EXACT_GRID_BITS, out)
        if left:
            weight[...] = out[:, left:-left]
    return weights.reshape(len(weights), -1)


def compute_similarities(engine: Engine, binned: BinnedFrames, plan: SimilarityPlan) -> Array:
    """Return the (T, T) similarity for each blur of `plan`, stacked, on `engine`."""
    sizes, scales = _compute_scales(engine, binned, plan)
    result = engine.xp.empty((len(scales), len(sizes), len(sizes)), scales.dtype)
    engine = engine.reserve_arrays(result)
    for index, out in enumerate(result):
        _compute_similarity(engine, binned, plan, index, sizes, scales[index], out)
    return result


def _compute_scales(
    engine: Engine, binned: BinnedFrames, plan: SimilarityPlan
) -> tuple[Array, Array]:
    """Return the results of the primitive `compute_scales` for all frames."""
    frame_count, pixel_count = binned.cube.shape
    batch_size = engine.compute_batch_size(8 * pixel_count)
    parts = engine.local.run(
        _compute_block_scales,
        frame_count,
        plan,
        item_bytes=10 * pixel_count,
        min_items=batch_size,
        max_items=2 * batch_size,
        load=binned.cube.read_frames,
    )
    sizes, scales = zip(*(part for _, part in parts), strict=True)
    if len(sizes) == 1:
        return sizes[0], scales[0]
    return engine.xp.concatenate(sizes), engine.xp.concatenate(scales, axis=1)


def _compute_block_scales(
    engine: Engine, _: range, bins: Array, plan: SimilarityPlan
) -> tuple[Array, Array]:
    dtype = plan.pixels.areas.dtype
    return engine.fields.compute_scales(bins, plan.weights, plan.layout.bin_count, dtype)


def _compute_similarity(
    engine: Engine,
    binned: BinnedFrames,
    plan: SimilarityPlan,
    index: int,
    sizes: Array,
    scales: Array,
    out: Array,
) -> None:
    """Write the similarity for the blur `index` of `plan` to `out`."""
    stencil, dtype = plan.stencils[index], out.dtype
    mapograms = None
    if stencil.radii == (0, 0) and not plan.is_weighted:
        dtype = np.dtype(np.uint32)  # Eq. 13: exact counts of the pixels in equal bins
    else:
        mapograms = stencil, plan.pixels, scales
        dtype = np.dtype(np.float64) if binned.shape[0] > MAX_FLOAT32_STRIPS else dtype
    if dtype.itemsize == out.itemsize:
        total = out.view(dtype)
    else:
        total = engine.xp.empty(out.shape, dtype)
        engine = engine.reserve_arrays(total)
    label = f"Similarity, blur {plan.blurs[index].width:g}"
    sum_products(engine, binned.cube, plan.layout, mapograms, total, label)
    engine.fields.convert_products(total, sizes, out)
