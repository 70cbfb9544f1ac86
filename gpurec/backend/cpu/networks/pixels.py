"""The edges between pixels: stored as words of bits, or only counted."""

import numpy as np

from ....core.arithmetic import WORD_BITS, round_up
from ...primitives.networks import Pixels
from ..jit import compile_loop
from ..vectors import (
    VECTOR_BYTES,
    broadcast_scalar,
    compute_square,
    load_vector,
    select_lanes,
    store_vector,
    take_absolute,
)


def link_blocks(
    pixels: Pixels, first_block: int, starts: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    words = np.empty(WORD_BITS * len(candidates), np.uint64)
    columns = np.empty(len(words), np.int32)
    scratch = np.empty(WORD_BITS, pixels.values.dtype), np.empty(WORD_BITS, np.uint32)
    _link_blocks(*pixels, first_block, starts, candidates, *scratch, words, columns)
    return words, columns


@compile_loop
def _link_blocks(
    values: np.ndarray,
    coordinates: np.ndarray,
    limits: np.ndarray,
    first_block: int,
    starts: np.ndarray,
    candidates: np.ndarray,
    differences: np.ndarray,
    offsets: np.ndarray,
    words: np.ndarray,
    columns: np.ndarray,
) -> None:
    flat_limits = limits.reshape(limits.size)
    position = 0
    for index in range(len(starts) - 1):
        block = first_block + index
        for pixel in range(block * WORD_BITS, (block + 1) * WORD_BITS):
            for k in range(starts[index], starts[index + 1]):
                base = np.uint64(candidates[k] * WORD_BITS)
                _compute_differences(values, pixel, base, differences)
                _compute_offsets(coordinates, limits, pixel, base, offsets)
                word = np.uint64(0)
                for bit in range(WORD_BITS):
                    is_linked = differences[bit] <= flat_limits[offsets[bit]]
                    word |= np.uint64(is_linked) << np.uint64(bit)
                if candidates[k] == block:
                    word &= ~(np.uint64(1) << np.uint64(pixel % WORD_BITS))
                words[position], columns[position] = word, candidates[k]
                position += 1


@compile_loop(inline="always")
def _compute_differences(values: np.ndarray, pixel: int, base: np.uint64, out: np.ndarray) -> None:
    if len(values) == 1:
        value = values[0, pixel]
        for bit in range(WORD_BITS):
            out[bit] = abs(values[0, base + np.uint64(bit)] - value)
    else:
        for bit in range(WORD_BITS):
            out[bit] = 0
        for channel in range(len(values)):
            value = values[channel, pixel]
            for bit in range(WORD_BITS):
                step = values[channel, base + np.uint64(bit)] - value
                out[bit] += step * step


@compile_loop(inline="always")
def _compute_offsets(
    coordinates: np.ndarray, limits: np.ndarray, pixel: int, base: np.uint64, out: np.ndarray
) -> None:
    """Write flat indices into `limits`. The casts keep the arithmetic in 32-bit lanes."""
    for bit in range(WORD_BITS):
        out[bit] = 0
    for axis in range(3):
        coordinate, last = coordinates[axis, pixel], np.int32(limits.shape[axis] - 1)
        for bit in range(WORD_BITS):
            step = np.int32(abs(np.int32(coordinates[axis, base + np.uint64(bit)] - coordinate)))
            out[bit] = out[bit] * limits.shape[axis] + min(step, last)


def count_neighbours(values: np.ndarray, limits: np.ndarray, rows: range) -> np.ndarray:
    width, radius = values.shape[3], limits.shape[2] - 2
    padded_width = round_up(width, VECTOR_BYTES // values.itemsize)
    padded = np.full((*values.shape[:3], padded_width + 2 * radius), np.nan, values.dtype)
    padded[..., radius : radius + width] = values
    # The last offset along x that can be linked in each row of the stencil, or -1.
    row_radii = np.where(limits >= 0, np.arange(limits.shape[2]), -1).max(axis=2)
    counts = np.empty((values.shape[1], len(rows), padded_width), values.dtype)
    _count_neighbours(padded, limits, row_radii, rows.start, counts)
    # Each pixel has counted itself, unless it is missing.
    return np.maximum(counts[..., :width] - 1, 0).astype(np.int32)


@compile_loop
def _count_neighbours(
    values: np.ndarray,
    limits: np.ndarray,
    row_radii: np.ndarray,
    first_row: int,
    counts: np.ndarray,
) -> None:
    """A vector of pixels and their counts stay in registers through the entire stencil."""
    channel_count, depth, height, width = values.shape
    radius_z, radius_y, radius_x = limits.shape[0] - 2, limits.shape[1] - 2, limits.shape[2] - 2
    stride, flat_limits = depth * height * width, limits.reshape(limits.size)
    lane_count, zero = VECTOR_BYTES // values.itemsize, broadcast_scalar(values.dtype.type(0))
    for z, row, column in np.ndindex(depth, counts.shape[1], counts.shape[2] // lane_count):
        y, x = first_row + row, radius_x + column * lane_count
        index = (z * height + y) * width + x
        pixels, count = load_vector(values, index), zero
        for z2 in range(max(0, z - radius_z), min(depth, z + radius_z + 1)):
            for y2 in range(max(0, y - radius_y), min(height, y + radius_y + 1)):
                dz, dy, centre = abs(z2 - z), abs(y2 - y), (z2 * height + y2) * width + x
                radius, line = row_radii[dz, dy], (dz * limits.shape[1] + dy) * limits.shape[2]
                if channel_count == 1:
                    for dx in range(-radius, radius + 1):
                        difference = take_absolute(load_vector(values, centre + dx) - pixels)
                        limit = flat_limits[np.uint64(line + abs(dx))]
                        count = count + select_lanes(difference <= limit, zero + 1, zero)
                    continue
                for dx in range(-radius, radius + 1):
                    difference = compute_square(load_vector(values, centre + dx) - pixels)
                    for offset in range(stride, channel_count * stride, stride):
                        neighbours = load_vector(values, offset + centre + dx)
                        step = neighbours - load_vector(values, offset + index)
                        difference = difference + compute_square(step)
                    limit = flat_limits[np.uint64(line + abs(dx))]
                    count = count + select_lanes(difference <= limit, zero + 1, zero)
        store_vector(counts, (z * counts.shape[1] + row) * counts.shape[2] + x - radius_x, count)
