"""Exact bin edges, and the cube of bin indices (Riedl et al., Eqs. 8 and 9)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..backend import Engine, as_array
from ..backend.primitives.fields import MISSING_BIN
from ..backend.selection import select_order_statistics
from ..backend.storage import Cube, allocate_cube
from ..core.arrays import Array, to_host
from ..errors import InputError
from .geometry import Geometry


@dataclass(frozen=True)
class BinnedFrames:
    """Frames as the bin indices of their pixels."""

    cube: Cube
    shape: tuple[int, int]
    """The shape of a frame."""
    edges: np.ndarray
    valid: np.ndarray
    """(H, W) False for pixels that are missing in all frames."""
    geometry: Geometry

    @property
    def bin_count(self) -> int:
        return len(self.edges) + 1

    def rebin_values(self, engine: Engine, values: Cube) -> Self:
        """Return other `values` in the same bins. They must be missing where `valid` is False."""
        return replace(self, cube=_assign_bins(engine, values, self.edges, None))


def check_bins(bins: Any) -> int | np.ndarray:
    """Return `bins` as a number of bins, or as the float64 edges between them."""
    array = to_host(as_array(bins, "`bins=`"))
    if array.ndim == 0 and array.dtype.kind in "iu" and 2 <= int(array) <= MISSING_BIN:
        return int(array)
    if array.ndim == 1 and 0 < len(array) < MISSING_BIN:
        edges = array.astype(np.float64)
        if np.isfinite(edges).all() and (np.diff(edges) >= 0).all():
            return edges
    raise InputError(
        f"`bins=` must be an integer from 2 to {MISSING_BIN}, or the finite, rising edges between "
        f"the bins, not {bins!r}"
    )


def find_edges(engine: Engine, values: Cube, bins: int | np.ndarray) -> np.ndarray:
    """Return the exact linear quantiles of all finite `values`, or `bins` if it holds edges.

    Bins are closed on the right. Where a quantile falls inside a group of equal values, the group
    belongs to the side that has its middle rank, so that negated values get mirrored bins. If the
    middle rank is the quantile itself, the group goes towards the median; a group that is centred
    on the median gets an additional bin.
    """
    if not isinstance(bins, int):
        return bins
    dtype = np.result_type(values.dtype, np.float32)

    def iter_blocks() -> Iterator[Array]:
        for part in engine.split_batches(values.shape[0], values.shape[1] * dtype.itemsize):
            yield engine.asarray(values.read_frames(range(part.start, part.stop)), dtype)

    def count_up_to(limits: Any) -> np.ndarray:
        thresholds = engine.asarray(_round_down(np.array(limits, np.float64), dtype))
        counts = (engine.fields.count_up_to(block, thresholds) for block in iter_blocks())
        return np.sum([to_host(part) for part in counts], axis=0).astype(np.int64)

    first_rank, end_rank, total = count_up_to([-np.inf, np.finfo(dtype).max, np.inf]).tolist()
    if first_rank == end_rank:
        raise InputError("there is nothing to analyse: every value is missing")
    edge_numbers = np.arange(1, bins)
    scaled_ranks = bins * first_rank + edge_numbers * (end_rank - first_rank - 1)
    lower_ranks, remainders = np.divmod(scaled_ranks, bins)
    ranks = np.concatenate([lower_ranks, np.minimum(lower_ranks + 1, end_rank - 1)]).tolist()
    low, high = np.reshape(select_order_statistics(iter_blocks, ranks, total), (2, -1))
    with np.errstate(over="ignore", invalid="ignore"):
        below_high = np.nextafter(high, -np.inf)
        edges = np.fmax(low, np.minimum(low + (high - low) * (remainders / bins), below_high))
    is_tied = low == high
    if not is_tied.any():
        return edges
    tied_values, indices = np.unique(high[is_tied], return_inverse=True)
    bounds = count_up_to([*np.nextafter(tied_values, -np.inf), *tied_values]).reshape(2, -1)
    # Positive if a group's middle rank is above its quantile; zero only on the median.
    sides = (bounds.sum(axis=0)[indices] - 1) * bins - 2 * scaled_ranks[is_tied]
    sides = np.where(sides == 0, bins - 2 * edge_numbers[is_tied], sides)
    parts = edges[~is_tied], below_high[is_tied][sides >= 0], high[is_tied][sides <= 0]
    return np.sort(np.concatenate(parts))


def bin_frames(
    engine: Engine, values: Cube, shape: tuple[int, int], edges: np.ndarray, geometry: Geometry
) -> BinnedFrames:
    """Replace each value with the number of `edges` strictly below it."""
    valid = np.zeros(values.shape[1], bool)
    cube = _assign_bins(engine, values, edges, valid)
    return BinnedFrames(cube, shape, edges, valid.reshape(shape), geometry)


def _assign_bins(engine: Engine, values: Cube, edges: np.ndarray, valid: np.ndarray | None) -> Cube:
    """Return the cube of bins, and set `valid`, if given, for pixels that have a finite value."""
    cube, dtype = allocate_cube(engine, values.shape, np.uint8), np.result_type(values.dtype, "f4")
    frame_bytes = values.shape[1] * dtype.itemsize
    batch_size = engine.compute_batch_size(frame_bytes)
    for span, (block, observed) in engine.local.reserve_arrays(cube).run(
        _assign_block,
        values.shape[0],
        engine.asarray(_round_down(edges, dtype)),
        item_bytes=(1 + (values.dtype != dtype)) * frame_bytes + 4 * values.shape[1],
        min_items=batch_size,
        max_items=2 * batch_size,
        load=values.read_frames,
        label="Bins",
    ):
        cube.write_block(span, range(values.shape[1]), block)
        if valid is not None:
            valid |= to_host(observed)
    return cube


def _assign_block(engine: Engine, _: range, block: Array, thresholds: Array) -> tuple[Array, Array]:
    return engine.fields.assign_bins(engine.asarray(block, thresholds.dtype), thresholds)


def _round_down(edges: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return thresholds in `dtype` that split its values as the float64 `edges` do."""
    with np.errstate(over="ignore"):
        rounded = edges.astype(dtype)
        return np.where(rounded > edges, np.nextafter(rounded, -np.inf), rounded)
