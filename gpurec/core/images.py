"""Host arrays of pixels: the channel axis, valid pixels, and a copy for exact arithmetic."""

from numbers import Integral
from typing import Any

import numpy as np

from ..errors import InputError

# Integers below this magnitude are exact in float32.
EXACT_FLOAT32 = 2**24
# A (Y, X, 3 or 4) array with at least this many pixels along Y and X may be a colour image.
MIN_COLOUR_SIDE = 16
# A channel whose range is at most this many machine epsilons of its magnitude is constant.
CONSTANT_EPSILONS = 4


def move_channels_first(
    array: np.ndarray, channel_axis: int | None, volume_hint: str
) -> np.ndarray:
    """Return `array` as (channels, *shape), with one to three spatial axes.

    Without `channel_axis`, an array that may be colour or a volume raises an InputError that
    names `volume_hint` as the way to declare a volume. An empty `volume_hint` declares one.
    """
    if channel_axis is not None:
        if not (isinstance(channel_axis, Integral) and -array.ndim <= channel_axis < array.ndim):
            raise InputError(f"`channel_axis={channel_axis!r}` is no axis of shape {array.shape}")
        moved = np.moveaxis(array, channel_axis, 0)
    elif (
        array.ndim == 3
        and volume_hint
        and array.shape[2] in (3, 4)
        and min(array.shape[:2]) >= MIN_COLOUR_SIDE
    ):
        raise InputError(
            f"an image of shape {array.shape} may be colour or a volume; "
            f"pass `channel_axis=-1` for colour, or {volume_hint} for a volume"
        )
    else:
        moved = array[None]
    if not 2 <= moved.ndim <= 4 or moved.size == 0:
        raise InputError(
            f"image must have pixels along one to three axes, but its shape is {array.shape}; "
            "name the axis of colours with `channel_axis=`"
        )
    return moved


def find_valid_pixels(array: np.ndarray, mask: Any) -> np.ndarray | None:
    """Return where `array` is not NaN and the host `mask` is non-zero; None if everywhere."""
    valid = ~np.isnan(array).any(axis=0) if array.dtype.kind == "f" else None
    if mask is not None:
        if np.shape(mask) != array.shape[1:]:
            raise InputError(
                f"mask must have the image's shape {array.shape[1:]}, not {np.shape(mask)}"
            )
        selected = np.nan_to_num(mask) != 0
        valid = selected if valid is None else valid & selected
    if valid is None or valid.all():
        return None
    if not valid.any():
        raise InputError("every pixel of the image is missing or outside `mask=`")
    return valid


def copy_valid_pixels(array: np.ndarray, valid: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy of `array` with NaN outside `valid`, and the range of each channel.

    The copy is float32 if every difference and every sum of squared differences is then exact,
    and otherwise float64. A channel that is constant up to rounding becomes constant.
    """
    pixels = array.reshape(len(array), -1) if valid is None else array[:, valid]
    low, high = pixels.min(axis=1).astype(np.float64), pixels.max(axis=1).astype(np.float64)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        infinite = np.isinf(array).any(axis=0) & (True if valid is None else valid)
        raise InputError(
            f"image is infinite at {tuple(np.argwhere(infinite)[0].tolist())}; "
            "set such pixels to NaN, or exclude them with `mask=`"
        )
    ranges = high - low
    max_distance = ranges[0] if len(ranges) == 1 else (ranges**2).sum()
    is_integral = array.dtype.kind != "f" or np.array_equal(pixels, np.rint(pixels))
    is_exact = is_integral and max(max_distance, -low.min(), high.max()) < EXACT_FLOAT32
    values = np.full(array.shape, np.nan, np.float32 if is_exact else np.float64)
    np.copyto(values, array, where=True if valid is None else valid)
    if not is_integral:
        rounding_error = CONSTANT_EPSILONS * np.finfo(array.dtype).eps * np.abs(high)
        for channel in np.flatnonzero(ranges <= rounding_error):
            values[channel], ranges[channel] = np.minimum(values[channel], low[channel]), 0
    return values, ranges
