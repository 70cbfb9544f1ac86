"""Shortest paths: from 1,024 sources as bits, from 16 as vector lanes, or from one.

All three searches proceed level by level. The nodes of a level are a bitmap, so one AND with a word
of a node's row leaves only the edges that lead to that level. Sources that are near each other
reach a node on one or two levels, and therefore traverse nearly the same edges.
"""

from typing import Any

import numpy as np

from ....core.arithmetic import WORD_BITS
from ...primitives.networks import FRACTION_UNIT, LANES, MAX_PATH_COUNT, Graph, PathSums
from ..bits import count_set_bits, count_trailing_zeros
from ..jit import compile_loop
from ..vectors import (
    VECTOR_BYTES,
    allocate_aligned,
    broadcast_scalar,
    load_vector,
    select_lanes,
    store_vector,
    sum_lanes,
)
from .frontiers import (
    BIT_INDEX_MASK,
    Bitmaps,
    append_neighbours,
    assign_nodes,
    create_bitmaps,
    insert_node,
    search_single_source,
)
from .structure import ONE, WORD_SHIFT, UnsignedGraph, create_bitmap, to_unsigned

# The float64 or uint64 lanes of a node's vector.
WIDTH = VECTOR_BYTES // 8
UNSIGNED_WIDTH = np.uint64(WIDTH)
BIT_SOURCES = WIDTH * WORD_BITS


def get_search_batch(dependency: bool, exact: bool) -> int:
    return (LANES if dependency else BIT_SOURCES) if exact else 1


def estimate_search_bytes(node_count: int, dependency: bool, exact: bool) -> tuple[float, float]:
    if not exact:
        return (0 if dependency else 4 * node_count), 96 * node_count
    # With dependencies: three rows of lanes, a visit for each lane at worst, and a single search.
    return 0, (32 * WIDTH + 96 if dependency else 16 * WIDTH + 32) * node_count


def compute_depths(graph: Graph, sources: np.ndarray) -> np.ndarray:
    depths = np.empty((len(sources), graph.node_count), np.int32)
    for row, source in zip(depths, sources, strict=True):
        row[:] = search_single_source(graph, source, False, -1)[0]
    return depths


def sum_paths(graph: Graph, span: range, sources: np.ndarray | None, dependency: bool) -> PathSums:
    node_sums = np.zeros((4, graph.node_count), np.int64)
    if sources is None:
        search = _search_by_lanes if dependency else _search_by_bits
        return PathSums(node_sums, np.array(search(graph, span, node_sums)), None, None)
    squares, source_sums = np.zeros(graph.node_count), np.zeros((2, len(sources)), np.int64)
    max_distance = 0
    for index in span:
        depths, dependencies = search_single_source(graph, sources[index], dependency, -1)
        is_reached = np.maximum(depths, 0, out=depths) > 0
        node_sums[0] += is_reached
        node_sums[1] += depths
        source_sums[:, index] = np.count_nonzero(is_reached), depths.sum(dtype=np.int64)
        max_distance = max(max_distance, depths.max())
        if dependency:
            _add_fixed_point(node_sums, dependencies)
            squares += dependencies**2
    return PathSums(node_sums, np.array(max_distance), squares, source_sums)


def _add_fixed_point(node_sums: np.ndarray, dependencies: np.ndarray) -> None:
    integer_parts = np.floor(dependencies)
    node_sums[2] += integer_parts.astype(np.int64)
    node_sums[3] += np.rint((dependencies - integer_parts) / FRACTION_UNIT).astype(np.int64)


def _search_by_bits(graph: Graph, sources: range, node_sums: np.ndarray) -> int:
    """Add distances to `node_sums`, and return the largest."""
    visited, pending = (allocate_aligned((graph.node_count, WIDTH), np.uint64) for _ in range(2))
    queue, max_distance = np.empty(graph.node_count, np.uint32), 0
    for start in range(0, len(sources), BIT_SOURCES):
        batch = np.array(sources[start : start + BIT_SOURCES])
        lanes = np.arange(len(batch), dtype=np.uint64)
        visited.fill(0)
        visited[batch, lanes >> WORD_SHIFT] = ONE << (lanes & BIT_INDEX_MASK)
        queue[: len(batch)] = batch
        last_level = _expand_bit_frontiers(
            to_unsigned(graph),
            len(batch),
            visited,
            pending,
            queue,
            create_bitmaps(graph),
            node_sums,
        )
        max_distance = max(max_distance, last_level)
    return max_distance


def _search_by_lanes(graph: Graph, sources: range, node_sums: np.ndarray) -> int:
    """Add distances and dependencies to `node_sums`, and return the largest distance."""
    node_count, max_distance = graph.node_count, 0
    dependencies = np.zeros(node_count)
    counts, weights, pending = (allocate_aligned((node_count, WIDTH), np.float64) for _ in range(3))
    visits, lanes = np.empty((2, node_count * WIDTH + node_count), np.uint32)
    bounds = np.zeros(node_count + 2, np.int64)
    state = to_unsigned(graph), visits, lanes, bounds, counts, pending
    for start in range(0, len(sources), WIDTH):
        batch = np.array(sources[start : start + WIDTH])
        counts.fill(0)
        counts[batch, np.arange(len(batch))] = 1
        visits[: len(batch)], bounds[1] = batch, len(batch)
        last_level, max_count = _count_paths(state, create_bitmaps(graph), node_sums)
        max_distance = max(max_distance, last_level)
        if max_count <= MAX_PATH_COUNT:
            weights.fill(0)
            _accumulate_dependencies(state, weights, create_bitmap(graph), last_level, dependencies)
        else:
            for source in batch:
                dependencies += search_single_source(graph, source, True, int(source))[1]
        if (start + WIDTH) % LANES == 0 or start + WIDTH >= len(sources):
            _add_fixed_point(node_sums, dependencies)
            dependencies.fill(0)
    return max_distance


@compile_loop
def _expand_bit_frontiers(
    graph: UnsignedGraph,
    count: int,
    visited: np.ndarray,
    pending: np.ndarray,
    queue: np.ndarray,
    bitmaps: Bitmaps,
    node_sums: np.ndarray,
) -> int:
    """Search from the `count` sources in `queue`, one bit each; return the last level."""
    (starts, columns, words), (frontier, finished, candidates) = graph, bitmaps
    size, level = count, 0
    origin = np.int64(0)  # a literal 0 would compile the helpers a second time
    while size:
        level += 1
        assign_nodes(frontier, queue, origin, size)
        candidate_count = append_neighbours(
            graph, queue, origin, size, finished, candidates, origin
        )
        for index in range(candidate_count):
            bits = load_vector(visited, WIDTH * queue[index])
            k, last = starts[queue[index]], starts[queue[index] + ONE]
            while k < last:
                word, base = words[k] & frontier[columns[k]], np.uint64(columns[k]) << WORD_SHIFT
                while word:
                    neighbour = base + count_trailing_zeros(word)
                    bits = bits | load_vector(visited, UNSIGNED_WIDTH * neighbour)
                    word &= word - ONE
                k += ONE
            store_vector(pending, WIDTH * index, bits)
        size = 0
        for index in range(candidate_count):
            node, old_count, new_count = queue[index], np.int64(0), np.int64(0)
            for k in range(WIDTH):
                old_count += np.int64(count_set_bits(visited[node, k]))
                new_count += np.int64(count_set_bits(pending[index, k]))
            if new_count == count:
                insert_node(finished, node)
            if new_count > old_count:
                store_vector(visited, WIDTH * node, load_vector(pending, WIDTH * index))
                node_sums[0, node] += new_count - old_count
                node_sums[1, node] += (new_count - old_count) * level
                queue[size] = node
                size += 1
    return level - 1


@compile_loop(inline="always")
def _sum_neighbours(
    graph: UnsignedGraph, node: np.uint32, bitmap: np.ndarray, values: np.ndarray
) -> Any:
    """Return the sum of the rows of `values` over the neighbours of `node` in `bitmap`."""
    starts, columns, words = graph
    result = broadcast_scalar(0.0)
    k, last = starts[node], starts[node + ONE]
    while k < last:
        word, base = words[k] & bitmap[columns[k]], np.uint64(columns[k]) << WORD_SHIFT
        while word:
            neighbour = base + count_trailing_zeros(word)
            result = result + load_vector(values, UNSIGNED_WIDTH * neighbour)
            word &= word - ONE
        k += ONE
    return result


@compile_loop
def _count_paths(state: tuple, bitmaps: Bitmaps, node_sums: np.ndarray) -> tuple[int, float]:
    """Run Brandes's forward pass. Return the last level, and a bound on the number of paths.

    ``visits[bounds[d]:bounds[d + 1]]`` become the nodes at distance d, in the lanes that `lanes`
    specifies. A level is stored only when it is complete. So in a lane that has not reached a node,
    the neighbours hold zero unless they are on the level before, and the sums need no masks.
    """
    (graph, visits, lanes, bounds, counts, pending), level, max_count = state, 0, 0.0
    frontier, finished, candidates = bitmaps
    while True:
        start, stop = bounds[level], bounds[level + 1]
        assign_nodes(frontier, visits, start, stop)
        last = append_neighbours(graph, visits, start, stop, finished, candidates, stop)
        for index in range(stop, last):
            predecessors = _sum_neighbours(graph, visits[index], frontier, counts)
            store_vector(pending, WIDTH * (index - stop), predecessors)
        end = stop
        for index in range(stop, last):
            node = visits[index]
            old = load_vector(counts, WIDTH * node)
            new = load_vector(pending, WIDTH * (index - stop))
            old_lanes = old != 0
            new_lanes = (new != 0) & ~old_lanes
            if np.int64(count_set_bits(old_lanes | new_lanes)) == bounds[1]:
                insert_node(finished, node)
            if new_lanes:
                store_vector(counts, WIDTH * node, select_lanes(new_lanes, new, old))
                max_count = max(max_count, sum_lanes(new))
                node_sums[0, node] += np.int64(count_set_bits(new_lanes))
                node_sums[1, node] += np.int64(count_set_bits(new_lanes)) * (level + 1)
                visits[end], lanes[end] = node, new_lanes
                end += 1
        if end == stop:
            return level, max_count
        level += 1
        bounds[level + 1] = end


@compile_loop
def _accumulate_dependencies(
    state: tuple,
    weights: np.ndarray,
    frontier: np.ndarray,
    last_level: int,
    dependencies: np.ndarray,
) -> None:
    """Run Brandes's backward pass. A node's weight is (1 + its dependency) / its number of paths.

    The 1 is added only in the lanes of lower sources. A node of weight 0 stays off the frontier.
    """
    graph, visits, lanes, bounds, counts, pending = state
    first = np.int64(visits[0])
    for level in range(last_level, 0, -1):
        start, stop = bounds[level], bounds[level + 1]
        for index in range(start, stop):
            successors = _sum_neighbours(graph, visits[index], frontier, weights)
            store_vector(pending, WIDTH * (index - start), successors)
        for k in range(len(frontier)):
            frontier[k] = 0
        for index in range(start, stop):
            node, successors = visits[index], load_vector(pending, WIDTH * (index - start))
            target_lanes = (ONE << np.uint64(min(max(node - first, 0), WIDTH))) - ONE
            mask = lanes[index] & (target_lanes | (successors != 0))
            if mask:
                count, zero = load_vector(counts, WIDTH * node), broadcast_scalar(0.0)
                dependencies[node] += sum_lanes(select_lanes(mask, count * successors, zero))
                weight = select_lanes(target_lanes, 1 / count, zero) + successors
                old_weight = load_vector(weights, WIDTH * node)
                store_vector(weights, WIDTH * node, select_lanes(mask, weight, old_weight))
                insert_node(frontier, node)
