"""The device steps of ``backend.selection``."""

import numpy as np

from ...core.arithmetic import ceil_div
from ...core.arrays import Array
from . import runtime

# As in selection.cu.
BLOCK_THREADS = 256
DIGIT_COUNT, DIGIT_VALUES = 8, 256
# Values per thread block. Longer rows are split among blocks, at the cost of a launch per digit.
BLOCK_VALUES = 2**14
MAX_SINGLE_BLOCK_VALUES = 2**16


def select_in_rows(values: Array, rows: np.ndarray, ranks: np.ndarray) -> Array:
    """Return ``sort(values)[rows, ranks]`` as float64, by radix selection. NaN sorts last."""
    xp, values, length = runtime.import_cupy(), to_contiguous_floats(values), values.shape[1]
    queries, selected = xp.asarray(np.stack([rows, ranks], 1, dtype=np.int64)), xp.empty(len(rows))
    block_count, launch_count, histograms = 1, 1, None
    if length > MAX_SINGLE_BLOCK_VALUES:
        block_count, launch_count = ceil_div(length, BLOCK_VALUES), DIGIT_COUNT + 1
        histograms = xp.zeros((len(rows), DIGIT_COUNT, DIGIT_VALUES), np.uint32)
    for counted_digits in range(launch_count):
        runtime.launch_kernel(
            "selection.cu",
            runtime.format_instance("select_rank", values.dtype),
            (len(rows), block_count),
            (BLOCK_THREADS,),
            *(values, np.int64(length), queries, np.int32(counted_digits), histograms, selected),
        )
    return selected


def count_brackets(values: Array, brackets: np.ndarray, capacity: int) -> tuple[Array, Array]:
    """Return the counts of `values` for (R, 2) `brackets`, and up to `capacity` candidates each."""
    xp, values = runtime.import_cupy(), to_contiguous_floats(values)
    counts = xp.zeros((len(brackets), 4), np.uint64)
    candidates = xp.full((len(brackets), min(capacity, len(values))), np.nan, values.dtype)
    runtime.launch_kernel(
        "selection.cu",
        runtime.format_instance("count_brackets", values.dtype),
        (len(brackets) * ceil_div(len(values), BLOCK_VALUES),),
        (BLOCK_THREADS,),
        *(values, np.int64(len(values)), xp.asarray(brackets), np.int32(len(brackets))),
        *(np.int64(candidates.shape[1]), counts, candidates),
    )
    return counts.view(np.int64), candidates


def to_contiguous_floats(values: Array) -> Array:
    """Return a C-contiguous float32 or float64 array, without a copy if `values` is one."""
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    return runtime.import_cupy().asarray(values, dtype=dtype, order="C")
