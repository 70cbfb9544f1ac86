"""`read_image` and `open_images`."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ...backend.settings import parse_size
from ...core.channels import normalise_channels
from ...errors import InputError
from ..nodata import Missing, mask_nodata, parse_missing
from ..paths import (
    RASTER_SUFFIXES,
    TEXT_SUFFIXES,
    TIFF_SUFFIXES,
    PathLike,
    expand_paths,
    wrap_read_errors,
)
from .raster import check_decoded_size, read_raster
from .tiff import TiffStack


def read_image(
    path: PathLike,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    missing: Missing = "auto",
    memory_limit: int | str | None = None,
) -> np.ndarray:
    """Read a PNG, JPEG or TIFF file, a .npy array, or a height map saved as text.

    The result does not depend on the storage format: grey saved as colour is grey, a palette is
    applied, alpha is dropped, 16 bits are kept, and the orientation tag is applied.

    Parameters
    ----------
    separator, decimal, header : optional
        For text files, as in `read_table`.
    missing : "auto" or list of float
        No-data codes in addition to the one that the file declares. If it declares none,
        ``"auto"`` detects codes such as -9999, with a warning; ``[]`` keeps them as data.
    memory_limit : int or str, optional
        The memory that decoding may use. By default the free memory.

    Returns
    -------
    ndarray
        (H, W) if grey, (H, W, 3) if in colour, and with a first axis of planes for a TIFF stack.
        Fully transparent pixels and no-data values are NaN.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = Path(directory, "heights.txt").write_text("# nm\\n1.5 2.0 0.5\\n0.0 2.5 1.0\\n")
    ...     read_image(f"{directory}/heights.txt")
    array([[1.5, 2. , 0.5],
           [0. , 2.5, 1. ]])
    """
    file, codes = Path(path), parse_missing(missing)
    suffix = file.suffix.lower()
    max_bytes = None if memory_limit is None else parse_size(memory_limit)
    with wrap_read_errors(file, "a NumPy array" if suffix == ".npy" else "an image"):
        if suffix in TEXT_SUFFIXES:
            from ..tables import read_height_map

            pixels, nodata = read_height_map(
                file, separator=separator, decimal=decimal, header=header
            )
            codes = codes if nodata is None else [*(codes or []), nodata]
        elif suffix in TIFF_SUFFIXES:
            stack = TiffStack(file)
            check_decoded_size(file, stack.nbytes, max_bytes)
            planes = stack.read_planes()
            pixels = normalise_channels(planes[0] if len(planes) == 1 else planes)
            codes = codes if stack.nodata is None else codes or []  # the tag is already applied
        elif suffix == ".npy":
            pixels = _read_array(file, max_bytes)
        else:
            pixels = normalise_channels(read_raster(file, max_bytes))
    return mask_nodata(pixels, "auto" if codes is None else codes, str(file))


def open_images(
    paths: PathLike | Iterable[PathLike],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    missing: Missing = "auto",
    memory_limit: int | str | None = None,
) -> "ImageFiles":
    """Return a mapping from file names to images, each read by `read_image` on lookup.

    A glob pattern or a directory expands to its files, in natural order. A directory gives its
    raster images, or if it has none its .npy files, or else its text files. The figures that gpurec
    wrote there are skipped. The options are those of `read_image`.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     np.save(f"{directory}/a.npy", np.eye(5))
    ...     [image.shape for image in open_images(directory).values()]
    [(5, 5)]
    """
    codes = parse_missing(missing)
    reader = functools.partial(
        read_image,
        separator=separator,
        decimal=decimal,
        header=header,
        missing="auto" if codes is None else codes,
        memory_limit=memory_limit,
    )
    return ImageFiles(expand_paths(paths, [RASTER_SUFFIXES, {".npy"}, TEXT_SUFFIXES]), reader)


class ImageFiles(Mapping[str, np.ndarray]):
    """Images by file name. None is cached."""

    def __init__(self, files: list[Path], reader: Callable[[Path], np.ndarray]) -> None:
        self.files = {str(file): file for file in files}
        self.reader = reader

    def __getitem__(self, name: str) -> np.ndarray:
        return self.reader(self.files[name])

    def __contains__(self, name: object) -> bool:
        return name in self.files

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __repr__(self) -> str:
        return f"<{len(self)} image files>"


def _read_array(path: Path, max_bytes: int | None) -> np.ndarray:
    check_decoded_size(path, path.stat().st_size, max_bytes)
    with path.open("rb") as file:
        array = np.lib.format.read_array(file)
    if array.dtype.kind not in "biuf" or not 2 <= array.ndim <= 4 or not array.size:
        raise InputError(f"{path} contains {array.dtype} of shape {array.shape}, not an image")
    return normalise_channels(array) if array.ndim > 2 and array.shape[-1] in (1, 3, 4) else array
