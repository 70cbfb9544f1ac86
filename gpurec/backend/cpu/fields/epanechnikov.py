"""The Epanechnikov convolution on the CPU, for mapograms and for matrices."""

import math
from typing import Any

import numpy as np

from ....core.arithmetic import ceil_div, round_up
from ....core.arrays import Array
from ...primitives.fields import CENTRE_FRAME_COUNT, Normalisation, Pixels, Stencil
from ..jit import compile_loop
from ..vectors import VECTOR_BYTES, allocate_aligned, broadcast_scalar, load_vector, store_vector
from .bhattacharyya import compute_gram_matrix

ROOT_WORKSPACE_RATIO = 0.0
# Columns that are smoothed at a time, so that the rows of sums stay in the L1 cache.
_PANEL_COLUMNS = 128


def multiply_roots(
    bins: Array, origin: tuple[int, int], stencil: Stencil, pixels: Pixels, scales: Array
) -> Array:
    dtype, rows, columns = scales.dtype, pixels.rows, pixels.columns - origin[1]
    # Runs of adjacent pixels vectorise. Each is (row, first column, first index, length).
    is_adjacent = (rows[1:] == rows[:-1]) & (columns[1:] == columns[:-1] + 1)
    bounds = np.flatnonzero(np.concatenate([[True], ~is_adjacent, [True]]))
    starts = bounds[:-1]
    runs = np.stack([rows[starts] - rows[0], columns[starts], starts, np.diff(bounds)], axis=1)
    weights = [table.astype(dtype) for table in (stencil.edge_weights, stencil.increments)]
    workspace = _allocate_workspace(stencil, int(rows[-1] - rows[0]) + 1, bins.shape[2], dtype)
    layout = int(rows[0]) - origin[0], stencil.half_widths, *weights, runs, pixels.areas, *workspace

    def compute_roots(frames: slice, centres: Array) -> Array:
        sample, factors = np.ascontiguousarray(bins[frames]), np.ascontiguousarray(scales[frames])
        roots = np.empty((len(sample), *centres.shape), dtype)
        _compute_roots(_make_read_only(sample), *layout, factors, centres, roots)
        return roots

    sampled = slice(None, None, ceil_div(len(bins), CENTRE_FRAME_COUNT))
    centres = compute_roots(sampled, np.zeros((scales.shape[1], len(rows)), dtype)).mean(axis=0)
    # Without jitter, a constant region would repeat one rounding error thousands of times.
    centres *= (0.95 + 0.1 * (np.arange(len(rows)) * 0.6180339887 % 1)).astype(dtype)
    return compute_gram_matrix(compute_roots(slice(None), centres).reshape(len(bins), -1))


def smooth_rows(
    matrix: Array,
    first_row: int,
    stencil: Stencil,
    normalisation: Normalisation,
    value_range: Array,
    grid_bits: int,
    out: Array,
) -> None:
    low, high = map(float, value_range)
    step = 2.0 ** max(math.frexp(high - low)[1] - grid_bits, -1000)
    base = low - math.fmod(low, step) if high > low else low
    workspace = _allocate_workspace(stencil, len(out), min(_PANEL_COLUMNS, out.shape[1]), float)
    tables = stencil.half_widths, stencil.edge_weights, stencil.increments, *normalisation
    _smooth_panels(_make_read_only(matrix), first_row, *tables, base, step, *workspace, out)


def _make_read_only(array: Array) -> Array:
    """Avoid a second compilation: Numba has separate types for writable and read-only arrays."""
    view = array.view()
    view.flags.writeable = False
    return view


def _allocate_workspace(
    stencil: Stencil, height: int, width: int, dtype: Any
) -> tuple[Array, Array]:
    """Return a zero-padded source row, and rows of sums that are aligned to cache lines."""
    width = round_up(width, VECTOR_BYTES // np.dtype(dtype).itemsize)
    return np.zeros(width + 2 * stencil.radii[1], dtype), allocate_aligned((height, width), dtype)


@compile_loop(inline="always")
def _accumulate_row(
    line: Array, row: int, half_widths: Array, edge_weights: Array, increments: Array, sums: Array
) -> None:
    """Add the source row `line`, which is at index `row` of `sums`, to all rows in its radius."""
    height, width = sums.shape
    max_dy = min(len(half_widths) - 1, max(row, height - 1 - row))
    min_dy = max(0, -row, row - height + 1)
    for x in range(0, width, VECTOR_BYTES // sums.itemsize):
        centre = x + half_widths[0]
        box_sum, inner_sum, k = load_vector(line, centre), broadcast_scalar(sums.dtype.type(0)), 0
        for dy in range(max_dy, min_dy - 1, -1):
            while k < half_widths[dy]:
                inner_sum = inner_sum + increments[k] * box_sum
                k += 1
                box_sum = box_sum + (load_vector(line, centre - k) + load_vector(line, centre + k))
            value = inner_sum + edge_weights[dy] * box_sum
            if 0 <= row - dy < height:
                above = (row - dy) * width + x
                store_vector(sums, above, load_vector(sums, above) + value)
            if dy > 0 and 0 <= row + dy < height:
                below = (row + dy) * width + x
                store_vector(sums, below, load_vector(sums, below) + value)


@compile_loop
def _compute_roots(
    bins: Array,
    first_row: int,
    half_widths: Array,
    edge_weights: Array,
    increments: Array,
    runs: Array,
    areas: Array,
    line: Array,
    sums: Array,
    scales: Array,
    centres: Array,
    roots: Array,
) -> None:
    frame_count, height, width = bins.shape
    radius, padding = len(half_widths) - 1, np.uint64(half_widths[0])
    flat_sums = sums.reshape(-1)
    for t in range(frame_count):
        for b in range(len(centres)):
            for i in range(len(flat_sums)):
                flat_sums[i] = 0
            for y in range(max(0, first_row - radius), min(height, first_row + len(sums) + radius)):
                # Unsigned indices avoid the check for negative ones, which prevents SIMD.
                for x in range(np.uint64(width)):
                    line[padding + np.uint64(x)] = bins[t, y, x] == np.uint8(b)
                _accumulate_row(line, y - first_row, half_widths, edge_weights, increments, sums)
            scale = scales[t, b]
            for run in range(len(runs)):
                y, left, start = runs[run, 0], np.uint64(runs[run, 1]), np.uint64(runs[run, 2])
                for x in range(np.uint64(runs[run, 3])):
                    index = start + np.uint64(x)
                    root = np.sqrt(scale * areas[index] * sums[y, left + np.uint64(x)])
                    roots[t, b, index] = root - centres[b, index]


@compile_loop
def _smooth_panels(
    matrix: Array,
    first_row: int,
    half_widths: Array,
    edge_weights: Array,
    increments: Array,
    factors: Array,
    row_classes: Array,
    column_classes: Array,
    base: float,
    step: float,
    line: Array,
    sums: Array,
    out: Array,
) -> None:
    height, width = matrix.shape
    radius, padding, inverse_step = len(half_widths) - 1, half_widths[0], 1 / step
    flat_sums = sums.reshape(-1)
    for left in range(0, width, sums.shape[1]):
        start, stop = max(0, left - padding), min(width, left + sums.shape[1] + padding)
        source, target = np.uint64(start), np.uint64(start - left + padding)
        for i in range(len(flat_sums)):
            flat_sums[i] = 0
        for i in range(len(line)):
            line[i] = 0
        for y in range(max(0, first_row - radius), min(height, first_row + len(sums) + radius)):
            for x in range(np.uint64(stop - start)):
                value = matrix[y, source + np.uint64(x)]
                line[target + np.uint64(x)] = np.rint((value - base) * inverse_step)
            _accumulate_row(line, y - first_row, half_widths, edge_weights, increments, sums)
        for y in range(len(sums)):
            row_class = np.uint64(row_classes[first_row + y])
            for x in range(np.uint64(min(sums.shape[1], width - left))):
                column = np.uint64(left) + np.uint64(x)
                mean = sums[y, x] * factors[row_class, np.uint64(column_classes[column])]
                out[y, column] = base + step * np.rint(mean)
