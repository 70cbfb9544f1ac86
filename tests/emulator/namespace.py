"""The mock of the cupy module. A name exists here only if the installed CuPy has it."""

import types

import cupy
import numpy as np

from . import device, restrictions
from .arrays import ndarray, unwrap_arrays, wrap_arrays, wrap_function
from .kernel import RawModule

# Random numbers differ between the two libraries, so gpurec draws them on the host.
_MIRRORED_MODULES = {"fft", "linalg", "lib", "stride_tricks"}
_METHOD_SIGNATURES = {
    "reduce": lambda array, axis=0, dtype=None, out=None, keepdims=False: None,
    "accumulate": lambda array, axis=0, dtype=None, out=None: None,
    "reduceat": lambda array, indices, axis=0, dtype=None, out=None: None,
    "at": lambda a, indices, b=None: None,
    "outer": lambda A, B: None,
}


class _Ufunc:
    def __init__(self, name, real, compute):
        self._name, self._compute = name, compute
        self._call = wrap_function(name, real, compute)

    def __call__(self, *args, **options):
        return self._call(*args, **options)

    def __getattr__(self, method):
        if method not in _METHOD_SIGNATURES:
            raise AttributeError(method)
        if self._name not in restrictions.UFUNC_METHODS.get(method, {self._name}):
            raise NotImplementedError(f"cupy.{self._name}.{method} is not supported")
        return wrap_function(method, _METHOD_SIGNATURES[method], getattr(self._compute, method))


class _Mirror(types.ModuleType):
    def __init__(self, real, host, **own):
        super().__init__(real.__name__)
        vars(self).update(own, _real=real, _host=host, __spec__=real.__spec__)

    def __getattr__(self, name):
        if name.startswith("_"):
            return getattr(self._real, name)  # CuPy's own modules look for these
        real, host = getattr(self._real, name), getattr(self._host, name)
        if isinstance(real, types.ModuleType):
            if name not in _MIRRORED_MODULES:
                raise AttributeError(f"the emulator does not model cupy.{name}")
            value = _Mirror(real, host)
        elif isinstance(real, cupy.ufunc):
            value = _Ufunc(name, real, host)
        else:
            value = real if real is host or not callable(real) else wrap_function(name, real, host)
        setattr(self, name, value)
        return value


def _to_numpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(order=order, out=out) if isinstance(a, ndarray) else np.asarray(a, order=order)


def _from_dlpack(array):
    if array.__dlpack_device__()[0] != 2:
        raise TypeError("from_dlpack takes only an array on a CUDA device")
    # The capsule holds host memory, which NumPy takes only from an object that says so.
    on_host = types.SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=lambda: (1, 0))
    return wrap_arrays(np.from_dlpack(on_host))


strict_cupy = _Mirror(
    cupy,
    np,
    __version__=cupy.__version__,
    ndarray=ndarray,
    RawModule=RawModule,
    cuda=device.cuda,
    asnumpy=_to_numpy,
    from_dlpack=_from_dlpack,
    get_default_memory_pool=lambda: device.pool,
    result_type=lambda *kinds: np.result_type(*unwrap_arrays(kinds, host_allowed=True)),
)
