"""PNG, JPEG and the other raster formats except TIFF."""

import threading
from pathlib import Path
from typing import Any

import numpy as np

from ...backend.resources import get_free_memory
from ...backend.settings import format_size
from ...errors import InputError, TooLargeError

ORIENTATION_TAG = 274
# Above this size, libpng decodes a PNG faster than Pillow, which makes copies.
_LARGE_IMAGE_BYTES = 4 * 2**20
# Querying the free memory takes longer than reading a small image.
_MIN_CHECKED_BYTES = 32 * 2**20
# Pillow's image, the bytes that it exports, and the array.
_PILLOW_COPY_COUNT = 3
_MAX_EXIF_BYTES = 2**16
_PIXEL_LIMIT_LOCK = threading.Lock()


def read_raster(path: Path, max_bytes: int | None = None) -> np.ndarray:
    """Decode an image to (H, W, channels), with its palette and EXIF orientation applied."""
    from PIL import Image

    # `check_decoded_size` replaces Pillow's pixel limit, which is a global.
    with _PIXEL_LIMIT_LOCK:
        pixel_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            image = Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = pixel_limit
    with image:
        if image.format in ("GIF", "PNG", "WEBP") and getattr(image, "is_animated", False):
            raise InputError(f"{path} is an animation; save it as separate files or a TIFF stack")
        mode = _get_output_mode(image)
        is_16_bit = image.format == "PNG" and ";16" in str(image.tile[0].args)
        size = image.width * image.height * Image.getmodebands(mode) * (1 + is_16_bit)
        # Pillow has no 16-bit mode with colour or alpha.
        needs_16_bit_channels = is_16_bit and (mode != "I;16" or image.has_transparency_data)
        if image.format == "PNG" and (needs_16_bit_channels or size > _LARGE_IMAGE_BYTES):
            import imagecodecs

            check_decoded_size(path, size, max_bytes)
            pixels = imagecodecs.png_decode(encoded := np.memmap(path, mode="r"))
            if b"eXIf" in encoded[-_MAX_EXIF_BYTES:].tobytes():
                image.getexif()  # reads the chunks that follow the pixels
        else:
            check_decoded_size(path, _PILLOW_COPY_COUNT * size, max_bytes)
            pixels = np.array(image if mode == image.mode else image.convert(mode))
        pixels = pixels.reshape(image.height, image.width, -1)
        # The PNG subclass overrides `getexif` to decode the pixels first.
        return apply_orientation(pixels, Image.Image.getexif(image).get(ORIENTATION_TAG, 1))


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Reorient `pixels` (..., H, W, channels) according to a TIFF or EXIF `orientation`."""
    pixels = pixels.swapaxes(-3, -2) if orientation in (5, 6, 7, 8) else pixels
    pixels = np.flip(pixels, -3) if orientation in (3, 4, 7, 8) else pixels
    return np.flip(pixels, -2) if orientation in (2, 3, 6, 7) else pixels


def check_decoded_size(path: Path, size: int, max_bytes: int | None) -> None:
    """Raise if `size` bytes exceed `max_bytes`, which defaults to the free memory."""
    if size > _MIN_CHECKED_BYTES and size > (limit := max_bytes or get_free_memory()):
        remedy = "raise `memory_limit=`" if max_bytes else "use a machine with more memory"
        raise TooLargeError(
            f"decoding {path} needs {format_size(size)}, but the memory limit is "
            f"{format_size(limit)}; {remedy}, or save a smaller image"
        )


def _get_output_mode(image: Any) -> str:
    """Return the Pillow mode that holds `image` as grey or RGB, with alpha if it has any."""
    if image.mode in ("1", "L"):
        return "LA" if image.has_transparency_data else "L"
    if image.mode in ("RGB", "P", "PA", "CMYK", "YCbCr", "LAB", "HSV"):
        return "RGBA" if image.has_transparency_data else "RGB"
    return image.mode
