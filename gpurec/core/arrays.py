"""Inspection and traversal of host and device arrays."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

type Array = Any
"""A NumPy or a CuPy array."""

_DLPACK_CUDA = (2, 13)


def is_labelled(data: object) -> bool:
    """Return whether `data` is an xarray DataArray, without importing xarray."""
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(data, xarray.DataArray)


def is_device(data: Any) -> bool:
    """Return whether `data` is on a CUDA device."""
    if isinstance(data, np.ndarray):
        return False
    if is_labelled(data):
        data = data.variable._data  # `.data` would load a lazy array
    get_device = getattr(data, "__dlpack_device__", None)
    return get_device is not None and get_device()[0] in _DLPACK_CUDA


def get_namespace(array: Array) -> Any:
    """Return NumPy or CuPy, whichever `array` belongs to."""
    return sys.modules["cupy"] if is_device(array) else np


def to_host(array: Array) -> np.ndarray:
    """Return `array` as a NumPy array, downloading it if necessary."""
    return array.get() if is_device(array) else np.asarray(array)


def map_arrays(convert: Any, value: Any) -> Any:
    """Apply `convert` to every array in `value`, also inside tuples, lists and dicts."""
    if isinstance(value, np.ndarray) or is_device(value):
        return convert(value)
    if isinstance(value, dict):
        return {key: map_arrays(convert, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [map_arrays(convert, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return value


def iter_arrays(value: Any) -> Iterator[Any]:
    """Yield every object with an `nbytes` in `value`, also inside tuples, lists and dicts."""
    if hasattr(value, "nbytes"):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_arrays(item)
