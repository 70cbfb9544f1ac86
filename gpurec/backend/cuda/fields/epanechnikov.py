"""Launchers of kernels/epanechnikov.cu."""

import numpy as np

from ....core.arithmetic import ceil_div, round_up
from ....core.arrays import Array
from ...primitives.fields import Pixels, Stencil
from .. import runtime
from .bhattacharyya import TERM_ALIGNMENT, compute_gram_matrix

# The prefix sums take at most this multiple of the roots' memory, or else those of four frames.
ROOT_WORKSPACE_RATIO = 2.5
MAX_PACKED_RADIUS = 80
# Disc rows summed in a launch, which keeps it far below a display driver's timeout.
MAX_LAUNCH_ROWS = 2**33
_FILE, _WARP, _SCAN_WARPS, _ROOT_WARPS, _THREAD_FRAMES = "epanechnikov.cu", 32, 8, 16, 4


def multiply_roots(
    bins: Array, origin: tuple[int, int], stencil: Stencil, pixels: Pixels, scales: Array
) -> Array:
    xp, dtype = runtime.import_cupy(), scales.dtype
    (frame_count, height, width), bin_count = bins.shape, scales.shape[1]
    pixel_count = len(pixels.rows)
    centres = xp.empty((bin_count, round_up(pixel_count, TERM_ALIGNMENT)), dtype)
    roots = xp.empty((frame_count, centres.size), dtype)

    word_count = 1 if max(stencil.radii) <= MAX_PACKED_RADIUS else 3
    frame_words = word_count * bin_count * height * (width + 1)
    max_frames = min(
        int(ROOT_WORKSPACE_RATIO * roots.nbytes) // (8 * frame_words),
        MAX_LAUNCH_ROWS // (centres.size * (2 * stencil.radii[0] + 1)),
    )
    batch_size = round_up(max(1, min(frame_count, max_frames)), _THREAD_FRAMES)
    prefix = xp.empty(batch_size * frame_words, np.uint64)
    # About the warps in one row of pixels; a block spans several narrow rows without a stride.
    warp_stride = 1 if width <= 8 * _WARP else ceil_div(pixel_count, _WARP * height)
    pixel_blocks = round_up(ceil_div(centres.shape[1], _WARP * _ROOT_WARPS), warp_stride)
    slope = 1 / stencil.squared_width
    edge_weight = (stencil.squared_width - stencil.max_square) * slope

    for start in range(0, frame_count, batch_size):
        batch = bins[start : start + batch_size]
        shape = tuple(map(np.int32, (len(batch), bin_count, height, width)))
        runtime.launch_kernel(
            _FILE,
            runtime.format_instance("scan_bin_moments", word_count),
            (ceil_div(ceil_div(len(batch), 2) * bin_count * height, _SCAN_WARPS),),
            (_WARP, _SCAN_WARPS),
            *(batch, *shape, prefix),
        )
        # The centres come from the first batch, in a launch without an output for roots.
        for out in (None, roots) if start == 0 else (roots,):
            group_count = 1 if out is None else ceil_div(len(batch), _THREAD_FRAMES)
            runtime.launch_kernel(
                _FILE,
                runtime.format_instance("compute_mapogram_roots", dtype, word_count),
                (pixel_blocks * group_count, bin_count),
                (_WARP, _ROOT_WARPS),
                *(prefix, *shape, stencil.half_widths, np.int32(stencil.radii[0])),
                *(np.int64(stencil.max_square), dtype.type(edge_weight), dtype.type(slope)),
                *pixels,
                *map(np.int32, (*origin, pixel_count, centres.shape[1], warp_stride, pixel_blocks)),
                *(scales[start:], centres, np.int32(start), out),
            )
    del prefix
    return compute_gram_matrix(roots)
