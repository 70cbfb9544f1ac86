"""The field primitives on the GPU."""

# ruff: noqa: F401
from .bhattacharyya import compute_gram_matrix, convert_products
from .binning import assign_bins, compute_scales, count_equal_bins, count_up_to
from .epanechnikov import ROOT_WORKSPACE_RATIO, multiply_roots
from .smoothing import find_column_extrema, find_range, smooth_rows, sum_diagonals
