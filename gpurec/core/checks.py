"""Validation of scalar arguments."""

from numbers import Integral
from typing import Any

from ..errors import InputError


def check_integer(value: Any, name: str, minimum: int, maximum: int | None = None) -> int:
    """Return `value` as an int, or raise an InputError that names the option `name`."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_integer or value < minimum or (maximum is not None and value > maximum):
        bounds = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
        raise InputError(f"`{name}=` must be an integer {bounds}, not {value!r}")
    return int(value)
