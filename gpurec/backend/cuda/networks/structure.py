"""Triangles, components and summaries of node measures."""

import math
from typing import Any

import numpy as np

from ....core.arithmetic import ceil_div
from ....core.arrays import Array, to_host
from ...primitives.networks import Graph
from .. import runtime

THREADS, WARP = 128, 32


def launch_threads(file: str, name: str, thread_count: int, *arguments: Any) -> None:
    """Launch a kernel on a one-dimensional grid of at least `thread_count` threads."""
    runtime.launch_kernel(file, name, (ceil_div(thread_count, THREADS),), (THREADS,), *arguments)


def count_triangles(graph: Graph, rows: range) -> Array:
    counts = runtime.import_cupy().empty(len(rows), np.int64)
    sizes = np.int32(graph.node_count), np.int64(rows.start), np.int64(len(rows))
    launch_threads("triangles.cu", "count_triangles", WARP * len(rows), *graph, *sizes, counts)
    return counts


def find_components(graph: Graph) -> Array:
    xp, shape = runtime.import_cupy(), (*graph.stack_shape, graph.node_count)
    offsets, roots = xp.zeros(shape, np.int32), xp.empty(shape, np.int32)
    row_count = math.prod(shape)
    arguments = np.int32(graph.node_count), np.int64(row_count), offsets
    launch_threads("components.cu", "join_components", WARP * row_count, *graph, *arguments)
    launch_threads("components.cu", "write_roots", row_count, *arguments, roots)
    return roots


def summarise_nodes(values: Array, node_counts: Array, quantiles: bool) -> np.ndarray:
    xp, warp_count = runtime.import_cupy(), 6 if quantiles else 1
    summaries = xp.empty((warp_count + 1, len(values)), np.float64)
    runtime.launch_kernel(
        "node_summaries.cu",
        "summarise_nodes",
        (len(values),),
        (warp_count * WARP,),
        *(xp.asarray(values, np.float64), np.int32(values.shape[1]), node_counts, summaries),
    )
    return to_host(summaries)
