"""Placement of a record's timestamps on evenly spaced steps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.timesteps import (
    GREGORIAN_YEAR_DAYS,
    extract_months_and_days,
    fill_timestamps,
    format_timestamps,
    locate_steps,
)
from ..errors import InputError

_DROP_STAMPS = "drop the time coordinate to take the frames as the steps"
# A seasonal record covers at least one month a year; 13 allows for the shortest month.
_MAX_STEPS_PER_FRAME = 2 * 13
_MIN_OFF_SEASON_DAYS = 27


@dataclass(frozen=True)
class TimeAxis:
    """Evenly spaced steps, some of which may have no frame.

    A seasonal record, such as December to February, has no steps in the rest of the year.
    """

    stamps: np.ndarray
    """(T,) a date or a number for every step."""
    frame_indices: np.ndarray
    """(T,) the index of each step's frame in the input, or -1 if it has none."""
    offsets: np.ndarray
    """(T,) elapsed time in steps. It is ``arange(T)`` unless the record is seasonal."""
    step_days: float | None = None
    """The mean length of a step, if the record is dated."""
    year_days: float = GREGORIAN_YEAR_DAYS
    season_steps: float | None = None
    """The mean number of steps in one season, if the record is seasonal."""
    bounds: np.ndarray | None = None
    """(T, 2) start and end of each step's averaging period, in days since 1970."""

    @property
    def is_seasonal(self) -> bool:
        return self.season_steps is not None

    @property
    def year_steps(self) -> float | None:
        """The length of a year in steps."""
        return None if self.step_days is None else round(self.year_days / float(self.step_days), 9)

    @property
    def steps_per_year(self) -> float | None:
        """The number of the record's steps that lie in one year."""
        return self.season_steps or self.year_steps

    def select_steps(self, selection: Any) -> "TimeAxis":
        """Return the axis of the steps that `selection`, a slice or a mask, indexes."""
        offsets = self.offsets[selection]
        return replace(
            self,
            stamps=self.stamps[selection],
            frame_indices=self.frame_indices[selection],
            offsets=offsets - offsets[0],
        )

    def attach_bounds(self, starts: np.ndarray, ends: np.ndarray) -> "TimeAxis":
        """Return the axis with the averaging period of each input frame."""
        bounds = np.c_[convert_to_days(starts), convert_to_days(ends)][self.frame_indices]
        absent, days = self.frame_indices < 0, convert_to_days(self.stamps)[:, None]
        bounds[absent] = days[absent] + np.median((bounds - days)[~absent], axis=0)
        return replace(self, bounds=bounds)

    def drop_off_season(self, has_data: np.ndarray) -> "TimeAxis":
        """Return the axis without the part of the year in which no step `has_data`."""
        if self.step_days is None or self.year_steps is None or self.year_steps < 2:
            return self
        if has_data.all() or len(self.stamps) <= self.year_steps:
            return self
        months, days = extract_months_and_days(self.stamps)
        if self.step_days > _MIN_OFF_SEASON_DAYS:
            in_season = np.isin(months % 12, months[has_data] % 12)
        else:
            dates = months % 12 * 31 + days
            observed = np.unique(dates[has_data])
            gaps = np.diff(observed, append=observed[0] + 372)
            if gaps.max() < _MIN_OFF_SEASON_DAYS + 2 * self.step_days:
                return self
            in_season = (dates - observed[gaps.argmax()] - 1) % 372 >= gaps.max() - 1
        # A single short gap is an outage.
        gap_count = np.count_nonzero(in_season[:-1] & ~in_season[1:])
        if in_season.all() or (gap_count < 2 and (~in_season).sum() < self.year_steps / 4):
            return self
        year_count = int(len(in_season) / self.year_steps)
        season_steps = float(in_season[: round(year_count * self.year_steps)].sum() / year_count)
        return replace(self.select_steps(in_season), season_steps=season_steps)


def are_years(stamps: np.ndarray) -> bool:
    """Return whether `stamps` are numbers that may be whole or decimal years."""
    return stamps.dtype.kind in "iuf" and bool(((stamps > 1000) & (stamps < 3000)).all())


def convert_to_days(stamps: np.ndarray) -> np.ndarray:
    """Return days since 1970. Dates of other calendars count as the same Gregorian dates."""
    if stamps.dtype.kind == "O":
        months, days = extract_months_and_days(stamps)
        seconds = np.array([3600 * s.hour + 60 * s.minute + s.second for s in stamps], "m8[s]")
        stamps = (months - 1970 * 12).astype("M8[M]") + (days - 1).astype("m8[D]") + seconds
    return stamps.astype("M8[s]").astype(float) / 86400


def build_time_axis(stamps: np.ndarray) -> TimeAxis:
    """Assign sorted `stamps` to even steps, of which at least half must have a frame."""
    calendar = getattr(stamps[0], "calendar", None)
    remedy = f"set `calendar=` if the calendar is not {calendar!r}" if calendar else _DROP_STAMPS
    positions, step_days, year_days = locate_steps(stamps, "the record", remedy)
    frame_count, step_count = len(stamps), positions[-1] + 1
    if step_count <= _MAX_STEPS_PER_FRAME * frame_count:
        frame_indices = np.full(step_count, -1)
        frame_indices[positions] = np.arange(frame_count)
        filled = fill_timestamps(stamps, positions)
        axis = TimeAxis(filled, frame_indices, np.arange(step_count), step_days, year_days)
        axis = axis.drop_off_season(frame_indices >= 0)
        if len(axis.stamps) <= 2 * frame_count:
            return axis
    first, last = format_timestamps(stamps[np.diff(positions).argmax() :][:2])
    raise InputError(
        f"only {frame_count} of {step_count} time steps have a frame; the longest gap is from "
        f"{first} to {last}. Select a period with fewer gaps (`start=`, `end=`), or resample"
    )
