"""`open_field`: joins the frames of all files in time order, and selects a period and a region."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.core.indexing import LazilyIndexedArray

from ...core.geography import DEGREE_TOLERANCE, join_longitude_seam
from ...errors import InputError
from ..nodata import Missing, parse_missing
from ..paths import (
    NETCDF_SUFFIXES,
    RASTER_SUFFIXES,
    TEXT_SUFFIXES,
    PathLike,
    expand_paths,
    format_items,
    restore_natural_order,
)
from .axes import Level, is_level
from .concatenation import ConcatenatedFrames, FrameFile
from .frames import open_frame_files
from .masking import STORAGE_ATTRS
from .netcdf import DatasetFile
from .region import select_region


def open_field(
    paths: PathLike | Iterable[PathLike],
    variable: str | None = None,
    calendar: str | None = None,
    *,
    level: Level = None,
    region: Sequence[float] | None = None,
    start: Any = None,
    end: Any = None,
    missing: Missing = "auto",
) -> xr.DataArray:
    """Open a record of frames without loading it.

    Parameters
    ----------
    paths : path or list of paths
        netCDF files, Zarr stores, .npy arrays, TIFF stacks or images; a glob pattern or a directory
        expands to its files. Dated files are sorted by date. Numbered files are in natural order
        (frame2 before frame10), unless a list gives them in an order that is not alphabetical.
    variable : str, optional
        Required if the file has several fields; ``"group/name"`` for one inside a group.
    calendar : str, optional
        Replaces the calendar that the file declares.
    level : float, str or dict, optional
        The coordinate value to select along a depth, height or ensemble axis; a dict or
        ``"member=1,level=850"`` if there are several such axes.
    region : (south, north, west, east), optional
        In degrees, edges included. It runs eastward from `west`, across 0 or 180 if necessary, and
        longitudes may start at -180 or at 0 regardless of the file's convention.
    start, end : str, date or number, optional
        The first and last time to select, as ``"1997"``, ``"1997-06"`` or ``"1997-06-15"``; step
        numbers if the record has no dates.
    missing : "auto" or list of float
        No-data codes in addition to those that the file declares. If it declares none, ``"auto"``
        detects codes such as -9999, with a warning; ``[]`` keeps them as data, and also the
        measurements outside a floating-point ``valid_range``.

    Returns
    -------
    xarray.DataArray, shape (T, H, W) or (T, stations)
        Its first dimension is ``"time"``, and missing values are NaN. CF time bounds are the
        coordinates ``time_start`` and ``time_end``. Indexing reads only the selected values and
        caches nothing; ``.load()`` keeps them in memory.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     np.save(f"{directory}/frames.npy", np.ones((30, 4, 5)))
    ...     open_field(f"{directory}/frames.npy", start=10).sizes
    Frozen({'time': 20, 'y': 4, 'x': 5})
    """
    sources = expand_paths(paths, [NETCDF_SUFFIXES | {".zarr"}, RASTER_SUFFIXES, {".npy"}])
    sources = restore_natural_order(sources)
    codes = parse_missing(missing)
    files = _open_files(sources, codes == [], variable=variable, calendar=calendar, level=level)
    label = format_items((path.name for path in sources), 3)

    times = _read_times(files, calendar)
    order = _select_period(times["time"], start, end, label)
    times = {name: values[order] for name, values in times.items()}
    frame_indices = np.concatenate([np.arange(file.shape[0]) for file in files])[order]
    file_indices = np.repeat(np.arange(len(files)), [file.shape[0] for file in files])[order]
    _check_unique_times(times["time"], files, file_indices)
    used_indices, file_indices = np.unique(file_indices, return_inverse=True)
    files = [files[index] for index in used_indices]

    frames = ConcatenatedFrames(files, file_indices, frame_indices, codes)
    field = _build_data_array(frames, times)
    field.attrs["source"] = label
    if region is None:
        field = join_longitude_seam(field)
    else:
        field, frames.excluded_pixels = select_region(field, region)
    field.encoding["source"] = [str(path) for path in sources]
    field.set_close(getattr(files[0], "close_file", None))
    return field


def _open_files(paths: list[Path], keep_codes: bool, **options: Any) -> Sequence[FrameFile]:
    if tables := [path for path in paths if path.suffix.lower() in TEXT_SUFFIXES - {".dat"}]:
        raise InputError(
            f"{tables[0]} is a table, but a field is netCDF, Zarr, .npy or images; for a series, "
            "use gpurec rqa, or pass gpurec.read_series(path) to gpurec.driving_force"
        )
    undated = [path for path in paths if path.suffix.lower() in RASTER_SUFFIXES | {".npy"}]
    if not undated:
        variable, level = options["variable"], options["level"]
        files = [first := DatasetFile(paths[0], variable, level, keep_open=len(paths) == 1)]
        files += [DatasetFile(p, variable or str(first.name), level, False) for p in paths[1:]]
        if 0 not in first.shape and first.has_stale_range(keep_codes):
            for file in files:
                file.set_decoder(use_range=False)
        return files
    if len(undated) < len(paths):
        other = next(path for path in paths if path not in undated)
        raise InputError(f"{undated[0]} and {other} have different formats; pass only one format")
    for name, value in options.items():
        if value is not None:
            raise InputError(f"`{name}=` applies to netCDF and Zarr, not to {paths[0]}")
    return open_frame_files(paths)


def _read_times(files: Sequence[FrameFile], calendar: str | None) -> dict[str, np.ndarray]:
    """Return the time coordinates of all frames: dates, stored step numbers or indices."""
    if empty := [file for file in files if 0 in file.shape]:
        raise InputError(f"{empty[0].path} is empty: its shape is {empty[0].shape}")
    axes = [file.times for file in files if isinstance(file, DatasetFile)]
    dated = [axis for axis in axes if axis.values is not None]
    # Frames exported from one dataset all inherit its `time_coverage_start`.
    is_coverage = len(dated) > 1 and all(axis.is_coverage_start for axis in dated)
    if is_coverage and np.ptp([axis.values for axis in dated]) == 0:
        dated = []
    if dated and len(dated) == len(axes):
        from .calendars import decode_times  # undated files are read without cftime

        return decode_times(axes, calendar)
    steps = [axis.steps for axis in axes if axis.steps is not None]
    if len(steps) == len(files):
        return {"time": np.concatenate(steps)}
    if dated:
        undated = next(axis for axis in axes if axis.values is None)
        raise InputError(
            f"{dated[0].path} has dates but {undated.path} has none, so their order is unknown"
        )
    return {"time": np.arange(sum(file.shape[0] for file in files))}


def _select_period(times: np.ndarray, start: Any, end: Any, label: str) -> np.ndarray:
    """Return the indices of the `times` from `start` to `end`, in time order."""
    order = np.argsort(times, kind="stable")
    if start is None and end is None:
        return order
    is_dated = times.dtype.kind in "MO"
    period = slice(_parse_limit(start, "start", is_dated), _parse_limit(end, "end", is_dated))
    try:
        selected = xr.DataArray(order, {"time": times[order]}).sel(time=period).values
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"`start=` or `end=` is not a valid date: {error}") from error
    if not selected.size:
        first, last = map(_format_time, times[order[[0, -1]]])
        raise InputError(
            f"`start=` and `end=` select no frame of {label}, which runs from {first} to {last}"
        )
    return selected


def _parse_limit(value: Any, name: str, is_dated: bool) -> str | float | None:
    if value is None:
        return None
    text = str(value).strip()
    if is_dated and re.fullmatch(r"-?\d{4,5}(-\d\d(-\d\d([T ][\d:.]+)?)?)?", text):
        return text.replace(" ", "T")
    if not is_dated and re.fullmatch(r"-?\d+(\.\d*)?", text):
        return float(text)
    expected = "a date such as 1997, 1997-06 or 1997-06-15" if is_dated else "a step number"
    raise InputError(f"`{name}=` must be {expected} for this record, not {text!r}")


def _format_time(time: Any) -> str:
    text = str(time.astype("datetime64[s]") if isinstance(time, np.datetime64) else time)
    return re.sub(r"[T ]00:00:00$", "", text)


def _check_unique_times(times: np.ndarray, files: Sequence[FrameFile], indices: np.ndarray) -> None:
    """Raise if the sorted `times`, which come from ``files[indices]``, repeat."""
    repeats = np.flatnonzero(times[1:] == times[:-1])
    if repeats.size:
        paths = [files[index].path for index in np.unique(indices[np.r_[repeats, repeats + 1]])]
        texts = dict.fromkeys(map(_format_time, times[repeats]))
        raise InputError(
            f"timestamps are repeated in {format_items(paths, 4)}: {format_items(texts, 5)}; "
            "pass each time step once, or exclude these with `start=` or `end=`"
        )


def _build_data_array(frames: ConcatenatedFrames, times: dict[str, np.ndarray]) -> xr.DataArray:
    first, *others = frames.files
    coords: dict[Any, Any] = {k: xr.Variable(("time",), v, fastpath=True) for k, v in times.items()}
    if not isinstance(first, DatasetFile):
        dims = ("time", "y", "x") if len(frames.shape) == 3 else ("time", "station")
        name = first.path.resolve().parent.name if others else first.path.stem
        return xr.DataArray(xr.Variable(dims, LazilyIndexedArray(frames)), coords, name=name)
    varying = {n for o in others if isinstance(o, DatasetFile) for n in _compare_files(first, o)}
    coords |= {name: value for name, value in first.coords.items() if name not in varying}
    stale = {*STORAGE_ATTRS, "actual_range"}
    attrs = {name: value for name, value in first.variable.attrs.items() if name not in stale}
    values = xr.Variable(("time", *first.frame_dims), LazilyIndexedArray(frames), attrs)
    field = xr.DataArray(values, coords, name=first.name)
    if None not in first.chunks:
        field.encoding["preferred_chunks"] = dict(zip(field.dims, first.chunks, strict=True))
    return field


def _compare_files(first: DatasetFile, other: DatasetFile) -> list[Any]:
    """Return the scalar coordinates that differ. Raise if the grid, the level or the units do.

    Such a change between files would appear as a driving force.
    """
    units = [str(file.variable.attrs.get("units", "")) for file in (first, other)]
    if all(units) and _normalise_units(units[0]) != _normalise_units(units[1]):
        raise InputError(
            f"{first.name} is in {units[0]} in {first.path} but in {units[1]} in {other.path}; "
            "convert one, or correct its units attribute"
        )
    varying = []
    for name in first.coords.keys() & other.coords.keys():
        expected, actual = first.coords[name].values, other.coords[name].values
        if np.array_equal(expected, actual) or (
            expected.dtype.kind in "iuf"
            and expected.shape == actual.shape
            and np.allclose(expected, actual, 1e-6, DEGREE_TOLERANCE, equal_nan=True)
        ):
            continue
        if expected.ndim or is_level(xr.DataArray(first.coords[name], name=name)):
            raise InputError(
                f"{name} differs between {first.path} and {other.path}; all files must share "
                "one grid, in the same order, and one level"
            )
        varying.append(name)
    return varying


def _normalise_units(units: str) -> str:
    letters = re.sub(r"deg(rees?)?|[\s_*^°]", "", units.lower())
    return {"celsius": "c", "kelvin": "k"}.get(letters, letters)
