"""The frontiers of a breadth-first search as bitmaps, and the search from a single source."""

import math
from typing import Any

import numpy as np

from ....core.arithmetic import WORD_BITS
from ...primitives.networks import MAX_PATH_COUNT, Graph
from ..bits import count_trailing_zeros
from ..jit import compile_loop
from .structure import ONE, WORD_SHIFT, UnsignedGraph, create_bitmap, to_unsigned

BIT_INDEX_MASK = np.uint64(WORD_BITS - 1)
LOG_ZERO = -1e300

type Bitmaps = tuple[np.ndarray, np.ndarray, np.ndarray]


def search_single_source(
    graph: Graph, source: int, dependency: bool, last_excluded: int
) -> tuple[np.ndarray, Any]:
    """Return the distances, and the dependencies of paths that end above `last_excluded`."""
    depth, queue = np.full(graph.node_count, -1, np.int32), np.empty(graph.node_count, np.uint32)
    bounds = np.zeros(graph.node_count + 2, np.int64)
    queue[0], depth[source], bounds[1] = source, 0, 1
    last_level = _expand_frontiers(to_unsigned(graph), queue, bounds, create_bitmaps(graph), depth)
    if not dependency:
        return depth, None
    dependencies, scratch = np.zeros(graph.node_count), np.empty(graph.node_count)
    state = to_unsigned(graph), queue, bounds, last_level, create_bitmap(graph), scratch
    if not _compute_dependencies(*state, dependencies, last_excluded, False):
        _compute_dependencies(*state, dependencies, last_excluded, True)
    return depth, dependencies


def create_bitmaps(graph: Graph) -> Bitmaps:
    """Return the sets `frontier`, `finished` and `candidates` of a search, all empty."""
    return create_bitmap(graph), create_bitmap(graph), create_bitmap(graph)


@compile_loop(inline="always")
def insert_node(bitmap: np.ndarray, node: np.uint32) -> None:
    bitmap[np.uint64(node) >> WORD_SHIFT] |= ONE << (np.uint64(node) & BIT_INDEX_MASK)


@compile_loop
def assign_nodes(bitmap: np.ndarray, nodes: np.ndarray, start: int, stop: int) -> None:
    """Make `bitmap` the set of ``nodes[start:stop]``."""
    for k in range(len(bitmap)):
        bitmap[k] = 0
    for k in range(start, stop):
        insert_node(bitmap, nodes[k])


@compile_loop
def append_neighbours(
    graph: UnsignedGraph,
    nodes: np.ndarray,
    start: int,
    stop: int,
    finished: np.ndarray,
    candidates: np.ndarray,
    end: int,
) -> int:
    """Write the unfinished neighbours of ``nodes[start:stop]`` from `end` on, in order."""
    starts, columns, words = graph
    for index in range(start, stop):
        k, last = starts[nodes[index]], starts[nodes[index] + ONE]
        while k < last:
            candidates[columns[k]] |= words[k]
            k += ONE
    for column in range(len(candidates)):
        word, candidates[column] = candidates[column] & ~finished[column], 0
        while word:
            nodes[end] = (np.uint64(column) << WORD_SHIFT) + count_trailing_zeros(word)
            end += 1
            word &= word - ONE
    return end


@compile_loop
def _expand_frontiers(
    graph: UnsignedGraph, queue: np.ndarray, bounds: np.ndarray, bitmaps: Bitmaps, depth: np.ndarray
) -> int:
    """Search from one source; return the last level."""
    (_, finished, candidates), level = bitmaps, 0
    while True:
        start, stop = bounds[level], bounds[level + 1]
        for index in range(start, stop):
            depth[queue[index]] = level
            insert_node(finished, queue[index])
        end = append_neighbours(graph, queue, start, stop, finished, candidates, stop)
        if end == stop:
            return level
        level += 1
        bounds[level + 1] = end


@compile_loop(inline="always")
def _add_logarithms(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@compile_loop
def _compute_dependencies(
    graph: UnsignedGraph,
    queue: np.ndarray,
    bounds: np.ndarray,
    last_level: int,
    frontier: np.ndarray,
    values: np.ndarray,
    dependency: np.ndarray,
    last_excluded: int,
    use_logarithms: bool,
) -> bool:
    """Run both of Brandes's passes for one source; return False if the counts overflow.

    `values` holds a node's number of paths after the forward pass, and then its weight.
    """
    starts, columns, words = graph
    values[queue[0]] = 0.0 if use_logarithms else 1.0
    for step in range(1, 2 * last_level + 1):
        is_forward = step <= last_level
        level = step if is_forward else 2 * last_level + 1 - step
        adjacent_level = level - 1 if is_forward else level + 1
        assign_nodes(
            frontier, queue, bounds[adjacent_level], bounds[min(adjacent_level, last_level) + 1]
        )
        for index in range(bounds[level], bounds[level + 1]):
            node, result = queue[index], LOG_ZERO if use_logarithms else 0.0
            k, last = starts[node], starts[node + ONE]
            while k < last:
                word, base = words[k] & frontier[columns[k]], np.uint64(columns[k]) << WORD_SHIFT
                while word:
                    value = values[base + count_trailing_zeros(word)]
                    result = _add_logarithms(result, value) if use_logarithms else result + value
                    word &= word - ONE
                k += ONE
            if is_forward:
                if result > MAX_PATH_COUNT:
                    return False
            elif use_logarithms:
                dependency[node] = math.exp(values[node] + result)
                result = _add_logarithms(-values[node], result) if node > last_excluded else result
            else:
                dependency[node] = values[node] * result
                result += (node > last_excluded) / values[node]
            values[node] = result
    return True
