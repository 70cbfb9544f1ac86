"""The primitives behind the driver series and their surrogates."""

from typing import NamedTuple, Protocol

from ...core.arrays import Array

MIN_TRACE_NORM = 1e-3
"""A centred trace whose norm is at most this is constant up to float32 rounding."""


class ScoreTable(NamedTuple):
    """A piecewise linear map from values to normal scores, constant past its ends."""

    levels: Array
    """Strictly increasing float64 values."""
    scores: Array
    """The float64 score at each level."""


class ValueTable(NamedTuple):
    """Maps a score s to ``values[round((s - min_score) * levels_per_score)]``, clipped."""

    values: Array
    min_score: float
    levels_per_score: float


class DriverPrimitives(Protocol):
    def multiply_vectors(self, matrices: Array, vectors: Array) -> Array:
        """Multiply each of (B, T, T) symmetric `matrices` by its (B, k, T) float64 `vectors`.

        The (B, k, T) products are accumulated in float64, also for float32 matrices.
        """

    def subtract_low_rank(self, matrix: Array, excluded: Array, left: Array, right: Array) -> Array:
        """Return ``matrix - left.T @ right`` in the dtype of the (T, T) `matrix`.

        The rows and columns where the (T,) `excluded` is true count as zero in `matrix`. `left` and
        `right` are (rank, T) float64.
        """

    def trace_maxima(self, matrix: Array, anchors: Array, radius: int) -> Array:
        """Locate each row's first maximum within `radius` of each of the rising int32 `anchors`.

        The (T, anchors) float32 result holds offsets from the anchors. A maximum inside its window
        is refined by the parabola through it and its neighbours.
        """

    def normalise_traces(self, traces: Array, anchors: Array, radius: int) -> Array:
        """Centre each column of `traces` in place and scale it to unit norm, or zero if constant.

        Returns the fraction of each column that was strictly inside its window and the matrix.
        """

    def compute_score_spectra(self, values: Array, table: ScoreTable) -> Array:
        """Return the (pixels, T // 2 + 1) complex64 spectra of the scores of (T, pixels) `values`.

        NaN has the score 0.
        """

    def generate_values(
        self,
        spectra: Array,
        factors: Array,
        step_count: int,
        table: ValueTable,
        gaps: Array | None,
        valid: Array,
    ) -> Array:
        """Return the (T, pixels) values of the unscaled inverse transform of `spectra` · `factors`.

        Where the (T, pixels) `gaps` is true, values are interpolated linearly in time, or copied
        from the nearest step at either end. Pixels where `valid` is false are NaN.
        """
