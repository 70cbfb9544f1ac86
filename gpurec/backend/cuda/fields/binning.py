"""Launchers of kernels/binning.cu."""

from typing import Any

import numpy as np

from ....core.arithmetic import ceil_div
from ....core.arrays import Array
from .. import runtime
from .bhattacharyya import compute_gram_matrix

_FILE, _WARP, _THREADS, _SCALE_THREADS, _MAX_BLOCKS = "binning.cu", 32, 256, 128, 1024


def count_up_to(values: Array, thresholds: Array) -> Array:
    counts = runtime.import_cupy().zeros(len(thresholds), np.uint64)
    grid = min(ceil_div(values.size, 16 * _THREADS), _MAX_BLOCKS), len(thresholds)
    name = runtime.format_instance("count_up_to", values.dtype)
    args = values, np.int64(values.size), thresholds, counts
    runtime.launch_kernel(_FILE, name, grid, (_THREADS,), *args)
    return counts


def assign_bins(values: Array, thresholds: Array) -> tuple[Array, Array]:
    xp, (frame_count, pixel_count) = runtime.import_cupy(), values.shape
    bins, observed = xp.empty(values.shape, np.uint8), xp.zeros(pixel_count, bool)
    grid = ceil_div(pixel_count, _THREADS), min(ceil_div(frame_count, 8), _MAX_BLOCKS)
    name = runtime.format_instance("assign_bins", values.dtype)
    args = values, *map(np.int32, values.shape), thresholds, np.int32(len(thresholds))
    runtime.launch_kernel(_FILE, name, grid, (_THREADS,), *args, bins, observed)
    return bins, observed


def compute_scales(bins: Array, weights: Array, bin_count: int, dtype: Any) -> tuple[Array, Array]:
    xp, (frame_count, pixel_count), blur_count = runtime.import_cupy(), bins.shape, len(weights) - 1
    sizes, scales = xp.empty(frame_count), xp.empty((blur_count, frame_count, bin_count), dtype)
    name = runtime.format_instance("compute_scales", dtype)
    args = bins, np.int32(pixel_count), weights, sizes, scales
    grid = frame_count, bin_count, blur_count
    runtime.launch_kernel(_FILE, name, grid, (_SCALE_THREADS,), *args)
    return sizes, scales


def count_equal_bins(bins: Array, bin_count: int) -> Array:
    word_count, warp_count = ceil_div(bins.shape[1], _WARP), _THREADS // _WARP
    words = runtime.import_cupy().empty((len(bins), bin_count * word_count), np.uint32)
    grid = (ceil_div(len(bins) * word_count, warp_count),)
    args = bins, *map(np.int32, (*bins.shape, bin_count)), words
    runtime.launch_kernel(_FILE, "pack_bin_bits", grid, (_WARP, warp_count), *args)
    return compute_gram_matrix(words)
