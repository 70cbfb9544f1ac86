"""Chen, Yang and Kumara's Eqs. 4 to 7 for every pair of pixels, and Brandes in exact fractions."""

from fractions import Fraction

import numpy as np


def compute_pixel_weights(
    image, *, sigma=75, data_range=None, channel_axis=None, mask=None, spacing=1, closeness=None
):
    """Return the (nodes, nodes) weights I·D."""
    image = np.asarray(image, np.float64)
    image = image[..., None] if channel_axis is None else np.moveaxis(image, channel_axis, -1)
    indices = [
        index
        for index in np.ndindex(image.shape[:-1])
        if not np.isnan(image[index]).any() and (mask is None or mask[index])
    ]
    values, indices = np.array([image[index] for index in indices]), np.array(indices)
    if data_range is None:
        data_range = compute_norm(values.max(axis=0) - values.min(axis=0))
    weights = np.empty((len(indices), len(indices)))
    for p in range(len(indices)):
        distance = np.sqrt((((indices - indices[p]) * spacing) ** 2).sum(axis=1))
        similarity = 1 - compute_norm(values - values[p]) / data_range if data_range else 1
        closeness_values = (
            closeness(distance) if closeness else np.exp(-(distance**2) / (2 * sigma**2))
        )
        weights[p] = similarity * closeness_values
    return weights


def compute_norm(colours):
    if colours.shape[-1] == 1:
        return np.abs(colours[..., 0])
    return np.sqrt(sum(colours[..., channel] ** 2 for channel in range(colours.shape[-1])))


def compute_pixel_adjacency(image, *, threshold=0.95, **options):
    """Return the (nodes, nodes) booleans of Eq. 7."""
    weights = compute_pixel_weights(image, **options)
    return (weights >= threshold) & ~np.eye(len(weights), dtype=bool)


def compute_dependencies(adjacency, source):
    """Return the dependency of one source on every node, and the largest path count.

    Counts are Python's integers, so nothing overflows.
    """
    neighbours = [np.flatnonzero(row).tolist() for row in adjacency]
    depth, paths, queue = {source: 0}, {source: 1}, [source]
    for node in queue:
        for other in neighbours[node]:
            if other not in depth:
                depth[other], paths[other] = depth[node] + 1, 0
                queue.append(other)
            if depth[other] == depth[node] + 1:
                paths[other] += paths[node]
    dependencies = np.zeros(len(adjacency))
    for node in reversed(queue[1:]):
        dependencies[node] = sum(
            float(Fraction(paths[node], paths[other])) * (1 + dependencies[other])
            for other in neighbours[node]
            if depth[other] == depth[node] + 1
        )
    return dependencies, max(paths.values())
