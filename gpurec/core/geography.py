"""Latitude and longitude coordinates of labelled arrays."""

import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

DEGREE_TOLERANCE = 1e-4
"""The rounding error allowed in a float32 coordinate, in degrees."""

_NAME_PATTERNS = {
    "latitude": r"(nav_|[tx])?lat(itude|_m)?",
    "longitude": r"(nav_|[tx])?lon(g|gitude|g_m)?",
}
_UNIT_PATTERNS = {"latitude": r"deg(rees?)?[ _]?n(orth)?", "longitude": r"deg(rees?)?[ _]?e(ast)?"}


def find_coordinate(
    coords: Mapping[Any, Any], axis: Literal["latitude", "longitude"]
) -> Hashable | None:
    """Return the name of the non-scalar coordinate for `axis`, by name, units or standard name."""
    for name, coordinate in getattr(coords, "variables", coords).items():
        attrs = coordinate.attrs
        if coordinate.ndim and (
            re.fullmatch(_NAME_PATTERNS[axis], str(name), re.IGNORECASE)
            or re.fullmatch(_UNIT_PATTERNS[axis], str(attrs.get("units")), re.IGNORECASE)
            or attrs.get("standard_name") == axis
        ):
            return name
    return None


def join_longitude_seam(field: "xr.DataArray") -> "xr.DataArray":
    """Reorder a regional grid that is stored in two halves around longitude 0 or 180.

    The result has increasing longitudes. Any other `field` is returned unchanged.
    """
    name = find_coordinate(field.coords, "longitude")
    if name not in field.dims or field.ndim != 3 or field.sizes[name] < 3:
        return field
    longitudes = field.coords.variables[name].values
    steps = np.abs(np.diff(longitudes))
    step = np.median(steps)
    if steps.max() <= 3 * step or np.ptp(longitudes) + 2.01 * step < 360:
        return field
    wrapped = np.sort(longitudes % 360)
    west = wrapped[np.argmax(np.diff(wrapped, prepend=wrapped[-1] - 360))]
    return select_eastward(field, name, float(west), np.ones(len(longitudes), bool))


def compute_degrees_east(longitudes: np.ndarray, west: float) -> np.ndarray:
    """Return the eastward distance of `longitudes` from `west`, from 0 to 360."""
    return (longitudes.astype(float) - west + DEGREE_TOLERANCE) % 360 - DEGREE_TOLERANCE


def select_eastward(
    field: "xr.DataArray", name: Hashable, west: float, mask: np.ndarray
) -> "xr.DataArray":
    """Select the columns in `mask` eastward from `west`, with increasing longitudes in `name`."""
    coordinate = field[name]
    # `unique` also drops the repeated column of a global grid that has both 0 and 360.
    offsets, indices = np.unique(
        compute_degrees_east(coordinate.values[mask], west).round(6), return_index=True
    )
    columns = np.flatnonzero(mask)[indices]
    longitudes = coordinate.values[columns]
    longitudes = longitudes + 360 * np.rint(
        (longitudes[0] + offsets - offsets[0] - longitudes) / 360
    )
    if longitudes[-1] >= 360:
        longitudes -= 360
    labels = coordinate.dims, longitudes.astype(coordinate.dtype), coordinate.attrs
    return field.isel({coordinate.dims[0]: columns}).assign_coords({name: labels})
