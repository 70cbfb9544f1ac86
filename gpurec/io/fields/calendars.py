"""Conversion of stored timestamps to dates, with a check that the calendar fits the time steps."""

import functools
import re
import warnings
from collections.abc import Sequence
from typing import Any

import cftime
import numpy as np

from ...errors import InputError
from ..paths import format_items, wrap_read_errors
from .timestamps import MONTH_SECONDS, StoredTimes, get_unit_seconds

_CALENDARS = ("standard", "noleap", "360_day", "all_leap", "julian", "proleptic_gregorian")
_ALIASES = {
    "gregorian": "standard",
    "365_day": "noleap",
    "365": "noleap",
    "no_leap": "noleap",
    "366_day": "all_leap",
    "360": "360_day",
}
_GREGORIAN = {"standard", "proleptic_gregorian"}
# Timestamps are handled as ticks: integer microseconds since this date, in their own calendar.
_TICK_UNITS = "microseconds since 1970-01-01"
_SECOND = 10**6
_HOUR = 3600 * _SECOND
_DAY = 24 * _HOUR
# Mid-month timestamps differ in their day of the month by up to this much.
_MAX_DRIFT_DAYS = 3


def decode_times(axes: Sequence[StoredTimes], calendar: str | None) -> dict[str, np.ndarray]:
    """Return ``time`` for all `axes`, and ``time_start`` and ``time_end`` if all have bounds.

    The dates are datetime64 if that type can represent them, and otherwise cftime objects.
    """
    with warnings.catch_warnings(action="ignore", category=cftime.CFWarning):  # years below 1
        calendar = _normalise_calendar(calendar, "calendar") if calendar else _find_calendar(axes)
        times = _concatenate_ticks(axes, calendar)
        ticks = {"time": times}
        if all(axis.is_coverage_start for axis in axes):
            # Daily and longer composites start with their first orbit, within hours of midnight.
            if np.diff(np.unique(times)).min(initial=_DAY) > 18 * _HOUR:
                ticks["time"] = (times + 6 * _HOUR) // _DAY * _DAY
        elif all(axis.bounds is not None and np.abs(axis.bounds).max() < 1e19 for axis in axes):
            bounds = [axis._replace(values=np.asarray(axis.bounds).ravel()) for axis in axes]
            start, end = np.sort(_concatenate_ticks(bounds, calendar).reshape(-1, 2)).T
            # Bounds that do not contain their timestamps are stale.
            if ((start <= times) & (times <= end)).all() and (start < end).any():
                ticks = {"time": _centre_end_timestamps(times, start, end)}
                ticks |= {"time_start": start, "time_end": end}
        if calendar in _GREGORIAN and np.abs(list(ticks.values())).max() < 2**63 // 1000:
            return {name: (values * 1000).astype("M8[ns]") for name, values in ticks.items()}
        return {name: cftime.num2date(v, _TICK_UNITS, calendar) for name, v in ticks.items()}


def _centre_end_timestamps(times: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the interval midpoints if all `times` equal `end`, and otherwise `times`."""
    steps = np.diff(np.unique(times))
    is_cumulative = steps.size and start.min() == start.max()
    if is_cumulative or (times != end).any():
        return times
    # A constant shift keeps the steps uniform if a model wrote a shorter first interval.
    is_uniform = steps.size > 1 and steps.min() == steps.max()
    return times - (int(np.median(end - start)) if is_uniform else end - start) // 2


def _normalise_calendar(calendar: str, description: str) -> str:
    name = str(calendar).strip().lower()
    name = _ALIASES.get(name, name)
    if name not in _CALENDARS:
        raise InputError(
            f"{description} is {calendar!r}; set `calendar=` to one of {format_items(_CALENDARS)}"
        )
    return name


def _find_calendar(axes: Sequence[StoredTimes]) -> str:
    """Return the declared calendar, unless monthly or yearly steps fit only another one."""
    paths = {
        _normalise_calendar(axis.calendar or "standard", f"the calendar of {axis.path}"): axis.path
        for axis in axes
    }
    if len(paths) > 1 and not paths.keys() <= _GREGORIAN:
        found = format_items(f"{name} in {path}" for name, path in paths.items())
        raise InputError(f"the calendars differ ({found}); select one with `calendar=`")
    calendar = next(iter(paths))
    # The standard calendar has no year 0, so counting years through it needs the ISO calendar.
    has_year_zero = re.search(r"since\s+0+\b|(month|year|yr)s? since\s+-", axes[0].units.lower())
    if has_year_zero and calendar == "standard":
        calendar = "proleptic_gregorian"
    steps = np.diff(np.unique(_concatenate_ticks(axes, calendar)))
    if len(steps) < 11 or steps.min() < 27 * _DAY:
        return calendar
    # A model that counts from year 0 without naming its calendar gets the one that fits best.
    is_undeclared = has_year_zero and not axes[0].calendar
    if not is_undeclared and _measure_drift(axes, calendar) <= _MAX_DRIFT_DAYS:
        return calendar
    drifts = {name: _measure_drift(axes, name) for name in (calendar, *_CALENDARS[:3])}
    best = min(drifts, key=drifts.__getitem__)
    if drifts[best] > _MAX_DRIFT_DAYS:
        return calendar
    if is_undeclared:
        return best
    raise InputError(
        f"{axes[0].path} declares the {calendar} calendar, but its time steps are whole months "
        f"only in the {best} calendar, so its seasons would drift; pass "
        f'`calendar="{best}"`, or `calendar="{calendar}"` if the file is correct'
    )


def _measure_drift(axes: Sequence[StoredTimes], calendar: str) -> float:
    """Return the range of the days of the month, counted from its start or from its nearer end."""
    try:
        dates = cftime.num2date(_concatenate_ticks(axes, calendar), _TICK_UNITS, calendar)
    except InputError:  # the reference date does not exist in `calendar`
        return np.inf
    days, lengths = np.array([(date.day, date.daysinmonth) for date in dates]).T
    return float(min(np.ptp(days), np.ptp(np.where(days > 15, days - lengths, days))))


def _concatenate_ticks(axes: Sequence[StoredTimes], calendar: str) -> np.ndarray:
    ticks = []
    for axis in axes:
        with wrap_read_errors(axis.path, f"a {calendar} record in {axis.units!r}"):
            ticks.append(_convert_to_ticks(np.asarray(axis.values), axis.units, calendar))
    return np.concatenate(ticks)


def _convert_to_ticks(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    origin = re.split(r"\s+(?:since|as)\s+", units, flags=re.IGNORECASE)[-1]
    seconds = get_unit_seconds(units)
    if seconds is None:
        raise ValueError("the time unit is unknown")
    if origin.startswith("%"):
        days = [(int(v) // 10000, int(v) // 100 % 100, int(v) % 100) for v in values]
        dates = [cftime.datetime(*day, calendar=calendar) for day in days]
        return _count_ticks(dates, calendar) + _scale_to_ticks(values % 1, _DAY)
    if seconds >= MONTH_SECONDS:
        return _convert_months(values.astype(float) * (seconds / MONTH_SECONDS), origin, calendar)
    if seconds < 1e-6:
        values, seconds = values // 1000, 1e-6
    return _parse_reference(origin, calendar) + _scale_to_ticks(values, round(seconds * _SECOND))


@functools.lru_cache
def _parse_reference(origin: str, calendar: str) -> int:
    return int(_count_ticks(cftime.num2date(0, f"seconds since {origin}", calendar), calendar))


def _count_ticks(dates: Any, calendar: str) -> np.ndarray:
    return np.asarray(cftime.date2num(dates, _TICK_UNITS, calendar), np.int64)


def _scale_to_ticks(values: np.ndarray, unit_ticks: int) -> np.ndarray:
    """Multiply by `unit_ticks`. Floats in units above a second are rounded to seconds."""
    if np.abs(values.astype(float)).max() * unit_ticks >= 2**62:
        raise ValueError(f"a timestamp is out of range or missing: {values.max():g}")
    if values.dtype.kind != "f":
        return values.astype(np.int64) * unit_ticks
    resolution = _SECOND if unit_ticks > _SECOND else 1
    return np.rint(values.astype(float) * (unit_ticks // resolution)).astype(np.int64) * resolution


def _convert_months(months: np.ndarray, origin: str, calendar: str) -> np.ndarray:
    """Count calendar months from `origin`, not the twelfths of a tropical year of UDUNITS."""
    year, month, day = [*map(int, re.findall(r"^-\d+|\d+", origin.split()[0])[:3]), 1, 1][:3]
    integer_part = np.floor(months + 0.01)  # a twelfth of a year is inexact
    counts = (integer_part + year * 12 + month - 1).astype(int).tolist()
    starts = [cftime.datetime(n // 12, n % 12 + 1, 1, calendar=calendar) for n in counts]
    lengths = np.array([start.daysinmonth for start in starts])
    days = np.minimum(day, lengths) - 1 + np.maximum(months - integer_part, 0) * lengths
    return _count_ticks(starts, calendar) + np.rint(days * 24).astype(np.int64) * _HOUR
