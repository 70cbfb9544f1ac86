"""The network primitives on the CPU; `primitives.networks` documents them."""

from .paths import compute_depths, estimate_search_bytes, get_search_batch, sum_paths
from .pixels import count_neighbours, link_blocks
from .structure import count_triangles, find_components

TILE_SCALE = 1

__all__ = [
    "TILE_SCALE",
    "compute_depths",
    "count_neighbours",
    "count_triangles",
    "estimate_search_bytes",
    "find_components",
    "get_search_batch",
    "link_blocks",
    "sum_paths",
]
