"""Launchers of kernels/bhattacharyya.cu."""

from typing import Any

import numpy as np

from ....core.arithmetic import ceil_div, round_up
from ....core.arrays import Array
from .. import runtime

# Slices start at a multiple of this many terms, so that loads cover whole memory sectors.
TERM_ALIGNMENT = 16
# A shorter slice would spend most of its time writing its tile.
MIN_SLICE_LENGTH = 512
MAX_EXTRA_SLICES = 6
# Additions to one float32 accumulator in a launch: more would exceed the documented accuracy.
MAX_ADDITIONS = 1024
# Products of two terms in a launch, by item size, which keeps it below a display driver's timeout.
MAX_LAUNCH_PRODUCTS = {4: 2**39, 8: 2**37}
# Each slice has an output of its own, so a smaller count is preferred up to this relative duration.
MAX_SLICE_SLOWDOWN = 1.02
_FILE, _SIDE = "bhattacharyya.cu", 16


def compute_gram_matrix(rows: Array) -> Array:
    xp, dtype, (row_count, term_count) = runtime.import_cupy(), rows.dtype, rows.shape
    name, block = runtime.format_instance("multiply_rows", dtype), (_SIDE, _SIDE)
    side = ceil_div(row_count, _SIDE * 32 // dtype.itemsize)
    tile_count = side * (side + 1) // 2
    slice_count = _choose_slice_count(tile_count, row_count, term_count)
    max_length = ceil_div(MAX_LAUNCH_PRODUCTS[dtype.itemsize], slice_count * row_count**2)
    max_length = min(max_length, MAX_ADDITIONS)
    launch_count = ceil_div(term_count, slice_count * max_length)
    slice_length = round_up(ceil_div(term_count, slice_count * launch_count), TERM_ALIGNMENT)
    slices = xp.empty((slice_count, row_count, row_count), dtype)
    for first_term in range(0, term_count, slice_count * slice_length):
        sizes = map(np.int32, (row_count, term_count, first_term, slice_length))
        runtime.launch_kernel(_FILE, name, (tile_count, slice_count), block, rows, *sizes, slices)
    out = slices[0] if slice_count == 1 else xp.empty(slices.shape[1:], dtype)
    sizes = map(np.int32, (slice_count, row_count))
    _launch_per_entry(runtime.format_instance("sum_slices", dtype), slices, *sizes, out)
    return out


def _choose_slice_count(tile_count: int, row_count: int, term_count: int) -> int:
    """Return a slice count with which the last wave of blocks leaves the device least idle.

    Beyond the first wave, the slices' outputs take no more memory than the terms.
    """
    wave_size = 2 * runtime.count_multiprocessors()
    max_count = max(wave_size // tile_count, min(term_count // row_count, MAX_EXTRA_SLICES))
    counts = range(1, max(1, min(max_count, term_count // MIN_SLICE_LENGTH)) + 1)
    durations = {count: ceil_div(tile_count * count, wave_size) / count for count in counts}
    max_duration = MAX_SLICE_SLOWDOWN * min(durations.values())
    return next(count for count in counts if durations[count] <= max_duration)


def convert_products(products: Array, sizes: Array, out: Array) -> None:
    name = runtime.format_instance("convert_products", products.dtype, out.dtype)
    diagonal = None if products.dtype == np.uint32 else products.diagonal().copy()
    _launch_per_entry(name, products, diagonal, np.int32(len(out)), sizes, out)


def _launch_per_entry(name: str, *args: Any) -> None:
    """Launch one thread per entry of the last argument, a square matrix."""
    side = ceil_div(len(args[-1]), _SIDE)
    runtime.launch_kernel(_FILE, name, (side, side), (_SIDE, _SIDE), *args)
