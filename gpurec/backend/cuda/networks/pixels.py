"""The edges between pixels: stored as graphs, or only counted."""

import math

import numpy as np

from ....core.arithmetic import WORD_BITS, ceil_div, round_up
from ....core.arrays import Array
from ...primitives.networks import LANES, Graph, PixelStack
from .. import runtime
from .structure import THREADS, WARP, launch_threads

FILE = "pixel_graph.cu"
DEGREE_ROWS = 4  # ROWS in stencil_degree.cu
MAX_RANK_BITS = 20
# The rows, and rows times pixels, in one launch of link_pixels. Its box tests are in float64, so
# more would exceed a display driver's timeout on a workstation card.
MAX_LAUNCH_ROWS, MAX_LAUNCH_PAIRS = 2**17, 2**41


def sort_pixels(stack: PixelStack) -> tuple[tuple[Array, ...], Array]:
    xp = runtime.import_cupy()
    values, scales, tables = (xp.asarray(np.ascontiguousarray(a, np.float64)) for a in stack)
    (image_count, axis_count), pixel_count = scales.shape, math.prod(values.shape[2:])
    sizes = tuple(map(np.int32, (image_count, axis_count, pixel_count, *values.shape[3:])))
    warp_count, index_bits = image_count * ceil_div(pixel_count, WARP), pixel_count.bit_length()
    rank_bits = min(MAX_RANK_BITS, 64 - index_bits - warp_count.bit_length())
    keys = None
    cell_size = max(2 * LANES, 1 << (pixel_count - 1).bit_length())
    while cell_size > LANES:
        sorted_keys, keys = keys, xp.empty(image_count * pixel_count, np.uint64)
        level = np.int64(cell_size), np.int32(rank_bits), np.int32(index_bits)
        arguments = values, *sizes, scales, *level, sorted_keys, keys
        launch_threads(FILE, "compute_split_keys", WARP * warp_count, *arguments)
        keys.sort()
        cell_size //= 2
    points = xp.empty((image_count, axis_count, pixel_count), np.float64)
    rows = xp.empty((image_count, pixel_count), np.int32)
    arguments = values, *sizes, np.int32(index_bits), keys, points, rows
    launch_threads(FILE, "gather_points", rows.size, *arguments)
    blocks = _merge_boxes(points, points, WORD_BITS)
    return (points, *blocks, *_merge_boxes(*blocks, WARP), tables), rows


def _merge_boxes(lows: Array, highs: Array, run_length: int) -> tuple[Array, Array]:
    xp, (image_count, axis_count, length) = runtime.import_cupy(), lows.shape
    shape = image_count, axis_count, ceil_div(length, run_length)
    merged = xp.empty(shape, np.float64), xp.empty(shape, np.float64)
    sizes = np.int64(image_count * axis_count), np.int32(length), np.int32(run_length)
    launch_threads(FILE, "merge_boxes", math.prod(shape), lows, highs, *sizes, *merged)
    return merged


def count_words(pixels: tuple[Array, ...]) -> tuple[Array, Array]:
    xp, (image_count, _, pixel_count) = runtime.import_cupy(), pixels[0].shape
    counts = xp.zeros((image_count, pixel_count + 1), np.int64)
    degrees = xp.empty((image_count, pixel_count), np.float64)
    _launch_link_pixels(pixels, counts, degrees, None, None)
    return xp.cumsum(counts.ravel()).reshape(counts.shape), degrees


def link_pixels(pixels: tuple[Array, ...], starts: Array, word_count: int) -> Graph:
    xp = runtime.import_cupy()
    graph = Graph(starts, xp.empty(word_count, np.int32), xp.empty(word_count, np.uint64))
    if word_count:
        _launch_link_pixels(pixels, starts, None, graph.columns, graph.words)
    return graph


def _launch_link_pixels(pixels: tuple[Array, ...], *outputs: Array | None) -> None:
    *boxes, tables = pixels
    image_count, axis_count, pixel_count = boxes[0].shape
    inputs = *boxes, np.int32(axis_count), np.int32(pixel_count), tables
    row_count = image_count * pixel_count
    step = min(MAX_LAUNCH_ROWS, MAX_LAUNCH_PAIRS // pixel_count)
    for start in range(0, row_count, step):
        stop = min(start + step, row_count)
        sizes = *map(np.int32, tables.shape[2:]), np.int64(start), np.int64(stop)
        launch_threads(FILE, "link_pixels", WARP * (stop - start), *inputs, *sizes, *outputs)


def count_neighbours(values: Array, limits: Array, rows: range) -> Array:
    channel_count, depth, _, width = values.shape
    degrees = runtime.import_cupy().empty((depth, len(rows), width), np.int32)
    thread_count = min(THREADS, round_up(width, WARP))
    runtime.launch_kernel(
        "stencil_degree.cu",
        runtime.format_instance("count_neighbours", values.dtype, channel_count == 1),
        (depth * ceil_div(len(rows), DEGREE_ROWS) * ceil_div(width, thread_count),),
        (thread_count,),
        *(values, *map(np.int32, values.shape)),
        *(limits, *map(np.int32, limits.shape)),
        *(np.int32(rows.start), np.int32(len(rows)), degrees),
    )
    return degrees
