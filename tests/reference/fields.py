"""The mapogram equations of Riedl et al., as literal loops."""

import math
from fractions import Fraction

import numpy as np
from scipy.stats import rankdata


def convolve_image(image, width, vertical=True, horizontal=True, periodic=(False, False)):
    """Eq. 11: the sum over all pixels under K = max(0, 1 − d²/w²).

    Along a periodic axis, d is the shorter way round, and the opposite pixel is excluded.
    """
    image = np.asarray(image, float)
    if width <= 1:
        return image.copy()
    out = np.zeros(image.shape)
    for pixel in np.ndindex(image.shape):
        offsets = np.abs(np.indices(image.shape, float) - np.reshape(pixel, (2, 1, 1)))
        for axis in np.flatnonzero(periodic):
            offsets[axis] = np.minimum(offsets[axis], image.shape[axis] - offsets[axis])
            offsets[axis][2 * offsets[axis] == image.shape[axis]] = np.inf
        dy, dx = offsets
        weights = np.maximum(0, 1 - (dy**2 + dx**2) / width**2)
        out[pixel] = (weights * (vertical | (dy == 0)) * (horizontal | (dx == 0)) * image).sum()
    return out


def smooth_matrix(matrix, width):
    return convolve_image(matrix, width) / convolve_image(np.ones(np.shape(matrix)), width)


def assign_bins(values, bin_count):
    """Return increasing bin labels for finite `values`, from their middle ranks."""
    ranks, labels = rankdata(values) - 1, np.zeros(len(values), int)
    for k in range(1, bin_count):
        quantile_rank = float(Fraction(k * (len(values) - 1), bin_count))
        labels += 2 * (ranks > quantile_rank)
        is_centred = ranks == quantile_rank
        if is_centred.sum() > 1:
            labels[is_centred] += 1 + np.sign(bin_count - 2 * k)
    return labels


def compute_similarity(frames, blur, bins=4, areas=1.0, **kernel_options):
    """Eqs. 8 to 13, with each pixel counted `areas` times. `bins` is a count, or the edges."""
    frames = np.asarray(frames, float)
    is_finite, labels = np.isfinite(frames), np.full(frames.shape, -1)
    values = frames[is_finite]
    labels[is_finite] = (
        np.searchsorted(bins, values) if np.ndim(bins) else assign_bins(values, bins)
    )
    areas, sizes = areas * is_finite.any(axis=0), (areas * is_finite).sum(axis=(1, 2))
    out = np.zeros((len(frames), len(frames)))
    for label in np.unique(labels[is_finite]):
        counts = ((labels == label) * areas).sum(axis=(1, 2))
        maps = [convolve_image(frame == label, blur, **kernel_options) * areas for frame in labels]
        for s, t in np.ndindex(out.shape):
            if counts[s] and counts[t]:
                overlap = np.sqrt(maps[s] * maps[t]).sum() / math.sqrt(
                    maps[s].sum() * maps[t].sum()
                )
                out[s, t] += math.sqrt(counts[s] * counts[t] / (sizes[s] * sizes[t])) * overlap
    np.fill_diagonal(out, 1)
    return out


def find_column_maxima(matrix):
    out = np.zeros(matrix.shape, bool)
    for i in range(1, len(matrix) - 1):
        for j in range(matrix.shape[1]):
            out[i, j] = matrix[i - 1, j] < matrix[i, j] > matrix[i + 1, j]
    return out
