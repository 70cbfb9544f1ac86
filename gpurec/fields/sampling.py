"""The empty frames of a record, and the sample of pixels from which its cycle model is chosen."""

from collections.abc import Iterable

import numpy as np

from ..backend import Engine
from ..backend.storage import Cube
from ..core.arrays import get_namespace, to_host
from ..errors import InputError
from .timeaxis import TimeAxis

_MAX_SAMPLE_VALUES, _MIN_SAMPLE_PIXELS, _MAX_SAMPLE_PIXELS = 2**16, 16, 96
# The pixels with the largest ranges over this many frames are sampled as well, since a strong
# cycle may be confined to a small region.
_RANGE_FRAMES, _RANGE_PIXELS = 48, 6
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def inspect_frames(
    engine: Engine, raw: Cube, axis: TimeAxis, log10: bool
) -> tuple[TimeAxis, np.ndarray]:
    """Return `axis` without empty ends and empty seasons, and a (pixels, T) sample on that axis."""
    minimum = 0 if log10 else -np.inf

    def find_first_observed(steps: Iterable[int]) -> tuple[int, np.ndarray] | None:
        """Return the first of `steps` that has data, and the mask of its observed pixels."""
        for step in steps:
            if (frame := int(axis.frame_indices[step])) >= 0:
                values = to_host(raw.read_frames(range(frame, frame + 1)))[0]
                if (is_observed := (values > minimum) & (values < np.inf)).any():
                    return step, is_observed
        return None

    steps = range(len(axis.stamps))
    first, last = find_first_observed(steps), find_first_observed(reversed(steps))
    if first is None or last is None:
        if log10:
            raise InputError("`log10=` needs positive values, and there are none")
        raise InputError("there is nothing to analyse: every value is missing")
    axis = axis.select_steps(slice(first[0], last[0] + 1))
    pixels = _choose_pixels(engine, raw, np.flatnonzero(first[1] | last[1]))
    batches = engine.split_batches(raw.shape[0], raw.shape[1] * raw.dtype.itemsize)
    blocks = (raw.read_frames(range(batch.start, batch.stop)) for batch in batches)
    sample = np.concatenate([to_host(block[:, pixels]) for block in blocks])[axis.frame_indices]
    is_valid = (sample > minimum) & (sample < np.inf) & (axis.frame_indices >= 0)[:, None]
    sample = np.where(is_valid, sample, np.nan).T.astype(np.float64, order="C")
    seasonal = axis.drop_off_season(is_valid.any(axis=1))
    if seasonal is not axis:
        in_season = np.isin(axis.offsets, seasonal.offsets)
        if find_first_observed(np.flatnonzero(~in_season)) is None:
            axis, sample = seasonal, sample[:, in_season]
    sample = sample[2 * np.isnan(sample).sum(axis=1) <= sample.shape[1]]
    return axis, np.log10(sample) if log10 else sample


def _choose_pixels(engine: Engine, raw: Cube, candidates: np.ndarray) -> np.ndarray:
    """Return the pixels to sample: some of `candidates`, and those with the largest ranges."""
    count = min(_MAX_SAMPLE_VALUES // raw.shape[0], len(candidates) // 32, _MAX_SAMPLE_PIXELS)
    count = max(count, _MIN_SAMPLE_PIXELS)
    if len(candidates) <= count + _RANGE_PIXELS:
        return candidates
    frames = _sample_indices(_RANGE_FRAMES, raw.shape[0]).tolist()
    low = high = np.full(raw.shape[1], np.nan, np.float32)
    for batch in engine.split_batches(len(frames), raw.shape[1] * raw.dtype.itemsize):
        rows = [raw.read_frames(range(frame, frame + 1)) for frame in frames[batch]]
        block = to_host(get_namespace(rows[0]).concatenate(rows))
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
    with np.errstate(invalid="ignore", over="ignore"):
        widest = np.argpartition(low - high, _RANGE_PIXELS)[:_RANGE_PIXELS]
    return np.union1d(candidates[_sample_indices(count, len(candidates))], widest)


def _sample_indices(count: int, size: int) -> np.ndarray:
    """Return up to `count` indices below `size`, spread evenly but without a fixed stride."""
    return np.unique((np.arange(count) * _GOLDEN_RATIO % 1 * size).astype(int))
