"""The primitives of binning, mapogram similarity and matrix smoothing."""

from typing import Any, NamedTuple, Protocol

from ...core.arrays import Array

MISSING_BIN = 255
"""The bin index of a missing pixel."""
CENTRE_FRAME_COUNT = 8
"""The frames that `multiply_roots` averages for its centre."""


class Stencil(NamedTuple):
    """The Epanechnikov kernel K(dy, dx) = max(0, 1 − (dy² + dx²)/w²), row by row.

    Let B_k be a row's sum over |dx| ≤ k, and T_k = Σ_{j<k} increments[j]·B_j. The kernel's rows ±dy
    then contribute T_k + edge_weights[dy]·B_k, with k = half_widths[dy]. One pass over k serves all
    rows, from the outermost inwards, in O(w) per pixel. No weight is negative and every pixel gets
    the same operations, so there is no cancellation and zero stays zero.
    """

    half_widths: Array
    """(radii[0] + 1,) int32: the largest |dx| in row dy."""
    edge_weights: Array
    """(radii[0] + 1,) float64: K(dy, half_widths[dy])."""
    increments: Array
    """(radii[1] + 1,) float64: K(0, j) − K(0, j + 1)."""
    radii: tuple[int, int]
    """The largest |dy| and |dx|."""
    squared_width: float
    max_square: int
    """The largest dy² + dx²."""


class Normalisation(NamedTuple):
    """The factor on a smoothed entry (y, x): ``factors[row_classes[y], column_classes[x]]``."""

    factors: Array
    row_classes: Array
    column_classes: Array


class Pixels(NamedTuple):
    """The pixels at which mapograms are compared, in row-major order."""

    rows: Array
    """(n,) int32."""
    columns: Array
    """(n,) int32."""
    areas: Array
    """(n,) weights, in the dtype of the similarity."""


class FieldPrimitives(Protocol):
    ROOT_WORKSPACE_RATIO: float
    """The workspace of `multiply_roots`, as a multiple of the memory of its roots."""

    def count_up_to(self, values: Array, thresholds: Array) -> Array:
        """Count the `values` ≤ each of the `thresholds`, which have the same float dtype."""

    def assign_bins(self, values: Array, thresholds: Array) -> tuple[Array, Array]:
        """Return the uint8 number of sorted `thresholds` below each of the (T, n) `values`.

        A non-finite value gets `MISSING_BIN`. The second result, (n,) bool, is True for the columns
        with a finite value.
        """

    def compute_scales(
        self, bins: Array, weights: Array, bin_count: int, dtype: Any
    ) -> tuple[Array, Array]:
        """Return the frames' float64 sizes, (T,), and the scales of their roots, (K, T, B).

        Let s[k, t, b] be the sum of the float64 weights[k] over bin b of frame t. The size is
        Σ_b s[0, t, b], and scales[k, t, b] is s[0, t, b] / (size · s[k + 1, t, b]), or 0.
        """

    def count_equal_bins(self, bins: Array, bin_count: int) -> Array:
        """Count the pixels that two rows of (T, n) `bins` have in one bin: (T, T) uint32."""

    def multiply_roots(
        self, bins: Array, origin: tuple[int, int], stencil: Stencil, pixels: Pixels, scales: Array
    ) -> Array:
        """Return the (T, T) Gram matrix of the centred roots u_t − c, in the dtype of `scales`.

        u_t[b, p] = sqrt(scales[t, b] · areas[p] · (K ∗ [bins[t] == b])[p]) is at most 1, and c is
        near the mean of a few u_t. `bins` is (T, H, W) uint8, and its first pixel has the row and
        column `origin` in the coordinates of `pixels`.
        """

    def compute_gram_matrix(self, rows: Array) -> Array:
        """Return Σ_k rows[i, k]·rows[j, k], exactly symmetric, in the float dtype of `rows`."""

    def convert_products(self, products: Array, sizes: Array, out: Array) -> None:
        """Write similarities to `out`, with ones on the diagonal. It may overlay `products`.

        The counts of `count_equal_bins` are divided by the geometric mean of the frames' `sizes`.
        The products of `multiply_roots` give u·u′ = (‖u‖² + ‖u′‖² − ‖u − u′‖²)/2, in which the
        centre cancels, and ‖u‖ is 1, or 0 for a frame of size 0.
        """

    def find_range(self, matrix: Array) -> Array:
        """Return the minimum and the maximum, in the matrix's float dtype. NaN propagates."""

    def smooth_rows(
        self,
        matrix: Array,
        first_row: int,
        stencil: Stencil,
        normalisation: Normalisation,
        value_range: Array,
        grid_bits: int,
        out: Array,
    ) -> None:
        """Write the normalised K ∗ `matrix`, from `first_row` on, to the float64 array `out`.

        Input and result are rounded to about 2^`grid_bits` levels within `value_range`, the result
        of `find_range`, so that a constant region stays constant up to the border.
        """

    def find_column_extrema(self, matrix: Array, maxima: bool) -> Array:
        """Return True where an entry is strictly above (or below) both its column neighbours."""

    def sum_diagonals(self, matrix: Array) -> Array:
        """Return the float64 sums of the diagonals 0 to N − 1 of a square float matrix."""
