"""Shortest paths from batches of 32 sources; shortest_paths.cu documents the arrays."""

import math

import numpy as np

from ....core.arithmetic import WORD_BITS, ceil_div
from ....core.arrays import Array, to_host
from ...primitives.networks import LANES, MAX_PATH_COUNT, Graph, PathSums
from .. import runtime

DISTANCES, COUNTS, LOGARITHMS = range(3)
LIST_BYTES = 128 * 8  # a warp's LIST_LENGTH entries in shortest_paths.cu
# Several small blocks on a multiprocessor overlap their barriers. One large block is faster for
# few batches, and keeps a large graph's frontier in the L1 cache; only COUNTS is compiled for it.
SMALL_BLOCK_THREADS, LARGE_BLOCK_THREADS = 256, 1024
# One block runs a batch's whole search up to the first node count, and up to the second if the
# batches occupy the device. Larger searches take a launch a level, with a block for each
# `BLOCK_NODES`, and the host looks for their end every `LEVELS_PER_SYNCHRONISATION`. So does every
# search in LOGARITHMS: its float64 `exp` and `log` per edge would exceed a driver's timeout.
SMALL_NODE_COUNT, MEDIUM_NODE_COUNT = 2**12, 2**15
BLOCK_NODES = 128
LEVELS_PER_SYNCHRONISATION = 8


def get_search_batch(dependency: bool, exact: bool) -> int:
    return LANES


def estimate_search_bytes(node_count: int, dependency: bool, exact: bool) -> tuple[float, float]:
    lane_bytes = 12 if dependency else 0 if exact else 8
    source_bytes = (lane_bytes + 18 / LANES) * node_count
    return source_bytes, (LANES - 1) * source_bytes  # the last batch may have empty lanes


def compute_depths(graph: Graph, sources: Array) -> Array:
    shape = ceil_div(len(sources), LANES), graph.node_count, LANES
    depths = runtime.import_cupy().full(shape, -1, np.int32)
    _search_paths(graph, range(len(sources)), sources, DISTANCES, depths)
    return depths.transpose(0, 2, 1).reshape(-1, graph.node_count)[: len(sources)]


def sum_paths(graph: Graph, span: range, sources: Array | None, dependency: bool) -> PathSums:
    sums, overflowed = _search_paths(graph, span, sources, COUNTS if dependency else DISTANCES)
    return _search_paths(graph, span, sources, LOGARITHMS)[0] if overflowed else sums


def _search_paths(
    graph: Graph, span: range, sources: Array | None, mode: int, depths: Array | None = None
) -> tuple[PathSums, bool]:
    """Return the sums, and whether they are invalid because a count passed `MAX_PATH_COUNT`."""
    xp, node_count, stack_shape = runtime.import_cupy(), graph.node_count, graph.stack_shape
    network_count, batch_count = math.prod(stack_shape), ceil_div(len(span), LANES)
    source_count = node_count if sources is None else sources.shape[-1]
    values = squares = source_sums = None
    if mode != DISTANCES:
        shape = batch_count, node_count, LANES
        depths, values = xp.empty(shape, np.int32), xp.empty(shape, np.float64)
    if sources is not None:
        squares = xp.zeros((*stack_shape, node_count), np.float64)
        source_sums = xp.zeros((2, *sources.shape), np.int64)
    node_sums = xp.zeros((4, *stack_shape, node_count), np.int64)
    status = xp.zeros(network_count + 1, np.int32)
    arguments = (
        *(*graph, np.int32(network_count), np.int32(node_count), sources, np.int32(source_count)),
        *(np.int32(span.start // LANES), np.float64(MAX_PATH_COUNT)),
        xp.zeros((batch_count, 4, node_count), np.uint32),
        xp.zeros((batch_count, 9, ceil_div(node_count, WORD_BITS)), np.uint64),
        *(depths, values, node_sums, squares, source_sums, status),
    )

    fills_device = batch_count >= runtime.count_multiprocessors()

    def launch_levels(block_count: int, forward: range, backward: range) -> None:
        is_large = block_count == 1 and (node_count > SMALL_NODE_COUNT or not fills_device)
        thread_count = LARGE_BLOCK_THREADS if is_large and mode == COUNTS else SMALL_BLOCK_THREADS
        levels = forward.start, forward.stop - 1, backward.stop - 1, backward.start
        runtime.launch_kernel(
            "shortest_paths.cu",
            runtime.format_instance("search_paths", mode),
            (batch_count, block_count),
            (thread_count,),
            *arguments,
            *map(np.int32, levels),
            shared_bytes=0 if mode == DISTANCES else thread_count // LANES * LIST_BYTES,
        )

    max_node_count = MEDIUM_NODE_COUNT if fills_device else SMALL_NODE_COUNT
    if mode != LOGARITHMS and node_count <= max_node_count:
        launch_levels(1, range(node_count), range(1, node_count))
        last_levels = to_host(status)
    else:
        block_count = min(ceil_div(node_count, BLOCK_NODES), runtime.GRID_LIMITS[1])
        level_count, last_levels = 0, np.zeros(2, np.int32)
        while last_levels[:-1].max() >= level_count - 1 and not last_levels[-1]:
            for level in range(level_count, level_count + LEVELS_PER_SYNCHRONISATION):
                launch_levels(block_count, range(level, level + 1), range(1, 1))
            level_count, last_levels = level + 1, to_host(status)
        if mode != DISTANCES and not last_levels[-1]:
            for level in range(last_levels.max(), 0, -1):
                launch_levels(block_count, range(level + 1, 1), range(level, level + 1))
    max_distance = last_levels[:-1].reshape(stack_shape)
    return PathSums(node_sums, max_distance, squares, source_sums), bool(last_levels[-1])
