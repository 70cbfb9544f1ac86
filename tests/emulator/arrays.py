"""A device array that NumPy computes, but that allows only what the installed CuPy's does."""

import functools
import inspect
import re
import types
from typing import NamedTuple

import cupy
import numpy as np

from gpurec.core.arrays import iter_arrays

from . import counting, device, restrictions
from .device import get_allocation

_DLPACK_CUDA = 2


class Flags(NamedTuple):
    """CuPy's arrays have no other flags; above all, they cannot be made read-only."""

    c_contiguous: bool
    f_contiguous: bool
    owndata: bool


def unwrap_arrays(value, *, host_allowed=False):
    """Return `value` with its device arrays replaced by NumPy arrays."""
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError("a NumPy array was mixed with device arrays; upload it first")
    if type(value) in (tuple, list):
        return type(value)(unwrap_arrays(item, host_allowed=host_allowed) for item in value)
    return value


def wrap_arrays(value):
    """Return `value` as CuPy would: even a scalar result stays on the device."""
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(wrap_arrays, value))
    return value


@functools.cache
def _get_signature(function):
    """A compiled function states its signature only in its docstring, with C types."""
    try:
        return inspect.signature(function)
    except ValueError:
        parameters = re.match(r"[\w.]+\((.*)\)", function.__doc__)[1]
        untyped = re.sub(r"\b\w+ (?=\w)", "", parameters)
        return inspect.signature(eval(f"lambda {untyped}: None"))


def _check_call(name, real, args, options):
    if isinstance(real, cupy.ufunc):
        if set(options) - restrictions.UFUNC_KEYWORDS:
            raise TypeError(f"cupy.{name} does not take all of {sorted(options)}")
        if any(isinstance(arg, list | tuple) for arg in args):
            raise TypeError(f"cupy.{name} takes no list as an operand")
        return
    arguments = _get_signature(real).bind(*args, **options).arguments
    first = next(iter(arguments.values()), None)
    if name in restrictions.FROM_SHAPE:
        sizes = first if isinstance(first, tuple | list) else [first]
        if any(isinstance(size, ndarray) for size in sizes):
            raise TypeError(f"cupy.{name} takes its shape from the host; use int()")
    elif name in restrictions.JOINS and not all(isinstance(part, ndarray) for part in first):
        raise TypeError(f"cupy.{name} joins only device arrays")
    elif isinstance(first, list) and name not in restrictions.UPLOADS | restrictions.JOINS:
        raise TypeError(f"cupy.{name} takes a device array, not a list")
    if name in restrictions.RULES and restrictions.RULES[name](arguments):
        raise NotImplementedError(f"cupy.{name} does not support these arguments")


def _record_operation(name, operands, result=None):
    """Count the launch of `name`, unless `result` is a view, and check the operands' device."""
    arrays = [value for value in iter_arrays(operands) if isinstance(value, ndarray)]
    outputs = [value for value in iter_arrays(result) if isinstance(value, np.ndarray)]
    may_be_view = outputs and arrays and name in restrictions.VIEWS
    if may_be_view and get_allocation(outputs[0]) is get_allocation(arrays[0]._host):
        return
    if name not in restrictions.UPLOADS | {"copy"}:
        check_current_device(arrays)
    counting.record_launch(name)


def _record_indexing(index, operands):
    """Count indexing by arrays, and the upload of those that are on the host."""
    indices = [np.asarray(part) if isinstance(part, list) else part for part in index]
    indices = [part for part in indices if isinstance(part, ndarray | np.ndarray)]
    counting.record_upload(sum(part.nbytes for part in indices if isinstance(part, np.ndarray)))
    if indices:
        is_mask = any(part.dtype == bool for part in indices)
        _record_operation("boolean index" if is_mask else "index", (operands, indices))
    return bool(indices)


def check_current_device(arrays):
    """Raise as CuPy does if one of `arrays` is not on the current device."""
    for array in arrays:
        if array.size and array.device.id != (current := device.Device().id):
            raise ValueError(
                f"The device where the array resides ({array.device.id}) is different from the "
                f"current device ({current})"
            )


def wrap_function(name, real, compute):
    """Return NumPy's function `compute` with the restrictions of CuPy's function `real`."""
    upload = name in restrictions.UPLOADS

    def call_checked(*args, **options):
        _check_call(name, real, args, options)
        operands = args, options
        options = {key: unwrap_arrays(value, host_allowed=upload) for key, value in options.items()}
        with np.errstate(all="ignore"):  # a GPU raises no floating-point warnings
            result = compute(*unwrap_arrays(args, host_allowed=upload), **options)
        if upload and not isinstance(args[0], ndarray):
            result = np.array(result, dtype=result.dtype.newbyteorder("="))
            counting.record_upload(result.nbytes)
        else:
            if upload and args[0].device.id != device.Device().id:
                result = result.copy()
            if isinstance(result, np.ndarray | np.generic | tuple | list) or name == "item":
                _record_operation(name, operands, result)
            elif result is None:  # in place
                _record_operation(name, operands)
        if name in ("empty", "empty_like"):  # the pool returns uninitialised memory
            # A skipped kernel's output stays zero, so that sizes read from it are valid.
            result.ravel(order="K").view(np.uint8)[:] = (
                0 if counting.should_skip_kernels() else 0xFF
            )
        if args and isinstance(args[0], ndarray) and result is args[0]._host:
            return args[0]
        return wrap_arrays(result)

    return call_checked


class ndarray:
    __slots__ = ("__weakref__", "_device_id", "_host")
    __hash__ = None
    __array_priority__ = 100

    def __init__(self, host):
        if host.dtype.kind not in "biufc" or host.dtype == np.longdouble:
            raise ValueError(f"Unsupported dtype {host.dtype}")
        self._device_id = device.memory.track_allocation(host)
        self._host = host

    @property
    def flags(self):
        return Flags(*(getattr(self._host.flags, name) for name in Flags._fields))

    @property
    def device(self):
        return device.Device(self._device_id)

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._host.ctypes.data)

    def get(self, stream=None, order="C", out=None, blocking=True):
        counting.record_download(self.nbytes)
        if out is None:
            return np.array(self._host, order=order)
        if (out.shape, out.dtype) != (self.shape, self.dtype):
            raise TypeError("get() needs an output of the same shape and dtype")
        out[...] = self._host
        return out

    def set(self, arr, stream=None):
        if (arr.shape, arr.dtype) != (self.shape, self.dtype) or not self.flags.c_contiguous:
            raise TypeError("set() needs a contiguous array, and data of its shape and dtype")
        counting.record_upload(self.nbytes)
        self._host[...] = arr

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        real, value = getattr(cupy.ndarray, name), getattr(self._host, name)
        if callable(value):
            return functools.partial(wrap_function(name, real, getattr(np.ndarray, name)), self)
        return wrap_arrays(value)

    # An index may come from the host: CuPy uploads it.
    def __getitem__(self, index):
        if not isinstance(index, tuple):
            index = (index,)
        # With an ellipsis NumPy gives a view even of one element, as CuPy always does.
        view = () if any(part is Ellipsis for part in index) else (...,)
        _record_indexing(index, self)
        return wrap_arrays(self._host[unwrap_arrays(index + view, host_allowed=True)])

    def __setitem__(self, index, value):
        if isinstance(value, list | tuple):
            raise TypeError("a list cannot be assigned to a device array; upload it first")
        if not _record_indexing(index if isinstance(index, tuple) else (index,), (self, value)):
            _record_operation("assign", (self, value))
        self._host[unwrap_arrays(index, host_allowed=True)] = unwrap_arrays(value)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed; use .get()")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        from .namespace import strict_cupy

        function = getattr(strict_cupy, ufunc.__name__)
        # NumPy turns a scalar on the left of a comparison into an array without axes.
        inputs = [x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
        return getattr(function, method)(*inputs, **options)

    def __array_function__(self, function, kinds, args, options):
        from .namespace import strict_cupy

        path = [*function.__module__.split(".")[1:], function.__name__]
        return functools.reduce(getattr, path, strict_cupy)(*args, **options)

    def __dlpack_device__(self):
        return _DLPACK_CUDA, self.device.id

    def __dlpack__(self, **options):
        return self._host.__dlpack__()

    def __reduce__(self):
        return ndarray, (self.get(),)


def _make_operator(name):
    """Return an operator method that applies NumPy's operator `name` to the wrapped arrays."""

    def apply_operator(self, *operands):
        if any(isinstance(operand, list | tuple) for operand in operands):
            raise TypeError("a list cannot be an operand of a device array")
        if any(hasattr(type(operand), "variable") for operand in operands):
            return NotImplemented  # a DataArray around a device array does the work itself
        with np.errstate(all="ignore"):
            result = getattr(self._host, name)(*unwrap_arrays(operands))
        if name in _SCALAR_CONVERSIONS:
            counting.record_download(self.nbytes)
        elif name not in ("__len__", "__repr__", "__str__") and result is not NotImplemented:
            _record_operation(name.strip("_"), (self, operands))
        return self if result is self._host else wrap_arrays(result)

    return apply_operator


_SCALAR_CONVERSIONS = {"__bool__", "__int__", "__float__", "__complex__", "__format__"}
_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift divmod"
_OTHERS = "lt le eq ne ge gt neg pos abs invert bool int float complex len repr str format"
for _name in [side + word for word in _BINARY.split() for side in ("", "r", "i")] + _OTHERS.split():
    if hasattr(cupy.ndarray, f"__{_name}__"):
        setattr(ndarray, f"__{_name}__", _make_operator(f"__{_name}__"))
