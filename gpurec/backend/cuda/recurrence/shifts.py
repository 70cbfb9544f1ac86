"""Recurrences of an image with shifted copies of itself."""

import numpy as np

from ....core.arithmetic import ceil_div
from ....core.arrays import Array
from .. import runtime

BLOCK_WARPS = 8
ROWS_PER_WARP = 8


def count_shifts(image: Array, shifts: Array, limit: float) -> Array:
    counts = runtime.import_cupy().zeros(len(shifts), np.uint64)
    bands = ceil_div(image.shape[1] * image.shape[2], BLOCK_WARPS * ROWS_PER_WARP)
    runtime.launch_kernel(
        "count_shifts.cu",
        runtime.format_instance("count_shifts", image.dtype),
        (len(shifts), min(bands, runtime.GRID_LIMITS[1])),
        (32, BLOCK_WARPS),
        image,
        *map(np.int64, image.shape),
        shifts,
        image.dtype.type(limit),
        counts,
    )
    return counts.view(np.int64)
