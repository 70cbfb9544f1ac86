"""Copies between host and device memory.

A large copy is split into chunks, which several threads move through pinned staging buffers on
streams of their own. Results are ordinary NumPy arrays: pinned pages are a scarce resource, and
forked processes do not inherit them.
"""

import functools
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from ...core.arrays import Array, is_device, to_host
from .. import resources
from . import runtime

CHUNK_BYTES = 4 * 2**20
MAX_THREADS = 8
# A part stays in device memory until it is copied, so the parts in flight are limited.
MAX_PENDING_PARTS = 2


@functools.cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(MAX_THREADS, resources.count_usable_cores()), "gpurec-copy")


@functools.cache
def _get_staging_area(xp: Any, device: int, thread_id: int, size: int) -> tuple[Any, np.ndarray]:
    """Return the stream and the pinned buffer of one thread on one device."""
    buffer = np.frombuffer(xp.cuda.alloc_pinned_memory(size), np.uint8, size)
    return xp.cuda.Stream(non_blocking=True), buffer


def _upload_chunk(host: np.ndarray, device: Array, staging: np.ndarray, stream: Any) -> None:
    staging[...] = host
    device.set(staging, stream)
    stream.synchronize()


def _download_chunk(host: np.ndarray, device: Array, staging: np.ndarray, stream: Any) -> None:
    device.get(stream, out=staging)
    host[...] = staging


def _start_copy(copy_chunk: Callable[..., None], host: np.ndarray, device: Array) -> list[Future]:
    """Copy between contiguous arrays, after the work that the current stream has queued."""
    xp, host, device = runtime.import_cupy(), host.reshape(-1, copy=False), device.reshape(-1)
    with device.device:
        ready = xp.cuda.get_current_stream().record()
    length = CHUNK_BYTES // host.itemsize

    def copy_from(start: int) -> None:
        part = slice(start, start + length)
        with device.device as gpu:
            stream, buffer = _get_staging_area(xp, gpu.id, threading.get_ident(), CHUNK_BYTES)
            stream.wait_event(ready)
            staging = buffer[: host[part].nbytes].view(host.dtype)
            copy_chunk(host[part], device[part], staging, stream)

    return [_get_thread_pool().submit(copy_from, start) for start in range(0, host.size, length)]


def _wait_for_chunks(chunks: list[Future]) -> None:
    for chunk in chunks:
        chunk.result()


def _is_worth_staging(array: Array) -> bool:
    return array.nbytes >= 2 * CHUNK_BYTES and array.flags.c_contiguous


def upload_array(array: Array, dtype: Any = None) -> Array:
    """Return `array` C-contiguous on the current device."""
    xp = runtime.import_cupy()
    is_native = isinstance(array, np.ndarray) and array.dtype.isnative
    if not (is_native and _is_worth_staging(array) and (dtype is None or array.dtype == dtype)):
        return xp.asarray(array, dtype=dtype, order="C")
    result = xp.empty(array.shape, array.dtype)
    _wait_for_chunks(_start_copy(_upload_chunk, array, result))
    return result


def download_array(array: Array) -> np.ndarray:
    """Return `array` as a NumPy array."""
    if not (is_device(array) and _is_worth_staging(array)):
        return to_host(array)
    result = np.empty(array.shape, array.dtype)
    _wait_for_chunks(_start_copy(_download_chunk, result, array))
    return result


class ResultBuffer:
    """A result that is computed part by part with the namespace `xp` and stored in `array`.

    If `array` is on the host and `xp` is CuPy, each part is downloaded while the next is computed.
    An index must select a C-contiguous part, such as ``3`` or ``slice(0, 100)``.
    """

    def __init__(self, xp: Any, array: Array) -> None:
        self._xp, self._array = xp, array
        self._is_direct = isinstance(array, xp.ndarray)
        self._pending: deque[list[Future]] = deque()

    def get_buffer(self, index: Any) -> Array:
        """Return an array in which to compute the part `index`; pass it to `write_part`."""
        part = self._array[index]
        return part if self._is_direct else self._xp.empty(part.shape, part.dtype)

    def write_part(self, index: Any, part: Array) -> None:
        """Store `part`, which must not be modified afterwards."""
        if is_device(self._array) or not is_device(part):
            self._array[index] = upload_array(part) if is_device(self._array) else part
            return
        if len(self._pending) >= MAX_PENDING_PARTS:
            _wait_for_chunks(self._pending.popleft())
        part = self._xp.ascontiguousarray(part, self._array.dtype)
        self._pending.append(_start_copy(_download_chunk, self._array[index], part))

    def finish_result(self) -> Array:
        """Wait for the downloads, and return the result."""
        while self._pending:
            _wait_for_chunks(self._pending.popleft())
        return self._array
