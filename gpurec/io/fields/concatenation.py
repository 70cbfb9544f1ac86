"""Frames from many files as one lazy array that reads only the indexed values and caches none."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from ...core.arithmetic import ceil_div
from ...errors import InputError
from ..nodata import find_code_candidates, find_nodata_codes, warn_about_codes

# An index array with more runs than this is taken from one read of its bounding range.
_MAX_RUN_COUNT = 2
# The size of the sample that decides whether a value is a no-data code.
_SAMPLE_FILE_COUNT, _SAMPLE_FRAME_COUNT, _SAMPLE_PIXEL_COUNT = 16, 64, 2**15


class FrameFile(Protocol):
    """The frames of one file."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    declares_nodata: bool

    def count_block_frames(self, pixel_count: int) -> int:
        """Return the number of frames to read at once if `pixel_count` of each are selected."""

    def read_block(self, key: tuple[slice, ...]) -> np.ndarray:
        """Return the values at `key`, with time first."""


class ConcatenatedFrames(BackendArray):
    """A record whose frame ``t`` is frame ``frame_indices[t]`` of ``files[file_indices[t]]``.

    `codes` become NaN. If it is None, they are detected in the files that declare no no-data value.
    """

    def __init__(
        self,
        files: Sequence[FrameFile],
        file_indices: np.ndarray,
        frame_indices: np.ndarray,
        codes: list[float] | None,
    ) -> None:
        for file in files:
            if file.shape[1:] != files[0].shape[1:]:
                raise InputError(
                    f"frames are {files[0].shape[1:]} in {files[0].path} but {file.shape[1:]} in "
                    f"{file.path}; all files must share one grid"
                )
        self.files, self.file_indices, self.frame_indices = files, file_indices, frame_indices
        self.codes, self.is_code = codes, dict[float, bool]()
        self.excluded_pixels: np.ndarray | None = None
        self.shape = (len(file_indices), *files[0].shape[1:])
        self.dtype = np.result_type(*{file.dtype for file in files}).newbyteorder("=")
        if codes or (codes is None and self.dtype not in (np.bool_, np.uint8)):
            self.dtype = np.result_type(self.dtype, np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read_selection)

    def _read_selection(self, key: tuple[Any, ...]) -> np.ndarray:
        indices = [np.arange(size)[item] for size, item in zip(self.shape, key, strict=True)]
        frames, *axes = map(np.atleast_1d, indices)
        out = np.empty((len(frames), *map(len, axes)), self.dtype)
        for box in itertools.product(*map(_plan_axis_reads, axes)) if out.size else ():
            sources, targets, offsets = zip(*box, strict=True)
            pixel_count = math.prod(source.stop - source.start for source in sources)
            for file, source, target in self._plan_frame_reads(frames, pixel_count):
                block = file.read_block((source, *sources))
                for axis, offset in enumerate(offsets, 1):
                    block = block if offset is None else block.take(offset, axis)
                self._copy_block(block, out[target, *targets], file)
        if self.excluded_pixels is not None:
            out[:, self.excluded_pixels[np.ix_(*axes)]] = np.nan
        return out.reshape([len(index) for index in indices if index.ndim])

    def _plan_frame_reads(
        self, frames: np.ndarray, pixel_count: int
    ) -> Iterator[tuple[FrameFile, slice, slice]]:
        """Yield each read's file, its frames in that file, and their positions in `frames`."""
        file_indices, frame_indices = self.file_indices[frames], self.frame_indices[frames]
        # The offset separates the runs of different files.
        for run in _find_runs(frame_indices + file_indices * (frame_indices.max() + 2)):
            file, first = self.files[file_indices[run.start]], int(frame_indices[run.start])
            last, step = first + run.stop - run.start, file.count_block_frames(pixel_count)
            edges = [first, *range(first - first % step + step, last, step), last]
            shift = run.start - first
            for start, stop in itertools.pairwise(edges):
                yield file, slice(start, stop), slice(start + shift, stop + shift)

    def _copy_block(self, block: np.ndarray, destination: np.ndarray, file: FrameFile) -> None:
        """Copy `block` of `file` to `destination`, with NaN for the no-data codes."""
        destination[...] = block
        for code in self.codes or []:
            destination[destination == code] = np.nan
        if self.codes is None and not file.declares_nodata:
            while codes := list(filter(self._check_code, find_code_candidates(block))):
                destination[np.isin(destination, np.array(codes, self.dtype))] = np.nan
                block = destination  # another code may now be the extreme value

    def _check_code(self, value: float) -> bool:
        """Return whether `value` is a code, based on a sample that is the same for all blocks."""
        value = float(self.dtype.type(value))
        if value not in self.is_code:
            sample = np.concatenate([*self._read_sample(), [value] * 2], None, dtype=self.dtype)
            self.is_code[value] = value in find_nodata_codes(sample)
            if self.is_code[value]:
                warn_about_codes([value], str(self.files[0].path) + ", ..." * (len(self.files) > 1))
        return self.is_code[value]

    def _read_sample(self) -> Iterator[np.ndarray]:
        files = self.files[:: ceil_div(len(self.files), _SAMPLE_FILE_COUNT)]
        frame_shape = self.shape[1:]
        stride = math.ceil((math.prod(frame_shape) / _SAMPLE_PIXEL_COUNT) ** (1 / len(frame_shape)))
        for file in files:
            step = ceil_div(file.shape[0] * len(files), _SAMPLE_FRAME_COUNT)
            key = slice(None, None, step), *[slice(None, None, stride)] * len(frame_shape)
            yield file.read_block(key)


def _find_runs(indices: np.ndarray) -> list[slice]:
    """Return the ranges in which `indices` increase by one."""
    edges = [0, *(np.flatnonzero(np.diff(indices) != 1) + 1).tolist(), len(indices)]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


def _plan_axis_reads(indices: np.ndarray) -> list[tuple[slice, slice, np.ndarray | None]]:
    """Return contiguous reads that cover `indices`, as (source, target, offsets to take)."""
    runs = _find_runs(indices)
    if len(runs) > _MAX_RUN_COUNT:
        low = int(indices.min())
        return [(slice(low, int(indices.max()) + 1), slice(None), indices - low)]
    return [(slice(int(indices[r.start]), int(indices[r.stop - 1]) + 1), r, None) for r in runs]
