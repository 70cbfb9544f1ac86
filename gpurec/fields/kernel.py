"""The Epanechnikov kernel (Riedl et al., Eq. 4), in the forms that the primitives take."""

import math
from numbers import Real
from typing import Any

import numpy as np

from ..backend import Engine
from ..backend.primitives.fields import Normalisation, Stencil
from ..errors import InputError


def check_width(width: Any, name: str) -> float:
    """Return the blur or bandwidth `width` as a float; `name` is its option."""
    if isinstance(width, bool) or not isinstance(width, Real) or not 0 <= float(width) < math.inf:
        raise InputError(f"`{name}=` must be a finite number of at least 0, not {width!r}")
    return float(width)


def compute_radius(width: float, size: int) -> int:
    """Return the largest offset with a positive weight, along an axis of `size` pixels."""
    return max(0, min(math.ceil(width) - 1, size - 1))


def build_stencil(width: float, radii: tuple[int, int]) -> Stencil:
    """Return the kernel of `width` on the host, truncated to `radii` rows and columns."""
    square = min(max(width, 1.0), 1e12) ** 2
    row_squares = np.arange(radii[0] + 1.0) ** 2
    half_widths = np.minimum(np.ceil(np.sqrt(square - row_squares)) - 1, radii[1]).clip(0)
    edge_squares = row_squares + half_widths**2
    return Stencil(
        half_widths=half_widths.astype(np.int32),
        edge_weights=((square - edge_squares) / square).clip(0),
        increments=(2 * np.arange(radii[1] + 1) + 1) / square,
        radii=radii,
        squared_width=square,
        max_square=int(edge_squares.max()),
    )


def upload_stencil(engine: Engine, stencil: Stencil) -> Stencil:
    """Return `stencil` with its tables on `engine`."""
    return Stencil._make([*map(engine.asarray, stencil[:3]), *stencil[3:]])


def build_normalisation(width: float, shape: tuple[int, int]) -> Normalisation:
    """Return 1 / (K ∗ 1) on the host, for a matrix of `shape`.

    It depends only on the distances to the borders, up to the kernel's radius.
    """
    radii = [compute_radius(width, size) for size in shape]
    dy, dx = (np.arange(-radius, radius + 1.0) / max(width, 1.0) for radius in radii)
    table, classes = np.maximum(1 - dy[:, None] ** 2 - dx**2, 0.0), []
    for size, radius in zip(shape, radii, strict=True):
        # The first and the last `radius` indices have a class each, and the others share one.
        indices = np.arange(size)
        is_first = (indices <= radius) | (indices >= size - radius)
        classes.append(np.cumsum(is_first, dtype=np.int32) - 1)
        indices = indices[is_first]
        before, after = np.minimum(indices, radius), np.minimum(size - 1 - indices, radius)
        sums = np.concatenate([np.zeros((1, table.shape[1])), np.cumsum(table, axis=0)])
        table = (sums[radius + after + 1] - sums[radius - before]).T
    return Normalisation(np.ascontiguousarray(1 / table), *classes)
