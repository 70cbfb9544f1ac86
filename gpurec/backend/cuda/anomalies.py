"""Launches kernels/anomalies.cu."""

from typing import Any

import numpy as np

from ...core.arithmetic import ceil_div
from ...core.arrays import Array
from ..primitives.anomalies import FIT_COUNT, CycleDesign, Output
from . import runtime

_WARP_SIZE, _WARPS_PER_BLOCK = 32, 4


def prepare_design(design: CycleDesign) -> CycleDesign:
    return CycleDesign._make([*map(runtime.import_cupy().asarray, design[:4]), *design[4:]])


def gather_series(
    block: Array, pixels: slice, frame_indices: Array, log10: bool
) -> tuple[Array, Array]:
    xp, row_count = runtime.import_cupy(), pixels.stop - pixels.start
    series = xp.empty((row_count, len(frame_indices)), np.float64)
    counts = xp.empty((row_count, 2), np.int32)
    kernel = runtime.format_instance("gather_series", block.dtype)
    integers = len(frame_indices), block.shape[1], pixels.start, log10
    _launch_warps(kernel, row_count, integers, block, frame_indices, series, counts)
    return series, counts


def fit_baselines(series: Array, design: CycleDesign | None) -> tuple[Array, Array]:
    xp, (row_count, step_count) = runtime.import_cupy(), series.shape
    summary, medians = xp.empty((row_count, 3)), xp.empty((row_count, 1))
    _launch_warps("summarise_series", row_count, (step_count,), series, medians, summary)
    if design is None:
        return medians, summary
    baselines, scratch = xp.empty(series.shape), xp.empty((row_count, 2, len(design.knots)))
    integers = step_count, len(design.phases), *design.group_steps.shape, FIT_COUNT
    inputs = *design[:4], np.float64(design.half_width), series, medians, summary
    _launch_warps("fit_cycles", row_count, integers, *inputs, scratch, baselines)
    return baselines, summary


def store_anomalies(
    series: Array, baselines: Array, settings: Array, lag: int, mode: int, out: Output
) -> tuple[Array, Array]:
    xp, (row_count, step_count) = runtime.import_cupy(), series.shape
    root_mean_squares, sums = xp.empty(row_count), xp.empty((2, step_count))
    results, (values, gaps, pixels) = xp.empty(series.shape), out
    integers = step_count, baselines.shape[1], lag, mode
    arrays = series, baselines, settings, results, root_mean_squares
    _launch_warps("compute_anomalies", row_count, integers, *arrays)
    kernel = runtime.format_instance("store_frames", values.dtype)
    layout = row_count, values.shape[1], pixels.start
    _launch_warps(kernel, step_count, layout, series, results, settings, values, gaps, sums)
    return root_mean_squares, sums


def _launch_warps(kernel: str, warp_count: int, integers: tuple[int, ...], *args: Any) -> None:
    """Launch ``kernel(warp_count, *integers, *args)`` on `warp_count` warps."""
    grid, block = (ceil_div(warp_count, _WARPS_PER_BLOCK),), (_WARP_SIZE, _WARPS_PER_BLOCK)
    scalars = map(np.int32, (warp_count, *integers))
    runtime.launch_kernel("anomalies.cu", kernel, grid, block, *scalars, *args)
