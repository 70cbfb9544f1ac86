"""The primitives of recurrence networks, and the arrays that they exchange."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from ...core.arrays import Array

LANES = 32
"""Sources whose shortest paths are counted together."""
MAX_PATH_COUNT = 2.0**960
"""If more shortest paths than this lead to a node, their logarithms are counted instead."""
FRACTION_UNIT = 2.0**-40
"""Dependencies are added as integers and multiples of this, which is exact in any order."""


class Graph(NamedTuple):
    """An undirected graph without loops: the non-zero words of each row of its adjacency bits.

    Node i has the words ``words[starts[i]:starts[i + 1]]``, by increasing column. Bit b of word k
    is the edge to node ``64 * columns[k] + b``. In a stack of networks (see `StackPrimitives`)
    `starts` has a leading axis, and so has every result of a primitive.
    """

    starts: Array  # (..., nodes + 1) int64
    columns: Array  # (words,) int32
    words: Array  # (words,) uint64

    @property
    def node_count(self) -> int:
        return self.starts.shape[-1] - 1

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return self.starts.shape[:-1]


class PathSums(NamedTuple):
    """Sums over the shortest paths from a set of sources."""

    # (4, ..., nodes) int64: the other nodes among the sources that reach a node, the sum of their
    # distances, and Brandes's dependency on the node as an integer and in `FRACTION_UNIT`s.
    node_sums: Array
    max_distance: np.ndarray  # (...) on the host
    # Only for sampled sources:
    squares: Array | None  # (..., nodes) float64: the sum of the squared dependencies
    source_sums: Array | None  # (2, ..., sources) int64: nodes reached, and their distances


class Pixels(NamedTuple):
    """Pixels in blocks of 64, and the rule that links them.

    Two pixels are linked if their difference is at most ``limits[|dz|, |dy|, |dx|]``. It is the
    absolute difference for one channel, and else the sum of squares, added in channel order with
    no fused operation. The last entry along each axis is negative, and serves all larger offsets.
    """

    values: Array  # (channels, 64 * blocks) float32 or float64; NaN pads the last block
    coordinates: Array  # (3, 64 * blocks) int32
    limits: Array  # (Z, Y, X), of the values' type


class PixelStack(NamedTuple):
    """Images of one shape on the host, and for each the rule of `Pixels`."""

    values: np.ndarray  # (images, channels, Z, Y, X); a missing pixel is NaN in every channel
    scales: np.ndarray  # (images, 3 + channels): each axis' weight in the k-d tree
    tables: np.ndarray  # (images, 2, Z, Y, X): the limits, and their decreasing envelope


class NetworkPrimitives(Protocol):
    """What `cpu.networks` and `cuda.networks` both provide."""

    TILE_SCALE: int
    """The work of a tile, relative to one for a CPU core."""

    def count_neighbours(self, values: Array, limits: Array, rows: range) -> Array:
        """Return the int32 degrees (Z, len(rows), X) in `rows` of (channels, Z, Y, X) `values`.

        The rule is that of `Pixels`. A NaN pixel has no neighbours.
        """

    def count_triangles(self, graph: Graph, rows: range) -> Array:
        """Return the int64 number of triangles through each of `rows`, a flat index."""

    def find_components(self, graph: Graph) -> Array:
        """Return the lowest node of each node's component, as int32."""

    def compute_depths(self, graph: Graph, sources: Array) -> Array:
        """Return the int32 distances (sources, nodes), with -1 where there is no path."""

    def sum_paths(
        self, graph: Graph, span: range, sources: Array | None, dependency: bool
    ) -> PathSums:
        """Search from ``sources[span]``, or from the nodes in `span` if `sources` is None.

        In the second case a dependency counts only the paths that end at a node above their
        source, so the sum over all nodes is the betweenness. That search is fastest if
        consecutive nodes are near. `sources` is int32. In a stack, `span` counts through the
        networks, each with its sources rounded up to a multiple of `LANES`.
        """

    def estimate_search_bytes(
        self, node_count: int, dependency: bool, exact: bool
    ) -> tuple[float, float]:
        """Return the peak bytes of a search for each source, and for the call."""

    def get_search_batch(self, dependency: bool, exact: bool) -> int:
        """Return the number of sources that a search takes together; spans are aligned to it."""


class BlockPrimitives(Protocol):
    """Builds an image's graph from candidate blocks that the host has found."""

    def link_blocks(
        self, pixels: Pixels, first_block: int, starts: Array, candidates: Array
    ) -> tuple[Array, Array]:
        """Return adjacency words (uint64) and their columns (int32) for consecutive blocks.

        Block ``first_block + b`` is compared with ``candidates[starts[b]:starts[b + 1]]``. Both
        results are flat, ordered by pixel and then by candidate, and include zero words.
        """


@runtime_checkable
class StackPrimitives(Protocol):
    """Builds and summarises the graphs of many images at once, with no work on the host."""

    def sort_pixels(self, stack: PixelStack) -> tuple[tuple[Array, ...], Array]:
        """Return the pixels in k-d tree order, and each pixel's int32 row (images, pixels).

        An image's missing pixels are its last rows.
        """

    def count_words(self, pixels: tuple[Array, ...]) -> tuple[Array, Array]:
        """Return the `Graph.starts` of sorted pixels, and each row's float64 degree."""

    def link_pixels(self, pixels: tuple[Array, ...], starts: Array, word_count: int) -> Graph:
        """Return the stack of graphs that `count_words` has measured."""

    def summarise_nodes(self, values: Array, node_counts: Array, quantiles: bool) -> np.ndarray:
        """Summarise the finite values among the first `node_counts` of each row of `values`.

        The result's rows are their sum, their count and, on request, the five quartiles.
        """
