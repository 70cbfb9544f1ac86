"""The colour and alpha channels of images."""

import numpy as np


def normalise_channels(pixels: np.ndarray) -> np.ndarray:
    """Return `pixels` (..., channels) without alpha, and without the channel axis if they are grey.

    The last of two or four channels is alpha. Fully transparent pixels become NaN.

    Examples
    --------
    >>> normalise_channels(np.uint8([[[7, 7, 7, 255], [9, 9, 9, 0]]]))
    array([[ 7., nan]], dtype=float32)
    """
    if pixels.shape[-1] in (2, 4):
        pixels = apply_alpha(pixels[..., :-1], pixels[..., -1:])
    first = pixels[..., 0]
    # Comparing the first row alone identifies most colour images.
    for rows in (slice(1), slice(None)):
        for channel in range(1, pixels.shape[-1]):
            if not np.array_equal(first[rows], pixels[rows, ..., channel], equal_nan=True):
                return pixels
    return first


def apply_alpha(pixels: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return `pixels` with NaN where `alpha` is 0, unless it is 0 everywhere and thus unused."""
    return pixels if alpha.all() or not alpha.any() else replace_with_nan(pixels, alpha == 0)


def replace_with_nan(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a floating-point copy of `values` with NaN where `mask` is true."""
    return np.where(mask, np.result_type(values.dtype, np.float32).type(np.nan), values)
