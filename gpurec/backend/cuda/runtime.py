"""The interface to CuPy: the device probe, the kernel loader and the launcher."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import BackendError
from ..progress import print_notice

OPTIONS = ("-std=c++17",)
GRID_LIMITS = (2**31 - 1, 65535, 65535)
DEFAULT_SHARED_BYTES = 48 * 1024
TILES_PER_WAIT = 4
INSTALL_HINT = 'in the gpurec checkout, run pip install ".[cuda13]" (".[cuda12]" for older drivers)'

_C_TYPES = {
    "float32": "float",
    "float64": "double",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long long",
    "uint64": "unsigned long long",
}


def import_cupy() -> Any:
    """Import and return CuPy, or raise a BackendError."""
    try:
        import cupy
    except ImportError as error:
        raise BackendError(f"CuPy cannot be imported ({error}); {INSTALL_HINT}") from error
    return cupy


def get_kernel_directory() -> Path:
    """Return the directory of the kernels: in the package in a wheel, next to it in a checkout."""
    package = Path(__file__).resolve().parents[2]
    packaged = package / "kernels"
    return packaged if packaged.is_dir() else package.parent / "kernels"


def read_kernel_source(file: str) -> str:
    """Return `file` with its headers inlined, because CuPy's cache key ignores headers."""
    included: set[str] = set()

    def read_once(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = (
            (get_kernel_directory() / name)
            .read_text(encoding="utf-8")
            .replace("#pragma once\n", "")
        )
        return re.sub(r'^#include "(.+)".*$', lambda m: read_once(m[1]), text, flags=re.M)

    return read_once(file)


def format_instance(kernel: str, *parameters: Any) -> str:
    """Return the name of a template instance; `parameters` are dtypes, integers or booleans."""
    arguments = (
        str(value).lower() if isinstance(value, int) else _C_TYPES[np.dtype(value).name]
        for value in parameters
    )
    return f"{kernel}<{', '.join(arguments)}>"


@functools.cache
def _load_kernel(xp: Any, device: int, file: str, name: str) -> Any:
    module = xp.RawModule(code=read_kernel_source(file), options=OPTIONS, name_expressions=[name])
    return module.get_function(name)


def launch_kernel(
    file: str,
    name: str,
    grid: Sequence[int],
    block: Sequence[int],
    *args: Any,
    shared_bytes: int = 0,
) -> None:
    """Run a kernel, checking what CuPy does not. An empty grid launches nothing.

    Arguments are contiguous device arrays, None for a null pointer, or NumPy scalars of exactly
    the parameter's type: CuPy would pass a Python number as 64 bits, whatever the kernel reads.
    """
    xp = import_cupy()
    if 0 in grid:
        return
    if any(size > limit for size, limit in zip(grid, GRID_LIMITS, strict=False)):
        raise ValueError(f"{name}: the grid {tuple(grid)} exceeds CUDA's limits")
    for index, arg in enumerate(args):
        contiguous = isinstance(arg, xp.ndarray) and arg.flags.c_contiguous
        if not (contiguous or arg is None or isinstance(arg, np.generic)):
            raise TypeError(f"{name}: argument {index} is not a contiguous array or NumPy scalar")
    kernel = _load_kernel(xp, xp.cuda.Device().id, file, name)
    if shared_bytes > DEFAULT_SHARED_BYTES:
        kernel.max_dynamic_shared_size_bytes = shared_bytes
    kernel(tuple(map(int, grid)), tuple(map(int, block)), args, shared_mem=shared_bytes)


def probe_device(device: int | None = None) -> str:
    """Return why the GPU cannot be used, or "" if it can."""
    try:
        return _run_probe(import_cupy(), device)
    except BackendError as error:
        return str(error)


@functools.cache
def _run_probe(xp: Any, device: int | None) -> str:
    try:
        if not xp.cuda.is_available():
            return "CuPy finds no CUDA device; check the NVIDIA driver with nvidia-smi"
        count = xp.cuda.runtime.getDeviceCount()
        if device is not None and device >= count:
            return f"there is no device {device}; the devices are 0 to {count - 1}"
        # A device does not imply a compiler or cuBLAS, so both are tried.
        print_notice("Starting CUDA. Each kernel is compiled once, and cached for later runs.")
        with xp.cuda.Device(device):
            flag = xp.zeros((1, 1), np.float32)
            launch_kernel("probe.cu", "probe", (1,), (1,), flag)
            return "" if float((flag @ flag)[0, 0]) == 1 else "a test kernel gave a wrong result"
    except Exception as error:  # the driver, NVRTC and the library loader share no base class
        return f"{type(error).__name__}: {error}; {INSTALL_HINT}"


def is_warm() -> bool:
    """Return whether this process has already initialised CUDA."""
    return _load_kernel.cache_info().currsize > 0


def use_device(device: int | None, inputs: Sequence[Any]) -> None:
    """Make `device` current for this thread, or else the device that holds the inputs."""
    if device is None and inputs:
        first = inputs[0] if hasattr(inputs[0], "__dlpack_device__") else inputs[0].data
        device = first.__dlpack_device__()[1]
    if device is not None:
        import_cupy().cuda.Device(device).use()


def to_cupy(array: Any) -> Any:
    """Return any CUDA array as a CuPy array, without a copy."""
    xp = import_cupy()
    return array if isinstance(array, xp.ndarray) else xp.from_dlpack(array)


def get_device_name() -> str:
    """Return the current device's product name."""
    cuda = import_cupy().cuda
    return cuda.runtime.getDeviceProperties(cuda.Device().id)["name"].decode()


def count_multiprocessors() -> int:
    """Return the current device's number of multiprocessors."""
    xp = import_cupy()
    return _get_device_attributes(xp, xp.cuda.Device().id)["MultiProcessorCount"]


@functools.cache
def _get_device_attributes(xp: Any, device: int) -> dict[str, int]:
    return xp.cuda.Device(device).attributes


def get_free_memory() -> int:
    """Return the free bytes on the current device, the unused blocks of CuPy's pool included."""
    xp = import_cupy()
    return xp.cuda.Device().mem_info[0] + xp.get_default_memory_pool().free_bytes()


def release_memory() -> None:
    """Free the unused blocks of CuPy's memory pool."""
    import_cupy().get_default_memory_pool().free_all_blocks()


def synchronize_stream() -> None:
    """Wait for the kernels that this thread has launched."""
    import_cupy().cuda.get_current_stream().synchronize()


class QueueThrottle:
    """Keeps the host from running far ahead of the device, for progress reports and Ctrl-C."""

    def __init__(self) -> None:
        self._tile_count = 0
        self._event: Any = None

    def limit_queue(self) -> None:
        """Count a queued tile. After each group of tiles, wait for the preceding group."""
        self._tile_count += 1
        if self._tile_count % TILES_PER_WAIT == 0:
            previous, self._event = self._event, import_cupy().cuda.get_current_stream().record()
            if previous is not None:
                previous.synchronize()


@functools.cache
def _get_upload_stream(xp: Any, device: int) -> Any:
    """Return one stream per device, because CuPy's pool reuses memory only within a stream."""
    return xp.cuda.Stream(non_blocking=True)


def create_uploader() -> Callable[[Callable[[], Any]], Any]:
    """Return a function for another thread, which runs transfers on a stream of their own."""
    cuda = import_cupy().cuda
    device = cuda.Device().id
    stream = _get_upload_stream(import_cupy(), device)
    synchronize_stream()  # the upload stream may read what this one has yet to write

    def run_transfer(transfer: Callable[[], Any]) -> Any:
        with cuda.Device(device), stream:
            result = transfer()
            stream.synchronize()
        return result

    return run_transfer
