"""The network primitives as CUDA kernels; `primitives.networks` documents them."""

from .paths import compute_depths, estimate_search_bytes, get_search_batch, sum_paths
from .pixels import count_neighbours, count_words, link_pixels, sort_pixels
from .structure import count_triangles, find_components, summarise_nodes

TILE_SCALE = 64

__all__ = [
    "TILE_SCALE",
    "compute_depths",
    "count_neighbours",
    "count_triangles",
    "count_words",
    "estimate_search_bytes",
    "find_components",
    "get_search_batch",
    "link_pixels",
    "sort_pixels",
    "sum_paths",
    "summarise_nodes",
]
