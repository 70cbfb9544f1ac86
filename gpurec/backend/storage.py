"""Records of (frames, pixels) on the device, in host memory or on disk, as the budget allows."""

import math
import mmap
import os
import shutil
import tempfile
import threading
import weakref
from typing import Any

import numpy as np

from ..core.arrays import Array, get_namespace, is_device, is_labelled, to_host
from ..errors import TooLargeError
from . import planner, progress, resources
from .engine import Engine
from .inputs import as_array
from .settings import format_size

# The fraction of the budget that one record may occupy; the rest is for the work on it.
RESIDENT_FRACTION = 0.25
# The bytes of a record that one tile reads; larger reads are no faster.
READ_BYTES = 2**26


class Cube:
    """A (frames, pixels) array in memory. Blocks are read and written by ranges."""

    def __init__(self, array: Array, nbytes: int) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.nbytes = nbytes
        """Bytes of the budget that this cube occupies; 0 if its memory is not the engine's."""

    def read_block(self, frames: range, pixels: range) -> Array:
        """Return a block, in host or device memory. It may be a view: never write to it."""
        return self.array[frames.start : frames.stop, pixels.start : pixels.stop]

    def write_block(self, frames: range, pixels: range, block: Array) -> None:
        block = block if is_device(self.array) else to_host(block)
        self.read_block(frames, pixels)[...] = get_namespace(self.array).asarray(block)

    def read_frames(self, span: range) -> Array:
        """Return all pixels of the frames in `span`."""
        return self.read_block(span, range(self.shape[1]))

    def read_pixels(self, span: range) -> Array:
        """Return all frames of the pixels in `span`."""
        return self.read_block(range(self.shape[0]), span)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cube, (to_host(self.read_frames(range(self.shape[0]))), self.nbytes)


class DiskCube(Cube):
    """A cube in an unnamed temporary file. It is not mapped: mapped pages count as memory."""

    def __init__(self, shape: tuple[int, int], dtype: Any) -> None:
        self.shape, self.dtype, self.nbytes = shape, np.dtype(dtype), 0
        size, directory = math.prod(shape) * self.dtype.itemsize, tempfile.gettempdir()
        if size > (free := shutil.disk_usage(directory).free):
            raise TooLargeError(
                f"the record does not fit the memory budget, and needs {format_size(size)} in "
                f"{directory}, which has {format_size(free)} free; set TMPDIR to a larger disk"
            )
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (closed with the cube)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def read_block(self, frames: range, pixels: range) -> Array:
        block = np.empty((len(frames), len(pixels)), self.dtype)
        self._transfer_block(frames, pixels, block, is_write=False)
        return block

    def write_block(self, frames: range, pixels: range, block: Array) -> None:
        block = np.ascontiguousarray(to_host(block), self.dtype)
        self._transfer_block(frames, pixels, block, is_write=True)

    def _transfer_block(
        self, frames: range, pixels: range, block: np.ndarray, is_write: bool
    ) -> None:
        rows = block.reshape(1, -1) if len(pixels) == self.shape[1] else block
        for frame, row in zip(frames, rows.view(np.uint8), strict=False):
            offset = (frame * self.shape[1] + pixels.start) * self.dtype.itemsize
            # A call may transfer only part of the row; 0 means the end of the file.
            while row.size and (size := self._transfer_bytes(row.data, offset, is_write)):
                row, offset = row[size:], offset + size

    def _transfer_bytes(self, buffer: memoryview, offset: int, is_write: bool) -> int:
        # Forked processes share the file position, so it is used only where there is no fork.
        if hasattr(os, "preadv"):
            return (os.pwritev if is_write else os.preadv)(self._file.fileno(), [buffer], offset)
        with self._lock:
            self._file.seek(offset)
            return (self._file.write if is_write else self._file.readinto)(buffer)


def _is_resident(engine: Engine, size: int) -> bool:
    """Return whether a cube of `size` bytes is stored in the memory of `engine`."""
    return engine.can_fit(size / RESIDENT_FRACTION)


def allocate_cube(engine: Engine, shape: tuple[int, int], dtype: Any) -> Cube:
    """Return an uninitialised cube in the fastest storage that the budget allows."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if _is_resident(engine, size):
        return Cube(engine.xp.empty(shape, dtype), size)
    # A GPU's budget covers device memory only; host memory is the next fastest storage.
    if engine.name == "cuda" and size <= RESIDENT_FRACTION * resources.get_free_memory():
        return Cube(np.empty(shape, dtype), 0)
    return DiskCube(shape, dtype)


def is_lazy(data: Any) -> bool:
    """Return whether `data` is read on demand: lazy xarray, Dask, Zarr or a mapped file."""
    if is_labelled(data):
        data = data.variable._data
        if not (isinstance(data, np.ndarray) or is_device(data)):
            return True
    return hasattr(data, "chunks") or _find_mapping(data) is not None


def as_cube(engine: Engine, data: Any, name: str) -> Cube:
    """Return `data`, which has time first, as a cube: a view if possible, otherwise a copy.

    A lazy source is read once, along its own chunks. Reading it again for each block of pixels
    would decompress every frame as many times as there are blocks.
    """
    shape = (data.shape[0], math.prod(data.shape[1:]))
    if not is_lazy(data):
        data = as_array(data, name)
        if data.flags.c_contiguous:
            data = data.reshape(shape)
            needs_upload = engine.name == "cuda" and engine.settings.client is None
            if needs_upload and not is_device(data) and _is_resident(engine, data.nbytes):
                return Cube(engine.asarray(data), data.nbytes)
            return Cube(data, 0)
    cube = allocate_cube(engine, shape, np.result_type(data.dtype, np.float32))
    row_length = shape[1] // data.shape[1]
    # Decoding and masking allocate a few float64 copies of what is read.
    max_values = min(READ_BYTES, (engine.budget - cube.nbytes) // 8) // 8
    frames, rows = _choose_block_shape(data, max_values // row_length)
    with progress.track_progress("Reading", shape[0] * data.shape[1]) as advance:
        for times in planner.split_range(shape[0], frames):
            for band in planner.split_range(data.shape[1], rows):
                block = as_array(data[times.start : times.stop, band.start : band.stop], name)
                pixels = range(band.start * row_length, band.stop * row_length)
                cube.write_block(times, pixels, block.reshape(len(times), -1))
                _drop_pages(data)
                advance(len(times) * len(band))
    return cube


def _choose_block_shape(data: Any, max_rows: int) -> tuple[int, int]:
    """Return the frames and rows of a read of about `max_rows` rows, aligned with the chunks."""
    count, height = data.shape[:2]
    chunk_frames, chunk_rows = (
        min(size, length) for size, length in zip(_get_chunk_shape(data), data.shape, strict=False)
    )
    if chunk_frames * height <= max_rows:
        return max_rows // (chunk_frames * height) * chunk_frames, height
    rows = min(height, max(1, max_rows // chunk_frames))
    return max(
        1, min(count, chunk_frames, max_rows // rows)
    ), rows // chunk_rows * chunk_rows or rows


def _get_chunk_shape(data: Any) -> list[int]:
    """Return the chunk lengths of `data` along time and rows."""
    chunks = getattr(data, "chunks", None)
    if chunks is None and is_labelled(data):
        chunks = [data.encoding.get("preferred_chunks", {}).get(dim, 1) for dim in data.dims]
    return [int(np.max(size)) for size in (chunks or (1, 1))[:2]]


def _find_mapping(data: Any) -> mmap.mmap | None:
    while isinstance(data, np.ndarray):
        data = data.base
    return data if isinstance(data, mmap.mmap) else None


def _drop_pages(data: Any) -> None:
    """Release the resident pages of `data` if it is a memory-mapped file."""
    array = data.variable._data if is_labelled(data) else data
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    # A copy-on-write map holds the user's changes in these pages.
    mapping = None if getattr(array, "mode", "c") == "c" else _find_mapping(array)
    if mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)
