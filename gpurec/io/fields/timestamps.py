"""Detection of the timestamps of one netCDF file or Zarr store, with or without CF units."""

import functools
import re
from collections.abc import Hashable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...core.labels import TIME_NAME
from ...errors import InputError
from .masking import decode_coordinate

ABSOLUTE_UNITS = "day as %Y%m%d.%f"
"""CDO's absolute time axis, to which text and integer dates are converted."""

_UNIT_NAMES = {
    1e-9: "nanoseconds?|ns",
    1e-6: "microseconds?|microsecs?|us",
    1e-3: "milliseconds?|millisecs?|msecs?|ms",
    1: "seconds?|secs?|s",
    60: "minutes?|mins?",
    3600: "hours?|hrs?|h",
    86400: "days?|d",
    604800: "weeks?",
    (MONTH_SECONDS := 2629746): "months?|mons?",
    (YEAR_SECONDS := 31556952): "(common_)?years?|yrs?|a",
}
_DATED_UNITS = re.compile(r"\ssince\s+[-+]?\d|^day as %Y%m%d", re.IGNORECASE)
_DATE = re.compile(
    r"(\d{4})[-/]?(0[1-9]|1[0-2])[-/]?(0[1-9]|[12]\d|3[01])?"
    r"(?:[T_ ]?([01]\d|2[0-3]):?([0-5]\d)?:?([0-5]\d(?:\.\d+)?)?)? ?(?:Z|UTC|\+00:?00)?"
)
# Integers without units are dates only if they start with a year in this range.
_MIN_YEAR, _MAX_YEAR = 1500, 2500
# Decimal years without units have monthly or longer steps; February is 0.077 years.
_MIN_YEAR_STEP = 0.07


class StoredTimes(NamedTuple):
    """The time axis of one file, before its calendar is applied."""

    path: Path
    values: np.ndarray | None = None
    """Dates in `units`, or None if the file has none."""
    units: str = ABSOLUTE_UNITS
    calendar: str | None = None
    bounds: np.ndarray | None = None
    steps: np.ndarray | None = None
    """The stored numbers, if they have no CF units. They apply unless every file is dated."""
    is_coverage_start: bool = False


def has_dated_units(variable: xr.Variable) -> bool:
    """Return whether the CF units of `variable` have a reference date."""
    return _DATED_UNITS.search(str(variable.attrs.get("units"))) is not None


@functools.lru_cache
def get_unit_seconds(units: str) -> float | None:
    """Return the mean length of the time unit that `units` starts with, or None."""
    word = "".join(units.lower().split()[:1])
    return next((size for size, names in _UNIT_NAMES.items() if re.fullmatch(names, word)), None)


def find_time_variables(dataset: xr.Dataset, dim: Hashable | None) -> list[Hashable]:
    """Return the names of the dated variables along `dim` (scalars for None), best first."""

    def rank_variable(name: Hashable) -> tuple[bool, ...]:
        standard_name = dataset.variables[name].attrs.get("standard_name")
        is_reference = standard_name == "forecast_reference_time" or "ref" in str(name).lower()
        # WRF's `Times` is exact, whereas its `XTIME` is float32.
        preferred = [name != other for other in ("Times", "valid_time", dim, "time")]
        return is_reference, *preferred, name not in dataset.coords

    size = dataset.sizes.get(dim, 1)
    names = [
        name
        for name, variable in dataset.variables.items()
        if variable.size == size and (dim is None or dim in variable.dims)
        if (variable.dtype.kind in "iuf" and has_dated_units(variable))
        or (TIME_NAME.fullmatch(str(name)) and _parse_dates(variable) is not None)
    ]
    return sorted(names, key=rank_variable)


def read_stored_times(dataset: xr.Dataset, dim: Hashable | None, path: Path) -> StoredTimes:
    """Return the timestamps along `dim`, which is None for a single frame."""
    name = next(iter(find_time_variables(dataset, dim)), dim)
    times = StoredTimes(path)
    if name in dataset.variables:
        variable = decode_coordinate(dataset.variables[name])
        values, attrs = variable.values.ravel(), variable.attrs
        is_numeric = values.dtype.kind in "iuf"
        if not values.size or (is_numeric and not np.isfinite(values).all()):
            raise InputError(f"the time axis {name} of {path} is empty or has missing timestamps")
        times = StoredTimes(path, calendar=attrs.get("calendar"))
        if is_numeric and has_dated_units(variable):
            bounds = dataset.variables.get(attrs.get("bounds"))
            if bounds is not None and bounds.shape[-1:] == (2,) and bounds.size == 2 * values.size:
                times = times._replace(bounds=decode_coordinate(bounds).values.reshape(-1, 2))
            return times._replace(values=values, units=attrs["units"].strip())
        times = times._replace(values=_parse_dates(variable), steps=values if is_numeric else None)
        if times.values is None and is_numeric:
            times = _infer_reference_date(times, str(name), variable, dataset)
    return _read_coverage(times, dataset, dim) if times.values is None else times


def _read_coverage(times: StoredTimes, dataset: xr.Dataset, dim: Hashable | None) -> StoredTimes:
    """Date the frames by the global ``time_coverage_*`` attributes."""
    text, count = str(dataset.attrs.get("time_coverage_start")), dataset.sizes.get(dim, 1)
    if count == 1:
        return times._replace(values=_parse_dates(xr.Variable((), text)), is_coverage_start=True)
    resolution = str(dataset.attrs.get("time_coverage_resolution"))
    origin, step = _parse_origin(text), re.fullmatch(r"P(?:(\d+)([YMD])|T(\d+)H)", resolution)
    if not (origin and step):
        return times
    unit = {"Y": "years", "M": "months", "D": "days", None: "hours"}[step[2]]
    values = np.arange(count) * int(step[1] or step[3])
    return times._replace(values=values, units=f"{unit} since {origin}")


def _parse_dates(variable: xr.Variable) -> np.ndarray | None:
    """Convert ISO text or integers such as YYYYMMDD to `ABSOLUTE_UNITS`; None if any is invalid."""
    is_numeric = variable.dtype.kind in "iuf"
    if is_numeric and get_unit_seconds(str(variable.attrs.get("units"))):
        return None
    dates = []
    for value in variable.values.ravel().tolist():
        text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
        match = _DATE.fullmatch(text.strip().removesuffix(".0"))
        if not match or (is_numeric and not _MIN_YEAR <= int(match[1]) <= _MAX_YEAR):
            return None
        year, month, day, hour, minute, second = (float(part or 0) for part in match.groups())
        fraction = (hour * 3600 + minute * 60 + second) / 86400
        dates.append(year * 10000 + month * 100 + (day or 1) + fraction)
    return np.array(dates)


def _infer_reference_date(
    times: StoredTimes, name: str, variable: xr.Variable, dataset: xr.Dataset
) -> StoredTimes:
    """Date an axis of years, or of durations such as "days" whose units lack a reference date."""
    values, units = variable.values.ravel(), str(variable.attrs.get("units", "")).strip()
    seconds = get_unit_seconds(units)
    is_unitless = units.lower() in ("", "1", "none") and not re.search("step|frame", name.lower())
    if (is_unitless or (seconds == YEAR_SECONDS and " " not in units)) and (
        values.min() >= (1 if name.lower() == "year" else _MIN_YEAR)
        and values.max() <= _MAX_YEAR
        and np.abs(np.diff(values)).min(initial=1) > _MIN_YEAR_STEP
    ):
        return times._replace(values=values, units="years since 0000-01-01")
    if seconds is None or seconds == YEAR_SECONDS:
        return times
    for scalar in (dataset.variables[key] for key in find_time_variables(dataset, None)):
        if reference_seconds := get_unit_seconds(str(scalar.attrs.get("units"))):  # a forecast
            values = scalar.values.item() + values * float(seconds) / reference_seconds
            return StoredTimes(
                times.path, values, scalar.attrs["units"], scalar.attrs.get("calendar")
            )
    origin = _parse_origin(str(variable.attrs.get("time_origin")))
    # Without an origin only the phase of the daily and annual cycles is unknown, so year 0 serves
    # for removing them. Records in seconds or minutes keep their step numbers.
    if origin is None and seconds < 3600:
        return times
    return times._replace(values=values, units=f"{units.split()[0]} since {origin or '0000-01-01'}")


def _parse_origin(text: str) -> str | None:
    """Convert an ISO date, or Ferret's "01-JAN-1970 00:00:00", to a CF reference date."""
    if match := _DATE.fullmatch(text):
        return f"{match[1]}-{match[2]}-{match[3] or 1} {match[4] or 0}:{match[5] or 0}"
    if match := re.match(r"(\d\d?)-([A-Za-z]{3})-(\d{4})[ :]?([\d:]*)", text):
        return f"{match[3]}-{datetime.strptime(match[2], '%b').month}-{match[1]} {match[4]}".strip()
    return None
