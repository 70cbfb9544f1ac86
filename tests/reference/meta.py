"""Meta distances (Riedl et al., Eqs. 2 to 6), cell by cell. NaN marks a missing state's cells."""

import numpy as np


def compute_block_means(plot, size):
    starts = range(0, len(plot), size)
    return np.array(
        [[np.nanmean(plot[k : k + size, m : m + size]) for m in starts] for k in starts]
    )


def compute_kernel_means(plot, width):
    rows, columns = np.indices(plot.shape)
    is_present, means = ~np.isnan(plot), np.full(plot.shape, np.nan)
    for i, j in np.argwhere(is_present):
        kernel = np.maximum(0, 1 - ((rows - i) ** 2 + (columns - j) ** 2) / width**2)
        means[i, j] = np.average(plot[is_present], weights=kernel[is_present])
    return means


def compute_distances(h, threshold):
    states = range(len(h))
    distances = [[h[k, k] + h[m, m] - 2 * h[k, m] for m in states] for k in states]
    return np.maximum(0, distances) / threshold**2
