"""Cell sizes, cell areas and periodic axes of a grid, derived from its coordinates."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from ..core.geography import find_coordinate
from ..core.labels import Labels

KM_PER_DEGREE = 111.195
_KM_PER_UNIT = dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1e-3) | {"km": 1.0}
_AREA_UNITS = re.compile(r"(k|c|kilo|centi)?m(et(er|re)s?)?\s*(\^|\*\*)?[2²]")
# An axis is periodic if its two ends are at most this many cells apart.
_MAX_SEAM_CELLS = 1.5


class Geometry(NamedTuple):
    """The spatial layout of the frames of a record. None means that it is not known."""

    areas: np.ndarray | None = None
    """Cell areas with mean 1, in the shape of a frame."""
    periodic: tuple[bool, bool] = (False, False)
    """Whether the first and last row, and the first and last column, are neighbours."""
    pixel_km: tuple[float, float] | None = None
    """The mean distance between adjacent rows and between adjacent columns."""
    map_coordinates: tuple[np.ndarray, np.ndarray] | None = None
    """(H, W) vertical and horizontal position of each cell on a map."""

    def convert_blur_to_km(self, blur: float) -> float | None:
        """Convert `blur` from pixels, using the geometric mean of a pixel's height and width."""
        return None if self.pixel_km is None else blur * math.sqrt(math.prod(self.pixel_km))


def detect_geometry(labels: Labels) -> Geometry:
    """Derive the geometry of the frames from the coordinates in `labels`."""
    if len(labels.dims) not in (2, 3):
        return Geometry()
    coords = {
        name: coord
        for name, coord in labels.coords.items()
        if coord.dims and coord.dtype.kind in "iuf"
    }
    known_sizes = {dim: size for coord in coords.values() for dim, size in coord.sizes.items()}
    sizes = {dim: known_sizes.get(dim, 0) for dim in labels.dims[1:]}
    if not all(sizes.values()):
        return Geometry()
    grids = {name: coord.set_dims(sizes).values for name, coord in coords.items()}
    latitude, longitude = (find_coordinate(coords, axis) for axis in ("latitude", "longitude"))
    geometry = Geometry()
    if len(sizes) == 2 and all(dim in coords for dim in sizes):
        rows, columns = (grids[dim] for dim in sizes)
        km_per_unit = [_KM_PER_UNIT.get(_get_units(coords[dim])) for dim in sizes]
        geometry = Geometry(map_coordinates=(rows, columns))
        if all(km_per_unit) and 1 not in sizes.values():
            steps = [np.median(np.abs(np.diff(coords[dim].values.astype(float)))) for dim in sizes]
            height, width = map(float, np.multiply(steps, np.array(km_per_unit)))
            geometry = geometry._replace(pixel_km=(height, width))
    if len(sizes) == 2 and latitude is not None and longitude is not None:
        spherical = _measure_spherical_grid(grids[latitude], grids[longitude])
        if spherical is not None:
            # A projected grid keeps its own axes, in which it is rectangular.
            geometry = geometry._replace(areas=spherical.areas) if geometry.pixel_km else spherical
    for name, coord in coords.items():
        if coord.ndim == len(sizes) and _AREA_UNITS.fullmatch(_get_units(coord)):
            areas = np.nan_to_num(grids[name].astype(float)).clip(0)
            if areas.any():
                return geometry._replace(areas=areas / areas.mean())
    if geometry.areas is None and sizes.get(latitude, 0) > 1:  # Zonal means, or a section.
        latitudes = grids[latitude].astype(float)
        heights = np.gradient(latitudes, axis=list(sizes).index(latitude))
        areas = np.abs(heights * np.cos(np.radians(latitudes)))
        if np.abs(latitudes).max() < 90.001 and ((heights > 0).all() or (heights < 0).all()):
            return geometry._replace(areas=areas / areas.mean())
    return geometry


def _get_units(coord: Any) -> str:
    return str(coord.attrs.get("units", "")).strip().lower()


def _measure_spherical_grid(latitudes: np.ndarray, longitudes: np.ndarray) -> Geometry | None:
    """Measure a rectilinear or curvilinear grid from the (H, W) degrees of its cell centres."""
    if 1 in latitudes.shape or not ((np.abs(latitudes) < 90.001) & np.isfinite(longitudes)).all():
        return None
    latitudes, longitudes = latitudes.astype(float), longitudes.astype(float)
    cosines = np.cos(np.radians(latitudes)).clip(0)
    unwrapped = _unwrap_degrees(longitudes.T).T, _unwrap_degrees(longitudes)
    north = np.gradient(latitudes)
    east = [np.gradient(unwrapped[axis], axis=axis) * cosines for axis in (0, 1)]
    areas = np.abs(north[0] * east[1] - north[1] * east[0])
    if not areas.any():
        return None
    height, width = (KM_PER_DEGREE * np.hypot(north, east).mean(axis=(1, 2))).tolist()
    periodic = _is_periodic(unwrapped[0].T), _is_periodic(unwrapped[1])
    map_coordinates = latitudes, _unwrap_degrees(unwrapped[1].T).T
    return Geometry(areas / areas.mean(), periodic, (height, width), map_coordinates)


def _unwrap_degrees(longitudes: np.ndarray) -> np.ndarray:
    """Remove the jumps of 360° along each row of `longitudes`."""
    has_jumps = np.abs(np.diff(longitudes)).max() > 180
    return np.unwrap(longitudes, period=360) if has_jumps else longitudes


def _is_periodic(longitudes: np.ndarray) -> bool:
    """Whether the rows of unwrapped `longitudes` circle the globe."""
    extent = np.median(np.abs(longitudes[:, -1] - longitudes[:, 0]))
    return bool(extent * (1 + _MAX_SEAM_CELLS / (longitudes.shape[1] - 1)) >= 360)
