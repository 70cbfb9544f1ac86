"""The primitives that turn a block of pixels into anomalies.

A `series` array is (pixels, T) float64, with NaN at gaps. A masked pixel is NaN throughout.
"""

from typing import NamedTuple, Protocol

from ...core.arrays import Array

ANOMALIES, VALUES, BASELINES = range(3)
"""The modes of `store_anomalies`."""
FIT_COUNT = 3
"""Loess fits: one without robustness weights, then two with them."""

type Output = tuple[Array, Array, slice]
"""The (T, n) arrays `values` and `gaps`, and the columns of them to write."""


class CycleDesign(NamedTuple):
    """The part of the seasonal Loess that all pixels have in common.

    The per-step arrays have a length L ≤ T after which the phases repeat.
    """

    phases: Array
    """(L,) float64 in [0, 1)."""
    knots: Array
    """(K,) float64, ascending: the phases at which local quadratics are fitted."""
    knot_positions: Array
    """(L,) float64: each step's fractional index into `knots`, for linear interpolation."""
    group_steps: Array
    """(K, n) int32: the steps that are nearest to each knot, padded with -1."""
    half_width: float
    """The half-width of the tricube window, in periods."""
    powers: Array
    """What `prepare_design` precomputes for `fit_baselines`."""


class AnomalyPrimitives(Protocol):
    def prepare_design(self, design: CycleDesign) -> CycleDesign:
        """Convert a `design` of host arrays to the form that `fit_baselines` takes."""

    def gather_series(
        self, block: Array, pixels: slice, frame_indices: Array, log10: bool
    ) -> tuple[Array, Array]:
        """Return the series of `pixels` in a (frames, pixels) `block`, and (pixels, 2) counts.

        Step t takes frame ``frame_indices[t]``, and is a gap if that is -1, or if the value is
        not finite or has no logarithm. The counts are of finite and of observed values. A pixel
        with gaps in over half of the steps is masked.
        """

    def fit_baselines(self, series: Array, design: CycleDesign | None) -> tuple[Array, Array]:
        """Return each row's median, plus its cycle if there is a `design`, and a summary.

        The baselines are (pixels, T), or (pixels, 1) without a `design`. The (pixels, 3) summary
        holds the minimum, the maximum, and 1 if over half of the values are equal (tied).
        docs/fields.md defines the cycle of tied and of other rows.
        """

    def store_anomalies(
        self, series: Array, baselines: Array, settings: Array, lag: int, mode: int, out: Output
    ) -> tuple[Array, Array]:
        """Write the values and gaps of `series` to `out`.

        `settings` is (pixels, 3): 1 to subtract the least-squares line; the power of two to
        whose multiples the anomalies are rounded, or 0; and the pixel's weight. `mode` selects
        what `values` receives: ANOMALIES or VALUES, with gaps interpolated, or BASELINES.
        `series` may be overwritten, and `gaps` must be False on entry.

        Return each row's root mean square anomaly, or change over `lag` steps if `lag` is not 0,
        and (2, T) sums over the rows: of observed values, and of weight × value. For BASELINES,
        only `values` and the sum of observed values are defined.
        """
