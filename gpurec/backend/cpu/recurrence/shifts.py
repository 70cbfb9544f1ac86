"""Recurrences of an image with shifted copies of itself."""

import numpy as np

from ..jit import compile_loop


def count_shifts(image: np.ndarray, shifts: np.ndarray, limit: float) -> np.ndarray:
    counts = np.zeros(len(shifts), np.int64)
    _count_shifts(image, shifts, image.dtype.type(limit), counts)
    return counts


@compile_loop
def _count_shifts(image: np.ndarray, shifts: np.ndarray, limit: float, counts: np.ndarray) -> None:
    channels, depth, height, width = image.shape
    squares = np.empty(width, image.dtype)
    # Rows are outermost, so that each stays in the cache for all of its shifts.
    for row in range(depth * height):
        z, y = divmod(row, height)
        for s in range(len(shifts)):
            z2, y2, dx = z + shifts[s, 0], y + shifts[s, 1], shifts[s, 2]
            if not (0 <= z2 < depth and 0 <= y2 < height):
                continue
            # Unsigned indices avoid the check for negative ones, which would prevent SIMD.
            size, x, x2 = np.uint64(width - abs(dx)), np.uint64(max(-dx, 0)), np.uint64(max(dx, 0))
            count = np.int32(0)
            if channels == 1:
                for i in range(size):
                    is_near = abs(image[0, z, y, x + i] - image[0, z2, y2, x2 + i]) <= limit
                    count = np.int32(count + is_near)
            else:
                squares[:] = 0
                for c in range(channels):
                    for i in range(size):
                        difference = image[c, z, y, x + i] - image[c, z2, y2, x2 + i]
                        squares[i] += difference * difference
                for i in range(size):
                    count = np.int32(count + (squares[i] <= limit))
            counts[s] += count
