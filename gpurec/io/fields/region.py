"""Selection of a latitude-longitude box from a regular grid, a curvilinear grid or stations."""

from typing import Any

import numpy as np
import xarray as xr

from ...core.geography import (
    DEGREE_TOLERANCE,
    compute_degrees_east,
    find_coordinate,
    select_eastward,
)
from ...errors import InputError


def select_region(field: xr.DataArray, region: Any) -> tuple[xr.DataArray, np.ndarray | None]:
    """Return the part of `field` in `region` (south, north, west, east), eastward from west.

    A curvilinear grid is cut to the bounding rows and columns. The second result then marks the
    cells of the uncut grid that are outside `region`.
    """
    south, north, west, east = _parse_region(region)
    source = field.attrs["source"]
    names = find_coordinate(field.coords, "latitude"), find_coordinate(field.coords, "longitude")
    if None in names:
        raise InputError(
            f"`region=` needs latitudes and longitudes, which {source} lacks; "
            "select by index with .isel()"
        )
    lat, lon = (field[name].variable for name in names)
    width = 360 if east - west >= 360 else (east - west) % 360
    offsets = compute_degrees_east(lon.values, west)
    columns = offsets <= width + DEGREE_TOLERANCE
    rows = (lat >= south - DEGREE_TOLERANCE) & (lat <= north + DEGREE_TOLERANCE)
    inside = (rows & xr.Variable(lon.dims, columns)).set_dims(field[0].sizes).values
    if not inside.any():
        raise InputError(
            f"`region=` (south, north, west, east) contains no point of {source}, which spans "
            f"latitudes {lat.min().values:g} to {lat.max().values:g} and longitudes "
            f"{lon.min().values:g} to {lon.max().values:g}"
        )
    if inside.ndim == 1:
        return field[:, np.flatnonzero(inside)], None
    if lat.ndim == 2 or lon.ndim == 2:
        row_indices = np.flatnonzero(inside.any(axis=1))
        column_indices = _find_cyclic_range(inside.any(axis=0))
        return field[:, row_indices[0] : row_indices[-1] + 1, column_indices], ~inside
    # The largest step may be the seam, so the second largest is the grid spacing.
    spacing = np.sort(np.abs(np.diff(lon.values)))[-2:-1]
    max_gap = np.diff(np.sort(offsets[columns])).max(initial=0)
    if spacing.size and max_gap > 3 * spacing[0] and not columns.all():
        raise InputError(
            f"`region=` includes both ends of {source} but not its middle; "
            "a region runs eastward from its third number to its fourth"
        )
    field = field.isel({lat.dims[0]: np.flatnonzero(rows.values)})
    return select_eastward(field, names[1], west, columns), None


def _parse_region(region: Any) -> tuple[float, float, float, float]:
    try:
        south, north, west, east = map(float, region)
    except (TypeError, ValueError):
        south = north = west = east = np.nan
    if not (-90 <= south <= north <= 90 and np.isfinite(west + east)):
        raise InputError(
            "`region=` must be south, north, west, east in degrees, with "
            f"-90 <= south <= north <= 90, not {region!r}"
        )
    return south, north, west, east


def _find_cyclic_range(mask: np.ndarray) -> np.ndarray:
    """Return consecutive indices that cover `mask`; they wrap if it is true at both ends."""
    indices = np.flatnonzero(mask)
    if not (mask[0] and mask[-1]) or mask.all():
        return np.arange(indices[0], indices[-1] + 1)
    gap = np.argmax(np.diff(indices))
    return np.r_[indices[gap + 1] : len(mask), : indices[gap] + 1]
