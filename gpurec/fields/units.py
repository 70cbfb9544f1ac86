"""Conversion of blurs from and to kilometres, and of bandwidths from and to durations."""

import re
from typing import Any

from ..core.labels import Labels
from ..errors import InputError
from .geometry import detect_geometry
from .kernel import check_width
from .timeaxis import TimeAxis


def convert_blur_to_pixels(blur: Any, labels: Labels) -> float:
    """Convert a number of pixels, or a distance such as ``"300 km"``, to pixels."""
    forms = "pixels such as 2, or a distance such as '300km'"
    number, unit = _parse_quantity(blur, "blur", "km", forms)
    if not unit:
        return number
    if not (pixel_km := detect_geometry(labels).convert_blur_to_km(1)):
        raise InputError(f"blur {blur!r} needs coordinates in degrees or metres; give it in pixels")
    return number / pixel_km


def convert_bandwidth_to_steps(bandwidth: Any, axis: TimeAxis) -> float:
    """Convert a number of steps, or a duration such as ``"6 months"``, to steps."""
    forms = "'auto', steps such as 10, or a duration such as '90days', '6months' or '2years'"
    number, unit = _parse_quantity(bandwidth, "bandwidth", "hour|day|week|month|year", forms)
    if not unit:
        return number
    if axis.step_days is None:
        raise InputError(f"bandwidth {bandwidth!r} needs a dated record; give it in steps")
    if unit == "year" and axis.season_steps:
        return number * axis.season_steps
    return round(number * _get_unit_days(axis)[unit] / axis.step_days, 9)


def format_duration(steps: float, axis: TimeAxis) -> str:
    """Format `steps` as a duration such as ``"7 months"``, or as "" for an undated `axis`."""
    if axis.step_days is None:
        return ""
    days = _get_unit_days(axis)
    unit = next((u for u in ("year", "month", "day") if axis.step_days > 0.9 * days[u]), "hour")
    count = steps * axis.step_days / days[unit]
    if axis.season_steps and steps >= axis.season_steps:
        unit, count = "year", steps / axis.season_steps
    number = f"{count:.4g}"
    return f"{number} {unit}{'s' * (number != '1')}"


def _get_unit_days(axis: TimeAxis) -> dict[str, float]:
    year = axis.year_days
    return {"hour": 1 / 24, "day": 1, "week": 7, "month": year / 12, "year": year}


def _parse_quantity(text: Any, name: str, units: str, forms: str) -> tuple[float, str | None]:
    if not isinstance(text, str):
        return check_width(text, name), None
    match = re.fullmatch(rf"\s*(\d+\.?\d*|\.\d+)\s*(?:({units})s?)?\s*", text.lower())
    if not match:
        raise InputError(f"`{name}=` must be {forms}, not {text!r}")
    return float(match[1]), match[2]
