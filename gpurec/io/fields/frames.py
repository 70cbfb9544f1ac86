"""Undated frames: .npy arrays, TIFF stacks and single images."""

import math
import mmap
from pathlib import Path
from typing import Literal

import numpy as np

from ...core.channels import normalise_channels
from ...errors import InputError
from ...networks.preparation import compute_luminance
from ..images.raster import read_raster
from ..images.tiff import TiffStack
from ..paths import TIFF_SUFFIXES, wrap_read_errors
from .concatenation import FrameFile

# The size of the file range that one read maps or decodes.
BLOCK_BYTES = 16 * 2**20
# Strips this far apart are read one by one, which is twice as fast as their page faults.
_MIN_SEEK_BYTES = 2**16


def open_frame_files(paths: list[Path]) -> list[FrameFile]:
    """Open each of `paths`. Only the first image is decoded now."""
    files: list[FrameFile] = []
    first_image, is_only_file = None, len(paths) == 1
    for path in paths:
        if path.suffix.lower() == ".npy":
            files.append(_ArrayFile(path, is_only_file))
        else:
            files.append(image := _ImageFile(path, first_image, is_only_file))
            first_image = first_image or image
    return files


class _ArrayFile:
    """A .npy file. A 2-D array is (time, stations) if `is_only_file`, and otherwise one frame."""

    declares_nodata = False

    def __init__(self, path: Path, is_only_file: bool) -> None:
        self.path = path
        with wrap_read_errors(path, "a NumPy array"):
            array = np.lib.format.open_memmap(path, mode="r")
        if array.dtype.kind not in "biuf" or array.ndim not in (2, 3):
            raise InputError(
                f"{path} contains {array.dtype} of shape {array.shape}; expected numbers of "
                "shape (time, rows, columns) or (time, stations)"
            )
        self.shape = (1, *array.shape) if array.ndim == 2 and not is_only_file else array.shape
        self.dtype, self.offset = array.dtype, array.offset
        self.is_c_order = array.flags.c_contiguous

    def count_block_frames(self, pixel_count: int) -> int:
        # Reading a few rows of each frame faults in most pages of those frames.
        mapped_count = math.prod(self.shape[1:]) if self.is_c_order else pixel_count
        return max(1, BLOCK_BYTES // (mapped_count * self.dtype.itemsize))

    def read_block(self, key: tuple[slice, ...]) -> np.ndarray:
        frames, rows = (range(size)[item] for size, item in zip(self.shape, key[:2], strict=False))
        row_bytes = math.prod(self.shape[2:]) * self.dtype.itemsize
        skipped_bytes = (self.shape[1] - len(rows)) * row_bytes
        with wrap_read_errors(self.path, "a NumPy array"), self.path.open("rb", 0) as file:
            if self.is_c_order and rows.step == 1 and skipped_bytes >= _MIN_SEEK_BYTES:
                block = np.empty((len(frames), len(rows), *self.shape[2:]), self.dtype)
                for frame, strip in zip(frames, block, strict=True):
                    file.seek(self.offset + (frame * self.shape[1] + rows.start) * row_bytes)
                    if file.readinto(strip) < strip.nbytes:
                        raise EOFError("it is truncated")
                return block[:, :, *key[2:]]
            # Each read maps the file again, because mapped pages count as resident memory.
            buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            order: Literal["C", "F"] = "C" if self.is_c_order else "F"
            return np.ndarray(self.shape, self.dtype, buffer, self.offset, order=order)[key]


class _ImageFile:
    """An image or a TIFF stack as grey frames, with the size and bit depth of `first`."""

    size: tuple[int, ...]
    stored_dtype: np.dtype

    def __init__(self, path: Path, first: "_ImageFile | None", is_only_file: bool) -> None:
        self.path = path
        with wrap_read_errors(path, "an image"):
            is_tiff = path.suffix.lower() in TIFF_SUFFIXES
            self.stack = TiffStack(path, allow_bands=is_only_file) if is_tiff else None
            if first:
                self.size, self.stored_dtype = (self.stack or first).size, first.stored_dtype
            elif self.stack:
                self.size, self.stored_dtype = self.stack.size, self.stack.dtype
            else:
                pixels = read_raster(path)
                self.size, self.stored_dtype = pixels.shape[:2], pixels.dtype
        self.shape: tuple[int, ...] = (self.stack.plane_count if self.stack else 1, *self.size)
        self.dtype: np.dtype = np.result_type(self.stored_dtype, np.float32)
        # No-data codes are not detected in 8-bit images, as in `read_image`.
        has_tag = self.stack is not None and self.stack.nodata is not None
        self.declares_nodata = has_tag or self.stored_dtype == np.uint8

    def count_block_frames(self, pixel_count: int) -> int:
        if self.stack and self.stack.has_band_planes:  # all bands are decoded together
            return self.shape[0]
        return max(1, BLOCK_BYTES // (math.prod(self.size) * self.dtype.itemsize))

    def read_block(self, key: tuple[slice, ...]) -> np.ndarray:
        with wrap_read_errors(self.path, "an image"):
            if self.stack:
                self._check_format(self.size, self.stack.dtype)
                pixels = normalise_channels(self.stack.read_planes(*key))
            else:
                pixels = read_raster(self.path)
                self._check_format(pixels.shape[:2], pixels.dtype)
                pixels = normalise_channels(pixels)[None][key]
        return compute_luminance(pixels) if pixels.ndim == 4 else pixels

    def _check_format(self, size: tuple[int, ...], dtype: np.dtype) -> None:
        if size != self.size or dtype != self.stored_dtype:
            raise InputError(
                f"{self.path} is {size[0]}×{size[1]} {dtype}, but the first image is "
                f"{self.size[0]}×{self.size[1]} {self.stored_dtype}; all frames must match"
            )
