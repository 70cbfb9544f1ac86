"""The rule that maps timestamps to even steps."""

import numpy as np
import pandas as pd
import pytest

from gpurec import InputError
from gpurec.core.timesteps import fill_timestamps, find_step_offset, locate_steps

POSITIONS = np.delete(np.arange(400), [5, 50, *range(100, 160)])
EVEN_AXES = {
    "integers": 1850 + 5 * np.arange(400),
    "nanoseconds": 1_700_000_000 * 10**9 + 7 * np.arange(400),
    "decimal years": 1958 + np.arange(400) / 12,
    "hours": pd.date_range("2020", periods=400, freq="h").to_numpy(),
    "months": pd.date_range("1990", periods=400, freq="MS").to_numpy(),
    "durations": pd.timedelta_range(0, periods=400, freq="4ms").to_numpy(),
}


@pytest.mark.parametrize("kind", EVEN_AXES)
def test_holes_are_located_and_filled(kind):
    timestamps = EVEN_AXES[kind][POSITIONS]
    positions = locate_steps(timestamps, "x", "").positions
    np.testing.assert_array_equal(positions, POSITIONS)
    filled = fill_timestamps(timestamps, positions)
    if filled.dtype.kind == "f":
        np.testing.assert_allclose(filled, EVEN_AXES[kind], rtol=1e-14)
    else:
        np.testing.assert_array_equal(filled, EVEN_AXES[kind])


@pytest.mark.parametrize("frequency", [30, 60, 120, 256, 360])
def test_timestamps_rounded_to_milliseconds_are_even(frequency):
    timestamps = np.round(POSITIONS / frequency, 3)
    np.testing.assert_array_equal(locate_steps(timestamps, "x", "").positions, POSITIONS)


@pytest.mark.parametrize("seed", range(5))
def test_heartbeat_times_are_uneven(seed):
    beats = np.random.default_rng(seed).normal(0.8, 0.04, 300).cumsum()
    with pytest.raises(InputError, match=r"uneven in x.*or use the rows"):
        locate_steps(beats, "x", "use the rows")


@pytest.mark.parametrize(
    ("timestamps", "message"), [([0, 1, 1, 2], "repeated: 1"), ([0, 1, np.nan], "1 time stamps")]
)
def test_repeated_or_missing_timestamps_raise(timestamps, message):
    with pytest.raises(InputError, match=message):
        locate_steps(np.array(timestamps), "x", "")


@pytest.mark.parametrize("kind", EVEN_AXES)
def test_step_offset_is_signed_and_none_for_disjoint_periods(kind):
    axis = EVEN_AXES[kind]
    assert find_step_offset(axis[:200], axis[37:], "x and y") == 37
    assert find_step_offset(axis[37:], axis[:200], "x and y") == -37
    assert find_step_offset(axis[:100], axis[100:], "x and y") is None
    with pytest.raises(InputError, match="different time steps"):
        find_step_offset(axis, axis[::2], "x and y")


@pytest.mark.parametrize("start", [0, 1, 2, 13])
def test_step_offset_pairs_month_starts_with_month_centres_and_ends(start):
    months = EVEN_AXES["months"]
    for shifted in (months + np.timedelta64(15, "D"), months[1:] - np.timedelta64(1, "D")):
        assert find_step_offset(months, shifted[start:], "x and y") == start
        assert find_step_offset(shifted, months[start:], "x and y") == start
