"""Binning on the CPU: the counterpart of kernels/binning.cu."""

from typing import Any

import numpy as np

from ....core.arrays import Array
from ...primitives.fields import MISSING_BIN


def count_up_to(values: Array, thresholds: Array) -> Array:
    return np.array([np.count_nonzero(values <= threshold) for threshold in thresholds], np.uint64)


def assign_bins(values: Array, thresholds: Array) -> tuple[Array, Array]:
    bins, is_finite = np.zeros(values.shape, np.uint8), np.isfinite(values)
    for threshold in thresholds:
        bins += (values > threshold).view(np.uint8)
    bins |= (~is_finite).view(np.uint8) * np.uint8(MISSING_BIN)
    return bins, is_finite.any(axis=0)


def compute_scales(bins: Array, weights: Array, bin_count: int, dtype: Any) -> tuple[Array, Array]:
    sums = np.stack([weights @ (bins == b).astype(np.float64).T for b in range(bin_count)], axis=2)
    sizes = sums[0].sum(axis=1)
    return sizes, (sums[0] / np.maximum(sizes[:, None] * sums[1:], 1e-300)).astype(dtype)
