"""The default intensity range of an image: the paper's, unless outliers or rounding set it."""

import math
from typing import Any

import numpy as np

from ..core.images import CONSTANT_EPSILONS

# At most this fraction of the pixels at each end of a channel's histogram can be outliers.
TAIL_FRACTION = 0.01
# The gap before an outlier exceeds the range of the other pixels, and also this many times the
# width of their outer decile, so that the largest value of a long-tailed distribution is none.
DECILE_WIDTHS = 4
# The tails of a larger image are located in an evenly spaced sample of about this size.
SAMPLE_SIZE = 2**14


def get_epsilon(dtype: Any) -> float:
    """Return the relative rounding error of `dtype`, which is 0 for integers."""
    return float(np.finfo(dtype).eps) if np.dtype(dtype).kind == "f" else 0.0


def estimate_data_ranges(
    values: np.ndarray, spans: np.ndarray, epsilons: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's data range, and whether it differs from the paper's.

    The paper's range is the norm of the channels' maximum less minimum. Pixels in a tail are left
    out of it if a wide interval without values separates them from the other pixels.

    Parameters
    ----------
    values : (images, channels, ...) array
        NaN where a pixel is missing.
    spans : (images, channels) array
        The maximum less the minimum.
    epsilons : (images,) array
        `get_epsilon` of the type in which each image came.
    """
    shape, values = values.shape[2:], values.reshape(*spans.shape, -1)
    stride = max(1, values.shape[2] // SAMPLE_SIZE)
    while math.gcd(stride, math.prod(shape[1:])) > 1:  # or the sample would miss most columns
        stride += 1
    sample = np.sort(values[..., ::stride])
    counts = np.count_nonzero(sample == sample, axis=2, keepdims=True)
    tail_counts = (counts * [TAIL_FRACTION, 0.1] + 0.5).astype(np.intp)
    ranks = np.concatenate([tail_counts, counts - 1 - tail_counts], axis=2)
    quantiles = np.take_along_axis(sample, ranks, axis=2).astype(np.float64)
    core_spans = quantiles[..., 2] - quantiles[..., 0]
    rounding = CONSTANT_EPSILONS * epsilons[:, None] * np.abs(quantiles).max(axis=2)
    trimmed_spans = np.where(spans <= rounding, 0, spans)
    # Without a spread of its own, the core gives no scale by which to judge the tails.
    for index in np.argwhere((core_spans > rounding) & (spans / 2 > core_spans)):
        channel, (low, low_decile, high, high_decile) = values[*index], quantiles[*index]
        maximum = _find_last_inlier(channel[channel > high], low, high_decile, high)
        minimum = -_find_last_inlier(-channel[channel < low], -high, -low_decile, -low)
        trimmed_spans[*index] = maximum - minimum
    ranges = trimmed_spans[:, 0]
    if spans.shape[1] > 1:
        ranges = np.sqrt(sum(trimmed_spans.T**2))
    return ranges, (trimmed_spans != spans).any(axis=1)


def _find_last_inlier(tail: np.ndarray, low: float, decile: float, high: float) -> float:
    """Return the value before the first wide gap in the `tail` above the core `low` to `high`."""
    levels = np.append(high, np.sort(tail))
    min_gaps = np.maximum(levels - low, DECILE_WIDTHS * (levels - decile))
    return levels[(np.diff(levels, append=np.inf) > min_gaps).argmax()]
