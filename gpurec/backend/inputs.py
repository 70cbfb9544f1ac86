"""Conversion of the arrays that users pass to NumPy or CuPy arrays."""

from typing import Any

import numpy as np

from ..core.arrays import Array, is_device, is_labelled
from ..errors import InputError
from .cuda import runtime


def as_array(data: Any, name: str) -> Array:
    """Return `data` as a NumPy or CuPy array of real numbers, on the device that holds it.

    Masked entries become NaN and booleans uint8. The result may share memory with `data` and need
    not be contiguous: never write to it.
    """
    if is_labelled(data):
        data = data.data
    if not is_device(data):
        return _convert_dtype(_convert_host_data(data, name), name)
    with runtime.import_cupy().cuda.Device(data.__dlpack_device__()[1]):
        return _convert_dtype(runtime.to_cupy(data), name)


def _convert_dtype(array: Array, name: str) -> Array:
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):
        return array.astype(np.float32 if array.dtype.itemsize < 4 else np.float64)
    return array


def _convert_host_data(data: Any, name: str) -> np.ndarray:
    try:
        if isinstance(data, list | tuple) and data and np.ma.isMaskedArray(data[0]):
            data = np.ma.stack(data)
        array = np.asanyarray(data)
        if array.dtype == object:
            if hasattr(data, "to_numpy"):  # pandas' nullable columns
                array = data.to_numpy(na_value=np.nan)
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a regular array of numbers: {error}") from error
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        array = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    return np.asarray(array, dtype=array.dtype.newbyteorder("="))
