"""Validation of an image and its mask, for generalised plots and spatial networks."""

from typing import Any

import numpy as np

from ..backend import as_array
from ..core.arrays import to_host
from ..core.channels import normalise_channels
from ..core.images import find_valid_pixels, move_channels_first
from ..core.labels import align_labels, drop_channel_axis

# The alpha value of an opaque pixel in floating-point, 8-bit and 16-bit images.
_OPAQUE_VALUES = (1, 255, 65535)


def read_pixels(
    image: Any, channel_axis: int | None, mask: Any, volume_hint: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return `image` as a (channels, *shape) host array, and its valid pixels or None for all.

    A labelled `mask` is aligned with a labelled `image`. An RGBA array is read like the same
    picture from a file. See `move_channels_first` for `volume_hint`.
    """
    array = move_channels_first(to_host(as_array(image, "image")), channel_axis, volume_hint)
    if channel_axis in (-1, array.ndim - 1) and _is_rgba(array):
        array = np.moveaxis(np.atleast_3d(normalise_channels(np.moveaxis(array, 0, -1))), -1, 0)
    if mask is not None:
        mask = align_labels(mask, drop_channel_axis(image, channel_axis), "mask", skip_time=False)
        mask = to_host(as_array(mask, "mask"))
    return array, find_valid_pixels(array, mask)


def _is_rgba(array: np.ndarray) -> bool:
    """Return whether the last channel of a 2-D image is alpha, and not a fourth spectral band."""
    if array.ndim != 3 or len(array) != 4:
        return False
    alpha = array[3]
    return array.dtype == np.uint8 or bool(alpha.min() >= 0 and alpha.max() in _OPAQUE_VALUES)
