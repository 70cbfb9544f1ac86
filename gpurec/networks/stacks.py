"""The networks of many small images of one shape, built and summarised together on the device."""

import functools
import math
from typing import Any, cast

import numpy as np

from ..backend import Engine
from ..backend.primitives.networks import PathSums, StackPrimitives
from ..core.arrays import Array, to_host
from . import paths
from .counts import iter_triangles
from .data_range import estimate_data_ranges, get_epsilon
from .pixels import SIZE_REMEDY, build_stack_graph
from .stencil import LinkRule


def estimate_image_bytes(shape: tuple[int, ...]) -> float:
    """Return the device bytes of a (channels, ...) image in a stack, without its path search."""
    pixel_count = math.prod(shape[1:])
    return pixel_count * (256 + 16 * shape[0] + min(pixel_count / 4, 512))


class StackCounts:
    """The `NetworkData` of a stack of images. A network's nodes are its first rows.

    `images` are (channels, ...) arrays of one shape, each with more than `source_count` nodes.
    """

    def __init__(
        self,
        engine: Engine,
        images: list[np.ndarray],
        rule: LinkRule,
        data_range: float | None,
        source_count: int | None,
        seed: int,
    ) -> None:
        self.engine, self.source_count, self.seed = engine, source_count, seed
        channel_count, *shape = images[0].shape
        values = np.array(images, np.float64).reshape(len(images), channel_count, -1)
        self.is_node = ~np.isnan(values).any(axis=1)
        np.copyto(values, np.nan, where=~self.is_node[:, None])
        spans = np.fmax.reduce(values, axis=2) - np.fmin.reduce(values, axis=2)
        values = values.reshape(*spans.shape, *(1,) * (3 - len(shape)), *shape)
        ranges, self.is_range_adjusted = np.full(len(images), data_range), [False] * len(images)
        if data_range is None:
            epsilons = np.array([get_epsilon(image.dtype) for image in images])
            ranges, is_adjusted = estimate_data_ranges(values, spans, epsilons)
            self.is_range_adjusted = is_adjusted.tolist()
        limits = rule.compute_limits(values.shape[1:], ranges)
        self.graph, self.rows, self.degree = build_stack_graph(
            engine,
            *(values, spans, limits),
            lambda size: engine.require_memory(size, "the graphs of these images", SIZE_REMEDY),
        )
        self.node_count = np.count_nonzero(self.is_node, axis=1)
        self._device_node_counts = engine.asarray(self.node_count.astype(np.int32))
        self._edge_count = int(self.sum_nodes(self.degree).mean()) // 2

    @functools.cached_property
    def triangles(self) -> Array:
        tiles = [tile for _, tile in iter_triangles(self.engine, self.graph, self._edge_count)]
        counts = self.engine.xp.concatenate(tiles) if len(tiles) > 1 else tiles[0]
        return counts.reshape(self.rows.shape)

    @property
    def component_count(self) -> np.ndarray:
        nodes = self.engine.asarray(np.arange(self.graph.node_count, dtype=np.int32))
        return self.sum_nodes(self.engine.networks.find_components(self.graph) == nodes)

    @functools.cached_property
    def _source_rows(self) -> Array | None:
        """The (images, `source_count`) rows of the sampled sources."""
        if self.source_count is None:
            return None
        counts, count_indices = np.unique(self.node_count, return_inverse=True)
        nodes = np.array([paths.draw_sources(n, self.source_count, self.seed) for n in counts])
        first_nodes = np.cumsum(self.node_count) - self.node_count
        pixels = np.flatnonzero(self.is_node)[first_nodes[:, None] + nodes[count_indices]]
        return self.rows.take(self.engine.asarray(pixels))

    @property
    def other_source_counts(self) -> Array:
        counts = np.full(self.rows.shape, self.source_count, np.float64)
        np.put_along_axis(counts, to_host(self._source_rows), counts[0, 0] - 1, axis=1)
        return self.engine.asarray(counts)

    @functools.cached_property
    def _path_sums(self) -> PathSums:
        return paths.sum_row_paths(
            self.engine, self.graph, self._edge_count, self._source_rows, True
        )

    def search_paths(self, betweenness: bool = False) -> PathSums:
        return self._path_sums

    def scale_nodes(self, values: Array, factors: Any) -> Array:
        return values * self.engine.asarray(factors[:, None])

    def sum_nodes(self, values: Array) -> np.ndarray:
        return self._summarise_rows(values, quantiles=False)[0]

    def average_nodes(self, values: Array) -> np.ndarray:
        return np.divide(*self._summarise_rows(values, quantiles=False))

    def summarise_nodes(self, values: Array) -> tuple[np.ndarray, ...]:
        total, count, minimum, q1, median, q3, maximum = self._summarise_rows(values, True)
        return minimum, q1, median, total / count, q3, maximum

    def download_maps(self, values: Array) -> np.ndarray:
        """Return `values` as (images, pixels) on the host, with NaN at missing pixels."""
        return np.where(
            self.is_node, np.take_along_axis(to_host(values), to_host(self.rows), 1), np.nan
        )

    def _summarise_rows(self, values: Array, quantiles: bool) -> np.ndarray:
        primitives = cast(StackPrimitives, self.engine.networks)
        return primitives.summarise_nodes(values, self._device_node_counts, quantiles)
