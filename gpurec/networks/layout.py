"""Force-directed positions, also for networks that are too large for igraph's layout."""

import random
from typing import Any

import numpy as np

from ..errors import import_extra
from .export import list_upper_edges

# The layout's cost is the square of its nodes. Larger networks are laid out as this many groups.
MAX_GROUPS, MIN_GROUPS = 1200, 200
MAX_DRAWN_EDGES = 30_000
EDGE_BYTES = 100
"""Peak bytes for an edge: both its entries, in the matrix and in SciPy's working copies."""


def compute_layout(matrix: Any, seed: int) -> np.ndarray:
    """Return positions (nodes, 2) for a symmetric sparse matrix, by Fruchterman–Reingold.

    No force acts between components, so each is laid out alone, in a square whose area is its
    number of nodes. The squares are put in rows, the largest first.
    """
    from scipy.sparse.csgraph import connected_components

    igraph = import_extra("igraph", "graph", "a force-directed layout")
    labels = connected_components(matrix, connection="strong")[1]
    sizes, rng = np.bincount(labels), np.random.default_rng(seed)
    components = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    positions, width = np.zeros((len(labels), 2)), 1.15 * np.sqrt((_compute_side(sizes) ** 2).sum())
    x = y = height = 0.0
    igraph.set_random_number_generator(random.Random(seed))
    try:
        for nodes in sorted(components, key=len, reverse=True):
            side = float(_compute_side(len(nodes)))
            if x + side > width:
                x, y, height = 0.0, y + height, 0.0
            if len(nodes) > 1:
                submatrix = matrix if len(components) == 1 else matrix[nodes][:, nodes]
                group_count = max(MIN_GROUPS, MAX_GROUPS * len(nodes) // len(labels))
                positions[nodes] = (
                    _normalise_positions(
                        _compute_component_layout(igraph, submatrix, group_count, rng)
                    )
                    * len(nodes) ** 0.5
                )
            positions[nodes] += (x + side / 2, -y - side / 2)
            x, height = x + side, max(height, side)
    finally:
        igraph.set_random_number_generator(random)
    return positions


def _compute_side(node_count: Any) -> Any:
    """Return the side of a component's square, with a margin."""
    return 1.15 * np.sqrt(node_count) + 1


def _normalise_positions(positions: np.ndarray) -> np.ndarray:
    """Rotate the principal axis of `positions` onto x, and centre them in a unit square."""
    centred = positions - positions.mean(axis=0)
    rotated = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    low, high = rotated.min(axis=0), rotated.max(axis=0)
    return (rotated - (low + high) / 2) / (high - low).max()


def _compute_component_layout(
    igraph: Any, matrix: Any, group_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Lay out a connected network. In a large one the forces act on groups of linked nodes.

    Each node then lies between its group and its neighbours' groups, with a random offset that
    separates nodes with equal neighbours.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    node_count = matrix.shape[0]
    if node_count <= group_count:
        return _apply_forces(igraph, matrix)
    lengths = matrix.astype(np.float64)
    lengths.data += rng.random(matrix.nnz)  # breaks ties between equally distant centres
    centres = np.sort(rng.choice(node_count, group_count, replace=False))
    nearest = dijkstra(lengths, indices=centres, min_only=True, return_predecessors=True)[2]
    group = np.searchsorted(centres, nearest)
    members = csr_array((np.ones(node_count), (np.arange(node_count), group)))
    group_links = matrix @ members
    group_positions = _apply_forces(igraph, members.T @ group_links)
    neighbour_means = (group_links @ group_positions) / group_links.sum(axis=1)[:, None]
    positions = (group_positions[group] + 2 * neighbour_means) / 3
    jitter = 0.3 * group_positions.std(axis=0).min() / group_count**0.5
    return positions + rng.normal(scale=jitter, size=(node_count, 2))


def _apply_forces(igraph: Any, matrix: Any) -> np.ndarray:
    edges, entries = list_upper_edges(matrix)
    graph = igraph.Graph(matrix.shape[0], edges)
    # From random positions an elongated network converges to a folded local minimum.
    start = graph.layout_mds() if graph.vcount() > 3 else None
    weights = entries / entries.mean()
    result = graph.layout_fruchterman_reingold(weights=weights, niter=300, seed=start, grid=False)
    return np.array(result.coords)


def sample_edges(matrix: Any, seed: int) -> np.ndarray:
    """Return (edges, 2) nodes: every edge, or a random sample of about `MAX_DRAWN_EDGES`."""
    edge_indices = np.arange(matrix.nnz)
    if matrix.nnz > 2 * MAX_DRAWN_EDGES:
        edge_indices = np.random.default_rng(seed).choice(
            matrix.nnz, 2 * MAX_DRAWN_EDGES, replace=False
        )
    first, second = (
        np.searchsorted(matrix.indptr, edge_indices, "right") - 1,
        matrix.indices[edge_indices],
    )
    return np.column_stack([first, second])[first < second]
