"""Kernel smoothing of a matrix, and its column extrema (Riedl et al., sections 2.2 and 2.3)."""

import functools
import math
from typing import Any

import numpy as np

from ..backend import BackendLike, Engine, as_array, select_engine
from ..backend.primitives.fields import Normalisation, Stencil
from ..core.arrays import Array, is_device, is_labelled, to_host
from ..errors import InputError
from ..fields.kernel import (
    build_normalisation,
    build_stencil,
    check_width,
    compute_radius,
    upload_stencil,
)

# Values are rounded to this many bits of their range: the step is far below the documented
# accuracy, and far above the rounding errors of float64, which it removes.
GRID_BITS = 34
# The tables of wider kernels exceed 2 MB, and are not cached.
MAX_CACHED_WIDTH = 256


def smooth(matrix: Any, bandwidth: float, *, backend: BackendLike = "auto") -> Any:
    """The local mean under an Epanechnikov kernel (Riedl et al., Eqs. 3 and 4).

    Unlike the paper's sum, it is divided by the weight that falls inside the matrix, so the
    borders are not biased towards zero. It is accurate to 1e-8 of the matrix's range, and is zero
    or constant wherever the exact result is.

    Parameters
    ----------
    matrix : (N, M) array or DataArray
        Finite numbers, such as a similarity matrix or a recurrence plot's zeros and ones.
    bandwidth : float
        The kernel's radius. Up to 1, the matrix is returned unchanged.
    backend : str or Backend

    Returns
    -------
    (N, M) float64 array

    Examples
    --------
    >>> smooth([[0, 0, 5, 0, 0]], 2).round(6)
    array([[0. , 1.5, 2. , 1.5, 0. ]])
    """
    values, width = _check_matrix(matrix), check_width(bandwidth, "bandwidth")
    engine = select_engine(
        backend, values, work=values.size * 8.0 * min(width, max(values.shape)), family="fields"
    )
    engine.require_memory(8 * values.size, "the smoothed matrix", "smooth a part of it")
    floats = engine.asarray(values, np.result_type(values.dtype, np.float32))
    value_range = find_value_range(engine, floats)
    low, high = to_host(value_range).tolist()
    if not math.isfinite(high - low):
        raise InputError("matrix contains NaN or infinite values; fill them before smoothing")
    result = smooth_matrix(engine, floats, width, value_range=value_range)
    result = engine.to_input_device(result, is_device(values))
    return matrix.copy(data=result) if is_labelled(matrix) else result


def column_extrema(matrix: Any, *, kind: str = "maxima") -> Any:
    """Where an entry is strictly above, or below, both its neighbours in its column (section 2.3).

    Parameters
    ----------
    matrix : (N, M) array or DataArray
    kind : {"maxima", "minima"}
        Maxima for a similarity, minima for a distance.

    Returns
    -------
    (N, M) bool array
        False in the first and the last row. It is computed where the matrix is.

    Examples
    --------
    >>> column_extrema([[0], [2], [1], [1], [3]]).ravel()
    array([False,  True, False, False, False])
    """
    if kind not in ("maxima", "minima"):
        raise InputError(f"`kind=` must be 'maxima' or 'minima', not {kind!r}")
    values = _check_matrix(matrix)
    engine = select_engine("cuda" if is_device(values) else "cpu", values)
    mask = engine.fields.find_column_extrema(values, kind == "maxima")
    return matrix.copy(data=mask) if is_labelled(matrix) else mask


def _check_matrix(matrix: Any) -> Array:
    values = as_array(matrix, "matrix")
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"matrix must have two axes and not be empty; its shape is {values.shape}")
    return values


def find_value_range(engine: Engine, matrix: Array) -> Array:
    """Return the minimum and maximum of a contiguous float `matrix`, as an array on `engine`."""
    min_rows = _compute_min_rows(matrix)
    tiles = engine.local.run(
        _find_rows_range, len(matrix), matrix, item_bytes=0, min_items=min_rows
    )
    ranges = [part for _, part in tiles]
    return engine.fields.find_range(engine.xp.concatenate(ranges)) if ranges[1:] else ranges[0]


def smooth_matrix(
    engine: Engine, matrix: Array, width: float, *, value_range: Array = None, out: Array = None
) -> Array:
    """Return `smooth` of a finite, contiguous float `matrix` on `engine`, without synchronising.

    `value_range` is the result of `find_value_range`, and `out` a contiguous float64 array.
    """
    out = engine.xp.empty(matrix.shape) if out is None else out
    if width <= 1:
        out[...] = matrix
        return out
    value_range = find_value_range(engine, matrix) if value_range is None else value_range
    is_small = min(width, max(matrix.shape)) <= MAX_CACHED_WIDTH
    build_tables = _build_tables if is_small else _build_tables.__wrapped__
    stencil, normalisation = build_tables(width, matrix.shape)
    stencil = upload_stencil(engine, stencil)
    normalisation = Normalisation(*map(engine.asarray, normalisation))
    # A tile has at most about 2^33 steps, which keeps a launch far below a driver's timeout.
    row_steps = matrix.shape[1] * (1 + stencil.radii[0] // 16) * (1 + stencil.radii[1])
    max_rows = max(8 * stencil.radii[0], engine.compute_batch_size(8 * matrix.shape[1]))
    for _ in engine.local.run(
        _smooth_rows,
        len(matrix),
        *(matrix, stencil, normalisation, value_range, out),
        item_bytes=2048,
        min_items=_compute_min_rows(matrix),
        max_items=max(256, min(max_rows, 2**33 // row_steps)),
        label="Smoothing",
    ):
        pass
    return out


def _compute_min_rows(matrix: Array) -> int:
    """Return the fewest rows that justify a thread."""
    return max(8, 2**17 // matrix.shape[1])


@functools.lru_cache(maxsize=8)
def _build_tables(width: float, shape: tuple[int, int]) -> tuple[Stencil, Normalisation]:
    radii = compute_radius(width, shape[0]), compute_radius(width, shape[1])
    return build_stencil(width, radii), build_normalisation(width, shape)


def _find_rows_range(engine: Engine, rows: range, matrix: Array) -> Array:
    return engine.fields.find_range(matrix[rows.start : rows.stop])


def _smooth_rows(
    engine: Engine,
    rows: range,
    matrix: Array,
    stencil: Stencil,
    normalisation: Normalisation,
    value_range: Array,
    out: Array,
) -> None:
    out = out[rows.start : rows.stop]
    engine.fields.smooth_rows(
        matrix, rows.start, stencil, normalisation, value_range, GRID_BITS, out
    )
