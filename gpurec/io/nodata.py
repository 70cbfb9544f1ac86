"""The rule for undeclared no-data codes, such as -99.99, that all readers share."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np

from ..core.channels import replace_with_nan
from ..errors import InputError, warn_user

type Missing = Literal["auto"] | Iterable[float]

_CODE_PATTERN = re.compile(r"-(1|99+(\.9+)?|9\.99+|3276[78])|99\.9+|999+(\.9+)?")
_MIN_FILL_MAGNITUDE = 1e20
# A measured minimum is practically never exactly one of these values.
_COMMON_CODES = (-99.9, -99.99, -999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0)


def mask_nodata(values: np.ndarray, missing: Missing, source: str) -> np.ndarray:
    """Return `values` with NaN for the codes in `missing`, or `values` itself if none occurs.

    If `missing` is ``"auto"``, the codes are detected and a warning names them and `source`.
    """
    codes = parse_missing(missing)
    if codes is None and (codes := find_nodata_codes(values)):
        count = np.count_nonzero(np.isin(values, codes))
        warn_about_codes(codes, source, f" ({count} of {values.size} values)")
    for code in codes or []:
        if (is_code := values == code).any():  # compared at the precision of `values`
            values = replace_with_nan(values, is_code)
    return values


def parse_missing(missing: Missing) -> list[float] | None:
    """Return the codes in `missing`, or None for ``"auto"``."""
    if isinstance(missing, str) and missing == "auto":
        return None
    try:
        return np.array(list(missing) if np.iterable(missing) else [missing], float).tolist()
    except (TypeError, ValueError):
        message = f"`missing=` must be 'auto' or a list of numbers, not {missing!r}"
        raise InputError(message) from None


def warn_about_codes(codes: Iterable[float], source: str, extent: str = "") -> None:
    """Report that the detected `codes` of `source` were replaced by NaN."""
    text = ", ".join(f"{code:g}" for code in codes)
    warn_user(f"{source}: {text} is read as missing{extent}; `missing=[]` keeps it as data")


def find_nodata_codes(values: np.ndarray) -> list[float]:
    """Return the no-data codes in `values`.

    A code is an extreme value that is a run of nines, -1, -32767, -32768 or at least 1e20 in
    magnitude, and that is separated from the other values. The `_COMMON_CODES` are also detected
    inside the range of the data, if they are five times as frequent as the adjacent values.

    Examples
    --------
    >>> find_nodata_codes(np.array([0.3, -99.99, 1.2, -0.7]))
    [-99.99]
    >>> find_nodata_codes(np.array([99.7, 99.99, 99.2]))
    []
    """
    if not find_code_candidates(values):
        return []
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    neighbour_counts = np.maximum(np.r_[1, counts[:-1]], np.r_[counts[1:], 1])
    peaks = distinct[(counts >= 5 * neighbour_counts) & (distinct <= max(_COMMON_CODES) + 0.01)]
    codes = [value for value in peaks.tolist() if _round_code(value) in _COMMON_CODES]
    start, stop = 0, len(distinct)
    while stop - start > 1:
        low, high = float(distinct[start]), float(distinct[stop - 1])
        others = distinct[start + _is_code_like(low) : stop - _is_code_like(high)]
        is_low_code = _is_separated(low, counts[start], others)
        is_high_code = _is_separated(high, counts[stop - 1], others)
        if not (is_low_code or is_high_code):
            break
        codes += [low] * is_low_code + [high] * is_high_code
        start, stop = start + is_low_code, stop - is_high_code
    return sorted(set(codes))


def find_code_candidates(values: np.ndarray) -> list[float]:
    """Return the values that may be codes. On most data this costs one minimum and one maximum."""
    if not values.size or values.dtype in (np.bool_, np.uint8):
        return []
    low = 0.0 if values.dtype.kind == "u" else float(np.fmin.reduce(values, None))
    high = float(np.fmax.reduce(values, None))
    candidates = [value for value in (low, high) if _is_code_like(value)]
    return candidates + [code for code in _COMMON_CODES if low < code and (values == code).any()]


def _round_code(value: float) -> float:
    """Round to the precision of float32, in which -99.99 is inexact."""
    return float(f"{value:.7g}")


def _is_code_like(value: float) -> bool:
    return abs(value) >= _MIN_FILL_MAGNITUDE or bool(_CODE_PATTERN.fullmatch(f"{value:.7g}"))


def _is_separated(value: float, count: int, others: np.ndarray) -> bool:
    """Return whether `value`, which occurs `count` times, is a code given the sorted `others`."""
    if not (others.size and _is_code_like(value)):
        return False
    low, high = float(others[0]), float(others[-1])
    if value == -1:
        return bool(low >= 0 and count > 1 and len(others) > 20)
    if abs(value) >= _MIN_FILL_MAGNITUDE:
        return abs(value) > 1e6 * max(abs(low), abs(high))
    if value < 0:
        is_common = _round_code(value) in _COMMON_CODES
        return value < low and (is_common or low >= 0 or low - value > (high - low) / 2)
    # 999 and 9999 are also the readings of a saturated counter, so they need a wider margin.
    margin = 10 if value.is_integer() else 1
    return value - high > margin * (high - low) and value > 1.5 * high
