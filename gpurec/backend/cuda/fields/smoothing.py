"""Launchers of kernels/smoothing.cu."""

import numpy as np

from ....core.arithmetic import ceil_div
from ....core.arrays import Array
from ...primitives.fields import Normalisation, Stencil
from .. import runtime

_FILE, _WARP, _SMOOTH_WARPS, _TILE_ROWS, _THREADS = "smoothing.cu", 32, 4, 32, 256
_MAX_RANGE_BLOCKS = 1024
# A launch of smooth_rows has at most this many float64 steps, because of a display driver's
# timeout, but enough blocks for each multiprocessor to occupy the device.
MAX_LAUNCH_STEPS, MIN_MULTIPROCESSOR_BLOCKS = 2**34, 4


def find_range(matrix: Array) -> Array:
    block_count = min(ceil_div(matrix.size, 16 * _THREADS), _MAX_RANGE_BLOCKS)
    ranges = runtime.import_cupy().empty(2 * block_count, matrix.dtype)
    name, size = runtime.format_instance("find_range", matrix.dtype), np.int64(matrix.size)
    runtime.launch_kernel(_FILE, name, (block_count,), (_THREADS,), matrix, size, ranges)
    return ranges if block_count == 1 else find_range(ranges)


def smooth_rows(
    matrix: Array,
    first_row: int,
    stencil: Stencil,
    normalisation: Normalisation,
    value_range: Array,
    grid_bits: int,
    out: Array,
) -> None:
    tile_count = ceil_div(len(out), _TILE_ROWS) * ceil_div(out.shape[1], _WARP)
    block_count, (row_radius, column_radius) = ceil_div(tile_count, _SMOOTH_WARPS), stencil.radii
    block_steps = _SMOOTH_WARPS * _WARP * (_TILE_ROWS + 2 * row_radius) * (1 + column_radius)
    min_blocks = MIN_MULTIPROCESSOR_BLOCKS * runtime.count_multiprocessors()
    max_blocks = max(min_blocks, MAX_LAUNCH_STEPS // block_steps)
    factors, *classes = normalisation
    for first_block in range(0, block_count, max_blocks):
        runtime.launch_kernel(
            _FILE,
            runtime.format_instance("smooth_rows", matrix.dtype),
            (min(max_blocks, block_count - first_block),),
            (_WARP, _SMOOTH_WARPS),
            *(np.int64(first_block), matrix, *map(np.int32, (*matrix.shape, first_row, len(out)))),
            *(stencil.half_widths, stencil.edge_weights, stencil.increments),
            *(np.int32(row_radius), factors, np.int32(factors.shape[1]), *classes),
            *(value_range, np.int32(grid_bits), out),
        )


def find_column_extrema(matrix: Array, maxima: bool) -> Array:
    xp, name = runtime.import_cupy(), runtime.format_instance("find_column_extrema", matrix.dtype)
    out, sizes = xp.empty(matrix.shape, bool), map(np.int64, (matrix.size, matrix.shape[1]))
    args = xp.ascontiguousarray(matrix), *sizes, np.bool_(maxima), out
    runtime.launch_kernel(_FILE, name, (ceil_div(matrix.size, _THREADS),), (_THREADS,), *args)
    return out


def sum_diagonals(matrix: Array) -> Array:
    sums = runtime.import_cupy().empty(len(matrix))
    name, size = runtime.format_instance("sum_diagonals", matrix.dtype), np.int32(len(matrix))
    grid = (ceil_div(len(matrix), _WARP),)
    runtime.launch_kernel(_FILE, name, grid, (_WARP, _WARP), matrix, size, sums)
    return sums
