"""The automatic choice of the smoothing bandwidth (after Riedl et al., section 2.2)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..backend import select_engine
from ..core.arithmetic import ceil_div
from ..core.arrays import Array, is_device, to_host

# Patterns at widths w and 2w with a lower correlation are still dominated by fast noise.
STABLE_CORRELATION = 0.95
# A pattern whose decay time exceeds that of the frames by this factor is a slow driver.
TIME_SCALE_RATIO = 4
# A minimum of p_τ at a smaller lag gives no usable bandwidth.
MIN_LAG = 4


class Bandwidth(NamedTuple):
    """A width in steps, the rule that chose it, and the lag that the rule started from."""

    width: float
    rule: str
    lag: int | None = None


def find_first_minimum(profile: np.ndarray, rate: float, state_count: int) -> int | None:
    """Return τ*, the first prominent minimum of p_τ below `state_count` / 4, or None.

    The first local minimum would be noise. So p is averaged over τ ± τ//4, and the prominence must
    be at least two standard errors of a diagonal's recurrence rate.
    """
    lags = np.arange(1, ceil_div(state_count, 4))
    sums = np.concatenate([[0], np.cumsum(profile)])
    means = (sums[lags + lags // 4 + 1] - sums[lags - lags // 4]) / (2 * (lags // 4) + 1)
    # Rounding removes the error of the cumulative sum, so that equal means compare equal.
    means = np.concatenate([[1], means.round(12)])
    standard_errors = np.sqrt(rate * (1 - rate) / (state_count - np.arange(len(means))))
    # scipy.signal.find_peaks gives the same lag, but its import adds a fifth to `gpurec drivers`.
    starts = np.flatnonzero(np.diff(means, prepend=np.inf))
    levels = means[starts]
    for index in 1 + np.flatnonzero((levels[1:-1] < levels[:-2]) & (levels[1:-1] < levels[2:])):
        lag = int(starts[index] + starts[index + 1] - 1) // 2
        prominence = min(_measure_rise(levels[index::-1]), _measure_rise(levels[index:]))
        if prominence >= 2 * standard_errors[lag]:
            return lag
    return None


def _measure_rise(values: np.ndarray) -> float:
    """Return how far `values` rise above their first value before they fall below it."""
    return float(values[np.minimum.accumulate(values) == values[0]].max() - values[0])


def choose_bandwidth(
    profile: np.ndarray, rate: float, matrix: Array, compute_pattern: Callable[[float], np.ndarray]
) -> Bandwidth:
    """Return the bandwidth for a symmetric similarity `matrix` with the lag `profile` p_τ.

    ``compute_pattern(width)`` returns the standardised leading series, and should cache it.
    """
    max_width = max(2, len(matrix) // 20)
    lag = find_first_minimum(profile, rate, len(matrix))
    if lag is not None and lag >= MIN_LAG:
        # A late minimum is at the driver's own time scale, which half of it would smooth away.
        if ceil_div(lag, 2) > max_width:
            return Bandwidth(max_width, "a twentieth of the record, as p_τ's minimum is late", lag)
        return Bandwidth(ceil_div(lag, 2), "half the first minimum of p_τ", lag)
    memory = _estimate_memory(matrix)
    width, rule = max(2, memory), "the memory of the similarity"
    while 2 * width <= max_width:
        correlation = np.mean(compute_pattern(width) * compute_pattern(2 * width))
        if not abs(correlation) < STABLE_CORRELATION:  # NaN for a constant pattern
            break
        width, rule = 2 * width, "doubled until the pattern settled"
    if width < max_width:
        decay_lag = find_decay_lag(compute_autocorrelation(compute_pattern(width))[1:], 1, 0)
        if decay_lag > TIME_SCALE_RATIO * memory and decay_lag // 2 > width:
            rule = "half the memory of a slow pattern under fast noise"
            width = min(decay_lag // 2, max_width)
    return Bandwidth(width, rule)


def _estimate_memory(matrix: Array) -> int:
    """Return the lag at which the mean similarity has decayed by 1/e towards its background."""
    engine, size = select_engine("cuda" if is_device(matrix) else "cpu", matrix), len(matrix)
    sums, lengths = to_host(engine.fields.sum_diagonals(matrix))[1:], np.arange(size - 1, 0, -1)
    excess = sums / lengths - sums.sum() / lengths.sum()
    return find_decay_lag(excess[: size // 4], excess[0], size // 4)


def find_decay_lag(values: np.ndarray, initial: float, default: int) -> int:
    """Return the first lag with a value ≤ `initial` / e, or `default`. `values` starts at lag 1."""
    indices = np.flatnonzero(values <= initial / math.e)
    return int(indices[0]) + 1 if len(indices) else default


def compute_autocorrelation(series: np.ndarray) -> np.ndarray:
    """Return it for each lag from 0. NaN counts as the mean; a constant `series` gives NaN."""
    if np.isnan(series).all():
        return series
    centred = np.nan_to_num(series - np.nanmean(series))
    sums = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * len(series))) ** 2)[: len(series)]
    return sums / (sums[0] or np.nan)
