"""The series that are derived from a smoothed similarity A. They are returned on the host."""

import math
from typing import NamedTuple

import numpy as np

from ..backend import Engine
from ..core.arrays import Array, to_host
from . import eigen

# Variation below this fraction of the similarity's range is within the smoothing's accuracy.
FLAT_FRACTION = 1e-8
MIN_ORIENTING_CORRELATION = 0.1


class Band(NamedTuple):
    """The first principal component of all traces, and the trace that represents it best."""

    series: np.ndarray
    anchor: int
    trace: np.ndarray


def standardise_series(series: np.ndarray, min_deviation: float = 0) -> np.ndarray:
    """Scale to mean 0 and variance 1; NaN if the standard deviation is at most `min_deviation`."""
    centred = series - series.mean()
    deviation = math.sqrt(centred @ centred / len(series))
    return centred / (deviation if deviation > min_deviation else np.nan)


def compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's r over the steps where both are finite; NaN if either is constant there."""
    is_finite = np.isfinite(first) & np.isfinite(second)
    if is_finite.sum() < 3:
        return math.nan
    first, second = (
        standardise_series(values, 1e-12 * np.abs(values).max())
        for values in (first[is_finite], second[is_finite])
    )
    return float(np.clip(first @ second / len(first), -1, 1))


def orient_vector(vector: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Choose the sign that correlates with `reference`, or else make the largest entry positive."""
    sign = compute_correlation(vector, reference)
    if not abs(sign) >= MIN_ORIENTING_CORRELATION:
        sign = vector[np.argmax(np.abs(vector))]
    return vector if sign > 0 else -vector


def compute_components(
    engine: Engine,
    smoothed: Array,
    count: int,
    reference: np.ndarray,
    similarity_range: float,
    tolerance: float = eigen.DEFAULT_TOLERANCE,
) -> np.ndarray:
    """Return the (T, count) leading eigenvectors of the double-centred A, standardised.

    Each is oriented by `reference`, or is NaN if its eigenvalue is within the smoothing's accuracy.
    """
    values, vectors = eigen.compute_leading_eigenpairs(
        engine, smoothed, count, centre=True, tolerance=tolerance
    )
    vectors[values <= FLAT_FRACTION * similarity_range * len(smoothed)] = np.nan
    return np.stack([orient_vector(standardise_series(v), reference) for v in vectors], axis=1)


def compute_row_means(engine: Engine, matrix: Array) -> np.ndarray:
    """Return the row means of the symmetric `matrix`, in float64."""
    return eigen.multiply_rows(engine, matrix, np.ones((1, len(matrix))))[0] / len(matrix)


def compute_texture(engine: Engine, smoothed: Array, similarity_range: float) -> np.ndarray:
    """Return the standardised row means of A."""
    row_means = compute_row_means(engine, smoothed)
    return standardise_series(row_means, FLAT_FRACTION * similarity_range)


def compute_trace(engine: Engine, smoothed: Array, anchor: int, bandwidth: float) -> np.ndarray:
    """Return the row of each column's maximum within `bandwidth` of the row `anchor`."""
    anchors = engine.asarray(np.array([anchor], np.int32))
    offsets = engine.drivers.trace_maxima(smoothed, anchors, _clamp_radius(bandwidth, smoothed))
    return to_host(offsets)[:, 0].astype(np.float64) + anchor


def compute_band(engine: Engine, smoothed: Array, bandwidth: float, pattern: np.ndarray) -> Band:
    """Return the first principal component of the standardised traces, oriented by `pattern`."""
    size, radius = len(smoothed), _clamp_radius(bandwidth, smoothed)
    anchors = np.arange(0, size, max(1, int(min(bandwidth, 2 * size)) // 2), dtype=np.int32)
    anchor_rows = engine.asarray(anchors)
    traces = engine.drivers.trace_maxima(smoothed, anchor_rows, radius)
    interior_fractions = to_host(engine.drivers.normalise_traces(traces, anchor_rows, radius))

    def combine_traces(weights: np.ndarray) -> Array:
        return engine.asarray(weights.astype(np.float32)) @ traces.T

    def multiply_covariance(rows: np.ndarray) -> np.ndarray:
        return to_host(combine_traces(rows[0]) @ traces)[None].astype(np.float64)

    loadings = eigen.run_lanczos(multiply_covariance, (1, 1, len(anchors)), 1e-5)[1][0]
    series = to_host(combine_traces(loadings))[0].astype(np.float64)
    series = standardise_series(series, 1e-9) if np.isfinite(pattern).all() else series * np.nan
    if compute_correlation(series, pattern) < 0:
        series = -series
    # A trace at the border of its window or of the matrix follows no maximum there.
    anchor = int(anchors[np.argmax(np.abs(loadings[0]) * interior_fractions)])
    return Band(series, anchor, compute_trace(engine, smoothed, anchor, bandwidth))


def _clamp_radius(bandwidth: float, matrix: Array) -> int:
    return max(1, min(int(bandwidth), len(matrix) - 1))
