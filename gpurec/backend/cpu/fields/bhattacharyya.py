"""Pairwise Bhattacharyya sums on the CPU: the counterpart of kernels/bhattacharyya.cu."""

import numpy as np

from ....core.arithmetic import WORD_BITS, ceil_div, round_up
from ....core.arrays import Array
from ..bits import count_set_bits
from ..jit import compile_loop

# Rows that stay in the cache while all later rows are read.
_PANEL_ROWS = 32
# Entries that are converted at a time, so that the float64 temporaries stay in the cache.
_BATCH_ENTRIES = 2**15


def compute_gram_matrix(rows: Array) -> Array:
    return rows @ rows.T  # NumPy calls syrk, which computes one triangle


def count_equal_bins(bins: Array, bin_count: int) -> Array:
    plane, words = np.zeros((len(bins), round_up(bins.shape[1], WORD_BITS)), bool), []
    for index in range(bin_count):
        np.equal(bins, index, out=plane[:, : bins.shape[1]])
        words.append(np.packbits(plane, axis=1).view(np.uint64))
    counts = np.empty((len(bins), len(bins)), np.uint32)
    _count_common_bits(np.concatenate(words, axis=1), counts)
    return counts


@compile_loop
def _count_common_bits(words: Array, counts: Array) -> None:
    row_count, word_count = words.shape
    for top in range(0, row_count, _PANEL_ROWS):
        for j in range(top, row_count):
            for i in range(top, min(top + _PANEL_ROWS, j + 1)):
                total = np.uint64(0)
                for k in range(word_count):
                    total += count_set_bits(words[i, k] & words[j, k])
                counts[i, j] = counts[j, i] = total


def convert_products(products: Array, sizes: Array, out: Array) -> None:
    offsets = (products.diagonal().astype(np.float64) - (sizes > 0)) / 2
    sizes, batch_size = np.maximum(sizes, 1), ceil_div(_BATCH_ENTRIES, len(out))
    for start in range(0, len(out), batch_size):
        rows = slice(start, start + batch_size)
        if products.dtype == np.uint32:
            out[rows] = products[rows] / np.sqrt(sizes[rows, None] * sizes)
        else:
            out[rows] = (products[rows] - (offsets[rows, None] + offsets)).clip(0, 1)
    np.fill_diagonal(out, 1)
