"""The simulated images of Chen, Yang and Kumara (2018), Figs. 6 and 7.

The paper shows these images and does not specify them. These are of the same kinds, and the stripes
and the checkerboard have the degrees of its Fig. 9.
"""

import numpy as np

from ..core.checks import check_integer
from ..errors import InputError

LEVEL_COUNT = 8
# Rows and columns dropped as the transient of the autoregression's zero boundary.
TRANSIENT_PIXELS = 200


def noise_image(size: int = 200, *, seed: int = 0) -> np.ndarray:
    """Return independent, uniformly distributed grey levels, (size, size) uint8.

    Examples
    --------
    >>> noise_image(50).shape
    (50, 50)
    """
    check_integer(size, "size", 2)
    return np.random.default_rng(seed).integers(0, 256, (size, size), dtype=np.uint8)


def autoregressive_image(
    size: int = 200, *, coefficients: tuple[float, float] = (1.6, -0.7), seed: int = 0
) -> np.ndarray:
    """Return a separable 2-D AR(2) process, scaled to 256 grey levels, (size, size) uint8.

    White noise passes through s[i] = a·s[i − 1] + b·s[i − 2] + e[i] along the rows and then along
    the columns, with ``(a, b) = coefficients``.

    Examples
    --------
    >>> image = autoregressive_image(50)
    >>> int(image.min()), int(image.max())
    (0, 255)
    """
    from scipy.signal import lfilter

    a, b = coefficients
    if not (abs(b) < 1 and abs(a) < 1 - b):
        raise InputError(
            f"`coefficients={coefficients}` is not stationary; expected |b| < 1 and |a| < 1 - b"
        )
    padded_size = check_integer(size, "size", 2) + TRANSIENT_PIXELS
    values = np.random.default_rng(seed).normal(size=(padded_size, padded_size))
    for axis in (0, 1):
        values = lfilter([1], [1, -a, -b], values, axis)
    return _scale_to_uint8(values[TRANSIENT_PIXELS:, TRANSIENT_PIXELS:])


def periodic_image(size: int = 200, *, period: float = 40) -> np.ndarray:
    """Return sin(2πx / period) + sin(2πy / period) in 256 grey levels, (size, size) uint8.

    Examples
    --------
    >>> image = periodic_image(80, period=20)
    >>> image[0, 5:80:20]
    array([191, 191, 191, 191], dtype=uint8)
    """
    if not period > 0:
        raise InputError(f"`period=` must be a positive number of pixels, not {period!r}")
    wave = np.sin(2 * np.pi * (np.arange(check_integer(size, "size", 2)) % period) / period)
    return _scale_to_uint8(wave[:, None] + wave)


def equal_histogram_images(size: int = 80, *, seed: int = 0) -> dict[str, np.ndarray]:
    """Return "random", "stripes" and "checkerboard" images with eight equally frequent levels.

    They are (size, size) uint8 from 0 to 7, and `size` is a multiple of 8.

    Examples
    --------
    >>> {name: int((image == 3).sum()) for name, image in equal_histogram_images().items()}
    {'random': 800, 'stripes': 800, 'checkerboard': 800}
    """
    if check_integer(size, "size", 2) % LEVEL_COUNT:
        raise InputError(f"`size=` must be a multiple of {LEVEL_COUNT}, not {size}")
    y, x = np.indices((size, size))
    stripes, square_size = x // (size // LEVEL_COUNT), size // 4
    images = {
        "random": np.random.default_rng(seed).permutation(stripes.ravel()).reshape(size, size),
        "stripes": stripes,
        "checkerboard": (2 * (y // square_size) + 3 * (x // square_size)) % LEVEL_COUNT,
    }
    return {name: image.astype(np.uint8) for name, image in images.items()}


def _scale_to_uint8(values: np.ndarray) -> np.ndarray:
    return np.rint(255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)
