"""Cropping and resizing of images, and the plain statistics that are the measures' baseline."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arithmetic import ceil_div
from ..core.checks import check_integer
from ..errors import InputError

type Size = int | tuple[int, ...] | None

STATISTICS = ("image_mean", "image_log_std", "image_log_gradient", "image_correlation")
# A larger image is converted to floating point and resized in bands of columns of this size.
BAND_PIXELS = 2**20


def is_colour(image: np.ndarray) -> bool:
    """Return whether the last axis holds red, green, blue and possibly alpha."""
    return image.ndim >= 3 and image.shape[-1] in (3, 4)


def compute_luminance(pixels: np.ndarray) -> np.ndarray:
    """Return the grey level of colour `pixels` (..., 3), with the weights of ITU-R BT.601."""
    red, green, blue = np.array([0.299, 0.587, 0.114], np.result_type(pixels.dtype, np.float32))
    # The rounding of a matrix product would depend on a pixel's position in the array.
    return pixels[..., 0] * red + pixels[..., 1] * green + pixels[..., 2] * blue


def check_size(size: Any, name: str) -> tuple[int, ...] | None:
    """Return `size` as (rows, columns) or (planes, rows, columns); one number is a square."""
    if size is None:
        return None
    sides = (size, size) if np.ndim(size) == 0 else tuple(size)
    if len(sides) not in (2, 3):
        raise InputError(f"`{name}=` must be one to three integers, not {size!r}")
    return tuple(check_integer(side, name, 1) for side in sides)


def prepare_image(image: np.ndarray, crop: Any, resize: Any, grey: bool) -> tuple[np.ndarray, bool]:
    """Crop `image` at its centre, convert it to grey and resize it, each if requested.

    `crop` and `resize` come from `check_size`. Also returns whether the result is in colour.
    """
    colour = is_colour(image)
    shape = image.shape[: image.ndim - colour]
    box = [slice(None)] * len(shape)
    for axis, side in _assign_axes(shape, crop, "crop").items():
        if side > shape[axis]:
            raise InputError(f"`crop=` of shape {crop} is larger than the image, {shape}")
        box[axis] = slice(start := (shape[axis] - side) // 2, start + side)
    image = image[*box]
    if image.dtype.kind == "f" and np.isinf(image).any():
        raise InputError("the image has infinite pixels; set them to NaN")
    convert = compute_luminance if grey and colour else np.asarray
    sides = _assign_axes(shape, resize, "resize")
    if all(image.shape[axis] == side for axis, side in sides.items()):
        return convert(image), colour and not grey
    return _resize_image(image, sides, convert), colour and not grey


def _assign_axes(shape: tuple[int, ...], size: tuple[int, ...] | None, name: str) -> dict[int, int]:
    """Map the last axes of `shape` to the sides in `size`."""
    size = size or ()
    if len(size) > len(shape):
        raise InputError(f"`{name}=` has {len(size)} sides, but the image has shape {shape}")
    return dict(enumerate(size, len(shape) - len(size)))


def _resize_image(
    image: np.ndarray, sides: dict[int, int], convert: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Average `convert(image)` over each new pixel's area; it is NaN if most of the area is."""
    *leading_axes, column_axis = sides
    band_width = max(1, BAND_PIXELS // math.prod(image.shape[:column_axis]))
    band_starts = range(0, image.shape[column_axis], band_width)

    @functools.lru_cache(1)
    def load_band(start: int) -> np.ndarray:
        return convert(image[*[slice(None)] * column_axis, start : start + band_width])

    def sum_areas(transform: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        bands = []
        for start in band_starts:
            band = transform(load_band(start))
            for axis in leading_axes:
                band = _sum_intervals(band, axis, sides[axis])
            bands.append(band)
        return _sum_intervals(np.concatenate(bands, column_axis), column_axis, sides[column_axis])

    # Offsets from the minimum are averaged, so that rounding cannot give a flat image a texture.
    minimum, has_missing = np.float64(np.nan), False
    for band in map(load_band, band_starts):
        minimum = np.fmin(minimum, np.fmin.reduce(band, axis=None))
        has_missing |= band.dtype.kind == "f" and bool(np.isnan(band).any())
    full_area = math.prod(image.shape[axis] for axis in sides)
    if not has_missing:
        return sum_areas(lambda band: band - minimum) / full_area + minimum
    areas = sum_areas(lambda band: band == band)
    areas[2 * areas < full_area] = np.nan
    return sum_areas(lambda band: np.fmax(band - minimum, 0)) / areas + minimum


def _sum_intervals(values: np.ndarray, axis: int, new_length: int) -> np.ndarray:
    """Sum `new_length` equal intervals of `axis`, with integer weights that add to its length."""
    values = np.moveaxis(values, axis, 0)
    length, sums = len(values), np.zeros((new_length, *values.shape[1:]))
    starts = np.arange(new_length) * length
    indices = starts // new_length + np.arange(ceil_div(length, new_length) + 1)[:, None]
    stops = np.minimum(starts + length, (indices + 1) * new_length)
    weights = np.maximum(stops - np.maximum(starts, indices * new_length), 0)
    weights = weights.reshape(*weights.shape, *(1,) * (values.ndim - 1))
    for tap_weights, tap_indices in zip(weights, np.minimum(indices, length - 1), strict=True):
        sums += tap_weights * values[tap_indices]
    return np.moveaxis(sums, 0, axis)


def compute_statistics(grey: np.ndarray) -> dict[str, float]:
    """Return the `STATISTICS` of a grey image; all but the mean are NaN for a flat one.

    The two measures of spread are logarithms: across surfaces they span orders of magnitude, and
    a linear model of their raw values would be too weak a baseline.
    """
    grey = grey.astype(float)
    steps = np.concatenate([np.diff(grey, axis=axis).ravel() for axis in range(grey.ndim)])
    steps = steps[~np.isnan(steps)]
    values = [np.nanmean(grey), np.nan, np.nan, np.nan]
    if steps.any() and (spread := np.nanstd(grey)):
        # The last digit of NumPy's logarithm depends on the processor.
        values[1:3] = math.log(spread), math.log(np.abs(steps).mean())
        values[3] = 1 - np.mean((steps / spread) ** 2) / 2
    return dict(zip(STATISTICS, map(float, values), strict=True))
