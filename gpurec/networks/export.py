"""Conversion of a network to SciPy's and igraph's types."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend import Engine
from ..core.arrays import to_host
from ..errors import import_extra
from .graph import ReorderedGraph, iter_edges

# Bytes for an edge in igraph's arrays, and in the Python objects that it reads them from.
IGRAPH_EDGE_BYTES = 200


def to_scipy(
    engine: Engine,
    reordered: ReorderedGraph,
    compute_weights: Callable[[np.ndarray, np.ndarray], np.ndarray] | None,
) -> Any:
    """Return the symmetric adjacency matrix: ones, or ``compute_weights(rows, columns)``."""
    from scipy.sparse import csr_array

    bit_offsets = np.concatenate([[0], np.bitwise_count(to_host(reordered.graph.words))]).cumsum()
    degree = reordered.to_node_order(np.diff(bit_offsets[to_host(reordered.graph.starts)]))
    count = int(bit_offsets[-1])
    del bit_offsets
    index_dtype = np.dtype(np.int32 if count < 2**31 else np.int64)
    entry_dtype = np.dtype(float if compute_weights else np.int32)
    size = reordered.nbytes + count * (index_dtype.itemsize + entry_dtype.itemsize)
    description = f"a matrix of {count // 2:,} edges"
    get_host_engine(engine).require_memory(size, description, "use a smaller network")
    starts = np.concatenate([[0], np.cumsum(degree)]).astype(index_dtype)
    columns, entries, stop = np.empty(count, index_dtype), np.ones(count, entry_dtype), 0
    for first_nodes, second_nodes in iter_edges(reordered):
        start, stop = stop, stop + len(second_nodes)
        columns[start:stop] = second_nodes
        if compute_weights:
            entries[start:stop] = compute_weights(first_nodes, second_nodes)
    return csr_array((entries, columns, starts), shape=(len(degree), len(degree)))


def to_igraph(engine: Engine, matrix: Any, weights: bool) -> Any:
    """Return the undirected graph of a symmetric matrix."""
    igraph = import_extra("igraph", "graph", "to_igraph()")
    edge_count = matrix.nnz // 2
    get_host_engine(engine).require_memory(
        IGRAPH_EDGE_BYTES * edge_count, f"an igraph of {edge_count:,} edges", "use to_scipy()"
    )
    edges, entries = list_upper_edges(matrix)
    graph = igraph.Graph(matrix.shape[0], edges)
    if weights:
        graph.es["weight"] = entries.tolist()
    return graph


def list_upper_edges(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the (edges, 2) indices above a sparse matrix's diagonal, and their entries."""
    entries = matrix.tocoo()
    is_upper = entries.row < entries.col
    return np.column_stack([entries.row[is_upper], entries.col[is_upper]]), entries.data[is_upper]


def get_host_engine(engine: Engine) -> Engine:
    """Return an engine with the memory budget of the host, where exported networks are stored."""
    return Engine("cpu", engine.settings)
