"""The scales of a series' channels, and the rule that detects channels in different units."""

import numpy as np

# Channels whose standard deviations differ by more than this factor are in different units.
MAX_SCALE_RATIO = 10
# Past this factor a channel contributes under a tenth of a squared distance, which is reported.
WARNING_SCALE_RATIO = 3
# A value is a gross outlier if it is this many inner ranges outside the inner range, which
# excludes the lowest and the highest 1 % of the values, and at least one value at each end.
OUTLIER_DISTANCE = 100
# Fewer values than this are no evidence of outliers or of different units.
MIN_SAMPLES = 20


def mask_outliers(values: np.ndarray, distance: float = OUTLIER_DISTANCE) -> np.ndarray:
    """Return (..., T, C) `values` as float64, with NaN for inf and for gross outliers."""
    values = np.where(np.isfinite(values), values, np.nan).astype(np.float64, copy=False)
    counts = np.count_nonzero(values == values, axis=-2, keepdims=True)
    trimmed = np.where(counts < MIN_SAMPLES, 0, np.maximum(counts // 100, 1))
    ordered = np.sort(values, axis=-2)
    low, high = (np.take_along_axis(ordered, i, -2) for i in (trimmed, counts - 1 - trimmed))
    with np.errstate(over="ignore"):
        margin = np.where(high > low, distance * (high - low), np.inf)
        values[(values < low - margin) | (values > high + margin)] = np.nan
    return values


def estimate_channel_scales(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the result of `compute_moments` without inf and gross outliers."""
    return compute_moments(mask_outliers(values))


def compute_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation, each (..., C), of float64 (..., T, C) `values`.

    NaN is excluded. The standard deviation is 0 for a channel that is constant up to rounding,
    and both are NaN for a channel without values. The sums are sequential, so trailing NaN
    padding does not change the last digit.
    """
    is_valid = values == values
    masked = np.where(is_valid, values, 0)
    # Scaling by a power of two is exact, and keeps the squares within float64's range.
    mantissas, exponents = np.frexp(np.abs(masked).max(axis=-2))
    masked = np.ldexp(masked, -exponents[..., None, :])
    counts = np.count_nonzero(is_valid, axis=-2)
    with np.errstate(invalid="ignore"):
        means = masked.cumsum(axis=-2)[..., -1, :] / counts
        masked -= means[..., None, :]
        masked *= is_valid
        bias = masked.cumsum(axis=-2)[..., -1, :] / counts
        variances = (masked * masked).cumsum(axis=-2)[..., -1, :] / counts - bias * bias
    stds = np.sqrt(np.maximum(variances, 0))
    stds[stds <= np.finfo(np.float64).eps * mantissas] = 0
    return np.ldexp(means + bias, exponents), np.ldexp(stds, exponents)


def has_mixed_scales(stds: np.ndarray, ratio: float = MAX_SCALE_RATIO) -> np.ndarray:
    """Return whether the non-zero (..., C) `stds` differ by more than the factor `ratio`."""
    positive = np.where(stds > 0, stds, np.nan)
    return np.fmax.reduce(positive, axis=-1) / ratio > np.fmin.reduce(positive, axis=-1)


def compute_channel_scales(values: np.ndarray) -> np.ndarray | None:
    """Return a divisor for each channel of (T, C) `values`, or None if they have one unit."""
    if values.shape[1] == 1 or len(values) < MIN_SAMPLES:
        return None
    _, stds = estimate_channel_scales(values)
    return np.where(stds > 0, stds, 1) if has_mixed_scales(stds) else None
