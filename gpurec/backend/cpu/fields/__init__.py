"""The field primitives on the CPU."""

# ruff: noqa: F401
from .bhattacharyya import compute_gram_matrix, convert_products, count_equal_bins
from .binning import assign_bins, compute_scales, count_up_to
from .epanechnikov import ROOT_WORKSPACE_RATIO, multiply_roots, smooth_rows
from .matrices import find_column_extrema, find_range, sum_diagonals
