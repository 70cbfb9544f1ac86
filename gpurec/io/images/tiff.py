"""TIFF images and stacks, decoded by tifffile and interpreted according to their tags."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.channels import apply_alpha, replace_with_nan
from ...errors import InputError, warn_user
from .raster import ORIENTATION_TAG, apply_orientation

_GDAL_NODATA_TAG = 42113
_PARK_HEIGHTS_TAG = 50434
# Values of the PhotometricInterpretation tag.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB = 0, 1, 2, 3, 5, 6, 8
_PILLOW_MODES = {_CMYK: "CMYK", _YCBCR: "YCbCr", _LAB: "LAB"}
_COLOUR_SPACES = (_RGB, _PALETTE, *_PILLOW_MODES)

# tifffile logs no-data tags and truncation, which this module handles; keep that off stderr.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffStack:
    """The planes of a TIFF file, read on demand.

    If `allow_bands` is true, the bands of a single page that is not in colour are its planes.
    """

    page_indices: Sequence[int]
    mask_indices: Sequence[int]

    def __init__(self, path: Path, allow_bands: bool = False) -> None:
        import tifffile

        self.path = path
        with tifffile.TiffFile(path) as file:
            _check_complete(file, path)
            series, page = file.series[0], file.series[0].keyframe
            _check_supported(series, page, path)
            self.orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
            self.stored_size = (page.imagelength, page.imagewidth)
            self.size = self.stored_size[::-1] if self.orientation > 4 else self.stored_size
            is_8_bit = page.dtype == bool or page.photometric == _PALETTE
            self.dtype = np.dtype(np.uint8 if is_8_bit else page.dtype)
            nodata = page.tags.valueof(_GDAL_NODATA_TAG, "").strip().replace(",", ".")
            self.nodata = float(nodata) if nodata and nodata.lower() != "nan" else None
            is_single_band = page.axes == "YX" and page.photometric == _BLACK_IS_ZERO
            # Uncompressed consecutive planes are memory-mapped; ImageJ may write one IFD for all.
            self.offset = series.dataoffset if len(file.series) == 1 and is_single_band else None
            self.stored_dtype = series.dtype.newbyteorder(file.byteorder)
            if self.offset:
                self.page_indices, self.mask_indices = range(series.size // page.size), []
            else:
                self.page_indices, self.mask_indices = _find_pages(file, page, path)
            band_count = _count_bands(page, path)
        self.has_band_planes = band_count not in (1, 3)
        if self.has_band_planes and (not allow_bands or len(self.page_indices) > 1):
            raise InputError(f"{path} has {band_count} bands; save one band, or three for colour")
        self.plane_count = band_count if self.has_band_planes else len(self.page_indices)
        sample_count = len(self.page_indices) * math.prod(self.size) * band_count
        self.nbytes = sample_count * self.dtype.itemsize

    def read_planes(self, span: slice = slice(None), *box: slice) -> np.ndarray:
        """Return the `box` of the planes in `span`, as (planes, H, W, 1 or 3).

        If `box` is given, the result may be a read-only memory map.
        """
        import tifffile

        if self.offset:
            dtype, shape = self.stored_dtype, (self.plane_count, *self.stored_size, 1)
            planes = (
                np.memmap(self.path, dtype, "r", self.offset, shape)
                if box
                else np.fromfile(self.path, dtype, math.prod(shape), offset=self.offset)
            )
            planes = apply_orientation(planes.reshape(shape), self.orientation)
            pixels = np.asarray(planes[span, *box], self.dtype)
            return self._mask_nodata(pixels, pixels)
        with tifffile.TiffFile(self.path) as file:
            if self.has_band_planes:
                return np.moveaxis(self._decode_page(file, 0)[box][..., span], -1, 0)[..., None]
            indices = range(self.plane_count)[span]
            if len(indices) == 1:  # avoids the copy that `stack` makes
                return self._decode_page(file, indices[0])[box][None]
            return np.stack([self._decode_page(file, index)[box].copy() for index in indices])

    def _decode_page(self, file: Any, index: int) -> np.ndarray:
        page = file.pages[self.page_indices[index]].aspage()
        # tifffile fills the absent tiles of a sparse file with 0 if it cannot cast the no-data tag.
        is_sparse = self.nodata is not None and 0 in page.databytecounts
        options = {"fillvalue": page.dtype.type(self.nodata)} if is_sparse else {}
        samples = page.asarray(**options).reshape(page.shaped)[:, 0]
        samples = np.moveaxis(samples, 0, -1).reshape(*self.stored_size, -1)
        pixels = self._mask_nodata(_convert_colours(samples, page), samples)
        for alpha_index in _find_alpha_samples(page):
            pixels = apply_alpha(pixels, samples[..., [alpha_index]])
        if self.mask_indices:
            mask = np.atleast_3d(file.pages[self.mask_indices[index]].asarray())
            pixels = pixels if mask.all() else replace_with_nan(pixels, mask == 0)
        return apply_orientation(pixels, self.orientation)

    def _mask_nodata(self, pixels: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Return `pixels` with NaN where the stored `samples` equal the declared no-data value."""
        if self.nodata is None:
            return pixels
        samples = samples[..., : pixels.shape[-1]]
        if abs(self.nodata) > 1e38:  # the limit of float32, which writers round to 6 or more digits
            return replace_with_nan(pixels, samples * math.copysign(1, self.nodata) > 1e38)
        return replace_with_nan(pixels, samples == self.nodata)


def _check_complete(file: Any, path: Path) -> None:
    """Raise if the file is truncated. tifffile only logs that, and returns the remaining pages."""
    handle, series = file.filehandle, file.series[0]
    plane_count = series.size // (series.keyframe.size or 1)
    if series.dataoffset and plane_count > 1 and series.kind in ("shaped", "imagej"):
        is_complete = series.dataoffset + series.nbytes <= handle.size
    else:
        page = file.pages[-1]
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        handle.seek(file.pages.next_page_offset)
        is_last_page = not any(handle.read(file.tiff.offsetsize))
        image_count = len(file.pages) * series.keyframe.samplesperpixel
        has_all_images = image_count >= (file.imagej_metadata or {}).get("images", 0)
        is_complete = is_last_page and has_all_images and max(ends, default=0) <= handle.size
    if not is_complete:
        raise InputError(f"{path} is truncated at {handle.size} bytes; copy or export it again")


def _check_supported(series: Any, page: Any, path: Path) -> None:
    if _PARK_HEIGHTS_TAG in page.tags:
        raise InputError(
            f"{path} is a Park AFM scan, whose TIFF image is only a preview of the heights; "
            "export them as a text matrix, for example with Gwyddion"
        )
    axes = zip(series.axes, series.shape[: series.ndim - page.ndim], strict=False)
    if len(stacked := [f"{axis}={size}" for axis, size in axes if size > 1]) > 1:
        raise InputError(
            f"{path} stacks its planes along several axes ({', '.join(stacked)}); "
            "save one channel and one stack axis"
        )
    if page.imagedepth > 1:
        raise InputError(f"{path} has volumetric tiles; save it with one page for each plane")


def _find_pages(file: Any, keyframe: Any, path: Path) -> tuple[list[int], list[int]]:
    """Return the page indices of the planes, and of their transparency masks if they have any."""
    file.pages.useframes = False
    pages = {index: page.aspage() for index, page in enumerate(file.pages)}
    pages = {index: page for index, page in pages.items() if not page.is_reduced} or pages
    masks = [index for index, page in pages.items() if page.is_mask]
    images = {index: page for index, page in pages.items() if not page.is_mask}
    planes = [index for index, page in images.items() if page.shape == keyframe.shape]
    # A single image may be followed by a smaller preview that is not marked as such.
    is_largest = keyframe.size >= max(page.size for page in images.values())
    if len(planes) < len(images) and not (len(planes) == 1 and is_largest):
        raise InputError(f"the planes of {path} differ in size; save them as separate files")
    return planes, masks if len(masks) == len(planes) else []


def _find_alpha_samples(page: Any) -> list[int]:
    """Return the indices of the samples that the ExtraSamples tag declares as alpha."""
    first = page.samplesperpixel - len(page.extrasamples)
    return [index for index, kind in enumerate(page.extrasamples, first) if kind]


def _count_bands(page: Any, path: Path) -> int:
    """Return the number of channels that `_convert_colours` gives, and report any omitted band."""
    band_count = page.samplesperpixel - len(_find_alpha_samples(page))
    if page.photometric not in _COLOUR_SPACES:
        return band_count
    if band_count > 3 + (page.photometric == _CMYK):
        warn_user(f"{path} is read as colour, without its bands that are neither colour nor alpha")
    return 3


def _convert_colours(samples: np.ndarray, page: Any) -> np.ndarray:
    """Convert `samples` to RGB or to bands in which zero is black, without alpha."""
    photometric = page.photometric
    if photometric == _PALETTE:
        palette = page.colormap.T
        palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        return palette[samples[..., 0].astype(np.uint16)]
    # tifffile converts YCbCr only under JPEG compression.
    if photometric in _PILLOW_MODES and not (photometric == _YCBCR and page.compression in (6, 7)):
        from PIL import Image

        if samples.dtype != np.uint8:
            raise ValueError(f"{_PILLOW_MODES[photometric]} needs 8 bits; save the image as RGB")
        data = samples[..., : 3 + (photometric == _CMYK)].tobytes()
        image = Image.frombytes(_PILLOW_MODES[photometric], samples.shape[1::-1], data)
        return np.array(image.convert("RGB"))
    if photometric in _COLOUR_SPACES:
        return samples[..., :3]
    pixels = samples[..., : page.samplesperpixel - len(_find_alpha_samples(page))]
    # Floating-point samples have no maximum to invert about; ImageJ uses the tag for display only.
    if photometric == _WHITE_IS_ZERO and pixels.dtype.kind != "f":
        pixels = 2**page.bitspersample - 1 - pixels if pixels.dtype.kind == "u" else ~pixels
    return pixels * np.uint8(255) if pixels.dtype == bool else pixels
