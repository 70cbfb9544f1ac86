"""Reductions and comparisons of matrices: the counterparts of those in kernels/smoothing.cu."""

import numpy as np

from ....core.arrays import Array


def find_range(matrix: Array) -> Array:
    return np.array([matrix.min(), matrix.max()])


def find_column_extrema(matrix: Array, maxima: bool) -> Array:
    compare, out = np.greater if maxima else np.less, np.zeros(matrix.shape, bool)
    compare(matrix[1:-1], matrix[:-2], out=out[1:-1])
    out[1:-1] &= compare(matrix[1:-1], matrix[2:])
    return out


def sum_diagonals(matrix: Array) -> Array:
    sums = np.zeros(len(matrix))
    for index, row in enumerate(matrix):
        sums[: len(row) - index] += row[index:]
    return sums
