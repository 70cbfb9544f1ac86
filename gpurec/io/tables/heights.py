"""Height maps saved as text: matrices, ESRI ASCII grids, and x y z lists."""

import re

import numpy as np

from ...core.timesteps import locate_steps
from ...errors import InputError
from ..paths import PathLike
from .reader import Table, has_even_steps, load_table

_ESRI_FIELD = re.compile(r"^\s*(ncols|nrows|nodata_value)\s+([-+]?[\d.]+(?:e[-+]?\d+)?)\s*$", re.M)
# x, y and z, followed by at most an intensity, a colour and a normal vector.
_MAX_POINT_COLUMNS = 10


def read_height_map(
    path: PathLike,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
) -> tuple[np.ndarray, float | None]:
    """Return the unmasked float64 heights in `path`, and the no-data value that it declares."""
    table = load_table(path, separator, decimal, header)
    layout = table.layout
    if layout.is_truncated:
        raise InputError(f"{path} is truncated: line {layout.stop} has under {layout.width} cells")
    preamble = layout.lines.get_bytes(0, layout.start).decode().lower()
    fields = {name: float(value) for name, value in _ESRI_FIELD.findall(preamble)}
    if {"nrows", "ncols"} <= fields.keys():
        layout.warnings.clear()  # the check of the declared shape detects any excluded data line
    table.report_lines()
    axes = {re.split(r"[\W_]", name)[0].lower(): name for name in reversed(table.names)}
    if {*"xyz"} <= axes.keys():
        cells = table.cells[[axes[axis] for axis in "xyz"]]
    else:  # pandas and R write an index column without a name
        cells = table.cells.iloc[:, int(any(table.names) and not table.names[0]) :]
    for name in cells.select_dtypes(exclude="number"):
        table.get_numbers(name)  # raises an error that names the cell
    heights = cells.to_numpy(float)
    shape = fields.get("nrows", len(heights)), fields.get("ncols", heights.shape[1])
    if heights.shape != shape:
        raise InputError(
            f"{path} declares {shape[0]:g} rows of {shape[1]:g} values, "
            f"but holds {len(heights)} rows of {heights.shape[1]}"
        )
    if "nrows" not in fields:
        grid = _convert_points_to_grid(table, heights)
        heights = _check_matrix(heights, table.source) if grid is None else grid
    return heights, fields.get("nodata_value")


def _convert_points_to_grid(table: Table, points: np.ndarray) -> np.ndarray | None:
    """Return the z values as (y, x), if x and y cover more than half of a regular grid."""
    count, width = points.shape
    if not 3 <= width <= min(_MAX_POINT_COLUMNS, count - 1):
        return None
    x, y, z = points[:, :3].T
    (xs, columns), (ys, rows) = (np.unique(axis, return_inverse=True) for axis in (x, y))
    if min(len(xs), len(ys)) < 2 or len(xs) * len(ys) >= 2 * count:
        return None
    try:
        columns = locate_steps(xs, "x", "").positions[columns]
        rows = locate_steps(ys, "y", "").positions[rows]
    except InputError:
        return None
    shape = rows.max() + 1, columns.max() + 1
    if shape[0] * shape[1] >= 2 * count or len(np.unique(rows * shape[1] + columns)) < count:
        return None
    grid = np.full(shape, np.nan)
    grid[rows, columns] = z
    table.log_message(f"x y z points of a grid of {shape[0]} rows and {shape[1]} columns")
    return grid[::-1].copy() if (np.diff(y) <= 0).all() else grid


def _check_matrix(heights: np.ndarray, source: str) -> np.ndarray:
    """Return `heights`, or raise if it is a list of points or includes an axis."""
    count, width = heights.shape
    max_count = 20 if width <= 3 else 20 * width if width <= _MAX_POINT_COLUMNS else count
    if min(count, width) < 2 or count > max_count:
        raise InputError(
            f"{source} is a list of {count} rows of {width}, and not of the points of a regular "
            "grid; save the heights as a matrix, with one line for each row of pixels"
        )
    for edge, inner in ((heights[:, 0], heights[:, 1]), (heights[0, 1:], heights[1, 1:])):
        if len(edge) > 4 and has_even_steps(edge, 1.01) and not has_even_steps(inner, 1.01):
            raise InputError(
                f"the first row or column of {source} counts evenly ({edge[0]:g}, {edge[1]:g}, "
                "...), so it is an axis and not heights; save the matrix without it"
            )
    return heights
