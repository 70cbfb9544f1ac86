"""Sums of (T, T) products over strips of rows, so that only one strip's mapograms are in memory."""

import operator
from dataclasses import dataclass

import numpy as np

from ..backend import Engine
from ..backend.primitives.fields import CENTRE_FRAME_COUNT, Pixels, Stencil
from ..backend.storage import Cube
from ..core.arithmetic import ceil_div
from ..core.arrays import Array, get_namespace

# Bytes of terms per frame in a strip, from which adding its products to the total is negligible.
STRIP_TERM_BYTES = 2**16
# The most strips whose products can be summed in float32 within the documented accuracy.
MAX_FLOAT32_STRIPS = 128

type Strip = tuple[Array, int]
"""(T, h, W) bins, including the halo rows, and the frame row at which they start."""


@dataclass(frozen=True)
class StripLayout:
    """The frames that are split into strips. As a dataclass, it stays on the host."""

    shape: tuple[int, int]
    periodic: tuple[bool, bool]
    bin_count: int
    row_starts: np.ndarray
    """(H + 1,) the index in `Pixels` of the first valid pixel of each row."""


def sum_products(
    engine: Engine,
    cube: Cube,
    layout: StripLayout,
    mapograms: tuple[Stencil, Pixels, Array] | None,
    total: Array,
    label: str,
) -> None:
    """Write the sum of all strips' products to `total`.

    `mapograms` is the stencil, the pixels and the scales for `multiply_roots`, or None to count
    the pixels that are in equal bins.
    """
    frame_count, (height, width) = cube.shape[0], layout.shape
    radii, item_size, term_bytes, workspace_ratio = (0, 0), 4, 0.5, 0.0
    if mapograms is not None:
        radii, item_size = mapograms[0].radii, mapograms[2].itemsize
        term_bytes, workspace_ratio = item_size, engine.fields.ROOT_WORKSPACE_RATIO
    row_terms = width * layout.bin_count
    root_bytes = (frame_count + 2 * CENTRE_FRAME_COUNT) * row_terms * term_bytes
    # A row of bins is copied once, and once more to add the wrapped columns.
    bin_bytes = frame_count * (2 * width + layout.periodic[1] * (width + 2 * radii[1]))
    halo_row_bytes = bin_bytes + workspace_ratio * 4 * row_terms * term_bytes
    parts = engine.run(
        _count_strip_bins if mapograms is None else _multiply_strip_roots,
        height,
        layout,
        *(mapograms or ()),
        item_bytes=(1 + workspace_ratio) * root_bytes + bin_bytes,
        tile_bytes=frame_count**2 * item_size + min(2 * radii[0], height) * halo_row_bytes,
        min_items=ceil_div(max(2**10, 2**24 // frame_count**2), row_terms),
        max_items=max(
            radii[0],
            int(STRIP_TERM_BYTES / term_bytes) // row_terms,
            engine.compute_batch_size(root_bytes),
        ),
        load=lambda rows: _read_strip(cube, layout, rows, radii[0]),
        combine=operator.add,
        label=label,
    )
    for rows, part in parts:
        if rows.start == 0:
            total[...] = part
        else:
            total += part
        del part


def _read_strip(cube: Cube, layout: StripLayout, rows: range, halo: int) -> Strip:
    """Read `rows` and `halo` more on each side, which wrap round if the rows are periodic."""
    (height, width), pieces = layout.shape, []
    top, bottom = rows.start - halo, rows.stop + halo
    if not layout.periodic[0]:
        top, bottom = max(top, 0), min(bottom, height)
    for shift in (height, 0, -height):
        if pixels := range(max(top + shift, 0) * width, min(bottom + shift, height) * width):
            pieces.append(cube.read_pixels(pixels))
    bins = pieces[0] if len(pieces) == 1 else get_namespace(pieces[0]).concatenate(pieces, axis=1)
    return bins.reshape(len(bins), -1, width), top


def _multiply_strip_roots(
    engine: Engine,
    rows: range,
    strip: Strip,
    layout: StripLayout,
    stencil: Stencil,
    pixels: Pixels,
    scales: Array,
) -> Array:
    bins, top = strip
    start, stop = layout.row_starts[[rows.start, rows.stop]].tolist()
    if start == stop:
        return engine.xp.zeros((len(bins), len(bins)), scales.dtype)
    if padding := stencil.radii[1] * layout.periodic[1]:
        bins = engine.xp.concatenate([bins[..., -padding:], bins, bins[..., :padding]], axis=2)
    pixels = Pixels(*(array[start:stop] for array in pixels))
    bins, origin = engine.asarray(bins), (top, -padding)
    return engine.fields.multiply_roots(bins, origin, stencil, pixels, scales)


def _count_strip_bins(engine: Engine, _: range, strip: Strip, layout: StripLayout) -> Array:
    return engine.fields.count_equal_bins(strip[0].reshape(len(strip[0]), -1), layout.bin_count)
