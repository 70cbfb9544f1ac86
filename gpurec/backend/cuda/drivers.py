"""The driver primitives on the GPU: kernels/driver_series.cu and kernels/surrogates.cu."""

from typing import Any

import numpy as np

from ...core.arithmetic import ceil_div
from ...core.arrays import Array
from ..primitives.drivers import MIN_TRACE_NORM, ScoreTable, ValueTable
from .runtime import format_instance, import_cupy, launch_kernel

_SERIES_FILE = "driver_series.cu"
# The first three equal the constants of the same names in the kernels.
_WARP, _VECTORS_PER_WARP, _ROW_GROUPS = 32, 4, 16
_WARPS_PER_BLOCK = 8
_BLOCK_SIZE = _WARP * _WARPS_PER_BLOCK


def multiply_vectors(matrices: Array, vectors: Array) -> Array:
    batch_size, vector_count, size = vectors.shape
    products = import_cupy().empty(vectors.shape)
    launch_kernel(
        _SERIES_FILE,
        format_instance("multiply_vectors", matrices.dtype),
        (ceil_div(size, _WARPS_PER_BLOCK), ceil_div(vector_count, _VECTORS_PER_WARP), batch_size),
        (_WARP, _WARPS_PER_BLOCK),
        *(matrices, vectors, np.int32(size), np.int32(vector_count), products),
    )
    return products


def subtract_low_rank(matrix: Array, excluded: Array, left: Array, right: Array) -> Array:
    result, (rank, size) = import_cupy().empty(matrix.shape, matrix.dtype), left.shape
    launch_kernel(
        _SERIES_FILE,
        format_instance("subtract_low_rank", matrix.dtype),
        (size, ceil_div(size, _BLOCK_SIZE)),
        (_BLOCK_SIZE,),
        *(matrix, excluded, left, right, np.int32(size), np.int32(rank), result),
    )
    return result


def trace_maxima(matrix: Array, anchors: Array, radius: int) -> Array:
    traces = import_cupy().empty((len(matrix), len(anchors)), np.float32)
    launch_kernel(
        _SERIES_FILE,
        "trace_maxima",
        (len(matrix), ceil_div(len(anchors), 2 * _WARP)),
        (2 * _WARP,),
        *(matrix, anchors, *map(np.int32, (*traces.shape, radius)), traces),
    )
    return traces


def normalise_traces(traces: Array, anchors: Array, radius: int) -> Array:
    interior_fractions = import_cupy().empty(traces.shape[1])
    launch_kernel(
        _SERIES_FILE,
        "normalise_traces",
        (ceil_div(traces.shape[1], _WARP),),
        (_WARP, _ROW_GROUPS),
        traces,
        anchors,
        *map(np.int32, (*traces.shape, radius)),
        np.float64(MIN_TRACE_NORM),
        interior_fractions,
    )
    return interior_fractions


def compute_score_spectra(values: Array, table: ScoreTable) -> Array:
    xp = import_cupy()
    scores = xp.empty(values.shape[::-1], np.float32)
    arguments = *table, np.int32(len(table.levels)), scores
    _launch_conversion("convert_to_scores", values, values, *arguments)
    return xp.fft.rfft(scores)


def generate_values(
    spectra: Array,
    factors: Array,
    step_count: int,
    table: ValueTable,
    gaps: Array | None,
    valid: Array,
) -> Array:
    xp = import_cupy()
    scores = xp.fft.irfft(spectra * factors, step_count, norm="forward")
    values = xp.empty(scores.shape[::-1], table.values.dtype)
    _launch_conversion(
        "convert_to_values",
        values,
        scores,
        table.values,
        np.int32(len(table.values)),
        *map(np.float32, (table.min_score, table.levels_per_score)),
        *(gaps, valid, values.dtype.type(np.nan), values),
    )
    return values


def _launch_conversion(kernel: str, values: Array, source: Array, *arguments: Any) -> None:
    """Launch one thread for each entry of the (steps, pixels) `values`."""
    step_count, pixel_count = values.shape
    launch_kernel(
        "surrogates.cu",
        format_instance(kernel, values.dtype),
        (ceil_div(step_count, _WARPS_PER_BLOCK) * ceil_div(pixel_count, _WARP),),
        (_WARP, _WARPS_PER_BLOCK),
        *(source, np.int32(step_count), np.int32(pixel_count), *arguments),
    )
