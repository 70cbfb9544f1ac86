"""The generalised recurrence plot, as a dense array."""

import itertools

import numpy as np


def compute_distances(pixels):
    """‖s_p − s_q‖ of (channels, *shape) pixels, with the shape twice."""
    pixels = np.asarray(pixels, np.float64)
    differences = [np.subtract.outer(channel, channel) for channel in pixels]
    return np.abs(differences[0]) if len(pixels) == 1 else np.sqrt(sum(d * d for d in differences))


def sort_pair_distances(distance):
    """The distances of all ordered pairs p ≠ q that are present, sorted."""
    square = distance.reshape(int(distance.size**0.5), -1)
    values = square[~np.eye(len(square), dtype=bool)]
    return np.sort(values[~np.isnan(values)])


def compute_shift_rates(distance, threshold):
    """The recurrence rate at every shift, pair by pair."""
    shape = distance.shape[: distance.ndim // 2]
    recurrence_counts, present = np.zeros((2, *(2 * size - 1 for size in shape)))
    for p, q in itertools.product(np.ndindex(shape), repeat=2):
        shift = tuple(b - a + size - 1 for a, b, size in zip(p, q, shape, strict=True))
        recurrence_counts[shift] += distance[p + q] <= threshold
        present[shift] += not np.isnan(distance[p + q])
    return recurrence_counts / np.where(present > 0, present, np.nan)
