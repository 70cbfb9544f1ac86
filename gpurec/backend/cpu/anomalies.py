"""The anomaly primitives in NumPy: the counterpart of kernels/anomalies.cu."""

import numpy as np

from ...core.arithmetic import ceil_div
from ...core.arrays import Array
from ..primitives.anomalies import ANOMALIES, BASELINES, FIT_COUNT, CycleDesign, Output

# A window whose phases have a smaller variance cannot determine the next polynomial degree.
_MIN_VARIANCE = 1e-10
# Residuals below this fraction of a pixel's largest deviation are rounding error.
_ROUNDING_ERROR = 1e-12
# Only narrow windows have more knots. Each covers few steps, so their weights are stored sparse.
_MAX_DENSE_KNOTS = 48


def prepare_design(design: CycleDesign) -> CycleDesign:
    """Add `powers`, (5 K, L): the tricube weight times the phase offset to the powers 0 to 4."""
    if len(design.knots) <= _MAX_DENSE_KNOTS:
        return design._replace(
            powers=_compute_powers(design, design.knots).reshape(-1, len(design.phases))
        )
    from scipy import sparse

    rows = sparse.vstack([sparse.csr_array(_compute_powers(design, knot)) for knot in design.knots])
    return design._replace(powers=rows[np.arange(rows.shape[0]).reshape(-1, 5).T.ravel()])


def _compute_powers(design: CycleDesign, knots: Array) -> Array:
    offsets = ((design.phases - knots[..., None] + 0.5) % 1 - 0.5) / design.half_width
    powers = np.empty((5, *offsets.shape))
    powers[0] = np.where(np.abs(offsets) < 1 - 1e-6, (1 - np.abs(offsets) ** 3) ** 3, 0)
    for power in range(1, 5):
        powers[power] = powers[power - 1] * offsets
    return powers


def gather_series(
    block: Array, pixels: slice, frame_indices: Array, log10: bool
) -> tuple[Array, Array]:
    first, step_count = frame_indices[0], len(frame_indices)
    if (frame_indices == np.arange(first, first + step_count)).all() and first >= 0:
        series = block[first : first + step_count, pixels].T.astype(np.float64, order="C")
    else:
        series = block[frame_indices, pixels].T.astype(np.float64, order="C")
        series[:, frame_indices < 0] = np.nan
    observed = np.isfinite(series)
    finite_counts = observed_counts = _count_true(observed)
    if log10:
        observed &= series > 0
        observed_counts = _count_true(observed)
        np.log10(series, out=series, where=observed)
    if (observed_counts < step_count).any():
        np.copyto(series, np.nan, where=~observed)
        series[2 * observed_counts < step_count] = np.nan
    return series, np.column_stack([finite_counts, observed_counts])


def fit_baselines(series: Array, design: CycleDesign | None) -> tuple[Array, Array]:
    low, high = series.min(axis=1), series.max(axis=1)
    counts, incomplete = np.full(len(series), series.shape[1]), np.isnan(low)
    if incomplete.any():
        rows = series[incomplete]
        counts[incomplete] -= _count_true(np.isnan(rows))
        low[incomplete], high[incomplete] = np.fmin.reduce(rows, 1), np.fmax.reduce(rows, 1)
    medians = _select_medians(series, counts)[:, None]
    # A value that makes up over half of a row is the row's median.
    is_tied = 2 * _count_true(series == medians) > counts
    summary = np.column_stack([low, high, is_tied])
    if design is None:
        return medians, summary
    baselines = deviations = series - medians
    is_varying = (counts > 0) & ~is_tied
    inputs = deviations, counts, _ROUNDING_ERROR * np.maximum(high - medians.T, medians.T - low)[0]
    if is_varying.all():
        baselines = _fit_loess(*inputs, design)
    elif is_varying.any():
        deviations, counts, min_scales = (array[is_varying] for array in inputs)
        baselines[is_varying] = _fit_loess(deviations, counts, min_scales, design)
    if is_tied.any():
        baselines[is_tied] = _fit_phase_medians(baselines[is_tied], design)
    baselines += medians
    return baselines, summary


def store_anomalies(
    series: Array, baselines: Array, settings: Array, lag: int, mode: int, out: Output
) -> tuple[Array, Array]:
    (values, gaps, pixels), (detrend, resolution, weights) = out, settings.T
    if mode == BASELINES:
        values[:, pixels] = baselines.T
        observed_counts = len(series) - np.isnan(series).sum(axis=0, dtype=np.int32)
        return np.zeros(len(series)), np.stack([observed_counts, np.zeros(series.shape[1])])
    is_masked = np.isnan(baselines).all(axis=1) if np.isnan(baselines[:, 0]).any() else None
    anomalies = np.subtract(series, baselines, out=series if mode == ANOMALIES else None)
    if is_masked is not None:
        anomalies[is_masked] = 0
    missing = np.isnan(anomalies)
    has_gaps = missing.any()
    if has_gaps:
        anomalies[missing] = 0
    if detrend.any():
        anomalies -= _fit_lines(anomalies, ~missing) * detrend[:, None]
    if resolution.any():
        is_exact = resolution == 0
        exact_rows, divisors = anomalies[is_exact], np.where(is_exact, 1, resolution)[:, None]
        np.rint(np.divide(anomalies, divisors, out=anomalies), out=anomalies)
        anomalies *= divisors
        anomalies[is_exact] = exact_rows
    changes = anomalies[:, lag:] - anomalies[:, :-lag] if lag else anomalies
    if lag and has_gaps:
        changes[missing[:, lag:] | missing[:, :-lag]] = 0
    root_mean_squares = np.sqrt(np.vecdot(changes, changes) / changes.shape[1])
    result = anomalies if mode == ANOMALIES else series
    observed_counts = np.full(series.shape[1], len(series))
    if is_masked is not None:
        result[is_masked] = 0
        observed_counts -= is_masked.sum()
    if has_gaps:
        gaps[:, pixels] = missing.T
        observed_counts -= missing.sum(axis=0)
        _interpolate_gaps(result, missing)
    sums = np.stack([observed_counts, weights @ result])
    if is_masked is not None:
        result[is_masked] = np.nan
    values[:, pixels] = result.T
    return root_mean_squares, sums


def _count_true(mask: Array) -> Array:
    return np.bitwise_count(np.packbits(mask, axis=-1)).sum(axis=-1, dtype=np.int32)


def _get_sorted_medians(ordered: Array, counts: Array) -> Array:
    """Return the median of the first `counts` entries along the last axis of `ordered`."""
    middle = np.stack([np.maximum(counts - 1, 0) // 2, counts // 2], axis=-1)
    return (np.take_along_axis(ordered, middle, axis=-1) / 2).sum(axis=-1)


def _select_medians(rows: Array, counts: Array) -> Array:
    """Return the median of each of `rows`, which has `counts` values that are not NaN."""
    length = rows.shape[1]
    if (counts % length).any():
        return _get_sorted_medians(np.sort(rows, axis=1), counts)
    partitioned = np.partition(rows, length // 2, axis=1)
    upper = partitioned[:, length // 2]
    return upper.copy() if length % 2 else partitioned[:, : length // 2].max(axis=1) / 2 + upper / 2


def _sort_groups(rows: Array, design: CycleDesign) -> tuple[Array, Array]:
    """Return the (rows, K, n) sorted values nearest to each knot, and how many are not NaN."""
    groups = np.where(design.group_steps < 0, np.nan, rows[:, design.group_steps])
    return np.sort(groups, axis=2), _count_true(~np.isnan(groups))


def _repeat_steps(values: Array, step_count: int) -> Array:
    """Repeat the L columns of `values` up to `step_count` columns."""
    if values.shape[1] == step_count:
        return values
    return np.tile(values, ceil_div(step_count, values.shape[1]))[:, :step_count]


def _fold_steps(values: Array, length: int) -> Array:
    """Sum the columns of `values` whose indices are equal modulo `length`."""
    if values.shape[1] == length:
        return values
    cycle_count, remainder = divmod(values.shape[1], length)
    cycles = values[:, : cycle_count * length].reshape(len(values), cycle_count, length)
    sums = np.ones(cycle_count, values.dtype) @ cycles
    sums[:, :remainder] += values[:, cycle_count * length :]
    return sums


def _interpolate_knots(knot_values: Array, design: CycleDesign, step_count: int) -> Array:
    lower = design.knot_positions.astype(int)
    curve = np.take(np.roll(knot_values, -1, axis=1) - knot_values, lower, axis=1)
    curve *= design.knot_positions - lower
    curve += np.take(knot_values, lower, axis=1)
    return _repeat_steps(curve, step_count)


def _expand_groups(group_values: Array, design: CycleDesign, step_count: int) -> Array:
    """Give each step the value of its nearest knot."""
    nearest = (design.knot_positions + 0.5).astype(int) % len(design.knots)
    return _repeat_steps(group_values[:, nearest], step_count)


def _fit_phase_medians(deviations: Array, design: CycleDesign) -> Array:
    """Return the cycle of tied rows, whose tied value is 0 in `deviations`."""
    groups, counts = _sort_groups(deviations, design)
    tie_counts = _count_true(groups == 0)
    # Pearson's test of whether the frequency of the tied value depends on the phase.
    frequency = tie_counts.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True)
    squares = ((tie_counts - frequency * counts) ** 2 / np.maximum(counts, 1)).sum(axis=1)
    degrees = _count_true(counts > 0)
    critical_value = degrees + 6 * np.sqrt(2 * degrees)
    is_seasonal = squares > critical_value * (frequency * (1 - frequency))[:, 0]
    has_cycle = np.where(is_seasonal[:, None], 4 * tie_counts <= counts, tie_counts == 0)
    has_cycle &= counts > 0
    medians = np.where(has_cycle, _get_sorted_medians(groups, counts), 0)
    step_count = deviations.shape[1]
    curve = _interpolate_knots(medians, design, step_count)
    return curve * _expand_groups(has_cycle, design, step_count)


def _fit_loess(deviations: Array, counts: Array, min_scales: Array, design: CycleDesign) -> Array:
    """Return the robust Loess of each row of `deviations` over the phase."""
    step_count = deviations.shape[1]
    values, weights = deviations, np.ones((1, step_count))
    has_gaps = (counts < step_count).any()
    if has_gaps:
        weights = np.isfinite(deviations).astype(float)
        values = np.nan_to_num(deviations)
    knot_values = _fit_windows(values, weights, design, 0.0)  # `values` is 0 at gaps.
    residuals = np.empty_like(deviations)
    for _ in range(FIT_COUNT - 1):
        np.subtract(deviations, _interpolate_knots(knot_values, design, step_count), out=residuals)
        np.abs(residuals, out=residuals)
        scales = 6 * _select_medians(residuals, counts)
        is_usable = (scales > min_scales)[:, None]
        residuals *= 1 / np.where(is_usable, scales[:, None], 1)
        _limit_phase_residuals(residuals, design)
        weights = np.subtract(1, np.square(residuals, out=residuals), out=residuals)
        np.fmax(weights, 0, out=weights)
        weights *= weights
        refitted = _fit_windows(weights * values, weights, design, knot_values)
        knot_values = np.where(is_usable, refitted, knot_values)
    return _interpolate_knots(knot_values, design, step_count)


def _limit_phase_residuals(residuals: Array, design: CycleDesign) -> None:
    """Rescale `residuals` in place, so that their lower median is at most 1/2 near every knot.

    An outlier shifts the first fit at its phase. With one scale for all phases, every value there
    would then get a weight of 0.
    """
    step_count, knot_count = residuals.shape[1], len(design.knots)
    length = len(design.phases)
    membership = _expand_groups(np.eye(knot_count, dtype=np.float32), design, length)
    small_counts = _fold_steps((residuals <= 0.5).astype(np.float32), length) @ membership.T
    is_candidate = 2 * small_counts < _count_true(design.group_steps >= 0)
    rows = np.flatnonzero(is_candidate.any(axis=1))
    if len(rows):
        ordered, counts = _sort_groups(residuals[rows], design)
        medians = _get_sorted_medians(ordered, np.maximum(counts - 1, 0) | 1)
        residuals[rows] /= _expand_groups(np.fmax(2 * medians, 1), design, step_count)


def _fit_windows(products: Array, weights: Array, design: CycleDesign, previous: Array) -> Array:
    """Return each window's weighted quadratic at its knot, or `previous` if the window is empty.

    `products` are the values times their robustness `weights`. The polynomials are orthogonalised
    degree by degree, and a degree that the window's phases cannot determine is omitted.
    """
    length, knot_count = len(design.phases), len(design.knots)
    weights, products = _fold_steps(weights, length), _fold_steps(products, length)
    total, *sums = (design.powers @ weights.T).reshape(5, knot_count, -1)
    moments = (design.powers[: 3 * knot_count] @ products.T).reshape(3, knot_count, -1)
    inverse = 1 / np.where(total > 0, total, 1.0)
    x, x2, x3, x4 = (part * inverse for part in sums)
    y, xy, x2y = (part * inverse for part in moments)
    variance, skew, covariance = x2 - x * x, x3 - x * x2, xy - x * y
    projection = _compute_slope(skew, variance)
    curvature = _compute_slope(
        x2y - x2 * y - projection * covariance, x4 - x2 * x2 - projection * skew
    )
    curvature *= variance > _MIN_VARIANCE
    fitted = y - _compute_slope(covariance, variance) * x + curvature * (projection * x - x2)
    return np.where(total.T > 0, fitted.T, previous)


def _compute_slope(covariance: Array, variance: Array) -> Array:
    return covariance / np.where(variance > _MIN_VARIANCE, variance, np.inf)


def _fit_lines(values: Array, observed: Array) -> Array:
    """Return each row's least-squares line at the `observed` steps, and 0 elsewhere."""
    counts = _count_true(observed)[:, None]
    steps = np.arange(values.shape[1], dtype=float)
    times = (steps - (observed @ steps)[:, None] / counts) * observed
    slopes = _compute_slope(np.vecdot(times, values), np.vecdot(times, times))
    return values.sum(axis=1, keepdims=True) / counts * observed + slopes[:, None] * times


def _interpolate_gaps(values: Array, missing: Array) -> None:
    """Fill `missing` entries in place: linearly, or with the nearest value at a row's ends."""
    gaps, known = np.flatnonzero(missing), np.flatnonzero(~missing)
    length, flat = values.shape[1], values.reshape(-1)
    ranks = gaps - np.arange(len(gaps))
    before, after = known[np.maximum(ranks - 1, 0)], known[np.minimum(ranks, len(known) - 1)]
    row_starts = gaps // length * length
    before = np.where(before >= row_starts, before, after)
    after = np.where(after < row_starts + length, after, before)
    fractions = (gaps - before) / np.maximum(after - before, 1)
    flat[gaps] = flat[before] + fractions * (flat[after] - flat[before])
