"""Joins the diagonal lines of consecutive strips, on whichever device holds them."""

import numpy as np

from ..core.arrays import is_device
from .cuda.recurrence import lines as cuda_lines
from .primitives.recurrence import Diagonals


def join_diagonals(upper: Diagonals, lower: Diagonals) -> Diagonals:
    """Return the lines of two strips as one. A line across their border replaces its two parts."""
    if is_device(upper.ends):
        return cuda_lines.join_diagonals(upper, lower)
    histograms = np.zeros((2, len(upper.points), upper.row_count + lower.row_count + 1), np.int64)
    histograms[..., : upper.row_count + 1] = upper.histograms
    histograms[..., : lower.row_count + 1] += lower.histograms
    ends = np.stack([upper.points + lower.points, upper.ends[1], lower.ends[2]])
    item, lag = np.nonzero((upper.ends[2] > 0) & (lower.ends[1] > 0))
    tails, heads = upper.ends[2, item, lag], lower.ends[1, item, lag]
    origins = ((lag == -upper.first_lag) * histograms.shape[1] + item) * histograms.shape[2]
    for lengths, change in ((tails, -1), (heads, -1), (tails + heads, 1)):
        np.add.at(histograms.reshape(-1), origins + lengths, change)
    ends[1, item, lag] += heads * (tails == upper.row_count)
    ends[2, item, lag] += tails * (heads == lower.row_count)
    return Diagonals(histograms, ends, upper.first_lag)
