"""Meta recurrence plots: the recurrence of time intervals (Riedl et al., section 2.2)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backend import BackendLike, Engine, select_engine
from ..core.arithmetic import ceil_div
from ..core.arrays import Array, to_host
from ..core.checks import check_integer
from ..errors import InputError, warn_user
from ..fields.kernel import check_width
from .bandwidth import MIN_LAG, find_decay_lag, find_first_minimum
from .build import build_plot, recurrence_plot
from .config import RATE_WARNING_FRACTION, RecurrenceConfig
from .inputs import RecurrenceInput
from .plot import RecurrencePlot
from .smoothing import smooth_matrix
from .sources import unpack_bits

# Bytes per cell of a kernel meta plot: the cell as bool and float32, and its float64 mean.
CELL_BYTES = 13


@dataclass(frozen=True, eq=False, repr=False)
class MetaPlot(RecurrencePlot):
    """A `RecurrencePlot` whose states are time intervals, as `meta_plot` returns it.

    Attributes
    ----------
    bandwidth : float
        The kernel's radius, or the side of the histogram's blocks, in states.
    """

    bandwidth: float = math.nan

    def __repr__(self) -> str:
        description = super().__repr__().removeprefix("RecurrencePlot").removesuffix(")")
        return f"MetaPlot{description}, bandwidth={self.bandwidth:g})"


def meta_plot(
    plot: Any,
    *,
    method: str = "kernel",
    bandwidth: float | str = "auto",
    rate: float = 0.05,
    backend: BackendLike = "auto",
) -> MetaPlot:
    """The plot of D = max(0, h_kk + h_ll − 2·h_kl) / ε² at a fixed rate (Riedl et al., Eqs. 2, 6).

    h is the local density of recurrences in `plot`, and ε its threshold (1 if it has none, or 0).
    Unlike the paper's, D is cut off at zero, and the kernel's density is unbiased at the borders.

    Parameters
    ----------
    plot : RecurrencePlot, or array_like of shape (T,) or (T, channels)
        A plot of a record against itself. A series is converted by the default `recurrence_plot`.
    method : {"kernel", "histogram"}
        Riedl's Epanechnikov mean around every cell, which takes 13 bytes per cell; or Casdagli's
        mean over blocks, which gives a smaller plot.
    bandwidth : float or "auto"
        The kernel's radius, or the blocks' side. ``"auto"`` takes half the first clear minimum of
        p_τ. Without one at a lag of 4 or more, it takes the lag by which p_τ has fallen 1 − 1/e of
        the way to the plot's rate, and at least 2.
    rate : float
        The meta plot's own recurrence rate, outside its main diagonal. Ties can raise it.
    backend : str or Backend
        By default, that of `plot`.

    Returns
    -------
    MetaPlot
        (N, N), or for the histogram ⌈N / bandwidth⌉ per side, labelled by each block's first state.

    Examples
    --------
    >>> regimes = np.repeat([0, 5, 0], 4)
    >>> plot = recurrence_plot(regimes, threshold=1)
    >>> meta_plot(plot, method="histogram", bandwidth=4, rate=0.3).to_numpy().astype(int)
    array([[1, 0, 1],
           [0, 1, 0],
           [1, 0, 1]])
    """
    if method not in ("kernel", "histogram"):
        raise InputError(f"`method=` must be 'kernel' or 'histogram', not {method!r}")
    config = RecurrenceConfig(metric="distance", rate=rate, missing="ignore")
    if not isinstance(plot, RecurrencePlot):
        plot = recurrence_plot(plot, backend=backend)
    if plot.cross:
        raise InputError(
            "a meta plot needs the plot of one record against itself, not a cross plot"
        )
    size, times, backend = plot.shape[0], plot.times[0], plot.get_backend(backend)
    engine = select_engine(
        backend, plot.bits, work=size**2 * (100 if method == "kernel" else 1), family="fields"
    )
    if isinstance(bandwidth, str) and bandwidth == "auto":
        bandwidth = _choose_meta_bandwidth(engine, plot)
    if method == "kernel":
        bandwidth = check_width(bandwidth, "bandwidth")
        density = _compute_kernel_density(engine, plot, bandwidth)
    else:
        bandwidth = check_integer(bandwidth, "bandwidth", 1)
        density = engine.asarray(plot.block_density(bandwidth, backend=engine))
        times = (np.arange(size) if times is None else times)[::bandwidth]
    if len(density) < 2:
        raise InputError(f"{size} states form only one block of {bandwidth}; lower `bandwidth=`")
    _convert_to_distances(engine, density, plot.threshold)
    engine = engine.reserve_arrays(density)
    # Clipping D at zero creates ties, so a rate above the requested one is not an error here.
    meta = build_plot(RecurrenceInput.from_data(density, None, config), engine)
    if meta.rate > (1 + RATE_WARNING_FRACTION) * config.value + 2 / (density.size - len(density)):
        warn_user(f"many distances equal the threshold, so the rate is {meta.rate:.4g}, not {rate}")
    bits = engine.to_input_device(meta.bits, plot.on_device)
    changes = {"bits": bits, "times": (times, times), "backend": backend}
    return MetaPlot(**vars(meta) | changes, bandwidth=bandwidth)


def _choose_meta_bandwidth(engine: Engine, plot: RecurrencePlot) -> int:
    size = plot.shape[0]
    profile = to_host(plot.lag_profile(backend=engine).rate)[size - 1 :]
    profile = np.nan_to_num(profile, nan=plot.rate)
    lag = find_first_minimum(profile, plot.rate, size)
    if lag is not None and lag >= MIN_LAG:
        return ceil_div(lag, 2)
    excess = profile[1:] - plot.rate
    return max(2, find_decay_lag(excess[: size // 4], excess[:1].sum(), size // 4))


def _compute_kernel_density(engine: Engine, plot: RecurrencePlot, width: float) -> Array:
    """Return the kernel mean of the cells that are not missing; NaN for missing states."""
    size, is_present = plot.shape[0], plot.cells.rows[0]
    required_bytes = CELL_BYTES * size**2 * (1 if is_present.all() else 2)
    description = f"a kernel meta plot of {size} states"
    engine.require_memory(required_bytes, description, "use `method='histogram'`")
    cells = engine.asarray(unpack_bits(engine.asarray(plot.bits), size), np.float32)
    density = smooth_matrix(engine, cells, width)
    if not is_present.all():
        is_present = engine.asarray(is_present)
        cells[:] = is_present[:, None] & is_present
        weights = smooth_matrix(engine, cells, width)
        weights[~is_present], weights[:, ~is_present] = np.nan, np.nan
        density /= weights
    return density


def _convert_to_distances(engine: Engine, density: Array, threshold: float) -> None:
    """Overwrite the density h with the distance D."""
    diagonal = density.diagonal().copy()
    scale = abs(threshold) if 1e-150 < abs(threshold) < 1e150 else 1.0
    for rows in engine.split_batches(len(density), density[0].nbytes):
        distances = diagonal[rows, None] + diagonal - 2 * density[rows]
        density[rows] = engine.xp.maximum(distances, 0) / scale**2
