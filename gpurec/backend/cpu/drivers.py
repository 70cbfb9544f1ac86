"""The driver primitives on the CPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.arrays import Array
from ..primitives.drivers import MIN_TRACE_NORM, ScoreTable, ValueTable
from .jit import compile_loop

_CACHE_BYTES = 2**20


def _iter_slices(count: int, item_bytes: int) -> Iterator[slice]:
    """Split `count` items into slices whose temporaries stay in the cache."""
    size = max(1, _CACHE_BYTES // item_bytes)
    return (slice(start, start + size) for start in range(0, count, size))


def multiply_vectors(matrices: Array, vectors: Array) -> Array:
    if matrices.dtype == np.float64:
        return vectors @ matrices
    size = matrices.shape[1]
    blocks = (matrices[:, rows].astype(np.float64) for rows in _iter_slices(size, 8 * size))
    return np.concatenate([vectors @ block.mT for block in blocks], axis=2)


def subtract_low_rank(matrix: Array, excluded: Array, left: Array, right: Array) -> Array:
    result = matrix.copy()
    result[excluded], result[:, excluded] = 0, 0
    for rows in _iter_slices(len(matrix), 8 * len(matrix)):
        result[rows] -= left[:, rows].T @ right
    return result


def trace_maxima(matrix: Array, anchors: Array, radius: int) -> Array:
    traces = np.empty((len(matrix), len(anchors)), np.float32)
    _write_traces(matrix, anchors, radius, traces)
    return traces


@compile_loop
def _write_traces(matrix: Array, anchors: Array, radius: int, traces: Array) -> None:
    size = len(matrix)
    for row in range(size):
        entries, peak, searched_end = matrix[row], -1, 0
        for index in range(len(anchors)):
            first, last = max(anchors[index] - radius, 0), min(anchors[index] + radius, size - 1)
            # Windows overlap: if the previous maximum is inside, only new columns are searched.
            if peak < first:
                peak = searched_end = first
            maximum = entries[peak]
            for column in range(searched_end, last + 1):
                if entries[column] > maximum:
                    peak, maximum = column, entries[column]
            searched_end, position = last, float(peak - anchors[index])
            if first < peak < last:
                before, after = entries[peak - 1], entries[peak + 1]
                curvature = before - 2 * maximum + after
                if curvature < 0:
                    position += (before - after) / (2 * curvature)
            traces[row, index] = position


def normalise_traces(traces: Array, anchors: Array, radius: int) -> Array:
    lower, upper = np.clip([-anchors, len(traces) - 1 - anchors], -radius, radius).astype("f4")
    interior_fractions = ((lower < traces) & (traces < upper)).mean(axis=0)
    traces -= traces.mean(axis=0, dtype=np.float64).astype(np.float32)
    norms = np.sqrt(np.einsum("ta,ta->a", traces, traces, dtype=np.float64))
    traces /= np.where(norms > MIN_TRACE_NORM, norms, np.inf).astype(np.float32)
    return interior_fractions


def compute_score_spectra(values: Array, table: ScoreTable) -> Array:
    from scipy.fft import rfft

    step_count, pixel_count = values.shape
    spectra = np.empty((pixel_count, step_count // 2 + 1), np.complex64)
    for pixels in _iter_slices(pixel_count, 8 * step_count):
        series = np.ascontiguousarray(values[:, pixels].T, np.float64)
        spectra[pixels] = rfft(_convert_to_scores(series, *table))
    return spectra


@compile_loop
def _convert_to_scores(series: Array, levels: Array, level_scores: Array) -> Array:
    """Equals `np.interp` with 0 for NaN, but searches without unpredictable branches."""
    scores = np.empty(series.shape, np.float32)
    indices = np.empty(series.shape[1], np.int64)
    for pixel in range(len(series)):
        indices[:] = 0
        remaining = len(levels)
        while remaining > 1:
            half = remaining // 2
            for step in range(len(indices)):
                indices[step] += half * (levels[indices[step] + half] <= series[pixel, step])
            remaining -= half
        for step, level in enumerate(indices):
            value = series[pixel, step]
            score = level_scores[level] if value == value else 0.0
            if level + 1 < len(levels) and value > levels[level]:
                slope = (level_scores[level + 1] - score) / (levels[level + 1] - levels[level])
                score += slope * (value - levels[level])
            scores[pixel, step] = score
    return scores


def generate_values(
    spectra: Array,
    factors: Array,
    step_count: int,
    table: ValueTable,
    gaps: Array | None,
    valid: Array,
) -> Array:
    from scipy.fft import irfft

    values = np.empty((step_count, len(spectra)), table.values.dtype)
    scaling = np.float32(table.min_score), np.float32(table.levels_per_score)
    for pixels in _iter_slices(len(spectra), 16 * step_count):
        scores = irfft(spectra[pixels] * factors, step_count, norm="forward")
        _convert_to_values(scores, table.values, *scaling, pixels.start, values)
    if gaps is not None:
        _interpolate_gaps(values, np.ascontiguousarray(gaps))
    values[:, ~valid] = np.nan
    return values


@compile_loop
def _convert_to_values(
    scores: Array,
    table: Array,
    min_score: Any,
    levels_per_score: Any,
    first_pixel: int,
    values: Array,
) -> None:
    for step in range(scores.shape[1]):
        row = values[step, first_pixel:]
        for pixel in range(len(scores)):
            level = (scores[pixel, step] - min_score) * levels_per_score + np.float32(0.5)
            row[pixel] = table[np.uint64(min(max(int(level), 0), len(table) - 1))]


@compile_loop
def _interpolate_gaps(values: Array, gaps: Array) -> None:
    step_count, pixel_count = values.shape
    last_observed = np.full(pixel_count, -1)
    for step in range(step_count + 1):
        for pixel in range(pixel_count):
            if step < step_count and gaps[step, pixel]:
                continue
            previous = last_observed[pixel]
            last_observed[pixel] = step
            if previous + 1 < step:
                start = values[previous if previous >= 0 else min(step, step_count - 1), pixel]
                change = float(values[step, pixel] - start) if step < step_count else 0.0
                for gap in range(previous + 1, step):
                    values[gap, pixel] = start + change * (gap - previous) / (step - previous)
