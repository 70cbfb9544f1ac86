"""Choice of the periods to remove from a record, from its dates or from a sample of its pixels."""

from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..core.timesteps import GREGORIAN_YEAR_DAYS
from ..errors import InputError
from .timeaxis import TimeAxis, are_years

# A year of months, a day of hours and a year of days.
_CALENDAR_PERIODS = (12, 24, 365, 365.25)
# The repeats from which a cycle is detected, and from which one of any period is removed.
_MIN_REPEATS, _MIN_REMOVED_REPEATS = 3, 8
# A year of weeks. A longer cycle of an undated record may well be the slow driver itself.
_MAX_FAST_PERIOD = 52.5
# Fraction of a principal component's variance above which its spectral lines are a cycle.
_MIN_CYCLE_VARIANCE = 0.3
# The same for under `_MIN_REMOVED_REPEATS` repeats, which red noise can resemble.
_MIN_FEW_REPEATS_VARIANCE = 0.65
_MIN_LINE_VARIANCE, _MIN_LINE_PROMINENCE = 0.03, 12
# The largest `_compute_lag_change` over one period of a cycle that has only two repeats.
_MAX_CYCLE_CHANGE = 0.1
_ZERO_PADDING = 8


class Periods(NamedTuple):
    """The cycles of a record, in steps."""

    period: float | None = None
    """The longest cycle to remove."""
    daily_period: float | None = None
    """A daily cycle to remove together with an annual one."""
    detected_period: float | None = None
    """The cycle found in an undated record, whether or not it is to be removed."""

    @property
    def stride(self) -> int:
        """The number of steps after which the time of day repeats."""
        return _round_daily_period(self.daily_period or 1).numerator


def choose_periods(period: Any, axis: TimeAxis, sample: np.ndarray, is_field: bool) -> Periods:
    """Resolve the option `period`. `sample` is (pixels, T), with NaN at gaps."""
    step_count = int(axis.offsets[-1]) + 1
    if period is None:
        return Periods()
    if not (isinstance(period, str) and period == "auto"):
        if not isinstance(period, Real) or not 2 <= float(period) <= step_count / 1.5:
            raise InputError(
                f"`period=` must be 'auto', None, or from 2 steps to two thirds of the record's "
                f"{len(axis.stamps)}, not {period!r}"
            )
        is_season = axis.is_seasonal and round(period) == round(axis.season_steps or 0)
        return Periods(axis.year_steps if is_season else float(period))
    if axis.step_days is None:
        if step_count < 2 * _MIN_REMOVED_REPEATS:
            return Periods()
        return _detect_period(sample, _list_calendar_periods(axis.stamps), is_field)
    year, day = axis.year_steps or 0, round(1 / axis.step_days, 9)
    has_day = _is_removable(day, axis.offsets, sample)
    stride = _round_daily_period(day).numerator if has_day else 1
    has_year = (axis.season_steps or 0) > 1 or (
        not axis.is_seasonal
        and _is_removable(year / stride, axis.offsets[::stride] // stride, sample[:, ::stride])
    )
    # Steps that drift through the day have no fixed times of day.
    if has_year and has_day and abs(_round_daily_period(day) - day) * step_count < day**2 / 4:
        return Periods(year, day)
    return Periods(year if has_year else day if has_day else None)


def compute_principal_components(rows: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` leading principal components of `rows`, with gaps set to the mean."""
    observed = ~np.isnan(rows)
    centred = np.where(observed, rows, 0)
    centred -= centred.sum(axis=1, keepdims=True) / observed.sum(axis=1, keepdims=True).clip(1)
    centred *= observed
    # Equal variances, so that a pixel's unit does not matter.
    centred /= np.sqrt(np.vecdot(centred, centred)).clip(1e-150)[:, None]
    variances, loadings = np.linalg.eigh(centred @ centred.T)
    return loadings[:, variances > 1e-6].T[::-1][:count] @ centred


def _round_daily_period(steps: float) -> Fraction:
    return Fraction(steps).limit_denominator(12)


def _is_removable(period: float, offsets: np.ndarray, sample: np.ndarray) -> bool:
    """Whether the record spans two periods, or shows the cycle in more than one period."""
    step_count = offsets[-1] + 1
    if not 1.5 < period < step_count - 0.5:
        return False
    if 2 * period <= step_count + 1:
        return True
    # One period of a cycle looks like a slow driver, so the second must be seen to repeat it.
    angles = 2 * np.pi * np.outer(offsets, np.arange(1, min(4, period / 2))) / period
    harmonics = np.c_[np.ones(step_count), np.sin(angles), np.cos(angles)]
    degrees = harmonics.shape[1] - 1
    for component in compute_principal_components(sample, 2):
        residuals = component - harmonics @ np.linalg.lstsq(harmonics, component)[0]
        min_ratio = max(2, 1 + 8 * degrees / max(step_count - degrees - 1, 1e-9))
        repeats = _compute_lag_change(component, period) < 1
        if repeats and component.var() > min_ratio * residuals.var():
            return True
    return False


def _list_calendar_periods(stamps: np.ndarray) -> list[float]:
    """Return the lengths, in steps, that a day or a year may have in an undated record."""
    if stamps.dtype.kind == "m":
        lengths = np.array([1, GREGORIAN_YEAR_DAYS]) * 86400 * np.timedelta64(1, "s")
    elif are_years(stamps):
        lengths = np.ones(1)
    else:
        return list(_CALENDAR_PERIODS)
    periods = (lengths / np.ptp(stamps) * (len(stamps) - 1)).round(2)
    return [*periods[periods >= 2].tolist(), *_CALENDAR_PERIODS]


def _detect_period(sample: np.ndarray, calendar_periods: list[float], is_field: bool) -> Periods:
    """Find a strictly periodic signal in the leading principal components of an undated record.

    States lose only a calendar period: any other oscillation is likely their own dynamics.
    """
    step_count, detected_period = sample.shape[1], None
    for component in compute_principal_components(sample[:: 1 + len(sample) // 32], 2):
        for variance, repeats in _find_fundamentals(component):
            drift, period = min((abs(step_count / p - repeats), float(p)) for p in calendar_periods)
            if drift < 0.1:
                return Periods(period, None, period)
            period = step_count / repeats
            if abs(step_count / round(period) - repeats) < 0.05:
                period = float(round(period))
            if is_field and repeats > _MIN_REMOVED_REPEATS - 0.1 and period <= _MAX_FAST_PERIOD:
                return Periods(period, None, period)
            if repeats > _MIN_REMOVED_REPEATS - 0.1 or variance > _MIN_FEW_REPEATS_VARIANCE:
                detected_period = detected_period or period
        # Under `_MIN_REPEATS` repeats, the spectrum cannot resolve a line.
        for period in calendar_periods:
            if (
                2 <= step_count / period < _MIN_REPEATS
                and _compute_lag_change(component, period) < _MAX_CYCLE_CHANGE
                and _compute_lag_change(component, period / 2) > 2
            ):
                detected_period = detected_period or float(period)
    return Periods(detected_period=detected_period)


def _compute_lag_change(series: np.ndarray, lag: float) -> float:
    """Return the mean square change of `series` over `lag` steps, relative to its variance."""
    return float(np.mean((series[round(lag) :] - series[: -round(lag)]) ** 2) / series.var())


def _find_fundamentals(series: np.ndarray) -> list[tuple[float, float]]:
    """Return the fraction of the variance and the repeats of each cycle, strongest first."""
    step_count = len(series)
    steps = np.arange(step_count) - (step_count - 1) / 2
    series = series - steps * (steps @ series) / (steps @ steps)
    size = 1 << (_ZERO_PADDING * step_count - 1).bit_length()
    spectrum = np.abs(np.fft.rfft(series, size)) ** 2
    # Each value is the fraction of the variance that a sinusoid of that frequency explains.
    spectrum = np.append(spectrum, spectrum[-2]) * 2 / step_count / max(series @ series, 1e-9)
    before, centre, after = spectrum[:-2], spectrum[1:-1], spectrum[2:]
    peaks = np.flatnonzero((centre > before) & (centre >= after) & (centre > _MIN_LINE_VARIANCE))
    bin_width, lines = size / step_count, {}
    # A line's background is the median power 1.2 to 8 frequency bins away, on the higher side.
    near, far = round(1.2 * bin_width), round(8 * bin_width)
    for peak in peaks[peaks + 1.5 > (_MIN_REPEATS - 0.1) * bin_width]:
        sides = centre[max(peak - far, 0) : peak - near], centre[peak + near : peak + far]
        background = max(np.sort(side)[len(side) // 2] for side in sides if len(side))
        curvature = before[peak] - 2 * centre[peak] + after[peak]
        repeats = float(peak + 1 + (before[peak] - after[peak]) / (2 * curvature)) / bin_width
        if centre[peak] > _MIN_LINE_PROMINENCE * background:
            lines[repeats] = centre[peak]
    totals = {
        base: sum(
            variance
            for repeats, variance in lines.items()
            if abs(repeats - base * round(repeats / base)) < 0.05 + 0.05 * repeats / base
        )
        for base in lines
    }
    # Fisher's test: the fraction that the strongest line of white noise exceeds with p = 1e-4.
    minimum = max(_MIN_CYCLE_VARIANCE, 1 - (2e-4 / step_count) ** (2 / (step_count - 3)))
    return sorted(
        ((total, base) for base, total in totals.items() if total > minimum), reverse=True
    )
