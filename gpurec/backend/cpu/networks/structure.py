"""Triangles and components, a word of neighbours at a time."""

import numpy as np

from ....core.arithmetic import WORD_BITS, ceil_div
from ...primitives.networks import Graph
from ..bits import count_set_bits, count_trailing_zeros
from ..jit import compile_loop

ONE = np.uint64(1)
WORD_SHIFT = np.uint64(6)

type UnsignedGraph = tuple[np.ndarray, np.ndarray, np.ndarray]


def to_unsigned(graph: Graph) -> UnsignedGraph:
    """Return the graph's arrays as unsigned, because Numba tests signed indices for their sign."""
    return graph.starts.view(np.uint64), graph.columns.view(np.uint32), graph.words


def create_bitmap(graph: Graph) -> np.ndarray:
    """Return an empty set of nodes."""
    return np.zeros(ceil_div(graph.node_count, WORD_BITS), np.uint64)


def count_triangles(graph: Graph, rows: range) -> np.ndarray:
    counts = np.empty(len(rows), np.int64)
    _count_triangles(to_unsigned(graph), rows.start, create_bitmap(graph), counts)
    return counts


@compile_loop
def _count_triangles(
    graph: UnsignedGraph, first_node: int, row: np.ndarray, counts: np.ndarray
) -> None:
    """Each edge between two neighbours is counted from its higher end."""
    starts, columns, words = graph
    for node in range(first_node, first_node + len(counts)):
        count = np.uint64(0)
        for k in range(starts[node], starts[node + 1]):
            column, word = columns[k], words[k]
            # `row` grows as the neighbours are visited, so it contains only the lower ones.
            while word:
                bit = count_trailing_zeros(word)
                neighbour = (np.uint64(column) << WORD_SHIFT) + bit
                j, end = starts[neighbour], starts[neighbour + ONE]
                while j < end and columns[j] <= column:
                    count += count_set_bits(words[j] & row[columns[j]])
                    j += ONE
                row[column] |= ONE << bit
                word &= word - ONE
        for k in range(starts[node], starts[node + 1]):
            row[columns[k]] = 0
        counts[node - first_node] = count


def find_components(graph: Graph) -> np.ndarray:
    roots, stack = np.full(graph.node_count, -1, np.int32), np.empty(graph.node_count, np.uint32)
    _fill_components(to_unsigned(graph), create_bitmap(graph), stack, roots)
    return roots


@compile_loop
def _fill_components(
    graph: UnsignedGraph, visited: np.ndarray, stack: np.ndarray, roots: np.ndarray
) -> None:
    starts, columns, words = graph
    for root in range(len(roots)):
        if roots[root] >= 0:
            continue
        visited[root // WORD_BITS] |= ONE << np.uint64(root % WORD_BITS)
        stack[0], size = root, 1
        while size:
            size -= 1
            node = stack[size]
            roots[node] = root
            for k in range(starts[node], starts[node + 1]):
                word = words[k] & ~visited[columns[k]]
                visited[columns[k]] |= word
                while word:
                    stack[size] = (np.uint64(columns[k]) << WORD_SHIFT) + count_trailing_zeros(word)
                    size += 1
                    word &= word - ONE
